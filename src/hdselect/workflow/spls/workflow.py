"""The workflows of `hdselect spls`, and of a single tuned sparse PLS model."""

from dataclasses import replace
from functools import partial

from hdselect import registry
from hdselect.data.dataset import Dataset
from hdselect.errors import InputError, format_parameter_name
from hdselect.methods.spls.all_possible import AllPossibleSPLS
from hdselect.resampling.global_test import run_signal_test
from hdselect.results.analysis import AnalysisResult
from hdselect.results.spls import CohortResults, RankingResult, SPLSResult, TunedModel, TunedResult, assign_bands
from hdselect.results.spls_diagnostics import Collinearity, InfluenceScreen
from hdselect.workflow import steps
from hdselect.workflow.context import CommonOptions, RunContext
from hdselect.workflow.dataset_preparation import DataInput, check_supported, prepare_dataset, resolve_dataset
from hdselect.workflow.spls import fitting, preparation
from hdselect.workflow.spls.options import SPLSOptions, check_applicable, check_estimator, get_spls_settings


def run_tuned_spls_workflow(
    data: DataInput, estimator: TunedModel, common: CommonOptions
) -> AnalysisResult[TunedResult]:
    """Fit one cross-validated sparse PLS model, and keep its selection only if the signal test passes."""
    settings = steps.get_estimator_settings(estimator)
    dataset = prepare_dataset(data, estimator, common.hold_out)
    with steps.start_run(steps.get_command(estimator), settings, dataset, estimator, common) as context:
        model = context.fit_stage(estimator, dataset, registry.get_method_spec(estimator).label)
        method = _test_tuned_model(model, dataset, steps.get_alpha(model), context)
        return steps.complete_analysis(method, dataset, context)


def run_spls_workflow(
    data: DataInput, estimator: AllPossibleSPLS, options: SPLSOptions, common: CommonOptions
) -> AnalysisResult[SPLSResult]:
    """Rank the variables by all-possible SPLS beside one tuned model, with the paper's other steps.

    Several outcomes or classes get the tuned model alone.
    """
    check_estimator(estimator)
    if options.scale is None and not estimator.scale_x:
        options = replace(options, scale=False)
    settings = get_spls_settings(estimator, options)
    dataset = _load_dataset(data, estimator, options, common.hold_out)
    check_applicable(settings, dataset.kind)
    prepared = preparation.prepare_spls_data(dataset, options)
    dataset = prepared.dataset

    with steps.start_run(steps.get_command(estimator), settings, dataset, estimator, common) as context:
        method = _fit_models(estimator, prepared, options, context)
        result = steps.summarize_selection(method, dataset, context, estimator.alpha)
        context.listener.report_selection(result)
        if options.drop_influential:  # The screen is part of the procedure, so each training set repeats it.
            screen = partial(
                preparation.screen_samples, cohort_column=prepared.cohort_column, threshold=options.influence
            )
            result = steps.cross_validate_selection(result, method.model, prepared.unscreened, context, screen)
        else:
            result = steps.cross_validate_selection(result, method.model, dataset, context)
        return steps.finish_run(result, context)


def _load_dataset(data: DataInput, estimator: AllPossibleSPLS, options: SPLSOptions, hold_out: str | None) -> Dataset:
    """Return the dense data set. Raise `InputError` if none of the sparse PLS estimators supports it."""
    by = options.by
    dataset_options = data.source if isinstance(data, Dataset) else data
    if by in dataset_options.outcome:
        raise InputError(f"{format_parameter_name('by')} needs a column of cohorts, and {by} is the outcome.")
    # The pooled model has the cohort as a covariate, so that differences between cohorts select nothing.
    dataset = resolve_dataset(data, estimator, hold_out, cohort_column=by, keeps_covariates=options.rank_covariates)
    specs = [spec for spec in registry.METHODS.values() if spec.command == "spls"]
    if all(spec.describe_unsupported_input(dataset.kind, dataset.fit_arguments) for spec in specs):
        check_supported(dataset, registry.get_method_spec(estimator))
    return dataset.to_dense()


def _fit_models(
    estimator: AllPossibleSPLS, prepared: preparation.PreparedData, options: SPLSOptions, context: RunContext
) -> SPLSResult:
    """Fit the pooled models and each cohort's, and run the steps that `options` requests."""
    dataset = prepared.dataset
    # Scaling a spectrum would give its noisy baseline the same variance as its peaks.
    scale = not dataset.is_spectra if options.scale is None else options.scale
    estimator = registry.clone_with_params(estimator, scale_x=scale)

    selection: RankingResult | TunedResult
    if dataset.kind in estimator.outcome_types:
        ranking = fitting.fit_ranking(estimator, dataset, context)
        tuned_model = fitting.fit_tuned_model(estimator, options.folds, dataset, context)
        selection = RankingResult.from_models(ranking, tuned_model, dataset)
    else:
        tuned_model = fitting.fit_tuned_model(estimator, options.folds, dataset, context)
        selection = _test_tuned_model(tuned_model, dataset, estimator.alpha, context)

    seed_experiment = None
    if options.seed_experiment:
        seed_experiment = fitting.run_seed_experiment(tuned_model, dataset, options.seed_experiment, context)
    bootstrap = fitting.run_bootstrap(tuned_model, dataset, options.bootstrap, context) if options.bootstrap else None

    variables = selection.variables
    cut_points = options.sorted_cut_points
    if cut_points:
        variables = variables.assign(band_no_test=assign_bands(variables["percent_chosen"], cut_points))
    if prepared.variable_labels is not None:
        variables = variables.assign(label=prepared.variable_labels)

    cohort_datasets = preparation.split_cohorts(prepared)
    cohorts = None
    if prepared.cohort_column:
        tables = fitting.fit_cohort_rankings(estimator, options.folds, cohort_datasets, context)
        cohorts = CohortResults.from_tables(
            prepared.cohort_column, tables, variables.index, cut_points, preparation.build_cohort_table(prepared)
        )
    influence_screen = None
    if prepared.flagged_samples is not None:
        influence_screen = InfluenceScreen.from_flagged(
            prepared.flagged_samples, options.influence, options.drop_influential, dataset, cohort_datasets
        )
    return SPLSResult(
        label=selection.label,
        variables=variables,
        model=selection.model,
        signal=selection.signal,
        selection=selection,
        seed_experiment=seed_experiment,
        bootstrap=bootstrap,
        cut_points=cut_points,
        has_labels=prepared.variable_labels is not None,
        cohorts=cohorts,
        collinearity=Collinearity.from_datasets(dataset, cohort_datasets),
        influence_screen=influence_screen,
    )


def _test_tuned_model(model: TunedModel, dataset: Dataset, alpha: float, context: RunContext) -> TunedResult:
    """Return the result of the fitted `model`, gated by a signal test at the level `alpha`."""
    test = run_signal_test(dataset.fit_data, context.config.seed, alpha, n_jobs=context.n_jobs)
    return TunedResult.from_model(model, test, alpha)
