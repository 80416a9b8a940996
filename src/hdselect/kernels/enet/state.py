"""The memory layout of one fit, within a workspace that Python allocates."""

from typing import Any, NamedTuple

import numpy as np

from hdselect.arrays import Array
from hdselect.kernels.jit import inlined
from hdselect.kernels.vectors.rows import pad_length
from hdselect.kernels.vectors.simd import PADDING, Pointer, allocate_aligned, get_pointer, offset_pointer

GAUSSIAN, BINOMIAL, COX = range(3)
FAMILIES = {"gaussian": GAUSSIAN, "binomial": BINOMIAL, "cox": COX}
HESSIAN_FORM, ROW_SPACE_FORM, RESIDUAL_FORM = range(3)

# The scalar variables of a fit.
_STATE_DTYPE = np.dtype(
    [
        ("family", np.int64),
        ("n_rows", np.int64),  # Including the padding rows, which have zero weight.
        ("n_columns", np.int64),
        ("n_blocks", np.int64),  # Runs of rows that each have their own baseline.
        ("has_block_intercepts", np.int64),  # Whether `intercept` is replaced by one per block, within eta.
        ("max_hessian_size", np.int64),  # The largest working set that gets a Hessian.
        ("stride", np.int64),  # Between the Hessian's rows.
        ("set_size", np.int64),  # Columns in the working set.
        ("n_hessian_rows", np.int64),  # Leading entries of the working set whose Hessian row is computed.
        ("hessian_age", np.int64),  # Extra Newton steps taken since the Hessian was computed.
        ("has_all_columns", np.int64),  # Whether the working set permanently holds every column.
        ("n_factor_rows", np.int64),  # Rows of the Cholesky factor that are valid for the Hessian.
        ("form", np.int64),  # HESSIAN_FORM, ROW_SPACE_FORM or RESIDUAL_FORM.
        ("has_row_space_failed", np.int64),  # Whether the row-space equations were too ill-conditioned.
        ("intercept", np.float64),
        ("previous_intercept", np.float64),  # At the previous penalty.
        ("last_penalty_decrease", np.float64),  # From the previous penalty to the current one.
        ("screening_scale", np.float64),  # Scales the residual to offset its shrinkage along the path.
        ("residual_sum", np.float64),  # Minus the gradient in the intercept.
        ("curvature_sum", np.float64),  # The sum of `Fit.model_curvature`.
        ("drift", np.float64),  # Cumulative change of the scaled residual; bounds that of any gradient.
        ("l1", np.float64),
        ("l2", np.float64),
        ("factor_l2", np.float64),  # The l2 penalty included in the Cholesky factor.
    ]
)
# The numbers of arrays that `get_fit` takes from a workspace.
_N_ROW_ARRAYS = 14 + PADDING
_N_COLUMN_ARRAYS = 17
_N_INDEX_ARRAYS = 5


class Fit(NamedTuple):
    """Pointers to the data and buffers of one fit. A `set_index` is an index into the working set."""

    state: Any
    z: Pointer  # The standardised columns, each contiguous.
    y: Pointer  # The outcome; for Cox the event indicator, with rows in order of block and time.
    block_starts: Pointer  # The first row of each block, then `state.n_rows`.
    # Per row
    weights: Pointer  # Sums to 1; zero for held-out rows.
    eta: Pointer
    residual: Pointer  # Minus the loss's gradient in eta.
    centered_residual: Pointer  # The residual after the Newton step in the intercept.
    screened_residual: Pointer  # `centered_residual` times `screening_scale`, at the last screening.
    curvature: Pointer  # At the current eta.
    model_curvature: Pointer  # The curvature of the quadratic model, from which the Hessian is computed.
    eta_step: Pointer
    event_weights: Pointer  # Cox: the weight of the events at each time, on that time's first row.
    risk: Pointer  # Cox: weights * exp(eta), then hazard increments / risk sums; then both for the model.
    previous_eta: Pointer
    scratch: Pointer  # PADDING rows.
    # Per column
    std: Pointer  # The weighted standard deviation; zero excludes the column.
    l1_factor: Pointer
    l2_factor: Pointer
    screened_gradient: Pointer  # The gradient times `screening_scale`, when last computed.
    screened_drift: Pointer  # The drift at that time; infinite inside the working set.
    # Per entry of the working set
    previous_beta: Pointer
    beta: Pointer
    start_beta: Pointer  # beta before the current step.
    gradient: Pointer
    set_l1_factor: Pointer
    set_l2_factor: Pointer
    l1: Pointer
    l2: Pointer
    diagonal: Pointer
    mean: Pointer
    scratch_values: Pointer  # Two temporary arrays.
    set_columns: Pointer
    scratch_indices: Pointer
    arange: Pointer  # 0, 1, 2, ...
    factor_columns: Pointer  # The column of each row of the Cholesky factor.
    set_index_of_column: Pointer  # Temporary.
    hessian: Pointer  # Followed by a buffer of equal size for its Cholesky factor.


