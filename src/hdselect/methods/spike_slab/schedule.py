"""The warm-up of the chains, and sampling until convergence. An *epoch* is a run of sweeps with fixed proposals."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hdselect.arrays import Array
from hdselect.core.threads import ProgressCallback
from hdselect.kernels.slab import prior, state
from hdselect.kernels.slab.background import INTERCEPT_VARIANCE
from hdselect.kernels.slab.state import ChainTrace
from hdselect.methods.spike_slab.chains import ChainSet, count_inclusions
from hdselect.methods.spike_slab.data import SamplerData

_DISABLED_LOG_BACKGROUND = -40.0  # A value of log t at which the background is numerically zero.
_MAX_BACKGROUND_POWER = 1.5  # With a larger power, the background replaces whole blocks of columns.

# The rest are heuristics that trade time against the risk of a missed mode. Costs are those of `_estimate_cost`.
_EXPLORATION_EPOCH_LENGTH = 14  # In sweeps, like all lengths.
_MIN_EXPLORATION_SWEEPS = 28
_MAX_EXPLORATION_SWEEPS = 84
_MAX_EXPLORATION_COST = 550_000  # Ends the exploration between those two limits.
_MAX_EXPLORATION_LOG_BACKGROUND = -3.0  # The upper bound of log t during the exploration.
_BURN_IN_EPOCH_LENGTH = 20  # The burn-in follows the exploration, under the actual prior.
_N_BURN_IN_EPOCHS = 2
_MAX_NORMAL_KURTOSIS = 1.0  # The excess kurtosis, beyond one standard error, above which outliers are modelled.
_MIN_EPOCH_LENGTH = 50
_MAX_EPOCH_LENGTH = 1_000
_MIN_SWEEPS = 150  # Chains that all miss a mode agree, so convergence is not accepted earlier.
# With classes and few rows, all chains can stay in one model for hundreds of sweeps, and so appear to have converged.
_MIN_CATEGORICAL_SWEEPS = 750
_MAX_SMALL_SAMPLE_SIZE = 400  # With more rows, that minimum decreases in inverse proportion.
_SWEEP_OVERHEAD_COST = 3_000  # The cost of a sweep with an empty model.
_MAX_STRICT_COST = 25_000_000  # Above this cost the tolerance is relaxed.
RELAXED_TOLERANCE_FACTOR = 2  # The factor by which it is relaxed.
# Lower bounds of the standard deviations of model size, log likelihood and sparse variance. Less changes no result.
_MIN_SUMMARY_STDS = 0.5, 1.0, 1e-3
_MAX_LOG_LIKELIHOOD_DEFICIT = 25.0  # A chain that is further behind the best one is stuck.
_SUMMARY_TOLERANCE_FACTOR = 6  # A summary may have a standard error of this * tolerance posterior standard deviations.


class SamplingResult(NamedTuple):
    """The retained traces and their convergence diagnostics."""

    traces: list[ChainTrace]
    inclusion_errors: Array
    """The Monte Carlo standard error of each column's inclusion probability."""
    summary_error: float
    """The largest Monte Carlo error of the model size and fit, on the scale of `inclusion_errors`."""
    n_sweeps: int
    n_warm_up_sweeps: int


def get_hyperparameter_bounds(data: SamplerData, *, background: bool) -> Array:
    """Return lower and upper bounds, of shape (N_HYPERPARAMETERS, 2). Equal bounds fix a hyperparameter."""
    latent = data.latent
    bounds = np.empty((prior.N_HYPERPARAMETERS, 2))
    if latent.noise_variance is None:
        # The minimum noise, for a noiseless outcome, is relative to the interquartile range, which resists outliers.
        iqr = np.clip(np.ptp(np.quantile(latent.initial_values, [0.25, 0.75])) or 1.0, 1e-6, 1.0)
        bounds[prior.LOG_NOISE] = np.log([min(data.sample_size * iqr**2 / prior.MAX_SQUARED_Z, 1e-2), 100])
    else:
        bounds[prior.LOG_NOISE] = np.log(latent.noise_variance * np.mean(1 / data.row_data.variances))
    bounds[prior.LOG_BACKGROUND] = (-12, 22) if background else _DISABLED_LOG_BACKGROUND
    bounds[prior.BACKGROUND_POWER] = (1, _MAX_BACKGROUND_POWER) if background else 1
    is_covariate_scale_sampled = data.n_fixed > 1 and not latent.is_observed
    bounds[prior.LOG_COVARIATES] = (-10, 5) if is_covariate_scale_sampled else math.log(INTERCEPT_VARIANCE)
    bounds[prior.LOG_SLAB] = -35, 12
    bounds[prior.SLAB_OFFSET] = 0, 3
    bounds[prior.LOG_ODDS] = -25, 2
    bounds[prior.LOG_JOINT_ODDS] = -10, latent.max_log_joint_odds
    bounds[prior.EXTRA_NOISE_PROBABILITY] = latent.extra_noise_bounds
    return bounds


