"""Cross-validated elastic nets on bootstrap replicates of the samples and given subsets of the features."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from hdselect.arrays import Array
from hdselect.core.fit_data import FitData
from hdselect.core.outcomes import Outcome
from hdselect.errors import InputError
from hdselect.kernels.enet.bootstrap import load_replicates
from hdselect.kernels.enet.cross_validation import (
    FIRST_OUTCOME_ROW,
    N_FOLDS,
    N_SCRATCH_ROWS,
    PenaltyGrid,
    fit_cross_validated,
)
from hdselect.kernels.enet.state import allocate_workspace, get_padded_length
from hdselect.kernels.random import Key
from hdselect.kernels.standardize import as_strided_matrix
from hdselect.kernels.vectors.simd import allocate_aligned, allocate_aligned_zeros
from hdselect.resampling.tall_replicates import fit_tall_replicate, is_tall_replicate
from hdselect.stats.baselines import BlockTransform

# Outcomes that share one replicate's Gram matrices. Heuristic: more amortise them better, but enlarge the buffers.
_MAX_OUTCOMES_PER_GRAM = 32
# With more columns per outcome, the full Gram matrices cost more than each outcome's own working set. A heuristic.
_MAX_SHARED_COLUMNS_PER_OUTCOME = 150


class _SampleLayout(NamedTuple):
    """The samples in solver order, for outcomes that share a bootstrap sample. The kernel takes these by position."""

    sample_indices: Array
    cluster_ids: Array  # Numbered stratum by stratum.
    stratum_ends: Array  # The cumulative number of clusters in the strata.
    weights: Array
    time_indices: Array  # Equal for tied survival times.
    blocks: Array  # The rows of a block are consecutive.
    outcomes: Array  # Standardised, of shape (n_outcomes, n_samples).


def check_cluster_count(fit_data: FitData) -> None:
    """Raise InputError if `fit_data` has fewer samples or groups than a replicate's cross-validation has folds."""
    if fit_data.n_clusters < N_FOLDS:
        cluster_noun = "samples with nonzero weight" if fit_data.design.clusters is None else "groups"
        raise InputError(
            f"There are only {fit_data.n_clusters} {cluster_noun}; cross-validation within a bootstrap replicate needs "
            f"{N_FOLDS}."
        )


def _count_sample_layouts(outcomes: Sequence[Outcome], n_samples: int, q: int) -> int:
    """Return the number of layouts for `outcomes`. The outcomes of one layout share each replicate's Gram matrices."""
    is_sharing_quicker = q <= _MAX_SHARED_COLUMNS_PER_OUTCOME * len(outcomes) or is_tall_replicate(n_samples, q)
    if outcomes[0].has_shared_null_rows and is_sharing_quicker:
        return ceil(len(outcomes) / _MAX_OUTCOMES_PER_GRAM)
    return len(outcomes)


def _build_sample_layout(fit_data: FitData, outcomes: Sequence[Outcome]) -> _SampleLayout:
    """Lay out `outcomes`, which all have the solver order, strata and weights of the first."""
    reference = outcomes[0]
    order = reference.get_solver_order()
    stratification_labels = fit_data.get_cluster_stratification_labels(reference)
    cluster_ranks = np.argsort(np.argsort(stratification_labels, kind="stable"))
    return _SampleLayout(
        sample_indices=fit_data.row_indices[order],
        cluster_ids=cluster_ranks[fit_data.cluster_ids[order]],
        stratum_ends=np.cumsum(np.bincount(stratification_labels)),
        weights=reference.weights[order] / reference.weights.mean(),
        time_indices=np.cumsum(1 - reference.take(order).get_tie_indicators()),
        blocks=np.zeros(len(order), dtype=np.int64) if reference.blocks is None else reference.blocks[order],
        outcomes=np.array([outcome.standardize_values()[0][order] for outcome in outcomes]),
    )


