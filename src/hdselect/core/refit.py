"""Complete the coefficients of the candidate features to a predictive model."""

import numpy as np

from hdselect.arrays import Array
from hdselect.core.fit_data import FitData


def fit_covariates_and_intercept(fit_data: FitData, coefs: Array) -> tuple[Array, float]:
    """Return `coef_` and `intercept_`, fitting covariates and intercept with the candidates fixed at `coefs`."""
    used_indices = np.flatnonzero(coefs)
    offset = fit_data.get_columns(fit_data.candidate_indices[used_indices]) @ coefs[used_indices]
    offset_mean = offset.mean()
    all_coefs = fit_data.expand_to_all_features(coefs.astype(np.float64))
    covariates = fit_data.get_columns(fit_data.covariate_indices)
    all_coefs[fit_data.covariate_indices], intercept = fit_data.outcome.fit_unpenalized(
        covariates, offset - offset_mean
    )
    if fit_data.outcome.has_intercept:
        return all_coefs, float(intercept - offset_mean)
    mean_risk_score = offset_mean + covariates.mean(axis=0) @ all_coefs[fit_data.covariate_indices]
    return all_coefs, -float(mean_risk_score)
