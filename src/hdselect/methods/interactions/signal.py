"""Two global tests: whether any candidate modifies the treatment effect, and whether the candidates predict the arm."""

from dataclasses import replace

import numpy as np

from hdselect.arrays import Array
from hdselect.core.association_data import AssociationData
from hdselect.core.design import StudyDesign
from hdselect.core.fit_data import FitData
from hdselect.core.outcomes import Binary, Continuous
from hdselect.core.threads import limit_blas_threads
from hdselect.kernels.random import derive_key
from hdselect.methods.interactions.trial import NO_COVARIATES, Trial
from hdselect.resampling.global_test import SignalTestResult, run_signal_test, run_staged_test
from hdselect.resampling.global_test_statistics import GlobalStatistics
from hdselect.stats.likelihoods import Likelihood
from hdselect.stats.newton import FIXING_PRECISION, compute_linear_predictors, fit_batch
from hdselect.stats.residualization import Residualizer

# The index of this test's random stream; arbitrary, but changing it changes every p-value.
_RANDOM_STREAM = 98


def run_interaction_test(
    trial: Trial, prognosis: Array, seed: int, alpha: float, n_jobs: int | None = 1
) -> SignalTestResult:
    """Test whether any candidate, or all together, is associated with the units' scores for the treatment effect.

    `prognosis` is each unit's linear predictor from the candidates, in a model without interactions. The statistics are
    the signal test's. A score's variance depends on the unit's prognosis, so signs are flipped in place of permuting.
    """
    n_units = len(trial.arm)
    strata = trial.centering_strata
    cluster_ids = trial.fit_data.cluster_ids
    n_clusters = trial.fit_data.n_clusters
    min_p_value = 0.5 ** (n_clusters - 1)
    rng = np.random.default_rng(derive_key(seed, _RANDOM_STREAM))
    with limit_blas_threads():
        centering = Residualizer(np.empty((0, n_units)), n_units, blocks=strata)
        scores = centering.compute_residuals(compute_treatment_scores(trial, prognosis)[None], scale=True)
        outcome = Continuous(scores[0], np.ones(n_units), blocks=strata)
        association_data = AssociationData(
            FitData(trial.features.T, outcome, NO_COVARIATES, StudyDesign(strata=strata))
        )
        statistics = GlobalStatistics(association_data, outcome.weights, rng, n_jobs)
        if not scores.any() or not statistics.has_columns:
            return SignalTestResult(1.0, 0, min_p_value)

        def sample_outcomes(n_outcomes: int, include_observed: bool) -> Array:
            signs = rng.choice([-1.0, 1.0], (n_outcomes, n_clusters))
            if include_observed:
                signs[0] = 1
            return np.asarray(scores[:, None] * signs[:, cluster_ids])

        p_value, n_resamples = run_staged_test(statistics, sample_outcomes, scores.size, alpha)
    return SignalTestResult(p_value, n_resamples, min_p_value)


def compute_treatment_scores(trial: Trial, prognosis: Array) -> Array:
    """Return each unit's contribution to the score of a common treatment effect, with `prognosis` as an offset.

    It has the mean 0 at any value of a candidate that modifies nothing. The arm is first made orthogonal to the
    covariates and to `prognosis`: otherwise an error in `prognosis` would give a prognostic variable a score wherever
    the treatment changes the outcome's variance, as it does for classes and survival.
    """
    outcome = trial.outcome
    n_units = len(trial.arm)
    likelihood = outcome.build_likelihood(1, True)
    if likelihood is not None:
        return _compute_likelihood_scores(trial, likelihood, prognosis)
    terms = np.vstack([trial.covariates, trial.arm])
    response = replace(outcome, values=outcome.values - prognosis).get_test_response(terms.T)
    outcome_model = Residualizer(terms, n_units, outcome.weights, outcome.blocks)
    arm_model = Residualizer(np.vstack([trial.covariates, prognosis]), n_units, outcome.weights, outcome.blocks)
    return np.asarray(outcome_model.compute_residuals(response)[0] * arm_model.compute_residuals(trial.arm[None])[0])


def _compute_likelihood_scores(trial: Trial, likelihood: Likelihood, prognosis: Array) -> Array:
    n_units = len(trial.arm)
    order = likelihood.order

    def build_terms(*columns: Array) -> Array:
        residualizer = Residualizer(np.vstack([trial.covariates, *columns]), n_units, blocks=trial.outcome.blocks)
        has_intercept = trial.outcome.has_intercept and trial.outcome.blocks is None
        basis = residualizer.basis_with_intercept if has_intercept else residualizer.basis
        return np.asarray(np.sqrt(n_units) * basis[:, order])

    terms = build_terms(trial.arm)
    offset = (prognosis - prognosis.mean())[order, None]
    fit = fit_batch(likelihood, terms, offset, np.zeros(len(terms) + 1), np.array([FIXING_PRECISION]), prior_mean=1.0)
    linear_predictor = compute_linear_predictors(terms, offset, fit.coefs)

    nuisance_terms = build_terms(prognosis)
    arm = trial.centered_arm[order, None]
    information = likelihood.compute_derivatives(linear_predictor, nuisance_terms, arm).information[0]
    slopes = np.linalg.pinv(information[:-1, :-1], hermitian=True) @ information[:-1, -1]
    scores = np.empty(n_units)
    scores[order] = likelihood.compute_row_scores(linear_predictor, arm - (slopes @ nuisance_terms)[:, None])[:, 0]
    return scores


def run_balance_test(trial: Trial, seed: int, alpha: float, n_jobs: int | None = 1) -> SignalTestResult:
    """Return the signal test with the arm as the outcome, beside the covariates and within the trial's blocks."""
    X = np.vstack([trial.features, trial.covariates]).T
    covariate_indices = np.arange(len(trial.features), X.shape[1])
    fit_data = FitData(X, Binary(trial.arm, trial.outcome.weights), covariate_indices)
    design_arguments = trial.design.fit_arguments
    fit_data = fit_data.with_design(design_arguments.get("groups"), design_arguments.get("strata"))
    return run_signal_test(fit_data, seed, alpha, n_jobs=n_jobs)
