"""Collapsed moves for class outcomes: update the fit with the latent values integrated out, then resample those.

Given its latent value, a row far from the class boundary constrains the fit as tightly as one near it, although its
class carries almost no information. Alternating Gibbs steps therefore mix slowly when the classes are nearly separable.
"""

import math

import numpy as np
from numpy.random import Generator
from scipy.special import log_ndtr

from hdselect.arrays import Array
from hdselect.kernels.jit import inner
from hdselect.kernels.slab import prior
from hdselect.kernels.slab.background import (
    BackgroundSums,
    compute_log_prior,
    compute_noise_variance,
    is_within_bounds,
    update_noise_fractions,
)
from hdselect.kernels.slab.latent import compute_extra_variance, get_latent_bounds, sample_latent_value
from hdselect.kernels.slab.moves import compute_prior_odds, update_counts
from hdselect.kernels.slab.prior import Clusters, compute_slab_parameters
from hdselect.kernels.slab.state import ChainState, ChainWorkspace, RowData, SamplerInput
from hdselect.kernels.vectors.rows import add_scaled, dot, fill
from hdselect.kernels.vectors.simd import get_pointer

# Row indices of `ChainWorkspace.row_buffers`.
_EFFECTS = 0  # The fit of the effects, the intercept and the covariates
_BACKGROUND = 1
_BOUNDARY = 2  # The latent value at which the row would change its class
_SIDE = 3  # 1 if the row lies above that, and otherwise -1
_MARGIN_SCALE = 4  # The side divided by the standard deviation of the row's noise
_MARGIN = 5  # The signed distance of the fit from the boundary, in those standard deviations
N_ROW_BUFFERS = 6

# Per collapsed update: one each for the effects, the background and both.
_N_SCALE_MOVES = 3
# Per collapsed update. A heuristic: cost against mixing.
_N_TERM_MOVES = 120
_PERTURB, _SWAP_IN_CLUSTER, _SWAP, _DROP, _ADD = range(5)
# Sampled uniformly. Each move must be as frequent as its reverse.
_MOVE_TYPES = _PERTURB, _PERTURB, _SWAP_IN_CLUSTER, _SWAP, _DROP, _DROP, _ADD, _ADD
# The table of the log normal CDF covers this many standard deviations on each side.
_MAX_MARGIN = 8
# Enough for linear interpolation within 0.0001.
_KNOTS_PER_UNIT = 64
_LOG_CDF_TABLE = log_ndtr(
    np.arange(-_MAX_MARGIN * _KNOTS_PER_UNIT, _MAX_MARGIN * _KNOTS_PER_UNIT + 2) / _KNOTS_PER_UNIT
)


@inner
def _interpolate_log_cdf(margin: float) -> float:
    """Return the log normal CDF at `margin`; extrapolated linearly below -_MAX_MARGIN, which chains do not reach."""
    coordinate = (min(margin, _MAX_MARGIN) + _MAX_MARGIN) * _KNOTS_PER_UNIT
    knot = int(max(coordinate, 0.0))
    return float(_LOG_CDF_TABLE[knot] + (coordinate - knot) * (_LOG_CDF_TABLE[knot + 1] - _LOG_CDF_TABLE[knot]))


@inner
def _get_min_variance_fraction(target: SamplerInput, workspace: ChainWorkspace) -> float:
    """Return sigma^2 divided by the smallest variance of any direction.

    Treating the variance common to all directions as noise allows larger moves.
    """
    return (
        float(workspace.noise_fractions[0]) if target.n_fixed == 1 and target.X.shape[1] == target.residual_dof else 1.0
    )


