"""Credible sets and discoveries: sets of correlated columns of which at least one has an effect."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import linkage
from scipy.optimize import Bounds, LinearConstraint, milp

from hdselect.arrays import Array
from hdselect.kernels.slab.prior import Clusters
from hdselect.methods.spike_slab.posterior import Posterior
from hdselect.stats.sums import MAX_SUM_CANDIDATES, find_exact_sums

# These four are heuristics that define the sets; see docs/methods/spike-slab.md.
_MIN_CORRELATION = 0.5  # Between any two members. A set of uncorrelated columns localises nothing.
_MIN_PROBABILITY = 0.5  # Of a discovery.
_MAX_SET_SIZE = 64  # In distinct columns.
_MIN_JOINT_TERMS = 3  # With this many terms of one cluster in a draw, the cluster is taken to have entered jointly.
# The rest are heuristics that trade the completeness of the search against time and memory.
_MIN_SEED_PROBABILITY = 0.02  # The inclusion probability of a column from which a set is grown.
_MAX_TRACKED_COLUMNS = 1_500  # Bounds the correlation matrix.
_MAX_DRAWS = 8_192  # More draws are thinned.
_MAX_GROWTH_PROBABILITY = 0.995  # The probability at which a candidate discovery stops growing.
_MAX_ERROR_RATIO = 0.9  # A longer prefix is a candidate only if it lowers the error probability by this factor.


class CredibleSet(NamedTuple):
    """Correlated columns of X, most probable first, of which at least one has an effect with the given probability."""

    columns: Array
    probability: float
    min_correlation: float
    """The smallest absolute correlation between two of the columns, given the covariates; 1 for a single column."""


def _sample_supported_terms(posterior: Posterior, clusters: Clusters, rng: np.random.Generator) -> Array:
    """Return a mask of the terms that count as effects of their own column.

    If a cluster enters jointly, the prior includes members on which the data have no evidence. Each then counts with
    odds of its Bayes factor divided by the cluster size, and the best member always counts.
    """
    labels = clusters.labels[posterior.term_columns]
    keys = (posterior.term_draws * posterior.data.n_outputs + posterior.term_outputs) * len(clusters.starts) + labels
    _, key_indices, n_terms = np.unique(keys, return_inverse=True, return_counts=True)
    scores = (
        posterior.trace.log_bayes_factors - np.log(np.diff(clusters.starts))[labels] + rng.logistic(size=len(labels))
    )
    max_scores = np.full(len(n_terms), -np.inf)
    np.maximum.at(max_scores, key_indices, scores)
    return np.asarray((n_terms[key_indices] < _MIN_JOINT_TERMS) | (scores > 0) | (scores == max_scores[key_indices]))


class InclusionBitsets:
    """For each of the most probable columns, a bitset of the draws in which it has an effect.

    A *rank* is an index into `tracked_columns`, which is sorted by decreasing probability. Ranks also index
    `probabilities` and `correlations`. Only the candidates in the mask `is_eligible`, by default all, are tracked.
    """

    def __init__(
        self, posterior: Posterior, clusters: Clusters, candidates: Array, seed: int, is_eligible: Array | None = None
    ) -> None:
        self.data = posterior.data
        self._feature_indices = candidates[self.data.is_usable]
        thinning = -(-posterior.n_draws // _MAX_DRAWS)
        self.n_draws = -(-posterior.n_draws // thinning)
        is_counted = _sample_supported_terms(posterior, clusters, np.random.default_rng(seed))
        is_counted &= posterior.term_draws % thinning == 0
        if is_eligible is not None:
            is_counted &= ~np.isin(posterior.term_columns, self.data.column_indices[~is_eligible[self.data.is_usable]])
        columns = posterior.term_columns[is_counted]
        counts = np.bincount(columns, minlength=len(self.data.X))
        order = np.argsort(-counts, kind="stable")
        n_tracked = min(int(np.count_nonzero(counts > self.n_draws / 1000)), _MAX_TRACKED_COLUMNS)
        self.tracked_columns = order[:n_tracked]
        self._ranks = np.argsort(order).clip(max=n_tracked)  # Untracked columns share a last, empty bitset.
        is_included = np.zeros((n_tracked + 1, -(-self.n_draws // 64) * 64), dtype=bool)
        is_included[self._ranks[columns], posterior.term_draws[is_counted] // thinning] = True
        is_included[-1] = False
        self._bitsets = np.packbits(is_included, axis=1).view(np.uint64)
        self.probabilities = self._compute_probabilities(self._bitsets[:-1])
        self.correlations = self.data.compute_correlations(self.tracked_columns)

    def _compute_probabilities(self, bitsets: Array) -> Array:
        return np.asarray(np.bitwise_count(bitsets).sum(axis=-1) / self.n_draws)

    def compute_prefix_probabilities(self, columns: Array) -> Array:
        """Return, for each prefix of `columns`, the probability that at least one of its columns has an effect."""
        return self._compute_probabilities(np.bitwise_or.accumulate(self._bitsets[self._ranks[columns]], axis=0))

    def compute_column_probabilities(self) -> Array:
        """Return the probability of each of the sampler's columns as a set of one."""
        return np.asarray(np.append(self.probabilities, 0.0)[self._ranks])

    def find_sums(self, read_features: Callable[[Array], Array]) -> dict[int, Array]:
        """Return the terms of each probable column that is an exact sum of others, in the sampler's columns.

        `read_features` maps indices into the input X to those columns, of shape (n_samples, n_indices).
        """
        columns = self.tracked_columns[:MAX_SUM_CANDIDATES]
        first_copies = np.unique(self.data.column_indices, return_index=True)[1]
        sums = find_exact_sums(read_features(self._feature_indices[first_copies[columns]]).T)
        return {int(columns[total]): columns[terms] for total, terms in sums.items()}

    def grow_set(self, seed_rank: int, is_eligible: Array, level: float) -> Array:
        """Return the ranks of a set that is grown greedily from `seed_rank` until its probability reaches `level`.

        Each step adds the eligible, correlated column that covers the most new draws. The set may end below `level`.
        """
        members = [seed_rank]
        covered = self._bitsets[seed_rank].copy()
        remaining = np.flatnonzero(is_eligible)
        while len(members) < _MAX_SET_SIZE:
            probability = self._compute_probabilities(covered)
            if probability >= level:
                break
            is_correlated = self.correlations[members[-1], remaining] >= _MIN_CORRELATION
            remaining = remaining[is_correlated & (remaining != members[-1])]
            n_copies = self.data.n_copies[self.tracked_columns[remaining]]
            gains = self._compute_probabilities(self._bitsets[remaining] & ~covered) / n_copies
            if not gains.any() or probability + self.probabilities[remaining].sum() < min(level, _MIN_PROBABILITY):
                break
            members.append(remaining[gains.argmax()])
            covered |= self._bitsets[members[-1]]
        return np.array(members)

    def to_credible_set(self, columns: Array) -> CredibleSet:
        """Return the set of the sampler's `columns`, as indices into the input X and with all their duplicates."""
        columns = columns[np.argsort(self._ranks[columns], kind="stable")]
        column_indices = self.data.column_indices
        members = np.flatnonzero(np.isin(column_indices, columns))
        members = np.concatenate([members[column_indices[members] == column] for column in columns])
        min_correlation = float(self.data.compute_correlations(columns).min()) if len(columns) > 1 else 1.0
        probability = float(self.compute_prefix_probabilities(columns)[-1])
        return CredibleSet(self._feature_indices[members], probability, min_correlation)


