"""Detect distribution shift, by comparing new values with the ranges of training."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.data.checks.sentinel_values import MISSING_CODES
from hdselect.errors import InputError, format_option
from hdselect.io import cells
from hdselect.io.messages import DataMessage, format_count, format_list

_MIN_SCALE_CHECK_SAMPLES = 3
"""Values needed to test one feature for a change of scale. Heuristic: fewer could be outliers."""
_MIN_SHIFT_CHECK_SAMPLES = 8
"""Values needed to test for a smaller shift or a reduced range. Heuristic."""
_MIN_COMPRESSION_FACTOR = 10
"""Low values whose range is this much below training's interquartile range may have been logged. Heuristic."""
_MIN_SHIFTED_FRACTION = 0.9
"""Fraction of the values outside training's range from which a feature counts as shifted. Heuristic."""
_MAX_CODE_LEVELS = 5
"""An integer feature that spans at most this many values is treated as coded. Heuristic."""


class FeatureRange(NamedTuple):
    """The extremes and quartiles of one feature in training."""

    minimum: float
    lower_quartile: float
    upper_quartile: float
    maximum: float
    is_integer_coded: bool
    """Whether the values were a few adjacent integers."""

    def compute_excess(self, values: Array) -> Array:
        """Return the distance of each value outside the range, in units of the range's width; negative inside it."""
        distance = np.maximum(self.minimum - values, values - self.maximum)
        return np.asarray(distance / (self.maximum - self.minimum or np.inf))

    def has_scale_shift(self, values: Array) -> bool:
        """Return whether the distribution of `values` indicates other units, codes or transforms than in training."""
        values = values[~np.isnan(values)]
        if len(values) < _MIN_SCALE_CHECK_SAMPLES:
            return False
        excess = self.compute_excess(values)
        if self.is_integer_coded:
            # A recoding such as 0/1 to 1/2 adds a code at one extreme and removes one at the other. On a longer
            # scale, a single new value may be a rare level that training lacked.
            min_count = max(len(values) / 5, min(self.maximum - self.minimum, 2))
            for is_new, opposite_extreme in (
                (values > self.maximum, self.minimum),
                (values < self.minimum, self.maximum),
            ):
                if (is_new & (excess > 0)).sum() >= min_count and opposite_extreme not in values:
                    return True
        if len(values) >= _MIN_SHIFT_CHECK_SAMPLES:
            interquartile_range = self.upper_quartile - self.lower_quartile
            max_range = interquartile_range / _MIN_COMPRESSION_FACTOR
            is_compressed = values.max() < self.lower_quartile and 0 < np.ptp(values) < max_range
            if is_compressed or (excess > 0).mean() >= _MIN_SHIFTED_FRACTION:
                return True
        return bool((excess > 1).mean() > 0.5)

    def __str__(self) -> str:
        return f"{self.minimum:.4g} to {self.maximum:.4g}"


def compute_ranges(values: Array, quantiles: Array | None = None) -> list[FeatureRange]:
    """Return the range of each column of `values`.

    `quantiles`, of shape (4, n_features), are the extremes and quartiles, if they are already known.
    """
    quantiles = np.quantile(values, [0, 0.25, 0.75, 1], axis=0) if quantiles is None else quantiles
    return list(map(FeatureRange, *quantiles.tolist(), detect_integer_codes(values).tolist(), strict=True))


def detect_integer_codes(values: Array) -> Array:
    """Return a mask of the columns of `values` that hold a few adjacent integers, apart from NaN."""
    spans = np.fmax.reduce(values) - np.fmin.reduce(values)
    return np.asarray((spans < _MAX_CODE_LEVELS) & ~(np.floor(values) < values).any(axis=0))


def check_ranges(
    ranges: Mapping[str, FeatureRange],
    values: Mapping[str, Array],
    source: str,
    index: pd.Index,
    extrapolate: bool,
    notes: list[DataMessage],
    scalable_features: Collection[str] = (),
    is_standardized: bool = False,
    unstandardized_values: Mapping[str, Array] | None = None,
) -> None:
    """Raise `InputError` for a scale shift or a sentinel value, unless `extrapolate`; warn of outlying samples.

    `scalable_features` are those that `harmonize` standardises. If `is_standardized`, it has set their scale.
    `unstandardized_values` are those before any standardisation, which alters a sentinel value.
    """
    unstandardized_values = unstandardized_values or {}
    outlier_masks = {name: ranges[name].compute_excess(column) > 1 for name, column in values.items()}
    outlier_features = [name for name in values if outlier_masks[name].any()]
    rescaled = [name for name, column in values.items() if ranges[name].has_scale_shift(column)]
    if len(index) < _MIN_SCALE_CHECK_SAMPLES and len(outlier_features) > len(values) / 2:
        rescaled = outlier_features
    if is_standardized:
        rescaled = [name for name in rescaled if name not in scalable_features]
    override_hint = f"to predict regardless, give {format_option('extrapolate', True)}."
    for name in [] if extrapolate else outlier_features:
        outlier_values = np.unique(unstandardized_values.get(name, values[name])[outlier_masks[name]])
        if len(outlier_values) == 1 and outlier_values[0] in MISSING_CODES:
            code = cells.format_cell(outlier_values[0])
            raise InputError(
                f"{name} holds {code} in {source}, but ran from {ranges[name]} in training. If that means "
                f'"missing", give {format_option("na", f"{name}={code}")}; {override_hint}'
            )
    if rescaled and not extrapolate:
        name = rescaled[0]
        others_text = f" So is {format_list(rescaled[1:])}." if rescaled[1:] else ""
        remedy = "Give"
        if name in scalable_features:
            remedy = (
                f"If these samples are a cohort like that of training, {format_option('harmonize', True)} standardises "
                "each variable to the training scale. Otherwise give"
            )
        qualification = "standardised by the saved moments, " if name in unstandardized_values else ""
        raise InputError(
            f"{name} is on another scale in {source}: {qualification}it runs from {np.nanmin(values[name]):.4g} to "
            f"{np.nanmax(values[name]):.4g}, but from {ranges[name]} in training.{others_text} {remedy} the same "
            f"units, codes and transform as in training; {override_hint}"
        )
    if outlier_features:
        sample_ids = index[np.any(list(outlier_masks.values()), axis=0)].tolist()
        text = (
            f"Far outside the range of training, in {format_list(outlier_features)}, and so not to be trusted: "
            f"{format_count(len(sample_ids), 'sample')} ({format_list(sample_ids)})."
        )
        notes.append(DataMessage("outside_training_range", text, sample_ids, warning=True))
