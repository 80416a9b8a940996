"""Extract the raw values that `sample_hashes` compares, from a training set and from new tables."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.core.inputs import get_survival_columns
from hdselect.data.allele_harmonization import harmonize_alleles
from hdselect.data.encoding import get_source_columns
from hdselect.data.inference import column_types
from hdselect.data.pipeline import FeaturePipeline
from hdselect.data.sample_hashes import MAX_COLUMN_COUNT, SampleHashes, SampleMatches, compute_sample_hashes
from hdselect.io import cells, column_lookup
from hdselect.io.table import RawTable

if TYPE_CHECKING:
    from hdselect.data.dataset import Dataset

_OUTCOME_PREFIX = "\0outcome "
"""Outcome columns are hashed by index, under names that no column of a file has."""


def hash_training_samples(dataset: Dataset, variables: Sequence[str], markers: Sequence[str]) -> SampleHashes | None:
    """Hash the predictors among a model's `variables`, a sample of the other predictors, and covariates and y.

    `markers` are preferred among the others, because their alleles can be aligned in a new cohort.
    """
    encoding = dataset.encoding
    predictors = pd.Index(get_source_columns(dataset.X.columns.drop(dataset.covariates).tolist(), encoding), object)
    predictors = predictors[~predictors.isin(dataset.pipeline.original_names)]
    is_in_model = predictors.isin(get_source_columns(variables, encoding))
    others = predictors[~is_in_model]
    is_marker = others.isin(markers)
    if is_marker.any():
        others = others[is_marker]
    # The first level is the one that replaced missing values.
    levels = {
        name: list(dict.fromkeys([category.most_frequent_level, *category.levels]))
        for name, category in encoding.items()
    }
    covariates = get_source_columns([name for name in dataset.covariates if name in variables], encoding)
    y = dataset.y
    if dataset.pipeline.log_outcome or dataset.pipeline.outcome_ceiling is not None:
        y = dataset.pipeline.inverse_transform_outcome(y)
    return compute_sample_hashes(
        _get_raw_columns(dataset, _sample_evenly(predictors[is_in_model]), levels),
        _get_raw_columns(dataset, _sample_evenly(others), levels),
        [*_get_raw_columns(dataset, covariates, levels), *_encode_outcome(y, dataset.classes).items()],
        levels,
        dataset.groups,
    )


def _encode_outcome(y: Any, classes: Sequence[str]) -> dict[str, Array]:
    """Return the columns of `y` as numbers. A multiclass label becomes its index in `classes`."""
    if len(classes) > 2:
        y = pd.Index(classes).astype(str).get_indexer(pd.Index(y).astype(str))
    if survival_columns := get_survival_columns(y):  # Only some cohorts have a column of competing events.
        y = np.column_stack(survival_columns)
    columns = pd.DataFrame(y).to_numpy(np.float64).T
    return {f"{_OUTCOME_PREFIX}{index}": values for index, values in enumerate(columns)}


def _sample_evenly(column_names: pd.Index) -> list[str]:
    """Return up to `MAX_COLUMN_COUNT` names in a golden-ratio order, in which every run spans the whole table."""
    order = np.argsort(np.arange(len(column_names)) * (np.sqrt(5) - 1) / 2 % 1)
    return list(column_names[order[:MAX_COLUMN_COUNT]])


def _get_raw_columns(
    dataset: Dataset, column_names: Sequence[str], levels: dict[str, list[str]]
) -> Iterator[tuple[str, Array]]:
    """Yield each column as the file had it: before preparation, logarithms and imputation."""
    substitutes = dataset.pipeline.below_limit_substitutes
    for name in column_names:
        values = dataset.restore_input_column(name)
        if name in levels:
            if all(indicator in dataset.X for indicator in dataset.encoding[name].get_feature_names(name)):
                yield name, _get_level_indices(values, levels[name])
        elif name in substitutes:  # The file has text such as "<LOD" there.
            yield name, np.where(np.isclose(values, substitutes[name], rtol=1e-12, atol=0), np.nan, values)
        else:
            yield name, values


def find_training_samples(
    table: RawTable, y: Any, classes: Sequence[str], hashes: SampleHashes, pipeline: FeaturePipeline
) -> SampleMatches | None:
    """Compare the rows of `table` and `y` with the training samples. Return None if too many columns are absent."""
    return hashes.match_samples(_read_hashed_columns(table, y, classes, hashes, pipeline))


def add_training_samples(
    hashes: SampleHashes,
    table: RawTable,
    y: Any,
    classes: Sequence[str],
    pipeline: FeaturePipeline,
    groups: Array | None,
) -> SampleHashes | None:
    """Return `hashes` with the rows of `table` and `y`, to which the model has been refitted."""
    return hashes.add_samples(_read_hashed_columns(table, y, classes, hashes, pipeline), groups)


def _read_hashed_columns(
    table: RawTable, y: Any, classes: Sequence[str], hashes: SampleHashes, pipeline: FeaturePipeline
) -> pd.DataFrame:
    """Return the outcome, and those columns of `hashes` that `table` has, as numbers."""
    if pipeline.markers:
        table = harmonize_alleles(table, pipeline.markers, hashes.columns, (), True, column_types.ColumnReader(), [])
    find_column = column_lookup.ColumnFinder([column_lookup.deduplicate_names(table.names)])
    values = _encode_outcome(y, classes)
    for name in hashes.columns:
        for _, column in find_column(name)[:1]:
            values[name] = table.numbers[:, column]
            if name in hashes.levels:
                values[name] = _get_level_indices(column_types.read_labels(table, column), hashes.levels[name])
    return pd.DataFrame(values, pd.RangeIndex(len(table)))


def _get_level_indices(labels: Array, levels: Sequence[str]) -> Array:
    """Return the index in `levels` of each of `labels`: 0 if it is missing, and -1 if it is unknown."""
    indices = {"": 0} | {column_types.normalize_label(level): index for index, level in enumerate(levels)}
    return cells.map_unique(lambda label: indices.get(column_types.normalize_label(label), -1), labels, float)
