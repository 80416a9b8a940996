"""The regression of the outcome on the covariates and one feature, for many features at once."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from hdselect.arrays import Array
from hdselect.core.fit_data import FitData
from hdselect.stats.clusters import are_matched_sets, build_averaging_matrix, subtract_cluster_minima
from hdselect.stats.likelihoods import Likelihood
from hdselect.stats.newton import compute_linear_predictors, compute_score_limits, fit_batch
from hdselect.stats.residualization import Residualizer, compute_row_norms

SEPARATION_PRIOR_STD = 2.5
"""A heuristic weak prior on an infinite log ratio: per standard deviation, or between a binary feature's values."""
# Data that move an estimate by fewer prior standard deviations, and its variance by a smaller fraction, say nothing.
_NO_INFORMATION_TOLERANCE = 1e-3
_MIN_VARIANCE_RATIO = 1e-14  # A component with less of a standardised feature's variance holds only rounding error.


class Effects(NamedTuple):
    """Effects per unit of each candidate. One on which the data have no information is 0, with NaN margins."""

    effects: Array
    margins: Array  # The distance to the interval's limit that is farther from zero.
    inner_margins: Array  # The distance to the other limit.
    is_separated: Array
    variances: Array
    degrees_of_freedom: Array  # Of the variances; infinite for those of a likelihood.

    @classmethod
    def create_missing(cls, n_candidates: int) -> Effects:
        """Return the effects of candidates that have no estimate."""
        margins, inner_margins, variances, df = np.full((4, n_candidates), np.nan)
        return cls(np.zeros(n_candidates), margins, inner_margins, np.zeros(n_candidates, dtype=bool), variances, df)

    def compute_intervals(self) -> Array:
        """Return the lower and upper limits, of shape (2, n_candidates)."""
        signs = np.where(self.effects < 0, -1, 1)
        return np.sort([self.effects - signs * self.inner_margins, self.effects + signs * self.margins], axis=0)

    def replace_where(self, mask: Array, others: Effects) -> Effects:
        """Return the estimates of `others` where `mask` is true, and these elsewhere."""
        return Effects(*(np.where(mask, *pair) for pair in zip(others, self, strict=True)))


