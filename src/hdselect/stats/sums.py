"""Find the columns that are sums of others, as a total is of its left and right halves."""

import numpy as np

from hdselect.arrays import Array

# Heuristics. The most terms in one sum, and the norm that rounding may leave, relative to that of the smallest term.
_MAX_TERM_COUNT = 6
_MAX_ROUNDING_ERROR = 2e-3
# A column with fewer distinct values can equal a sum by chance.
_MIN_DISTINCT_VALUES = 10
# Sums are sought on about this many rows, and callers pass at most this many columns. Both bound the time; heuristics.
_MAX_ROW_COUNT = 300
MAX_SUM_CANDIDATES = 300


def find_exact_sums(columns: Array) -> dict[int, list[int]]:
    """Return by index each of `columns` (n_columns, n_rows) that is a sum of two or more others, and their indices.

    Terms are subtracted greedily, each time the one that leaves the least variance.
    """
    columns = columns[:, :: 1 + columns.shape[1] // _MAX_ROW_COUNT]
    scaled = columns / max(np.abs(columns).max(initial=0), 1e-300)  # So that squares stay finite.
    centered = scaled - scaled.mean(axis=1, keepdims=True)
    gram = centered @ centered.T
    variances = np.diag(gram)
    residual_products = gram.copy()
    is_available = (variances > 0) & ~np.eye(len(gram), dtype=bool)
    term_history = []
    sums: dict[int, list[int]] = {}
    for _ in range(min(_MAX_TERM_COUNT, len(columns) - 1)):
        terms = np.where(is_available, variances - 2 * residual_products, np.inf).argmin(axis=1)
        is_available[np.arange(len(terms)), terms] = False
        residual_products -= gram[terms]
        term_history.append(terms)
        if len(term_history) < 2:
            continue
        errors = np.linalg.norm(scaled - scaled[term_history].sum(axis=0), axis=1)
        tolerances = _MAX_ROUNDING_ERROR * np.sqrt(variances[term_history].min(axis=0))
        for total in np.flatnonzero(errors < tolerances).tolist():
            if len(np.unique(columns[total])) >= _MIN_DISTINCT_VALUES:
                sums.setdefault(total, sorted(int(terms[total]) for terms in term_history))
    return sums
