"""The three outlier rules. None removes a sample or changes the side of the median on which a value lies.

1. A gross outlier, such as a slipped decimal point, is winsorised inside fits. Tests down-weight it.
2. Tests of association clip the residuals of a continuous outcome.
3. Tests of association down-weight a sample whose variance over all variables is high.

Arrays are shaped (n_columns, n_samples) unless stated. docs/methods/associations.md gives the reasons.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, stdtrit

from hdselect.arrays import Array

# A gross outlier is this many times as far from the median as any other value: about 7 SD in 60 normal samples.
MIN_DISTANCE_RATIO = 3.0
# Levels of the outlier test per column, on the values and on their logarithms. They flag under 2% of lognormal columns.
_ALPHA = 1e-4
_LOG_SCALE_ALPHA = 0.01
# Below this sample count a scale cannot be estimated, and no value is an outlier.
_MIN_SAMPLE_COUNT = 6
# From this sample count a column can have two outliers, which are then at most 5% of it.
_MIN_SAMPLE_COUNT_FOR_TWO = 40
# This many values that differ from the median define a scale, however large the column is.
_SUFFICIENT_VARYING_COUNT = 20
# For signed values, logarithms start below the minimum by this fraction of its distance from the median; a heuristic.
_LOG_ORIGIN_MARGIN = 0.5
# An outlier leaves every other value within this fraction of its own distance from the mean; it avoids most sorting.
_SCREENING_RATIO = 0.6
# The level at which the outcome must prefer an outlier to its winsorised value, over all columns with outliers.
_SUPPORT_ALPHA = 0.05
# Residuals are clipped this many interdecile ranges beyond the outer deciles: 3.2 SD for normal data.
_FENCE_WIDTH = 0.75
# An outlier also biases the covariates' fit, so clipping is repeated; the excess shrinks geometrically.
_MAX_CLIPPING_ITERATIONS = 4


class ColumnLimits(NamedTuple):
    """The winsorisation limits of some columns of X. `indices` is sorted."""

    indices: Array
    lower: Array
    upper: Array
    offsets: Array | None = None
    """With strata, the median of each row's stratum, shaped (n_rows, n_columns). The limits are then relative to it."""

    def select(self, mask: Array) -> ColumnLimits:
        """Return the limits of the columns where `mask` is true."""
        offsets = None if self.offsets is None else self.offsets[:, mask]
        return ColumnLimits(self.indices[mask], self.lower[mask], self.upper[mask], offsets)

    def clip(self, block: Array, block_indices: Array) -> Array:
        """Clip in place, and return, `block`: the columns `block_indices` of X, shaped (n_samples, n_columns)."""
        return self._replace_outliers(block, block_indices, lambda _, winsorized: winsorized)

    def downweight(self, block: Array, block_indices: Array) -> Array:
        """As `clip`, but apply `downweight_outliers` to the values beyond the limits."""
        return self._replace_outliers(block, block_indices, downweight_outliers)

    def _replace_outliers(
        self, block: Array, block_indices: Array, compute_replacements: Callable[[Array, Array], Array]
    ) -> Array:
        """Set the values of `block` beyond the limits to `compute_replacements(values, winsorized)`, in place."""
        if not len(self.indices):
            return block
        entries = np.searchsorted(self.indices, block_indices).clip(max=len(self.indices) - 1)
        is_limited = self.indices[entries] == block_indices
        entries = entries[is_limited]
        offsets = 0.0 if self.offsets is None else self.offsets[:, entries]
        values = block[:, is_limited] - offsets
        winsorized = values.clip(self.lower[entries], self.upper[entries])
        replacements = compute_replacements(values.T, winsorized.T).T + offsets
        block[:, is_limited] = np.where(values == winsorized, block[:, is_limited], replacements)
        return block


NO_LIMITS = ColumnLimits(np.empty(0, dtype=np.intp), np.empty(0), np.empty(0))


