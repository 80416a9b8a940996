"""The predictive model of `Marginal`, fitted to the associated features."""

import numpy as np

from hdselect.arrays import Array
from hdselect.core.fit_data import FitData
from hdselect.core.outcomes import Multiclass
from hdselect.core.refit import fit_covariates_and_intercept
from hdselect.kernels.enet.cross_validation import N_FOLDS
from hdselect.kernels.random import derive_key
from hdselect.resampling.ridge_refit import fit_ridge_coefficients
from hdselect.stats.glm import fit_ridge_logistic
from hdselect.stats.residualization import Residualizer

_MAX_PREDICTORS = 500  # A heuristic that bounds the time and memory of the ridge fit.
_CLASS_SCORE_PRIOR_VARIANCE = 10  # Of a multinomial fit. A heuristic: flexibility against overconfidence.
_REFIT_STREAM = 4  # Identifies the random stream of the ridge fit's folds.


def fit_predictor(
    fit_data: FitData, is_selected: Array, z: Array, effects: Array, seed: int
) -> tuple[Array, Array | float]:
    """Return `coef_` and `intercept_` of a ridge fit on the covariates and the selected candidates of largest |z|."""
    is_used = np.zeros(len(is_selected), dtype=bool)
    is_used[np.argsort(-np.abs(z) * is_selected, kind="stable")[:_MAX_PREDICTORS]] = True
    is_used &= is_selected
    if isinstance(fit_data.outcome, Multiclass):
        return _fit_multinomial(fit_data, np.r_[fit_data.covariate_indices, fit_data.candidate_indices[is_used]])
    if fit_data.n_clusters < N_FOLDS:  # Too few to choose a penalty: average the variables' own models.
        return fit_covariates_and_intercept(fit_data, effects * is_used / max(is_used.sum(), 1))
    # The solver reads X itself, so it gets a copy of the few winsorised columns.
    columns = fit_data.get_columns(np.r_[fit_data.covariate_indices, fit_data.candidate_indices[is_used]])
    reduced = FitData(columns, fit_data.outcome, np.arange(len(fit_data.covariate_indices)), fit_data.design)
    coefs = np.zeros(len(is_used))
    coefs[is_used] = fit_ridge_coefficients(reduced, is_used[is_used], derive_key(seed, _REFIT_STREAM))
    return fit_covariates_and_intercept(fit_data, coefs)


def _fit_multinomial(fit_data: FitData, indices: Array) -> tuple[Array, Array]:
    """Return coefficients and intercepts of a multinomial ridge fit on the columns `indices`.

    The penalty is proportional to the number of columns, so that the prior variance of a class's score is constant.
    """
    outcome = fit_data.outcome
    n_rows = fit_data.X.shape[0]
    class_proportions = np.bincount(outcome.stratification_labels, outcome.weights) / outcome.weights.sum()
    coefs = np.zeros((len(class_proportions), fit_data.X.shape[1]))
    if not len(indices):
        return coefs, np.log(np.maximum(class_proportions, 1e-300))
    penalty = len(indices) / _CLASS_SCORE_PRIOR_VARIANCE
    if outcome.blocks is not None:
        coefs[:, indices], intercepts = outcome.fit_within_blocks(fit_data.get_columns(indices), penalty)
        return coefs, intercepts
    columns = Residualizer(np.empty((0, n_rows)), n_rows).residualize_columns(
        fit_data.get_columns(indices).T, scale=True
    )
    slopes, intercepts = fit_ridge_logistic(columns.values.T, outcome.stratification_labels, outcome.weights, penalty)
    coefs[:, indices] = slopes / columns.scales
    return coefs, intercepts - coefs[:, indices] @ columns.means
