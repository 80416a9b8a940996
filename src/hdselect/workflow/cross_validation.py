"""The outer cross-validation, which repeats the preparation and the whole selection in each fold."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.baselines.reference_models import CovariatesAlone, Ridge
from hdselect.core import inputs
from hdselect.core.cache import disable_cache
from hdselect.core.folds import (
    Fold,
    FoldPredictions,
    assign_folds,
    create_splitter,
    get_fold_ids,
    name_fold_in_errors,
    resolve_folds,
)
from hdselect.core.selector import Selector
from hdselect.core.threads import ProgressCallback
from hdselect.data.competing_hazard import has_competing_events
from hdselect.data.dataset import Dataset
from hdselect.errors import InputError, format_parameter_name
from hdselect.registry import clone_with_params
from hdselect.results.cross_validation import COMPETING_MODEL, CrossValidationResult
from hdselect.results.scores import COVARIATE_MODEL, RIDGE_MODEL
from hdselect.workflow.competing_selection import select_competing_hazard
from hdselect.workflow.context import RunContext

type RowFilter = Callable[[Dataset], Array]
"""Returns the mask of the rows of a training set to fit on."""

# The resolution of the progress within one fold.
_PROGRESS_STEPS_PER_FOLD = 1000
_REFERENCE_LABELS = {RIDGE_MODEL: "the ridge reference model", COVARIATE_MODEL: "the covariate-only reference model"}


class FoldData(NamedTuple):
    """One fold, imputed and prepared from its training samples alone."""

    training: Dataset
    X_test: pd.DataFrame
    fold: Fold
    progress: ProgressCallback

    def compute_predictions(self, model: Selector) -> FoldPredictions:
        """Return the linear predictor of the fitted `model` for the training rows and for the held-out rows."""
        predict = model.decision_function if self.training.kind.has_classes else model.predict
        train = self.fold.get_training_rows(self.training.n_samples + len(self.X_test))
        return FoldPredictions(
            train, self.fold.test, self.training.compute_linear_predictor(model), predict(self.X_test)
        )


def check_fold_count(dataset: Dataset, n_folds: int) -> None:
    """Raise `InputError` unless `dataset` has enough groups, class members or events for `n_folds` folds."""
    fit_data = dataset.fit_data
    limits = [(fit_data.n_clusters, fit_data.cluster_noun), dataset.target.get_limiting_count()]
    max_folds, noun = min(limits, key=lambda limit: limit[0])
    if not 2 <= inputs.check_count("cv", n_folds, minimum=0) <= max_folds:
        raise InputError(
            f"{format_parameter_name('cv')} must be 0, or from 2 to {max_folds} (the number of {noun}); got {n_folds}."
        )


def resolve_custom_folds(cv: Any, dataset: Dataset) -> list[Fold]:
    """Return the folds of "loo", labels, a splitter or (train, test) pairs. Each row must be held out exactly once."""
    inputs.check_index_order(dataset.X, cv=cv)
    folds = resolve_folds(cv, dataset.fit_data)
    get_fold_ids(folds, dataset.n_samples)  # Raises unless the test sets partition the rows.
    return folds


def assign_fold_labels(
    dataset: Dataset, n_folds: int, seed: int, custom_folds: Sequence[Fold] | None = None
) -> pd.Series:
    """Return each sample's fold: its site, or a number from 1. Random folds keep clusters whole."""
    folds = custom_folds
    if folds is None:
        if dataset.sites is not None:
            return dataset.sites
        check_fold_count(dataset, n_folds)
        if not dataset.design.is_independent:
            return pd.Series(assign_folds(dataset.fit_data, n_folds, np.random.default_rng(seed)) + 1, dataset.X.index)
        splitter = create_splitter(n_folds, seed, stratified=dataset.kind.is_stratified, grouped=False)
        # scikit-learn warns of a stratum with fewer members than folds, but a fold needs no censored time of its own.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            folds = resolve_folds(splitter, dataset.fit_data)
    return pd.Series(get_fold_ids(folds, dataset.n_samples) + 1, dataset.X.index)