@dataclass(frozen=True)
class BootstrapFitter:
    """Fits cross-validated elastic nets to resampled samples and given features. It stores no part of X."""

    family: str
    latent_variance: float
    covariate_indices: Array
    sample_layouts: tuple[_SampleLayout, ...]
    block_transform: BlockTransform | None
    y_scale: float
    random_key: Key
    penalty_grid: PenaltyGrid
    resample: bool

    @classmethod
    def from_fit_data(
        cls,
        fit_data: FitData,
        random_key: Key,
        penalty_grid: PenaltyGrid,
        null_outcomes: Sequence[Outcome] = (),
        resample: bool = True,
        q: int = 0,
    ) -> Self:
        """Create a fitter for the observed outcome followed by `null_outcomes`, which are processed identically.

        With `resample=False`, each replicate contains every sample once. `q`, the number of features per replicate,
        only decides whether the outcomes share Gram matrices.
        """
        covariates = fit_data.get_columns(fit_data.covariate_indices)[fit_data.row_indices]
        outcomes = [
            outcome.residualize_values(covariates).to_solver_outcome()
            for outcome in (fit_data.outcome.take(fit_data.row_indices), *null_outcomes)
        ]
        observed = outcomes[0]
        n_layouts = _count_sample_layouts(outcomes, len(fit_data.row_indices), q)
        sample_layouts = tuple(
            _build_sample_layout(fit_data, [outcomes[index] for index in outcome_indices])
            for outcome_indices in np.array_split(np.arange(len(outcomes)), n_layouts)
        )
        return cls(
            family=observed.family,
            latent_variance=observed.latent_variance,
            covariate_indices=fit_data.covariate_indices,
            sample_layouts=sample_layouts,
            block_transform=fit_data.outcome.create_block_transform(),
            y_scale=observed.standardize_values()[2],
            random_key=random_key,
            penalty_grid=penalty_grid,
            resample=resample,
        )

    @property
    def n_outcomes(self) -> int:
        return sum(len(layout.outcomes) for layout in self.sample_layouts)

    @property
    def n_samples(self) -> int:
        return len(self.sample_layouts[0].sample_indices)

    def fit(
        self, X: Any, feature_indices: Array, replicate_indices: Array, penalty_factors: Array | float = 1.0
    ) -> tuple[Array, Array]:
        """Fit one replicate per row of `feature_indices`, of shape (n_replicates, q): columns of X, or -1 for padding.

        Equal `replicate_indices` give equal bootstrap samples. Return the standardised coefficients, of shape
        (n_replicates, n_outcomes, q), and the observed outcome's in the data's units, of shape (n_replicates, q).
        """
        n_replicates, q = feature_indices.shape
        n_padded = get_padded_length(self.n_samples)
        n_columns = q + len(self.covariate_indices)
        column_indices = np.empty((n_replicates, n_columns), dtype=np.int64)
        column_indices[:, :q] = np.maximum(feature_indices, 0)
        column_indices[:, q:] = self.covariate_indices
        column_penalties = np.zeros((n_replicates, n_columns))
        column_penalties[:, :q] = np.where(feature_indices < 0, np.inf, penalty_factors)
        # The kernel reads dense floats. With several layouts, one copy also saves repeated strided reads.
        is_dense_float = not sparse.issparse(X) and X.dtype.kind == "f"
        if self.block_transform or not is_dense_float or (len(self.sample_layouts) > 1 and not X.flags.f_contiguous):
            used_columns, inverse = np.unique(column_indices, return_inverse=True)
            column_indices = inverse.reshape(n_replicates, n_columns)
            X = X[:, used_columns]
            X = np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=np.result_type(X.dtype, np.float32))
            X = self.block_transform.apply(X) if self.block_transform else X

        solver_workspace = allocate_workspace(N_FOLDS + 1, self.family, self.n_samples, n_columns, np.float32)
        scratch = allocate_aligned_zeros(N_SCRATCH_ROWS * n_padded, np.float32).reshape(-1, n_padded)
        X_standardized = allocate_aligned(n_replicates * n_columns * n_padded, np.float32).reshape(n_replicates, -1)
        sample_counts = np.empty(n_replicates, dtype=np.int64)
        scales = np.empty((n_replicates, n_columns))
        replicate_indices = np.asarray(replicate_indices, dtype=np.int64)
        l1_ratios = np.array(self.penalty_grid.l1_ratios, dtype=np.float64)
        standardized_coefs: list[Array] = []
        for layout in self.sample_layouts:
            n_fields = FIRST_OUTCOME_ROW + len(layout.outcomes)
            sample_tables = allocate_aligned_zeros(n_replicates * n_fields * n_padded, np.float32)
            sample_tables = sample_tables.reshape(n_replicates, n_fields, n_padded)
            buffers = (X_standardized, sample_tables, sample_counts)
            sampling = (self.random_key, replicate_indices, self.resample)
            load_replicates(*buffers, scales, as_strided_matrix(X), column_indices, *sampling, *layout)
            coef = np.zeros((n_replicates, len(layout.outcomes), n_columns), dtype=np.float32)
            explained_variance = np.zeros(coef.shape[:2], dtype=np.float32)
            for batch in self._fit_from_cross_products(layout, coef, *buffers, column_penalties):
                batch_data = [array[batch] for array in (*buffers, column_penalties)]
                arguments: tuple[Any, ...] = (
                    *solver_workspace,
                    scratch,
                    *batch_data,
                    l1_ratios,
                    *self.penalty_grid[1:],
                )
                fit_cross_validated(coef[batch], explained_variance[batch], *arguments)
            if not standardized_coefs:  # The first layout starts with the observed outcome.
                raw_coef = coef[:, 0, :q] / scales[:, :q] * self.y_scale
            standardized_coefs.append(coef / np.sqrt(1 + explained_variance / self.latent_variance)[:, :, None])
        return np.concatenate(standardized_coefs, axis=1)[:, :, :q], raw_coef

    def _fit_from_cross_products(
        self, layout: _SampleLayout, coef: Array, z: Array, tables: Array, n_rows: Array, penalty_factors: Array
    ) -> list[slice]:
        """Set `coef` for tall least-squares replicates, and return the slices of the replicates that remain."""
        is_least_squares = self.family == "gaussian" and not layout.blocks.any()
        # A LASSO keeps so few columns that the solver's passes over them cost less than all cross-products.
        has_ridge_term = min(self.penalty_grid.l1_ratios) < 1
        if not (is_least_squares and has_ridge_term and is_tall_replicate(self.n_samples, coef.shape[2])):
            return [slice(None)]
        remaining = []
        for index, replicate in enumerate(zip(coef, z, tables, n_rows, penalty_factors, strict=True)):
            if not fit_tall_replicate(*replicate, self.penalty_grid):
                coef[index] = 0
                remaining.append(slice(index, index + 1))
        return remaining
