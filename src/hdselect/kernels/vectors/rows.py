"""SIMD arithmetic on padded rows of a matrix. Every `length` is a whole number of vectors."""

from typing import Any

from hdselect.kernels.jit import inner
from hdselect.kernels.vectors.simd import (
    PADDING,
    Pointer,
    count_lanes,
    load,
    offset_pointer,
    reduce_sum,
    reduce_sum_four,
    splat,
    store,
)


@inner
def pad_length(length: int) -> int:
    """Return `length` rounded up to a multiple of PADDING."""
    return (length + PADDING - 1) & -PADDING


@inner
def is_float32(x: Pointer) -> bool:
    return bool(count_lanes(x) == PADDING)


@inner
def fill(out: Pointer, value: float, length: int) -> None:
    for i in range(length):
        out[i] = value


@inner
def copy(out: Pointer, x: Pointer, length: int) -> None:
    for i in range(length):
        out[i] = x[i]


@inner
def sum_values(x: Pointer, length: int) -> Any:
    lane_sums = splat(x, 0)
    for i in range(0, length, count_lanes(x)):
        lane_sums += load(x, i)
    return reduce_sum(lane_sums)


@inner
def dot(x: Pointer, y: Pointer, length: int) -> Any:
    lane_sums = splat(x, 0)
    for i in range(0, length, count_lanes(x)):
        lane_sums += load(x, i) * load(y, i)
    return reduce_sum(lane_sums)


@inner
def compute_variance(x: Pointer, weights: Pointer, length: int) -> Any:
    """Return the variance of `x` under `weights` that sum to 1; exactly 0 if `x` varies only by rounding error."""
    mean = dot(weights, x, length)
    lane_squares = splat(x, 0)
    for i in range(0, length, count_lanes(x)):
        centered = load(x, i) - mean
        lane_squares += load(weights, i) * centered * centered
    min_relative_variance = 1e-8 if is_float32(x) else 1e-24
    return reduce_sum(lane_squares) if reduce_sum(lane_squares) > min_relative_variance * mean * mean else 0.0


@inner
def dot_four(x: Pointer, a: Pointer, b: Pointer, c: Pointer, d: Pointer, length: int) -> Any:
    """Return the dot products of `x` with four rows, in one pass over `x` with independent accumulators."""
    sum_a = sum_b = sum_c = sum_d = splat(x, 0)
    for i in range(0, length, count_lanes(x)):
        x_vector = load(x, i)
        sum_a += x_vector * load(a, i)
        sum_b += x_vector * load(b, i)
        sum_c += x_vector * load(c, i)
        sum_d += x_vector * load(d, i)
    return reduce_sum_four((sum_a, sum_b, sum_c, sum_d))


@inner
def dot_rows(out: Pointer, matrix: Pointer, length: int, rows: Pointer, count: int, x: Pointer) -> None:
    """Set out[k] = matrix[rows[k]] @ x for k < count. Up to three further entries of `out` are overwritten."""
    last = count - 1
    for k in range(0, count, 4):
        out[k], out[k + 1], out[k + 2], out[k + 3] = dot_four(
            x,
            offset_pointer(matrix, rows[k] * length),
            offset_pointer(matrix, rows[min(k + 1, last)] * length),
            offset_pointer(matrix, rows[min(k + 2, last)] * length),
            offset_pointer(matrix, rows[min(k + 3, last)] * length),
            length,
        )


@inner
def add_scaled(out: Pointer, factor: Any, x: Pointer, length: int) -> None:
    """Add factor * x to `out` (BLAS axpy)."""
    for i in range(0, length, count_lanes(out)):
        store(out, i, load(out, i) + factor * load(x, i))


@inner
def add_four_rows(out: Pointer, a: Pointer, b: Pointer, c: Pointer, d: Pointer, factors: Pointer, length: int) -> None:
    """Add four rows, scaled by factors[:4], to `out`, with one load and store of `out` for all four."""
    factor_a, factor_b, factor_c, factor_d = factors[0], factors[1], factors[2], factors[3]
    for i in range(0, length, count_lanes(out)):
        store(
            out,
            i,
            load(out, i)
            + factor_a * load(a, i)
            + factor_b * load(b, i)
            + factor_c * load(c, i)
            + factor_d * load(d, i),
        )


@inner
def add_rows(
    out: Pointer, matrix: Pointer, stride: int, rows: Pointer, factors: Pointer, count: int, length: int
) -> None:
    """Add factors[k] * matrix[rows[k], :length] to `out` for each k < count."""
    unrolled_count = count & -4
    for k in range(0, unrolled_count, 4):
        a = offset_pointer(matrix, rows[k] * stride)
        b = offset_pointer(matrix, rows[k + 1] * stride)
        c = offset_pointer(matrix, rows[k + 2] * stride)
        d = offset_pointer(matrix, rows[k + 3] * stride)
        add_four_rows(out, a, b, c, d, offset_pointer(factors, k), length)
    for k in range(unrolled_count, count):
        add_scaled(out, factors[k], offset_pointer(matrix, rows[k] * stride), length)