@inner
def _sample_fit_components(
    target: SamplerInput,
    rows: RowData,
    chain_state: ChainState,
    workspace: ChainWorkspace,
    output: int,
    variance: float,
    rng: Generator,
) -> float:
    """Sample the background and the fixed effects, and write the fit and the boundaries to `workspace.row_buffers`.

    Returns the sum of the squared fixed effects, each divided by its prior variance.
    """
    effects = workspace.fitted
    background = workspace.residual
    squares = 0.0
    width = len(target.spectrum)
    noise_fraction = _get_min_variance_fraction(target, workspace)
    variance /= noise_fraction
    for i in range(width + target.n_fixed):
        absorbed = max(1 - workspace.noise_fractions[i] / noise_fraction, 0.0)
        background[i] = absorbed * background[i] + math.sqrt(absorbed * variance) * rng.standard_normal()
        if i >= width:
            effects[i] = background[i]
            background[i] = 0.0
            squares += effects[i] * effects[i] * workspace.noise_fractions[i] / (noise_fraction * absorbed * variance)
    for row in range(len(rows.cluster_ids)):
        loadings = get_pointer(rows.loadings[row])
        row_values = workspace.row_buffers[:, row]
        row_values[_EFFECTS] = dot(loadings, get_pointer(effects), len(effects)) / rows.precisions[row]
        row_values[_BACKGROUND] = dot(loadings, get_pointer(background), len(effects)) / rows.precisions[row]
        lower, upper = get_latent_bounds(rows, chain_state.latent, output, row)
        row_values[_BOUNDARY], row_values[_SIDE] = (lower, 1.0) if upper == math.inf else (upper, -1.0)
    return squares


@inner
def _update_margins(
    rows: RowData,
    chain_state: ChainState,
    workspace: ChainWorkspace,
    output: int,
    variance: float,
    effect_scale: float,
    background_scale: float,
) -> float:
    """Compute the margins with the effects and the background rescaled, and return the classes' log likelihood."""
    row_buffers = workspace.row_buffers
    conditional_variance = math.exp(workspace.hyperparameters[prior.LOG_NOISE])
    log_likelihood = 0.0
    for row in range(len(rows.cluster_ids)):
        total_variance = variance / rows.precisions[row] + compute_extra_variance(
            rows, chain_state, output, row, conditional_variance
        )
        fit = effect_scale * row_buffers[_EFFECTS, row] + background_scale * row_buffers[_BACKGROUND, row]
        row_buffers[_MARGIN_SCALE, row] = row_buffers[_SIDE, row] / math.sqrt(total_variance)
        row_buffers[_MARGIN, row] = row_buffers[_MARGIN_SCALE, row] * (fit - row_buffers[_BOUNDARY, row])
        log_likelihood += _interpolate_log_cdf(row_buffers[_MARGIN, row])
    return log_likelihood


