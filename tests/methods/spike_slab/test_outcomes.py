"""Tests of SpikeSlab's outcome types, groups, weights, background and discoveries."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from benchmarks.adversarial_designs import (
    evaluate_discoveries,
    make_perfect_markers,
    make_site_indicators,
    make_ten_covariates,
)
from hdselect import SpikeSlab
from hdselect.core.inputs import build_outcome
from hdselect.datasets import make_blocks, make_sparse, simulate

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::sklearn.exceptions.ConvergenceWarning")


def fit_model(X, y, sample_weight=None, groups=None, **params):
    params = {"random_state": 0, "n_jobs": 1, "max_rounds": 400, **params}
    return SpikeSlab(**params).fit(X, y, sample_weight=sample_weight, groups=groups)


def get_selected_indices(model):
    return np.flatnonzero(model.selected_).tolist()


def get_discovered_columns(model):
    return sorted(sorted(discovery.columns.tolist()) for discovery in model.discoveries_)


@pytest.mark.parametrize("follow_up", [10.0, 0.4])
def test_coefficients_survival_outcome_match_cox_model(follow_up, rng):
    X = rng.normal(size=(600, 8))
    times = rng.exponential(size=600) * np.exp(-X[:, [0, 1, 7]] @ [0.7, -0.5, 0.4])
    censoring_times = follow_up * rng.random(600)
    y = pd.DataFrame({"time": np.minimum(times, censoring_times), "event": times < censoring_times})
    model = fit_model(X, y, covariates=[7])
    assert get_discovered_columns(model) == [[0], [1]]
    cox_coefs = build_outcome(y, 600).fit_unpenalized(X[:, [0, 1, 7]])[0]
    np.testing.assert_allclose(model.coef_[[0, 1, 7]], cox_coefs, rtol=0.2)
    assert model.intercept_ == 0


def test_coefficients_ordinal_outcome_are_in_original_units(rng):
    X = rng.normal(size=(400, 20))
    y = 10.0 * np.digitize(X[:, 0] - X[:, 1] + rng.normal(size=400), [-1, 0.5, 2])
    model = fit_model(X, y)
    assert model.ranked_
    assert get_selected_indices(model) == [0, 1]
    least_squares = np.linalg.lstsq(np.c_[X[:, :2], np.ones(400)], y)[0]
    np.testing.assert_allclose([*model.coef_[:2], model.intercept_], least_squares, rtol=0.1)


@pytest.mark.slow
def test_fit_multiclass_outcome_matches_multinomial_model_and_marks_classes(rng):
    X = rng.normal(size=(600, 10))
    labels = np.array(["a", "b", "c"])
    y = labels[(np.c_[0 * X[:, 0], 1.2 * X[:, 3], 0.5 - X[:, 5]] + rng.gumbel(size=(600, 3))).argmax(axis=1)]
    model = fit_model(X, y, logistic=True)
    reference = LogisticRegression(alpha=1e-6).fit(X[:, [3, 5]], y)
    assert get_discovered_columns(model) == [[3], [5]]
    assert model.summary()["marks"][["x3", "x5"]].tolist() == ["b", "c"]
    assert model.coef_intervals_.shape == (3, 10, 2)
    assert np.abs(model.predict_proba(X) - reference.predict_proba(X[:, [3, 5]])).mean() < 0.025


@pytest.mark.slow
def test_discoveries_intermediate_class_are_all_true():
    data = make_sparse(120, 40, 2, snr=5, random_state=0)
    model = fit_model(data.X, np.digitize(data.y, np.quantile(data.y, [1 / 3, 2 / 3])), logistic=True, max_rounds=1_000)
    assert get_discovered_columns(model) == np.flatnonzero(data.support)[:, None].tolist()


def test_fit_class_weights_change_only_intercept(rng):
    X = rng.normal(size=(200, 10))
    y = X[:, 0] + rng.logistic(size=200) > 1
    unweighted = fit_model(X, y, logistic=True)
    weighted = fit_model(X, y, np.where(y, 4.0, 1.0), logistic=True)
    np.testing.assert_allclose(weighted.coef_, unweighted.coef_)
    assert weighted.intercept_ - unweighted.intercept_ == pytest.approx(np.log(4))


def test_fit_precision_weights_match_weighted_least_squares(rng):
    X = rng.normal(size=(200, 30))
    weights = np.resize([1.0, 0.01], 200)
    y = 0.5 * X[:, 0] + rng.normal(size=200) / np.sqrt(weights)
    y[0] = 1e6
    weights[0] = 0
    model = fit_model(X, y, weights)
    sqrt_weights = np.sqrt(weights)
    assert get_selected_indices(model) == [0]
    assert model.coef_[0] == pytest.approx(
        np.linalg.lstsq(X[:, :1] * sqrt_weights[:, None], y * sqrt_weights)[0][0], abs=0.06
    )


@pytest.mark.slow
@pytest.mark.parametrize("design", ["sampling weights", "one outcome per patient", "patients differ"])
def test_selection_null_data_with_weights_or_groups_is_rarely_nonempty(design, rng):
    """Without the signal test, so that the model itself is tested."""
    n_false_positives = 0
    patient_ids = np.arange(120) // 4
    for _ in range(8):
        X = rng.normal(size=(30, 40))[patient_ids] + 0.3 * rng.normal(size=(120, 40))
        y = rng.normal(size=30)[patient_ids]
        if design == "sampling weights":
            model = fit_model(rng.normal(size=(120, 200)), rng.normal(size=120), rng.lognormal(0, 1.5, 120), alpha=None)
        else:
            y += (design == "patients differ") * 0.5 * rng.normal(size=120)
            model = fit_model(X, y, groups=patient_ids, alpha=None, background=False)
            assert model.group_correlation_ > 0.5
        n_false_positives += model.selected_.any()
    assert n_false_positives <= 2


def test_selection_grouped_rows_finds_within_group_effect(rng):
    patient_ids = np.arange(90) // 3
    X = rng.normal(size=(90, 100))
    y = 0.8 * X[:, 4] + 3 * rng.normal(size=30)[patient_ids] + 0.6 * rng.normal(size=90)
    model = fit_model(X, y, groups=patient_ids, alpha=None)
    assert get_selected_indices(model) == [4]
    assert model.coef_[4] == pytest.approx(0.8, abs=0.25)


@pytest.mark.slow
@pytest.mark.parametrize("design", [make_ten_covariates, make_site_indicators])
def test_selection_many_covariates_without_signal_test_is_rarely_nonempty(design, rng):
    cases = (design(rng) for _ in range(8))
    assert sum(fit_model(X, y, alpha=None, **params).selected_.any() for X, y, params in cases) <= 2


def test_selection_failed_signal_test_is_empty(rng):
    X = rng.normal(size=(60, 20))
    y = rng.normal(size=60)
    ungated, gated = (fit_model(X, y, threshold=1e-4, alpha=alpha) for alpha in (None, 0.001))
    assert ungated.selected_.any()
    assert np.isnan(ungated.global_p_value_)
    assert gated.global_p_value_ > 0.001
    assert not gated.has_signal_
    assert not gated.selected_.any()
    assert not gated.discoveries_
    assert not gated.credible_sets_


@pytest.mark.slow
@pytest.mark.parametrize("n_rows", [150, 500])
def test_background_many_small_effects_improves_prediction(n_rows, rng):
    X = rng.normal(size=(n_rows + 500, 8)) @ rng.normal(size=(8, 400)) / 2 + rng.normal(size=(n_rows + 500, 400))
    dense_signal = X @ rng.normal(size=400)
    y = 0.5 * X[:, 0] + dense_signal / dense_signal.std() + 0.8 * rng.normal(size=len(X))
    model, sparse = (fit_model(X[:n_rows], y[:n_rows], background=background) for background in (True, False))
    assert get_discovered_columns(model) == [[0]]
    assert model.background_share_.lower < 1 / y.var() < model.background_share_.upper
    assert model.inclusion_probabilities_.sum() < sparse.inclusion_probabilities_.sum() / 2
    sparse_only_error = (X[n_rows:] @ model.own_coef_ - y[n_rows:]).var()
    assert (model.predict(X[n_rows:]) - y[n_rows:]).var() < 0.8 * sparse_only_error
    np.testing.assert_array_equal(sparse.coef_.round(9), sparse.own_coef_.round(9))


def test_selection_few_features_with_effects_includes_all(rng):
    X = rng.normal(size=(200, 8))
    assert get_selected_indices(fit_model(X, X @ np.resize([0.5, -0.5], 8) + rng.normal(size=200))) == list(range(8))


def test_discoveries_redundant_perfect_markers_form_one_set(rng):
    X, y, params, is_marker = make_perfect_markers(rng)
    model = fit_model(X, y, max_rounds=3_000, **params)
    assert not get_selected_indices(model)
    (columns,) = get_discovered_columns(model)
    assert len(columns) >= 7
    assert is_marker[columns].all()


@pytest.mark.slow
def test_discoveries_partly_active_blocks_control_false_discovery_rate():
    totals = np.zeros(3)
    coef = np.isin(np.arange(200) % 15, range(5)) * (np.arange(200) < 45) * 4.0
    for seed in range(4):
        data = simulate(make_blocks("III", n_variables=200, random_state=seed).X, coef, snr=10, random_state=seed)
        totals += evaluate_discoveries(get_discovered_columns(fit_model(data.X, data.y)), np.flatnonzero(coef))
    assert totals[0] >= 8
    assert totals[1] <= 0.2 * totals[0]


def test_discoveries_larger_false_share_are_narrower_and_stay_disjoint():
    data = make_sparse(150, 300, 6, snr=3, correlation=0.95, random_state=0)
    objective_values = []
    for false_share in 0.02, 0.3:
        discoveries = fit_model(data.X, data.y, false_share=false_share).discoveries_
        columns = np.concatenate([discovery.columns for discovery in discoveries])
        assert len(set(columns)) == len(columns)
        assert np.mean([1 - discovery.probability for discovery in discoveries]) <= false_share + 1e-6
        assert min(discovery.min_correlation for discovery in discoveries) >= 0.5
        objective_values.append(sum(discovery.probability / len(discovery.columns) for discovery in discoveries))
    assert objective_values[1] > 1.1 * objective_values[0]
