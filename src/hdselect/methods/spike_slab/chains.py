"""Independent Markov chains, and the adaptive proposal distribution that they share.

Outputs, directions, terms and codes are defined in `hdselect.kernels.slab.state`.
"""

import math

import numpy as np

from hdselect.arrays import Array
from hdselect.core.threads import map_in_order
from hdselect.kernels.slab import prior
from hdselect.kernels.slab.collapsed_moves import N_ROW_BUFFERS
from hdselect.kernels.slab.model import allocate_model
from hdselect.kernels.slab.prior import Clusters
from hdselect.kernels.slab.sampler import run_sweeps
from hdselect.kernels.slab.state import N_SUMMARIES, ChainState, ChainTrace, ChainWorkspace, SamplerInput
from hdselect.kernels.vectors.arrays import allocate_padded_zeros
from hdselect.methods.spike_slab.data import SamplerData

# The prior constants are those of docs/methods/spike-slab.md. The others are heuristics for mixing speed and memory.

MAX_MODEL_SIZE = 400  # Terms per output. The cost of a step grows with the square of the model size.
_MAX_BACKGROUND_DOF_PER_COLUMN = 1 / 3  # Effects that the data can estimate individually are not background.
# The prior mode of log t, and the scale below it, for an observed outcome.
_OBSERVED_BACKGROUND_PRIOR = 0.0, 3.5
# Classes, ranks and censored times carry little information on the background. If the prior disfavoured it, a few
# columns that fit by chance would replace it.
_LATENT_BACKGROUND_PRIOR = 1.0, 1.0
_DEFAULT_EXCHANGE_STEPS = 100  # Per sweep.
_CATEGORICAL_EXCHANGE_STEPS = 40  # For classes the latent values mix slowest, and a sweep samples them only once.
_MIN_EXCHANGE_STEPS = 30  # Applies if there are fewer codes than this.
_EXCHANGE_STEPS_PER_TERM = 4  # Lengthens the sweeps of large models.
_ADAPTIVE_ENTRIES_PER_CODE = 3  # The size of the adaptive part of the proposal table. The uniform part has 1 per code.
_MIN_ADAPTIVE_ENTRIES = 4_000  # Limits the rounding error of the proposal table if there are few codes.
_MAX_UNROTATED_VALUES = 2**25  # Limits the second copy of X, which collapsed moves need, to 128 MiB.
_OUTLIER_ROW_STRIDE = 4  # Outlier indicators change slowly, so a sweep samples those of one row in this many.
_MAX_PROPOSAL_Z = 4.5  # Prevents one strong column from taking all proposal probability.
_CLUSTER_NEIGHBOR_WEIGHT = 0.05  # The proposal weight of a cluster's inclusion frequency, relative to a code's own.
_MIN_ROUGHNESS = 1e-4  # The lower bound of 1 - smoothness, by which the initial slab variance is divided.


def get_term_indices(trace: ChainTrace) -> tuple[Array, Array]:
    """Return the sweep index and the output index of each term in `trace`."""
    return np.divmod(np.arange(trace.model_sizes.size).repeat(trace.model_sizes.ravel()), trace.model_sizes.shape[1])


def count_inclusions(trace: ChainTrace, n_columns: int) -> Array:
    """Return, per column, the number of sweeps in which the model of any output included it."""
    columns = trace.codes >> 1
    if trace.model_sizes.shape[1] > 1:
        keys = np.sort(get_term_indices(trace)[0] * n_columns + columns)  # np.unique would hash them, which is slower.
        columns = keys[np.diff(keys, prepend=-1) > 0] % n_columns
    return np.bincount(columns, minlength=n_columns)


def _build_unrotated_matrix(data: SamplerData) -> Array:
    """Return X of shape (n_columns, n_rows) for collapsed moves, or an empty array to disable them.

    They need a categorical outcome, independent noise, and an X that is small enough to copy.
    """
    if (
        data.latent.noise_variance is None
        or data.noise.correlation
        or data.latent.is_anchored
        or len(data.X) * data.n_rows > _MAX_UNROTATED_VALUES
    ):
        return np.zeros((0, 0), dtype=np.float32)
    axes = data.row_data.loadings[:, : data.X.shape[1]] / data.row_data.precisions[:, None]
    return np.asarray(data.X @ axes.T.astype(np.float32))


def _get_initial_hyperparameters(data: SamplerData) -> Array:
    hyperparameters = np.zeros(prior.N_HYPERPARAMETERS)
    # Adjacent columns of a spectrum differ so little that their effects must be large, and a narrow slab widens slowly.
    roughness = max(1 - data.smoothness, _MIN_ROUGHNESS)
    hyperparameters[prior.LOG_SLAB] = math.log(min(0.1, 100 / data.sample_size) / roughness)
    hyperparameters[prior.LOG_ODDS] = -math.log(len(data.X))
    hyperparameters[prior.BACKGROUND_POWER] = 1
    hyperparameters[prior.SLAB_OFFSET] = 0.5
    hyperparameters[prior.EXTRA_NOISE_PROBABILITY] = 0.02
    hyperparameters[prior.LOG_BACKGROUND] = -3
    return hyperparameters


