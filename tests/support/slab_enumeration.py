"""The exact posterior of a small spike-and-slab problem, from the formulas in docs/methods/spike-slab.md.

It uses dense covariance matrices of the rows, independently of the sampler's principal directions.
"""

import itertools
from math import comb
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp
from scipy.stats import qmc

from hdselect.core.design import StudyDesign
from hdselect.core.fit_data import FitData
from hdselect.core.inputs import build_outcome
from hdselect.methods.spike_slab.chains import ChainSet, count_inclusions
from hdselect.methods.spike_slab.clusters import find_clusters
from hdselect.methods.spike_slab.data import build_sampler_data
from hdselect.methods.spike_slab.latent import convert_to_latent
from hdselect.methods.spike_slab.noise import NoiseModel
from hdselect.methods.spike_slab.observations import Observations
from hdselect.stats.residualization import expand_spline_basis


class Hyperparameters(NamedTuple):
    """Each field is a scalar, or a column vector of values to integrate over."""

    noise: float
    slab: float
    offset: float
    odds: float
    joint: float = 1.0
    background: float = 1e-15
    power: float = 1.0
    covariates: float = 100.0
    extra_noise_probability: float = 0.0

    def to_bounds(self):
        """Return sampler bounds that fix every hyperparameter at its value."""
        values = [np.log(self.background), self.power, *np.log([self.noise, self.covariates, self.slab])]
        values += [self.offset, np.log(self.odds), np.log(self.joint), self.extra_noise_probability]
        return np.column_stack([values, values])


