"""The largest heteroscedasticity-robust t statistic over many columns, for many outcomes."""

import numpy as np

from hdselect.arrays import Array
from hdselect.kernels.jit import kernel

# Replaces 1 in 1 - r**2, which keeps the t statistic of a perfect correlation finite.
_PADDED_UNIT_VARIANCE = 1.01


@kernel
def update_max_squared_t(
    maxima: Array, correlations: Array, columns: Array, outcomes: Array, is_outcome_predictor: bool
) -> None:
    """Raise `maxima`, one per row of `outcomes`, to its largest squared t with any row of `columns`.

    Rows have unit norm, and `correlations` is `columns @ outcomes.T`. The variance is the larger of the OLS and the
    sandwich variance, so that t, unlike a self-normalised score, keeps growing with a strong correlation. The OLS
    statistic is then an upper bound, and only the few pairs in which it exceeds the maximum need the sandwich variance.
    """
    n_rows = columns.shape[1]
    for column in range(len(columns)):
        for outcome in range(len(outcomes)):
            slope = correlations[column, outcome]
            ols_variance = (_PADDED_UNIT_VARIANCE - slope * slope) / n_rows
            if slope * slope <= maxima[outcome] * ols_variance:
                continue
            predictor = outcomes[outcome] if is_outcome_predictor else columns[column]
            response = columns[column] if is_outcome_predictor else outcomes[outcome]
            sandwich_variance = np.float32(0)
            for row in range(n_rows):
                score = predictor[row] * (response[row] - slope * predictor[row])
                sandwich_variance += score * score
            maxima[outcome] = max(maxima[outcome], slope * slope / max(sandwich_variance, ols_variance))
