"""Restricted random permutations of an outcome. In each, row i receives the outcome of row `sources[i]`."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from hdselect.arrays import Array
from hdselect.stats.clusters import combine_codes, group_rows_by_cluster_size
from hdselect.stats.risk_sets import RiskSets

# Sweeps of pairwise swaps per weighted permutation. It trades mixing for time; a heuristic.
_N_SWAP_SWEEPS = 40


class BlockPermuter:
    """Permutes whole groups of equal size, and the rows within each group. No outcome leaves its block.

    Both preserve the distribution of the outcome under the null hypothesis. The first matters where a patient's rows
    share an outcome, and the second where they do not. `groups` and `blocks` hold one code from 0 per row.
    """

    def __init__(self, groups: Array, rng: np.random.Generator, blocks: Array | None = None) -> None:
        self.rng = rng
        self._n_rows = len(groups)
        self.is_ungrouped = groups.max() + 1 == len(groups)
        # Each array has the shape (n_sets, n_members, n_rows_per_member); the members of a set are exchangeable.
        self._group_sets = _find_exchangeable_groups(groups, np.zeros_like(groups) if blocks is None else blocks)
        cells = group_rows_by_cluster_size(combine_codes(groups, blocks))
        self._row_sets = [rows[..., None] for rows in cells if rows.shape[1] > 1]

    def compute_log_count(self, values: Array) -> float:
        """Return the logarithm of the number of distinct vectors that permuting `values` can give."""
        values = values.copy()
        for sets in self._row_sets:  # Groups that differ only in the order of their rows count as equal.
            values[sets] = np.sort(values[sets], axis=1)
        return sum(
            _compute_log_multinomial(map(tuple, members))
            for sets in (*self._group_sets, *self._row_sets)
            for members in values[sets].tolist()
        )

    def sample_uniform(self, n_permutations: int) -> Array:
        """Return uniformly distributed permutations, of shape (n_permutations, n_rows)."""
        sources = np.tile(np.arange(self._n_rows), (n_permutations, 1))
        permutation_indices = np.arange(n_permutations)[:, None, None, None]
        for sets in (*self._group_sets, *self._row_sets):
            sources[:, sets] = sources[permutation_indices, self._shuffle_members(sets, n_permutations)]
        return sources

    def _shuffle_members(self, sets: Array, n_copies: int) -> Array:
        """Return `n_copies` of `sets`, stacked on a new first axis, each with its members in random order."""
        n_sets, n_members, _ = sets.shape
        orders = self.rng.permuted(np.tile(np.arange(n_members), (n_copies, n_sets, 1)), axis=2)
        return np.asarray(sets[np.arange(n_sets)[:, None], orders])

    def sample_by_likelihood(self, n_permutations: int, events: Array, hazards: Array, log_risks: Array) -> Array:
        """Return permutations in proportion to their likelihood under the covariate-only model, by Metropolis swaps.

        Outcome a on row i has the log-likelihood `events[a] * log_risks[i] - hazards[a] * exp(log_risks[i])`.
        """
        sources = self.sample_uniform(n_permutations)
        if not log_risks.any():
            return sources
        risks = np.exp(log_risks)
        for _ in range(_N_SWAP_SWEEPS):
            for sets in (*self._group_sets, *self._row_sets):
                _, n_members, size = sets.shape
                # Rows that always share their outcome are one observation, not several.
                rows_per_observation = size if not np.ptp(events[sets], axis=2).any() else 1
                members = self._shuffle_members(sets, 1)[0, :, : n_members // 2 * 2]
                left, right = (half.reshape(-1, size) for half in np.split(members, 2, axis=1))
                left_sources, right_sources = sources[:, left], sources[:, right]
                log_odds = (events[right_sources] - events[left_sources]) * (log_risks[left] - log_risks[right])
                log_odds -= (hazards[right_sources] - hazards[left_sources]) * (risks[left] - risks[right])
                thresholds = self.rng.logistic(size=log_odds.shape[:2])
                is_swapped = (log_odds.sum(axis=2) / rows_per_observation > thresholds)[..., None]
                sources[:, left] = np.where(is_swapped, right_sources, left_sources)
                sources[:, right] = np.where(is_swapped, left_sources, right_sources)
        return sources


def _find_exchangeable_groups(groups: Array, blocks: Array) -> list[Array]:
    """Return the sets of groups that have equally many rows in each block, as in `BlockPermuter._group_sets`."""
    exchangeable_sets = []
    for rows in group_rows_by_cluster_size(groups):
        rows = np.take_along_axis(rows, np.argsort(blocks[rows], axis=1, kind="stable"), axis=1)
        layout_codes = combine_codes(*blocks[rows].T)
        exchangeable_sets += [rows[members] for members in group_rows_by_cluster_size(layout_codes)]
    return [sets for sets in exchangeable_sets if sets.shape[1] > 1]


def _compute_log_multinomial(items: Iterable[Any]) -> float:
    """Return the logarithm of the number of distinct orderings of `items`."""
    counts = Counter(items).values()
    return math.lgamma(sum(counts) + 1) - sum(math.lgamma(count + 1) for count in counts)


def sample_survival_permutation(risk_sets: RiskSets, log_risks: Array, rng: np.random.Generator) -> Array:
    """Return a permutation of survival outcomes under the Cox model with the linear predictor `log_risks`.

    In time order and within its stratum, each event goes to a row at risk in proportion to its hazard, and each
    censored time to a uniformly chosen one.
    """
    n_rows = len(log_risks)
    # Exponential waiting times are memoryless, so one ranking of the rows serves every risk set.
    uniform_ranking = rng.permutation(n_rows)
    hazard_ranking = np.argsort(-log_risks - rng.gumbel(size=n_rows))
    sources = [-1] * n_rows
    stratum_rows = map(risk_sets.split_by_stratum, (risk_sets.order, uniform_ranking, hazard_ranking))
    for order, *rankings in zip(*stratum_rows, strict=True):
        queues = [iter(ranking.tolist()) for ranking in rankings]
        for source, event in zip(order.tolist(), risk_sets.events[order].astype(int).tolist(), strict=True):
            sources[next(row for row in queues[event] if sources[row] < 0)] = source
    return np.array(sources)
