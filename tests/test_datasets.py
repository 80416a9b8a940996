import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.linear_model import LinearRegression, LogisticRegression

from hdselect import datasets


@pytest.mark.parametrize(("name", "snr"), [("I", 2.73), ("III", 4.25), ("V", 14.43), ("VI", 9.53)])
def test_block_design_population_snr_matches_documentation(name, snr):
    design = datasets.BLOCK_DESIGNS[name]
    assert design.coef @ design.correlation @ design.coef / 9 == pytest.approx(snr, abs=0.005)


def test_make_blocks_with_many_samples_has_documented_correlations_and_noise():
    data = datasets.make_blocks("III", n_samples=20_000, n_variables=52, random_state=0)
    correlation = np.corrcoef(data.X.T)[[0, 15, 30, 15, 0, 49, 50], [14, 29, 49, 30, 15, 50, 51]]
    np.testing.assert_allclose(correlation, [0.9, 0.9, 0.9, 0.3, 0, 0, 0], atol=0.025)
    assert np.std(data.y - data.X @ data.coef) == pytest.approx(3, rel=0.02)
    assert data.support.sum() == 50


def test_make_blocks_with_positive_effects_has_high_snr():
    data = datasets.make_blocks("III", positive_effects=True, random_state=0)
    assert data.coef[:50].min() > 0
    assert 10_000 < data.snr < 25_000


def test_make_blocks_seed_determines_data_but_not_coefficients():
    first, same_seed, other_seed = (datasets.make_blocks("I", random_state=seed) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first.y, same_seed.y)
    np.testing.assert_array_equal(first.coef, other_seed.coef)
    assert not np.allclose(first.X, other_seed.X)


def test_make_sparse_with_correlation_has_ar1_covariance():
    data = datasets.make_sparse(20_000, 6, 2, snr=3, correlation=0.6, random_state=0)
    lags = np.abs(np.subtract.outer(np.arange(6), np.arange(6)))
    np.testing.assert_allclose(np.cov(data.X.T), 0.6**lags, atol=0.03)
    assert data.support.sum() == 2
    assert data.snr == pytest.approx(3)
    assert not datasets.make_sparse(n_signals=0, random_state=0).support.any()


def test_make_spls_design_coefficients_equal_best_linear_predictor():
    data = datasets.make_spls_design(100_000, random_state=0)
    np.testing.assert_allclose(LinearRegression().fit(data.X, data.y).coef_, data.coef, atol=0.015)
    assert data.X.var(axis=0).mean() == pytest.approx(21, rel=0.02)


def test_make_semi_real_with_survival_time_chooses_most_correlated_features():
    rng = np.random.default_rng(0)
    X = rng.normal(5, 2, (60, 80))
    X[:, 0] = 7
    times = rng.exponential(size=60)
    times[:3] = 0, -1, np.nan
    data = datasets.make_semi_real(X, times, random_state=0)
    correlation = np.r_[0, np.corrcoef(X[3:, 1:].T, times[3:])[-1, :-1]]
    assert set(np.flatnonzero(data.coef)) == set(np.argsort(-np.abs(correlation))[:20])
    assert (data.coef * correlation >= 0).all()
    assert data.noise_sd == pytest.approx(np.log(times[3:]).std(ddof=1))
    np.testing.assert_allclose(data.X[:, 1:].std(axis=0), 1)
    random_support_data = datasets.make_semi_real(X, n_signals=79, snr=10, random_state=0)
    assert random_support_data.coef[0] == 0
    assert random_support_data.snr == pytest.approx(10)


def test_binary_with_many_samples_follows_logistic_model():
    data = datasets.make_sparse(20_000, 3, 2, snr=1, random_state=0).binary(0.3)
    expected = data.coef / data.noise_sd * np.pi / np.sqrt(3)
    np.testing.assert_allclose(LogisticRegression(alpha=1e-6).fit(data.X, data.y).coef_[0], expected, atol=0.07)
    assert data.y.mean() == pytest.approx(0.3)


def test_survival_with_many_samples_follows_cox_model():
    data = datasets.make_sparse(20_000, 3, 2, snr=1, random_state=0).survival(0.4, random_state=0)
    order = np.argsort(-data.y["time"])
    X = data.X[order]
    event = data.y["event"][order]
    fit = minimize(lambda coef: np.mean((np.logaddexp.accumulate(X @ coef) - X @ coef)[event]), np.zeros(3))
    np.testing.assert_allclose(fit.x, data.coef / data.noise_sd * np.pi / np.sqrt(6), atol=0.04)
    assert event.mean() == pytest.approx(0.6)


@pytest.mark.parametrize(
    ("make_dataset", "message"),
    [
        (lambda: datasets.make_blocks("VII"), "design must be one of"),
        (lambda: datasets.make_blocks("III", n_variables=20), "at least 50"),
        (lambda: datasets.make_sparse(10, 3, 5), "only 3 columns"),
        (lambda: datasets.make_sparse(snr=0), "snr must be"),
        (lambda: datasets.make_sparse().survival(1), "censoring must be"),
        (lambda: datasets.make_semi_real(np.eye(30), np.ones(29)), "Inconsistent"),
    ],
)
def test_generator_with_invalid_parameter_raises(make_dataset, message):
    with pytest.raises(ValueError, match=message):
        make_dataset()
