"""Vector arithmetic on the first `size` entries of contiguous float64 arrays, which need no padding."""

import math

import numpy as np

from hdselect.arrays import Array
from hdselect.kernels.jit import inner
from hdselect.kernels.vectors import rows as padded_rows
from hdselect.kernels.vectors.simd import (
    VECTOR_BYTES,
    absolute,
    allocate_aligned_zeros,
    get_pointer,
    load,
    maximum,
    offset_pointer,
    reduce_max,
    splat,
)

# The number of float64 values in a SIMD vector.
LANES = VECTOR_BYTES // 8


def allocate_padded_zeros(*shape: int) -> Array:
    """Return aligned float64 zeros of `shape`, with the last axis rounded up to whole vectors."""
    shape = (*shape[:-1], (shape[-1] + LANES - 1) & -LANES)
    return allocate_aligned_zeros(math.prod(shape), np.float64).reshape(shape)


@inner
def dot(left: Array, right: Array, size: int) -> float:
    """Return left[:size] @ right[:size]."""
    a = get_pointer(left)
    b = get_pointer(right)
    vectorized_size = size & -LANES
    result: float = padded_rows.dot(a, b, vectorized_size)
    for i in range(size & (LANES - 1)):
        result += a[vectorized_size + i] * b[vectorized_size + i]
    return result


@inner
def find_max_abs(values: Array, size: int) -> float:
    """Return the largest absolute value in values[:size], or 0 if `size` is 0."""
    a = get_pointer(values)
    vectorized_size = size & -LANES
    lane_maxima = splat(a, 0.0)
    for i in range(0, vectorized_size, LANES):
        lane_maxima = maximum(lane_maxima, absolute(load(a, i)))
    result: float = reduce_max(lane_maxima)
    for i in range(size & (LANES - 1)):
        result = max(result, abs(a[vectorized_size + i]))
    return result


@inner
def scale_and_add(target: Array, target_factor: float, source: Array, source_factor: float, size: int) -> None:
    """Set target = target_factor * target + source_factor * source (BLAS axpby)."""
    for i in range(size):
        target[i] = target[i] * target_factor + source[i] * source_factor


@inner
def add_rows(target: Array, weights: Array, rows: Array, n_rows: int, size: int) -> None:
    """Add weights[:n_rows] @ rows[:n_rows, :size] to target[:size]."""
    out = get_pointer(target)
    w = get_pointer(weights)
    vectorized_size = size & -LANES
    stride = rows.shape[1]
    for row in range(0, n_rows & -4, 4):
        a = offset_pointer(get_pointer(rows), row * stride)
        b = offset_pointer(a, stride)
        c = offset_pointer(a, 2 * stride)
        d = offset_pointer(a, 3 * stride)
        padded_rows.add_four_rows(out, a, b, c, d, offset_pointer(w, row), vectorized_size)
        for i in range(size & (LANES - 1)):
            j = vectorized_size + i
            out[j] += a[j] * w[row] + b[j] * w[row + 1] + c[j] * w[row + 2] + d[j] * w[row + 3]
    for row in range(n_rows & -4, n_rows):
        scale_and_add(target, 1.0, rows[row], w[row], size)
