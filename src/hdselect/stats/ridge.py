"""Least-squares ridge regression."""

from typing import NamedTuple

import numpy as np

from hdselect.arrays import Array
from hdselect.stats.clusters import group_rows_by_cluster_size
from hdselect.stats.decomposition import SampleAxes

_LEVERAGE_JITTER = 1e-10  # Keeps a held-out residual finite at a leverage of 1. A heuristic, above rounding error.
_MAX_BLOCK_VALUES = 2**20  # 8 MiB in float64. A heuristic: memory against the efficiency of matrix products.


def compute_penalized_gram(X: Array, penalties: Array | float) -> Array:
    """Return X'X + diag(penalties) for `X` of shape (n_samples, n_features)."""
    gram: Array = X.T @ X
    gram[np.diag_indices_from(gram)] += penalties
    return gram


def solve_primal_ridge(X: Array, y: Array, penalties: Array | float) -> Array:
    """Solve (X'X + diag(penalties)) b = X'y as n_features equations. `y` may have one column per output."""
    return np.linalg.solve(compute_penalized_gram(X, penalties), X.T @ y)


def solve_ridge(X: Array, y: Array, penalties: Array) -> Array:
    """Solve (X'X + diag(penalties)) b = X'y for a vector `y`, as n_samples equations if those are fewer."""
    if X.shape[1] <= len(X):
        return solve_primal_ridge(X, y, penalties)
    sqrt_penalties = np.sqrt(penalties)
    scaled = X / sqrt_penalties
    return np.asarray(np.linalg.solve(compute_penalized_gram(scaled.T, 1.0), y) @ scaled / sqrt_penalties)


class TunedRidge(NamedTuple):
    """A ridge fit at its best penalty. Both arrays have shape (n_outputs, n_samples)."""

    dual_coefs: Array
    """The slopes are `dual_coefs @ X`."""
    held_out_residuals: Array


def tune_ridge(target: Array, axes: SampleAxes, penalties: Array, fixed_axes: Array, cluster_ids: Array) -> TunedRidge:
    """Return the fit at the one of `penalties` with the least leave-one-cluster-out error.

    `axes` decomposes the Gram matrix of the samples. It and `target`, of shape (n_outputs, n_samples), must be
    orthogonal to the orthonormal rows of `fixed_axes`, which are not penalised.
    """
    shrinkages = axes.values / (axes.values + penalties[:, None])
    coordinates = axes.compute_coordinates(target)
    fitted = axes.combine_vectors((shrinkages[:, None] * coordinates).reshape(-1, len(axes.values)))
    residuals = target - target @ fixed_axes.T @ fixed_axes - fitted.reshape(len(penalties), *target.shape)
    for rows in group_rows_by_cluster_size(cluster_ids):
        n_block_clusters = max(1, _MAX_BLOCK_VALUES // (rows.shape[1] * (len(axes.values) + len(fixed_axes))))
        for start in range(0, len(rows), n_block_clusters):
            _hold_out_clusters(residuals, rows[start : start + n_block_clusters], axes, shrinkages, fixed_axes)
    best_index = int(np.argmin((residuals**2).sum(axis=(1, 2))))
    dual_coefs = axes.combine_vectors(coordinates / (axes.values + penalties[best_index]))
    return TunedRidge(dual_coefs, residuals[best_index])


def _hold_out_clusters(residuals: Array, rows: Array, axes: SampleAxes, shrinkages: Array, fixed_axes: Array) -> None:
    """Convert `residuals` (n_penalties, n_outputs, n_samples) to leave-one-cluster-out residuals at `rows`, in place.

    `rows` has shape (n_clusters, cluster_size), and `shrinkages` has shape (n_penalties, n_axes).
    """
    cluster_size = rows.shape[1]
    entries = axes.get_entries(rows.ravel()).reshape(*rows.shape, -1)
    fixed_entries = fixed_axes.T[rows]
    complements = (1 + _LEVERAGE_JITTER) * np.eye(cluster_size) - fixed_entries @ fixed_entries.mT
    if cluster_size == 1:  # One product then gives the leverages at all penalties.
        leverages = shrinkages @ (entries[:, 0] ** 2).T
        residuals[..., rows[:, 0]] /= (complements[:, 0, 0] - leverages)[:, None]
        return
    for penalty_residuals, shrinkage in zip(residuals.mT, shrinkages, strict=True):
        hat_matrices = (entries * shrinkage) @ entries.mT
        penalty_residuals[rows] = np.linalg.solve(complements - hat_matrices, penalty_residuals[rows])
