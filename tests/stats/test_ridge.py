"""Ridge regression and principal axes against scikit-learn and the singular value decomposition."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from hdselect.stats.decomposition import compute_all_axes, compute_leading_axes
from hdselect.stats.ridge import solve_ridge, tune_ridge

N_SAMPLES = 20


@pytest.fixture(params=[6, 14, 50], ids=["tall", "square", "wide"])
def data(request):
    """Return centred X and y."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_SAMPLES, request.param))
    y = X[:, :3].sum(axis=1) + rng.normal(size=N_SAMPLES)
    return X - X.mean(axis=0), y - y.mean()


def test_solve_ridge_with_any_shape_matches_scikit_learn(data):
    X, y = data
    np.testing.assert_allclose(solve_ridge(X, y, np.full(X.shape[1], 3.0)), Ridge(3.0).fit(X, y).coef_)


@pytest.mark.parametrize("n_clusters", [7, 15, N_SAMPLES])
@pytest.mark.parametrize("max_block_values", [20, 2**20])
def test_tune_ridge_with_any_clusters_matches_refitting(data, n_clusters, max_block_values, monkeypatch):
    monkeypatch.setattr("hdselect.stats.decomposition._MAX_BLOCK_VALUES", max_block_values)
    monkeypatch.setattr("hdselect.stats.ridge._MAX_BLOCK_VALUES", max_block_values)
    X, y = data
    cluster_ids = np.arange(N_SAMPLES) % n_clusters
    penalties = np.array([0.1, 3, 30, 1000])
    residuals = [
        y - cross_val_predict(Ridge(penalty), X, y, groups=cluster_ids, cv=LeaveOneGroupOut()) for penalty in penalties
    ]
    best_index = np.linalg.norm(residuals, axis=1).argmin()
    intercept_axis = np.full((1, N_SAMPLES), N_SAMPLES**-0.5)
    fit = tune_ridge(y[None], compute_all_axes(X.T, 1e-11), penalties, intercept_axis, cluster_ids)
    np.testing.assert_allclose(fit.held_out_residuals[0], residuals[best_index], atol=1e-5)
    np.testing.assert_allclose(fit.dual_coefs[0] @ X, Ridge(penalties[best_index]).fit(X, y).coef_)


def test_leading_axes_with_any_shape_match_svd(data):
    X = data[0]
    left_vectors, singular_values, _ = np.linalg.svd(X)
    axes = compute_leading_axes(X.T, 1e-12, 3)
    np.testing.assert_allclose(axes.values, singular_values[:3] ** 2)
    np.testing.assert_allclose(np.abs(axes.vectors @ left_vectors[:, :3]), np.eye(3), atol=1e-10)
