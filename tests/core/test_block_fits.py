"""`Outcome.fit_low_dimensional` with blocks."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from hdselect.core.outcomes import Binary, Continuous, Multiclass, Survival

COEFS = np.array([1.0, -0.5])


def make_outcome(kind, block_size, row_count=30_000):
    """Return an outcome that follows its model with `COEFS` and a baseline per block, and its two columns."""
    rng = np.random.default_rng(0)
    blocks = np.arange(row_count) // block_size
    baselines = rng.normal(size=blocks.max() + 1)[blocks]
    columns = rng.normal(size=(row_count, 2)) + baselines[:, None]
    scores = columns @ COEFS - 1.5 * baselines
    weights = np.r_[0, np.ones(row_count - 1)]
    if kind is Survival:
        times = rng.exponential(np.exp(-scores))
        return Survival(np.ones(row_count), weights, times, blocks=blocks), columns
    values = {
        Continuous: scores + rng.normal(size=row_count),
        Binary: scores + rng.logistic(size=row_count) > 0,
        Multiclass: np.argmax(scores[:, None] * [-1, 0, 1] + rng.gumbel(size=(row_count, 3)), axis=1),
    }
    return kind(values[kind].astype(float), weights, blocks=blocks), columns


@pytest.mark.parametrize("block_size", [2, 5, 500])
@pytest.mark.parametrize("kind", [Continuous, Binary, Multiclass, Survival])
def test_fit_low_dimensional_with_confounding_blocks_recovers_coefficients(kind, block_size):
    outcome, columns = make_outcome(kind, block_size)
    coefs, _ = outcome.fit_low_dimensional(columns)
    expected = np.outer([-1, 0, 1] if kind is Multiclass else [1], COEFS)
    np.testing.assert_allclose(coefs, expected, atol=0.1)


@pytest.mark.parametrize("kind", [Continuous, Binary, Multiclass, Survival])
def test_fit_low_dimensional_with_constant_per_block_keeps_coefficients(kind):
    outcome, columns = make_outcome(kind, 4, row_count=120)
    shifted = np.column_stack([columns + outcome.blocks[:, None] ** 2, outcome.blocks])
    coefs, _ = outcome.fit_low_dimensional(shifted)
    np.testing.assert_allclose(coefs[:, :2], outcome.fit_low_dimensional(columns)[0], atol=1e-7)
    np.testing.assert_allclose(coefs[:, 2], 0, atol=1e-12)


@pytest.mark.parametrize("kind", [Continuous, Binary, Multiclass])
def test_fit_low_dimensional_with_blocks_and_no_columns_predicts_mean(kind):
    outcome, columns = make_outcome(kind, 30, row_count=120)
    _, intercepts = outcome.fit_low_dimensional(columns[:, :0])
    expected = outcome.get_response_matrix(columns[:, :0])[:, 1:].mean(axis=1)
    np.testing.assert_allclose(kind.apply_inverse_link(intercepts[None])[0], expected, atol=1e-6)


def test_fit_low_dimensional_with_pairs_matches_logistic_regression_on_differences():
    outcome, columns = make_outcome(Binary, 2, row_count=6000)
    signs = np.diff(outcome.values)[2::2]
    differences = np.diff(columns, axis=0)[2::2]
    expected = LogisticRegression(alpha=0, fit_intercept=False, tol=1e-10).fit(
        differences[signs != 0], signs[signs != 0]
    )
    np.testing.assert_allclose(outcome.fit_low_dimensional(columns)[0], expected.coef_, atol=1e-3)
