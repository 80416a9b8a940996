"""The fit at one penalty: proximal Newton steps, with a Hessian that is recomputed only when that saves work."""

import math
from typing import Any

import numpy as np

from hdselect.kernels.enet.blocks import (
    add_block_intercept_steps,
    center_block_residuals,
    compute_intercept_violation,
    initialize_blocks,
    reset_block_intercepts,
)
from hdselect.kernels.enet.descent import compute_max_violation, descend_on_hessian, descend_on_residual
from hdselect.kernels.enet.families import apply_eta_hessian, pool_event_weights, reset_quadratic_model, update_residual
from hdselect.kernels.enet.row_space import descend_in_row_space, should_use_row_space
from hdselect.kernels.enet.state import (
    BINOMIAL,
    COX,
    GAUSSIAN,
    HESSIAN_FORM,
    RESIDUAL_FORM,
    ROW_SPACE_FORM,
    Fit,
    PathBuffers,
)
from hdselect.kernels.enet.working_set import (
    add_column,
    add_violating_columns,
    remove_inactive_columns,
    rescale_model,
    update_hessian,
    update_penalties,
)
from hdselect.kernels.jit import inner
from hdselect.kernels.vectors.rows import (
    add_rows,
    add_scaled,
    compute_variance,
    copy,
    dot,
    dot_rows,
    fill,
    is_float32,
    pad_length,
    sum_values,
)
from hdselect.kernels.vectors.simd import (
    Pointer,
    absolute,
    compare_greater,
    count_lanes,
    count_trailing_zeros,
    load,
    maximum,
    minimum,
    offset_pointer,
    reduce_max,
    splat,
    store,
)

# Callers pass constants as np.bool_, since a literal would make Numba compile another specialisation.
Flag = bool | np.bool_

NULL_PENALTY = 1e20
"""An l1 penalty that leaves only the unpenalised columns."""

# The `screened_drift` of a column whose gradient is unknown, which forces its computation.
_UNSCREENED_DRIFT = -1e30
# Iteration limit per penalty in float64. A heuristic.
_MAX_NEWTON_STEPS = 200
# Limit on the change of any row's linear predictor in one step. A heuristic: overshoot against the number of steps.
_MAX_ETA_STEP = 8.0


@inner
def initialize_fit(
    fit: Fit,
    weights: Pointer,
    is_tied: Pointer,
    is_block_start: Pointer,
    penalty_factors: Pointer,
    standardize: Flag,
    has_all_columns: Flag,
) -> None:
    """Set the training `weights`, scale the penalty factors to those rows, and exclude constant columns.

    `has_all_columns` puts every column in the working set permanently, so that several outcomes can share one Gram
    matrix.
    """
    state = fit.state
    n = fit.state.n_rows
    initialize_blocks(fit, is_block_start)
    fill(fit.weights, 0.0, n)
    add_scaled(fit.weights, 1 / sum_values(weights, n), weights, n)
    if state.family == COX:
        pool_event_weights(fit.event_weights, fit.weights, fit.y, is_tied, n)
    for column in range(pad_length(state.n_columns)):
        fit.std[column] = fit.l1_factor[column] = fit.l2_factor[column] = 0
        if column < state.n_columns and penalty_factors[column] < np.inf:
            fit.std[column] = std = math.sqrt(compute_variance(offset_pointer(fit.z, column * n), fit.weights, n))
            scale = std if standardize or std == 0 else 1.0
            fit.l1_factor[column] = penalty_factors[column] * scale
            fit.l2_factor[column] = penalty_factors[column] * scale * scale
    state.set_size = state.n_hessian_rows = 0
    state.has_all_columns = has_all_columns
    if has_all_columns:
        for column in range(state.n_columns):
            if fit.std[column] > 0:
                add_column(fit, column)


@inner
def _center_residual(fit: Fit) -> None:
    """Set `fit.centered_residual` to the residual after a Newton step in the intercepts."""
    if fit.state.has_block_intercepts:
        center_block_residuals(fit)
        return
    intercept_step = fit.state.residual_sum / fit.state.curvature_sum
    for i in range(0, fit.state.n_rows, count_lanes(fit.centered_residual)):
        store(fit.centered_residual, i, load(fit.residual, i) - intercept_step * load(fit.model_curvature, i))


@inner
def _update_gradient(fit: Fit) -> None:
    """Recompute the working set's gradient from the residual."""
    _center_residual(fit)
    dot_rows(fit.gradient, fit.z, fit.state.n_rows, fit.set_columns, fit.state.set_size, fit.centered_residual)


