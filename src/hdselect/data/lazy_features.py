"""Load features from `LazyColumns`, keeping genotypes as int8 and sparse matrices sparse."""

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.data.frames import build_sparse_frame
from hdselect.data.schema import CONSTANT, MOSTLY_MISSING, TableSchema
from hdselect.errors import InputError, format_option
from hdselect.io import column_lookup
from hdselect.io.feature_metadata import MISSING_GENOTYPE, LazyColumns
from hdselect.io.messages import DataMessage, format_count, format_list
from hdselect.io.table import RawTable

_CELLS_PER_BLOCK = 2**23
"""Bounds the temporary memory for genotypes, to 8 MiB per int8 block."""
_MIN_NONZERO_FRACTION = 0.02
"""Sparser columns are dropped before densifying. Heuristic: they would fail every preparation's filter."""


def find_lazy_candidates(table: RawTable) -> Array:
    """Return the indices of the lazy columns that were not already loaded for a role or for exclusion."""
    lazy_columns = table.feature_metadata.lazy_columns
    if lazy_columns is None:
        return np.empty(0, dtype=np.intp)
    return np.flatnonzero(~pd.Index(lazy_columns.names).isin(table.names))


def get_lazy_names(table: RawTable, columns: Array) -> Array:
    """Return the unique names of the lazy `columns`."""
    all_names = _get_lazy_columns(table).names if len(columns) else []
    return np.array(column_lookup.deduplicate_names(all_names), dtype=object)[columns]


def load_dense_columns(table: RawTable, columns: Array) -> tuple[Array, Array]:
    """Return the names and dense values of `columns`, without nearly empty sparse ones."""
    lazy_columns = _get_lazy_columns(table)
    if lazy_columns.is_sparse:
        columns = columns[lazy_columns.read_compact(columns).getnnz(axis=0) >= _MIN_NONZERO_FRACTION * len(table)]
    return get_lazy_names(table, columns), lazy_columns.read_floats(columns)


def load_usable_features(
    table: RawTable, columns: Array, schema: TableSchema, missing: str, notes: list[DataMessage]
) -> pd.DataFrame:
    """Return the non-constant, mostly observed `columns`: sparse, or int8 with `MISSING_GENOTYPE`."""
    lazy_columns = _get_lazy_columns(table)
    schema_indices = np.arange(len(table.names), len(schema.names))
    feature_names = np.array(schema.names[len(table.names) :], dtype=object)
    if lazy_columns.is_sparse:
        matrix = lazy_columns.read_compact(columns)
        is_variable = (matrix.max(axis=0) - matrix.min(axis=0)).toarray().ravel() > 0
        notes += schema.assign_role(schema_indices[~is_variable], CONSTANT)
        return build_sparse_frame(matrix[:, is_variable], feature_names[is_variable].tolist())
    matrix, missing_counts, is_variable = _load_genotypes(lazy_columns, columns)
    if missing != "median" and missing_counts.any():
        raise InputError(
            f"{table.source} has {format_count(int(missing_counts.sum()), 'missing genotype')}, in "
            f"{format_list(feature_names[missing_counts > 0].tolist(), 3)}. Give {format_option('missing', 'median')} "
            "to go on."
        )
    is_mostly_present = missing_counts <= len(table) / 2
    is_kept = is_mostly_present & is_variable
    notes += schema.assign_role(schema_indices[~is_mostly_present], MOSTLY_MISSING)
    notes += schema.assign_role(schema_indices[is_mostly_present & ~is_variable], CONSTANT)
    return pd.DataFrame(matrix, columns=feature_names[is_kept], copy=False)


def _get_lazy_columns(table: RawTable) -> LazyColumns:
    assert table.feature_metadata.lazy_columns is not None
    return table.feature_metadata.lazy_columns


def _load_genotypes(lazy_columns: LazyColumns, columns: Array) -> tuple[Array, Array, Array]:
    """Return the int8 matrix of the usable `columns`, and the missing count and a non-constant flag of all of them."""
    n_rows = len(lazy_columns.rows)
    matrix = np.empty((n_rows, len(columns)), np.int8, order="F")
    missing_counts = np.zeros(len(columns), dtype=np.int64)
    is_variable = np.zeros(len(columns), dtype=bool)
    kept_count = 0
    for indices in np.array_split(np.arange(len(columns)), 1 + n_rows * len(columns) // _CELLS_PER_BLOCK):
        block = np.asfortranarray(lazy_columns.read_compact(columns[indices]))
        missing_counts[indices] = (block == MISSING_GENOTYPE).sum(axis=0, dtype=np.int32)
        # `MISSING_GENOTYPE` is below every genotype as int8, and above every one as uint8.
        is_variable[indices] = block.view(np.uint8).min(axis=0) < block.max(axis=0)
        block = block[:, is_variable[indices] & (missing_counts[indices] <= n_rows / 2)]
        matrix[:, kept_count : kept_count + block.shape[1]] = block
        kept_count += block.shape[1]
    return matrix[:, :kept_count], missing_counts, is_variable
