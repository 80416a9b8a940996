"""Elastic-net paths and their cross-validation, with glmnet's objective."""

import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from hdselect.arrays import Array
from hdselect.core import inputs
from hdselect.core.inputs import check_array
from hdselect.core.outcomes import Outcome
from hdselect.core.threads import limit_blas_threads, map_in_order
from hdselect.errors import InputError
from hdselect.kernels.enet.path import PathFits, PathSolver, standardize_matrix
from hdselect.kernels.enet.state import FAMILIES
from hdselect.kernels.enet.sufficient_statistics import SufficientStatistics, should_compress

# No ridge penalty zeroes all coefficients, so a ridge path starts where that of this l1_ratio would, as in glmnet.
_MIN_L1_RATIO = 1e-3


class EnetPath(NamedTuple):
    """The penalties, coefficients (n_lambdas, n_features) and intercepts of a path, in the data's units."""

    lambdas: Array
    coefs: Array
    intercepts: Array


class CrossValidationCurve(NamedTuple):
    """The mean held-out loss at each penalty, and its standard error."""

    lambdas: Array
    mean: Array
    standard_error: Array

    @classmethod
    def from_folds(cls, lambdas: Array, fold_results: Iterable[tuple[Array, float]]) -> CrossValidationCurve:
        """Pool `fold_results`: each fold's total loss per penalty, and its total weight."""
        losses, fold_weights = map(np.array, zip(*fold_results, strict=True))
        mean = losses.sum(axis=0) / fold_weights.sum()
        has_weight = fold_weights > 0  # A Cox fold may hold no event.
        variance = (
            fold_weights[has_weight]
            @ (losses[has_weight] / fold_weights[has_weight, None] - mean) ** 2
            / fold_weights.sum()
        )
        return cls(lambdas, mean, np.sqrt(variance / max(has_weight.sum() - 1, 1)))

    @property
    def index_min(self) -> int:
        """The index of the largest penalty with the minimum loss."""
        return int(np.argmin(self.mean))

    @property
    def index_1se(self) -> int:
        """The index of the largest penalty within one standard error of the minimum loss."""
        return int(np.argmax(self.mean <= self.mean[self.index_min] + self.standard_error[self.index_min]))


