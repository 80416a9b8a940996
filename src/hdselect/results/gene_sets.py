"""The tests of named sets of variables."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from hdselect.arrays import Array
from hdselect.data.dataset import Dataset
from hdselect.data.gene_sets import GeneSets
from hdselect.methods.marginal.set_tests import SetTests

MIN_DUPLICATE_SIMILARITY = 0.5
"""The Jaccard index from which two sets are near-duplicates; a heuristic."""
_MAX_MAIN_MEMBERS = 5
_OVERLAP_BATCH_SIZE = 256  # Sets whose overlaps are held at once, which keeps memory linear in the number of sets.


@dataclass(frozen=True, eq=False)
class GeneSetResult:
    """Which sets stand out from the other variables."""

    gene_sets: GeneSets
    alpha: float
    table: pd.DataFrame
    """One row per tested set, best first: the columns of gene_sets.csv, with `main_members` as lists of variables."""

    @classmethod
    def from_tests(cls, tests: SetTests, gene_sets: GeneSets, dataset: Dataset, alpha: float) -> Self:
        """Tabulate the `tests` of `gene_sets` on `dataset`, at the false discovery rate `alpha`."""
        sizes = np.diff(tests.membership.indptr)
        correlations = np.nan_to_num(tests.correlations)
        member_sums = (tests.membership @ correlations.T)[np.arange(len(sizes)), tests.output_indices]
        n_others = np.isfinite(tests.correlations[0]).sum() - sizes
        other_means = (correlations.sum(axis=1)[tests.output_indices] - member_sums) / n_others
        signs = np.where(member_sums / sizes < other_means, -1, 1)
        columns = {
            "size": sizes,
            "direction": np.where(signs > 0, "higher", "lower"),
            "p_value": tests.p_values,
            "q_value": tests.q_values,
            **_build_output_column(tests, dataset),
            "mean_correlation": member_sums / sizes,
            "other_mean_correlation": other_means,
            "main_members": _find_main_members(tests, signs, other_means, gene_sets.variables),
        }
        order = np.argsort(tests.p_values, kind="stable")
        table = pd.DataFrame(columns, gene_sets.names[tests.set_indices]).iloc[order]

        significant = order[tests.q_values[order] <= alpha]
        direction_codes = signs * (1 + tests.output_indices)
        representatives = _find_representatives(tests.membership[significant], direction_codes[significant])
        similar_to = np.full(len(table), "", dtype=object)
        is_duplicate = representatives != np.arange(len(significant))
        similar_to[np.flatnonzero(is_duplicate)] = table.index[representatives[is_duplicate]]
        return cls(gene_sets, alpha, table.assign(similar_to=similar_to))

    @property
    def significant_sets(self) -> pd.DataFrame:
        """The rows of `table` that pass the false discovery rate."""
        return self.table[self.table["q_value"] <= self.alpha]

    @property
    def leading_sets(self) -> pd.DataFrame:
        """The significant sets that are no near-duplicate of a stronger one."""
        significant = self.significant_sets
        return significant[significant["similar_to"] == ""]

    def build_csv_table(self) -> pd.DataFrame:
        """Return the content of gene_sets.csv."""
        return self.table.assign(main_members=self.table["main_members"].map("; ".join))


def _build_output_column(tests: SetTests, dataset: Dataset) -> dict[str, Array]:
    """Return the column with the class or the outcome in which each set stands out, if there are several."""
    if len(tests.output_labels) == 1:
        return {}
    codes = tests.output_labels[tests.output_indices]
    if dataset.classes:
        return {"effect_class": np.unique(dataset.y)[codes].astype(str)}
    return {"outcome": np.array(dataset.outcome_names)[codes]}


def _find_main_members(tests: SetTests, signs: Array, other_means: Array, variables: pd.Index) -> list[list[str]]:
    """Return each set's members that lie farthest from `other_means` in the direction `signs`."""
    names = variables.astype(str).to_numpy(object)
    main_members = []
    for index, (start, stop) in enumerate(pairwise(tests.membership.indptr.tolist())):
        members = tests.membership.indices[start:stop]
        distances = signs[index] * (tests.correlations[tests.output_indices[index], members] - other_means[index])
        farthest = np.argsort(-distances)[:_MAX_MAIN_MEMBERS]
        main_members.append(names[members[farthest[distances[farthest] > 0]]].tolist())
    return main_members


def _find_representatives(membership: sparse.csr_array, direction_codes: Array) -> Array:
    """Return, for sets ordered best first, the index of the first near-duplicate that represents itself.

    Near-duplicates have equal `direction_codes`. A set without a stronger one has its own index.
    """
    sizes = np.diff(membership.indptr)
    representatives = np.full(len(sizes), -1)
    sets_by_variable = membership.T.tocsr()
    for start in range(0, len(sizes), _OVERLAP_BATCH_SIZE):
        batch = start + np.flatnonzero(representatives[start : start + _OVERLAP_BATCH_SIZE] < 0)
        for index, overlaps in zip(batch, (membership[batch] @ sets_by_variable).toarray(), strict=True):
            if representatives[index] < 0:
                is_similar = overlaps >= MIN_DUPLICATE_SIMILARITY * (sizes[index] + sizes - overlaps)
                representatives[is_similar & (representatives < 0) & (direction_codes == direction_codes[index])] = (
                    index
                )
    return representatives
