"""The conditional tests of large tall data, which project the conditioning features out."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.problems import make_fit_data
from hdselect.methods.spls import step_down
from hdselect.methods.spls.data import SPLSData

N_SAMPLES = 1200
N_PASSED = 280


def compute_p_values(X, y, options=None, fit_options=None):
    """Return the p-values of the candidates after the first `N_PASSED`, given those."""
    fit_data = make_fit_data(X, y, options, fit_options)
    full_data = SPLSData.from_fit_data(fit_data, y[None], scale_y=True).standardize()
    tested_indices = np.arange(N_PASSED, len(fit_data.candidate_indices))
    basis = step_down._build_conditioning_basis(full_data, np.arange(N_PASSED), tested_indices, N_SAMPLES // 4)
    return step_down._compute_round_p_values(fit_data, full_data, basis, tested_indices)


@pytest.mark.parametrize("n_strata", [1, 6])
def test_projected_p_values_match_multiple_regression(n_strata):
    rng = np.random.default_rng(0)
    strata = np.arange(N_SAMPLES) % n_strata
    X = rng.normal(size=(N_SAMPLES, N_PASSED + 40)) + 0.7 * rng.normal(size=(N_SAMPLES, 1)) + strata[:, None]
    y = X[:, :5].sum(axis=1) + 0.1 * X[:, -1] + strata + rng.normal(size=N_SAMPLES)
    terms = np.column_stack([np.eye(n_strata)[strata], X[:, :N_PASSED]])
    columns = np.column_stack([y, X[:, N_PASSED:]])
    correlations = np.corrcoef((columns - terms @ np.linalg.lstsq(terms, columns)[0]).T)[0, 1:]
    expected = np.abs(correlations) * np.sqrt((N_SAMPLES - terms.shape[1] - 1) / (1 - correlations**2))
    p_values = compute_p_values(X, y, fit_options={"strata": strata} if n_strata > 1 else None)
    np.testing.assert_allclose(stats.norm.isf(p_values / 2), expected, rtol=0.03, atol=0.03)


def test_projected_p_values_with_nonlinear_confounder_are_uniform():
    rng = np.random.default_rng(0)
    age = rng.normal(size=(N_SAMPLES, 1))
    X = np.column_stack([rng.normal(size=(N_SAMPLES, N_PASSED + 400)) + 0.4 * age**2, age])
    y = X[:, 0] + 3 * age[:, 0] ** 2 + rng.normal(size=N_SAMPLES)
    p_values = compute_p_values(X, y, {"covariates": [X.shape[1] - 1]})
    assert stats.kstest(p_values, "uniform").pvalue > 0.01
