"""The workflow of `hdselect compare`."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from hdselect import registry
from hdselect.arrays import Array
from hdselect.baselines import Lasso
from hdselect.core.selector import Selector
from hdselect.errors import InputError, format_option
from hdselect.results.analysis import AnalysisResult
from hdselect.results.methods import ComparisonResult
from hdselect.studies.comparison import DEFAULT_METHODS, compare
from hdselect.studies.plasmode import SIGNAL_TYPES
from hdselect.workflow.context import CommonOptions
from hdselect.workflow.dataset_preparation import DataInput, add_outlier_notes, check_supported, resolve_dataset
from hdselect.workflow.steps import complete_analysis, start_run

# A comparison supports the data that the LASSO does.
_COMPARISON_SPEC = registry.MethodSpec("Comparison of methods", Lasso, command="compare", python_name="compare")


@dataclass(frozen=True)
class ComparisonOptions:
    """The options of `hdselect compare`. `hdselect.studies.compare` documents them."""

    methods: Iterable[str] | dict[str, Selector] | None = None
    n_subsamples: int = 10
    n_plantings: int = 6
    n_shuffles: int = 5


def run_comparison_workflow(
    data: DataInput, options: ComparisonOptions, common: CommonOptions
) -> AnalysisResult[ComparisonResult]:
    """Run several methods on the data, on subsamples, and on simulated and permuted outcomes, and recommend one."""
    if common.cv or common.hold_out:
        raise InputError(
            f"compare scores every method on held-out samples already; {format_option('n_subsamples')} sets how often."
        )
    methods = options.methods or list(DEFAULT_METHODS)
    estimators = methods if isinstance(methods, dict) else registry.create_estimators_by_label(methods)
    settings = {
        "methods": methods,
        "n_subsamples": options.n_subsamples,
        "n_plantings": options.n_plantings,
        "n_shuffles": options.n_shuffles,
    }
    dataset = resolve_dataset(data, None, None)
    check_supported(dataset, _COMPARISON_SPEC)
    dataset = add_outlier_notes(dataset.to_dense())

    def prepare_fold(train: Array, test: Array) -> tuple[pd.DataFrame, pd.DataFrame]:
        training, X_test = dataset.split(train, test)
        return training.X, X_test

    needs_refit = bool(dataset.raw_assays or dataset.missing_mask or dataset.pipeline.harmonization)
    with start_run("compare", settings, dataset, None, common) as context:
        with context.listener.track_stage("Comparing") as progress:
            comparison = compare(
                dataset.X,
                dataset.y,
                estimators,
                logistic=dataset.kind.has_classes,
                covariates=dataset.covariates,
                categories=dataset.categories,
                prepare_fold=prepare_fold if needs_refit else None,
                keep_wild=bool(dataset.source.keep_wild),
                **dataset.fit_arguments,
                n_subsamples=options.n_subsamples,
                n_plantings=options.n_plantings,
                n_shuffles=options.n_shuffles,
                random_state=context.config.seed,
                n_jobs=context.n_jobs,
                progress=progress,
            )
        return complete_analysis(ComparisonResult.from_comparison(comparison, SIGNAL_TYPES), dataset, context)
