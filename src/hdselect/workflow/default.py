"""The workflow of `hdselect analyse`: the signal test, associations, discoveries, a panel and its prediction error."""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hdselect import registry
from hdselect.baselines.reference_models import CovariatesAlone
from hdselect.core import inputs
from hdselect.data.dataset import Dataset
from hdselect.data.treatment import check_effect_estimable, find_treatment
from hdselect.errors import InputError, format_option
from hdselect.methods.marginal.associations import has_decisive_association
from hdselect.methods.marginal.estimator import Marginal
from hdselect.methods.panel.curve import FoldResult, ValidationCurve
from hdselect.methods.panel.estimator import FAST_SAMPLER_PARAMS, FoldSpikeSlab, Panel
from hdselect.methods.spike_slab.estimator import SpikeSlab
from hdselect.resampling.memory import check_analysis_memory
from hdselect.results.analysis import AnalysisResult, SignalResult
from hdselect.results.associations import Associations
from hdselect.results.clinical import check_threshold_applies
from hdselect.results.cross_validation import DEFAULT_FOLD_COUNT, CrossValidationResult
from hdselect.results.default import DefaultResult, PanelResult, build_default_table
from hdselect.results.discoveries import Discoveries
from hdselect.results.regions import get_feature_axis
from hdselect.results.scores import FULL_MODEL
from hdselect.workflow.context import CommonOptions, RunContext, ignore_convergence_warnings
from hdselect.workflow.cross_validation import FoldData, assign_fold_labels, run_folds
from hdselect.workflow.dataset_preparation import DataInput, prepare_dataset
from hdselect.workflow.steps import finish_run, start_run, summarize_selection
from hdselect.workflow.treatment import analyse_treatment

# The published methods that also rank the variables, by their names in the registry.
_RANKING_METHODS = ("hilasso", "spls")
# A spectrum is divided into this many bands, from which the panel is chosen; a heuristic.
_N_SPECTRAL_BANDS = 40
# The size of an automatic panel when no cross-validation can choose one; a heuristic.
_DEFAULT_PANEL_SIZE = 5
# A continuous outcome gets twice the folds up to this many samples or groups; a heuristic.
_MAX_CLUSTERS_FOR_DOUBLE_FOLDS = 200
# The same bound on the number of values in X, which keeps the extra folds quick; a heuristic.
_MAX_VALUES_FOR_DOUBLE_FOLDS = 500_000
# The variables that a fold tests for a decisive association, before it runs the signal test; a heuristic.
_N_SCREENED_VARIABLES = 10


@dataclass(frozen=True)
class DefaultOptions:
    """The options of `hdselect analyse`."""

    panel: Panel = field(default_factory=Panel)
    """The unfitted estimator of the panel step. It also supplies any covariates, seed and thread count."""
    alpha: float = 0.05
    false_share: float = 0.1
    rankings: bool = True
    threshold: float | None = None
    backend: str = "threads"
    """With `spark`, the parameters of the Hi-LASSO ranking. They do not change the result."""
    spark: Any = None

    def __post_init__(self) -> None:
        self.panel.get_fixed_size()  # Raises for an invalid size.
        inputs.check_proportion("alpha", self.alpha)
        inputs.check_proportion("false_share", self.false_share)
        if self.threshold is not None:
            inputs.check_proportion("threshold", self.threshold)
        inputs.check_choice("backend", self.backend, ("threads", "spark"))
        if self.backend == "spark" and not self.rankings:
            raise InputError(
                f"Spark runs only the Hi-LASSO ranking, which {format_option('rankings', False)} turns off."
            )

    @property
    def settings(self) -> dict[str, Any]:
        """The entries of run.json."""
        return {
            "panel": self.panel.size,
            **({"band_width": self.panel.band_width} if self.panel.band_width > 1 else {}),
            "alpha": self.alpha,
            "false_share": self.false_share,
            "rankings": self.rankings,
            **({} if self.threshold is None else {"threshold": self.threshold}),
        }


class _PanelValidation(NamedTuple):
    """The result of repeating the full model and the panel search in each fold."""

    curve: ValidationCurve
    cross_validation: CrossValidationResult
    inclusion_by_fold: pd.DataFrame


