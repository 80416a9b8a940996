"""The adaptive LASSO (Zou 2006), with a cross-validated ridge fit as its pilot."""

from numbers import Real
from typing import Any

import numpy as np

from hdselect.arrays import Array
from hdselect.baselines.lasso import DEFAULT_TOLERANCE, Lasso
from hdselect.baselines.penalised import TuningResult, WeightedLasso, get_min_lambda_ratio
from hdselect.core import inputs
from hdselect.core.enet import CrossValidationCurve, ElasticNetProblem
from hdselect.core.feature_scales import standardize_candidates
from hdselect.core.fit_data import FitData
from hdselect.core.threads import limit_blas_threads, map_in_order
from hdselect.errors import InputError
from hdselect.stats.decomposition import decompose_smaller_gram

# Penalties of the ridge pilot, in units of the mean variance of a principal component. A heuristic range, from heavy
# shrinkage to nearly none.
_RIDGE_PENALTIES = np.geomspace(1e2, 1e-3, 21)
# Factor by which the path extends below the LASSO's. A heuristic: the weights spread the features' entry penalties.
_PATH_EXTENSION_FACTOR = 4
# Pilot weight, relative to the largest, at or below which a feature is excluded. A heuristic against overflow.
_MIN_WEIGHT_RATIO = 1e-10
# Eigenvalue, relative to the largest, at or below which a principal component is rounding error. A heuristic.
_RANK_TOLERANCE = 1e-10


class _RidgePilot:
    """Cross-validated ridge on the principal components: the same penalty, with at most n_samples columns."""

    def __init__(self, fit_data: FitData, fold_ids: Array, tol: float, n_jobs: int | None) -> None:
        self._sample_indices = fit_data.row_indices
        features = standardize_candidates(fit_data)[0]
        with limit_blas_threads():
            pairs, is_wide = decompose_smaller_gram(features, _RANK_TOLERANCE)
            self._loadings = features @ (pairs.vectors.T / np.sqrt(pairs.values)) if is_wide else pairs.vectors.T
            covariates = fit_data.get_columns(fit_data.covariate_indices)[self._sample_indices]
            scores = np.column_stack([features.T @ self._loadings, covariates])
        if not scores.shape[1]:
            raise InputError("Every column of X is constant, so there is nothing to select from.")
        outcome = fit_data.outcome.take(self._sample_indices)
        penalty_factors = (np.arange(scores.shape[1]) < len(pairs.values)).astype(float)
        self._solver = ElasticNetProblem(scores, outcome, penalty_factor=penalty_factors, standardize=False, tol=tol)
        penalty_scale = pairs.trace / len(scores) / scores.shape[1] * outcome.standardize_values()[2]
        validation = self._solver.cross_validate(
            0.0, _RIDGE_PENALTIES * penalty_scale, fold_ids[self._sample_indices], n_jobs
        )
        self._lambdas = validation.lambdas[: validation.index_min + 1]

    def fit_coefficients(self, train_mask: Array | None = None) -> Array:
        """Return the candidates' standardised ridge coefficients, fitted on `train_mask` (default: all samples)."""
        if train_mask is not None:
            train_mask = train_mask[self._sample_indices]
        path = self._solver.fit_sparse_path(0.0, self._lambdas, train_mask)[0]
        return np.asarray(self._loadings @ path[[-1]].toarray()[0, : self._loadings.shape[1]])


class AdaptiveLasso(Lasso):
    """A LASSO that penalises each variable by ``1 / abs(ridge coefficient)**gamma``. It controls no error rate.

    Each fold refits the ridge on its own training rows. A pilot that had seen the held-out rows would make the smallest
    penalties look best whenever there are more variables than samples.

    Parameters
    ----------
    gamma : float
        Above 0. Larger values weight the ridge fit more, and select fewer variables.
    rule, cv, lambdas, tol, logistic, covariates, random_state, n_jobs
        As in `Lasso`, whose attributes it also has.

    Attributes
    ----------
    pilot_coef_ : array of shape (n_features,)
        The ridge coefficients, per standard deviation of each column.
    penalty_factor_ : array of shape (n_features,)
        The weights in the penalty, the least of them 1; infinite where the pilot is zero, and 0 for covariates.

    References
    ----------
    Zou H (2006). The adaptive lasso and its oracle properties. Journal of the American Statistical Association
    101:1418-1429.

    Examples
    --------
    >>> from hdselect import baselines, datasets
    >>> data = datasets.make_sparse(100, 30, 3, snr=10, random_state=0)
    >>> model = baselines.AdaptiveLasso(random_state=0).fit(data.X, data.y)
    >>> bool(data.support[abs(model.coef_).argmax()])
    True
    """

    def __init__(
        self,
        gamma: float = 1.0,
        *,
        rule: str = "min",
        cv: Any = 5,
        lambdas: Any = None,
        tol: float = DEFAULT_TOLERANCE,
        logistic: bool = False,
        covariates: inputs.Covariates = None,
        random_state: inputs.RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            rule=rule,
            cv=cv,
            lambdas=lambdas,
            tol=tol,
            logistic=logistic,
            covariates=covariates,
            random_state=random_state,
            n_jobs=n_jobs,
        )
        self.gamma = gamma

    def _compute_penalty_factors(self, fit_data: FitData, pilot_coefs: Array) -> Array:
        """Return (max |pilot_coefs| / |pilot_coefs|)**gamma per feature: infinite if excluded, and 0 for covariates."""
        relative_weights = (np.abs(pilot_coefs) / (np.abs(pilot_coefs).max() or 1)) ** self.gamma
        penalty_factors = np.full(len(relative_weights), np.inf)
        np.divide(1, relative_weights, out=penalty_factors, where=relative_weights > _MIN_WEIGHT_RATIO)
        return fit_data.expand_to_all_features(penalty_factors)

    def _tune_penalty(self, fit_data: FitData, fold_ids: Array) -> TuningResult:
        if not isinstance(self.gamma, Real) or not 0 < self.gamma < np.inf:
            raise InputError(f"gamma must be a positive number; got {self.gamma!r}.")
        pilot = _RidgePilot(fit_data, fold_ids, self.tol, self.n_jobs)
        self.pilot_coef_ = fit_data.expand_to_all_features(pilot.fit_coefficients())
        self.penalty_factor_ = self._compute_penalty_factors(fit_data, self.pilot_coef_[fit_data.candidate_indices])
        full_lasso = WeightedLasso(fit_data.X, fit_data.outcome, self.penalty_factor_, self.tol)
        lambdas = self._get_user_lambdas()
        if lambdas is None:
            lambdas = full_lasso.make_lambdas(get_min_lambda_ratio(fit_data) / _PATH_EXTENSION_FACTOR)

        def compute_fold_loss(fold_id: int) -> tuple[Array, float]:
            penalty_factors = self._compute_penalty_factors(fit_data, pilot.fit_coefficients(fold_ids != fold_id))
            fold_lasso = WeightedLasso(fit_data.X, fit_data.outcome, penalty_factors, self.tol)
            return fold_lasso.compute_fold_loss(lambdas, fold_ids == fold_id)

        losses = list(map_in_order(compute_fold_loss, np.unique(fold_ids[fit_data.row_indices]), self.n_jobs))
        validation = CrossValidationCurve.from_folds(lambdas, losses)
        path, intercepts = full_lasso.fit_path(lambdas)
        lambda_index = self._choose_lambda_index(validation)
        return TuningResult(validation, path[[lambda_index]].toarray()[0], float(intercepts[lambda_index]), path)
