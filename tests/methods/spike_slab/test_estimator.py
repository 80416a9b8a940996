"""Tests of SpikeSlab through its public interface."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

from hdselect import SpikeSlab
from hdselect.datasets import make_blocks, make_sparse, simulate
from hdselect.methods.spike_slab import chains
from hdselect.metrics import f1

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def fit_model(X, y, **params):
    return SpikeSlab(**{"random_state": 0, "n_jobs": 1, "max_rounds": 1_500, **params}).fit(X, y)


def make_two_effect_data(n_samples=80, n_features=40, seed=0):
    """Return X and y in which only columns 0 and 1 have effects, of 2 and -2."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_samples, n_features))
    return X, 2 * X[:, 0] - 2 * X[:, 1] + rng.normal(size=n_samples)


def get_selected_indices(model):
    return np.flatnonzero(model.selected_).tolist()


@pytest.mark.slow
def test_selection_cancelling_block_effects_includes_whole_blocks():
    coef = np.random.default_rng(0).normal(0, 2, 50)
    coef[:15] -= coef[:15].mean()
    data = make_blocks("IV", coef=coef, random_state=0)
    assert f1(data.support, fit_model(data.X, data.y).selected_) > 0.95


def test_selection_correlated_proxies_excludes_them():
    coef = np.isin(np.arange(1_000), [3, 20, 40]).astype(float)
    data = simulate(make_blocks("IV", random_state=0).X, coef, snr=5, random_state=0)
    assert get_selected_indices(fit_model(data.X, data.y)) == [3, 20, 40]


def test_selection_many_masking_effects_recovers_support():
    data = make_sparse(100, 1_000, 16, snr=200, random_state=0)
    assert f1(data.support, fit_model(data.X, data.y).selected_) > 0.95


@pytest.mark.slow
@pytest.mark.parametrize("logistic", [False, True])
def test_selection_null_data_is_rarely_nonempty(logistic):
    null_datasets = (make_sparse(50, 100, 0, correlation=0.5, random_state=seed) for seed in range(30))
    models = (
        fit_model(data.X, data.binary().y if logistic else data.y, logistic=logistic, tolerance=0.2)
        for data in null_datasets
    )
    assert sum(model.selected_.any() for model in models) <= 4  # A rate of 5% exceeds this once in sixty.


def test_fit_duplicate_columns_share_probability_and_credible_set():
    X, y = make_two_effect_data()
    X[:, [5, 6, 7]] = X[:, [0]] * [1, -2, 3]
    model = fit_model(X, y, tolerance=0.02)
    np.testing.assert_allclose(model.inclusion_probabilities_[[0, 5, 6, 7]], 0.27, atol=0.07)
    assert get_selected_indices(model) == [1]
    assert len(set(model.inclusion_probabilities_[[0, 5, 6, 7]])) == 1
    for column_sets in model.credible_sets_, model.discoveries_:
        assert [credible_set.columns.tolist() for credible_set in column_sets] == [[1], [0, 5, 6, 7]]
    assert model.credible_sets_[1][1:] == pytest.approx((1, 1), abs=1e-4)
    assert model.summary()["credible_set"].head(6).tolist() == [1, 2, 2, 2, 2, 0]
    assert model.score(X, y) > 0.8


def test_coefficients_strong_signal_match_least_squares():
    X, y = make_two_effect_data(n_samples=400, n_features=10)
    X[:, 9] = 50 + 10 * X[:, 9] + 8 * X[:, 0]
    y += 0.3 * X[:, 9] + 7
    model = fit_model(X, y, covariates=[9], robust=False, tolerance=0.002, max_rounds=1_500, threshold=0.9)
    design = np.column_stack([X[:, [0, 1, 9]], np.ones(400)])
    estimates, residual_sum_of_squares = np.linalg.lstsq(design, y)[:2]
    standard_errors = np.sqrt(np.diag(np.linalg.inv(design.T @ design)) * residual_sum_of_squares / 396)
    assert (np.abs([*model.coef_[[0, 1, 9]], model.intercept_] - estimates) < 0.25 * standard_errors).all()
    np.testing.assert_allclose(
        np.ptp(model.coef_intervals_[[0, 1, 9]], axis=1), 2 * 1.96 * standard_errors[:3], rtol=0.12
    )
    assert model.get_support(indices=True).tolist() == [0, 1, 9]
    assert "x9" not in model.summary().index