def run_default_workflow(
    data: DataInput, options: DefaultOptions, common: CommonOptions
) -> AnalysisResult[DefaultResult]:
    """Answer the five questions of `hdselect analyse`, and with a treatment the sixth."""
    dataset = prepare_dataset(data, options.panel, common.hold_out)
    if options.threshold is not None:
        check_threshold_applies(dataset.kind, dataset.design.is_matched)
    if treatment := find_treatment(dataset):
        check_effect_estimable(dataset, treatment)
    check_analysis_memory(dataset.fit_data, has_folds=common.cv != 0)
    with (
        start_run("analyse", options.settings, dataset, options.panel, common) as context,
        ignore_convergence_warnings(),
    ):
        return complete_default_analysis(fit_default_models(dataset, options, context), dataset, context)


def fit_default_models(dataset: Dataset, options: DefaultOptions, context: RunContext) -> DefaultResult:
    """Fit the single-variable tests, the rankings, the full model and the panel, whose size cross-validation sets."""
    marginal = context.fit_stage(Marginal(alpha=options.alpha), dataset, "Associations")
    # On a first run, another process compiles the full model's kernels while the rankings are fitted.
    rankings = _fit_rankings(dataset, options, context) if options.rankings else {}
    spike_slab = SpikeSlab(alpha=options.alpha, false_share=options.false_share)
    full_model = context.fit_stage(spike_slab, dataset, "Full model")
    discoveries = Discoveries.from_model(full_model, dataset)

    panel_model = _configure_panel(options.panel, dataset, context)
    validation = None
    validation_error = ""
    if context.cv != 0:
        step = partial(_cross_validate_panel, panel_model, full_model, dataset, context, options.threshold)
        validation = context.run_optional("Cross-validation", step)
        if validation is None:
            validation_error = context.skipped_steps[-1].cause
    if validation is None and panel_model.size == "auto":
        panel_model.set_params(size=_DEFAULT_PANEL_SIZE)
    curve = None if validation is None else validation.curve
    panel_model.fit_from_full_model(full_model, curve, dataset.X, dataset.y, **dataset.fit_arguments)
    is_offered = full_model.has_signal_ or options.panel.size != "auto"
    cross_validation = None if validation is None else validation.cross_validation
    panel = PanelResult.from_model(panel_model, dataset, is_offered, cross_validation)

    associations = Associations.from_model(marginal, dataset)
    has_findings = bool(marginal.selected_.any() or discoveries.members or full_model.has_signal_)
    variables = build_default_table(dataset, associations, discoveries, panel, cross_validation, rankings)
    treatment_result = None
    if treatment := find_treatment(dataset):
        n_folds = _choose_fold_count(dataset) if context.cv is None else context.cv
        treatment_result = analyse_treatment(dataset, treatment, full_model, n_folds, context)
        variables = variables.join(treatment_result.variables)
    return DefaultResult(
        label="Analysis",
        variables=variables,
        model=panel_model if panel.is_offered else context.fit_estimator(CovariatesAlone(), dataset),
        signal=SignalResult(marginal.signal_test_, marginal.alpha, has_findings),
        associations=associations,
        discoveries=discoveries,
        unstable_discoveries=[] if validation is None else discoveries.find_unstable(validation.inclusion_by_fold),
        panel=panel,
        rankings=rankings,
        cross_validation=cross_validation,
        cross_validation_error=validation_error,
        treatment=treatment_result,
    )


def complete_default_analysis(
    method: DefaultResult, dataset: Dataset, context: RunContext
) -> AnalysisResult[DefaultResult]:
    """Run the shared steps after `fit_default_models`, which has already cross-validated."""
    alpha = method.associations.model.alpha
    result = summarize_selection(
        method, dataset, context, alpha, associations=method.associations, region_column="associated"
    )
    result = replace(
        result, cross_validation=method.cross_validation, reference_models={FULL_MODEL: method.discoveries.model}
    )
    context.listener.report_selection(result)
    return finish_run(result, context)


def _fit_rankings(dataset: Dataset, options: DefaultOptions, context: RunContext) -> dict[str, pd.DataFrame]:
    """Return the `summary()` of each of `_RANKING_METHODS` that supports `dataset` and does not fail."""
    rankings = {}
    advice = f"{format_option('rankings', False)} turns the rankings off."
    for name in _RANKING_METHODS:
        spec = registry.METHODS[name]
        if spec.describe_unsupported_input(dataset.kind, dataset.fit_arguments):
            continue
        estimator = registry.clone_with_params(
            registry.create_estimator(name), alpha=options.alpha, backend=options.backend, spark=options.spark
        )
        step = partial(context.fit_stage, estimator, dataset, spec.label)
        model = context.run_optional(f"The ranking by {spec.label}", step, advice)
        if model is not None:
            rankings[name] = model.summary()
    return rankings


