"""Blocks of consecutive rows that each have a baseline: an intercept, or for Cox a baseline hazard.

The intercepts exist only within `fit.eta`. Like a single intercept, they are profiled out of each Newton step.
"""

import math
from typing import Any

from hdselect.kernels.enet.state import BINOMIAL, COX, Fit
from hdselect.kernels.jit import inner
from hdselect.kernels.vectors.rows import is_float32
from hdselect.kernels.vectors.simd import Pointer

# The pseudo-count that starts a block of one class at log odds of about 30, where its residuals are negligible.
_PSEUDO_COUNT = 1e-13
# Lower bound of a block's curvature per unit weight in float32, which keeps rounding error from moving its intercept.
_MIN_FLOAT32_CURVATURE = 1e-5
# The curvature of a block without training rows, which avoids 0 / 0.
_EMPTY_BLOCK_CURVATURE = 1e-30


@inner
def initialize_blocks(fit: Fit, is_block_start: Pointer) -> None:
    """Record the first row of each block. The padding rows belong to the last block."""
    state = fit.state
    state.n_blocks = 1
    fit.block_starts[0] = 0
    for i in range(1, state.n_rows):
        if is_block_start[i]:
            fit.block_starts[state.n_blocks] = i
            state.n_blocks += 1
    fit.block_starts[state.n_blocks] = state.n_rows
    state.has_block_intercepts = state.n_blocks > 1 and state.family != COX


@inner
def accumulate_blocks_backward(out: Pointer, x: Pointer, block_starts: Pointer, n_blocks: int) -> None:
    """Set out[i] to the sum of `x` from row i to the end of its block."""
    for block in range(n_blocks):
        total = 0.0
        for i in range(block_starts[block + 1] - 1, block_starts[block] - 1, -1):
            total += x[i]
            out[i] = total


@inner
def accumulate_blocks_forward(x: Pointer, block_starts: Pointer, n_blocks: int) -> None:
    """Replace x[i] by the sum of `x` from the start of its block to row i."""
    for block in range(n_blocks):
        total = 0.0
        for i in range(block_starts[block], block_starts[block + 1]):
            total += x[i]
            x[i] = total


@inner
def subtract_block_maxima(out: Pointer, fit: Fit, weights: Pointer) -> None:
    """Set `out` to eta minus its maximum over the rows of the block that have `weights`, or to 0 in a row without."""
    for block in range(fit.state.n_blocks):
        max_eta = -math.inf
        for i in range(fit.block_starts[block], fit.block_starts[block + 1]):
            if weights[i] > 0:
                max_eta = max(max_eta, fit.eta[i])
        for i in range(fit.block_starts[block], fit.block_starts[block + 1]):
            out[i] = fit.eta[i] - max_eta if weights[i] > 0 else 0.0


@inner
def _sum_block(fit: Fit, block: int, x: Pointer) -> Any:
    total = 0.0
    for i in range(fit.block_starts[block], fit.block_starts[block + 1]):
        total += x[i]
    return total


@inner
def _dot_block(fit: Fit, block: int, x: Pointer, y: Pointer) -> Any:
    total = 0.0
    for i in range(fit.block_starts[block], fit.block_starts[block + 1]):
        total += x[i] * y[i]
    return total


@inner
def _compute_intercept_curvature(fit: Fit, block: int) -> Any:
    """Return the curvature of the quadratic model in the intercept of `block`."""
    curvature = max(_sum_block(fit, block, fit.model_curvature), _EMPTY_BLOCK_CURVATURE)
    if fit.state.family == BINOMIAL and is_float32(fit.eta):
        return max(curvature, _MIN_FLOAT32_CURVATURE * _sum_block(fit, block, fit.weights))
    return curvature


@inner
def reset_block_intercepts(fit: Fit) -> None:
    """Set eta to the intercept-only fit of each block. A block without training rows keeps the common intercept."""
    for block in range(fit.state.n_blocks):
        weight = _sum_block(fit, block, fit.weights)
        if weight > 0:
            intercept = _dot_block(fit, block, fit.weights, fit.y) / weight
            if fit.state.family == BINOMIAL:
                intercept = math.log((intercept + _PSEUDO_COUNT) / (max(1 - intercept, 0.0) + _PSEUDO_COUNT))
            for i in range(fit.block_starts[block], fit.block_starts[block + 1]):
                fit.eta[i] = intercept


@inner
def center_block_residuals(fit: Fit) -> None:
    """Set `fit.centered_residual` to the residual after a Newton step in each block's intercept."""
    for block in range(fit.state.n_blocks):
        intercept_step = _sum_block(fit, block, fit.residual) / _compute_intercept_curvature(fit, block)
        for i in range(fit.block_starts[block], fit.block_starts[block + 1]):
            fit.centered_residual[i] = fit.residual[i] - intercept_step * fit.model_curvature[i]


@inner
def apply_block_hessian(out: Pointer, fit: Fit, x: Pointer) -> None:
    """Set out = H @ x, where H is the quadratic model's Hessian in eta with each block's intercept profiled out."""
    for block in range(fit.state.n_blocks):
        mean = _dot_block(fit, block, fit.model_curvature, x) / _compute_intercept_curvature(fit, block)
        for i in range(fit.block_starts[block], fit.block_starts[block + 1]):
            out[i] = fit.model_curvature[i] * (x[i] - mean)


@inner
def add_block_intercept_steps(fit: Fit, step: Pointer) -> Any:
    """Add the Newton steps in the intercepts to `step`, in eta; return the quadratic model's curvature along it."""
    step_curvature = 0.0
    for block in range(fit.state.n_blocks):
        slope = _sum_block(fit, block, fit.residual) - _dot_block(fit, block, fit.model_curvature, step)
        intercept_step = slope / _compute_intercept_curvature(fit, block)
        for i in range(fit.block_starts[block], fit.block_starts[block + 1]):
            step[i] += intercept_step
            step_curvature += fit.model_curvature[i] * step[i] * step[i]
    return step_curvature


@inner
def compute_intercept_violation(fit: Fit) -> Any:
    """Return the sum of the absolute gradients in the intercepts."""
    if not fit.state.has_block_intercepts:
        return abs(fit.state.residual_sum)
    violation = 0.0
    for block in range(fit.state.n_blocks):
        violation += abs(_sum_block(fit, block, fit.residual))
    return violation


@inner
def compute_within_block_variance(fit: Fit) -> Any:
    """Return the weighted variance of eta around the mean of each block."""
    variance = 0.0
    for block in range(fit.state.n_blocks):
        weight = _sum_block(fit, block, fit.weights)
        if weight > 0:
            mean = _dot_block(fit, block, fit.weights, fit.eta) / weight
            for i in range(fit.block_starts[block], fit.block_starts[block + 1]):
                variance += fit.weights[i] * (fit.eta[i] - mean) ** 2
    return variance
