"""Add covariates to a `Dataset` that is already in memory, as if `read` had been given them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.data import loader
from hdselect.data.checks.sample_checks import check_samples, get_numeric_outcomes
from hdselect.data.dataset import Dataset
from hdselect.data.encoding import CategoryEncoder, get_feature_columns, get_source_columns
from hdselect.data.frames import concatenate_features, is_sparse, split_by_dtype
from hdselect.data.imputation import build_imputation_notes
from hdselect.data.inference.column_types import ColumnReader, get_missing_mask
from hdselect.data.inference.roles import read_role_column
from hdselect.data.options import DatasetOptions
from hdselect.data.schema import CONSTANT, Rule
from hdselect.errors import InputError, format_parameter_name
from hdselect.io import column_lookup
from hdselect.io.column_lookup import match_names
from hdselect.io.messages import DataMessage
from hdselect.io.table import RawTable
from hdselect.io.value_labels import CategoryLevels

_MAX_COMPARED_COLUMNS = 2000
"""Approximate number of predictors passed to the nonlinearity test. Heuristic: bounds the size of the copy."""


def add_covariates(dataset: Dataset, source: DatasetOptions) -> Dataset:
    """Return `dataset` with the covariates that `source` appends to those of `dataset.source`.

    Each one stops being a predictor, and samples in which it is missing are dropped. No file is read.
    """
    categorical = _find_columns(dataset, source.categorical[len(dataset.source.categorical) :])
    added = _find_columns(dataset, source.covariates[len(dataset.source.covariates) :])
    if not added:
        return dataset
    table = _build_table(dataset, added, categorical)
    reader = ColumnReader(
        {*categorical, *match_names(source.categorical, added)},
        set(match_names(source.numeric, added)),
        source.below_limit,
    )
    values = {name: read_role_column("covariates", table, column, reader) for column, name in enumerate(added)}
    notes = reader.build_notes()
    is_missing = {name: get_missing_mask(column) for name, column in values.items()}
    rows = loader.drop_incomplete_rows(is_missing, table, notes)
    has_fewer_rows = len(rows) < dataset.n_samples

    origins = dataset.pipeline.column_origins
    names_in_X = origins.rename_covariates(added, _list_inputs(dataset, dataset.X.columns[: dataset.n_variables]))
    covariate_order = list(
        dict.fromkeys([*get_source_columns(dataset.covariates, dataset.encoding), *names_in_X.values()])
    )
    # A predictor that only shares a covariate's name stays.
    aliases = {
        prefix + name for name in added if not origins.has_namesake(name) for prefix in dataset.pipeline.prefixes
    }
    aliases.update(names_in_X.values())
    for name, new_name in names_in_X.items():
        if new_name != name and new_name not in get_source_columns(dataset.covariates, dataset.encoding):
            text = f"{name} stays a predictor: its values differ from those of {new_name}, from the sample table."
            notes.append(DataMessage("name_collision", text, [name]))
    dataset = _drop_raw_inputs(dataset, aliases).drop_columns(get_feature_columns(aliases, dataset.encoding))
    dataset = dataset.take(rows) if has_fewer_rows else dataset
    if dataset.classes and dataset.y.nunique() < len(dataset.classes):
        raise InputError(f"A class of {dataset.outcome} has no sample with a value of {' and '.join(added)}.")

    values = {name: column[rows] for name, column in values.items()}
    outcomes = list(get_numeric_outcomes(dataset, dataset.outcome, source).values())
    numbers = _sample_predictors(dataset)
    values = loader.select_usable_covariates(values, reader, outcomes, numbers, np.arange(numbers.shape[1]), notes)
    encoder = CategoryEncoder(dict(dataset.encoding))
    levels = {names_in_X[name]: declared for name, declared in table.categorical.items()}
    values = {names_in_X[name]: column for name, column in values.items()}
    encoded = {name: encoder.encode_column(name, column, levels, False) for name, column in values.items()}
    pipeline = replace(
        dataset.pipeline,
        encoding=encoder.encoding,
        below_limit_substitutes=dataset.pipeline.below_limit_substitutes | reader.below_limit_substitutes,
    )
    frames = [
        pd.DataFrame(encoded[name][1], columns=encoded[name][0])
        if name in encoded
        else dataset.X.filter(get_feature_columns([name], pipeline.encoding))
        for name in covariate_order
    ]
    X = concatenate_features([*split_by_dtype(dataset.X.iloc[:, : dataset.n_variables]), *frames], dataset.X.index)
    covariates = [name for frame in frames for name in frame.columns]
    rule = Rule.from_option("covariates")
    schema = dataset.schema.with_role(added, rule, among_features=False).with_role(aliases, rule, among_features=True)
    dataset = replace(dataset, X=X, covariates=covariates, pipeline=pipeline, source=source, schema=schema)
    if dataset.raw_assays or has_fewer_rows:
        dataset = _refit_preprocessing(dataset)
    if has_fewer_rows and not is_sparse(dataset.X):
        predictors = dataset.X.iloc[:, : dataset.n_variables]
        constant = predictors.columns[predictors.min() == predictors.max()].tolist()
        dataset = dataset.drop_columns(constant)
        dataset = replace(dataset, schema=dataset.schema.with_role(constant, CONSTANT, among_features=True))
        notes += CONSTANT.build_notes(constant)
    return _update_notes(dataset, aliases, [*notes, *encoder.build_notes()])


def find_categorical_covariates(dataset: Dataset, patterns: Sequence[str]) -> list[str]:
    """Return the keys of `dataset.encoding` for the covariates whose names in the files match `patterns`."""
    covariates = [name for name in get_source_columns(dataset.covariates, dataset.encoding) if name in dataset.encoding]
    header = list(map(dataset.pipeline.column_origins.get_file_name, covariates))
    indices = column_lookup.find_column_indices(column_lookup.split_name_lists(patterns, [header]), header)
    return [covariates[index] for index in indices]


def _drop_raw_inputs(dataset: Dataset, column_names: set[str]) -> Dataset:
    """Exclude `column_names` from every preparation. `_refit_preprocessing` must follow."""
    raw_assays = [assay.drop_inputs(column_names) for assay in dataset.raw_assays]
    transformers = [
        replace(transformer, output_names=[name for name in transformer.output_names if name not in column_names])
        for transformer in dataset.pipeline.assay_transformers
    ]
    return replace(dataset, raw_assays=raw_assays, pipeline=replace(dataset.pipeline, assay_transformers=transformers))


def _refit_preprocessing(dataset: Dataset) -> Dataset:
    """Impute and prepare on all samples, keeping the predictors in the order of their tables."""
    dataset = dataset.split(np.arange(dataset.n_samples), np.arange(1))[0]
    table_indices = np.full(dataset.X.shape[1], len(dataset.pipeline.prefixes))
    for table_index, prefix in enumerate(dataset.pipeline.prefixes):
        table_indices[np.flatnonzero(dataset.X.columns[: dataset.n_variables].str.startswith(prefix))] = table_index
    if (np.diff(table_indices) >= 0).all():
        return dataset
    return replace(dataset, X=dataset.X.iloc[:, np.argsort(table_indices, kind="stable")])


def _list_inputs(dataset: Dataset, feature_names: pd.Index) -> list[str]:
    """Return the input columns of `feature_names`, and those of every raw assay."""
    raw_names = [name for assay in dataset.raw_assays for name in assay.input_names]
    return get_source_columns([*feature_names, *raw_names], dataset.encoding)


def _find_columns(dataset: Dataset, patterns: Sequence[str]) -> list[str]:
    """Return the names of the metadata columns or predictors that `patterns` match."""
    predictors = _list_inputs(dataset, dataset.X.columns)
    table_prefixes = dataset.pipeline.prefixes
    unprefixed = [
        name.removeprefix(prefix) for prefix in table_prefixes for name in predictors if name.startswith(prefix)
    ]
    headers = [dataset.sample_metadata.columns.tolist(), predictors, unprefixed, dataset.X.columns.tolist()]
    outcomes = [*dataset.source.outcome, dataset.source.event or ""]
    find_column = column_lookup.ColumnFinder(headers)
    matched_names = []
    for pattern in column_lookup.split_name_lists(patterns, headers):
        matches = find_column(pattern)
        if not matches:
            raise column_lookup.build_missing_column_error(pattern, ["the data set"], headers)
        if "*" in pattern:  # The metadata may hold only some of the predictors that a pattern matches.
            matches += [(1, column) for column in column_lookup.find_column_indices([pattern], predictors)]
        matched_names += [headers[header][column] for header, column in matches]
    if clashes := match_names(list(filter(None, outcomes)), matched_names):
        raise InputError(
            f"{min(clashes)} is the {format_parameter_name('outcome')}, so it cannot also be a covariate or a site."
        )
    return list(dict.fromkeys(matched_names))


def _build_table(dataset: Dataset, column_names: list[str], categorical: list[str]) -> RawTable:
    """Return some columns as a table for `ColumnReader`, with their missing values restored."""
    metadata = dataset.sample_metadata
    columns = {}
    for name in column_names:
        # A numeric predictor is taken from X, where the caller may have edited it.
        prefers_metadata = dataset.source.samples or name in categorical or name not in dataset.X
        columns[name] = (
            metadata[name].array if name in metadata and prefers_metadata else _get_raw_values(dataset, name)
        )
    codes = {
        name: CategoryLevels(dataset.pipeline.label_codes[name], has_explicit_codes=True)
        for name in columns
        if name in dataset.pipeline.label_codes
    }
    return RawTable.from_frame("the data set", pd.DataFrame(columns), ids=dataset.X.index.to_numpy(), levels=codes)


def _get_raw_values(dataset: Dataset, name: str) -> Array:
    """Return a predictor's values before preparation, imputation and encoding."""
    known_names = [dataset.X.columns, dataset.encoding, *(assay.input_names for assay in dataset.raw_assays)]
    aliases = [prefix + name for prefix in ("", *dataset.pipeline.prefixes)]
    return dataset.restore_input_column(next(alias for alias in aliases for names in known_names if alias in names))


