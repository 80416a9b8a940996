"""Detect the totals, means and other aggregates that a spreadsheet holds beside its samples or features."""

import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hdselect.arrays import Array
from hdselect.io.messages import DataMessage, format_count, format_list
from hdselect.io.table import RawTable

_TOTAL_OR_MEAN = r"(grand |sub-?|row ?|col(umn)? ?)?(totals?|sums?|means?|averages?|avg|medians?)"
_DISPERSION = r"st(d|andard)?[ ._]*dev(iation)?|std|variance|minimum|maximum"
_AGGREGATE_NAME = re.compile(rf"({_TOTAL_OR_MEAN}|{_DISPERSION})[.:]?", re.IGNORECASE)
# These can also be genes, states and initials.
_AMBIGUOUS_AGGREGATE_NAME = re.compile(
    r"(s\.?d|s\.?e\.?m?|var|min|max|n|count|range|cv|iqr|q[13]|\d\d%|"
    rf"{_TOTAL_OR_MEAN}[ _(]\D+|\D+[ _]{_TOTAL_OR_MEAN})[.:]?",
    re.IGNORECASE,
)
_STATISTICS: list[Callable[..., Any]] = [np.nansum, np.nanmean, np.nanmedian, np.nanmin, np.nanmax]
_STATISTICS += [lambda values, axis: np.nanstd(values, axis=axis, ddof=1), np.nanstd]
# The values of a candidate that are compared, and the candidates that are tested. A heuristic bound on time.
_MAX_COMPARED = 40
# The fewest rows, and distinct values, that count as evidence. A heuristic against chance agreement.
_MIN_COMPARED = 3
# The error allowed for rounding, relative to the standard deviation and to the value. A heuristic.
_TOLERANCE = 0.02
# The fraction of the compared values that must lie within the tolerance. A heuristic.
_MIN_AGREEING_FRACTION = 0.9
# The last rows that are tested although their labels name no aggregate. A heuristic: totals come at the end.
_N_TRAILING_ROWS = 4
# The leading columns that are searched for row labels. A heuristic.
_N_LABEL_COLUMNS = 3


def detect_aggregate_rows(labels: Sequence[str], numbers: Array) -> Array:
    """Return a mask of the rows of `numbers`, of shape (len(labels), n_columns), that aggregate the other rows.

    An unambiguous label suffices. An ambiguous one needs matching values, or an adjacent aggregate row.
    """
    unnumbered_rows = [row for row, label in enumerate(labels) if label and not label[-2:].isdigit()]
    is_aggregate = np.zeros(len(labels), dtype=bool)
    is_aggregate[[row for row in unnumbered_rows if _AGGREGATE_NAME.fullmatch(labels[row])]] = True
    ambiguous_rows = [row for row in unnumbered_rows if _AMBIGUOUS_AGGREGATE_NAME.fullmatch(labels[row])]
    numbers = np.asarray(numbers[:, :_MAX_COMPARED])
    has_ordinary_label = ~is_aggregate
    has_ordinary_label[ambiguous_rows] = False
    for row in ambiguous_rows[-_MAX_COMPARED:]:
        is_aggregate[row] = _is_statistic(numbers[row], numbers[has_ordinary_label])
    for row in np.flatnonzero(has_ordinary_label)[-_N_TRAILING_ROWS:]:  # A total in another language, or unlabelled.
        if not re.search(r"\d", labels[row]):
            may_be_mean = not labels[row] or is_aggregate.any()
            body = numbers[:row][(has_ordinary_label & ~is_aggregate)[:row]]
            is_aggregate[row] = _is_statistic(numbers[row], body, _STATISTICS[: 2 if may_be_mean else 1])
    for row in [*ambiguous_rows, *reversed(ambiguous_rows)]:
        is_aggregate[row] |= is_aggregate[max(row - 1, 0) : row + 2].any()
    return is_aggregate


def _is_statistic(values: Array, body: Array, statistics: Sequence[Callable[..., Array]] = _STATISTICS) -> bool:
    """Return whether `values` equal, up to rounding, one of `statistics` of the columns of `body`."""
    if len(body) < _MIN_COMPARED:
        return False
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Text columns are all NaN.
        std = np.nanstd(body, axis=0)
        is_informative = (std > 0) & np.isfinite(values) & (values != 0)
        if is_informative.sum() < _MIN_COMPARED or len(set(values[is_informative])) < _MIN_COMPARED:
            return False
        # The standard deviation alone is too wide a tolerance if the body mixes scales, as clinical columns do.
        rounding_error = 0.5 if (values[is_informative] % 1 == 0).all() else 0.05
        tolerance = np.minimum(_TOLERANCE * std, np.maximum(_TOLERANCE * np.abs(values), rounding_error))
        matches = (np.abs(statistic(body, axis=0) - values) <= tolerance for statistic in statistics)
        return any(is_match[is_informative].mean() >= _MIN_AGREEING_FRACTION for is_match in matches)


def drop_aggregate_rows(table: RawTable, messages: list[DataMessage]) -> RawTable:
    """Return `table`, whose samples are in rows, without its aggregate rows, unless they are the majority."""
    labels = np.full(len(table), "", dtype=object)
    # Columns with few distinct values are skipped: in a categorical column, "average" is a level.
    label_columns = [
        column
        for column in range(_N_LABEL_COLUMNS)
        if column in table.text and len(set(table.text[column])) > len(table) / 4
    ]
    for column in label_columns:
        labels = np.where(table.get_non_numeric_mask(column), table.text[column], labels)
        if table.has_words(column, 0.5):
            break
    is_aggregate = detect_aggregate_rows(labels.tolist(), table.numbers)
    if not is_aggregate.any() or is_aggregate.mean() > 0.5:
        return table
    skipped = [label or "one without a name" for label in labels[is_aggregate]]
    text = (
        f"Skipped {format_count(len(skipped), 'row')} of {table.source} summarising the others: {format_list(skipped)}."
    )
    messages.append(DataMessage("summary_row", text, skipped))
    return table.drop_rows(np.flatnonzero(is_aggregate))


def find_aggregate_columns(table: RawTable, candidates: Array) -> list[int]:
    """Return the columns among `candidates` that aggregate all the others. A total of a subset is a feature."""
    names = table.names
    name_matches = [column for column in table.unnumbered_columns if _is_aggregate_name(names[column])]
    suspects = np.intersect1d(name_matches, candidates).astype(int).tolist()
    if not suspects:
        return []
    numbers = np.asarray(table.numbers[:_MAX_COMPARED])
    body = numbers[:, np.setdiff1d(candidates, suspects)].T
    return [column for column in suspects[-_MAX_COMPARED:] if _is_statistic(numbers[:, column], body)]


def _is_aggregate_name(name: str) -> bool:
    """Return whether `name` could denote an aggregate, even ambiguously."""
    return bool(_AGGREGATE_NAME.fullmatch(name) or _AMBIGUOUS_AGGREGATE_NAME.fullmatch(name))
