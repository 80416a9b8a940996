"""Minimise the quadratic model in the row space, for more active columns than rows.

Under an l2 penalty each coefficient is a function of its own gradient, and each gradient is a function of the step `e`
in eta: gradient = gradient_0 - Z' H e, where H is the loss's Hessian in eta. At the minimum, `e` equals the step that
those coefficients produce. Newton's method solves these n equations with the n x n matrix K = Z Z' / l2 of the active
columns. K is stored, without the factor 1 / state.l2, in `fit.hessian`.
"""

from typing import Any

import numpy as np

from hdselect.arrays import Array
from hdselect.kernels.enet.families import apply_eta_hessian
from hdselect.kernels.enet.products import add_weighted_outer_products
from hdselect.kernels.enet.state import ROW_SPACE_FORM, Fit, get_padded_length
from hdselect.kernels.jit import inner
from hdselect.kernels.vectors.rows import add_rows, add_scaled, copy, dot, dot_rows, fill, pad_length
from hdselect.kernels.vectors.simd import Pointer, allocate_aligned_zeros, offset_pointer

_N_ROW_ARRAYS = 8
# After this many steps the fit falls back to coordinate descent. A heuristic.
_MAX_NEWTON_STEPS = 40
# An unpenalised column gets a proximal term of this fraction of the l2 penalty. A heuristic: conditioning against the
# number of outer steps.
_MIN_L2_FACTOR = 1e-4


def allocate_row_space_buffer(n_rows: int, n_columns: int) -> Array:
    """Return the additional memory that the row-space form needs."""
    return allocate_aligned_zeros(_N_ROW_ARRAYS * get_padded_length(n_rows) + n_columns, np.float64)


@inner
def should_use_row_space(fit: Fit) -> bool:
    """Return whether the working set is large enough, and the l2 penalty strong enough, for the row-space form."""
    state = fit.state
    if state.has_row_space_failed or state.n_rows > state.max_hessian_size or state.l2 <= state.l1 / 2:
        return False
    return bool(state.form == ROW_SPACE_FORM or state.set_size > min(2 * state.n_rows, state.max_hessian_size))


@inner
def _get_l2_factor(fit: Fit, set_index: int) -> Any:
    """Return the l2 penalty factor of a working-set entry, raised to the minimum for unpenalised columns."""
    return max(fit.set_l2_factor[set_index], _MIN_L2_FACTOR * fit.std[fit.set_columns[set_index]] ** 2)


@inner
def _compute_coefficient(fit: Fit, set_index: int, gradient: float) -> Any:
    """Return the coefficient that satisfies the optimality condition at `gradient`."""
    l2 = fit.state.l2 * _get_l2_factor(fit, set_index)
    shifted_gradient = gradient + (l2 - fit.l2[set_index]) * fit.start_beta[set_index]
    return (shifted_gradient - min(max(shifted_gradient, -fit.l1[set_index]), fit.l1[set_index])) / l2


@inner
def _update_gram(fit: Fit, gram_weights: Pointer, count: int) -> None:
    """Update K to the active columns. `gram_weights` holds each column's current weight in K.

    The first `count` entries of `fit.scratch_indices` and `fit.scratch_values` hold pending updates.
    """
    n = fit.state.n_rows
    for set_index in range(fit.state.set_size):
        column = fit.set_columns[set_index]
        gram_weight = 1 / _get_l2_factor(fit, set_index) if fit.beta[set_index] != 0 else 0.0
        if gram_weight != gram_weights[column]:
            fit.scratch_indices[count] = column
            fit.scratch_values[count] = gram_weight - gram_weights[column]
            gram_weights[column] = gram_weight
            count += 1
    zero: Any = np.int64(0)  # A literal 0 would make Numba compile another specialisation.
    for first_row in range(0, n, 4):
        add_weighted_outer_products(
            fit.hessian, fit.z, n, fit.scratch_indices, fit.scratch_values, count, first_row, zero, n, fit.scratch
        )


