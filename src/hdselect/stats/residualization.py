"""Centre columns, regress out the covariates and scale the residuals."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hdselect.arrays import Array
from hdselect.errors import InputError
from hdselect.stats.clusters import build_averaging_matrix

# A column is constant if its standard deviation is below this fraction of its mean: about 450 float64 epsilons.
_CONSTANT_TOLERANCE = 1e-13
# A column is collinear with the covariates if they leave less than this fraction of its norm: about float32's epsilon.
_COLLINEARITY_TOLERANCE = 1e-7
# Spline terms per covariate. It trades residual confounding for degrees of freedom; a heuristic.
_MAX_SPLINE_TERMS = 6
# Rows per spline term over all covariates, which preserves degrees of freedom in small studies; a heuristic.
_MIN_ROWS_PER_SPLINE_TERM = 8


class ResidualizedColumns(NamedTuple):
    """Residualised columns, one per row of `values`. A column that is constant or collinear is all zero."""

    values: Array
    means: Array
    slopes: Array  # On the covariates, of shape (n_columns, n_covariates).
    scales: Array
    has_variance: Array


class Residualizer:
    """Least squares on an intercept and `covariates`, fitted on the first `n_train` samples and applied to all.

    Arrays have shape (n_columns, n_samples). With `weights`, one per sample, all results are multiplied by the square
    roots of the weights, so that their inner products are weighted ones. With `blocks`, one code from 0 per sample,
    each block has its own intercept, fitted on all of its samples. `compute_intercepts` then gives their average.
    """

    def __init__(
        self, covariates: Array, n_train: int, weights: Array | None = None, blocks: Array | None = None
    ) -> None:
        self.n_train = n_train
        self.blocks = blocks
        self._weights = None if weights is None or not np.ptp(weights) else weights / weights[:n_train].mean()
        self._sample_weights = np.ones(covariates.shape[1]) if self._weights is None else self._weights
        self._block_means = None if blocks is None else build_averaging_matrix(blocks, self._sample_weights)
        centered, self.means, norms = self._center_columns(covariates)
        self.basis_transform = np.zeros((0, len(covariates)))
        if norms.any():
            inverse_norms = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
            left_vectors, singular_values, _ = np.linalg.svd(
                centered[:, :n_train] * inverse_norms[:, None], full_matrices=False
            )
            is_independent = singular_values > _COLLINEARITY_TOLERANCE * singular_values[0]
            self.basis_transform = (left_vectors[:, is_independent] / singular_values[is_independent]).T * inverse_norms
        self.basis: Array = self.basis_transform @ centered
        """The centred covariates, orthonormal on the training rows; of shape (rank, n_samples)."""

    @property
    def degrees_of_freedom(self) -> int:
        n_intercepts = 1 if self._block_means is None else int(self._block_means.shape[0])
        return self.n_train - n_intercepts - len(self.basis)

    @cached_property
    def _intercept_basis(self) -> sparse.csr_array:
        """The normalised intercept of each block, of shape (n_blocks, n_samples)."""
        assert self._block_means is not None
        return self._block_means.sqrt()

    @cached_property
    def basis_with_intercept(self) -> Array:
        """`basis` after the normalised intercept, which has one dense row per block."""
        if self.blocks is None:
            return np.vstack([np.sqrt(self._sample_weights) / np.sqrt(self.n_train), self.basis])
        return np.vstack([self._intercept_basis.toarray(), self.basis])

    @property
    def leverages(self) -> Array:
        """Each sample's diagonal entry of the projection on the intercepts and the covariates."""
        if self._block_means is None:
            return np.asarray((self.basis_with_intercept**2).sum(axis=0))
        return np.asarray(self._block_means.sum(axis=0) + (self.basis**2).sum(axis=0))

    def project_out(self, rows: Array) -> Array:
        """Remove the intercepts and covariates, in place, from `rows` that are already weighted; return `rows`."""
        if self.blocks is None:
            return project_out(rows, self.basis_with_intercept)
        rows -= (self._intercept_basis.T @ (self._intercept_basis @ rows.T)).T
        return project_out(rows, self.basis)

    def compute_hat_submatrices(self, rows: Array) -> Array:
        """Return the hat matrix on each set of sample indices in `rows` (n_sets, size), without a row per block."""
        if self.blocks is None:
            basis = self.basis_with_intercept.T[rows]
            return np.asarray(basis @ basis.mT)
        basis = self.basis.T[rows]
        blocks = self.blocks[rows]
        intercepts = np.sqrt(self._sample_weights[rows] / np.bincount(self.blocks, self._sample_weights)[blocks])
        is_same_block = blocks[:, :, None] == blocks[:, None, :]
        return np.asarray(basis @ basis.mT + is_same_block * intercepts[:, :, None] * intercepts[:, None, :])

    def residualize_columns(self, columns: Array, scale: bool) -> ResidualizedColumns:
        """Return the residuals of `columns` (n_columns, n_samples), at unit variance if `scale` is true."""
        values, means, norms = self._center_columns(columns)
        loadings = values[:, : self.n_train] @ self.basis[:, : self.n_train].T
        if len(self.basis):
            values -= loadings @ self.basis
            residual_norms = compute_row_norms(values[:, : self.n_train])
            norms = np.where((norms > 0) & (residual_norms > _COLLINEARITY_TOLERANCE * norms), residual_norms, 0.0)
        has_variance = norms > 0
        scales = np.where(has_variance & scale, norms / np.sqrt(max(self.n_train - 1, 1)), 1.0)
        values *= (has_variance / scales)[:, None]
        return ResidualizedColumns(values, means, loadings @ self.basis_transform, scales, has_variance)

    def compute_residuals(self, columns: Array, scale: bool = False) -> Array:
        """Return only the `values` of `residualize_columns`."""
        return self.residualize_columns(columns, scale).values

    def compute_intercepts(self, fit: ResidualizedColumns) -> Array:
        """Return the intercept of each column's regression in `fit`, for covariates that are not centred."""
        return np.asarray(fit.means - fit.slopes @ self.means)

    def _center_columns(self, columns: Array) -> tuple[Array, Array, Array]:
        """Return the centred `columns`, their means, and their norms, which are exactly 0 for constant columns."""
        n_train = self.n_train
        weights = self._weights
        means = (
            columns[:, :n_train].mean(axis=1) if weights is None else columns[:, :n_train] @ weights[:n_train] / n_train
        )
        centered = np.subtract(columns, means[:, None], order="C")
        if self._block_means is not None:
            total_norms = compute_row_norms(centered)
            centered -= (self._block_means @ centered.T).T[:, self.blocks]
            centered[compute_row_norms(centered) <= _COLLINEARITY_TOLERANCE * total_norms] = 0
        if weights is not None:
            centered *= np.sqrt(weights)
        norms = compute_row_norms(centered[:, :n_train])
        if not np.isfinite(norms).all():
            raise InputError("Some values are too large to square (beyond 1e150); rescale them.")
        return centered, means, np.where(norms > _CONSTANT_TOLERANCE * np.sqrt(n_train) * np.abs(means), norms, 0.0)


