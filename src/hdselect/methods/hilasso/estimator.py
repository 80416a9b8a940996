"""Hi-LASSO (Kim et al. 2019; Jo et al. 2022), with a default selection rule that controls false positives on noise."""

import copy
import math
import os
import warnings
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from numbers import Real
from typing import Any, Self

import numpy as np

from hdselect.arrays import Array
from hdselect.core import inputs
from hdselect.core.fit_data import FitData
from hdselect.core.outcomes import Binary, Continuous, Survival
from hdselect.core.refit import fit_covariates_and_intercept
from hdselect.core.selector import COMPACT_DTYPES, Selector
from hdselect.core.threads import ProgressCallback, resolve_thread_count, submit_task
from hdselect.errors import InputError, format_parameter_name
from hdselect.kernels.enet.cross_validation import N_FOLDS, PenaltyGrid
from hdselect.kernels.random import derive_key
from hdselect.methods.hilasso import selection
from hdselect.methods.marginal.associations import Associations, compute_associations
from hdselect.resampling.accumulator import CoefficientAccumulator
from hdselect.resampling.bootstrap import check_cluster_count
from hdselect.resampling.checkpoint import Checkpoint
from hdselect.resampling.global_test import SignalTestResult, run_signal_test
from hdselect.resampling.memory import check_memory
from hdselect.resampling.null_outcomes import generate_null_outcomes
from hdselect.resampling.ridge_refit import fit_ridge_coefficients
from hdselect.resampling.runner import BootstrapRunner, Executor, create_thread_executor
from hdselect.resampling.stage import BootstrapStage
from hdselect.resampling.tall_replicates import is_tall_replicate

MAX_AUTO_SUBSET_SIZE = 500
"""Caps q="auto". docs/large-data.md gives the measured run time and accuracy of other values."""
N_REFIT_RESAMPLES = 12
"""Bootstrap replicates of the final ridge fit. Averaging raised the held-out scores; the count is a heuristic."""

# Identifiers of random streams; 1 and 2 are those of the two stages.
_NULL_STREAM = 3
_REFIT_STREAM = 4
# Keeps the sampling weight of a feature without importance positive, and its penalty factor finite.
_MIN_SAMPLING_WEIGHT = 1e-10
# The penalty grid as checkpoint fingerprints encode it. This text is part of the file format, and follows no class.
_CHECKPOINT_GRID_FORMAT = "Search(mixings={!r}, ratio={!r}, n_penalties={!r}, patience={!r}, tolerance={!r})"


def resolve_subset_size(parameter_name: str, q: int | str, fit_data: FitData) -> int:
    """Return the number of features per replicate: `q`, or for "auto" the capped number of samples.

    The result is at most the number of candidates. `parameter_name` names `q` in error messages.
    """
    if q == "auto":
        requested_size = min(len(fit_data.row_indices), MAX_AUTO_SUBSET_SIZE)
    else:
        requested_size = inputs.check_count(f"{format_parameter_name(parameter_name)}, unless 'auto',", q)
    return min(requested_size, len(fit_data.candidate_indices))


