"""The relaxed LASSO (Meinshausen 2007)."""

from functools import partial
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from hdselect.arrays import Array
from hdselect.baselines.lasso import DEFAULT_TOLERANCE, Lasso
from hdselect.baselines.penalised import TuningResult, WeightedLasso, get_min_lambda_ratio
from hdselect.core import inputs
from hdselect.core.enet import CrossValidationCurve
from hdselect.core.fit_data import FitData
from hdselect.core.threads import map_in_order

# Ratio of the largest penalty to the lower bound of a logistic or Cox refit: that of glmnet's default wide path.
_MAX_PENALTY_RATIO = 100


def _make_penalty_grid(fit_data: FitData, lambdas: Array, phis: Array) -> Array:
    """Return phi * lambda, of shape (n_lambdas, n_phis).

    Logistic and Cox penalties have a lower bound, since unpenalised fits diverge on a separating support.
    """
    min_penalty = 0.0 if fit_data.outcome.family == "gaussian" else min(lambdas[-1], lambdas[0] / _MAX_PENALTY_RATIO)
    return np.outer(lambdas, phis).clip(min=min_penalty)


class RelaxedLasso(Lasso):
    """The LASSO at penalty lambda picks the columns; a second LASSO on them, at phi * lambda, gives the coefficients.

    Both lambda and phi are chosen by cross-validation. It controls no error rate.

    Parameters
    ----------
    n_phis : int
        The number of equally spaced values of phi from 0 (no shrinkage) to 1 (the LASSO). For binary and survival
        outcomes, phi * lambda stays at or above the end of the path.
    rule, cv, lambdas, tol, logistic, covariates, random_state, n_jobs
        As in `Lasso`, whose attributes it also has; its loss at each lambda is that of the best phi.

    Attributes
    ----------
    phi_ : float

    References
    ----------
    Meinshausen N (2007). Relaxed Lasso. Computational Statistics & Data Analysis 52:374-393.

    Examples
    --------
    >>> from hdselect import baselines, datasets
    >>> data = datasets.make_sparse(100, 30, 3, snr=10, random_state=0)
    >>> model = baselines.RelaxedLasso(random_state=0).fit(data.X, data.y)
    >>> bool(data.support[abs(model.coef_).argmax()])
    True
    """

    def __init__(
        self,
        n_phis: int = 10,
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
        self.n_phis = n_phis

    def _make_support_lasso(self, fit_data: FitData, support: Array) -> tuple[WeightedLasso, Array]:
        """Return a LASSO on the features in `support` and the covariates, and the indices of its columns in X."""
        feature_indices = np.union1d(support, fit_data.covariate_indices)
        penalty_factors = np.isin(feature_indices, fit_data.covariate_indices, invert=True).astype(np.float64)
        if not len(feature_indices):  # The solver requires a column, so pass one with an infinite penalty.
            feature_indices = np.zeros(1, dtype=np.intp)
            penalty_factors = np.full(1, np.inf)
        lasso = WeightedLasso(fit_data.get_columns(feature_indices), fit_data.outcome, penalty_factors, self.tol)
        return lasso, feature_indices

    def _compute_fold_loss(
        self, fit_data: FitData, full_lasso: WeightedLasso, lambdas: Array, penalty_grid: Array, test_mask: Array
    ) -> tuple[Array, float]:
        """Return the flattened loss at each (lambda, phi), and the test weight. Equal supports share one path."""
        path = full_lasso.fit_path(lambdas, ~test_mask)[0]
        supports = [tuple(np.sort(path.indices[start:stop])) for start, stop in pairwise(path.indptr)]
        losses = []
        for support, lambda_indices in groupby(range(len(lambdas)), supports.__getitem__):
            penalties, inverse_indices = np.unique(penalty_grid[list(lambda_indices)].ravel(), return_inverse=True)
            relaxed_lasso, _ = self._make_support_lasso(fit_data, np.array(support, dtype=np.intp))
            loss, total_weight = relaxed_lasso.compute_fold_loss(penalties[::-1], test_mask)
            losses.append(loss[::-1][inverse_indices])
        return np.concatenate(losses), total_weight

    def _tune_penalty(self, fit_data: FitData, fold_ids: Array) -> TuningResult:
        """Cross-validate the penalty and the relaxation together on the folds `fold_ids`."""
        phis = np.linspace(1, 0, inputs.check_count("n_phis", self.n_phis, minimum=2))
        penalty_factors = fit_data.expand_to_all_features(np.ones(len(fit_data.candidate_indices)))
        full_lasso = WeightedLasso(fit_data.X, fit_data.outcome, penalty_factors, self.tol)
        user_lambdas = self._get_user_lambdas()
        lambdas = full_lasso.make_lambdas(get_min_lambda_ratio(fit_data)) if user_lambdas is None else user_lambdas
        penalty_grid = _make_penalty_grid(fit_data, lambdas, phis)
        test_masks = [fold_ids == fold_id for fold_id in np.unique(fold_ids[fit_data.row_indices])]
        compute_fold_loss = partial(self._compute_fold_loss, fit_data, full_lasso, lambdas, penalty_grid)
        losses = list(map_in_order(compute_fold_loss, test_masks, self.n_jobs))
        grid_validation = CrossValidationCurve.from_folds(np.repeat(lambdas, len(phis)), losses)
        best_phi_indices = grid_validation.mean.reshape(len(lambdas), -1).argmin(axis=1)
        best_cell_indices = np.arange(len(lambdas)) * len(phis) + best_phi_indices
        validation = CrossValidationCurve(*(values[best_cell_indices] for values in grid_validation))

        lambda_index = self._choose_lambda_index(validation)
        path = full_lasso.fit_path(lambdas)[0]
        self.phi_ = float(phis[best_phi_indices[lambda_index]])
        relaxed_lasso, feature_indices = self._make_support_lasso(fit_data, path[[lambda_index]].indices)
        coefs, intercepts = relaxed_lasso.fit_path(penalty_grid[lambda_index, : best_phi_indices[lambda_index] + 1])
        coef = np.zeros(fit_data.X.shape[1])
        coef[feature_indices] = coefs[[-1]].toarray()[0]
        return TuningResult(validation, coef, float(intercepts[-1]), path)
