"""The solver's entry point for whole paths, in double precision."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from hdselect.arrays import Array
from hdselect.kernels.enet.families import compute_deviance, pool_event_weights
from hdselect.kernels.enet.row_space import allocate_row_space_buffer
from hdselect.kernels.enet.solve import (
    NULL_PENALTY,
    compute_max_penalty,
    compute_outcome_scale,
    initialize_fit,
    reset_fit,
    solve_at_penalty,
)
from hdselect.kernels.enet.state import PathBuffers, allocate_workspace, get_fit, get_padded_length
from hdselect.kernels.jit import kernel
from hdselect.kernels.standardize import as_strided_matrix, standardize_columns
from hdselect.kernels.vectors.simd import allocate_aligned, allocate_aligned_zeros, get_pointer

# Row indices of the per-sample data.
_Y, _IS_TIED, _IS_BLOCK_START, _OFFSET, _TRAINING_WEIGHTS, _VALIDATION_WEIGHTS, _VALIDATION_EVENT_WEIGHTS = range(7)
# Column indices of the per-penalty statistics.
_INTERCEPT, _TRAINING_DEVIANCE, _VALIDATION_DEVIANCE, _CONVERGED, _N_NONZERO = range(5)
# Rows times columns times penalties per kernel call. A heuristic: Python handles Ctrl-C only between calls.
_MAX_WORK_PER_CALL = 2e8
# About 50 float64 epsilons; rounding error makes a smaller tolerance unattainable.
_MIN_TOLERANCE = 1e-14


@kernel
def _solve_path(
    floats: Array,
    indices: Array,
    states: Array,
    row_space_buffer: Array,
    scratch_float32: Array,
    z_float32: Array,
    z: Array,
    row_data: Array,
    penalty_factors: Array,
    standardize: bool,
    is_first_call: bool,
    penalties: Array,
    tolerance: float,
    statistics: Array,
    columns: Array,
    values: Array,
) -> float:
    """Solve at each (l1, l2) of `penalties`, writing `statistics` and the non-zero `columns` and `values`.

    The first call fits the unpenalised terms beforehand and returns the largest useful l1 penalty; others return 0.
    """
    fit = get_fit(floats, indices, states, 0, get_pointer(z), get_pointer(row_data[_Y]))
    is_tied = get_pointer(row_data[_IS_TIED])
    validation_weights = get_pointer(row_data[_VALIDATION_WEIGHTS])
    validation_event_weights = get_pointer(row_data[_VALIDATION_EVENT_WEIGHTS])
    buffers = PathBuffers(get_pointer(row_space_buffer), get_pointer(z_float32), get_pointer(scratch_float32))
    max_penalty, n_nonzero = 0.0, 0
    if is_first_call:
        initialize_fit(
            fit,
            get_pointer(row_data[_TRAINING_WEIGHTS]),
            is_tied,
            get_pointer(row_data[_IS_BLOCK_START]),
            get_pointer(penalty_factors),
            standardize,
            np.bool_(False),
        )
        pool_event_weights(validation_event_weights, validation_weights, fit.y, is_tied, fit.state.n_rows)
        reset_fit(fit, get_pointer(row_data[_OFFSET]))
        solve_at_penalty(fit, NULL_PENALTY, 0.0, tolerance, buffers)
        max_penalty = compute_max_penalty(fit)
    outcome_scale = compute_outcome_scale(fit)
    for k in range(len(penalties)):
        statistics[k, _CONVERGED] = solve_at_penalty(
            fit, penalties[k, 0], penalties[k, 1] / outcome_scale, tolerance, buffers
        )
        statistics[k, _INTERCEPT] = fit.state.intercept
        statistics[k, _TRAINING_DEVIANCE] = compute_deviance(fit, fit.weights, fit.event_weights)
        statistics[k, _VALIDATION_DEVIANCE] = compute_deviance(fit, validation_weights, validation_event_weights)
        for set_index in range(fit.state.set_size):
            if fit.beta[set_index] != 0:
                columns[n_nonzero] = fit.set_columns[set_index]
                values[n_nonzero] = fit.beta[set_index]
                n_nonzero += 1
        statistics[k, _N_NONZERO] = n_nonzero
    return float(max_penalty)


class StandardizedMatrix(NamedTuple):
    """Selected rows and columns of X as (x - center) / scale, in the solver's padded column-major layout."""

    z: Array
    n_rows: int
    centers: Array
    scales: Array

    @property
    def values(self) -> Array:
        """A view of `z` without its padding, of shape (n_columns, n_rows)."""
        return self.z.reshape(len(self.scales), get_padded_length(self.n_rows))[:, : self.n_rows]

    def to_float32(self) -> Array:
        """Return an aligned float32 copy of `z`."""
        copy = allocate_aligned(len(self.z), np.float32)
        with np.errstate(over="ignore"):
            copy[:] = self.z
        return copy


