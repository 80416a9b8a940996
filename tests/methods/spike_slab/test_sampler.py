"""Compare the sampler with exact posteriors."""

import numpy as np
import pytest
from scipy import linalg, stats
from scipy.special import log_expit
from slab_enumeration import EnumerationCase, Hyperparameters

from hdselect.datasets import make_blocks, make_sparse
from hdselect.kernels.slab import prior, state
from hdselect.kernels.slab.latent import sample_truncated_normal
from hdselect.methods.spike_slab import chains
from hdselect.methods.spike_slab.chains import ChainSet
from hdselect.methods.spike_slab.clusters import find_clusters
from hdselect.methods.spike_slab.schedule import get_hyperparameter_bounds, reset_stuck_chains

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("n_variables", "hyperparameters"),
    [
        (11, Hyperparameters(0.35, 0.08, 1.5, 0.1, 3.0)),
        (10, Hyperparameters(0.5, 0.1, 0.3, 0.05, 20.0, background=0.2, power=1.5)),
    ],
)
def test_sampler_fixed_hyperparameters_matches_enumeration(n_variables, hyperparameters):
    simulation = make_blocks("I", n_variables=n_variables, between=0.3, random_state=n_variables)
    case = EnumerationCase(simulation.X, simulation.y)
    expected = case.enumerate_gaussian_inclusion(hyperparameters)
    assert np.count_nonzero((expected > 0.1) & (expected < 0.9)) >= 3
    np.testing.assert_allclose(case.sample_inclusion(hyperparameters.to_bounds(), 8_000), expected, atol=0.015)


