"""All-possible sparse PLS: rank the variables by how many cells of the K x eta grid select them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.core import inputs
from hdselect.core.fit_data import FitData
from hdselect.core.folds import resolve_folds
from hdselect.core.refit import fit_covariates_and_intercept
from hdselect.core.selector import Selector
from hdselect.core.threads import limit_blas_threads
from hdselect.methods.marginal.associations import compute_associations
from hdselect.methods.spls.calibration import fit_calibrated_direction
from hdselect.methods.spls.data import SPLSData, StandardizedData
from hdselect.methods.spls.ordinary_pls import fit_pls, tune_pls
from hdselect.methods.spls.path import DEFAULT_ETAS, Grid, fit_grid, make_grid, standardize_all
from hdselect.methods.spls.step_down import (
    StepDownResult,
    add_factor_adjusted_round,
    find_shared_factors,
    run_step_down,
)
from hdselect.resampling.global_test import compute_min_permutations, run_signal_test
from hdselect.resampling.memory import get_available_memory
from hdselect.stats.residualization import compute_row_norms

# Largest number of samples or groups for which the refit uses leave-one-out. A heuristic: time against variance.
_MAX_LOO_CLUSTERS = 100
# The conventional number of folds, for larger refits and for calibration.
_N_REFIT_FOLDS = 10
# Grid size up to which free memory is not queried. A heuristic: the query would take longer than a small grid.
_MAX_UNCHECKED_BYTES = 2**27


def _check_grid_memory(grid: Grid, n_features: int) -> None:
    """Raise `MemoryError` unless two float64 copies of the grid's coefficients fit; by default they grow with p**2."""
    required_bytes = 2 * 8 * len(grid.etas) * grid.n_steps * n_features
    if required_bytes <= _MAX_UNCHECKED_BYTES:
        return
    available_bytes = get_available_memory()
    if required_bytes > available_bytes:
        raise MemoryError(
            f"A grid of {len(grid.etas)} etas by {grid.n_steps:,} components needs about "
            f"{required_bytes / 1e9:,.1f} GB, and {available_bytes / 1e9:,.1f} GB is free. Lower max_components."
        )


def _average_grid_coefs(data: SPLSData, grid: Grid, fold_data: StandardizedData) -> Array:
    """Fit `grid` on the training samples of `fold_data`, and return the mean coefficients over its cells."""
    return np.asarray(fit_grid(data, fold_data, grid)[1].mean(axis=(0, 1)))


def _refit_with_reselection(fold_data: StandardizedData, passing_round: Array, n_components: int) -> Array:
    """Refit PLS on a training fold, replacing the first round's features by as many of the most correlated ones.

    The first round picks the best of thousands, which is the main source of optimism on the samples that it used.
    """
    x, y = fold_data.get_training_arrays()
    abs_correlations = np.abs(x @ y[0]) / np.maximum(compute_row_norms(x), np.finfo(float).tiny)
    first_round_indices = np.argsort(-abs_correlations, kind="stable")[: np.count_nonzero(passing_round == 1)]
    return fit_pls(fold_data, np.union1d(first_round_indices, np.flatnonzero(passing_round > 1)), n_components)


