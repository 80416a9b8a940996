"""Check a `Dataset` for outcome leakage, technical confounding and outlying samples."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.core.chunking import iter_column_blocks
from hdselect.core.inputs import COMPETING_COLUMN
from hdselect.core.matrices import as_column_indexable
from hdselect.core.outcomes import Multiclass, Survival
from hdselect.data.checks import confounding
from hdselect.data.dataset import Dataset
from hdselect.data.frames import is_sparse
from hdselect.data.options import DatasetOptions
from hdselect.data.outcome import ParsedOutcome
from hdselect.errors import format_option
from hdselect.io.messages import DataMessage, format_list
from hdselect.stats.baselines import center_within_blocks

_NOTE_KINDS = ("near_copy_of_outcome", "technical", "far_samples")
_MIN_LEAKAGE_CORRELATION = 0.95
"""Absolute correlation with the outcome from which a feature is reported as possible leakage. Heuristic."""


def check_samples(dataset: Dataset) -> Dataset:
    """Return `dataset` with the confounding tests and their notes for its present rows, covariates and strata."""
    sample_info = dataset.build_sample_info()
    assays = {
        assay.prefix: (assay.values.matrix, transformer.preparation)
        for assay, transformer in zip(dataset.raw_assays, dataset.pipeline.assay_transformers, strict=False)
    }
    tests = []
    outlier_notes = []
    for source, prefix, feature_names, assay_type in dataset.sample_screens:
        features = dataset.X.iloc[:, np.flatnonzero(dataset.X.columns[: dataset.n_variables].isin(feature_names))]
        values = features.to_numpy(np.float64)
        raw_values, preparation = assays.get(prefix) or (_restore_raw_values(values, features.columns, dataset), None)
        z_scores = confounding.compute_z_scores(values, sample_info.strata)
        table_tests = confounding.check_raw_values(raw_values, preparation, assay_type, sample_info)
        if preparation is None or preparation.is_columnwise:
            table_tests += confounding.check_sample_level(z_scores, sample_info)
        tests += [test._replace(source=source) for test in table_tests]
        outlier_notes += confounding.detect_outlying_samples(z_scores, features.index, source, sample_info.strata)
    notes = [
        *(note for note in dataset.notes if note.kind not in _NOTE_KINDS),
        *_detect_outcome_leakage(dataset),
        *(note for test in tests for note in test.build_notes(dataset.outcome)),
        *outlier_notes,
    ]
    return replace(dataset, notes=notes, confounding_tests=tests)


def _restore_raw_values(values: Array, names: pd.Index, dataset: Dataset) -> Array:
    """Return `values`, the columns `names` of X, without indicator columns and with NaN in the imputed cells."""
    is_numeric = ~names.isin(dataset.pipeline.get_indicator_fill_values())
    values = values[:, is_numeric]
    if dataset.missing_mask:
        indices, is_missing = dataset.missing_mask.select_columns(names[is_numeric])
        values[:, indices] = np.where(is_missing.toarray(), np.nan, values[:, indices])
    return values


def get_numeric_outcomes(target: ParsedOutcome | Dataset, name: str, options: DatasetOptions) -> dict[str, Array]:
    """Return each numeric column of the outcome `name`, or an indicator per class."""
    if target.kind is Multiclass:
        return {f"{name}={label}": (target.y == label).to_numpy() for label in target.classes}
    frame = pd.DataFrame(target.y)
    if target.kind is Survival:
        names = {"time": name, "event": options.event, COMPETING_COLUMN: f"the competing event of {options.event}"}
        frame = frame.rename(columns=names)
    return {column: values.to_numpy() for column, values in frame.items()}


def _detect_outcome_leakage(dataset: Dataset) -> list[DataMessage]:
    """Return a warning on the predictors that are almost perfectly correlated with an outcome within any strata.

    Prepared assay features are exempt: they were measured, not derived from the outcome.
    """
    X = dataset.X
    strata = dataset.strata
    if is_sparse(X):
        return []
    prepared_names = [name for transformer in dataset.pipeline.assay_transformers for name in transformer.output_names]
    column_indices = np.flatnonzero(~X.columns[: dataset.n_variables].isin(prepared_names))
    scope = "" if strata is None else f" within each {strata.name}"

    def center_columns(values: Array) -> Array:
        if strata is None:
            return np.asarray(values - values.mean(axis=0, dtype=np.float64))
        return center_within_blocks(values.astype(np.float64), pd.factorize(strata)[0], np.ones(len(values)))

    outcomes = get_numeric_outcomes(dataset, dataset.outcome, dataset.source)
    targets = center_columns(np.column_stack(list(outcomes.values())).astype(np.float64))
    outcome_names = list(outcomes)
    descriptions = []
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        targets /= np.linalg.norm(targets, axis=0)
        for block_columns, block in iter_column_blocks(as_column_indexable(X), column_indices):
            centred = center_columns(block)
            correlations = centred.T @ targets / np.sqrt(np.einsum("ij,ij->j", centred, centred))[:, None]
            descriptions += [
                f"{X.columns[block_columns[column]]} (r = {correlations[column, target]:.3f} with "
                f"{outcome_names[target]})"
                for column, target in np.argwhere(np.abs(correlations) >= _MIN_LEAKAGE_CORRELATION)
            ]
    if not descriptions:
        return []
    text = (
        f"Nearly a copy of the outcome{scope}: {format_list(descriptions)}. "
        f"A predictor that was derived from the outcome hides all others; leave it out with {format_option('exclude')}."
    )
    return [DataMessage("near_copy_of_outcome", text, descriptions, warning=True)]