class PathBuffers(NamedTuple):
    """Buffers that only paths use. Bootstrap fits pass None, so that Numba omits the code that needs them."""

    row_space: Pointer
    z_float32: Pointer  # Halves the memory traffic of screening.
    scratch_float32: Pointer  # One value per row, then one per column.


class Workspace(NamedTuple):
    """Memory for several fits of one shape."""

    floats: Array
    indices: Array
    states: Array


def get_padded_length(length: int) -> int:
    """Return `length` rounded up to a multiple of PADDING. Kernels call `pad_length` instead."""
    return -(-length // PADDING) * PADDING


def allocate_workspace(n_fits: int, family: str, n_rows: int, n_columns: int, dtype: Any) -> Workspace:
    """Return the memory for `n_fits` fits of at most `n_rows` rows."""
    states = np.zeros(n_fits, dtype=_STATE_DTYPE)
    # Far beyond n_rows columns, an update costs more on the Hessian than on the residual, and memory grows
    # quadratically.
    max_hessian_size = min(n_columns, max(1024, min(2 * n_rows, 2048)))
    stride = (
        get_padded_length(max_hessian_size + 3) | PADDING
    )  # An odd number of vectors spreads a column over the cache sets.
    states["family"] = FAMILIES[family]
    states["n_rows"] = get_padded_length(n_rows)
    states["n_columns"] = n_columns
    states["max_hessian_size"], states["stride"] = max_hessian_size, stride
    width = get_padded_length(n_columns + 4)
    vectors_length = _N_ROW_ARRAYS * get_padded_length(n_rows) + _N_COLUMN_ARRAYS * width
    fit_length = vectors_length + 2 * (max_hessian_size + 4) * stride
    floats = allocate_aligned(n_fits * fit_length, dtype).reshape(n_fits, fit_length)
    floats[:, :vectors_length] = 0  # The Hessian is left uninitialised: most of its pages are never touched.
    indices = np.empty((n_fits, _N_INDEX_ARRAYS * width + n_rows + 1), dtype=np.int64)  # `block_starts` is last.
    indices[:, : _N_INDEX_ARRAYS * width] = np.tile(np.arange(width), _N_INDEX_ARRAYS)
    return Workspace(floats, indices, states)


@inlined
def get_fit(floats: Array, indices: Array, states: Array, fit_index: int, z: Pointer, y: Pointer) -> Fit:
    """Return the pointers of fit `fit_index` of a workspace, on the data `z` and `y`."""
    state = states[fit_index]
    n = state.n_rows
    p = pad_length(state.n_columns + 4)
    rows = offset_pointer(get_pointer(floats), fit_index * floats.shape[1])
    columns = offset_pointer(rows, _N_ROW_ARRAYS * n)
    index_arrays = offset_pointer(get_pointer(indices), fit_index * indices.shape[1])
    return Fit(
        state=state,
        z=z,
        y=y,
        block_starts=offset_pointer(index_arrays, _N_INDEX_ARRAYS * p),
        weights=rows,
        eta=offset_pointer(rows, n),
        residual=offset_pointer(rows, 2 * n),
        centered_residual=offset_pointer(rows, 3 * n),
        screened_residual=offset_pointer(rows, 4 * n),
        curvature=offset_pointer(rows, 5 * n),
        model_curvature=offset_pointer(rows, 6 * n),
        eta_step=offset_pointer(rows, 7 * n),
        event_weights=offset_pointer(rows, 8 * n),
        risk=offset_pointer(rows, 9 * n),
        previous_eta=offset_pointer(rows, 13 * n),
        scratch=offset_pointer(rows, 14 * n),
        std=columns,
        l1_factor=offset_pointer(columns, p),
        l2_factor=offset_pointer(columns, 2 * p),
        screened_gradient=offset_pointer(columns, 3 * p),
        screened_drift=offset_pointer(columns, 4 * p),
        previous_beta=offset_pointer(columns, 5 * p),
        beta=offset_pointer(columns, 6 * p),
        start_beta=offset_pointer(columns, 7 * p),
        gradient=offset_pointer(columns, 8 * p),
        set_l1_factor=offset_pointer(columns, 9 * p),
        set_l2_factor=offset_pointer(columns, 10 * p),
        l1=offset_pointer(columns, 11 * p),
        l2=offset_pointer(columns, 12 * p),
        diagonal=offset_pointer(columns, 13 * p),
        mean=offset_pointer(columns, 14 * p),
        scratch_values=offset_pointer(columns, 15 * p),
        set_columns=index_arrays,
        scratch_indices=offset_pointer(index_arrays, p),
        arange=offset_pointer(index_arrays, 2 * p),
        factor_columns=offset_pointer(index_arrays, 3 * p),
        set_index_of_column=offset_pointer(index_arrays, 4 * p),
        hessian=offset_pointer(columns, _N_COLUMN_ARRAYS * p),
    )
