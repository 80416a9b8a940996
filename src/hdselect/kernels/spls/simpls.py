"""SIMPLS (de Jong 1993) on the data matrix, for any number of outputs, with reorthogonalisation."""

import math
from typing import NamedTuple

import numpy as np

from hdselect.arrays import Array
from hdselect.kernels.jit import inner, kernel
from hdselect.kernels.spls.krylov import MIN_RELATIVE_VARIANCE, RESIDUAL_TOLERANCE
from hdselect.kernels.vectors.arrays import add_rows, dot, scale_and_add

# Limit of the repeated squaring. The power 2^50 separates eigenvalues that differ by little more than rounding error.
_MAX_SQUARINGS = 50


class Components(NamedTuple):
    """One row per component: `weights` on the features, orthonormal `scores`, and `loadings` of the outputs."""

    weights: Array
    scores: Array
    loadings: Array

    @property
    def coefs(self) -> Array:
        """The regression coefficients, of shape (n_outputs, n_features)."""
        return np.asarray(self.loadings.T @ self.weights)

    def take_first(self, n_components: int) -> Components:
        return Components(self.weights[:n_components], self.scores[:n_components], self.loadings[:n_components])


class Simpls:
    """An incremental fit of centred `y` (n_outputs, n_samples) on centred `x` (n_features, n_samples)."""

    def __init__(self, x: Array, y: Array, max_components: int) -> None:
        self._x, self._y = np.ascontiguousarray(x), np.ascontiguousarray(y)
        n_features, n_samples = x.shape
        n_outputs = len(y)
        self._max_components = max_components = min(max_components, n_features)
        self._covariances = self._y @ self._x.T
        self._stop_threshold = RESIDUAL_TOLERANCE**2 * float(np.vdot(self._covariances, self._covariances))
        self._variances = np.einsum("ij,ij->i", self._x, self._x)
        self._components = Components(
            np.zeros((max_components, n_features)),
            np.zeros((max_components, n_samples)),
            np.zeros((max_components, n_outputs)),
        )
        self._scratch = (
            np.zeros((max_components, n_features)),
            np.zeros(max_components),
            np.zeros((2, n_outputs, n_outputs)),
        )
        self._n_fitted = 0

    def compute_components(self, n_components: int) -> Components:
        """Return the first `n_components` components, or as many as the rank allows. Earlier results are reused."""
        n_requested = min(n_components, self._max_components)
        if n_requested > self._n_fitted:
            data = self._x, self._y, self._variances, self._covariances
            self._n_fitted = _add_components(
                *data, *self._components, *self._scratch, self._n_fitted, n_requested, self._stop_threshold
            )
            if self._n_fitted < n_requested:
                self._max_components = self._n_fitted
        return self._components.take_first(min(n_requested, self._n_fitted))


@kernel
def _add_components(
    x: Array,
    y: Array,
    variances: Array,
    covariances: Array,
    weights: Array,
    scores: Array,
    loadings: Array,
    basis: Array,
    projections: Array,
    power_buffers: Array,
    n_fitted: int,
    n_requested: int,
    stop_threshold: float,
) -> int:
    """Compute components `n_fitted` to `n_requested` in place, deflating `covariances`; return the new count."""
    n_features, n_samples = x.shape
    n_outputs = len(y)
    for component in range(n_fitted, n_requested):
        squared_covariance = 0.0
        for output in range(n_outputs):
            squared_covariance += dot(covariances[output], covariances[output], n_features)
        if squared_covariance <= stop_threshold:
            return component
        weight = weights[component]
        score = scores[component]
        basis_vector = basis[component]
        _add_leading_direction(weight, covariances, power_buffers)
        add_rows(score, weight, x, n_features, n_samples)
        _orthogonalize(score, scores, component, projections)
        add_rows(weight, projections, weights, component, n_features)
        variance = dot(score, score, n_samples)
        uncorrelated_variance = 0.0
        for j in range(n_features):
            uncorrelated_variance += weight[j] ** 2 * variances[j]
        if not variance > MIN_RELATIVE_VARIANCE * uncorrelated_variance:
            return component
        scale_and_add(weight, 1 / math.sqrt(variance), weight, 0.0, n_features)
        scale_and_add(score, 1 / math.sqrt(variance), score, 0.0, n_samples)
        for output in range(n_outputs):
            loadings[component, output] = dot(y[output], score, n_samples)
        for j in range(n_features):
            basis_vector[j] = dot(x[j], score, n_samples)
        for _ in range(2):
            _orthogonalize(basis_vector, basis, component, projections)
        scale_and_add(
            basis_vector, 1 / math.sqrt(dot(basis_vector, basis_vector, n_features)), basis_vector, 0.0, n_features
        )
        for output in range(n_outputs):
            _orthogonalize(covariances[output], basis, component + 1, projections)
    return n_requested


@inner
def _orthogonalize(vector: Array, basis: Array, n_components: int, projections: Array) -> None:
    """Project the first `n_components` orthonormal rows of `basis` out of `vector`.

    `projections` receives the multiple of each row that was added.
    """
    for row in range(n_components):
        projections[row] = -dot(basis[row], vector, len(vector))
    add_rows(vector, projections, basis, n_components, len(vector))


@inner
def _add_leading_direction(target: Array, rows: Array, power_buffers: Array) -> None:
    """Add to `target` a multiple of the leading right singular vector of `rows`.

    Repeated squaring of rows @ rows.T converges to the projector on the leading left singular vector.
    """
    n_outputs = len(rows)
    source = rows
    power = power_buffers[0]
    rank_one_error = 1.0
    for iteration in range(_MAX_SQUARINGS):
        power = power_buffers[iteration % 2]
        trace = 0.0
        for a in range(n_outputs):
            for b in range(a + 1):
                power[a, b] = power[b, a] = dot(source[a], source[b], source.shape[1])
            trace += power[a, a]
        for a in range(n_outputs):
            scale_and_add(power[a], 1 / trace, power[a], 0.0, n_outputs)
        source = power
        if iteration:  # At unit trace, a matrix of rank one is the only one whose square has unit trace too.
            rank_one_error = 1 - trace
        if n_outputs == 1 or rank_one_error < 1e-8:
            break
    pivot = 0
    for a in range(n_outputs):
        if power[a, a] > power[pivot, pivot]:
            pivot = a
    add_rows(target, power[pivot], rows, n_outputs, len(target))
