"""Detect technical confounding, meaning sample-level properties associated with the outcome, and outlying samples."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from hdselect.arrays import Array
from hdselect.errors import format_option
from hdselect.io.messages import DataMessage, format_count, format_list
from hdselect.preprocessing import Intensities, Preparation, Spectra
from hdselect.preprocessing.base import compute_column_medians
from hdselect.preprocessing.depth import has_sequencing_depth
from hdselect.preprocessing.sample_info import SampleInfo
from hdselect.stats.baselines import center_within_blocks
from hdselect.stats.clusters import are_matched_sets
from hdselect.stats.residualization import Residualizer

MIN_COLUMN_COUNT = 20
"""Columns needed to estimate a sample-level property. Heuristic: with fewer, single features dominate it."""
CONFOUNDING_ALPHA = 0.01
"""Significance level of the confounding tests. Heuristic: trades false warnings against missed confounding."""

_MAX_SAMPLED_COLUMNS = 2000
"""Bounds the columns that the checks read. Heuristic: trades precision against run time."""
_MAX_SAMPLED_CELLS = 2**21
"""Lowers that bound for tables with many rows; 16 MiB of float64."""
_MAX_MEDIAN_ROWS = 200
"""Bounds the rows from which medians are estimated. Heuristic: trades precision against run time."""
_MIN_LEVEL_VARIANCE = 0.02
"""Variance of the row means of z-scores at which features count as sharing a level. Heuristic."""
_MIN_LEVEL_VARIANCE_RATIO = 4
"""That variance relative to 1 / n_features, its expectation for independent features. Heuristic."""
_MIN_OUTLIER_Z_SCORE = 5
"""Robust z-score of the log distance above which a sample is outlying. Heuristic."""
_MIN_OUTLIER_DISTANCE_RATIO = 3
"""Ratio to the median squared distance that an outlying sample must also exceed. Heuristic."""
_SD_PER_MAD = 1.4826
"""Ratio of the standard deviation to the median absolute deviation of a normal distribution."""


class ConfoundingTest(NamedTuple):
    """A test of association between a sample-level property and the outcome."""

    property_name: str
    p_value: float
    correction: str = ""
    """A sentence on how the preparation corrects for the property; "" if it does not."""
    source: str = ""
    """The name of the feature table, if there are several."""

    @property
    def description(self) -> str:
        return f"{self.property_name} in {self.source}" if self.source else self.property_name

    def build_notes(self, outcome_name: str) -> list[DataMessage]:
        """Return a note if the association is significant. It is a warning unless there is a correction."""
        if self.p_value > CONFOUNDING_ALPHA:
            return []
        p_value = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.3f}"
        advice = "If that is technical, variables can be selected for it alone; see how the samples were handled."
        text = f"{self.description} follows {outcome_name} ({p_value}). {self.correction or advice}"
        return [DataMessage("technical", text, [self.property_name], warning=not self.correction)]


def sample_column_indices(n_columns: int, n_samples: int) -> Array:
    """Return evenly spaced indices into `n_columns` columns, bounded in number."""
    max_count = min(_MAX_SAMPLED_COLUMNS, max(_MAX_SAMPLED_CELLS // n_samples, 10 * MIN_COLUMN_COUNT))
    return np.linspace(0, n_columns - 1, min(n_columns, max_count)).astype(np.intp)


def compute_z_scores(values: Array, strata: Array | None = None) -> Array:
    """Return the non-constant columns of `values`, centred on their medians and scaled to unit variance.

    The levels of `strata` are removed first, unless they are so small that one sample would shift the others.
    """
    if strata is not None and not are_matched_sets(strata):
        values = center_within_blocks(values, strata, np.ones(len(values)))
    ranges = np.ptp(values, axis=0)
    if not ranges.all():
        values = values[:, ranges > 0]
        ranges = ranges[ranges > 0]
    z_scores = values - compute_column_medians(values[:: 1 + len(values) // _MAX_MEDIAN_ROWS])
    z_scores /= ranges  # Prevents overflow in the squares.
    z_scores /= np.sqrt(np.einsum("ij,ij->j", z_scores, z_scores) / len(z_scores) - z_scores.mean(axis=0) ** 2)
    return np.asarray(z_scores)


def check_sample_level(z_scores: Array, sample_info: SampleInfo) -> list[ConfoundingTest]:
    """Test the row means of `z_scores` against the outcome, if the features share a common level.

    Otherwise the mean is only one more predictor, and no test is returned.
    """
    levels = z_scores.mean(axis=1) if z_scores.shape[1] >= MIN_COLUMN_COUNT else np.zeros(len(z_scores))
    if levels.var() < max(_MIN_LEVEL_VARIANCE, _MIN_LEVEL_VARIANCE_RATIO / max(z_scores.shape[1], 1)):
        return []
    return [ConfoundingTest("The samples' overall level", sample_info.compute_p_value(levels))]


def detect_outlying_samples(
    z_scores: Array, sample_ids: pd.Index, source: str, strata: Array | None
) -> list[DataMessage]:
    """Return a note on the samples whose squared distance from the feature medians is outlying in their stratum."""
    if z_scores.shape[1] < MIN_COLUMN_COUNT:
        return []
    log_distances = np.log(np.maximum(np.einsum("ij,ij->i", z_scores, z_scores), 1e-12))
    is_stratified = strata is not None and not are_matched_sets(strata)
    labels = strata if is_stratified else np.zeros(len(z_scores))
    excess = log_distances - pd.Series(log_distances).groupby(labels).transform("median").to_numpy()
    is_outlier = excess > max(
        _MIN_OUTLIER_Z_SCORE * _SD_PER_MAD * np.median(np.abs(excess)), np.log(_MIN_OUTLIER_DISTANCE_RATIO)
    )
    outlier_ids = sample_ids[np.argsort(-excess)[: is_outlier.sum()]].tolist()
    if not outlier_ids:
        return []
    text = (
        f"Far from the rest{' of their stratum' if is_stratified else ''}, over the "
        f"variables{f' of {source}' if source else ''} as a whole: "
        f"{format_count(len(outlier_ids), 'sample')} ({format_list(outlier_ids)}). "
        f"Check for a failed run or a mix-up; {format_option('where')} can leave samples out."
    )
    return [DataMessage("far_samples", text, outlier_ids)]


class SampleScreen(NamedTuple):
    """The columns of one feature table on which `sample_checks` compares the samples."""

    source: str
    """The name of the feature table, if there are several."""
    prefix: str
    feature_names: pd.Index
    """Evenly spaced columns of X."""
    assay_type: str | None


def check_raw_values(
    raw_values: Array, preparation: Preparation | None, assay_type: str | None, sample_info: SampleInfo
) -> list[ConfoundingTest]:
    """Test depth, missingness and level against the outcome.

    `raw_values` holds one table's values before preparation and imputation, of shape (n_samples, n_features).
    `preparation` must be fitted.
    """
    if raw_values.shape[1] < MIN_COLUMN_COUNT:
        return []
    tests = []
    is_missing = np.isnan(raw_values)
    is_count_data = assay_type in ("counts", "microbiome") if preparation is None else preparation.takes_counts
    if is_count_data and has_sequencing_depth(raw_values):
        has_common_depth = getattr(preparation, "common_depth_", None)
        correction = (
            "All samples were brought to a common depth, so that it cannot pass for an effect."
            if has_common_depth
            else ""
        )
        depths = raw_values.sum(axis=1, where=~is_missing if is_missing.any() else True)
        tests.append(ConfoundingTest("Sequencing depth", sample_info.compute_p_value(depths), correction))
    is_undetected = is_missing | (raw_values == 0) if isinstance(preparation, Intensities) else is_missing
    if is_undetected.any():
        p_value = sample_info.compute_p_value(is_undetected.mean(axis=1))
        tests.append(ConfoundingTest("The share of missing values", p_value))
    if isinstance(preparation, Intensities) and preparation.levels_.any():
        correction = "It was normalised away" + (
            "." if preparation.floor_ is None else ", and faint values were levelled."
        )
        p_value = sample_info.compute_p_value(preparation.levels_)
        tests.append(ConfoundingTest("The samples' level before normalising", p_value, correction))
    if isinstance(preparation, Spectra):
        correction = "" if preparation.steps_.startswith(("none", "smooth")) else "The preparation removes it."
        p_value = sample_info.compute_p_value(np.nanmean(raw_values, axis=1))
        tests.append(ConfoundingTest("The spectra's overall level", p_value, correction))
    return tests


def compute_indicator_p_value(columns: Array, indicators: Array, adjusters: Array, blocks: Array | None) -> float:
    """Return the smallest Bonferroni-corrected p-value of the F tests of `indicators`, beside `adjusters` and `blocks`.

    All arrays have shape (n_columns, n_rows).
    """
    n_rows = indicators.shape[1]
    reduced = Residualizer(adjusters, n_rows, blocks=blocks)
    full = Residualizer(np.vstack([adjusters, indicators]), n_rows, blocks=blocks)
    tested_dof = reduced.degrees_of_freedom - full.degrees_of_freedom
    if min(tested_dof, full.degrees_of_freedom, len(columns)) < 1:
        return 1.0
    reduced_errors, full_errors = ((fit.compute_residuals(columns) ** 2).sum(axis=1) for fit in (reduced, full))
    error_variances = np.maximum(full_errors / full.degrees_of_freedom, 1e-12)
    largest_statistic = ((reduced_errors - full_errors) / tested_dof / error_variances).max(initial=0)
    return float(len(columns) * fdtrc(tested_dof, full.degrees_of_freedom, largest_statistic))