class ElasticNetProblem:
    """X and an outcome, standardised once for any number of paths and folds.

    A `penalty_factor` of 0 leaves a column unpenalised, and infinity excludes it. Each of the outcome's blocks has its
    own baseline, which every fold fits anew, and the columns are standardised within blocks.
    """

    def __init__(
        self,
        X: Array,
        outcome: Outcome,
        *,
        penalty_factor: Array | None = None,
        standardize: bool = True,
        tol: float = 1e-8,
    ) -> None:
        if transform := outcome.create_block_transform():
            X = transform.apply(X)
            outcome = outcome.to_solver_outcome()
        self._row_order = outcome.get_solver_order()
        self._outcome = outcome.take(self._row_order)
        self._matrix = standardize_matrix(X, self._row_order, np.arange(X.shape[1]), self._outcome.weights)
        self._y, self._y_center, self._y_scale = self._outcome.standardize_values()
        self._standardize, self._tol = standardize, tol
        factors = np.ones(X.shape[1]) if penalty_factor is None else penalty_factor
        finite_factors = factors[np.isfinite(factors)]
        self._penalty_factors = factors / finite_factors.mean() if finite_factors.any() else factors
        if not standardize:  # Give all columns one scale, so that they are penalised in their original units.
            self._common_scale = float(np.exp(np.log(self._matrix.scales).mean()))
            self._matrix.values[:] *= self._matrix.scales[:, None] / self._common_scale
            self._matrix.scales[:] = self._common_scale
        else:
            self._common_scale = 1.0
        is_ordinary_least_squares = outcome.is_least_squares and outcome.blocks is None
        is_compressible = is_ordinary_least_squares and standardize and should_compress(self._matrix)
        with limit_blas_threads():
            self._statistics = (
                SufficientStatistics(self._matrix, self._y, self._outcome.weights) if is_compressible else None
            )
        self._z_float32 = None if is_compressible else self._matrix.to_float32()

    def _create_solver(self, is_held_out: Array | None = None) -> PathSolver:
        """Return a solver for the rows outside the mask `is_held_out`, which is in the solver's row order."""
        outcome = self._outcome
        is_held_out = np.zeros(len(self._row_order), dtype=bool) if is_held_out is None else is_held_out
        if self._statistics is None:
            data = self._matrix
            y = self._y
            weights = outcome.weights * ~is_held_out
            validation_weights = outcome.get_scoring_weights(is_held_out)
        else:
            with limit_blas_threads():
                data, y, weights, validation_weights = self._statistics.compress_rows(is_held_out)
        return PathSolver(
            data,
            outcome.family,
            y,
            weights,
            self._penalty_factors,
            tolerance=self._tol,
            is_tied=outcome.get_tie_indicators()[: len(y)],
            blocks=outcome.blocks,
            validation_weights=validation_weights,
            standardize=self._standardize,
            z_float32=self._z_float32,
        )

    def _solve_path(self, solver: PathSolver, l1_ratio: float, lambdas: Array) -> PathFits:
        """Solve at `lambdas`, given in the data's units, and warn if any fit does not converge."""
        scaled_lambdas = lambdas / (self._y_scale * self._common_scale)
        fits = solver.solve_penalties(scaled_lambdas * l1_ratio, scaled_lambdas * (1 - l1_ratio) / self._common_scale)
        if not fits.is_converged.all():
            message = f"The elastic net did not reach tol={self._tol:g} at lambda={lambdas[~fits.is_converged][0]:g}."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return fits

    def compute_lambdas(self, l1_ratio: float = 1.0, n_lambdas: int = 100, min_ratio: float | None = None) -> Array:
        """Return glmnet's log-spaced penalties, from the smallest that zeroes every penalised coefficient."""
        max_penalty = self._create_solver().max_penalty * self._y_scale * self._common_scale
        if min_ratio is None:
            min_ratio = 1e-2 if self._matrix.n_rows < len(self._penalty_factors) else 1e-4
        return np.geomspace(1, min_ratio, n_lambdas) * (max_penalty or 1.0) / max(l1_ratio, _MIN_L1_RATIO)

    def fit_sparse_path(
        self, l1_ratio: float, lambdas: Array, is_training: Array | None = None
    ) -> tuple[sparse.csr_array, Array]:
        """Return the coefficients and intercepts at decreasing `lambdas`, fitted on all rows or on `is_training`.

        The intercepts are 0 for a Cox model, and where each block has its own.
        """
        solver = self._create_solver(None if is_training is None else ~is_training[self._row_order])
        fits = self._solve_path(solver, l1_ratio, lambdas)
        coefs = fits.coefs
        coefs.data *= self._y_scale / self._matrix.scales[coefs.indices]
        intercepts = self._y_center + self._y_scale * fits.intercepts - coefs @ self._matrix.centers
        has_intercept = self._outcome.has_intercept and self._outcome.blocks is None
        return coefs, intercepts if has_intercept else np.zeros(len(lambdas))

    def compute_fold_loss(self, l1_ratio: float, lambdas: Array, is_held_out: Array) -> tuple[Array, float]:
        """Fit without the rows in `is_held_out`; return their total deviance per penalty and their total weight."""
        outcome = self._outcome
        is_held_out = is_held_out[self._row_order]
        fits = self._solve_path(self._create_solver(is_held_out), l1_ratio, lambdas)
        losses, total_weight = outcome.compute_fold_loss(
            is_held_out, fits.validation_deviances, fits.training_deviances
        )
        return losses * self._y_scale**2, total_weight

    def cross_validate(
        self, l1_ratio: float, lambdas: Array, folds: Array, n_jobs: int | None = 1
    ) -> CrossValidationCurve:
        """Return the held-out deviance at decreasing `lambdas`, given a label per row in `folds`.

        Each training fold is standardised separately.
        """
        labels = np.unique(folds[self._row_order])
        if len(labels) < 2:
            raise InputError(f"Cross-validation needs at least two folds; got {len(labels)}.")
        fold_results = map_in_order(
            lambda fold: self.compute_fold_loss(l1_ratio, lambdas, folds == fold), labels, n_jobs
        )
        return CrossValidationCurve.from_folds(lambdas, fold_results)