def _estimate_cost(traces: list[ChainTrace], n_directions: int) -> int:
    """Return the multiplications per step, summed over the sweeps of an average chain. It is deterministic."""
    costs = (
        int((trace.model_sizes * (n_directions + trace.model_sizes) + _SWEEP_OVERHEAD_COST).sum()) for trace in traces
    )
    return sum(costs) // len(traces)


def _run_exploration(chain_set: ChainSet, bounds: Array) -> int:
    """Run sweeps that favour large models, then burn in under `bounds`. Return the number of sweeps.

    Effects that mask each other appear only in a large model. The background is limited, or it would absorb them.
    """
    data = chain_set.data
    exploration_bounds = bounds.copy()
    min_log_odds = math.log(min(0.15 * data.sample_size, 40) / len(data.X))
    exploration_bounds[prior.LOG_ODDS, 0] = np.clip(min_log_odds, *bounds[prior.LOG_ODDS])
    max_log_background = np.clip(_MAX_EXPLORATION_LOG_BACKGROUND, *bounds[prior.LOG_BACKGROUND])
    exploration_bounds[prior.LOG_BACKGROUND, 1] = max_log_background
    n_sweeps = cost = 0
    while n_sweeps < _MIN_EXPLORATION_SWEEPS or (n_sweeps < _MAX_EXPLORATION_SWEEPS and cost < _MAX_EXPLORATION_COST):
        traces = chain_set.run_epoch(_EXPLORATION_EPOCH_LENGTH, exploration_bounds, learning_rate=0.5)
        cost += _estimate_cost(traces, data.X.shape[1])
        n_sweeps += _EXPLORATION_EPOCH_LENGTH
    for _ in range(_N_BURN_IN_EPOCHS):
        chain_set.run_epoch(_BURN_IN_EPOCH_LENGTH, bounds, learning_rate=0.5)
    return n_sweeps + _N_BURN_IN_EPOCHS * _BURN_IN_EPOCH_LENGTH


def _run_warm_up(chain_set: ChainSet, bounds: Array) -> tuple[int, Array]:
    """Return the number of warm-up sweeps, and the bounds for sampling, which allow outliers only for heavy tails.

    If outliers were allowed from the start, they would absorb the rows that only a larger model can fit.
    """
    latent = chain_set.data.latent
    if not latent.is_observed or not bounds[prior.EXTRA_NOISE_PROBABILITY, 1]:
        return _run_exploration(chain_set, bounds), bounds
    normal_noise_bounds = bounds.copy()
    normal_noise_bounds[prior.EXTRA_NOISE_PROBABILITY] = 0
    n_sweeps = _run_exploration(chain_set, normal_noise_bounds) + 1
    chain_set.run_epoch(1, normal_noise_bounds, learning_rate=0.0, sample_all_rows=True)
    residuals = np.mean([chain.state.standardized_residuals[0] for chain in chain_set.chains], axis=0)
    # The kurtosis of the outcome counts too, because a sparse column can fit an outlier.
    kurtosis = max(np.mean(values**4) / np.mean(values**2) ** 2 - 3 for values in (residuals, latent.initial_values))
    standard_error = math.sqrt(24 / chain_set.data.sample_size)  # Of the kurtosis of normal values.
    if kurtosis > _MAX_NORMAL_KURTOSIS + standard_error:
        return n_sweeps + _run_exploration(chain_set, bounds), bounds
    return n_sweeps, normal_noise_bounds


def reset_stuck_chains(chain_set: ChainSet, traces: list[ChainTrace]) -> bool:
    """Copy the best chain's state to each chain that is stuck in a far worse model. Return whether any was stuck.

    The best chain is penalised for each additional term, so a model does not win by its size alone.
    """
    data = chain_set.data
    if (
        data.latent.noise_variance is not None
    ):  # The latent values of classes follow the model, so every model fits them.
        return False
    log_likelihoods = np.array([trace.summaries[..., state.LOG_LIKELIHOOD].mean() for trace in traces])
    sizes = np.array([trace.model_sizes.mean() for trace in traces])
    term_penalty = math.log(len(data.X) * data.sample_size)
    best_index = int(np.argmax(log_likelihoods - term_penalty * sizes))
    deficits = log_likelihoods[best_index] - log_likelihoods - term_penalty * np.maximum(sizes[best_index] - sizes, 0)
    # Sampling the latent values also changes the log likelihood.
    within_chain_std = max(trace.summaries[..., state.LOG_LIKELIHOOD].std() for trace in traces)
    stuck_indices = np.flatnonzero(deficits > _MAX_LOG_LIKELIHOOD_DEFICIT + within_chain_std)
    for index in stuck_indices:
        chain_set.chains[index].copy_state_from(chain_set.chains[best_index])
    return len(stuck_indices) > 0


