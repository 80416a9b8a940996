"""Compress tall least-squares data to a few synthetic rows with the same means and covariances."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpstrf

from hdselect.arrays import Array
from hdselect.kernels.enet.path import StandardizedMatrix
from hdselect.kernels.enet.state import get_padded_length
from hdselect.kernels.vectors.simd import allocate_aligned_zeros

# Smaller data are not compressed. A heuristic: the cost of the cross-products against the saving per fit.
_MIN_ROWS_PER_COLUMN = 6
# The pivoted Cholesky factorisation treats a smaller variance as rounding error.
_RANK_TOLERANCE = 1e-13
# Rows per matrix product. A heuristic: call overhead against temporary memory.
_ROWS_PER_BLOCK = 4096


class CompressedData(NamedTuple):
    """Synthetic rows that replace X and y, with their training and validation weights."""

    matrix: StandardizedMatrix
    y: Array
    weights: Array
    validation_weights: Array


def should_compress(data: StandardizedMatrix) -> bool:
    return data.n_rows >= _MIN_ROWS_PER_COLUMN * (len(data.scales) + 2)


class SufficientStatistics:
    """The weighted cross-products of [1, X, y]. Those of a training fold follow by subtraction."""

    def __init__(self, data: StandardizedMatrix, y: Array, weights: Array) -> None:
        self._data, self._y, self._weights = data, y, weights
        self._total_products = self._compute_cross_products(np.arange(data.n_rows))

    def _compute_cross_products(self, rows: Array) -> Array:
        z = self._data.z.reshape(len(self._data.scales), -1)  # With its padding, since `take` copies a strided view.
        products = np.zeros((len(z) + 2,) * 2)
        for start in range(0, len(rows), _ROWS_PER_BLOCK):
            block_rows = rows[start : start + _ROWS_PER_BLOCK]
            block = np.vstack([np.ones(len(block_rows)), z.take(block_rows, axis=1), self._y[block_rows]]) * np.sqrt(
                self._weights[block_rows]
            )
            products += block @ block.T
        return products

    def compress_rows(self, is_held_out: Array) -> CompressedData:
        """Return synthetic rows for the training samples, followed by those for the samples in `is_held_out`."""
        held_out_products = self._compute_cross_products(np.flatnonzero(is_held_out))
        subset_products = (
            [self._total_products - held_out_products, held_out_products]
            if is_held_out.any()
            else [self._total_products]
        )
        rows = np.vstack([_synthesize_rows(products) for products in subset_products])
        n_subset_rows = len(held_out_products)
        z = allocate_aligned_zeros((n_subset_rows - 2) * get_padded_length(len(rows)), np.float64)
        data = self._data._replace(z=z, n_rows=len(rows))
        data.values[:] = rows[:, :-1].T
        is_training = np.arange(len(rows)) < n_subset_rows
        return CompressedData(
            data, rows[:, -1], 1.0 * is_training, ~is_training * held_out_products[0, 0] / n_subset_rows
        )


def _synthesize_rows(products: Array) -> Array:
    """Return equally weighted rows with the means and covariances of the cross-products `products`."""
    n_rows = len(products)
    means = products[0, 1:] / products[0, 0]
    factor, pivots, rank, _ = dpstrf(products[1:, 1:] / products[0, 0] - np.outer(means, means), tol=_RANK_TOLERANCE)
    rows = np.zeros((n_rows, n_rows - 1))
    rows[1 : rank + 1, pivots - 1] = np.triu(factor[:rank])
    # A Householder reflection of the zero first row onto the constant vector centres the rows and keeps their
    # cross-products.
    householder_vector = np.full(n_rows, n_rows**-0.5) - np.eye(1, n_rows)[0]
    rows -= np.outer(householder_vector, householder_vector @ rows) * (2 / (householder_vector @ householder_vector))
    return np.asarray(means + rows * np.sqrt(n_rows))
