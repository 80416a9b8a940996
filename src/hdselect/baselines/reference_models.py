"""Reference models for predictive performance: the covariates alone, and ridge regression on all features."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from hdselect.arrays import Array
from hdselect.core import inputs
from hdselect.core.fit_data import FitData
from hdselect.core.outcomes import OUTCOME_TYPES, MultiOutput, Outcome
from hdselect.core.residualized_candidates import ResidualizedCandidates
from hdselect.core.selector import COMPACT_DTYPES, Selector
from hdselect.core.threads import limit_blas_threads
from hdselect.stats.decomposition import compute_all_axes
from hdselect.stats.ridge import tune_ridge

_RELATIVE_PENALTIES = np.geomspace(1e4, 1e-7, 34)  # In units of the mean eigenvalue; spectra need the smallest.
_MIN_RELATIVE_EIGENVALUE = 1e-11  # Relative to the largest. A heuristic: smaller ones are rounding error.


class CovariatesAlone(Selector):
    """The covariate-only model. Saved models record this class's name as their `method`."""

    outcome_types = OUTCOME_TYPES
    _accepted_dtypes = COMPACT_DTYPES
    _accepts_mixed_dtypes = True
    _accepts_sparse = True

    def __init__(self, *, logistic: bool = False, covariates: inputs.Covariates = None) -> None:
        self.logistic = logistic
        self.covariates = covariates

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, strata: Any = None) -> Self:
        is_multi_output = np.ndim(y) == 2 and np.shape(y)[1] > 1 and inputs.get_survival_columns(y) is None
        values = np.asarray(y, dtype=np.float64) if is_multi_output else None
        fit_data = self._read_problem(
            X, y if values is None else values[:, np.ptp(values, axis=0).argmax()], sample_weight, groups, strata
        )
        if values is not None:
            self.kind_ = MultiOutput
            outcome = MultiOutput(values, fit_data.outcome.weights)
            fit_data = replace(fit_data, outcome=outcome).with_design(groups, strata)
        fit_data = fit_data.units
        with limit_blas_threads():
            coefs, intercepts = self._fit_coefficients(fit_data, fit_data.outcome.take(fit_data.row_indices))
        self.coef_, self.intercept_ = (coefs, intercepts) if len(coefs) > 1 else (coefs[0], float(intercepts[0]))
        self.selected_ = fit_data.expand_to_all_features(np.asarray(coefs[:, fit_data.candidate_indices].any(axis=0)))
        return self._finish_fit(X)

    def _fit_coefficients(self, fit_data: FitData, outcome: Outcome) -> tuple[Array, Array]:
        """Return coefficients (n_outputs, n_features) and intercepts. `outcome` covers `fit_data.row_indices`."""
        slopes, intercepts = outcome.fit_low_dimensional(
            fit_data.get_columns(fit_data.covariate_indices)[fit_data.row_indices]
        )
        return fit_data.expand_to_all_features(
            np.zeros((len(slopes), len(fit_data.candidate_indices))), slopes
        ), intercepts

    def _evidence(self) -> dict[str, Array]:
        return {}

    def _strength(self) -> Array:
        return self.selected_.astype(np.float64)


class Ridge(CovariatesAlone):
    """Least-squares ridge regression, at the penalty of least error when each sample or group is left out in turn.

    Classes enter as indicators and survival as martingale residuals. A logistic or Cox model of the left-out
    predictions then puts the score on the outcome's scale.
    """

    def _fit_coefficients(self, fit_data: FitData, outcome: Outcome) -> tuple[Array, Array]:
        data = ResidualizedCandidates(fit_data)
        responses = outcome.get_response_matrix(data.covariates)
        target = data.residualizer.compute_residuals(responses)
        axes = compute_all_axes(data.values, _MIN_RELATIVE_EIGENVALUE)
        if not len(axes.values):
            return super()._fit_coefficients(fit_data, outcome)
        penalties = _RELATIVE_PENALTIES * axes.values.mean()
        ridge = tune_ridge(target, axes, penalties, _get_fixed_axes(data), fit_data.cluster_ids)
        slopes = (data.values @ ridge.dual_coefs.T.astype(data.values.dtype)).T / data.norms
        if outcome.is_least_squares:
            return data.complete_coefficients(slopes, responses)
        held_out_predictions = (target - ridge.held_out_residuals) / np.sqrt(outcome.normalized_weights)
        coefs, intercepts = outcome.fit_low_dimensional(np.column_stack([held_out_predictions.T, data.covariates]))
        score_coefs, covariate_coefs = np.split(coefs, [len(held_out_predictions)], axis=1)
        if np.trace(score_coefs) <= 0:  # Without signal, a left-out prediction opposes its own sample.
            return super()._fit_coefficients(fit_data, outcome)
        ridge_coefs, ridge_intercepts = data.complete_coefficients(slopes, np.zeros_like(responses))
        expanded_covariate_coefs = fit_data.expand_to_all_features(
            np.zeros((len(coefs), len(fit_data.candidate_indices))), covariate_coefs
        )
        return score_coefs @ ridge_coefs + expanded_covariate_coefs, score_coefs @ ridge_intercepts + intercepts


def _get_fixed_axes(data: ResidualizedCandidates) -> Array:
    """Return the unpenalised directions that a left-out cluster shares with other rows.

    A block that is left out as a whole is predicted up to its baseline, which the residualisation has removed.
    """
    design = data.fit_data.design
    if design.is_matched or design.groups_are_blocks:
        return data.residualizer.basis
    return data.residualizer.basis_with_intercept
