"""Fit the applicability domain of a training set, and flag the new samples that lie outside it."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.data.pipeline import FeaturePipeline
from hdselect.errors import InputError
from hdselect.io import column_lookup
from hdselect.io.messages import DataMessage, format_count, format_list
from hdselect.io.table import RawTable
from hdselect.stats.applicability import ApplicabilityDomain

if TYPE_CHECKING:
    from hdselect.data.dataset import Dataset

FLAG_COLUMN = "unlike_training"
RATIO_COLUMNS = ["t_squared_ratio", "residual_ratio"]
# Evenly spaced features and rows that define the domain. They bound the saved model's size and the time.
_MAX_FEATURES = 300
_MAX_ROWS = 1000
# Fewer independent samples cannot estimate the tail of a distance. Heuristic.
_MIN_CLUSTER_COUNT = 20
# A new table may lack this fraction of the domain's features. Heuristic: the limits assume all of them.
_MAX_ABSENT_FRACTION = 0.1


def fit_domain(dataset: Dataset) -> ApplicabilityDomain | None:
    """Return the domain of the numeric predictors of `dataset`, or None if it has too few samples or none varies."""
    predictors = dataset.X.columns[: dataset.n_variables]
    indices = np.flatnonzero(~predictors.isin(list(dataset.pipeline.get_indicator_fill_values())))
    indices = _sample_evenly(indices, _MAX_FEATURES)
    rows = _sample_evenly(np.flatnonzero(dataset.target.weights), _MAX_ROWS)
    clusters = dataset.design.clusters
    cluster_ids = rows if clusters is None else clusters[rows]
    values = dataset.winsorized.X.iloc[:, indices].iloc[rows].to_numpy(np.float64)
    is_variable = np.ptp(values, axis=0) > 0
    if not is_variable.any() or len(np.unique(cluster_ids)) < _MIN_CLUSTER_COUNT:
        return None
    names = predictors[indices[is_variable]].tolist()
    return ApplicabilityDomain.fit(names, np.ascontiguousarray(values[:, is_variable]), cluster_ids, dataset.is_spectra)


def _sample_evenly(indices: Array, max_count: int) -> Array:
    return indices[np.linspace(0, len(indices) - 1, min(len(indices), max_count)).round().astype(np.intp)]


def assess_samples(
    domain: ApplicabilityDomain, pipeline: FeaturePipeline, table: RawTable, strata: Array, notes: list[DataMessage]
) -> dict[str, Array]:
    """Return the columns `FLAG_COLUMN` and `RATIO_COLUMNS` for the rows of `table`; none if it lacks the features."""

    def skip_check(reason: str) -> dict[str, Array]:
        text = f"The samples were not compared with the training samples as a whole: {reason}"
        notes.append(DataMessage("applicability_unchecked", text))
        return {}

    names = pd.Index(domain.feature_names)
    absent = column_lookup.find_missing_names(names, [column_lookup.deduplicate_names(table.names)])
    is_present = ~names.isin(set(absent) - pipeline.list_present_markers(table))
    if np.mean(~is_present) > _MAX_ABSENT_FRACTION:
        return skip_check(f"{table.source} lacks {np.sum(~is_present):,} of the {len(names):,} columns for that.")
    try:
        values = pipeline.transform_table(table, names[is_present].tolist(), [], extrapolate=True, strata=strata)
    except InputError as error:  # A fault in a column that the model does not use must not stop its predictions.
        return skip_check(str(error))
    ratios = domain.compute_ratios(values, is_present)
    is_outside = (ratios > 1).any(axis=1)
    if is_outside.any():
        sample_ids = table.get_row_labels()[is_outside].tolist()
        listing = f"{'data row ' if table.ids is None else ''}{format_list(sample_ids)}"
        text = (
            f"Unlike the training samples as a whole, by Hotelling's T² or the residual from their principal "
            f"components: {len(sample_ids):,} of {format_count(len(table), 'sample')} ({listing}). "
            "Their predictions may be far less accurate than usual."
        )
        notes.append(DataMessage(FLAG_COLUMN, text, sample_ids, warning=True))
    return {FLAG_COLUMN: is_outside, **dict(zip(RATIO_COLUMNS, ratios.T, strict=True))}
