"""The calibration intercept and slope of predicted means and probabilities.

The intercept is the constant that makes the mean prediction right, with the slope fixed at 1. The slope is the
coefficient of the prediction in a regression of the outcome. For probabilities, both are on the log-odds scale.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, ndtr

from hdselect.arrays import Array
from hdselect.stats.baselines import center_within_blocks, compute_block_means
from hdselect.stats.event_status import EventStatus
from hdselect.stats.scores import Score, compute_weighted_mean

# Newton's method for the slope. A fit that needs more iterations has separated classes, and so no finite slope.
_MAX_ITERATIONS = 30
_MAX_STEP_HALVINGS = 30
_STEP_TOLERANCE = 1e-8
# Bisection locates an intercept to 2**-60 of the range of the log odds.
_N_BISECTIONS = 60
_MIN_VARIANCE = 1e-300  # Keeps a ratio finite where every probability is 0 or 1.


@dataclass(frozen=True)
class Calibration:
    """The calibration of the predictions of one outcome or class. A score is None where it has no finite estimate."""

    observed: float
    predicted: float
    """`observed` and `predicted` are the weighted means."""
    intercept: Score | None
    slope: Score | None
    mean_residual: Score
    intercept_scale: float = 1.0
    """The unit in which an intercept is large or small: 1 for log odds, and otherwise the root mean squared error."""
    null_standard_error: float = 0.0
    """That of `mean_residual` if the predicted probabilities are right and the samples are independent."""

    def compute_level_p_value(self, groups: Array | None, inflation_factor: float) -> float:
        """Return the p-value of the hypothesis that the mean prediction is right.

        With few cases the residuals can understate their own variance, so the null standard error must agree.
        """
        p_value = self.mean_residual.compute_p_value(0.0, groups, inflation_factor)
        if not self.null_standard_error:
            return p_value
        return max(p_value, 2 * float(ndtr(-abs(self.mean_residual.value) / self.null_standard_error)))


def _create_intercept_score(value: float, influence: Array) -> Score:
    return Score(
        "calibration intercept", "0 is perfect; below 0, predictions are too high", value, influence, "unbounded"
    )


def _create_slope_score(value: float, influence: Array) -> Score:
    return Score("calibration slope", "1 is perfect; below 1, they are too extreme", value, influence, "unbounded")


def _create_residual_score(value: float, influence: Array) -> Score:
    return Score("mean residual", "0 is perfect", value, influence, "unbounded")


def calibrate_means(observed: Array, predicted: Array, weights: Array, blocks: Array) -> Calibration:
    """Return the calibration of `predicted` numbers. The slope is estimated within `blocks`."""
    residuals = observed - predicted
    mean_residual = compute_weighted_mean(residuals, weights)
    centered = center_within_blocks(predicted, blocks, weights)
    slope = None
    if centered.any():
        value = float((weights * centered) @ observed / (weights @ centered**2))
        errors = center_within_blocks(observed - value * predicted, blocks, weights)
        slope = _create_slope_score(value, _compute_slope_influence(centered, weights * errors, weights, blocks))
    return Calibration(
        observed=float(np.average(observed, weights=weights)),
        predicted=float(np.average(predicted, weights=weights)),
        intercept=_create_intercept_score(*mean_residual),
        slope=slope,
        mean_residual=_create_residual_score(*mean_residual),
        intercept_scale=float(np.sqrt(np.average(residuals**2, weights=weights))),
    )


def calibrate_probabilities(status: EventStatus, log_odds: Array, sample_weights: Array, blocks: Array) -> Calibration:
    """Return the calibration of the predicted `log_odds` of a case. The slope is estimated within `blocks`."""
    weights = status.weights
    probabilities = expit(log_odds)
    mean_residual, influence = compute_weighted_mean(status.is_case - probabilities, weights)
    return Calibration(
        observed=float(np.average(status.is_case, weights=weights)),
        predicted=float(np.average(probabilities, weights=sample_weights)),
        intercept=_estimate_logistic_intercept(status, log_odds),
        slope=_estimate_logistic_slope(status, log_odds, blocks),
        mean_residual=_create_residual_score(mean_residual, status.adjust_influence(influence)),
        null_standard_error=float(np.sqrt(weights**2 @ (probabilities * (1 - probabilities))) / weights.sum()),
    )


def solve_intercept(log_odds: Array, proportion: float, weights: Array | None = None) -> float:
    """Return the constant on `log_odds` that makes the mean probability equal `proportion`, which is within (0, 1)."""
    target = np.log(proportion / (1 - proportion))
    lower = target - log_odds.max()
    upper = target - log_odds.min()
    for _ in range(_N_BISECTIONS):
        middle = (lower + upper) / 2
        if np.average(expit(log_odds + middle), weights=weights) < proportion:
            lower = middle
        else:
            upper = middle
    return float(middle)


def _estimate_logistic_intercept(status: EventStatus, log_odds: Array) -> Score | None:
    if not min(status.class_sizes):
        return None
    weights = status.weights
    value = solve_intercept(log_odds, float(np.average(status.is_case, weights=weights)), weights)
    probabilities = expit(log_odds + value)
    information = max(weights @ (probabilities * (1 - probabilities)), _MIN_VARIANCE**0.25)
    influence = weights * (status.is_case - probabilities) / information
    return _create_intercept_score(value, status.adjust_influence(influence))


def _estimate_logistic_slope(status: EventStatus, log_odds: Array, blocks: Array) -> Score | None:
    """Fit a logistic regression with an intercept per block by Newton's method, in time linear in the samples."""
    is_case = status.is_case
    has_both_classes = (np.bincount(blocks, status.weights * is_case) > 0) & (
        np.bincount(blocks, status.weights * ~is_case) > 0
    )
    weights = status.weights * has_both_classes[blocks]
    if not (weights * center_within_blocks(log_odds, blocks, weights)).any():
        return None

    def compute_likelihood(fitted: Array) -> float:
        return float(weights @ log_expit(np.where(is_case, fitted, -fitted)))

    slope = 0.0
    fitted = np.zeros(len(log_odds))
    for _ in range(_MAX_ITERATIONS):
        variances = np.maximum(expit(fitted) * expit(-fitted), _MIN_VARIANCE)
        residuals = np.where(is_case, expit(-fitted), -expit(fitted))
        curvatures = weights * variances
        centered = center_within_blocks(log_odds, blocks, curvatures)
        slope_step = (weights * residuals) @ centered / (curvatures @ centered**2)
        step = slope_step * centered + compute_block_means(residuals / variances, blocks, curvatures)[blocks]
        if np.abs(step[weights > 0]).max() < _STEP_TOLERANCE * max(np.abs(fitted).max(), 1):
            influence = _compute_slope_influence(centered, weights * residuals, curvatures, blocks)
            return _create_slope_score(slope, status.adjust_influence(influence))
        min_likelihood = compute_likelihood(fitted) * (1 + _STEP_TOLERANCE)
        fractions = 0.5 ** np.arange(_MAX_STEP_HALVINGS)
        fraction = next((size for size in fractions if compute_likelihood(fitted + size * step) >= min_likelihood), 0.0)
        slope += float(fraction * slope_step)
        fitted = fitted + fraction * step
    return None


def _compute_slope_influence(centered: Array, weighted_residuals: Array, curvatures: Array, blocks: Array) -> Array:
    """Return each sample's influence on a slope. Residuals are enlarged for their leverage, as in the HC2 sandwich."""
    information = curvatures @ centered**2
    block_totals = np.maximum(np.bincount(blocks, curvatures), _MIN_VARIANCE)
    leverages = curvatures / block_totals[blocks] + curvatures * centered**2 / information
    return np.asarray(centered * weighted_residuals / information / np.sqrt(np.maximum(1 - leverages, _STEP_TOLERANCE)))
