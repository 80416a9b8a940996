"""Direct solves for the non-zero coefficients, with a Cholesky factor that is updated while the Hessian is valid.

The factor is upper triangular, augmented with the right-hand side as its last column. The row of a coefficient that
became zero is marked as deleted by a zero diagonal. `fit.scratch_indices` holds each row's working-set index, or
_DELETED.
"""

import math

from hdselect.kernels.enet.products import add_weighted_outer_products
from hdselect.kernels.enet.state import Fit
from hdselect.kernels.jit import inner
from hdselect.kernels.vectors.rows import add_rows, add_scaled, dot, fill, is_float32, pad_length
from hdselect.kernels.vectors.simd import Pointer, count_lanes, load, offset_pointer, store

_DELETED = -1
# A larger entry of the Newton direction means that the factorisation has broken down.
_MAX_DIRECTION = 1e30
# With more deleted rows than this allows, refactorising is cheaper than updating. A heuristic.
_MIN_ROWS_PER_DELETED_ROW = 6


@inner
def _delete_row(factor: Pointer, stride: int, n_factor_rows: int, row_index: int) -> None:
    """Delete row `row_index` of `factor` by Givens rotations into the later rows."""
    deleted_row = offset_pointer(factor, row_index * stride)
    n_lanes = count_lanes(factor)
    for i in range(row_index + 1, n_factor_rows):
        row = offset_pointer(factor, i * stride)
        if row[i] > 0:
            norm = math.sqrt(row[i] * row[i] + deleted_row[i] * deleted_row[i])
            cosine = row[i] / norm
            sine = deleted_row[i] / norm
            for k in range(i & -n_lanes, n_factor_rows + 1, n_lanes):
                row_values, deleted_values = load(row, k), load(deleted_row, k)
                store(row, k, cosine * row_values + sine * deleted_values)
                store(deleted_row, k, cosine * deleted_values - sine * row_values)
    deleted_row[row_index] = 0


@inner
def _assign_factor_rows(fit: Fit, factor: Pointer) -> tuple[int, int]:
    """Assign a factor row to each non-zero coefficient; return the numbers of reused rows and of all rows."""
    state = fit.state
    set_indices = fit.scratch_indices
    stride = fit.state.stride
    set_index_of_column = fit.set_index_of_column
    n_reused = state.n_factor_rows & -count_lanes(factor) if state.factor_l2 == state.l2 else 0  # Whole vectors only.
    n_deleted = 0
    for i in range(n_reused):
        set_index_of_column[fit.factor_columns[i]] = _DELETED
    for set_index in range(state.set_size):
        set_index_of_column[fit.set_columns[set_index]] = set_index if fit.beta[set_index] != 0 else _DELETED
    for i in range(n_reused):
        set_indices[i] = set_index_of_column[fit.factor_columns[i]] if factor[i * stride + i] > 0 else _DELETED
        n_deleted += set_indices[i] == _DELETED
    if n_deleted * _MIN_ROWS_PER_DELETED_ROW > n_reused or n_deleted + state.set_size > state.max_hessian_size:
        n_reused = 0
    for i in range(n_reused - 1, -1, -1):
        if set_indices[i] != _DELETED:
            set_index_of_column[fit.factor_columns[i]] = _DELETED
        elif factor[i * stride + i] > 0:
            _delete_row(factor, stride, n_reused, i)
    n_factor_rows = n_reused
    for set_index in range(state.set_size):
        if set_index_of_column[fit.set_columns[set_index]] != _DELETED:
            set_indices[n_factor_rows] = set_index
            fit.factor_columns[n_factor_rows] = fit.set_columns[set_index]
            n_factor_rows += 1
    state.n_factor_rows = n_factor_rows
    state.factor_l2 = state.l2
    return n_reused, n_factor_rows


