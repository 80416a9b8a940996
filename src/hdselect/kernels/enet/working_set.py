"""Screening of the columns, and maintenance of the working set and its Hessian."""

import math

import numpy as np

from hdselect.kernels.enet.families import apply_eta_hessian
from hdselect.kernels.enet.state import RESIDUAL_FORM, Fit, PathBuffers
from hdselect.kernels.jit import inner
from hdselect.kernels.vectors.rows import add_scaled, copy, dot, dot_four, dot_rows, fill, pad_length, sum_values
from hdselect.kernels.vectors.simd import (
    PADDING,
    absolute,
    compare_greater,
    count_lanes,
    count_trailing_zeros,
    load,
    maximum,
    offset_pointer,
    reduce_sum,
    splat,
    store,
)

# The limit on the columns added per screening is at least this. A heuristic: fewer screenings against a larger Hessian.
_MIN_ADDITION_LIMIT = 48
# A zero coefficient stays in the working set while its gradient is this fraction of its threshold. A heuristic: Hessian
# size against recomputing the row.
_MIN_RETAINED_GRADIENT_RATIO = 0.93
# Vectors per chunk of a long column. Four chunks take 20 KiB, which fits in the L1 cache.
_CHUNK_VECTORS = 80


@inner
def update_penalties(fit: Fit) -> None:
    """Set the working set's l1 and l2 penalties. The padding gets an infinite l1, so that it stays zero."""
    state = fit.state
    for block in range(0, state.set_size, count_lanes(fit.l1)):
        store(fit.l1, block, state.l1 * load(fit.set_l1_factor, block))
        store(fit.l2, block, state.l2 * load(fit.set_l2_factor, block))
    for set_index in range(state.set_size, pad_length(state.set_size)):
        fit.l1[set_index] = np.inf
        fit.l2[set_index] = fit.beta[set_index] = fit.gradient[set_index] = 0


@inner
def add_column(fit: Fit, column: int) -> None:
    """Append `column` to the working set with a zero coefficient."""
    set_index = fit.state.set_size
    fit.set_columns[set_index] = column
    fit.beta[set_index] = fit.previous_beta[set_index] = 0
    fit.set_l1_factor[set_index] = fit.l1_factor[column]
    fit.set_l2_factor[set_index] = fit.l2_factor[column]
    fit.screened_drift[column] = np.inf
    fit.state.set_size = set_index + 1


@inner
def _advance_drift(fit: Fit) -> None:
    """Add the weighted norm of the scaled residual's change since the last screening to `state.drift`.

    By Cauchy-Schwarz, no standardised column's gradient has changed by more.
    """
    state, centered, screened = fit.state, fit.centered_residual, fit.screened_residual
    squared_norm = cross_product = squared_change = splat(centered, 0)
    for i in range(0, state.n_rows, count_lanes(centered)):
        unweighted = load(centered, i) / maximum(load(fit.weights, i), 1e-30)
        squared_norm += unweighted * load(centered, i)
        cross_product += unweighted * load(screened, i)
    if reduce_sum(squared_norm) > 0:  # Any scale is valid; this one minimises the distance between the two residuals.
        state.screening_scale = min(max(reduce_sum(cross_product) / reduce_sum(squared_norm), 1.0), 1e6)
    for i in range(0, state.n_rows, count_lanes(centered)):
        scaled = state.screening_scale * load(centered, i)
        change = scaled - load(screened, i)
        squared_change += change * change / maximum(load(fit.weights, i), 1e-30)
        store(screened, i, scaled)
    state.drift += math.sqrt(reduce_sum(squared_change))


@inner
def _screen_in_float32(fit: Fit, buffers: PathBuffers, count: int, l1: float) -> int:
    """Filter the first `count` of `fit.scratch_indices`, and return the number that remain.

    A column is removed if its float32 gradient, plus a bound on the rounding error, is within its threshold.
    """
    state = fit.state
    n = fit.state.n_rows
    indices = fit.scratch_indices
    residual = buffers.scratch_float32
    gradients = offset_pointer(buffers.scratch_float32, n)
    squared_norm = 0.0
    for i in range(n if count else 0):
        residual[i] = fit.centered_residual[i]
        squared_norm += fit.centered_residual[i] * fit.centered_residual[i] / max(fit.weights[i], 1e-30)
    dot_rows(gradients, buffers.z_float32, n, indices, count, residual)
    rounding_bound = (1e-6 + 1e-8 * n) * math.sqrt(squared_norm)
    n_kept = 0
    for k in range(count):
        column = indices[k]
        bound = abs(gradients[k]) + rounding_bound * (1 + fit.std[column])
        fit.screened_gradient[column] = state.screening_scale * bound
        fit.screened_drift[column] = state.drift
        indices[n_kept] = column
        n_kept += not bound <= l1 * fit.l1_factor[column]
    return n_kept


