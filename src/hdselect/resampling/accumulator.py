"""Running sums over the replicates of a bootstrap stage, in memory linear in the number of features."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hdselect.arrays import Array
from hdselect.kernels.enet.bootstrap import accumulate_coefficients
from hdselect.resampling.stage import BatchResult, BootstrapStage


@dataclass
class CoefficientAccumulator:
    """Counts and sums per candidate feature.

    Every mean is over the replicates that sampled the feature: a feature that was not sampled does not count as zero.
    """

    counts: Array  # (n_candidates, 2): the replicates in which it was sampled, and in which it was nonzero.
    sums: Array  # (n_candidates, 2 + n_outcomes): raw coefficients, their squares, and absolute standardised ones.
    n_replicates: int = 0

    @classmethod
    def from_stage(cls, stage: BootstrapStage) -> Self:
        """Create an empty accumulator for `stage`."""
        n_candidates = len(stage.candidate_features)
        return cls(np.zeros((n_candidates, 2), dtype=np.int64), np.zeros((n_candidates, 2 + stage.fitter.n_outcomes)))

    def add_batch(self, batch: BatchResult) -> None:
        """Add the next batch in replicate order; any other would change the rounding or count a replicate twice."""
        if batch.first_replicate != self.n_replicates:
            raise RuntimeError(f"Expected replicate {self.n_replicates} next; got replicate {batch.first_replicate}.")
        accumulate_coefficients(self.counts, self.sums, batch.sampled_features.ravel(), *batch[2:])
        self.n_replicates += len(batch.sampled_features)

    @property
    def n_fits(self) -> int:
        """The number of elastic nets accumulated: one per replicate and outcome."""
        return self.n_replicates * int(self.sums.shape[1] - 2)

    @property
    def sampled_counts(self) -> Array:
        """The number of replicates that sampled each feature."""
        return self.counts[:, 0]

    @property
    def nonzero_counts(self) -> Array:
        """The number of replicates in which each feature's coefficient was nonzero."""
        return self.counts[:, 1]

    def _average_over_replicates(self, totals: Array) -> Array:
        return np.asarray(totals / np.maximum(self.sampled_counts, 1))

    def get_selection_frequencies(self) -> Array:
        """Return the proportion of nonzero coefficients of each feature."""
        return self._average_over_replicates(self.nonzero_counts)

    def get_mean_magnitudes(self) -> Array:
        """Return the mean absolute standardised coefficients, of shape (n_outcomes, n_candidates), observed first."""
        return self._average_over_replicates(self.sums[:, 2:].T)

    def get_mean_coefficients(self) -> Array:
        """Return the observed outcome's mean coefficients, in the data's units."""
        return self._average_over_replicates(self.sums[:, 0])

    def get_coefficient_stds(self) -> Array:
        """Return the standard deviations of the observed outcome's coefficients, in the data's units."""
        variances = self._average_over_replicates(self.sums[:, 1]) - self.get_mean_coefficients() ** 2
        return np.asarray(np.sqrt(np.maximum(variances, 0)))
