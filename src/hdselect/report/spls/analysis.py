"""Assemble the report of `hdselect spls`."""

import numpy as np
import pandas as pd

from hdselect.io.messages import format_list
from hdselect.report.content import Column, ReportPart, Section, merge_parts
from hdselect.report.spls.cohorts import build_cohort_part
from hdselect.report.spls.diagnostics import build_collinearity_part, build_influence_screen_part
from hdselect.report.spls.ranking import build_ranking_part
from hdselect.report.spls.tuned import build_bootstrap_part, build_seed_experiment_part, build_tuned_part
from hdselect.results.analysis import AnalysisResult
from hdselect.results.spls import RankingResult, SPLSResult


def build_spls_part(result: AnalysisResult[SPLSResult]) -> ReportPart:
    """Return the ranking or the tuned model, followed by each of the paper's other steps that ran."""
    method = result.method
    dataset = result.dataset
    if isinstance(method.selection, RankingResult):
        selection = build_ranking_part(method.selection, result)
    else:
        selection = build_tuned_part(method.selection, result)
    cohorts = build_cohort_part(method.cohorts, dataset)
    logged = dataset.pipeline.log_features
    log_method = f"We took the natural log of {format_list(logged, 12)}."
    log_caveat = f"Coefficients of {format_list(logged)} are per unit of the natural log."
    return merge_parts(
        ReportPart(methods=[log_method] if logged else []),
        selection,
        build_seed_experiment_part(method.seed_experiment),
        build_bootstrap_part(method.bootstrap),
        _build_cut_point_part(method),
        _build_label_part(method),
        cohorts,
        build_collinearity_part(method.collinearity, dataset),
        build_influence_screen_part(method.influence_screen, dataset),
        ReportPart(caveats=[log_caveat] if logged else []),
        leading=[cohorts],
    )


def _build_cut_point_part(method: SPLSResult) -> ReportPart:
    """Return the user's bands on the percentage chosen, as in the paper's tables, if any were given."""
    if not method.cut_points:
        return ReportPart()
    counts = [f"{count:,} reach {cut_point:g}%" for cut_point, count in reversed(method.counts_by_cut_point.items())]
    cut_points = format_list([f"{cut_point:g}%" for cut_point in method.cut_points], 9)
    column = Column(
        "Band (no test)",
        "The highest of your cut-points that its percentage reaches. This is not a test: noise reaches them too.",
    )
    table = _summarize_by_column(method.variables, "band_no_test", "Percent chosen")
    return ReportPart(
        findings=[f"By your own cut-points, which are not a test, {format_list(counts, 9)}."],
        columns={"band_no_test": column},
        sections=[Section("Your cut-points", ["They are not a test: noise reaches them too.", table])],
        methods=[f"Cut-points on the percentage ({cut_points}) are descriptive and control no error rate."],
    )


def _build_label_part(method: SPLSResult) -> ReportPart:
    """Return the user's label for each variable, such as a prior hypothesis, if any were given."""
    if not method.has_labels:
        return ReportPart()
    return ReportPart(
        columns={"label": Column("Label", "From your file. It plays no part in the fit.")},
        sections=[Section("Variables by label", [_summarize_by_column(method.variables, "label", "Label")])],
    )


def _summarize_by_column(variables: pd.DataFrame, column: str, heading: str) -> pd.DataFrame:
    """Return the counts and ranks of the ranked table `variables` for each value of `column`, under `heading`."""
    ranked = variables.assign(rank=np.arange(1.0, len(variables) + 1), name=variables.index)
    grouped = ranked.groupby(variables[column].replace("", "(none)").rename(heading), sort=False)
    return pd.DataFrame(
        {
            "Variables": grouped.size(),
            "Selected": grouped["selected"].sum(),
            "Median rank": grouped["rank"].median(),
            "Best ranked": grouped["name"].agg(lambda names: format_list(names.tolist(), 3)),
        }
    )
