"""The workflows that fit one estimator and have no options of their own."""

from hdselect import registry
from hdselect.core.selector import Selector
from hdselect.methods.marginal.estimator import Marginal
from hdselect.methods.spike_slab.estimator import SpikeSlab
from hdselect.results.analysis import AnalysisResult
from hdselect.results.associations import Associations
from hdselect.results.methods import EstimatorResult, MarginalResult, SpikeSlabResult
from hdselect.workflow.context import CommonOptions, ignore_convergence_warnings
from hdselect.workflow.dataset_preparation import DataInput, prepare_dataset
from hdselect.workflow.steps import complete_analysis, get_command, get_estimator_settings, start_run

# The keys of run.json that differ from the names of SpikeSlab's parameters.
_SPIKE_SLAB_SETTING_KEYS = {"n_chains": "chains"}


def run_spike_slab_workflow(
    data: DataInput, estimator: SpikeSlab, common: CommonOptions
) -> AnalysisResult[SpikeSlabResult]:
    """Find the variables that are needed beside the others: the workflow of `hdselect spikeslab`."""
    parameters = get_estimator_settings(estimator)
    settings = {_SPIKE_SLAB_SETTING_KEYS.get(name, name): value for name, value in parameters.items()}
    dataset = prepare_dataset(data, estimator, common.hold_out)
    with (
        start_run(get_command(estimator), settings, dataset, estimator, common) as context,
        ignore_convergence_warnings(),
    ):
        model = context.fit_stage(estimator, dataset, "SpikeSlab")
        return complete_analysis(SpikeSlabResult.from_model(model, dataset), dataset, context)


def run_marginal_workflow(
    data: DataInput, estimator: Marginal, common: CommonOptions
) -> AnalysisResult[MarginalResult]:
    """Test each variable alone."""
    dataset = prepare_dataset(data, estimator, common.hold_out)
    with start_run(get_command(estimator), get_estimator_settings(estimator), dataset, estimator, common) as context:
        model = context.fit_stage(estimator, dataset, "Single-variable tests")
        associations = Associations.from_model(model, dataset)
        method = MarginalResult.from_associations(associations)
        return complete_analysis(method, dataset, context, associations=associations)


def run_estimator_workflow(
    data: DataInput, estimator: Selector, common: CommonOptions
) -> AnalysisResult[EstimatorResult]:
    """Fit any other `Selector`, whether or not it is in the registry, and tabulate its `summary()`."""
    spec = registry.get_method_spec(estimator)
    dataset = prepare_dataset(data, estimator, common.hold_out)
    with start_run(get_command(estimator), get_estimator_settings(estimator), dataset, estimator, common) as context:
        model = context.fit_stage(estimator, dataset, spec.label)
        method = EstimatorResult(
            label=spec.label, variables=model.summary(), model=model, controls_errors=spec.controls_errors
        )
        return complete_analysis(method, dataset, context)
