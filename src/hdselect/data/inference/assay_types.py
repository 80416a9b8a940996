"""Infer whether a table holds raw counts or intensities, which need a preparation before analysis."""

import numpy as np

from hdselect.arrays import Array
from hdselect.errors import InputError, format_option
from hdselect.preprocessing.counts import estimate_integer_fraction
from hdselect.preprocessing.intensities import compute_censoring_correlation

_MIN_COLUMN_COUNT = 30
"""Columns needed to infer an assay type. Heuristic: narrower tables are usually clinical."""
_WIDE_TABLE_COLUMN_COUNT = 200
"""Narrower tables must also be right-skewed to be inferred as counts. Heuristic."""
_MIN_INTEGER_FRACTION = 0.6
"""Fraction of integers in counts. Heuristic: below 1 because some quantifiers split ambiguous reads."""
_MAX_SIGNED_FRACTION = 0.05
"""Fraction of columns with negative values in counts. Heuristic: tolerates a few clinical columns."""
_MIN_MEAN_RATIO = 10
"""Ratio of the 99th to the 5th percentile of the column means in counts. Heuristic."""
_MAX_DOSAGE = 2
"""The largest value of a genotype or an indicator."""
_MIN_NON_DOSAGE_FRACTION = 0.25
"""Fraction of the columns of counts that exceed `_MAX_DOSAGE`. Heuristic: low, because many taxa are rare."""
_MAX_ITEM_SCORE = 20
"""The largest value expected of a questionnaire item. Heuristic."""
_MIN_HIGH_COUNT_COLUMNS = 5
"""Columns of counts that exceed `_MAX_ITEM_SCORE`. Heuristic: a questionnaire may also hold an age and a few totals."""
_MIN_DISPERSION_INDEX = 0.5
"""Ratio of variance to mean in a column of counts. Heuristic: Poisson's ratio of 1, less sampling error."""
_MIN_DISPERSED_FRACTION = 0.8
"""Fraction of the columns of counts that reach `_MIN_DISPERSION_INDEX`. Heuristic."""
_MIN_SKEWED_MAXIMUM = 5
"""A right-skewed column's maximum exceeds this. Heuristic: a shorter range says little about shape."""
_MIN_SKEWED_MAXIMUM_RATIO = 3
"""A right-skewed column's maximum exceeds this multiple of its median. Heuristic."""
_MIN_SKEWED_FRACTION = 0.2
"""Fraction of right-skewed columns in a narrow table of counts. Heuristic."""
_MIN_OVERDISPERSED_FRACTION = 0.85
"""Fraction of its columns whose variance exceeds their mean, unless most are right-skewed. Heuristic."""
_ROW_TOTAL_TOLERANCE = 1e-3
"""Relative range of the row totals below which data are compositional. Heuristic: allows for rounding."""
_MIN_DETECTED_INTENSITY = 10
"""Zeros are non-detections if the first percentile of the other values reaches this. Heuristic."""
_MIN_MISSING_FRACTION = 0.05
"""Fraction of missing values needed to infer a detection limit. Heuristic."""
_MIN_CENSORING_CORRELATION = 0.4
"""Association between missingness and low intensity needed to infer a detection limit. Heuristic."""


def infer_assay_type(sample: Array, n_columns: int) -> str | None:
    """Return "intensities", "counts" or None for `sample`, a subset of a table with `n_columns` columns."""
    if n_columns < _MIN_COLUMN_COUNT or np.isnan(sample).all():
        return None
    if _has_detection_limit(sample):
        return "intensities"
    return "counts" if _is_count_matrix(sample, n_columns) else None


