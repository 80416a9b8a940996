"""Match the rows of two tables: by the best key, unless an equal one conflicts; by row order if there is no key."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.data.inference.identifiers import is_counter_name, is_order_name
from hdselect.data.join.keys import JoinKey, KeyMatch, compare_keys, find_keys, find_speculative_keys, truncate_ids
from hdselect.errors import InputError, format_option
from hdselect.io.column_lookup import split_words
from hdselect.io.formats.common import SAMPLE_ID
from hdselect.io.id_names import normalize_ids
from hdselect.io.messages import DataMessage, format_count, format_list
from hdselect.io.table import RawTable

# The shared IDs that suffice for two reliable keys when under half of their IDs match. A heuristic.
_MIN_SHARED_IDS = 10


class KeyMatchRank(IntEnum):
    """The evidence that two keys hold the same IDs. Lower is stronger."""

    CERTAIN = 0
    """They identify rows, and agree in a way that cannot be chance."""
    PLAUSIBLE = 1
    """They are the best that their tables have, but are numbers that could coincide, or identify groups of rows."""
    AMBIGUOUS = 2
    """Too weak to join by, but strong enough to forbid a conflicting join by row order."""
    NONE = 3


@dataclass(frozen=True)
class JoinOperand:
    """One table of a join, with its candidate keys."""

    table: RawTable
    keys: list[JoinKey]
    measurement_columns: Collection[int] = ()
    """The columns that an option names as measurements, which therefore are not keys."""

    @classmethod
    def from_table(
        cls, table: RawTable, id_column: int | None = None, measurement_columns: Collection[int] = ()
    ) -> Self:
        """Return the operand whose key is `id_column` or, if that is None, whose keys are inferred."""
        return cls(table, find_keys(table, id_column, measurement_columns), measurement_columns)

    @property
    def has_strong_key(self) -> bool:
        return any(key.is_strong and not key.is_speculative for key in self.keys)

    @property
    def sample_key(self) -> JoinKey | None:
        """The likeliest key that identifies samples, if any."""
        return next((key for key in self.keys if key.is_sample_id), None)

    def find_extended_keys(self, other: JoinOperand) -> list[JoinKey]:
        """Return `keys` and the speculative keys that `other` suggests. A single declared key gets no additions."""
        if len(self.keys) == 1 and self.keys[0].is_declared:
            return self.keys
        excluded_columns = {*self.measurement_columns, *(key.column for key in self.keys)}
        return [*self.keys, *find_speculative_keys(self.table, other.table, other.keys, excluded_columns)]


def _rank_match(match: KeyMatch, left: JoinOperand, right: JoinOperand) -> KeyMatchRank:
    """Return the strength of the evidence that the two keys of `match` hold the same IDs."""
    keys = match.keys
    are_sequential = all(key.is_sequential for key in keys)
    has_majority = match.n_shared >= max(match.max_shared / 2, 1)
    are_row_names = all(key.integers is not None and not key.name and not key.is_declared for key in keys)
    weak_keys = [(key, operand) for key, operand in zip(keys, (left, right), strict=True) if not key.is_strong]
    if not weak_keys and not are_row_names:
        is_dense = any(key.is_dense for key in keys)
        is_distinctive = match.has_same_name or not is_dense or all(key.is_declared for key in keys)
        if not has_majority and (not is_distinctive or match.n_shared < _MIN_SHARED_IDS):
            return KeyMatchRank.NONE
        is_certain = is_distinctive and not are_sequential and not match.is_group_level
        return KeyMatchRank.CERTAIN if is_certain else KeyMatchRank.PLAUSIBLE
    # A counter from 0 matches all but one of the IDs from 1, each to the wrong row, so it must match completely.
    is_subset = match.n_shared == match.max_shared
    is_order = not match.has_same_name and any(is_order_name(key.name) for key, _ in weak_keys)
    if not has_majority or are_sequential or is_order or (match.has_row_counter and not is_subset):
        return KeyMatchRank.NONE
    is_usable = (is_subset or len(weak_keys) == 2 or are_row_names) and all(
        not operand.has_strong_key and (match.has_same_name or _may_be_row_names(key)) for key, operand in weak_keys
    )
    return KeyMatchRank.PLAUSIBLE if is_usable else KeyMatchRank.AMBIGUOUS


def _may_be_row_names(key: JoinKey) -> bool:
    """Return whether `key` is named as a counter, or cannot be a rank: 1 to n could be one, 101 to 140 could not."""
    return is_counter_name(key.name) or (key.integers is not None and bool(key.integers.min() > len(key.integers)))


def rank_matches(left: JoinOperand, right: JoinOperand, id_length: int | None) -> dict[KeyMatch, KeyMatchRank]:
    """Return the rank of every pair of keys, the best first. Speculative keys are added if no pair is certain."""

    def rank_pairs(left_keys: list[JoinKey], right_keys: list[JoinKey]) -> dict[KeyMatch, KeyMatchRank]:
        matches = [compare_keys(left_key, right_key, id_length) for left_key in left_keys for right_key in right_keys]
        return {match: _rank_match(match, left, right) for match in matches}

    ranks = rank_pairs(left.keys, right.keys)
    if KeyMatchRank.CERTAIN not in ranks.values():
        ranks = rank_pairs(left.find_extended_keys(right), right.find_extended_keys(left))
    best_first = sorted(ranks, key=lambda match: (ranks[match], not match.has_same_name, -match.n_shared))
    return {match: ranks[match] for match in best_first}


def match_rows(
    left: JoinOperand,
    right: JoinOperand,
    id_length: int | None,
    messages: list[DataMessage],
    compared_columns: Collection[int] = (),
) -> tuple[Array, JoinKey | None]:
    """Return the index of the right row for each left row (-1 for none), and the left key (None if by row order).

    Right rows that share an ID must agree in `compared_columns`.
    """
    ranks = rank_matches(left, right, id_length)
    best = next(iter(ranks), None)
    row_order = np.arange(len(left.table))
    failed = [
        match for match in ranks if ranks[match] is KeyMatchRank.NONE and all(key.is_sample_id for key in match.keys)
    ]
    failed_same_name = [match for match in failed if match.has_same_name]
    # Integers that coincide by chance must not replace IDs that fail to match.
    if best and ranks[best] < (KeyMatchRank.PLAUSIBLE if failed_same_name else KeyMatchRank.AMBIGUOUS):
        best = _select_best_match(ranks, left.table, right.table)
        has_equal_length = len(left.table) == len(right.table)
        if has_equal_length and _may_count_rows(best, left.table, right.table) and best.conflicts_with(row_order):
            raise InputError(_format_order_conflict(best, left.table, right.table))
        return _match_rows_by_id(best, left.table, right.table, compared_columns, messages), best.left_key
    ambiguous = [match for match in ranks if ranks[match] is KeyMatchRank.AMBIGUOUS]
    conflicting = [
        match for match in ambiguous if len(left.table) != len(right.table) or match.conflicts_with(row_order)
    ]
    # Shuffled row names that are identical in both tables show that the row order is the same.
    has_same_order = bool(ambiguous) and not conflicting and not (left.has_strong_key and right.has_strong_key)
    if failed and not has_same_order:
        closest = max(failed_same_name or failed, key=lambda match: match.n_shared)
        raise InputError(_format_low_overlap(closest, left.table, right.table, next(iter(ambiguous), None)))
    if conflicting:
        raise InputError(_format_order_conflict(conflicting[0], left.table, right.table))
    table_without_ids = right.table if left.sample_key else left.table
    return match_rows_by_order(left.table, right.table, table_without_ids, messages), None


def _may_count_rows(match: KeyMatch, left: RawTable, right: RawTable) -> bool:
    """Return whether one key is 1, 2, 3, ..., and only that links it to the other: no option or shared name does."""
    # IDs that a reader took from file names or from a format's header do not count rows.
    has_counter = any(
        key.is_sequential and not (key.name == SAMPLE_ID and table.feature_metadata.has_samples_in_rows)
        for key, table in zip(match.keys, (left, right), strict=True)
    )
    if any(key.is_declared for key in match.keys) or not has_counter:
        return False
    left_words, right_words = (set(split_words(key.name)) - {"id"} for key in match.keys)
    are_row_names = not any(key.name for key in match.keys)
    return not (match.has_same_name or are_row_names or left_words & right_words)


def _format_order_conflict(match: KeyMatch, left: RawTable, right: RawTable) -> str:
    """Return the message for keys that may be IDs, and that contradict a join by row order."""
    return (
        f"{_describe_keys(match, left, right)} hold the same numbers, in another order. If those are sample IDs, give "
        f"{_format_id_option(match)}; if the rows are in the same order, give {format_option('by_order', True)}."
    )


def align_tables(tables: Sequence[RawTable]) -> dict[str, Array] | None:
    """Return, by `source`, the row indices that put each table with sample IDs in the order of the first such table.

    Return None if they do not match one to one.
    """
    operands = [operand for operand in map(JoinOperand.from_table, tables) if operand.sample_key]
    rows_by_source = {}
    for operand in operands[1:]:
        try:
            rows, _ = match_rows(operands[0], operand, None, [])
        except InputError:
            return None
        if len(set(rows) - {-1}) < len(rows):
            return None
        rows_by_source[operand.table.source] = rows
    return rows_by_source


def _select_best_match(ranks: dict[KeyMatch, KeyMatchRank], left: RawTable, right: RawTable) -> KeyMatch:
    """Return the top-ranked match with the most shared IDs. Raise if an equally plausible one conflicts with it."""
    first = next(iter(ranks))
    candidates = [match for match in ranks if ranks[match] is ranks[first]]
    if first.has_same_name:  # Then neither of its keys also pairs with a third column.
        candidates = [
            match for match in candidates if (match.left_key is first.left_key) == (match.right_key is first.right_key)
        ]
    best = max(candidates, key=lambda match: match.n_shared)  # Prefers a sample's ID to its patient's.
    if ranks[first] is KeyMatchRank.PLAUSIBLE and not best.has_same_name:  # Shuffled row names are equally plausible.
        for match, rank in ranks.items():
            has_row_names = match.left_key.is_strong != match.right_key.is_strong and not match.has_row_counter
            if rank is KeyMatchRank.AMBIGUOUS and has_row_names and match.n_shared >= best.n_shared:
                candidates.append(match)
    for other in candidates:
        if other.conflicts_with(best.right_rows):
            raise InputError(
                f"The rows can be paired in two ways that disagree: by {_describe_keys(best, left, right)}, or by "
                f"{other.left_key.label} and {other.right_key.label}. "
                f"Give {_format_id_option(best)} or {_format_id_option(other)}."
            )
    return best


def _describe_keys(match: KeyMatch, left: RawTable, right: RawTable) -> str:
    """Return a phrase for messages, such as "sample of genes.csv and the header of clinic.csv"."""
    family = "FID with " if all(key.qualified_values is not None for key in match.keys) else ""
    return " and ".join(
        f"{family}{key.name or ('the header' if table.is_transposed else 'the row names')} of {table.source}"
        for key, table in ((match.left_key, left), (match.right_key, right))
    )


def _format_id_option(match: KeyMatch) -> str:
    """Return the `id` option that would select the keys of `match`."""
    return format_option("id", "=".join(dict.fromkeys([match.left_key.label, match.right_key.label])))


def find_data_rows(table: RawTable, n_samples: int) -> Array | None:
    """Return the indices of the data rows of `table` if there can be exactly `n_samples`; otherwise None.

    In a single column, blank lines count as missing values only if the row count requires it.
    """
    is_blank = table.get_text(0) == "" if len(table.names) == 1 else np.zeros(len(table), dtype=bool)
    if (~is_blank).sum() == n_samples:
        return np.flatnonzero(~is_blank)
    return np.arange(n_samples) if n_samples <= len(table) and is_blank[n_samples:].all() else None


def match_rows_by_order(
    left: RawTable, right: RawTable, table_without_ids: RawTable | None, messages: list[DataMessage]
) -> Array:
    """Return the index of the right row for each left row, matching by position.

    `table_without_ids` is the table that makes this necessary, or None if the `by_order` option requested it.
    """
    rows = find_data_rows(right, len(left))
    if rows is None:
        if table_without_ids:
            cause = f"{table_without_ids.source} has no sample IDs, so it"
        else:
            cause = f"With {format_option('by_order', True)}, a table"
        hint = f"If there is a column of IDs, name it with {format_option('id')}."
        if not right.has_header and right.numbers.shape == (len(left) + 1, 1) and right.get_text(0)[0] == "0":
            hint = f"If the 0 in its first line is a header, call the column 0, as in {format_option('outcome', '0')}."
        raise InputError(
            f"{cause} can only be joined by row order, but {left.source} has {format_count(len(left), 'row')} and "
            f"{format_count(len(left.names), 'column')}, and {right.source} has "
            f"{format_count(len(right), 'row')}. {hint}"
        )
    text = f"Joined {right.source} to {left.source} by row order."
    if table_without_ids:
        other = right if table_without_ids is left else left
        text = f"{table_without_ids.source} has no sample IDs, so it was joined to {other.source} by row order."
    messages.append(DataMessage("joined_by_row_order", text, [right.source], warning=table_without_ids is not None))
    return rows


def _match_rows_by_id(
    match: KeyMatch, left: RawTable, right: RawTable, compared_columns: Collection[int], messages: list[DataMessage]
) -> Array:
    """Return `match.right_rows` and record the outcome. Raise if duplicates differ in `compared_columns`."""
    if match.n_shared < match.max_shared / 2:
        messages.append(DataMessage("few_matches", _format_low_overlap(match, left, right), warning=True))
    right_ids = pd.Index(match.right_ids)
    is_duplicate = right_ids.duplicated(keep=False) & right_ids.isin(match.left_ids) & (right_ids != "")
    if is_duplicate.any():
        values = pd.DataFrame({column: right.get_text(column) for column in compared_columns}, index=right_ids)
        is_inconsistent = values[is_duplicate].groupby(level=0).nunique().max(axis=1) > 1
        if is_inconsistent.any():
            inconsistent_ids = is_inconsistent.index[is_inconsistent].tolist()
            raise InputError(
                f"{right.source} has several rows for {format_list(inconsistent_ids, 3)}, and they disagree. "
                f"Keep one row per sample, or name a better column of IDs with {format_option('id')}."
            )
    rows = match.right_rows
    text = f"Matched {format_count(int((rows >= 0).sum()), 'sample')} by ID, in {_describe_keys(match, left, right)}"
    text += ", ignoring letter case, punctuation and leading zeros" if match.is_normalized else ""
    n_unused = len(set(match.right_ids) - {""}) - match.n_shared
    messages.append(
        DataMessage("matched", text + (f"; {n_unused:,} more there have no predictors." if n_unused else "."))
    )
    unmatched_ids = match.left_ids[rows < 0].tolist()
    if unmatched_ids:
        examples = format_list(unmatched_ids, 3)
        text = f"Dropped {format_count(len(unmatched_ids), 'sample')} not found in {right.source}: {examples}."
        messages.append(DataMessage("unmatched_samples", text, unmatched_ids))
    return rows


def _format_low_overlap(match: KeyMatch, left: RawTable, right: RawTable, alternative: KeyMatch | None = None) -> str:
    """Return the message for keys with few shared IDs. It suggests `id_length`, or the keys of `alternative`."""
    left_examples, right_examples = (
        [value for value in dict.fromkeys(ids) if value and value not in other_ids][:3]
        for ids, other_ids in ((match.left_ids, set(match.right_ids)), (match.right_ids, set(match.left_ids)))
    )
    id_option = _format_id_option(alternative) if alternative else format_option("id")
    hint = (
        f"If the IDs are in other columns, name them with {id_option}; "
        f"if the rows are in the same order, give {format_option('by_order', True)}."
    )
    for long_ids, short_ids in ((match.left_ids, match.right_ids), (match.right_ids, match.left_ids)):
        length = int(np.median([len(value) for value in short_ids]))
        shared_prefixes = set(normalize_ids(truncate_ids(long_ids, length))) & set(normalize_ids(short_ids))
        if len(shared_prefixes) > 2 * match.n_shared + 2:
            hint = f"Their first {length} characters match: give {format_option('id_length', length)}."
    return (
        f"{f'Only {match.n_shared}' if match.n_shared else 'None'} of {match.max_shared:,} sample IDs match, in "
        f"{_describe_keys(match, left, right)}. {left.source} has {', '.join(left_examples)}, ... and "
        f"{right.source} has {', '.join(right_examples)}, ... {hint}"
    )