class SingleFeatureModel:
    """The regression on `covariates`, of shape (n_covariates, n_rows), within the blocks of `fit_data.design`.

    Rows are those of `fit_data.row_indices`. With `weights_components`, the comparisons between and within groups are
    weighted as in the tests, by the inverse of the feature's variance in each.
    """

    def __init__(
        self,
        fit_data: FitData,
        covariates: Array,
        case_class: int,
        alpha: float,
        use_efron: bool,
        weights_components: bool,
    ) -> None:
        outcome = fit_data.outcome.take(fit_data.row_indices)
        design = fit_data.design.take(fit_data.row_indices)
        n_rows = len(fit_data.row_indices)
        self._weights = outcome.normalized_weights
        self._component_groups = design.groups if weights_components else None
        self._likelihood = outcome.build_likelihood(case_class, use_efron)
        self._block_centering = None
        if self._likelihood is None:
            self._residualizer = Residualizer(covariates, n_rows, self._weights, outcome.blocks)
            order = np.arange(n_rows)
            self._y = self._residualizer.compute_residuals(outcome.values[None])[0]
        else:
            self._residualizer = Residualizer(covariates, n_rows, blocks=outcome.blocks)
            order = self._likelihood.order
            has_intercept = outcome.has_intercept and outcome.blocks is None
            basis = self._residualizer.basis_with_intercept if has_intercept else self._residualizer.basis
            self._terms = np.sqrt(n_rows) * basis[:, order]
            null_model = np.zeros((n_rows, 1)), np.zeros(len(self._terms) + 1), np.ones(1)
            self._initial_coefs = fit_batch(self._likelihood, self._terms, *null_model).coefs[0]
            if outcome.blocks is not None:
                self._block_centering = Residualizer(covariates[:0], n_rows, blocks=outcome.blocks)

        self._df = self._residualizer.degrees_of_freedom - 1
        self._variance_df = self._df if self._likelihood is None else np.inf
        self._cluster_sum_matrix = None
        if design.has_groups_beside_blocks or np.ptp(self._weights):  # Model-based variances are then invalid.
            cluster_ids = fit_data.cluster_ids
            # The baseline of a block within a cluster does not shrink that cluster's score.
            are_blocks_nested = design.is_matched or design.groups_are_blocks
            if design.is_matched and design.groups is not None and not are_matched_sets(cluster_ids):
                # Groups that link many matched sets leave too few clusters.
                cluster_ids, are_blocks_nested = design.groups, design.groups_are_blocks
            n_clusters = cluster_ids.max() + 1
            self._cluster_sum_matrix = sparse.csr_array((np.ones(n_rows), (cluster_ids[order], np.arange(n_rows))))
            n_contrasts = self._df + 1 + len(self._residualizer.basis) if are_blocks_nested else n_rows - 1
            self._small_sample_factor = n_clusters / max(n_clusters - 1, 1) * n_contrasts / max(self._df, 1)
            self._variance_df = min(n_clusters - 1, self._df)
        self._quantile = stdtrit(self._variance_df, 1 - alpha / 2) if self._variance_df > 0 else np.nan

    def fit(self, columns: Array, is_binary: Array, inflation: Array, is_associated: Array) -> Effects:
        """Return the effects of `columns`, of shape (n_features, n_rows). The other arguments are per feature."""
        max_magnitudes = np.maximum(np.abs(columns).max(axis=1), 1e-300)  # So that squares stay finite.
        residualized = self._residualizer.residualize_columns(columns / max_magnitudes[:, None], scale=True)
        scales = residualized.scales * max_magnitudes
        has_variance = residualized.has_variance
        x = np.ascontiguousarray(residualized.values[has_variance].T)
        is_separated = np.zeros(len(columns), dtype=bool)
        coefs = np.zeros(len(columns))
        variances = np.full(len(columns), np.nan)
        if self._likelihood is None:
            coefs[has_variance], variances[has_variance] = self._fit_least_squares(x)
        else:
            prior_units = self._compute_prior_units(columns, max_magnitudes, is_binary)
            prior_precision = (prior_units / scales / SEPARATION_PRIOR_STD)[has_variance] ** 2
            coefs[has_variance], variances[has_variance], is_separated[has_variance] = self._fit_maximum_likelihood(
                self._likelihood, x, prior_precision
            )
        if self._cluster_sum_matrix is None:
            variances *= inflation
        margins = self._quantile * np.sqrt(variances)
        inner_margins = margins.copy()
        contradicts_test = is_associated & ~is_separated & (np.abs(coefs) < margins)
        if self._likelihood is not None and self._cluster_sum_matrix is None and contradicts_test.any():
            # Wald's interval widens without bound as the classes separate. The score test's does not.
            x = x[self._likelihood.order][:, contradicts_test[has_variance]]
            quantiles = self._quantile * np.sqrt(inflation[contradicts_test])
            fractions = compute_score_limits(
                self._likelihood, self._terms, x, self._initial_coefs, coefs[contradicts_test], quantiles
            )
            inner_margins[contradicts_test] = np.where(
                fractions > 0, (1 - fractions) * np.abs(coefs[contradicts_test]), margins[contradicts_test]
            )
        with np.errstate(over="ignore"):
            variances = variances / scales / scales
        df = np.full(len(columns), float(self._variance_df))
        return Effects(coefs / scales, margins / scales, inner_margins / scales, is_separated, variances, df)

    def _compute_prior_units(self, columns: Array, max_magnitudes: Array, is_binary: Array) -> Array:
        """Return each column's standard deviation or, if it `is_binary`, the distance between its two values."""
        scaled = columns / max_magnitudes[:, None]
        if self._block_centering is None:
            return np.where(is_binary, np.ptp(columns, axis=1), max_magnitudes * scaled.std(axis=1))
        assert self._block_centering.blocks is not None
        heights = subtract_cluster_minima(columns, self._block_centering.blocks)
        deviations = self._block_centering.compute_residuals(scaled)
        stds = compute_row_norms(deviations) / np.sqrt(max(self._block_centering.degrees_of_freedom, 1))
        return np.where(is_binary, heights.max(axis=1), max_magnitudes * stds)

    def _compute_instruments(self, x: Array, regressor: Array) -> Array:
        """Return the direction of the tests' score for the residuals `x` (n_rows, n_features), scaled like `x`.

        It is `regressor`, which is `x` or one column, with each component divided by the variance of `x` in it.
        """
        groups = self._component_groups
        if groups is None:
            return regressor
        n_groups = groups.max() + 1
        component_dfs = n_groups, max(len(groups) - n_groups, 1)
        instruments = np.zeros_like(x)
        for x_part, part, df in zip(*map(self._split_components, (x, regressor)), component_dfs, strict=True):
            variances = self._weights @ x_part**2 / df
            instruments += part / np.where(variances > _MIN_VARIANCE_RATIO, variances, np.inf)
        instruments = self._residualizer.compute_residuals(instruments.T).T
        return np.asarray(instruments * (len(x) - 1) / (instruments * regressor).sum(axis=0))

    def _split_components(self, residuals: Array) -> tuple[Array, Array]:
        """Return the group means of `residuals` divided by the group sizes, and the deviations from those means."""
        groups = self._component_groups
        assert groups is not None
        values = residuals / np.sqrt(self._weights)[:, None] if self._likelihood is None else residuals
        means = (build_averaging_matrix(groups, self._weights) @ values)[groups]
        return means / np.bincount(groups)[groups, None], values - means

    def _fit_least_squares(self, x: Array) -> tuple[Array, Array]:
        """Return the slopes and their variances for the standardised residuals `x`, of shape (n_rows, n_features)."""
        sum_of_squares = len(x) - 1
        instruments = self._compute_instruments(x, x)
        slopes = self._y @ instruments / sum_of_squares
        if self._cluster_sum_matrix is not None:
            influences = instruments * (self._y[:, None] - x * slopes) / sum_of_squares
            return slopes, self._compute_sandwich_variance(influences)
        return slopes, np.maximum(self._y @ self._y / sum_of_squares - slopes**2, 0) / max(self._df, 1)

    def _fit_maximum_likelihood(
        self, likelihood: Likelihood, x: Array, prior_precision: Array
    ) -> tuple[Array, Array, Array]:
        """Return coefficients, variances and a mask of separated features, which are refitted with the prior."""
        instruments = self._compute_instruments(x, x)
        x = x[likelihood.order]
        coefs, influence, is_converged = fit_batch(
            likelihood, self._terms, x, self._initial_coefs, np.zeros(len(prior_precision))
        )
        is_separated = ~is_converged
        if is_separated.any():
            penalized_fit = fit_batch(
                likelihood, self._terms, x[:, is_separated], self._initial_coefs, prior_precision[is_separated]
            )
            coefs[is_separated], influence[is_separated] = penalized_fit[:2]
        slopes, variances = coefs[:, -1], influence[:, -1]
        prior_shifts = np.maximum(1 - variances * prior_precision, np.abs(slopes) * np.sqrt(prior_precision))
        is_estimated = ~is_separated | (prior_shifts > _NO_INFORMATION_TOLERANCE)
        if self._cluster_sum_matrix is not None:
            linear_predictor, direction = (
                compute_linear_predictors(self._terms, x, values) for values in (coefs, influence)
            )
            if self._component_groups is not None:
                direction += (instruments[likelihood.order] - x) * variances
            influences = likelihood.compute_row_scores(linear_predictor, direction)
            if self._component_groups is not None:  # One Newton step towards the root of the tests' score.
                slopes = slopes + np.where(is_separated, 0, influences.sum(axis=0))
                influences -= influences.mean(axis=0)
            sandwich = self._compute_sandwich_variance(influences)
            variances = np.where(is_separated, np.maximum(variances, sandwich), sandwich)
        return np.where(is_estimated, slopes, 0), np.where(is_estimated, variances, np.nan), is_separated & is_estimated

    def _compute_sandwich_variance(self, influences: Array) -> Array:
        """Return the cluster-robust variances for per-row `influences` of shape (n_rows, n_features)."""
        assert self._cluster_sum_matrix is not None
        return np.asarray(((self._cluster_sum_matrix @ influences) ** 2).sum(axis=0) * self._small_sample_factor)