def _is_count_matrix(sample: Array, n_columns: int) -> bool:
    """Return whether `sample` holds integers with widely varying column means and about Poisson or higher variance."""
    is_signed = (sample < 0).any(axis=0)
    if is_signed.mean() > _MAX_SIGNED_FRACTION:
        return False
    sample = sample[:, ~is_signed] if is_signed.any() else sample
    if not (sample > 0).any() or estimate_integer_fraction(sample) < _MIN_INTEGER_FRACTION:
        return False
    sample = np.nan_to_num(sample)
    sample = sample[:, sample.any(axis=0)]
    means = sample.mean(axis=0)
    maxima = sample.max(axis=0)
    low, high = np.quantile(means, [0.05, 0.99])
    return bool(
        high >= _MIN_MEAN_RATIO * low
        and np.mean(maxima > _MAX_DOSAGE) >= _MIN_NON_DOSAGE_FRACTION
        and np.sum(maxima > _MAX_ITEM_SCORE) >= _MIN_HIGH_COUNT_COLUMNS
        and np.mean(sample.var(axis=0, ddof=1) >= _MIN_DISPERSION_INDEX * means) >= _MIN_DISPERSED_FRACTION
        # Skewness excludes rounded measurements, and overdispersion excludes a mixture of scores and counts.
        and (n_columns >= _WIDE_TABLE_COLUMN_COUNT or _is_right_skewed(sample, maxima))
    )


def _is_right_skewed(sample: Array, maxima: Array) -> bool:
    """Return whether many columns start near 0 and have a median far below their maximum."""
    starts_near_zero = sample.min(axis=0) <= 1
    has_long_tail = (maxima > _MIN_SKEWED_MAXIMUM) & (np.median(sample, axis=0) < maxima / _MIN_SKEWED_MAXIMUM_RATIO)
    is_overdispersed = np.mean(sample.var(axis=0) > sample.mean(axis=0)) >= _MIN_OVERDISPERSED_FRACTION
    return bool(np.mean(starts_near_zero & has_long_tail) >= (_MIN_SKEWED_FRACTION if is_overdispersed else 0.5))


def mask_undetected_zeros(sample: Array) -> Array:
    """Return `sample` with NaN for zeros, if they are separated from all other values."""
    if not (sample == 0).any():
        return sample
    totals = np.nansum(sample, axis=1)
    if np.ptp(totals) < _ROW_TOTAL_TOLERANCE * totals.max():  # Compositional data, such as counts per million.
        return sample
    nonzero = sample[np.isfinite(sample) & (sample != 0)]
    is_separated = len(nonzero) and np.quantile(nonzero, 0.01) >= _MIN_DETECTED_INTENSITY
    return np.where(sample == 0, np.nan, sample) if is_separated else sample


def _has_detection_limit(sample: Array) -> bool:
    """Return whether missing values are frequent and concentrated in low-intensity columns."""
    sample = mask_undetected_zeros(sample)
    if not np.isnan(sample).any():
        return False
    sample = sample[:, ~np.isnan(sample).all(axis=0)]
    is_missing = np.isnan(sample)
    return bool(
        is_missing.size > 0
        and is_missing.mean() >= _MIN_MISSING_FRACTION
        and compute_censoring_correlation(sample) >= _MIN_CENSORING_CORRELATION
    )


def build_preparation_error(source: str, assay_type: str, table_name: str) -> InputError:
    """Return the error for a raw table without a preparation. `table_name` is "" if there is only one table."""

    def format_choice(preparation_name: str) -> str:
        return format_option("prepare", f"{table_name}={preparation_name}" if table_name else preparation_name)

    none_hint = f"or {format_choice('none')} to analyse the values as they stand"
    if assay_type == "intensities":
        return InputError(
            f"{source} looks like intensities whose missing values or zeros lie below a limit of detection. Treating "
            "those as typical values would hide what is present in some samples only. "
            f"Give {format_choice(assay_type)}, {none_hint}."
        )
    feature_types = {"counts": "genes", "microbiome": "taxa"}
    suggestions = ", ".join(
        f"{format_choice(kind)} for {feature_types[kind]}" for kind in sorted(feature_types, key=assay_type.__ne__)
    )
    return InputError(
        f"{source} looks like raw counts, in which sequencing depth can pass for a difference between samples. "
        f"Give {suggestions}, {format_choice('log2')} for rounded values that are normalised already, {none_hint}."
    )
