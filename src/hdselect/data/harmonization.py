"""Standardise each feature within a cohort or stratum to the training scale. No outcome is read."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.core.chunking import allocate_like, iter_column_blocks
from hdselect.data.checks.distribution_shift import detect_integer_codes
from hdselect.data.imputation import MissingMask
from hdselect.stats.outliers import detect_gross_outliers

MIN_COHORT_SIZE = 10
"""Samples needed to estimate a cohort's moments. docs/evidence/new-cohort.md gives the loss by cohort size."""
_RESTORED_DIGITS = 14
"""Significant digits of a restored column, which remove the rounding error of the round trip."""


@dataclass(frozen=True)
class Harmonization:
    """The training moments of the features that can be standardised, and the rule for each stratum of a batch.

    Moments have shape (2, n_features): the means, then the standard deviations.
    """

    feature_names: list[str]
    moments: Array
    """The training scale: the overall mean, and the standard deviation pooled within strata."""
    stratum_moments: dict[str, Array] = field(default_factory=dict)
    """The moments of each stratum that was standardised in training, by label. They serve its new samples too."""
    estimates_moments: bool = False
    """Whether any other stratum is standardised by the moments of its own samples."""

    @classmethod
    def fit(
        cls, frames: Sequence[pd.DataFrame], mask: MissingMask | None, strata: Array, excluded: Collection[str]
    ) -> Self:
        """Estimate the moments of the columns of `frames`, apart from `excluded`, integer codes and constants."""
        rows_by_label = _group_rows(strata)
        feature_names: list[str] = []
        moments = [np.empty((len(rows_by_label), 2, 0))]
        counts = [np.empty((len(rows_by_label), 0))]
        for frame in frames:
            indices = np.flatnonzero(~frame.columns.isin(excluded))
            for columns, values in iter_observed_blocks(frame, indices, mask):
                is_measurement = ~detect_integer_codes(values)
                values = values[:, is_measurement]
                feature_names += frame.columns[columns[is_measurement]].tolist()
                moments.append(np.array([compute_moments(values[rows]) for rows in rows_by_label.values()]))
                counts.append(np.array([np.isfinite(values[rows]).sum(axis=0) for rows in rows_by_label.values()]))
        stratum_moments = np.concatenate(moments, axis=2)
        pooled = _pool_moments(stratum_moments, np.concatenate(counts, axis=1))
        fitted = cls(feature_names, pooled, dict(zip(rows_by_label, stratum_moments, strict=True)), True)
        return fitted.select_features(pd.Index(feature_names)[pooled[1] > 0])

    @cached_property
    def _name_index(self) -> pd.Index:
        return pd.Index(self.feature_names, dtype=object)

    @property
    def is_active(self) -> bool:
        """Whether a batch is standardised at all."""
        return self.estimates_moments or bool(self.stratum_moments)

    def select_features(self, names: Collection[str]) -> Self:
        """Return a copy with only the features among `names`."""
        is_kept = self._name_index.isin(names)
        return replace(
            self,
            feature_names=self._name_index[is_kept].tolist(),
            moments=self.moments[:, is_kept],
            stratum_moments={label: moments[:, is_kept] for label, moments in self.stratum_moments.items()},
        )

    def transform_frame(self, frame: pd.DataFrame, mask: MissingMask | None, strata: Array) -> pd.DataFrame:
        """Return `frame` on the training scale. A feature that is constant in a stratum is only centred."""
        return self._map_frame(frame, mask, strata, is_inverse=False)

    def inverse_transform_frame(self, frame: pd.DataFrame, strata: Array) -> pd.DataFrame:
        """Return the training rows `frame` on the scales of their own strata."""
        return self._map_frame(frame, None, strata, is_inverse=True)

    def _map_frame(
        self, frame: pd.DataFrame, mask: MissingMask | None, strata: Array, is_inverse: bool
    ) -> pd.DataFrame:
        feature_indices = self._name_index.get_indexer(frame.columns)
        if not (feature_indices >= 0).any():
            return frame
        matrix = frame.to_numpy()
        result = allocate_like(matrix, matrix.shape, np.float64)
        result[:] = matrix
        rows_by_label = _group_rows(strata)
        for columns, values in iter_observed_blocks(frame, np.flatnonzero(feature_indices >= 0), mask):
            features = feature_indices[columns]
            target_means, target_stds = self.moments[:, features]
            for label, rows in rows_by_label.items():
                if label in self.stratum_moments:
                    means, stds = self.stratum_moments[label][:, features]
                else:
                    means, stds = compute_moments(values[rows])
                means = np.where(np.isnan(means), target_means, means)
                ratios = target_stds / np.where(stds > 0, stds, target_stds)
                if is_inverse:
                    values[rows] = _round_columns((values[rows] - target_means) / ratios + means)
                else:
                    values[rows] = (values[rows] - means) * ratios + target_means
            result[:, columns] = values
        return pd.DataFrame(result, frame.index, frame.columns, copy=False)