@inner
def _run_scale_moves(
    target: SamplerInput,
    clusters: Clusters,
    rows: RowData,
    chain_state: ChainState,
    workspace: ChainWorkspace,
    output: int,
    codes: Array,
    effects: Array,
    background: BackgroundSums,
    rng: Generator,
) -> tuple[float, float]:
    """Run Metropolis moves that scale the effects with their slab, the background with t, or both.

    Returns the noise variance and the log likelihood.
    """
    hyperparameters = workspace.hyperparameters
    initial_variance = compute_noise_variance(target, workspace.hyperparameters, background)
    fixed_squares = _sample_fit_components(target, rows, chain_state, workspace, output, initial_variance, rng)
    signed_sum = sum_of_squares = 0.0
    for i in range(len(codes)):
        signed_sum += (1 - 2 * (codes[i] & 1)) * effects[i]
        sum_of_squares += effects[i] * effects[i]
    log_slab, log_ratio = hyperparameters[prior.LOG_SLAB], hyperparameters[prior.LOG_BACKGROUND]
    log_density = -math.inf
    accepted = (log_slab, log_ratio)
    scale = 1.0
    variance = initial_variance
    log_likelihood = 0.0
    for attempt in range(-1, _N_SCALE_MOVES + 1):  # The first and last attempts only evaluate the current state.
        step = (rng.random() - 0.5) * math.exp(2 - 1.5 * rng.random()) * (0 <= attempt < _N_SCALE_MOVES)
        hyperparameters[prior.LOG_SLAB] = accepted[0] + step * (attempt % 3 != 1)
        hyperparameters[prior.LOG_BACKGROUND] = accepted[1] + step * (attempt % 3 != 0)
        if not (
            is_within_bounds(target, hyperparameters, prior.LOG_SLAB)
            and is_within_bounds(target, hyperparameters, prior.LOG_BACKGROUND)
        ):
            continue
        background = update_noise_fractions(target, workspace)
        log_scale = (hyperparameters[prior.LOG_SLAB] - log_slab) / 2
        variance = compute_noise_variance(target, hyperparameters, background)
        scale = math.exp(log_scale)
        background_scale = math.sqrt(
            math.exp(hyperparameters[prior.LOG_BACKGROUND] - log_ratio) * variance / initial_variance
        )
        variance /= _get_min_variance_fraction(target, workspace)
        log_likelihood = _update_margins(rows, chain_state, workspace, output, variance, scale, background_scale)
        proposed_log_density = compute_log_prior(
            target, clusters, workspace, background, codes, scale * signed_sum, scale**2 * sum_of_squares
        )
        proposed_log_density += (
            log_likelihood + (len(codes) + target.n_fixed) * log_scale - 0.5 * scale**2 * fixed_squares
        )
        if attempt < 0 or rng.random() < math.exp(proposed_log_density - log_density):
            log_density = proposed_log_density
            accepted = (hyperparameters[prior.LOG_SLAB], hyperparameters[prior.LOG_BACKGROUND])
    for i in range(len(codes)):
        effects[i] *= scale
    return variance, log_likelihood


@inner
def _try_replace_term(
    workspace: ChainWorkspace,
    old_column: Array,
    old_effect: float,
    new_column: Array,
    new_effect: float,
    acceptance_threshold: float,
) -> float:
    """Replace one term in the margins if the log likelihood then exceeds `acceptance_threshold`.

    Returns the new log likelihood, or -inf on rejection.
    """
    margins = workspace.row_buffers[_MARGIN]
    scales = workspace.row_buffers[_MARGIN_SCALE]
    log_likelihood = 0.0
    for row in range(len(margins)):
        log_likelihood += _interpolate_log_cdf(
            margins[row] + scales[row] * (new_effect * new_column[row] - old_effect * old_column[row])
        )
        if not log_likelihood > acceptance_threshold:  # Every summand is negative.
            return -math.inf
    for row in range(len(margins)):
        margins[row] += scales[row] * (new_effect * new_column[row] - old_effect * old_column[row])
    return log_likelihood