class MarkovChain:
    """The state, workspace and random generator of one chain, which starts from the empty model."""

    def __init__(self, data: SamplerData, clusters: Clusters, max_model_size: int, rng: np.random.Generator) -> None:
        self.data = data
        self.clusters = clusters
        self.rng = rng
        n_columns, n_directions = data.X.shape
        n_outputs = data.n_outputs
        loadings = data.row_data.loadings
        initial_values = data.latent.initial_values
        hyperparameters = _get_initial_hyperparameters(data)
        self.model = allocate_model(max_model_size, n_directions)
        self.state = ChainState(
            model_sizes=np.zeros(n_outputs, dtype=np.int64),
            codes=np.zeros((n_outputs, max_model_size), dtype=np.int64),
            hyperparameters=np.tile(hyperparameters, (n_outputs, 1)),
            latent=initial_values.copy(),
            denoised=initial_values.copy(),
            rotated=initial_values @ loadings,
            noise_components=np.zeros((n_outputs, data.n_rows), dtype=np.int64),
            standardized_residuals=np.zeros((n_outputs, data.n_rows)),
            gradients=initial_values @ loadings[:, :n_directions] / initial_values.var(),
            weights=np.full((n_outputs, n_directions), 1 / initial_values.var()),
        )
        noise_fractions, fitted, residual = allocate_padded_zeros(3, loadings.shape[1])
        self.workspace = ChainWorkspace(
            hyperparameters,
            cluster_counts=np.tile([0.0, 0.0, 1.0], (len(clusters.distinctness_levels), 1)),
            is_included=np.zeros(n_columns, dtype=np.int8),
            odds_table=np.zeros(prior.ODDS_TABLE_LENGTH),
            noise_fractions=noise_fractions,
            fitted=fitted,
            residual=residual,
            row_cluster_sums=np.zeros(len(data.row_data.cluster_couplings)),
            scratch=np.zeros((3, max(len(self.model.codes), prior.MAX_CLUSTER_SIZE))),
            row_buffers=np.zeros((N_ROW_BUFFERS, data.n_rows)),
        )

    def run_sweeps(self, sampler_input: SamplerInput, n_sweeps: int) -> ChainTrace:
        """Clip the hyperparameters to their bounds, run `n_sweeps` sweeps, and return their trace."""
        state: ChainState = self.state
        state.hyperparameters[:] = state.hyperparameters.clip(*sampler_input.bounds.T)
        shape = n_sweeps, self.data.n_outputs
        max_terms = math.prod(shape) * sampler_input.max_model_size
        term_arrays = np.empty(max_terms, dtype=np.int64), np.empty(max_terms), np.empty(max_terms)
        sweep_arrays = np.empty((*shape, N_SUMMARIES)), np.empty((*shape, sampler_input.n_fixed))
        background_sums = np.zeros((2, *state.rotated.shape))
        trace = ChainTrace(np.empty(shape, dtype=np.int64), *term_arrays, *sweep_arrays, *background_sums)
        run_sweeps(sampler_input, self.clusters, self.data.row_data, state, self.workspace, self.model, trace, self.rng)
        n_terms = trace.model_sizes.sum()
        return ChainTrace._make([trace.model_sizes, *(values[:n_terms].copy() for values in term_arrays), *trace[4:]])

    def copy_state_from(self, other: MarkovChain) -> None:
        """Continue from the state of `other`, with this chain's own random generator."""
        for destination, source in zip(self.state, other.state, strict=True):
            destination[:] = source


