"""Projection-predictive forward selection: few columns that reproduce the denoised fitted values of a full model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hdselect.arrays import Array
from hdselect.core.fit_data import FitData
from hdselect.core.residualized_candidates import ResidualizedCandidates
from hdselect.methods.panel.sums import is_signed_sum
from hdselect.stats.ridge import solve_primal_ridge

# Heuristics; see docs/methods/panel.md. Both ridge penalties are relative to the unique variance of a typical column.
_SEARCH_PENALTY = 0.4  # Large, to prefer members that carry signal to members that only cancel another's sample noise.
_REFIT_PENALTY = 0.04  # Small, to limit the bias of the final coefficients.
_N_PILOT_STEPS = 5  # Unpenalised steps, per column of a band, after which the unique variance is measured.
_N_SUBSTITUTES = 3  # Substitutes reported per member.


class PanelModel(NamedTuple):
    """A panel: the column indices of each member, and a linear model with one row per output."""

    members: list[Array]
    coefs: Array
    intercepts: Array


def count_independent_rows(fit_data: FitData) -> int:
    """Return the number of independent rows that would give as many contrasts as the rows of `fit_data` do."""
    blocks = fit_data.design.blocks
    n_blocks = 1 if blocks is None else len(np.unique(blocks[fit_data.row_indices]))
    return len(fit_data.row_indices) - n_blocks + 1


class _ForwardSelector:
    """Forward selection of bands under a ridge penalty, by incremental Cholesky factorisation.

    `values` has shape (n_columns, n_rows), with unit-norm rows, and `target` has shape (n_outputs, n_rows). Given
    `norms`, which restore the columns' units, a column is never added to others of which it is the sum.
    """

    def __init__(
        self, values: Array, target: Array, penalty: float, band_width: int, norms: Array | None = None
    ) -> None:
        self._values = values
        self._norms = norms
        self._selected_columns: list[int] = []
        self._penalty = penalty
        n_bands = -(-len(values) // band_width)
        self._bands = np.arange(n_bands * band_width).reshape(n_bands, band_width)
        self._is_unpadded = self._bands < len(values)
        self._bands = np.minimum(self._bands, len(values) - 1)
        banded = values[:, None] if band_width == 1 else values[self._bands] * self._is_unpadded[..., None]
        self._grams = np.einsum("bir,bjr->bij", banded, banded).astype(np.float64)
        self._is_available = self._grams.any(axis=(1, 2))
        self._covariances = (values @ target.T.astype(values.dtype)).astype(np.float64)
        self._cholesky_rows: list[Array] = []

    def compute_unique_variance(self) -> float:
        """Return the median proportion of a column's variance that the selection leaves unexplained."""
        residual_variances = np.einsum("bii->bi", self._grams)[self._is_available]
        return float(np.median(residual_variances)) if residual_variances.size else 1.0

    def _is_sum_of_selected(self, column: int) -> bool:
        if self._norms is None:
            return False
        indices = [column, *self._selected_columns]
        unscaled = self._values[indices] * self._norms[indices, None]
        return is_signed_sum(unscaled[0], unscaled[1:])

    def _pop_best_band(self) -> int | None:
        """Return the available band that most reduces the penalised error, or None, and make it unavailable."""
        covariances = self._covariances[self._bands] * self._is_unpadded[..., None]
        grams = self._grams + self._penalty * np.eye(self._bands.shape[1])
        solved = covariances / np.abs(grams) if grams.shape[1] == 1 else np.linalg.solve(grams, covariances)
        gains = np.einsum("bik,bik->b", covariances, solved)
        while self._is_available.any():
            band = int(np.where(self._is_available, gains, -np.inf).argmax())
            self._is_available[band] = False
            if self._bands.shape[1] > 1 or not self._is_sum_of_selected(band):
                return band
        return None

    def add_best_band(self) -> Array | None:
        """Add the band that most reduces the penalised error and return its columns, or None if no band is left."""
        band = self._pop_best_band()
        if band is None:
            return None
        columns = self._bands[band, self._is_unpadded[band]]
        columns = columns[self._values[columns].any(axis=1)]
        self._selected_columns += columns.tolist()
        for column, products in zip(columns, (self._values[columns] @ self._values.T).astype(np.float64), strict=True):
            for previous_row in self._cholesky_rows:
                products -= previous_row[column] * previous_row
            pivot = np.sqrt(max(products[column], 0) + self._penalty)
            row = products / pivot
            self._cholesky_rows.append(row)
            self._covariances -= np.outer(row, self._covariances[column] / pivot)
            banded_row = row[self._bands] * self._is_unpadded
            self._grams -= banded_row[:, :, None] * banded_row[:, None]
        return np.asarray(columns)


