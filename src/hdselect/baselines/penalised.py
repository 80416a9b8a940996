"""Shared code of the single-fit baselines: folds, the choice of penalty, and the fitted attributes."""

from abc import abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from hdselect.arrays import Array
from hdselect.core import inputs
from hdselect.core.enet import CrossValidationCurve, ElasticNetProblem
from hdselect.core.fit_data import FitData
from hdselect.core.folds import get_fold_ids, resolve_unit_folds
from hdselect.core.outcomes import Binary, Continuous, Outcome, Survival
from hdselect.core.selector import Selector
from hdselect.errors import InputError
from hdselect.stats.baselines import center_within_blocks

# glmnet's defaults for the ratio of the smallest to the largest penalty, on wide and on tall data.
_WIDE_MIN_LAMBDA_RATIO = 1e-2
_TALL_MIN_LAMBDA_RATIO = 1e-4
# Samples per feature below which logistic and Cox fits count as wide. A heuristic: they saturate well before p = n.
_MIN_GLM_SAMPLES_PER_FEATURE = 5


def check_lambdas(lambdas: Any) -> Array:
    """Validate `lambdas`, and return the distinct values in descending order."""
    sorted_lambdas = np.unique(np.asarray(lambdas, dtype=np.float64))[::-1]
    if not len(sorted_lambdas) or not np.isfinite(sorted_lambdas).all() or sorted_lambdas[-1] < 0:
        raise InputError(f"lambdas must be one or more finite numbers, none negative; got {lambdas!r}.")
    return sorted_lambdas


def get_min_lambda_ratio(fit_data: FitData) -> float:
    """Return the ratio of the smallest to the largest penalty of the default path."""
    min_samples_per_feature = 1 if fit_data.outcome.is_least_squares else _MIN_GLM_SAMPLES_PER_FEATURE
    n_effective_rows = len(fit_data.row_indices) - (fit_data.n_blocks - 1)
    is_wide = n_effective_rows < min_samples_per_feature * fit_data.X.shape[1]
    return _WIDE_MIN_LAMBDA_RATIO if is_wide else _TALL_MIN_LAMBDA_RATIO


class WeightedLasso:
    """The LASSO with penalty lambda * sum_j w_j |s_j b_j|, where the `weights` w are not rescaled.

    The solver rescales its penalty factors as glmnet does, so a lambda would not be comparable across sets of weights.
    """

    def __init__(self, X: Array, outcome: Outcome, weights: Array, tol: float) -> None:
        self._solver = ElasticNetProblem(X, outcome, penalty_factor=weights, tol=tol)
        finite_weights = weights[np.isfinite(weights)]
        self._mean_weight = float(finite_weights.mean()) if finite_weights.any() else 1.0

    def make_lambdas(self, min_ratio: float) -> Array:
        """Return a descending path of penalties whose smallest is `min_ratio` times its largest."""
        return self._solver.compute_lambdas(min_ratio=min_ratio) / self._mean_weight

    def fit_path(self, lambdas: Array, train_mask: Array | None = None) -> tuple[sparse.csr_array, Array]:
        """Return the coefficients (n_lambdas, n_features) and intercepts, fitted on `train_mask` (default: all)."""
        return self._solver.fit_sparse_path(1.0, lambdas * self._mean_weight, train_mask)

    def compute_fold_loss(self, lambdas: Array, test_mask: Array) -> tuple[Array, float]:
        """Return the total deviance of the samples in `test_mask` at each penalty, and their total weight."""
        return self._solver.compute_fold_loss(1.0, lambdas * self._mean_weight, test_mask)


class TuningResult(NamedTuple):
    """A method's cross-validation result, and its fit at the chosen penalty."""

    validation: CrossValidationCurve
    coef: Array
    intercept: float
    path: sparse.csr_array  # The order of entry along the path ranks the unselected features.