def standardize_matrix(X: Array, rows: Array, columns: Array, weights: Array) -> StandardizedMatrix:
    """Standardise X[rows, columns] under the `weights` of those rows. A constant column gets the scale 1."""
    z = allocate_aligned(len(columns) * get_padded_length(len(rows)), np.float64)
    centers, scales = np.empty((2, len(columns)))
    standardize_columns(z, centers, scales, as_strided_matrix(X), rows, columns, weights)
    return StandardizedMatrix(z, len(rows), centers, scales)


class PathFits(NamedTuple):
    """The fits at a sequence of penalties, on the standardised scale."""

    coefs: sparse.csr_array
    intercepts: Array
    training_deviances: Array  # Under training weights that sum to 1.
    validation_deviances: Array
    is_converged: Array


class PathSolver:
    """A solver that warm-starts each penalty from the previous solution.

    Rows with zero `weights` are excluded from the fit. `validation_weights` define a second deviance, such as that of a
    held-out fold. Each of the `blocks`, one code per row, has its own baseline; its rows must be consecutive, and the
    fitted `intercepts` then have no meaning. For Cox the rows of a block must be sorted by time, and `is_tied` is 1
    where a row's time equals the previous one. Solvers on the same `data` can share `z_float32`.
    """

    def __init__(
        self,
        data: StandardizedMatrix,
        family: str,
        y: Array,
        weights: Array,
        penalty_factors: Array,
        *,
        tolerance: float,
        is_tied: Array | float = 0.0,
        blocks: Array | None = None,
        offset: Array | float = 0.0,
        validation_weights: Array | float = 0.0,
        standardize: bool = True,
        z_float32: Array | None = None,
    ) -> None:
        self._n_columns = len(penalty_factors)
        self._buffers = (
            *allocate_workspace(1, family, data.n_rows, self._n_columns, np.float64),
            allocate_row_space_buffer(data.n_rows, self._n_columns),
            allocate_aligned(get_padded_length(data.n_rows) + self._n_columns + 4, np.float32),
            data.to_float32() if z_float32 is None else z_float32,
        )
        is_block_start = 0.0 if blocks is None else np.diff(blocks, prepend=-1) != 0
        row_data = allocate_aligned_zeros(7 * get_padded_length(data.n_rows), np.float64).reshape(7, -1)
        row_values = (y, is_tied, is_block_start, offset, weights, validation_weights)
        for row, values in zip(row_data, row_values, strict=False):
            row[: data.n_rows] = values
        self._data: tuple[Array, Array, Array, bool] = (
            data.z,
            row_data,
            np.array(penalty_factors, dtype=np.float64),
            bool(standardize),
        )
        self._tolerance = max(float(tolerance), _MIN_TOLERANCE)
        self._penalties_per_call = max(1, int(_MAX_WORK_PER_CALL / max(len(data.z), 1)))
        self.max_penalty = self._call_kernel(np.empty((0, 2)), is_first_call=True)[0]

    def _call_kernel(self, penalties: Array, is_first_call: bool = False) -> tuple[float, Array, Array, Array]:
        """Return the kernel's result, the per-penalty statistics, and the non-zero columns and coefficients."""
        max_nonzero = len(penalties) * self._n_columns
        statistics = np.empty((len(penalties), 5))
        columns = np.empty(max_nonzero, dtype=np.int64)
        values = np.empty(max_nonzero)
        arguments = (
            *self._buffers,
            *self._data,
            is_first_call,
            penalties,
            self._tolerance,
            statistics,
            columns,
            values,
        )
        max_penalty = _solve_path(*arguments)
        n_nonzero = int(statistics[-1, _N_NONZERO]) if len(penalties) else 0
        statistics[:, _N_NONZERO] = np.diff(statistics[:, _N_NONZERO], prepend=0)
        return max_penalty, statistics, columns[:n_nonzero].copy(), values[:n_nonzero].copy()

    def solve_penalties(self, l1: Array, l2: Array) -> PathFits:
        """Solve at each pair of `l1` and `l2`. Decreasing penalties are fastest."""
        penalties = np.column_stack([l1, l2]).astype(np.float64)
        batch_size = self._penalties_per_call
        batches = [
            self._call_kernel(penalties[start : start + batch_size])[1:]
            for start in range(0, len(penalties), batch_size)
        ]
        statistics, columns, values = map(np.concatenate, zip(*batches, strict=True))
        row_pointers = np.concatenate([[0], np.cumsum(statistics[:, _N_NONZERO])]).astype(np.int64)
        coefs = sparse.csr_array((values, columns, row_pointers), shape=(len(penalties), self._n_columns))
        intercepts, training_deviances, validation_deviances, converged = statistics.T[:_N_NONZERO]
        return PathFits(coefs, intercepts, training_deviances, validation_deviances, converged > 0)
