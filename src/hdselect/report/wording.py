"""The wording that depends on the outcome type, in one table."""

from dataclasses import dataclass, replace

import numpy as np

from hdselect.core.outcomes import Binary, Continuous, Multiclass, MultiOutput, OutcomeType, Survival
from hdselect.data.dataset import Dataset
from hdselect.io.messages import format_count


@dataclass(frozen=True, kw_only=True)
class OutcomeWording:
    """Phrases for one outcome type. In `WORDING` they are templates, which `get_wording` fills in for a data set."""

    type_name: str
    subject: str = "{outcome}"
    """The outcome as the singular subject of a sentence."""
    headline_name: str = "{outcome}"
    """The outcome with the classes that are compared, or with the event."""
    validation_name: str = "{outcome}"
    methods_name: str = "{outcome}"
    """The outcome with its counts, for the methods paragraph."""
    quantity: str = "{outcome}"
    """What a positive effect raises."""
    explained: str = "{outcome}"
    """`quantity` as the object of a sentence."""
    coefficient_scale: str = "{outcome}"
    """What a coefficient changes."""
    linear_predictor: str = "{outcome}"
    """What a formula predicts; a shorter form of `coefficient_scale`."""
    effect_heading: str = "Change in {outcome}"
    """The heading over single-variable effects."""
    model_name: str = "linear"
    model_details: str = ""
    marginal_model_name: str = "linear"
    full_model_name: str = ""
    """The regression that SpikeSlab fits, where `model_name` does not describe it."""
    tie_method: str = ""
    """A clause on tied times, whose field `method` is left for the caller."""
    test_response: str = "outcome"
    """What the single-variable tests regress on."""
    null_outcomes: str = "outcomes drawn from the covariate-only model"
    """How null outcomes are generated when there are covariates."""
    outlier_cause: str = "far more scatter than the others"
    """Why the single-variable tests down-weight a sample."""
    score_name: str = "R squared"
    out_of_fold_column: str = "predicted"
    """The column of predictions in out_of_fold.csv."""
    sample_marking: str = ", coloured by {outcome}"
    """How the plot of the samples shows the outcome."""
    class_coding: str = ""
    sign_meaning: str = ""
    calibration: str = ""
    """How sparse PLS converts its scores to the scale of the outcome."""


_CONTINUOUS = OutcomeWording(
    type_name="continuous outcome",
    null_outcomes="permutations of the covariate-adjusted outcome",
    outlier_cause="an outlying outcome or far more scatter than the others",
)

WORDING: dict[OutcomeType, OutcomeWording] = {
    Continuous: _CONTINUOUS,
    MultiOutput: replace(_CONTINUOUS, type_name="outcomes", subject="the outcome ({outcome})", sample_marking=""),
    Binary: OutcomeWording(
        type_name="binary outcome",
        headline_name="{outcome} ({classes[1]} against {classes[0]})",
        validation_name="{outcome} ({classes[1]} against {classes[0]})",
        methods_name="{outcome} ({classes[1]}, n = {n_cases:,}, against {classes[0]}, n = {n_controls:,})",
        quantity="odds of {outcome} = {classes[1]}",
        explained="the odds of {outcome} = {classes[1]}",
        coefficient_scale="the log odds of {outcome} = {classes[1]}",
        linear_predictor="the log odds of {classes[1]}",
        effect_heading="Factor on the odds of {outcome} = {classes[1]}",
        model_name="logistic",
        marginal_model_name="logistic",
        score_name="accuracy",
        out_of_fold_column="probability",
        sample_marking=", marked by {outcome}",
        class_coding=" (coded 1 for {classes[1]} and 0 for {classes[0]})",
        sign_meaning=" Positive means higher in {classes[1]}.",
        calibration=", scaled to log odds on held-out samples",
    ),
    Multiclass: OutcomeWording(
        type_name="outcome in {n_classes} classes",
        quantity="odds of the class that stands out",
        explained="the odds of the class that stands out",
        coefficient_scale="the log odds of the class that it marks",
        linear_predictor="a score for each class",
        effect_heading="Factor on the odds of the class that stands out",
        model_name="multinomial logistic",
        marginal_model_name="logistic",
        full_model_name="multinomial probit regression",
        score_name="accuracy",
    ),
    Survival: OutcomeWording(
        type_name="survival outcome",
        headline_name="{outcome} (time to {event})",
        methods_name="{outcome} (right-censored, {event_count})",
        quantity="hazard of {event}",
        explained="the hazard of {event}",
        coefficient_scale="the log hazard of {event}",
        linear_predictor="the log relative hazard",
        effect_heading="Factor on the hazard of {event}",
        model_name="Cox proportional hazards",
        model_details=", with Breslow's method for ties",
        marginal_model_name="Cox proportional hazards",
        full_model_name="censored regression of the normal scores of the Kaplan-Meier curve",
        tie_method=", with {{method}}'s method for ties",
        test_response="martingale residuals",
        score_name="concordance",
        out_of_fold_column="risk_quantile",
        sample_marking=", marked by whether the event happened",
    ),
}


def get_wording(dataset: Dataset) -> OutcomeWording:
    """Return the phrases for the outcome of `dataset`, with its name, classes and counts filled in."""
    event_values = next((note.items for note in dataset.notes if note.kind == "event"), ())
    n_cases = int(np.count_nonzero(dataset.target.values))
    values = {
        "outcome": dataset.outcome,
        "classes": dataset.classes,
        "n_classes": len(dataset.classes),
        "n_cases": n_cases,
        "n_controls": dataset.n_samples - n_cases,
        "event": f"{dataset.source.event} = {' or '.join(event_values)}" if event_values else "the event",
        "event_count": format_count(n_cases, "event"),
    }
    templates = vars(WORDING[dataset.kind])
    return OutcomeWording(**{name: template.format_map(values) for name, template in templates.items()})
