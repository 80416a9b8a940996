"""The sixth question of the default analysis: which variables modify the treatment effect?"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hdselect.data.dataset import Dataset
from hdselect.io.messages import format_count, format_list
from hdselect.plot.forest import plot_forest
from hdselect.report.content import Answer, Block, Column, Figure, ReportPart, Section
from hdselect.report.design import describe_comparison_scope
from hdselect.report.formatting import (
    capitalize_first,
    format_cell,
    format_interval,
    format_percentage,
    format_probability,
)
from hdselect.report.naming import apply_labels, format_variable_set, format_variables
from hdselect.report.signal import format_p_value
from hdselect.report.wording import get_wording
from hdselect.results.analysis import AnalysisResult
from hdselect.results.associations import compute_tested_units
from hdselect.results.default import DefaultResult
from hdselect.results.treatment import BALANCE_ALPHA, EffectByThirds, TreatmentResult
from hdselect.results.validation import EFFECT_COLUMNS

TREATMENT_QUESTION = "Which variables modify the treatment effect?"
_INTERACTION_COLUMNS = [f"interaction_{name}" for name in EFFECT_COLUMNS]
# The number of variables, and of discoveries, that the answer names.
_MAX_NAMED_ITEMS = 5
# The number of variables in the section's table. variables.csv has all.
_MAX_TABLE_ROWS = 15


def build_treatment_part(analysis: AnalysisResult[DefaultResult]) -> ReportPart:
    """Return the answer, section, columns and methods on the treatment; nothing if the analysis has none."""
    result = analysis.method.treatment
    if result is None:
        return ReportPart()
    dataset = analysis.dataset
    blocks = _build_variable_blocks(result, analysis.variables, dataset)
    if result.thirds is not None:
        blocks += _build_thirds_blocks(result, result.thirds, dataset)
    warnings = []
    if not result.is_converged:
        warnings.append(
            "The chains of the interactions' model still disagree, so another seed may name other modifiers."
        )
    if not result.are_arms_comparable:
        warnings.append(f"The arms of {result.treatment.column} are not comparable, so no effect of it need be causal.")
    saved_model = (
        f"The other answers and the saved model adjust for {result.treatment.column}, and hold no interaction: a "
        "prediction is for the arm that a new sample names, under one treatment effect for all."
    )
    return ReportPart(
        answers=[Answer(TREATMENT_QUESTION, _describe_answer(result, dataset))],
        findings=[saved_model],
        warnings=warnings,
        columns=_describe_columns(result, dataset),
        sections=[Section(TREATMENT_QUESTION, blocks)],
        methods=[_describe_methods(result, dataset)],
    )


def encode_treatment(result: TreatmentResult) -> dict[str, Any]:
    """Return the entry "treatment" of run.json."""
    overall = result.overall
    return {
        "column": result.treatment.column,
        "reference_arm": result.treatment.reference_arm,
        "treated_arm": result.treatment.treated_arm,
        "n_reference": int(overall["n_reference"]),
        "n_treated": int(overall["n_treated"]),
        **overall[EFFECT_COLUMNS].to_dict(),
        "global_p_value": result.signal_test.p_value,
        "balance_p_value": result.balance_test.p_value,
        "arms_comparable": result.are_arms_comparable,
        "n_interacting": len(result.significant_variables),
        "discoveries": [
            {"probability": found.probability, "variable": found.variables.tolist()} for found in result.discoveries
        ],
        "converged": result.is_converged,
        "thirds": None if result.thirds is None else result.thirds.table.to_dict("index"),
    }


def _describe_answer(result: TreatmentResult, dataset: Dataset) -> str:
    sentences = []
    if not result.are_arms_comparable:
        sentences.append(
            f"The arms are not comparable: {result.treatment.column} can be predicted from the variables "
            f"({format_p_value(result.balance_test)}). If it was not randomised, or the variables were measured after "
            "treatment began, what follows may reflect that in place of an effect."
        )
    sentences += [_describe_signal(result, dataset), *_describe_modifiers(result, dataset)]
    overall = _format_effect(result.overall[EFFECT_COLUMNS], dataset)
    sentences.append(f"{capitalize_first(_name_effect(result, dataset))} is {overall} overall.")
    if result.thirds is not None and result.has_signal:
        effects = [_format_effect(row, dataset) for row in result.thirds.table[EFFECT_COLUMNS].to_numpy()]
        sentences.append(
            f"From the lowest to the highest third of its out-of-fold prediction, it is {format_list(effects)}."
        )
    return " ".join(sentences)


def _describe_signal(result: TreatmentResult, dataset: Dataset) -> str:
    test = result.signal_test
    subject = f"the effect of {result.treatment.column}"
    evidence = f"(signal test of interactions, {format_p_value(test)})"
    if result.has_signal:
        return f"{capitalize_first(subject)} depends on one or more of the variables {evidence}."
    if len(result.significant_variables):
        return f"The test of all variables together did not pass {evidence}, so take what is named as tentative."
    return f"None was found: {subject} varies with the variables no more than chance could make it {evidence}."


def _describe_modifiers(result: TreatmentResult, dataset: Dataset) -> list[str]:
    """Return a sentence each on the discoveries and on the tests of single variables, if they name any."""
    sentences = []
    if discoveries := result.discoveries:
        phrases = [format_variable_set(dataset, found.variables) for found in discoveries[:_MAX_NAMED_ITEMS]]
        if len(discoveries) > _MAX_NAMED_ITEMS:
            phrases.append(f"and {len(discoveries) - _MAX_NAMED_ITEMS:,} more")
        sentences.append(f"{format_count(len(discoveries), 'discovery', 'discoveries')}: {'; '.join(phrases)}.")
    elif result.has_signal:
        sentences.append("No variable, and no narrow set of them, stands out surely enough to be a discovery.")
    significant = result.significant_variables
    if len(significant):
        sentences.append(
            f"Tested alone, {format_count(len(significant), 'variable interacts', 'variables interact')} with it at a "
            f"false discovery rate of {format_percentage(result.alpha)}: "
            f"{format_variables(dataset, significant, _MAX_NAMED_ITEMS)}."
        )
    return sentences


def _name_effect(result: TreatmentResult, dataset: Dataset) -> str:
    """Return a phrase such as "the difference in y for arm = B against A"."""
    treatment = result.treatment
    measure = f"the difference in {dataset.outcome}"
    if dataset.kind.ratio_name:
        measure = f"the ratio of the {get_wording(dataset).quantity}"
    return f"{measure} for {treatment.column} = {treatment.treated_arm} against {treatment.reference_arm}"


def _format_effect(effect_and_limits: Any, dataset: Dataset) -> str:
    """Return a difference, or an exponentiated log ratio, with its interval."""
    values = np.asarray(effect_and_limits, dtype=np.float64)
    if np.isnan(values).any():
        return "not estimable"
    with np.errstate(over="ignore"):
        return format_interval(np.exp(values) if dataset.kind.ratio_name else values, is_score=False)


def _describe_columns(result: TreatmentResult, dataset: Dataset) -> dict[str, Column]:
    treatment = result.treatment
    slope = f"Its slope on {get_wording(dataset).coefficient_scale}, per unit,"
    descriptions = {
        "interaction_effect": (
            "Interaction",
            f"{slope} in {treatment.column} = {treatment.treated_arm} less that in {treatment.reference_arm}.",
        ),
        "interaction_q_value": ("Interaction q", "The false discovery rate at which that interaction passes."),
        "interaction_discovery": ("Modifier", "At least one of the variables with this number probably modifies it."),
    }
    return {name: Column(label, text, on_console=False) for name, (label, text) in descriptions.items()}


def _build_variable_blocks(result: TreatmentResult, variables: pd.DataFrame, dataset: Dataset) -> list[Block]:
    """Return the table of the leading interactions beside the main effects, after its explanation."""
    names = result.variables.index[:_MAX_TABLE_ROWS]
    leading = variables.loc[names]
    steps = compute_tested_units(dataset, names)["step"].to_numpy()[:, None]
    columns = {
        "Main effect": [_format_effect(row, dataset) for row in leading[EFFECT_COLUMNS].to_numpy() * steps],
        "Interaction": [_format_effect(row, dataset) for row in leading[_INTERACTION_COLUMNS].to_numpy() * steps],
        "p": list(map(format_cell, leading["interaction_p_value"])),
        "q": list(map(format_cell, leading["interaction_q_value"])),
        "Probability": list(map(format_probability, leading["interaction_probability"])),
        "Discovery": list(map(format_cell, leading["interaction_discovery"].astype(object))),
    }
    change = "the factor on" if dataset.kind.ratio_name else "the change in"
    main_effect = f"the {dataset.kind.ratio_name.lower() or 'slope'}"
    text = (
        "The leading variables, with effects per standard deviation (0/1 variables: 1 against 0) and "
        f"{format_percentage(1 - result.alpha)} intervals. The main effect is {main_effect} over both arms, and the "
        f"interaction is {change} {_name_effect(result, dataset)}. The probability is that of an interaction beside "
        "all other terms. Only a discovery or a small q carries a guarantee: some variable comes first on noise too."
    )
    return [text, pd.DataFrame(columns, pd.Index(apply_labels(names, dataset.labels), name="Variable"))]


def _build_thirds_blocks(result: TreatmentResult, thirds: EffectByThirds, dataset: Dataset) -> list[Block]:
    """Return the table and the figure of the treatment effect by thirds, after their explanation."""
    treatment = result.treatment
    effects = pd.concat([result.overall.to_frame("all").T, thirds.table])
    labels = ["All samples", *(f"{third.capitalize()} third" for third in thirds.table.index)]
    measure = dataset.kind.ratio_name or "Difference"
    columns = {
        f"{treatment.column} = {treatment.reference_arm}": effects["n_reference"].to_numpy(int),
        f"{treatment.column} = {treatment.treated_arm}": effects["n_treated"].to_numpy(int),
        measure: [_format_effect(row, dataset) for row in effects[EFFECT_COLUMNS].to_numpy()],
    }
    reading = "The signal test did not pass, so the thirds may differ by chance alone."
    if result.has_signal:
        reading = (
            f"The predicted benefit is greatest in the highest third if the aim is to raise "
            f"{get_wording(dataset).explained}, and in the lowest third if it is to lower it."
        )
    counted = "" if dataset.design.unit_ids is None else " Replicates count once."
    text = (
        f"Each sample's treatment effect was predicted by a model that had not seen it, in {thirds.n_folds} folds. "
        f"The table counts the samples in each third of that prediction, and gives the effect observed there.{counted} "
        f"{reading}"
    )
    caption = (
        f"{capitalize_first(_name_effect(result, dataset))}, overall (diamond) and by thirds of its out-of-fold "
        f"prediction (squares), with {format_percentage(1 - result.alpha)} intervals."
    )
    rows = effects.assign(label=labels, is_overall=effects.index == "all")
    xlabel = f"{measure}, {treatment.treated_arm} against {treatment.reference_arm}"
    blocks: list[Block] = [text, pd.DataFrame(columns, pd.Index(labels, name="Predicted effect"))]
    if rows["effect"].notna().any():
        draw = partial(plot_forest, rows, xlabel, bool(dataset.kind.ratio_name))
        blocks.append(Figure("treatment_thirds", caption, draw, (5.5, 2.2)))
    return blocks


def _describe_methods(result: TreatmentResult, dataset: Dataset) -> str:
    treatment = result.treatment
    thirds = ""
    if result.thirds is not None:
        thirds = (
            f" That model was refitted in {result.thirds.n_folds} folds, and the treatment effect was estimated in "
            "each third of its held-out predictions."
        )
    return (
        f"The treatment was {treatment.column} ({treatment.treated_arm} against {treatment.reference_arm}). Whether "
        "any variable modified its effect was tested by flipping the signs of the score contributions for that effect, "
        "given the full model's prognosis. Each variable's interaction was estimated"
        f"{describe_comparison_scope(dataset)} by {get_wording(dataset).marginal_model_name} regression that held its "
        "main effect, the arm and any covariates. Modifiers were discovered among the products of the variables with "
        "the arm, in a spike-and-slab model that held all main effects, at an expected false share of "
        f"{format_percentage(result.false_share)}.{thirds} The arms were compared by the signal test with the arm as "
        f"the outcome, at the level {BALANCE_ALPHA:g}."
    )
