"""The spike-and-slab Markov chain: sweeps over the model, coefficients, hyperparameters and latent values."""

import math

from numpy.random import Generator

from hdselect.arrays import Array
from hdselect.kernels.jit import inner, kernel
from hdselect.kernels.slab import prior, state
from hdselect.kernels.slab.background import (
    BackgroundSums,
    compute_information,
    compute_log_noise_density,
    compute_log_prior,
    compute_noise_variance,
    is_within_bounds,
    update_noise_fractions,
)
from hdselect.kernels.slab.collapsed_moves import run_collapsed_moves
from hdselect.kernels.slab.latent import (
    compute_orthogonal_squares,
    sample_extra_noise_probability,
    sample_latent_rows,
    summarize_extra_noise,
)
from hdselect.kernels.slab.model import CoefficientPosterior, evaluate_candidate
from hdselect.kernels.slab.moves import (
    compute_prior_odds,
    exchange_terms,
    include_candidate,
    resample_cluster,
    sample_cluster,
    update_counts,
)
from hdselect.kernels.slab.prior import Clusters, compute_slab_parameters
from hdselect.kernels.slab.state import ChainState, ChainTrace, ChainWorkspace, RowData, SamplerInput
from hdselect.kernels.vectors.arrays import dot
from hdselect.kernels.vectors.rows import fill
from hdselect.kernels.vectors.simd import get_pointer

# Per hyperparameter and sweep. A heuristic: cost against mixing.
_N_METROPOLIS_STEPS = 2


@inner
def _rebuild_model(
    target: SamplerInput,
    clusters: Clusters,
    chain_state: ChainState,
    workspace: ChainWorkspace,
    model: CoefficientPosterior,
    output: int,
) -> None:
    """Recompute `model` for the current latent values and hyperparameters, which also discards rounding errors."""
    for parameter_index in range(len(workspace.hyperparameters)):
        workspace.hyperparameters[parameter_index] = chain_state.hyperparameters[output, parameter_index]
    slab_precision = compute_slab_parameters(workspace.hyperparameters)[1]
    background = update_noise_fractions(target, workspace)
    noise_precision = 1 / compute_noise_variance(target, workspace.hyperparameters, background)
    prior.tabulate_odds(
        workspace.hyperparameters,
        compute_information(target, workspace.hyperparameters, background),
        workspace.odds_table,
    )
    for i in range(target.X.shape[1]):
        model.precisions[i] = workspace.noise_fractions[i] * noise_precision
        model.response[i] = chain_state.rotated[output, i]
    for term in range(chain_state.model_sizes[output]):
        code = chain_state.codes[output, term]
        precision, score = evaluate_candidate(model, target.X[code >> 1], term, slab_precision)
        include_candidate(workspace, clusters, model, term, code, precision, score)


@inner
def _sample_coefficients(
    target: SamplerInput, workspace: ChainWorkspace, model: CoefficientPosterior, effects: Array, rng: Generator
) -> None:
    """Sample `effects` from `model`, and write their fitted values to `workspace.fitted`.

    `model.covariance` is overwritten by its Cholesky factor.
    """
    factor, normals = model.covariance, model.cross_products
    fill(get_pointer(workspace.fitted), 0.0, len(workspace.fitted))
    for term in range(len(effects)):
        coefficient = model.mean[term]
        normals[term] = rng.standard_normal()
        variance = factor[term, term]
        for other_term in range(term + 1):
            remainder = factor[term, other_term] - dot(factor[term], factor[other_term], other_term)
            factor[term, other_term] = (
                remainder / factor[other_term, other_term]
                if other_term < term
                else math.sqrt(max(remainder, 1e-14 * variance))
            )
            coefficient += factor[term, other_term] * normals[other_term]
        effects[term] = coefficient
        column = target.X[model.codes[term] >> 1]
        for i in range(len(column)):
            workspace.fitted[i] += coefficient * column[i]


@inner
def _sample_signs(
    clusters: Clusters, workspace: ChainWorkspace, codes: Array, effects: Array, rng: Generator
) -> tuple[float, float]:
    """Resample the signs in `codes`; return the sum of sign * effect and the sum of squared effects."""
    slab_mean, slab_precision = compute_slab_parameters(workspace.hyperparameters)
    signed_sum = sum_of_squares = 0.0
    for i in range(len(codes)):
        update_counts(workspace, clusters, codes[i], -1)
        code = codes[i] & -2
        positive_odds = compute_prior_odds(workspace, clusters, code, 0) * math.exp(
            2 * slab_mean * slab_precision * effects[i]
        )
        negative_odds = compute_prior_odds(workspace, clusters, code + 1, 0)
        codes[i] = code + (rng.random() * (positive_odds + negative_odds) < negative_odds)
        update_counts(workspace, clusters, codes[i], 1)
        signed_sum += (1 - 2 * (codes[i] & 1)) * effects[i]
        sum_of_squares += effects[i] * effects[i]
    return signed_sum, sum_of_squares


