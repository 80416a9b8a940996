"""Validate a `Dataset` that the caller may have edited with `dataclasses.replace`."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.core.outcomes import Binary, Survival
from hdselect.data.dataset import Dataset
from hdselect.data.frames import split_by_dtype
from hdselect.data.outcome import build_binary_note
from hdselect.data.pipeline import FeatureBatch
from hdselect.data.stratum_harmonization import restore_stratum_scales
from hdselect.data.survival import format_event_counts
from hdselect.errors import InputError
from hdselect.io.messages import DataMessage, format_list

_USE_TAKE = "To select or reorder samples, use Dataset.take(rows), which keeps all fields aligned."
_TOLERANCE = 1e-5  # X may be stored in single precision.


def validate_dataset(dataset: Dataset) -> Dataset:
    """Return `dataset` with its other fields aligned to X. Raise InputError where that would require a guess.

    Any standardisation is undone, since the samples and strata of the analysis decide it.
    """
    dataset = _align_rows(dataset)
    _check_imputed_values(dataset)
    dataset = restore_stratum_scales(dataset)
    _check_prepared_values(dataset)
    return dataset.drop_columns([])


def recount_outcome_notes(dataset: Dataset) -> Dataset:
    """Return `dataset` with the class sizes and event counts in its notes updated to its current rows."""

    def recount_note(note: DataMessage) -> DataMessage:
        if note.kind == "binary_outcome" and dataset.kind is Binary:
            return build_binary_note(dataset.outcome, dataset.classes, dataset.y.to_numpy() == 1)
        if note.kind == "event" and dataset.kind is Survival:
            counts = format_event_counts(dataset.y)
            return replace(note, text=f"{note.text.rpartition(': ')[0]}: {counts}")
        return note

    return replace(dataset, notes=list(map(recount_note, dataset.notes)))


def _align_rows(dataset: Dataset) -> Dataset:
    """Return `dataset` with y and `sample_metadata` indexed like X. Raise `InputError` if the rows may not match."""
    index = dataset.X.index
    metadata = dataset.sample_metadata
    y = dataset.y
    unlabelled = {
        "groups": dataset.groups,
        "strata": dataset.strata,
        "weights": dataset.weights,
        "missing_mask": dataset.missing_mask.is_missing if dataset.missing_mask else None,
        "raw_assays": dataset.raw_assays[0].values.matrix if dataset.raw_assays else None,
    }
    row_counts = {name: np.size(values, 0) for name, values in unlabelled.items() if values is not None}
    for name, row_count in {"y": len(y), **row_counts}.items():
        if row_count != len(index):
            raise InputError(f"Dataset.X has {len(index):,} rows, but Dataset.{name} has {row_count:,}. {_USE_TAKE}")
    if not metadata.index.equals(index):
        if not metadata.index.is_unique or not index.isin(metadata.index).all():
            raise InputError(f"The index of Dataset.X does not match that of Dataset.sample_metadata. {_USE_TAKE}")
        if row_counts and len(metadata) == len(index):
            raise InputError(
                f"The rows of Dataset.X were reordered, so {format_list(list(row_counts))} may not match them. "
                f"{_USE_TAKE}"
            )
        metadata = metadata.loc[index]
    if not isinstance(y, pd.Series | pd.DataFrame):
        if np.ndim(y) != 1 or np.asarray(y).dtype.names:
            raise InputError("Dataset.y must be a DataFrame for a survival outcome or for several outcomes.")
        y = pd.Series(y, name=dataset.outcome)
    if not y.index.equals(index) and not y.index.equals(pd.RangeIndex(len(y))):
        raise InputError(
            "Dataset.X and Dataset.y have different indexes. Pass y.loc[X.index] to pair the rows by label, or "
            "y.set_axis(X.index) to pair them by position, as for a permuted outcome."
        )
    return replace(dataset, y=y.set_axis(index), sample_metadata=metadata, sites=None)


def _check_prepared_values(dataset: Dataset) -> None:
    """Raise `InputError` for an edited assay feature: each fold is prepared from `raw_assays`, which would undo it."""
    for assay, transformer in zip(dataset.raw_assays, dataset.pipeline.assay_transformers, strict=False):
        if covariates := sorted(set(dataset.covariates).intersection(transformer.output_names)):
            raise InputError(
                f"Dataset.covariates lists the prepared variable {covariates[0]}. Name it in the estimator's "
                "covariates, or in those of hdselect.read."
            )
        batch = FeatureBatch(dataset.X.index, [], raw_assays=[assay], variables=dataset.X.columns)
        expected = replace(dataset.pipeline, assay_transformers=[transformer]).transform(batch).to_frame()
        actual = dataset.X[expected.columns].to_numpy(np.float64)
        is_equal = np.isclose(actual, expected.to_numpy(), rtol=_TOLERANCE, atol=_TOLERANCE * np.ptp(actual, axis=0))
        if edited := expected.columns[~is_equal.all(axis=0)].tolist():
            raise InputError(
                f"Dataset.X no longer matches Dataset.raw_assays in {format_list(edited, 3)}, and each fold is "
                "prepared from those. Edit the table before hdselect.read, or set raw_assays=() to use X as it is."
            )


def _check_imputed_values(dataset: Dataset) -> None:
    """Raise `InputError` for an edited cell of `missing_mask`: each fold imputes it again, which would undo it."""
    if dataset.missing_mask is None:
        return

    def detect_distinct_fills(values: Array, is_observed: Array) -> Array:
        imputed = np.where(is_observed, np.nan, values)
        return np.asarray(np.fmax.reduce(imputed) > np.fmin.reduce(imputed))

    for frame in split_by_dtype(dataset.X):
        is_edited = dataset.missing_mask.reduce_observed(frame, detect_distinct_fills)
        if edited := [name for name in is_edited if is_edited[name]]:
            raise InputError(
                f"Dataset.X no longer matches Dataset.missing_mask in {format_list(edited, 3)}, and each fold imputes "
                "those cells again. Edit the table before hdselect.read, or set missing_mask=None to use X as it is."
            )
