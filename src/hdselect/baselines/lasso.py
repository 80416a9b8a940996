"""The LASSO (Tibshirani 1996) and the elastic net (Zou and Hastie 2005), cross-validated as in glmnet."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hdselect.arrays import Array
from hdselect.baselines.penalised import PenalisedSelector, TuningResult, get_min_lambda_ratio
from hdselect.core import inputs
from hdselect.core.enet import ElasticNetProblem
from hdselect.core.fit_data import FitData
from hdselect.errors import InputError

# Default convergence tolerance of the solver. A heuristic that trades time for accuracy; the tests check that it gives
# the same choice of penalty as glmnet.
DEFAULT_TOLERANCE = 1e-5


def check_l1_ratios(l1_ratio: Any) -> tuple[float, ...]:
    """Validate `l1_ratio`, a number or a sequence of numbers in [0, 1], and return it as a tuple."""
    ratios = np.ravel(l1_ratio)
    if not len(ratios) or ratios.dtype.kind not in "fiu" or not ((ratios >= 0) & (ratios <= 1)).all():
        raise InputError(f"l1_ratio must be one or more numbers from 0 to 1; got {l1_ratio!r}.")
    return tuple(map(float, ratios))


class Lasso(PenalisedSelector):
    """The cross-validated LASSO. It selects the non-zero coefficients, and controls no error rate.

    Parameters
    ----------
    rule : {"min", "1se"}
        The penalty of least held-out loss, or the largest within one standard error of it, which selects fewer.
    cv : int, "loo", a fold label per row, or a scikit-learn splitter
        A number of folds keeps groups together, and the proportion of cases or events.
    lambdas : array, optional
        The penalties to try, on glmnet's scale; by default 100, from the least that selects nothing.
    tol : float
        As in `enet_path`.
    logistic : bool
        Whether y has two classes. A survival outcome is recognised by its form.
    covariates : names or indices of columns of X, optional
        Always in the model, never penalised, and not ranked.
    random_state : int, Generator, RandomState or None
        Seeds the fold assignment.
    n_jobs : int or None
        Threads. None uses every core that the process may use, unlike scikit-learn's default of 1.

    Attributes
    ----------
    selected_, coef_, intercept_
    standardized_coef_ : array of shape (n_features,)
        Per standard deviation of each column.
    entry_lambda_ : array of shape (n_features,)
        The largest penalty tried at which a coefficient is not zero; 0 if there is none.
    lambda_, lambda_min_, lambda_1se_ : float
        The penalty used, and that of each rule.
    lambdas_, cv_mean_, cv_se_ : arrays
        The penalties from large to small, with the mean held-out deviance and its standard error.
    folds_ : array of shape (n_samples,)

    References
    ----------
    Tibshirani R (1996). Regression shrinkage and selection via the lasso. Journal of the Royal Statistical Society B
    58:267-288.

    Examples
    --------
    >>> from hdselect import baselines, datasets
    >>> data = datasets.make_sparse(100, 30, 3, snr=10, random_state=0)
    >>> model = baselines.Lasso(random_state=0).fit(data.X, data.y)
    >>> bool(model.selected_[data.support].all())
    True
    """

    def __init__(
        self,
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
        self.rule = rule
        self.cv = cv
        self.lambdas = lambdas
        self.tol = tol
        self.logistic = logistic
        self.covariates = covariates
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _get_l1_ratios(self) -> tuple[float, ...]:
        """Return the L1 ratios among which cross-validation chooses."""
        return (1.0,)

    def _tune_penalty(self, fit_data: FitData, fold_ids: Array) -> TuningResult:
        penalty_factors = fit_data.expand_to_all_features(np.ones(len(fit_data.candidate_indices)))
        solver = ElasticNetProblem(fit_data.X, fit_data.outcome, penalty_factor=penalty_factors, tol=self.tol)
        user_lambdas = self._get_user_lambdas()
        validations = {}
        for l1_ratio in self._get_l1_ratios():
            lambdas = (
                solver.compute_lambdas(l1_ratio, min_ratio=get_min_lambda_ratio(fit_data))
                if user_lambdas is None
                else user_lambdas
            )
            validations[l1_ratio] = solver.cross_validate(l1_ratio, lambdas, fold_ids, self.n_jobs)
        self.l1_ratio_, validation = min(validations.items(), key=lambda item: item[1].mean.min())
        path, intercepts = solver.fit_sparse_path(self.l1_ratio_, validation.lambdas)
        lambda_index = self._choose_lambda_index(validation)
        return TuningResult(validation, path[[lambda_index]].toarray()[0], float(intercepts[lambda_index]), path)


class ElasticNet(Lasso):
    """The cross-validated elastic net. It controls no error rate.

    Parameters
    ----------
    l1_ratio : float or sequence of float
        The L1 proportion of the penalty. Of several values, the one whose path has the least held-out loss is
        chosen, on the same folds, and stored as `l1_ratio_`.
    rule, cv, lambdas, tol, logistic, covariates, random_state, n_jobs
        As in `Lasso`, whose attributes it also has.

    References
    ----------
    Zou H, Hastie T (2005). Regularization and variable selection via the elastic net. Journal of the Royal Statistical
    Society B 67:301-320.

    Examples
    --------
    >>> from hdselect import baselines, datasets
    >>> data = datasets.make_sparse(100, 30, 3, snr=10, random_state=0)
    >>> model = baselines.ElasticNet(random_state=0).fit(data.X, data.y)
    >>> bool(model.selected_[data.support].all())
    True
    """

    def __init__(
        self,
        l1_ratio: float | Sequence[float] = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9),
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
        self.l1_ratio = l1_ratio

    def _get_l1_ratios(self) -> tuple[float, ...]:
        return check_l1_ratios(self.l1_ratio)