def test_predict_proba_large_sample_matches_maximum_likelihood():
    rng = np.random.default_rng(0)
    X = rng.normal(3, 2, (800, 6))
    y = np.where(0.6 * X[:, 0] - 0.5 * X[:, 5] - 1 + rng.logistic(size=800) > 0, "ill", "healthy")
    model = fit_model(X, y, logistic=True, covariates=[5])
    reference = LogisticRegression(alpha=1e-6).fit(X[:, [0, 5]], y)
    assert get_selected_indices(model) == [0]
    np.testing.assert_allclose(model.predict_proba(X), reference.predict_proba(X[:, [0, 5]]), atol=0.03)


def test_intervals_separable_classes_are_finite():
    X, _ = make_two_effect_data()
    model = fit_model(X, X[:, 3] > 0, logistic=True)
    assert get_selected_indices(model) == [3]
    assert np.isfinite(model.coef_intervals_).all()


def test_selection_confounder_as_covariate_excludes_its_proxies():
    X, y = make_two_effect_data()
    X[:, 5] += 3 * X[:, 0]
    X[:, 6] = 2 * X[:, 0] + 1
    X[:, 7] = 4.0
    model = fit_model(pd.DataFrame(X).add_prefix("g"), y, covariates=["g0", "g6", "g7"])
    assert get_selected_indices(model) == [1]
    assert model.coef_[0] + 2 * model.coef_[6] == pytest.approx(2, abs=0.4)


def test_fit_outlier_outcome_recovers_effects():
    X, y = make_two_effect_data()
    y[3] += 500
    model = fit_model(X, y)
    assert get_selected_indices(model) == [0, 1]
    np.testing.assert_allclose(model.coef_[:2], [2, -2], atol=0.4)


def test_fit_zero_inflated_outcome_uses_ranks():
    X, y = make_two_effect_data(n_samples=200)
    model = fit_model(X, np.maximum(y - 2.5, 0))
    assert get_selected_indices(model) == [0, 1]
    assert model.ranked_
    assert not model.robust_
    assert model.predict(X).mean() == pytest.approx(np.maximum(y - 2.5, 0).mean(), abs=0.02)


def test_fit_noiseless_outcome_recovers_coefficients():
    X, _ = make_two_effect_data()
    X[:, 2] = X[:, 3]
    model = fit_model(X, 3 * X[:, 0] - X[:, 1] + X[:, 2])
    np.testing.assert_allclose([*model.coef_[:2], model.coef_[2:4].sum()], [3, -1, 1], atol=1e-3)
    assert model.inclusion_probabilities_.sum() == pytest.approx(3, abs=0.2)


@pytest.mark.parametrize("scale", [1e-150, 1.0, 1e150])
def test_fit_rescaled_and_permuted_columns_gives_same_posterior(scale):
    X, y = make_two_effect_data()
    order = np.random.default_rng(0).permutation(40)
    scales = scale * np.geomspace(0.01, 100, 40) * (-1) ** np.arange(40)
    baseline = fit_model(X, y)
    transformed = fit_model(((X + 1e6) * scales)[:, order], 5 * y - 1e4)
    inverse_order = np.argsort(order)
    np.testing.assert_allclose(
        transformed.inclusion_probabilities_[inverse_order], baseline.inclusion_probabilities_, atol=0.06
    )
    np.testing.assert_allclose(transformed.coef_[inverse_order] * scales / 5, baseline.coef_, atol=0.02)


