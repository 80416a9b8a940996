"""Coordinate descent on the penalised quadratic model of the working set."""

import math
from typing import Any

from hdselect.kernels.enet.cholesky import solve_directly
from hdselect.kernels.enet.state import Fit
from hdselect.kernels.jit import inner
from hdselect.kernels.vectors.rows import add_scaled, copy, dot, is_float32, pad_length
from hdselect.kernels.vectors.simd import (
    Vector,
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

# Iteration limit in the float64 Hessian form; the other cases use a fraction of it. A heuristic.
_MAX_SWEEPS = 20_000
# Multiplying by this makes any non-zero coefficient saturate a clip, which gives its sign without a branch.
_SIGN_SCALE = 1e30


@inner
def _compute_violations(beta: Vector, gradient: Vector, l1: Vector, l2: Vector) -> Vector:
    """Return each coordinate's violation of its optimality (KKT) condition."""
    shifted_gradient = gradient - l2 * beta
    return absolute(shifted_gradient - minimum(maximum(shifted_gradient + _SIGN_SCALE * beta, 0 - l1), l1))


@inner
def compute_max_violation(fit: Fit) -> Any:
    """Return the largest violation of an optimality condition in the working set."""
    lane_maxima = splat(fit.beta, 0)
    for i in range(0, fit.state.set_size, count_lanes(fit.beta)):
        lane_maxima = maximum(
            lane_maxima, _compute_violations(load(fit.beta, i), load(fit.gradient, i), load(fit.l1, i), load(fit.l2, i))
        )
    return reduce_max(lane_maxima)


@inner
def _minimize_coordinate(beta: Any, gradient: Any, diagonal: Any, l1: Any, l2: Any) -> Any:
    """Return the soft-thresholded minimiser of the quadratic model in one coordinate."""
    shifted_gradient = gradient + diagonal * beta
    return (shifted_gradient - min(max(shifted_gradient, -l1), l1)) / (diagonal + l2) if diagonal > 0 else beta


@inner
def descend_on_hessian(fit: Fit, tolerance: float) -> None:
    """Run coordinate descent with covariance updates, visiting only coordinates that violate their condition."""
    state, beta, gradient, l1, l2 = fit.state, fit.beta, fit.gradient, fit.l1, fit.l2
    set_size = state.set_size
    stride = state.stride
    width = pad_length(state.set_size)
    direct_solve_cost = 2 * set_size + set_size * set_size // 64  # In coordinate updates.
    n_updates = 0
    n_updates_at_check = 0
    violation_at_check = compute_max_violation(fit)
    for _ in range(_MAX_SWEEPS // 20 if is_float32(beta) else _MAX_SWEEPS):
        n_updates_before = n_updates
        max_violation = compute_max_violation(fit)
        if n_updates - n_updates_at_check > direct_solve_cost // 6 and max_violation > tolerance:
            # Solve directly if, at the recent convergence rate, the remaining updates would cost more.
            if (n_updates - n_updates_at_check) * math.log(max_violation / tolerance) > direct_solve_cost * math.log(
                violation_at_check / max_violation
            ):
                solve_directly(fit)
                max_violation = compute_max_violation(fit)
            n_updates_at_check, violation_at_check = n_updates, max_violation
        threshold = max(tolerance, max_violation / 2)  # Updating the largest violations first takes fewer updates.
        for block in range(0, set_size, count_lanes(beta)):
            violations = _compute_violations(load(beta, block), load(gradient, block), load(l1, block), load(l2, block))
            lane_mask = compare_greater(violations, threshold)
            while lane_mask:
                set_index = block + count_trailing_zeros(lane_mask)
                lane_mask &= lane_mask - 1
                old_value = beta[set_index]
                beta[set_index] = new_value = _minimize_coordinate(
                    old_value, gradient[set_index], fit.diagonal[set_index], l1[set_index], l2[set_index]
                )
                add_scaled(gradient, old_value - new_value, offset_pointer(fit.hessian, set_index * stride), width)
                n_updates += new_value != old_value
        if n_updates == n_updates_before:
            return


@inner
def descend_on_residual(fit: Fit, tolerance: float) -> None:
    """Run coordinate descent with residual updates, for working sets too large for a Hessian."""
    n = fit.state.n_rows
    beta = fit.beta
    residual = fit.scratch
    model_curvature = fit.model_curvature
    copy(residual, fit.centered_residual, n)
    for _ in range(_MAX_SWEEPS // 200):
        max_change = 0.0
        for set_index in range(fit.state.set_size):
            x = offset_pointer(fit.z, fit.set_columns[set_index] * n)
            old_value = beta[set_index]
            diagonal = fit.diagonal[set_index]
            beta[set_index] = new_value = _minimize_coordinate(
                old_value, dot(x, residual, n), diagonal, fit.l1[set_index], fit.l2[set_index]
            )
            if new_value != old_value:
                mean = fit.mean[set_index]
                for i in range(0, n, count_lanes(x)):
                    store(
                        residual,
                        i,
                        load(residual, i) + (old_value - new_value) * load(model_curvature, i) * (load(x, i) - mean),
                    )
                max_change = max(max_change, abs(new_value - old_value) * (diagonal + fit.l2[set_index]))
        if max_change <= tolerance:
            return
