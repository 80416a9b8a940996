"""Record which table supplied each training column."""

from collections.abc import Iterator, Sequence

import numpy as np

from hdselect.data.column_origins import ColumnOrigins, get_table_origins
from hdselect.data.inference.roles import RoleColumns, is_same_variable
from hdselect.io.cells import normalize_name, normalize_names
from hdselect.io.table import RawTable


def record_origins(role_columns: RoleColumns, prefixes: Sequence[str]) -> ColumnOrigins:
    """Return the origins of the columns of `role_columns.tables`, whose data tables have `prefixes`."""
    tables = role_columns.tables
    table_origins = get_table_origins(len(role_columns.tables), prefixes)
    sample_columns = [
        (index, column)
        for index, origin in enumerate(table_origins)
        if origin is None
        for column in range(len(tables[index].names))
    ]
    covariates = [*sample_columns, *role_columns.locations["covariates"]]
    roles = [
        location for role, locations in role_columns.locations.items() if role != "covariates" for location in locations
    ]
    data_indices = [index for index, origin in enumerate(table_origins) if origin is not None]
    return ColumnOrigins(
        is_recorded=True,
        has_sample_tables=len(tables) > len(prefixes),
        covariates={tables[index].names[column]: table_origins[index] for index, column in covariates},
        roles={tables[index].names[column]: table_origins[index] for index, column in roles},
        name_collisions=sorted(set(_find_name_collisions(tables, [*covariates, *roles], data_indices))),
    )


def _find_name_collisions(
    tables: Sequence[RawTable], locations: Sequence[tuple[int, int]], data_indices: Sequence[int]
) -> Iterator[tuple[str, str]]:
    """Yield the name at each of `locations` with that of a different variable, named alike, in another data table."""
    for data_index in data_indices:
        data = tables[data_index]
        others = [(tables[index], column) for index, column in locations if index != data_index]
        if not others:
            continue
        column_by_key = {key: column for column, key in enumerate(normalize_names(data.names)) if key}
        for table, column in others:
            name = table.names[column]
            data_column = data.column_by_name.get(name, column_by_key.get(normalize_name(name))) if name else None
            if data_column is None:
                continue
            is_equal = np.array_equal(data.get_text(data_column), table.get_text(column))
            if not is_equal and not is_same_variable(data, data_column, table, column):
                yield name, data.names[data_column]
