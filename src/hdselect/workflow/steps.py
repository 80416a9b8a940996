"""The steps that the workflows share, in the order in which they call them."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hdselect import registry
from hdselect.core import inputs
from hdselect.core.cache import enable_cache
from hdselect.core.fingerprint import compute_fingerprint
from hdselect.core.influence import find_influential_samples
from hdselect.core.outcomes import Survival
from hdselect.core.selector import Selector
from hdselect.data.competing_hazard import has_competing_events
from hdselect.data.dataset import Dataset
from hdselect.data.gene_sets import load_gene_sets
from hdselect.methods.marginal.estimator import Marginal
from hdselect.methods.marginal.set_tests import MIN_SET_SIZE
from hdselect.results.analysis import AnalysisResult, MethodResult, RunConfig
from hdselect.results.associations import Associations
from hdselect.results.cross_validation import DEFAULT_FOLD_COUNT, CrossValidationResult, find_unstable_selection
from hdselect.results.influence import InfluentialSamples
from hdselect.results.regions import find_regions
from hdselect.stats.sums import MAX_SUM_CANDIDATES, find_exact_sums
from hdselect.workflow import cross_validation
from hdselect.workflow.competing_selection import select_competing_hazard
from hdselect.workflow.context import CommonOptions, RunContext
from hdselect.workflow.gene_sets import run_gene_set_step
from hdselect.workflow.labelled_variables import resolve_labelled_variables
from hdselect.workflow.listener import ProgressListener
from hdselect.workflow.result import Result, create_output_directory

# Parameters that the data set or the run determines, or that do not change the result.
_UNRECORDED_PARAMETERS = {
    "logistic",
    "covariates",
    "categories",
    "keep_wild",
    "random_state",
    "n_jobs",
    "progress",
    "backend",
    "spark",
}


def get_command(estimator: Selector) -> str:
    """Return the command under which run.json records an analysis by `estimator`."""
    return registry.get_method_spec(estimator).command or "analyse"


def get_estimator_settings(estimator: Selector) -> dict[str, Any]:
    """Return the parameters of `estimator` that determine the result, after its label if it has no command."""
    names = [name for name in signature(type(estimator)).parameters if name not in _UNRECORDED_PARAMETERS]
    settings = {name: getattr(estimator, name) for name in names}
    spec = registry.get_method_spec(estimator)
    return settings if spec.command else {"method": spec.label, **settings}


def get_alpha(estimator: Selector | None) -> float:
    """Return the level of the shared tests: the `alpha` of `estimator`, or else the default of `Marginal`."""
    return getattr(estimator, "alpha", None) or Marginal().alpha


@contextmanager
def start_run(
    command: str, settings: Mapping[str, Any], dataset: Dataset, estimator: Selector | None, options: CommonOptions
) -> Iterator[RunContext]:
    """Check the folds and any gene sets, lock any output directory, and yield the context of the run.

    `settings` are the method's entries in run.json. `estimator` supplies the defaults of the seed and of the thread
    count. Fits to all samples within the context share their signal test.
    """
    settings = dict(settings)
    cv = options.cv
    custom_folds = None
    if options.custom_cv is not None:
        custom_folds = cross_validation.resolve_custom_folds(options.custom_cv, dataset)
        cv = len(custom_folds)
        settings["folds_checksum"] = compute_fingerprint(*(rows for fold in custom_folds for rows in fold))
    elif cv:
        cross_validation.check_fold_count(dataset, cv)
    if options.hold_out:
        settings["hold_out"] = options.hold_out
    gene_sets = None
    if options.gene_sets is not None:
        gene_sets = load_gene_sets(options.gene_sets, dataset, MIN_SET_SIZE)
        settings |= gene_sets.settings
    seed = _resolve_seed(options.seed, estimator)
    config = RunConfig(command, settings | dataset.source.settings, seed, cv or 0, options.top)
    if gene_sets is not None and gene_sets.path is not None:
        config = replace(config, input_paths=[gene_sets.path])
    config = replace(config, labelled_variables=resolve_labelled_variables(options.label, dataset))

    with ExitStack() as stack:
        output_directory = None
        if options.out is not None:
            output_directory = create_output_directory(Path(options.out), config, dataset, options.force)
            stack.enter_context(output_directory)
        stack.enter_context(enable_cache())
        context = RunContext(
            config=config,
            n_jobs=getattr(estimator, "n_jobs", None) if options.jobs is None else options.jobs,
            listener=options.observer or ProgressListener(),
            cv=cv,
            custom_folds=custom_folds,
            output_directory=output_directory,
            includes_report=options.report,
            gene_sets=gene_sets,
        )
        context.listener.report_dataset(dataset)
        yield context


def _resolve_seed(seed: int | None, estimator: Selector | None) -> int:
    """Return `seed`, or else one from the `random_state` of `estimator`, or else 0."""
    if seed is None:
        random_state = getattr(estimator, "random_state", None)
        seed = 0 if random_state is None else inputs.resolve_seed(random_state)
    return inputs.check_count("seed", seed, minimum=0)


def summarize_selection[Method: MethodResult](
    method: Method,
    dataset: Dataset,
    context: RunContext,
    alpha: float,
    *,
    associations: Associations | None = None,
    region_column: str = "selected",
) -> AnalysisResult[Method]:
    """Add to `method` the single-variable tests, influential samples, gene symbols, regions and gene sets.

    The tests run at the level `alpha`, unless the method's table already has the columns of `associations`. Regions
    are formed from the variables that `region_column` marks.
    """
    variables = method.variables
    if "associated" not in variables and dataset.kind in Marginal.outcome_types:
        step = partial(context.fit_stage, Marginal(alpha=alpha), dataset, "Each variable alone")
        marginal = context.run_optional("The test of each variable alone", step)
        if marginal is not None:
            associations = Associations.from_model(marginal, dataset)
            variables = associations.join_to(variables, dataset)

    selected_indices = np.flatnonzero(dataset.X.columns.isin(variables.index[variables["selected"]]))
    rows_by_column = find_influential_samples(dataset.fit_data, selected_indices, alpha)
    influential_samples = InfluentialSamples.from_rows(rows_by_column, variables, dataset)
    variables = influential_samples.join_to(variables)

    if dataset.labels and "symbol" not in variables:
        variables = variables.assign(symbol=[dataset.labels.get(name, "") for name in variables.index])
    return AnalysisResult(
        config=context.config,
        dataset=dataset,
        method=method,
        variables=variables,
        associations=associations,
        influential_samples=influential_samples,
        regions=find_regions(variables, dataset, region_column),
        gene_sets=run_gene_set_step(dataset, context, alpha),
        sums=_find_leading_sums(variables, dataset),
    )


def _find_leading_sums(variables: pd.DataFrame, dataset: Dataset) -> dict[str, list[str]]:
    """Return the exact sums among the best-ranked `variables` that involve a selected one or a discovery."""
    is_selected = variables["selected"]
    if "discovery" in variables:
        is_selected = is_selected | (variables["discovery"].fillna(0) > 0)
    if not is_selected.any():
        return {}
    indices = np.sort(dataset.X.columns.get_indexer(variables.index[:MAX_SUM_CANDIDATES]))
    names = dataset.X.columns[indices]
    columns = dataset.fit_data.get_columns(indices).T
    sums = {names[total]: names[terms].tolist() for total, terms in sorted(find_exact_sums(columns).items())}
    return {total: terms for total, terms in sums.items() if is_selected[[total, *terms]].any()}


def cross_validate_selection[Method: MethodResult](
    result: AnalysisResult[Method],
    model: Selector,
    dataset: Dataset,
    context: RunContext,
    row_filter: cross_validation.RowFilter | None = None,
) -> AnalysisResult[Method]:
    """Return `result` with a cross-validation of `model`, if one was requested or the survival curves need it.

    The folds partition `dataset`, and `row_filter` restricts each training set.
    """
    if not context.cv and dataset.sites is None:
        needs_survival_curves = context.cv is None and context.includes_report and dataset.kind is Survival
        if not needs_survival_curves:
            return replace(result, cross_validation_omission="not_requested")
        if not model.selected_.any():
            return replace(result, cross_validation_omission="empty_selection")
        context.listener.announce_survival_curves(DEFAULT_FOLD_COUNT)

    def run_cross_validation() -> CrossValidationResult:
        labels = cross_validation.assign_fold_labels(dataset, context.cv or DEFAULT_FOLD_COUNT, context.config.seed)
        return cross_validation.cross_validate_estimator(model, dataset, labels, context, row_filter)

    validation = context.run_optional("Cross-validation", run_cross_validation)
    if validation is None:
        return result
    variables = validation.add_fold_counts(result.variables)
    unstable_selection = find_unstable_selection(variables, validation.n_folds)
    result = replace(result, variables=variables, cross_validation=validation, unstable_selection=unstable_selection)
    context.listener.report_cross_validation(result)
    return result


def finish_run[Method: MethodResult](result: AnalysisResult[Method], context: RunContext) -> AnalysisResult[Method]:
    """Return `result` with its reference models and skipped steps, and write it to any output directory."""
    reference_models = dict(result.reference_models)
    if result.method.model is not None:
        # Ridge is only worth its time if prediction is an aim of the run.
        include_ridge = result.cross_validation is not None
        reference_models |= cross_validation.fit_reference_models(result.dataset, context, include_ridge=include_ridge)
        if has_competing_events(result.dataset):
            result = replace(result, competing_hazard=select_competing_hazard(result.dataset, context))
    result = replace(result, reference_models=reference_models, skipped_steps=tuple(context.skipped_steps))
    if context.output_directory is not None:
        Result(result).write_to(context.output_directory, context.includes_report)
    return result


def complete_analysis[Method: MethodResult](
    method: Method, dataset: Dataset, context: RunContext, *, associations: Associations | None = None
) -> AnalysisResult[Method]:
    """Run all steps after a single method's fit. The listener gets the selection before any cross-validation."""
    result = summarize_selection(method, dataset, context, get_alpha(method.model), associations=associations)
    context.listener.report_selection(result)
    if method.model is not None:
        result = cross_validate_selection(result, method.model, dataset, context)
    return finish_run(result, context)
