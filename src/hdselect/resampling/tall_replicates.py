"""Least-squares replicates with far more samples than columns, which one pass reduces to cross-products per fold."""

import numpy as np

from hdselect.arrays import Array
from hdselect.core.threads import limit_blas_threads
from hdselect.kernels.enet.cross_validation import FIRST_OUTCOME_ROW, FOLD_ROW, N_FOLDS, WEIGHT_ROW, PenaltyGrid
from hdselect.kernels.enet.state import get_padded_length
from hdselect.kernels.gram.paths import fit_from_moments

# Two heuristics. Smaller replicates stay in the processor's cache, where the solver's passes over the rows are cheap.
_MIN_CELLS = 2**20
_MIN_SAMPLES_PER_COLUMN = 4


def is_tall_replicate(n_samples: int, n_columns: int) -> bool:
    """Return whether cross-products are quicker than the rows for a least-squares replicate of this shape."""
    return n_samples * n_columns >= _MIN_CELLS and n_samples >= _MIN_SAMPLES_PER_COLUMN * n_columns


def fit_tall_replicate(
    coef: Array, z: Array, table: Array, n_rows: int, penalty_factors: Array, penalty_grid: PenaltyGrid
) -> bool:
    """Set `coef` (n_outcomes, n_columns) as `fit_cross_validated` would; return False if that solver is needed.

    `z`, `table` and `n_rows` are one replicate's output of `load_replicates`.
    """
    n_columns = coef.shape[1]
    columns = z[: n_columns * get_padded_length(n_rows)].reshape(n_columns, -1)
    fold_rows = [np.flatnonzero(table[FOLD_ROW, :n_rows] == fold) for fold in range(N_FOLDS)]
    if not all(map(len, fold_rows)):
        return False
    with limit_blas_threads():
        fold_products = [_compute_cross_products(columns, table, rows) for rows in fold_rows]
        training_moments, validation_moments = _compute_moments(fold_products)
    l1_ratios = np.array(penalty_grid.l1_ratios, dtype=np.float64)
    return fit_from_moments(coef, training_moments, validation_moments, penalty_factors, l1_ratios, *penalty_grid[1:])


def _compute_cross_products(columns: Array, table: Array, rows: Array) -> Array:
    """Return the weighted cross-products over `rows` of `columns`, the outcomes of `table`, and a column of ones."""
    outcomes = table[FIRST_OUTCOME_ROW:]
    values = np.empty((len(columns) + len(outcomes) + 1, len(rows)), dtype=np.float32)
    columns.take(rows, axis=1, out=values[: len(columns)], mode="clip")  # This mode writes without a buffer.
    values[len(columns) : -1] = outcomes[:, rows]
    values[-1] = 1
    values *= np.sqrt(table[WEIGHT_ROW, rows])
    return values @ values.T


def _compute_moments(fold_products: list[Array]) -> tuple[Array, Array]:
    """Return the `training_moments` and `validation_moments` of `fit_from_moments`."""
    size = len(fold_products[0]) - 1
    training_moments = np.empty((N_FOLDS + 1, size, size), dtype=np.float32)
    validation_moments = np.empty((N_FOLDS, size, size), dtype=np.float32)
    total_products = np.sum(fold_products, axis=0)
    for fold, held_out in enumerate([*fold_products, np.zeros_like(total_products)]):
        products = total_products - held_out
        products /= products[-1, -1]
        means = products[-1, :-1]
        np.subtract(products[:-1, :-1], np.outer(means, means), out=training_moments[fold])
        if fold < N_FOLDS:
            shifts = np.outer(means, held_out[-1, :-1] - held_out[-1, -1] / 2 * means)
            np.subtract(held_out[:-1, :-1] - shifts, shifts.T, out=validation_moments[fold])
    return training_moments, validation_moments
