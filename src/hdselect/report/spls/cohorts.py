"""Cohorts side by side: their rankings, and the table of their characteristics."""

import pandas as pd

from hdselect.data.dataset import Dataset
from hdselect.io.messages import format_count, format_list
from hdselect.plot.labels import shorten_labels
from hdselect.plot.spls import plot_cohort_rankings
from hdselect.plot.style import compute_figure_size
from hdselect.report.content import Figure, ReportPart, Section
from hdselect.report.figures import MAX_PLOTTED_VARIABLES
from hdselect.report.naming import format_variables
from hdselect.results.spls import CohortResults

# The number of variables in the table. cohorts.csv has all.
_MAX_TABLE_ROWS = 30
# The characters of a cohort's name in a column heading.
_MAX_HEADING_LENGTH = 20
# With more cohorts than this, the table has only `_BRIEF_HEADINGS`, so that it fits the page.
_MAX_DETAILED_COHORTS = 2
_BRIEF_HEADINGS = {"rank": "rank", "selected": "passed"}
_DETAILED_HEADINGS = {
    "rank": "rank",
    "percent_chosen": "% chosen",
    "selected": "passed",
    "traditional_estimate": "traditional",
}


def build_cohort_part(cohorts: CohortResults | None, dataset: Dataset) -> ReportPart:
    """Return the comparison of any `cohorts` that were analysed separately."""
    if cohorts is None:
        return ReportPart()
    methods = (
        f"The analysis was run on the pooled samples, adjusted for {cohorts.cohort_column}, and again in each of its "
        f"{format_count(len(cohorts.tables), 'level')} separately."
    )
    return ReportPart(
        findings=[_describe_cohorts(cohorts, dataset)],
        sections=[_build_ranking_section(cohorts), _build_characteristics_section(cohorts.characteristics)],
        methods=[methods],
    )


def _describe_cohorts(cohorts: CohortResults, dataset: Dataset) -> str:
    """Return how many variables pass in each cohort and in all, and how well the rankings agree."""
    column = cohorts.cohort_column
    is_selected = cohorts.get_column("selected")
    counts = format_list([f"{count:,} for {column}={cohort}" for cohort, count in is_selected.sum().items()], 8)
    common = is_selected.index[is_selected.all(axis=1)]
    text = (
        f"Those results pool the cohorts of {column} and adjust for them. Analysed apart, the number that passed is "
        f"{counts}. Passed in every cohort: {format_variables(dataset, common) if len(common) else 'none'}."
    )
    correlations = cohorts.rank_correlations
    if correlations:
        upper_end = f" to {max(correlations):.2f}" if len(correlations) > 1 else ""
        text += f" The rank correlation between the cohorts' rankings is {min(correlations):.2f}{upper_end}."
    return text


def _build_ranking_section(cohorts: CohortResults) -> Section:
    text = (
        "Each cohort was standardised, ranked and tested on its own, over the same grid. A variable that passes in one "
        "cohort and not in another has not been shown to differ between them. The table follows the pooled ranking; "
        "cohorts.csv has every variable and column."
    )
    percentages = cohorts.get_column("percent_chosen").head(MAX_PLOTTED_VARIABLES)
    is_selected = cohorts.get_column("selected").head(MAX_PLOTTED_VARIABLES)
    caption = "Percent chosen in each cohort, for the variables ranked best when pooled."
    if is_selected.any(axis=None):
        caption += " Filled marks passed the test."
    size = compute_figure_size(len(percentages) + 2)
    figure = Figure("cohorts", caption, lambda ax: plot_cohort_rankings(percentages, is_selected, ax), size)

    names = list(cohorts.tables)
    headings = _DETAILED_HEADINGS if len(names) <= _MAX_DETAILED_COHORTS else _BRIEF_HEADINGS
    columns = {
        f"{short_name}: {heading}": cohorts.combined[cohort, column]
        for cohort, short_name in zip(names, shorten_labels(names, _MAX_HEADING_LENGTH), strict=True)
        for column, heading in headings.items()
    }
    table = pd.DataFrame(columns).head(_MAX_TABLE_ROWS).rename_axis("Variable")
    return Section("The cohorts' rankings", [text, figure, table])


def _build_characteristics_section(characteristics: pd.DataFrame) -> Section:
    """Return the usual first table of a clinical paper."""
    text = (
        "Mean (SD) or n (%) of the samples analysed, before any transform. Means are compared by Kruskal-Wallis where "
        "Shapiro-Wilk rejects normality at 0.01. The p-values treat samples as independent, and are not corrected for "
        "their number."
    )
    table = characteristics.set_axis([*characteristics.columns[:-2], "Test", "p"], axis=1)
    return Section("The cohorts' characteristics", [text, table.rename_axis(["Variable", "Level"])])
