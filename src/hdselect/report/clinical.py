"""The verdict on calibration, and the tables and figure of the measures that need absolute predictions."""

from functools import partial
from typing import Any

import pandas as pd

from hdselect.io.messages import format_list
from hdselect.plot import performance
from hdselect.report.content import Block, Figure
from hdselect.report.formatting import capitalize_first, format_cell, format_interval
from hdselect.results.clinical import CalibrationFault, ClinicalMeasures, DecisionThreshold
from hdselect.results.scores import PredictionScores
from hdselect.stats.calibration import Calibration
from hdselect.stats.scores import Score

_THRESHOLD_ORIGINS = {
    "option": "which was given beforehand",
    "training_prevalence": "the share of cases in training",
    "prevalence": "that of training shifted to the given prevalence",
    "default": "as this model does not record the share of cases in training",
}
_FAULT_PHRASES = {
    "too_high": "too high",
    "too_low": "too low",
    "too_extreme": "too extreme",
    "too_moderate": "too close to their mean",
}
# The number of faults that the verdict spells out. The tables have all.
_MAX_DESCRIBED_FAULTS = 3


def describe_calibration_faults(scores: PredictionScores) -> list[str]:
    """Return the sentence that predictions cannot be taken at face value, or nothing if that is not shown."""
    measures = scores.clinical
    if measures is None or not measures.faults:
        return []
    noun = "predictions" if scores.target.is_least_squares else "probabilities"
    if scores.survival is not None:
        noun = f"risks of the event by {_format_time(scores)}"
    subject = f"The model can rank the samples, but its {noun}" if measures.has_ranking_skill else f"The {noun}"
    # If the level is wrong overall, the strata would mostly repeat that.
    has_level_fault = any(fault.stratum is None and fault.is_of_level for fault in measures.faults)
    faults = [fault for fault in measures.faults if fault.stratum is None or not has_level_fault]
    clauses = [_describe_fault(fault, measures) for fault in faults[:_MAX_DESCRIBED_FAULTS]]
    if len(faults) > len(clauses):
        clauses.append(f"and miscalibrated in {len(faults) - len(clauses)} more respects")
    return [f"{subject} cannot be taken at face value: they are {'; '.join(clauses)}."]


def _describe_fault(fault: CalibrationFault, measures: ClinicalMeasures) -> str:
    calibration = fault.calibration
    text = _FAULT_PHRASES[fault.kind]
    if fault.output:
        text += f" for {fault.output}"
    if fault.stratum is not None and measures.scores.strata is not None:
        text += f" in {measures.scores.strata.name} {fault.stratum}"
    if not fault.is_of_level and calibration.slope is not None:
        return f"{text}, with a calibration slope of {calibration.slope.value:z.2f}"
    if measures.scores.target.is_least_squares:
        return f"{text}, by {format_cell(abs(calibration.mean_residual.value))} on average"
    return (
        f"{text}, {format_cell(calibration.predicted)} on average against {format_cell(calibration.observed)} observed"
    )


def describe_calibration(scores: PredictionScores) -> list[str]:
    """Return a sentence with the slope and intercept, if there is one finite pair of them."""
    measures = scores.clinical
    calibration = None if measures is None else measures.calibrations.get("")
    if measures is None or calibration is None or calibration.slope is None or calibration.intercept is None:
        return []
    slope, intercept = _format_calibration(calibration, measures).values()
    time = "" if scores.survival is None else f" at {_format_time(scores)}"
    return [f"The calibration slope{time} was {slope} and the intercept {intercept}; 1 and 0 are perfect."]


def describe_risk_scores(scores: PredictionScores) -> list[str]:
    """Return a sentence on the time-dependent scores, and one on sensitivity and specificity, where they apply."""
    measures = scores.clinical
    if measures is None:
        return []
    texts = {key: _format_score(score, measures) for key, score in measures.risk_scores.items()}
    sentences = []
    if "time_dependent_auc" in texts:
        sentences.append(
            f"At {_format_time(scores)}, the time-dependent AUC was {texts['time_dependent_auc']} and the Brier score "
            f"{texts['time_dependent_brier']}."
        )
    if "sensitivity" in texts and scores.threshold is not None:
        sentences.append(
            f"With a threshold of {_describe_threshold(scores.threshold)}, the sensitivity was "
            f"{texts['sensitivity']} and the specificity {texts['specificity']}."
        )
    return sentences


def describe_error_and_bias(scores: PredictionScores) -> str:
    """Return the clause with which the score of a calibration of spectra starts; empty for any other model."""
    measures = scores.clinical
    if not (scores.is_spectra and scores.target.is_least_squares) or measures is None or measures.bias is None:
        return ""
    error = format_interval(scores.compute_interval(metric="rmse"), is_score=False)
    bias = format_interval(measures.compute_interval(measures.bias), is_score=False)
    return f"the root mean squared error was {error} and the bias, predicted less observed, {bias}; "


