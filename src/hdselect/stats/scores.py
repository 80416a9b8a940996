"""Scores of predictions, with confidence intervals from each sample's influence on the score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy.special import betaincinv, expit, logit, stdtr, stdtrit

from hdselect.arrays import Array
from hdselect.stats.baselines import center_within_blocks
from hdselect.stats.clusters import are_matched_sets
from hdselect.stats.risk_sets import RiskSets

# The probability in each tail of a 95% interval.
_TAIL_PROBABILITY = 0.025


class Interval(NamedTuple):
    """An estimate with its 95% limits."""

    value: float
    lower: float
    upper: float


@dataclass(frozen=True)
class Score:
    """A score of predictions. Its estimation error is about the sum of `influence`, of shape (n_samples,)."""

    name: str
    interpretation: str
    """Reference values for the reader, such as the score at chance."""
    value: float
    influence: Array
    domain: Literal["proportion", "positive", "at_most_one", "unbounded"]
    n_effective: float = 1.0
    """A lower bound on the number of trials behind a proportion, whose standard error is unreliable near 0 and 1."""

    def compute_standard_error(self, groups: Array | None = None) -> float:
        """Return the standard error, clustered by `groups` if they are given."""
        return self._estimate_error_and_dof(groups)[0]

    def _estimate_error_and_dof(self, groups: Array | None) -> tuple[float, float]:
        """Return the standard error and Satterthwaite's degrees of freedom, which are few if few samples dominate."""
        squares = (self.influence if groups is None else np.bincount(groups, self.influence)) ** 2
        n_clusters = len(squares)
        total = squares.sum()
        if n_clusters < 2 or not total > 1e-24 * self.value**2:
            return 0.0, 1.0
        dispersion = n_clusters * np.var(squares / total)
        return float(np.sqrt(total * n_clusters / (n_clusters - 1))), float(
            np.clip(2 / max(dispersion, 1e-300), 2, max(n_clusters - 1, 2))
        )

    def compute_interval(self, groups: Array | None = None, inflation_factor: float = 1.0) -> Interval:
        """Return the 95% interval, computed on a transformed scale on which the score is unbounded.

        The standard error is clustered by `groups` and multiplied by `inflation_factor`.
        """
        value = self.value
        n_trials = max(self.n_effective if groups is None else min(self.n_effective, groups.max() + 1), 1)
        error, degrees_of_freedom = self._estimate_error_and_dof(groups)
        margin = np.array([-1, 1]) * inflation_factor * error * stdtrit(degrees_of_freedom, 1 - _TAIL_PROBABILITY)
        with np.errstate(over="ignore"):
            if self.domain == "proportion" and not 1e-12 < value < 1 - 1e-12:
                boundary_limit = _TAIL_PROBABILITY ** (1 / n_trials)
                limits = np.array([boundary_limit, 1.0] if value > 0.5 else [0.0, 1 - boundary_limit])
            elif self.domain == "proportion":
                limits = expit(logit(value) + margin / (value * (1 - value)))
                # One error in 60 leaves so few degrees of freedom that the limits would span nearly everything.
                limits = np.clip(limits, *self._compute_clopper_pearson_limits(inflation_factor * error, n_trials))
            elif self.domain == "positive":
                limits = value * np.exp(margin / (value or 1))
            elif self.domain == "at_most_one":
                limits = 1 - (1 - value) * np.exp(-margin / (1 - value or 1))
            else:
                limits = value + margin
        return Interval(value, *limits.tolist())

    def compute_p_value(self, null_value: float, groups: Array | None = None, inflation_factor: float = 1.0) -> float:
        """Return the two-sided p-value that an unbounded score is `null_value`; 1 if there is no standard error."""
        error, degrees_of_freedom = self._estimate_error_and_dof(groups)
        if not error:
            return 1.0
        return float(2 * stdtr(degrees_of_freedom, -abs(self.value - null_value) / (inflation_factor * error)))

    def _compute_clopper_pearson_limits(self, error: float, n_trials: float) -> Array:
        """Return exact limits for a proportion, from `n_trials` or fewer if `error` implies fewer."""
        trials = min(n_trials, self.value * (1 - self.value) / max(error**2, 1e-300))
        successes = self.value * trials
        failures = (1 - self.value) * trials
        return np.asarray(
            betaincinv([successes, successes + 1], [failures + 1, failures], [_TAIL_PROBABILITY, 1 - _TAIL_PROBABILITY])
        )

    def compute_difference(self, other: Self) -> Self:
        """Return the paired difference from `other`, a score of different predictions for the same samples."""
        return replace(
            self, value=self.value - other.value, influence=self.influence - other.influence, domain="unbounded"
        )