class EnumerationCase:
    """One problem, both as the sampler's input and as whitened rows."""

    def __init__(self, X, y, covariates=(), classes=None, groups=None, weights=None, correlation=0.0):
        self.n_samples = n = len(X)
        outcome = build_outcome(y, n, weights, classes=classes)
        fit_data = FitData(X, outcome, np.array(covariates, dtype=np.intp), StudyDesign(groups))
        noise = NoiseModel(fit_data.cluster_ids, fit_data.outcome.weights, correlation=correlation)
        self.data = build_sampler_data(Observations(fit_data), convert_to_latent(fit_data.outcome, robust=True), noise)
        self.clusters, signs = find_clusters(self.data.X, n, self.data.n_copies)
        self.data.flip_signs(signs < 0)

        cluster_covariance = np.eye(n) + correlation / (1 - correlation) * (
            fit_data.cluster_ids == fit_data.cluster_ids[:, None]
        )
        covariance = cluster_covariance / np.sqrt(np.outer(fit_data.outcome.weights, fit_data.outcome.weights))
        self.noise_cholesky = np.linalg.cholesky(covariance * np.linalg.inv(covariance).sum() / n)
        terms = np.column_stack([np.ones(n), expand_spline_basis(X[:, fit_data.covariate_indices]).T])
        self.fixed_basis = np.linalg.qr(np.linalg.solve(self.noise_cholesky, terms))[0]
        columns = np.linalg.solve(self.noise_cholesky, X[:, fit_data.candidate_indices])
        columns -= self.fixed_basis @ (self.fixed_basis.T @ columns)
        self.X = columns / np.linalg.norm(columns, axis=0) * np.sqrt(n - 1) * np.sign(self.data.scales)
        self.directions, singular_values, _ = np.linalg.svd(self.X, full_matrices=False)
        self.spectrum = singular_values**2
        self.residual_dof = n - self.fixed_basis.shape[1]

    def compute_background(self, hyperparameters):
        """Return the background's variance per direction over sigma^2, sigma^2, and a typical effect's precision."""
        powers = self.spectrum**hyperparameters.power
        ratios = hyperparameters.background * self.residual_dof * powers / powers.sum(axis=-1, keepdims=True)
        variance = hyperparameters.noise * (1 - (ratios / (1 + ratios)).sum(axis=-1, keepdims=True) / self.residual_dof)
        retained_variance = (self.spectrum / (1 + ratios)).sum(axis=-1, keepdims=True) / self.spectrum.sum()
        return ratios, variance, self.data.latent.efficiency * self.n_samples * retained_variance / variance

    def compute_moments(self, signs, hyperparameters):
        """Return the mean and the covariance of the latent values, given the pattern `signs`."""
        ratios, variance, _ = self.compute_background(hyperparameters)
        slab_variance = hyperparameters.slab / (1 + hyperparameters.offset**2)
        covariance = variance * (np.eye(self.n_samples) + self.directions * ratios @ self.directions.T)
        covariance += (
            self.fixed_basis
            * self.n_samples
            * np.r_[100, [hyperparameters.covariates] * (self.n_samples - self.residual_dof - 1)]
            @ self.fixed_basis.T
        )
        covariance += slab_variance * self.X * np.abs(signs) @ self.X.T
        mean = self.noise_cholesky @ self.X @ signs * hyperparameters.offset * np.sqrt(slab_variance)
        return mean, self.noise_cholesky @ covariance @ self.noise_cholesky.T

    def compute_log_prior(self, signs, hyperparameters):
        """Return the log prior of `signs`, which holds -1, 0 or 1 and has shape (..., n_columns).

        The hyperparameters broadcast against its leading axes.
        """
        log_density = 0.0
        odds = hyperparameters.odds
        information = self.compute_background(hyperparameters)[2]
        for cluster, levels in enumerate(self.clusters.distinctness_levels):
            discount_exponents = [
                1.5 / (information * hyperparameters.slab * 64 * 2 ** (-level / 2)) for level in levels
            ]
            cluster_signs = signs[..., self.clusters.labels == cluster]
            m = cluster_signs.shape[-1]
            k = np.abs(cluster_signs).sum(axis=-1)
            subset_probabilities = [
                (0.7 * (size == m) + 0.3 / (m - 1)) / comb(m, size) if size > 1 else 0 for size in range(m + 1)
            ]
            equal_weight = (
                0.3
                * (np.abs(cluster_signs.sum(axis=-1)) == k)
                / 2
                * np.exp(-2 / hyperparameters.offset**2 - discount_exponents[0])
            )
            free_weight = 0.7 * 0.5**k * np.exp(-discount_exponents[1])
            weight = (odds / 2) ** k + hyperparameters.joint * odds * np.array(subset_probabilities)[k] * (
                equal_weight + free_weight
            )
            log_density = log_density + np.log(weight / ((1 + odds) ** m + (m > 1) * hyperparameters.joint * odds))
        return log_density

    def sample_inclusion(self, bounds, n_sweeps):
        """Return the sampler's inclusion probabilities, with the proposal distribution adapting as in a fit."""
        chain_set = ChainSet(self.data, self.clusters, 4, 0, 1)
        chain_set.run_epoch(100, bounds, 0.5)
        traces = [trace for epoch in range(8) for trace in chain_set.run_epoch(n_sweeps // 8, bounds, 1 / (epoch + 2))]
        return sum(count_inclusions(trace, self.X.shape[1]) for trace in traces) / sum(
            len(trace.model_sizes) for trace in traces
        )

    def enumerate_inclusion(self, compute_likelihood, hyperparameters):
        """Return inclusion probabilities by summing over all sign patterns, each of shape (n_outputs, n_columns)."""
        shape = self.data.n_outputs, self.X.shape[1]
        patterns = np.array(list(itertools.product([-1, 0, 1], repeat=np.prod(shape)))).reshape(-1, *shape)
        weights = np.array(
            [
                compute_likelihood(signs) * np.exp(self.compute_log_prior(signs, hyperparameters).sum())
                for signs in patterns
            ]
        )
        return weights @ patterns.any(axis=1) / weights.sum()

    def enumerate_gaussian_inclusion(self, hyperparameters, log_weights=0.0):
        """Return inclusion probabilities for an observed y, summed over models, signs and hyperparameter values."""
        p = self.X.shape[1]
        y = np.linalg.solve(self.noise_cholesky, self.data.latent.initial_values[0])
        ratios, variance, _ = self.compute_background(hyperparameters)
        slab_variance = np.atleast_1d(hyperparameters.slab / (1 + hyperparameters.offset**2))
        rotated_y = y @ self.directions
        columns = self.directions.T @ self.X
        variances = variance * (1 + ratios)
        orthogonal_deviance = (self.residual_dof - p) * np.log(variance) + (y @ y - rotated_y @ rotated_y) / variance
        orthogonal_deviance += (self.n_samples - self.residual_dof) * np.log(variance + 100 * self.n_samples)
        models = np.array(list(itertools.product([False, True], repeat=p)))
        log_evidence = []
        for model in models:
            signs = np.zeros((2 ** model.sum(), p), dtype=int)
            signs[:, model] = list(itertools.product([-1, 1], repeat=model.sum()))
            covariance = variances[..., None] * np.eye(p) + slab_variance[..., None] * (columns * model @ columns.T)
            errors = rotated_y[:, None] - (hyperparameters.offset * np.sqrt(slab_variance))[..., None] * (
                columns @ signs.T
            )
            deviance = (errors * np.linalg.solve(covariance, errors)).sum(axis=-2)
            deviance += orthogonal_deviance + np.linalg.slogdet(covariance)[1][..., None]
            log_evidence.append(logsumexp(self.compute_log_prior(signs, hyperparameters) - deviance / 2 + log_weights))
        return np.exp(log_evidence - logsumexp(log_evidence)) @ models

    def sample_hyperparameters(self, count):
        """Return `count` quasi-random hyperparameter values and their log importance weights."""
        u = qmc.Sobol(7, seed=0).random(count).T[..., None]
        p = self.X.shape[1]
        noise = 0.15 * 10 ** u[0]
        slab = np.exp(-3.5 + 6 * u[1])
        # These four are sampled from their priors.
        odds = 3 / p * u[3] / (1 - u[3])
        joint = 8 * u[4] / (1 - u[4])
        background = np.exp(-12 + 3.5 * np.log1p(u[5] * np.expm1(10 / 3.5)))
        power = 1 - np.log1p(u[6] * np.expm1(-1.5)) / 3
        hyperparameters = Hyperparameters(noise, slab, 3 * u[2], odds.clip(max=np.exp(2)), joint, background, power)
        ratios, _, information = self.compute_background(hyperparameters)
        z_squared = information * slab
        log_density = -0.15 * np.log(z_squared) - 12 / z_squared - np.log1p(slab / 2) - 10 * odds * p / self.n_samples
        is_allowed = ((ratios / (1 + ratios)).sum(axis=-1, keepdims=True) <= p / 3) & (odds <= np.exp(2))
        return hyperparameters, np.where(is_allowed, log_density, -np.inf)
