"""The signal test: a global permutation test of association between the outcome and the candidate features.

The outcome's residuals on the covariates are permuted. Statistics with power against different alternatives are
combined by their minimum rank (Westfall and Young's min-P).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from hdselect.arrays import Array
from hdselect.core.association_data import AssociationData, drop_outcome_dependent_weights
from hdselect.core.cache import get_or_compute
from hdselect.core.fit_data import FitData
from hdselect.core.outcomes import Outcome
from hdselect.core.threads import limit_blas_threads
from hdselect.kernels.random import derive_key
from hdselect.resampling.global_test_statistics import MAX_BATCH_VALUES, GlobalStatistics
from hdselect.stats.permutations import BlockPermuter

# The index of this test's random stream; arbitrary, but changing it changes every p-value.
_RANDOM_STREAM = 97
# Outcomes in the first stage, the observed one included, which resolves p-values to 0.005.
_MIN_FIRST_STAGE_OUTCOMES = 200
# The first stage grows to 2 / alpha outcomes up to this count. It trades resolution for time; a heuristic.
_MAX_FIRST_STAGE_OUTCOMES = 20_000
# An inconclusive first stage is extended to this multiple of its outcomes: 999 permutations by default.
_SECOND_STAGE_FACTOR = 5
# A first-stage p-value from this size is final. It is about 4 standard errors above 0.05 with 200 outcomes.
_FUTILITY_P_VALUE = 0.15
# Statistics within this relative distance are tied, because some are computed in float32; a heuristic.
_TIE_TOLERANCE = 1e-4


class SignalTestResult(NamedTuple):
    """The result of the signal test."""

    p_value: float
    n_permutations: int
    least_p_value: float = 0.0
    """The approximate minimum p-value that the sample size allows. If it exceeds alpha, the test has no power."""

    def passes(self, alpha: float) -> bool:
        """Return whether the p-value is at most `alpha`, or the smallest level that the permutations resolve."""
        return self.p_value <= max(alpha, 1 / _MAX_FIRST_STAGE_OUTCOMES) * (1 + 1e-9)


def compute_min_permutations(alpha: float) -> int:
    """Return the smallest number of permutations with which a p-value can reach `alpha`."""
    return max(1, math.ceil(1 / alpha - 1 - 1e-9))


def run_signal_test(
    fit_data: FitData, seed: int, alpha: float = 0.05, n_permutations: int | None = None, n_jobs: int | None = 1
) -> SignalTestResult:
    """Test whether any candidate feature, or all together, is associated with the outcome.

    The test stops after 199 permutations if the result is clear, and otherwise runs 999; an `alpha` below 0.01 needs
    more. `n_permutations` fixes their number instead. The result is cached inside `enable_cache`.
    """
    return get_or_compute(_run_uncached_test, fit_data.robust_units, seed, alpha, n_permutations, n_jobs=n_jobs)


def _run_uncached_test(
    fit_data: FitData, seed: int, alpha: float, n_permutations: int | None, n_jobs: int | None
) -> SignalTestResult:
    with limit_blas_threads():
        association_data = AssociationData(drop_outcome_dependent_weights(fit_data))
        rng = np.random.default_rng(derive_key(seed, _RANDOM_STREAM))
        outcome = association_data.outcome
        permuter = fit_data.create_permuter(rng)
        row_weights = outcome.weights / outcome.compute_class_weights()
        residuals, noise_scales = _compute_exchangeable_residuals(association_data, row_weights)
        statistics = GlobalStatistics(association_data, row_weights, rng, n_jobs)
        min_p_value = _compute_min_p_value(permuter, outcome)
        if not residuals.any() or not statistics.has_columns:
            return SignalTestResult(1.0, 0, min_p_value)

        def sample_outcomes(n_outcomes: int, include_observed: bool) -> Array:
            sources = permuter.sample_uniform(n_outcomes)
            if include_observed:
                sources[0] = np.arange(association_data.n_rows)
            return np.asarray(residuals[:, sources] * noise_scales)

        p_value, n_used = run_staged_test(statistics, sample_outcomes, residuals.size, alpha, n_permutations)
        return SignalTestResult(p_value, n_used, min_p_value)


def run_staged_test(
    statistics: GlobalStatistics,
    sample_outcomes: Callable[[int, bool], Array],
    outcome_size: int,
    alpha: float,
    n_permutations: int | None = None,
) -> tuple[float, int]:
    """Return the combined p-value of `statistics` and the number of null outcomes, as in `run_signal_test`.

    `sample_outcomes(n_outcomes, include_observed)` returns null outcomes of `outcome_size` values each, with shape
    (n_outputs, n_outcomes, n_rows). If `include_observed`, the first is the observed outcome.
    """
    batch_size = max(1, MAX_BATCH_VALUES // outcome_size)

    def compute_statistics(n_outcomes: int, include_observed: bool) -> Array:
        batches = []
        for start in range(0, n_outcomes, batch_size):
            outcomes = sample_outcomes(min(batch_size, n_outcomes - start), include_observed and not start)
            batches.append(statistics.compute_statistics(outcomes))
        return np.hstack(batches)

    n_first_stage = min(max(_MIN_FIRST_STAGE_OUTCOMES, math.ceil(2 / alpha)), _MAX_FIRST_STAGE_OUTCOMES)
    values = compute_statistics(n_first_stage if n_permutations is None else n_permutations + 1, include_observed=True)
    if n_permutations is None and 1 / n_first_stage < _compute_combined_p_value(values) < _FUTILITY_P_VALUE:
        values = np.hstack(
            [values, compute_statistics((_SECOND_STAGE_FACTOR - 1) * n_first_stage, include_observed=False)]
        )
    return _compute_combined_p_value(values), values.shape[1] - 1


def _compute_exchangeable_residuals(association_data: AssociationData, row_weights: Array) -> tuple[Array, Array]:
    """Return the residuals to permute, of shape (n_outputs, n_rows), and the scale that stays with each row."""
    outcome = association_data.outcome
    residualizer = association_data.create_residualizer(outcome.weights)
    weighted_residuals = residualizer.compute_residuals(association_data.test_response, scale=True)
    residuals = weighted_residuals / np.sqrt(outcome.normalized_weights)
    noise_scales = outcome.estimate_noise_scales(np.linalg.norm(residuals, axis=0))
    class_weights = outcome.weights / row_weights
    return residuals * (class_weights / class_weights.mean() / noise_scales), noise_scales * np.sqrt(row_weights)


def _compute_min_p_value(permuter: BlockPermuter, outcome: Outcome) -> float:
    """Return 1 over the number of distinct permutations. Relabelings of equally large classes count as one."""
    return math.exp(min(outcome.compute_log_relabelings() - permuter.compute_log_count(outcome.encode_values()), 0))


def _compute_combined_p_value(values: Array) -> float:
    """Return the min-P p-value of `values`, of shape (n_statistics, n_outcomes), with the observed outcome first.

    Ties in the minimum rank are broken by the largest z-score.
    """
    z_scores = (values - values.mean(axis=1, keepdims=True)) / np.maximum(
        values.std(axis=1, keepdims=True), _TIE_TOLERANCE
    )
    # A permutation that reproduces the observed outcome must tie with it, however the sums were rounded.
    is_tied = np.abs(values - values[:, :1]) <= _TIE_TOLERANCE * np.maximum(np.abs(values[:, :1]), 1)
    z_scores = np.where(is_tied, z_scores[:, :1], z_scores)
    ranks = rankdata(-z_scores, "max", axis=1).min(axis=0)
    max_z_scores = z_scores.max(axis=0)
    return float(np.mean((ranks < ranks[0]) | ((ranks == ranks[0]) & (max_z_scores >= max_z_scores[0]))))
