"""Each candidate's interaction with the arm, in a regression that also holds the candidate's main effect."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from hdselect.arrays import Array
from hdselect.core.threads import limit_blas_threads, map_in_order
from hdselect.methods.interactions.trial import Trial
from hdselect.methods.marginal.associations import compute_q_values
from hdselect.methods.marginal.component_tests import MIN_P_VALUE
from hdselect.methods.marginal.corrections import estimate_variance_inflation
from hdselect.methods.marginal.effects import apply_effect_weights
from hdselect.methods.marginal.single_feature_model import SEPARATION_PRIOR_STD, SingleFeatureModel
from hdselect.stats.likelihoods import Likelihood
from hdselect.stats.newton import compute_linear_predictors, fit_batch
from hdselect.stats.residualization import compute_row_norms

_MAX_BLOCK_VALUES = 2**16  # Values per batch of models. A heuristic: cache use against the overhead per batch.
# A product is collinear with the other terms if they leave less than this fraction of its norm: 100 float32 epsilons.
_COLLINEARITY_TOLERANCE = 1e-5
_MIN_VARIANCE = 1e-300  # Replaces the variance of a perfect fit, as a divisor.
_MAX_DEGREES_OF_FREEDOM = 1e9  # Stands for those of a likelihood, which are infinite.


class InteractionEffects(NamedTuple):
    """Per unit of each candidate: its slope or log ratio in the treated arm, less that in the reference arm."""

    effects: Array
    """NaN, like `margins`, for a candidate that does not vary in both arms. Its p-value is 1."""
    margins: Array
    p_values: Array
    q_values: Array

    @property
    def is_estimated(self) -> Array:
        return np.isfinite(self.effects)


class _Estimates(NamedTuple):
    """The coefficients of products, before any correction that pools the candidates."""

    coefs: Array
    variances: Array
    degrees_of_freedom: Array
    variance_ratios: Array
    """The sandwich variance divided by `variances`."""
    ratio_noise: Array
    """The relative sampling variance of `variance_ratios`; 0 where `variances` is the sandwich variance."""


class _ProductFit(NamedTuple):
    """The fits of standardised products. The last three fields have the shape (n_rows, n_products)."""

    coefs: Array
    variances: Array
    influences: Array
    residuals: Array
    directions: Array
    """The part of each product that the other terms do not explain, in any unit."""


class _InteractionModel(SingleFeatureModel):
    """The regression on the covariates, the arm, one feature, and that feature's product with the arm."""

    def __init__(self, trial: Trial, alpha: float) -> None:
        terms = np.vstack([trial.covariates, trial.arm])
        super().__init__(apply_effect_weights(trial.fit_data), terms, 1, alpha, True, weights_components=False)
        self._centered_arm = trial.centered_arm

    def fit_products(self, features: Array) -> _Estimates:
        """Return the estimates for standardised `features`, of shape (n_features, n_rows); NaN where there is none."""
        n_rows = features.shape[1]
        main_terms = self._residualizer.residualize_columns(features, scale=True)
        products = features * self._centered_arm
        min_norms = _COLLINEARITY_TOLERANCE * compute_row_norms(products)
        products = self._residualizer.compute_residuals(products)
        products -= main_terms.values * np.vecdot(main_terms.values, products)[:, None] / (n_rows - 1)
        norms = compute_row_norms(products)
        residual_df = self._df - main_terms.has_variance
        is_estimable = (norms > min_norms) & (residual_df > 0)
        estimates = _Estimates(*np.full((len(_Estimates._fields), len(features)), np.nan))
        if not is_estimable.any():
            return estimates

        scales = norms[is_estimable] / np.sqrt(n_rows - 1)
        x = np.ascontiguousarray(products[is_estimable].T / scales)
        main_x = np.ascontiguousarray(main_terms.values[is_estimable].T)
        if self._likelihood is None:
            fit = self._fit_product_by_least_squares(x, main_x, residual_df[is_estimable])
        else:
            fit = self._fit_product_by_likelihood(self._likelihood, x, main_x, (SEPARATION_PRIOR_STD * scales) ** -2)
        standardized = self._estimate_variances(fit, residual_df[is_estimable])
        rescaled = standardized._replace(coefs=fit.coefs / scales, variances=standardized.variances / scales**2)
        for destination, values in zip(estimates, rescaled, strict=True):
            destination[is_estimable] = values
        return estimates

    def _fit_product_by_least_squares(self, x: Array, main_x: Array, residual_df: Array) -> _ProductFit:
        """Fit the orthogonal, standardised products `x` and main terms `main_x`, of shape (n_rows, n_features)."""
        sum_of_squares = len(x) - 1
        coefs = self._y @ x / sum_of_squares
        residuals = self._y[:, None] - x * coefs - main_x * (self._y @ main_x / sum_of_squares)
        variances = (residuals**2).sum(axis=0) / residual_df / sum_of_squares
        return _ProductFit(coefs, variances, x * residuals / sum_of_squares, residuals, x)

    def _fit_product_by_likelihood(
        self, likelihood: Likelihood, x: Array, main_x: Array, prior_precision: Array
    ) -> _ProductFit:
        """Fit as in `_fit_product_by_least_squares`. A product without a finite estimate gets `prior_precision`."""
        x = x[likelihood.order]
        main_x = main_x[likelihood.order]
        initial_coefs = np.append(self._initial_coefs, 0)
        coefs, influence, is_converged = fit_batch(
            likelihood, self._terms, x, initial_coefs, np.zeros(x.shape[1]), own_covariate=main_x
        )
        if not is_converged.all():
            columns = ~is_converged
            coefs[columns], influence[columns], _ = fit_batch(
                likelihood,
                self._terms,
                x[:, columns],
                initial_coefs,
                prior_precision[columns],
                own_covariate=main_x[:, columns],
            )
        linear_predictor = compute_linear_predictors(self._terms, x, coefs, main_x)
        directions = compute_linear_predictors(self._terms, x, influence, main_x)
        influences = likelihood.compute_row_scores(linear_predictor, directions)
        residuals = likelihood.compute_derivatives(linear_predictor, self._terms[:0], x).residuals
        return _ProductFit(coefs[:, -1], influence[:, -1], influences, residuals, directions)

    def _estimate_variances(self, fit: _ProductFit, residual_df: Array) -> _Estimates:
        """Return `fit` with its sandwich variance if the design needs it, and otherwise with the ratio to that."""
        n_rows, n_products = fit.influences.shape
        leverages = _normalize_squares(fit.directions)
        if self._cluster_sum_matrix is not None:
            # Satterthwaite's degrees of freedom, which are few if few clusters carry the product.
            effective_counts = 1 / ((self._cluster_sum_matrix @ leverages) ** 2).sum(axis=0)
            df = np.minimum(effective_counts, self._variance_df)
            variances = self._compute_sandwich_variance(fit.influences)
            return _Estimates(fit.coefs, variances, df, np.ones(n_products), np.zeros(n_products))
        sandwich_variances = (fit.influences**2).sum(axis=0) * n_rows / residual_df
        kurtoses = n_rows * (_normalize_squares(fit.residuals) ** 2).sum(axis=0)
        ratio_noise = np.maximum(kurtoses - 1, 2) * np.maximum((leverages**2).sum(axis=0) - 1 / n_rows, 0)
        df = residual_df if self._likelihood is None else np.full(n_products, _MAX_DEGREES_OF_FREEDOM)
        ratios = sandwich_variances / np.maximum(fit.variances, _MIN_VARIANCE)
        return _Estimates(fit.coefs, fit.variances, df, ratios, ratio_noise)


