"""The resampling baselines against reference implementations and exact distributions."""

from collections import Counter
from itertools import permutations

import numpy as np
import pytest
import slow_baselines as slow
from scipy import sparse, stats

from hdselect import metrics
from hdselect.baselines import RandomLasso, RecursiveRandomLasso, StochasticLasso
from hdselect.baselines.recursive import draw_by_importance
from hdselect.datasets import make_blocks, make_sparse, simulate
from hdselect.kernels.random import derive_key
from hdselect.kernels.slab.grouping import split_columns
from hdselect.resampling.bootstrap import BootstrapFitter


def make_unit_norm_features(n_samples, n_features):
    columns = stats.zscore(make_sparse(n_samples, n_features, 0, correlation=0.6, random_state=0).X).T / np.sqrt(
        n_samples
    )
    return np.ascontiguousarray(columns, dtype=np.float32)


def assert_same_distribution(samples, probabilities):
    """Assert by a chi-square test that `samples` follow `probabilities`, pooling rare outcomes."""
    counts = Counter(samples)
    assert set(counts) <= set(probabilities)
    observed, expected = np.array(
        [(counts[outcome], probability * len(samples)) for outcome, probability in probabilities.items()]
    ).T
    is_rare = expected < 5
    observed, expected = (np.append(values[~is_rare], values[is_rare].sum() + 1) for values in (observed, expected))
    assert stats.chisquare(observed, expected).pvalue > 1e-3


@pytest.fixture
def fitter_calls(monkeypatch):
    """Record each bootstrap fit as (feature indices, replicate indices, penalty factors, coefficients)."""
    calls = []
    original_fit = BootstrapFitter.fit

    def record_fit(self, X, columns, replicate_indices, penalty_factors=1.0):
        result = original_fit(self, X, columns, replicate_indices, penalty_factors)
        if self.resample:
            calls.append((columns, replicate_indices, penalty_factors, result[1]))
        return result

    monkeypatch.setattr(BootstrapFitter, "fit", record_fit)
    return calls


@pytest.mark.slow
@pytest.mark.parametrize(("n_features", "group_size", "length"), [(5, 2, 4), (7, 6, 6)])
def test_grouping_over_many_seeds_has_published_distribution(n_features, group_size, length):
    columns = make_unit_norm_features(12, n_features)
    correlations = np.corrcoef(columns)
    probabilities = {
        order: slow.compute_grouping_probability(correlations, order, group_size)
        for order in permutations(range(n_features), length)
    }
    assert_same_distribution(
        [tuple(split_columns(columns, group_size, derive_key(seed))[:length]) for seed in range(30_000)], probabilities
    )


@pytest.mark.parametrize("group_size", [1, 7, 40, 41, 60])
def test_grouping_with_any_group_size_uses_each_feature_once(group_size):
    columns = make_unit_norm_features(10, 41)
    columns[:3] = 0
    columns[4] = columns[5]
    assert sorted(split_columns(columns, group_size, derive_key(0))) == list(range(41))


def test_stochastic_lasso_with_recorded_fits_matches_definition(fitter_calls):
    data = make_blocks("I", random_state=0)
    X = data.X * np.linspace(1, 9, 100)
    model = StochasticLasso(q=30, r=12, random_state=0, n_jobs=1).fit(X, data.y)
    assert len(fitter_calls) == 12
    for estimates, (columns, replicate_indices, _, coefs) in zip(model.estimates_, fitter_calls, strict=True):
        assert columns.shape == (4, 30)
        assert sorted(columns[columns >= 0]) == list(range(100))
        assert len(set(replicate_indices)) == 1  # One resample of the rows serves all groups.
        np.testing.assert_array_equal(estimates[columns[columns >= 0]], coefs[columns >= 0])
    assert len({replicate_indices[0] for _, replicate_indices, _, _ in fitter_calls}) == 12
    expected = np.array(slow.compute_two_stage_p_values(model.estimates_ * X.std(axis=0), 0.05))
    np.testing.assert_allclose(model.p_values_, expected, rtol=1e-6)
    np.testing.assert_array_equal(model.selected_, expected < 0.05)


def test_stochastic_lasso_on_correlated_blocks_recovers_support_and_predicts():
    data = make_blocks("III", n_samples=400, random_state=0)
    model = StochasticLasso(random_state=0).fit(data.X[:100], data.y[:100])
    assert metrics.f1(data.support, model.selected_) > 0.6
    assert model.score(data.X[100:], data.y[100:]) > 0.3


