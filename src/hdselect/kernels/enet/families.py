"""Residuals, curvature and deviance of the three losses. Cox's passes over the risk sets are linear in n."""

from typing import Any

import numpy as np

from hdselect.kernels.enet.blocks import (
    accumulate_blocks_backward,
    accumulate_blocks_forward,
    apply_block_hessian,
    subtract_block_maxima,
)
from hdselect.kernels.enet.state import BINOMIAL, COX, GAUSSIAN, RESIDUAL_FORM, Fit
from hdselect.kernels.jit import inner
from hdselect.kernels.vectors.rows import copy, dot, sum_values
from hdselect.kernels.vectors.simd import (
    Pointer,
    count_lanes,
    exp,
    load,
    log,
    maximum,
    minimum,
    offset_pointer,
    reduce_max,
    reduce_sum,
    scan_backward,
    scan_forward,
    splat,
    store,
)

# Dividing a weight by this turns it into a branch-free mask: 0 stays 0, and any other becomes very large.
_TINY = 1e-30
# Lower bound of a row's curvature per unit weight, which keeps Newton steps finite. A heuristic.
_MIN_CURVATURE = 1e-9
# Predicted probabilities are clipped to this in the deviance, as in glmnet.
_MIN_PROBABILITY = 1e-5


@inner
def pool_event_weights(out: Pointer, weights: Pointer, event: Pointer, is_tied: Pointer, n: int) -> None:
    """Write each time's total event weight to its first row in `out`, whose risk set holds all ties (Breslow)."""
    pooled_weight = 0.0
    for i in range(n - 1, -1, -1):
        pooled_weight += weights[i] * event[i]
        out[i] = pooled_weight * (1 - is_tied[i])
        pooled_weight *= is_tied[i]


@inner
def _accumulate_backward(out: Pointer, x: Pointer, fit: Fit) -> None:
    """Set out[i] = sum(x[i:]), within each block."""
    if fit.state.n_blocks > 1:
        accumulate_blocks_backward(out, x, fit.block_starts, fit.state.n_blocks)
        return
    n = fit.state.n_rows
    cumulative_sums = splat(x, 0)
    for i in range(n - count_lanes(x), -1, -count_lanes(x)):
        cumulative_sums = scan_backward(load(x, i), cumulative_sums)
        store(out, i, cumulative_sums)


@inner
def _accumulate_forward(x: Pointer, fit: Fit) -> None:
    """Replace x[i] by sum(x[: i + 1]), within each block."""
    if fit.state.n_blocks > 1:
        accumulate_blocks_forward(x, fit.block_starts, fit.state.n_blocks)
        return
    n = fit.state.n_rows
    cumulative_sums = splat(x, 0)
    for i in range(0, n, count_lanes(x)):
        cumulative_sums = scan_forward(load(x, i), cumulative_sums)
        store(x, i, cumulative_sums)


@inner
def _compute_log_risks(fit: Fit, weights: Pointer) -> Pointer:
    """Return eta, shifted per block so that no block's risks underflow beside another's. It may use a scratch row."""
    if fit.state.n_blocks == 1:
        return fit.eta
    log_risks = offset_pointer(fit.scratch, fit.state.n_rows)
    subtract_block_maxima(log_risks, fit, weights)
    return log_risks


@inner
def _compute_risk_sums(risk: Pointer, risk_sums: Pointer, weights: Pointer, eta: Pointer, fit: Fit) -> Any:
    """Fill `risk` with weights * exp(eta - max_eta) and `risk_sums` with its risk-set sums; return max_eta."""
    n = fit.state.n_rows
    lane_maxima = splat(eta, -np.inf)
    for i in range(0, n, count_lanes(eta)):
        # Rows of zero weight contribute at most 0.
        lane_maxima = maximum(lane_maxima, minimum(load(eta, i), load(weights, i) / _TINY))
    max_eta = reduce_max(lane_maxima)
    for i in range(0, n, count_lanes(eta)):
        store(risk, i, load(weights, i) * exp(load(eta, i) - max_eta))
    _accumulate_backward(risk_sums, risk, fit)
    return max_eta


