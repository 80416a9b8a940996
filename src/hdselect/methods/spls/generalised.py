"""Sparse generalised PLS (SGPLS; Chung and Keleş 2010): sparse PLS in place of least squares in a logistic fit.

Weighted PLS is plain PLS on samples scaled by the square roots of the weights, so each update is one sparse path.
"""

from collections import deque
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from hdselect.arrays import Array
from hdselect.kernels.spls.wide import fit_wide_paths
from hdselect.methods.spls.data import StandardizedData
from hdselect.methods.spls.discriminant import LinearClassifier
from hdselect.methods.spls.path import EntryRule, iter_sparse_path

# These four are the settings of `sgpls` in R's spls package, whose results the reference tests reproduce.
_MAX_SWEEPS = 100
_TOLERANCE = 1e-5  # Relative change in the slopes at convergence.
_MIN_PROBABILITY = 1e-5  # Keeps the working weights positive.
_INITIAL_PREVIOUS_SLOPE = 1000.0  # Prevents convergence before every class has been updated.
# Largest difference in log odds at which a sweep repeats an earlier one. A heuristic, above rounding error.
_CYCLE_TOLERANCE = 1e-10
# Relative singular value below which a direction lies outside the span of the design. A heuristic, likewise.
_RANK_TOLERANCE = 1e-10


class _ClassUpdate(NamedTuple):
    """One class's updated fit; `slopes` has one entry per index in `active`."""

    active: Array
    slopes: Array
    covariate_slopes: Array
    intercept: float
    log_odds: Array