@pytest.mark.slow
def test_random_lasso_with_many_replicates_matches_reference():
    X = make_sparse(50, 8, 0, correlation=0.5, random_state=0).X * np.arange(1, 9)
    data = simulate(X, [3, 0, -1, 0, 0, 0.4, 0, 0], snr=5, random_state=0)
    first_coefs, second_coefs = slow.fit_random_lasso(X, data.y, 4, 200, np.random.default_rng(0))
    model = RandomLasso(4, 4, 2_000, random_state=0).fit(X, data.y)
    coef_per_importance = data.y.std() / X.std(axis=0)
    assert (
        np.abs(model.importances_ * coef_per_importance - np.abs(first_coefs.mean(axis=0))) < 4 * stats.sem(first_coefs)
    ).all()
    # The reference's second step also inherits the Monte Carlo error of its first.
    assert (np.abs(model.bootstrap_coef_ - second_coefs.mean(axis=0)) < 6 * stats.sem(second_coefs) + 0.01).all()


@pytest.mark.parametrize("variant", ["2011", "benchmark"])
def test_random_lasso_with_unsampled_features_averages_them_as_zero(fitter_calls, variant):
    data = make_blocks("I", random_state=0)
    model = RandomLasso(20, 25, 5, variant=variant, threshold="published", random_state=0, n_jobs=1).fit(data.X, data.y)
    coefs_by_q = {20: [], 25: []}
    for columns, _, penalty_factors, coefs in fitter_calls:
        coefs_by_q[columns.shape[1]] += [np.bincount(*pair, 100) for pair in zip(columns, coefs, strict=True)]
        if columns.shape[1] == 25:
            np.testing.assert_allclose(penalty_factors * model.importances_[columns], model.importances_.max())
    first_coefs = np.array(coefs_by_q[20]) * data.X.std(axis=0) / data.y.std()
    second_coefs = np.array(coefs_by_q[25])
    assert (len(first_coefs), len(second_coefs)) == (25, 20)
    if variant == "2011":
        np.testing.assert_allclose(model.importances_, np.abs(first_coefs.mean(axis=0)), atol=1e-9)
    else:  # Each draw is standardised on its own rows.
        np.testing.assert_allclose(model.importances_, np.abs(first_coefs).mean(axis=0), rtol=0.35)
    means = second_coefs.mean(axis=0)
    np.testing.assert_allclose(model.coef_, np.where(np.abs(means) > 1 / 50, means, 0))


def test_draw_by_importance_over_many_draws_has_published_distribution():
    weighted_indices = np.array([3, 1])
    importances = np.array([4e-10, 2e-10])
    rng = np.random.default_rng(0)
    weights = np.array([1, 2, 1, 4, 1, 1])
    probabilities = {(a, b): weights[a] / 10 * weights[b] / (10 - weights[a]) for a, b in permutations(range(6), 2)}
    assert_same_distribution(
        [tuple(draw_by_importance(weighted_indices, importances, 6, 2, rng)) for _ in range(5_000)], probabilities
    )


def test_recursive_random_lasso_with_recorded_fits_matches_definition(fitter_calls):
    data = make_blocks("I", random_state=0)
    model = RecursiveRandomLasso(random_state=0).fit(data.X, data.y)
    coefs = np.array([np.bincount(columns[0], values[0], 100) for columns, _, _, values in fitter_calls])
    assert len(coefs) == 60
    for replicate, (columns, _, penalty_factors, _) in enumerate(fitter_calls[1:], start=1):
        importance = np.maximum(np.abs(coefs[:replicate].mean(axis=0)) * data.X.std(axis=0) / data.y.std(), 1e-10)
        np.testing.assert_allclose(penalty_factors * importance[columns[0]], importance[columns[0]].max())
    nonzero_counts = (coefs != 0).sum(axis=0)
    p_values = stats.binom.sf(nonzero_counts - 1, 60, nonzero_counts.sum() / (100 * 60))
    np.testing.assert_allclose(model.p_values_, p_values)
    np.testing.assert_allclose(model.coef_, coefs.mean(axis=0) * (p_values < 0.05))


@pytest.mark.parametrize("method", [RandomLasso, RecursiveRandomLasso, StochasticLasso])
def test_resampled_baseline_with_sparse_input_equals_dense(method):
    X = np.maximum(make_sparse(50, 40, 0, random_state=0).X, 0)
    y = simulate(X, np.arange(40) < 3, snr=5, random_state=0).y
    dense_model, sparse_model = (method(random_state=0).fit(matrix, y) for matrix in (X, sparse.csr_array(X)))
    np.testing.assert_allclose(dense_model.coef_, sparse_model.coef_)
