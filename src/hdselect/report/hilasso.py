"""The report of a Hi-LASSO fit."""

import pandas as pd

from hdselect import plot
from hdselect.data.dataset import Dataset
from hdselect.errors import format_option, format_parameter_name
from hdselect.io.messages import format_count
from hdselect.methods.hilasso.estimator import N_REFIT_RESAMPLES, HiLasso
from hdselect.methods.hilasso.selection import JOINT_P_VALUE_FACTOR, MARGINAL_ALPHA_FACTOR
from hdselect.plot.style import compute_figure_size
from hdselect.report.associations import EMPTY_SELECTION_CAVEAT
from hdselect.report.content import Column, Figure, ReportPart, Section, merge_parts
from hdselect.report.figures import (
    MAX_PLOTTED_VARIABLES,
    build_correlation_figures,
    build_ranking_figure,
    describe_effect_quantity,
)
from hdselect.report.formatting import format_cell, format_percentage
from hdselect.report.naming import format_variables
from hdselect.report.roles import build_role_part
from hdselect.report.signal import SIGNAL_METHODS, build_opening, format_p_value
from hdselect.report.wording import get_wording
from hdselect.results.analysis import AnalysisResult
from hdselect.results.methods import HiLassoResult

REFERENCES = (
    "Kim et al. (2019). Hi-LASSO: High-dimensional LASSO. IEEE Access 7, 44562.",
    "Jo et al. (2022). Hi-LASSO: High-performance Python and Apache Spark packages for feature selection with "
    "high-dimensional data. PLOS ONE, e0278570. doi:10.1371/journal.pone.0278570",
)


def build_hilasso_part(result: AnalysisResult[HiLassoResult]) -> ReportPart:
    """Return the selection, any roles of its variables, the joint model and the plots."""
    method = result.method
    model = method.model
    dataset = result.dataset
    selection = ReportPart(
        findings=build_opening(_build_headline(model, dataset, result.selected_variables), result),
        caveats=_build_caveats(model),
        columns=_describe_columns(model, dataset),
        sections=[*_build_effect_sections(method.joint_effects, dataset), Section("Plots", _build_figures(result))],
        diagnostics=[_build_bootstrap_section(model)],
        methods=[_describe_methods(model, dataset)],
        references=REFERENCES,
    )
    if method.roles is None:
        return selection
    roles = build_role_part(method.roles, dataset)
    return merge_parts(selection, roles, leading=[roles])


def _build_headline(model: HiLasso, dataset: Dataset, selected: list[str]) -> list[str]:
    """Return the sentence on the `selected` variables. If there are none, any signal test is the headline."""
    variables = format_count(dataset.n_variables, "variable")
    if not selected:
        return [] if model.signal_test_ else [f"Nothing passed the paper's binomial test among {variables}."]
    adjustment = ", after adjusting for the covariates" if dataset.covariates else ""
    return [
        f"Selected {len(selected):,} of {variables} as associated with {get_wording(dataset).headline_name}"
        f"{adjustment}: {format_variables(dataset, selected)}."
    ]


def _build_caveats(model: HiLasso) -> list[str]:
    """Return what a selection, or the lack of one, does and does not show under the test of `model`."""
    if not model.selected_.any():
        return [
            EMPTY_SELECTION_CAVEAT,
            "The ranking carries no guarantee. Some variable always comes first, even when the outcome is noise.",
        ]
    meaning = (
        "A selected variable is associated with the outcome, alone or beside others, and possibly through correlated "
        "neighbours. That does not show that it is needed beside the others, or that it is a cause."
    )
    if model.test == "binomial":
        guarantee = (
            "The paper's binomial test controls no error rate: it selects variables even when the outcome is noise, "
            f"and its p-values are only scores. The default, {format_option('test', 'permutation')}, is calibrated."
        )
        return [guarantee, meaning]
    guarantee = (
        "Were the outcome unrelated to every variable, the chance of selecting anything would be at most "
        f"{format_percentage(model.alpha)}. That is the only guarantee: beside true finds, some false ones can pass."
    )
    effects = (
        "Coefficients were estimated after selection, on the same samples. They are shared out among correlated "
        "variables, and have no valid confidence intervals. A variable left out may still be associated: where many "
        "share a signal, Hi-LASSO keeps only some of them."
    )
    return [meaning, guarantee, effects]


def _describe_columns(model: HiLasso, dataset: Dataset) -> dict[str, Column]:
    scale = get_wording(dataset).coefficient_scale
    source = "a ridge refit on the selection" if model.test == "permutation" else "the mean over draws"
    columns = {
        "coefficient": Column(
            "Coefficient",
            f"Change in {scale} per unit, with the other selected variables held fixed ({source}); else 0.",
        ),
        "importance": Column("Importance", "Mean absolute standardised coefficient over the draws of procedure 1."),
        "selection_frequency": Column(
            "Frequency", "The share of procedure 2's draws that kept it, among those that held it."
        ),
    }
    if model.test == "binomial":
        return columns | {"binomial_p_value": Column("Binomial p", "The paper's score. It controls no error rate.")}
    rule = (
        "The signal test passed, the variable was shortlisted, and a test of it alone or beside others confirmed it "
        "(confirmation_q_value in variables.csv). If none is confirmed, the most clearly associated are selected."
    )
    return columns | {"selected": Column("Selected", rule)}


