"""Read new samples with a known outcome, for external validation."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.data.column_origins import ColumnResolver
from hdselect.data.inference.column_types import ColumnReader
from hdselect.data.inference.identifiers import find_id_columns
from hdselect.data.inference.roles import RoleColumns, read_outcome
from hdselect.data.loader import MIN_SAMPLE_COUNT, create_column_reader, read_groups, select_usable_rows
from hdselect.data.options import DatasetOptions
from hdselect.data.outcome import encode_training_classes
from hdselect.data.pipeline import FeaturePipeline
from hdselect.data.prediction_loader import NewSampleReader
from hdselect.data.sample_hashes import SampleHashes
from hdselect.data.training_samples import find_training_samples
from hdselect.errors import InputError
from hdselect.io import column_lookup
from hdselect.io.messages import DataMessage, format_count, format_list
from hdselect.io.table import RawTable

OVERLAP_UNCHECKED = "training_overlap_unchecked"
"""The `kind` of the note which states that overlap with the training samples could not be checked."""


def load_validation_data(
    source: DatasetOptions,
    pipeline: FeaturePipeline,
    columns: list[str],
    classes: Sequence[str],
    notes: list[DataMessage],
    sample_hashes: SampleHashes | None = None,
    *,
    optional_columns: Sequence[str] = (),
    optional_roles: Mapping[str, str] | None = None,
    sample_ids: pd.Index | None = None,
) -> tuple[RawTable, Any, Array | None, Array | None, pd.Series | None]:
    """Return the table of the model's `columns`, y, groups, weights and strata, read by the rules of training.

    y is in the file's units. `classes` are those of training, and empty for a continuous or survival outcome. Samples
    that match `sample_hashes` are excluded. `optional_columns`, and the column of each option in `optional_roles`, are
    read if the files have them. `sample_ids` restricts the rows.
    """
    if len(classes) != 2 and not source.event:
        source = replace(source, kind="classes" if classes else "continuous")
    source = replace(source, covariates=(), below_limit=[*pipeline.below_limit, *source.below_limit])
    optional_roles = optional_roles or {}
    sample_reader = NewSampleReader(source, pipeline, columns)
    tables = sample_reader.read_tables(notes, source.role_names, [*optional_roles.values(), *optional_columns])
    resolver = ColumnResolver(pipeline.column_origins, tables, sample_reader.prefixes)
    present_roles: dict[str, Any] = {role: name for role, name in optional_roles.items() if resolver.find_role(name)}
    source = replace(source, **present_roles)
    reader = create_column_reader(source, tables)
    role_columns = _read_roles(source, tables, resolver, reader)
    if sample_ids is not None:
        role_columns = role_columns.take(np.flatnonzero(pd.Index(tables[-1].get_row_labels()).isin(sample_ids)))
    role_columns = select_usable_rows(role_columns, source, notes)
    y = _read_y(role_columns, source, pipeline, classes, [])
    role_columns = _exclude_training_samples(role_columns, y, classes, sample_reader, sample_hashes, notes)
    notes += reader.build_notes()
    data = role_columns.tables[-1]
    y = _read_y(role_columns, source, pipeline, classes, notes)  # The notes must count only the remaining rows.
    feature_values = np.nan_to_num(data.numbers[:, np.setdiff1d(np.arange(len(data.names)), find_id_columns(data))])
    groups = read_groups(role_columns, source, feature_values, notes)
    index = pd.Index(data.get_row_labels(), name="sample")
    outcomes = [*role_columns.locations["outcome"], *role_columns.locations["event"]]
    table = sample_reader.select_columns(role_columns.tables, optional_columns, outcomes)
    return table, y.set_axis(index), groups, role_columns.get_single_column("weights"), role_columns.get_strata(index)


def _read_y(
    role_columns: RoleColumns,
    source: DatasetOptions,
    pipeline: FeaturePipeline,
    classes: Sequence[str],
    notes: list[DataMessage],
) -> Any:
    """Return the outcome, in the `classes` of training if there are any."""
    if not classes:
        return read_outcome(role_columns, source, notes, pipeline.status_codes).y
    name, values = next(iter(role_columns.values["outcome"].items()))
    declared_levels = role_columns.get_declared_levels("outcome").get(name)
    return encode_training_classes(name, values, classes, source.event_value, declared_levels)


def _read_roles(
    source: DatasetOptions, tables: list[RawTable], resolver: ColumnResolver, reader: ColumnReader
) -> RoleColumns:
    """Read each role's column from the table that `resolver` selects, by masking its name in the others."""
    headers = [list(table.names) for table in tables]
    for name in column_lookup.split_name_lists(source.role_names, headers):
        selected_tables = {table_index for table_index, _ in resolver.find_role(name)}
        for table_index, table in enumerate(tables):
            if selected_tables - {table_index}:
                for column in column_lookup.find_column_indices([name], table.names):
                    headers[table_index][column] = ""
    masked = [replace(table, names=header) for table, header in zip(tables, headers, strict=True)]
    return replace(RoleColumns.from_tables(source, masked, reader), tables=tables)


def _exclude_training_samples(
    role_columns: RoleColumns,
    y: Any,
    classes: Sequence[str],
    sample_reader: NewSampleReader,
    hashes: SampleHashes | None,
    notes: list[DataMessage],
) -> RoleColumns:
    """Drop the rows that match `hashes`. Raise `InputError` if too few remain or the match is inconclusive."""

    def warn_unchecked(reason: str, items: Sequence[Any] = ()) -> RoleColumns:
        text = f"Training samples may be among these samples, and would inflate the score: {reason}."
        notes.append(DataMessage(OVERLAP_UNCHECKED, text, list(items), warning=True))
        return role_columns

    if hashes is None:
        return warn_unchecked("this model holds no hashes by which to recognise them")
    table = sample_reader.select_columns(role_columns.tables, hashes.columns)
    matches = find_training_samples(table, y, classes, hashes, sample_reader.pipeline)
    if matches is None:
        return warn_unchecked("columns by which this model recognises them are absent")
    is_training_sample, is_ambiguous, has_overlap = matches
    if has_overlap and is_ambiguous.any():
        raise InputError(
            f"{(is_training_sample | is_ambiguous).sum():,} of the {len(table):,} samples in "
            f"{role_columns.tables[-1].source} agree with a training sample in the columns compared. Chance does not "
            "explain that, so some are training samples, but those columns do not suffice to identify them all. "
            "Remove the training samples, or give any columns of training that are absent."
        )
    if is_ambiguous.any():
        return warn_unchecked(
            f"{is_ambiguous.sum():,} of the {len(table):,} cannot be told from a training sample by the columns "
            "compared, in which new samples can also agree by chance",
            table.get_row_labels()[is_ambiguous].tolist(),
        )
    if not has_overlap:
        return role_columns
    excluded = table.get_row_labels()[is_training_sample].tolist()
    new_rows = np.flatnonzero(~is_training_sample)
    if len(new_rows) < MIN_SAMPLE_COUNT:
        raise InputError(
            f"{len(excluded):,} of the {len(table):,} samples in {role_columns.tables[-1].source} have the predictor "
            f"values of training samples, which leaves {format_count(len(new_rows), 'new sample')}; validation needs "
            f"at least {MIN_SAMPLE_COUNT}. Give samples that the model was not fitted to."
        )
    text = (
        f"Left out {len(excluded):,} of the {len(table):,} samples, which have the predictor values of training "
        f"samples: {'data row ' if table.ids is None else ''}{format_list(excluded, 3)}."
    )
    notes.append(DataMessage("training_samples", text, excluded, warning=True))
    return role_columns.take(new_rows)
