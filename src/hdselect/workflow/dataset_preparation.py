"""The data set of an analysis: loaded once, with the estimator's covariates, its sites and notes on outliers."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.utils import get_tags

from hdselect import registry
from hdselect.core import inputs
from hdselect.core.outcomes import Multiclass
from hdselect.core.selector import Selector
from hdselect.data.checks.batches import check_batches
from hdselect.data.checks.consistency import recount_outcome_notes, validate_dataset
from hdselect.data.checks.sample_checks import check_samples
from hdselect.data.dataset import Dataset
from hdselect.data.encoding import get_source_columns
from hdselect.data.extra_covariates import add_covariates, find_categorical_covariates
from hdselect.data.inference.column_types import format_value_counts
from hdselect.data.loader import load_dataset
from hdselect.data.options import DatasetOptions
from hdselect.data.outlier_notes import OUTLIER_NOTE_KINDS, build_outlier_notes
from hdselect.data.strata import (
    add_strata,
    extract_covariate,
    is_nested,
    resolve_strata,
)
from hdselect.data.stratum_harmonization import harmonize_dataset
from hdselect.data.treatment import check_no_replicates_across_arms, find_treatment, resolve_treatment
from hdselect.errors import InputError, format_option, format_parameter_name

type DataInput = Dataset | DatasetOptions

# The fewest sites that `hold_out` takes, so that every training set has more than one.
_MIN_SITE_COUNT = 3


def prepare_dataset(data: DataInput, estimator: Selector, hold_out: str | None) -> Dataset:
    """Return the data set that `estimator` is fitted to. Raise `InputError` if it does not support these data."""
    dataset = resolve_dataset(data, estimator, hold_out)
    check_supported(dataset, registry.get_method_spec(estimator))
    if not get_tags(estimator).input_tags.sparse:
        dataset = dataset.to_dense()
    if getattr(estimator, "keep_wild", False):
        dataset = replace(dataset, source=replace(dataset.source, keep_wild=True))
    return add_outlier_notes(dataset)


def resolve_dataset(
    data: DataInput,
    estimator: Selector | None,
    hold_out: str | None,
    cohort_column: str | None = None,
    *,
    keeps_covariates: bool = False,
) -> Dataset:
    """Return `data` with the covariates of `estimator`, the covariate `cohort_column`, and the sites of `hold_out`.

    The sites become strata and so, unless `keeps_covariates`, do covariates that name a site or a pair. Files are read
    only if `data` is not a `Dataset` yet, and then once. Column indices in `estimator.categories` are replaced by
    names, in place.
    """
    dataset = None
    if isinstance(data, Dataset):
        dataset = validate_dataset(data)
        options = _resolve_estimator_columns(estimator, data, data.source)
    elif getattr(estimator, "covariates", None) is not None:
        dataset = load_dataset(data)
        options = _resolve_estimator_columns(estimator, dataset, data)
    else:
        options = data
    if cohort_column:
        options = options.with_categorical_covariate(cohort_column)
    # As a covariate, the site column is no predictor and has no missing values.
    extended = options.with_categorical_covariate(hold_out) if hold_out else options
    dataset = load_dataset(extended) if dataset is None else recount_outcome_notes(add_covariates(dataset, extended))
    # `spls --by` ranks within each cohort, and reads the cohorts from their indicator columns.
    cohort_columns = find_categorical_covariates(dataset, [cohort_column]) if cohort_column else []
    if hold_out:
        dataset = replace(_extract_sites(dataset, hold_out, cohort_columns), source=options)
    kept_covariates = get_source_columns(dataset.covariates, dataset.encoding) if keeps_covariates else cohort_columns
    if treatment := find_treatment(dataset):  # The arms are no strata, even in a column named "cohort".
        kept_covariates = [*kept_covariates, treatment.column]
    dataset = resolve_strata(resolve_treatment(dataset), kept_covariates)
    check_no_replicates_across_arms(dataset)
    if dataset.strata is not None:
        dataset = check_samples(dataset)
    return harmonize_dataset(check_batches(dataset))


def with_strata(data: DataInput, column: str) -> DataInput:
    """Return `data` with the strata of `column`, as if `read` had been given it. A `Dataset` keeps its own too."""
    if isinstance(data, DatasetOptions):
        return replace(data, strata=column)
    dataset = add_covariates(validate_dataset(data), data.source.with_categorical_covariate(column))
    matches = find_categorical_covariates(dataset, [column])
    if len(matches) != 1:
        raise InputError(f"{format_parameter_name('strata')} needs one column with several values; {column} is not.")
    return replace(add_strata(*extract_covariate(dataset, matches[0])), source=replace(data.source, strata=column))


def with_treatment(data: DataInput, column: str) -> DataInput:
    """Return `data` with the arms of `column`, as if `read` had been given it."""
    if isinstance(data, DatasetOptions):
        return replace(data, treatment=column)
    dataset = add_covariates(validate_dataset(data), data.source.with_categorical_covariate(column))
    return replace(dataset, source=replace(data.source, treatment=column))


def check_supported(dataset: Dataset, spec: registry.MethodSpec) -> None:
    """Raise `InputError` if the method `spec` does not support `dataset`, and name a method that does."""
    unsupported = spec.describe_unsupported_input(dataset.kind, dataset.fit_arguments)
    if not unsupported:
        return
    alternatives = [
        other.invocation
        for other in registry.METHODS.values()
        if other.invocation and not other.describe_unsupported_input(dataset.kind, dataset.fit_arguments)
    ]
    remedies = [f"{name} can" for name in alternatives[:1]]
    if dataset.kind is Multiclass:
        remedies.append(f"{format_option('positive', 'VALUE')} sets one class against the rest")
    message = f"{spec.invocation} cannot take {unsupported}"
    message += f"; {', or '.join(remedies)}." if remedies else "."
    if dataset.classes and unsupported == dataset.kind.description:
        message += f" {dataset.outcome} holds {format_value_counts(dataset.y)}."
    raise InputError(message)


def add_outlier_notes(dataset: Dataset) -> Dataset:
    """Return `dataset` with notes on the values that its fits winsorise, in place of those of an earlier analysis."""
    notes = [note for note in dataset.notes if note.kind not in OUTLIER_NOTE_KINDS]
    return replace(dataset, notes=[*notes, *build_outlier_notes(dataset)])


def _resolve_estimator_columns(estimator: Selector | None, dataset: Dataset, options: DatasetOptions) -> DatasetOptions:
    """Name the estimator's categories, and return `options` with its covariates. Indices refer to `dataset.X`."""
    if estimator is None:
        return options
    columns = dataset.X.columns
    _name_categories(estimator, columns)
    covariates = getattr(estimator, "covariates", None)
    if covariates is None:
        return options
    names = [
        name if isinstance(name, str) else columns[inputs.resolve_covariate_indices(name, len(columns), None)[0]]
        for name in np.ravel(np.array(covariates, dtype=object))
    ]
    new_names = [name for name in names if name not in dataset.covariates]
    return replace(options, covariates=[*options.covariates, *new_names]) if new_names else options


