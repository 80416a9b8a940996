"""Sparse PLS with K and eta chosen by cross-validation: what the all-possible SPLS paper calls traditional SPLS."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from hdselect.arrays import Array
from hdselect.core import inputs
from hdselect.core.folds import Fold, check_fold_count, get_min_training_size, resolve_folds, resolve_unit_folds
from hdselect.core.threads import ProgressCallback
from hdselect.methods.spls.data import SPLSData, StandardizedData
from hdselect.methods.spls.fold_errors import FoldErrorEvaluator
from hdselect.methods.spls.path import (
    DEFAULT_CV_COMPONENTS,
    DEFAULT_ETAS,
    Grid,
    count_selected_per_cell,
    get_max_components,
    make_grid,
    search_growing_grid,
    standardize_all,
    supports_cross_products,
)
from hdselect.methods.spls.single import SparseRegression

# Seeds per batch of `seed_experiment`. A heuristic that trades memory and progress updates for call overhead.
_SEEDS_PER_BATCH = 100
# The conventional number of folds, used when leave-one-out is too slow.
_DEFAULT_N_FOLDS = 10
# Heuristic cost model: the work that one core does in about ten seconds, for each implementation of the path.
_MAX_TALL_WORK = 1e8  # In units of n_folds * n_features**2.
_MAX_WIDE_WORK = 5e10  # In units of n_folds * n_samples**2 * n_features.
_MAX_GENERAL_WORK = 2.5e7  # In units of n_folds * n_samples * n_features.
_GENERAL_OVERHEAD = 4e4  # The fixed cost of one fold, in the units of _MAX_GENERAL_WORK.


def choose_default_cv(n_samples: int, n_features: int, n_clusters: int, uses_cross_products: bool) -> str | int:
    """Return "loo" if leaving out each of `n_clusters` groups or samples is estimated to be fast, and otherwise 10."""
    if not uses_cross_products:
        cost_per_fold = (n_samples * n_features + _GENERAL_OVERHEAD) / _MAX_GENERAL_WORK
    elif n_features <= n_samples:
        cost_per_fold = n_features**2 / _MAX_TALL_WORK
    else:
        cost_per_fold = n_samples**2 * n_features / _MAX_WIDE_WORK
    return "loo" if n_clusters <= _DEFAULT_N_FOLDS or n_clusters * cost_per_fold <= 1 else _DEFAULT_N_FOLDS


class SPLSCV(SparseRegression):
    """Sparse PLS at the (K, eta) of least mean squared prediction error (MSPE).

    Ties go to the smallest K, then the largest eta. The least MSPE is optimistic, being the least of many.

    Parameters
    ----------
    max_components : int, optional
        Try K = 1 up to this. By default up to 30, or 10 with as many predictors as samples, and twice as far again
        whenever the largest K is the best. Never more than the predictors and the smallest training set allow.
    components : sequence of int, optional
        The values of K to try, instead of `max_components`.
    etas : sequence of float in [0, 1)
        The values of sparsity to try.
    cv : "auto", "loo", int, a fold label per row, a scikit-learn splitter, or (train, test) pairs
        "loo" leaves out one sample at a time, or one group. "auto" does so unless that would take over about ten
        seconds on one core, judged by the data's shape; then it uses ten folds with a fixed seed. A number gives
        consecutive folds, as in scikit-learn.
    n_jobs : int, optional
        Threads for the folds. None uses every core, unlike scikit-learn's default of one.
    progress : callable, optional
        Called with the number of completed tasks and the total number.
    select, kappa, start, scale_x, scale_y, covariates
        As in `SPLS`. Scaling and covariates are refitted in every fold.

    Attributes
    ----------
    mspe_ : (etas, components); the unweighted mean of the folds' errors, in squared units of y
    etas_, components_ : the axes of `mspe_`
    n_folds_, leaves_one_out_ : how many folds there were, and whether that is one per sample or group
    n_selected_ : (etas, components); how many variables each cell selects on all the samples
    n_components_, eta_ : the chosen cell, whose fit on all the samples gives the attributes of `SPLS`

    References
    ----------
    Chun H, Keleş S (2010). Journal of the Royal Statistical Society B 72:3-25. doi:10.1111/j.1467-9868.2009.00723.x

    Examples
    --------
    >>> from hdselect import SPLSCV, datasets
    >>> data = datasets.make_spls_design(random_state=0)
    >>> model = SPLSCV(max_components=5).fit(data.X, data.y)
    >>> model.mspe_.shape
    (9, 5)
    """

    def __init__(
        self,
        *,
        max_components: int | None = None,
        components: Sequence[int] | None = None,
        etas: Sequence[float] = DEFAULT_ETAS,
        cv: Any = "auto",
        select: str = "pls2",
        kappa: float = 0.5,
        start: str = "constant",
        scale_x: bool = True,
        scale_y: bool = False,
        covariates: inputs.Covariates = None,
        n_jobs: int | None = None,
        progress: ProgressCallback | None = None,
    ) -> None:
        self.max_components = max_components
        self.components = components
        self.etas = etas
        self.cv = cv
        self.select = select
        self.kappa = kappa
        self.start = start
        self.scale_x = scale_x
        self.scale_y = scale_y
        self.covariates = covariates
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(self, X: Any, y: Any, groups: Any = None, strata: Any = None) -> Self:
        """Choose K and eta, and refit on all samples.

        Parameters
        ----------
        X : array or table of shape (n_samples, n_features)
        y : array of shape (n_samples,) or (n_samples, n_responses)
        groups : array of shape (n_samples,), optional
            Samples of one group are held out together. Replicates are averaged, and matched sets are compared within
            the set.
        strata : array of shape (n_samples,), optional
            Sites, studies or batches. Each has its own baseline, so samples are compared only within a stratum.

        Returns
        -------
        self
        """
        rule = self._make_entry_rule()
        row_data, data = self._read_data(X, y, groups, strata)
        fit_data = row_data.units
        full_data = standardize_all(data)
        if isinstance(self.cv, str) and self.cv == "auto":
            has_fast_loo = supports_cross_products(data) and data.blocks is None
            cv = choose_default_cv(data.n_samples, len(data.x), fit_data.n_clusters, has_fast_loo)
            folds = resolve_folds(cv, fit_data, np.random.default_rng(0))
        else:
            folds = resolve_unit_folds(self.cv, row_data)
        self.leaves_one_out_ = len(folds) == fit_data.n_clusters
        grid, max_components = self._make_initial_grid(full_data, data.n_samples, folds)
        grid, self.mspe_ = self._search_grid(data, full_data, folds, grid, max_components, self.progress)
        self.etas_, self.components_ = grid
        self.n_folds_ = len(folds)
        self.n_selected_ = count_selected_per_cell(data, full_data, grid, rule)
        self._fit_cell(row_data, full_data, *grid.find_best_cell(self.mspe_))
        return self._finish_fit(X)

    def _make_initial_grid(
        self, full_data: StandardizedData, n_samples: int, folds: Sequence[Fold]
    ) -> tuple[Grid, int]:
        """Return the initial grid, and the largest K to which the search may extend it."""
        n_train = get_min_training_size(folds, n_samples)
        grid = make_grid(full_data, n_train, self.etas, self.max_components, self.components, DEFAULT_CV_COMPONENTS)
        is_fixed = self.max_components is not None or self.components is not None
        return grid, grid.n_steps if is_fixed else get_max_components(full_data, n_train)

    def _search_grid(
        self,
        data: SPLSData,
        full_data: StandardizedData,
        folds: Sequence[Fold],
        initial_grid: Grid,
        max_components: int,
        progress: ProgressCallback | None,
    ) -> tuple[Grid, Array]:
        """Return the final grid and its mean squared prediction errors, of shape (n_etas, n_components)."""

        def compute_mspe(grid: Grid) -> Array:
            compute_fold_errors = FoldErrorEvaluator(data, full_data, grid, self._make_entry_rule())
            return np.asarray(compute_fold_errors(folds, self.n_jobs, progress).mean(axis=0))

        return search_growing_grid(initial_grid, max_components, compute_mspe, Grid.find_best_cell)

    def seed_experiment(
        self,
        X: Any,
        y: Any,
        *,
        n_seeds: int = 1000,
        n_folds: int = 10,
        groups: Any = None,
        strata: Any = None,
        random_state: inputs.RandomState = 0,
    ) -> pd.DataFrame:
        """Measure how the choice of (K, eta) depends on the seed of the folds. The estimator is not modified.

        Parameters
        ----------
        X, y, groups, strata
            As for `fit`.
        n_seeds, n_folds : int
            The number of random fold assignments, and the number of folds in each.
        random_state : int, Generator, RandomState or None
            Seeds the whole experiment.

        Returns
        -------
        DataFrame with a row per cell that ever won, the most frequent first: `n_components`, `eta`, its `wins`, those
        as a `percent` of the seeds, and `n_selected`, the variables that it selects on all the samples.
        """
        n_seeds = inputs.check_count("n_seeds", n_seeds)
        rule = self._make_entry_rule()
        rng = np.random.default_rng(inputs.resolve_seed(random_state))
        row_data, data = clone(self)._read_data(X, y, groups, strata)
        fit_data = row_data.units
        full_data = standardize_all(data)
        n_folds = check_fold_count(n_folds, fit_data, "n_folds")
        folds = [fold for _ in range(n_seeds) for fold in resolve_folds(n_folds, fit_data, rng)]
        grid, max_components = self._make_initial_grid(full_data, data.n_samples, folds)
        grid, _ = self._search_grid(data, full_data, folds[:n_folds], grid, max_components, None)
        compute_fold_errors = FoldErrorEvaluator(data, full_data, grid, rule)
        win_counts: Counter[tuple[float, int]] = Counter()
        for start in range(0, len(folds), _SEEDS_PER_BATCH * n_folds):
            errors = compute_fold_errors(folds[start : start + _SEEDS_PER_BATCH * n_folds], self.n_jobs)
            win_counts.update(map(grid.find_best_cell, errors.reshape(-1, n_folds, *errors.shape[1:]).mean(axis=1)))
            if self.progress is not None:
                self.progress(win_counts.total(), n_seeds)
        n_selected = count_selected_per_cell(data, full_data, grid, rule)
        records = [
            (k, eta, count, 100 * count / n_seeds, n_selected[grid.etas == eta, grid.components == k][0])
            for (eta, k), count in win_counts.most_common()
        ]
        return pd.DataFrame(records, columns=["n_components", "eta", "wins", "percent", "n_selected"])
