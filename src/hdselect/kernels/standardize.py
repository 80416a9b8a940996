"""Gather and standardise columns of X in double precision, whatever the dtypes of X and of the result."""

import math
from typing import NamedTuple

import numpy as np

from hdselect.arrays import Array
from hdselect.kernels.jit import kernel
from hdselect.kernels.vectors.rows import pad_length
from hdselect.kernels.vectors.simd import cast_to_pointer

# A column whose standard deviation is below this fraction of its values is constant: about 50 float64 epsilons.
_MIN_RELATIVE_STD = 1e-14
# Columns gathered per pass over the rows. Eight float64 values fill a cache line.
_TILE_WIDTH = 8


class StridedMatrix(NamedTuple):
    """The address and strides of a float32 or float64 array, so that one compiled kernel reads any layout.

    It holds no reference, so the caller must keep the array alive.
    """

    address: int
    row_stride: int
    column_stride: int
    itemsize: int


def as_strided_matrix(X: Array) -> StridedMatrix:
    """Return the address, byte strides and item size of the two-dimensional array `X`."""
    if X.dtype not in (np.float32, np.float64):
        raise TypeError(f"X must have dtype float32 or float64; got {X.dtype}.")
    return StridedMatrix(X.ctypes.data, X.strides[0], X.strides[1], X.itemsize)


@kernel
def standardize_columns(
    z: Array, centers: Array, scales: Array, X: StridedMatrix, rows: Array, columns: Array, weights: Array
) -> None:
    """Write the standardised columns of X[rows, columns] to the flat array `z`, zero-padded to whole vectors.

    `centers` and `scales` receive the means and standard deviations under `weights`. A column that varies only by
    rounding error becomes zeros, with scale 1.
    """
    n = len(rows)
    stride = pad_length(len(rows))
    tile, column_addresses = np.empty((_TILE_WIDTH, n)), np.empty(_TILE_WIDTH, dtype=np.int64)
    total_weight, reference_row = 0.0, 0
    for i in range(n):
        total_weight += weights[i]
        reference_row = i if weights[i] > weights[reference_row] else reference_row
    for tile_start in range(0, len(columns), _TILE_WIDTH):
        n_tile_columns = min(_TILE_WIDTH, len(columns) - tile_start)
        for k in range(_TILE_WIDTH):
            column_addresses[k] = X.address + columns[tile_start + min(k, n_tile_columns - 1)] * X.column_stride
        for i in range(n):  # The columns of a tile share cache lines and TLB entries when X is row-major.
            row_offset = rows[i] * X.row_stride
            for k in range(_TILE_WIDTH):
                address = column_addresses[k] + row_offset
                tile[k, i] = (
                    cast_to_pointer(address, np.float32)[0]
                    if X.itemsize == 4
                    else cast_to_pointer(address, np.float64)[0]
                )
        for k in range(n_tile_columns):
            # Subtracting one of the column's values first avoids cancellation in a column such as 1e9 +/- 1.
            origin = tile[k, reference_row]
            mean = 0.0
            sum_of_squares = 0.0
            for i in range(n):
                tile[k, i] -= origin
                mean += weights[i] * tile[k, i]
            mean /= total_weight
            for i in range(n):
                sum_of_squares += weights[i] * (tile[k, i] - mean) ** 2
            std = math.sqrt(sum_of_squares / total_weight)
            if not std < math.inf:  # The squares overflowed.
                std = 0.0
                for i in range(n):
                    std = math.hypot(std, math.sqrt(weights[i] / total_weight) * (tile[k, i] - mean))
            has_variance = std > _MIN_RELATIVE_STD * abs(origin)
            centers[tile_start + k] = origin + mean
            scales[tile_start + k] = std if has_variance else 1.0
            inverse_std = 1 / std if has_variance else 0.0
            out = z[(tile_start + k) * stride :]
            for i in range(n):
                out[i] = (tile[k, i] - mean) * inverse_std
            for i in range(n, stride):
                out[i] = 0