def compute_replicate_count(L: int, p: int, q: int) -> int:
    """Return the paper's B = floor(L p / q), but at least enough replicates to sample each of the `p` features."""
    return max(L * p // q, math.ceil(p / q))


class HiLasso(Selector):
    """Select variables by elastic nets on many bootstrap replicates, each with a subset of the columns.

    Procedure 1 samples columns uniformly and gives each an importance. Procedure 2 samples and penalises them by that
    importance. A selected variable is associated with the outcome, possibly through correlated neighbours; that does
    not say that it is needed given the others, which `SpikeSlab` answers.

    Parameters
    ----------
    q1, q2 : int or "auto"
        Columns per replicate in the two procedures. "auto" is the number of samples, up to 500.
    L : int
        How often each column is sampled, on average, in each procedure.
    alpha : float
        The level of the tests and, by default, the bound on the probability of selecting anything from noise.
    logistic : bool
        Whether y has two classes. A survival outcome is recognised by its form; see `fit`.
    random_state : int, Generator, RandomState or None
        A seed gives identical results on any number of threads or executors.
    n_jobs : int or None
        Threads. None uses every core that the process may use, unlike scikit-learn's default of 1.
    test : {"permutation", "binomial"}
        By default, the signal test must pass, and tests on the samples must confirm what procedure 2 selects most
        often. "binomial" is the paper's rule. It is quicker, and its p-values control no error rate.
    n_permutations : int or None
        On how many null outcomes procedure 1 is repeated. By default enough for 1,000 null importances, up to 19; and
        one if the signal test fails. The signal test makes its own permutations.
    l1_ratios : sequence of float
        The l1 ratios among which procedure 1's cross-validation chooses.
    covariates : names or positions of columns of X, optional
        Always in the model, never penalised, and not ranked.
    categories : sequence of sequences of names or positions, optional
        The 0/1 indicator columns of each category, which the default rule then tests and selects as a whole.
    backend : {"threads", "spark"}
        Where the replicates are fitted. Spark, classic or Connect, gives the same result as threads.
    spark : SparkSession or master URL, optional
        By default the active session, or else one started from your Spark configuration. Only a session that the fit
        started is stopped. A session is shared with clones, and left out when the estimator is pickled.
    checkpoint : path, optional
        A directory in which a long fit saves its progress, and from which the same fit resumes. Needs `random_state`.
    checkpoint_every : float
        Seconds between saves. A fit that takes less writes nothing.
    progress : callable, optional
        Called periodically with the number of elastic nets done, and their total.

    Attributes
    ----------
    selected_ : bool array of shape (n_features,)
    coef_, intercept_
        In the data's units: a cross-validated ridge fit on the selection, averaged over 12 bootstrap samples or, with
        `test="binomial"`, the paper's averages. For survival, log hazard ratios, and what centres the risk score.
    importances_ : array of shape (n_features,)
        Procedure 1's mean absolute standardised coefficient.
    p_values_, q_values_ : arrays of shape (n_features,)
        For association with the outcome: `Marginal`'s, or the confirmation's q-value for a selected variable if that is
        less. When the signal test fails, no q-value is below its p-value. With `test="binomial"`, `p_values_` is
        `binomial_p_values_` and `q_values_` is None.
    confirmation_q_values_ : array of shape (n_features,), or None
        What decides the selection: the tests of procedure 2's shortlist, marginal or conditional, adjusted over all
        variables. It is 1 for those not shortlisted.
    global_p_value_ : float or None
        The signal test's p-value: whether anything at all is related to the outcome. `signal_test_` has its details.
    null_importances_ : array of shape (n_permutations, n_features), or None
    selection_frequency_, bootstrap_coef_, bootstrap_sd_ : arrays of shape (n_features,)
        Over the replicates of procedure 2 that sampled a column: the proportion of nonzero coefficients, and their
        mean and standard deviation.
    binomial_p_values_ : array of shape (n_features,)
    q1_, q2_, n_draws_, n_permutations_
        The settings as used; `n_draws_` has an entry per procedure.
    checkpoint_file_ : Path or None
        This fit's file in the `checkpoint` directory, if it lasted long enough to write one. Delete it once the
        results are saved.

    Examples
    --------
    >>> from hdselect import HiLasso, datasets
    >>> data = datasets.make_blocks("II", random_state=0)
    >>> table = HiLasso(random_state=0).fit(data.X, data.y).summary()
    >>> selected = table.index[table["selected"]]

    References
    ----------
    Kim et al. (2019). Hi-LASSO: High-dimensional LASSO. IEEE Access 7, 44562.

    Jo et al. (2022). Hi-LASSO: High-performance Python and Apache Spark packages for feature selection with
    high-dimensional data. PLOS ONE, e0278570.
    """

    n_permutations_: int

    _accepted_dtypes = COMPACT_DTYPES
    _accepts_sparse = True
    outcome_types = (Continuous, Binary, Survival)
    _min_samples = N_FOLDS
    _penalty_grid = PenaltyGrid()

    def __init__(
        self,
        q1: int | str = "auto",
        q2: int | str = "auto",
        L: int = 30,
        alpha: float = 0.05,
        logistic: bool = False,
        random_state: inputs.RandomState = None,
        n_jobs: int | None = None,
        *,
        test: str = "permutation",
        n_permutations: int | None = None,
        l1_ratios: tuple[float, ...] = PenaltyGrid().l1_ratios,
        covariates: inputs.Covariates = None,
        categories: inputs.Categories = None,
        backend: str = "threads",
        spark: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_every: float = 30.0,
        progress: ProgressCallback | None = None,
    ) -> None:
        self.q1 = q1
        self.q2 = q2
        self.L = L
        self.alpha = alpha
        self.logistic = logistic
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.test = test
        self.n_permutations = n_permutations
        self.l1_ratios = l1_ratios
        self.covariates = covariates
        self.categories = categories
        self.backend = backend
        self.spark = spark
        self.checkpoint = checkpoint
        self.checkpoint_every = checkpoint_every
        self.progress = progress

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, strata: Any = None) -> Self:
        """Run both procedures and select.

        Parameters
        ----------
        X : array, table or sparse matrix of shape (n_samples, n_features)
            Float32, 8- and 16-bit integer, and memory-mapped arrays are used as they are.
        y : array of shape (n_samples,)
            For survival, a structured array as in scikit-survival, or a table with the columns `time` and `event`.
        sample_weight : array of shape (n_samples,), optional
        groups : array of shape (n_samples,), optional
            Rows with one label, such as a patient or a matched pair, stay together in resampling, folds and
            permutations. Replicates are averaged, and matched sets are compared within the set.
        strata : array of shape (n_samples,), optional
            Sites, studies or batches. Each has its own baseline, so samples are compared only within a stratum.

        Returns
        -------
        self
        """
        self._validate_parameters()
        row_data = self._read_problem(X, y, sample_weight, groups, strata)
        fit_data = row_data.units
        seed = inputs.resolve_seed(self.random_state)
        uses_binomial_test = self.test == "binomial"
        check_cluster_count(fit_data)
        n_candidates = len(fit_data.candidate_indices)
        self.n_permutations_ = (
            0 if uses_binomial_test else self.n_permutations or selection.compute_permutation_count(n_candidates)
        )
        self.q1_ = resolve_subset_size("q1", self.q1, fit_data)
        self.q2_ = resolve_subset_size("q2", self.q2, fit_data)
        self.n_draws_ = tuple(compute_replicate_count(self.L, n_candidates, q) for q in (self.q1_, self.q2_))
        n_threads = min(resolve_thread_count(self.n_jobs), max(self.n_draws_)) if self.backend == "threads" else 0
        check_memory(fit_data, max(self.q1_, self.q2_), 1 + self.n_permutations_, n_threads)

        tests_future = None if uses_binomial_test else self._start_tests(row_data, seed)
        # Only data with few features get several permutations, and their tests finish quickly.
        if tests_future and self.n_permutations is None and self.n_permutations_ > 1:
            global_test, _ = tests_future.result()
            if not global_test.passes(self.alpha):
                self.n_permutations_ = 1
        importances, stage2 = self._run_stages(fit_data, seed)
        self.signal_test_: SignalTestResult | None
        self.signal_test_, marginal = (None, None) if tests_future is None else tests_future.result()
        self.global_p_value_ = None if self.signal_test_ is None else self.signal_test_.p_value
        self._set_stage_attributes(fit_data, importances, stage2)
        self.q_values_: Array | None = None
        self.confirmation_q_values_: Array | None = None
        if self.signal_test_ is None or marginal is None:
            self.p_values_ = self.binomial_p_values_
            self.selected_ = self.binomial_p_values_ < self.alpha
            coef = stage2.get_mean_coefficients() * self.selected_[fit_data.candidate_indices]
        else:
            result = selection.select_features(fit_data, self.signal_test_, marginal, importances, stage2, self.alpha)
            self.selected_ = fit_data.expand_to_all_features(result.selected)
            self.p_values_ = fit_data.expand_to_all_features(result.p_values, 1.0)
            self.q_values_ = fit_data.expand_to_all_features(result.q_values, 1.0)
            self.confirmation_q_values_ = fit_data.expand_to_all_features(result.confirmation_q_values, 1.0)
            coef = fit_ridge_coefficients(fit_data, result.selected, derive_key(seed, _REFIT_STREAM), N_REFIT_RESAMPLES)
        self.coef_, self.intercept_ = fit_covariates_and_intercept(fit_data, coef)
        return self._finish_fit(X)

    def _start_tests(self, fit_data: FitData, seed: int) -> Future[tuple[SignalTestResult, Associations]]:
        """Start the signal test and the marginal tests. With Spark, they run on the driver while the cluster works."""

        def run_tests() -> tuple[SignalTestResult, Associations]:
            signal_test = run_signal_test(fit_data, seed, self.alpha, n_jobs=self.n_jobs)
            return signal_test, compute_associations(fit_data, self.n_jobs)

        return submit_task(run_tests, in_background=self.backend == "spark")

    def _set_stage_attributes(self, fit_data: FitData, importances: Array, stage2: CoefficientAccumulator) -> None:
        """Set the fitted attributes that come from the two stages, expanded to all columns of X."""
        self.importances_ = fit_data.expand_to_all_features(importances[0])
        self.null_importances_ = fit_data.expand_to_all_features(importances[1:]) if self.n_permutations_ else None
        self.selection_frequency_ = fit_data.expand_to_all_features(stage2.get_selection_frequencies())
        self.bootstrap_coef_ = fit_data.expand_to_all_features(stage2.get_mean_coefficients())
        self.bootstrap_sd_ = fit_data.expand_to_all_features(stage2.get_coefficient_stds())
        self.binomial_p_values_ = fit_data.expand_to_all_features(selection.compute_stage_p_values(stage2), 1.0)

    def _validate_parameters(self) -> None:
        inputs.check_count("L", self.L)
        inputs.check_choice("test", self.test, ("permutation", "binomial"))
        inputs.check_choice("backend", self.backend, ("threads", "spark"))
        if self.spark is not None and self.backend != "spark":
            warnings.warn('spark is ignored without backend="spark"; the fit runs on threads.', stacklevel=3)
        if self.checkpoint is not None and self.random_state is None:
            raise InputError("checkpoint needs a fixed seed to resume a fit; got random_state=None.")
        if not isinstance(self.checkpoint_every, Real) or not self.checkpoint_every >= 0:
            raise InputError(f"checkpoint_every must be a number of seconds; got {self.checkpoint_every!r}.")
        l1_ratios = np.ravel(self.l1_ratios)
        if not len(l1_ratios) or not ((l1_ratios >= 0) & (l1_ratios <= 1)).all():
            raise InputError(f"l1_ratios must be one or more numbers from 0 to 1; got {self.l1_ratios!r}.")
        inputs.check_proportion("alpha", self.alpha)
        if self.n_permutations is not None:
            inputs.check_count("n_permutations", self.n_permutations)

    def _run_stages(self, fit_data: FitData, seed: int) -> tuple[Array, CoefficientAccumulator]:
        """Return stage 1's importances, of shape (1 + n_permutations, n_candidates), and stage 2's accumulator."""
        null_outcomes = []
        if self.n_permutations_:
            rng = np.random.default_rng(derive_key(seed, _NULL_STREAM))
            null_outcomes = generate_null_outcomes(fit_data, self.n_permutations_, self.alpha, rng)
        elastic_net_grid = self._penalty_grid._replace(l1_ratios=tuple(np.ravel(self.l1_ratios)))
        stage1 = BootstrapStage.from_fit_data(
            fit_data, seed, 1, self.n_draws_[0], self.q1_, elastic_net_grid, null_outcomes=null_outcomes
        )
        checkpoint = self._open_checkpoint(fit_data, seed)
        with self._open_executor(fit_data) as executor:
            runner = BootstrapRunner(executor, stage1.n_fits + self.n_draws_[1], self.progress, checkpoint)
            importances = runner.run_stage(stage1).get_mean_magnitudes()

            sampling_weights = np.maximum(importances[0] / (importances[0].max() or 1), _MIN_SAMPLING_WEIGHT)
            lasso_grid = self._penalty_grid._replace(l1_ratios=(1.0,))
            stage2 = BootstrapStage.from_fit_data(
                fit_data,
                seed,
                2,
                self.n_draws_[1],
                self.q2_,
                lasso_grid,
                sampling_weights=sampling_weights,
                penalty_factors=1 / sampling_weights,
            )
            return importances, runner.run_stage(stage2)

    def _open_executor(self, fit_data: FitData) -> AbstractContextManager[Executor]:
        if self.backend == "threads":
            return nullcontext(create_thread_executor(fit_data.X_column_major, self.n_jobs))
        from hdselect.resampling.spark.executor import open_spark_executor

        return open_spark_executor(fit_data.X_column_major, self.spark, self.n_jobs)

    def _open_checkpoint(self, fit_data: FitData, seed: int) -> Checkpoint | None:
        """Set `checkpoint_file_`, and return this fit's checkpoint, or None if `checkpoint` is None."""
        self.checkpoint_file_ = None
        if self.checkpoint is None:
            return None
        counts = np.array([self.q1_, self.q2_, *self.n_draws_, self.n_permutations_], dtype=np.int64)
        encoded_grid = _CHECKPOINT_GRID_FORMAT.format(*self._penalty_grid).encode()
        settings = [seed, counts, float(self.alpha), np.array(self.l1_ratios, dtype=np.float64), encoded_grid]
        if is_tall_replicate(len(fit_data.row_indices), self.q1_ + len(fit_data.covariate_indices)):
            settings.append("cross-products")  # Checkpoints of the row solver have other rounding errors.
        checkpoint = Checkpoint(self.checkpoint, self.checkpoint_every, fit_data, tuple(settings))
        self.checkpoint_file_ = checkpoint.path
        return checkpoint

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state if isinstance(self.spark, str) else state | {"spark": None}  # A session cannot be copied.

    def __sklearn_clone__(self) -> Self:
        cloned: Self = Selector.__sklearn_clone__(copy.copy(self))
        cloned.spark = self.spark
        return cloned

    def _evidence(self) -> dict[str, Array]:
        columns = {
            "importance": self.importances_,
            "q_value": self.q_values_,
            "p_value": None if self.q_values_ is None else self.p_values_,
            "selection_frequency": self.selection_frequency_,
            "binomial_p_value": self.binomial_p_values_,
            "bootstrap_coefficient": self.bootstrap_coef_,
            "confirmation_q_value": self.confirmation_q_values_,
        }
        return {name: values for name, values in columns.items() if values is not None}

    def _strength(self) -> Array:
        return self.importances_
