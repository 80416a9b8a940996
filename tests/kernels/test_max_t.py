"""The screened maximum of the robust t statistics equals that of a regression for every pair."""

import numpy as np
import pytest

from hdselect.kernels.global_test.max_t import update_max_squared_t


def make_unit_rows(row_count, seed):
    """Return skewed rows, whose sandwich variances differ widely from the OLS variances."""
    rows = np.random.default_rng(seed).lognormal(size=(row_count, 37))
    rows -= rows.mean(axis=1, keepdims=True)
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def compute_squared_t(predictor, response):
    slope = np.linalg.lstsq(predictor[:, None], response)[0].item()
    sandwich_variance = np.sum((predictor * (response - slope * predictor)) ** 2)
    return slope**2 / max(sandwich_variance, (1.01 - slope**2) / len(predictor))


@pytest.mark.parametrize("is_outcome_predictor", [False, True])
def test_max_squared_t_two_blocks_matches_all_regressions(is_outcome_predictor):
    columns = make_unit_rows(80, seed=0)
    outcomes = np.vstack([make_unit_rows(9, seed=1), columns[:1]])
    maxima = np.zeros(len(outcomes), dtype=np.float32)
    for block in np.split(columns, 2):
        update_max_squared_t(maxima, block @ outcomes.T, block, outcomes, is_outcome_predictor)

    order = 1 if is_outcome_predictor else -1
    expected = [max(compute_squared_t(*(outcome, column)[::order]) for column in columns) for outcome in outcomes]
    np.testing.assert_allclose(maxima, expected, rtol=1e-3)
