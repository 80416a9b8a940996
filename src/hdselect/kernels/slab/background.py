"""The density of the residual, with the background and the covariates integrated out."""

import math
from typing import NamedTuple

from hdselect.arrays import Array
from hdselect.kernels.jit import inner
from hdselect.kernels.slab import prior
from hdselect.kernels.slab.prior import Clusters
from hdselect.kernels.slab.state import ChainWorkspace, SamplerInput
from hdselect.kernels.vectors.simd import count_lanes, exp, get_pointer, load, log, reduce_sum, splat, store

# The intercept's prior variance, nearly flat for standardised data.
INTERCEPT_VARIANCE = 100.0
# The next three are heuristics of the prior in docs/methods/spike-slab.md. Above its mode, the prior density of log t
# falls by a factor of e over this distance.
_BACKGROUND_PRIOR_UPPER_SCALE = 2.0
# The rate of the exponential prior of a.
_POWER_DECAY = 3.0
# The squared scale of the half-Cauchy prior of the covariates' effects.
_MEDIAN_COVARIATE_VARIANCE = 0.25


class BackgroundSums(NamedTuple):
    """Sums over the principal directions, for one t and a."""

    degrees_of_freedom: float
    retained_variance: float
    """The proportion of a typical column's variance that the background does not absorb."""
    log_determinant: float
    sum_of_squares: float


@inner
def update_noise_fractions(target: SamplerInput, workspace: ChainWorkspace) -> BackgroundSums:
    """Fill `workspace.noise_fractions` for the principal directions, and return the sums over them."""
    noise_fractions = get_pointer(workspace.noise_fractions)
    residual = get_pointer(workspace.residual)
    width = len(target.spectrum)
    eigenvalue_sum = dof = retained = log_determinant = squares = splat(noise_fractions, 0)
    for i in range(0, width, count_lanes(noise_fractions)):
        store(
            noise_fractions,
            i,
            exp(load(get_pointer(target.log_spectrum), i) * workspace.hyperparameters[prior.BACKGROUND_POWER]),
        )
        eigenvalue_sum += load(noise_fractions, i)
    scale = math.exp(workspace.hyperparameters[prior.LOG_BACKGROUND]) * target.residual_dof / reduce_sum(eigenvalue_sum)
    for i in range(0, width, count_lanes(noise_fractions)):
        ratio = load(noise_fractions, i) * scale
        fraction = 1.0 / (ratio + 1.0)
        store(noise_fractions, i, fraction)
        dof += ratio * fraction
        retained += fraction * load(get_pointer(target.spectrum), i)
        log_determinant += log(ratio + 1.0)
        squares += fraction * load(residual, i) * load(residual, i)
    return BackgroundSums(reduce_sum(dof), reduce_sum(retained), reduce_sum(log_determinant), reduce_sum(squares))


@inner
def compute_noise_variance(target: SamplerInput, hyperparameters: Array, background: BackgroundSums) -> float:
    """Return sigma^2. The chain samples s^2, which is identified even where background and noise are not."""
    return float(
        math.exp(hyperparameters[prior.LOG_NOISE]) * max(1 - background.degrees_of_freedom / target.residual_dof, 1e-12)
    )


@inner
def compute_information(target: SamplerInput, hyperparameters: Array, background: BackgroundSums) -> float:
    """Return the likelihood's precision for a typical column's effect."""
    n_rows = target.residual_dof + target.n_fixed
    return (
        target.efficiency
        * n_rows
        * background.retained_variance
        / compute_noise_variance(target, hyperparameters, background)
    )


@inner
def compute_log_noise_density(
    target: SamplerInput, workspace: ChainWorkspace, background: BackgroundSums, orthogonal_squares: float
) -> float:
    """Return the log density of the residual, and fill `workspace.noise_fractions` for the fixed directions.

    `orthogonal_squares` is the sum of squares orthogonal to all directions.
    """
    variance = compute_noise_variance(target, workspace.hyperparameters, background)
    width = len(target.spectrum)
    deviance = (
        target.residual_dof * math.log(variance)
        + background.log_determinant
        + (background.sum_of_squares + orthogonal_squares) / variance
    )
    for index in range(target.n_fixed):
        prior_variance = math.exp(workspace.hyperparameters[prior.LOG_COVARIATES]) if index else INTERCEPT_VARIANCE
        total_variance = variance + (target.residual_dof + target.n_fixed) * prior_variance
        workspace.noise_fractions[width + index] = variance / total_variance
        deviance += (
            math.log(total_variance)
            + workspace.residual[width + index] * workspace.residual[width + index] / total_variance
        )
    return -0.5 * deviance


@inner
def _compute_log_background_prior(target: SamplerInput, hyperparameters: Array, background: BackgroundSums) -> float:
    """Return the log prior of t, a and c. It excludes a background whose effects could be estimated individually."""
    if background.degrees_of_freedom > target.max_background_dof:
        # Finite, so that a chain that starts here can move into the support.
        return -1e6 * background.degrees_of_freedom
    relative_variance = math.exp(hyperparameters[prior.LOG_COVARIATES]) / _MEDIAN_COVARIATE_VARIANCE
    log_density = (
        math.log(math.sqrt(relative_variance) / (1 + relative_variance))
        - _POWER_DECAY * hyperparameters[prior.BACKGROUND_POWER]
    )
    excess = hyperparameters[prior.LOG_BACKGROUND] - target.background_prior_mode
    return float(
        log_density + min(excess / target.background_prior_lower_scale, -excess / _BACKGROUND_PRIOR_UPPER_SCALE)
    )


@inner
def is_within_bounds(target: SamplerInput, hyperparameters: Array, parameter_index: int) -> bool:
    return bool(
        target.bounds[parameter_index, 0] <= hyperparameters[parameter_index] <= target.bounds[parameter_index, 1]
    )


@inner
def compute_log_prior(
    target: SamplerInput,
    clusters: Clusters,
    workspace: ChainWorkspace,
    background: BackgroundSums,
    codes: Array,
    signed_sum: float,
    sum_of_squares: float,
) -> float:
    """Return the log prior of the hyperparameters, the model and its effects, and fill `workspace.odds_table`."""
    hyperparameters = workspace.hyperparameters
    precision = compute_information(target, workspace.hyperparameters, background)
    prior.tabulate_odds(hyperparameters, precision, workspace.odds_table)
    log_density = _compute_log_background_prior(target, hyperparameters, background)
    log_density += prior.compute_log_slab_density(
        hyperparameters, precision, target.slab_tail, len(codes), signed_sum, sum_of_squares
    )
    return log_density + prior.compute_log_pattern_density(
        hyperparameters, target.effective_sample_size, clusters, codes, workspace.cluster_counts, workspace.odds_table
    )
