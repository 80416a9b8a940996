"""A bootstrap stage. Each batch of its replicates is a pure function of X and a range of replicate indices."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from hdselect.arrays import Array
from hdselect.core.fit_data import FitData
from hdselect.core.outcomes import Outcome
from hdselect.kernels.enet.bootstrap import sample_columns
from hdselect.kernels.enet.cross_validation import PenaltyGrid
from hdselect.kernels.random import Key, derive_key
from hdselect.resampling.bootstrap import BootstrapFitter

# Three heuristic bounds on a batch. Larger batches cost less overhead; smaller ones can be interrupted sooner, and
# balance the threads better. A cell is one sample, feature and outcome; this many take some tens of milliseconds.
MAX_CELLS_PER_BATCH = 3e6
MAX_REPLICATES_PER_BATCH = 32
_MIN_BATCHES_PER_STAGE = 8


class BatchResult(NamedTuple):
    """The sparse coefficients of a batch, in replicate order. Feature indices refer to the candidate features."""

    first_replicate: int
    sampled_features: Array  # Of shape (n_replicates, q).
    outcome_indices: Array  # One per nonzero coefficient: 0 for the observed outcome, then the null outcomes.
    feature_indices: Array  # One per nonzero coefficient.
    standardized_coef: Array  # One per nonzero coefficient.
    raw_coef: Array  # One per nonzero coefficient of the observed outcome, in the data's units.


@dataclass(frozen=True)
class BootstrapStage:
    """A sequence of bootstrap replicates of q features each. An executor needs only this object and X."""

    fitter: BootstrapFitter
    candidate_features: Array
    n_replicates: int
    q: int
    random_key: Key
    weight_order: Array  # The candidates by decreasing sampling weight; empty for uniform sampling.
    tail_weights: Array  # In that order, the sum of the sampling weights from each candidate to the last.
    penalty_factors: Array  # One per candidate; empty if all are 1.

    @classmethod
    def from_fit_data(
        cls,
        fit_data: FitData,
        seed: int,
        stage_number: int,
        n_replicates: int,
        q: int,
        penalty_grid: PenaltyGrid,
        *,
        null_outcomes: Sequence[Outcome] = (),
        sampling_weights: Array | None = None,
        penalty_factors: Array | None = None,
    ) -> Self:
        """Create a stage whose random streams are derived from `seed` and `stage_number`.

        `sampling_weights`, which must be positive, and `penalty_factors` have shape (n_candidates,).
        """
        weights = np.empty(0) if sampling_weights is None else sampling_weights
        weight_order = np.argsort(-weights, kind="stable")
        return cls(
            BootstrapFitter.from_fit_data(
                fit_data, derive_key(seed, stage_number, 0), penalty_grid, null_outcomes, q=q
            ),
            fit_data.candidate_indices,
            n_replicates,
            q,
            derive_key(seed, stage_number, 1),
            weight_order,
            np.cumsum(weights[weight_order][::-1])[::-1].copy(),
            np.empty(0) if penalty_factors is None else penalty_factors,
        )

    @property
    def n_fits(self) -> int:
        """The number of elastic nets: one per replicate and outcome."""
        return self.n_replicates * self.fitter.n_outcomes

    def iter_batches(self, start: int = 0, stop: int | None = None) -> Iterator[range]:
        """Split the replicate indices from `start` to `stop` into batches. The split does not affect any result."""
        stop = self.n_replicates if stop is None else stop
        cells_per_replicate = self.fitter.n_samples * self.q * self.fitter.n_outcomes
        max_size = min(
            int(MAX_CELLS_PER_BATCH / cells_per_replicate),
            MAX_REPLICATES_PER_BATCH,
            self.n_replicates // _MIN_BATCHES_PER_STAGE,
        )
        n_batches = math.ceil(self.n_replicates / max(1, max_size))
        batch_size = math.ceil(self.n_replicates / n_batches)  # With equal batches, the threads finish together.
        return (range(first, min(first + batch_size, stop)) for first in range(start, stop, batch_size))

    def run_batch(self, X: Any, replicates: range) -> BatchResult:
        """Sample the features of each of `replicates`, fit its elastic nets, and return their nonzero coefficients."""
        sampled_features = np.empty((len(replicates), self.q), dtype=np.int32)
        n_candidates = len(self.candidate_features)
        sample_columns(sampled_features, self.random_key, replicates.start, n_candidates, self.tail_weights)
        if len(self.weight_order):
            sampled_features = self.weight_order[sampled_features].astype(np.int32)
        penalty_factors = self.penalty_factors[sampled_features] if len(self.penalty_factors) else 1.0
        standardized_coef, raw_coef = self.fitter.fit(
            X, self.candidate_features[sampled_features], np.arange(replicates.start, replicates.stop), penalty_factors
        )
        nonzero = np.nonzero(standardized_coef)
        batch_indices, outcome_indices, subset_indices = nonzero
        return BatchResult(
            first_replicate=replicates.start,
            sampled_features=sampled_features,
            outcome_indices=outcome_indices.astype(np.int32),
            feature_indices=sampled_features[batch_indices, subset_indices],
            standardized_coef=standardized_coef[nonzero],
            raw_coef=raw_coef[standardized_coef[:, 0] != 0],
        )
