"""Rank-k updates of a symmetric matrix from selected rows, which dominate the cost of a wide path."""

from hdselect.arrays import Array
from hdselect.kernels.jit import inner
from hdselect.kernels.vectors.arrays import allocate_padded_zeros
from hdselect.kernels.vectors.blas import add_lower_products
from hdselect.kernels.vectors.rows import copy
from hdselect.kernels.vectors.simd import get_pointer, offset_pointer

# Rows gathered per BLAS call. A heuristic: call overhead against the size of the buffer.
_BLOCK_ROWS = 128
# Rows copied to the upper triangle at a time. A heuristic: few enough to stay in the cache.
_MIRROR_ROWS = 16


def allocate_packing_buffer(width: int) -> Array:
    """Return a buffer for one block of rows of length `width`."""
    return allocate_padded_zeros(_BLOCK_ROWS, width)


@inner
def add_outer_products(matrix: Array, x: Array, row_indices: Array, packing_buffer: Array) -> None:
    """Add x[row_indices].T @ x[row_indices] to `matrix`."""
    width = x.shape[1]
    stride = matrix.shape[1]
    out = get_pointer(matrix)
    packed = get_pointer(packing_buffer)
    for start in range(0, len(row_indices), _BLOCK_ROWS):
        n_block_rows = min(_BLOCK_ROWS, len(row_indices) - start)
        for index in range(n_block_rows):
            copy(
                offset_pointer(packed, index * width),
                offset_pointer(get_pointer(x), row_indices[start + index] * width),
                width,
            )
        add_lower_products(out, stride, packed, n_block_rows, width)
    for band_start in range(0, width, _MIRROR_ROWS):  # Copy the lower triangle to the upper.
        band_stop = min(band_start + _MIRROR_ROWS, width)
        for column in range(band_stop):
            for row in range(max(band_start, column + 1), band_stop):
                out[column * stride + row] = out[row * stride + column]
