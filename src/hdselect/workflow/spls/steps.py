"""The steps of `hdselect spls` before fitting: transforms, cohorts, the influence screen and variable labels."""

from collections.abc import Container, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from hdselect import diagnostics
from hdselect.arrays import Array
from hdselect.core.outcomes import Continuous
from hdselect.data.dataset import Dataset, decode_categories
from hdselect.data.extra_covariates import find_categorical_covariates
from hdselect.data.pipeline import compute_checked_log
from hdselect.data.sources import read_table
from hdselect.errors import InputError, format_option, format_parameter_name
from hdselect.io import column_lookup
from hdselect.io.cells import normalize_name
from hdselect.io.messages import DataMessage, format_count, format_list
from hdselect.io.options import ReaderOptions
from hdselect.io.table import RawTable

# The smallest cohort, and the fewest samples left by the influence screen. A heuristic: fewer cannot support a fit.
_MIN_SAMPLES = 5


def find_cohort_column(dataset: Dataset, by: str) -> str:
    """Return the name of the categorical column of `dataset` that `by` matches."""
    matches = find_categorical_covariates(dataset, [by])
    if len(matches) != 1:
        raise InputError(
            f"{format_parameter_name('by')} must name one column with at least two cohorts in it; {by} does not."
        )
    return matches[0]


def get_cohort_labels(dataset: Dataset, column: str) -> Array:
    """Return the cohort of each sample. Raise `InputError` if one has fewer than `_MIN_SAMPLES` samples."""
    labels = decode_categories(dataset, dataset.encoding[column].get_feature_names(column))[column]
    sizes = labels.value_counts()
    if sizes.min() < _MIN_SAMPLES:
        size_text = format_count(int(sizes.min()), "sample")
        raise InputError(
            f"The cohort {sizes.idxmin()} of {column} has {size_text}; each needs at least {_MIN_SAMPLES}."
        )
    return np.asarray(labels.to_numpy(object))


def apply_log_transform(dataset: Dataset, requested_columns: Sequence[str]) -> Dataset:
    """Return `dataset` with the natural log of `requested_columns`, which are names or patterns in X or y."""
    n_features = dataset.X.shape[1]
    outcomes = dataset.outcome_names
    header = [*dataset.X.columns, *outcomes]
    matched_indices: set[int] = set()
    for name in column_lookup.split_name_lists(requested_columns, [header]):
        if column_lookup.find_column_indices([name], list(dataset.encoding)) and "*" not in name:
            raise InputError(f"{format_parameter_name('log')} needs numbers, but {name} holds categories.")
        column_indices = set(column_lookup.find_column_indices([name], header))
        if not column_indices:
            raise column_lookup.build_missing_column_error(name, ["the columns being analysed"], [header])
        # A pattern applies to the outcome only if it matches no variable.
        feature_indices = {column for column in column_indices if column < n_features}
        matched_indices |= feature_indices or column_indices
    indicators = {
        indicator for name, category in dataset.encoding.items() for indicator in category.get_feature_names(name)
    }
    logged = [header[j] for j in sorted(matched_indices) if j < n_features and header[j] not in indicators]
    log_outcome = max(matched_indices, default=0) >= n_features
    if log_outcome and dataset.kind is not Continuous:
        raise InputError(
            f"{format_parameter_name('log')} can transform an outcome only if it is a single continuous one."
        )
    values = dataset.X.to_numpy(np.float64, copy=True)
    logged_indices = dataset.X.columns.get_indexer(logged)
    values[:, logged_indices] = compute_checked_log(
        values[:, logged_indices], lambda row, column: f"{logged[column]} of {dataset.X.index[row]}"
    )
    pipeline = replace(dataset.pipeline, log_features=logged, log_outcome=log_outcome)
    X = pd.DataFrame(values, dataset.X.index, dataset.X.columns, copy=False)
    transformed_names = [*logged, *(outcomes if log_outcome else [])]
    text = (
        f"Took the natural log of {format_count(len(transformed_names), 'column')}: {format_list(transformed_names)}."
    )
    note = DataMessage("logged", text, transformed_names)
    outcome = f"ln({dataset.outcome})" if log_outcome else dataset.outcome
    y = pipeline.transform_outcome(dataset.y)
    return replace(dataset, X=X, y=y, outcome=outcome, pipeline=pipeline).with_notes(note)


def reflect_outcome(dataset: Dataset, ceiling: float) -> Dataset:
    """Return `dataset` with the outcome -ln(`ceiling` - y)."""
    if dataset.kind is not Continuous or dataset.pipeline.log_outcome:
        raise InputError(
            f"{format_parameter_name('ceiling')} needs a single continuous outcome that is not also named in "
            f"{format_option('log')}."
        )
    if not dataset.y.max() < ceiling < np.inf:
        raise InputError(
            f"{format_parameter_name('ceiling')} must be above the largest {dataset.outcome}, "
            f"which is {dataset.y.max():g}; got {ceiling:g}."
        )
    outcome = f"-ln({ceiling:g} - {dataset.outcome})"
    note = DataMessage("reflected_log", f"Analysed {outcome}, which rises with {dataset.outcome}.", [dataset.outcome])
    pipeline = replace(dataset.pipeline, outcome_ceiling=ceiling)
    y = pipeline.transform_outcome(dataset.y)
    return replace(dataset, y=y, outcome=outcome, pipeline=pipeline).with_notes(note)


