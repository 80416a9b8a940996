"""Bayesian variable selection with sparse effects and a dense background of small effects."""

import math
import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from hdselect.arrays import Array
from hdselect.core import inputs
from hdselect.core.fit_data import FitData
from hdselect.core.outcomes import Binary, Continuous, Multiclass, Survival
from hdselect.core.selector import Selector
from hdselect.core.threads import ProgressCallback, limit_blas_threads
from hdselect.errors import format_parameter_name
from hdselect.methods.spike_slab import schedule, sets
from hdselect.methods.spike_slab.fitting import PosteriorFit, SamplerSettings, fit_posterior
from hdselect.methods.spike_slab.posterior import Posterior
from hdselect.resampling.global_test import SignalTestResult, run_signal_test

_MAX_SATURATED_FRACTION = 0.25  # A heuristic: the fraction of draws at the maximum model size that sets `crowded_`.


class SpikeSlab(Selector):
    """Find the variables that are needed beside the others, each with the probability that it is.

    The outcome adds up a few effects that stand out, a dense background of small ones, and noise. A variable's own
    effect is zero (the spike) or comes from a distribution that is learnt (the slab). Correlated columns form clusters,
    which may enter through single members or as a whole. Markov chains average over the models, and sample on until
    they agree. The outcome may be numbers, ordered scores, two or more classes, or censored survival times.

    Parameters
    ----------
    logistic : bool
        y holds classes: two, or more.
    covariates : names or indices of columns of X, or None
        Always in the model, and never shrunk to zero.
    threshold : float
        Select the variables whose inclusion probability exceeds this.
    level : float
        The probability of the intervals and the credible sets.
    robust : bool
        For numbers: let outliers count for less, and use only the order of an outcome with many ties. False assumes
        normal noise.
    keep_wild : bool
        Fit the data as they are. By default the fit winsorises gross outliers, such as a slipped decimal point.
    false_share : float
        The false discovery rate: the expected proportion of discoveries without a needed variable.
    alpha : float or None
        Nothing is selected or discovered unless the signal test passes at this level. None leaves the test out.
    categories : sequence of sequences of names or indices, optional
        The 0/1 indicator columns of each category, which the signal test takes as a whole.
    background : bool
        Allow for many small effects. Without them, variables are picked to stand in for any that there are.
    n_chains : int
    tolerance : float
        The Monte Carlo error aimed at, for every inclusion probability. A very costly run settles for twice this.
    max_rounds : int
        The maximum number of rounds (sweeps) per chain. If the chains still disagree after it,
        `fit` gives a ConvergenceWarning.
    random_state : int, generator or None
        One seed gives one answer, on any number of threads.
    n_jobs : int or None
        Threads, of which each chain uses one. None means every core, unlike scikit-learn's default of 1.
    progress : callable or None
        Called with the rounds done and the rounds planned, which grow while the chains disagree.

    Attributes
    ----------
    own_probabilities_ : array of shape (n_features,)
        The inclusion probability without what a column owes to its cluster having entered as a whole. Discoveries and
        credible sets rest on it. It is 0 if the signal test did not pass.
    discoveries_ : list of (columns, probability, min_correlation)
        The narrowest disjoint sets of correlated columns that hold a needed variable, narrowest first, within
        `false_share`. `summary()` numbers them from 1, in its column `discovery`; 0 means none.
    credible_sets_ : list of (columns, probability, min_correlation)
        Disjoint sets that each hold one with a probability of at least `level`; `credible_set` in `summary()`.
    inclusion_probabilities_ : array (p,)
        The posterior probability of an effect beyond the background, on any class; 1 for covariates.
    selected_ : array (p,) of bool
    global_p_value_ : float
        The signal test's; NaN if `alpha` is None. `signal_test_` has its details.
    has_signal_ : bool
        False if that test was made and did not pass.
    coef_, intercept_ : array (p,), float
        Posterior means in the data's units, the background included, so every variable has some weight. They are log
        odds for two classes and log hazards for survival. With more classes there is a row, and an intercept, for each.
        With strata or matched sets, `coef_` is the effect within them and `intercept_` their average baseline.
    own_coef_ : array shaped like `coef_`
        The part of `coef_` that is not the background's.
    coef_intervals_ : array shaped like `coef_`, with a last axis of 2
        Equal-tailed posterior intervals of `own_coef_`, the probability of zero included.
    named_share_, background_share_ : (mean, lower, upper)
        Of the outcome's variance beyond the covariates, the shares in the variables' own effects and in the background.
        For classes, ranks and survival this is the variance of the latent outcome.
    class_probabilities_, marked_classes_ : arrays (classes, p) and (p,)
        Only with more than two classes: the inclusion probabilities by class, and the class that each sets apart.
    clusters_ : array (p,) of int
        Each column's cluster, numbered from the largest; -1 for covariates and for columns that cannot be selected.
    robust_, ranked_ : bool
        Whether outliers were allowed for; and whether only the order of numbers was used, as a fifth share one value.
    group_correlation_ : float
        The correlation of the noise within a group; 1 if each group has a single outcome, and so was averaged. It is
        0 for groups that are compared within themselves.
    monte_carlo_errors_ : array (p,)
        The standard error of each inclusion probability, from the variance between the chains.
    converged_ : bool
        Whether none of those exceeds twice the tolerance, and the chains agree on the models' size and fit.
    crowded_ : bool
        Whether the models often reached their limit: 400 variables, or three quarters of the samples.
    n_rounds_, n_warm_up_rounds_ : int
        The rounds that each chain made after its warm-up, and in it.

    References
    ----------
    George and McCulloch (1993). Variable selection via Gibbs sampling. JASA 88, 881.

    Zhou, Carbonetto and Stephens (2013). Polygenic modeling with Bayesian sparse linear mixed models. PLoS Genetics 9,
    e1003264.

    Spector and Janson (2022). Controlled discovery and localization of signals via Bayesian linear programming.
    arXiv:2203.17208.

    Examples
    --------
    >>> from hdselect import SpikeSlab, datasets
    >>> data = datasets.make_sparse(100, 1_000, 5, random_state=0)
    >>> model = SpikeSlab(random_state=0).fit(data.X, data.y)
    >>> bool(model.selected_[data.support].all())
    True
    """

    outcome_types = Continuous, Binary, Multiclass, Survival

    def __init__(
        self,
        *,
        logistic: bool = False,
        covariates: inputs.Covariates = None,
        threshold: float = 0.5,
        level: float = 0.95,
        robust: bool = True,
        keep_wild: bool = False,
        false_share: float = 0.1,
        alpha: float | None = 0.05,
        categories: inputs.Categories = None,
        background: bool = True,
        n_chains: int = 4,
        tolerance: float = 0.05,
        max_rounds: int = 20_000,
        random_state: inputs.RandomState = None,
        n_jobs: int | None = None,
        progress: ProgressCallback | None = None,
    ) -> None:
        self.logistic = logistic
        self.covariates = covariates
        self.threshold = threshold
        self.level = level
        self.robust = robust
        self.keep_wild = keep_wild
        self.false_share = false_share
        self.alpha = alpha
        self.categories = categories
        self.background = background
        self.n_chains = n_chains
        self.tolerance = tolerance
        self.max_rounds = max_rounds
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, strata: Any = None) -> Self:
        """Sample the posterior of the models.

        Parameters
        ----------
        X : array or table (n, p)
        y : array (n,), or times and events
            Numbers; classes, if `logistic`; or a table or structured array with `time` and `event`.
        sample_weight : array (n,), optional
            Only their ratios count. Rows of weight 0 are left out.
        groups : array (n,), optional
            Labels of rows that belong together, such as one patient's. Replicates are averaged, and a group that holds
            several classes or conditions is compared within itself.
        strata : array (n,), optional
            Labels of sites, studies, batches or matched sets. Each has its own baseline.

        Returns
        -------
        self
        """
        for name in "threshold", "level", "tolerance", "false_share":
            inputs.check_proportion(name, getattr(self, name))
        if self.alpha is not None:
            inputs.check_proportion("alpha", self.alpha)
        inputs.check_count("n_chains", self.n_chains, minimum=2)
        inputs.check_count("max_rounds", self.max_rounds)
        seed = inputs.resolve_seed(self.random_state)
        fit_data = self._read_problem(X, y, sample_weight, groups, strata)
        settings = SamplerSettings(
            robust=bool(self.robust),
            background=bool(self.background),
            seed=seed,
            n_chains=self.n_chains,
            tolerance=self.tolerance,
            max_sweeps=self.max_rounds,
            n_jobs=self.n_jobs,
            progress=self.progress,
            background_scales=self._get_background_scales(fit_data),
        )
        with limit_blas_threads():
            self._run_signal_test(fit_data, seed)
            units = fit_data.units if self.keep_wild else fit_data.robust_units.winsorized
            fit = fit_posterior(units, settings)
            self._set_coefficients(units, fit.posterior)
            self._set_selection(fit_data, fit, seed)
        self._check_convergence(fit_data, fit)
        return self._finish_fit(X)

    def _run_signal_test(self, fit_data: FitData, seed: int) -> None:
        self.signal_test_: SignalTestResult | None = None
        self.global_p_value_ = math.nan
        self.has_signal_ = True
        if self.alpha is not None:
            test = self.signal_test_ = run_signal_test(fit_data, seed, self.alpha, n_jobs=self.n_jobs)
            self.global_p_value_ = test.p_value
            self.has_signal_ = test.passes(self.alpha)

    def _set_coefficients(self, fit_data: FitData, posterior: Posterior) -> None:
        sparse_effects, background_effects, fixed_effects = posterior.compute_means()
        intervals, fixed_intervals = posterior.compute_intervals(self.level)
        outputs = slice(None) if len(sparse_effects) > 1 else 0
        self.own_coef_ = fit_data.expand_to_all_features(sparse_effects, fixed_effects[:, 1:])[outputs]
        self.coef_ = fit_data.expand_to_all_features(sparse_effects + background_effects, fixed_effects[:, 1:])[outputs]
        self.coef_intervals_ = np.moveaxis(fit_data.expand_to_all_features(intervals, fixed_intervals[..., 1:]), 0, -1)[
            outputs
        ]
        self.intercept_ = (
            fixed_effects[:, 0]
            if len(sparse_effects) > 1
            else float(fixed_effects[0, 0]) * fit_data.outcome.has_intercept
        )
        self.named_share_, self.background_share_ = posterior.compute_variance_proportions(self.level)
        self._background_magnitudes = fit_data.expand_to_all_features(posterior.compute_background_magnitudes())

    def _set_selection(self, fit_data: FitData, fit: PosteriorFit, seed: int) -> None:
        """Set the inclusion probabilities, the selection, the sets, and the attributes of the noise model."""
        posterior = fit.posterior
        data = fit.posterior.data
        self.inclusion_probabilities_ = fit_data.expand_to_all_features(posterior.inclusion_probabilities, 1.0)
        self.selected_ = fit_data.expand_to_all_features(
            (posterior.inclusion_probabilities > self.threshold) & self.has_signal_, False
        )
        self.clusters_ = fit_data.expand_to_all_features(data.expand_to_candidates(fit.clusters.labels + 1)) - 1
        if data.n_outputs > 1:
            self.class_probabilities_ = fit_data.expand_to_all_features(posterior.compute_inclusion_by_output(), 1.0)
            self.marked_classes_ = self.classes_[self._get_marked_class_indices()]
        self.credible_sets_: list[sets.CredibleSet] = []
        self.discoveries_: list[sets.CredibleSet] = []
        self.own_probabilities_ = np.zeros(self.n_features_in_)
        if self.has_signal_:
            self._set_discoveries(fit_data, fit, seed)
        self.robust_ = data.latent.is_robust
        self.ranked_ = data.latent.is_ranked
        are_groups_averaged = fit_data.design.unit_ids is not None and fit_data.units.design.groups is None
        self.group_correlation_ = 1.0 if are_groups_averaged else data.noise.correlation

    def _set_discoveries(self, fit_data: FitData, fit: PosteriorFit, seed: int) -> None:
        """Set the credible sets, the discoveries, and each column's probability as a set of one."""
        is_eligible = self._get_set_eligibility(fit_data)
        bitsets = sets.InclusionBitsets(fit.posterior, fit.clusters, fit_data.candidate_indices, seed, is_eligible)
        self.credible_sets_ = sets.find_credible_sets(bitsets, self.level)
        self.discoveries_ = sets.find_discoveries(bitsets, self.false_share, fit_data.get_columns)
        own_probabilities = fit.posterior.split_among_copies(bitsets.compute_column_probabilities())
        self.own_probabilities_ = fit_data.expand_to_all_features(own_probabilities, 1.0)

    def _get_background_scales(self, fit_data: FitData) -> Array | None:
        """Return the relative prior standard deviation of each candidate's background effect; None if equal."""
        return None

    def _get_set_eligibility(self, fit_data: FitData) -> Array | None:
        """Return the mask of the candidates that discoveries and credible sets may hold, or None for all."""
        return None

    def _check_convergence(self, fit_data: FitData, fit: PosteriorFit) -> None:
        """Set the sampler's diagnostics, and warn if the chains did not converge or often reached the size limit."""
        sampling = fit.sampling
        posterior = fit.posterior
        self.monte_carlo_errors_ = fit_data.expand_to_all_features(
            posterior.split_among_copies(sampling.inclusion_errors)
        )
        self.n_rounds_ = sampling.n_sweeps
        self.n_warm_up_rounds_ = sampling.n_warm_up_sweeps
        max_error = schedule.RELAXED_TOLERANCE_FACTOR * self.tolerance
        self.converged_ = bool(max(sampling.inclusion_errors.max(), sampling.summary_error) <= max_error)
        if not self.converged_:
            cause = f"an inclusion probability has a Monte Carlo error of {sampling.inclusion_errors.max():.2f}"
            warnings.warn(
                f"The chains still disagree after {sampling.n_sweeps:,} rounds: "
                f"{cause if sampling.inclusion_errors.max() > max_error else 'their models differ in size or fit'}. "
                f"Raise {format_parameter_name('max_rounds')}.",
                ConvergenceWarning,
                stacklevel=3,
            )
        is_saturated = posterior.trace.model_sizes.max(axis=1) == fit.max_model_size
        self.crowded_ = bool(
            fit.max_model_size < len(posterior.data.X) and is_saturated.mean() > _MAX_SATURATED_FRACTION
        )
        if self.crowded_:
            warnings.warn(
                f"The models often reached their limit of {fit.max_model_size} variables, so more may matter, and the "
                "inclusion probabilities may be too low.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _get_marked_class_indices(self) -> Array:
        """Return, per column, the index of the class whose coefficient is farthest from the mean over the classes.

        The mean is subtracted because an effect on one class equals the opposite effect on all the others.
        """
        return np.asarray(np.abs(self.coef_ - self.coef_.mean(axis=0)).argmax(axis=0))

    def _take_marked_class(self, values: Array) -> Array:
        """Return each column's entry of `values` for its marked class, or `values` if there is a single output."""
        return (
            values if self.coef_.ndim == 1 else values[self._get_marked_class_indices(), np.arange(self.n_features_in_)]
        )

    def _get_summary_coefficients(self) -> Array:
        return self._take_marked_class(self.coef_)

    def _get_set_numbers(self, column_sets: list[sets.CredibleSet]) -> Array:
        """Return, per column, the 1-based number of its set in `column_sets`, or 0 if it is in none."""
        numbers = np.zeros(self.n_features_in_, dtype=np.int64)
        for number, column_set in enumerate(column_sets, start=1):
            numbers[column_set.columns] = number
        return numbers

    def _evidence(self) -> dict[str, Array]:
        lower, upper = self._take_marked_class(self.coef_intervals_).T
        columns = {"inclusion_probability": self.inclusion_probabilities_, "lower": lower, "upper": upper}
        columns |= {
            "credible_set": self._get_set_numbers(self.credible_sets_),
            "discovery": self._get_set_numbers(self.discoveries_),
        }
        return columns | ({"marks": self.marked_classes_} if self.coef_.ndim > 1 else {})

    def _strength(self) -> Array:
        """Rank by inclusion probability, then by the sparse effect relative to its interval, then by the background."""
        widths = np.ptp(self._take_marked_class(self.coef_intervals_), axis=1)
        relative_effects = np.abs(self._take_marked_class(self.own_coef_)) / np.where(widths > 0, widths, np.inf)
        return np.argsort(np.lexsort((self._background_magnitudes, relative_effects, self.inclusion_probabilities_)))
