"""Read the feature tables, converting long tables and files of one matrix per sample to one row per sample."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from hdselect.data.sources import read_table
from hdselect.io import column_lookup
from hdselect.io.layouts import connectivity
from hdselect.io.layouts.long_table import pivot_long_table
from hdselect.io.messages import DataMessage
from hdselect.io.options import ReaderOptions, TableSource
from hdselect.io.reader import split_object_name
from hdselect.io.table import RawTable

if TYPE_CHECKING:
    from hdselect.data.options import DatasetOptions

# Files that differ more in size are not matrices of one shape, and are not opened to find out. A heuristic.
_MAX_SIZE_RATIO = 3


def are_matrix_files(sources: Sequence[TableSource], options: ReaderOptions) -> bool:
    """Return whether `sources` are files of one connectivity matrix per sample, and not tables to be joined."""
    paths = [source for source in sources if isinstance(source, Path)]
    files = [split_object_name(path)[0] for path in paths[:2]]
    if not len(sources) == len(paths) > 1 or files[0].suffix != files[1].suffix or not all(map(Path.is_file, files)):
        return False
    smaller, larger = sorted(file.stat().st_size for file in files)
    return larger <= _MAX_SIZE_RATIO * smaller and all(
        connectivity.is_connectivity(read_table(path, options, []), len(paths)) for path in paths[:2]
    )


def read_feature_tables(
    options: DatasetOptions,
    sample_tables: Sequence[RawTable],
    requested_names: Sequence[str],
    model_names: Sequence[str],
    messages: list[DataMessage],
) -> list[RawTable]:
    """Return a table for each feature source. `model_names` are a saved model's variables, if new samples are read."""

    def stack_matrices(paths: Sequence[Path]) -> list[RawTable]:
        return [
            connectivity.stack_matrices(
                paths, lambda path: read_table(path, options.files, []), sample_tables, messages
            )
        ]

    if options.matrix_files:
        return stack_matrices(options.matrix_files)
    tables = [read_table(source, options.files, messages) for source in options.feature_sources]
    expects_matrix = not options.more_data and connectivity.has_edge_names(model_names)
    if expects_matrix and isinstance(options.data, Path) and connectivity.extract_matrix(tables[0]):  # One new sample.
        return stack_matrices([options.data])

    # The options of a long table apply to those tables that have their columns.
    files = options.files
    declared_names = list(filter(None, [files.variable_column, files.value_column]))
    column_lookup.resolve_columns(declared_names, tables)
    undeclared = replace(files, variable_column=None, value_column=None)
    headers = [table.names for table in tables]
    outcomes = column_lookup.split_name_lists(options.outcome, headers)
    requested_names = column_lookup.split_name_lists(requested_names, headers)
    sheet_headers = [table.names for table in sample_tables]
    sample_ids = {value for table in sample_tables for value in table.text.get(0, ())}
    return [
        pivot_long_table(
            table,
            files if column_lookup.find_column_indices(declared_names, table.names) else undeclared,
            [*column_lookup.find_missing_names(outcomes, sheet_headers), *model_names],
            column_lookup.find_missing_names(requested_names, sheet_headers),
            sample_ids,
            messages,
        )
        for table in tables
    ]