def _sample_predictors(dataset: Dataset) -> Array:
    """Return the unprepared predictors against which a covariate's linearity is tested."""
    if dataset.raw_assays:
        return dataset.raw_assays[0].values.matrix
    step = max(1, dataset.n_variables // _MAX_COMPARED_COLUMNS)
    return np.asarray(dataset.X.iloc[:, : dataset.n_variables : step].to_numpy(np.float64))


def _update_notes(dataset: Dataset, removed: set[str], added: list[DataMessage]) -> Dataset:
    """Replace the notes and confounding tests that the new covariates have made obsolete."""
    preparation_notes = [note for note in dataset.notes if note.kind == "prepared"]
    replacements: dict[str, list[DataMessage]] = {}
    for assay, transformer, note in zip(
        dataset.raw_assays, dataset.pipeline.assay_transformers, preparation_notes, strict=False
    ):
        file_name = note.text.partition(": ")[0] if assay.prefix else ""
        text = (f"{file_name}: " if file_name else "") + transformer.preparation.describe()
        replacements[note.text] = [replace(note, text=text)]
    for note in dataset.notes:
        if note.kind == "encoded" or (note.kind == "coded_covariate" and note.items[0] in removed):
            replacements[note.text] = []
        elif note.kind == "filled":
            replacements[note.text] = build_imputation_notes(dataset.missing_mask, dataset.X.columns, dataset.encoding)
    notes = [new for note in dataset.notes for new in replacements.get(note.text, [note])]
    return check_samples(replace(dataset, notes=list({note.text: note for note in [*notes, *added]}.values())))
