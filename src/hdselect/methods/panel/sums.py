"""Detection of a column that is the sum or difference of others, as a total is of its parts."""

import numpy as np

from hdselect.arrays import Array

# Heuristics. The largest norm that rounding may leave of a sum, relative to the norm of its largest term.
_MAX_ROUNDING_ERROR = 0.03
# The F ratio above which least squares fits better than the sum, as it does for the collinear columns of a spectrum.
_MAX_F_RATIO = 10.0
# The error of arithmetic on the same scale: about 100 float32 epsilons.
_NUMERICAL_ERROR = 1e-5


def is_signed_sum(column: Array, others: Array) -> bool:
    """Return whether `column` equals, up to rounding, a sum of rows of `others` that each have the sign 1 or -1.

    Both must be centred and in their original units; `others` has shape (n_columns, n_rows). A single row counts only
    if it is an exact copy, since two measurements of one quantity can be nearly equal.
    """
    norms = np.linalg.norm(others, axis=1)
    residual_dof = len(column) - 1 - len(others)
    if not len(others) or residual_dof < 1:
        return False
    scaled_coefs = np.linalg.lstsq(others.T / norms, column)[0]
    least_error = np.linalg.norm(column - scaled_coefs / norms @ others)
    signs = np.rint(scaled_coefs / norms).clip(-1, 1) * (np.abs(scaled_coefs) > least_error)
    sum_error = np.linalg.norm(column - signs @ others)
    largest_norm = max(np.linalg.norm(column), (norms * np.abs(signs)).max())
    if sum_error <= _NUMERICAL_ERROR * largest_norm:
        return True
    return bool(
        np.count_nonzero(signs) > 1
        and sum_error <= _MAX_ROUNDING_ERROR * largest_norm
        and sum_error**2 <= least_error**2 * (1 + _MAX_F_RATIO * len(others) / residual_dof)
    )
