"""The report of the ranking by all-possible SPLS."""

import pandas as pd

from hdselect import plot
from hdselect.data.dataset import Dataset
from hdselect.io.messages import format_count, format_list
from hdselect.methods.spls.all_possible import AllPossibleSPLS
from hdselect.report.content import Column, Figure, ReportPart, Section
from hdselect.report.figures import build_correlation_figures, build_ranking_figure, describe_effect_quantity
from hdselect.report.formatting import format_percentage
from hdselect.report.naming import format_variables
from hdselect.report.signal import build_opening, format_p_value
from hdselect.report.spls import tuned
from hdselect.report.wording import get_wording
from hdselect.results.analysis import AnalysisResult
from hdselect.results.regions import get_feature_axis
from hdselect.results.spls import N_COMMON_FACTORS, RankingResult, TunedModel

REFERENCE = (
    "Olson Hunt MJ, et al. (2014). A variant of sparse partial least squares for variable selection and data "
    "exploration. Frontiers in Neuroinformatics."
)
_MEAN_ESTIMATE_NOTE = (
    "variables.csv also has the paper's mean non-zero estimate: a variable's mean standardised coefficient in the "
    "models that select it. It describes the grid, in whose large models correlated variables cancel each other, and "
    "is no estimate of a direction or a size."
)
# The number of best-ranked variables that the first sentence names.
_N_NAMED_VARIABLES = 5


def build_ranking_part(ranking: RankingResult, result: AnalysisResult) -> ReportPart:
    """Return the `ranking` with its step-down test, and the section on the traditional, tuned model."""
    model = ranking.model
    dataset = result.dataset
    return ReportPart(
        findings=_build_findings(ranking, result),
        caveats=_build_caveats(model, dataset),
        columns=_describe_columns(model, dataset),
        sections=[
            Section("Plots", _build_figures(model, result)),
            tuned.build_tuning_section(ranking.tuned_model, "Traditional SPLS"),
        ],
        diagnostics=[
            _build_test_section(model, ranking.variables),
            Section("The paper's table", [_MEAN_ESTIMATE_NOTE]),
        ],
        methods=[_describe_methods(model, ranking.tuned_model, dataset)],
        references=[REFERENCE, *tuned.REFERENCES],
    )


def _build_findings(ranking: RankingResult, result: AnalysisResult) -> list[str]:
    """Return the sentences on the best-ranked variables and on the test. A test that selects nothing comes first."""
    dataset = result.dataset
    n_selected = len(result.selected_variables)
    variables = format_count(len(ranking.variables), "variable")
    test = f"passed the test of association with {get_wording(dataset).headline_name}"
    top_variables = _describe_top_variables(ranking, dataset)
    if not n_selected:
        return [*build_opening([f"None of {variables} {test}."], result), top_variables]
    rounds = [f"{count:,} in round {number}" for number, count in enumerate(ranking.counts_by_round, start=1)]
    findings = build_opening(
        [top_variables, f"{n_selected:,} of {variables} {test}: {format_list(rounds, 6)}."], result
    )
    if ranking.model.factor_round_:
        findings.append(
            "A few common factors hold nearly all of the variables' variance, as in spectra. Those of round "
            f"{ranking.model.factor_round_} are related to the outcome once those factors are held fixed."
        )
    if ranking.common_factor_proportion is not None:
        findings.append(
            "So many passed because the test is one of association: every variable that carries a factor related to "
            f"the outcome passes, needed or not. Here {N_COMMON_FACTORS} common factors hold "
            f"{ranking.common_factor_proportion:.0%} of the selected variables' variance. Go by the ranking and the "
            "round, not by the length of the list."
        )
    return findings


def _describe_top_variables(ranking: RankingResult, dataset: Dataset) -> str:
    """Return the sentence on the variables that the grid's models chose most often."""
    percentages = ranking.variables["percent_chosen"]
    opening = f"Chosen most often by {format_count(ranking.model.n_selected_.size, 'sparse PLS model')}"
    tied = percentages.index[percentages == percentages.iloc[0]]
    if len(tied) > _N_NAMED_VARIABLES:
        names = format_variables(dataset, tied, 2 * _N_NAMED_VARIABLES)
        return f"{opening}, each by {percentages.iloc[0]:.3g}%: {names}."
    top = percentages.head(_N_NAMED_VARIABLES)
    if get_feature_axis(dataset) is not None:
        return f"{opening}: {format_variables(dataset, top.index)}."
    phrases = [f"{format_variables(dataset, [name])} ({percentage:.3g}%)" for name, percentage in top.items()]
    return f"{opening}: {format_list(phrases)}."


