"""Sums of outer products: the inner loop of the Cholesky factorisation and of the row-space Gram matrix."""

from hdselect.kernels.jit import inner
from hdselect.kernels.vectors.simd import PADDING, Pointer, count_lanes, load, offset_pointer, store


@inner
def add_weighted_outer_products(
    out: Pointer,
    matrix: Pointer,
    stride: int,
    indices: Pointer,
    factors: Pointer,
    count: int,
    first_row: int,
    start: int,
    stop: int,
    scratch: Pointer,
) -> None:
    """Add factors[k] * outer(matrix[indices[k]]), for k < count, to out[first_row : first_row + 4, start:stop].

    `out` and `matrix` have the same `stride`, and `scratch` holds 4 * PADDING values.
    """
    out_rows = offset_pointer(out, first_row * stride)
    for block_start in range(0, count, PADDING):
        block_size = min(PADDING, count - block_start)
        for k in range(block_size):
            for row in range(4):
                scratch[4 * k + row] = (
                    factors[block_start + k] * matrix[indices[block_start + k] * stride + first_row + row]
                )
        for i in range(start, stop, count_lanes(out)):
            a, b = load(out_rows, i), load(out_rows, stride + i)
            c, d = load(out_rows, 2 * stride + i), load(out_rows, 3 * stride + i)
            for k in range(block_size):
                x = load(matrix, indices[block_start + k] * stride + i)
                row_factors = offset_pointer(scratch, 4 * k)
                a += row_factors[0] * x
                b += row_factors[1] * x
                c += row_factors[2] * x
                d += row_factors[3] * x
            store(out_rows, i, a)
            store(out_rows, stride + i, b)
            store(out_rows, 2 * stride + i, c)
            store(out_rows, 3 * stride + i, d)
