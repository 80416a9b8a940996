"""Posterior probabilities, coefficients and intervals in the original units, from the chains' traces."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from hdselect.arrays import Array
from hdselect.kernels.slab import state
from hdselect.kernels.slab.state import ChainTrace
from hdselect.methods.spike_slab.chains import count_inclusions, get_term_indices
from hdselect.methods.spike_slab.data import SamplerData

_QUANTILE_BATCH_SIZE = 64  # Columns whose draws are dense at a time. A heuristic that bounds memory.


class VarianceProportion(NamedTuple):
    """The posterior mean and interval of a proportion of the outcome's variance."""

    mean: float
    lower: float
    upper: float


class Posterior:
    """The pooled draws of all chains, one per sweep. Results have one entry per candidate feature."""

    def __init__(self, data: SamplerData, traces: list[ChainTrace]) -> None:
        self.data = data
        fields = list(zip(*traces, strict=True))
        self.trace = ChainTrace(
            *map(np.concatenate, fields[:-2]), *map(sum, fields[-2:])
        )  # The last two fields are sums.
        self.n_draws = len(self.trace.model_sizes)
        self.term_columns = self.trace.codes >> 1
        self.term_draws, self.term_outputs = get_term_indices(self.trace)
        self._n_copies = data.n_copies[data.column_indices]  # Per usable candidate.
        self.inclusion_probabilities: Array = self.split_among_copies(
            count_inclusions(self.trace, len(data.X)) / self.n_draws
        )
        latent = data.latent
        noise_variance = self.trace.summaries[..., state.CONDITIONAL_VARIANCE].mean() / np.mean(
            1 / data.row_data.variances
        )
        self._scale = latent.scale / np.sqrt(noise_variance) if latent.is_scaled_by_noise else latent.scale
        self._outcome_fixed_effects = data.outcome_fixed_effects
        self._draw_factors = np.ones(self.trace.model_sizes.shape)
        if latent.is_score_residual:  # As in linear discriminant analysis.
            variances = self.trace.summaries[..., state.CONDITIONAL_VARIANCE] / np.mean(1 / data.row_data.variances)
            residual_variances = variances.mean(axis=0)[:, None] * latent.scale**2
            self._scale = latent.scale / residual_variances
            self._outcome_fixed_effects = data.outcome_fixed_effects / residual_variances
            # Intervals must include the uncertainty of that divisor.
            self._draw_factors = variances.mean(axis=0) / variances

    def split_among_copies(self, values: Array) -> Array:
        """Map `values` of shape (..., n_columns) to the candidates, dividing each evenly among its duplicates."""
        return self.data.expand_to_candidates(values, self._n_copies)

    def _average_over_draws(self, term_values: Array | None) -> Array:
        """Return the mean of `term_values`, or of 1 if None, with shape (n_outputs, n_columns). Absent terms are 0."""
        n_outputs, n_columns = self.data.n_outputs, len(self.data.X)
        flat_indices = self.term_outputs * n_columns + self.term_columns
        sums = np.bincount(flat_indices, term_values, minlength=n_outputs * n_columns)
        return sums.reshape(n_outputs, n_columns) / self.n_draws

    def compute_inclusion_by_output(self) -> Array:
        """Return inclusion probabilities of shape (n_outputs, n_candidates)."""
        return self.split_among_copies(self._average_over_draws(None))

    @cached_property
    def _direction_means(self) -> Array:
        """The posterior mean of the background and the fixed effects, per output and direction."""
        return np.asarray(self.trace.background_mean_sums / self.n_draws)

    @cached_property
    def _background_effects(self) -> Array:
        """The coefficients that give the posterior mean of the background, of shape (n_outputs, n_columns)."""
        dual_coefs = self._direction_means[:, : len(self.data.eigenvalues)] / self.data.eigenvalues
        coefs = np.einsum("ki,ji->kj", dual_coefs, self.data.X)  # Unlike @, einsum does not copy X.
        return np.asarray(coefs * self.data.background_variances)

    @cached_property
    def _fixed_effect_offsets(self) -> Array:
        """The amount that a unit coefficient subtracts from the fixed effects, of shape (n_columns, n_fixed)."""
        data = self.data
        indices = data.column_indices, np.arange(len(data.scales))
        averaging_matrix = sparse.csr_array((1 / (data.scales * self._n_copies), indices))
        return np.asarray(averaging_matrix @ data.candidate_fixed_effects)

    def _to_fixed_effects(self, direction_coefs: Array, offsets: Array) -> Array:
        """Return fixed effects of shape (..., n_outputs, n_fixed), from coefficients of the fixed directions.

        Only differences between classes are identified, so the effects of several outputs are centred.
        """
        data = self.data
        effects = self._outcome_fixed_effects + self._scale * (direction_coefs @ data.fixed_directions - offsets)
        effects[..., 0] += data.latent.offset
        return np.asarray(effects - effects.mean(axis=-2, keepdims=True) if data.n_outputs > 1 else effects)

    def _to_original_units(self, coefs: Array) -> Array:
        return self.data.expand_to_candidates(coefs * self._scale, self._n_copies * self.data.scales)

    def compute_means(self) -> tuple[Array, Array, Array]:
        """Return the posterior means of the sparse, background and fixed effects, each with a row per output."""
        data = self.data
        sparse_effects = self._average_over_draws(self.trace.effects)
        direction_coefs = self._direction_means[:, data.n_padded_directions : data.n_padded_directions + data.n_fixed]
        offsets = (sparse_effects + self._background_effects) @ self._fixed_effect_offsets
        fixed_effects = self._to_fixed_effects(direction_coefs, offsets)
        return self._to_original_units(sparse_effects), self._to_original_units(self._background_effects), fixed_effects

    def compute_intervals(self, level: float) -> tuple[Array, Array]:
        """Return equal-tailed intervals of the sparse and the fixed effects, of shape (2, n_outputs, n_coefs)."""
        data = self.data
        tails = [(1 - level) / 2, (1 + level) / 2]
        indices = self.term_draws * data.n_outputs + self.term_outputs, self.term_columns
        draws = sparse.csc_array((self.trace.effects, indices), shape=(self.trace.model_sizes.size, len(data.X)))
        limits = np.zeros((2, data.n_outputs, len(data.X)))
        # The limits of a column that is included in fewer draws than one tail are both 0.
        frequent_columns = np.flatnonzero(np.diff(draws.indptr) >= tails[0] * (self.n_draws - 1))
        for batch in np.array_split(frequent_columns, 1 + len(frequent_columns) // _QUANTILE_BATCH_SIZE):
            effects = draws[:, batch].toarray().reshape(self.n_draws, data.n_outputs, len(batch))
            # Each of k duplicate candidates receives the effect in one draw out of k.
            effects *= (np.arange(self.n_draws)[:, None] % data.n_copies[batch] == 0)[:, None]
            limits[..., batch] = np.quantile(effects * self._draw_factors[..., None], tails, axis=0)
        # Adding 0.0 turns -0.0 into 0.0.
        intervals = np.sort(data.expand_to_candidates(limits * self._scale, data.scales), axis=0) + 0.0
        sparse_offsets = (draws @ self._fixed_effect_offsets).reshape(self.n_draws, data.n_outputs, -1)
        background_offsets = self._background_effects @ self._fixed_effect_offsets
        fixed_draws = self._to_fixed_effects(self.trace.fixed_effects, sparse_offsets + background_offsets)
        return intervals, self._compute_fixed_intervals(fixed_draws * self._draw_factors[..., None], tails)

    def _compute_fixed_intervals(self, fixed_draws: Array, tails: list[float]) -> Array:
        """Return the quantiles `tails` of `fixed_draws`, widened by the variance of the unsampled background."""
        data = self.data
        offsets = self._fixed_effect_offsets * data.background_variances[:, None]
        jacobian = np.einsum("jf,ji->if", offsets, data.X) / data.eigenvalues[:, None]
        variances = self.trace.background_variance_sums[:, : len(data.eigenvalues)] / self.n_draws @ jacobian**2
        variances *= self._scale**2
        medians = np.median(fixed_draws, axis=0)
        z = ndtri(tails)[:, None, None]
        distances = np.hypot(np.quantile(fixed_draws, tails, axis=0) - medians, np.sqrt(variances) * z)
        return np.asarray(medians + distances * np.sign(z))

    def compute_background_magnitudes(self) -> Array:
        """Return each candidate's absolute background effect, which measures its fit to the sparse model's residual."""
        return self.data.expand_to_candidates(np.abs(self._background_effects).max(axis=0))

    def compute_variance_proportions(self, level: float) -> tuple[VarianceProportion, VarianceProportion]:
        """Return the proportions of variance, given the covariates, in the sparse effects and in the background."""
        variances = self.trace.summaries[
            ..., [state.SPARSE_VARIANCE, state.BACKGROUND_VARIANCE, state.NOISE_VARIANCE]
        ].sum(axis=1)
        proportions = variances / variances.sum(axis=1, keepdims=True)
        limits = np.quantile(proportions, [(1 - level) / 2, (1 + level) / 2], axis=0)
        sparse_summary, background_summary, _ = np.vstack([proportions.mean(axis=0), limits]).T
        return VarianceProportion(*sparse_summary.tolist()), VarianceProportion(*background_summary.tolist())
