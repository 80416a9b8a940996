"""The solver's entry point for many small cross-validated fits, in single precision."""

from typing import Any, NamedTuple

import numpy as np

from hdselect.arrays import Array
from hdselect.kernels.enet.blocks import compute_within_block_variance
from hdselect.kernels.enet.families import compute_deviance, pool_event_weights
from hdselect.kernels.enet.solve import (
    NULL_PENALTY,
    compute_max_penalty,
    compute_outcome_scale,
    initialize_fit,
    reset_fit,
    solve_at_penalty,
)
from hdselect.kernels.enet.state import COX, get_fit
from hdselect.kernels.jit import kernel
from hdselect.kernels.vectors.rows import compute_variance, fill, pad_length, sum_values
from hdselect.kernels.vectors.simd import get_pointer, offset_pointer

# Cross-validation folds within a bootstrap replicate. A heuristic: cost against the variance of the error.
N_FOLDS = 5
# Row indices of a replicate's table. The outcomes occupy consecutive rows from the last index on.
WEIGHT_ROW, FOLD_ROW, TIED_ROW, BLOCK_START_ROW, FIRST_OUTCOME_ROW = range(5)

# Zeros, event weights, training weights, and the validation weights of each fold.
N_SCRATCH_ROWS = N_FOLDS + 3
# A ridge path starts where that of this l1_ratio would, as in glmnet.
_MIN_L1_RATIO = 1e-3
# Tolerance of the fit of the unpenalised terms; no path is run if the largest penalty is below it. A heuristic.
_NULL_TOLERANCE = 1e-4
# About 17 float32 epsilons; rounding error makes a smaller tolerance unattainable.
_MIN_TOLERANCE = 2e-6


class PenaltyGrid(NamedTuple):
    """The penalty schedule: multiply by `ratio` until the error has not improved for `n_iter_no_change` steps.

    Each fit stops when its optimality conditions hold within `tolerance` times the l1 penalty.
    """

    # The defaults are heuristics: the number of fits against the resolution of the penalty.
    l1_ratios: tuple[float, ...] = (0.1, 0.5, 1.0)
    ratio: float = 0.75
    n_penalties: int = 20
    n_iter_no_change: int = 2
    tolerance: float = 0.05


@kernel
def fit_cross_validated(
    out: Array,
    explained_variance: Array,
    floats: Array,
    indices: Array,
    states: Array,
    scratch: Array,
    z: Array,
    tables: Array,
    n_rows: Array,
    penalty_factors: Array,
    l1_ratios: Array,
    ratio: float,
    n_penalties: int,
    n_iter_no_change: int,
    tolerance: float,
) -> None:
    """Fit each replicate and outcome at the l1_ratio and penalty of minimum cross-validated deviance.

    `out[replicate, outcome]` receives the coefficients, and `explained_variance[replicate, outcome]` the variance of
    the linear predictor within blocks. The folds advance along the path together, which allows early stopping.
    """
    n_outcomes = out.shape[1]
    standardize = np.bool_(True)
    zeros = get_pointer(scratch[0])
    event_weights = get_pointer(scratch[1])
    training_weights = get_pointer(scratch[2])
    is_gram_shared = n_outcomes > 1 and states[0].max_hessian_size == states[0].n_columns
    training_totals = np.empty(N_FOLDS)
    for replicate in range(len(out)):
        n = pad_length(n_rows[replicate])
        table = tables[replicate]
        data = get_pointer(z[replicate])
        weights = get_pointer(table[WEIGHT_ROW])
        is_tied = get_pointer(table[TIED_ROW])
        is_block_start = get_pointer(table[BLOCK_START_ROW])
        column_penalties = get_pointer(penalty_factors[replicate])
        first_y = get_pointer(table[FIRST_OUTCOME_ROW])
        n_folds = 0
        for i in range(n_rows[replicate]):
            n_folds = max(n_folds, int(table[FOLD_ROW, i]) + 1)
        if n_folds < 2:
            continue
        is_cox = states[0].family == COX
        pool_event_weights(event_weights, weights, first_y, is_tied, n)
        for fold in range(n_folds + 1):  # The last fit uses all rows.
            states[fold].n_rows = n
            validation_weights = get_pointer(scratch[3 + min(fold, N_FOLDS - 1)])
            for i in range(n):
                training_weights[i] = 0 if table[FOLD_ROW, i] == fold else weights[i]
            if fold < n_folds:
                training_totals[fold] = sum_values(training_weights, n)
                for i in range(n):
                    validation_weights[i] = weights[i] - training_weights[i]
            fit = get_fit(floats, indices, states, fold, data, first_y)
            initialize_fit(
                fit, training_weights, is_tied, is_block_start, column_penalties, standardize, is_gram_shared
            )
        fill(zeros, 0.0, n)

        for outcome in range(n_outcomes):
            y = offset_pointer(first_y, outcome * table.shape[1])
            full_fit = get_fit(floats, indices, states, n_folds, data, y)
            reset_fit(full_fit, zeros)
            solve_at_penalty(full_fit, NULL_PENALTY, 0.0, _NULL_TOLERANCE, None)
            max_penalty = compute_max_penalty(full_fit)
            outcome_scale = compute_outcome_scale(full_fit)
            best_error = np.inf
            best_l1 = NULL_PENALTY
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
                    error: Any = 0.0
                    for fold in range(n_folds):
                        fit = get_fit(floats, indices, states, fold, data, y)
                        if step == 0:
                            reset_fit(fit, zeros)
                        solve_at_penalty(fit, l1, l2, step_tolerance, None)
                        # The partial likelihood is not a sum over rows, so take all rows minus the training rows.
                        if is_cox:
                            error += compute_deviance(fit, weights, event_weights)
                            error -= training_totals[fold] * compute_deviance(fit, fit.weights, fit.event_weights)
                        else:
                            error += compute_deviance(fit, get_pointer(scratch[3 + fold]), zeros)
                    if error < best_error:
                        best_error, best_l1, best_l2, best_tolerance = error, l1, l2, step_tolerance
                    if error < path_min_error:
                        path_min_error, path_best_step = error, step
                    elif step - path_best_step >= n_iter_no_change:
                        break
            solve_at_penalty(full_fit, best_l1, best_l2, max(best_tolerance / 4, _MIN_TOLERANCE), None)
            for set_index in range(full_fit.state.set_size):
                out[replicate, outcome, full_fit.set_columns[set_index]] = full_fit.beta[set_index]
            if full_fit.state.n_blocks > 1:
                explained_variance[replicate, outcome] = compute_within_block_variance(full_fit)
            else:
                explained_variance[replicate, outcome] = compute_variance(full_fit.eta, full_fit.weights, n)
