"""The winsorised features, outcome and covariate basis that tests of association use."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from hdselect.arrays import Array
from hdselect.core.fit_data import FitData
from hdselect.stats.outliers import NO_LIMITS, ColumnLimits
from hdselect.stats.residualization import Residualizer, expand_spline_basis

# Values per block of columns: 1 MiB of float64, so that a block stays in the processor's cache.
_BLOCK_VALUES = 2**17
# Columns per block at least, which bounds the per-block overhead for tall X; a heuristic.
_MIN_BLOCK_WIDTH = 16
# The columns from which the samples' variances are estimated. It trades precision for time; a heuristic.
_MAX_SUBSET_COLUMNS = 512
# The size of that subset for tall X: 32 MiB of float64.
_MAX_SUBSET_VALUES = 2**22
# The rows from which the effective column count is estimated, at a quadratic cost; a heuristic.
_MAX_SUBSET_ROWS = 128
# Variance ratios are shrunk as in a multivariate t with these degrees of freedom (docs/methods/associations.md).
_PRIOR_DEGREES_OF_FREEDOM = 4
# Reweighting iterations for the variance ratios; a heuristic.
_N_REWEIGHTING_ITERATIONS = 3
# Larger columns are rescaled, so that sums of their squares stay far below the float64 maximum.
_MAX_MAGNITUDE = 1e100
# The z-score of a correlation from which the weights count as a function of the outcome; a heuristic.
_MIN_DEPENDENCE_Z = 3


def drop_outcome_dependent_weights(fit_data: FitData) -> FitData:
    """Return `fit_data` with weights of 0 and 1, if its weights follow a continuous or survival outcome.

    Sampling on the outcome leaves a test of independence valid without weights, whereas weights that follow the outcome
    cost most of its power and make the residuals unfit to permute. Classes have `compute_class_weights` instead.
    """
    outcome = fit_data.outcome.take(fit_data.row_indices)
    if outcome.has_classes or not np.ptp(outcome.weights):
        return fit_data
    no_covariates = np.empty((len(outcome.weights), 0))
    response = replace(outcome, weights=np.ones(len(outcome.weights))).get_test_response(no_covariates)
    residualizer = Residualizer(no_covariates.T, len(no_covariates), blocks=outcome.blocks)
    z = residualizer.compute_residuals(np.vstack([np.log(outcome.weights), response]), scale=True)
    if np.abs(z[1:] @ z[0]).max() <= _MIN_DEPENDENCE_Z * np.sqrt(z.shape[1]):
        return fit_data
    return replace(fit_data, outcome=replace(fit_data.outcome, weights=np.sign(fit_data.outcome.weights)))


class AssociationData:
    """The input of the signal test and of the single-variable tests, restricted to `fit_data.row_indices`.

    By default every gross outlier is limited, whatever the outcome, so that permutation tests stay exact.
    """

    def __init__(self, fit_data: FitData, limits: ColumnLimits | None = None) -> None:
        self.fit_data = fit_data
        self.limits = fit_data.outlier_limits if limits is None else limits
        self.outcome = fit_data.outcome.take(fit_data.row_indices)
        self.n_rows = len(fit_data.row_indices)
        self.covariates = self.limits.clip(
            fit_data.get_columns(fit_data.covariate_indices), fit_data.covariate_indices
        )[fit_data.row_indices]
        self.covariate_basis = expand_spline_basis(self.covariates)
        """The covariates and their spline terms, of shape (n_terms, n_rows)."""

    def create_residualizer(self, weights: Array) -> Residualizer:
        """Return a `Residualizer` on `covariate_basis` and the blocks, under the sample weights `weights`."""
        return Residualizer(self.covariate_basis, self.n_rows, weights, self.outcome.blocks)

    @cached_property
    def test_response(self) -> Array:
        """The numeric response of the tests, of shape (n_outputs, n_rows)."""
        return self.outcome.get_test_response(self.covariates)

    def iter_block_slices(self, n_values: int = _BLOCK_VALUES) -> Iterator[slice]:
        """Yield slices of the candidates with about `n_values` values each."""
        width = max(_MIN_BLOCK_WIDTH, n_values // self.n_rows)
        return (slice(start, start + width) for start in range(0, len(self.fit_data.candidate_indices), width))

    def get_candidates(self, selection: slice | Array) -> Array:
        """Return the candidates in `selection`, outliers down-weighted, in float64 and shaped (n_columns, n_rows)."""
        return self._read_candidates(selection, self.limits)

    def _read_candidates(self, selection: slice | Array, limits: ColumnLimits) -> Array:
        """Return the candidates in `selection`, down-weighted beyond `limits` and rescaled against overflow."""
        indices = self.fit_data.candidate_indices[selection]
        block = self.fit_data.get_columns(indices)
        block = limits.downweight(block, indices)
        columns = (block if self.n_rows == len(block) else block[self.fit_data.row_indices]).T
        if (
            self.fit_data.X.dtype == np.float64
            and max(columns.max(initial=0), -columns.min(initial=0)) > _MAX_MAGNITUDE
        ):
            columns = columns / np.maximum(np.abs(columns).max(axis=1, keepdims=True) / _MAX_MAGNITUDE, 1)
        return columns

    def get_level_indicators(self, category: Array) -> Array:
        """Return the indicators with the candidate indices `category`, followed by that of the reference level."""
        indicators = self.get_candidates(category)
        return np.vstack([indicators, 1 - indicators.sum(axis=0)])

    def get_reference_indicators(self) -> Array:
        """Return the indicator of each category's reference level, of shape (n_categories, n_rows).

        Testing these too makes the result independent of the choice of reference level.
        """
        return np.array(
            [self.get_level_indicators(category)[-1] for category in self.fit_data.category_indices]
        ).reshape(-1, self.n_rows)

    @cached_property
    def candidate_subset(self) -> Array:
        """Evenly spaced candidates, not winsorised, from which properties of the samples are estimated."""
        n_candidates = len(self.fit_data.candidate_indices)
        n_columns = min(n_candidates, _MAX_SUBSET_COLUMNS, max(_MIN_BLOCK_WIDTH, _MAX_SUBSET_VALUES // self.n_rows))
        return np.ascontiguousarray(self._read_candidates(np.arange(n_columns) * n_candidates // n_columns, NO_LIMITS))

    def compute_variance_ratios(self) -> Array:
        """Return each sample's variance over the standardised candidates, relative to the median sample's.

        The ratios do not depend on the outcome. They are shrunk towards 1 if the candidates are few or collinear.
        """
        ratios = np.ones(self.n_rows)
        blocks = self.outcome.blocks
        # Removing a block's mean leaves this fraction of each sample's variance.
        retained_fractions = np.ones(self.n_rows) if blocks is None else 1 - 1 / np.bincount(blocks)[blocks]
        rows = np.flatnonzero(retained_fractions)
        for _ in range(_N_REWEIGHTING_ITERATIONS):
            residualized = self.create_residualizer(1 / ratios).residualize_columns(self.candidate_subset, scale=True)
            z = residualized.values[residualized.has_variance]
            if not len(z):
                break
            z = z if len(rows) == self.n_rows else z[:, rows]
            squares = np.einsum("ji,ji->i", z, z) * ratios[rows] / retained_fractions[rows]
            row_step = -(-len(rows) // _MAX_SUBSET_ROWS)
            n_effective = _estimate_effective_column_count(z[:, ::row_step])
            # In sparse data the median sample may have zero variance.
            reference = max(np.median(squares), 0.1 * np.mean(squares / ratios[rows]))
            ratios[rows] = (_PRIOR_DEGREES_OF_FREEDOM + n_effective * squares / reference) / (
                _PRIOR_DEGREES_OF_FREEDOM + n_effective
            )
        return ratios


def _estimate_effective_column_count(z: Array) -> float:
    """Return the equivalent number of uncorrelated columns in `z` (n_columns, n_rows), from the rows' correlations."""
    gram = z.T @ z
    norms = np.sqrt(np.maximum(np.diag(gram), 1e-300))
    n_rows = len(gram)
    mean_squared_correlation = (((gram / norms / norms[:, None]) ** 2).sum() - n_rows) / (n_rows * (n_rows - 1))
    return float(1 / max(mean_squared_correlation, 1 / len(z)))
