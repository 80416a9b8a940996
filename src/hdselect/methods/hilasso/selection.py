"""Hi-LASSO's selection rules: the paper's binomial test, and the default rule.

By default the signal test decides whether to select anything, stage 2 gives a shortlist, and tests on the samples
confirm it. Importances cannot replace the signal test: correlated features split a coefficient, so that each
resembles noise.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from hdselect.arrays import Array
from hdselect.core.fit_data import FitData
from hdselect.core.threads import limit_blas_threads
from hdselect.methods.hilasso.confirmation import JointTests, find_duplicate_features
from hdselect.methods.marginal.associations import Associations, compute_q_values
from hdselect.resampling.accumulator import CoefficientAccumulator
from hdselect.resampling.global_test import SignalTestResult

JOINT_P_VALUE_FACTOR = 3
"""Multiplies the p-value of a test given other features, since the same samples selected those. Heuristic."""
MARGINAL_ALPHA_FACTOR = 2
"""Multiplies alpha for a marginal discovery. Tuned on the studies of docs/evidence/hi-lasso.md."""

# The selection frequency in stage 2 from which a feature is stable. Heuristic: lower values lengthen the shortlist.
_MIN_STABLE_FREQUENCY = 0.9
# The replicates on which that frequency must rest. Heuristic: one selection in one replicate is no evidence.
_MIN_STABLE_REPLICATES = 5
# The most frequently selected features on the shortlist, in mean model sizes. Heuristic: recall against precision.
_SHORTLIST_SIZE_FACTOR = 2
# Iterations of the conditional tests. Heuristic: each can add discoveries, and reuses the same samples once more.
_MAX_CONDITIONAL_ITERATIONS = 3
# The default number of null importances, over features and permutations. Heuristic: resolution against run time.
_NULL_POOL_SIZE = 1000
# The default number of permutations is at most the number that resolves a level of 0.05.
_MAX_DEFAULT_PERMUTATIONS = 19


class Selection(NamedTuple):
    """The result of the default rule. Each array has shape (n_candidates,)."""

    selected: Array
    p_values: Array
    q_values: Array
    confirmation_q_values: Array


def compute_permutation_count(n_candidates: int) -> int:
    """Return the default number of permutations: enough for `_NULL_POOL_SIZE` null importances, up to a maximum."""
    return min(math.ceil(_NULL_POOL_SIZE / n_candidates), _MAX_DEFAULT_PERMUTATIONS)


def compute_binomial_p_values(nonzero_counts: Array, n_replicates: int, null_rate: float) -> Array:
    """Return P(Binomial(`n_replicates`, `null_rate`) >= `nonzero_counts`), the PSTFSboot test."""
    return np.asarray(bdtrc(nonzero_counts - 1, n_replicates, null_rate))


def compute_stage_p_values(stage2: CoefficientAccumulator) -> Array:
    """Return the paper's binomial p-values, with the mean selection frequency of `stage2` as the null rate."""
    null_rate = stage2.nonzero_counts.sum() / stage2.sampled_counts.sum()
    return compute_binomial_p_values(stage2.nonzero_counts, stage2.n_replicates, null_rate)


def select_features(
    fit_data: FitData,
    global_test: SignalTestResult,
    marginal: Associations,
    importances: Array,
    stage2: CoefficientAccumulator,
    alpha: float,
) -> Selection:
    """Apply the default selection rule at level `alpha`.

    `importances` are stage 1's, of shape (1 + n_permutations, n_candidates), with the observed outcome first.
    """
    confirmation_q_values = np.ones(len(fit_data.candidate_indices))
    if global_test.passes(alpha):
        with limit_blas_threads():
            confirmation_q_values = _compute_confirmation_q_values(fit_data, marginal, importances, stage2, alpha)
        # A weak, widely shared signal is significant only if the p-values of all features are adjusted together.
        if not (confirmation_q_values <= alpha).any():
            is_top = _find_top_marginal_discoveries(marginal, stage2, alpha)
            confirmation_q_values = np.where(is_top, marginal.q_values, confirmation_q_values)
    is_selected = confirmation_q_values <= alpha
    # Only a joint p-value that was adjusted over all features may replace the marginal one.
    confirmed_q_values = np.where(is_selected, confirmation_q_values, 1.0)
    min_q_value = 0 if global_test.passes(alpha) else global_test.p_value
    q_values = np.maximum(np.minimum(marginal.q_values, confirmed_q_values), min_q_value)
    return Selection(is_selected, np.minimum(marginal.p_values, confirmed_q_values), q_values, confirmation_q_values)