def build_calibration_blocks(scores: PredictionScores) -> list[Block]:
    """Return the table of calibration with its legend, with a row for each of several classes or outcomes."""
    measures = scores.clinical
    if measures is None or not any(calibration.slope for calibration in measures.calibrations.values()):
        return []
    rows = {}
    for output, calibration in measures.calibrations.items():
        rows[output or "All samples"] = _build_calibration_row(calibration, measures)
    title = "Calibration" if scores.survival is None else f"Risk by {_format_time(scores)}"
    unit = "in the outcome's units" if scores.target.is_least_squares else "in log odds"
    legend = (
        f"A calibration slope below 1 means that predictions are too extreme. An intercept, {unit}, below 0 means "
        "that they are too high."
    )
    return [pd.DataFrame.from_dict(rows, orient="index").rename_axis(title), legend]


def format_stratum_calibrations(scores: PredictionScores) -> pd.DataFrame:
    """Return the slope and intercept as text, by stratum. Several classes or outcomes give no columns."""
    by_stratum = {} if scores.clinical is None else scores.clinical.by_stratum
    rows = {
        label: _format_calibration(measures.calibrations[""], measures)
        for label, measures in by_stratum.items()
        if "" in measures.calibrations
    }
    return pd.DataFrame.from_dict(rows, orient="index")


def build_decision_blocks(scores: PredictionScores) -> list[Block]:
    """Return the table of the scores at the threshold and at the survival time, and the decision curve."""
    measures = scores.clinical
    if measures is None or measures.decision_curve is None:
        return []
    event = f"{scores.outcome_name} = {scores.classes[1]}" if scores.classes else f"the event by {_format_time(scores)}"
    text = f"A case is a sample with {event}."
    if scores.threshold is not None:
        share = format_cell(measures.calibrations[""].observed)
        text += (
            f" A sample is positive if its probability is above {_describe_threshold(scores.threshold)}. Predictive "
            f"values and net benefit hold where the share of cases is {share}, as here."
        )
    rows = {
        capitalize_first(score.name): [_format_score(score, measures), capitalize_first(score.interpretation)]
        for score in measures.risk_scores.values()
    }
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["Estimate", "Meaning"]).rename_axis("Measure")
    caption = (
        f"Decision curve for {event}: the net benefit of treating the samples whose probability is above each "
        "threshold, with its 95% interval. The model helps where it lies above both other lines."
    )
    draw = partial(performance.plot_decision_curve, measures.decision_curve)
    return [text, table, Figure("decision_curve", caption, draw, (5.2, 3.6))]


def describe_clinical_methods(scores: PredictionScores) -> list[str]:
    """Return the sentences of the methods paragraph on calibration and censoring."""
    if scores.clinical is None:
        return []
    model = "linear" if scores.target.is_least_squares else "logistic"
    qualifiers = ["with the slope fixed at 1 for the intercept"]
    if scores.strata is not None:
        qualifiers.append(f"with an intercept per {scores.strata.name} for the slope")
    sentences = [f"Calibration was estimated by {model} regression on the predictions, {format_list(qualifiers)}."]
    if scores.survival is not None:
        sentences.append(
            f"Measures at {_format_time(scores)} were weighted by the inverse Kaplan-Meier probability of remaining "
            "uncensored."
        )
    return sentences


def _format_time(scores: PredictionScores) -> str:
    assert scores.survival is not None
    return f"{scores.outcome_name} = {scores.survival.time:g}"


def _describe_threshold(threshold: DecisionThreshold) -> str:
    if isinstance(threshold.values, float):
        return f"{threshold.mean:.4g}, {_THRESHOLD_ORIGINS[threshold.origin]}"
    return f"the share of cases in its fold's training samples, about {threshold.mean:.2g}"


def _format_score(score: Score | None, measures: ClinicalMeasures, *, is_score: bool = True) -> str:
    return "undefined" if score is None else format_interval(measures.compute_interval(score), is_score=is_score)


def _format_calibration(calibration: Calibration, measures: ClinicalMeasures) -> dict[str, str]:
    has_units = measures.scores.target.is_least_squares
    return {
        "Slope": _format_score(calibration.slope, measures),
        "Intercept": _format_score(calibration.intercept, measures, is_score=not has_units),
    }


def _build_calibration_row(calibration: Calibration, measures: ClinicalMeasures) -> dict[str, Any]:
    means = {"Mean observed": calibration.observed, "Mean predicted": calibration.predicted}
    return means | _format_calibration(calibration, measures)