def compute_weighted_mean(values: Array, weights: Array) -> tuple[float, Array]:
    """Return the weighted mean of `values` and each sample's influence on it."""
    mean = float(np.average(values, weights=weights))
    return mean, weights * (values - mean) / weights.sum()


def average_estimates(estimates: Sequence[tuple[float, Array]]) -> tuple[float, Array]:
    """Return the mean of `estimates`, which are (value, influence) pairs, as one such pair."""
    values, influences = zip(*estimates, strict=True)
    return float(np.mean(values)), np.mean(influences, axis=0)


def compute_r_squared(
    observed: Array, predicted: Array, weights: Array, blocks: Array | None = None
) -> tuple[float, Array]:
    """Return 1 - squared error / variance, each summed over any columns, and each sample's influence on it.

    With `blocks`, both count only the variation within blocks.
    """
    observed, predicted = observed.reshape(len(weights), -1), predicted.reshape(len(weights), -1)
    if blocks is None:
        deviations = observed - np.average(observed, axis=0, weights=weights)
    else:
        observed = deviations = center_within_blocks(observed.astype(np.float64), blocks, weights)
        predicted = center_within_blocks(predicted, blocks, weights)
    error, error_influence = compute_weighted_mean(((observed - predicted) ** 2).sum(axis=1), weights)
    variance, variance_influence = compute_weighted_mean((deviations**2).sum(axis=1), weights)
    if not variance:
        return float(not error), np.zeros(len(weights))
    return 1 - error / variance, (error / variance * variance_influence - error_influence) / variance


def _sum_weights_below(ranks: Array, weights: Array) -> Array:
    """Return for each sample the sum of `weights` at lower `ranks`, plus half of that at its own rank."""
    rank_weights = np.bincount(ranks, weights)
    return np.asarray((np.cumsum(rank_weights) - rank_weights / 2)[ranks])


def compute_auc(is_case: Array, scores: Array, weights: Array, blocks: Array | None = None) -> tuple[float, Array]:
    """Return the area under the ROC curve, with ties counting one half, and DeLong's influence of each sample.

    With `blocks`, only pairs of a case and a control from one block count.
    """
    ranks = np.unique(scores, return_inverse=True)[1]
    cases, controls = weights * is_case, weights * ~is_case
    if blocks is not None:
        case_margins, control_totals = _compare_within_blocks(ranks, controls, blocks)
        control_margins, case_totals = _compare_within_blocks(ranks, cases, blocks)
        comparable = cases * control_totals + controls * case_totals
        concordant = (comparable + cases * case_margins - controls * control_margins) / 2
        return _pool_pairs(concordant, comparable, blocks)
    if not cases.any() or not controls.any():
        return 0.5, np.zeros(len(scores))
    cases, controls = cases / cases.sum(), controls / controls.sum()
    controls_below = _sum_weights_below(ranks, controls)
    cases_below = _sum_weights_below(ranks, cases)
    area = float(cases @ controls_below)
    return area, cases * (controls_below - area) + controls * (1 - cases_below - area)


def count_trials(limiting_counts: Array, blocks: Array | None) -> int:
    """Return `n_effective` for a score of pairs, from the events or rarer class of each of the `blocks`.

    A matched set is one trial, and none if it has no comparable pair.
    """
    if blocks is not None and are_matched_sets(blocks):
        return int(np.count_nonzero(limiting_counts))
    return 2 * int(limiting_counts.sum())


def count_auc_trials(is_case: Array, weights: Array, blocks: Array | None) -> int:
    """Return `n_effective` for the area that `compute_auc` gives."""
    codes = np.zeros(len(weights), dtype=np.intp) if blocks is None else blocks
    cases, controls = (np.bincount(codes, mask & (weights > 0)) for mask in (is_case, ~is_case))
    return count_trials(np.minimum(cases, controls), blocks)


