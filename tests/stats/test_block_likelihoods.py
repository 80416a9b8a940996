"""The logistic likelihoods with a baseline per block, against enumeration and against indicator columns."""

from itertools import combinations

import numpy as np
import pytest

from hdselect.stats.block_likelihoods import ConditionalLogisticLikelihood, ProfileLogisticLikelihood
from hdselect.stats.likelihoods import LogisticLikelihood
from hdselect.stats.newton import compute_linear_predictors, fit_batch


def make_blocks(sizes):
    """Return shuffled block codes, cases, two covariates and three variables. Some blocks hold one class."""
    rng = np.random.default_rng(0)
    blocks = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    is_case = rng.random(len(blocks)) < 0.5
    return blocks, is_case, rng.normal(size=(2, len(blocks))), rng.normal(size=(len(blocks), 3))


@pytest.mark.parametrize("coef_scale", [0.5, 400])
def test_conditional_derivatives_with_any_set_sizes_match_enumeration(coef_scale):
    blocks, is_case, covariates, x = make_blocks([1, 2, 2, 2, 3, 3, 4, 4, 5, 6, 7, 9] * 2)
    set_weights = np.linspace(0.5, 2, blocks.max() + 1)
    coefs = coef_scale * np.random.default_rng(1).normal(size=(3, 3))
    linear_predictor = compute_linear_predictors(covariates, x, coefs)
    likelihood = ConditionalLogisticLikelihood(is_case, set_weights[blocks], blocks)
    derivatives = likelihood.compute_derivatives(linear_predictor, covariates, x)
    for model, model_coefs in enumerate(coefs):
        terms = np.column_stack([covariates.T, x[:, model]])
        gradient = np.zeros(3)
        information = np.zeros((3, 3))
        for block, weight in enumerate(set_weights):
            rows = np.flatnonzero(blocks == block)
            sums = np.array([terms[list(subset)].sum(axis=0) for subset in combinations(rows, is_case[rows].sum())])
            odds = np.exp(sums @ model_coefs - (sums @ model_coefs).max())
            mean = np.average(sums, axis=0, weights=odds)
            gradient += weight * (is_case[rows] @ terms[rows] - mean)
            information += weight * (sums - mean).T * odds @ (sums - mean) / odds.sum()
        np.testing.assert_allclose(derivatives.residuals[:, model] @ terms, gradient, atol=1e-9)
        np.testing.assert_allclose(derivatives.information[model], information, atol=1e-9)


def test_profile_fit_with_weights_matches_indicator_columns():
    blocks, is_case, covariates, x = make_blocks([15, 30, 45, 1])
    weights = np.random.default_rng(1).uniform(0.5, 2, len(blocks))
    x = x + 1.5 * is_case[:, None] + blocks[:, None]
    profile = ProfileLogisticLikelihood(is_case, weights, blocks)
    fit = fit_batch(profile, covariates, x, np.zeros(3), np.zeros(3))
    rows = blocks < 3
    terms = np.vstack([np.eye(4)[:3, blocks], covariates])[:, rows]
    expected = fit_batch(LogisticLikelihood(is_case[rows], weights[rows]), terms, x[rows], np.zeros(6), np.zeros(3))
    np.testing.assert_allclose(fit.coefs, expected.coefs[:, 3:], atol=1e-5)
    np.testing.assert_allclose(fit.influence[:, -1], expected.influence[:, -1], rtol=1e-3)
