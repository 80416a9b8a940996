"""Effects in each candidate's own units: its regression on the outcome and the covariates, as limma fits it."""

from dataclasses import replace
from functools import partial

import numpy as np

from hdselect.arrays import Array
from hdselect.core.association_data import AssociationData
from hdselect.core.feature_scales import compute_effect_units
from hdselect.core.fit_data import FitData
from hdselect.core.outcomes import Continuous, Multiclass
from hdselect.core.threads import limit_blas_threads, map_in_order
from hdselect.methods.marginal import effects
from hdselect.methods.marginal.single_feature_model import Effects, SingleFeatureModel
from hdselect.stats.clusters import build_averaging_matrix


class _ReverseModel(SingleFeatureModel):
    """The least-squares model with the roles exchanged: each feature is the response, and the outcome a regressor."""

    def fit_differences(self, columns: Array, inflation: Array) -> Effects:
        """Return the slopes of `columns` (n_features, n_rows) on the outcome, with variances times `inflation`."""
        estimates = Effects.create_missing(len(columns))
        if not self._y.any():
            return estimates
        max_magnitudes = np.maximum(np.abs(columns).max(axis=1), 1e-300)  # So that squares stay finite.
        residualized = self._residualizer.residualize_columns(columns / max_magnitudes[:, None], scale=True)
        has_variance = residualized.has_variance
        x = residualized.values[has_variance].T
        y = self._y[:, None]
        instruments = self._compute_instruments(x, y)
        contrasts = instruments / (instruments * y).sum(axis=0)
        slopes = np.einsum("ij,ij->j", contrasts, x)
        if self._cluster_sum_matrix is None:
            sum_of_squares = self._y @ self._y
            variances = np.maximum((len(x) - 1) / sum_of_squares - slopes**2, 0) / max(self._df, 1)
            variances *= inflation[has_variance]
        else:
            variances = self._compute_sandwich_variance(contrasts * (x - y * slopes))
        scales = (residualized.scales * max_magnitudes)[has_variance]
        estimates.effects[has_variance] = slopes * scales
        estimates.margins[has_variance] = self._quantile * np.sqrt(variances) * scales
        return estimates._replace(inner_margins=estimates.margins.copy())


def estimate_differences(estimator: effects.EffectEstimator, fit_data: FitData, is_refitted: Array) -> Effects:
    """Return each candidate's adjusted difference between a class and the rest, or per SD of a continuous outcome.

    The candidates in the mask `is_refitted` are weighted as in their tests. An interval that contradicts its test gets
    a test-based limit.
    """
    estimates = _fit_candidates(estimator, effects.apply_effect_weights(fit_data), fit_data, ~is_refitted, False)
    if is_refitted.any():
        test_data = effects.apply_effect_weights(fit_data, effects.compute_test_weights(fit_data, estimator.tests))
        refitted = _fit_candidates(estimator, test_data, fit_data, is_refitted, effects.has_two_components(fit_data))
        estimates = estimates.replace_where(is_refitted, refitted)
    return effects.apply_test_based_limits(estimator, estimates, effects.find_tested_alone(fit_data))[0]


def _fit_candidates(
    estimator: effects.EffectEstimator,
    weighted_data: FitData,
    fit_data: FitData,
    is_requested: Array,
    weights_components: bool,
) -> Effects:
    """Fit the winsorised candidates of `fit_data` in the mask `is_requested`, under the weights of `weighted_data`."""
    winsorized = fit_data.winsorized
    data = AssociationData(weighted_data, winsorized.limits)
    n_candidates = len(fit_data.candidate_indices)
    estimates = Effects.create_missing(n_candidates)
    is_multiclass = isinstance(fit_data.outcome, Multiclass)
    case_classes = estimator.tests.class_indices if is_multiclass else np.ones(n_candidates, dtype=np.intp)

    def fit_block(model: _ReverseModel, candidates: Array) -> None:
        columns = winsorized.get_columns(fit_data.candidate_indices[candidates])[fit_data.row_indices].T
        block_estimates = model.fit_differences(columns, estimator.tests.inflation[candidates])
        for destination, values in zip(estimates, block_estimates, strict=True):
            destination[candidates] = values

    with limit_blas_threads():
        for case_class in np.unique(case_classes[is_requested]):
            regressor = _build_regressor(winsorized, case_class)
            outcome = Continuous(regressor, weighted_data.outcome.weights, blocks=fit_data.outcome.blocks)
            model = _ReverseModel(
                replace(fit_data, outcome=outcome),
                data.covariates.T,
                case_class,
                estimator.alpha,
                estimator.use_efron,
                weights_components,
            )
            members = np.flatnonzero(is_requested & (case_classes == case_class))
            blocks = [members[block] for block in data.iter_block_slices() if block.start < len(members)]
            list(map_in_order(partial(fit_block, model), blocks, estimator.n_jobs))
    return estimates


def _build_regressor(fit_data: FitData, case_class: int) -> Array:
    """Return the indicator of `case_class` or, for a continuous outcome, its values in standard deviations."""
    outcome = fit_data.outcome
    if outcome.has_classes:
        return np.asarray(outcome.stratification_labels == case_class, dtype=np.float64)
    rows = fit_data.row_indices
    values = outcome.values / np.abs(outcome.values[rows]).max()
    return np.asarray(values / (compute_effect_units(values[rows, None], fit_data.design.take(rows))["sd"][0] or 1))


def compute_class_means(fit_data: FitData, n_classes: int) -> Array:
    """Return the weighted means of the columns of `fit_data`, of shape (n_classes, n_features)."""
    rows = fit_data.row_indices
    outcome = fit_data.outcome.take(rows)
    classes, codes = np.unique(outcome.stratification_labels, return_inverse=True)
    averaging_matrix = build_averaging_matrix(codes, outcome.weights).toarray()
    means = np.full((n_classes, fit_data.X.shape[1]), np.nan)
    with limit_blas_threads():
        for indices, chunk in fit_data.iter_chunks(np.arange(fit_data.X.shape[1])):
            means[np.ix_(classes, indices)] = averaging_matrix @ chunk[rows]
    return means
