"""The mask of missing cells, and the medians and levels that replace them."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from hdselect.arrays import Array
from hdselect.core.chunking import iter_column_blocks
from hdselect.data.encoding import Encoding, get_source_columns
from hdselect.data.frames import assign_cells, is_sparse
from hdselect.io.feature_metadata import MISSING_GENOTYPE
from hdselect.io.messages import DataMessage, format_count, format_list


@dataclass(frozen=True)
class MissingMask:
    """A sparse mask of the missing cells. A missing category is masked in each of its indicator columns."""

    feature_names: list[str]
    is_missing: sparse.csc_array

    @classmethod
    def from_frames(cls, frames: Iterable[pd.DataFrame]) -> MissingMask | None:
        """Return the mask of NaN and, in int8 columns, of `MISSING_GENOTYPE`; None if there is neither."""
        masks = []
        for frame in frames:
            if not frame.shape[1] or is_sparse(frame):
                continue
            for columns, block in iter_column_blocks(frame.to_numpy(), np.arange(frame.shape[1])):
                is_missing = block == MISSING_GENOTYPE if block.dtype == np.int8 else np.isnan(block)
                is_incomplete = is_missing.any(axis=0)
                if is_incomplete.any():
                    names = frame.columns[columns[is_incomplete]].tolist()
                    masks.append(cls(names, _convert_to_sparse(is_missing[:, is_incomplete])))
        return concatenate_missing_masks(masks)

    def take(self, rows: Array) -> Self:
        return replace(self, is_missing=self.is_missing[rows])

    def drop_columns(self, names: Collection[str]) -> MissingMask:
        is_kept = ~self._name_index.isin(names)
        return MissingMask(self._name_index[is_kept].tolist(), self.is_missing[:, is_kept])

    @cached_property
    def _name_index(self) -> pd.Index:
        return pd.Index(self.feature_names)

    def select_columns(self, names: pd.Index) -> tuple[Array, sparse.csc_array]:
        """Return the indices of those of `names` that are masked, and their columns of the mask."""
        mask_indices = self._name_index.get_indexer(names)
        indices = np.flatnonzero(mask_indices >= 0)
        return indices, self.is_missing[:, mask_indices[indices]]

    def select_inputs(self, names: Iterable[str], encoding: Encoding) -> MissingMask:
        """Return the mask of the incomplete input columns behind the features `names`, with one per category."""
        input_names = get_source_columns(names, encoding)
        features = [encoding[name].get_feature_names(name)[0] if name in encoding else name for name in input_names]
        indices, is_missing = self.select_columns(pd.Index(features))
        is_incomplete = is_missing.sum(axis=0) > 0
        return MissingMask([input_names[index] for index in indices[is_incomplete]], is_missing[:, is_incomplete])

    def reduce_observed(self, frame: pd.DataFrame, reduce: Callable[[Array, Array], Array]) -> dict[str, float]:
        """Return `reduce(values, is_observed)` for each masked column of `frame`, by name."""
        indices, is_missing = self.select_columns(frame.columns)
        if not len(indices):
            return {}
        names = frame.columns[indices]
        if is_sparse(frame):
            return dict(zip(names, reduce(frame[names].to_numpy(), ~is_missing.toarray()).tolist(), strict=True))
        results: list[float] = []
        for columns, block in iter_column_blocks(frame.to_numpy(), indices):
            is_observed = ~is_missing[:, len(results) : len(results) + len(columns)].toarray()
            results += reduce(block, is_observed).tolist()
        return dict(zip(names.tolist(), results, strict=True))

    def fill_frame(self, frame: pd.DataFrame, fill_values: Mapping[str, float], in_place: bool) -> pd.DataFrame:
        """Return `frame` with each masked cell set to the entry of `fill_values` for its column."""
        indices, is_missing = self.select_columns(frame.columns)
        if not is_missing.nnz:
            return frame
        column_values = np.array([fill_values[name] for name in frame.columns[indices].tolist()])
        rows, columns = is_missing.tocoo().coords
        return assign_cells(frame, (rows, indices[columns]), column_values[columns], in_place)


def _convert_to_sparse(mask: Array) -> sparse.csc_array:
    """Return `sparse.csc_array(mask)`, several times faster."""
    columns, rows = np.divmod(np.flatnonzero(mask.T).astype(np.int32), len(mask))
    return sparse.csc_array((np.ones(len(rows), dtype=bool), (rows, columns)), shape=mask.shape)


def concatenate_missing_masks(masks: Iterable[MissingMask | None]) -> MissingMask | None:
    """Return the column-wise concatenation of `masks`, or None if all are None."""
    present = [mask for mask in masks if mask]
    if not present:
        return None
    feature_names = [name for mask in present for name in mask.feature_names]
    return MissingMask(feature_names, sparse.hstack([mask.is_missing for mask in present], "csc"))


def build_imputation_notes(mask: MissingMask | None, names: pd.Index, encoding: Encoding) -> list[DataMessage]:
    """Return the note on the imputed values in the training features `names`; an empty list if there are none."""
    inputs = mask and mask.select_inputs(names.tolist(), encoding)
    if not inputs or not inputs.feature_names:
        return []
    counts = zip(inputs.feature_names, inputs.is_missing.sum(axis=0).tolist(), strict=True)
    remark = "" if encoding.keys().isdisjoint(inputs.feature_names) else " (for categories, the commonest value)"
    text = (
        f"Filled {format_count(inputs.is_missing.nnz, 'missing value')} in "
        f"{format_count(len(inputs.feature_names), 'predictor')} with the median{remark}: "
        f"{format_list(inputs.feature_names)}."
    )
    return [DataMessage("filled", text, [{"variable": name, "n_filled": count} for name, count in counts])]


def compute_observed_medians(values: Array, is_observed: Array) -> Array:
    """Return the median of the observed `values` in each column, or 0. For int8 it is the lower median."""
    if values.dtype != np.int8:
        from hdselect.preprocessing.base import compute_column_medians  # Prediction must not import scikit-learn.

        return np.nan_to_num(compute_column_medians(np.where(is_observed, values, np.nan)))
    # Genotypes have three values, so counting is faster than sorting.
    observed_values = values * is_observed
    observed_counts = is_observed.sum(axis=0, dtype=np.int32)
    minimum = min(int(observed_values.min()), 0)
    medians = np.full(values.shape[1], minimum)
    for threshold in range(minimum, observed_values.max()):
        medians += 2 * ((values <= threshold) & is_observed).sum(axis=0, dtype=np.int32) < observed_counts
    return medians


def compute_observed_means(values: Array, is_observed: Array) -> Array:
    """Return the mean of the observed `values` in each column, or 0."""
    return np.asarray(values.sum(axis=0, where=is_observed, dtype=np.float64) / np.maximum(is_observed.sum(axis=0), 1))
