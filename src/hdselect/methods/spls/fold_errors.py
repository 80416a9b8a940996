"""The prediction error of every cell of a sparse PLS grid on each fold."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from hdselect.arrays import Array
from hdselect.core.folds import Fold
from hdselect.core.threads import ProgressCallback, map_in_order, resolve_thread_count
from hdselect.kernels.spls.tall import fit_tall_paths
from hdselect.kernels.spls.wide import fit_wide_paths
from hdselect.methods.spls.data import SPLSData, StandardizedData
from hdselect.methods.spls.path import (
    EntryRule,
    Grid,
    fit_cross_product_grid,
    is_tall,
    iter_sparse_path,
    supports_cross_products,
    to_correlations,
)

# Smallest proportion of a column's variance that must remain after a fold is subtracted. Below it, cancellation costs
# over two digits, and the fold is refitted from its samples. A heuristic that trades speed for precision.
_MIN_REMAINING_PROPORTION = 0.01
# Array elements per batch of folds: 1 MiB of float64. A heuristic that keeps a batch in the processor cache.
_MAX_BATCH_ELEMENTS = 2**17


def map_with_progress[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], n_jobs: int | None, progress: ProgressCallback | None
) -> list[Result]:
    """Apply `function` to `tasks` on `n_jobs` threads, in order, calling `progress(n_done, n_tasks)` after each."""
    results = []
    for result in map_in_order(function, tasks, min(resolve_thread_count(n_jobs), len(tasks))):
        results.append(result)
        if progress is not None:
            progress(len(results), len(tasks))
    return results


class FoldErrorEvaluator:
    """Computes mean squared prediction errors in the units of y, standardising each fold on its training samples."""

    def __init__(self, data: SPLSData, full_data: StandardizedData, grid: Grid, rule: EntryRule) -> None:
        self._data = data
        self._grid = grid
        self._rule = rule
        self._can_downdate = supports_cross_products(data) and is_tall(full_data) and data.blocks is None
        if self._can_downdate:
            self._columns = (full_data.x.values, full_data.y.values)
            self._basis = np.vstack([np.full(data.n_samples, data.n_samples**-0.5), full_data.residualizer.basis]).T
            self._cross_products = full_data.cross_products
            self._y_scale = full_data.y.scales[0]

    def __call__(self, folds: Sequence[Fold], n_jobs: int | None, progress: ProgressCallback | None = None) -> Array:
        """Return the errors, of shape (n_folds, n_etas, n_components)."""
        batches = self._make_batches(folds)
        results = map_with_progress(
            lambda batch: self._evaluate_batch([folds[i] for i in batch]), batches, n_jobs, progress
        )
        errors = np.empty((len(folds), len(self._grid.etas), self._grid.n_steps))
        errors[np.concatenate(batches)] = np.concatenate(results)
        return errors[..., self._grid.components - 1]

    def _make_batches(self, folds: Sequence[Fold]) -> list[list[int]]:
        """Group fold indices into batches. Downdated folds of equal test size share a batch; others are alone."""
        indices_by_test_size = defaultdict(list)
        batches = []
        for fold_index, fold in enumerate(folds):
            if self._can_downdate and fold.train is None:
                indices_by_test_size[len(fold.test)].append(fold_index)
            else:
                batches.append([fold_index])
        n_features = len(self._data.x)
        n_cells = len(self._grid.etas) * self._grid.n_steps
        for n_test, fold_indices in indices_by_test_size.items():
            batch_size = max(1, _MAX_BATCH_ELEMENTS // ((n_features + n_test) * (n_features + n_cells)))
            batches += [fold_indices[start : start + batch_size] for start in range(0, len(fold_indices), batch_size)]
        return batches

    def _evaluate_batch(self, folds: list[Fold]) -> Array:
        """Return the errors (n_folds, n_etas, n_steps) of one batch, by downdating where that is accurate."""
        errors = np.empty((len(folds), len(self._grid.etas), self._grid.n_steps))
        is_downdated = np.zeros(len(folds), dtype=bool)
        if self._can_downdate and folds[0].train is None:
            test_indices = np.array([fold.test for fold in folds])
            cross_products, test_samples, is_downdated = self._downdate_cross_products(test_indices)
            if is_downdated.any():
                scaled_errors = self._evaluate_cross_products(cross_products[is_downdated], test_samples[is_downdated])
                errors[is_downdated] = scaled_errors * self._y_scale**2
        for fold_index in np.flatnonzero(~is_downdated):
            errors[fold_index] = self._evaluate_fold(folds[fold_index])
        return errors

    def _downdate_cross_products(self, test_indices: Array) -> tuple[Array, Array, Array]:
        """Return, per fold, the training cross-products, the residualised test samples, and whether both are accurate.

        `test_indices` has shape (n_folds, n_test). With W the data residualised on all samples and Q the orthonormal
        intercept and covariates, the test samples H become V = (I - Q_H Q_H')^-1 W_H, and the training cross-products
        are W'W - W_H'V.
        """
        samples = np.concatenate([columns.T[test_indices] for columns in self._columns], axis=2)
        basis = self._basis[test_indices]
        eigenvalues, eigenvectors = np.linalg.eigh(np.eye(basis.shape[2]) - basis.mT @ basis)
        basis = basis @ eigenvectors / np.sqrt(np.maximum(eigenvalues, _MIN_REMAINING_PROPORTION))[:, None]
        loadings = basis.mT @ samples
        test_samples = samples + basis @ loadings
        # As symmetric products, these take half the time of W_H'V.
        cross_products = self._cross_products - samples.mT @ samples - loadings.mT @ loadings
        min_sums_of_squares = _MIN_REMAINING_PROPORTION * np.diag(self._cross_products)
        has_enough_variance = np.einsum("fjj->fj", cross_products) >= min_sums_of_squares
        is_accurate = has_enough_variance.all(axis=1) & (eigenvalues[:, 0] >= _MIN_REMAINING_PROPORTION)
        return cross_products, test_samples, is_accurate

    def _evaluate_cross_products(self, cross_products: Array, test_samples: Array) -> Array:
        """Return the errors (n_folds, n_etas, n_steps) of downdated folds, in the units of the standardised y."""
        correlations, norms = to_correlations(cross_products)
        _, coefs = fit_tall_paths(correlations, self._grid.etas, self._grid.n_steps, self._rule.is_marginal)
        scaled = (test_samples / norms[:, None]).mT
        residuals = coefs.reshape(len(coefs), -1, coefs.shape[3]) @ scaled[:, :-1] - scaled[:, -1:]
        return np.asarray((residuals**2).mean(axis=2) * norms[:, -1:] ** 2).reshape(coefs.shape[:3])

    def _evaluate_fold(self, fold: Fold) -> Array:
        """Standardise and refit `fold` from its samples, and return its errors (n_etas, n_steps)."""
        data = self._data.standardize(fold.get_training_rows(self._data.n_samples), fold.test)
        n_train = data.n_train
        etas = self._grid.etas
        n_steps = self._grid.n_steps
        x = data.x.values
        scales = data.y.scales[:, None]
        observed = data.residualize_test_responses(self._data, fold.test)
        if not supports_cross_products(self._data):
            training_arrays = data.compress_training_arrays()
            paths = (iter_sparse_path(*training_arrays, eta, n_steps, self._rule) for eta in etas)
            predictions = np.array(
                [[components.coefs @ x[active, n_train:] for active, components in path] for path in paths]
            )
        elif is_tall(data):
            predictions = (fit_cross_product_grid(data, etas, n_steps, self._rule)[1] @ x[:, n_train:])[:, :, None]
        else:
            kernel_paths = fit_wide_paths(x, data.y.values[0, :n_train], etas, n_steps, self._rule.is_marginal)
            predictions = kernel_paths.fitted[:, :, None, n_train:]
        return np.asarray(((predictions * scales - observed) ** 2).mean(axis=(2, 3)))
