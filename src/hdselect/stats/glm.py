"""Single logistic and multinomial regressions. `newton` fits batches of logistic and Cox models."""

import numpy as np
from scipy.special import log_softmax

from hdselect.arrays import Array

# L-BFGS iterations of a penalised fit. A heuristic: ten times scikit-learn's default, for correlated features.
_MAX_LBFGS_ITERATIONS = 1000
# Heuristics that keep an unpenalised fit finite on separable classes.
_MAX_NEWTON_ITERATIONS = 50
_SEPARATION_LOSS = 1e-3  # Total log loss below which the classes count as separated.
# Numerical heuristics of Newton's method.
_HESSIAN_JITTER = 1e-12  # Added to the diagonal, so that a singular Hessian can be solved.
_STEP_TOLERANCE = 1e-6  # Largest coefficient change at convergence.
_LOSS_TOLERANCE = 1e-9  # Increase in loss that the line search attributes to rounding.


def compute_log_loss(targets: Array, class_scores: Array, axis: int) -> tuple[float, Array]:
    """Return the total cross-entropy of `targets`, and the log-softmax of `class_scores` along the class `axis`."""
    log_probabilities = log_softmax(class_scores, axis=axis)
    return -np.vdot(targets, log_probabilities), log_probabilities


def fit_ridge_logistic(X: Array, labels: Array, weights: Array, penalty: float) -> tuple[Array, Array]:
    """Return slopes (n_outputs, n_features) and intercepts, under a normal prior of precision `penalty` on each slope.

    `X` has shape (n_samples, n_features). Two classes give one output, and more give one per class. `weights` are
    normalised to a mean of 1.
    """
    from sklearn.linear_model import LogisticRegression  # Saved models predict without scikit-learn.

    model = LogisticRegression(alpha=penalty, max_iter=_MAX_LBFGS_ITERATIONS)
    model.fit(X, labels, weights / weights.mean())
    return model.coef_, model.intercept_


def fit_class_intercepts(class_scores: Array, labels: Array, weights: Array) -> Array:
    """Return the multinomial intercepts, which sum to 0, for fixed `class_scores` of shape (n_classes, n_samples)."""
    from scipy.optimize import minimize  # Saved models predict without it.

    proportions = weights / weights.sum()
    targets = (labels == np.arange(len(class_scores))[:, None]) * proportions

    def compute_loss_and_gradient(intercepts: Array) -> tuple[float, Array]:
        loss, log_probabilities = compute_log_loss(targets, class_scores + intercepts[:, None], axis=0)
        return loss, np.exp(log_probabilities) @ proportions - targets.sum(axis=1)

    solution = minimize(compute_loss_and_gradient, np.zeros(len(targets)), jac=True, tol=_STEP_TOLERANCE**2)
    return np.asarray(solution.x)


def fit_multinomial(features: Array, labels: Array) -> tuple[Array, Array, bool]:
    """Return unpenalised slopes (n_classes, n_features) and intercepts against class 0, and whether they converged.

    `features` has shape (n_features, n_samples) and rows of about unit norm. Newton's method stops early if the
    classes are separable.
    """
    n_samples = len(labels)
    design = np.vstack([np.full(n_samples, n_samples**-0.5), features])
    indicators = np.eye(labels.max() + 1)[labels].T
    coefs = np.zeros((len(indicators), len(design)))
    loss, log_probabilities = compute_log_loss(indicators, coefs @ design, axis=0)
    has_converged = False
    for _ in range(_MAX_NEWTON_ITERATIONS):
        probabilities = np.exp(log_probabilities[1:])
        if has_converged or loss < _SEPARATION_LOSS:
            break
        gradient = (indicators[1:] - probabilities) @ design.T
        weights = np.eye(len(probabilities))[:, :, None] * probabilities - probabilities[:, None] * probabilities
        hessian = ((weights[:, :, None] * design) @ design.T).transpose(0, 2, 1, 3).reshape(gradient.size, -1)
        step = np.zeros_like(coefs)
        jittered_hessian = hessian + _HESSIAN_JITTER * np.eye(gradient.size)
        step[1:] = np.linalg.solve(jittered_hessian, gradient.ravel()).reshape(gradient.shape)
        has_converged = np.abs(step).max() < _STEP_TOLERANCE
        max_loss = loss + _LOSS_TOLERANCE
        loss, log_probabilities = compute_log_loss(indicators, (coefs + step) @ design, axis=0)
        while loss > max_loss:
            step /= 2
            loss, log_probabilities = compute_log_loss(indicators, (coefs + step) @ design, axis=0)
        coefs += step
    return coefs[:, 1:], coefs[:, 0] * n_samples**-0.5, bool(has_converged)
