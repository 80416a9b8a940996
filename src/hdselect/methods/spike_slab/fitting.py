"""The steps from validated data to posterior draws: noise estimation, clustering and sampling."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from hdselect.arrays import Array
from hdselect.core.fit_data import FitData
from hdselect.core.threads import ProgressCallback
from hdselect.kernels.slab.prior import Clusters
from hdselect.methods.spike_slab import schedule
from hdselect.methods.spike_slab.chains import ChainSet
from hdselect.methods.spike_slab.clusters import disable_same_sign_prior, discount_joint_effects, find_clusters
from hdselect.methods.spike_slab.data import SamplerData, build_sampler_data
from hdselect.methods.spike_slab.latent import LatentOutcome, convert_to_latent
from hdselect.methods.spike_slab.matched import convert_matched_to_latent
from hdselect.methods.spike_slab.noise import NoiseModel
from hdselect.methods.spike_slab.observations import Observations
from hdselect.methods.spike_slab.posterior import Posterior
from hdselect.stats.residualization import Residualizer

# The pilot run only has to find the large effects. Its three constants are heuristics that keep it cheap.
_PILOT_CHAINS = 2
_PILOT_SWEEPS = 50
_MIN_PILOT_INCLUSION = 0.2  # The inclusion probability above which an effect is removed from the pilot's residuals.
_MAX_MARKERS = 100  # Columns per class whose ROC curve is computed. A heuristic that bounds the time.
_MAX_MARKER_ERROR = 0.1  # The value of 1 - AUC below which a column separates a class; part of the prior.
_MIN_ATTENUATION = 2 / np.pi  # The factor by which a median split shrinks a small correlation of normal values.


class SamplerSettings(NamedTuple):
    """The parameters of `SpikeSlab` that affect sampling."""

    robust: bool
    background: bool
    seed: int
    n_chains: int
    tolerance: float
    max_sweeps: int
    n_jobs: int | None
    progress: ProgressCallback | None
    background_scales: Array | None = None


class PosteriorFit(NamedTuple):
    """The posterior, with the clusters of its prior and the diagnostics of its sampler."""

    posterior: Posterior
    clusters: Clusters
    sampling: schedule.SamplingResult
    max_model_size: int


def _iter_class_markers(data: SamplerData) -> Iterator[tuple[Array, Array]]:
    """Yield, per class, its most correlated columns and the approximate fraction of information left given each.

    Once one column separates the classes, the data cannot show that its neighbours are needed too.
    """
    axes = data.row_data.loadings[:, : data.X.shape[1]]
    for is_member in data.latent.initial_values > 0:
        columns = np.argsort(-np.abs(data.X @ (is_member @ axes).astype(np.float32)), kind="stable")[:_MAX_MARKERS]
        mean_ranks = rankdata(data.X[columns] @ axes.T, axis=1)[:, is_member].mean(axis=1)
        roc_areas = (mean_ranks - (is_member.sum() + 1) / 2) / (~is_member).sum()
        yield columns, np.sqrt(np.clip(np.minimum(roc_areas, 1 - roc_areas) / _MAX_MARKER_ERROR, 0, 1))


def _sample_posterior(
    observations: Observations, latent: LatentOutcome, noise: NoiseModel, settings: SamplerSettings
) -> PosteriorFit:
    """Standardise and cluster the columns under the given `noise`, and run the chains."""
    data = build_sampler_data(observations, latent, noise, settings.background_scales)
    clusters, signs = find_clusters(data.X, data.sample_size, data.n_copies)
    data.flip_signs(signs < 0)
    if data.is_smooth:  # Any interval of a curve is a cluster, and the joint effect of its points is background.
        clusters = discount_joint_effects(clusters, np.arange(len(data.X)), 0.0)
    if observations.outcome.has_classes:
        clusters = disable_same_sign_prior(clusters)
        for columns, information_fractions in _iter_class_markers(data):
            clusters = discount_joint_effects(clusters, columns, information_fractions)
    chain_set = ChainSet(data, clusters, settings.n_chains, settings.seed, settings.n_jobs)
    bounds = schedule.get_hyperparameter_bounds(data, background=settings.background)
    sampling = schedule.run_until_converged(
        chain_set, bounds, settings.tolerance, settings.max_sweeps, settings.progress
    )
    return PosteriorFit(Posterior(data, sampling.traces), clusters, sampling, chain_set.max_model_size)


def _estimate_noise(
    observations: Observations, latent: LatentOutcome, noise: NoiseModel, settings: SamplerSettings
) -> NoiseModel:
    """Return `noise` with its weight exponent and correlation estimated from the residuals of a pilot run.

    Without the pilot, the effects themselves could be mistaken for noise that a group shares.
    """
    fit_data = observations.fit_data
    attenuation = max(latent.efficiency, _MIN_ATTENUATION)

    def fit_noise(predictors: Array) -> NoiseModel:
        residualizer = Residualizer(predictors, len(noise.cluster_ids), blocks=observations.outcome.blocks)
        residuals = residualizer.compute_residuals(latent.initial_values, scale=True)
        # A class label has a fixed noise variance: it carries no more information than that, whatever its weight.
        weighted_noise = noise.fit_weight_exponent(residuals) if latent.noise_variance is None else noise
        return weighted_noise.fit_correlation(residuals, attenuation)

    covariates = observations.read_columns(fit_data.covariate_indices)
    pilot_settings = settings._replace(n_chains=_PILOT_CHAINS, max_sweeps=_PILOT_SWEEPS, progress=None)
    pilot = _sample_posterior(observations, latent, fit_noise(covariates), pilot_settings).posterior
    is_included = pilot.inclusion_probabilities > _MIN_PILOT_INCLUSION
    sparse_effects = pilot.compute_means()[0]
    fitted = sparse_effects[:, is_included] @ observations.read_columns(fit_data.candidate_indices[is_included])
    return fit_noise(np.vstack([covariates, fitted]))


def fit_posterior(fit_data: FitData, settings: SamplerSettings) -> PosteriorFit:
    """Convert the outcome to the latent scale, estimate the noise model of its rows, and sample the posterior."""
    observations = Observations(fit_data)
    outcome = observations.outcome
    if fit_data.design.is_matched:
        latent = convert_matched_to_latent(observations, settings.robust)
    else:
        latent = convert_to_latent(outcome, settings.robust)
    noise = NoiseModel(observations.cluster_ids, outcome.compute_precision_weights())
    if not noise.is_iid:
        noise = _estimate_noise(observations, latent, noise, settings)
    return _sample_posterior(observations, latent, noise, settings)
