"""Newton's method for many small models at once.

Each model has the shared `covariates`, of shape (n_covariates, n_rows), and one column of `x`, of shape (n_rows,
n_models). It may also have one column of `own_covariate`, of that shape, whose coefficient precedes that of `x`.
"""

from typing import NamedTuple

import numpy as np

from hdselect.arrays import Array
from hdselect.stats.likelihoods import Likelihood

_MAX_ITERATIONS = 40  # A heuristic: a model that needs more is taken to have no finite estimate.
_STEP_TOLERANCE = 1e-4  # Convergence is quadratic, so the error left after such a step is about its square.
_INITIAL_TRUST_RADIUS = 2.0  # A heuristic bound on the first steps of standardised coefficients, against overshooting.
_COVARIATE_PRECISION = 1e-7  # Keeps the coefficient of a covariate that separates some rows finite.
_MAX_VARIANCE = 1e5  # A heuristic: a larger variance times max(|coefficient|, 1) indicates separation.
FIXING_PRECISION = 1e12  # A prior precision that fixes a coefficient at its prior mean.
_N_BISECTIONS = 12  # Locates a score limit to 2**-12 of the estimate.


class BatchFit(NamedTuple):
    """Estimates with one row per model."""

    coefs: Array  # Of shape (n_models, n_terms), with the feature last.
    influence: Array  # The variable's row of the inverse information.
    is_converged: Array


def fit_batch(
    likelihood: Likelihood,
    covariates: Array,
    x: Array,
    initial_coefs: Array,
    prior_precision: Array,
    prior_mean: Array | float = 0.0,
    covariate_precision: float = _COVARIATE_PRECISION,
    own_covariate: Array | None = None,
) -> BatchFit:
    """Fit one model per column of `x`, with a normal prior of `prior_mean` and `prior_precision` on its coefficient."""
    n_models = x.shape[1]
    n_covariates = len(initial_coefs) - 1
    coefs = np.tile(initial_coefs, (n_models, 1))
    influence = np.zeros((n_models, n_covariates + 1))
    prior_means = np.zeros_like(coefs)
    coefs[:, n_covariates] = prior_means[:, n_covariates] = prior_mean
    prior_precisions = np.column_stack([np.full((n_models, n_covariates), covariate_precision), prior_precision])
    active = np.arange(n_models)
    trust_radius = np.full(n_models, _INITIAL_TRUST_RADIUS)
    last_step = np.zeros((n_models, n_covariates + 1))
    for _ in range(_MAX_ITERATIONS):
        gradient, information = _compute_gradient_and_information(
            likelihood, covariates, x, coefs[active], own_covariate
        )
        gradient -= prior_precisions[active] * (coefs - prior_means)[active]
        np.einsum("mtt->mt", information)[:] += prior_precisions[active] + 1e-11 * len(x)
        right_hand_sides = np.stack(
            [gradient, np.broadcast_to(np.eye(n_covariates + 1)[n_covariates], gradient.shape)], axis=2
        )
        step, influence[active] = np.linalg.solve(information, right_hand_sides).transpose(2, 0, 1)

        # A gradient that opposes the last step shows an overshoot, which shrinks the trust radius.
        step_size = np.abs(step).max(axis=1)
        has_overshot = (gradient * last_step).sum(axis=1) < 0
        trust_radius = np.where(has_overshot, np.abs(last_step).max(axis=1) / 2, 1.5 * trust_radius)
        last_step = step * np.minimum(trust_radius / np.maximum(step_size, 1e-300), 1)[:, None]
        coefs[active] += last_step
        is_active = (np.abs(step[:, n_covariates]) > _STEP_TOLERANCE) | (
            (gradient * step).sum(axis=1) > _STEP_TOLERANCE**2 * len(x)
        )
        if not is_active.all():
            active = active[is_active]
            x = x[:, is_active]
            own_covariate = None if own_covariate is None else own_covariate[:, is_active]
            trust_radius = trust_radius[is_active]
            last_step = last_step[is_active]
        if not len(active):
            break
    is_converged = (influence[:, n_covariates] > 0) & (
        influence[:, n_covariates] < _MAX_VARIANCE / np.maximum(coefs[:, n_covariates] ** 2, 1) ** 0.5
    )
    is_converged[active] = False
    return BatchFit(coefs, influence, is_converged)


def fit_joint_model(likelihood: Likelihood, terms: Array, precision: float) -> Array:
    """Return the coefficients of `terms` (n_terms, n_rows) in one model, under normal priors of this `precision`.

    The rows are in their original order, and the terms have a standard deviation of about 1.
    """
    no_variable = np.zeros((terms.shape[1], 1))
    initial_coefs = np.zeros(len(terms) + 1)
    fit = fit_batch(
        likelihood, terms[:, likelihood.order], no_variable, initial_coefs, np.ones(1), covariate_precision=precision
    )
    return fit.coefs[0, :-1]


def compute_score_limits(
    likelihood: Likelihood, covariates: Array, x: Array, initial_coefs: Array, estimates: Array, quantiles: Array
) -> Array:
    """Return, per model, the fraction of `estimates` up to which the score test rejects a coefficient; 0 if none."""
    fractions = np.zeros(len(estimates))
    for step in 0.5 ** np.arange(1, _N_BISECTIONS + 1):
        constrained_fit = fit_batch(
            likelihood,
            covariates,
            x,
            initial_coefs,
            np.full(len(fractions), FIXING_PRECISION),
            (fractions + step) * estimates,
        )
        gradient, information = _compute_gradient_and_information(likelihood, covariates, x, constrained_fit.coefs)
        scores = gradient[:, -1] * np.sqrt(np.abs(np.linalg.pinv(information, hermitian=True)[:, -1, -1]))
        fractions += step * (scores * np.sign(estimates) > quantiles)
    return fractions


def compute_linear_predictors(covariates: Array, x: Array, coefs: Array, own_covariate: Array | None = None) -> Array:
    """Return the linear predictors, of shape (n_rows, n_models), for `coefs` of shape (n_models, n_terms)."""
    linear_predictor: Array = x * coefs[:, -1]
    if own_covariate is not None:
        linear_predictor += own_covariate * coefs[:, -2]
    if len(covariates):
        linear_predictor += covariates.T @ coefs[:, : len(covariates)].T
    return linear_predictor


def _compute_gradient_and_information(
    likelihood: Likelihood, covariates: Array, x: Array, coefs: Array, own_covariate: Array | None = None
) -> tuple[Array, Array]:
    """Return the gradient, of shape (n_models, n_terms), and the information matrix of each model."""
    linear_predictor = compute_linear_predictors(covariates, x, coefs, own_covariate)
    residuals, information = likelihood.compute_derivatives(linear_predictor, covariates, x)
    gradient = np.column_stack([(covariates @ residuals).T, np.einsum("im,im->m", residuals, x)])
    if own_covariate is None:
        return gradient, information

    # A likelihood takes one column per model. The information is bilinear, so that of a sum gives the cross term.
    own_row = likelihood.compute_derivatives(linear_predictor, covariates, own_covariate).information[:, -1]
    of_sum = likelihood.compute_derivatives(linear_predictor, covariates[:0], own_covariate + x).information[:, 0, 0]
    own_row = np.column_stack([own_row, (of_sum - own_row[:, -1] - information[:, -1, -1]) / 2])
    index = len(covariates)
    information = np.insert(np.insert(information, index, 0, axis=1), index, 0, axis=2)
    information[:, index] = information[:, :, index] = own_row
    return np.insert(gradient, index, np.einsum("im,im->m", residuals, own_covariate), axis=1), information
