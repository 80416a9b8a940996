"""The data of `hdselect spls`: transformed, screened for influential samples, and split into cohorts."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from hdselect import diagnostics
from hdselect.arrays import Array
from hdselect.core.outcomes import Continuous
from hdselect.data.dataset import Dataset, decode_categories
from hdselect.data.stratum_harmonization import harmonize_dataset, restore_stratum_scales
from hdselect.workflow.dataset_preparation import add_outlier_notes
from hdselect.workflow.spls import steps
from hdselect.workflow.spls.options import SPLSOptions

# The cohort table describes the variables only if there are at most this many. It bounds the table's length.
_MAX_DESCRIBED_VARIABLES = 100


@dataclass(frozen=True, eq=False)
class PreparedData:
    """The data set to fit, and its earlier states that later steps need."""

    dataset: Dataset
    unscreened: Dataset
    """Transformed, but with all samples. Cross-validation scores every one of them."""
    untransformed: Dataset
    """The samples of `dataset` in the units of the files, for the cohort table."""
    cohort_column: str | None
    cohort_labels: Array | None
    """The cohort of each sample of `dataset`."""
    flagged_samples: pd.DataFrame | None
    """The result of the influence screen, which takes only a continuous outcome."""
    variable_labels: pd.Series | None


def prepare_spls_data(dataset: Dataset, options: SPLSOptions) -> PreparedData:
    """Apply to `dataset` the paper's steps that `options` requests."""
    variable_labels = None
    if options.labels is not None:
        variable_labels, notes = steps.read_variable_labels(Path(options.labels), dataset.source.files, dataset)
        dataset = dataset.with_notes(*notes)
    cohort_column = steps.find_cohort_column(dataset, options.by) if options.by else None

    dataset = untransformed = restore_stratum_scales(dataset)  # Logarithms precede any standardisation.
    if options.rank_covariates:
        dataset = replace(dataset, covariates=_get_cohort_indicators(dataset, cohort_column))
    if options.log_columns:
        dataset = steps.apply_log_transform(dataset, options.log_columns)
    dataset = harmonize_dataset(dataset)
    if options.ceiling is not None:
        dataset = steps.reflect_outcome(dataset, options.ceiling)

    unscreened = dataset
    flagged_samples = None
    if dataset.kind is Continuous:
        cohort_labels = _get_cohort_labels(dataset, cohort_column)
        flagged_samples = steps.flag_influential_samples(dataset, cohort_labels, options.influence)
        if options.drop_influential:
            is_retained = _get_unflagged_mask(dataset, flagged_samples)
            dataset = steps.remove_influential_samples(dataset, is_retained)
            untransformed = untransformed.take(is_retained)
    return PreparedData(
        dataset=add_outlier_notes(dataset),
        unscreened=unscreened,
        untransformed=untransformed,
        cohort_column=cohort_column,
        cohort_labels=_get_cohort_labels(dataset, cohort_column),
        flagged_samples=flagged_samples,
        variable_labels=variable_labels,
    )


def screen_samples(dataset: Dataset, cohort_column: str | None, threshold: float) -> Array:
    """Return the mask of the samples of `dataset` whose studentised residuals are all within `threshold`."""
    flagged = steps.flag_influential_samples(dataset, _get_cohort_labels(dataset, cohort_column), threshold)
    return _get_unflagged_mask(dataset, flagged)


def _get_unflagged_mask(dataset: Dataset, flagged: pd.DataFrame) -> Array:
    return ~np.isin(np.arange(dataset.n_samples), flagged["row"])


def split_cohorts(data: PreparedData) -> dict[str, Dataset]:
    """Return each cohort's data set, without the cohort indicators. It is empty if there is no cohort column."""
    if data.cohort_labels is None:
        return {}
    dataset = data.dataset
    indicators = _get_cohort_indicators(dataset, data.cohort_column)
    covariates = [name for name in dataset.covariates if name not in indicators]
    dataset = replace(dataset, X=dataset.X.drop(columns=indicators), covariates=covariates)
    return {cohort: dataset.take(data.cohort_labels == cohort) for cohort in np.unique(data.cohort_labels)}


def build_cohort_table(data: PreparedData) -> pd.DataFrame:
    """Compare the cohorts in the outcome, the covariates and, if they are few, the variables, all untransformed."""
    dataset = data.untransformed
    variables = dataset.X.columns[: dataset.n_variables] if dataset.n_variables <= _MAX_DESCRIBED_VARIABLES else []
    table = decode_categories(dataset, [*dataset.covariates, *variables]).drop(columns=data.cohort_column)
    outcome = dataset.y.map(dict(enumerate(dataset.classes))) if dataset.classes else dataset.y
    table.insert(0, dataset.outcome, outcome.to_numpy(), allow_duplicates=True)
    return diagnostics.cohort_table(table, data.cohort_labels)


def _get_cohort_indicators(dataset: Dataset, cohort_column: str | None) -> list[str]:
    return dataset.encoding[cohort_column].get_feature_names(cohort_column) if cohort_column else []


def _get_cohort_labels(dataset: Dataset, cohort_column: str | None) -> Array | None:
    return steps.get_cohort_labels(dataset, cohort_column) if cohort_column else None
