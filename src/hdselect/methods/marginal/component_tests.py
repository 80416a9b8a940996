"""The least-squares t- or F-test of every feature in one error component, with the corrections of `corrections`."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, chdtri, fdtrc, ndtr, ndtri, stdtr

from hdselect.arrays import Array
from hdselect.core.outcomes import Outcome
from hdselect.methods.marginal import corrections
from hdselect.methods.marginal.components import ErrorComponent, compute_orthonormal_basis

# A heuristic. From here on a feature's own variance suffices, and its units have no influence.
_MIN_UNMODERATED_DOF = 20
MIN_P_VALUE = 1e-300  # Near the float64 underflow, so that normal scores and logarithms stay finite.
_EPSILON = 1e-14  # The float64 rounding error of sums over unit-norm vectors.


class FeatureStatistics(NamedTuple):
    """The sufficient statistics of the test, with one entry per feature."""

    residual_norm: Array
    r_squared: Array  # The proportion of the feature's variance that the outcome explains.
    output_index: Array  # The output, such as a class, with which it correlates most.
    correlation: Array  # With that output.
    variance_ratio: Array  # The sandwich variance divided by the model-based variance.
    variance_ratio_noise: Array  # The relative sampling variance of that ratio.
    block_variance_ratio: Array  # The variance under permutation within blocks, divided by the model-based variance.
    skewness: Array
    kurtosis: Array


class ComponentScores(NamedTuple):
    """The test results of one component, with one entry per feature."""

    p_values: Array
    z: Array  # Signed, for `output_index` alone.
    output_index: Array
    information: Array
    inflation: Array
    discount: Array  # The corrected squared score divided by the uncorrected one.


class ComponentTest:
    """Tests features against `responses`, the centred numeric outcome of shape (n_outputs, n_samples)."""

    def __init__(self, component: ErrorComponent, responses: Array, outcome: Outcome) -> None:
        self.component = component
        self._outcome = outcome
        self._responses, response_norms = component.residualize(responses)
        self._response_norm = float(np.linalg.norm(response_norms))
        self.basis = compute_orthonormal_basis(self._responses)
        self.df = component.degrees_of_freedom - len(self.basis)
        fitted_basis = np.vstack([component.fixed_basis, self.basis]) if outcome.has_classes else component.fixed_basis
        self._residual_row_dof = np.maximum(component.row_dof - (fitted_basis**2).sum(axis=0), 0.05)
        # The two members of a pair are redundant.
        self._rows_per_dof = len(component.row_dof) / max(component.row_dof.sum(), 1)
        self._block_variances = None  # Per output and row, the outcome's variance in the row's block, relative to all.
        if component.blocks is not None and outcome.has_classes:
            block_dof = np.bincount(component.blocks, component.row_dof)
            sums_of_squares = np.array([np.bincount(component.blocks, y * y) for y in self._responses])
            self._block_variances = (sums_of_squares * block_dof.sum() / block_dof)[:, component.blocks]

    @property
    def is_informative(self) -> bool:
        return len(self.basis) > 0 and self.df > 0

    @property
    def is_moderated(self) -> bool:
        return self.df < _MIN_UNMODERATED_DOF

    def compute_statistics(self, columns: Array) -> FeatureStatistics:
        """Return the statistics of the centred `columns`, of shape (n_features, n_samples)."""
        x, residual_norm = self.component.residualize(columns)
        n_rows = x.shape[1]
        correlations = x @ self._responses.T
        loadings = x @ self.basis.T
        output_index = np.abs(correlations).argmax(axis=1)
        correlation = correlations[np.arange(len(x)), output_index]
        y = self._responses[output_index] if len(self._responses) > 1 else self._responses

        # Use the moments of the residuals, because a large difference between classes itself causes skewness.
        residuals = x - loadings @ self.basis
        squares = residuals * residuals
        sum_of_squares = np.maximum(squares.sum(axis=1), _EPSILON)
        fourth_moment = _compute_row_dots(squares, squares) / sum_of_squares**2
        skewness = (
            np.sqrt(n_rows)
            * _compute_row_dots(squares, residuals)
            / sum_of_squares**1.5
            * (self._responses**3).sum(axis=1)[output_index]
        )
        excess_kurtoses = [
            np.maximum(n_rows * moment - 3, 0)
            for moment in (fourth_moment, (self._responses**4).sum(axis=1)[output_index])
        ]

        leverage = y * y
        variance_df = self.df
        if not self._outcome.has_classes:  # The variance of the outcome may depend on the feature.
            leverage = x * x
            variance_df = self.df + 1
            squares = (y - correlation[:, None] * x) ** 2
            sum_of_squares = np.maximum(squares.sum(axis=1), _EPSILON)
            fourth_moment = _compute_row_dots(squares, squares) / sum_of_squares**2
        variance_ratio = _compute_row_dots(leverage / self._residual_row_dof, squares) * variance_df / sum_of_squares
        ratio_noise = (
            np.maximum(n_rows * fourth_moment - 1, 2)
            * np.maximum(_compute_row_dots(leverage, leverage) - 1 / n_rows, _EPSILON)
            * (residual_norm > 0)
        )
        shape_statistics = (
            skewness * np.sign(correlation),
            excess_kurtoses[0] * excess_kurtoses[1] / n_rows * self._rows_per_dof,
        )
        return FeatureStatistics(
            residual_norm,
            _compute_row_dots(loadings, loadings),
            output_index,
            correlation,
            variance_ratio,
            ratio_noise * self._rows_per_dof,
            self._compute_block_variance_ratios(x, output_index),
            *shape_statistics,
        )

    def _compute_block_variance_ratios(self, x: Array, output_index: Array) -> Array:
        """Return ratios above 1 where the unit-norm residuals `x` vary most in the blocks where the outcome does."""
        if self._block_variances is None:
            return np.ones(len(x))
        return np.asarray(((x * x) @ self._block_variances.T)[np.arange(len(x)), output_index])

    def compute_scores(
        self, statistics: FeatureStatistics, n_distinct_values: Array, *, may_moderate: bool = True
    ) -> ComponentScores:
        """Return the corrected tests. `n_distinct_values` is defined in `Associations`.

        `may_moderate` allows the features' variances to share a prior if the samples are few.
        """
        is_discrete = n_distinct_values < 4
        has_variance = statistics.residual_norm > 0
        unexplained = 1 - statistics.r_squared
        variances = np.where(unexplained > _EPSILON, unexplained, 0) / self.df
        df = np.full(len(has_variance), float(self.df))
        if may_moderate and self.is_moderated:
            variances, df = corrections.moderate_variances(
                variances * statistics.residual_norm**2, self.df, has_variance & ~is_discrete
            )
            variances /= np.where(has_variance, statistics.residual_norm, 1) ** 2
        # Two tables of counts can agree perfectly by chance, so their score is Pearson's, which is bounded.
        is_contingency_table = is_discrete & self._outcome.has_classes
        variances = np.where(
            is_contingency_table, 1 / self.component.degrees_of_freedom, np.maximum(variances, _EPSILON)
        )
        df = np.where(is_contingency_table, 1e9, df)

        t = np.abs(statistics.correlation) / np.sqrt(variances)
        inflation, inflation_variance = corrections.estimate_variance_inflation(
            statistics.variance_ratio, statistics.variance_ratio_noise, is_contingency_table
        )
        # For a table of counts, this gives the variance of the Cochran-Mantel-Haenszel test if that is larger.
        score_variances = np.maximum(inflation, is_contingency_table * statistics.block_variance_ratio)
        weights = self._outcome.weights  # Unequal weights reduce the effective sample size (Kish).
        effective_df = 1 / (1 / df + inflation_variance / 2 + weights.var() / weights.mean() ** 2 / self.df)
        z = -ndtri(np.maximum(stdtr(effective_df, -t / np.sqrt(score_variances)), MIN_P_VALUE / 2))
        z = (
            corrections.correct_for_shape(z, statistics.skewness, statistics.kurtosis, n_distinct_values == 2)
            * has_variance
        )
        uncorrected_z = -ndtri(np.maximum(stdtr(df, -t), MIN_P_VALUE / 2))
        discount = np.minimum(np.divide(z, uncorrected_z, out=np.ones_like(z), where=uncorrected_z > _EPSILON), 1) ** 2
        if len(self.basis) == 1:
            p_values = 2 * ndtr(-z)
        else:
            p_values = _compute_joint_p_values(statistics.r_squared / variances, len(self.basis), df, discount)
        information = (
            np.divide(self._response_norm, statistics.residual_norm, out=np.zeros_like(z), where=has_variance) ** 2
        )
        information *= self.component.degrees_of_freedom
        return ComponentScores(
            p_values, z * np.sign(statistics.correlation), statistics.output_index, information, inflation, discount
        )

    def compute_category_p_value(self, levels: Array, discount: float) -> float:
        """Test the indicators `levels` jointly by Pillai's trace, which for one output is the F-test."""
        basis = compute_orthonormal_basis(self.component.residualize(levels)[0])
        trace = ((basis @ self.basis.T) ** 2).sum()
        ranks = (len(basis), len(self.basis))
        if not len(basis) or self.component.degrees_of_freedom <= max(ranks):
            return 1.0
        if self._outcome.has_classes:
            return float(
                _compute_joint_p_values(trace * self.component.degrees_of_freedom, ranks[0] * ranks[1], 1e9, discount)
            )
        df = self.component.degrees_of_freedom - len(basis)
        return float(_compute_joint_p_values(trace / max(1 - trace, _EPSILON) * df, len(basis), df, discount))


def _compute_joint_p_values(
    statistic: Array | float, n_terms: int, df: Array | float, discount: Array | float
) -> Array:
    """Return p-values of an F-test of `n_terms` terms, with its chi-squared equivalent multiplied by `discount`."""
    p_values = np.maximum(fdtrc(n_terms, df, np.asarray(statistic) / n_terms), MIN_P_VALUE)
    return np.asarray(np.maximum(chdtrc(n_terms, chdtri(n_terms, p_values) * discount), p_values))


def _compute_row_dots(first: Array, second: Array) -> Array:
    """Return the dot products of corresponding rows. A single row is broadcast."""
    return np.asarray(np.einsum("...j,...j->...", first, second))
