"""Find the problems of the input that a mistyped column name or a failed join would hide."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hdselect.data.encoding import CategoryEncoder
from hdselect.data.feature_table import FeatureTable
from hdselect.data.inference.column_types import ColumnReader
from hdselect.data.inference.identifiers import find_id_columns
from hdselect.data.inference.roles import RoleColumns
from hdselect.data.inference.rules import infer_schema
from hdselect.data.join.merge import FeatureTableIndex
from hdselect.data.options import DatasetOptions
from hdselect.errors import InputError
from hdselect.io.column_lookup import ColumnFinder, MissingColumnError, split_name_lists
from hdselect.io.table import RawTable


def correct_role_names(options: DatasetOptions, error: InputError) -> DatasetOptions | None:
    """Return `options` with the closest column for each name that `error` misses; None unless all have one."""
    corrections = {}
    for problem in error.args:
        if not isinstance(problem, MissingColumnError) or problem.closest_name is None:
            return None
        corrections[problem.column_name] = problem.closest_name
    changes: dict[str, Any] = {}
    for role, requested_names in options.names_by_role.items():
        names = split_name_lists(requested_names, [])
        if corrections.keys() & names:
            names = [corrections.get(name, name) for name in names]
            changes[role] = names[0] if isinstance(getattr(options, role), str) else names
    return replace(options, **changes) if changes else None


def check_unjoined_tables(options: DatasetOptions, tables: list[RawTable], reader: ColumnReader) -> None:
    """Check the cells of the role columns of `tables`, and the features of the last. The rows need not correspond."""
    role_columns = RoleColumns.from_tables(options, tables, reader)
    if options.more_data:
        return
    table = tables[-1]
    locations = {
        role: [(0, column) for table_index, column in role_locations if tables[table_index] is table]
        for role, role_locations in role_columns.locations.items()
    }
    own_columns = RoleColumns([table], locations, {role: {} for role in locations})
    options = replace(
        options,
        exclude=_select_own_names(options.exclude, table),
        keep=_select_own_names(options.keep, table),
        categorical=_select_own_names(options.categorical, table),
    )
    schema = infer_schema(own_columns, [FeatureTableIndex(0, None, find_id_columns(table))], options, [])
    features = FeatureTable.from_table(table, schema.tables[0], 0, options, reader, CategoryEncoder(), [])
    features.check_sentinel_values()


def _select_own_names(requested_names: Sequence[str], table: RawTable) -> list[str]:
    """Return those of `requested_names` that match a column of `table`."""
    return list(filter(ColumnFinder([table.names]), split_name_lists(requested_names, [table.names])))