def find_credible_sets(bitsets: InclusionBitsets, level: float) -> list[CredibleSet]:
    """Return disjoint sets of probability at least `level`, smallest first. Each grows from the best unused column."""
    is_unused = np.ones(len(bitsets.tracked_columns), dtype=bool)
    credible_sets = []
    for seed_rank in np.flatnonzero(bitsets.probabilities >= _MIN_SEED_PROBABILITY).tolist():
        if not is_unused[seed_rank]:
            continue
        ranks = bitsets.grow_set(seed_rank, is_unused, level)
        columns = bitsets.tracked_columns[ranks]
        if bitsets.compute_prefix_probabilities(columns)[-1] >= level:
            is_unused[ranks] = False
            credible_sets.append(bitsets.to_credible_set(columns))
    return sorted(credible_sets, key=lambda credible_set: len(credible_set.columns))


def _iter_correlated_sequences(bitsets: InclusionBitsets) -> Iterator[Array]:
    """Yield sequences of correlated columns: sets grown from a seed, and the nodes of a complete-linkage tree."""
    columns = bitsets.tracked_columns
    for seed_rank in np.flatnonzero(bitsets.probabilities >= _MIN_SEED_PROBABILITY).tolist():
        is_eligible = np.arange(len(columns)) > seed_rank  # The more probable columns may belong to other sets.
        yield columns[bitsets.grow_set(seed_rank, is_eligible, _MAX_GROWTH_PROBABILITY)]
    if len(columns) < 2:
        return
    node_ranks = [[rank] for rank in range(len(columns))]
    probability_sums = list(bitsets.probabilities)
    distances = 1 - bitsets.correlations[np.triu_indices(len(columns), 1)]
    for left, right, distance, _ in linkage(distances, "complete"):
        if distance > 1 - _MIN_CORRELATION:
            return
        node_ranks.append(sorted(node_ranks[int(left)] + node_ranks[int(right)])[:_MAX_SET_SIZE])
        probability_sums.append(probability_sums[int(left)] + probability_sums[int(right)])
        if probability_sums[-1] >= _MIN_PROBABILITY:
            yield columns[node_ranks[-1]]


