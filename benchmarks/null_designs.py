"""Null data sets, in which no candidate feature is associated with the outcome. The tests use them too.

Each design takes a generator, an outcome type and a shape, and returns X, y, constructor options and fit options.
"""

import numpy as np
import pandas as pd
from scipy import stats


def convert_to_outcome(latent, outcome_type, rng):
    """Convert `latent` to a continuous, binary or survival outcome ("cox 30" has 30% censoring)."""
    if outcome_type == "linear":
        return latent
    if outcome_type == "logistic":
        return (latent > np.quantile(latent, 0.6)).astype(int)
    time = np.exp(-latent)
    censored_fraction = int(outcome_type.split()[1]) / 100
    censoring = rng.exponential(size=len(time))
    censoring *= np.quantile(time / censoring, 1 - censored_fraction)
    return pd.DataFrame({"time": np.minimum(time, censoring), "event": time <= censoring})


def _add_null_outcome(X, outcome_type, rng, **fit_options):
    return X, convert_to_outcome(rng.normal(size=len(X)), outcome_type, rng), {}, fit_options


def make_independent(rng, outcome_type, n_samples, n_features):
    return _add_null_outcome(rng.normal(size=(n_samples, n_features)), outcome_type, rng)


def make_correlated_blocks(rng, outcome_type, n_samples, n_features):
    block_factors = np.repeat(rng.normal(size=(n_samples, n_features // 10)), 10, axis=1)
    return _add_null_outcome(3 * block_factors + rng.normal(size=block_factors.shape), outcome_type, rng)


def make_binary_features(rng, outcome_type, n_samples, n_features):
    return _add_null_outcome(
        (rng.random((n_samples, n_features)) < rng.uniform(0.03, 0.5, n_features)).astype(float), outcome_type, rng
    )


def create_matrix_design(matrix):
    """Return a design that samples rows and columns of the real `matrix`."""

    def make_expression_sample(rng, outcome_type, n_samples, n_features):
        rows = rng.permutation(len(matrix))[:n_samples]
        columns = rng.permutation(matrix.shape[1])[:n_features]
        return _add_null_outcome(matrix[np.ix_(rows, columns)], outcome_type, rng)

    return make_expression_sample


def make_sampling_weights(rng, outcome_type, n_samples, n_features):
    return _add_null_outcome(
        rng.normal(size=(n_samples, n_features)), outcome_type, rng, sample_weight=rng.lognormal(0, 0.8, n_samples)
    )


def make_precision_weights(rng, outcome_type, n_samples, n_features):
    weights = rng.lognormal(0, 0.8, n_samples)
    y = convert_to_outcome(rng.normal(size=n_samples) / np.sqrt(weights), outcome_type, rng)
    return rng.normal(size=(n_samples, n_features)), y, {}, {"sample_weight": weights}


def make_grouped(rng, outcome_type, n_samples, n_features):
    """Two to four similar rows per patient; a class or a survival time belongs to the patient."""
    groups = np.repeat(np.arange(n_samples // 3), 2 + np.arange(n_samples // 3) % 3)
    X = rng.normal(size=(n_samples // 3, n_features))[groups] + 0.5 * rng.normal(size=(len(groups), n_features))
    y = convert_to_outcome(rng.normal(size=n_samples // 3), outcome_type, rng)
    y = y.iloc[groups] if outcome_type.startswith("cox") else y[groups]
    return X, y + 0.5 * rng.normal(size=len(y)) if outcome_type == "linear" else y, {}, {"groups": groups}


def make_paired(rng, outcome_type, n_samples, n_features):
    """Pairs of similar rows; for classes, one case and one control in each."""
    groups = np.repeat(np.arange(n_samples // 2), 2)
    X = 2 * rng.normal(size=(n_samples // 2, n_features))[groups] + rng.normal(size=(n_samples, n_features))
    latent = rng.normal(size=n_samples // 2)[groups] + rng.normal(size=n_samples)
    return (
        X,
        np.arange(n_samples) % 2 if outcome_type == "logistic" else convert_to_outcome(latent, outcome_type, rng),
        {},
        {"groups": groups},
    )


def make_confounded(rng, outcome_type, n_samples, n_features):
    """The first column drives the outcome, and half of the others follow it."""
    X = rng.normal(size=(n_samples, n_features))
    X[:, 1 : n_features // 2] += X[:, :1]
    noise = {"linear": rng.normal, "logistic": rng.logistic}.get(outcome_type, rng.gumbel)(size=n_samples)
    return X, convert_to_outcome(1.5 * X[:, 0] + noise, outcome_type, rng), {"covariates": [0]}, {}


def make_grouped_confounded(rng, outcome_type, n_samples, n_features):
    X, y, options, _ = make_confounded(rng, outcome_type, n_samples // 2, n_features)
    groups = np.repeat(np.arange(n_samples // 2), 2)
    X = X[groups]
    X[:, 1:] += 0.5 * rng.normal(size=(n_samples, n_features - 1))
    return X, y.iloc[groups] if outcome_type.startswith("cox") else y[groups], options, {"groups": groups}


DESIGNS = {
    "independent": make_independent,
    "blocks": make_correlated_blocks,
    "zero_one": make_binary_features,
    "sampling_weights": make_sampling_weights,
    "precision_weights": make_precision_weights,
    "grouped": make_grouped,
    "paired": make_paired,
    "covariate_alone": make_confounded,
    "grouped_with_covariate": make_grouped_confounded,
}
"""The designs by label. Benchmarks derive seeds from the labels, so changing one changes the published figures."""


def generate_cases(n_cases, n_samples, n_features, outcome_types=("linear", "logistic", "cox 30")):
    """Yield X, y, constructor options and fit options, cycling through the designs and the outcome types."""
    designs = list(DESIGNS.values())
    for index in range(n_cases):
        design = designs[index % len(designs)]
        outcome_type = outcome_types[index // len(designs) % len(outcome_types)]
        X, y, options, fit_options = design(np.random.default_rng(index), outcome_type, n_samples, n_features)
        yield X, y, {"logistic": outcome_type == "logistic", **options}, fit_options


def assert_false_positive_rate(false_positives, rate=0.05):
    """Assert by a binomial test at the 1% level that the false positive rate is at most `rate`.

    There must be enough data sets to detect twice that rate with a power of 90%.
    """
    max_false_positives = stats.binom.ppf(0.99, len(false_positives), rate)
    assert stats.binom.cdf(max_false_positives, len(false_positives), 2 * rate) < 0.1, (
        "too few data sets to notice a doubled rate"
    )
    assert sum(false_positives) <= max_false_positives, (
        f"{sum(false_positives)} false alarms in {len(false_positives)} data sets"
    )
