"""The fits of `hdselect spls`. Throughout, `estimator` is the `AllPossibleSPLS` whose grid all of them share."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from hdselect.core.folds import create_splitter, get_min_training_size, resolve_unit_folds
from hdselect.core.outcomes import Multiclass, MultiOutput
from hdselect.data.dataset import Dataset
from hdselect.errors import InputError, format_parameter_name
from hdselect.methods.spls.all_possible import AllPossibleSPLS
from hdselect.methods.spls.classifier import SPLSClassifier
from hdselect.methods.spls.cv import SPLSCV, choose_default_cv
from hdselect.registry import clone_with_params
from hdselect.results.spls import BootstrapIntervals, TunedModel, build_ranking_table
from hdselect.workflow.context import RunContext

# The default number of folds that tune SPLS-DA: the conventional count.
_DEFAULT_CLASSIFIER_FOLDS = 5


def fit_ranking(estimator: AllPossibleSPLS, dataset: Dataset, context: RunContext) -> AllPossibleSPLS:
    return context.fit_stage(estimator, dataset, "Ranking")


def fit_tuned_model(
    estimator: AllPossibleSPLS, folds: str | int | None, dataset: Dataset, context: RunContext
) -> TunedModel:
    """Tune traditional SPLS, or SPLS-DA for more than two classes, by `folds`: a count, "loo" or the default."""
    max_components = estimator.max_components
    model: TunedModel
    if dataset.kind is Multiclass:
        model = SPLSClassifier(cv=folds or _DEFAULT_CLASSIFIER_FOLDS)
    else:
        model = SPLSCV(cv=_create_tuning_cv(estimator, folds, dataset, context.config.seed), scale_y=True)
        if max_components is not None and dataset.kind is not MultiOutput:
            # A number of components that suits all samples may be too large for a training set.
            n_units = dataset.fit_data.units.X.shape[0]
            n_train = get_min_training_size(resolve_unit_folds(model.cv, dataset.fit_data), n_units)
            max_components = max(1, min(max_components, n_train - 1 - len(dataset.covariates)))
    model.set_params(max_components=max_components, etas=estimator.etas, scale_x=estimator.scale_x)
    return context.fit_stage(model, dataset, "Tuning")


def _create_tuning_cv(estimator: AllPossibleSPLS, folds: str | int | None, dataset: Dataset, seed: int) -> Any:
    """Return the `cv` parameter of `SPLSCV`: "loo" or a splitter."""
    units = dataset.fit_data.units
    n_clusters = units.n_clusters
    has_fast_loo = estimator.scale_x and dataset.kind is not MultiOutput and units.design.blocks is None
    folds = folds or choose_default_cv(units.X.shape[0], dataset.n_variables, n_clusters, has_fast_loo)
    if isinstance(folds, str):
        return folds
    if folds > n_clusters:
        raise InputError(
            f"{format_parameter_name('folds')} must be at most {n_clusters}, the number of "
            f"{dataset.fit_data.cluster_noun}; got {folds}."
        )
    return create_splitter(folds, seed, stratified=False, grouped=dataset.fit_data.design.clusters is not None)


def fit_cohort_rankings(
    estimator: AllPossibleSPLS, folds: str | int | None, cohorts: Mapping[str, Dataset], context: RunContext
) -> dict[str, pd.DataFrame]:
    """Return the paper's table for each cohort. Percentages compare only on one grid, so all use the smallest."""
    rankings = {}
    tuned_models = {}
    for cohort, dataset in cohorts.items():
        try:
            rankings[cohort] = fit_ranking(estimator, dataset, context)
            tuned_models[cohort] = fit_tuned_model(estimator, folds, dataset, context)
        except InputError as error:
            raise InputError(f"In the cohort {cohort}: {error}") from None
    max_components = min(len(ranking.components_) for ranking in rankings.values())
    tables = {}
    for cohort, dataset in cohorts.items():
        ranking = rankings[cohort]
        if len(ranking.components_) > max_components:
            ranking = fit_ranking(clone_with_params(estimator, max_components=max_components), dataset, context)
        tables[cohort] = build_ranking_table(ranking, tuned_models[cohort], dataset)
    return tables


def run_seed_experiment(model: TunedModel, dataset: Dataset, n_seeds: int, context: RunContext) -> pd.DataFrame:
    """Repeat the tuning of `model` with `n_seeds` seeds, and return how often each pair of K and eta wins."""
    data = dataset.winsorized
    with context.listener.track_stage("Seed experiment") as progress:
        return clone_with_params(model, progress=progress).seed_experiment(
            data.X, data.y, n_seeds=n_seeds, groups=data.groups, strata=data.strata, random_state=context.config.seed
        )


def run_bootstrap(model: TunedModel, dataset: Dataset, n_resamples: int, context: RunContext) -> BootstrapIntervals:
    """Return percentile intervals of the coefficients of the fitted `model`."""
    data = dataset.winsorized
    table = model.bootstrap(
        data.X, data.y, resamples=n_resamples, groups=data.groups, strata=data.strata, random_state=context.config.seed
    )
    return BootstrapIntervals(table, n_resamples)
