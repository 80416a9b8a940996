"""Intensities from mass spectrometry or arrays: log-transform, normalise, and impute by the type of missingness."""

import numpy as np

from hdselect.arrays import Array
from hdselect.errors import InputError
from hdselect.preprocessing.base import (
    Preparation,
    RawValues,
    compute_column_medians,
    compute_min_sample_count,
    impute_in_place,
)
from hdselect.preprocessing.sample_info import SampleInfo, compute_correlation_p_value, rank_rows

# Larger absolute values are not logarithms: no instrument reports an intensity of 2**64.
_MAX_LOG_INTENSITY = 64
# The quantile of a sample's values that estimates its limit of detection. A heuristic, more robust than the minimum.
_DETECTION_LIMIT_QUANTILE = 0.01
# From this rank correlation of missingness with low intensity, missing values count as left-censored. A heuristic.
_MIN_CENSORING_CORRELATION = 0.2
# A feature missing in a smaller proportion of samples is imputed by its own minimum, not by the limit. A heuristic.
_MIN_CENSORED_FRACTION = 0.1
# A floor suffices once the number of values above it has a larger p-value against the outcome. A heuristic: a larger
# one censors more values, and a smaller one leaves more confounding.
_MIN_FLOOR_P_VALUE = 0.3
# The standard deviation of log2 sample levels below which no floor is set: 10% hardly moves the limit of detection.
_MIN_LEVEL_STD = 0.15
# With fewer features, a sample's median would absorb true effects, so levels are not removed. A heuristic.
_MIN_FEATURES_TO_NORMALIZE = 20
# A new sample whose standard deviation is a smaller multiple of training's has been logged twice. A heuristic.
_MIN_STD_RATIO = 0.25
# The upper tail of logarithms is at most this multiple of the lower one; that of intensities is longer. A heuristic.
_MAX_LOG_TAIL_RATIO = 3
# The significance level of the correlation of missingness with low intensity. A heuristic against small tables' noise.
_CENSORING_ALPHA = 0.01


class Intensities(Preparation):
    """Log2 intensities, with each sample's level removed, and missing values imputed by their type.

    Zeros are missing. Values that are logarithms already are recognised, and not logged again. A sample's level is its
    median difference from the training samples' medians, over the brighter variables that it has. Missing
    values count as left-censored, and get a low value, if variables with more of them are fainter; otherwise they get
    the variable's median. If `fit` is given a `y` that is associated with the levels, low values are raised to a floor
    that the faintest samples reach.

    Parameters
    ----------
    min_share : float
        The proportion of the samples in which a variable must be measured. At least three are needed too.
    logged : bool, optional
        Whether the values are logarithms already. By default they are if they lie within 64 of zero, and either some
        are negative or they are not skewed to the right as intensities are.

    Attributes
    ----------
    gaps_are_low_ : bool
        Whether missing values count as left-censored.
    fills_ : ndarray
        The imputed value of each variable that is kept.
    kept_ : ndarray of int
        The indices of those variables.

    Examples
    --------
    >>> import numpy as np
    >>> from hdselect.preprocessing import Intensities
    >>> rng = np.random.default_rng(0)
    >>> raw = 2 ** (rng.normal(24, 2, 300) + rng.normal(0, 0.5, (12, 300)))
    >>> Intensities().fit(np.where(raw > 2**22, raw, 0)).gaps_are_low_
    True
    """

    name = "intensities"
    expects_gaps = True

    def __init__(self, *, min_share: float = 0.2, logged: bool | None = None) -> None:
        self.min_share = min_share
        self.logged = logged

    def _fit_array(self, values: RawValues, sample_info: SampleInfo) -> Array:
        self.logged_ = _is_log_scale(values.matrix) if self.logged is None else self.logged
        logs = self._compute_logs(values)
        self.n_least_ = compute_min_sample_count(self.min_share, len(logs))
        self.gaps_are_low_ = compute_censoring_correlation(logs) >= _MIN_CENSORING_CORRELATION
        observed_counts = (~np.isnan(logs)).sum(axis=0)
        self._set_kept_features(observed_counts >= self.n_least_, f"is measured in {self.n_least_} samples")
        logs = logs[:, self.kept_]
        self.reference_ = compute_column_medians(logs)
        if self.gaps_are_low_ and len(self.kept_) >= 2 * _MIN_FEATURES_TO_NORMALIZE:
            # A faint feature is observed only where it is high by chance, which biases the levels of faint samples.
            self.reference_[self.reference_ < np.median(self.reference_)] = np.nan
        self.levels_ = self._compute_sample_levels(logs, values)
        logs -= self.levels_[:, None]
        self.gap_share_ = float(np.isnan(logs).mean())
        self.fills_ = _compute_censored_fill_values(logs) if self.gaps_are_low_ else compute_column_medians(logs)
        self.floor_ = None
        if self.gaps_are_low_ and self.levels_.std() > _MIN_LEVEL_STD and sample_info.is_associated_with(self.levels_):
            self.floor_ = _find_common_floor(logs, sample_info)
        return self._impute_and_clip(logs)

    def _transform_array(self, values: RawValues) -> Array:
        logs = self._compute_logs(values)
        if self._has_scale_mismatch(logs):
            training_scale = "logarithms" if self.logged_ else "raw intensities"
            new_scale = "raw" if self.logged_ else "logged already"
            raise InputError(f"Training had {training_scale}, but these values seem to be {new_scale}.")
        return self._impute_and_clip(logs - self._compute_sample_levels(logs, values)[:, None])

    def _rejects_negative_values(self) -> bool:
        return self.logged is not None and not self.logged

    def _has_scale_mismatch(self, logs: Array) -> bool:
        """Return whether the first sample of `logs` has been logged once more or once less than the training data.

        That changes the standard deviation of a sample's values, which a shift of its level does not.
        """
        is_shared = ~np.isnan(logs[0] + self.reference_)
        if is_shared.sum() < _MIN_FEATURES_TO_NORMALIZE:
            return False
        reference_std = self.reference_[is_shared].std()
        if not reference_std:
            return False
        if self.logged_:
            third_largest = np.sort(logs[0, is_shared])[-3]  # One or two outliers do not indicate another scale.
            return bool(third_largest > _MAX_LOG_INTENSITY)
        return bool(logs[0, is_shared].std() / reference_std < _MIN_STD_RATIO)

    def _impute_and_clip(self, logs: Array) -> Array:
        logs = impute_in_place(logs, self.fills_)
        return logs if self.floor_ is None else np.maximum(logs, self.floor_)

    def _compute_logs(self, values: RawValues) -> Array:
        """Return log2 intensities, with NaN for zeros."""
        numbers = np.where(values.matrix == 0, np.nan, values.matrix)
        if self.logged_:
            return numbers
        values.check_negative_cells(numbers < 0, "intensities cannot be negative")
        return np.log2(numbers)

    def _compute_sample_levels(self, logs: Array, values: RawValues) -> Array:
        """Return each sample's median difference from `reference_`. `values` names a sample that has none."""
        if logs.shape[1] < _MIN_FEATURES_TO_NORMALIZE:
            return np.zeros(len(logs))
        levels = compute_column_medians((logs - self.reference_).T)
        values.check_samples(np.isnan(levels), "has too few measured values to be normalised")
        return levels

    @property
    def has_log2_output(self) -> bool:
        return not self.logged_  # The base of logarithms that the file holds is unknown.

    def describe(self) -> str:
        steps = ["taken as logarithms" if self.logged_ else "log2-transformed"]
        if len(self.kept_) >= _MIN_FEATURES_TO_NORMALIZE:
            steps.append("normalised by each sample's median difference from the variables' medians")
        text = (
            f"Intensities of the {len(self.kept_):,} of {len(self.kept_) + self.n_dropped_:,} variables measured in "
            f"at least {self.n_least_} samples were {' and '.join(steps)}."
        )
        if self.gap_share_:
            imputation = "by the variable's median, as they were no commoner among faint variables"
            if self.gaps_are_low_:
                imputation = "by a value at the limit of detection, as they were commoner among faint variables"
            text += f" Missing values and zeros ({self.gap_share_:.1%}) were replaced {imputation}."
        if self.floor_ is not None:
            text += (
                f" As the samples' levels followed the outcome, all values below {self.floor_:.3g}, which fainter "
                "samples could not show, were raised to it."
            )
        return text