@inner
def add_violating_columns(fit: Fit, l1: float, tolerance: float, buffers: PathBuffers | None) -> bool:
    """Add the columns whose gradient exceeds their threshold under `l1` to the working set.

    Returns whether any also violates its condition under the fit's own penalty, `state.l1`. Only gradients that the
    drift could have moved past the threshold are recomputed.
    """
    state, indices, values = fit.state, fit.scratch_indices, fit.scratch_values
    _advance_drift(fit)
    fit.start_beta[0] = state.drift
    # Read back from the buffer, so that it is rounded like `screened_drift`.
    drift = fit.start_beta[0]
    screening_scale = state.screening_scale
    n_candidates = 0
    for block in range(0, state.n_columns, count_lanes(fit.screened_gradient)):
        drift_since_screening = drift - load(fit.screened_drift, block)
        gradient_bound = absolute(load(fit.screened_gradient, block)) + drift_since_screening * load(fit.std, block)
        lane_mask = compare_greater(
            gradient_bound - screening_scale * l1 * load(fit.l1_factor, block), screening_scale * tolerance
        )
        while lane_mask:
            indices[n_candidates] = block + count_trailing_zeros(lane_mask)
            n_candidates += 1
            lane_mask &= lane_mask - 1
    if buffers is not None:
        n_candidates = _screen_in_float32(fit, buffers, n_candidates, l1)
    dot_rows(values, fit.z, state.n_rows, indices, n_candidates, fit.centered_residual)

    n_violators, max_excess, is_violated = 0, 0.0, False
    for k in range(n_candidates):
        column = indices[k]
        gradient = values[k]
        fit.screened_gradient[column] = screening_scale * gradient
        fit.screened_drift[column] = drift
        excess = abs(gradient) - l1 * fit.l1_factor[column]
        if excess > tolerance:
            indices[n_violators], values[n_violators] = column, excess
            n_violators += 1
            max_excess = max(max_excess, excess)
            is_violated |= abs(gradient) - state.l1 * fit.l1_factor[column] > tolerance

    # Correlated columns violate together but few stay active, so the set at most doubles, largest violations first.
    addition_limit = max(_MIN_ADDITION_LIMIT, state.set_size)
    cutoff = 0.0
    if n_violators > addition_limit:
        for _ in range(12):
            middle = (cutoff + max_excess) / 2
            n_above = 0
            for k in range(n_violators):
                n_above += values[k] > middle
            cutoff, max_excess = (middle, max_excess) if n_above >= addition_limit else (cutoff, middle)
    for k in range(n_violators):
        if values[k] > cutoff:
            fit.gradient[state.set_size] = fit.screened_gradient[indices[k]] / screening_scale
            add_column(fit, indices[k])
    update_penalties(fit)
    return is_violated


@inner
def _move_entry(fit: Fit, source: int, target: int) -> None:
    """Copy working-set entry `source` to `target`, without its Hessian row."""
    fit.set_columns[target] = fit.set_columns[source]
    fit.gradient[target] = fit.gradient[source]
    fit.beta[target] = fit.beta[source]
    fit.previous_beta[target] = fit.previous_beta[source]
    fit.set_l1_factor[target] = fit.set_l1_factor[source]
    fit.set_l2_factor[target] = fit.set_l2_factor[source]


@inner
def remove_inactive_columns(fit: Fit) -> None:
    """Remove the columns whose coefficient is zero and whose gradient is well below the threshold."""
    state = fit.state
    hessian = fit.hessian
    stride = fit.state.stride
    for set_index in range(state.set_size - 1, -1, -1):
        is_near_threshold = (
            abs(fit.gradient[set_index]) >= _MIN_RETAINED_GRADIENT_RATIO * state.l1 * fit.set_l1_factor[set_index]
        )
        if is_near_threshold or fit.beta[set_index] != 0 or fit.previous_beta[set_index] != 0:
            continue
        column = fit.set_columns[set_index]
        vacant_index = set_index
        fit.screened_gradient[column] = state.screening_scale * fit.gradient[set_index]
        fit.screened_drift[column] = state.drift
        if set_index < state.n_hessian_rows:  # Entries with a Hessian row must stay at the front.
            vacant_index = state.n_hessian_rows = state.n_hessian_rows - 1
            _move_entry(fit, vacant_index, set_index)
            fit.diagonal[set_index] = fit.diagonal[vacant_index]
            copy(
                offset_pointer(hessian, set_index * stride),
                offset_pointer(hessian, vacant_index * stride),
                pad_length(vacant_index + 1),
            )
            for other_index in range(vacant_index):
                hessian[other_index * stride + set_index] = hessian[other_index * stride + vacant_index]
        state.set_size -= 1
        _move_entry(fit, state.set_size, vacant_index)


