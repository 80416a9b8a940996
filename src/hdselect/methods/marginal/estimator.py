"""Each variable's own effect, interval, p-value and q-value."""

from typing import Any, Self

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.core import inputs
from hdselect.core.fit_data import FitData
from hdselect.core.outcomes import Binary, Continuous, Multiclass, Survival
from hdselect.core.selector import COMPACT_DTYPES, Selector
from hdselect.core.threads import resolve_thread_count
from hdselect.methods.marginal.associations import compute_associations
from hdselect.methods.marginal.differences import compute_class_means, estimate_differences
from hdselect.methods.marginal.effects import (
    MIN_INLIER_WEIGHT,
    EffectEstimator,
    compute_outlier_weights,
    estimate_effects,
    find_outlier_cells,
)
from hdselect.methods.marginal.heterogeneity import StratumEffects, estimate_stratum_effects
from hdselect.methods.marginal.prediction import fit_predictor
from hdselect.resampling.global_test import run_signal_test


class Marginal(Selector):
    """Test each variable alone, beside the covariates, and select at a false discovery rate.

    The effects are those that papers print: no selection or shrinkage enters them. An associated variable may owe its
    association to correlated ones; `SpikeSlab` tells which are needed.

    Parameters
    ----------
    alpha : float
        The false discovery rate. Intervals have the level 1 - alpha.
    logistic : bool
        Whether y holds classes, two or more. A survival outcome is recognised by its form; see `fit`.
    covariates : names or indices of columns of X, optional
        In every variable's model, and not ranked.
    categories : sequence of sequences of names or indices, optional
        The 0/1 indicator columns of each category. A category is tested as a whole, whatever its reference level.
        Each level's effect is against that one or, if every level has a column, against the rest.
    ties : {"efron", "breslow"}
        How hazard ratios treat tied survival times. Efron's method is the default of R's `coxph`.
    keep_wild : bool
        Fit `coef_` to the data as they are. The tests and the effects limit gross outliers in either case.
    random_state : int, Generator, RandomState or None
        For `global_p_value_` and the folds behind `coef_`. Effects and their p-values do not depend on it.
    n_jobs : int or None
        Threads. None uses every core that the process may use.

    Attributes
    ----------
    selected_ : bool array of shape (n_features,)
        Where the q-value is at most alpha.
    effects_ : array of shape (n_features,)
        Per unit of the variable: the slope, the log odds ratio or the log hazard ratio. With more than two classes,
        the log odds ratio of `effect_classes_` against the rest. It is 0 for covariates and constant columns.
    effect_intervals_ : array of shape (n_features, 2)
        NaN for covariates and constant columns.
    differences_ : array of shape (n_features,), or None
        The effect in the variable's own units, beside the covariates and within any blocks: the mean in the second
        class minus that in the first; with more classes, `effect_classes_` minus the rest; for a continuous outcome,
        the change per standard deviation of the outcome. None for survival.
    difference_intervals_ : array of shape (n_features, 2), or None
        Where one would contradict the p-value, its limit nearer to 0 comes from the test.
    class_means_ : array of shape (n_classes, n_features), or None
        The unadjusted mean in each of `classes_`, after gross outliers are winsorised and replicates averaged.
    test_based_limits_ : bool array of shape (n_features,)
        Where the limit nearer to 0 comes from the test, because Wald's contradicted the p-value. Independent,
        unweighted samples without outliers have none.
    effect_classes_ : array of shape (n_features,), or None
        With more than two classes, the one that stands out.
    separates_ : bool array of shape (n_features,)
        Where a variable splits the classes, or orders the events, perfectly. Its ratio then has no finite estimate,
        and the one given rests on a weak prior.
    limited_ : bool array of shape (n_features,)
        Where the effect is robust: its variable or a covariate was winsorised, or samples that would have decided it
        were down-weighted. Also where ordinary regression contradicted the p-value, so that the effect weights the
        samples, and the comparisons between and within groups, as the test does. Elsewhere it is ordinary regression's.
    wild_samples_ : bool array of shape (n_samples,)
        Those with an outlying outcome, or a far larger variance than the others.
    wild_values_ : array of shape (n_values, 2)
        The row and column of each gross outlier, which the tests down-weighted.
    p_values_, q_values_ : arrays of shape (n_features,)
        From tests that are robust to outliers and unequal variances, and Benjamini and Hochberg's adjustment.
    design_ : StudyDesign
        The replicates and blocks that `groups` and `strata` implied for the rows of X.
    strata_ : array of shape (n_strata,), or None
        The labels of the strata, in order of first appearance. This and the next three attributes are None without
        strata, and if the strata are matched sets.
    stratum_effects_ : array of shape (n_strata, n_features), or None
        The effect in each stratum alone; NaN where the stratum gives no estimate.
    stratum_effect_intervals_ : array of shape (n_strata, n_features, 2), or None
    heterogeneity_p_values_ : array of shape (n_features,), or None
        From Cochran's Q: whether the effect differs between the strata. NaN with fewer than two estimates.
    z_scores_ : array of shape (n_features,)
        The evidence as a normal score, with the association's sign.
    sample_trust_ : array of shape (n_samples,)
        The weight that the tests gave each sample: below 1 if its variance is far above the others'.
    moderated_ : bool
        Whether the samples were so few that variances were shrunk towards those of the other variables.
    global_p_value_ : float
        The signal test's p-value: whether anything at all is related to the outcome. `signal_test_` has its details.
    coef_, intercept_
        The model that predicts: a ridge fit on the selection, or on its strongest 500, with gross outliers winsorised.

    Examples
    --------
    >>> from hdselect import Marginal, datasets
    >>> data = datasets.make_sparse(100, 300, n_signals=2, random_state=0)
    >>> table = Marginal(random_state=0).fit(data.X, data.y).summary()
    >>> strongest = table[["effect", "effect_lower", "effect_upper", "q_value"]].head()

    References
    ----------
    Benjamini and Hochberg (1995). Controlling the false discovery rate. J. R. Stat. Soc. B 57, 289-300.

    Smyth (2004). Linear models and empirical Bayes methods for assessing differential expression in microarray
    experiments. Stat. Appl. Genet. Mol. Biol. 3, Article 3.
    """

    outcome_types = (Continuous, Binary, Multiclass, Survival)
    _accepted_dtypes = COMPACT_DTYPES
    _accepts_mixed_dtypes = True
    _accepts_sparse = True

    def __init__(
        self,
        *,
        alpha: float = 0.05,
        logistic: bool = False,
        covariates: inputs.Covariates = None,
        categories: inputs.Categories = None,
        ties: str = "efron",
        keep_wild: bool = False,
        random_state: inputs.RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.logistic = logistic
        self.covariates = covariates
        self.categories = categories
        self.ties = ties
        self.keep_wild = keep_wild
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, strata: Any = None) -> Self:
        """Estimate and test every variable's effect.

        Parameters
        ----------
        X : array, table or sparse matrix of shape (n_samples, n_features)
            Float32, 8- and 16-bit integer, and memory-mapped arrays are read in blocks, without a copy.
        y : array of shape (n_samples,)
            For survival, a structured array as in scikit-survival, or a table with the columns `time` and `event`.
        sample_weight : array of shape (n_samples,), optional
        groups : array of shape (n_samples,), optional
            Rows with one label, such as a patient's or a matched pair's, are not taken for independent. Replicates are
            averaged, and a group that was sampled under several conditions is compared with itself.
        strata : array of shape (n_samples,), optional
            Sites, studies or matched sets. Samples are compared only within a stratum.

        Returns
        -------
        self
        """
        alpha = inputs.check_proportion("alpha", self.alpha)
        inputs.check_choice("ties", self.ties, ("efron", "breslow"))
        row_data = self._read_problem(X, y, sample_weight, groups, strata)
        fit_data = row_data.robust_units
        self.design_ = row_data.design
        seed = inputs.resolve_seed(self.random_state)
        n_threads = resolve_thread_count(self.n_jobs)

        tests = compute_associations(row_data, n_threads)
        estimator = EffectEstimator(tests, alpha, self.ties == "efron", n_threads)
        weights = compute_outlier_weights(fit_data, tests)
        estimates, is_refitted, is_test_based = estimate_effects(estimator, fit_data, weights)
        is_winsorized = np.isin(np.arange(fit_data.X.shape[1]), fit_data.winsorized.limits.indices)
        is_winsorized[row_data.replicate_outlier_cells[:, 1]] = True
        is_limited = is_winsorized[fit_data.candidate_indices] | is_winsorized[fit_data.covariate_indices].any()
        self.limited_ = fit_data.expand_to_all_features(is_limited | is_refitted)
        is_selected = tests.q_values <= alpha
        self.selected_ = fit_data.expand_to_all_features(is_selected)
        self.z_scores_ = fit_data.expand_to_all_features(tests.z_scores)
        self.p_values_ = fit_data.expand_to_all_features(tests.p_values, 1.0)
        self.q_values_ = fit_data.expand_to_all_features(tests.q_values, 1.0)
        self.moderated_ = tests.is_moderated
        self.effects_ = fit_data.expand_to_all_features(estimates.effects)
        self.separates_ = fit_data.expand_to_all_features(estimates.is_separated)
        self.effect_intervals_ = fit_data.expand_to_all_features(estimates.compute_intervals(), np.nan).T
        self.test_based_limits_ = fit_data.expand_to_all_features(is_test_based)
        self.effect_classes_ = (
            self.classes_[fit_data.expand_to_all_features(tests.class_indices)] if self.kind_ is Multiclass else None
        )
        self._set_difference_attributes(fit_data, estimator, is_refitted)
        self._set_outlier_attributes(row_data, tests.sample_weights, weights)
        self._set_stratum_attributes(
            fit_data, strata, estimate_stratum_effects(estimator, fit_data, weights, is_refitted)
        )
        self.signal_test_ = run_signal_test(row_data, seed, alpha, n_jobs=self.n_jobs)
        self.global_p_value_ = self.signal_test_.p_value
        training = row_data.units if self.keep_wild else fit_data.winsorized
        self.coef_, self.intercept_ = fit_predictor(training, is_selected, tests.z_scores, estimates.effects, seed)
        return self._finish_fit(X)

    def _set_difference_attributes(self, fit_data: FitData, estimator: EffectEstimator, is_refitted: Array) -> None:
        """Set the attributes that are in the variables' own units."""
        self.differences_: Array | None = None
        self.difference_intervals_: Array | None = None
        self.class_means_: Array | None = None
        if self.kind_.has_classes:
            self.class_means_ = compute_class_means(fit_data.winsorized, len(self.classes_))
        if self.kind_ is not Survival:
            estimates = estimate_differences(estimator, fit_data, is_refitted)
            self.differences_ = fit_data.expand_to_all_features(estimates.effects)
            self.difference_intervals_ = fit_data.expand_to_all_features(estimates.compute_intervals(), np.nan).T

    def _set_outlier_attributes(self, row_data: FitData, test_weights: Array, outlier_weights: Array) -> None:
        """Set the attributes that describe rows of X, from weights that describe its units."""
        units = row_data.units
        trust = np.ones(units.X.shape[0])
        trust[units.row_indices] = test_weights
        self.sample_trust_ = row_data.design.expand_to_rows(trust)
        self.wild_samples_ = row_data.design.expand_to_rows(outlier_weights < MIN_INLIER_WEIGHT)
        self.wild_values_ = find_outlier_cells(row_data)

    def _set_stratum_attributes(self, fit_data: FitData, strata: Any, estimates: StratumEffects | None) -> None:
        """Set the attributes that describe the strata, whose label per row of X is in `strata`."""
        self.strata_: Array | None = None
        self.stratum_effects_: Array | None = None
        self.stratum_effect_intervals_: Array | None = None
        self.heterogeneity_p_values_: Array | None = None
        if estimates is None:
            return
        self.strata_ = pd.unique(np.asarray(strata).ravel())  # In the order of their codes.
        self.stratum_effects_ = fit_data.expand_to_all_features(estimates.effects, np.nan)
        self.stratum_effect_intervals_ = fit_data.expand_to_all_features(estimates.intervals, np.nan).mT
        self.heterogeneity_p_values_ = fit_data.expand_to_all_features(estimates.p_values, np.nan)

    def _evidence(self) -> dict[str, Array]:
        heterogeneity = self.heterogeneity_p_values_
        return {
            "effect": self.effects_,
            "effect_lower": self.effect_intervals_[:, 0],
            "effect_upper": self.effect_intervals_[:, 1],
            **({} if self.effect_classes_ is None else {"effect_class": self.effect_classes_}),
            "effect_limited": self.limited_,
            "p_value": self.p_values_,
            "q_value": self.q_values_,
            **({} if heterogeneity is None else {"heterogeneity_p_value": heterogeneity}),
        }

    def _get_summary_coefficients(self) -> Array:
        if self.effect_classes_ is None:
            return self.coef_
        return np.asarray(
            self.coef_[np.searchsorted(self.classes_, self.effect_classes_), np.arange(self.coef_.shape[1])]
        )

    def _strength(self) -> Array:
        return np.asarray(-np.log(self.p_values_))
