"""Stochastic LASSO (Baek et al. 2026)."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtr

from hdselect.arrays import Array
from hdselect.baselines.lasso import check_l1_ratios
from hdselect.baselines.resampled import ResampledSelector
from hdselect.core import inputs
from hdselect.core.feature_scales import standardize_candidates
from hdselect.core.fit_data import FitData
from hdselect.core.threads import ProgressCallback, map_in_order, resolve_thread_count
from hdselect.kernels.enet.cross_validation import PenaltyGrid
from hdselect.kernels.random import derive_key
from hdselect.kernels.slab.grouping import split_columns
from hdselect.methods.hilasso.estimator import resolve_subset_size
from hdselect.resampling.bootstrap import BootstrapFitter
from hdselect.resampling.memory import check_memory
from hdselect.resampling.ridge_refit import fit_ridge_coefficients

# Independent random streams derived from one seed.
_ROWS_STREAM, _GROUPS_STREAM, _REFIT_STREAM = range(3)
# Feature groups per call of the fitter. A heuristic that trades memory for call overhead.
_GROUPS_PER_BATCH = 16


def _compute_upper_tail_p_values(differences: Array, variances: Array, degrees_of_freedom: int) -> Array:
    """Return one-sided t-test p-values. Where the variance is 0, the sign of the difference decides."""
    return np.asarray(stdtr(degrees_of_freedom, -differences / np.sqrt(np.maximum(variances, np.finfo(float).tiny))))


def compute_two_stage_p_values(estimates: Array, alpha: float) -> Array:
    """Return Stochastic LASSO's p-values from `estimates`, of shape (n_repetitions, n_features).

    Stage 1 tests each mean against 0 at level `alpha`; a feature that fails gets 1. Stage 2 tests whether each
    remaining feature's absolute estimates exceed those of all remaining features pooled.
    """
    n_repetitions = len(estimates)
    first_p_values = 2 * _compute_upper_tail_p_values(
        np.abs(estimates.mean(axis=0)), estimates.var(axis=0, ddof=1) / n_repetitions, n_repetitions - 1
    )
    is_relevant = first_p_values < alpha
    p_values = np.where(is_relevant, first_p_values, 1.0)
    if is_relevant.sum() > 1:  # A single feature would be compared with itself, and could never pass.
        magnitudes = np.abs(estimates[:, is_relevant])
        degrees_of_freedom = n_repetitions + magnitudes.size - 2
        variances = (
            (n_repetitions * magnitudes.var(axis=0) + magnitudes.size * magnitudes.var())
            / degrees_of_freedom
            * (1 / n_repetitions + 1 / magnitudes.size)
        )
        p_values[is_relevant] = _compute_upper_tail_p_values(
            magnitudes.mean(axis=0) - magnitudes.mean(), variances, degrees_of_freedom
        )
    return p_values


class StochasticLasso(ResampledSelector):
    """Fit elastic nets to groups of columns that are little correlated, and test the estimates in two stages.

    Each repetition resamples the rows once and splits all columns into groups, so every column gets r estimates. The
    second test compares a column with the others that passed the first, so of several it never selects all. The
    p-values control no error rate.

    Parameters
    ----------
    q : int or "auto"
        Columns per group. "auto" is the number of samples, up to 500.
    r : int
        Repetitions.
    alpha : float
        The level of both t-tests.
    l1_ratio : float or sequence of float
        The L1 ratios among which each group's cross-validation chooses. The authors' program tries 0, 0.1, ..., 1,
        which does no better on correlated blocks, and selects far more false variables when few are true.
    logistic : bool
        Whether y has two classes. A survival outcome is recognised by its form.
    covariates : names or indices of columns of X, optional
        Always in the model, never penalised, and not ranked.
    random_state : int, Generator, RandomState or None
        Seeds the draws.
    n_jobs : int or None
        Threads. None uses every core that the process may use, unlike scikit-learn's default of 1.
    progress : callable, optional
        Called with the number of repetitions done, and their total.

    Attributes
    ----------
    selected_, coef_, intercept_
        The coefficients are a cross-validated ridge fit on the selection: correlated columns are fitted apart, so
        their averages would count a shared effect many times over.
    estimates_ : array of shape (r, n_features)
        In the data's units. The tests take them per standard deviation of each column.
    bootstrap_coef_, importances_ : arrays of shape (n_features,)
        The mean estimate, and the mean size per standard deviation.
    p_values_ : array of shape (n_features,)
        Of the second test; 1 for a column that fails the first. If only one passes, it keeps its first p-value.

    References
    ----------
    Baek B, Jo J, Kang M, Kim Y (2026). Stochastic LASSO for extremely high-dimensional genomic data. Scientific
    Reports 16. doi:10.1038/s41598-026-35273-3

    Examples
    --------
    >>> from hdselect import baselines, datasets
    >>> data = datasets.make_sparse(100, 30, 3, snr=10, random_state=0)
    >>> model = baselines.StochasticLasso(random_state=0).fit(data.X, data.y)
    >>> bool(data.support[abs(model.coef_).argmax()])
    True
    """

    def __init__(
        self,
        q: int | str = "auto",
        r: int = 30,
        alpha: float = 0.05,
        *,
        l1_ratio: float | Sequence[float] = PenaltyGrid().l1_ratios,
        logistic: bool = False,
        covariates: inputs.Covariates = None,
        random_state: inputs.RandomState = None,
        n_jobs: int | None = None,
        progress: ProgressCallback | None = None,
    ) -> None:
        self.q = q
        self.r = r
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.logistic = logistic
        self.covariates = covariates
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def _select_features(self, fit_data: FitData, seed: int) -> tuple[Array, Array]:
        n_repetitions = inputs.check_count("r", self.r, minimum=2)
        alpha = inputs.check_proportion("alpha", self.alpha)
        n_features = len(fit_data.candidate_indices)
        q = resolve_subset_size("q", self.q, fit_data)
        check_memory(fit_data, q, n_repetitions, resolve_thread_count(self.n_jobs))
        fitter = BootstrapFitter.from_fit_data(
            fit_data, derive_key(seed, _ROWS_STREAM), PenaltyGrid(l1_ratios=check_l1_ratios(self.l1_ratio))
        )
        features, scales = standardize_candidates(fit_data, np.float32)
        weights = fit_data.outcome.weights[fit_data.row_indices]
        features *= np.sqrt(weights / weights.sum()).astype(np.float32)

        def fit_repetition(repetition: int) -> Array:
            feature_order = fit_data.candidate_indices[
                split_columns(features, q, derive_key(seed, _GROUPS_STREAM, repetition))
            ]
            feature_groups = np.pad(feature_order, (0, -n_features % q), constant_values=-1).reshape(-1, q)
            batches = np.split(feature_groups, range(_GROUPS_PER_BATCH, len(feature_groups), _GROUPS_PER_BATCH))
            batch_coefs = [
                fitter.fit(fit_data.X_column_major, batch, np.full(len(batch), repetition))[1] for batch in batches
            ]
            estimates = np.zeros(fit_data.X.shape[1])
            estimates[feature_order] = np.concatenate(batch_coefs).ravel()[:n_features]
            return estimates

        self.estimates_ = np.empty((n_repetitions, fit_data.X.shape[1]))
        for repetition, estimates in enumerate(map_in_order(fit_repetition, range(n_repetitions), self.n_jobs)):
            self.estimates_[repetition] = estimates
            if self.progress is not None:
                self.progress(repetition + 1, n_repetitions)
        standardized_estimates = self.estimates_[:, fit_data.candidate_indices] * scales
        p_values = compute_two_stage_p_values(standardized_estimates, alpha)
        self.bootstrap_coef_ = self.estimates_.mean(axis=0)
        self.p_values_ = fit_data.expand_to_all_features(p_values, 1.0)
        self.importances_ = fit_data.expand_to_all_features(np.abs(standardized_estimates).mean(axis=0))
        return p_values < alpha, fit_ridge_coefficients(fit_data, p_values < alpha, derive_key(seed, _REFIT_STREAM))

    def _evidence(self) -> dict[str, Array]:
        return {
            "importance": self.importances_,
            "t_test_p_value": self.p_values_,
            "bootstrap_coefficient": self.bootstrap_coef_,
        }

    def _strength(self) -> Array:
        return self.importances_
