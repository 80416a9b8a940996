"""Effects in the variables' own units, against least squares written out and against SciPy's tests."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hdselect import Marginal


def fit_marginal(X, y, groups=None, strata=None, sample_weight=None, **params):
    return Marginal(random_state=0, n_jobs=1, **params).fit(X, y, sample_weight, groups, strata)


def regress_columns(X, regressor, *other_terms):
    """Return the coefficient of `regressor` for each column of X."""
    design = np.column_stack([regressor, np.ones(len(X)), *other_terms])
    return np.linalg.lstsq(design, X)[0][0]


def test_differences_with_covariate_and_strata_equal_least_squares(rng):
    site, age = np.arange(120) % 3, rng.normal(size=120)
    y = (age + site + rng.logistic(size=120) > 1).astype(int)
    X = rng.normal(size=(120, 30)) + (age + 2 * site + 0.5 * y)[:, None]
    model = fit_marginal(np.column_stack([X, age]), y, strata=site, logistic=True, covariates=[30])
    np.testing.assert_allclose(model.differences_[:30], regress_columns(X, y, age, site == 1, site == 2))
    np.testing.assert_allclose(model.class_means_[:, :30], pd.DataFrame(X).groupby(y).mean())


def test_difference_intervals_of_replicated_pairs_equal_paired_t_intervals(rng):
    patients, y = np.repeat(np.arange(30), 2), np.tile([0, 1], 30)
    units = rng.normal(size=(60, 25)) + 3 * rng.normal(size=(30, 25))[patients] + 2 * y[:, None]
    noise = 0.05 * rng.normal(size=units.shape)
    X = np.vstack([units + noise, units - noise])
    model = fit_marginal(X, np.tile(y, 2), groups=np.tile(patients, 2), logistic=True)
    expected = stats.ttest_rel(units[1::2], units[::2]).confidence_interval()
    np.testing.assert_allclose(model.difference_intervals_, np.transpose(expected), rtol=1e-6)


def test_difference_intervals_with_correlated_groups_cover_truth(rng):
    groups = np.repeat(np.arange(40), 4)
    y = groups % 2
    y[groups < 8] = np.arange(32) % 2  # Too few mixed groups for blocks.
    X = rng.normal(size=(160, 1000)) + 2 * rng.normal(size=(40, 1000))[groups] + 0.5 * y[:, None]
    lower, upper = fit_marginal(X, y, groups=groups, logistic=True).difference_intervals_.T
    assert 0.92 <= np.mean((lower < 0.5) & (upper > 0.5)) <= 0.98


@pytest.mark.parametrize("n_samples", [6, 40])
def test_difference_intervals_exclude_zero_exactly_where_test_is_significant(rng, n_samples):
    y = np.arange(n_samples) % 2
    X = rng.standard_t(5, (n_samples, 500)) + 4 / np.sqrt(n_samples) * y[:, None]
    model = fit_marginal(X, y, logistic=True)
    np.testing.assert_array_equal(model.difference_intervals_.prod(axis=1) > 0, model.p_values_ < 0.05)


def test_differences_with_weights_equal_weighted_means(rng):
    y, weights = np.arange(80) % 2, rng.uniform(0.5, 2, 80)
    X = rng.normal(size=(80, 25)) + 3 * y[:, None]
    model = fit_marginal(X, y, sample_weight=weights, logistic=True)
    means = [np.average(X[y == code], axis=0, weights=weights[y == code]) for code in (0, 1)]
    np.testing.assert_allclose(model.class_means_, means)
    np.testing.assert_allclose(model.differences_, means[1] - means[0])


def test_differences_with_three_classes_compare_one_with_rest(rng):
    y = np.array(["a", "b", "c"])[np.arange(90) % 3]
    X = rng.normal(size=(90, 25))
    X[y == "c", 0] += 3
    model = fit_marginal(X, y, logistic=True)
    assert model.differences_[0] == pytest.approx(X[y == "c", 0].mean() - X[y != "c", 0].mean())


def test_differences_for_continuous_outcome_are_per_outcome_sd(rng):
    y = 50 * rng.normal(size=100)
    X = (rng.normal(size=(100, 25)) + y[:, None] / 100) * rng.uniform(0.2, 5, 25)
    np.testing.assert_allclose(fit_marginal(X, y).differences_, regress_columns(X, y / y.std(ddof=1)))


def test_differences_with_gross_outlier_are_limited_like_class_means(rng):
    y = np.arange(100) % 2
    X = rng.normal(size=(100, 25)) + y[:, None]
    expected = fit_marginal(X, y, logistic=True).differences_[0]
    X[1, 0] = -1e4
    model = fit_marginal(X, y, logistic=True)
    assert model.limited_[0]
    assert model.differences_[0] == pytest.approx(expected, abs=0.1)
    assert model.class_means_[1, 0] - model.class_means_[0, 0] == pytest.approx(model.differences_[0])


def test_differences_of_constant_column_are_zero_without_interval(rng):
    X = np.column_stack([np.ones(40), rng.normal(size=(40, 5))])
    model = fit_marginal(X, np.arange(40) % 2, logistic=True)
    assert model.differences_[0] == 0
    assert np.isnan(model.difference_intervals_[0]).all()
