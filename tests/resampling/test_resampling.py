from collections import Counter
from itertools import permutations

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import ElasticNet

from hdselect.core.fit_data import FitData
from hdselect.core.folds import assign_folds
from hdselect.core.outcomes import Binary, Continuous, Survival
from hdselect.kernels.enet.bootstrap import sample_columns
from hdselect.kernels.enet.cross_validation import PenaltyGrid
from hdselect.kernels.random import derive_key
from hdselect.resampling.accumulator import CoefficientAccumulator
from hdselect.resampling.bootstrap import BootstrapFitter
from hdselect.resampling.null_outcomes import generate_null_outcomes
from hdselect.resampling.stage import BootstrapStage
from hdselect.stats.permutations import BlockPermuter, sample_survival_permutation
from hdselect.stats.risk_sets import RiskSets

NO_COVARIATES = np.empty(0, dtype=np.intp)


def sample_features(n_replicates, q, p, probabilities=()):
    """Return the sampled features, of shape (n_replicates, q). `probabilities` must be in decreasing order."""
    sampled_features = np.empty((n_replicates, q), dtype=np.int32)
    sample_columns(
        sampled_features, derive_key(0), 0, p, np.cumsum(np.array(probabilities, dtype=float)[::-1])[::-1].copy()
    )
    return sampled_features


def assert_distribution_matches(counts, probabilities):
    """Assert by a chi-squared test that `counts` are proportional to `probabilities`, both keyed by outcome."""
    observed = np.array([counts[key] for key in probabilities])
    expected = np.array(list(probabilities.values()))
    assert observed.sum() == sum(counts.values())
    assert stats.chisquare(observed, expected / expected.sum() * observed.sum()).pvalue > 1e-3