def detect_gross_outliers(values: Array) -> Array:
    """Return a mask of the one or two values per column that neither chance nor a long tail explains.

    Three such values are taken for a subgroup, which may be the very thing to find.
    """
    sample_count = values.shape[1]
    is_outlier = np.zeros(values.shape, dtype=bool)
    if sample_count < _MIN_SAMPLE_COUNT:
        return is_outlier
    max_count = 2 if sample_count >= _MIN_SAMPLE_COUNT_FOR_TWO else 1
    distances = np.abs(values - values.mean(axis=1, keepdims=True))
    far_counts = np.count_nonzero(distances > _SCREENING_RATIO * distances.max(axis=1, keepdims=True), axis=1)
    suspect_indices = np.flatnonzero((far_counts > 0) & (far_counts <= max_count))
    if len(suspect_indices):
        is_outlier[suspect_indices] = _confirm_outliers(values[suspect_indices], max_count)
    return is_outlier


def detect_outlying_errors(errors: Array, max_count: int) -> Array:
    """Return a mask of up to `max_count` prediction errors per column that are isolated from the others.

    No fit depends on the mask, so a subgroup and a long tail are flagged too.
    """
    if errors.shape[1] < _MIN_SAMPLE_COUNT:
        return np.zeros(errors.shape, dtype=bool)
    return _find_isolated_values(errors, max_count, MIN_DISTANCE_RATIO, _ALPHA)


def _confirm_outliers(values: Array, max_count: int) -> Array:
    """Return the mask of isolated values, except in columns whose distribution makes such values normal."""
    is_outlier = _find_isolated_values(values, max_count, MIN_DISTANCE_RATIO, _ALPHA)
    medians = np.median(values, axis=1, keepdims=True)
    # Where nearly all values are equal, as for a rare mutation, the others are not errors.
    varying_counts = np.count_nonzero((values != medians) & ~is_outlier, axis=1)
    is_outlier[varying_counts < min(values.shape[1] / 3, _SUFFICIENT_VARYING_COUNT)] = False
    for sign in 1, -1:  # The logarithm removes a long tail, but not an error.
        is_on_side = sign * values > sign * medians
        tail_indices = np.flatnonzero((is_outlier & is_on_side).any(axis=1))
        if len(tail_indices):
            logarithms = _compute_shifted_log(sign * values[tail_indices], sign * medians[tail_indices])
            is_log_outlier = _find_isolated_values(logarithms, max_count, 1.0, _LOG_SCALE_ALPHA)
            is_outlier[tail_indices] &= ~is_on_side[tail_indices] | is_log_outlier
    return is_outlier


def _compute_shifted_log(values: Array, medians: Array) -> Array:
    """Return logarithms: of non-negative columns as they are, and of others from an origin below their minimum."""
    minima = values.min(axis=1, keepdims=True)
    sizes = np.where(minima >= 0, values, values - minima + _LOG_ORIGIN_MARGIN * (medians - minima))
    min_positive_sizes = np.where(sizes > 0, sizes, np.inf).min(axis=1, keepdims=True)
    return np.asarray(np.log(np.maximum(sizes, min_positive_sizes / 2)))


def _find_isolated_values(values: Array, max_count: int, min_ratio: float, alpha: float) -> Array:
    """Return a mask of up to `max_count` values per column that are farthest from the median.

    They must be `min_ratio` times as far as the rest, and fail a t-test against it at `alpha` (Bonferroni-corrected).
    """
    sample_count = values.shape[1]
    distances = np.abs(values - np.median(values, axis=1, keepdims=True))
    distances /= np.maximum(distances.max(axis=1, keepdims=True), 1e-300)  # So that squares stay finite.
    ordered = np.sort(distances, axis=1)
    inlier_counts = np.arange(sample_count - max_count, sample_count)
    scales = np.sqrt(np.cumsum(ordered**2, axis=1)[:, inlier_counts - 1] / (inlier_counts - 1))
    quantiles = -stdtrit(inlier_counts - 1, alpha / 2 / sample_count)
    thresholds = np.maximum(min_ratio * ordered[:, inlier_counts - 1], quantiles * scales)
    cutoffs = np.where(ordered[:, inlier_counts] > thresholds, ordered[:, inlier_counts], np.inf)
    return np.asarray(distances >= cutoffs.min(axis=1, keepdims=True))


