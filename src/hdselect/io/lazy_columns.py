"""Load a table's lazy columns, so that they become ordinary numeric columns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hdselect.io import column_lookup
from hdselect.io.table import RawTable

# With more cells than this (128 MiB as float64), genotypes stay int8 and a sparse matrix stays sparse. A heuristic
# bound on memory.
MAX_EAGER_CELLS = 2**24


def load_columns_if_small(table: RawTable) -> RawTable:
    """Return `table` with all of its lazy columns loaded, if they have at most `MAX_EAGER_CELLS` cells."""
    lazy = table.feature_metadata.lazy_columns
    if lazy is None or len(lazy.names) * len(table) > MAX_EAGER_CELLS:
        return table
    table = table.append_columns(lazy.names, lazy.read_floats(np.arange(len(lazy.names))))
    metadata = replace(table.feature_metadata, lazy_columns=None)
    return replace(table, numbers=np.asfortranarray(table.numbers), feature_metadata=metadata)


def load_requested_columns(table: RawTable, requested_names: Sequence[str]) -> RawTable:
    """Return `table` with the lazy columns that match `requested_names` loaded."""
    lazy = table.feature_metadata.lazy_columns
    if lazy is None:
        return table
    missing_names = column_lookup.find_missing_names(requested_names, [table.names])
    columns = np.unique(column_lookup.find_column_indices(missing_names, lazy.names))
    if not len(columns):
        return table
    return table.append_columns([lazy.names[column] for column in columns], lazy.read_floats(columns))