def flag_influential_samples(dataset: Dataset, cohorts: Array | None, threshold: float) -> pd.DataFrame:
    """Return the rows whose studentised residual exceeds `threshold`, by decreasing magnitude.

    Each of the `cohorts` (a label per sample) is screened separately, as in the paper.
    """
    blocks = dataset.design.blocks
    if cohorts is None:
        return diagnostics.influence_screen(dataset.X, dataset.y, threshold, strata=blocks).flagged
    flagged_by_cohort = []
    for cohort in np.unique(cohorts):
        rows = np.flatnonzero(cohorts == cohort)
        if dataset.y.iloc[rows].nunique() == 1:
            raise InputError(f"{dataset.outcome} is constant in the cohort {cohort}.")
        strata = None if blocks is None else blocks[rows]
        flagged = diagnostics.influence_screen(
            dataset.X.iloc[rows], dataset.y.iloc[rows], threshold, strata=strata
        ).flagged
        flagged_by_cohort.append(flagged.assign(row=rows[flagged["row"]], cohort=cohort))
    return pd.concat(flagged_by_cohort).sort_values("residual", key=np.abs, ascending=False)


def remove_influential_samples(dataset: Dataset, is_retained: Array) -> Dataset:
    """Return the rows of `dataset` where `is_retained` is True, with a data message that names the others."""
    removed_ids = dataset.X.index[~is_retained].tolist()
    if len(removed_ids) > len(is_retained) / 2 or is_retained.sum() < _MIN_SAMPLES:
        raise InputError(
            f"The screen would remove {len(removed_ids):,} of {len(is_retained):,} samples. "
            f"Raise {format_option('influence')}."
        )
    count_text = format_count(len(removed_ids), "influential sample")
    text = f"Removed {count_text}: {format_list(removed_ids)}." if removed_ids else f"Removed {count_text}."
    return dataset.take(is_retained).with_notes(DataMessage("influential_samples", text, removed_ids))


def read_variable_labels(
    path: Path, reader_options: ReaderOptions, dataset: Dataset
) -> tuple[pd.Series, list[DataMessage]]:
    """Return the label in `path` of each column of X, or "", and a warning about names that match no variable."""
    variables_by_name = {name: [name] for name in dataset.X.columns}
    variables_by_name |= {name: category.get_feature_names(name) for name, category in dataset.encoding.items()}
    variables_by_normalized_name: dict[str, list[str]] = {}
    for name, variables in variables_by_name.items():
        variables_by_normalized_name.setdefault(normalize_name(name), []).extend(variables)

    table = read_table(path, ReaderOptions(encoding=reader_options.encoding), [])
    labels: dict[str, str] = {}
    unknown_names = []
    name_cells, label_cells = _find_name_and_label_columns(table, variables_by_normalized_name)
    for line_index, (name, label) in enumerate(zip(name_cells, label_cells, strict=True)):
        variables = variables_by_name.get(name) or variables_by_normalized_name.get(normalize_name(name), [])
        if name and not variables and line_index > 0:  # The first line may be a header.
            unknown_names.append(name)
        if not label:
            continue
        for variable in variables:
            if labels.setdefault(variable, label) != label:
                raise InputError(f"{table.source} labels {variable} as both {labels[variable]!r} and {label!r}.")
    if not labels:
        raise InputError(
            f"{table.source} gives no label to any of the variables, which are "
            f"{format_list(list(variables_by_name), 3)}."
        )
    count_text = format_count(len(unknown_names), "name")
    text = f"{table.source} labels {count_text} that the analysis does not have: {format_list(unknown_names)}."
    notes = [DataMessage("unknown_labels", text, unknown_names, warning=True)] if unknown_names else []
    return pd.Series(labels).reindex(dataset.X.columns, fill_value=""), notes


def _find_name_and_label_columns(table: RawTable, known_names: Container[str]) -> tuple[list[str], list[str]]:
    """Return the column with the most `known_names`, and the label column, both with their header cells.

    The label column is the other of two columns, or else the one headed "label".
    """
    columns: list[list[str]] = []
    for index, name in enumerate(table.names):
        header_cells = [name] if table.has_header else []
        cells = header_cells + table.get_text(index).tolist()
        if any(cells):
            columns.append(cells)
    columns.sort(key=lambda column: sum(normalize_name(cell) in known_names for cell in column), reverse=True)
    label_columns = [column for column in columns[1:] if len(columns) == 2 or normalize_name(column[0]) == "label"]
    if len(label_columns) != 1:
        raise InputError(
            f"{format_parameter_name('labels')} needs two columns, variable and label, or one headed 'label' among "
            f"more; {table.source} has {format_count(len(columns), 'column')}."
        )
    return columns[0], label_columns[0]