class ChainSet:
    """Chains that run in parallel. Their shared proposals affect the mixing speed, not the stationary distribution."""

    def __init__(self, data: SamplerData, clusters: Clusters, n_chains: int, seed: int, n_jobs: int | None) -> None:
        self.data = data
        self.clusters = clusters
        self.n_jobs = n_jobs
        self.max_model_size = min(len(data.X), MAX_MODEL_SIZE, 3 * (data.sample_size - data.n_fixed) // 4)
        generators = np.random.default_rng(seed).spawn(n_chains)
        self.chains = [MarkovChain(data, clusters, self.max_model_size, rng) for rng in generators]
        # Moving averages, each of shape (n_outputs, n_codes).
        self._code_frequencies = np.zeros((data.n_outputs, 2 * len(data.X)))
        self._residual_scores = self._compute_residual_scores()
        self._X_unrotated = _build_unrotated_matrix(data)
        eigenvalues = data.eigenvalues
        self._spectrum = np.zeros(data.n_padded_directions)
        self._spectrum[: len(eigenvalues)] = eigenvalues / eigenvalues.sum()
        self._log_spectrum = np.full(data.n_padded_directions, -300.0)  # Stands for log(0) in the padding.
        self._log_spectrum[: len(eigenvalues)] = np.log(eigenvalues / eigenvalues.max())

    def _compute_residual_scores(self) -> Array:
        """Return approximate Bayes factors from the chains' residuals, of shape (n_outputs, n_codes). Rows sum to 1."""
        X = self.data.X
        states = [chain.state for chain in self.chains]
        gradients = np.array([state.gradients for state in states], dtype=np.float32)
        weights = np.mean([state.weights for state in states], axis=(0, 1)).astype(np.float32)
        z = (gradients.reshape(-1, X.shape[1]) @ X.T).reshape(len(states), -1, len(X))
        z /= np.sqrt(np.einsum("ji,ji,i->j", X, X, weights))
        z = np.stack([z.max(axis=0), -z.min(axis=0)], axis=-1).reshape(z.shape[1], -1).clip(0, _MAX_PROPOSAL_Z)
        bayes_factors = np.exp(z * z / 2).astype(np.float64)
        return np.asarray(bayes_factors / bayes_factors.sum(axis=1, keepdims=True))

    def _compute_proposal_counts(self, code_frequencies: Array, residual_scores: Array) -> Array:
        """Return the number of entries of each code in the proposal table of one output.

        It favours codes that fit the residuals, codes that the chains have included, and the rest of their clusters.
        """
        labels = self.clusters.labels
        column_frequencies = code_frequencies[::2] + code_frequencies[1::2]
        cluster_frequencies = np.bincount(labels, column_frequencies).clip(max=1) / np.diff(self.clusters.starts)
        history_scores = np.sqrt(code_frequencies + _CLUSTER_NEIGHBOR_WEIGHT * cluster_frequencies[labels].repeat(2))
        proportions = (residual_scores + history_scores / max(history_scores.sum(), 1)) / 2
        n_adaptive_entries = max(_ADAPTIVE_ENTRIES_PER_CODE * len(proportions), _MIN_ADAPTIVE_ENTRIES)
        return np.asarray(1 + np.rint(proportions * n_adaptive_entries).astype(np.intp))

    def _build_sampler_input(self, bounds: Array, row_stride: int) -> SamplerInput:
        data = self.data
        latent = data.latent
        n_codes = self._code_frequencies.shape[1]
        output_statistics = zip(self._code_frequencies, self._residual_scores, strict=True)
        counts = np.array([self._compute_proposal_counts(*statistics) for statistics in output_statistics])
        prior_mode, prior_lower_scale = _OBSERVED_BACKGROUND_PRIOR if latent.is_observed else _LATENT_BACKGROUND_PRIOR
        return SamplerInput(
            data.X,
            self._X_unrotated,
            self._spectrum,
            self._log_spectrum,
            data.n_fixed,
            residual_dof=data.sample_size - data.n_fixed,
            efficiency=latent.efficiency,
            effective_sample_size=latent.effective_size_per_row * data.sample_size,
            slab_tail=latent.slab_tail,
            background_prior_mode=prior_mode,
            background_prior_lower_scale=prior_lower_scale,
            max_background_dof=_MAX_BACKGROUND_DOF_PER_COLUMN * len(data.X),
            max_model_size=self.max_model_size,
            n_exchange_steps=max(
                min(_DEFAULT_EXCHANGE_STEPS if latent.noise_variance is None else _CATEGORICAL_EXCHANGE_STEPS, n_codes),
                _MIN_EXCHANGE_STEPS,
                int(_EXCHANGE_STEPS_PER_TERM * self._code_frequencies.sum(axis=1).max()),
            ),
            row_stride=row_stride,
            bounds=bounds,
            proposal_codes=np.concatenate([np.arange(n_codes, dtype=np.int32).repeat(row) for row in counts]),
            proposal_starts=np.concatenate([[0], np.cumsum(counts.sum(axis=1))]),
            proposal_probabilities=counts / counts.sum(axis=1, keepdims=True),
        )

    def run_epoch(
        self, n_sweeps: int, bounds: Array, learning_rate: float, *, sample_all_rows: bool = False
    ) -> list[ChainTrace]:
        """Run `n_sweeps` sweeps of every chain, adapt the proposals by `learning_rate`, and return a trace per chain.

        `bounds` are those of the hyperparameters. `sample_all_rows` samples each row's latent value in every sweep,
        even if the outcome is observed.
        """
        if sample_all_rows or not self.data.latent.is_observed:
            row_stride = 1
        else:
            row_stride = _OUTLIER_ROW_STRIDE if bounds[prior.EXTRA_NOISE_PROBABILITY, 1] > 0 else 0
        sampler_input = self._build_sampler_input(bounds, row_stride)
        traces = list(map_in_order(lambda chain: chain.run_sweeps(sampler_input, n_sweeps), self.chains, self.n_jobs))
        shape = self._code_frequencies.shape
        flat_indices = np.concatenate([get_term_indices(trace)[1] * shape[1] + trace.codes for trace in traces])
        frequencies = np.bincount(flat_indices, minlength=math.prod(shape)).reshape(shape) / (n_sweeps * len(traces))
        self._code_frequencies += learning_rate * (frequencies - self._code_frequencies)
        self._residual_scores += learning_rate * (self._compute_residual_scores() - self._residual_scores)
        return traces