class ProjectionSearch:
    """Nested panels of up to `max_size` members for one training set.

    `fitted` is the full model's linear predictor for the rows of X. The members' coefficients are multiplied by
    `shrinkage_factor`.
    """

    def __init__(
        self, fit_data: FitData, fitted: Array, max_size: int, band_width: int = 1, shrinkage_factor: float = 1.0
    ) -> None:
        self._fit_data = fit_data
        self._data = ResidualizedCandidates(fit_data)
        self._sample_size = count_independent_rows(fit_data)
        self._shrinkage_factor = shrinkage_factor
        self._fitted = np.atleast_2d(fitted.T)[:, fit_data.row_indices]
        self._target = self._data.residualizer.compute_residuals(self._fitted)
        search_target = self._compute_search_target()
        min_penalty = max(1e-10, 10 * float(np.finfo(self._data.values.dtype).eps))  # Above rounding error.
        pilot = _ForwardSelector(self._data.values, search_target, min_penalty, 1)
        for _ in range(min(_N_PILOT_STEPS * band_width, self._sample_size // 4)):
            pilot.add_best_band()
        # A band's signal can lie in the contrasts among its columns.
        unique_variance = pilot.compute_unique_variance() / band_width
        self._penalty = max(_REFIT_PENALTY * unique_variance, min_penalty)
        search_penalty = max(_SEARCH_PENALTY * unique_variance, min_penalty)
        selector = _ForwardSelector(self._data.values, search_target, search_penalty, band_width, self._data.norms)
        self._selected_bands = [
            band for band in (selector.add_best_band() for _ in range(max_size)) if band is not None
        ]

    def _compute_search_target(self) -> Array:
        """Return the target with unit norm. If the full model uses no candidate, the outcome itself is the target."""
        data = self._data
        search_target = self._target
        if not search_target.any():
            search_target = data.residualizer.compute_residuals(data.outcome.get_test_response(data.covariates))
        return np.asarray(search_target / (np.linalg.norm(search_target) or 1))

    def fit_panel(self, size: int) -> PanelModel:
        """Return the panel of the first `size` members."""
        data = self._data
        fit_data = self._fit_data
        bands = self._selected_bands[:size]
        indices = np.concatenate([np.arange(0), *bands])
        values = data.values[indices].astype(np.float64)
        weights = solve_primal_ridge(values.T, self._target.T, self._penalty).T
        slopes = np.zeros((len(weights), len(data.values)))
        slopes[:, indices] = self._shrinkage_factor * weights / data.norms[indices]
        coefs, intercepts = data.complete_coefficients(slopes, self._fitted)
        # The panel's residual acts as additional noise, which attenuates log odds and log hazards towards zero.
        residual_variance = ((self._target - weights @ values) ** 2).sum() / (
            self._sample_size * max(len(weights) - 1, 1)
        )
        attenuation = 1 / np.sqrt(1 + residual_variance / fit_data.outcome.latent_variance)
        return PanelModel(
            [fit_data.candidate_indices[band] for band in bands], attenuation * coefs, attenuation * intercepts
        )

    def find_substitutes(self, members: Sequence[Array]) -> list[tuple[Array, Array]]:
        """Return, per member, the columns outside the panel with the largest partial correlations, and those values."""
        values = self._data.values
        candidates = self._fit_data.candidate_indices
        member_indices = [np.searchsorted(candidates, member) for member in members]
        is_outside = np.asarray(values.any(axis=1))
        is_outside[np.concatenate([np.arange(0), *member_indices])] = False
        outside = np.flatnonzero(is_outside)
        substitutes = []
        for indices in member_indices:
            member = values[indices].mean(axis=0)
            correlations = np.clip(values @ member / (np.linalg.norm(member) or 1), -1, 1)[outside]
            nearest = np.argsort(-np.abs(correlations), kind="stable")[:_N_SUBSTITUTES]
            substitutes.append((candidates[outside[nearest]], correlations[nearest].astype(np.float64)))
        return substitutes
