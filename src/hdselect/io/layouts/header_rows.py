"""Exports with several header rows, such as a panel, a protein and its code, and with annotation rows at the end."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.errors import format_parameter_name
from hdselect.io import cells
from hdselect.io.column_lookup import deduplicate_names
from hdselect.io.id_names import is_id_name
from hdselect.io.messages import DataMessage, format_count, format_list
from hdselect.io.table import RawTable

_NAME_ROW_LABEL = re.compile(
    r"(assay|analyte|target|protein|gene|metabolite|compound|biochemical|variable|feature)([ _.]?(name|symbol))?|"
    r"name|symbol",
    re.IGNORECASE,
)
# The labels of the rows that describe the variables with numbers.
_ANNOTATION_LABEL = re.compile(
    r"(max |plate )?(lod|[lu]?loq)|(lowest|highest) quantifiable level|missing( data)? ?freq\w*\.?|m/z|mass|"
    r"retention (time|index).*|rt \(min\)|entrez.*|dilution.*",
    re.IGNORECASE,
)
_QUALITY_COLUMN_NAME = re.compile(r"(plate|qc)\b.*|.*\b(ctrl|control)\b.*", re.IGNORECASE)
# The rows at each end of a table that may be header or annotation rows. A heuristic.
_MAX_HEADER_ROWS = 30
# With fewer words, a labelled row may be a sample with stray words. A heuristic.
_MIN_WORDS = 3
# A row with this fraction of distinct cells can name the columns. A heuristic that allows a few repeated names.
_MIN_DISTINCT_FRACTION = 0.8


def _find_numeric_columns(table: RawTable) -> Array:
    """Return the columns after the first that have a number in the later half of the rows."""
    rows = np.linspace(len(table) // 2, len(table) - 1, _MAX_HEADER_ROWS).astype(np.intp)
    return np.flatnonzero(~np.isnan(table.numbers[rows, 1:]).all(axis=0)) + 1


def _is_word(cell: str) -> bool:
    """Return whether the non-numeric `cell` is anything but a missing or censored value."""
    is_missing = cells.is_missing(cell) or cell.lower() in cells.NUMERIC_MISSING_TOKENS
    return not is_missing and cells.parse_detection_limit(cell) is None


def _find_annotation_rows(table: RawTable, rows: range, columns: Array) -> list[int]:
    """Return the first of `rows`, as long as they describe the numeric `columns` and are no samples."""
    annotation_rows = []
    for row in rows[: min(_MAX_HEADER_ROWS, len(table) // 2)] if 0 in table.text and len(columns) else ():
        label = table.text[0][row]
        if not _ANNOTATION_LABEL.fullmatch(label):
            if not np.isnan(table.numbers[row, columns]).all():
                break
            row_cells = table.get_row(row)
            words = [row_cells[column] for column in columns if _is_word(row_cells[column])]
            if re.search(r"\d", label) and len(set(words)) < 2:  # A sample such as S01, marked "failed" throughout.
                break
            is_index_name = is_id_name(label) and not any(row_cells[1:])  # As pandas writes under a MultiIndex.
            if not is_index_name and len(words) < (max(len(columns) / 2, _MIN_WORDS) if label else 1):
                break
        annotation_rows.append(row)
    return annotation_rows


def _is_distinct(row: list[str], columns: Array) -> bool:
    return len({row[column] for column in columns} - {""}) >= _MIN_DISTINCT_FRACTION * len(columns)


def select_header(table: RawTable, messages: list[DataMessage]) -> RawTable:
    """Return `table` under the header row that names its columns, or under a combination if no single row does.

    The other header rows stay as rows, since they are sample traits if the samples turn out to be in columns.
    """
    if not table.has_header or table.feature_metadata.has_samples_in_rows:
        return table
    columns = _find_numeric_columns(table)
    rows = _find_annotation_rows(table, range(len(table)), columns)
    if not rows:
        return table
    header_rows = [table.names, *(table.get_row(row) for row in rows)]
    distinct = [
        index
        for index, row in enumerate(header_rows)
        if _is_distinct(row, columns) and not (index and _ANNOTATION_LABEL.fullmatch(row[0]))
    ]
    if not distinct:
        return _combine_header_rows(table, header_rows, columns, messages)
    best = max(distinct, key=lambda index: _NAME_ROW_LABEL.fullmatch(header_rows[index][0]) is not None)
    # A column such as the outcome may be named in only one of the rows.
    names = [column[best] or next(filter(None, reversed(column)), "") for column in zip(*header_rows, strict=True)]
    id_names = [row[0] for row in header_rows[best:] if is_id_name(row[0]) and not _is_distinct(row, columns)]
    names[0] = header_rows[best][0] or next(iter(id_names), "")
    if not best:
        return replace(table, names=names)
    examples = format_list([names[column] for column in columns], 2)
    note = (
        f"{table.source} has {len(header_rows)} header rows. The names are those of the row with {examples}; "
        f"{format_parameter_name('header_row')} selects another."
    )
    messages.append(DataMessage("header_rows", note))
    text = {column: table.get_text(column).copy() for column in range(len(names))}
    for column, name in enumerate(table.names):
        text[column][best - 1] = name
    return replace(table, names=names, text=text)


def _combine_header_rows(
    table: RawTable, header_rows: list[list[str]], columns: Array, messages: list[DataMessage]
) -> RawTable:
    """Join the header rows, such as a region above a measure. A merged cell has its text in its first column."""
    header = pd.DataFrame(header_rows).replace("", None)
    is_repeated = header.iloc[-1].duplicated(keep=False).to_numpy()
    header.iloc[:-1, is_repeated] = header.iloc[:-1].ffill(axis=1).iloc[:, is_repeated]
    names = [" ".join(header[column].dropna().unique()) for column in header]
    if not _is_distinct(names, columns):
        return table
    names[0] = next(filter(None, (row[0] for row in reversed(header_rows))), "")
    note = f"Joined the {len(header_rows)} header rows of {table.source} into names such as {names[columns[0]]!r}."
    messages.append(DataMessage("header_rows", note))
    return replace(table, names=names).drop_rows(range(len(header_rows) - 1))


def drop_annotation_rows(table: RawTable, messages: list[DataMessage], *, unlabelled_only: bool = False) -> RawTable:
    """Return `table` without the rows at its top and bottom that describe its columns, such as codes or units.

    The samples must be in rows, unless `unlabelled_only` restricts this to the rows whose first cell is empty.
    """
    if table.feature_metadata.has_samples_in_rows:
        return table
    columns = _find_numeric_columns(table)
    rows = _find_annotation_rows(table, range(len(table)), columns)
    if unlabelled_only:
        rows = [row for row in rows if not table.text[0][row]]
    else:
        rows += _find_annotation_rows(table, range(len(table) - 1, -1, -1), columns)[::-1]
    if not rows:
        return table
    labels = [table.text[0][row] or "one without a name" for row in rows]
    skipped = f"{format_count(len(rows), 'row')} of {table.source} ({format_list(labels)})"
    note = f"Skipped {skipped} describing its columns."
    # Quality metrics are the columns that lack the codes which the measurements have.
    code_rows = [row for row in (table.get_row(index) for index in rows) if _is_distinct(row, columns)]
    names = list(table.names)
    quality_columns = [
        column
        for column, name in enumerate(names)
        if _QUALITY_COLUMN_NAME.fullmatch(name) and not all(row[column] for row in code_rows)
    ]
    quality_names = deduplicate_names([names[column] for column in quality_columns])  # Each panel has its own.
    for column, name in zip(quality_columns, quality_names, strict=True):
        names[column] = name
    if quality_names:
        note += f" Used only when named: {format_list(quality_names)}."
    messages.append(DataMessage("units_row" if unlabelled_only else "annotation_rows", note, labels))
    if not unlabelled_only and _NAME_ROW_LABEL.fullmatch(names[0]):  # It labels the header row, not the sample IDs.
        names[0] = ""
    return replace(table, names=names, metadata_names={*table.metadata_names, *quality_names}).drop_rows(rows)