def compute_moments(values: Array) -> Array:
    """Return the mean and standard deviation of each column of `values`, without NaN and gross outliers.

    One mistyped value would otherwise compress all others. A column without a value has the mean NaN, and a column
    without two distinct values has the standard deviation 0.
    """
    is_used = ~np.isnan(values)
    filled = np.where(is_used, values, _compute_masked_means(values, is_used))
    is_used &= ~detect_gross_outliers(np.nan_to_num(filled.T)).T
    means = _compute_masked_means(values, is_used)
    variances = np.square(values - means).sum(axis=0, where=is_used) / np.maximum(is_used.sum(axis=0) - 1, 1)
    is_variable = values.max(axis=0, where=is_used, initial=-np.inf) > values.min(axis=0, where=is_used, initial=np.inf)
    return np.array([means, np.where(is_variable, np.sqrt(variances), 0)])


def iter_observed_blocks(
    frame: pd.DataFrame, indices: Array, mask: MissingMask | None
) -> Iterator[tuple[Array, Array]]:
    """Yield blocks of the column `indices` of `frame`, and float64 copies of their values with NaN under `mask`."""
    for columns, block in iter_column_blocks(frame.to_numpy(), indices):
        values = np.array(block, dtype=np.float64, order="F")
        if mask is not None:
            masked_indices, is_missing = mask.select_columns(frame.columns[columns])
            rows, mask_columns = is_missing.tocoo().coords
            values[rows, masked_indices[mask_columns]] = np.nan
        yield columns, values


def _compute_masked_means(values: Array, is_used: Array) -> Array:
    counts = is_used.sum(axis=0)
    return np.asarray(values.sum(axis=0, where=is_used) / np.where(counts, counts, np.nan))


def _pool_moments(stratum_moments: Array, counts: Array) -> Array:
    """Pool `stratum_moments`, of shape (n_strata, 2, n_features), which rest on `counts` values each."""
    means, stds = np.nan_to_num(stratum_moments).swapaxes(0, 1)
    degrees_of_freedom = np.maximum(counts - 1, 0)
    pooled_means = (counts * means).sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
    pooled_variances = (degrees_of_freedom * stds**2).sum(axis=0) / np.maximum(degrees_of_freedom.sum(axis=0), 1)
    return np.array([pooled_means, np.sqrt(pooled_variances)])


def _group_rows(strata: Array) -> dict[str, Array]:
    codes, labels = pd.factorize(strata)
    return {label: np.flatnonzero(codes == code) for code, label in enumerate(labels.tolist())}


def _round_columns(values: Array) -> Array:
    """Round each column to `_RESTORED_DIGITS` digits of its largest value, so that zeros and integers are exact."""
    magnitudes = np.abs(values).max(axis=0, initial=np.finfo(np.float32).tiny)
    factors = 10.0 ** (_RESTORED_DIGITS - np.ceil(np.log10(magnitudes)))
    return np.asarray(np.rint(values * factors) / factors)