@inner
def update_residual(fit: Fit) -> None:
    """Recompute the residual, its sum and the curvature at the current eta."""
    n = fit.state.n_rows
    n_lanes = count_lanes(fit.eta)
    weights, y, eta, residual, curvature = fit.weights, fit.y, fit.eta, fit.residual, fit.curvature
    if fit.state.family == GAUSSIAN:
        for i in range(0, n, n_lanes):
            store(residual, i, load(weights, i) * (load(y, i) - load(eta, i)))
            store(curvature, i, load(weights, i))
    elif fit.state.family == BINOMIAL:
        for i in range(0, n, n_lanes):
            odds = exp(load(eta, i))
            complement = 1 / (1 + odds)
            store(residual, i, load(weights, i) * (load(y, i) - odds * complement))
            store(curvature, i, load(weights, i) * maximum(odds * complement * complement, _MIN_CURVATURE))
    else:
        risk = fit.risk
        scaled_increments = offset_pointer(fit.risk, n)
        hazard = fit.scratch
        _compute_risk_sums(risk, scaled_increments, weights, _compute_log_risks(fit, weights), fit)
        for i in range(0, n, n_lanes):
            event_weights = load(fit.event_weights, i)
            # Avoids 0 / 0 at rows with no event and an empty risk set.
            risk_sum = load(scaled_increments, i) + maximum(1 - event_weights / _TINY, 0)
            store(hazard, i, event_weights / risk_sum)
            store(scaled_increments, i, load(hazard, i) / risk_sum)
        _accumulate_forward(hazard, fit)
        for i in range(0, n, n_lanes):
            expected_events = load(risk, i) * load(hazard, i)
            store(residual, i, load(weights, i) * load(y, i) - expected_events)
            store(curvature, i, expected_events + _MIN_CURVATURE * load(weights, i))
    fit.state.residual_sum = sum_values(residual, n)


@inner
def reset_quadratic_model(fit: Fit) -> None:
    """Base the quadratic model on the current curvature, and invalidate the Hessian and its factor."""
    n = fit.state.n_rows
    copy(fit.model_curvature, fit.curvature, n)
    if fit.state.family == COX:
        copy(offset_pointer(fit.risk, 2 * n), fit.risk, 2 * n)
    fit.state.curvature_sum = sum_values(fit.model_curvature, n)
    fit.state.n_hessian_rows = fit.state.n_factor_rows = fit.state.hessian_age = 0


@inner
def apply_eta_hessian(out: Pointer, fit: Fit, x: Pointer) -> Any:
    """Set out = H @ x and return the curvature-weighted mean of `x`.

    H is the quadratic model's Hessian in eta, with the intercepts profiled out. The residual form ignores the blocks
    and risk sets here, which gives an upper bound.
    """
    n = fit.state.n_rows
    n_lanes = count_lanes(x)
    model_curvature = fit.model_curvature
    mean = dot(model_curvature, x, n) / fit.state.curvature_sum
    if fit.state.has_block_intercepts and fit.state.form != RESIDUAL_FORM:
        apply_block_hessian(out, fit, x)
        return mean
    if fit.state.family != COX or fit.state.form == RESIDUAL_FORM:
        for i in range(0, n, n_lanes):
            store(out, i, load(model_curvature, i) * (load(x, i) - mean))
        return mean
    risk, scaled_increments = offset_pointer(fit.risk, 2 * n), offset_pointer(fit.risk, 3 * n)
    for i in range(0, n, n_lanes):
        store(out, i, load(risk, i) * (load(x, i) - mean))
    _accumulate_backward(out, out, fit)
    for i in range(0, n, n_lanes):
        store(out, i, load(out, i) * load(scaled_increments, i))
    _accumulate_forward(out, fit)
    for i in range(0, n, n_lanes):
        store(out, i, load(model_curvature, i) * (load(x, i) - mean) - load(risk, i) * load(out, i))
    return mean


@inner
def compute_deviance(fit: Fit, weights: Pointer, event_weights: Pointer) -> Any:
    """Return the deviance of the current eta under `weights`. Only Cox reads the pooled `event_weights`."""
    n = fit.state.n_rows
    n_lanes = count_lanes(fit.eta)
    y = fit.y
    eta = fit.eta
    loss = splat(eta, 0)
    if fit.state.family == GAUSSIAN:
        for i in range(0, n, n_lanes):
            error = load(y, i) - load(eta, i)
            loss += load(weights, i) * error * error
    elif fit.state.family == COX:
        risk_sums = fit.scratch
        eta = _compute_log_risks(fit, weights)
        max_eta = _compute_risk_sums(risk_sums, risk_sums, weights, eta, fit)
        for i in range(0, n, n_lanes):
            loss += 2 * load(event_weights, i) * (log(load(risk_sums, i)) - log(load(event_weights, i)))
            loss -= 2 * load(weights, i) * load(y, i) * (load(eta, i) - max_eta)
    else:
        for i in range(0, n, n_lanes):
            probability = 1 / (1 + exp((1 - 2 * load(y, i)) * load(eta, i)))
            loss -= 2 * load(weights, i) * log(minimum(maximum(probability, _MIN_PROBABILITY), 1 - _MIN_PROBABILITY))
    return reduce_sum(loss)
