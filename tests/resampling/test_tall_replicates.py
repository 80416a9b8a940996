"""Replicates fitted from cross-products, against the solver that works on the rows."""

import numpy as np
import pytest

from benchmarks.problems import make_fit_data
from hdselect import HiLasso
from hdselect.kernels.enet.cross_validation import PenaltyGrid
from hdselect.kernels.random import derive_key
from hdselect.resampling import bootstrap, tall_replicates
from hdselect.resampling.null_outcomes import generate_null_outcomes

N_SAMPLES = 600
N_FEATURES = 20


def make_data():
    """Return correlated columns, of which the last is constant and the one before it marks a single sample."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_SAMPLES, N_FEATURES)) + rng.normal(size=(N_SAMPLES, 1))
    X[:, -1] = 3
    X[:, -2] = np.arange(N_SAMPLES) == 7
    return X, X[:, 0] + X[:, 1] - X[:, 2] + rng.normal(size=N_SAMPLES)


def fit_replicates(options=None, fit_options=None):
    fit_data = make_fit_data(*make_data(), options, fit_options)
    null_outcomes = generate_null_outcomes(fit_data, 2, 0.05, np.random.default_rng(0))
    grid = PenaltyGrid(ratio=0.5, n_penalties=10, tolerance=1e-3)
    fitter = bootstrap.BootstrapFitter.from_fit_data(fit_data, derive_key(0, 1), grid, null_outcomes)
    feature_indices = np.tile([*fit_data.candidate_indices, -1], (4, 1))
    penalty_factors = np.linspace(1, 2, feature_indices.shape[1])
    return fitter.fit(fit_data.X, feature_indices, np.arange(4), penalty_factors)[0]


@pytest.mark.parametrize(
    ("options", "fit_options"),
    [
        ({}, {}),
        ({"covariates": [0, 5]}, {}),
        ({}, {"sample_weight": np.arange(N_SAMPLES) % 4}),
        ({}, {"groups": np.arange(N_SAMPLES) // 3}),
    ],
    ids=["plain", "covariates", "weights", "groups"],
)
def test_tall_replicates_match_row_solver(options, fit_options, monkeypatch):
    expected = fit_replicates(options, fit_options)
    monkeypatch.setattr(tall_replicates, "_MIN_CELLS", 0)
    if "groups" not in fit_options:  # Groups may be blocks, which only the row solver takes.
        monkeypatch.delattr(bootstrap, "fit_cross_validated")
    np.testing.assert_allclose(fit_replicates(options, fit_options), expected, atol=1e-3)


def test_tall_replicates_without_convergence_use_row_solver(monkeypatch):
    def fail_to_converge(coef, *_):
        coef[:] = 1
        return False

    expected = fit_replicates()
    monkeypatch.setattr(tall_replicates, "_MIN_CELLS", 0)
    monkeypatch.setattr(tall_replicates, "fit_from_moments", fail_to_converge)
    np.testing.assert_array_equal(fit_replicates(), expected)


def test_hilasso_tall_data_is_identical_on_any_thread_count(monkeypatch):
    monkeypatch.setattr(tall_replicates, "_MIN_CELLS", 0)
    models = [HiLasso(q1=10, L=8, random_state=0, n_jobs=n_jobs).fit(*make_data()) for n_jobs in (1, 2)]
    np.testing.assert_array_equal(models[0].importances_, models[1].importances_)
    assert models[0].selected_[:3].all()


def test_replicates_separate_gram_matrices_match_shared_ones(monkeypatch):
    expected = fit_replicates()
    monkeypatch.setattr(bootstrap, "_MAX_SHARED_COLUMNS_PER_OUTCOME", -1)
    np.testing.assert_allclose(fit_replicates(), expected, atol=1e-3)
