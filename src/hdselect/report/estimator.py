"""The generic report of an estimator that has no report module of its own."""

from hdselect.io.messages import format_count, format_list
from hdselect.report.content import Column, ReportPart, Section
from hdselect.report.figures import build_correlation_figures, build_ranking_figure, describe_effect_quantity
from hdselect.report.signal import build_opening
from hdselect.results.analysis import AnalysisResult
from hdselect.results.methods import EstimatorResult

_ERROR_RATE_CAVEAT = "This selection controls no error rate: it can hold variables even when the outcome is noise."
_INTERVAL_CAVEAT = "Coefficients were estimated on the samples that chose them, and have no valid confidence intervals."


def build_estimator_part(result: AnalysisResult[EstimatorResult]) -> ReportPart:
    """Return a report that needs only the estimator's `summary()`."""
    method = result.method
    dataset = result.dataset
    selected = result.selected_variables
    variables = format_count(dataset.n_variables, "variable")
    headline = f"{method.label} selected {len(selected):,} of {variables} for {dataset.outcome}"
    headline += f": {format_list(selected, 8)}." if selected else "."
    figures = [
        build_ranking_figure(method.model, result.variables, describe_effect_quantity(result)),
        *build_correlation_figures(method.model, dataset),
    ]
    return ReportPart(
        findings=build_opening([headline], result),
        caveats=[_INTERVAL_CAVEAT] if method.controls_errors else [_ERROR_RATE_CAVEAT, _INTERVAL_CAVEAT],
        columns={
            name: Column(name.replace("_", " ").capitalize(), f"From {method.label}.")
            for name in method.variables.columns.drop(["selected", "coefficient"])
        },
        sections=[Section("Plots", figures)],
        methods=[f"Variables were selected by {method.label}."],
    )