@pytest.mark.parametrize(("p", "q"), [(1, 1), (7, 7), (100, 20), (103, 50), (11, 10)])
def test_feature_sampling_uniform_is_balanced(p, q):
    sampled_features = sample_features(30 * p // q, q, p)
    assert all(len(set(subset)) == q for subset in sampled_features)
    assert np.abs(np.bincount(sampled_features.ravel(), minlength=p) - 30).max() <= (0 if p % q == 0 else 6)


def test_feature_sampling_weighted_follows_successive_sampling():
    probabilities = [0.7, 0.15, 0.1, 0.05]
    expected = {
        (a, b): probabilities[a] * probabilities[b] / (1 - probabilities[a]) for a, b in permutations(range(4), 2)
    }
    assert_distribution_matches(Counter(map(tuple, sample_features(20_000, 2, 4, probabilities).tolist())), expected)
    assert len(set(sample_features(1, 50, 60, [1.0] * 3 + [1e-10] * 57)[0])) == 50


def make_linear_fit_data(n=60, p=40):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    return FitData(X, Continuous(X[:, :3].sum(axis=1) + rng.normal(size=n), np.ones(n)), NO_COVARIATES)


def test_accumulator_any_batching_gives_identical_sums():
    fit_data = make_linear_fit_data()
    null_outcomes = generate_null_outcomes(fit_data, 3, 0.25, np.random.default_rng(0))
    stage = BootstrapStage.from_fit_data(fit_data, 0, 1, 12, 15, PenaltyGrid(), null_outcomes=null_outcomes)
    unbatched = CoefficientAccumulator.from_stage(stage)
    batched = CoefficientAccumulator.from_stage(stage)
    unbatched.add_batch(stage.run_batch(fit_data.X, range(12)))
    for replicates in (range(1), range(1, 8), range(8, 12)):
        batched.add_batch(stage.run_batch(fit_data.X, replicates))
    assert unbatched.sums.any()
    assert unbatched.sums.tobytes() == batched.sums.tobytes()


@pytest.mark.parametrize("l1_ratio", [0.3, 1.0])
def test_bootstrap_fitter_without_resampling_matches_elastic_net_on_grid(l1_ratio):
    fit_data = make_linear_fit_data()
    penalty_grid = PenaltyGrid(l1_ratios=(l1_ratio,), tolerance=1e-4)
    fitter = BootstrapFitter.from_fit_data(fit_data, derive_key(0), penalty_grid, resample=False)
    standardized_coef, raw_coef = fitter.fit(fit_data.X, np.arange(40)[None], np.zeros(1))
    Z = stats.zscore(fit_data.X)
    y = stats.zscore(fit_data.outcome.values)
    grid = np.abs(Z.T @ y).max() / 60 / l1_ratio * penalty_grid.ratio ** np.arange(1, 12)
    expected_coefs = [ElasticNet(alpha=penalty, l1_ratio=l1_ratio, tol=1e-9).fit(Z, y).coef_ for penalty in grid]
    assert np.abs(expected_coefs - standardized_coef[0, 0]).max(axis=1).min() < 1e-4
    np.testing.assert_allclose(
        raw_coef[0], standardized_coef[0, 0] * fit_data.outcome.values.std() / fit_data.X.std(axis=0)
    )


def test_permutations_with_groups_keep_groups_together():
    groups = np.array([0, 1, 0, 2, 1, 3, 3, 3, 4])
    permuter = BlockPermuter(groups, np.random.default_rng(0))
    distinct_permutations = {tuple(permutation) for permutation in permuter.sample_uniform(3000)}
    for permutation in distinct_permutations:
        assert len(set(zip(groups, groups[list(permutation)], strict=True))) == 5
    assert len(distinct_permutations) == round(np.exp(permuter.compute_log_count(np.arange(9)))) == 2 * (2 * 2 * 2) * 6


def test_null_outcomes_binary_follow_conditional_model():
    events = np.array([1.0, 1, 0, 0])
    effects = np.array([1.0, 0.3, -0.2, -1])
    permuted_indices = BlockPermuter(np.arange(4), np.random.default_rng(0)).sample_by_likelihood(
        5000, events, np.zeros(4), effects
    )
    expected = {cases: np.exp(effects @ cases) for cases in set(permutations(events))}
    assert_distribution_matches(Counter(map(tuple, events[permuted_indices])), expected)


def test_null_outcomes_survival_follow_partial_likelihood():
    rng = np.random.default_rng(0)
    events = np.array([0, 1, 1])
    effects = np.array([1.0, 0, -0.5])
    risk_sets = RiskSets(np.arange(3), events, np.ones(3))
    rows_by_time = [tuple(np.argsort(sample_survival_permutation(risk_sets, effects, rng))) for _ in range(5000)]
    risks = np.exp(effects)
    expected = {(a, b, c): risks[b] / (risks[b] + risks[c]) for a, b, c in permutations(range(3))}
    assert_distribution_matches(Counter(rows_by_time), expected)


def test_null_outcomes_class_weights_follow_class():
    cases = (np.arange(30) < 6).astype(float)
    fit_data = FitData(np.zeros((30, 1)), Binary(cases, 1 + 3 * cases), NO_COVARIATES)
    for null in generate_null_outcomes(fit_data, 5, 0.05, np.random.default_rng(0)):
        np.testing.assert_allclose(null.weights, 1 + 3 * null.values)


def test_folds_with_groups_keep_groups_and_balance_cases():
    groups = np.repeat(np.arange(20), 2)
    cases = (groups < 5).astype(float)
    fit_data = FitData(np.zeros((40, 1)), Binary(cases, np.ones(40)), NO_COVARIATES).with_design(groups, None)
    folds = assign_folds(fit_data, 5, np.random.default_rng(0))
    assert (folds[::2] == folds[1::2]).all()
    assert (np.bincount(folds, cases) == 2).all()


def test_concordance_with_ties_counts_comparable_pairs():
    outcome = Survival(np.array([1.0, 0, 1, 0]), np.ones(4), np.array([1.0, 2, 3, 3]))
    assert outcome.score(np.array([2.0, 3, 1, 1])) == pytest.approx((0 + 1 + 1 + 0.5) / 4)