def compute_roc_within_blocks(
    is_case: Array, scores: Array, weights: Array | None, blocks: Array
) -> tuple[Array, Array]:
    """Return the steps of the blocks' mean ROC curve, whose area is that of `compute_auc`; empty if it is undefined."""
    weights = np.ones(len(scores)) if weights is None else weights
    margins, totals = _compare_within_blocks(np.unique(scores, return_inverse=True)[1], weights * ~is_case, blocks)
    pair_weights = weights * is_case * totals
    rows = np.flatnonzero(pair_weights)
    if not len(rows):
        return np.zeros(0), np.zeros(0)
    false_positive_rates = (1 - margins[rows] / totals[rows]) / 2
    order = np.argsort(false_positive_rates)
    sensitivities = np.cumsum(pair_weights[rows][order]) / pair_weights.sum()
    return np.r_[0, false_positive_rates[order], 1], np.r_[0, sensitivities, 1]


def _compare_within_blocks(ranks: Array, weights: Array, blocks: Array) -> tuple[Array, Array]:
    """Return for each sample the `weights` of its block at lower `ranks` less those at higher ones, and their total."""
    joint_ranks = np.unique(blocks.astype(np.int64) * len(ranks) + ranks, return_inverse=True)[1]
    totals = np.bincount(blocks, weights)
    margins = 2 * (_sum_weights_below(joint_ranks, weights) - _sum_weights_below(blocks, weights))
    return margins, totals[blocks]


def _pool_pairs(concordant: Array, comparable: Array, blocks: Array | None) -> tuple[float, Array]:
    """Return the concordant proportion of all pairs and the influences, from each sample's sums over its pairs."""
    if not comparable.any():
        return 0.5, np.zeros(len(comparable))
    index = float(concordant.sum() / comparable.sum())
    if blocks is None:
        return index, 2 * (concordant - index * comparable) / comparable.sum()
    # A pair enters the sums of both its samples. A block's own deviation from `index` must count only once, since the
    # influences of a matched set are added up.
    block_totals = np.bincount(blocks, comparable)
    block_indices = (np.bincount(blocks, concordant) / np.where(block_totals > 0, block_totals, 1))[blocks]
    return index, (2 * concordant - (index + block_indices) * comparable) / comparable.sum()


def compute_concordance(risk_sets: RiskSets, risks: Array) -> tuple[float, Array]:
    """Return Harrell's concordance index of `risks` within strata, and each sample's influence on it."""
    blocks = None if risk_sets.strata is None else np.unique(risk_sets.strata, return_inverse=True)[1]
    return _pool_pairs(*_count_survival_pairs(risk_sets, risks), blocks)


def _count_survival_pairs(risk_sets: RiskSets, risks: Array) -> tuple[Array, Array]:
    """Return for each sample the weight of its concordant pairs, and that of its comparable pairs.

    An event is comparable with each sample of its stratum that has a higher level. Each pair is counted at the highest
    bit in which the two levels differ, so the time is log-linear in the number of samples.
    """
    levels = np.unique(2 * risk_sets.time_indices + (risk_sets.events == 0), return_inverse=True)[1]
    bits = np.arange(max(int(levels.max()).bit_length(), 1))[:, None]
    is_later = (levels >> bits) & 1
    blocks = levels >> (bits + 1)
    if risk_sets.strata is not None:  # Both terms increase with the level, so their sum identifies the pair of them.
        blocks += np.unique(risk_sets.strata, return_inverse=True)[1]
    blocks += bits * (blocks.max() + 1)
    ranks = np.tile(np.unique(risks, return_inverse=True)[1], len(bits))
    later_weights = (risk_sets.weights * is_later).ravel()
    event_weights = (risk_sets.weights * (risk_sets.events != 0) * (1 - is_later)).ravel()
    event_margins, later_totals = _compare_within_blocks(ranks, later_weights, blocks.ravel())
    later_margins, event_totals = _compare_within_blocks(ranks, event_weights, blocks.ravel())
    comparable = event_weights * later_totals + later_weights * event_totals
    concordant = (comparable + event_weights * event_margins - later_weights * later_margins) / 2
    return concordant.reshape(blocks.shape).sum(axis=0), comparable.reshape(blocks.shape).sum(axis=0)