class AllPossibleSPLS(Selector):
    """Fit sparse PLS at every (K, eta), rank by the percentage of fits that select each variable, and test a cut-off.

    The percentage orders the variables, but its level means nothing: the best variable scores 100 even on noise. The
    selection comes from rounds of tests, once the signal test has passed. A selected variable is associated with the
    outcome, possibly through correlated neighbours; it need not be needed beside them.

    Parameters
    ----------
    max_components : int, optional
        The grid's largest K. By default the number of predictors, as in the paper, or 10 if there are as many
        predictors as samples.
    etas : sequence of float in [0, 1)
        The grid's values of sparsity.
    alpha : float
        The largest q-value that is selected, and the probability of any selection when no variable matters.
    test : "permutation" or "none"
        "none" runs the paper's grid alone: every variable that any cell chose is `selected_`, with no error control,
        and `coef_` is the average of the grid's models.
    n_permutations : int, optional
        For the signal test. By default 199, or more if the answer is close or alpha needs it.
    logistic : bool
        For a y of two classes. The grid and the test use its 0/1 indicator, and `coef_` holds log odds, calibrated on
        held-out rows.
    scale_x : bool
        Whether the grid and the refit give each column unit variance. The tests do not depend on it.
    covariates : names or indices of columns of X
        Always in the model, and never shrunk or ranked.
    categories : sequence of sequences of names or indices, optional
        The 0/1 indicator columns of each category, which the first round then tests as a whole.
    random_state : int, optional
        Seeds the permutations and the refit's folds. The grid involves no randomness.
    n_jobs : int, optional
        Threads for the refit's folds. None uses every core, unlike scikit-learn's default of one.

    Attributes
    ----------
    percent_chosen_ : (columns,), 0 to 100
    mean_nonzero_coef_ : the mean estimate over the cells that choose the variable (NaN if none), with X and y
        standardised. Large K pulls it towards least squares, so weak variables often get the wrong sign.
    percent_unsaturated_ : the percentage over cells that leave some variable out (NaN if there are none)
    q_values_, round_ : from the tests; `round_` is 0 for a variable that never passed
    factor_round_ : the round that adjusted for the factors that all variables share, as in spectra; 0 if none did
    global_p_value_, n_permutations_ : the signal test's, of the hypothesis that no variable is associated with y;
        `signal_test_` has its details
    coef_, intercept_, n_components_ : ordinary PLS on the selected variables, with K cross-validated
    etas_, components_ : the axes of the grid
    entry_step_ : (etas, columns); the K at which each variable enters, or the largest K plus 1
    n_selected_ : (etas, components)
    grid_coef_ : (etas, components, columns); every cell's standardised estimates

    References
    ----------
    Olson Hunt MJ, et al. (2014). A variant of sparse partial least squares for variable selection and data exploration.
    Frontiers in Neuroinformatics.

    Examples
    --------
    >>> from hdselect import AllPossibleSPLS, datasets
    >>> data = datasets.make_spls_design(random_state=0)
    >>> model = AllPossibleSPLS(random_state=0).fit(data.X, data.y)
    >>> bool(model.selected_[:7].all())
    True
    """

    def __init__(
        self,
        *,
        max_components: int | None = None,
        etas: Sequence[float] = DEFAULT_ETAS,
        alpha: float = 0.05,
        test: str = "permutation",
        n_permutations: int | None = None,
        logistic: bool = False,
        scale_x: bool = True,
        covariates: inputs.Covariates = None,
        categories: inputs.Categories = None,
        random_state: inputs.RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self.max_components = max_components
        self.etas = etas
        self.alpha = alpha
        self.test = test
        self.n_permutations = n_permutations
        self.logistic = logistic
        self.scale_x = scale_x
        self.covariates = covariates
        self.categories = categories
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, groups: Any = None, strata: Any = None) -> Self:
        """Fit the whole grid, rank the variables and test them.

        Parameters
        ----------
        X : array or table of shape (n_samples, n_features)
        y : array of shape (n_samples,)
            Numbers, or two classes if `logistic`.
        groups : array of shape (n_samples,), optional
            Samples of one group are permuted and held out together. Replicates are averaged, and matched sets are
            compared within the set.
        strata : array of shape (n_samples,), optional
            Sites, studies or batches. Each has its own baseline, so samples are compared only within a stratum.

        Returns
        -------
        self
        """
        alpha = inputs.check_proportion("alpha", self.alpha)
        inputs.check_choice("test", self.test, ("permutation", "none"))
        if self.n_permutations is not None:
            inputs.check_count("n_permutations", self.n_permutations, minimum=compute_min_permutations(alpha))
        row_data = self._read_problem(X, y, groups=groups, strata=strata)
        fit_data = row_data.units
        data = SPLSData.from_fit_data(fit_data, fit_data.outcome.values[None], self.scale_x, scale_y=True)
        full_data = standardize_all(data)
        seed = inputs.resolve_seed(self.random_state)
        grid = make_grid(
            full_data, data.n_samples, self.etas, self.max_components, None, default_tall_components=len(data.x)
        )
        _check_grid_memory(grid, fit_data.X.shape[1])
        with limit_blas_threads():
            mean_coefs = self._fit_grid(fit_data, data, full_data, grid)
            refit: Callable[[StandardizedData], Array]
            if self.test == "none":
                self.selected_ = self.percent_chosen_ > 0
                coefs = mean_coefs
                refit = partial(_average_grid_coefs, data, grid)
            else:
                passing_round = self._select_features(row_data, data, full_data, alpha, seed)
                coefs = fit_pls(full_data, np.flatnonzero(passing_round), self.n_components_)
                refit = partial(_refit_with_reselection, passing_round=passing_round, n_components=self.n_components_)
            self._set_model_attributes(fit_data, data, full_data, coefs, refit, seed)
        return self._finish_fit(X)

    def _fit_grid(self, fit_data: FitData, data: SPLSData, full_data: StandardizedData, grid: Grid) -> Array:
        """Fit `grid`, set the attributes of the paper's ranking, and return the mean coefficients over the cells."""
        entry_steps, coefs = fit_grid(data, full_data, grid)
        mean_coefs = coefs.mean(axis=(0, 1))
        if not self.scale_x:
            coefs *= compute_row_norms(full_data.x.values) / np.sqrt(full_data.n_train - 1)
        self.etas_, self.components_ = grid
        self.n_selected_ = grid.count_selected(entry_steps)
        selection_counts = (grid.n_steps + 1 - entry_steps).sum(axis=0)
        coef_sums = coefs.sum(axis=(0, 1))
        n_saturated = np.count_nonzero(self.n_selected_ == full_data.x.has_variance.sum())
        n_cells = self.n_selected_.size
        with np.errstate(divide="ignore", invalid="ignore"):
            self.mean_nonzero_coef_ = fit_data.expand_to_all_features(
                np.where(selection_counts > 0, coef_sums / selection_counts, np.nan), np.nan
            )
            percent_unsaturated = 100 * np.maximum(selection_counts - n_saturated, 0) / (n_cells - n_saturated)
        self.percent_chosen_ = fit_data.expand_to_all_features(100 * selection_counts / n_cells)
        self.percent_unsaturated_ = fit_data.expand_to_all_features(percent_unsaturated)
        self.entry_step_ = fit_data.expand_to_all_features(entry_steps, grid.n_steps + 1)
        self.grid_coef_ = fit_data.expand_to_all_features(coefs)
        return np.asarray(mean_coefs)

    def _select_features(
        self, row_data: FitData, data: SPLSData, full_data: StandardizedData, alpha: float, seed: int
    ) -> Array:
        """Run the tests and tune the refit. Return the round in which each candidate feature passed (0 if none)."""
        fit_data = row_data.units
        signal = run_signal_test(row_data, seed, alpha, self.n_permutations, self.n_jobs)
        self.signal_test_ = signal
        self.global_p_value_ = signal.p_value
        self.n_permutations_ = signal.n_permutations
        self.factor_round_ = 0
        self.n_components_ = 0
        q_values = compute_associations(row_data, n_jobs=self.n_jobs).q_values
        result = StepDownResult(q_values, np.zeros(len(q_values), dtype=np.int64))
        if signal.passes(alpha):
            scaled_data = full_data if self.scale_x else replace(data, scale_x=True).standardize()
            cv = "loo" if fit_data.n_clusters <= _MAX_LOO_CLUSTERS else _N_REFIT_FOLDS
            tune_refit = partial(tune_pls, data, resolve_folds(cv, fit_data, np.random.default_rng(seed)), self.n_jobs)
            result = run_step_down(fit_data, scaled_data, q_values, alpha)
            tuning = tune_refit(result.passed_indices)
            # In spectra, scatter can mask every wavelength, or all but a few that predict poorly by themselves.
            has_unselected = len(result.passed_indices) < scaled_data.x.has_variance.sum()
            factors = find_shared_factors(scaled_data) if has_unselected else np.empty(0)
            if len(factors) and (
                not len(result.passed_indices) or tune_refit(np.arange(len(data.x))).is_better_than(tuning)
            ):
                n_passed_before = len(result.passed_indices)
                result = add_factor_adjusted_round(fit_data, factors, result, alpha)
                if len(result.passed_indices) > n_passed_before:
                    self.factor_round_ = int(result.passing_round.max())
                    # These features were chosen for their minor components, so the errors at large K are optimistic.
                    tuning = tune_refit(result.passed_indices, use_one_se_rule=True)
            self.n_components_ = tuning.n_components
        self.q_values_ = fit_data.expand_to_all_features(np.maximum(result.q_values, signal.p_value), 1.0)
        self.round_ = fit_data.expand_to_all_features(result.passing_round)
        self.selected_ = self.round_ > 0
        return result.passing_round

    def _set_model_attributes(
        self,
        fit_data: FitData,
        data: SPLSData,
        full_data: StandardizedData,
        coefs: Array,
        refit: Callable[[StandardizedData], Array],
        seed: int,
    ) -> None:
        """Set `coef_` and `intercept_` from standardised `coefs`. Calibration calls `refit` on each training fold."""
        if self.logistic:
            folds = resolve_folds(_N_REFIT_FOLDS, fit_data, np.random.default_rng(seed))
            model = fit_calibrated_direction(
                data, full_data, fit_data.outcome.stratification_labels, coefs, refit, folds
            )
            slopes, covariate_slopes, intercepts = model.to_original_units(full_data)[1:]
        else:
            slopes, covariate_slopes, intercepts = full_data.to_original_units(coefs[None])
        self.coef_ = fit_data.expand_to_all_features(slopes[-1], covariate_slopes[-1])
        self.intercept_ = float(intercepts[-1])
        if self.logistic and data.blocks is not None:  # Discriminant analysis of the covariates ignores the baselines.
            self.coef_, self.intercept_ = fit_covariates_and_intercept(fit_data, slopes[-1])

    def _evidence(self) -> dict[str, Array]:
        grid_columns = {
            "percent_chosen": self.percent_chosen_,
            "mean_nonzero_estimate": self.mean_nonzero_coef_,
            "percent_unsaturated": self.percent_unsaturated_,
        }
        if self.test == "none":
            return grid_columns
        return {**grid_columns, "q_value": self.q_values_, "round": self.round_}

    def _strength(self) -> Array:
        """Return ascending ranks: by percentage chosen, then selection, then the absolute mean non-zero estimate."""
        order = np.lexsort((np.nan_to_num(np.abs(self.mean_nonzero_coef_)), self.selected_, self.percent_chosen_))
        return np.argsort(order)

    def summary(self) -> pd.DataFrame:
        """Return one row per variable in the paper's order, by percent chosen, whether or not it was selected.

        Returns
        -------
        DataFrame
        """
        return super().summary().sort_values("percent_chosen", ascending=False, kind="stable")