@pytest.mark.parametrize("is_grouped", [False, True])
def test_sampler_learned_hyperparameters_matches_enumeration(is_grouped):
    simulation = make_blocks("I", n_variables=5, block_sizes=(2, 1, 1), coef=(2, 1, -1, 1.5), random_state=0)
    noise = {"groups": np.arange(50) // 3, "weights": np.linspace(1, 3, 50), "correlation": 0.4} if is_grouped else {}
    case = EnumerationCase(simulation.X, simulation.y, covariates=[4], **noise)
    bounds = get_hyperparameter_bounds(case.data, background=True)
    bounds[prior.EXTRA_NOISE_PROBABILITY] = 0
    bounds[prior.LOG_BACKGROUND, 1] = -2
    expected = case.enumerate_gaussian_inclusion(*case.sample_hyperparameters(2**15))
    np.testing.assert_allclose(case.sample_inclusion(bounds, 8_000), expected, atol=0.02)


def compute_box_probability(mean, covariance, lower, upper):
    return stats.multivariate_normal(mean, covariance, seed=0, maxpts=20_000, abseps=0).cdf(upper, lower_limit=lower)


@pytest.mark.parametrize("outcome_type", ["ordinal", "survival", "grouped"])
def test_sampler_interval_outcome_matches_multivariate_normal_cdf(outcome_type):
    simulation = make_sparse(12, 3, 1, snr=1, correlation=0.3, random_state=1)
    y = stats.rankdata(simulation.y) // 5
    if outcome_type == "survival":
        y = np.rec.fromarrays([np.arange(12) % 3 > 0, stats.rankdata(simulation.y) // 2], names="event,time")
    noise = {"groups": np.arange(12) // 3, "weights": np.linspace(1, 3, 12), "correlation": 0.5}
    case = EnumerationCase(simulation.X, y, covariates=[2], **(noise if outcome_type == "grouped" else {}))
    hyperparameters = Hyperparameters(0.6, 0.5, 1.0, 0.6, background=0.3, power=2.0, covariates=0.2)
    latent = case.data.latent
    expected = case.enumerate_inclusion(
        lambda signs: compute_box_probability(
            *case.compute_moments(signs[0], hyperparameters), latent.lower, latent.upper
        ),
        hyperparameters,
    )
    assert 0.05 < expected.min() < 0.95
    np.testing.assert_allclose(case.sample_inclusion(hyperparameters.to_bounds(), 8_000), expected, atol=0.015)


def test_sampler_multiclass_outcome_matches_multivariate_normal_cdf():
    X = np.array([[-1.0], [0.2], [0.1], [-0.4], [0.9], [1.5]])
    y = np.arange(6) // 2
    case = EnumerationCase(X, y, classes=np.arange(3))
    hyperparameters = Hyperparameters(1.5, 2.0, 1.0, 0.2, background=0.1)
    unit_vectors = np.eye(18).reshape(3, 6, 18)
    margins = np.array(
        [unit_vectors[y[row], row] - unit_vectors[other, row] for row in range(6) for other in {0, 1, 2} - {y[row]}]
    )

    def compute_likelihood(signs):
        means, covariances = zip(
            *(case.compute_moments(output_signs, hyperparameters) for output_signs in signs), strict=True
        )
        covariance = margins @ linalg.block_diag(*covariances) @ margins.T
        return compute_box_probability(-margins @ np.concatenate(means), covariance, None, np.zeros(12))

    expected = case.enumerate_inclusion(compute_likelihood, hyperparameters)
    np.testing.assert_allclose(case.sample_inclusion(hyperparameters.to_bounds(), 16_000), expected, atol=0.015)


@pytest.mark.parametrize("noise", ["logistic", "outliers"])
def test_sampler_extra_noise_matches_quadrature(noise):
    simulation = make_sparse(40, 2, 1, snr=0.2, correlation=0.4, random_state=3)
    if noise == "logistic":
        case = EnumerationCase(simulation.X, simulation.binary().y, classes=np.arange(2))
        hyperparameters = Hyperparameters(
            case.data.latent.noise_variance,
            0.8,
            1.0,
            0.5,
            extra_noise_probability=case.data.latent.extra_noise_bounds[0],
        )
    else:
        case = EnumerationCase(simulation.X, simulation.signal + 5 * stats.t.rvs(3, size=40, random_state=0))
        hyperparameters = Hyperparameters(0.4, 0.3, 1.0, 0.5, extra_noise_probability=0.2)
    grid = np.linspace(-3, 3, 31)
    slab_std = np.sqrt(hyperparameters.slab / 2)
    y = case.data.latent.initial_values[0]

    def compute_likelihood(signs):
        points = np.array(np.meshgrid(grid / 2, *(grid / 1.5 if sign else [0.0] for sign in signs[0]))).reshape(3, -1)
        fitted = points[0, :, None] + points[1:].T @ case.X.T
        if noise == "logistic":
            densities = np.exp(log_expit(y * fitted))
        else:
            probabilities = np.r_[0.8, 0.2 * case.data.latent.extra_noise_probabilities]
            variances = 0.4 * (1 + np.r_[0, case.data.latent.extra_noise_variances])
            densities = np.exp(-((y - fitted)[..., None] ** 2) / (2 * variances)) @ (probabilities / np.sqrt(variances))
        slabs = np.where(signs.T, stats.norm.pdf(points[1:], signs.T * slab_std, slab_std) * np.diff(grid)[0] / 1.5, 1)
        return densities.prod(axis=1) @ slabs.prod(axis=0)

    expected = case.enumerate_inclusion(compute_likelihood, hyperparameters)
    assert 0.05 < expected.min() < 0.95
    np.testing.assert_allclose(case.sample_inclusion(hyperparameters.to_bounds(), 12_000), expected, atol=0.015)


@pytest.mark.parametrize(("n_classes", "n_variables", "covariates"), [(2, 8, [7]), (3, 8, [7]), (2, 52, [])])
def test_sampler_collapsed_moves_preserve_posterior(n_classes, n_variables, covariates, monkeypatch):
    """All hyperparameters are learnt here, whereas the exact references above fix them."""
    simulation = make_blocks("I", n_variables=n_variables, block_sizes=(3, 1), coef=(2, 1, -1, 1.5), random_state=0)
    noise = np.random.default_rng(0).normal(0, simulation.y.std() * 8 / n_variables, 50)
    y = stats.rankdata(simulation.y + noise) * n_classes // 51
    case = EnumerationCase(simulation.X, y, covariates, classes=np.arange(n_classes), weights=np.linspace(1, 3, 50))
    bounds = get_hyperparameter_bounds(case.data, background=True)
    means = []
    errors = []
    for max_values in chains._MAX_UNROTATED_VALUES, 0:
        monkeypatch.setattr(chains, "_MAX_UNROTATED_VALUES", max_values)
        chain_set = ChainSet(case.data, case.clusters, 20, 0, 1)
        chain_set.run_epoch(200, bounds, 0.5)
        traces = chain_set.run_epoch(1_500, bounds, 0.0)
        variances = [
            np.log(trace.summaries[..., [state.SPARSE_VARIANCE, state.BACKGROUND_VARIANCE]] + 0.1).mean(axis=(0, 1))
            for trace in traces
        ]
        by_chain = np.column_stack(
            [[chains.count_inclusions(trace, n_variables)[:7] / 1_500 for trace in traces], variances]
        )
        means.append(by_chain.mean(axis=0))
        errors.append(stats.sem(by_chain))
    assert means[0][:7].max() > 0.1
    assert np.hypot(*errors).max() < 0.05
    assert (np.abs(means[0] - means[1]) < 4 * np.hypot(*errors)).all()


@pytest.mark.parametrize("bounds", [(-np.inf, 0.5), (-0.3, 0.4), (-1, 3), (0.1, np.inf), (6, 6.1), (-9, -8)])
def test_sample_truncated_normal_any_bounds_matches_scipy(bounds):
    rng = np.random.default_rng(0)
    values = [sample_truncated_normal.py_func(*bounds, rng) for _ in range(2_000)]
    assert stats.kstest(values, stats.truncnorm(*bounds).cdf).pvalue > 0.001


@pytest.mark.parametrize("n_variables", [300, 6_000])
def test_find_clusters_permuted_and_negated_columns_recovers_blocks(n_variables):
    rng = np.random.default_rng(0)
    X = make_blocks("IV", n_variables=n_variables, random_state=0).X
    order = rng.permutation(n_variables)
    sign_flips = rng.choice([-1, 1], n_variables)
    clusters, signs = find_clusters(
        stats.zscore(X * sign_flips, ddof=1)[:, order].T.astype(np.float32, order="C"), len(X), np.ones(n_variables)
    )
    labels = clusters.labels[np.argsort(order)]
    signs = signs[np.argsort(order)] * sign_flips
    assert np.diff(clusters.starts)[:4].tolist() == [20, 15, 15, 1]
    for block in np.split(np.arange(50), [15, 30]):
        assert len(set(labels[block])) == 1
        assert len(set(signs[block])) == 1
        assert 1 - 64 * 2 ** (-clusters.distinctness_levels[labels[block[0]], 1] / 2) == pytest.approx(0.9, abs=0.04)


def test_chain_restart_much_lower_likelihood_moves_only_stuck_chain():
    simulation = make_sparse(60, 30, 3, snr=50, random_state=0)
    case = EnumerationCase(simulation.X, simulation.y)
    chain_set = ChainSet(case.data, case.clusters, 2, 0, 1)
    trace, _ = traces = chain_set.run_epoch(60, get_hyperparameter_bounds(case.data, background=False), 0.5)
    gain = 60 * (np.arange(state.N_SUMMARIES) == state.LOG_LIKELIHOOD)
    assert not reset_stuck_chains(chain_set, traces)
    assert not reset_stuck_chains(
        chain_set, [trace._replace(summaries=trace.summaries + gain, model_sizes=trace.model_sizes + 10), trace]
    )
    assert reset_stuck_chains(chain_set, [trace, trace._replace(summaries=trace.summaries - gain)])
    np.testing.assert_array_equal(*(chain.state.codes for chain in chain_set.chains))