@inner
def _run_term_moves(
    target: SamplerInput,
    clusters: Clusters,
    workspace: ChainWorkspace,
    output: int,
    codes: Array,
    effects: Array,
    n_terms: int,
    log_likelihood: float,
    rng: Generator,
) -> int:
    """Run Metropolis moves that perturb, swap, drop or add one term, and return the new `n_terms`."""
    slab_mean, precision = compute_slab_parameters(workspace.hyperparameters)
    proposal_codes = target.proposal_codes[target.proposal_starts[output] : target.proposal_starts[output + 1]]
    proposal_probabilities = target.proposal_probabilities[output]
    slab_std = 1 / math.sqrt(precision)
    for _ in range(_N_TERM_MOVES):
        move_type = _MOVE_TYPES[int(rng.random() * len(_MOVE_TYPES))]
        term = int(rng.random() * n_terms)
        is_removal, is_addition = move_type != _ADD, move_type != _DROP
        if n_terms == (0 if is_removal else target.max_model_size):
            continue
        old_code, old_effect = (codes[term], effects[term]) if is_removal else (0, 0.0)
        new_code = old_code
        magnitude = old_effect * (1 - 2 * (old_code & 1))
        odds = 1.0
        if move_type == _PERTURB:
            step = 2 * rng.random() - 1
            magnitude, odds = magnitude + step, math.exp(-precision * step * (magnitude - slab_mean + step / 2))
        elif move_type == _SWAP_IN_CLUSTER:
            start = clusters.starts[clusters.labels[old_code >> 1]]
            stop = clusters.starts[clusters.labels[old_code >> 1] + 1]
            new_code = 2 * clusters.members[start + int(rng.random() * (stop - start))] + (old_code & 1)
        else:  # Hastings correction for proposing each column and for choosing the term to drop.
            if is_addition:
                new_code = proposal_codes[int(rng.random() * len(proposal_codes))]
                odds /= proposal_probabilities[new_code] * (n_terms + 1 - is_removal)
            if is_removal:
                odds *= proposal_probabilities[old_code] * n_terms
            else:
                magnitude = slab_mean + slab_std * rng.standard_normal()
        if is_addition and move_type != _PERTURB and workspace.is_included[new_code >> 1]:
            continue
        if is_removal:
            update_counts(workspace, clusters, old_code, -1)
            odds /= compute_prior_odds(workspace, clusters, old_code, 0)
        if is_addition:
            odds *= compute_prior_odds(workspace, clusters, new_code, 0)
        new_effect = is_addition * magnitude * (1 - 2 * (new_code & 1))
        acceptance_threshold = log_likelihood + math.log((1 - rng.random()) / odds)
        proposed_log_likelihood = _try_replace_term(
            workspace,
            target.X_unrotated[old_code >> 1],
            old_effect,
            target.X_unrotated[new_code >> 1],
            new_effect,
            acceptance_threshold,
        )
        if proposed_log_likelihood > acceptance_threshold:
            log_likelihood = proposed_log_likelihood
            if is_removal:
                n_terms -= 1
                codes[term] = codes[n_terms]
                effects[term] = effects[n_terms]
            if is_addition:
                codes[n_terms] = new_code
                effects[n_terms] = new_effect
                n_terms += 1
                update_counts(workspace, clusters, new_code, 1)
        elif is_removal:
            update_counts(workspace, clusters, old_code, 1)
    return n_terms


@inner
def run_collapsed_moves(
    target: SamplerInput,
    clusters: Clusters,
    rows: RowData,
    chain_state: ChainState,
    workspace: ChainWorkspace,
    output: int,
    codes: Array,
    effects: Array,
    n_terms: int,
    background: BackgroundSums,
    rng: Generator,
) -> int:
    """Update the first `n_terms` of `codes` and `effects`, then the latent values; return the new `n_terms`.

    `workspace.fitted` and `workspace.residual` must correspond to those terms.
    """
    variance, log_likelihood = _run_scale_moves(
        target, clusters, rows, chain_state, workspace, output, codes[:n_terms], effects, background, rng
    )
    n_terms = _run_term_moves(target, clusters, workspace, output, codes, effects, n_terms, log_likelihood, rng)
    rotated = get_pointer(chain_state.rotated[output])
    row_buffers = workspace.row_buffers
    conditional_variance = math.exp(workspace.hyperparameters[prior.LOG_NOISE])
    fill(rotated, 0.0, len(workspace.noise_fractions))
    for row in range(len(rows.cluster_ids)):
        fit = row_buffers[_BOUNDARY, row] + row_buffers[_MARGIN, row] / row_buffers[_MARGIN_SCALE, row]
        added_variance = compute_extra_variance(rows, chain_state, output, row, conditional_variance)
        chain_state.denoised[output, row] = sample_latent_value(
            rows, chain_state, output, row, fit, variance / rows.precisions[row], added_variance, rng
        )
        add_scaled(
            rotated, chain_state.denoised[output, row], get_pointer(rows.loadings[row]), len(workspace.noise_fractions)
        )
    return n_terms