def _normalize_squares(values: Array) -> Array:
    """Return the squares of `values`, divided by their sum in each column."""
    squares = values**2
    return np.asarray(squares / np.maximum(squares.sum(axis=0), _MIN_VARIANCE))


def estimate_interactions(trial: Trial, alpha: float, n_jobs: int | None = 1) -> InteractionEffects:
    """Return each candidate's interaction, with Wald's test and an interval at the level 1 - `alpha`.

    As in `Marginal`, a variance is inflated if the sandwich estimate shows that the model's is too small.
    """
    n_candidates, n_units = trial.features.shape
    width = max(1, _MAX_BLOCK_VALUES // n_units)
    with limit_blas_threads():
        model = _InteractionModel(trial, alpha)

        def fit_block(start: int) -> _Estimates:
            return model.fit_products(trial.features[start : start + width].astype(np.float64))

        blocks = list(map_in_order(fit_block, range(0, n_candidates, width), n_jobs))
    estimates = _Estimates(*map(np.concatenate, zip(*blocks, strict=True)))
    is_estimated = np.isfinite(estimates.coefs)
    inflation, inflation_variance = estimate_variance_inflation(
        np.where(is_estimated, estimates.variance_ratios, 1),
        np.where(is_estimated, estimates.ratio_noise, 0),
        np.zeros(n_candidates, dtype=bool),
    )
    standard_errors = np.sqrt(np.maximum(estimates.variances * inflation, _MIN_VARIANCE))
    df = 1 / (1 / estimates.degrees_of_freedom + inflation_variance / 2)
    p_values = np.maximum(2 * stdtr(df, -np.abs(estimates.coefs) / standard_errors), MIN_P_VALUE)
    p_values[~is_estimated] = 1
    margins = stdtrit(df, 1 - alpha / 2) * standard_errors
    q_values = compute_q_values(p_values, [], is_estimated)
    return InteractionEffects(estimates.coefs / trial.scales, margins / trial.scales, p_values, q_values)


def estimate_treatment_effect(trial: Trial, is_member: Array, alpha: float) -> tuple[float, float, float]:
    """Return the arm's coefficient beside the covariates, and its limits, among the units in the mask `is_member`.

    All three are NaN if those units give no finite estimate.
    """
    rows = np.flatnonzero(is_member)
    no_estimate = np.nan, np.nan, np.nan
    if len(np.unique(trial.arm[rows])) < 2:
        return no_estimate
    outcome = trial.outcome.take(rows)
    if not np.ptp(outcome.encode_values()) or not outcome.values.any():
        return no_estimate
    fit_data = trial.fit_data.take_rows(rows)
    model = SingleFeatureModel(apply_effect_weights(fit_data), trial.covariates[:, rows], 1, alpha, True, False)
    estimates = model.fit(trial.arm[None, rows], np.array([True]), np.ones(1), np.array([False]))
    lower, upper = estimates.compute_intervals()[:, 0]
    if np.isnan(lower) or estimates.is_separated[0]:
        return no_estimate
    return float(estimates.effects[0]), float(lower), float(upper)
