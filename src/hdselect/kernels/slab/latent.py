"""Gibbs sampling of each row's latent value, with the background and the covariates integrated out.

Classes, ranks and censored times only bound a latent value. Heavy-tailed and logistic noise are modelled as normal
noise plus extra noise in some rows. Without the extra noise, the values are normal with the same variance in every row.
"""

import math

from numpy.random import Generator

from hdselect.arrays import Array
from hdselect.kernels.jit import inner
from hdselect.kernels.slab import prior
from hdselect.kernels.slab.state import N_NOISE_COMPONENTS, ChainState, ChainWorkspace, RowData
from hdselect.kernels.vectors.rows import add_scaled, dot
from hdselect.kernels.vectors.simd import count_lanes, exp, get_pointer, load, log, reduce_sum, splat, store

# The Beta(alpha, beta) prior of the probability of extra noise: a heuristic, with a mean of 1.6% of the rows.
_EXTRA_NOISE_ALPHA = 0.5
_EXTRA_NOISE_BETA = 30.0


@inner
def sample_truncated_normal(lower: float, upper: float, rng: Generator) -> float:
    """Sample a standard normal value in [lower, upper] by rejection from a uniform, exponential or normal proposal."""
    sign = 1.0
    if upper < -lower:
        lower, upper, sign = -upper, -lower, -1.0
    mode = max(lower, 0.0)
    is_narrow = (upper - lower) * (1 + mode) < 2
    rate = (mode + math.sqrt(mode * mode + 4)) / 2
    while True:
        if is_narrow:
            value = lower + (upper - lower) * rng.random()
            twice_log_ratio = (value - mode) * (value + mode)
        elif lower > 0:
            value = lower - math.log(1 - rng.random()) / rate
            twice_log_ratio = (value - rate) * (value - rate)
        else:
            value = rng.standard_normal()
            twice_log_ratio = 0.0
        if not (
            value < lower or value > upper or (twice_log_ratio > 0 and rng.random() > math.exp(-0.5 * twice_log_ratio))
        ):
            return sign * value


@inner
def get_latent_bounds(rows: RowData, latent: Array, output: int, row: int) -> tuple[float, float]:
    """Return the interval in which the observed outcome requires latent[output, row] to lie."""
    if len(latent) == 1:
        return rows.lower[row], rows.upper[row]
    if rows.classes[row] != output:
        return -math.inf, latent[rows.classes[row], row]
    max_other = -math.inf
    for other_output in range(len(latent)):
        if other_output != output:
            max_other = max(max_other, latent[other_output, row])
    return max_other, math.inf


@inner
def _sample_noise_component(
    rows: RowData, workspace: ChainWorkspace, error: float, variance: float, row_variance: float, rng: Generator
) -> int:
    """Sample a row's noise component, given its `error` and the `variance` of that error without extra noise."""
    weights = get_pointer(workspace.scratch[0])
    probability = workspace.hyperparameters[prior.EXTRA_NOISE_PROBABILITY]
    lane_sums = splat(weights, 0)
    for i in range(0, N_NOISE_COMPONENTS, count_lanes(weights)):
        total_variance = load(get_pointer(rows.component_variances), i) * row_variance + variance
        density = exp(-0.5 * (log(total_variance) + error * error / total_variance))
        store(weights, i, density * load(get_pointer(rows.component_probabilities), i) * probability)
        lane_sums += load(weights, i)
    base_weight = (1 - probability) * math.exp(-0.5 * error * error / variance) / math.sqrt(variance)
    remaining_weight = rng.random() * (reduce_sum(lane_sums) + base_weight) - base_weight
    component = 0
    while remaining_weight >= 0 and component < N_NOISE_COMPONENTS - 1:
        component += 1
        remaining_weight -= weights[component]
    return component


@inner
def compute_orthogonal_squares(rows: RowData, chain_state: ChainState, workspace: ChainWorkspace, output: int) -> float:
    """Return the denoised values' sum of squares orthogonal to all directions; fill `workspace.row_cluster_sums`."""
    denoised = chain_state.denoised[output]
    rotated = get_pointer(chain_state.rotated[output])
    squares = -dot(rotated, rotated, chain_state.rotated.shape[1])
    for cluster_id in range(len(rows.cluster_couplings)):
        workspace.row_cluster_sums[cluster_id] = 0.0
    for row in range(len(denoised)):
        workspace.row_cluster_sums[rows.cluster_ids[row]] += rows.precisions[row] * denoised[row]
        squares += rows.precisions[row] * denoised[row] * denoised[row]
    for cluster_id in range(len(rows.cluster_couplings)):
        squares -= (
            rows.cluster_couplings[cluster_id]
            * workspace.row_cluster_sums[cluster_id]
            * workspace.row_cluster_sums[cluster_id]
        )
    return float(max(squares, 0.0))


