"""Panel and the reference models on replicates, strata and matched sets, and on totals beside their parts."""

import numpy as np
import pytest

from benchmarks.study_designs import OUTCOME_KINDS, make_study
from hdselect import Panel
from hdselect.baselines.reference_models import CovariatesAlone, Ridge
from hdselect.methods.panel.sums import is_signed_sum


def create_panel(size="auto", **params):
    return Panel(size, random_state=0, n_jobs=1, **params)


ESTIMATOR_FACTORIES = {
    "panel": lambda logistic: create_panel(3, cv=2, logistic=logistic),
    "ridge": lambda logistic: Ridge(logistic=logistic),
    "covariates": lambda logistic: CovariatesAlone(logistic=logistic, covariates=[0, 1]),
}


def make_pairs(rng, n_pairs, effects, pair_scale):
    """Return X, y and pairs, in which the case exceeds its control by `effects`."""
    pairs, y = np.divmod(np.arange(2 * n_pairs), 2)
    levels = pair_scale * rng.normal(size=(n_pairs, len(effects)))
    return levels[pairs] + rng.normal(size=(len(y), len(effects))) + np.outer(y, effects), y, pairs


@pytest.mark.slow
@pytest.mark.parametrize("name", ESTIMATOR_FACTORIES)
@pytest.mark.parametrize("kind", OUTCOME_KINDS)
@pytest.mark.parametrize("design", ["matched", "sites"])
def test_fit_offset_per_stratum_changes_no_coefficient_or_score(design, kind, name, rng):
    study = make_study(rng, design, kind, 2.0, feature_count=12)
    (strata,) = study.fit_arguments.values()
    offsets = 5 * rng.normal(size=(strata.max() + 1, 12))[strata]
    expected, shifted = (
        ESTIMATOR_FACTORIES[name](study.logistic).fit(X, study.y, strata=strata) for X in (study.X, study.X + offsets)
    )
    assert expected.coef_.any()
    np.testing.assert_allclose(shifted.coef_, expected.coef_, atol=1e-4)
    assert getattr(shifted, "score_", 0) == pytest.approx(getattr(expected, "score_", 0), abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ESTIMATOR_FACTORIES)
@pytest.mark.parametrize("design", ["paired", "sites"])
def test_fit_rows_copied_as_replicates_changes_no_coefficient_or_score(design, name, rng):
    study = make_study(rng, design, "binary", 2.0, feature_count=12)
    rows = np.repeat(np.arange(len(study.y)), 2)
    copied_arguments = {"groups": rows} | {key: labels[rows] for key, labels in study.fit_arguments.items()}
    expected = ESTIMATOR_FACTORIES[name](True).fit(study.X, study.y, **study.fit_arguments)
    copied = ESTIMATOR_FACTORIES[name](True).fit(study.X[rows], study.y[rows], **copied_arguments)
    np.testing.assert_allclose(copied.coef_, expected.coef_, atol=1e-4)
    assert getattr(copied, "score_", 0) == pytest.approx(getattr(expected, "score_", 0), abs=1e-4)


def test_ridge_matched_pairs_ranks_new_pairs(rng):
    effects = np.repeat([0.6, 0.0], [20, 30])
    X, y, pairs = make_pairs(rng, 60, effects, pair_scale=10)
    scores = Ridge(logistic=True).fit(X, y, groups=pairs).decision_function(make_pairs(rng, 500, effects, 10)[0])
    assert np.mean(scores[1::2] > scores[::2]) > 0.85


def test_panel_large_pair_effect_selects_true_marker(rng):
    X, y, pairs = make_pairs(rng, 60, np.repeat([2.0, 0.0], [1, 49]), pair_scale=10)
    panel = create_panel(logistic=True).fit(X, y, groups=pairs)
    assert panel.members_[0].tolist() == [0]
    assert panel.full_model_.discoveries_[0].columns.tolist() == [0]
    assert panel.score_ > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("n_missing", [0, 5])
def test_panel_before_and_after_selects_only_true_markers(n_missing, rng):
    X, y, pairs = make_pairs(rng, 20, np.repeat([3.0, 0.0], [10, 290]), pair_scale=5)
    rows = np.delete(np.arange(40), 3 * np.arange(n_missing))
    panel = create_panel(logistic=True).fit(X[rows], y[rows], groups=pairs[rows])
    assert np.flatnonzero(panel.selected_).max() < 10
    assert panel.score_ > 0.85


@pytest.mark.slow
def test_panel_patients_repeated_controls_once_selects_only_true_markers(rng):
    subjects = np.repeat(np.arange(50), np.repeat([3, 1], [20, 30]))
    y = subjects < 20
    X = rng.normal(size=(50, 200))[subjects] + 0.5 * rng.normal(size=(90, 200))
    X[y, :10] += 2.5
    panel = create_panel(logistic=True).fit(X, y, groups=subjects)
    assert panel.full_model_.has_signal_
    assert np.flatnonzero(panel.selected_).max() < 10


@pytest.mark.parametrize("decimals", [0, 2, 15])
def test_panel_totals_beside_halves_holds_at_most_two_of_each_three(decimals, rng):
    halves = 500 + 30 * rng.normal(size=(2, 1, 150)) + 20 * rng.normal(size=(2, 2, 150))
    triples = np.concatenate([halves, halves.sum(axis=1, keepdims=True)], axis=1)
    X = np.column_stack([*triples.reshape(6, -1), rng.normal(size=(150, 20))]).round(decimals)
    y = halves.sum(axis=(0, 1)) + 30 * rng.normal(size=150)
    panel = create_panel(6, cv=None).fit(X, y)
    assert panel.selected_[:6].reshape(2, 3).sum(axis=1).max() <= 2
    assert panel.size_ == 6


@pytest.mark.parametrize(
    ("coefs", "noise_scale", "expected"),
    [
        ([1, 1, 0], 0.0, True),
        ([1, -1, 1], 0.01, True),
        ([1, 0, 0], 0.0, True),
        ([1, 0, 0], 0.01, False),
        ([1, 1, 0], 0.2, False),
        ([1.02, 0.98, 0], 0.001, False),
    ],
)
def test_is_signed_sum_linear_combination_detects_only_rounded_sums(coefs, noise_scale, expected, rng):
    others = rng.normal(size=(3, 100))
    assert is_signed_sum(coefs @ others + noise_scale * rng.normal(size=100), others) == expected