def run_folds[Value](
    evaluate_fold: Callable[[FoldData], Value],
    dataset: Dataset,
    fold_labels: pd.Series,
    context: RunContext,
    row_filter: RowFilter | None = None,
    *,
    label: str = "Cross-validating",
    has_references: bool = True,
) -> tuple[list[Value], dict[str, list[FoldPredictions]]]:
    """Return the value of `evaluate_fold` for each fold, and the reference models' predictions on the same folds.

    `row_filter` restricts each training set; every held-out sample is scored regardless. A reference model that fails
    in any fold is left out. The risk scores of any competing events are added under `COMPETING_MODEL`. Without
    `has_references`, neither is fitted. `label` names the stage for the listener.
    """
    folds = context.custom_folds or resolve_folds(fold_labels.to_numpy(), dataset.fit_data)
    references = _create_reference_estimators(dataset) if has_references else {}
    reference_predictions: dict[str, list[FoldPredictions]] = {name: [] for name in references}
    competing_predictions = []
    values = []
    # No two fits test the same training set, so the cache would only hash X in every fold.
    with disable_cache(), context.listener.track_stage(label) as progress:
        for index, fold in enumerate(folds):
            fold_progress = partial(_report_fold_progress, progress, index, len(folds))
            site_column = fold_labels.name
            fold_name = f"{site_column} {fold_labels.iloc[fold.test[0]]}" if site_column else f"fold {index + 1}"
            with name_fold_in_errors(fold_name, len(folds)):
                fold_data = _prepare_fold(dataset, fold, row_filter, fold_progress)
                values.append(evaluate_fold(fold_data))
                if has_references and has_competing_events(dataset):
                    competing_predictions.append(_predict_competing_risks(fold_data, context))
            for name in list(reference_predictions):
                predictions = context.run_optional(
                    f"Cross-validation of {_REFERENCE_LABELS[name]}",
                    partial(_predict_with_reference, references[name], fold_data, context),
                )
                if predictions is None:
                    del reference_predictions[name]
                else:
                    reference_predictions[name].append(predictions)
            del fold_data  # Otherwise two folds' copies of X would be in memory at once.
            fold_progress(1, 1)
    if competing_predictions:
        reference_predictions[COMPETING_MODEL] = competing_predictions
    return values, reference_predictions


def cross_validate_estimator(
    estimator: Selector,
    dataset: Dataset,
    fold_labels: pd.Series,
    context: RunContext,
    row_filter: RowFilter | None = None,
) -> CrossValidationResult:
    """Fit a copy of `estimator` without each fold in turn, and score its predictions for that fold."""
    estimator = clone_with_params(estimator, checkpoint=None)

    def evaluate_fold(fold_data: FoldData) -> tuple[FoldPredictions, pd.Series, int]:
        training = fold_data.training
        model = context.fit_estimator(estimator, training, fold_data.progress)
        is_nonzero = np.atleast_2d(model.coef_)[:, training.fit_data.candidate_indices].any(axis=0)
        is_selected = pd.Series(model.selected_, training.X.columns)
        return fold_data.compute_predictions(model), is_selected, int(is_nonzero.sum())

    values, reference_predictions = run_folds(evaluate_fold, dataset, fold_labels, context, row_filter)
    predictions, fold_selections, nonzero_counts = zip(*values, strict=True)
    selections = pd.concat(fold_selections, axis=1).eq(True)  # A variable that a fold's preparation dropped is NaN.
    return CrossValidationResult.from_folds(
        dataset, fold_labels, predictions, reference_predictions, selections, nonzero_counts
    )


def fit_reference_models(dataset: Dataset, context: RunContext, *, include_ridge: bool) -> dict[str, Selector]:
    """Fit to all samples the models with which `validate` compares the main one, leaving out any that fails."""
    models = {}
    for name, estimator in _create_reference_estimators(dataset).items():
        if include_ridge or name != RIDGE_MODEL:
            step = partial(context.fit_estimator, estimator, dataset)
            model = context.run_optional(f"The fit of {_REFERENCE_LABELS[name]}", step)
            if model is not None:
                models[name] = model
    return models


def _create_reference_estimators(dataset: Dataset) -> dict[str, Selector]:
    estimators: dict[str, Selector] = {RIDGE_MODEL: Ridge()}
    if dataset.covariates:
        estimators[COVARIATE_MODEL] = CovariatesAlone()
    return estimators


def _prepare_fold(dataset: Dataset, fold: Fold, row_filter: RowFilter | None, progress: ProgressCallback) -> FoldData:
    """Split `dataset` for `fold`. Raise `InputError` if the training rows lack a class."""
    train = fold.get_training_rows(dataset.n_samples)
    if row_filter is not None:
        train = train[row_filter(dataset.take(train))]
    training, X_test = dataset.split(train, fold.test)
    if training.classes and training.y.nunique() < len(dataset.classes):
        raise InputError("One class is absent from the other samples.")
    return FoldData(training, X_test, Fold(fold.test, train), progress)


def _report_fold_progress(progress: ProgressCallback, fold_index: int, n_folds: int, done: int, total: int) -> None:
    """Report `done` of `total` steps within one fold to `progress`, as a part of all folds."""
    progress(int((fold_index + done / total) * _PROGRESS_STEPS_PER_FOLD), n_folds * _PROGRESS_STEPS_PER_FOLD)


def _predict_competing_risks(fold_data: FoldData, context: RunContext) -> FoldPredictions:
    hazard = select_competing_hazard(fold_data.training, context)
    train_scores, test_scores = (
        X[hazard.variables].to_numpy(np.float64) @ hazard.coef + hazard.intercept
        for X in (fold_data.training.winsorized.X, fold_data.X_test)
    )
    train = fold_data.fold.get_training_rows(len(train_scores) + len(test_scores))
    return FoldPredictions(train, fold_data.fold.test, train_scores, test_scores)


def _predict_with_reference(estimator: Selector, fold_data: FoldData, context: RunContext) -> FoldPredictions:
    return fold_data.compute_predictions(context.fit_estimator(estimator, fold_data.training))