@inner
def reset_fit(fit: Fit, offset: Pointer) -> None:
    """Reset all coefficients to zero, with eta at `offset` plus the initial intercept."""
    state = fit.state
    n = fit.state.n_rows
    mean = dot(fit.weights, fit.y, n)
    if state.family == BINOMIAL:
        mean = math.log((mean + 1e-6) / (1 + 1e-6 - min(mean, 1.0)))
    state.intercept = 0 if state.family == COX else mean - dot(fit.weights, offset, n)
    fill(fit.eta, state.intercept, n)
    if state.has_block_intercepts:
        reset_block_intercepts(fit)
    add_scaled(fit.eta, 1.0, offset, n)
    update_residual(fit)
    if not state.has_all_columns:
        state.set_size = state.n_hessian_rows = 0
        fill(fit.screened_gradient, 0.0, pad_length(state.n_columns))
        fill(fit.screened_drift, _UNSCREENED_DRIFT, pad_length(state.n_columns))
    if state.n_hessian_rows == 0:
        reset_quadratic_model(fit)
    fill(fit.beta, 0.0, pad_length(state.set_size))
    _update_gradient(fit)
    copy(fit.screened_residual, fit.centered_residual, n)
    state.drift = state.n_factor_rows = state.l1 = state.l2 = state.last_penalty_decrease = 0
    state.screening_scale = 1
    fill(fit.previous_beta, 0.0, pad_length(state.set_size))


@inner
def compute_outcome_scale(fit: Fit) -> Any:
    """Return glmnet's divisor of the l2 penalty: the training standard deviation of a Gaussian y, otherwise 1."""
    if fit.state.family != GAUSSIAN:
        return 1.0
    return max(math.sqrt(compute_variance(fit.y, fit.weights, fit.state.n_rows)), 1e-12)


@inner
def compute_max_penalty(fit: Fit) -> Any:
    """Return the l1 penalty below which the first penalised coefficient becomes non-zero."""
    dot_rows(fit.scratch_values, fit.z, fit.state.n_rows, fit.arange, fit.state.n_columns, fit.centered_residual)
    max_penalty = 0.0
    for column in range(fit.state.n_columns):
        if fit.l1_factor[column] > 0:
            max_penalty = max(max_penalty, abs(fit.scratch_values[column]) / fit.l1_factor[column])
    return max_penalty


@inner
def _apply_step(fit: Fit) -> None:
    """Apply the change of beta to eta, backtracking where the loss has more curvature than its quadratic model."""
    state = fit.state
    n = fit.state.n_rows
    step = fit.eta_step
    count = 0
    for block in range(0, state.set_size, count_lanes(step)):
        lane_mask = compare_greater(absolute(load(fit.beta, block) - load(fit.start_beta, block)), 0)
        while lane_mask:
            set_index = block + count_trailing_zeros(lane_mask)
            fit.scratch_indices[count] = fit.set_columns[set_index]
            fit.scratch_values[count] = fit.beta[set_index] - fit.start_beta[set_index]
            count += 1
            lane_mask &= lane_mask - 1
    fill(step, 0.0, n)
    add_rows(step, fit.z, n, fit.scratch_indices, fit.scratch_values, count, n)
    intercept_step = 0.0
    model_curvature = np.inf
    if state.has_block_intercepts:
        step_curvature = add_block_intercept_steps(fit, step)
        model_curvature = step_curvature if state.family == BINOMIAL else np.inf
    else:
        intercept_step = (state.residual_sum - dot(fit.model_curvature, step, n)) / state.curvature_sum
    lane_maxima = splat(step, 0)
    for i in range(0, n, count_lanes(step)):
        store(step, i, load(step, i) + intercept_step)
        lane_maxima = maximum(lane_maxima, minimum(absolute(load(step, i)), 1e30 * load(fit.weights, i)))

    step_size = 1.0
    applied_size = 0.0
    slope = 0.0
    if state.family != GAUSSIAN:
        step_size = min(1.0, _MAX_ETA_STEP / reduce_max(lane_maxima))
        if not state.has_block_intercepts:
            apply_eta_hessian(fit.scratch, fit, step)
            model_curvature = dot(fit.scratch, step, n) + state.residual_sum**2 / state.curvature_sum
        slope = dot(fit.residual, step, n)
    for _ in range(20):
        add_scaled(fit.eta, step_size - applied_size, step, n)
        applied_size = step_size
        update_residual(fit)
        actual_curvature = slope - dot(fit.residual, step, n)
        if actual_curvature <= 1.5 * model_curvature or model_curvature <= 0:
            break
        step_size *= max(model_curvature / actual_curvature, 0.1)
    state.intercept += applied_size * intercept_step
    if applied_size < 1:
        for set_index in range(state.set_size):
            fit.beta[set_index] = fit.start_beta[set_index] + applied_size * (
                fit.beta[set_index] - fit.start_beta[set_index]
            )
        state.hessian_age = state.set_size + _MAX_NEWTON_STEPS


