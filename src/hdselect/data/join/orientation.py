"""Transpose a table whose samples are in columns."""

import re
from dataclasses import replace

import numpy as np

from hdselect.arrays import Array
from hdselect.data.checks.aggregate_rows import detect_aggregate_rows
from hdselect.data.inference.identifiers import find_key_columns
from hdselect.errors import InputError
from hdselect.io import cells
from hdselect.io.feature_metadata import FeatureMetadata
from hdselect.io.feature_symbols import extract_feature_labels
from hdselect.io.id_names import is_id_name
from hdselect.io.messages import DataMessage, format_list
from hdselect.io.table import RawTable

_ANNOTATION_NAME = re.compile(
    r"chr|chrom|chromosome|start|end|strand|length|pos|position|entrez.*|gene_?id", re.IGNORECASE
)
# The rows by which a column is tested for being an aggregate. A heuristic bound on time.
_MAX_COMPARED_ROWS = 40


def _find_name_column(table: RawTable) -> int | None:
    """Return the column that would name the features if they were in rows, or None."""
    for column in (0, 1, len(table.names) - 1):
        if table.has_words(column, 0.5):
            return column
    return 0 if 0 in find_key_columns(table) else None


def get_row_names(table: RawTable) -> list[str]:
    """Return the column names that `table` would have after transposition; empty if its rows have no names."""
    column = _find_name_column(table)
    return [] if column is None else table.get_text(column).tolist()


def find_sample_columns(table: RawTable) -> list[int]:
    """Return the columns that would be samples: all but feature names, aggregates and feature annotations."""
    name_column = _find_name_column(table)
    excluded = set() if name_column is None else {name_column}
    if name_column == 1 and find_key_columns(table)[:1] == [0]:
        excluded.add(0)
    if table.has_header:
        excluded |= {
            column
            for column, name in enumerate(table.names)
            if not name or is_id_name(name) or _ANNOTATION_NAME.fullmatch(name)
        }
    if table.text.keys() - excluded:
        is_numeric_row = np.isnan(table.numbers).mean(axis=1) < 0.5
        if is_numeric_row.any():
            excluded |= {column for column in table.text if _is_text_column(table, column, is_numeric_row)}
    columns = np.array([column for column in range(len(table.names)) if column not in excluded], dtype=np.intp)
    if table.has_header and len(columns):
        labels = [table.names[column] for column in columns]
        columns = columns[~detect_aggregate_rows(labels, table.numbers[:_MAX_COMPARED_ROWS, columns].T)]
    return list(columns.tolist())


def _is_text_column(table: RawTable, column: int, row_mask: Array) -> bool:
    """Return whether `column` is non-numeric in most rows of `row_mask`, other than by detection limits."""
    text_cells = table.text[column][table.get_non_numeric_mask(column) & row_mask]
    return bool(len(text_cells) > row_mask.sum() / 2) and cells.parse_detection_limit(text_cells[-1]) is None


def transpose_table(table: RawTable, messages: list[DataMessage]) -> RawTable:
    """Return `table` with its samples in rows. Other columns are dropped, after supplying feature labels."""
    name_column = _find_name_column(table)
    sample_columns = find_sample_columns(table)
    if not sample_columns:
        raise InputError(f"{table.source} has no columns that could be samples.")
    dropped_columns = sorted(set(range(len(table.names))) - {*sample_columns, name_column})
    dropped_names = [table.names[column] for column in dropped_columns if table.names[column]]
    text = f"{table.source} has its samples in columns."
    if dropped_names:
        text += f" Not samples, and left out: {format_list(dropped_names)}."
    messages.append(DataMessage("transposed", text, dropped_names))
    labels = {} if name_column is None else extract_feature_labels(table, table.get_text(name_column), dropped_columns)
    return replace(table.transpose(name_column, sample_columns), feature_metadata=FeatureMetadata(labels=labels))
