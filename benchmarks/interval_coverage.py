"""Measure the coverage of the 95% intervals of scores, in external validation and in cross-validation."""

import numpy as np
import pandas as pd

import hdselect
from benchmarks.clinical_coverage import report_clinical_coverage, report_false_verdicts
from benchmarks.harness import read_result_record
from hdselect.core.inputs import build_outcome

OUTCOME_TYPES = ("continuous", "binary", "survival")


def draw_outcome(outcome_type, signal, rng):
    """Return an outcome for the linear predictor `signal`. A third are cases, or a third of the times are censored."""
    if outcome_type == "continuous":
        return signal + rng.normal(size=len(signal))
    if outcome_type == "binary":
        return (1.7 * signal + rng.logistic(size=len(signal)) > 1).astype(float)
    times = rng.exponential(size=len(signal)) * np.exp(-signal)
    censoring_times = rng.exponential(2.5, len(signal))
    return pd.DataFrame({"time": np.minimum(times, censoring_times), "event": times < censoring_times})


def make_outcome(outcome_type, y):
    """Return `y` as an `Outcome` for scoring."""
    return build_outcome(
        y, len(y), classes=np.arange(2) if outcome_type == "binary" else None, require_informative=False
    )


def contains_value(interval, value):
    return interval.lower <= value <= interval.upper


def report_external_coverage(n_repetitions=2_000):
    """Print the coverage for each score, signal strength and size of the external cohort."""
    rng = np.random.default_rng(2027)
    rows = []

    def simulate_scores(outcome_type, n_samples, strength):
        """Return the scores of a noisy predictor on one simulated cohort, and its gain over a noisier one."""
        signal = strength * rng.normal(size=n_samples)
        outcome = make_outcome(outcome_type, draw_outcome(outcome_type, signal, rng))
        prediction = 0.8 * signal + 0.3 * rng.normal(size=n_samples)
        model, weaker_model = (
            outcome.compute_scores(outcome.apply_inverse_link(score))
            for score in (prediction, prediction + rng.normal(size=n_samples))
        )
        primary_metric = next(iter(model))
        return model | {
            f"gain in {primary_metric}": model[primary_metric].compute_difference(weaker_model[primary_metric])
        }

    for outcome_type in OUTCOME_TYPES:
        for strength in 0.5, 1.5:
            expected = pd.DataFrame(
                [
                    {
                        metric: estimate.value
                        for metric, estimate in simulate_scores(outcome_type, 2_000, strength).items()
                    }
                    for _ in range(60)
                ]
            )
            expected = expected.mean().to_dict()
            for n_samples in 40, 100, 400:
                is_covered = [
                    {
                        metric: contains_value(estimate.compute_interval(), expected[metric])
                        for metric, estimate in estimates.items()
                    }
                    for estimates in (simulate_scores(outcome_type, n_samples, strength) for _ in range(n_repetitions))
                ]
                rows += [
                    (outcome_type, metric, strength, n_samples, proportion)
                    for metric, proportion in pd.DataFrame(is_covered).mean().items()
                ]
    table = pd.DataFrame(rows, columns=["outcome", "score", "strength", "n", "coverage"])
    print(table.pivot(index=["outcome", "score"], columns=["strength", "n"], values="coverage").round(3))


def report_cross_validation_coverage(
    outcome_types=OUTCOME_TYPES, seed=2028, n_repetitions=100, n_samples=100, n_features=200, n_test=3_000
):
    """Print how often a panel's interval covers its score on new samples. Half of the signals have a dense part."""
    rng = np.random.default_rng(seed)
    rows = []
    for outcome_type in outcome_types:
        for repetition in range(n_repetitions):
            factors = rng.normal(size=(n_samples + n_test, 5))
            X = 0.8 * rng.normal(size=(n_samples + n_test, n_features)) + 0.6 * factors[:, np.arange(n_features) % 5]
            signal = X[:, :4] @ rng.uniform(0.5, 1.5, 4) + repetition % 2 * 1.5 * factors[:, 4]
            y = draw_outcome(outcome_type, rng.uniform(0.5, 1.5) * signal / signal.std(), rng)
            table = (
                pd.DataFrame(X[:n_samples]).add_prefix("g").join(pd.DataFrame(y[:n_samples]).rename(columns={0: "y"}))
            )
            roles = {"outcome": "time", "event": "event"} if outcome_type == "survival" else {"outcome": "y"}
            result = hdselect.analyse(hdselect.read(table, **roles), rankings=False, seed=repetition)
            test_outcome = make_outcome(outcome_type, y[n_samples:])
            reported = read_result_record(result)["prediction"]
            scores = result.model.decision_function(pd.DataFrame(X[n_samples:]).add_prefix("g"))
            expected = test_outcome.compute_scores(test_outcome.apply_inverse_link(scores))[reported["measure"]].value
            rows.append(
                (outcome_type, reported["lower"] <= expected <= reported["upper"], reported["score"] - expected)
            )
    table = pd.DataFrame(rows, columns=["outcome", "coverage", "reported - fresh"]).groupby("outcome")
    print(table.agg(["mean", "sem"]).round(3))


def main():
    report_external_coverage()
    report_clinical_coverage()
    report_false_verdicts()
    report_cross_validation_coverage()
    # The folds and the interval width for R² were tuned on the default seed, so check another.
    report_cross_validation_coverage(["continuous"], seed=2029)


if __name__ == "__main__":
    main()