@inner
def rescale_model(fit: Fit) -> None:
    """Scale the quadratic model to the current total logistic curvature, which is far cheaper than a new Hessian."""
    state = fit.state
    relative_change = sum_values(fit.curvature, state.n_rows) / state.curvature_sum - 1
    state.curvature_sum += relative_change * state.curvature_sum
    state.n_factor_rows = 0
    add_scaled(fit.model_curvature, relative_change, fit.model_curvature, state.n_rows)
    for set_index in range(state.n_hessian_rows):
        row = offset_pointer(fit.hessian, set_index * state.stride)
        add_scaled(row, relative_change, row, pad_length(state.n_hessian_rows))
        fit.diagonal[set_index] = row[set_index]


@inner
def _compute_hessian_block(fit: Fit, block_start: int, block_stop: int, other_start: int) -> None:
    """Compute the upper Hessian entries between a block of the working set and the block at `other_start`.

    `fit.scratch` holds H @ x for the columns from `block_start` to `block_stop`. Long columns are processed in chunks,
    so that the four that are reused stay in the L1 cache.
    """
    n = fit.state.n_rows
    chunk_length = _CHUNK_VECTORS * count_lanes(fit.z)
    for set_index in range(block_start, block_stop, 4):
        for start in range(0, n, chunk_length):
            a = offset_pointer(fit.scratch, (set_index - block_start) * n + start)
            b, c, d = offset_pointer(a, n), offset_pointer(a, 2 * n), offset_pointer(a, 3 * n)
            for other_index in range(other_start, min(other_start + PADDING, block_stop, set_index + 4)):
                x = offset_pointer(fit.z, fit.set_columns[other_index] * n + start)
                out = offset_pointer(fit.hessian, other_index * fit.state.stride + set_index)
                sums = dot_four(x, a, b, c, d, min(chunk_length, n - start))
                for k in range(4):
                    out[k] = out[k] + sums[k] if start else sums[k]


@inner
def update_hessian(fit: Fit) -> None:
    """Compute the missing rows of the Hessian or, in the residual form, only its diagonal."""
    state = fit.state
    hessian = fit.hessian
    n = fit.state.n_rows
    stride = fit.state.stride
    if state.form == RESIDUAL_FORM:
        state.n_hessian_rows = 0
        for set_index in range(state.set_size):
            x = offset_pointer(fit.z, fit.set_columns[set_index] * n)
            fit.mean[set_index] = apply_eta_hessian(fit.scratch, fit, x)
            fit.diagonal[set_index] = dot(fit.scratch, x, n)
        return
    if state.n_hessian_rows == state.set_size:
        return
    for set_index in range(state.set_size):  # Whole vectors are read, so the padding must be finite.
        uninitialized_start = (
            pad_length(state.n_hessian_rows) if set_index < state.n_hessian_rows else state.set_size & -PADDING
        )
        for i in range(uninitialized_start, pad_length(state.set_size), count_lanes(hessian)):
            store(hessian, set_index * stride + i, splat(hessian, 0))
    for block_start in range(state.n_hessian_rows, state.set_size, PADDING):
        block_stop = min(block_start + PADDING, state.set_size)
        for set_index in range(block_start, block_stop):
            apply_eta_hessian(
                offset_pointer(fit.scratch, (set_index - block_start) * n),
                fit,
                offset_pointer(fit.z, fit.set_columns[set_index] * n),
            )
        # Rows are read four at a time.
        fill(offset_pointer(fit.scratch, (block_stop - block_start) * n), 0.0, (-(block_stop - block_start) & 3) * n)
        for other_start in range(0, block_stop, PADDING):
            _compute_hessian_block(fit, block_start, block_stop, other_start)
        for set_index in range(block_start, block_stop):
            for other_index in range(set_index):
                hessian[set_index * stride + other_index] = hessian[other_index * stride + set_index]
            fit.diagonal[set_index] = hessian[set_index * stride + set_index]
    state.n_hessian_rows = state.set_size
