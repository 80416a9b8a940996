"""The all-possible SPLS paper's preliminary steps in the report: collinearity and the influence screen."""

import numpy as np

from hdselect.data.dataset import Dataset
from hdselect.diagnostics import SEVERE_CONDITION_NUMBER
from hdselect.io.messages import format_count, format_list
from hdselect.report.content import Block, ReportPart, Section
from hdselect.report.design import describe_comparison_scope
from hdselect.results.spls_diagnostics import Collinearity, CollinearityMeasures, InfluenceScreen

_COLLINEARITY_REFERENCE = "Belsley DA, Kuh E, Welsch RE (1980). Regression Diagnostics. Wiley."
_COLLINEARITY_HEADINGS = {
    "n_samples": "Samples",
    "samples_per_predictor": "Samples per predictor",
    "condition_number_raw": "Condition number, raw",
    "condition_number_centred": "Condition number, centred",
}
_SCREEN_HEADINGS = {"residual": "Largest residual", "variable": "With", "n_variables": "Variables", "cohort": "Cohort"}
# The number of flagged samples in the table. influential.csv has all.
_MAX_TABLE_ROWS = 30
_REMOVAL_CAVEAT = (
    "Samples were removed for how badly their outcomes fit. The test does not allow for that, so it is slightly "
    "optimistic; compare with a run that keeps them. Cross-validation screens only its training samples, and "
    "scores every held-out one."
)


def build_collinearity_part(collinearity: Collinearity, dataset: Dataset) -> ReportPart:
    """Return the samples per predictor and Belsley's condition numbers, for all samples and for each cohort."""
    text = (
        "Belsley's condition number measures how nearly some columns, covariates included, are combinations of others. "
        f"The paper takes values above {SEVERE_CONDITION_NUMBER} as severe: least squares is then unstable, which is "
        "the reason to use PLS. The raw figure also counts a large mean as collinearity with the intercept; the "
        "centred one does not."
    )
    scope = describe_comparison_scope(dataset)
    if scope:
        text += f" The columns are centred{scope}."
    collinear_columns = collinearity.pooled.collinear_columns
    if dataset.X.shape[1] >= dataset.n_samples:
        text += " With as many columns as samples, both are infinite."
    elif collinear_columns:
        text += f" Severely collinear here, even when centred: {format_list(collinear_columns, 12)}."
    table = collinearity.table.rename(columns=_COLLINEARITY_HEADINGS).rename_axis("Data")
    table = table.astype(object).where(np.isfinite(table.to_numpy()), "infinite")
    return ReportPart(
        findings=[_describe_collinearity(collinearity.pooled, scope)],
        diagnostics=[Section("Collinearity and sample size", [text, table])],
        methods=["Collinearity was assessed by the condition number (Belsley et al. 1980)."],
        references=[_COLLINEARITY_REFERENCE],
    )


def _describe_collinearity(measures: CollinearityMeasures, scope: str) -> str:
    if measures.samples_per_predictor <= 1:
        verdict = "too few for least squares, but not for PLS"
    elif np.isinf(measures.raw_condition_number):
        verdict = "and some columns are exact combinations of others, which PLS tolerates"
    elif np.isinf(measures.centered_condition_number):
        verdict = f"and{scope} some columns are exact combinations of others, which PLS tolerates"
    else:
        verdict = (
            f"and the condition number is {measures.raw_condition_number:,.0f} "
            f"({measures.centered_condition_number:,.0f} once centred{scope}; "
            f"above {SEVERE_CONDITION_NUMBER} is severe)"
        )
    return f"There are {measures.samples_per_predictor:.3g} samples per predictor, {verdict}."


def build_influence_screen_part(screen: InfluenceScreen | None, dataset: Dataset) -> ReportPart:
    """Return the samples that any `screen` flagged. Unless they were removed, only those beyond chance are named."""
    if screen is None:
        return ReportPart()
    rule = f"an externally studentised residual beyond ±{screen.threshold:g} in the regression on any one variable"
    rule += describe_comparison_scope(dataset)
    if screen.table.empty:
        return ReportPart(diagnostics=[Section("Influential samples", [f"No sample has {rule}."])])
    samples = format_count(len(screen.table), "sample")
    is_beyond_chance = screen.table["beyond_chance"]
    blocks: list[Block] = [
        f"The paper's screen flags {samples} with {rule}; influential.csv lists them. In data of this size, normal "
        f"noise alone can give residuals up to ±{screen.chance_limit:.1f}, and {is_beyond_chance.sum() or 'none'} of "
        f"these went beyond that.{' All were removed.' if screen.is_removed else ''}"
    ]
    rows = screen.table[is_beyond_chance | screen.is_removed].head(_MAX_TABLE_ROWS)
    if len(rows):
        rows = rows.drop(columns=["removed", "beyond_chance"])
        blocks.append(rows.rename(columns=_SCREEN_HEADINGS).rename_axis("Sample"))
    diagnostics = [Section("Influential samples", blocks)]
    if screen.is_removed:
        methods = f"Before fitting, we removed {samples} with {rule}."
        return ReportPart(caveats=[_REMOVAL_CAVEAT], diagnostics=diagnostics, methods=[methods])
    return ReportPart(findings=_describe_extreme_samples(screen, dataset), diagnostics=diagnostics)


def _describe_extreme_samples(screen: InfluenceScreen, dataset: Dataset) -> list[str]:
    """Return a sentence that names the samples whose residuals are beyond chance, if there are any."""
    sample_ids = screen.table.index[screen.table["beyond_chance"]]
    if sample_ids.empty:
        return []
    prefix = ""
    if sample_ids.dtype.kind in "iu":  # Bare numbers would be mistaken for values.
        prefix = "data rows " if len(sample_ids) > 1 else "data row "
    return [
        f"In {format_count(len(sample_ids), 'sample')}, {dataset.outcome} lies further from some variable's "
        f"regression line than normal noise would put it: {prefix}{format_list(sample_ids.tolist())}."
    ]