def _compute_censored_fill_values(logs: Array) -> Array:
    """Return each feature's minimum, lowered to the limit of detection if the feature is often missing.

    A sporadic missing value in a bright feature is not censored, and must not become an outlier.
    """
    minima = np.nanmin(logs, axis=0)
    detection_limit = np.median(np.nanquantile(logs, _DETECTION_LIMIT_QUANTILE, axis=1))
    is_often_missing = np.isnan(logs).sum(axis=0) >= compute_min_sample_count(_MIN_CENSORED_FRACTION, len(logs))
    return np.where(is_often_missing, np.minimum(minima, detection_limit), minima)


def _find_common_floor(logs: Array, sample_info: SampleInfo) -> float:
    """Return the lowest quantile of `logs`, up to the median, above which detection is unrelated to the outcome."""
    floors = np.nanquantile(logs, np.linspace(0.05, 0.5, 10))
    for floor in floors:
        if sample_info.compute_p_value((logs > floor).sum(axis=1)) > _MIN_FLOOR_P_VALUE:
            return float(floor)
    return float(floors[-1])


def _is_log_scale(numbers: Array) -> bool:
    """Return whether intensities are logarithms: small, and either partly negative or not skewed to the right."""
    observed = numbers[np.isfinite(numbers) & (numbers != 0)]
    if not len(observed) or np.abs(observed).max() > _MAX_LOG_INTENSITY:
        return False
    lower, median, upper = np.quantile(observed, [0.05, 0.5, 0.95])
    return bool(observed.min() < 0 or upper - median <= _MAX_LOG_TAIL_RATIO * (median - lower))


def compute_censoring_correlation(logs: Array) -> float:
    """Return the rank correlation of the features' missing counts with their negated medians; 0 unless significant."""
    missing_counts = np.isnan(logs).sum(axis=0)
    is_observed = missing_counts < len(logs)
    if is_observed.sum() < 3 or not np.ptp(missing_counts[is_observed]):
        return 0.0
    feature_medians = compute_column_medians(logs[:, is_observed])
    if not np.ptp(feature_medians):
        return 0.0
    ranks = rank_rows(np.vstack([missing_counts[is_observed], -feature_medians]))
    ranks = ranks - ranks.mean(axis=1, keepdims=True)
    p_value = compute_correlation_p_value(ranks[0], ranks[1:], len(feature_medians) - 2)
    return float(np.corrcoef(ranks)[0, 1]) if p_value < _CENSORING_ALPHA else 0.0
