"""Find the associations that depend on one or two samples."""

import numpy as np
from scipy.special import stdtr

from hdselect.arrays import Array
from hdselect.core.fit_data import FitData
from hdselect.stats.residualization import Residualizer

MAX_INFLUENTIAL_COUNT = 2
# Samples are influential if the slope without them is not significant and at most this fraction of the full slope.
_MAX_REMAINING_SLOPE = 0.5
# Conditioning on a selection costs one projection per member, so larger selections are only checked marginally.
_MAX_JOINT_COUNT = 30
_BLOCK_VALUES = 2**19  # Bounds the memory of one block of columns.


def find_influential_samples(fit_data: FitData, selected_indices: Array, alpha: float) -> dict[int, Array]:
    """Return, by column of X, the one or two rows on which its least-squares association with the outcome rests.

    With those rows the association passes `alpha` after Bonferroni's correction; without them it fails `alpha` itself.
    Each candidate is checked beside the covariates, and each of `selected_indices` also beside the other selected ones.
    Replicates count as one row, and are all returned.
    """
    unit_ids = fit_data.design.unit_ids
    if unit_ids is not None:
        units_by_column = find_influential_samples(fit_data.units, selected_indices, alpha)
        return {column: np.flatnonzero(np.isin(unit_ids, units)) for column, units in units_by_column.items()}
    rows = fit_data.row_indices
    outcome = fit_data.outcome.take(rows)
    covariates = fit_data.winsorized.get_columns(fit_data.covariate_indices)[rows]
    response = outcome.get_response_matrix(covariates)
    corrected_alpha = alpha / max(len(fit_data.candidate_indices), 1)

    def check_columns(indices: Array, residualizer: Residualizer) -> dict[int, Array]:
        columns = fit_data.get_columns(indices)[rows].T
        columns /= np.maximum(np.abs(columns).max(axis=1, keepdims=True), 1e-300)  # So that squares stay finite.
        influential_rows = _delete_leading_rows(columns, response, residualizer, corrected_alpha, alpha)
        return {int(indices[column]): rows[deleted] for column, deleted in influential_rows.items()}

    influential: dict[int, Array] = {}
    residualizer = Residualizer(covariates.T, len(rows), outcome.weights, outcome.blocks)
    width = max(1, _BLOCK_VALUES // len(rows))
    for start in range(0, len(fit_data.candidate_indices), width):
        influential |= check_columns(fit_data.candidate_indices[start : start + width], residualizer)
    if 1 < len(selected_indices) <= min(_MAX_JOINT_COUNT, len(rows) // 4):
        selected = fit_data.winsorized.get_columns(selected_indices)[rows].T
        for member in range(len(selected_indices)):
            others = np.vstack([covariates.T, np.delete(selected, member, axis=0)])
            residualizer = Residualizer(others, len(rows), outcome.weights, outcome.blocks)
            influential |= check_columns(selected_indices[[member]], residualizer)
    return influential


def _delete_leading_rows(
    columns: Array, response: Array, residualizer: Residualizer, corrected_alpha: float, alpha: float
) -> dict[int, Array]:
    """Return, by row of `columns`, the fewest samples among its largest contributors without which it fails `alpha`."""
    degrees_of_freedom = residualizer.degrees_of_freedom - 1
    if degrees_of_freedom <= 2 * MAX_INFLUENTIAL_COUNT:  # Every sample of so few is essential.
        return {}
    x = residualizer.compute_residuals(columns, scale=True)
    y = residualizer.compute_residuals(response, scale=True)
    products = x @ y.T
    outputs = np.abs(products).argmax(axis=1)
    correlations = products[np.arange(len(x)), outputs] / (x.shape[1] - 1)
    indices = np.flatnonzero(_compute_p_values(correlations, degrees_of_freedom) <= corrected_alpha)
    x = x[indices]
    y = y[outputs[indices]] * np.sign(correlations[indices])[:, None]
    pairs = np.stack([x, y], axis=1) / np.sqrt(x.shape[1] - 1)
    grams = pairs @ pairs.mT
    leading_rows = _find_largest_indices(x * y)
    influential_rows: dict[int, Array] = {}
    for deleted_count in range(MAX_INFLUENTIAL_COUNT, 0, -1):
        deleted = leading_rows[:, :deleted_count]
        # Deleting rows S removes r' (I - H)^-1 r from the cross-products, with the residuals r and hat matrix H on S.
        hat_matrices = residualizer.compute_hat_submatrices(deleted)
        residuals = np.take_along_axis(pairs, deleted[:, None, :], axis=2)
        remaining = grams - residuals @ np.linalg.pinv(np.eye(deleted_count) - hat_matrices, rtol=1e-9) @ residuals.mT
        variances = remaining[:, [0, 1], [0, 1]].clip(min=1e-12)
        slopes = remaining[:, 0, 1] / variances[:, 0]
        p_values = _compute_p_values(
            remaining[:, 0, 1] / np.sqrt(variances.prod(axis=1)), degrees_of_freedom - deleted_count
        )
        is_lost = (p_values > alpha) & (slopes <= _MAX_REMAINING_SLOPE * grams[:, 0, 1])
        influential_rows |= dict(zip(indices[is_lost].tolist(), np.sort(deleted[is_lost]), strict=True))
    return influential_rows


def _find_largest_indices(values: Array) -> Array:
    """Return the indices of the `MAX_INFLUENTIAL_COUNT` largest of each row of `values`, which is overwritten."""
    indices = np.empty((len(values), MAX_INFLUENTIAL_COUNT), dtype=np.intp)
    for rank in range(MAX_INFLUENTIAL_COUNT):
        indices[:, rank] = values.argmax(axis=1)
        values[np.arange(len(values)), indices[:, rank]] = -np.inf
    return indices


def _compute_p_values(correlations: Array, degrees_of_freedom: int) -> Array:
    """Return the two-sided p-values of the t-test of partial correlations."""
    t = np.abs(correlations) * np.sqrt(degrees_of_freedom / np.maximum(1 - correlations**2, 1e-14))
    return np.asarray(2 * stdtr(degrees_of_freedom, -t))