def _iter_adjacent_sequences(bitsets: InclusionBitsets) -> Iterator[Array]:
    """Yield, from each probable column onwards, the longest run of adjacent columns that are pairwise correlated."""
    X = bitsets.data.X
    min_product = _MIN_CORRELATION * (bitsets.data.sample_size - 1)
    for start in bitsets.tracked_columns[bitsets.probabilities >= _MIN_SEED_PROBABILITY / 4]:
        if start + 1 < len(X) and abs(X[start] @ X[start + 1]) >= min_product:
            columns = np.arange(start, min(start + _MAX_SET_SIZE, len(X)))
            if bitsets.compute_prefix_probabilities(columns)[-1] >= _MIN_PROBABILITY:
                is_uncorrelated = np.tril(bitsets.data.compute_correlations(columns) < _MIN_CORRELATION).any(axis=1)
                yield columns[np.cumsum(is_uncorrelated) == 0]


def _collect_candidate_sets(bitsets: InclusionBitsets) -> dict[tuple[int, ...], float]:
    """Return the probability of each candidate discovery, keyed by its sorted columns."""
    single_columns = bitsets.tracked_columns[bitsets.probabilities > _MIN_PROBABILITY, None]
    sequences = [*single_columns, *_iter_adjacent_sequences(bitsets)]
    if not bitsets.data.is_smooth:
        sequences += _iter_correlated_sequences(bitsets)
    candidate_sets = {}
    for columns in sequences:
        probabilities = bitsets.compute_prefix_probabilities(columns)
        previous = None
        for end in np.flatnonzero(probabilities > _MIN_PROBABILITY):
            if previous is None or 1 - probabilities[end] < _MAX_ERROR_RATIO * (1 - previous):
                previous = probabilities[end]
                candidate_sets[tuple(np.sort(columns[: end + 1]).tolist())] = previous
    return candidate_sets


def find_discoveries(
    bitsets: InclusionBitsets, max_fdr: float, read_features: Callable[[Array], Array]
) -> list[CredibleSet]:
    """Return the disjoint sets that maximise the sum of probability / size, at a posterior FDR of at most `max_fdr`.

    An exact total and one of its terms are never separate discoveries: any two columns of the sum would fit as well,
    so the whole sum becomes one set. `read_features` is that of `InclusionBitsets.find_sums`.
    """
    candidate_sets = _collect_candidate_sets(bitsets)
    discoveries = _select_sets(bitsets, candidate_sets, max_fdr)
    sums = bitsets.find_sums(read_features) if len(discoveries) > 1 else {}
    merged_sets: list[Array] = []
    while (merged := _find_split_sum(discoveries, sums)) is not None:
        # Sums can share a column, as a total of totals does.
        merged = np.unique(np.concatenate([merged, *(other for other in merged_sets if np.isin(other, merged).any())]))
        merged_sets.append(merged)
        members = set(merged.tolist())
        candidate_sets = {columns: value for columns, value in candidate_sets.items() if members.isdisjoint(columns)}
        probability = bitsets.compute_prefix_probabilities(merged)[-1]
        if probability > _MIN_PROBABILITY:
            candidate_sets[tuple(merged.tolist())] = probability
        discoveries = _select_sets(bitsets, candidate_sets, max_fdr)
    return list(map(bitsets.to_credible_set, discoveries))


def _find_split_sum(discoveries: list[Array], sums: dict[int, Array]) -> Array | None:
    """Return the columns of one of `sums` whose total and one of whose terms lie in different `discoveries`."""
    numbers = {column: number for number, columns in enumerate(discoveries) for column in columns.tolist()}
    for total, terms in sums.items():
        if total in numbers and any(numbers.get(term, numbers[total]) != numbers[total] for term in terms.tolist()):
            return np.append(terms, total)
    return None


def _select_sets(
    bitsets: InclusionBitsets, candidate_sets: dict[tuple[int, ...], float], max_fdr: float
) -> list[Array]:
    """Return the optimal disjoint `candidate_sets`, the narrowest and then the most probable first."""
    if not candidate_sets or max(candidate_sets.values()) < 1 - max_fdr:
        return []
    sets = [np.array(columns) for columns in candidate_sets]
    probabilities = np.array(list(candidate_sets.values()))
    sizes = np.array([bitsets.data.n_copies[columns].sum() for columns in sets])
    column_indices = np.unique(np.concatenate(sets), return_inverse=True)[1]
    set_indices = np.arange(len(sets)).repeat(list(map(len, sets)))
    membership = sparse.csr_array((np.ones(len(column_indices)), (column_indices, set_indices)))
    solution = milp(
        -probabilities / sizes,
        constraints=[LinearConstraint(membership, ub=1), LinearConstraint((1 - probabilities - max_fdr)[None], ub=0)],
        integrality=1,
        bounds=Bounds(0, 1),
        options={"mip_rel_gap": 0.01, "presolve": False},
    )
    selected = np.flatnonzero(solution.x > 0.5)
    order = np.lexsort((-probabilities[selected], sizes[selected]))
    return [sets[index] for index in selected[order]]
