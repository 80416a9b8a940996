"""Apply the `harmonize` option to a `Dataset`, and undo it for the steps that need the values of the files."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hdselect.data.checks.cohort_moments import CASE_MIX_ASSUMPTION, HARMONIZED, check_stratum_sizes
from hdselect.data.harmonization import MIN_COHORT_SIZE, Harmonization
from hdselect.errors import format_option, format_parameter_name
from hdselect.io.messages import DataMessage, format_count

if TYPE_CHECKING:  # Prediction must not import scikit-learn.
    from hdselect.data.dataset import Dataset

_NO_STRATA = "harmonize_without_strata"


def harmonize_dataset(dataset: Dataset) -> Dataset:
    """Return `dataset` with its measured predictors standardised within each stratum, if `harmonize` is set."""
    if not dataset.source.harmonize:
        return dataset
    if dataset.strata is None:
        text = (
            f"{format_parameter_name('harmonize')} changed no value: without {format_parameter_name('strata')} the "
            "samples are one cohort, which sets the training scale."
        )
        return dataset.with_notes(DataMessage(_NO_STRATA, text))
    column = str(dataset.strata.name)
    check_stratum_sizes(dataset.stratum_labels, column, "the data")
    unfitted = Harmonization([], np.empty((2, 0)), estimates_moments=True)
    dataset = dataset.refit_scaling(replace(dataset.pipeline, harmonization=unfitted, strata_column=column))
    assert dataset.pipeline.harmonization is not None
    feature_count = len(dataset.pipeline.harmonization.feature_names)
    text = (
        f"Standardised {format_count(feature_count, 'variable')} within each {column}, to the overall mean and the "
        f"pooled standard deviation; covariates, categories and integer codes kept their values. {CASE_MIX_ASSUMPTION} "
        f"New samples need a {column} of training, or {format_option('harmonize', True)} and at least "
        f"{MIN_COHORT_SIZE} samples of their own cohort."
    )
    return dataset.with_notes(DataMessage(HARMONIZED, text, [column]))


def restore_stratum_scales(dataset: Dataset) -> Dataset:
    """Return `dataset` as it was before `harmonize_dataset`."""
    if dataset.pipeline.harmonization is not None:
        dataset = dataset.refit_scaling(replace(dataset.pipeline, harmonization=None, strata_column=None))
    notes = [note for note in dataset.notes if note.kind not in (HARMONIZED, _NO_STRATA)]
    return dataset if len(notes) == len(dataset.notes) else replace(dataset, notes=notes)


def fit_training_moments(dataset: Dataset, X: pd.DataFrame) -> Harmonization:
    """Return what a saved model needs to standardise the columns `X` of `dataset` in a new cohort."""
    harmonization = dataset.pipeline.harmonization
    if harmonization is not None:
        return replace(harmonization.select_features(X.columns), estimates_moments=False)
    # Matched sets are no cohorts: the spread within them is not the spread of a new cohort.
    strata = np.full(len(X), "") if dataset.design.is_matched else dataset.stratum_labels
    excluded = [*dataset.covariates, *dataset.pipeline.get_indicator_fill_values()]
    fitted = Harmonization.fit([X], dataset.missing_mask, strata, excluded)
    return Harmonization(fitted.feature_names, fitted.moments)
