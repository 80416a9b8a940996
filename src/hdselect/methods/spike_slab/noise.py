"""Heteroscedastic and correlated noise, from sample weights and groups. A *cluster* here is a group of rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hdselect.arrays import Array
from hdselect.stats.clusters import build_averaging_matrix

_MAX_CORRELATION = 0.95  # A heuristic: whitening amplifies within-cluster differences without bound near 1.
_MAX_DESIGN_EFFECT = 1.2  # A heuristic: the factor by which weights may understate the variance of an estimate.


@dataclass(frozen=True)
class NoiseModel:
    """Noise with the variance `weights[i] ** -weight_exponent` in row i, and `correlation` within each cluster.

    It is whitened by scaling up the deviations from each cluster's mean, and then weighting the rows.
    """

    cluster_ids: Array
    weights: Array
    weight_exponent: float = 1.0
    correlation: float = 0.0

    @cached_property
    def _marginal_precisions(self) -> Array:
        return np.asarray(self.weights**self.weight_exponent / np.mean(self.weights**self.weight_exponent))

    @cached_property
    def _deviation_scales(self) -> Array:
        """Per cluster, the factor by which `decorrelate` multiplies the deviations from its mean."""
        return np.asarray(np.sqrt(1 + np.bincount(self.cluster_ids) * self.correlation / (1 - self.correlation)))

    @cached_property
    def row_weights(self) -> Array:
        """The weights of the decorrelated rows, with mean 1."""
        weights = self._marginal_precisions / self._deviation_scales[self.cluster_ids] ** 2
        return np.asarray(weights / weights.mean())

    # The next three properties are defined in `RowData`.

    @property
    def precisions(self) -> Array:
        return np.asarray(self.row_weights * self._deviation_scales[self.cluster_ids] ** 2)

    @property
    def cluster_couplings(self) -> Array:
        return np.asarray((1 - self._deviation_scales**-2.0) / np.bincount(self.cluster_ids, self.precisions))

    @property
    def variances(self) -> Array:
        return np.asarray(1 / ((1 - self.correlation) * self.precisions))

    @property
    def _is_grouped(self) -> bool:
        return bool(self.cluster_ids.max() + 1 < len(self.cluster_ids))

    @property
    def is_iid(self) -> bool:
        """Whether the rows are ungrouped and equally weighted, so that there is no parameter to estimate."""
        return not self._is_grouped and np.allclose(self.weights, self.weights[0], atol=0)

    def decorrelate(self, columns: Array) -> Array:
        """Return `columns`, of shape (n_columns, n_rows), transformed so that the noise of the rows is uncorrelated."""
        if not self.correlation:
            return columns
        means = (build_averaging_matrix(self.cluster_ids, self._marginal_precisions) @ columns.T)[self.cluster_ids].T
        return np.asarray(means + (columns - means) * self._deviation_scales[self.cluster_ids])

    def whiten(self, columns: Array) -> Array:
        """Return `columns` decorrelated, and weighted to equal noise variance."""
        return np.asarray(self.decorrelate(columns) * np.sqrt(self.row_weights))

    def compute_loadings(self, axes: Array) -> Array:
        """Return the matrix L, shaped like `axes`, for which `L @ column == axes @ whiten(column)`."""
        if self.is_iid:
            return axes
        sqrt_precisions = np.sqrt(self.precisions)
        return np.asarray(self.whiten(axes / sqrt_precisions) * sqrt_precisions)

    def fit_weight_exponent(self, residuals: Array) -> NoiseModel:
        """Return a copy with the largest exponent, up to 1, whose design effect on `residuals` is acceptable.

        Precision weights keep the exponent 1. Sampling weights, if treated as precisions, would understate the errors.
        """
        squared_residuals = (residuals**2).sum(axis=0)
        for exponent in np.linspace(1, 0, 21):
            weights = (self.weights / self.weights.max()) ** exponent
            if weights**2 @ squared_residuals <= _MAX_DESIGN_EFFECT * weights.mean() * (weights @ squared_residuals):
                break
        return replace(self, weight_exponent=float(exponent))

    def fit_correlation(self, residuals: Array, attenuation: float) -> NoiseModel:
        """Return a copy with the maximum-likelihood correlation of `residuals`, divided by `attenuation`.

        `residuals` has shape (n_outputs, n_rows). `attenuation` is the ratio of their correlation to the noise's.
        """

        def compute_deviance(correlation: float) -> float:
            noise = replace(self, correlation=correlation)
            log_determinant = 2 * np.log(noise._deviation_scales).sum() - np.log(noise.precisions).sum()
            variance = np.mean(noise.whiten(residuals) ** 2)
            return float(len(self.cluster_ids) * np.log(variance + 1e-300) + log_determinant)

        estimate = min(np.linspace(0, _MAX_CORRELATION, 39), key=compute_deviance) if self._is_grouped else 0.0
        return replace(self, correlation=min(estimate / attenuation, _MAX_CORRELATION))
