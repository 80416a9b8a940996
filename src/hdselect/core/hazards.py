"""Baseline hazards, survival curves and the test of proportional hazards for a risk score."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from hdselect.arrays import Array
from hdselect.core.outcomes import Survival
from hdselect.core.outcomes.base import MAX_LOG_RISK


def compute_relative_hazards(risk_scores: Array) -> Array:
    return np.asarray(np.exp(np.clip(risk_scores, -MAX_LOG_RISK, MAX_LOG_RISK)))


def estimate_baseline_hazard(outcome: Survival, risk_scores: Array) -> Array:
    """Return Breslow's cumulative hazard at a risk score of 0, of shape (2, n_times).

    Row 0 holds the event times and the last follow-up time, and row 1 the hazard at each. Blocks are pooled.
    """
    rows = np.flatnonzero(outcome.weights)
    risk_sets = replace(outcome, blocks=None).take(rows).build_risk_sets()
    times = risk_sets.distinct_times
    hazards = risk_sets.estimate_cumulative_hazard(compute_relative_hazards(risk_scores[rows]))
    return np.asarray(np.stack([times, hazards])[:, (risk_sets.sum_over_events() > 0) | (times == times[-1])])


def evaluate_hazard(baseline: Array, times: Array) -> Array:
    """Return the cumulative hazard at `times`, from `estimate_baseline_hazard`'s `baseline`."""
    return np.asarray(np.concatenate([[0], baseline[1]])[np.searchsorted(baseline[0], times, side="right")])


def predict_survival(baseline: Array, risk_scores: Array, times: Array) -> Array:
    """Return survival probabilities, of shape (n_samples, n_times), from `estimate_baseline_hazard`'s `baseline`."""
    hazards = evaluate_hazard(baseline, times)
    return np.asarray(np.exp(-np.outer(compute_relative_hazards(risk_scores), hazards)))


def estimate_kaplan_meier(outcome: Survival) -> tuple[Array, Array]:
    """Return the distinct times, and the Kaplan-Meier survival probability after each. Blocks are pooled."""
    risk_sets = replace(outcome, blocks=None).take(np.flatnonzero(outcome.weights)).build_risk_sets()
    return risk_sets.distinct_times, risk_sets.estimate_survival()


def compute_proportional_hazards_p_value(outcome: Survival, risk_scores: Array) -> float:
    """Return the p-value of the score test for a trend in the log hazard ratio over Kaplan-Meier time.

    The result is NaN if `risk_scores` is constant.
    """
    rows = np.flatnonzero(outcome.weights)
    outcome = outcome.take(rows)
    risk_scores = risk_scores[rows]
    if not np.ptp(risk_scores):
        return np.nan
    risk_scores = (risk_scores - risk_scores.mean()) / risk_scores.std()
    risks = compute_relative_hazards(risk_scores * outcome.fit_unpenalized(risk_scores[:, None])[0][0])
    risk_sets = outcome.build_risk_sets()
    total, first_moment, second_moment = (
        risk_sets.sum_over_risk_sets(risks * risk_scores**power) for power in range(3)
    )
    events = risk_sets.sum_over_events()
    residuals = risk_sets.sum_over_events(risk_scores) - events * first_moment / total
    information = events * (second_moment - first_moment**2 / total)
    information /= total
    transformed_times = 1 - np.concatenate([[1], risk_sets.estimate_survival()[:-1]])
    transformed_times -= information @ transformed_times / (information.sum() or 1)
    variance = information @ transformed_times**2 * outcome.weights.mean()
    return float(chdtrc(1, (transformed_times @ residuals) ** 2 / variance)) if variance > 0 else np.nan
