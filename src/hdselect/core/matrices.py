"""Column access to compact matrices: int8 genotypes beside a few float32 columns, or a sparse matrix."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hdselect.arrays import Array
from hdselect.core.chunking import iter_column_blocks

# The columns with the largest coefficients that are summarised. It bounds the cost for dense models; a heuristic.
_MAX_SUMMARIZED_COLUMNS = 1000
# The rows from which their quartiles are computed, at most. It bounds the cost of sorting tall data; a heuristic.
_MAX_QUARTILE_ROWS = 4096
_MAX_SUMMARY_BLOCK_VALUES = 2**20  # 8 MiB in float64.


def has_mixed_dtypes(X: Any) -> bool:
    """Return whether X is a table of int8 and then float32 columns, which as one array would be four times the size."""
    if not isinstance(X, pd.DataFrame) or not X.shape[1] or X.iloc[:, 0].dtype != np.int8:
        return False
    return set(X.dtypes.unique()) == {np.dtype(np.int8), np.dtype(np.float32)}


def has_single_numeric_dtype(X: pd.DataFrame) -> bool:
    """Return whether all columns of X have the same integer or floating-point NumPy dtype."""
    dtypes = X.dtypes.unique()
    return len(dtypes) == 1 and isinstance(dtypes[0], np.dtype) and dtypes[0].kind in "iuf"


@dataclass(frozen=True)
class MixedDtypeMatrix:
    """An array-like view of a table of int8 and float32 columns, for methods that read a few columns at a time."""

    frame: pd.DataFrame
    dtype = np.dtype(np.int8)
    """The dtype of nearly all columns. Solvers convert the columns that they need, as for any integer dtype."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.frame), self.frame.shape[1]

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, index: Any) -> Array:
        return np.asarray(self.frame.iloc[index].to_numpy())


def as_column_indexable(X: Any) -> Any:
    """Return X in a form for which `[:, indices]` is fast, without a dense copy of compact data."""
    if has_mixed_dtypes(X):
        return MixedDtypeMatrix(X)
    if isinstance(X, pd.DataFrame) and X.shape[1] and isinstance(X.iloc[:, 0].dtype, pd.SparseDtype):
        X = X.sparse.to_coo() if hasattr(X, "sparse") else X
    return X.tocsc() if sparse.issparse(X) else np.asarray(X)


def average_rows(X: Any, averaging_matrix: sparse.csr_array) -> Any:
    """Return `averaging_matrix @ X` for a column-indexable X, in float32 unless X is float64."""
    dtype = np.float64 if X.dtype == np.float64 else np.float32
    if sparse.issparse(X):
        return sparse.csc_matrix(averaging_matrix @ X, dtype=dtype)
    means = np.empty((averaging_matrix.shape[0], X.shape[1]), dtype=dtype)
    for columns, block in iter_column_blocks(X, np.arange(X.shape[1])):
        means[:, columns[0] : columns[-1] + 1] = averaging_matrix @ block
    return means


def replace_columns(X: Any, indices: Array, values: Array) -> Any:
    """Return a copy of the array or CSC matrix X whose columns `indices` are `values`."""
    if sparse.issparse(X):
        order = np.arange(X.shape[1])
        order[indices] = X.shape[1] + np.arange(len(indices))
        return sparse.hstack([X, sparse.csc_matrix(values, dtype=X.dtype)], format="csc")[:, order]
    X = X.copy()
    X[:, indices] = values
    return X


def summarize_used_columns(X: Any, coef: Array) -> tuple[Array, Array]:
    """Return the indices of the columns with a non-zero `coef`, and their statistics, of shape (5, n_columns).

    The rows are the minimum, the lower and upper quartiles, the maximum and the mean.
    """
    magnitudes = np.abs(np.atleast_2d(coef)).max(axis=0)
    used_indices = np.flatnonzero(magnitudes)
    used_indices = np.sort(used_indices[np.argsort(-magnitudes[used_indices])[:_MAX_SUMMARIZED_COLUMNS]])
    if not isinstance(X, pd.DataFrame):
        X = as_column_indexable(X)
    summaries = np.empty((5, len(used_indices)))
    n_rows = X.shape[0]
    quartile_rows = np.sort(np.random.default_rng(0).permutation(n_rows)[:_MAX_QUARTILE_ROWS])
    width = max(1, _MAX_SUMMARY_BLOCK_VALUES // n_rows)
    for start in range(0, len(used_indices), width):
        block = slice(start, start + width)
        values = X.iloc[:, used_indices[block]] if isinstance(X, pd.DataFrame) else X[:, used_indices[block]]
        values = np.asarray(values.toarray() if sparse.issparse(values) else values, dtype=np.float64)
        ordered = np.sort(values.T.take(quartile_rows, axis=1))
        quartiles = ordered[:, np.array([1, 3]) * (len(quartile_rows) - 1) // 4].T
        summaries[:, block] = [values.min(axis=0), *quartiles, values.max(axis=0), values.mean(axis=0)]
    return used_indices, summaries
