"""Recursive Random LASSO with its PSTFSboot test (Park, Imoto and Miyano 2015), as the Hi-LASSO papers ran it."""

import numpy as np

from hdselect.arrays import Array
from hdselect.baselines.resampled import LASSO_GRID, MIN_IMPORTANCE, ResampledSelector
from hdselect.core import inputs
from hdselect.core.feature_scales import compute_candidate_scales
from hdselect.core.fit_data import FitData
from hdselect.core.threads import ProgressCallback
from hdselect.kernels.enet.cross_validation import PenaltyGrid
from hdselect.kernels.random import derive_key
from hdselect.methods.hilasso.estimator import compute_replicate_count, resolve_subset_size
from hdselect.methods.hilasso.selection import compute_binomial_p_values
from hdselect.resampling.bootstrap import BootstrapFitter


def draw_by_importance(
    weighted_indices: Array, importances: Array, n_features: int, q: int, rng: np.random.Generator
) -> Array:
    """Sample `q` feature indices without replacement, in proportion to their importance.

    The features at `weighted_indices` have `importances`, and all others `MIN_IMPORTANCE`. Each feature gets an
    exponential arrival time with that rate, and the first `q` are taken. The others are exchangeable, so only their
    first `q` arrivals are generated, and the cost does not grow with `n_features`.
    """
    other_indices = rng.choice(n_features, min(q + len(weighted_indices), n_features), replace=False)
    other_indices = other_indices[~np.isin(other_indices, weighted_indices)][:q]
    n_remaining = n_features - len(weighted_indices) - np.arange(len(other_indices))
    waiting_times = rng.exponential(size=len(other_indices)) / n_remaining
    arrival_times = np.concatenate(
        [rng.exponential(size=len(weighted_indices)) / importances, np.cumsum(waiting_times) / MIN_IMPORTANCE]
    )
    return np.asarray(np.concatenate([weighted_indices, other_indices])[np.argsort(arrival_times)[:q]])


class RecursiveRandomLasso(ResampledSelector):
    """Each draw picks and penalises its columns by the average of all draws before it.

    A column that the first draws miss rarely comes back, so it does badly when there are many more columns than q.
    The draws depend on one another, so they run on one thread. The p-values control no error rate.

    Parameters
    ----------
    q : int or "auto"
        Columns per draw. "auto" is the number of samples, up to 500.
    L : int
        There are L p / q draws.
    alpha : float
        The significance level of the binomial test.
    logistic : bool
        Whether y has two classes. A survival outcome is recognised by its form.
    covariates : names or indices of columns of X, optional
        Always in the model, never penalised, and not ranked.
    random_state : int, Generator, RandomState or None
        Seeds the draws.
    progress : callable, optional
        Called with the number of draws done, and their total.

    Attributes
    ----------
    selected_, coef_, intercept_
    importances_, bootstrap_coef_ : arrays of shape (n_features,)
        The size of the average standardised coefficient, and the average in the data's units, over all draws.
    selection_frequency_, p_values_ : arrays of shape (n_features,)
        The proportion of draws in which a column's coefficient is non-zero, and the p-value of its binomial test.
    n_draws_ : int

    References
    ----------
    Park H, Imoto S, Miyano S (2015). Recursive Random Lasso (RRLasso) for identifying anti-cancer drug targets.
    PLoS ONE 10:e0141869.

    Examples
    --------
    >>> from hdselect import baselines, datasets
    >>> data = datasets.make_sparse(100, 30, 3, snr=10, random_state=0)
    >>> model = baselines.RecursiveRandomLasso(random_state=0).fit(data.X, data.y)
    >>> bool(data.support[abs(model.coef_).argmax()])
    True
    """

    def __init__(
        self,
        q: int | str = "auto",
        L: int = 30,
        alpha: float = 0.05,
        *,
        logistic: bool = False,
        covariates: inputs.Covariates = None,
        random_state: inputs.RandomState = None,
        progress: ProgressCallback | None = None,
    ) -> None:
        self.q = q
        self.L = L
        self.alpha = alpha
        self.logistic = logistic
        self.covariates = covariates
        self.random_state = random_state
        self.progress = progress

    def _select_features(self, fit_data: FitData, seed: int) -> tuple[Array, Array]:
        inputs.check_proportion("alpha", self.alpha)
        n_features = len(fit_data.candidate_indices)
        q = resolve_subset_size("q", self.q, fit_data)
        self.n_draws_ = compute_replicate_count(inputs.check_count("L", self.L), n_features, q)
        first_fitter = BootstrapFitter.from_fit_data(fit_data, derive_key(seed, 0), PenaltyGrid())
        later_fitter = BootstrapFitter.from_fit_data(fit_data, derive_key(seed, 0), LASSO_GRID)
        rng = np.random.default_rng(derive_key(seed, 1))
        scales = compute_candidate_scales(fit_data) / first_fitter.y_scale
        coef_sums = np.zeros(n_features)
        nonzero_counts = np.zeros(n_features, dtype=np.int64)
        ever_nonzero_indices = np.zeros(0, dtype=np.int64)

        def compute_importances(feature_indices: Array, n_replicates: int) -> Array:
            magnitudes = np.abs(coef_sums[feature_indices]) * scales[feature_indices] / max(n_replicates, 1)
            return np.asarray(np.maximum(magnitudes, MIN_IMPORTANCE))

        for replicate in range(self.n_draws_):
            sampled_features = draw_by_importance(
                ever_nonzero_indices, compute_importances(ever_nonzero_indices, replicate), n_features, q, rng
            )
            penalty_factors = 1 / compute_importances(sampled_features, replicate)
            fitter = later_fitter if replicate else first_fitter
            coefs = fitter.fit(
                fit_data.X_column_major,
                fit_data.candidate_indices[sampled_features][None],
                np.array([replicate]),
                penalty_factors / penalty_factors.min(),
            )[1][0]
            coef_sums[sampled_features] += coefs
            is_newly_nonzero = (coefs != 0) & (nonzero_counts[sampled_features] == 0)
            ever_nonzero_indices = np.concatenate([ever_nonzero_indices, sampled_features[is_newly_nonzero]])
            nonzero_counts[sampled_features] += coefs != 0
            if self.progress is not None:
                self.progress(replicate + 1, self.n_draws_)

        mean_coefs = coef_sums / self.n_draws_
        p_values = compute_binomial_p_values(nonzero_counts, self.n_draws_, nonzero_counts.mean() / self.n_draws_)
        self.importances_ = fit_data.expand_to_all_features(np.abs(mean_coefs) * scales)
        self.bootstrap_coef_ = fit_data.expand_to_all_features(mean_coefs)
        self.selection_frequency_ = fit_data.expand_to_all_features(nonzero_counts / self.n_draws_)
        self.p_values_ = fit_data.expand_to_all_features(p_values, 1.0)
        return p_values < self.alpha, mean_coefs

    def _evidence(self) -> dict[str, Array]:
        return {
            "importance": self.importances_,
            "selection_frequency": self.selection_frequency_,
            "binomial_p_value": self.p_values_,
        }

    def _strength(self) -> Array:
        return self.importances_
