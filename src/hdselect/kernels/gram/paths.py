"""Cross-validated elastic nets by coordinate descent on covariance matrices.

A matrix of moments has the columns first and then the outcomes. It is in float32, and centred on the training means.
"""

import math

import numpy as np

from hdselect.arrays import Array
from hdselect.kernels.jit import inner, kernel

# Sweeps per penalty after which the problem counts as too ill-conditioned for coordinate descent. A heuristic.
_MAX_SWEEPS = 1000
# A coordinate is updated if it violates its optimality condition by this fraction of the tolerance. A heuristic.
_UPDATE_FRACTION = 0.5
# The columns have unit variance over all samples, so a smaller training variance is float32 rounding error.
_MIN_VARIANCE = 1e-5
# The constants below equal those of `kernels.enet`, whose penalty schedule this module follows.
_MIN_L1_RATIO = 1e-3
_NULL_TOLERANCE = 1e-4
_MIN_TOLERANCE = 2e-6
_NULL_PENALTY = 1e20


@inner
def _solve(
    moments: Array, coef: Array, gradient: Array, penalty_factors: Array, l1: float, l2: float, tolerance: float
) -> bool:
    """Update `coef` and `gradient` until each optimality condition holds within `tolerance`; return whether it does.

    `gradient` holds the covariances of the columns with the residual.
    """
    for _ in range(_MAX_SWEEPS):
        max_violation = 0.0
        for j in range(len(coef)):
            variance = moments[j, j]
            if variance < _MIN_VARIANCE or penalty_factors[j] == np.inf:
                continue
            threshold = l1 * penalty_factors[j] * math.sqrt(variance)
            curvature = variance * (1 + l2 * penalty_factors[j])
            covariance = gradient[j] + variance * coef[j]
            step = math.copysign(max(abs(covariance) - threshold, 0.0), covariance) / curvature - coef[j]
            violation = abs(step) * curvature
            if violation > _UPDATE_FRACTION * tolerance or (step != 0 and step == -coef[j]):
                max_violation = max(max_violation, violation)
                coef[j] += step
                row = moments[j]
                rounded_step = np.float32(step)
                for k in range(len(gradient)):
                    gradient[k] -= rounded_step * row[k]
        if max_violation <= tolerance:
            return True
    return False


@inner
def _reset_fit(moments: Array, outcome_row: int, coef: Array, gradient: Array) -> None:
    """Set `coef` to zero, and `gradient` to match."""
    for j in range(len(coef)):
        coef[j] = 0
        gradient[j] = moments[outcome_row, j]


@kernel
def fit_from_moments(
    out: Array,
    training_moments: Array,
    validation_moments: Array,
    penalty_factors: Array,
    l1_ratios: Array,
    ratio: float,
    n_penalties: int,
    n_iter_no_change: int,
    tolerance: float,
) -> bool:
    """Fit each outcome at the l1_ratio and penalty of least validation error. Return False if a fit did not converge.

    `out`, of shape (n_outcomes, n_columns), receives the coefficients. `training_moments` holds the covariance matrix
    of each fold and then that of all samples, and `validation_moments` the sums over each fold's held-out samples.
    """
    n_outcomes, n_columns = out.shape
    n_folds = len(validation_moments)
    coefs = np.zeros((n_folds + 1, n_columns))
    gradients = np.zeros((n_folds + 1, n_columns), dtype=np.float32)
    rounded_coef = np.zeros(n_columns, dtype=np.float32)
    moments = training_moments[n_folds]
    for outcome in range(n_outcomes):
        outcome_row = n_columns + outcome
        _reset_fit(moments, outcome_row, coefs[n_folds], gradients[n_folds])
        if not _solve(
            moments, coefs[n_folds], gradients[n_folds], penalty_factors, _NULL_PENALTY, 0.0, _NULL_TOLERANCE
        ):
            return False
        max_penalty = 0.0
        for j in range(n_columns):
            if penalty_factors[j] > 0 and moments[j, j] >= _MIN_VARIANCE:
                max_penalty = max(
                    max_penalty, abs(gradients[n_folds, j]) / (penalty_factors[j] * math.sqrt(moments[j, j]))
                )
        outcome_scale = math.sqrt(max(moments[outcome_row, outcome_row], _MIN_VARIANCE))
        best_error = np.inf
        best_l1 = _NULL_PENALTY
        best_l2 = 0.0
        best_tolerance = _NULL_TOLERANCE
        for l1_ratio in l1_ratios:
            path_min_error = np.inf
            path_best_step = 0
            for step in range(n_penalties if max_penalty > _NULL_TOLERANCE else 0):
                l1_level = max_penalty * ratio**step
                penalty = l1_level / max(l1_ratio, _MIN_L1_RATIO)
                l1 = penalty * l1_ratio
                l2 = penalty * (1 - l1_ratio) / outcome_scale
                step_tolerance = max(tolerance * l1_level, _MIN_TOLERANCE)
                error = 0.0
                for fold in range(n_folds):
                    coef = coefs[fold]
                    if step == 0:
                        _reset_fit(training_moments[fold], outcome_row, coef, gradients[fold])
                    if not _solve(
                        training_moments[fold], coef, gradients[fold], penalty_factors, l1, l2, step_tolerance
                    ):
                        return False
                    # The sum of squared errors, without the outcome's own sum of squares, which is constant.
                    for j in range(n_columns):
                        rounded_coef[j] = coef[j]
                    for j in range(n_columns):
                        if coef[j] != 0:
                            row = validation_moments[fold, j]
                            product = np.float32(0)
                            for k in range(n_columns):
                                product += row[k] * rounded_coef[k]
                            error += coef[j] * (product - 2.0 * row[outcome_row])
                if error < best_error:
                    best_error, best_l1, best_l2, best_tolerance = error, l1, l2, step_tolerance
                if error < path_min_error:
                    path_min_error, path_best_step = error, step
                elif step - path_best_step >= n_iter_no_change:
                    break
        final_tolerance = max(best_tolerance / 4, _MIN_TOLERANCE)
        if not _solve(moments, coefs[n_folds], gradients[n_folds], penalty_factors, best_l1, best_l2, final_tolerance):
            return False
        for j in range(n_columns):
            out[outcome, j] = coefs[n_folds, j]
    return True
