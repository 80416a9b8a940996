"""The workflow of `hdselect hilasso`."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from hdselect.data.dataset import Dataset
from hdselect.errors import InputError, format_option
from hdselect.methods.hilasso.estimator import HiLasso
from hdselect.methods.spike_slab.estimator import SpikeSlab
from hdselect.registry import clone_with_params
from hdselect.results.analysis import AnalysisResult
from hdselect.results.methods import HiLassoResult
from hdselect.workflow.context import CommonOptions, RunContext, ignore_convergence_warnings
from hdselect.workflow.dataset_preparation import DataInput, prepare_dataset
from hdselect.workflow.steps import complete_analysis, get_command, get_estimator_settings, start_run

# SpikeSlab's time grows as the cube of the shorter side of X. Above this length it would dominate the run; a heuristic.
_MAX_INCLUSION_DIMENSION = 5_000


@dataclass(frozen=True)
class HiLassoOptions:
    """The options of `hdselect hilasso` that are not parameters of the estimator."""

    inclusion: bool = True
    """Whether to fit a SpikeSlab too, which separates needed variables from their proxies."""
    resumable: bool = True
    """Whether to keep a checkpoint in the output directory, if there is one and the estimator names no other."""


def run_hilasso_workflow(
    data: DataInput, estimator: HiLasso, options: HiLassoOptions, common: CommonOptions
) -> AnalysisResult[HiLassoResult]:
    """Select variables by Hi-LASSO, and assign their roles by a spike-and-slab model."""
    settings = _get_settings(estimator, options)
    dataset = prepare_dataset(data, estimator, common.hold_out)
    with (
        start_run(get_command(estimator), settings, dataset, estimator, common) as context,
        ignore_convergence_warnings(),
    ):
        if options.resumable and context.output_directory is not None and not estimator.checkpoint:
            estimator = clone_with_params(estimator, checkpoint=context.output_directory.path)
        model = context.fit_stage(estimator, dataset, "Hi-LASSO")
        spike_slab = None
        if options.inclusion:
            spike_slab = context.run_optional(
                "The fit for inclusion probabilities",
                partial(_fit_spike_slab, model.alpha, dataset, context),
                f"{format_option('inclusion', False)} turns this step off.",
            )
        result = complete_analysis(HiLassoResult.from_models(model, spike_slab, dataset), dataset, context)
        if context.output_directory is not None and model.checkpoint_file_:
            model.checkpoint_file_.unlink(missing_ok=True)  # Only now, so that a failed write can resume.
    return result


def _get_settings(estimator: HiLasso, options: HiLassoOptions) -> dict[str, Any]:
    """Return the entries of run.json. `l1_ratios` is recorded only if it is not the default."""
    excluded = ("checkpoint", "checkpoint_every", "l1_ratios")
    settings = {name: value for name, value in get_estimator_settings(estimator).items() if name not in excluded}
    if estimator.l1_ratios is not HiLasso().l1_ratios:
        settings["l1_ratios"] = estimator.l1_ratios
    return settings | {"inclusion": options.inclusion}


def _fit_spike_slab(alpha: float, dataset: Dataset, context: RunContext) -> SpikeSlab:
    """Fit the model behind the inclusion probabilities. Raise `InputError` if `dataset` makes it slow."""
    if min(dataset.X.shape) > _MAX_INCLUSION_DIMENSION:
        raise InputError(
            f"With over {_MAX_INCLUSION_DIMENSION:,} samples and variables it takes long, so it is left to a run of "
            "SpikeSlab itself."
        )
    return context.fit_stage(SpikeSlab(alpha=alpha), dataset, "Inclusion probabilities")