@inner
def _extend_factor(fit: Fit, factor: Pointer, n_reused: int, n_factor_rows: int, signs: Pointer) -> None:
    """Compute the columns of `factor` from `n_reused` on, four rows at a time. `signs` is a temporary buffer."""
    beta = fit.beta
    set_indices = fit.scratch_indices
    stride = fit.state.stride
    width = pad_length(n_factor_rows + 3)
    n_lanes = count_lanes(beta)
    # Gives a long step along a null direction, which stops where a coefficient reaches zero.
    jitter = 1e-5 if is_float32(beta) else 1e-12
    for i in range(n_factor_rows):
        start = max(i & -n_lanes, n_reused)
        block_start = i & -4
        if i == block_start:
            for j in range(i, i + 4):
                set_index = max(set_indices[min(j, n_factor_rows - 1)], 0)
                row = offset_pointer(factor, j * stride)
                for k in range(start, n_factor_rows):
                    row[k] = fit.hessian[set_index * stride + set_indices[k]]
                row[n_factor_rows] = (
                    fit.gradient[set_index]
                    - fit.l2[set_index] * beta[set_index]
                    - math.copysign(fit.l1[set_index], beta[set_index])
                )
                for k in range(n_factor_rows + 1, width):
                    row[k] = 0
            add_weighted_outer_products(factor, factor, stride, fit.arange, signs, i, i, start, width, fit.scratch)
        set_index = set_indices[i]
        row = offset_pointer(factor, i * stride)
        if set_index == _DELETED:
            fill(row, 0.0, width)
            signs[i] = 0
            continue
        for k in range(block_start, i):
            add_scaled(
                offset_pointer(row, start),
                -factor[k * stride + i],
                offset_pointer(factor, k * stride + start),
                width - start,
            )
        pivot = (
            row[i] if i < n_reused else math.sqrt(max(row[i] + fit.l2[set_index], 0) + jitter * fit.diagonal[set_index])
        )
        for k in range(start, width, n_lanes):
            store(row, k, load(row, k) * (1 / pivot))
        row[i] = pivot
        signs[i] = -1


@inner
def solve_directly(fit: Fit) -> None:
    """Move the non-zero coefficients to their joint optimum; any that would change sign is fixed at zero.

    Coordinate descent converges slowly on correlated columns, whereas a Cholesky solve takes one step.
    """
    state = fit.state
    beta = fit.beta
    set_indices = fit.scratch_indices
    stride = fit.state.stride
    factor = offset_pointer(fit.hessian, (state.max_hessian_size + 4) * stride)
    direction = fit.scratch_values
    beta_decreases = offset_pointer(fit.scratch_values, pad_length(state.n_columns + 4))
    n_reused, n_factor_rows = _assign_factor_rows(fit, factor)
    _extend_factor(fit, factor, n_reused, n_factor_rows, beta_decreases)
    width = pad_length(n_factor_rows + 3)
    n_lanes = count_lanes(beta)
    for i in range(n_factor_rows):
        # A deleted row has a zero step, so any valid index serves.
        set_indices[i] = max(set_indices[i], 0)
        beta_decreases[i] = 0
    while True:
        fill(direction, 0.0, width)
        step_size = 1.0
        blocking_row = -1
        for i in range(n_factor_rows - 1, -1, -1):
            row = offset_pointer(factor, i * stride)
            start = i & -n_lanes
            value = beta[set_indices[i]]
            if row[i] > 0:
                direction[i] = (
                    row[n_factor_rows]
                    - dot(offset_pointer(row, start), offset_pointer(direction, start), width - start)
                ) / row[i]
                if not abs(direction[i]) < _MAX_DIRECTION:
                    step_size = 0.0
                    blocking_row = -1
                    state.n_factor_rows = 0
                    break
                if fit.l1[set_indices[i]] > 0 and (value + step_size * direction[i]) * value < 0:
                    step_size = -value / direction[i]
                    blocking_row = i
        for i in range(n_factor_rows if step_size > 0 else 0):
            old_value = beta[set_indices[i]]
            beta[set_indices[i]] = 0 if i == blocking_row else old_value + step_size * direction[i]
            beta_decreases[i] += old_value - beta[set_indices[i]]
            factor[i * stride + n_factor_rows] *= 1 - step_size
        if blocking_row < 0:
            break
        _delete_row(factor, stride, n_factor_rows, blocking_row)
    add_rows(fit.gradient, fit.hessian, stride, set_indices, beta_decreases, n_factor_rows, pad_length(state.set_size))
