"""Load a `Dataset`: assign column roles, select the rows, and build X and y."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.data.checks.hidden_problems import check_unjoined_tables, correct_role_names
from hdselect.data.checks.input_checks import ParsedInput, check_covariate_levels, run_checks
from hdselect.data.checks.sample_checks import check_samples, get_numeric_outcomes
from hdselect.data.column_origins import ColumnOrigins
from hdselect.data.dataset import Dataset, create_sample_info
from hdselect.data.encoding import CategoryEncoder
from hdselect.data.feature_annotation import collect_annotations
from hdselect.data.feature_table import FeatureBlock, FeatureTable
from hdselect.data.frames import concatenate_features
from hdselect.data.imputation import build_imputation_notes, concatenate_missing_masks
from hdselect.data.inference import coded_categories, sample_groups
from hdselect.data.inference.column_types import ColumnReader
from hdselect.data.inference.identifiers import is_subject_column
from hdselect.data.inference.roles import RoleColumns, read_outcome, resolve_column_names
from hdselect.data.inference.rules import infer_schema, record_role_types
from hdselect.data.join.merge import JoinedTables, JoinError, read_and_join
from hdselect.data.options import DatasetOptions
from hdselect.data.pipeline import FeaturePipeline
from hdselect.data.sample_metadata import build_sample_metadata
from hdselect.data.training_origins import record_origins
from hdselect.errors import InputError, collect_problems, format_option, format_parameter_name
from hdselect.io import cells, column_lookup
from hdselect.io.messages import DataMessage, format_count, format_list
from hdselect.io.options import NamedDataFrame, TableSource
from hdselect.io.reader import split_object_name
from hdselect.io.table import RawTable

MIN_SAMPLE_COUNT = 5
"""Samples that must remain after rows are dropped. Heuristic: fewer support no resampling."""


def load_dataset(source: DatasetOptions) -> Dataset:
    """Read, join, validate and encode the tables of `source`.

    Every change to the data is recorded in `Dataset.notes`. Ambiguous input raises one `InputError` that lists
    every independent problem.
    """
    if not source.outcome:
        raise InputError(f"{format_parameter_name('outcome')} must name a column of measurements.")
    notes: list[DataMessage] = []
    with collect_problems():
        parsed = parse_input(source, notes)
    return build_dataset(source, parsed, notes)


def parse_input(source: DatasetOptions, notes: list[DataMessage]) -> ParsedInput:
    """Join the tables of `source`, infer their schema and check them. The outcome is optional.

    Inside `collect_problems`, the result is valid input for `build_dataset` only if no problem was collected.
    """
    options = _remove_detection_limits_from_na(source)
    if options.treatment:
        options = options.with_categorical_covariate(options.treatment)
    joined = _join_or_list_problems(options, notes)
    reader = create_column_reader(options, joined.tables)
    role_columns = RoleColumns.from_tables(options, joined.tables, reader)
    schema = infer_schema(role_columns, joined.feature_tables, options, notes)
    origins = record_origins(role_columns, options.prefixes)  # On the rows that decided the roles.
    # `categorical` has been applied to the covariates, and does not extend to predictors that share their names.
    reader.categorical -= {name for name in role_columns.values["covariates"] if origins.has_namesake(name)}
    role_columns = select_usable_rows(role_columns, options, notes)
    table_indices = [location.table_index for location in joined.feature_tables]
    encoder = CategoryEncoder()
    feature_tables = [
        FeatureTable.from_table(
            role_columns.tables[index], schema.tables[index], feature_table_index, options, reader, encoder, notes
        )
        for feature_table_index, index in enumerate(table_indices)
    ]
    parsed = ParsedInput(options, role_columns, feature_tables, table_indices, schema, origins, reader)
    run_checks(parsed)
    return parsed


def _join_or_list_problems(options: DatasetOptions, notes: list[DataMessage]) -> JoinedTables:
    """Return the joined tables. If that fails, raise the error with the further problems that can still be found."""
    try:
        return read_and_join(options, options.role_names, notes)
    except InputError as error:
        try:
            with collect_problems():
                if isinstance(error, JoinError):
                    check_unjoined_tables(options, error.tables, create_column_reader(options, error.tables))
                elif corrected_options := correct_role_names(options, error):
                    parse_input(corrected_options, [])
        except InputError as further:
            raise InputError(*error.args, *further.args) from None
        raise


def build_dataset(source: DatasetOptions, parsed: ParsedInput, notes: list[DataMessage]) -> Dataset:
    """Return the data set of the checked input `parsed`: its outcome, groups, covariates and transformed features."""
    options, role_columns, feature_tables, table_indices, schema, origins, reader = parsed
    encoder = feature_tables[0].matrix_builder.encoder
    notes += reader.build_notes()
    if options.missing == "drop":
        role_columns = _drop_rows_with_missing_features(role_columns, feature_tables, notes)

    target = read_outcome(role_columns, options.select_table(options.prefixes[0]), notes)
    outcomes = get_numeric_outcomes(target, target.name, options)
    index = pd.Index(feature_tables[0].table.get_row_labels(), name="sample")
    matrix_builder = feature_tables[0].matrix_builder
    sample_metadata = build_sample_metadata(role_columns, feature_tables, table_indices, index)
    covariate_values = select_usable_covariates(
        role_columns.values["covariates"],
        reader,
        list(outcomes.values()),
        matrix_builder.table.numbers,
        matrix_builder.numeric_columns,
        notes,
    )
    parsed_covariates = role_columns.values["covariates"] | covariate_values
    record_role_types(schema, role_columns.locations, role_columns.values | {"covariates": parsed_covariates})
    notes += schema.build_level_notes()
    feature_schemas = [schema.tables[table_index] for table_index in table_indices]
    feature_names = [table.names[column] for table in feature_schemas for column in table.get_unassigned_columns()]
    names_in_X = origins.rename_covariates(role_columns.values["covariates"], feature_names)
    levels = {names_in_X[name]: declared for name, declared in role_columns.get_declared_levels("covariates").items()}
    encoded = [
        encoder.encode_column(names_in_X[name], values, levels, False) for name, values in covariate_values.items()
    ]
    covariates = [pd.DataFrame(values, columns=column_names) for column_names, values in encoded]
    feature_sample = max((feature_table.sample_finite_values() for feature_table in feature_tables), key=np.size)
    groups = read_groups(role_columns, options, feature_sample if feature_sample.size else None, notes)

    strata = role_columns.get_strata(index)
    covariate_matrix = np.hstack([np.empty((len(index), 0)), *covariates])
    sample_info = create_sample_info(target.y, target.kind, covariate_matrix, groups, strata)
    blocks = [
        feature_table.build_features(sample_info, options.missing, index, notes) for feature_table in feature_tables
    ]
    X = concatenate_features([*(frame for block in blocks for frame in block.frames), *covariates], index)
    X.columns = column_lookup.deduplicate_names(X.columns.tolist())
    n_covariates = sum(frame.shape[1] for frame in covariates)
    variables, covariate_names = np.split(X.columns.to_numpy(), [X.shape[1] - n_covariates])
    missing_mask = concatenate_missing_masks(block.missing_mask for block in blocks)
    notes += build_imputation_notes(missing_mask, X.columns, encoder.encoding)
    notes += encoder.build_notes()
    labels, positions = collect_annotations(feature_tables, variables.tolist(), options, notes)
    companion_paths = [
        path for feature_table in feature_tables for path in feature_table.table.feature_metadata.companion_paths
    ]
    input_sources = [*options.feature_sources, *options.samples, *companion_paths, *options.annotation]
    pipeline = _build_pipeline(options, role_columns, feature_tables, blocks, reader, encoder, origins)
    dataset = Dataset(
        X=X,
        y=target.y.set_axis(index),
        kind=target.kind,
        outcome=target.name,
        classes=target.classes,
        covariates=covariate_names.tolist(),
        groups=groups,
        strata=strata,
        weights=role_columns.get_single_column("weights"),
        notes=list({note.text: note for note in notes}.values()) if options.more_data else notes,
        pipeline=replace(pipeline, status_codes=dict(target.status_codes)),
        source=source,
        inputs=list(map(describe_file, input_sources)),
        sample_metadata=sample_metadata,
        schema=schema,
        labels=labels,
        positions=positions,
        sample_screens=[block.screen for block in blocks],
        markers=pd.concat([feature_table.markers for feature_table in feature_tables]),
        raw_assays=[block.raw_assay for block in blocks if block.raw_assay],
        missing_mask=missing_mask,
    )
    return check_samples(dataset)


def _build_pipeline(
    options: DatasetOptions,
    role_columns: RoleColumns,
    feature_tables: list[FeatureTable],
    blocks: list[FeatureBlock],
    reader: ColumnReader,
    encoder: CategoryEncoder,
    origins: ColumnOrigins,
) -> FeaturePipeline:
    tables = [*role_columns.tables, *(feature_table.table for feature_table in feature_tables)]
    first_table = feature_tables[0].table
    return FeaturePipeline(
        orientation_feature_names=[name for block in blocks for name in block.orientation_feature_names],
        headerless_column_count=0 if first_table.has_header else len(first_table.names),
        medians={name: median for block in blocks for name, median in block.pipeline.medians.items()},
        encoding=encoder.encoding,
        original_names={
            new: old for feature_table in feature_tables for new, old in feature_table.get_deduplicated_names().items()
        },
        reader_options=options.files,
        id_length=options.id_length,
        below_limit=list(options.below_limit),
        below_limit_substitutes=reader.below_limit_substitutes,
        label_codes={
            name: levels.codes
            for table in tables
            for name, levels in table.categorical.items()
            if levels.has_explicit_codes
        },
        prefixes=options.prefixes if options.more_data else [],
        assay_transformers=[transformer for block in blocks for transformer in block.pipeline.assay_transformers],
        column_origins=origins,
    )


def _drop_rows_with_missing_features(
    role_columns: RoleColumns, feature_tables: list[FeatureTable], notes: list[DataMessage]
) -> RoleColumns:
    """Drop from all tables the rows in which a predictor is missing."""
    missing_counts = np.sum(
        [feature_table.matrix_builder.count_missing_per_row() for feature_table in feature_tables], axis=0
    )
    rows = _drop_rows(missing_counts > 0, feature_tables[0].table, "with a missing predictor", notes)
    for feature_table in feature_tables:
        feature_table.matrix_builder.keep_rows(rows)
    return role_columns.take(rows)


def _remove_detection_limits_from_na(options: DatasetOptions) -> DatasetOptions:
    """Remove detection-limit tokens from `na`, so that censored values are not imputed with the median."""
    if options.missing != "median":
        return options
    na = [spelling for spelling in options.files.na if cells.parse_detection_limit(spelling) is None]
    return replace(options, files=replace(options.files, na=na or ()))


def create_column_reader(options: DatasetOptions, tables: list[RawTable]) -> ColumnReader:
    """Return a `ColumnReader` with the `categorical`, `numeric` and `below_limit` settings of `options`."""
    categorical, numeric = (
        set(resolve_column_names(requested_names, tables)) for requested_names in (options.categorical, options.numeric)
    )
    return ColumnReader(categorical, numeric, options.below_limit)


def describe_file(source: TableSource) -> dict[str, Any]:
    """Return the path, the sheet or object name, and the SHA-256 checksum of an input."""
    if isinstance(source, NamedDataFrame):
        digest = hashlib.sha256(repr(source.table.columns.tolist()).encode())
        # pandas hashes column by column, which dominates the read time of a wide table.
        is_numpy_numeric = [dtype.kind in "fi" and isinstance(dtype, np.dtype) for dtype in source.table.dtypes]
        digest.update(np.asfortranarray(source.table.loc[:, is_numpy_numeric].to_numpy()).T.data)
        digest.update(
            pd.util.hash_pandas_object(source.table.loc[:, np.logical_not(is_numpy_numeric)]).to_numpy().tobytes()
        )
        return {"path": source.name, "object": None, "sha256": digest.hexdigest()}
    file, name = split_object_name(source)
    with file.open("rb") as stream:
        return {"path": str(file), "object": name, "sha256": hashlib.file_digest(stream, "sha256").hexdigest()}


def select_usable_rows(role_columns: RoleColumns, options: DatasetOptions, notes: list[DataMessage]) -> RoleColumns:
    """Return the rows that have a value in every role column and belong to the requested tissue."""
    role_columns = role_columns.take(
        drop_incomplete_rows(role_columns.get_missing_masks(), role_columns.tables[-1], notes)
    )
    model_columns = [*role_columns.values["outcome"].values(), *role_columns.values["covariates"].values()]
    is_other_tissue = sample_groups.get_other_tissue_mask(role_columns.tables[-1], options.tissue, model_columns)
    reason = f"not of {options.tissue} tissue"
    return role_columns.take(_drop_rows(is_other_tissue, role_columns.tables[-1], reason, notes, "other_tissue"))


def drop_incomplete_rows(is_missing: dict[str, Array], table: RawTable, notes: list[DataMessage]) -> Array:
    """Return the indices of the rows that have a value in every column of `is_missing`."""
    incomplete = " or ".join([name for name, mask in is_missing.items() if mask.any()][:4])
    is_incomplete = np.any([np.zeros(len(table), dtype=bool), *is_missing.values()], axis=0)
    return _drop_rows(is_incomplete, table, f"without {incomplete}", notes)


def _drop_rows(
    is_dropped: Array, table: RawTable, reason: str, notes: list[DataMessage], kind: str = "dropped_samples"
) -> Array:
    """Return the indices of the remaining rows, and record the dropped ones in `notes`."""
    dropped = table.get_row_labels()[is_dropped].tolist()
    remaining_count = len(table) - len(dropped)
    if remaining_count < MIN_SAMPLE_COUNT:
        cause = f" after dropping {len(dropped):,} {reason}" if dropped else ""
        raise InputError(
            f"{table.source} has {format_count(remaining_count, 'sample')}{cause}; at least {MIN_SAMPLE_COUNT} are "
            "needed."
        )
    if dropped:
        row_list = ("data row " if table.ids is None else "") + format_list(dropped, 3)
        text = f"Dropped {format_count(len(dropped), 'sample')} {reason}: {row_list}."
        notes.append(DataMessage(kind, text, dropped, warning=len(dropped) > remaining_count))
    return np.flatnonzero(~is_dropped)


def read_groups(
    role_columns: RoleColumns, options: DatasetOptions, predictors: Array | None, notes: list[DataMessage]
) -> Array | None:
    """Return the specified or inferred group labels, or None if all samples are independent."""
    used_names = role_columns.get_model_names(options.keep)
    outcome = next(iter(role_columns.values["outcome"].values()))
    outcome = pd.factorize(outcome)[0].astype(np.float64) if outcome.dtype == object else outcome
    return sample_groups.infer_groups(
        options, role_columns.tables, role_columns.get_single_column("groups"), used_names, predictors, outcome, notes
    )


def select_usable_covariates(
    columns: dict[str, Array],
    reader: ColumnReader,
    outcomes: Sequence[Array],
    numbers: Array,
    predictor_indices: Array,
    notes: list[DataMessage],
) -> dict[str, Array]:
    """Return the non-constant `columns`, with integer-coded categories as text. `numbers` holds the predictors."""
    check_covariate_levels(columns)
    covariates = dict(columns)
    for name, values in covariates.items():
        if values.dtype == object or name in reader.numeric:
            continue
        if coded_categories.is_coded_category(name, values, len(values) // 2) or is_subject_column(name, values):
            reason = "by its name"
        elif coded_categories.has_nonlinear_confounding(values, outcomes, numbers, predictor_indices):
            reason = "since the data differ between its values in a way that no line follows"
        else:
            continue
        covariates[name] = cells.map_unique(cells.format_cell, values)
        text = f"Adjusted for {name} as categories, {reason}. For a quantity, give {format_option('numeric', name)}."
        notes.append(DataMessage("coded_covariate", text, [name]))
    n_levels = {name: len(set(values)) for name, values in covariates.items()}
    if constant := [name for name in covariates if n_levels[name] == 1]:
        text = f"Dropped {format_count(len(constant), 'covariate')} with one value throughout: {format_list(constant)}."
        notes.append(DataMessage("constant_covariates", text, constant))
    return {name: values for name, values in covariates.items() if n_levels[name] > 1}
