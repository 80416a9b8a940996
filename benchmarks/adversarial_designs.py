"""Simulated data on which variable selection tends to fail. Each function takes a NumPy generator."""

import numpy as np

# Null designs: no candidate is associated with the mean of y. Each returns X, y and the estimator's parameters.


def make_outlier_sample(rng):
    """Sample 0 has four times the standard deviation in X, and an extreme outcome."""
    X = rng.normal(size=(60, 100))
    y = rng.normal(size=60)
    X[0] = 4 * X[0]
    y[0] = 5
    return X, y, {}


def make_high_variance_class(rng):
    """The minority class has twice the standard deviation in X."""
    X = rng.normal(size=(60, 100))
    y = np.arange(60) < 12
    X[y] *= 2
    return X, y, {"logistic": True}


def make_high_variance_site(rng):
    """One site, given as a covariate, has twice the standard deviation in X and y."""
    site = np.arange(60) < 15
    X = rng.normal(size=(60, 100))
    y = rng.normal(size=60)
    X[site] = 2 * X[site]
    y[site] = 2 * y[site]
    return np.c_[site, X], y, {"covariates": [0]}


def make_rare_columns_with_outlier(rng):
    y = rng.normal(size=60)
    y[0] = 6
    return (rng.random((60, 100)) < 0.04).astype(float), y, {}


def make_mistyped_values(rng):
    """The outcome and a fifth of the columns each have one value that is ten times too large."""
    X = rng.normal(8, 1, size=(60, 100))
    y = rng.normal(8, 1, size=60)
    X[rng.integers(60, size=20), np.arange(20)] *= 10
    y[rng.integers(60)] *= 10
    return X, y, {}


def make_heavy_tails(rng):
    return rng.standard_t(2, size=(60, 100)), rng.standard_t(2, size=60), {}


def make_quadratic_confounder(rng):
    """The outcome and 30 columns depend quadratically on the covariate."""
    age = rng.uniform(-1.7, 1.7, 60)
    X = rng.normal(size=(60, 100)) + 0.4 * age[:, None] ** 2 * (np.arange(100) < 30)
    return np.c_[age, X], age + 0.6 * age**2 + rng.normal(size=60), {"covariates": [0]}


def make_ten_covariates(rng):
    return rng.normal(size=(100, 510)), rng.random(100) < 0.5, {"logistic": True, "covariates": list(range(10))}


def make_site_indicators(rng):
    site = np.arange(100) % 16
    y = rng.normal(size=16)[site] + rng.logistic(size=100) > 0
    return (
        np.c_[np.eye(16)[site, 1:], rng.normal(size=(100, 500))],
        y,
        {"logistic": True, "covariates": list(range(15))},
    )


def make_zero_inflated_outcome(rng, path):
    """`path` is an .npz file whose `X` is a real matrix of at least 100 rows, such as the study ov_purity."""
    X = np.load(path)["X"][:100]
    return X, np.exp(rng.normal(size=100)) * (rng.random(100) > 0.6), {}


NULL_DESIGNS = {
    "one_bad_sample": make_outlier_sample,
    "variable_cases": make_high_variance_class,
    "variable_site": make_high_variance_site,
    "rare_columns_and_an_outlier": make_rare_columns_with_outlier,
    "mistyped_values": make_mistyped_values,
    "heavy_tails": make_heavy_tails,
    "curved_age": make_quadratic_confounder,
    "ten_covariates": make_ten_covariates,
    "fifteen_sites": make_site_indicators,
}
"""The null designs whose only argument is a generator, by label.

Benchmarks derive seeds from the labels, so changing one changes the published figures.
"""


# Designs with signal. Each returns X, y, the estimator's parameters, and a mask of the associated columns.


def make_single_factor(rng, outcome_type="continuous"):
    """Half of the columns follow one factor that drives the outcome: the usual shape of expression data."""
    factor = rng.normal(size=80)
    X = rng.normal(size=(80, 400))
    is_associated = np.arange(400) < 200
    X[:, is_associated] += factor[:, None] * np.resize([1.0, -1.0], 200)
    y = factor + 0.7 * rng.normal(size=80)
    if outcome_type == "survival":
        times = rng.exponential(size=80) * np.exp(-factor)
        y = np.array([(True, time) for time in times], dtype=[("event", "?"), ("time", "f8")])
    return X, y > 0 if outcome_type == "binary" else y, {"logistic": outcome_type == "binary"}, is_associated


def make_collider(rng):
    """Column 0 matters. Twenty share its factor and a second one; 300 more have only the second, and are unrelated."""
    first_factor, second_factor = rng.normal(size=(2, 100, 1))
    X = 0.6 * rng.normal(size=(100, 500))
    X[:, :21] += first_factor
    X[:, 1:321] += second_factor
    return X, X[:, 0] + 0.8 * rng.normal(size=100), {}, np.arange(500) < 21


def make_perfect_markers(rng):
    """Each of ten columns separates the classes alone, so none is needed beside the other nine."""
    y = np.arange(40) % 2 == 1
    X = rng.normal(size=(40, 500))
    X[:, :10] += 12 * y[:, None]
    return X, y, {"logistic": True}, np.arange(500) < 10


# Four large effects in a real matrix.

PLASMODE_MATRICES = ["gtex", "wheat", "dlbcl", "singh", "eye"]


def make_plasmode(rng, X, background):
    """Return X, y and the support: four effects explain 40% of the variance, dense ones `background` (0 or 0.35)."""
    X = X[rng.permutation(len(X))[:400]].astype(float)
    start = rng.integers(max(X.shape[1] - 1000, 0) + 1)
    X = X[:, start : start + 1000]
    X = X[:, X.std(0) > 0]
    Z = (X - X.mean(0)) / X.std(0)
    true_indices = rng.choice(X.shape[1], 4, replace=False)
    sparse_signal = Z[:, true_indices] @ (rng.choice([-1, 1], 4) * rng.uniform(0.6, 1.4, 4))
    dense_signal = Z @ rng.standard_normal(X.shape[1])
    y = 0.4**0.5 * sparse_signal / sparse_signal.std() + background**0.5 * dense_signal / dense_signal.std()
    return X, y + (0.6 - background) ** 0.5 * rng.standard_normal(len(X)), true_indices


def evaluate_discoveries(sets, true_indices):
    """Return the number of `sets`, the number without a true column, and the power (1 / size per true set)."""
    is_true_set = [bool(set(columns) & set(true_indices)) for columns in sets]
    power = sum(is_true / len(columns) for is_true, columns in zip(is_true_set, sets, strict=True)) / len(true_indices)
    return np.array([len(sets), is_true_set.count(False), power])
