"""Taxon tables that stack several ranks, so that each read is counted once per rank."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

from hdselect.arrays import Array
from hdselect.errors import format_parameter_name
from hdselect.io.messages import DataMessage, format_count, format_list
from hdselect.io.table import RawTable

_RANKS = {
    "d": "domain",
    "k": "kingdom",
    "p": "phylum",
    "c": "class",
    "o": "order",
    "f": "family",
    "g": "genus",
    "s": "species",
    "t": "strain",
}
# R replaces the separators of a lineage by dots.
_SEPARATOR = re.compile(r"\s*[|;]\s*|\.+(?=[a-z]__)")
# The relative error that rounding can cause in a sum of abundances. A heuristic.
_TOLERANCE = 0.01
# The fraction of the higher taxa that must hold the sum of their members. A heuristic.
_MIN_NESTED_FRACTION = 0.9
# Without lineages, the total of a higher rank is at most this multiple of the finest rank's. A heuristic.
_MAX_TOTAL_RATIO = 2


def exclude_higher_ranks(table: RawTable, messages: list[DataMessage]) -> RawTable:
    """Mark as metadata the taxa whose abundance is also counted at a finer rank. The samples must be in rows.

    They stay in the table, so that a model or an option can still name them.
    """
    if not re.search(r"[|;]|__", "".join(table.names)):
        return table
    lineages = {
        column: tuple(filter(None, _SEPARATOR.split(name)))
        for column, name in enumerate(table.names)
        if name and not table.has_words(column)
    }
    higher = _find_ancestors(table, lineages) or _find_higher_ranks(table, lineages)
    if not higher:
        return table
    higher_names = [table.names[column] for column in higher]
    finest = [_get_rank(lineages[column]) for column in sorted(lineages.keys() - higher)]
    ranks = [name for prefix, name in reversed(_RANKS.items()) if prefix in finest]
    note = (
        f"{table.source} stacks several taxonomic ranks. Used the finest rank of each lineage"
        f"{f' ({format_list(ranks)})' if ranks else ''}, and left out "
        f"{format_count(len(higher), 'higher taxon', 'higher taxa')}, which would count the same reads again: "
        f"{format_list(higher_names, 2)}. {format_parameter_name('keep')} overrules that."
    )
    messages.append(DataMessage("stacked_ranks", note, higher_names))
    return replace(table, metadata_names={*table.metadata_names, *higher_names})


def _get_rank(lineage: tuple[str, ...]) -> str:
    """Return the letter of the last rank in `lineage`, such as "g" for g__Blautia; "" if it has none."""
    return lineage[-1][0] if lineage and lineage[-1][1:3] == "__" else ""


def _sum_columns(table: RawTable, columns: list[int]) -> Array:
    return np.asarray(np.nansum(table.numbers[:, columns], axis=1))


def _find_ancestors(table: RawTable, lineages: dict[int, tuple[str, ...]]) -> list[int]:
    """Return the columns whose lineage starts another, if they are at least the sum of their direct descendants."""
    column_by_lineage = {lineage: column for column, lineage in lineages.items()}
    children = defaultdict(list)
    for column, lineage in lineages.items():
        prefixes = (lineage[:length] for length in range(len(lineage) - 1, 0, -1))
        if parent := next((prefix for prefix in prefixes if prefix in column_by_lineage), None):
            children[column_by_lineage[parent]].append(column)
    if sum(map(len, children.values())) < len(lineages) / 3:
        return []
    is_nested = [
        (_sum_columns(table, [parent]) >= (1 - _TOLERANCE) * _sum_columns(table, members)).mean()
        >= _MIN_NESTED_FRACTION
        for parent, members in children.items()
    ]
    return sorted(children) if is_nested and np.mean(is_nested) >= _MIN_NESTED_FRACTION else []


def _find_higher_ranks(table: RawTable, lineages: dict[int, tuple[str, ...]]) -> list[int]:
    """Return the columns of the ranks above the finest, if each of those ranks has about the finest rank's total."""
    columns_by_rank = [
        columns
        for prefix in _RANKS
        if (columns := [column for column, lineage in lineages.items() if _get_rank(lineage) == prefix])
    ]
    if len(columns_by_rank) < 2:
        return []
    finest_total = _sum_columns(table, columns_by_rank.pop())
    for columns in columns_by_rank:
        total = _sum_columns(table, columns)
        if (total < (1 - _TOLERANCE) * finest_total).any() or total.sum() > _MAX_TOTAL_RATIO * finest_total.sum():
            return []
    return sorted(column for columns in columns_by_rank for column in columns)