def project_out(rows: Array, basis: Array) -> Array:
    """Subtract from `rows`, in place, their projection on the orthonormal rows of `basis`; return `rows`."""
    rows -= (rows @ basis.T) @ basis
    return rows


def expand_spline_basis(covariates: Array) -> Array:
    """Return `covariates` (n_rows, n_covariates) and their cubic spline terms, with shape (n_terms, n_rows).

    If the outcome and a feature are both nonlinear in age, a linear term for age leaves them associated. The number of
    truncated-power terms grows with the cube root of n_rows; two-valued covariates get none.
    """
    n_rows = len(covariates)
    terms = list(covariates.T)
    standardized_covariates = [
        (column - column.mean()) / column.std() for column in terms if len(np.unique(column)) > 2
    ]
    n_terms = min(
        int(n_rows ** (1 / 3)) - 1,
        _MAX_SPLINE_TERMS,
        n_rows // _MIN_ROWS_PER_SPLINE_TERM // max(len(standardized_covariates), 1),
    )
    for z in standardized_covariates:
        knots = np.quantile(z, np.linspace(0, 1, max(n_terms, 2))[1:-1])
        terms += [z**2, z**3, *(np.maximum(z - knot, 0) ** 3 for knot in knots)][:n_terms]
    return np.array(terms).reshape(-1, n_rows)


def compute_row_norms(rows: Array) -> Array:
    """Return the Euclidean norm of each row, without a temporary array of squares."""
    norms: Array = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    return norms
