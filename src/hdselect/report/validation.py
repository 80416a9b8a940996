"""The report of `hdselect validate`."""

import numpy as np
import pandas as pd

from hdselect.core.outcomes import Binary, Outcome
from hdselect.data.checks.cohort_moments import HARMONIZED
from hdselect.errors import format_option
from hdselect.io.messages import format_count, format_list
from hdselect.report import clinical
from hdselect.report import scores as score_report
from hdselect.report.content import Block, ReportContent, Section
from hdselect.report.design import format_block_scope
from hdselect.report.formatting import format_cell, format_interval, format_score, format_settings
from hdselect.report.wording import WORDING
from hdselect.results.scores import MAIN_MODEL, PredictionScores
from hdselect.results.validation import (
    EFFECT_COLUMNS,
    RECALIBRATED_MODEL_FILE,
    RECALIBRATION_FOLD_COUNT,
    REPLICATION_ALPHA,
    ValidationResult,
)
from hdselect.stats.scores import Score

# The number of variables in the table of effects. effects.csv has all.
_MAX_TABLE_ROWS = 40
_RISK_SPLIT_EXPLANATION = "A sample is at higher risk if the saved model scores it above the median of the new samples."
_UNCORRECTED_CAVEAT = (
    "The model was applied as it was saved. Nothing corrects for a change of platform, batch or population; "
    "the calibration plot shows any shift."
)
_OVERLAP_CAVEAT = (
    "This is a validation only if no new sample, and no other sample of the same person, was used in training."
)


def build_validation_report(result: ValidationResult) -> ReportContent:
    """Return the whole report of `result`."""
    scores = result.scores
    noun = "new sample" if result.is_overlap_checked else "sample"
    samples = format_count(int(np.count_nonzero(scores.target.weights)), noun)
    outcome = WORDING[type(scores.target)].validation_name.format(outcome=scores.outcome_name, classes=scores.classes)
    tested_effects = result.effects.dropna(subset="effect")
    risk_split = score_report.RiskSplit(float(np.median(scores.predictions)), _RISK_SPLIT_EXPLANATION)
    figures = score_report.build_score_figures(scores, risk_split)
    score_blocks: list[Block] = [
        score_report.build_score_table(scores, "Saved model"),
        score_report.describe_score_scales(scores),
        *score_report.describe_assumption_checks(scores),
        *clinical.build_calibration_blocks(scores),
        *score_report.build_stratum_blocks(scores, scores.stratum_scores),
        *figures[1:],
    ]
    grouping = "" if scores.groups is None else ", summed within groups"
    harmonization = [note.text for note in result.notes if note.kind == HARMONIZED]
    is_unadjusted = not harmonization and result.settings.get("prevalence") is None
    return ReportContent(
        title=f"Validation: {scores.outcome_name}",
        findings=[
            f"For {outcome} in {samples}, {score_report.describe_primary_score(scores)}",
            *_describe_faults(result),
            *score_report.describe_score_outliers(scores),
            *clinical.describe_calibration(scores),
            *clinical.describe_risk_scores(scores),
            *_describe_recalibration(result),
            _describe_model(result),
            *_describe_replication(tested_effects),
        ],
        lead_figure=figures[0] if figures else None,
        caveats=[*([_UNCORRECTED_CAVEAT] if is_unadjusted else harmonization), _OVERLAP_CAVEAT],
        sections=[
            Section("Scores", score_blocks),
            *_build_decision_sections(result),
            *_build_effect_sections(tested_effects, scores.target),
        ],
        notes=result.notes,
        methods=[
            f"The saved model was applied, without refitting, to {samples}.",
            f"The 95% intervals came from the samples' influence functions{grouping}, on a logit or log scale.",
            *clinical.describe_clinical_methods(scores),
        ],
        settings=format_settings({"command": "validate", **result.settings}, result.inputs),
    )


def _describe_faults(result: ValidationResult) -> list[str]:
    """Return any verdict on calibration, with the options that can mend it."""
    scores = result.scores
    verdicts = clinical.describe_calibration_faults(scores)
    if not verdicts or scores.clinical is None or not scores.clinical.has_ranking_skill:
        return verdicts
    has_level_fault = any(fault.is_of_level and fault.stratum is None for fault in scores.clinical.faults)
    sentences = list(verdicts)
    prevalence = result.settings.get("prevalence")
    if has_level_fault and prevalence is not None and _contradicts_prevalence(scores.target, prevalence):
        sentences.append(
            f"That is expected, since {format_option('prevalence', prevalence)} is not the share of cases among these "
            f"samples. To represent that population, give {format_option('weights')}."
        )
        return [" ".join(sentences)]  # A refit to these samples would undo the requested shift.
    if has_level_fault and isinstance(scores.target, Binary) and prevalence is None:
        sentences.append(f"If cases are rarer or commoner here than in training, give {format_option('prevalence')}.")
    if result.recalibration is None:
        sentences.append(f"{format_option('recalibrate', True)} saves a copy that is refitted to these samples.")
    return [" ".join(sentences)]


