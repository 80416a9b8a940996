"""Build `Dataset.sample_metadata`: the columns that describe the samples, before imputation and encoding."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.data.feature_table import FeatureTable
from hdselect.data.inference.column_types import find_missing_labels
from hdselect.data.inference.roles import RoleColumns
from hdselect.io import column_lookup
from hdselect.io.table import RawTable

_MAX_COLUMNS_PER_TYPE = 100
"""Bounds the columns of one type that a feature table adds. Heuristic: more are an assay, and would be copied."""
_NOT_REPRESENTABLE_AS_FLOAT = re.compile(r"0\d+|\d{16,}")


def build_sample_metadata(
    role_columns: RoleColumns, feature_tables: Sequence[FeatureTable], table_indices: Sequence[int], index: pd.Index
) -> pd.DataFrame:
    """Return every column of the sample tables, then the descriptive columns of `feature_tables`.

    `table_indices` locates them in `role_columns.tables`. If a name is repeated, the first table's column is kept.
    """
    feature_table_by_index = dict(zip(table_indices, feature_tables, strict=True))
    has_sample_table = len(role_columns.tables) > len(feature_tables)
    columns: dict[str, Any] = {}
    for table_index, table in enumerate(role_columns.tables):
        column_indices = list(range(len(table.names)))
        if feature_table := feature_table_by_index.get(table_index):
            column_indices = _select_descriptive_columns(table, feature_table, include_predictors=not has_sample_table)
        column_indices = [column for column in column_indices if table.names[column]]
        column_names = column_lookup.deduplicate_names([table.names[column] for column in column_indices])
        for name, column in zip(column_names, column_indices, strict=True):
            if name not in columns:
                columns[name] = _convert_column(table, column)
    return pd.DataFrame(columns, index)


def _select_descriptive_columns(table: RawTable, feature_table: FeatureTable, include_predictors: bool) -> list[int]:
    """Return the indices of the categorical columns, of the non-predictors and, optionally, of numeric traits.

    A type with more than `_MAX_COLUMNS_PER_TYPE` columns is an assay, of which only unnumbered names are kept.
    """
    numeric = set(feature_table.matrix_builder.numeric_columns.tolist())
    categorical = set(feature_table.matrix_builder.labels_by_column)
    unnumbered = set(table.unnumbered_columns)
    non_predictors = set(range(len(table.names))) - numeric - categorical
    column_types = [categorical, non_predictors & table.text.keys(), non_predictors - table.text.keys()]
    if include_predictors:
        is_assay = feature_table.preparation or feature_table.assay_type or len(numeric) > _MAX_COLUMNS_PER_TYPE
        column_types.append(set(feature_table.non_assay_columns.tolist()) if is_assay else numeric)
    selected: set[int] = set()
    for columns in column_types:
        subsets = (columns, columns & unnumbered, set[int]())
        selected |= next(subset for subset in subsets if len(subset) <= _MAX_COLUMNS_PER_TYPE)
    return sorted(selected)


def _convert_column(table: RawTable, column: int) -> Any:
    """Return floats, strings, a mixture of both, or a Categorical if the file declares levels. Missing is NaN."""
    numbers: Array = np.array(table.numbers[:, column], np.float64)
    levels = table.categorical.get(table.names[column])
    if column not in table.text and levels is None:
        return numbers
    text = table.get_text(column)
    labels = np.where(pd.Index(text).isin(find_missing_labels(table.names[column], text)), np.nan, text)
    if levels is not None:
        categories = dict.fromkeys([*levels.codes, *labels[pd.notna(labels)]])
        return pd.Categorical(labels, list(categories), ordered=levels.is_ordered)
    if any(map(_NOT_REPRESENTABLE_AS_FLOAT.fullmatch, text)):
        return labels
    return np.where(np.isnan(numbers), labels, numbers) if table.has_words(column) else numbers