def compute_inlier_range(values: Array, is_outlier: Array) -> tuple[Array, Array]:
    """Return each column's minimum and maximum without its outliers, which are the limits of winsorisation."""
    return values.min(axis=1, where=~is_outlier, initial=np.inf), values.max(axis=1, where=~is_outlier, initial=-np.inf)


def downweight_outliers(values: Array, winsorized: Array) -> Array:
    """Return `values` with each outlier's distance from the median weighted by (winsorised distance / distance)².

    In a test's score this down-weights the sample. A winsorised value would keep the most leverage, and inflate the
    sandwich variance of a strong association.
    """
    medians = np.median(winsorized, axis=1, keepdims=True)
    distances = winsorized - medians
    ratios = np.divide(distances, values - medians, out=np.ones_like(values), where=values != winsorized)
    return np.asarray(winsorized - (1 - ratios) * distances)


def winsorize_new_values(values: Array, lower: Array, upper: Array) -> Array:
    """Return `values`, shaped (n_samples, n_columns), with gross outliers from the training range clipped to it."""
    margins = (MIN_DISTANCE_RATIO - 1) / 2 * (upper - lower)
    is_outlier = (values < lower - margins) | (values > upper + margins)
    return np.where(is_outlier, values.clip(lower, upper), values) if is_outlier.any() else values


def find_supported_columns(values: Array, winsorized: Array, response: Array, tested_count: int) -> Array:
    """Return a mask of the columns that predict `response` significantly better with their outliers than winsorised.

    An amplified gene whose samples have extreme outcomes is such a column, and winsorising it would inflate its slope.
    `response` is shaped (n_outputs, n_samples). The level is Bonferroni-corrected for `tested_count` columns.
    """
    response = _standardize_rows(response)
    unexplained, unexplained_winsorized = (
        np.maximum(1 - ((_standardize_rows(columns) @ response.T) ** 2).mean(axis=1), 1e-300)
        for columns in (values, winsorized)
    )
    deviance_gain = values.shape[1] * np.log(unexplained_winsorized / unexplained)
    return np.asarray(deviance_gain > chdtri(1, _SUPPORT_ALPHA / tested_count))


def _standardize_rows(values: Array) -> Array:
    """Return the rows centred and at unit length."""
    values = values / np.maximum(np.abs(values).max(axis=1, keepdims=True), 1e-300)  # So that squares stay finite.
    values -= values.mean(axis=1, keepdims=True)
    return np.asarray(values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-300))


def clip_residuals(values: Array, residualize: Callable[[Array], Array]) -> Array:
    """Return `values` with each residual beyond about three standard deviations of the bulk clipped to that limit."""
    for _ in range(_MAX_CLIPPING_ITERATIONS):
        residuals = residualize(values)
        lower, upper = np.quantile(residuals, [0.1, 0.9], axis=1, keepdims=True, method="nearest")
        has_scale = upper - lower > 1e-9 * np.ptp(residuals, axis=1, keepdims=True)
        widths = np.where(has_scale, _FENCE_WIDTH * (upper - lower), np.inf)
        excess = residuals - np.clip(residuals, lower - widths, upper + widths)
        if not excess.any():
            break
        values = values - excess
    return values


def compute_clipping_weights(values: Array, residualize: Callable[[Array], Array]) -> Array:
    """Return weights of at most 1 under which each residual has the size that `clip_residuals` leaves it.

    Unlike clipping, weights do not bias the effect of a few carriers with extreme outcomes.
    """
    clipped = clip_residuals(values, residualize)
    clipped_residuals = residualize(clipped)
    residuals = clipped_residuals + (values - clipped)
    ratios = np.divide(clipped_residuals, residuals, out=np.ones_like(values), where=values != clipped)
    return np.asarray(np.clip(ratios**2, np.finfo(np.float64).tiny, 1))


def compute_robust_weights(variance_ratios: Array, threshold: float) -> Array:
    """Return sample weights: 1 where `variance_ratios <= threshold`, decreasing to `1 / variance_ratios` above it."""
    min_weights = np.minimum(1 / variance_ratios, 1)
    return np.asarray(np.clip((threshold / variance_ratios) ** 4, min_weights, 1))
