from itertools import combinations

import numpy as np
import pytest
from sklearn import metrics as reference

from hdselect import metrics


def make_mask(*indices, size=10):
    return np.isin(np.arange(size), indices)


def test_accuracy_metrics_on_random_masks_match_scikit_learn():
    rng = np.random.default_rng(0)
    for truth, selected in rng.random((10, 2, 40)) < 0.3:
        assert metrics.precision(truth, selected) == pytest.approx(reference.precision_score(truth, selected))
        assert metrics.recall(truth, selected) == pytest.approx(reference.recall_score(truth, selected))
        assert metrics.f1(truth, selected) == pytest.approx(reference.f1_score(truth, selected))
        assert metrics.false_discovery_share(truth, selected) == pytest.approx(1 - metrics.precision(truth, selected))


def test_accuracy_metrics_with_empty_selection_use_documented_values():
    assert metrics.false_discovery_share(make_mask(1), make_mask()) == 0
    assert metrics.recall(make_mask(1), make_mask()) == metrics.f1(make_mask(1), make_mask()) == 0
    assert metrics.f1(make_mask(), make_mask()) == 1


@pytest.mark.parametrize(("form", "expected"), [("kappa", 1.2 / 2.2), ("wald", 1.0), ("lustgarten", 1.2 / 2)])
def test_kuncheva_with_nested_selections_matches_each_form(form, expected):
    assert metrics.kuncheva([make_mask(0, 1), make_mask(0, 1, 2, 3)], form).value == pytest.approx(expected)


def test_nogueira_with_equal_sizes_equals_kuncheva():
    rng = np.random.default_rng(1)
    index_sets = [set(rng.choice(12, 5, replace=False)) for _ in range(8)]
    expected = np.mean([(len(a & b) * 30 - 25) / (5 * 25) for a, b in combinations(index_sets, 2)])
    selections = [make_mask(*indices, size=30) for indices in index_sets]
    assert metrics.kuncheva(selections).value == pytest.approx(expected)
    assert metrics.nogueira(selections).value == pytest.approx(expected)


def test_stability_with_empty_selections_is_undefined():
    assert metrics.kuncheva([make_mask(), make_mask(), make_mask(1)]) == (0.0, 1)
    assert np.isnan(metrics.kuncheva([make_mask(), make_mask()]).value)
    assert np.isnan(metrics.nogueira([make_mask(), make_mask()]).value)


def test_nogueira_interval_over_simulations_covers_population_value():
    probabilities = np.r_[np.full(10, 0.8), np.full(40, 0.1)]
    population_value = 1 - np.mean(probabilities * (1 - probabilities)) / (
        probabilities.mean() * (1 - probabilities.mean())
    )
    rng = np.random.default_rng(2)
    intervals = [metrics.nogueira(rng.random((100, 50)) < probabilities) for _ in range(400)]
    assert 0.91 < np.mean([interval.lower < population_value < interval.upper for interval in intervals]) < 0.98


@pytest.mark.parametrize(
    ("selections", "message"),
    [
        ([make_mask(1)], "At least 2"),
        ([make_mask(1), make_mask(1, size=9)], "one entry per"),
        ([[0, 3], [1, 2]], "not positions"),
    ],
)
def test_nogueira_with_invalid_selections_raises(selections, message):
    with pytest.raises(ValueError, match=message):
        metrics.nogueira(selections)
