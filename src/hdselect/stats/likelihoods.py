"""Logistic and Cox likelihoods for many models at once, which share their covariates and differ in one variable.

Arrays are of shape (n_rows, n_models). Terms are numbered with the covariates first and the variable last.
"""

from typing import NamedTuple, Protocol

import numpy as np

from hdselect.arrays import Array
from hdselect.stats.risk_sets import EventRiskSets, RiskSets

_MAX_LINEAR_PREDICTOR = 300.0  # exp(300) and its square are finite in float64.


class LikelihoodDerivatives(NamedTuple):
    """The first and second derivatives of a log-likelihood."""

    residuals: Array
    """The derivative with respect to each row's linear predictor."""
    information: Array
    """Of shape (n_models, n_terms, n_terms)."""


class Likelihood(Protocol):
    order: Array
    """The permutation of the rows that the methods expect."""

    def compute_derivatives(self, linear_predictor: Array, covariates: Array, x: Array) -> LikelihoodDerivatives:
        """Return the derivatives at `linear_predictor`, for models with the terms `covariates` and `x`."""

    def compute_row_scores(self, linear_predictor: Array, direction: Array) -> Array:
        """Return each row's contribution to the score along `direction`, a linear combination of the terms."""


def compute_cross_products(row_weights: Array, covariates: Array, x: Array) -> Array:
    """Return each model's weighted sums of products of its terms, of shape (n_models, n_terms, n_terms)."""
    n_covariates = len(covariates)
    products = np.empty((x.shape[1], n_covariates + 1, n_covariates + 1))
    weighted_x = row_weights * x
    for term, covariate in enumerate(covariates):
        products[:, term, :n_covariates] = ((covariates * covariate) @ row_weights).T
    products[:, n_covariates, :n_covariates] = products[:, :n_covariates, n_covariates] = (covariates @ weighted_x).T
    products[:, n_covariates, n_covariates] = np.einsum("im,im->m", weighted_x, x)
    return products


class LogisticLikelihood:
    """The weighted Bernoulli likelihood with a logit link."""

    def __init__(self, is_case: Array, weights: Array) -> None:
        self.order = np.arange(len(is_case))
        self._is_case = is_case[:, None]
        self._weights = weights[:, None]

    def compute_derivatives(self, linear_predictor: Array, covariates: Array, x: Array) -> LikelihoodDerivatives:
        residuals, curvatures = self.compute_row_derivatives(linear_predictor)
        return LikelihoodDerivatives(residuals, compute_cross_products(curvatures, covariates, x))

    def compute_row_scores(self, linear_predictor: Array, direction: Array) -> Array:
        return np.asarray(self.compute_row_derivatives(linear_predictor)[0] * direction)

    def compute_row_derivatives(self, linear_predictor: Array) -> tuple[Array, Array]:
        """Return the first and the negative second derivative with respect to each row's linear predictor."""
        control_probabilities = 1 / (1 + np.exp(np.minimum(linear_predictor, _MAX_LINEAR_PREDICTOR)))
        return (
            (control_probabilities + (self._is_case - 1)) * self._weights,
            control_probabilities * (1 - control_probabilities) * self._weights,
        )


class CoxLikelihood:
    """The partial likelihood, with Efron's method for ties if `use_efron` and otherwise Breslow's."""

    def __init__(self, risk_sets: RiskSets, use_efron: bool) -> None:
        self._risk_sets = EventRiskSets(risk_sets, use_efron)
        self.order = self._risk_sets.order
        self._weights = risk_sets.weights[self.order, None]
        self._observed_events = self._weights * risk_sets.events[self.order, None]

    def compute_derivatives(self, linear_predictor: Array, covariates: Array, x: Array) -> LikelihoodDerivatives:
        risk_sets = self._risk_sets
        risks, risk_sums = self._compute_risks(linear_predictor)
        expected = risks * risk_sets.sum_over_events_at_risk(risk_sets.event_weights / risk_sums)
        scale = np.sqrt(risk_sets.event_weights) / risk_sums
        risk_set_means = [risk_sets.sum_over_risk_sets(risks * term) * scale for term in (*covariates[:, :, None], x)]
        means = np.stack(risk_set_means).transpose(2, 0, 1)
        information = compute_cross_products(expected, covariates, x) - np.einsum("mae,mbe->mab", means, means)
        return LikelihoodDerivatives(self._observed_events - expected, information)

    def compute_row_scores(self, linear_predictor: Array, direction: Array) -> Array:
        risk_sets = self._risk_sets
        risks, risk_sums = self._compute_risks(linear_predictor)
        risk_set_means = risk_sets.sum_over_risk_sets(risks * direction) / risk_sums
        hazards = risk_sets.event_weights / risk_sums
        cumulative_hazards = risk_sets.sum_over_events_at_risk(hazards)
        scores = risks * (risk_sets.sum_over_events_at_risk(hazards * risk_set_means) - direction * cumulative_hazards)
        event_rows = risk_sets.event_rows
        # Tied events have no order, so each is compared with the mean of Efron's successive risk sets.
        tie_means = risk_sets.average_over_ties(risk_set_means)
        scores[event_rows] += self._weights[event_rows] * (direction[event_rows] - tie_means)
        return np.asarray(scores)

    def _compute_risks(self, linear_predictor: Array) -> tuple[Array, Array]:
        """Return each row's weighted relative hazard, and its sum over each event's risk set."""
        risks = np.exp(np.clip(linear_predictor, -_MAX_LINEAR_PREDICTOR, _MAX_LINEAR_PREDICTOR)) * self._weights
        return risks, self._risk_sets.sum_over_risk_sets(risks)
