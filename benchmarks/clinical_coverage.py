"""Measure the coverage of the clinical measures' 95% intervals, and how often a calibrated model is called faulty."""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from hdselect.core.outcomes import Binary, Continuous, Multiclass, Survival
from hdselect.results.clinical import DecisionThreshold
from hdselect.results.scores import PredictionScores, SurvivalPredictions

OUTCOME_TYPES = ("continuous", "binary", "multiclass", "survival", "competing")
TIME = 0.5
THRESHOLD = 0.35
POPULATION_SIZE = 400_000
# The number of independent samples, the copies of each that form a cluster, and whether the weights vary.
DESIGNS = {"100": (100, 1, False), "400": (400, 1, False), "400, weighted pairs": (400, 2, True)}


def simulate_measures(outcome_type, design, rng, distortion):
    """Return the measures of a model whose log odds are `distortion` times the true ones, on one simulated cohort."""
    n_clusters, cluster_size, is_weighted = design
    groups = np.repeat(np.arange(n_clusters), cluster_size)
    signal = rng.normal(size=n_clusters)[groups] + 0.3 * rng.normal(size=len(groups))
    weights = rng.uniform(0.5, 2, len(groups)) if is_weighted else np.ones(len(groups))
    survival = None
    classes = []
    # The rows of a cluster share their noise, so that they are far from independent.
    if outcome_type == "continuous":
        target = Continuous(signal + rng.normal(size=n_clusters)[groups], weights)
        predictions = distortion * signal
    elif outcome_type == "binary":
        log_odds = 1.5 * signal - 1
        target = Binary(1.0 * (log_odds > rng.logistic(size=n_clusters)[groups]), weights)
        predictions = expit(distortion * log_odds)
        classes = [0, 1]
    elif outcome_type == "multiclass":
        class_scores = np.outer(signal, [1, 0, -1])
        target = Multiclass(1.0 * (class_scores + rng.gumbel(size=(n_clusters, 3))[groups]).argmax(axis=1), weights)
        predictions = softmax(distortion * class_scores, axis=1)
        classes = [0, 1, 2]
    else:
        competing_rate = 0.7 if outcome_type == "competing" else 1e-9
        rates = np.column_stack([np.full(len(groups), 0.5), np.exp(signal), np.full(len(groups), competing_rate)])
        times = rng.exponential(size=(n_clusters, 3))[groups] / rates
        target = Survival(1.0 * (times.argmin(axis=1) == 1), weights, times.min(axis=1))
        predictions = distortion * signal
        total_rates = np.exp(predictions) + competing_rate
        incidence = np.exp(predictions) / total_rates * -np.expm1(-total_rates * TIME)
        survival = SurvivalPredictions(TIME, 1 - incidence, times.argmin(axis=1) == 2)
    scores = PredictionScores(
        target=target,
        outcome_name="y",
        classes=classes,
        sample_ids=pd.RangeIndex(len(groups)),
        groups=groups if cluster_size > 1 else None,
        predictions=predictions,
        survival=survival,
        threshold=DecisionThreshold(THRESHOLD, "option"),
    )
    return scores.clinical


def collect_scores(measures):
    """Return every score that is defined, by name. Of several classes, the first stands for all."""
    calibration = next(iter(measures.calibrations.values()))
    scores = {"calibration_slope": calibration.slope, "calibration_intercept": calibration.intercept}
    return {name: score for name, score in (scores | measures.risk_scores).items() if score is not None}


def report_clinical_coverage(n_repetitions=1_500, seed=2030):
    """Print the coverage of each measure of a model that is too extreme, by the size and design of the cohort."""
    rng = np.random.default_rng(seed)
    rows = []
    for outcome_type in OUTCOME_TYPES:
        expected = collect_scores(simulate_measures(outcome_type, (POPULATION_SIZE, 1, False), rng, 1.2))
        for label, design in DESIGNS.items():
            for _ in range(n_repetitions):
                measures = simulate_measures(outcome_type, design, rng, 1.2)
                for name, score in collect_scores(measures).items():
                    _, lower, upper = measures.compute_interval(score)
                    rows.append((outcome_type, name, label, lower <= expected[name].value <= upper))
    table = pd.DataFrame(rows, columns=["outcome", "measure", "n", "coverage"])
    print(table.pivot_table("coverage", ["outcome", "measure"], "n").round(3).to_string())


def report_false_verdicts(n_repetitions=400, seed=2031):
    """Print how often the verdict finds a fault in a calibrated model, and in one that is twice too extreme."""
    rng = np.random.default_rng(seed)
    rows = [
        (outcome_type, distortion, label, bool(simulate_measures(outcome_type, design, rng, distortion).faults))
        for outcome_type in OUTCOME_TYPES
        for distortion in (1, 2)
        for label, design in ({"30": (30, 1, False)} | DESIGNS).items()
        for _ in range(n_repetitions)
    ]
    table = pd.DataFrame(rows, columns=["outcome", "distortion", "n", "rate"])
    print(table.pivot_table("rate", ["distortion", "outcome"], "n").round(3).to_string())
