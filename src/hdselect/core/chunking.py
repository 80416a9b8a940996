"""Blockwise access to a memory-mapped matrix, which never holds a full copy in memory."""

import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from hdselect.arrays import Array

# The size of a block: 4 MiB as float64. A heuristic that trades memory against the overhead per block.
_MAX_BLOCK_CELLS = 2**19


def take_columns(matrix: Array, columns: Array) -> Array:
    """Return the columns of `matrix` at the increasing indices `columns`: a view if they are contiguous."""
    is_contiguous = columns[-1] - columns[0] == len(columns) - 1
    return matrix[:, columns[0] : columns[-1] + 1] if is_contiguous else matrix[:, columns]


def iter_column_blocks(matrix: Array, columns: Array) -> Iterator[tuple[Array, Array]]:
    """Yield the indices and the values of `columns`, in blocks of bounded size."""
    block_width = max(1, _MAX_BLOCK_CELLS // max(matrix.shape[0], 1))
    for start in range(0, len(columns), block_width):
        block_columns = columns[start : start + block_width]
        yield block_columns, take_columns(matrix, block_columns)


def allocate_like(matrix: Array, shape: tuple[int, int], dtype: Any = None) -> Array:
    """Allocate a Fortran-ordered array, by default of `matrix.dtype`; in a temporary file if `matrix` is mapped."""
    dtype = np.dtype(dtype or matrix.dtype)
    base = matrix
    while isinstance(base.base, np.ndarray):  # A DataFrame returns plain ndarray views of a memmap.
        base = base.base
    if not isinstance(base, np.memmap) or not shape[0] * shape[1]:
        return np.empty(shape, dtype, order="F")
    with tempfile.TemporaryFile() as file:
        for _ in range(shape[0]):  # Writing the zeros makes a full disk raise OSError here, and not crash later.
            file.write(bytes(shape[1] * dtype.itemsize))
        file.flush()
        return np.memmap(file, dtype, "r+", shape=shape, order="F")


def take_rows(matrix: Array, rows: Array) -> Array:
    """Return a copy of `matrix[rows]`, which is memory-mapped if `matrix` is."""
    result = allocate_like(matrix, (len(rows), matrix.shape[1]))
    for columns, block in iter_column_blocks(matrix, np.arange(matrix.shape[1])):
        result[:, columns[0] : columns[-1] + 1] = block[rows]
    return result
