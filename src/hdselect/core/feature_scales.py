"""Feature scales and standardised values, computed in blocks so that X is never copied whole to float64."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hdselect.arrays import Array
from hdselect.core.design import INDEPENDENT_SAMPLES, StudyDesign
from hdselect.core.fit_data import FitData
from hdselect.core.matrices import as_column_indexable
from hdselect.kernels.enet.path import StandardizedMatrix, standardize_matrix
from hdselect.stats.baselines import center_within_blocks
from hdselect.stats.clusters import build_averaging_matrix

# Values per block of columns, which bounds a float64 temporary at 16 MiB; a heuristic.
_BLOCK_VALUES = 2**21


def _iter_standardized_blocks(fit_data: FitData) -> Iterator[StandardizedMatrix]:
    weights = fit_data.outcome.weights[fit_data.row_indices]
    width = max(1, _BLOCK_VALUES // fit_data.X.shape[0])
    for start in range(0, len(fit_data.candidate_indices), width):
        block = fit_data.get_columns(fit_data.candidate_indices[start : start + width])
        if fit_data.outcome.blocks is not None:
            block = center_within_blocks(block, fit_data.outcome.blocks, fit_data.outcome.weights)
        yield standardize_matrix(block, fit_data.row_indices, np.arange(block.shape[1]), weights)


def compute_candidate_scales(fit_data: FitData) -> Array:
    """Return each candidate's weighted standard deviation within the outcome's blocks, or 1 if it is constant."""
    return np.concatenate([block.scales for block in _iter_standardized_blocks(fit_data)])


def standardize_candidates(fit_data: FitData, dtype: type = np.float64) -> tuple[Array, Array]:
    """Return the standardised candidates, of shape (n_candidates, n_rows), and their scales. Constants become 0."""
    values: Array = np.empty((len(fit_data.candidate_indices), len(fit_data.row_indices)), dtype=dtype)
    scales = np.empty(len(values))
    start = 0
    for block in _iter_standardized_blocks(fit_data):
        stop = start + len(block.scales)
        values[start:stop] = block.values
        scales[start:stop] = block.scales
        start = stop
    return values, scales


def compute_effect_units(X: Any, design: StudyDesign = INDEPENDENT_SAMPLES) -> pd.DataFrame:
    """Return per column of X its `sd`, the increment `step` per which an effect is reported, and its label `per`.

    The increment is one standard deviation, or 1 for a column of zeros and ones. The standard deviation is that of the
    units of `design`, within its blocks.
    """
    values = as_column_indexable(X)
    block_statistics = []
    width = max(1, _BLOCK_VALUES // values.shape[0])
    for start in range(0, values.shape[1], width):
        block = values[:, start : start + width]
        block = np.asarray(block.toarray() if sparse.issparse(block) else block, dtype=np.float64)
        block_statistics.append([_compute_unit_deviations(block, design), ((block == 0) | (block == 1)).all(axis=0)])
    sd, is_indicator = np.hstack(block_statistics)
    columns = {"sd": sd, "step": np.where(is_indicator, 1, sd), "per": np.where(is_indicator, "1 against 0", "SD")}
    return pd.DataFrame(columns, getattr(X, "columns", None))


def _compute_unit_deviations(columns: Array, design: StudyDesign) -> Array:
    """Return the standard deviations of `columns` (n_rows, n_columns) over the units, pooled within any blocks."""
    blocks = design.blocks
    if design.unit_ids is not None:
        columns = build_averaging_matrix(design.unit_ids, np.ones(len(columns))) @ columns
        blocks = None if blocks is None else blocks[design.unit_rows]
    if blocks is None:
        return np.asarray(columns.std(axis=0, ddof=1))
    block_means = build_averaging_matrix(blocks, np.ones(len(columns))) @ columns
    return np.asarray((columns - block_means[blocks]).std(axis=0, ddof=len(block_means)))
