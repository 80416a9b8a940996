"""Ordinary PLS for all-possible SPLS: the refit of a selection, and the check of whether it omits signal."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hdselect.arrays import Array
from hdselect.core.folds import Fold, get_min_training_size
from hdselect.kernels.spls.simpls import Simpls
from hdselect.methods.spls.data import SPLSData, StandardizedData
from hdselect.methods.spls.fold_errors import FoldErrorEvaluator
from hdselect.methods.spls.path import EntryRule, Grid, get_max_components, search_growing_grid

# Initial largest K of the refit. A heuristic: the search extends it as needed.
_DEFAULT_COMPONENTS = 20


class PLSTuningResult(NamedTuple):
    """The chosen number of components, and each fold's mean squared error at that number."""

    n_components: int
    fold_errors: Array

    def is_better_than(self, other: PLSTuningResult) -> bool:
        """Return whether the mean error is below that of `other` by more than one standard error, on the same folds."""
        improvements = other.fold_errors - self.fold_errors
        return bool(improvements.mean() > improvements.std(ddof=1) / np.sqrt(len(improvements)))


def _residualize_test_responses(data: SPLSData, fold: Fold) -> Array:
    """Return the errors of the covariate-only model on the test samples of `fold`."""
    fold_data = data.standardize(fold.get_training_rows(data.n_samples), fold.test)
    return fold_data.residualize_test_responses(data, fold.test)


def tune_pls(
    data: SPLSData, folds: list[Fold], n_jobs: int | None, feature_indices: Array, *, use_one_se_rule: bool = False
) -> PLSTuningResult:
    """Cross-validate PLS on the predictors at `feature_indices`. If it is empty, only the covariates predict.

    `use_one_se_rule` chooses the smallest K whose error is within one standard error of the minimum.
    """
    data = replace(data, x=data.x[feature_indices])
    if not len(feature_indices):
        fold_residuals = [_residualize_test_responses(data, fold) for fold in folds]
        return PLSTuningResult(0, np.array([np.mean(residuals**2) for residuals in fold_residuals]))
    full_data = data.standardize()
    max_components = get_max_components(full_data, get_min_training_size(folds, data.n_samples))
    grid, errors = search_growing_grid(
        Grid(np.zeros(1), np.arange(1, min(_DEFAULT_COMPONENTS, max_components) + 1)),
        max_components,
        # At eta = 0 every variable enters at once, and the marginal rule skips the search for further variables.
        lambda grid: FoldErrorEvaluator(data, full_data, grid, EntryRule("simpls"))(folds, n_jobs),
        lambda grid, errors: grid.find_best_cell(errors.mean(axis=0)),
    )
    results = [PLSTuningResult(int(k), errors[:, 0, k - 1]) for k in grid.components]
    best = results[grid.find_best_cell(errors.mean(axis=0))[1] - 1]
    return next(result for result in results if not best.is_better_than(result)) if use_one_se_rule else best


def fit_pls(data: StandardizedData, feature_indices: Array, n_components: int) -> Array:
    """Fit PLS on `feature_indices` of the training samples; return coefficients (n_features,), 0 for the rest."""
    x, y = data.get_training_arrays()
    coefs = np.zeros(len(x))
    coefs[feature_indices] = Simpls(x[feature_indices], y, n_components).compute_components(n_components).coefs[0]
    return coefs
