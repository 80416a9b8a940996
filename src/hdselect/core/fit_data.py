"""The validated data of one fit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hdselect.arrays import Array
from hdselect.core.design import INDEPENDENT_SAMPLES, StudyDesign, resolve_design
from hdselect.core.inputs import encode_groups
from hdselect.core.matrices import average_rows, replace_columns
from hdselect.core.outcomes import Outcome
from hdselect.stats.clusters import build_averaging_matrix, compute_cluster_medians
from hdselect.stats.outliers import NO_LIMITS, ColumnLimits, compute_inlier_range, detect_gross_outliers
from hdselect.stats.permutations import BlockPermuter

# The largest X, in bytes, that is copied to column-major order. It trades memory for speed; a heuristic.
_MAX_COPY_BYTES = 2**27
# Values per block of columns: 1 MiB of float64, so that a block stays in the processor's cache.
_BLOCK_VALUES = 2**17
# Columns per block at least, which bounds the per-block overhead for tall X; a heuristic.
_MIN_BLOCK_WIDTH = 16
# The values from which replicates are recognised, in evenly spaced columns. It trades power for time; a heuristic.
_MAX_DESIGN_VALUES = 2**14


@dataclass(frozen=True)
class FitData:
    """X as the user passed it (any precision; dense, memory-mapped or CSC), with its outcome and design.

    `covariate_indices` are column indices. A method fits `units`, in which replicates are averaged.
    """

    X: Any
    outcome: Outcome
    covariate_indices: Array
    design: StudyDesign = INDEPENDENT_SAMPLES
    indicator_indices: tuple[Array, ...] = ()
    """Per categorical variable, the indices of its 0/1 columns."""
    limits: ColumnLimits = NO_LIMITS
    """The limits that `get_columns` applies; `X` itself is never changed. Only `winsorized` sets them."""

    def with_design(self, groups: Any, strata: Any) -> FitData:
        """Return the data with the design that the row labels `groups` and `strata` imply. Either may be None."""
        n_rows = self.X.shape[0]
        design = resolve_design(
            self.outcome,
            encode_groups(groups, n_rows),
            encode_groups(strata, n_rows, "strata"),
            self._read_feature_subset,
        )
        return replace(self, outcome=replace(self.outcome, blocks=design.blocks), design=design)

    def _read_feature_subset(self) -> Array:
        """Return evenly spaced candidates, of shape (n_columns, n_rows), as ranks so that no outlier dominates."""
        n_columns = max(_MIN_BLOCK_WIDTH, _MAX_DESIGN_VALUES // self.X.shape[0])
        step = -(-len(self.candidate_indices) // n_columns)
        return np.asarray(pd.DataFrame(self.get_columns(self.candidate_indices[::step])).rank().to_numpy().T)

    @property
    def units(self) -> FitData:
        """The data with one row per experimental unit: the weighted mean of its replicates, with their mean weight."""
        # Caching `self` would be a reference cycle, which keeps X in memory until a garbage collection.
        return self if self.design.unit_ids is None else self._averaged_units

    @cached_property
    def _averaged_units(self) -> FitData:
        design = self.design
        assert design.unit_ids is not None
        weights = self.outcome.weights
        unit_weights = np.bincount(design.unit_ids, weights) / np.maximum(np.bincount(design.unit_ids, weights > 0), 1)
        outcome = replace(self.outcome.take(design.unit_rows), weights=unit_weights)
        X = average_rows(self.X, self._averaging_matrix)
        return replace(self, X=X, outcome=outcome, design=design.collapse_replicates())

    @cached_property
    def _averaging_matrix(self) -> sparse.csr_array:
        unit_ids = self.design.unit_ids
        assert unit_ids is not None
        weights = self.outcome.weights
        has_weight = np.bincount(unit_ids, weights)[unit_ids] > 0
        return build_averaging_matrix(unit_ids, np.where(has_weight, weights, 1))

    @cached_property
    def replicate_outlier_cells(self) -> Array:
        """The row and the column of each gross outlier that another replicate of its unit contradicts."""
        unit_ids = self.design.unit_ids
        if unit_ids is None:
            return np.empty((0, 2), dtype=np.intp)
        cells = self.find_clipped_cells(self.winsorized.limits)
        cell_units = unit_ids[cells[:, 0]]
        keys = cells[:, 1] * len(unit_ids) + cell_units
        _, key_indices, outlier_counts = np.unique(keys, return_inverse=True, return_counts=True)
        return cells[outlier_counts[key_indices] < np.bincount(unit_ids[self.row_indices])[cell_units]]

    @property
    def robust_units(self) -> FitData:
        """`units`, with `replicate_outlier_cells` winsorised before averaging, which could disguise them."""
        return self._winsorized_units if len(self.replicate_outlier_cells) else self.units

    @cached_property
    def _winsorized_units(self) -> FitData:
        rows, columns = self.replicate_outlier_cells.T
        indices, positions = np.unique(columns, return_inverse=True)
        values = self.get_columns(indices)
        values[rows, positions] = self.winsorized.get_columns(indices)[rows, positions]
        return replace(self.units, X=replace_columns(self.units.X, indices, self._averaging_matrix @ values))

    def create_permuter(self, rng: np.random.Generator) -> BlockPermuter:
        """Return the permutations of `row_indices` that the design allows."""
        return self.design.create_permuter(self.row_indices, rng)

    @cached_property
    def candidate_indices(self) -> Array:
        """The indices of the columns that can be selected: all but the covariates."""
        return np.delete(np.arange(self.X.shape[1]), self.covariate_indices)

    @cached_property
    def category_indices(self) -> list[Array]:
        """Per categorical variable with several candidate columns, their indices into `candidate_indices`."""
        candidate_columns = (np.setdiff1d(columns, self.covariate_indices) for columns in self.indicator_indices)
        return [np.searchsorted(self.candidate_indices, columns) for columns in candidate_columns if len(columns) > 1]

    @cached_property
    def X_column_major(self) -> Any:
        """X in column-major order, from which bootstrap replicates gather three times as fast; X if sparse or large."""
        return self.X if sparse.issparse(self.X) or self.X.nbytes > _MAX_COPY_BYTES else np.asfortranarray(self.X)

    @cached_property
    def row_indices(self) -> Array:
        """The indices of the rows with a non-zero weight."""
        return np.flatnonzero(self.outcome.weights)

    @cached_property
    def cluster_ids(self) -> Array:
        """For each of `row_indices`, the code of its cluster or, if the design has none, of the row itself."""
        if self.design.clusters is None:
            return np.arange(len(self.row_indices))
        return np.unique(self.design.clusters[self.row_indices], return_inverse=True)[1]

    @cached_property
    def outlier_limits(self) -> ColumnLimits:
        """The winsorisation limits of every column that has a gross outlier among the rows that have weight."""
        X = self.X
        # Genotypes cannot have outliers, and are often too many to scan.
        is_scanned = X.dtype.kind == "f" or (hasattr(X, "max") and int(X.max()) - int(X.min()) > 2)
        chunk_limits = [NO_LIMITS[:3]]
        for indices, chunk in self.iter_chunks(
            np.arange(X.shape[1]) if is_scanned else np.sort(self.covariate_indices)
        ):
            values = self._to_deviations(chunk, self._compute_offsets(chunk))
            is_outlier = detect_gross_outliers(values)
            has_outlier = is_outlier.any(axis=1)
            lower, upper = compute_inlier_range(values[has_outlier], is_outlier[has_outlier])
            chunk_limits.append((indices[has_outlier], lower, upper))
        indices, lower, upper = map(np.concatenate, zip(*chunk_limits, strict=True))
        return ColumnLimits(indices, lower, upper, self._compute_offsets(self.get_columns(indices)))

    def _compute_offsets(self, chunk: Array) -> Array | None:
        """Return `ColumnLimits.offsets` for the columns `chunk`. A matched set is too small to have a robust level."""
        blocks = self.design.blocks
        if blocks is None or self.design.is_matched:
            return None
        medians = compute_cluster_medians(chunk[self.row_indices].T, blocks[self.row_indices])
        return np.asarray(medians.take(blocks, axis=1, mode="clip").T)  # The last blocks may have no weight.

    def _to_deviations(self, chunk: Array, offsets: Array | None) -> Array:
        """Return `chunk` (n_rows, n_columns) minus any `offsets`, with shape (n_columns, len(row_indices))."""
        values = chunk if offsets is None else chunk - offsets
        return np.asarray((values if len(self.row_indices) == len(values) else values[self.row_indices]).T)

    @cached_property
    def winsorized(self) -> FitData:
        """The data for a fit: gross outliers are winsorised, except in columns where the outcome supports them."""
        limits = self.outlier_limits
        outcome = self.outcome.winsorize_values()
        if len(limits.indices):
            weighted_outcome = outcome.take(self.row_indices)
            is_supported = []
            for indices, chunk in self.iter_chunks(limits.indices):
                offsets = self._compute_offsets(chunk)
                values = self._to_deviations(chunk, offsets)
                clipped = self._to_deviations(limits.clip(chunk.copy(), indices), offsets)
                is_supported.append(weighted_outcome.find_supported_columns(values, clipped, len(limits.indices)))
            limits = limits.select(~np.concatenate(is_supported))
        return replace(self, outcome=outcome, limits=limits)

    def take_rows(self, rows: Array) -> FitData:
        """Return the data of the row indices `rows`, without winsorisation limits."""
        outcome = self.outcome.take(rows)
        return replace(self, X=self.X[rows], outcome=outcome, design=self.design.take(rows), limits=NO_LIMITS)

    def find_clipped_cells(self, limits: ColumnLimits) -> Array:
        """Return the row and the column of each value, in a row that has weight, that lies outside `limits`."""
        cells = [np.empty((0, 2), dtype=np.intp)]
        for indices, chunk in self.iter_chunks(limits.indices):
            is_clipped = chunk != limits.clip(chunk.copy(), indices)
            columns, rows = np.nonzero(is_clipped[self.row_indices].T)
            cells.append(np.column_stack([self.row_indices[rows], indices[columns]]))
        return np.vstack(cells)

    def iter_chunks(self, indices: Array) -> Iterator[tuple[Array, Array]]:
        """Yield the indices and the values, of shape (n_rows, n_columns), of a few of `indices` at a time."""
        width = max(_MIN_BLOCK_WIDTH, _BLOCK_VALUES // len(self.row_indices))
        for start in range(0, len(indices), width):
            yield indices[start : start + width], self.get_columns(indices[start : start + width])

    @property
    def n_clusters(self) -> int:
        return int(self.cluster_ids.max()) + 1

    @property
    def n_blocks(self) -> int:
        """The number of baselines among the rows that have weight: 1 if the design has no blocks."""
        return 1 if self.design.blocks is None else len(np.unique(self.design.blocks[self.row_indices]))

    @property
    def cluster_noun(self) -> str:
        """The plural noun for the resampling units in messages."""
        return "samples" if self.design.clusters is None else "groups"

    def get_cluster_stratification_labels(self, outcome: Outcome) -> Array:
        """Return per cluster twice the stratification label that its rows share, or 1 if their labels differ.

        `outcome` must be restricted to `row_indices`.
        """
        labels = outcome.stratification_labels
        cluster_labels = np.empty(self.n_clusters, dtype=np.int64)
        cluster_labels[self.cluster_ids] = labels
        return np.where(
            np.bincount(self.cluster_ids, labels != cluster_labels[self.cluster_ids]) > 0, 1, 2 * cluster_labels
        )

    def get_columns(self, indices: Array) -> Array:
        """Return a dense float64 copy of columns `indices`, clipped to `limits`, of shape (n_samples, n_columns)."""
        # Slicing is much faster than fancy indexing.
        is_contiguous = len(indices) > 1 and (np.diff(indices) == 1).all()
        block = self.X[:, slice(indices[0], indices[-1] + 1) if is_contiguous else indices]
        if is_contiguous and not sparse.issparse(block):
            block = np.array(block, dtype=np.float64, order="F")
        else:
            block = np.asarray(block.toarray() if sparse.issparse(block) else block, dtype=np.float64)
        return self.limits.clip(block, indices)

    def expand_to_all_features(self, values: Array, fill_value: Any = 0) -> Array:
        """Expand the last axis of `values` from the candidates to all features, with `fill_value` for covariates."""
        if not len(self.covariate_indices):
            return values
        expanded = np.empty((*values.shape[:-1], self.X.shape[1]), dtype=values.dtype)
        expanded[..., self.candidate_indices] = values
        expanded[..., self.covariate_indices] = fill_value
        return expanded