def _compute_confirmation_q_values(
    fit_data: FitData, marginal: Associations, importances: Array, stage2: CoefficientAccumulator, alpha: float
) -> Array:
    """Return q-values from marginal, joint and conditional tests of the shortlist, adjusted over all candidates."""
    is_stable = _find_stable_features(stage2, alpha)
    is_shortlisted = (
        is_stable
        | _find_most_selected_features(stage2, _SHORTLIST_SIZE_FACTOR)
        | _find_top_marginal_discoveries(marginal, stage2, alpha)
    )
    for category in fit_data.category_indices:
        is_shortlisted[category] = is_shortlisted[category].any()
    is_shortlisted |= find_duplicate_features(fit_data, is_shortlisted, marginal.z_scores)
    joint_tests = JointTests(fit_data, is_shortlisted, marginal.sample_weights)
    is_eligible = is_stable | _find_most_selected_features(stage2, 1)

    p_values = np.where(is_shortlisted, marginal.p_values, 1.0)
    joint_p_values = joint_tests.compute_joint_p_values(is_stable & _find_significant_importances(importances, alpha))
    p_values = np.minimum(p_values, JOINT_P_VALUE_FACTOR * joint_p_values)
    q_values = compute_q_values(p_values, fit_data.category_indices, marginal.n_distinct_values > 1)
    for _ in range(_MAX_CONDITIONAL_ITERATIONS):
        is_confirmed = q_values <= alpha
        conditional_p_values = joint_tests.compute_conditional_p_values(is_confirmed, is_eligible & ~is_confirmed)
        p_values = np.minimum(p_values, JOINT_P_VALUE_FACTOR * conditional_p_values)
        q_values = compute_q_values(p_values, fit_data.category_indices, marginal.n_distinct_values > 1)
        if np.array_equal(q_values <= alpha, is_confirmed):
            break
    # Marginal discoveries are mostly true, but a LASSO prefers the few false ones, which are uncorrelated with the
    # rest. So a marginal discovery gets a relaxed threshold here, but is not accepted automatically.
    return np.minimum(q_values, np.maximum(q_values / MARGINAL_ALPHA_FACTOR, marginal.q_values))


def _find_stable_features(stage2: CoefficientAccumulator, alpha: float) -> Array:
    """Return a mask of the features that pass the binomial test or are nonzero in nearly all of their replicates.

    The second condition covers data in which all features matter, so that none exceeds the mean selection frequency.
    """
    is_frequent = stage2.get_selection_frequencies() >= _MIN_STABLE_FREQUENCY
    has_enough_replicates = stage2.sampled_counts >= min(_MIN_STABLE_REPLICATES, stage2.n_replicates)
    return np.asarray((compute_stage_p_values(stage2) < alpha) | (is_frequent & has_enough_replicates))


def _find_most_selected_features(stage2: CoefficientAccumulator, size_factor: int) -> Array:
    """Return a mask of the most often nonzero features: `size_factor` times as many as in stage 2's mean model."""
    is_top = np.zeros(len(stage2.nonzero_counts), dtype=bool)
    n_top = math.ceil(size_factor * stage2.nonzero_counts.sum() / stage2.n_replicates)
    is_top[np.argsort(-stage2.nonzero_counts, kind="stable")[:n_top]] = True
    return np.asarray(is_top & (stage2.nonzero_counts > 0))


def _find_significant_importances(importances: Array, alpha: float) -> Array:
    """Return a mask of the observed importances that reach the lowest threshold with a permutation FDR <= `alpha`."""
    observed = np.sort(importances[0])
    null_importances = importances[1:]
    null_exceedances = sum(len(row) - np.searchsorted(np.sort(row), observed) for row in null_importances)
    expected_false_counts = null_exceedances / len(null_importances)
    thresholds = observed[expected_false_counts <= alpha * (len(observed) - np.searchsorted(observed, observed))]
    return np.asarray(importances[0] >= thresholds.min(initial=np.inf))


def _find_top_marginal_discoveries(marginal: Associations, stage2: CoefficientAccumulator, alpha: float) -> Array:
    """Return a mask of the most significant marginal discoveries: as many as stage 2's mean model has features.

    A LASSO tends to drop these, since they are correlated with each other.
    """
    model_size = max(math.ceil(stage2.nonzero_counts.sum() / stage2.n_replicates), 1)
    # A threshold keeps ties, such as a category's indicators, together.
    max_p_value = np.sort(marginal.p_values)[min(model_size, len(marginal.p_values)) - 1]
    return np.asarray((marginal.p_values <= max_p_value) & (marginal.q_values <= alpha))
