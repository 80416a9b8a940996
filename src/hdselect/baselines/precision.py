"""Precision LASSO (Wang, Lengerich, Aragam and Xing 2019), following its authors' iteration."""

from itertools import product
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg
from scipy.stats import sem

from hdselect.arrays import Array
from hdselect.baselines.penalised import check_lambdas
from hdselect.core import inputs
from hdselect.core.feature_scales import standardize_candidates
from hdselect.core.fit_data import FitData
from hdselect.core.folds import get_fold_ids, resolve_unit_folds
from hdselect.core.outcomes import Continuous
from hdselect.core.refit import fit_covariates_and_intercept
from hdselect.core.selector import Selector
from hdselect.core.threads import limit_blas_threads, map_in_order
from hdselect.errors import InputError
from hdselect.stats.baselines import center_within_blocks
from hdselect.stats.residualization import Residualizer
from hdselect.stats.ridge import solve_ridge

# Limit on reweighting iterations, and on conjugate-gradient steps within each, as in the authors' program.
_MAX_ITERATIONS = 100
# Norm of the change in the coefficients at convergence, as in the authors' program.
_TOLERANCE = 1e-6
# Absolute correlation above which two features count as correlated, as in the authors' program.
_CORRELATION_THRESHOLD = 0.85
# Lower bound on a penalty weight. A heuristic: the rescaling gives one feature 0, and the n x n form divides by it.
_MIN_PENALTY_WEIGHT = 1e-8
# Limit on bisection steps for `n_selected`. A heuristic that resolves the default range to a relative 1e-7.
_MAX_BISECTIONS = 30
# The authors' grid of penalties.
_PUBLISHED_LAMBDAS = 10.0 ** np.arange(5, -6, -1)
# Lambda is also the threshold, so only values of the size of a standardised coefficient differ in what they select.
# The grid is a heuristic: quarter decades from 1 to 0.003.
_STANDARDIZED_LAMBDAS = 10.0 ** (-np.arange(11) / 4)


def estimate_gamma(X: Array, rng: np.random.Generator) -> float:
    """Return gamma = c / (c + d), for c correlated and d linearly dependent features among n_samples random ones.

    On standardised features d is always 0, so gamma is 1 if any pair exceeds `_CORRELATION_THRESHOLD`, and else 1/2.
    """
    sampled_features = X[:, rng.permutation(X.shape[1])[: len(X)]]
    sampled_features = sampled_features / np.maximum(np.linalg.norm(sampled_features, axis=0), np.finfo(float).tiny)
    return 1.0 if np.abs(np.triu(sampled_features.T @ sampled_features, 1)).max() > _CORRELATION_THRESHOLD else 0.5


def _compute_leverages(X: Array, scales: Array, power: float, min_eigenvalue: float) -> Array:
    """Return x_j' (X diag(scales)^2 X')^power x_j for each feature j, rescaled to [0, 1]."""
    scaled = X * scales
    eigenvalues, eigenvectors = np.linalg.eigh(scaled @ scaled.T)
    leverages = np.maximum(eigenvalues, min_eigenvalue) ** power @ (eigenvectors.T @ X) ** 2
    return (
        np.asarray((leverages - leverages.min()) / np.ptp(leverages)) if np.ptp(leverages) else np.ones(len(leverages))
    )


def _solve_reweighted_system(X: Array, y: Array, penalties: Array, initial_coefs: Array, solver: str) -> Array:
    """Solve (X'X + diag(penalties)) b = X'y. Only the "cg" solver uses `initial_coefs`."""
    n_features = X.shape[1]
    if solver == "cg":
        system = LinearOperator((n_features, n_features), lambda b: X.T @ (X @ b) + penalties * b, dtype=np.float64)
        return np.asarray(
            cg(system, X.T @ y, initial_coefs, rtol=0, atol=np.sqrt(_TOLERANCE), maxiter=_MAX_ITERATIONS)[0]
        )
    return solve_ridge(X, y, penalties)


def fit_reweighted_ridge(X: Array, y: Array, penalty: float, gamma: float, solver: str) -> Array:
    """Run the authors' iteration; return the coefficients before thresholding, with the intercept last."""
    X = np.column_stack([X, np.ones(len(X))])
    if len(X) > X.shape[1]:  # Every step depends only on X'X and X'y, which the QR decomposition preserves.
        basis, X = np.linalg.qr(X)
        y = y @ basis
    coefs = np.zeros(X.shape[1])
    for _ in range(_MAX_ITERATIONS):
        bounded_coefs = np.where(np.abs(coefs) >= penalty, coefs, penalty)
        penalty_weights = (
            gamma * _compute_leverages(X, bounded_coefs, -0.5, penalty) if gamma > 0 else np.zeros(len(coefs))
        )
        if gamma < 1:
            penalty_weights += (1 - gamma) * _compute_leverages(X, 1 / bounded_coefs, 0.5, penalty)
        previous_coefs = coefs
        coefs = _solve_reweighted_system(
            X, y, penalty * np.maximum(penalty_weights, _MIN_PENALTY_WEIGHT), bounded_coefs, solver
        )
        # The authors use only the first criterion; once the second holds, their further iterations change nothing.
        if min(np.linalg.norm(coefs - bounded_coefs), np.linalg.norm(coefs - previous_coefs)) < _TOLERANCE:
            break
    return coefs


