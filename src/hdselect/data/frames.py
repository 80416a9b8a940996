"""Concatenate and split feature frames in compact storage: memory-mapped, float32, int8 or sparse."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hdselect.arrays import Array
from hdselect.core.chunking import allocate_like
from hdselect.core.matrices import as_column_indexable, has_mixed_dtypes


def concatenate_features(frames: Sequence[pd.DataFrame], index: pd.Index) -> pd.DataFrame:
    """Concatenate `frames` column-wise, in the storage of the widest: memory-mapped, float32 or, if possible, int8.

    The result is sparse if any frame is.
    """
    frames = [frame for frame in frames if frame.shape[1]] or [frames[0]]
    if len(frames) == 1:
        return frames[0].set_axis(index)
    columns = frames[0].columns.append([frame.columns for frame in frames[1:]])
    if any(map(is_sparse, frames)):
        matrix = sparse.hstack(
            [
                as_column_indexable(frame) if is_sparse(frame) else sparse.csc_matrix(frame.to_numpy())
                for frame in frames
            ]
        )
        return build_sparse_frame(matrix, columns).set_axis(index)
    arrays = [frame.to_numpy() for frame in frames]
    widest = max(arrays, key=np.size)
    dtype = None
    if widest.dtype == np.int8 and not all(array.dtype == np.int8 or _is_int8_representable(array) for array in arrays):
        dtype = np.float32
        if widest is arrays[0]:
            others = pd.DataFrame(np.hstack(arrays[1:], dtype=dtype), index)
            return pd.concat([pd.DataFrame(widest, index, copy=False), others], axis=1).set_axis(columns, axis=1)
    matrix = allocate_like(widest, (len(index), len(columns)), dtype)
    return pd.DataFrame(np.concatenate(arrays, axis=1, out=matrix, casting="unsafe"), index, columns, copy=False)


def split_by_dtype(X: pd.DataFrame) -> list[pd.DataFrame]:
    """Return the leading int8 genotypes of `X` apart from its other columns, so that they stay one byte each."""
    if not has_mixed_dtypes(X):
        return [X]
    genotype_count = int((X.dtypes == np.int8).argmin())
    return [X.iloc[:, :genotype_count], X.iloc[:, genotype_count:]]


def assign_cells(X: Any, index: tuple[Any, Array], values: Array, in_place: bool = False) -> Any:
    """Return the frame or matrix `X`, of one dtype, with `values` at `index`. A sparse `X` is always copied."""
    original = as_column_indexable(X)
    if sparse.issparse(original):
        matrix = original.tolil()
    elif in_place:
        matrix = original
        matrix.flags.writeable = True
    else:
        matrix = allocate_like(original, original.shape)
        matrix[:] = original
    matrix[index] = values
    if not isinstance(X, pd.DataFrame):
        return matrix.tocsc() if sparse.issparse(matrix) else matrix
    if sparse.issparse(matrix):
        return build_sparse_frame(matrix, X.columns).set_axis(X.index)
    return pd.DataFrame(matrix, X.index, X.columns, copy=False)


def _is_int8_representable(values: Array) -> bool:
    return bool(np.abs(values).max() < 128 and not (values % 1).any())


def is_sparse(frame: pd.DataFrame) -> bool:
    return isinstance(frame.iloc[:, 0].dtype, pd.SparseDtype)


def build_sparse_frame(matrix: Any, columns: Sequence[str] | pd.Index) -> pd.DataFrame:
    """Return `matrix` as a sparse DataFrame.

    `DataFrame.sparse.from_spmatrix` would do, but its fill value is NaN in some pandas releases.
    """
    matrix = sparse.csc_matrix(matrix)
    arrays = {j: pd.arrays.SparseArray.from_spmatrix(matrix[:, j]) for j in range(matrix.shape[1])}
    return pd.DataFrame(arrays, copy=False).set_axis(columns, axis=1)