class PenalisedSelector(Selector):
    """Base class of penalised fits on all samples, at a penalty chosen by cross-validation."""

    rule: str
    cv: Any
    lambdas: Any
    tol: float
    random_state: inputs.RandomState
    n_jobs: int | None

    outcome_types = (Continuous, Binary, Survival)

    @abstractmethod
    def _tune_penalty(self, fit_data: FitData, fold_ids: Array) -> TuningResult:
        """Cross-validate on `fold_ids` (n_samples,), and fit at the penalty that `_choose_lambda_index` returns."""

    def _choose_lambda_index(self, validation: CrossValidationCurve) -> int:
        """Return the index of the penalty that `rule` selects."""
        return validation.index_1se if self.rule == "1se" else validation.index_min

    def _get_user_lambdas(self) -> Array | None:
        """Return the validated `lambdas` parameter, or None for the default path."""
        return None if self.lambdas is None else check_lambdas(self.lambdas)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, strata: Any = None) -> Self:
        """Choose the penalty and fit.

        Parameters
        ----------
        X : array or table of shape (n_samples, n_features)
        y : array of shape (n_samples,)
            For survival, a structured array or a table with the columns `time` and `event`.
        sample_weight : array of shape (n_samples,), optional
        groups : array of shape (n_samples,), optional
            Samples of one group are held out together. Replicates are averaged, and matched sets are compared within
            the set.
        strata : array of shape (n_samples,), optional
            Sites, studies or batches. Each has its own baseline, so samples are compared only within a stratum.

        Returns
        -------
        self
        """
        inputs.check_choice("rule", self.rule, ("min", "1se"))
        inputs.check_proportion("tol", self.tol)
        row_data = self._read_problem(X, y, sample_weight, groups, strata)
        fit_data = row_data.units
        rng = np.random.default_rng(inputs.resolve_seed(self.random_state))
        fold_ids = get_fold_ids(resolve_unit_folds(self.cv, row_data, rng), fit_data.X.shape[0])
        self.folds_ = row_data.design.expand_to_rows(fold_ids)
        validation, self.coef_, self.intercept_, path = self._tune_penalty(fit_data, fold_ids)
        self.lambdas_, self.cv_mean_, self.cv_se_ = validation
        self.lambda_min_, self.lambda_1se_ = map(float, self.lambdas_[[validation.index_min, validation.index_1se]])
        self.lambda_ = float(self.lambdas_[self._choose_lambda_index(validation)])

        nonzero_indices = np.flatnonzero(self.coef_)
        columns = fit_data.get_columns(nonzero_indices)
        weights = fit_data.outcome.weights
        means = np.average(columns, axis=0, weights=weights)
        if not fit_data.outcome.has_intercept:
            self.intercept_ = -float(means @ self.coef_[nonzero_indices])  # The mean risk score is 0.
        elif fit_data.outcome.blocks is not None:
            self.intercept_ = fit_data.outcome.fit_average_baseline(columns @ self.coef_[nonzero_indices])
        deviations = columns - means
        if fit_data.outcome.blocks is not None:
            deviations = center_within_blocks(columns, fit_data.outcome.blocks, weights)
        self.standardized_coef_ = self.coef_.copy()
        self.standardized_coef_[nonzero_indices] *= np.sqrt(np.average(deviations**2, axis=0, weights=weights))
        self.selected_ = fit_data.expand_to_all_features(self.coef_[fit_data.candidate_indices] != 0)
        self.entry_lambda_ = np.zeros(len(self.coef_))
        np.maximum.at(self.entry_lambda_, path.indices, np.repeat(self.lambdas_[: path.shape[0]], np.diff(path.indptr)))
        return self._finish_fit(X)

    def _evidence(self) -> dict[str, Array]:
        return {"standardized_coefficient": self.standardized_coef_, "entry_lambda": self.entry_lambda_}

    def _strength(self) -> Array:
        return np.where(self.selected_, np.abs(self.standardized_coef_), self.entry_lambda_)