def _build_caveats(model: AllPossibleSPLS, dataset: Dataset) -> list[str]:
    percentage_caveat = (
        "Percent chosen orders the variables, but its level is no evidence: the first scores 100% even when the "
        "outcome is noise."
    )
    if not model.selected_.any():
        return [
            f"The ranking carries no guarantee. {percentage_caveat}",
            "This does not show that nothing matters. "
            f"Weak effects can go unseen in {format_count(dataset.n_samples, 'sample')}.",
        ]
    return [
        "A selected variable is associated with the outcome, possibly through correlated neighbours. That does not "
        "show that it is needed beside the others, or that it is a cause.",
        "Were the outcome unrelated to every variable, the chance of selecting anything would be at most "
        f"{format_percentage(model.alpha)}. Each selected variable has a q-value (estimated false discovery rate "
        f"within its round) of at most {model.alpha:g}.",
        percentage_caveat,
        "The coefficients belong to a joint fit made after selection, and have no valid confidence intervals. "
        "For a variable's direction and size, quote its own effect.",
    ]


def _describe_columns(model: AllPossibleSPLS, dataset: Dataset) -> dict[str, Column]:
    wording = get_wording(dataset)
    min_q_value = 1 / (model.n_permutations_ + 1)
    return {
        "selected": Column(
            "Selected", f"Whether it passed the step-down test, with a q-value of at most {model.alpha:g}."
        ),
        "coefficient": Column(
            "Coefficient",
            f"Change in {wording.linear_predictor} per unit of the variable, from PLS on the selection; else 0.",
        ),
        "percent_chosen": Column("% chosen", "The share of the grid's models that select it. A rank, not a test."),
        "traditional_estimate": Column(
            "Traditional",
            f"Its standardised coefficient in the one model that cross-validation prefers.{wording.sign_meaning}",
            on_console=False,
        ),
        "percent_unsaturated": Column(
            "% unsat.",
            "Percent chosen among the unsaturated models: those that leave some variable out.",
            on_console=False,
        ),
        "q_value": Column(
            "q-value",
            "The estimated share of false finds in its round, but never less than the signal test's p-value. "
            f"{model.n_permutations_:,} permutations cannot show a value below {min_q_value:.3g}.",
            min_value=min_q_value,
        ),
        "round": Column(
            "Round",
            "When it passed. "
            + ("" if model.factor_round_ == 1 else "1: alone. Later: beside the variables of earlier rounds. ")
            + (f"{model.factor_round_}: beside the common factors." if model.factor_round_ else ""),
        ),
    }


def _build_figures(model: AllPossibleSPLS, result: AnalysisResult) -> list[Figure]:
    caption = (
        "How many variables each model of the grid selects. Models that select every variable do not help to rank them."
    )
    return [
        build_ranking_figure(model, result.variables, describe_effect_quantity(result)),
        Figure("selection_map", caption, lambda ax: plot.selection_map(model, ax=ax)),
        *build_correlation_figures(model, result.dataset),
    ]


def _build_test_section(model: AllPossibleSPLS, table: pd.DataFrame) -> Section:
    """Return the diagnostics of the step-down test, with the variables that passed in each round."""
    text = (
        f"Nothing is selected unless the signal test passes; here {format_p_value(model.signal_test_)}. The first "
        "round then tests each variable alone. Each later round holds fixed what has passed, and tests the rest."
    )
    names_by_round = table[table["selected"]].groupby("round").groups
    rows = {number: (len(names), format_list(names.tolist())) for number, names in names_by_round.items()}
    rounds = pd.DataFrame.from_dict(rows, orient="index", columns=["Passed", "Best ranked"]).rename_axis("Round")
    return Section("The step-down test", [text, rounds] if rows else [text])


def _describe_methods(model: AllPossibleSPLS, tuned_model: TunedModel, dataset: Dataset) -> str:
    wording = get_wording(dataset)
    refit = (
        "partial least squares (de Jong 1993) on the selected variables, with a cross-validated number of components"
    )
    factor_round = ""
    if model.factor_round_:
        factor_round = " A last round held fixed the variables' leading principal components."
    return (
        f"Sparse partial least squares (SPLS; Chun and Keleş 2010) was fitted to the {tuned.describe_scaling(model)} "
        f"variables and the outcome{wording.class_coding} at every combination of K = 1 to {model.components_[-1]} "
        f"components and sparsity η = {tuned.format_etas(model)} (all-possible SPLS; Olson Hunt et al. 2014). "
        f"Variables were ranked by the percentage of these {model.n_selected_.size:,} models that selected them. A "
        "cut-off came from a step-down test, run only if a permutation test of any signal "
        f"({model.n_permutations_:,} permutations) gave p ≤ {model.alpha:g}. In each round, the remaining variables "
        "were tested one at a time, beside those already selected, and those with a Benjamini-Hochberg "
        f"q ≤ {model.alpha:g} were selected.{factor_round} Coefficients were estimated by {refit}"
        f"{wording.calibration}, and are not corrected for selection. For comparison, a single SPLS model was tuned by "
        f"{tuned.describe_tuning_folds(tuned_model)} (K = {tuned_model.n_components_}, η = {tuned_model.eta_:g})."
    )
