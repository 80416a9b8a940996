"""Random LASSO (Wang, Nan, Rosset and Zhu 2011)."""

from numbers import Real

import numpy as np

from hdselect.arrays import Array
from hdselect.baselines.resampled import LASSO_GRID, MIN_IMPORTANCE, ResampledSelector
from hdselect.core import inputs
from hdselect.core.feature_scales import compute_candidate_scales
from hdselect.core.fit_data import FitData
from hdselect.core.threads import ProgressCallback, resolve_thread_count
from hdselect.errors import InputError
from hdselect.kernels.enet.cross_validation import PenaltyGrid
from hdselect.methods.hilasso.estimator import compute_replicate_count, resolve_subset_size
from hdselect.resampling.memory import check_memory
from hdselect.resampling.runner import BootstrapRunner, create_thread_executor
from hdselect.resampling.stage import BootstrapStage

# The L1 ratios 0, 0.1, ..., 1, with which the Hi-LASSO papers ran the first step.
_BENCHMARK_GRID = PenaltyGrid(l1_ratios=tuple(step / 10 for step in range(11)))


class RandomLasso(ResampledSelector):
    """Average LASSO fits over draws of rows and columns, then again with the columns drawn by importance.

    A column that a draw leaves out counts as zero. The threshold controls no error rate.

    Parameters
    ----------
    q1, q2 : int or "auto"
        Columns per draw in the two steps. "auto" is the number of samples, up to 500.
    L : int
        How often each column is drawn, on average, in each step.
    variant : {"2011", "benchmark"}
        "benchmark" is the form that the Hi-LASSO papers ran: the first step fits elastic nets, and importance is the
        mean of the absolute coefficients, where the 2011 method takes the absolute value of their mean.
    adaptive : bool
        Whether the second step also penalises each column by 1 / importance. The 2011 paper allows either.
    threshold : "auto", "published" or float
        A variable is selected if the size of its averaged coefficient exceeds this. "auto" is 1 / n with X and a
        continuous y standardised, so that units do not matter. "published" is the paper's 1 / n in the data's units,
        in which a number is taken too.
    logistic : bool
        Whether y has two classes. A survival outcome is recognised by its form.
    covariates : names or indices of columns of X, optional
        Always in the model, never penalised, and not ranked.
    random_state : int, Generator, RandomState or None
        Seeds the draws.
    n_jobs : int or None
        Threads. None uses every core that the process may use, unlike scikit-learn's default of 1.
    progress : callable, optional
        Called periodically with the number of draws done, and their total.

    Attributes
    ----------
    selected_, coef_, intercept_
    importances_ : array of shape (n_features,)
        From the first step, with X and a continuous y standardised.
    bootstrap_coef_, standardized_coef_ : arrays of shape (n_features,)
        The second step's averages before the threshold: in the data's units, and per standard deviation of a column.

    References
    ----------
    Wang S, Nan B, Rosset S, Zhu J (2011). Random lasso. Annals of Applied Statistics 5:468.

    Examples
    --------
    >>> from hdselect import baselines, datasets
    >>> data = datasets.make_sparse(100, 30, 3, snr=10, random_state=0)
    >>> model = baselines.RandomLasso(random_state=0).fit(data.X, data.y)
    >>> bool(data.support[abs(model.coef_).argmax()])
    True
    """

    importances_: Array
    standardized_coef_: Array

    def __init__(
        self,
        q1: int | str = "auto",
        q2: int | str = "auto",
        L: int = 30,
        *,
        variant: str = "2011",
        adaptive: bool = True,
        threshold: float | str = "auto",
        logistic: bool = False,
        covariates: inputs.Covariates = None,
        random_state: inputs.RandomState = None,
        n_jobs: int | None = None,
        progress: ProgressCallback | None = None,
    ) -> None:
        self.q1 = q1
        self.q2 = q2
        self.L = L
        self.variant = variant
        self.adaptive = adaptive
        self.threshold = threshold
        self.logistic = logistic
        self.covariates = covariates
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def _select_features(self, fit_data: FitData, seed: int) -> tuple[Array, Array]:
        inputs.check_choice("variant", self.variant, ("2011", "benchmark"))
        threshold = 1 / len(fit_data.row_indices) if self.threshold in ("auto", "published") else self.threshold
        if not isinstance(threshold, Real) or not float(threshold) >= 0:
            raise InputError(f"threshold must be 'auto', 'published' or a non-negative number; got {self.threshold!r}.")
        q1 = resolve_subset_size("q1", self.q1, fit_data)
        q2 = resolve_subset_size("q2", self.q2, fit_data)
        draws_per_feature = inputs.check_count("L", self.L)
        n_first_replicates = compute_replicate_count(draws_per_feature, len(fit_data.candidate_indices), q1)
        n_second_replicates = compute_replicate_count(draws_per_feature, len(fit_data.candidate_indices), q2)
        check_memory(fit_data, max(q1, q2), 1, resolve_thread_count(self.n_jobs))
        executor = create_thread_executor(fit_data.X_column_major, self.n_jobs)
        runner = BootstrapRunner(executor, n_first_replicates + n_second_replicates, self.progress)
        scales = compute_candidate_scales(fit_data)

        penalty_grid = LASSO_GRID if self.variant == "2011" else _BENCHMARK_GRID
        first_stage = BootstrapStage.from_fit_data(fit_data, seed, 1, n_first_replicates, q1, penalty_grid)
        first_totals = runner.run_stage(first_stage)
        if self.variant == "2011":
            mean_magnitudes = np.abs(first_totals.get_mean_coefficients()) * scales / first_stage.fitter.y_scale
        else:
            mean_magnitudes = first_totals.get_mean_magnitudes()[0]
        importances = mean_magnitudes * first_totals.sampled_counts / n_first_replicates

        sampling_weights = np.maximum(importances / (importances.max() or 1), MIN_IMPORTANCE)
        penalty_factors = 1 / sampling_weights if self.adaptive else None
        second_stage = BootstrapStage.from_fit_data(
            fit_data,
            seed,
            2,
            n_second_replicates,
            q2,
            LASSO_GRID,
            sampling_weights=sampling_weights,
            penalty_factors=penalty_factors,
        )
        second_totals = runner.run_stage(second_stage)
        coefs = second_totals.get_mean_coefficients() * second_totals.sampled_counts / n_second_replicates
        self.importances_ = fit_data.expand_to_all_features(importances)
        self.bootstrap_coef_ = fit_data.expand_to_all_features(coefs)
        self.standardized_coef_ = fit_data.expand_to_all_features(coefs * scales)
        coefs_on_threshold_scale = coefs * scales / first_stage.fitter.y_scale if self.threshold == "auto" else coefs
        return np.abs(coefs_on_threshold_scale) > threshold, coefs

    def _evidence(self) -> dict[str, Array]:
        return {"standardized_coefficient": self.standardized_coef_, "importance": self.importances_}

    def _strength(self) -> Array:
        return np.asarray(np.abs(self.standardized_coef_))