@inner
def summarize_extra_noise(rows: RowData, chain_state: ChainState, output: int) -> tuple[int, float, float]:
    """Return the number of rows with extra noise, its weighted sum of squares, and the rest of its log density."""
    n_noisy_rows, squares, log_density = 0, 0.0, 0.0
    for row in range(len(rows.cluster_ids)):
        component = chain_state.noise_components[output, row]
        if component:
            extra_noise = chain_state.latent[output, row] - chain_state.denoised[output, row]
            n_noisy_rows += 1
            squares += extra_noise * extra_noise / (rows.component_variances[component] * rows.variances[row])
            log_density += math.log(
                rows.component_probabilities[component] / math.sqrt(rows.component_variances[component])
            )
    return n_noisy_rows, squares, log_density


@inner
def sample_extra_noise_probability(n_rows: int, n_noisy_rows: int, upper: float, rng: Generator) -> float:
    """Sample the probability of extra noise from its beta posterior; return 0 to reject a value above `upper`."""
    gamma_sample = rng.standard_gamma(_EXTRA_NOISE_ALPHA + n_noisy_rows)
    probability = gamma_sample / (gamma_sample + rng.standard_gamma(_EXTRA_NOISE_BETA + n_rows - n_noisy_rows))
    return float(probability if probability <= upper else 0.0)


@inner
def compute_extra_variance(
    rows: RowData, chain_state: ChainState, output: int, row: int, conditional_variance: float
) -> float:
    """Return the variance of a row's extra noise. `conditional_variance` is s^2."""
    return float(
        rows.component_variances[chain_state.noise_components[output, row]] * conditional_variance * rows.variances[row]
    )


@inner
def sample_latent_value(
    rows: RowData,
    chain_state: ChainState,
    output: int,
    row: int,
    mean: float,
    base_variance: float,
    added_variance: float,
    rng: Generator,
) -> float:
    """Sample chain_state.latent[output, row] with variance `base_variance + added_variance`.

    Returns a sample of that value without its extra noise.
    """
    lower, upper = get_latent_bounds(rows, chain_state.latent, output, row)
    if lower < upper:
        scale = math.sqrt(base_variance + added_variance)
        chain_state.latent[output, row] = mean + scale * sample_truncated_normal(
            (lower - mean) / scale, (upper - mean) / scale, rng
        )
    value: float = chain_state.latent[output, row]
    if added_variance > 0:
        extra_fraction = added_variance / (base_variance + added_variance)
        value += extra_fraction * (mean - value) + math.sqrt(extra_fraction * base_variance) * rng.standard_normal()
    return value


@inner
def sample_latent_rows(
    rows: RowData,
    chain_state: ChainState,
    workspace: ChainWorkspace,
    output: int,
    stride: int,
    variance: float,
    rng: Generator,
) -> None:
    """Sample the latent value of every `stride`-th row, from a random offset. `variance` is sigma^2.

    The workspace's `noise_fractions`, `row_cluster_sums` and `fitted` must be current. Its `fitted` and `residual` are
    overwritten.
    """
    latent = chain_state.latent[output]
    denoised = chain_state.denoised[output]
    rotated = get_pointer(chain_state.rotated[output])
    base = get_pointer(workspace.fitted)
    absorbed = get_pointer(workspace.residual)
    width = len(workspace.noise_fractions)
    for i in range(0, width, count_lanes(base)):  # The fit including the background is base + absorbed * rotated.
        store(base, i, load(base, i) * load(get_pointer(workspace.noise_fractions), i))
        store(absorbed, i, 1.0 - load(get_pointer(workspace.noise_fractions), i))
    conditional_variance = math.exp(workspace.hyperparameters[prior.LOG_NOISE])
    for row in range(int(rng.random() * stride), len(denoised), stride):
        loadings = get_pointer(rows.loadings[row])
        row_precision = rows.precisions[row]
        cluster_id = rows.cluster_ids[row]
        base_fit = background_fit = leverage = splat(base, 0)
        for i in range(0, width, count_lanes(base)):
            weighted = load(loadings, i) * load(absorbed, i)
            base_fit += load(loadings, i) * load(base, i)
            background_fit += weighted * load(rotated, i)
            leverage += weighted * load(loadings, i)
        precision = max(
            row_precision * (1 - row_precision * rows.cluster_couplings[cluster_id]) - reduce_sum(leverage),
            1e-12 * row_precision,
        )
        gradient = row_precision * (
            denoised[row] - rows.cluster_couplings[cluster_id] * workspace.row_cluster_sums[cluster_id]
        ) - reduce_sum(base_fit + background_fit)
        mean = denoised[row] - gradient / precision
        base_variance = variance / precision
        added_variance = 0.0
        chain_state.standardized_residuals[output, row] = (latent[row] - mean) / math.sqrt(base_variance)
        if workspace.hyperparameters[prior.EXTRA_NOISE_PROBABILITY] > 0:
            component = _sample_noise_component(
                rows, workspace, latent[row] - mean, base_variance, conditional_variance * rows.variances[row], rng
            )
            chain_state.noise_components[output, row] = component
            added_variance = compute_extra_variance(rows, chain_state, output, row, conditional_variance)
        value = sample_latent_value(rows, chain_state, output, row, mean, base_variance, added_variance, rng)
        if value != denoised[row]:
            add_scaled(rotated, value - denoised[row], loadings, width)
            workspace.row_cluster_sums[cluster_id] += row_precision * (value - denoised[row])
            denoised[row] = value
