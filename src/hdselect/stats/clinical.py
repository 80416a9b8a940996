"""The accuracy of predicted risks, and of the decision to call a sample positive above a threshold."""

import numpy as np

from hdselect.arrays import Array
from hdselect.stats.event_status import EventStatus
from hdselect.stats.scores import Score, compute_auc, compute_weighted_mean, count_auc_trials


def compute_time_dependent_auc(status: EventStatus, risks: Array, blocks: Array | None = None) -> Score:
    """Return the cumulative/dynamic AUC of `risks`, within any `blocks`."""
    area, influence = compute_auc(status.is_case, risks, status.weights, blocks)
    return Score(
        "time-dependent AUC",
        "0.5 is chance, 1 is perfect",
        area,
        status.adjust_influence(influence),
        "proportion",
        count_auc_trials(status.is_case, status.weights, blocks),
    )


def compute_brier_score(status: EventStatus, risks: Array) -> Score:
    """Return the mean squared error of `risks`, which are probabilities of being a case."""
    value, influence = compute_weighted_mean((status.is_case - risks) ** 2, status.weights)
    proportion = np.average(status.is_case, weights=status.weights)
    interpretation = f"0 is perfect; the overall risk alone gives {proportion * (1 - proportion):.2f}"
    return Score("Brier score", interpretation, value, status.adjust_influence(influence), "positive")


def compute_threshold_scores(status: EventStatus, is_positive: Array) -> dict[str, Score]:
    """Return sensitivity, specificity and the predictive values, omitting any whose denominator is empty."""
    is_correct = is_positive == status.is_case
    definitions = {
        "sensitivity": ("the share of cases that are positive", status.is_case),
        "specificity": ("the share of the others that are negative", ~status.is_case),
        "positive_predictive_value": ("the share of positives that are cases", is_positive),
        "negative_predictive_value": ("the share of negatives that are not cases", ~is_positive),
    }
    scores = {}
    for key, (interpretation, is_counted) in definitions.items():
        weights = status.weights * is_counted
        if weights.any():
            value, influence = compute_weighted_mean(is_correct, weights)
            effective_size = weights.sum() ** 2 / (weights @ weights)
            influence = status.adjust_influence(influence)
            scores[key] = Score(key.replace("_", " "), interpretation, value, influence, "proportion", effective_size)
    return scores


def compute_net_benefit(status: EventStatus, is_positive: Array | bool, threshold: float) -> Score:
    """Return the true positives per sample, less the false positives weighted by the odds of `threshold`."""
    benefits = is_positive * np.where(status.is_case, 1.0, -threshold / (1 - threshold))
    value, influence = compute_weighted_mean(benefits, status.weights)
    return Score("net benefit", "treating nobody gives 0", value, status.adjust_influence(influence), "unbounded")
