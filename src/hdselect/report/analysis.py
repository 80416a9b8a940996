"""Assemble the report of an analysis. The order of the parts here is the order of the page."""

from collections.abc import Callable, Mapping, Sequence

from hdselect import __version__
from hdselect.io.messages import DataMessage, format_list
from hdselect.report.associations import build_association_part, build_joined_columns_part, build_marginal_part
from hdselect.report.comparison import build_comparison_part
from hdselect.report.competing_events import build_competing_part
from hdselect.report.content import ReportContent, ReportPart, merge_parts
from hdselect.report.data import build_data_part, describe_data_methods, describe_dataset
from hdselect.report.default import build_default_part
from hdselect.report.estimator import build_estimator_part
from hdselect.report.figures import describe_effect_quantity
from hdselect.report.formatting import DEFAULT_COLUMNS, format_settings
from hdselect.report.gene_sets import build_gene_set_part
from hdselect.report.hilasso import build_hilasso_part
from hdselect.report.influence import build_influence_part
from hdselect.report.prediction import build_prediction_part
from hdselect.report.regions import build_region_part
from hdselect.report.spike_slab import build_spike_slab_part
from hdselect.report.spls.analysis import build_spls_part
from hdselect.report.spls.tuned import build_tuned_part
from hdselect.report.treatment import build_treatment_part
from hdselect.results.analysis import AnalysisResult, MethodResult, SkippedStep
from hdselect.results.default import DefaultResult
from hdselect.results.methods import ComparisonResult, EstimatorResult, HiLassoResult, MarginalResult, SpikeSlabResult
from hdselect.results.spls import SPLSResult, TunedResult

_METHOD_PART_BUILDERS: dict[type[MethodResult], Callable[[AnalysisResult], ReportPart]] = {
    HiLassoResult: build_hilasso_part,
    SpikeSlabResult: build_spike_slab_part,
    MarginalResult: build_marginal_part,
    SPLSResult: build_spls_part,
    TunedResult: lambda result: build_tuned_part(result.method, result),
    ComparisonResult: build_comparison_part,
    EstimatorResult: build_estimator_part,
}


def build_analysis_report(result: AnalysisResult) -> ReportContent:
    """Return the whole report of `result`."""
    dataset = result.dataset
    config = result.config
    build_body = _build_default_body if isinstance(result.method, DefaultResult) else _build_single_method_body
    merged = merge_parts(
        ReportPart(methods=describe_data_methods(dataset)),
        build_body(result),
        ReportPart(
            warnings=[describe_skipped_step(step) for step in result.skipped_steps],
            methods=[f"Analyses used hdselect {__version__} with random seed {config.seed}."],
        ),
    )
    return ReportContent(
        title=f"{result.method.label}: {dataset.outcome}",
        subtitle=describe_dataset(dataset),
        variables=result.variables,
        labels=dataset.labels,
        named_variables=config.labelled_variables,
        notes=dataset.notes or [DataMessage("unchanged", "Nothing was dropped, filled in or recoded.")],
        settings=format_settings({"command": config.command, **config.settings, "seed": config.seed}, dataset.inputs),
        **vars(merged),
    )


def describe_skipped_step(step: SkippedStep) -> str:
    """Return the warning on an optional `step` that failed."""
    return f"{step.name} was skipped. {step.cause} {step.advice}".rstrip()


def _build_default_body(result: AnalysisResult[DefaultResult]) -> ReportPart:
    """Return the parts of the default analysis, whose answers already cover associations and prediction."""
    return merge_parts(
        build_default_part(result),
        build_treatment_part(result),
        build_gene_set_part(result.gene_sets, result.dataset),
        _build_check_part(result),
        _build_region_part(result, is_finding=False),
    )


def _build_single_method_body(result: AnalysisResult) -> ReportPart:
    """Return one method's part and the shared parts. The text opens with the method, the sections with the data."""
    dataset = result.dataset
    method = _METHOD_PART_BUILDERS[type(result.method)](result)
    associations = ReportPart()
    joined_columns = ReportPart()
    if result.associations is not None:
        labelled = result.config.labelled_variables
        associations = build_association_part(result.associations, dataset, "Each variable alone", labelled)
        if not isinstance(result.method, MarginalResult):
            coefficient = method.columns.get("coefficient", DEFAULT_COLUMNS["coefficient"])
            joined_columns = build_joined_columns_part(result.associations, dataset, coefficient)
    regions = _build_region_part(result, is_finding=True)
    return merge_parts(
        method,
        joined_columns,
        associations,
        build_gene_set_part(result.gene_sets, dataset),
        _build_check_part(result),
        regions,
        build_prediction_part(result),
        leading=[regions, associations],
    )


def _build_region_part(result: AnalysisResult, *, is_finding: bool) -> ReportPart:
    quantity = describe_effect_quantity(result)
    return build_region_part(result.regions, quantity, is_finding=is_finding, labelled=result.config.labelled_variables)


def _build_check_part(result: AnalysisResult) -> ReportPart:
    """Return the warnings, caveats and diagnostics that every analysis has."""
    top_count = result.config.top_count
    top_caveat = f"The top {top_count} were asked for. Those of them that were not selected carry no guarantee."
    return merge_parts(
        build_influence_part(result.influential_samples, result.dataset),
        ReportPart(findings=_describe_sums(result.sums)),
        build_data_part(result.dataset),
        build_competing_part(result.competing_hazard, result.dataset),
        ReportPart(caveats=[top_caveat] if top_count else []),
    )


def _describe_sums(sums: Mapping[str, Sequence[str]]) -> list[str]:
    """Return a sentence that names the variables that are exact sums of others, or nothing if there are none."""
    if not sums:
        return []
    equations = [f"{total} = {' + '.join(terms)}" for total, terms in sums.items()]
    return [
        f"Some variables are exact sums of others: {format_list(equations)}. In each sum any one variable follows from "
        "the rest, so the data may not tell which of them are needed."
    ]