def _contradicts_prevalence(target: Outcome, prevalence: float) -> bool:
    """Return whether the share of cases in `target` is more than three standard errors from `prevalence`."""
    effective_size = target.weights.sum() ** 2 / np.sum(target.weights**2)
    standard_error = np.sqrt(prevalence * (1 - prevalence) / effective_size)
    return bool(abs(np.average(target.values, weights=target.weights) - prevalence) > 3 * standard_error)


def _describe_recalibration(result: ValidationResult) -> list[str]:
    """Return what was refitted in any copy, and its cross-validated error beside that of the saved model."""
    if result.recalibration is None:
        return []
    slopes, scores = result.recalibration
    baseline = "baseline hazard" if scores.survival is not None else "intercept"
    if scores.strata is not None:
        baseline += f" for each {scores.strata.name}"
    text = f"The copy {RECALIBRATED_MODEL_FILE} has a new {baseline}"
    if result.variables or result.covariates:
        text += f", and its coefficients are multiplied by {format_list([f'{slope:z.2f}' for slope in slopes])}"
    text += "."
    error = _get_prediction_error(scores)
    original_error = _get_prediction_error(result.scores)
    if error is None or original_error is None:
        return [text]
    interval = format_interval(error.compute_interval(scores.groups), is_score=False)
    return [
        f"{text} In {RECALIBRATION_FOLD_COUNT}-fold cross-validation of that refit, the {error.name} was {interval}, "
        f"against {format_cell(original_error.value)} without it."
    ]


def _get_prediction_error(scores: PredictionScores) -> Score | None:
    """Return the Brier score or the root mean squared error, which unlike a score of ranks depend on calibration."""
    if scores.survival is not None and scores.clinical is not None:
        return scores.clinical.risk_scores.get("time_dependent_brier")
    return scores.by_model[MAIN_MODEL].get("brier" if scores.target.has_classes else "rmse")


def _build_decision_sections(result: ValidationResult) -> list[Section]:
    blocks = clinical.build_decision_blocks(result.scores)
    return [Section("Does it help to decide?", blocks)] if blocks else []


def _describe_model(result: ValidationResult) -> str:
    """Return the variables that the model uses, and its score in training."""
    variables = "no variable"
    if result.variables:
        variables = f"{format_count(len(result.variables), 'variable')} ({format_list(result.variables, 10)})"
    covariates = f", beside {format_list(result.covariates, 10)}" if result.covariates else ""
    text = f"The predictions rest on {variables}{covariates}."
    if prevalence := result.settings.get("prevalence"):
        text = f"The predictions rest on {variables}{covariates}, and were shifted to a prevalence of {prevalence:g}."
    if result.training_score is not None:
        score = format_score(result.training_score) + format_block_scope(result.training_block_columns)
        text += f" Cross-validation of the training samples had given {score}."
    return text


def _describe_replication(effects: pd.DataFrame) -> list[str]:
    """Return a sentence on how many of the tested `effects` repeat, or nothing if none was tested."""
    if effects.empty:
        return []
    return [
        f"Taken alone, the direction of the effect is the same here for {effects['same_direction'].sum():,} of "
        f"{format_count(len(effects), 'selected variable')} tested, {effects['repeats'].sum():,} with "
        f"p ≤ {REPLICATION_ALPHA}."
    ]


def _build_effect_sections(effects: pd.DataFrame, target: Outcome) -> list[Section]:
    """Return the section that compares the tested `effects` with those of training, or nothing if there are none."""
    if effects.empty:
        return []
    rows = effects.head(_MAX_TABLE_ROWS)

    def format_effects(prefix: str) -> list[str]:
        intervals = rows[[prefix + name for name in EFFECT_COLUMNS]].to_numpy(np.float64)
        if target.ratio_name:
            with np.errstate(over="ignore"):
                intervals = np.exp(intervals)
        return ["" if np.isnan(interval).any() else format_interval(interval, is_score=False) for interval in intervals]

    verdicts = ["yes", f"same direction, p > {REPLICATION_ALPHA}"]
    columns = {
        **({"Class": rows["training_effect_class"]} if "training_effect_class" in rows else {}),
        **({"Training": format_effects("training_")} if "training_effect_lower" in rows else {}),
        "New cohort": format_effects(""),
        "p": rows["p_value"],
        "Repeats": np.select([rows["repeats"], rows["same_direction"]], verdicts, "no"),
    }
    text = (
        f"Each variable's own {target.ratio_name.lower() or 'slope'} per unit, beside any covariates, with its 95% "
        "interval. Effects in training were picked for being large, so they are expected to shrink. A member that "
        "helps only beside the others may show none alone. effects.csv lists all."
    )
    return [Section("Does each effect repeat?", [text, pd.DataFrame(columns).rename_axis("Variable")])]