def _name_categories(estimator: Selector, columns: pd.Index) -> None:
    """Replace column indices in `estimator.categories` by names, because the indices differ between folds."""
    categories = getattr(estimator, "categories", None)
    if categories is not None:
        indices = inputs.resolve_category_indices(categories, len(columns), columns.to_numpy())
        estimator.set_params(categories=[columns[category].tolist() for category in indices])


def _extract_sites(dataset: Dataset, hold_out: str, kept_columns: Collection[str]) -> Dataset:
    """Make the covariate `hold_out` the sites and strata. It is dropped from X unless it is among `kept_columns`."""
    matches = find_categorical_covariates(dataset, [hold_out])
    if len(matches) != 1 or len(dataset.encoding[matches[0]].levels) < _MIN_SITE_COUNT:
        raise InputError(
            f"{format_parameter_name('hold_out')} needs a column with at least {_MIN_SITE_COUNT} sites; {hold_out} is "
            "not one."
        )
    [column] = matches
    remaining, sites = extract_covariate(dataset, column)
    dataset = replace(add_strata(dataset if column in kept_columns else remaining, sites), sites=sites)
    if dataset.groups is not None and not is_nested(dataset.groups, sites.to_numpy()):
        raise InputError(f"Some groups have samples in more than one {column}, so those cannot be held out in turn.")
    return dataset