class SGPLSFitter:
    """Fits SGPLS to the training samples of `data`, whose `labels` are class indices from 0."""

    def __init__(
        self, data: StandardizedData, labels: Array, is_scaled: bool, bias_reduction: bool, leverage: bool
    ) -> None:
        self._x = np.ascontiguousarray(data.get_training_arrays()[0])
        self._weighted_x = np.empty_like(self._x)
        self._covariates = data.residualizer.basis[:, : data.n_train]
        self._indicators = np.eye(labels.max() + 1)[:, labels]
        self._is_wide = is_scaled and len(self._x) > data.n_train
        self._bias_reduction = bias_reduction
        self._design_basis = None
        if bias_reduction and leverage:
            design = np.vstack([np.ones(len(labels)), self._x, self._covariates])
            _, singular_values, right_vectors = np.linalg.svd(design, full_matrices=False)
            self._design_basis = right_vectors[singular_values > _RANK_TOLERANCE * singular_values[0]].T

    def fit(self, eta: float, n_components: int) -> LinearClassifier:
        """Update the classes in turn until the slopes converge, or else return the iterate with the smallest change.

        The active set often cycles. Once a sweep repeats an earlier one, no later sweep can have a smaller change.
        """
        n_classes, n_samples = self._indicators.shape
        slopes = np.zeros((n_classes, len(self._x)))
        covariate_slopes = np.zeros((n_classes, len(self._covariates)))
        intercepts = np.zeros(n_classes)
        log_odds = np.zeros((n_classes, n_samples))
        previous_slopes = np.full_like(slopes[1:], _INITIAL_PREVIOUS_SLOPE)
        log_odds_history = np.zeros((_MAX_SWEEPS, n_classes, n_samples))
        first_eligible_sweep = 1 if n_classes == 2 else 2
        last_sweep = _MAX_SWEEPS - 1
        best_model = LinearClassifier(np.arange(0), slopes[:, :0], covariate_slopes, intercepts)
        min_change = np.inf
        for sweep in range(_MAX_SWEEPS if n_classes > 1 else 0):
            for j in range(1, n_classes):
                previous_slopes[j - 1] = slopes[j]
                weights, response = self._compute_working_response(j, log_odds if sweep else None)
                update = self._update_class(weights, response, eta, n_components)
                slopes[j] = 0
                slopes[j, update.active] = update.slopes
                covariate_slopes[j] = update.covariate_slopes
                intercepts[j] = update.intercept
                log_odds[j] = update.log_odds
                previous_norm = np.abs(previous_slopes).sum() + 1e-20 * previous_slopes.size  # Never 0.
                change = np.abs(slopes[1:] - previous_slopes).sum() / previous_norm
                has_converged = bool(change <= _TOLERANCE)
                if has_converged or (sweep >= first_eligible_sweep and change < min_change):
                    active = np.flatnonzero(slopes.any(axis=0))
                    min_change = change
                    best_model = LinearClassifier(
                        active, slopes[:, active], covariate_slopes.copy(), intercepts.copy(), has_converged
                    )
                    if has_converged:
                        return best_model
            if (np.abs(log_odds_history[:sweep] - log_odds).max(axis=(1, 2)) < _CYCLE_TOLERANCE).any():
                last_sweep = min(last_sweep, sweep + 1)  # One more sweep: `change` compares with the previous one.
            if sweep >= last_sweep:
                break
            log_odds_history[sweep] = log_odds
        return best_model

    def _compute_working_response(self, class_index: int, log_odds: Array | None) -> tuple[Array, Array]:
        """Return the IRLS weights and working response for `class_index`; `log_odds` is None in the first sweep."""
        indicator = self._indicators[class_index]
        n_classes = len(self._indicators)
        if log_odds is None:
            probabilities = (2 * indicator + 1) / (n_classes + 2)
            weights = probabilities * (1 - probabilities)
            return weights, (indicator - probabilities) / weights
        probabilities = softmax(log_odds, axis=0)[class_index].clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
        variances = probabilities * (1 - probabilities)
        # Firth's correction adds this pseudocount of every class to each sample.
        pseudocounts: float | Array = 0.5 * self._bias_reduction
        if self._design_basis is not None:
            pseudocounts = 0.5 * (np.linalg.qr(self._design_basis * np.sqrt(variances)[:, None])[0] ** 2).sum(axis=1)
        totals = 1 + pseudocounts * n_classes
        weights = totals * variances
        return weights, log_odds[class_index] + (indicator + pseudocounts - totals * probabilities) / weights

    def _update_class(self, weights: Array, response: Array, eta: float, n_components: int) -> _ClassUpdate:
        """Fit weighted sparse PLS to the working `response`, with the covariates unpenalised."""
        sqrt_weights = np.sqrt(weights / weights.mean())
        x = np.multiply(self._x, sqrt_weights, out=self._weighted_x)
        covariates = self._covariates * sqrt_weights
        target = response * sqrt_weights
        first_step_y = (response - response.mean()) * sqrt_weights
        residual_x = x
        residual_target = target
        covariate_pinv = covariates.T
        if len(covariates):
            covariate_pinv = np.linalg.pinv(covariates)
            residual_x, residual_target, first_step_y = (
                rows - rows @ covariate_pinv @ covariates for rows in (x, target, first_step_y)
            )
        if self._is_wide:
            paths = fit_wide_paths(residual_x, residual_target, np.array([eta]), n_components, False, first_step_y)
            active, slopes = paths.compute_final_coefs(residual_x)
        else:
            path = iter_sparse_path(
                residual_x, residual_target[None], eta, n_components, EntryRule(), first_step_y[None]
            )
            active, components = deque(path, maxlen=1)[0]
            slopes = components.coefs[0]
        linear_predictor = slopes @ self._x[active]
        covariate_slopes = (target - linear_predictor * sqrt_weights) @ covariate_pinv
        linear_predictor += covariate_slopes @ self._covariates
        # The published intercept weights the residuals by the square roots of the weights, not by the weights.
        intercept = float((response - linear_predictor) @ sqrt_weights / sqrt_weights.sum())
        return _ClassUpdate(active, slopes, covariate_slopes, intercept, intercept + linear_predictor)
