"""Sentences, tables and figures of prediction scores, for cross-validation and external validation alike."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.core.outcomes import (
    Binary,
    CategoricalOutcome,
    Continuous,
    Multiclass,
    MultiOutput,
    OutcomeType,
    Survival,
)
from hdselect.io.messages import format_count, format_list
from hdselect.plot import performance
from hdselect.report.clinical import describe_error_and_bias, format_stratum_calibrations
from hdselect.report.content import Block, Figure
from hdselect.report.design import RELATIVE_SCORE_CAVEAT, format_block_scope
from hdselect.report.formatting import capitalize_first, format_gain, format_interval, format_score_limits
from hdselect.results.scores import COVARIATE_MODEL, FULL_MODEL, MAIN_MODEL, RIDGE_MODEL, PredictionScores, StratumScore

# In the order of the table's rows.
_REFERENCE_LABELS = {FULL_MODEL: "Full model", RIDGE_MODEL: "Ridge, all variables", COVARIATE_MODEL: "Covariates alone"}
# The level of the test of proportional hazards: the conventional one.
_PROPORTIONAL_HAZARDS_ALPHA = 0.05
_SQUARE_FIGURE_SIZE = (4, 3.8)


class RiskSplit(NamedTuple):
    """The prediction above which a sample is in the high-risk Kaplan-Meier curve, and a sentence that explains it."""

    threshold: float
    explanation: str


def describe_primary_score(scores: PredictionScores) -> str:
    """Return the end of a sentence, such as "the R² was 0.43 (95% interval ...).", and any gain over the covariates."""
    value, lower, upper = format_score_limits(scores.compute_interval())
    score = scores.primary_score
    short_name, comma, qualification = score.name.partition(",")
    name = f"{short_name}{format_block_scope(scores.block_columns)}{comma}{qualification}"
    text = describe_error_and_bias(scores)
    text += f"the {name} was {value} (95% interval {lower} to {upper}; {score.interpretation})."
    if scores.is_relative and scores.block_columns:
        text += f" {RELATIVE_SCORE_CAVEAT}"
    if not scores.has_covariate_model:
        return text
    baseline = format_interval(scores.compute_interval(COVARIATE_MODEL))
    return f"{text} The covariates alone gave {baseline}, so the gain is {format_gain(scores.compute_gain())}."


def describe_score_outliers(scores: PredictionScores) -> list[str]:
    """Return a sentence on the score without gross outliers, or nothing if there are none."""
    if scores.without_outliers is None:
        return []
    outlier_ids, interval = scores.without_outliers
    value, lower, upper = format_score_limits(interval)
    return [
        f"The score includes {format_count(len(outlier_ids), 'sample')} with an outlying prediction error "
        f"({format_list(outlier_ids)}). Without {'them' if len(outlier_ids) > 1 else 'it'}, the "
        f"{scores.primary_score.name} would be {value} (95% interval {lower} to {upper})."
    ]


def get_short_score_name(scores: PredictionScores) -> str:
    """Return the name of the primary score without any qualification after a comma."""
    return scores.primary_score.name.partition(",")[0]


def build_score_table(scores: PredictionScores, model_label: str) -> pd.DataFrame:
    """Return a table of text with a row per model and a column per metric. `model_label` names the main model."""
    labels = {MAIN_MODEL: model_label}
    labels |= {model: label for model, label in _REFERENCE_LABELS.items() if model in scores.reference_predictions}
    columns = {
        capitalize_first(score.name): [
            format_interval(scores.compute_interval(model, metric), is_score=metric != "rmse") for model in labels
        ]
        for metric, score in scores.by_model[MAIN_MODEL].items()
    }
    if scores.reference_predictions:
        columns[f"{model_label}'s gain in {get_short_score_name(scores)}"] = [
            "" if model == MAIN_MODEL else format_gain(scores.compute_gain(model)) for model in labels
        ]
    return pd.DataFrame(columns, pd.Index(labels.values(), name="Model"))


def describe_score_scales(scores: PredictionScores) -> str:
    """Return the legend of `build_score_table`: what each metric is at chance and at best."""
    main_scores = scores.by_model[MAIN_MODEL].values()
    scales = [f"{capitalize_first(score.name)}: {score.interpretation}." for score in main_scores]
    if scores.block_columns:
        scales.append(
            f"The {get_short_score_name(scores)} compares samples only{format_block_scope(scores.block_columns)}."
        )
        if len(main_scores) > 1 and not scores.is_relative:
            scales.append("The other scores pool all samples, and so depend on the baselines too.")
    return " ".join(["Brackets hold 95% intervals.", *scales])


def build_stratum_blocks(scores: PredictionScores, stratum_scores: Mapping[Any, StratumScore]) -> list[Block]:
    """Return the table of the primary score in each stratum, and that of calibration; nothing without strata."""
    if scores.strata is None:
        return []
    column = scores.strata.name
    labels = pd.Index(stratum_scores, name=column)
    intervals = [score.interval for score in stratum_scores.values()]
    score_columns = {
        "Samples": [score.n_samples for score in stratum_scores.values()],
        capitalize_first(scores.primary_score.name): [
            "undefined" if interval is None else format_interval(interval) for interval in intervals
        ],
    }
    blocks: list[Block] = [
        f"The score within each {column}. The intervals above allow for none but these {len(labels)}.",
        pd.DataFrame(score_columns, labels),
    ]
    calibration = pd.DataFrame([score.calibration for score in stratum_scores.values()], labels)
    if calibration.empty:
        return blocks
    quantity = f"share of {scores.classes[1]}" if scores.classes else "mean"
    if scores.survival is not None:
        event = "the event" if has_competing_events(scores) else "an event"
        quantity = f"share without {event} at {scores.survival.time:g}"
    headings = {name: f"{name.capitalize()} {quantity}" for name in ("observed", "predicted")}
    headings |= {metric: capitalize_first(score.name) for metric, score in scores.by_model[MAIN_MODEL].items()}
    text = (
        f"Calibration within each {column}. A model has a baseline for each {column} that it was fitted to, and gives "
        "any other the mean baseline. Predictions can then be too high or too low, however well they rank."
    )
    return [*blocks, text, calibration.rename(columns=headings).join(format_stratum_calibrations(scores))]


def describe_assumption_checks(scores: PredictionScores) -> list[str]:
    """Return a sentence on the test of proportional hazards, if it applies and is defined."""
    p_value = scores.proportional_hazards_p_value
    if p_value is None or np.isnan(p_value):
        return []
    verdict = (
        "The risk score's effect changes over time, so one hazard ratio is only its average"
        if p_value <= _PROPORTIONAL_HAZARDS_ALPHA
        else "There is no sign that the risk score's effect changes over time"
    )
    return [f"{verdict} (test of proportional hazards by Schoenfeld residuals, p = {p_value:.2g})."]


def build_score_figures(scores: PredictionScores, risk_split: RiskSplit) -> list[Figure]:
    """Return the figures of discrimination and calibration. Only a survival outcome uses `risk_split`."""
    builders: dict[OutcomeType, Callable[[PredictionScores], list[Figure]]] = {
        Continuous: _build_regression_figures,
        MultiOutput: lambda scores: [],
        Binary: _build_classification_figures,
        Multiclass: _build_classification_figures,
        Survival: partial(_build_survival_figures, risk_split=risk_split),
    }
    if scores.is_relative and not isinstance(scores.target, Survival):  # These figures show absolute predictions.
        return []
    return builders[type(scores.target)](scores)


def has_competing_events(scores: PredictionScores) -> bool:
    return isinstance(scores.target, Survival) and scores.target.is_competing is not None


def _has_constant_predictions(scores: PredictionScores) -> bool:
    return not np.ptp(scores.compared_predictions, axis=0).any()


def _build_regression_figures(scores: PredictionScores) -> list[Figure]:
    caption = "Calibration: each sample's outcome against its prediction. The line is perfect prediction."
    draw = partial(
        performance.plot_observed_against_predicted, scores.target.values, scores.predictions, scores.outcome_name
    )
    return [Figure("prediction", caption, draw, (4.4, 3.8))]


def _split_by_class(scores: PredictionScores, probabilities: Array) -> dict[str, tuple[Array, Array]]:
    """Return by class the mask of its samples and its `probabilities`. Of two classes, only the second has them."""
    columns = probabilities.reshape(len(probabilities), -1).T
    first_code = len(scores.classes) - len(columns)
    return {
        str(scores.classes[code]): (scores.target.values == code, column)
        for code, column in enumerate(columns, first_code)
    }


def _build_classification_figures(scores: PredictionScores) -> list[Figure]:
    if _has_constant_predictions(scores):
        return []
    target = scores.target
    by_class = _split_by_class(scores, scores.predictions)
    scope = f"for {scores.classes[1]}" if len(by_class) == 1 else "for each class against the rest"
    calibration_caption = (
        f"Calibration {scope}: samples are grouped by predicted probability, and each group's observed share is "
        "shown with its 95% interval. On the diagonal, probabilities mean what they say."
    )
    draw_roc = partial(performance.plot_roc, by_class, target.weights)
    if target.blocks is not None:
        probabilities = cast("CategoricalOutcome", target).compute_conditional_probabilities(
            scores.compared_predictions
        )
        draw_roc = partial(
            performance.plot_roc, _split_by_class(scores, probabilities), target.weights, blocks=target.blocks
        )
        scope += f", comparing samples{format_block_scope(scores.block_columns)}"
    draw_calibration = partial(performance.plot_class_calibration, by_class, target.weights)
    return [
        Figure("roc", f"ROC curve {scope}. The diagonal is chance.", draw_roc, _SQUARE_FIGURE_SIZE),
        Figure("calibration", calibration_caption, draw_calibration, _SQUARE_FIGURE_SIZE),
    ]


def _build_survival_figures(scores: PredictionScores, risk_split: RiskSplit) -> list[Figure]:
    if _has_constant_predictions(scores):
        return []
    target = cast("Survival", scores.target)
    is_incidence = has_competing_events(scores)
    curves = "Cumulative incidence (Aalen-Johansen)" if is_incidence else "Kaplan-Meier curves"
    caption = f"{curves} by predicted risk. {risk_split.explanation} Ticks mark censored times."
    if scores.has_covariate_model:
        caption += " The risk score includes the covariates."
    is_high_risk = scores.predictions > risk_split.threshold
    risk_groups = {"Lower risk": ~is_high_risk, "Higher risk": is_high_risk}
    draw_curves = partial(performance.plot_event_curves, target, risk_groups, scores.outcome_name)
    figures = [Figure("cumulative_incidence" if is_incidence else "kaplan_meier", caption, draw_curves, (6.5, 4.4))]
    if scores.survival is not None:
        time, probabilities = scores.survival
        quantity, estimator = ("the", "Aalen-Johansen") if is_incidence else ("no", "Kaplan-Meier")
        caption = (
            f"Calibration at {scores.outcome_name} = {time:g}: samples are grouped by their predicted chance of "
            f"{quantity} event by then, and each group's {estimator} estimate is shown with an approximate 95% "
            "interval."
        )
        draw_calibration = partial(performance.plot_survival_calibration, target, time, probabilities)
        figures.append(Figure("calibration", caption, draw_calibration, _SQUARE_FIGURE_SIZE))
    return figures
