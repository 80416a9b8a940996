"""Stabilised sampling weights: the given weights, divided by their typical value at each outcome.

Sampling by the outcome alone, as in a case-control study, cannot relate a feature to the outcome. A test of association
therefore need not undo it, and would lose most of its power if it did.
"""

from dataclasses import replace

import numpy as np
from scipy.ndimage import median_filter

from hdselect.core.fit_data import FitData

# A heuristic: weights are stabilised if that removes at least this proportion of the variance of their logarithms.
_MIN_EXPLAINED_PROPORTION = 0.5
# Neighbouring outcomes in the running median, which reproduces any monotone function and little of the noise.
_WINDOW_SIZE = 5
_EQUALITY_TOLERANCE = 1e-9  # A stabilised weight this near to 1 differs from it only by rounding error.


def stabilize_weights(fit_data: FitData) -> FitData:
    """Return the data with stabilised weights, or `fit_data` itself if its weights depend little on the outcome."""
    rows = fit_data.row_indices
    outcome = fit_data.outcome.take(rows)
    if not np.ptp(outcome.weights):
        return fit_data
    ranks = np.unique(outcome.encode_values(), return_inverse=True)[1]
    typical_weights = np.bincount(ranks, outcome.weights) / np.bincount(ranks)
    if not outcome.has_classes:
        typical_weights = median_filter(typical_weights, _WINDOW_SIZE, mode="nearest")
    stabilized = outcome.weights / typical_weights[ranks]
    if np.log(stabilized).var() > (1 - _MIN_EXPLAINED_PROPORTION) * np.log(outcome.weights).var():
        return fit_data
    weights = np.zeros(len(fit_data.outcome.weights))
    weights[rows] = np.where(np.abs(stabilized - 1) < _EQUALITY_TOLERANCE, 1, stabilized)
    return replace(fit_data, outcome=replace(fit_data.outcome, weights=weights))