def _apply_threshold(coefs: Array, threshold: float) -> Array:
    """Return `coefs` with 0 for each entry whose absolute value is below `threshold`."""
    return np.asarray(coefs * (np.abs(coefs) >= threshold))


class PrecisionLasso(Selector):
    """A penalty aimed at correlated and linearly dependent columns, for a continuous outcome.

    The authors' iteration rescales its weights in every round, so it does not minimise their objective. Its zeros come
    from a last threshold at lambda, which controls no error rate.

    Parameters
    ----------
    lambdas : None, "published" or sequence of float
        The penalties among which cross-validation chooses. By default y is standardised, so that its units do not
        matter, and the largest of 1 to 0.003 within one standard error of the best is taken. "published" is the
        authors' 1e-5, 1e-4, ..., 1e5. Those, and any given, are in the units of y, and the least error wins.
    n_selected : int, optional
        Instead search between the least and largest of `lambdas` for the one that selects closest to this many.
    gamma : float or "auto"
        From 0 to 1: the proportion of the penalty that targets correlation.
    cv : int, "loo", a fold label per row, or a scikit-learn splitter
        A number gives the authors' consecutive folds.
    solver : {"direct", "cg"}
        Solve each round's equations exactly, in n x n, or by the authors' 100 steps of conjugate gradients.
    covariates : names or indices of columns of X, optional
        Always in the model, never penalised, and not ranked.
    random_state : int, Generator, RandomState or None
        Samples the columns from which gamma is found.
    n_jobs : int or None
        Threads. None uses every core that the process may use, unlike scikit-learn's default of 1.

    Attributes
    ----------
    selected_, coef_, intercept_
    standardized_coef_ : array of shape (n_features,)
        Per standard deviation of each column, before the threshold.
    lambda_, gamma_ : float
        `lambda_` is in standard deviations of y if `lambdas` is None.

    References
    ----------
    Wang H, Lengerich BJ, Aragam B, Xing EP (2019). Precision Lasso: accounting for correlations and linear
    dependencies in high-dimensional genomic data. Bioinformatics 35:1181-1187.

    Examples
    --------
    >>> from hdselect import baselines, datasets
    >>> data = datasets.make_sparse(100, 30, 3, snr=10, random_state=0)
    >>> model = baselines.PrecisionLasso(random_state=0).fit(data.X, data.y)
    >>> bool(data.support[abs(model.coef_).argmax()])
    True
    """

    outcome_types = (Continuous,)

    def __init__(
        self,
        *,
        lambdas: Any = None,
        n_selected: int | None = None,
        gamma: float | str = "auto",
        cv: Any = 5,
        solver: str = "direct",
        covariates: inputs.Covariates = None,
        random_state: inputs.RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self.lambdas = lambdas
        self.n_selected = n_selected
        self.gamma = gamma
        self.cv = cv
        self.solver = solver
        self.covariates = covariates
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, groups: Any = None, strata: Any = None) -> Self:
        """Choose the penalty and fit.

        Parameters
        ----------
        X : array or table of shape (n_samples, n_features)
        y : array of shape (n_samples,)
        groups : array of shape (n_samples,), optional
            Samples of one group are held out together. Replicates are averaged, and matched sets are compared within
            the set.
        strata : array of shape (n_samples,), optional
            Sites, studies or batches. Each has its own baseline, so samples are compared only within a stratum.

        Returns
        -------
        self
        """
        inputs.check_choice("solver", self.solver, ("direct", "cg"))
        if self.gamma != "auto" and not (isinstance(self.gamma, Real) and 0 <= float(self.gamma) <= 1):
            raise InputError(f"gamma must be 'auto' or a number from 0 to 1; got {self.gamma!r}.")
        lambdas = self._get_lambda_grid()
        row_data = self._read_problem(X, y, groups=groups, strata=strata)
        fit_data = row_data.units
        rng = np.random.default_rng(inputs.resolve_seed(self.random_state))
        with limit_blas_threads():
            features, target, scales = self._residualize_inputs(fit_data)
            y_scale = float(target.std()) if self.lambdas is None else 1.0
            target = target / y_scale
            self.gamma_ = estimate_gamma(features, rng) if self.gamma == "auto" else float(self.gamma)
            if self.n_selected is not None:
                self.lambda_ = self._bisect_penalty(features, target, lambdas[-1], lambdas[0])
            elif len(lambdas) > 1:
                fold_ids = get_fold_ids(resolve_unit_folds(self.cv, row_data), len(target))
                self.lambda_ = self._cross_validate(features, target, lambdas, fold_ids, fit_data.design.blocks)
            else:
                self.lambda_ = float(lambdas[0])
            coefs = fit_reweighted_ridge(features, target, self.lambda_, self.gamma_, self.solver)[:-1]
        self.standardized_coef_ = fit_data.expand_to_all_features(coefs * y_scale)
        self.selected_ = fit_data.expand_to_all_features(np.abs(coefs) >= self.lambda_)
        self.coef_, self.intercept_ = fit_covariates_and_intercept(
            fit_data, _apply_threshold(coefs, self.lambda_) * y_scale / scales
        )
        return self._finish_fit(X)

    def _get_lambda_grid(self) -> Array:
        """Return the penalties that `lambdas` specifies, in descending order."""
        if self.lambdas is None:
            return _STANDARDIZED_LAMBDAS if self.n_selected is None else _PUBLISHED_LAMBDAS
        if isinstance(self.lambdas, str):
            inputs.check_choice("lambdas", self.lambdas, ("published",))
            return _PUBLISHED_LAMBDAS
        lambdas = check_lambdas(self.lambdas)
        if lambdas[-1] == 0:
            raise InputError(f"lambdas must be positive; got {self.lambdas!r}.")
        return lambdas

    @staticmethod
    def _residualize_inputs(fit_data: FitData) -> tuple[Array, Array, Array]:
        """Return the standardised candidates and y, both residualised on the covariates, and the candidates' scales."""
        features, scales = standardize_candidates(fit_data)
        covariates = fit_data.get_columns(fit_data.covariate_indices)
        target = fit_data.outcome.residualize_values(covariates).values
        blocks = fit_data.design.blocks
        if blocks is not None:
            target = center_within_blocks(target, blocks, fit_data.outcome.weights)
        if covariates.shape[1]:
            features = Residualizer(covariates.T, len(target), blocks=blocks).compute_residuals(features)
        return features.T, target, scales

    def _cross_validate(self, X: Array, y: Array, lambdas: Array, fold_ids: Array, blocks: Array | None) -> float:
        """Return the penalty of least test residual norm; by default, the largest within a standard error of it."""

        def compute_residual_norm(cell: tuple[float, int]) -> float:
            penalty = cell[0]
            test_mask = fold_ids == cell[1]
            fold_X, fold_y = X, y
            if blocks is not None:  # Baselines that included the test rows would leak their outcomes.
                fold_X, fold_y = (center_within_blocks(values, blocks, ~test_mask) for values in (X, y))
            coefs = _apply_threshold(
                fit_reweighted_ridge(fold_X[~test_mask], fold_y[~test_mask], penalty, self.gamma_, self.solver), penalty
            )
            return float(np.linalg.norm(fold_y[test_mask] - fold_X[test_mask] @ coefs[:-1] - coefs[-1]))

        cells = product(lambdas, np.unique(fold_ids))
        norms = np.reshape(list(map_in_order(compute_residual_norm, cells, self.n_jobs)), (len(lambdas), -1))
        excess_norms = norms - norms[norms.sum(axis=1).argmin()]
        tolerance = sem(excess_norms, axis=1) if self.lambdas is None else 0
        return float(lambdas[np.argmax(excess_norms.mean(axis=1) <= tolerance)])

    def _bisect_penalty(self, X: Array, y: Array, low: float, high: float) -> float:
        """Return the penalty between `low` and `high` whose number of selected features is closest to `n_selected`."""
        target_count = inputs.check_count("n_selected", self.n_selected)
        count_errors = {}
        for _ in range(_MAX_BISECTIONS):
            penalty = float(np.sqrt(low * high))
            n_selected = np.count_nonzero(
                _apply_threshold(fit_reweighted_ridge(X, y, penalty, self.gamma_, self.solver)[:-1], penalty)
            )
            count_errors[penalty] = abs(n_selected - target_count)
            if n_selected == target_count:
                break
            low, high = (penalty, high) if n_selected > target_count else (low, penalty)
        return min(count_errors, key=count_errors.__getitem__)

    def _evidence(self) -> dict[str, Array]:
        return {"standardized_coefficient": self.standardized_coef_}

    def _strength(self) -> Array:
        return np.asarray(np.abs(self.standardized_coef_))