@inner
def _extrapolate_path(fit: Fit, penalty_decrease: float) -> None:
    """Extrapolate the coefficients linearly to the next penalty; exact for a LASSO while the active set is fixed."""
    state = fit.state
    n = fit.state.n_rows
    beta = fit.beta
    previous_beta = fit.previous_beta
    step_ratio = (
        min(penalty_decrease / state.last_penalty_decrease, 1.0)
        if penalty_decrease > 0 and state.last_penalty_decrease > 0
        else 0.0
    )
    count = n_changed = 0
    for set_index in range(state.set_size):
        old_value = beta[set_index]
        new_value = old_value + step_ratio * (old_value - previous_beta[set_index]) if step_ratio else old_value
        n_changed += new_value != old_value
        if new_value * old_value <= 0 and new_value != 0:  # A coefficient that would change sign stops at zero.
            fit.scratch_indices[count] = fit.set_columns[set_index]
            fit.scratch_values[count] = -new_value
            new_value = 0
            count += 1
        beta[set_index], previous_beta[set_index] = new_value, old_value
    intercept = state.intercept
    if n_changed:
        state.intercept += step_ratio * (intercept - state.previous_intercept)
        for i in range(0, n, count_lanes(beta)):
            eta = load(fit.eta, i)
            store(fit.eta, i, eta + step_ratio * (eta - load(fit.previous_eta, i)))
            store(fit.previous_eta, i, eta)
        add_rows(fit.eta, fit.z, n, fit.scratch_indices, fit.scratch_values, count, n)
        update_residual(fit)
        _update_gradient(fit)
    else:
        copy(fit.previous_eta, fit.eta, n)
    state.previous_intercept, state.last_penalty_decrease = intercept, penalty_decrease


@inner
def solve_at_penalty(fit: Fit, l1: float, l2: float, tolerance: float, buffers: PathBuffers | None) -> bool:
    """Iterate from the current coefficients until every optimality condition holds within `tolerance`.

    Returns whether that was reached within the iteration limit.
    """
    state = fit.state
    is_on_path = 0 < state.l1 + state.l2 < NULL_PENALTY
    penalty_decrease = state.l1 + state.l2 - l1 - l2 if is_on_path else 0.0
    # Logistic and Cox coefficients grow with the logarithm of the penalty.
    if penalty_decrease > 0 and state.family != GAUSSIAN:
        penalty_decrease = math.log1p(penalty_decrease / (l1 + l2))
    # Screen at the next penalty of a geometric sequence, to add the columns that it is likely to need.
    screening_l1 = l1 * l1 / state.l1 if is_on_path and l1 < state.l1 < 2 * l1 else l1
    state.l1, state.l2 = l1, l2
    if not state.has_all_columns:
        remove_inactive_columns(fit)
        _extrapolate_path(fit, penalty_decrease)
        if state.family == BINOMIAL and state.n_hessian_rows:
            rescale_model(fit)
    update_penalties(fit)
    # In float32, rounding error can make the tolerance unattainable.
    for n_steps in range(_MAX_NEWTON_STEPS // 8 if is_float32(fit.beta) else _MAX_NEWTON_STEPS):
        max_violation = max(compute_max_violation(fit), compute_intercept_violation(fit))
        if max_violation <= tolerance:
            if state.has_all_columns or not add_violating_columns(fit, screening_l1, tolerance, buffers):
                return True
            max_violation = compute_max_violation(fit)
        last_form = state.form
        form = HESSIAN_FORM if state.set_size <= state.max_hessian_size else RESIDUAL_FORM
        if buffers is not None:
            form = ROW_SPACE_FORM if should_use_row_space(fit) else form
        state.form = form
        has_hessian = form == HESSIAN_FORM
        is_quadratic = state.family == GAUSSIAN
        # Recompute the Hessian once the extra steps have cost as much as a new one.
        state.hessian_age += n_steps > 0 and not is_quadratic
        if state.hessian_age > state.set_size // 7 or not has_hessian:
            reset_quadratic_model(fit)
        copy(fit.start_beta, fit.beta, pad_length(state.set_size))
        inner_tolerance = tolerance if is_quadratic and has_hessian else max(0.8 * tolerance, 0.1 * max_violation)
        if form != ROW_SPACE_FORM:
            update_hessian(fit)
        if has_hessian:
            descend_on_hessian(fit, inner_tolerance)
        elif form == RESIDUAL_FORM:
            _center_residual(fit)
            descend_on_residual(fit, inner_tolerance)
        elif buffers is not None:
            descend_in_row_space(fit, buffers.row_space, last_form != ROW_SPACE_FORM, inner_tolerance)
        _apply_step(fit)
        if is_quadratic and has_hessian:
            _center_residual(fit)
        else:
            _update_gradient(fit)
    return False