def test_fit_same_seed_is_identical_across_threads_and_pickling():
    data = make_blocks("I", random_state=0)
    serial = fit_model(data.X, data.y)
    parallel = pickle.loads(pickle.dumps(fit_model(np.asfortranarray(data.X), data.y, n_jobs=3)))
    pd.testing.assert_frame_equal(serial.summary(), parallel.summary())
    assert not np.array_equal(serial.coef_, fit_model(data.X, data.y, random_state=1).coef_)


def test_fit_float32_constant_and_rare_columns_selects_true_features():
    X, y = make_two_effect_data()
    X[:, 2] = 0.1
    X[:, 3] = np.arange(80) == 5
    X[:, 4] = np.arange(80) == 6
    model = fit_model(X.astype(np.float32), y)
    assert get_selected_indices(model) == [0, 1]
    assert model.inclusion_probabilities_[2] == model.coef_[2] == 0
    assert model.summary().index[-1] == "x2"


def test_fit_smaller_tolerance_samples_longer_and_warns_at_max_rounds():
    data = make_blocks("I", random_state=0)
    calls = []
    lenient = fit_model(data.X, data.y, tolerance=0.2, progress=lambda *call: calls.append(call))
    assert lenient.converged_
    assert all(done < planned for done, planned in calls[:-1])
    assert calls[-1] == (lenient.n_rounds_, lenient.n_rounds_)
    with pytest.warns(ConvergenceWarning, match="still disagree after 400 rounds"):
        strict = fit_model(data.X, data.y, tolerance=0.001, max_rounds=400)
    assert not strict.converged_
    assert lenient.n_rounds_ < strict.n_rounds_


def test_fit_model_size_at_limit_warns(monkeypatch):
    monkeypatch.setattr(chains, "MAX_MODEL_SIZE", 1)
    with pytest.warns(ConvergenceWarning) as recorded_warnings:
        model = fit_model(*make_two_effect_data(), max_rounds=100)
    assert any("limit of 1 variables" in str(warning.message) for warning in recorded_warnings)
    assert model.inclusion_probabilities_.sum() == pytest.approx(1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("n_samples", "n_features"), [(3, 1), (3, 50), (4, 2), (5, 3_000)])
def test_fit_tiny_sample_returns_valid_probabilities(n_samples, n_features):
    rng = np.random.default_rng(0)
    table = fit_model(rng.normal(size=(n_samples, n_features)), rng.normal(size=n_samples), max_rounds=60).summary()
    assert np.isfinite(table.to_numpy(float)).all()
    assert table["inclusion_probability"].between(0, 1).all()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"threshold": 5}, "threshold must lie between 0 and 1"),
        ({"false_share": 1}, "false_share must lie between 0 and 1"),
        ({"alpha": 5}, "alpha must lie between 0 and 1"),
        ({"level": 95}, "level must lie between 0 and 1"),
        ({"tolerance": 0}, "tolerance must lie between 0 and 1"),
        ({"n_chains": 1}, "n_chains must be a whole number of at least 2"),
        ({"max_rounds": 0}, "max_rounds must be a whole number"),
        ({"n_jobs": 0}, "n_jobs must be"),
    ],
)
def test_fit_invalid_parameter_raises_with_its_name(params, message):
    with pytest.raises(ValueError, match=message):
        fit_model(*make_two_effect_data(), **params)


def test_fit_degenerate_data_raises():
    X, y = make_two_effect_data()
    with pytest.raises(ValueError, match="No variable is left"):
        fit_model(np.ones_like(X), y)
    with pytest.raises(ValueError, match="covariates explain y exactly"):
        fit_model(X, 2 * X[:, 4] + 1, covariates=[4])
    with pytest.raises(ValueError, match="10 samples are too few for 9 covariates"):
        fit_model(X[:10], y[:10], covariates=range(9))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:No features were selected", "ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [SpikeSlab(max_rounds=30, n_jobs=1), SpikeSlab(max_rounds=30, n_jobs=1, logistic=True)],
    expected_failed_checks=lambda _: {"check_sample_weight_equivalence_on_dense_data": "Weights are not counts."},
)
def test_estimator_scikit_learn_checks_pass(estimator, check):
    check(estimator)
