"""The data on the sampler's scale, and the transformation back to the original units."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hdselect.arrays import Array
from hdselect.errors import InputError
from hdselect.kernels.slab.state import RowData
from hdselect.kernels.vectors.arrays import allocate_padded_zeros
from hdselect.kernels.vectors.simd import PADDING
from hdselect.methods.spike_slab.latent import LatentOutcome
from hdselect.methods.spike_slab.noise import NoiseModel
from hdselect.methods.spike_slab.observations import Observations
from hdselect.methods.spike_slab.rotation import find_duplicate_columns, rotate_to_principal_directions
from hdselect.stats.residualization import ResidualizedColumns, Residualizer, expand_spline_basis

_MAX_BLOCK_VALUES = 2**17  # Columns are standardised in float64, in blocks of 1 MiB that stay in the CPU cache.
_MIN_RESIDUAL_DOF = 2  # One degree of freedom for an effect, and one for the noise.
_MAX_ADJACENT_PAIRS = 512  # Pairs that estimate `smoothness`. A heuristic: precision against time.
_MIN_ADJACENT_PAIRS = 10  # With fewer, `smoothness` is 0. A heuristic against chance correlations.
_MIN_SPECTRUM_SMOOTHNESS = 0.99  # A heuristic: adjacent wavelengths typically correlate above this.


@dataclass(frozen=True)
class SamplerData:
    """The distinct candidate features, residualised on the covariates, standardised, and in their principal directions.

    A *column* is a row of `X`. A *usable* candidate is one that has residual variance. The *fixed effects* are the
    intercept and then the covariates' coefficients, in the original units.
    """

    X: Array
    """Of shape (n_columns, n_directions), in float32."""
    eigenvalues: Array
    """The sum of squares in each direction of `X`, with each column multiplied by any of `background_scales`."""
    row_data: RowData
    latent: LatentOutcome
    noise: NoiseModel
    is_usable: Array
    """Of shape (n_candidates,)."""
    column_indices: Array
    """The column that each usable candidate equals."""
    scales: Array
    """The signed scale of each usable candidate, relative to its column."""
    candidate_fixed_effects: Array
    """The regression of each usable candidate on the covariates, of shape (n_usable, n_fixed)."""
    outcome_fixed_effects: Array
    """The same for an observed outcome, of shape (n_outputs, n_fixed); otherwise zeros."""
    fixed_directions: Array
    """The fixed effects that a unit in each fixed direction represents, of shape (n_fixed_directions, n_fixed)."""
    sample_size: int
    """The number of independent rows that would give as many contrasts. Columns have unit variance over these."""
    background_scales: Array | None = None
    """The relative prior standard deviation of each column's background effect. None means 1 for all."""

    @property
    def n_rows(self) -> int:
        return len(self.row_data.cluster_ids)

    @property
    def n_fixed(self) -> int:
        """The number of directions that the intercept, the covariates' spline terms and any block indicators span."""
        return len(self.fixed_directions)

    @property
    def n_outputs(self) -> int:
        return len(self.latent.initial_values)

    @property
    def n_padded_directions(self) -> int:
        """The number of principal directions with their padding, which is the index of the first fixed direction."""
        return _get_padded_length(self.X.shape[1])

    @cached_property
    def n_copies(self) -> Array:
        """The number of candidates that each column represents."""
        return np.bincount(self.column_indices)

    @property
    def background_variances(self) -> Array:
        """The relative prior variance of each column's background effect."""
        return np.ones(len(self.X)) if self.background_scales is None else self.background_scales**2

    def expand_to_candidates(self, values: Array, divisors: Array | None = None) -> Array:
        """Map `values` of shape (..., n_columns) to shape (..., n_candidates), with 0 for unusable candidates.

        `divisors` has one entry per usable candidate.
        """
        usable_values = values[..., self.column_indices]
        expanded = np.zeros((*values.shape[:-1], len(self.is_usable)), dtype=values.dtype)
        expanded[..., self.is_usable] = usable_values if divisors is None else usable_values / divisors
        return expanded

    def compute_correlations(self, columns: Array) -> Array:
        """Return the matrix of absolute correlations among `X[columns]`."""
        block = self.X[columns]
        return np.asarray(np.abs(block @ block.T) / (self.sample_size - 1)).clip(max=1)

    @cached_property
    def smoothness(self) -> float:
        """The median absolute correlation of adjacent columns; 0 if there are too few to estimate it."""
        indices = np.arange(0, len(self.X) - 1, 1 + len(self.X) // _MAX_ADJACENT_PAIRS)
        correlations = np.abs(np.vecdot(self.X[indices], self.X[indices + 1])) / (self.sample_size - 1)
        return min(float(np.median(correlations)), 1.0) if len(indices) >= _MIN_ADJACENT_PAIRS else 0.0

    @property
    def is_smooth(self) -> bool:
        """Whether the columns are points of one curve, such as a spectrum."""
        return self.smoothness > _MIN_SPECTRUM_SMOOTHNESS

    def flip_signs(self, column_mask: Array) -> None:
        """Negate `X[column_mask]` and the corresponding `scales`, in place."""
        self.X[column_mask] *= -1
        self.scales[column_mask[self.column_indices]] *= -1


def _get_padded_length(length: int) -> int:
    return -(-length // PADDING) * PADDING


def _append_block_indicators(terms: Array, blocks: Array) -> Array:
    """Return `terms` without their differences between `blocks`, followed by one indicator per block."""
    centered = Residualizer(terms[:0], len(blocks), blocks=blocks).residualize_columns(terms, scale=False)
    return np.vstack([centered.values + centered.means[:, None], blocks == np.arange(blocks.max() + 1)[:, None]])


class _SplineResidualizer:
    """Regresses out `covariates`, of shape (n_covariates, n_rows), with their spline terms and under `noise`.

    It also removes the baselines of `blocks`. If `absorb_blocks`, the sampler integrates them out under a flat prior,
    in time linear in their number; otherwise they are indicator terms. A saved model is linear and knows no blocks, so
    the fixed effects replace each spline term by its regression on the covariates, and each indicator by its mean.
    """

    def __init__(self, covariates: Array, noise: NoiseModel, blocks: Array | None, absorb_blocks: bool) -> None:
        n_covariates, n_rows = covariates.shape
        self.noise = noise
        self.absorbed_blocks = blocks if absorb_blocks else None
        self.sample_size = n_rows - (0 if self.absorbed_blocks is None else int(self.absorbed_blocks.max()))
        self.terms = expand_spline_basis(covariates.T)
        if blocks is not None and not absorb_blocks:
            self.terms = _append_block_indicators(self.terms, blocks)
        self.residualizer = Residualizer(noise.decorrelate(self.terms), n_rows, noise.row_weights, self.absorbed_blocks)
        if self.residualizer.degrees_of_freedom < _MIN_RESIDUAL_DOF:
            in_blocks = "" if blocks is None else f" in {blocks.max() + 1} strata or matched sets"
            raise InputError(f"{n_rows} samples{in_blocks} are too few for {n_covariates} covariates.")
        linear_residualizer = Residualizer(covariates, n_rows, blocks=blocks)
        spline_fits = linear_residualizer.residualize_columns(self.terms[n_covariates:], scale=False)
        spline_intercepts = linear_residualizer.compute_intercepts(spline_fits)
        self._term_slopes = np.vstack([np.eye(n_covariates), spline_fits.slopes])
        self._term_intercepts = np.concatenate([np.zeros(n_covariates), spline_intercepts])

    @property
    def fixed_axes(self) -> Array:
        """The directions of the intercept and the terms. Absorbed blocks leave the intercept a direction of zeros."""
        if self.absorbed_blocks is None:
            return self.residualizer.basis_with_intercept
        return np.vstack([np.zeros(len(self.absorbed_blocks)), self.residualizer.basis])

    def residualize(self, columns: Array) -> ResidualizedColumns:
        """Return the whitened residuals of `columns` (n_columns, n_rows), with unit variance over `sample_size`."""
        fit = self.residualizer.residualize_columns(self.noise.decorrelate(columns), scale=True)
        if self.absorbed_blocks is None:
            return fit
        factor = np.sqrt((self.sample_size - 1) / (len(self.absorbed_blocks) - 1))
        return fit._replace(values=fit.values * factor, scales=fit.scales / factor)

    def to_fixed_effects(self, means: Array, slopes: Array) -> Array:
        """Return a row of fixed effects per regression, given its intercept and its `slopes` on the centred terms."""
        intercepts = means + slopes @ (self._term_intercepts - self.residualizer.means)
        return np.column_stack([intercepts, slopes @ self._term_slopes])

    def compute_fixed_directions(self) -> Array:
        """Return `SamplerData.fixed_directions`."""
        slopes = np.vstack([np.zeros(len(self.terms)), self.residualizer.basis_transform])
        return self.to_fixed_effects(np.eye(len(slopes))[0] / np.sqrt(self.residualizer.n_train), slopes)


def _standardize_outcome(latent: LatentOutcome, splines: _SplineResidualizer) -> tuple[LatentOutcome, Array]:
    """Residualise and scale an observed outcome like the candidates. Also return the fixed effects removed."""
    if not latent.is_observed:
        return latent, splines.to_fixed_effects(np.zeros(1), np.zeros((1, len(splines.terms))))
    whitened, means, slopes, scales, has_variance = splines.residualize(latent.initial_values)
    if not has_variance.all():
        raise InputError("The covariates explain y exactly, so no variable can add to them.")
    if splines.absorbed_blocks is None:
        covariate_fit = slopes @ (splines.terms - splines.residualizer.means[:, None])
        y = (latent.initial_values - means[:, None] - covariate_fit) / scales[:, None]
    else:
        y = whitened / np.sqrt(splines.noise.row_weights)
    standardized = replace(latent, initial_values=y, lower=y[0], upper=y[0], scale=scales[:, None])
    return standardized, splines.to_fixed_effects(means, slopes)


def _build_row_data(latent: LatentOutcome, splines: _SplineResidualizer, principal_axes: Array) -> RowData:
    """Return the kernel's per-row input. `principal_axes` are orthonormal, of shape (n_axes, n_rows)."""
    noise = splines.noise
    fixed_axes = splines.fixed_axes
    fixed_start = _get_padded_length(len(principal_axes))
    loadings = allocate_padded_zeros(len(noise.cluster_ids), fixed_start + len(fixed_axes))
    loadings[:, : len(principal_axes)] = noise.compute_loadings(principal_axes).T
    loadings[:, fixed_start : fixed_start + len(fixed_axes)] = noise.compute_loadings(fixed_axes).T
    cluster_ids, cluster_couplings = noise.cluster_ids, noise.cluster_couplings
    if splines.absorbed_blocks is not None:  # A baseline with a flat prior is shared noise of infinite variance.
        cluster_ids = splines.absorbed_blocks
        cluster_couplings = 1 / np.bincount(cluster_ids, noise.precisions)
    return RowData(
        loadings,
        np.array(latent.lower, dtype=np.float64),
        np.array(latent.upper, dtype=np.float64),
        latent.classes,
        noise.precisions,
        np.array(cluster_ids),
        cluster_couplings,
        noise.variances,
        np.concatenate([[0], latent.extra_noise_variances]),
        np.concatenate([[0], latent.extra_noise_probabilities]),
    )


def build_sampler_data(
    observations: Observations, latent: LatentOutcome, noise: NoiseModel, background_scales: Array | None = None
) -> SamplerData:
    """Return the data on the sampler's scale, without candidates that are constant or determined by the covariates.

    `background_scales` has one positive entry per candidate.
    """
    candidates = observations.fit_data.candidate_indices
    n_rows = len(noise.cluster_ids)
    covariates = observations.read_columns(observations.fit_data.covariate_indices)
    # The kernel has one level of shared noise, and a flat prior is improper for latent values that are only bounded.
    absorb_blocks = (latent.is_observed or latent.is_anchored) and not observations.is_grouped
    splines = _SplineResidualizer(covariates, noise, observations.outcome.blocks, absorb_blocks)
    latent, outcome_fixed_effects = _standardize_outcome(latent, splines)

    X = np.empty((len(candidates), n_rows), dtype=np.float32)
    block_size = max(16, _MAX_BLOCK_VALUES // n_rows)
    block_results = []
    n_usable = 0
    for start in range(0, len(candidates), block_size):
        block = observations.read_columns(candidates[start : start + block_size])
        values, means, slopes, scales, is_usable = splines.residualize(block)
        X[n_usable : n_usable + is_usable.sum()] = values if is_usable.all() else values[is_usable]
        block_results.append((is_usable, scales[is_usable], splines.to_fixed_effects(means, slopes)[is_usable]))
        n_usable += is_usable.sum()
    if not n_usable:
        raise InputError("No variable is left to select from: each is constant, or follows from the covariates.")
    is_usable, scales, candidate_fixed_effects = map(np.concatenate, zip(*block_results, strict=True))

    first_occurrences, signs = find_duplicate_columns(X[:n_usable])
    distinct_indices, column_indices = np.unique(first_occurrences, return_inverse=True)
    if background_scales is not None:  # The background is diagonal in the principal directions of the scaled columns.
        X[:n_usable] *= background_scales[is_usable, None]
        background_scales = background_scales[is_usable][distinct_indices]
    coordinates, axes, eigenvalues = rotate_to_principal_directions(X, distinct_indices, splines.fixed_axes)
    del X  # On tall data, `_build_row_data` is the peak of memory.
    if background_scales is not None:
        coordinates /= background_scales[:, None]
    fixed_directions = splines.compute_fixed_directions()
    # Ranks do not identify the intercept; `latent.offset` has it.
    if latent.noise_variance is None and not latent.is_observed:
        fixed_directions[0] = 0
    return SamplerData(
        coordinates,
        eigenvalues,
        _build_row_data(latent, splines, axes),
        latent,
        noise,
        is_usable,
        column_indices,
        scales * signs,
        candidate_fixed_effects,
        outcome_fixed_effects,
        fixed_directions,
        splines.sample_size,
        background_scales,
    )
