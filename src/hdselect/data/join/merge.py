"""Read the feature tables and the sample tables, and align their rows by sample ID."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hdselect.arrays import Array
from hdselect.data.checks.aggregate_rows import drop_aggregate_rows
from hdselect.data.inference.identifiers import find_id_columns, is_batch_id
from hdselect.data.join.keys import JoinKey, find_declared_column
from hdselect.data.join.orientation import find_sample_columns, get_row_names, transpose_table
from hdselect.data.join.row_matching import (
    JoinOperand,
    KeyMatchRank,
    find_data_rows,
    match_rows,
    match_rows_by_order,
    rank_matches,
)
from hdselect.data.layouts import read_feature_tables
from hdselect.data.options import DatasetOptions
from hdselect.data.row_filter import Condition, filter_rows
from hdselect.data.sources import read_table
from hdselect.errors import InputError, format_option
from hdselect.io import column_lookup
from hdselect.io.feature_metadata import FeatureMetadata
from hdselect.io.formats import plink
from hdselect.io.layouts.header_rows import drop_annotation_rows
from hdselect.io.layouts.taxon_ranks import exclude_higher_ranks
from hdselect.io.lazy_columns import load_requested_columns
from hdselect.io.messages import DataMessage, format_list
from hdselect.io.missing_values import apply_missing_codes
from hdselect.io.table import RawTable

# The last columns of a further feature table in which rows with one ID must agree. A heuristic bound on time.
_N_COMPARED_COLUMNS = 20
# More missing names indicate the wrong file, which is one problem. A heuristic.
_MAX_MISTYPED_NAMES = 5


class JoinError(InputError):
    """The rows of `tables` cannot be matched. They are oriented, and in the order of `JoinedTables.tables`."""

    tables: list[RawTable]


class FeatureTableIndex(NamedTuple):
    """The index of a feature table in `JoinedTables.tables`, and its ID columns."""

    table_index: int
    id_column: int | None
    """The column by which it was matched."""
    id_columns: list[int]
    """All of its columns that identify or number the samples."""


@dataclass(frozen=True)
class JoinedTables:
    """Tables with the same samples in the same order."""

    tables: list[RawTable]
    """The sample tables, then any further feature tables, and last the first feature table."""
    feature_tables: list[FeatureTableIndex]
    """The feature tables, in the order in which they were given."""


def read_and_join(
    options: DatasetOptions,
    requested_names: Sequence[str],
    messages: list[DataMessage],
    orientation_names: Sequence[str] = (),
    *,
    optional_names: Sequence[str] = (),
    skip_unneeded_tables: bool = False,
) -> JoinedTables:
    """Read all tables, put their samples in rows, and keep the samples that all have and `options.where` selects.

    `requested_names` are the columns that must exist; their location shows each table's orientation. So does that of
    `orientation_names`, which need not exist. Those of `optional_names` that exist count as requested.
    """
    conditions = [Condition.parse(text) for text in options.where]
    filter_names = [condition.column_name for condition in conditions if not condition.may_refer_to_ids]
    required_names = [*requested_names, *filter_names]
    sample_tables = [read_table(source, options.files.get_shared_options(), messages) for source in options.samples]
    feature_tables = read_feature_tables(options, sample_tables, requested_names, orientation_names, messages)
    tables = _promote_numeric_header([*sample_tables, *feature_tables], required_names, options)
    tables = _promote_numeric_header(tables, optional_names, options)
    source_names = [table.source for table in tables]
    headers = _get_possible_headers(tables)
    present_names = list(filter(column_lookup.ColumnFinder(headers), optional_names))
    requested_names = column_lookup.split_name_lists([*requested_names, *present_names], headers)
    required_names = column_lookup.split_name_lists([*required_names, *present_names], headers)
    if any(table.feature_metadata.lazy_columns for table in tables):
        lazy_names = [
            *column_lookup.find_missing_names(required_names, headers),
            *column_lookup.split_name_lists(options.exclude, headers),
        ]
        tables = [load_requested_columns(table, lazy_names) for table in tables]
        headers[: len(tables)] = [table.names for table in tables]
    missing_names = column_lookup.find_missing_names(required_names, headers)
    if missing_names and _can_join_without(missing_names, required_names, sample_tables, options):
        required_names = [name for name in required_names if name not in missing_names]
    elif missing_names:
        reported_names = missing_names[: 1 if len(missing_names) > _MAX_MISTYPED_NAMES else None]
        raise InputError(
            *(column_lookup.build_missing_column_error(name, source_names, headers) for name in reported_names)
        )

    n_sample_tables = len(sample_tables)
    sample_tables = [
        _orient_table(table, _is_sample_table_transposed(table, required_names), options, messages)
        for table in tables[:n_sample_tables]
        if _keep_sample_table(table, required_names, options, skip_unneeded_tables, messages)
    ]
    remaining_names = column_lookup.find_missing_names(required_names, [table.names for table in sample_tables])
    feature_tables = _orient_feature_tables(
        tables[n_sample_tables:], sample_tables, remaining_names or list(orientation_names), options, messages
    )

    id_option = options.files.id
    if id_option and column_lookup.find_missing_names([id_option], headers):
        has_column = [
            find_declared_column(table, id_option, is_left=table is feature_tables[0]) is not None
            for table in (*feature_tables, *sample_tables)
        ]
        is_found = has_column[0] and any(has_column[1:]) if "=" in id_option else any(has_column)
        if not is_found:
            raise column_lookup.build_missing_column_error(id_option, source_names, headers)
    try:
        joined = _join_tables(feature_tables, sample_tables, requested_names, options, messages)
    except InputError as cause:
        error = JoinError(*cause.args)
        error.tables = [*sample_tables, *feature_tables[1:], feature_tables[0]]
        raise error from None
    joined = _separate_annotations(joined, len(sample_tables))
    rows = filter_rows(conditions, joined.tables, messages)
    return replace(joined, tables=[table.take(rows) for table in joined.tables])


def _separate_annotations(joined: JoinedTables, n_sample_tables: int) -> JoinedTables:
    """Move each sample annotation that has the name of a feature in its file to a sample table of its own.

    The name then means what it would with two files: the annotation in an option, and the feature among predictors.
    """
    annotation_tables = []
    tables = list(joined.tables)
    for index, table in enumerate(tables[n_sample_tables:], n_sample_tables):
        lazy = table.feature_metadata.lazy_columns
        name_counts = Counter([*table.names, *(lazy.names if lazy else ())] if table.metadata_names else ())
        shared_names = sorted(name for name in table.metadata_names if name_counts[name] > 1)
        if not shared_names:
            continue
        columns = [table.column_by_name[name] for name in shared_names]  # Annotations precede the features.
        text = {new: table.text[old] for new, old in enumerate(columns) if old in table.text}
        numbers = table.numbers[:, columns]
        annotation_tables.append(
            replace(table, names=shared_names, numbers=numbers, text=text, feature_metadata=FeatureMetadata())
        )
        renamed = {column: f"{table.names[column]} (annotation)" for column in columns}
        tables[index] = replace(
            table,
            names=[renamed.get(column, name) for column, name in enumerate(table.names)],
            metadata_names={*table.metadata_names, *renamed.values()}.difference(shared_names),
            categorical={name: levels for name, levels in table.categorical.items() if name not in shared_names},
        )
    tables[n_sample_tables:n_sample_tables] = annotation_tables
    indices = [item._replace(table_index=item.table_index + len(annotation_tables)) for item in joined.feature_tables]
    return JoinedTables(tables, indices)


def _can_join_without(
    missing_names: list[str], required_names: list[str], sample_tables: list[RawTable], options: DatasetOptions
) -> bool:
    """Return whether the join can proceed, so that a mistyped role column is reported with any other problems."""
    role_names = [*options.covariates, *filter(None, (options.groups, options.strata, options.weights))]
    return (
        len(missing_names) <= min(_MAX_MISTYPED_NAMES, len(required_names) - 1)
        and set(missing_names) <= set(column_lookup.split_name_lists(role_names, []))
        and all(_count_names(required_names, table.names) for table in sample_tables)
    )


def _get_possible_headers(tables: list[RawTable]) -> list[list[str]]:
    """Return the column names of each table, followed by the row names of each."""
    return [table.names for table in tables] + [get_row_names(table) for table in tables]


def _orient_feature_tables(
    tables: list[RawTable],
    sample_tables: list[RawTable],
    feature_names: list[str],
    options: DatasetOptions,
    messages: list[DataMessage],
) -> list[RawTable]:
    """Return `tables` with their samples in rows.

    Those that hold any of `feature_names` are oriented first, so that their IDs can orient the others.
    """
    names_by_table = [feature_names] * len(tables)
    if len(tables) > 1:
        missing = [
            set(column_lookup.find_missing_names(feature_names, _get_possible_headers([table]))) for table in tables
        ]
        names_by_table = [[name for name in feature_names if name not in missing_names] for missing_names in missing]
    oriented: dict[int, RawTable] = {}
    for index in sorted(range(len(tables)), key=lambda index: not names_by_table[index]):
        table = tables[index]
        references = [*sample_tables, *oriented.values()]
        if references and not table.has_header and _has_ids_in_first_row(table, references[0], options):
            table = table.promote_first_row()
        is_transposed = not table.feature_metadata.has_samples_in_rows and _is_feature_table_transposed(
            table, references, names_by_table[index], options
        )
        oriented[index] = _orient_table(table, is_transposed, options, messages)
    return [oriented[index] for index in range(len(tables))]


def _orient_table(
    table: RawTable, is_transposed: bool, options: DatasetOptions, messages: list[DataMessage]
) -> RawTable:
    """Return `table` with only samples in its rows, and with the missing codes of the `na` option applied."""
    if is_transposed:
        table = transpose_table(table, messages)
    else:
        table = drop_aggregate_rows(drop_annotation_rows(table, messages), messages)
    if options.kind is None and not options.event:
        table = plink.mask_unknown_status(table, options.outcome, messages)
    return exclude_higher_ranks(apply_missing_codes(table, options.files.na), messages)


def _get_candidate_header(table: RawTable) -> list[str]:
    """Return the first row of a table without a header, if its cells are unique; otherwise an empty list."""
    row = [] if table.has_header or len(table) < 2 else table.get_row(0)
    return row if len(set(row)) == len(row) else []


def _promote_numeric_header(
    tables: list[RawTable], required_names: Sequence[str], options: DatasetOptions
) -> list[RawTable]:
    """Promote one table's numeric first row to its header, if it holds most of the missing `required_names`.

    Such names are wavelengths, or the 0 that pandas writes for an unnamed column.
    """
    if all(table.has_header for table in tables) or options.files.header_row == 0:
        return tables
    headers = _get_possible_headers(tables)
    missing_names = column_lookup.find_missing_names(column_lookup.split_name_lists(required_names, headers), headers)
    for index, table in enumerate(tables):
        if missing_names and _count_names(missing_names, _get_candidate_header(table)) > len(missing_names) / 2:
            return [*tables[:index], table.promote_first_row(), *tables[index + 1 :]]
    return tables


def _has_ids_in_first_row(table: RawTable, reference: RawTable, options: DatasetOptions) -> bool:
    """Return whether most cells of the first row of `table`, and at least five, are IDs of `reference`."""
    row = set() if options.files.header_row == 0 else set(_get_candidate_header(table))
    keys = JoinOperand.from_table(reference).keys
    return any(key.is_strong and len(row.intersection(key.values)) > max(len(row) / 2, 4) for key in keys)


def _count_names(requested_names: Sequence[str], header: Sequence[str]) -> int:
    """Return how many of `requested_names` match a name in `header`."""
    return len(requested_names) - len(column_lookup.find_missing_names(requested_names, [header]))


def _keep_sample_table(
    table: RawTable, required_names: Sequence[str], options: DatasetOptions, may_skip: bool, messages: list[DataMessage]
) -> bool:
    """Return whether to join a sample table. One without any of `required_names` is a mistake beside an outcome."""
    if _count_names(required_names, [*table.names, *get_row_names(table)]):
        return True
    if options.outcome:
        raise InputError(f"{table.source} has none of the columns that are needed ({format_list(required_names)}).")
    if may_skip:
        messages.append(
            DataMessage("unused_table", f"Did not use {table.source}: the model needs none of its columns.")
        )
    return not may_skip


def _is_sample_table_transposed(table: RawTable, required_names: Sequence[str]) -> bool:
    """Return whether more of `required_names` are row names than column names."""
    n_in_header = _count_names(required_names, table.names)
    n_in_rows = _count_names(required_names, get_row_names(table))
    return n_in_rows > n_in_header and not table.feature_metadata.has_samples_in_rows


def _is_feature_table_transposed(
    table: RawTable, references: list[RawTable], feature_names: list[str], options: DatasetOptions
) -> bool:
    """Return whether `table` has its samples in columns.

    The evidence is, in order: the `transpose` option, the location of `feature_names`, and the IDs and then the row
    count of the first of `references`, which are already oriented. Raise if both orientations fit equally.
    """
    if options.files.transpose is not None:
        return options.files.transpose
    if feature_names or not references:
        n_in_header = _count_names(feature_names, table.names)
        return n_in_header < len(feature_names) and n_in_header < _count_names(feature_names, get_row_names(table))
    reference = references[0]
    right = JoinOperand.from_table(reference, find_declared_column(reference, options.files.id, is_left=False))
    header = np.array([table.names[column] for column in find_sample_columns(table)], dtype=object)
    by_columns = JoinOperand(table, [JoinKey(header, is_declared=True)]) if table.has_header else None
    is_column_certain, column_score = _measure_id_overlap(by_columns, right, options)
    if is_column_certain and column_score == len(header) != len(table) and not header[0].isdecimal():
        return True
    body = drop_aggregate_rows(table, [])
    by_rows = JoinOperand.from_table(body, find_declared_column(table, options.files.id))
    is_row_certain, row_score = _measure_id_overlap(by_rows, right, options)
    if not row_score and not column_score:  # Without matching IDs, the number of samples decides.
        row_score = find_data_rows(reference, len(body)) is not None
        column_score = find_data_rows(reference, len(header)) is not None
        if not row_score and not column_score:  # The join will fail, and should show the likelier IDs.
            prefixes = {value[:3].lower() for key in right.keys if key.is_sample_id for value in key.values}
            n_similar = [sum(name[:3].lower() in prefixes for name in ids) for ids in (header, get_row_names(table))]
            return n_similar[0] > n_similar[1]
    elif is_row_certain != is_column_certain:
        return is_column_certain
    elif min(row_score, column_score) > max(row_score, column_score) / 2:
        # Numbered samples also match numbered genes, so only a complete match counts.
        row_score = row_score == len(body)
        column_score = column_score == len(header)
    if row_score == column_score:
        raise InputError(
            f"The samples of {reference.source} fit both the rows and the columns of {table.source}. "
            f"Give {format_option('transpose', True)} if its samples are in columns, or "
            f"{format_option('transpose', False)} if they are in rows."
        )
    return column_score > row_score


def _measure_id_overlap(left: JoinOperand | None, right: JoinOperand, options: DatasetOptions) -> tuple[bool, int]:
    """Return whether the best usable match with the sample IDs of `right` is certain, and its shared ID count."""
    ranks = rank_matches(left, right, options.id_length) if left else {}
    for match, rank in ranks.items():
        if rank < KeyMatchRank.AMBIGUOUS and match.right_key.is_sample_id:
            return rank is KeyMatchRank.CERTAIN, match.n_shared
    return False, 0


def _join_tables(
    feature_tables: list[RawTable],
    sample_tables: list[RawTable],
    requested_names: Sequence[str],
    options: DatasetOptions,
    messages: list[DataMessage],
) -> JoinedTables:
    """Inner-join all other tables to the first of `feature_tables`, keeping its row order."""
    primary = feature_tables[0]
    others = [*sample_tables, *feature_tables[1:]]
    # The group column may also be the ID, and a wildcard must not claim the ID column.
    measurement_names = [
        name
        for name in [
            *requested_names,
            *column_lookup.split_name_lists([*options.categorical, *options.numeric], [primary.names]),
        ]
        if name != options.groups and "*" not in name
    ]
    measurement_names += column_lookup.split_name_lists(options.keep, [primary.names])
    primary_measurements = set(column_lookup.find_column_indices(measurement_names, primary.names))
    left = JoinOperand.from_table(primary, find_declared_column(primary, options.files.id), primary_measurements)
    # Row numbers are detected before any row is dropped, while they are still consecutive.
    primary_id_columns = find_id_columns(primary, primary_measurements)
    # Any other column of distinct integers is a measurement, unless another table matches it.
    id_keys = (key for key in left.keys if key.is_declared or key.column in primary_id_columns)
    sample_key = next((key for key in id_keys if key.is_sample_id and not is_batch_id(key.name, key.values)), None)
    matched_rows: list[Array] = []
    further_indices = []
    for index, other in enumerate(others):
        measurements = set(column_lookup.find_column_indices(measurement_names, other.names))
        id_column = find_declared_column(other, options.files.id, is_left=False)
        right = JoinOperand.from_table(other, id_column, measurements)
        compared_columns = column_lookup.find_column_indices(requested_names, other.names)
        if index >= len(sample_tables):  # Rows that share an ID are not duplicates if their measurements differ.
            compared_columns += range(len(other.names))[-_N_COMPARED_COLUMNS:]
            key_column = right.sample_key.column if right.sample_key else None
            further_indices.append(FeatureTableIndex(index, key_column, find_id_columns(other, measurements)))
        if options.by_order:
            rows = match_rows_by_order(primary, other, None, messages)
        else:
            rows, key = match_rows(left, right, options.id_length, messages, compared_columns)
            sample_key = key or sample_key
        matched_rows.append(rows)
        if right.sample_key and not sample_key:  # The primary table adopts these IDs for the remaining joins.
            sample_key = replace(right.sample_key, values=right.sample_key.values[rows], column=None)
            left = replace(left, keys=[sample_key])
    shared_rows = np.flatnonzero(np.all([np.ones(len(primary)), *(rows >= 0 for rows in matched_rows)], axis=0))
    primary = replace(primary, ids=sample_key.values if sample_key else None).take(shared_rows)
    aligned = [
        replace(other.take(rows[shared_rows]), ids=primary.ids)
        for other, rows in zip(others, matched_rows, strict=True)
    ]
    primary_index = FeatureTableIndex(len(others), sample_key.column if sample_key else None, primary_id_columns)
    return JoinedTables([*aligned, primary], [primary_index, *further_indices])
