"""Apply winsorisation limits to a copy of a table of predictors."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hdselect.core.matrices import as_column_indexable, has_mixed_dtypes
from hdselect.data.frames import assign_cells, is_sparse
from hdselect.stats.outliers import ColumnLimits


def clip_columns(X: Any, limits: ColumnLimits) -> Any:
    """Return a copy of the table or matrix `X` within `limits`, stored as `X` is; or `X` itself if there are none."""
    if not len(limits.indices):
        return X
    if isinstance(X, pd.DataFrame) and (is_sparse(X) or has_mixed_dtypes(X)):
        names = X.columns[limits.indices]
        clipped = limits.clip(X[names].to_numpy(np.float64, copy=True), limits.indices)
        X = X.copy(deep=False)
        X[names] = pd.DataFrame(clipped, X.index, names).astype(X.dtypes[names])
        return X
    columns = as_column_indexable(X)[:, limits.indices]
    clipped = limits.clip(columns.toarray() if sparse.issparse(columns) else columns, limits.indices)
    return assign_cells(X, (slice(None), limits.indices), clipped)