def _build_effect_sections(joint_effects: pd.DataFrame, dataset: Dataset) -> list[Section]:
    """Return the section on the joint model, unless the variable table already shows all that it would."""
    ratio_name = dataset.kind.ratio_name
    if joint_effects.empty or not (ratio_name or dataset.covariates):
        return []
    label = ratio_name or f"Change in {dataset.outcome}"
    units = joint_effects["per"].where(joint_effects["per"] != "SD", "SD of " + joint_effects["sd"].map(format_cell))
    table = pd.DataFrame({f"{label}, others fixed": joint_effects["effect"], "Per": units})
    table = table.rename(index={name: f"{name} (covariate)" for name in dataset.covariates}).rename_axis("Variable")
    text = (
        "This is the model that predicts. Each effect is for one standard deviation (SD), or for 1 against 0, with the "
        "other variables of the model held fixed. Correlated variables share their effect and are shrunk (covariates "
        "apart), so these can be far smaller than a variable's own association, or of the other sign. They have no "
        "valid confidence intervals."
    )
    if ratio_name:
        text += f" A ratio above 1 raises the {get_wording(dataset).quantity}."
    return [Section("The joint model, estimated after selection", [text, table])]


def _build_figures(result: AnalysisResult[HiLassoResult]) -> list[Figure]:
    """Return the ranking, any permutation plot, the bootstrap coefficients and the correlations."""
    model = result.method.model
    dataset = result.dataset
    figures = [build_ranking_figure(model, result.variables, describe_effect_quantity(result))]
    if model.null_importances_ is not None:
        caption = (
            "Importances in order of size (points), against the same procedure on permuted outcomes (grey). Only "
            "filled points were selected. Variables that share a signal can lie below the grey, and unrelated ones "
            "that follow true finds can lie above it, so this plot is no test."
        )
        figures.append(Figure("permutations", caption, lambda ax: plot.permutations(model, ax), (6.5, 3.3)))
    caption = (
        "Coefficients of the best-ranked variables over the draws of procedure 2 that held them. "
        f"{'Filled points were selected' if model.selected_.any() else 'None was selected'}. Colour is the sign of "
        "that joint coefficient, which can differ from the variable's own association. The bars show how much an "
        "estimate depends on the draw; they are not confidence intervals."
    )
    size = compute_figure_size(min(MAX_PLOTTED_VARIABLES, dataset.n_variables))
    figures.append(
        Figure(
            "bootstrap_spread",
            caption,
            lambda ax: plot.bootstrap_spread(model, dataset.X, MAX_PLOTTED_VARIABLES, ax),
            size,
        )
    )
    return figures + build_correlation_figures(model, dataset)


def _build_bootstrap_section(model: HiLasso) -> Section:
    """Return the diagnostics on the numbers of bootstrap replicates and of permutations."""
    paragraphs = [
        f"Procedure 1 made {model.n_draws_[0]:,} draws of {model.q1_:,} variables, and procedure 2 made "
        f"{model.n_draws_[1]:,} draws of {model.q2_:,}. Variables near the threshold can change with the seed; "
        f"a larger {format_parameter_name('L')} steadies them."
    ]
    test = model.signal_test_
    if test is not None:
        paragraphs.append(
            f"The signal test made {format_count(test.n_permutations, 'permutation')} ({format_p_value(test)}). "
            f"Procedure 1 was repeated on {format_count(model.n_permutations_, 'permuted outcome')}."
        )
    return Section("Draws and permutations" if model.n_permutations_ else "Draws", paragraphs)


def _describe_methods(model: HiLasso, dataset: Dataset) -> str:
    wording = get_wording(dataset)
    text = (
        f"Variables were selected with Hi-LASSO (Kim et al. 2019; Jo et al. 2022) in a {wording.model_name} model"
        f"{wording.model_details}. In the first procedure, elastic nets were fitted to {model.n_draws_[0]:,} "
        f"bootstrap samples of {model.q1_:,} randomly drawn, standardised variables each (L = {model.L}), and a "
        "variable's importance was its mean absolute coefficient. In the second, adaptive LASSO models were fitted to "
        f"{model.n_draws_[1]:,} bootstrap samples of {model.q2_:,} variables, drawn and penalised according to "
        "importance. Penalties were chosen by five-fold cross-validation within each sample. "
    )
    if model.test == "binomial":
        return text + (
            f"A variable was selected if the binomial test of Jo et al. (2022) gave p < {model.alpha:g}; this rule "
            "does not control the false discovery rate. Coefficients are means over the bootstrap samples."
        )
    null_outcomes = wording.null_outcomes if dataset.covariates else "permutations of the outcome"
    return text + (
        f"{SIGNAL_METHODS} Variables were selected only if that test gave p ≤ {model.alpha:g}. Those retained most "
        "often by the second procedure, and those most clearly associated on their own, were shortlisted. Each was "
        "tested alone. Those that the second procedure retained were also tested by least squares with robust errors, "
        f"beside variables that had passed or were more important than under {null_outcomes}; these p-values were "
        f"multiplied by {JOINT_P_VALUE_FACTOR}. A variable was selected if its smallest p-value passed the "
        f"Benjamini-Hochberg procedure at {model.alpha:g} over all variables, or at "
        f"{MARGINAL_ALPHA_FACTOR * model.alpha:g} if it was also associated on its own (if none passed, the most "
        "clearly associated were selected). Coefficients are means of cross-validated ridge regressions on the "
        f"selected variables in {N_REFIT_RESAMPLES} bootstrap samples, and are not corrected for selection."
    )