def _check_non_negative(name: str, values: Any) -> Array:
    """Return `values` as a non-empty float64 vector without negative entries, or raise InputError."""
    array = np.atleast_1d(np.asarray(values, dtype=np.float64))
    if array.ndim != 1 or not len(array) or not (array >= 0).all():
        raise InputError(f"{name} must be a non-empty list of non-negative numbers; got {values!r}.")
    return array


def enet_path(
    X: Any,
    y: Any,
    *,
    family: str = "gaussian",
    l1_ratio: float = 1.0,
    lambdas: Any = None,
    penalty_factor: Any = None,
    sample_weight: Any = None,
    standardize: bool = True,
    tol: float = 1e-8,
) -> EnetPath:
    """Fit the elastic net at a sequence of penalties.

    It minimises ``loss + lambda * sum_j f_j * (a * |s_j b_j| + (1 - a) * (s_j b_j)**2 / (2 c))``, as glmnet does:
    `s_j` is the standard deviation of column j, and `c` that of y for the gaussian family and otherwise 1.

    Parameters
    ----------
    X : array of shape (n_samples, n_predictors)
    y : array of shape (n_samples,)
        Numbers; two labels; or, for Cox, a structured array or a table with the columns `time` and `event`.
    family : {"gaussian", "binomial", "cox"}
        Half the mean squared error, the mean logistic loss, or the partial likelihood with Breslow's ties.
    l1_ratio : float
        The mixing parameter `a`: 1 is the LASSO and 0 the ridge.
    lambdas : array, optional
        The results keep their order. By default 100 penalties, from the smallest that zeroes every penalised
        column down to 1/100 of it (1/10,000 unless there are fewer rows than columns).
    penalty_factor : array of shape (n_predictors,), optional
        The `f_j`, rescaled to a mean of 1. Zero leaves a column unpenalised, and infinity excludes it.
    sample_weight : array of shape (n_samples,), optional
    standardize : bool
        If False, every `s_j` is 1.
    tol : float
        The largest violation of an optimality condition, with X and y standardised.

    Returns
    -------
    EnetPath
        `lambdas`, `coefs` (penalty by predictor) and `intercepts` (zero for Cox), in the data's own units.
    """
    inputs.check_choice("family", family, list(FAMILIES))
    inputs.check_proportion("tol", tol)
    if not 0 <= l1_ratio <= 1:
        raise InputError(f"l1_ratio must lie between 0 and 1; got {l1_ratio!r}.")
    if (family == "cox") != (inputs.get_survival_columns(y) is not None):
        raise InputError(
            f"y must have the columns (or fields) time and event if and only if family='cox'; got family={family!r}."
        )
    X = check_array(X, dtype=[np.float64, np.float32], ensure_min_samples=2, input_name="X")
    classes = inputs.extract_classes(y) if family == "binomial" else None
    outcome = inputs.build_outcome(y, len(X), sample_weight, classes=classes)
    if penalty_factor is not None:
        penalty_factor = _check_non_negative("penalty_factor", penalty_factor)
        if len(penalty_factor) != X.shape[1]:
            raise InputError(f"X has {X.shape[1]} columns but penalty_factor has {len(penalty_factor)} values.")

    solver = ElasticNetProblem(X, outcome, penalty_factor=penalty_factor, standardize=standardize, tol=tol)
    lambdas = solver.compute_lambdas(l1_ratio) if lambdas is None else _check_non_negative("lambdas", lambdas)
    if not np.isfinite(lambdas).all():
        raise InputError(f"lambdas must be finite; got {lambdas.max()}.")
    order = np.argsort(-lambdas, kind="stable")
    coefs, intercepts = solver.fit_sparse_path(l1_ratio, lambdas[order])
    inverse_order = np.argsort(order)
    return EnetPath(lambdas, coefs[inverse_order].toarray(), intercepts[inverse_order])