@inner
def _sample_hyperparameters(
    target: SamplerInput,
    clusters: Clusters,
    rows: RowData,
    chain_state: ChainState,
    workspace: ChainWorkspace,
    output: int,
    codes: Array,
    effects: Array,
    rng: Generator,
) -> tuple[BackgroundSums, float]:
    """Sample the signs and hyperparameters given `effects`.

    Returns the background's sums and the log density of the latent outcome.
    """
    hyperparameters = workspace.hyperparameters
    bounds = target.bounds
    n_rows = len(rows.cluster_ids)
    signed_sum, sum_of_squares = _sample_signs(clusters, workspace, codes, effects, rng)
    orthogonal_squares = compute_orthogonal_squares(rows, chain_state, workspace, output) * (
        target.residual_dof > target.X.shape[1]
    )
    n_noisy_rows, extra_squares, extra_log_density = summarize_extra_noise(rows, chain_state, output)
    if bounds[prior.EXTRA_NOISE_PROBABILITY, 0] < bounds[prior.EXTRA_NOISE_PROBABILITY, 1]:
        probability = sample_extra_noise_probability(
            n_rows, n_noisy_rows, bounds[prior.EXTRA_NOISE_PROBABILITY, 1], rng
        )
        hyperparameters[prior.EXTRA_NOISE_PROBABILITY] = (
            probability if probability > 0 else hyperparameters[prior.EXTRA_NOISE_PROBABILITY]
        )
    background = update_noise_fractions(target, workspace)
    log_density = -math.inf
    log_likelihood = 0.0
    # The index of the last hyperparameter, sampled above, is also the number of those that take Metropolis steps.
    for attempt in range(-1, _N_METROPOLIS_STEPS * prior.EXTRA_NOISE_PROBABILITY):
        parameter_index = attempt % prior.EXTRA_NOISE_PROBABILITY if attempt >= 0 else prior.LOG_NOISE
        previous_value = hyperparameters[parameter_index]
        if attempt >= 0:  # Attempt -1 only evaluates the current state.
            # A random step size needs no tuning.
            hyperparameters[parameter_index] += (rng.random() - 0.5) * math.exp(2.5 - 4 * rng.random())
            if not is_within_bounds(target, hyperparameters, parameter_index):
                hyperparameters[parameter_index] = previous_value
                continue
        proposed_background = (
            update_noise_fractions(target, workspace) if parameter_index <= prior.BACKGROUND_POWER else background
        )
        proposed_log_likelihood = log_likelihood
        if parameter_index <= prior.LOG_COVARIATES:
            proposed_log_likelihood = compute_log_noise_density(
                target, workspace, proposed_background, orthogonal_squares
            )
            proposed_log_likelihood -= 0.5 * (
                n_noisy_rows * hyperparameters[prior.LOG_NOISE]
                + extra_squares * math.exp(-hyperparameters[prior.LOG_NOISE])
            )
        proposed_log_density = proposed_log_likelihood + compute_log_prior(
            target, clusters, workspace, proposed_background, codes, signed_sum, sum_of_squares
        )
        if attempt < 0 or rng.random() < math.exp(proposed_log_density - log_density):
            background = proposed_background
            log_density = proposed_log_density
            log_likelihood = proposed_log_likelihood
        else:
            hyperparameters[parameter_index] = previous_value
    # Called to restore `workspace.noise_fractions`.
    compute_log_noise_density(target, workspace, update_noise_fractions(target, workspace), orthogonal_squares)
    return background, log_likelihood + extra_log_density + n_noisy_rows * math.log(max(n_noisy_rows, 1) / n_rows)


