"""Principal-component rotation of standardised columns, in blocks, so that a wide X is never held in float64."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hdselect.arrays import Array
from hdselect.stats.decomposition import accumulate_gram, decompose_gram_in_place
from hdselect.stats.residualization import project_out

_MAX_BLOCK_VALUES = 2**20  # 8 MiB in float64. A heuristic: memory against the efficiency of matrix products.
_MIN_RELATIVE_EIGENVALUE = 1e-10  # Relative to the largest. Much smaller ones are float32 rounding error.
_DUPLICATE_TOLERANCE = 1e-5  # The largest difference between duplicates. A heuristic, above float32 rounding error.


class Rotation(NamedTuple):
    """Columns in the basis of their principal directions."""

    coordinates: Array
    """Of shape (n_columns, n_directions)."""
    axes: Array
    """Orthonormal, of shape (n_directions, n_rows)."""
    eigenvalues: Array
    """The sum of squared coordinates in each direction."""


def _iter_blocks(length: int, values_per_item: int) -> Iterator[slice]:
    block_size = max(256, _MAX_BLOCK_VALUES // values_per_item)
    return (slice(start, start + block_size) for start in range(0, length, block_size))


def find_duplicate_columns(X: Array) -> tuple[Array, Array]:
    """Return, per column, the index of the first column that equals it up to sign, and that sign.

    `X` is standardised and has shape (n_columns, n_rows). Only neighbours in a random projection are compared.
    """
    direction = np.random.default_rng(0).standard_normal(X.shape[1]) / np.sqrt(X.shape[1])
    projections = np.concatenate([X[block] @ direction for block in _iter_blocks(*X.shape)])
    order = np.argsort(np.abs(projections), kind="stable")
    signs = np.where(projections < 0, -1, 1).astype(np.float32)
    equals_next = np.diff(np.abs(projections[order])) < _DUPLICATE_TOLERANCE / 10
    pairs = np.flatnonzero(equals_next)
    for block in _iter_blocks(len(pairs), X.shape[1]):
        first, second = order[pairs[block]], order[pairs[block] + 1]
        differences = X[first] - X[second] * (signs[first] * signs[second])[:, None]
        equals_next[pairs[block]] = np.abs(differences).max(axis=1) < _DUPLICATE_TOLERANCE
    is_run_start = np.concatenate([[True], ~equals_next])
    first_occurrences = np.empty(len(X), dtype=np.intp)
    first_occurrences[order] = np.minimum.reduceat(order, np.flatnonzero(is_run_start))[np.cumsum(is_run_start) - 1]
    return first_occurrences, signs * signs[first_occurrences]


def rotate_to_principal_directions(X: Array, indices: Array, fixed_axes: Array) -> Rotation:
    """Return the rotation of `X[indices]`, of shape (n_columns, n_rows). Overwrites `X`.

    The columns must be orthogonal to the orthonormal `fixed_axes`. What rounding has left of those is removed here.
    """
    n_columns, n_rows = len(indices), X.shape[1]
    if n_columns < n_rows:
        columns = X[indices].astype(np.float64)
        for block in _iter_blocks(n_columns, n_rows):
            project_out(columns[block], fixed_axes)
        pairs = decompose_gram_in_place(columns @ columns.T, _MIN_RELATIVE_EIGENVALUE)
        n_directions = len(pairs.values)
        for block in _iter_blocks(n_rows, n_columns):
            columns[:n_directions, block] = pairs.to_dual(columns[:, block]).vectors
        coordinates = (pairs.vectors.T * np.sqrt(pairs.values)).astype(np.float32)
        return Rotation(coordinates, columns[:n_directions], pairs.values)
    gram = accumulate_gram((X[indices[block]] for block in _iter_blocks(n_columns, n_rows)), n_rows)
    project_out(gram, fixed_axes)
    pairs = decompose_gram_in_place(gram - fixed_axes.T @ (fixed_axes @ gram), _MIN_RELATIVE_EIGENVALUE)
    # The coordinates reuse the memory of X. The write position never passes the read position.
    coordinates = X.reshape(-1)[: n_columns * len(pairs.values)].reshape(n_columns, -1)
    for block in _iter_blocks(n_columns, n_rows):
        coordinates[block] = X[indices[block]] @ pairs.vectors.T
    return Rotation(coordinates, pairs.vectors, pairs.values)
