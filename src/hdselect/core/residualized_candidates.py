"""The residualised, normalised candidate features, stored once."""

import numpy as np

from hdselect.arrays import Array
from hdselect.core.fit_data import FitData
from hdselect.stats.residualization import Residualizer

# Values per block of columns: 1 MiB of float64, so that a block stays in the processor's cache.
_BLOCK_VALUES = 2**17
# Larger matrices are stored in float32. A heuristic: spectra, whose signal is in their last digits, stay below it.
_MAX_FLOAT64_VALUES = 2**21


class ResidualizedCandidates:
    """The candidate features with the covariates and the blocks' baselines regressed out, in float32 if they are many.

    `values` has shape (n_candidates, n_rows), over `fit_data.row_indices`. Each of its rows has norm 1, or 0 if the
    feature is constant or explained by the covariates. `norms` holds the divisors, and `outcome` covers the same rows.
    """

    def __init__(self, fit_data: FitData) -> None:
        self.fit_data = fit_data
        rows = fit_data.row_indices
        self.covariates = fit_data.get_columns(fit_data.covariate_indices)[rows]
        self.outcome = fit_data.outcome.take(rows)
        self.residualizer = Residualizer(self.covariates.T, len(rows), self.outcome.weights, self.outcome.blocks)
        is_large = len(fit_data.candidate_indices) * len(rows) > _MAX_FLOAT64_VALUES
        self.values = np.empty(
            (len(fit_data.candidate_indices), len(rows)), dtype=np.float32 if is_large else np.float64
        )
        self.norms = np.empty(len(self.values))
        width = max(1, _BLOCK_VALUES // len(rows))
        standardized_norm = np.sqrt(max(len(rows) - 1, 1))
        for start in range(0, len(self.values), width):
            block = slice(start, start + width)
            columns = fit_data.get_columns(fit_data.candidate_indices[block]).T
            if len(rows) < columns.shape[1]:
                columns = columns.take(rows, axis=1)
            residualized = self.residualizer.residualize_columns(columns, scale=True)
            self.values[block] = residualized.values / standardized_norm
            self.norms[block] = residualized.scales * standardized_norm

    def compute_linear_predictor(self, slopes: Array) -> Array:
        """Return `slopes @ X.T`, of shape (n_outputs, n_rows), for unscaled `slopes` (n_outputs, n_candidates)."""
        used_indices = np.flatnonzero(slopes.any(axis=0))
        total = np.zeros((len(slopes), len(self.covariates)))
        width = max(1, _BLOCK_VALUES // len(self.covariates))
        for start in range(0, len(used_indices), width):
            block = used_indices[start : start + width]
            total += (slopes[:, block] @ self.fit_data.get_columns(self.fit_data.candidate_indices[block]).T)[
                :, self.fit_data.row_indices
            ]
        return total

    def complete_coefficients(self, slopes: Array, target: Array) -> tuple[Array, Array]:
        """Regress the residual of `target` on the covariates; return coefficients for all features, and intercepts."""
        covariate_fit = self.residualizer.residualize_columns(
            target - self.compute_linear_predictor(slopes), scale=False
        )
        coefs = self.fit_data.expand_to_all_features(slopes, covariate_fit.slopes)
        return coefs, self.residualizer.compute_intercepts(covariate_fit)