@inner
def _record_background(
    target: SamplerInput,
    chain_state: ChainState,
    workspace: ChainWorkspace,
    output: int,
    variance: float,
    trace: ChainTrace,
    sweep: int,
    rng: Generator,
) -> None:
    """Write the posterior of the background and the fixed effects, and the variance summaries, to `trace`.

    Also updates the gradients and weights of `chain_state`. `variance` is sigma^2.
    """
    sparse_squares = background_squares = 0.0
    for i in range(target.X.shape[1]):
        absorbed_fraction = 1 - workspace.noise_fractions[i]
        trace.background_mean_sums[output, i] += absorbed_fraction * workspace.residual[i]
        trace.background_variance_sums[output, i] += absorbed_fraction * variance
        chain_state.weights[output, i] = workspace.noise_fractions[i] / variance
        chain_state.gradients[output, i] = workspace.residual[i] * chain_state.weights[output, i]
        sparse_squares += workspace.fitted[i] * workspace.fitted[i]
        background_squares += absorbed_fraction * (
            absorbed_fraction * workspace.residual[i] * workspace.residual[i] + variance
        )
    for index in range(target.n_fixed):
        i = len(target.spectrum) + index
        absorbed_fraction = 1 - workspace.noise_fractions[i]
        trace.background_mean_sums[output, i] += absorbed_fraction * workspace.residual[i]
        trace.fixed_effects[sweep, output, index] = (
            absorbed_fraction * workspace.residual[i] + math.sqrt(absorbed_fraction * variance) * rng.standard_normal()
        )
    summary = trace.summaries[sweep, output]
    summary[state.SPARSE_VARIANCE] = sparse_squares / target.residual_dof
    summary[state.BACKGROUND_VARIANCE] = background_squares / target.residual_dof
    summary[state.CONDITIONAL_VARIANCE] = math.exp(workspace.hyperparameters[prior.LOG_NOISE])
    summary[state.NOISE_VARIANCE] = variance


@kernel
def run_sweeps(
    target: SamplerInput,
    clusters: Clusters,
    rows: RowData,
    chain_state: ChainState,
    workspace: ChainWorkspace,
    model: CoefficientPosterior,
    trace: ChainTrace,
    rng: Generator,
) -> None:
    """Advance a chain by one sweep per row of `trace.model_sizes`."""
    start = 0
    for sweep in range(len(trace.model_sizes)):
        for output in range(len(chain_state.model_sizes)):
            _rebuild_model(target, clusters, chain_state, workspace, model, output)
            n_terms = chain_state.model_sizes[output]
            cluster = sample_cluster(target, clusters, output, rng)
            if cluster >= 0:
                n_terms = resample_cluster(target, clusters, workspace, model, n_terms, cluster, rng)
            n_terms = exchange_terms(target, clusters, workspace, model, n_terms, output, rng)
            slab_mean, slab_precision = compute_slab_parameters(workspace.hyperparameters)
            for term in range(n_terms):
                mean = model.mean[term]
                variance = model.covariance[term, term]
                twice_log_factor = (
                    mean * mean / variance
                    + math.log(variance * slab_precision)
                    - slab_mean * slab_mean * slab_precision
                )
                trace.log_bayes_factors[start + term] = twice_log_factor / 2
            effects = trace.effects[start : start + n_terms]
            _sample_coefficients(target, workspace, model, effects, rng)
            for i in range(len(workspace.residual)):
                workspace.residual[i] = chain_state.rotated[output, i] - workspace.fitted[i]
            background, trace.summaries[sweep, output, state.LOG_LIKELIHOOD] = _sample_hyperparameters(
                target, clusters, rows, chain_state, workspace, output, model.codes[:n_terms], effects, rng
            )
            variance = compute_noise_variance(target, workspace.hyperparameters, background)
            _record_background(target, chain_state, workspace, output, variance, trace, sweep, rng)
            for term in range(n_terms):
                trace.codes[start + term] = model.codes[term]
                model.mean[term] = effects[term]
            trace.model_sizes[sweep, output] = n_terms
            start += n_terms
            # Alternate, since row-wise Gibbs steps mix better under a large background.
            if len(target.X_unrotated) and sweep % 2:
                n_terms = run_collapsed_moves(
                    target,
                    clusters,
                    rows,
                    chain_state,
                    workspace,
                    output,
                    model.codes,
                    model.mean,
                    n_terms,
                    background,
                    rng,
                )
            elif target.row_stride:
                sample_latent_rows(rows, chain_state, workspace, output, target.row_stride, variance, rng)
            for term in range(n_terms):
                chain_state.codes[output, term] = model.codes[term]
                update_counts(workspace, clusters, model.codes[term], -1)
            for parameter_index in range(len(workspace.hyperparameters)):
                chain_state.hyperparameters[output, parameter_index] = workspace.hyperparameters[parameter_index]
            chain_state.model_sizes[output] = n_terms
