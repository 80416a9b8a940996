"""The study design: which rows are replicates, which may be compared, and which are held out together."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.core.outcomes import Outcome
from hdselect.errors import InputError, format_parameter_name
from hdselect.stats.clusters import are_matched_sets, combine_codes, count_distinct, merge_overlapping
from hdselect.stats.permutations import BlockPermuter
from hdselect.stats.replicates import are_replicates


@dataclass(frozen=True)
class StudyDesign:
    """The structure of the rows. Every array holds one code from 0 per row; all are None for independent samples.

    - A *unit* is one piece of evidence: a row, or the mean of several replicates.
    - A *block* has a baseline of its own, so that units are compared, permuted and scored only within it. It is a
      stratum, or a group that was sampled under several conditions.
    - A *cluster* is resampled and held out as a whole. It is a group, or a block that is a matched set.
    """

    groups: Array | None = None
    strata: Array | None = None
    unit_ids: Array | None = None
    """None if no row has a replicate."""
    groups_are_blocks: bool = False
    is_matched: bool = False
    """Whether the blocks are too small for a baseline each, so that a model only ranks the units within a block."""

    @cached_property
    def blocks(self) -> Array | None:
        return combine_codes(self.groups, self.strata) if self.groups_are_blocks else self.strata

    @cached_property
    def clusters(self) -> Array | None:
        if not self.is_matched or self.groups_are_blocks:
            return self.groups
        assert self.blocks is not None
        return self.blocks if self.groups is None else merge_overlapping(self.groups, self.blocks)

    @cached_property
    def has_groups_beside_blocks(self) -> bool:
        """Whether some rows share a group, and so remain correlated, after each block's level is removed."""
        if self.groups is None or _drop_if_all_distinct(self.groups) is None:
            return False
        return not self.groups_are_blocks or bool((self.blocks != pd.factorize(self.groups)[0]).any())

    @cached_property
    def unit_rows(self) -> Array:
        """The index of the first row of each unit. Only a design with replicates has it."""
        assert self.unit_ids is not None
        return np.unique(self.unit_ids, return_index=True)[1]

    @property
    def is_independent(self) -> bool:
        return self.groups is None and self.strata is None

    @property
    def fit_arguments(self) -> dict[str, Array]:
        """The `groups` and `strata` arguments with which `fit` arrives at the same units and blocks."""
        groups = self.unit_ids if self.groups_are_blocks else self.groups
        arguments = {"groups": groups, "strata": self.blocks}
        return {name: codes for name, codes in arguments.items() if codes is not None}

    def take(self, rows: Array) -> StudyDesign:
        """Return the same design for the row indices `rows`, with its codes renumbered."""
        groups, strata, unit_ids = (
            None if codes is None else pd.factorize(codes[rows])[0]
            for codes in (self.groups, self.strata, self.unit_ids)
        )
        return replace(self, groups=groups, strata=strata, unit_ids=_drop_if_all_distinct(unit_ids))

    def collapse_replicates(self) -> StudyDesign:
        """Return the design with one row per unit, in the order of `unit_rows`."""
        if self.unit_ids is None:
            return self
        design = self.take(self.unit_rows)
        return design if self.groups_are_blocks else replace(design, groups=_drop_if_all_distinct(design.groups))

    def expand_to_rows(self, unit_values: Array) -> Array:
        """Repeat each entry of `unit_values`, of shape (n_units, ...), for the replicates of its unit."""
        return unit_values if self.unit_ids is None else unit_values[self.unit_ids]

    def create_permuter(self, rows: Array, rng: np.random.Generator) -> BlockPermuter:
        """Return the permutations of the row indices `rows` that preserve the null distribution of the outcome."""
        design = self.take(rows)
        groups = design.unit_ids if design.groups_are_blocks else design.groups
        return BlockPermuter(np.arange(len(rows)) if groups is None else groups, rng, design.blocks)


INDEPENDENT_SAMPLES = StudyDesign()


def resolve_design(
    outcome: Outcome, groups: Array | None, strata: Array | None, read_features: Callable[[], Array]
) -> StudyDesign:
    """Return the design of rows with the codes `groups` and `strata`. Rows of weight 0 decide nothing.

    `read_features` returns some features, of shape (n_features, n_rows). It is called only if the values must show
    whether the rows of a group that share their outcome are replicates, or different subjects, as in 1:m matching or
    with tied survival times.
    """
    if strata is not None and not strata.any():
        strata = None
    design = StudyDesign(groups, strata)
    rows = np.flatnonzero(outcome.weights)
    if groups is not None:
        outcome_codes = pd.factorize(outcome.encode_values())[0]
        design = replace(
            design,
            unit_ids=_drop_if_all_distinct(combine_codes(groups, strata, outcome_codes)),
            groups_are_blocks=_varies_by_design(outcome_codes[rows], groups[rows], outcome.has_classes),
        )
        if design.unit_ids is not None and _varies_in_most_groups(outcome_codes[rows], groups[rows]):
            conditions = outcome_codes[rows] if design.groups_are_blocks else np.zeros(len(rows), dtype=np.intp)
            sets = combine_codes(groups, strata)[rows]
            if not are_replicates(read_features()[:, rows], design.unit_ids[rows], sets, conditions):
                design = replace(design, unit_ids=None)
    if design.blocks is None:
        return design
    unit_rows = rows if design.unit_ids is None else rows[np.unique(design.unit_ids[rows], return_index=True)[1]]
    return replace(design, is_matched=are_matched_sets(design.blocks[unit_rows]))


def check_blocks_informative(outcome: Outcome) -> None:
    """Raise `InputError` if `outcome` has blocks, and none of them holds two different outcomes."""
    if outcome.blocks is None:
        return
    rows = np.flatnonzero(outcome.weights)
    if count_distinct(pd.factorize(outcome.encode_values()[rows])[0], outcome.blocks[rows]).max() < 2:
        raise InputError(
            f"The outcome is constant within each stratum of {format_parameter_name('strata')}, so its effect cannot "
            "be separated from the differences between strata."
        )


def _varies_by_design(outcome_codes: Array, groups: Array, has_classes: bool) -> bool:
    """Return whether most rows lie in groups that were sampled under several conditions.

    Numbers are conditions, as doses are, only if one group holds all of them. Otherwise they are measurements, whose
    differences between groups are evidence too.
    """
    are_conditions = has_classes or count_distinct(outcome_codes, groups).max() == len(np.unique(outcome_codes))
    return are_conditions and _varies_in_most_groups(outcome_codes, groups)


def _varies_in_most_groups(outcome_codes: Array, groups: Array) -> bool:
    """Return whether most rows lie in groups that hold several outcomes."""
    return bool(np.mean(count_distinct(outcome_codes, groups)[groups] > 1) > 0.5)


def _drop_if_all_distinct(codes: Array | None) -> Array | None:
    return None if codes is None or codes.max() + 1 == len(codes) else codes