def _configure_panel(panel: Panel, dataset: Dataset, context: RunContext) -> Panel:
    """Return an unfitted copy of `panel` for `dataset`. On a spectrum, its members are bands by default."""
    panel = context.configure_estimator(panel, dataset)
    axis = get_feature_axis(dataset)
    if panel.band_width == 1 and axis is not None and not axis.is_genome:
        panel.set_params(band_width=math.ceil(dataset.n_variables / _N_SPECTRAL_BANDS))
    return panel


def _choose_fold_count(dataset: Dataset) -> int:
    """Return the default number of folds. R² suffers most from smaller training sets, so it gets more if cheap."""
    n_clusters = dataset.fit_data.n_clusters
    is_small = n_clusters <= _MAX_CLUSTERS_FOR_DOUBLE_FOLDS and dataset.X.size <= _MAX_VALUES_FOR_DOUBLE_FOLDS
    n_folds = 2 * DEFAULT_FOLD_COUNT if dataset.kind.is_least_squares and is_small else DEFAULT_FOLD_COUNT
    return max(2, min(n_folds, n_clusters, dataset.target.get_limiting_count()[0]))


def _cross_validate_panel(
    panel: Panel, full_model: SpikeSlab, dataset: Dataset, context: RunContext, threshold: float | None
) -> _PanelValidation:
    """Repeat `full_model` and the search of `panel` in each fold, for every candidate size."""
    sizes = panel.get_candidate_sizes(dataset.fit_data)
    fast_estimator = FoldSpikeSlab(**full_model.get_params() | FAST_SAMPLER_PARAMS)
    n_folds = context.cv or _choose_fold_count(dataset)
    fold_labels = assign_fold_labels(dataset, n_folds, context.config.seed, context.custom_folds)
    completed_counts = count(1)
    inclusion = pd.Series(full_model.inclusion_probabilities_, dataset.X.columns).drop(dataset.covariates)
    leading_names = inclusion.nlargest(_N_SCREENED_VARIABLES).index

    def evaluate_fold(fold_data: FoldData) -> tuple[FoldResult, pd.Series]:
        training = fold_data.training
        estimator = fast_estimator
        if has_decisive_association(training.fit_data, np.flatnonzero(training.X.columns.isin(leading_names))):
            estimator = registry.clone_with_params(estimator, alpha=None)  # The signal test would pass.
        model = context.fit_estimator(estimator, training, fold_data.progress)
        names = training.X.columns.to_numpy()
        X_test = fold_data.X_test.to_numpy()
        fold_result = panel.evaluate_fold(model, training.fit_data, X_test, fold_data.fold, sizes, names)
        if panel.progress is not None:
            panel.progress(next(completed_counts), fold_labels.nunique())
        return fold_result, pd.Series(model.inclusion_probabilities_ * model.has_signal_, names)

    values, reference_predictions = run_folds(evaluate_fold, dataset, fold_labels, context)
    fold_results, inclusion_probabilities = zip(*values, strict=True)
    reference_predictions[FULL_MODEL] = [fold_result.full_model_scores for fold_result in fold_results]

    curve = ValidationCurve(dataset.fit_data, sizes, fold_results, panel.keep_wild)
    fixed_size = panel.get_fixed_size()
    if fixed_size is not None:
        fixed_size = min(fixed_size, sizes[-1])
    fold_sizes = curve.select_fold_sizes(fixed_size)
    fold_members = [
        pd.Series(True, list(chain.from_iterable(fold_result.member_names[:size])), dtype=bool)
        for fold_result, size in zip(fold_results, fold_sizes, strict=True)
    ]
    # A fold's preparation can keep variables that `dataset` lacks.
    selections = pd.concat(fold_members, axis=1).eq(True)
    predictions = curve.get_fold_scores(fold_sizes)
    cross_validation = CrossValidationResult.from_folds(
        dataset, fold_labels, predictions, reference_predictions, selections, selections.sum().tolist(), threshold
    )
    return _PanelValidation(curve, cross_validation, pd.concat(inclusion_probabilities, axis=1).fillna(0))