@inner
def _solve_newton_system(fit: Fit, buffer: Pointer, squared_tolerance: float) -> None:
    """Solve (I + K H) step = mismatch by conjugate gradients in the inner product of H.

    `mismatch` and `step` are the first two arrays of `buffer`. A prefix `h_` marks a product with H.
    """
    n = fit.state.n_rows
    mismatch = buffer
    step = offset_pointer(buffer, n)
    error = offset_pointer(buffer, 2 * n)
    h_error = offset_pointer(buffer, 3 * n)
    direction = offset_pointer(buffer, 4 * n)
    h_direction = offset_pointer(buffer, 5 * n)
    image = offset_pointer(buffer, 6 * n)
    fill(step, 0.0, n)
    fill(direction, 0.0, 2 * n)
    copy(error, mismatch, n)
    previous_squared_norm = np.inf
    for _ in range(n):
        apply_eta_hessian(h_error, fit, error)
        squared_norm = dot(error, h_error, n)
        if squared_norm <= squared_tolerance:
            return
        momentum = squared_norm / previous_squared_norm
        previous_squared_norm = squared_norm
        for i in range(n):
            direction[i] = error[i] + momentum * direction[i]
            h_direction[i] = h_error[i] + momentum * h_direction[i]
        dot_rows(image, fit.hessian, n, fit.arange, n, h_direction)
        step_size = squared_norm / (dot(direction, h_direction, n) + dot(image, h_direction, n) / fit.state.l2)
        add_scaled(step, step_size, direction, n)
        add_scaled(error, -step_size, direction, n)
        add_scaled(error, -step_size / fit.state.l2, image, n)


@inner
def descend_in_row_space(fit: Fit, buffer: Pointer, is_first_call: bool, tolerance: float) -> None:
    """Minimise the quadratic model. On failure, restore the coefficients and set `has_row_space_failed`."""
    state = fit.state
    n = fit.state.n_rows
    beta = fit.beta
    gradient = fit.gradient
    values = fit.scratch_values
    mismatch = buffer
    step = offset_pointer(buffer, n)
    h_product = offset_pointer(buffer, 7 * n)
    gram_weights = offset_pointer(buffer, _N_ROW_ARRAYS * n)
    if is_first_call:
        fill(fit.hessian, 0.0, n * n)
    for column in range(state.n_columns):
        if is_first_call:
            gram_weights[column] = 0
    fill(mismatch, 0.0, n)  # The step in eta that the coefficients produce, minus e.
    for n_steps in range(_MAX_NEWTON_STEPS):
        count = 0
        for set_index in range(state.set_size):
            new_value = _compute_coefficient(fit, set_index, gradient[set_index])
            fit.scratch_indices[count] = fit.set_columns[set_index]
            values[count] = new_value - beta[set_index]
            count += new_value != beta[set_index]
            beta[set_index] = new_value
        add_rows(mismatch, fit.z, n, fit.scratch_indices, values, count, n)
        apply_eta_hessian(h_product, fit, mismatch)
        squared_norm = dot(mismatch, h_product, n)  # Its square root bounds every violation.
        if squared_norm <= tolerance * tolerance:
            return
        count = 0
        for column in range(state.n_columns if n_steps == 0 else 0):
            # The column has left the working set.
            if gram_weights[column] != 0 and fit.screened_drift[column] < np.inf:
                fit.scratch_indices[count] = column
                values[count] = -gram_weights[column]
                gram_weights[column] = 0
                count += 1
        _update_gram(fit, gram_weights, count)
        _solve_newton_system(fit, buffer, max(tolerance * tolerance / 4, 1e-5 * squared_norm))

        # Line search: the equations are the gradient of a convex function, which entering columns can make increase.
        apply_eta_hessian(h_product, fit, step)
        dot_rows(values, fit.z, n, fit.set_columns, state.set_size, h_product)
        descent_rate = dot(mismatch, h_product, n)
        curvature = dot(step, h_product, n)
        step_size = 1.0
        for _ in range(20):
            slope_increase = step_size * curvature
            for set_index in range(state.set_size):
                slope_increase += values[set_index] * (
                    beta[set_index]
                    - _compute_coefficient(fit, set_index, gradient[set_index] - step_size * values[set_index])
                )
            if slope_increase <= 1.5 * descent_rate:
                break
            step_size *= max(descent_rate / slope_increase, 0.3)
        for set_index in range(state.set_size):
            gradient[set_index] -= step_size * values[set_index]
        add_scaled(mismatch, -step_size, step, n)
    copy(beta, fit.start_beta, pad_length(state.set_size))
    state.has_row_space_failed = 1
