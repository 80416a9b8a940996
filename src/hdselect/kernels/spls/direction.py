"""The sparse direction vector of Chun and Keleş (2010), whose support enters the active set at each step."""

import numpy as np
from scipy.optimize import brentq

from hdselect.arrays import Array

# The iteration finds a local optimum and its tolerances are absolute, so these constants define the method and must not
# be tuned.
_INITIAL_WEIGHT = 10.0
_TOLERANCE = 1e-4
_MAX_ITERATIONS = 100
# The bracket of the root search for the log Lagrange multiplier.
_LOG_PENALTY_RANGE = (np.log(1e-4), np.log(1e30))
# If the bracket holds no root, the problem is doubled until the constraint's excess passes this.
_MIN_EXCESS_AFTER_DOUBLING = 1e5
_MAX_DOUBLINGS = 200


def soft_threshold(values: Array, eta: float) -> Array:
    """Return `values` shrunk towards zero by `eta` times their largest absolute value."""
    threshold = eta * np.abs(values).max()
    shrunk: Array = values - np.minimum(np.maximum(values, -threshold), threshold)
    return shrunk


def compute_sparse_direction(Z: Array, eta: float, kappa: float = 0.5, start: str = "constant") -> Array:
    """Return the direction w for the covariances `Z`, of shape (n_features, n_outputs) and not all zero.

    `eta` is the relative soft threshold and `kappa` the concavity parameter. `start` is "constant" or "svd".
    """
    if Z.shape[1] == 1:
        return soft_threshold(Z[:, 0], eta)
    magnitudes = np.abs(Z)
    median_magnitude = np.median(magnitudes)
    Z = Z / (median_magnitude if median_magnitude > 1e-12 * magnitudes.max() else magnitudes.mean())
    direction = np.full(len(Z), _INITIAL_WEIGHT)
    # Columns that sum to zero, such as a dummy and its complement, make Z orthogonal to the constant start.
    is_svd_start = start == "svd" or np.abs(direction @ Z).max() <= 1e-9 * np.abs(Z).max()
    if is_svd_start or kappa < 0.5:
        left_vectors, singular_values, _ = np.linalg.svd(Z, full_matrices=False)
        eigenvalues = singular_values**2
        if is_svd_start:
            direction = left_vectors[:, 0] * np.linalg.norm(direction)
    for _ in range(_MAX_ITERATIONS):
        if kappa == 0.5:
            unit_vector = Z @ (direction @ Z)
            dense_direction = Z @ (unit_vector @ Z) / np.sqrt(unit_vector @ unit_vector)
        else:
            unit_vector, eigenvalues = _solve_constrained_step(direction @ left_vectors, eigenvalues, kappa)
            dense_direction = left_vectors @ (eigenvalues * unit_vector)
        previous = direction
        direction = soft_threshold(dense_direction, eta)
        if np.abs(direction - previous).max() <= _TOLERANCE:
            break
    return direction


def _solve_constrained_step(coordinates: Array, eigenvalues: Array, kappa: float) -> tuple[Array, Array]:
    """Return the unit vector a in the eigenbasis of M = ZZ', and M's eigenvalues, including any doubling."""
    rho = (1 - kappa) / (1 - 2 * kappa)

    def shrink_coordinates(log_penalty: float) -> Array:
        return np.asarray(eigenvalues * coordinates / (eigenvalues + np.exp(log_penalty)))

    def compute_excess(log_penalty: float) -> float:
        vector = shrink_coordinates(log_penalty)
        return float(vector @ vector - 1 / rho**2)

    lower, upper = _LOG_PENALTY_RANGE
    if compute_excess(lower) < 0:
        for _ in range(_MAX_DOUBLINGS):
            eigenvalues = 2 * eigenvalues
            coordinates = 2 * coordinates
            if compute_excess(lower) > _MIN_EXCESS_AFTER_DOUBLING:
                break
    root = upper if compute_excess(upper) > 0 else brentq(compute_excess, lower, upper, xtol=1e-12)
    return rho * shrink_coordinates(root), eigenvalues