class _ConvergenceMonitor:
    """The retained traces, with their inclusion counts and summaries per epoch and chain."""

    def __init__(self, n_columns: int) -> None:
        self.n_columns = n_columns
        self.n_sweeps = 0
        self.traces: list[ChainTrace] = []
        self._epoch_lengths: list[int] = []
        self._inclusion_counts: list[sparse.csr_array] = []
        self._summaries: list[Array] = []

    def add_epoch(self, traces: list[ChainTrace]) -> None:
        """Append one trace per chain."""
        self.traces += traces
        self.n_sweeps += len(traces[0].model_sizes)
        self._epoch_lengths.append(len(traces[0].model_sizes))
        self._inclusion_counts.append(
            sparse.csr_array(np.array([count_inclusions(trace, self.n_columns) for trace in traces]))
        )
        sizes = np.array([trace.model_sizes for trace in traces])
        fit_summaries = np.array([trace.summaries for trace in traces])[
            ..., [state.LOG_LIKELIHOOD, state.SPARSE_VARIANCE]
        ]
        self._summaries.append(np.concatenate([sizes[..., None], fit_summaries], axis=-1).sum(axis=2))

    def compute_inclusion_errors(self) -> Array:
        """Return the standard errors of the inclusion probabilities: the larger of those from whole and split chains.

        A few chains can agree by chance, and repeated checks would stop at that point.
        """
        counts = self._inclusion_counts
        total_counts = sum(counts[1:], counts[0]).toarray()
        errors = _compute_standard_errors(total_counts / self.n_sweeps)
        epoch_ends = np.cumsum(self._epoch_lengths)
        n_early_epochs = int(np.abs(epoch_ends - self.n_sweeps / 2).argmin()) + 1
        if n_early_epochs < len(epoch_ends):
            n_early_sweeps = epoch_ends[n_early_epochs - 1]
            early_counts = sum(counts[1:n_early_epochs], counts[0]).toarray()
            late_means = (total_counts - early_counts) / (self.n_sweeps - n_early_sweeps)
            split_means = np.vstack([early_counts / n_early_sweeps, late_means])
            errors = np.maximum(errors, _compute_standard_errors(split_means))
        return errors

    def compute_summary_error(self) -> float:
        """Return the largest standard error of the model size and fit, on the scale of the inclusion errors."""
        summaries = np.concatenate(self._summaries, axis=1)
        stds = np.maximum(summaries.std(axis=(0, 1)), _MIN_SUMMARY_STDS)
        return float((_compute_standard_errors(summaries.mean(axis=1)) / stds).max() / _SUMMARY_TOLERANCE_FACTOR)

    def has_converged(self, tolerance: float) -> bool:
        return self.compute_summary_error() <= tolerance and bool(self.compute_inclusion_errors().max() <= tolerance)


def _compute_standard_errors(chain_means: Array) -> Array:
    return np.asarray(chain_means.std(axis=0, ddof=1) / math.sqrt(len(chain_means)))


def run_until_converged(
    chain_set: ChainSet, bounds: Array, tolerance: float, max_sweeps: int, progress: ProgressCallback | None
) -> SamplingResult:
    """Warm up, then sample until no Monte Carlo error exceeds `tolerance` or each chain has run `max_sweeps`.

    Once the cost exceeds `_MAX_STRICT_COST`, `tolerance` is multiplied by `RELAXED_TOLERANCE_FACTOR`.
    """
    data = chain_set.data
    report_progress = progress or (lambda done, total: None)
    min_sweeps = _MIN_SWEEPS
    if data.latent.noise_variance is not None:
        n_rows = max(data.sample_size, _MAX_SMALL_SAMPLE_SIZE)
        min_sweeps = max(min_sweeps, _MIN_CATEGORICAL_SWEEPS * _MAX_SMALL_SAMPLE_SIZE // n_rows)
    report_progress(0, min(min_sweeps, max_sweeps))
    n_warm_up_sweeps, bounds = _run_warm_up(chain_set, bounds)
    monitor = _ConvergenceMonitor(len(data.X))
    n_sweeps = cost = 0
    while n_sweeps < max_sweeps:
        epoch_length = min(max(_MIN_EPOCH_LENGTH, n_sweeps // 4), _MAX_EPOCH_LENGTH, max_sweeps - n_sweeps)
        learning_rate = epoch_length / (monitor.n_sweeps + epoch_length + _MIN_EPOCH_LENGTH)
        traces = chain_set.run_epoch(epoch_length, bounds, learning_rate)
        n_sweeps += epoch_length
        cost += _estimate_cost(traces, data.X.shape[1])
        # Chains with a copied state agree trivially, so a reset discards the traces and needs sweeps to replace them.
        if n_sweeps + _MIN_SWEEPS <= max_sweeps and reset_stuck_chains(chain_set, traces):
            monitor = _ConvergenceMonitor(len(data.X))
            continue
        monitor.add_epoch(traces)
        max_error = tolerance * (RELAXED_TOLERANCE_FACTOR if cost > _MAX_STRICT_COST else 1)
        if monitor.n_sweeps >= min_sweeps and monitor.has_converged(max_error):
            break
        report_progress(n_sweeps, min(max(min_sweeps, 3 * n_sweeps // 2), max_sweeps))
    report_progress(n_sweeps, n_sweeps)
    return SamplingResult(
        monitor.traces, monitor.compute_inclusion_errors(), monitor.compute_summary_error(), n_sweeps, n_warm_up_sweeps
    )
