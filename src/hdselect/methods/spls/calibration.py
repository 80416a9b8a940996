"""Calibrate a classifier's log odds on held-out samples.

PLS scores are built from the labels. With many predictors they separate the training classes however weak the signal,
so a classifier on them is overconfident. Only the direction of its log odds is kept. Their scale, the weight of the
covariates and the intercepts come from a logistic regression on held-out samples, within blocks if there are any.
"""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from hdselect.arrays import Array
from hdselect.core.folds import Fold
from hdselect.core.outcomes import Binary
from hdselect.methods.spls.data import SPLSData, StandardizedData
from hdselect.methods.spls.discriminant import LinearClassifier, fit_lda
from hdselect.stats.clusters import combine_codes
from hdselect.stats.glm import compute_log_loss

# Lower bound on the calibration slope. A heuristic: too small to change a probability noticeably, but positive, so that
# the coefficients keep their signs and their order.
_MIN_CALIBRATION_SLOPE = 0.01


class HeldOutLogOdds(NamedTuple):
    """One fold's test samples: predictor and covariate log odds, each (n_samples, n_classes), and their indices."""

    scores: Array
    covariates: Array
    sample_indices: Array


def _compute_log_odds_scale(log_odds: Array) -> float:
    """Return the root mean variance across classes of `log_odds` (n_samples, n_classes), or 1 if that is 0."""
    return float(np.sqrt(log_odds.var(axis=1).mean())) or 1.0


def scale_test_log_odds(predictor_log_odds: Array, n_train: int) -> Array:
    """Return the test samples' log odds divided by the scale of the first `n_train`, so that folds are comparable."""
    return predictor_log_odds[n_train:] / _compute_log_odds_scale(predictor_log_odds[:n_train])


def _fit_covariate_slopes(data: StandardizedData, labels: Array) -> Array:
    """Return the LDA slopes (n_classes, covariate rank) of the training `labels` on the covariate basis alone."""
    return fit_lda(data.residualizer.basis[:, : data.n_train], labels).slopes


def predict_covariate_log_odds(data: StandardizedData, labels: Array) -> Array:
    """Return the test samples' covariate-only log odds, without intercepts. `labels` are the training labels."""
    return np.asarray((_fit_covariate_slopes(data, labels) @ data.residualizer.basis[:, data.n_train :]).T)


def calibrate_classifier(
    model: LinearClassifier,
    full_data: StandardizedData,
    labels: Array,
    blocks: Array | None,
    held_out: Sequence[HeldOutLogOdds],
) -> LinearClassifier:
    """Rescale `model`, fitted on all samples, by a calibration on `held_out`. If that is empty, return `model`."""
    if not held_out:
        return model
    pooled = HeldOutLogOdds(*map(np.concatenate, zip(*held_out, strict=True)))
    calibration_slope, covariate_weight, intercepts = _fit_calibration(
        pooled, labels[pooled.sample_indices], None if blocks is None else blocks[pooled.sample_indices]
    )
    return model._replace(
        slopes=model.slopes * calibration_slope / _compute_log_odds_scale(model.compute_log_odds_terms(full_data)[0]),
        covariate_slopes=covariate_weight * _fit_covariate_slopes(full_data, labels),
        intercepts=intercepts,
    )


def fit_calibrated_direction(
    data: SPLSData,
    full_data: StandardizedData,
    labels: Array,
    coefs: Array,
    refit: Callable[[StandardizedData], Array],
    folds: Sequence[Fold],
) -> LinearClassifier:
    """Return a calibrated binary classifier along `coefs`; `refit` estimates `coefs` again on a training fold."""
    active = np.flatnonzero(coefs)
    held_out = []
    if not len(active):
        return fit_lda(full_data.residualizer.basis, labels).to_predictor_space(active, np.zeros((0, 0)))
    for fold in folds:
        train_indices = fold.get_training_rows(data.n_samples)
        if np.ptp(labels[train_indices]):
            fold_data = data.standardize(train_indices, fold.test)
            scores = scale_test_log_odds(np.outer(refit(fold_data) @ fold_data.x.values, [0, 1]), len(train_indices))
            covariate_log_odds = predict_covariate_log_odds(fold_data, labels[train_indices])
            held_out.append(HeldOutLogOdds(scores, covariate_log_odds, fold.test))
    projection = coefs @ full_data.x.values
    norm = np.linalg.norm(projection)
    model = fit_lda(np.vstack([projection / norm, full_data.residualizer.basis]), labels)
    return calibrate_classifier(
        model.to_predictor_space(active, coefs[None, active] / norm), full_data, labels, data.blocks, held_out
    )


def _fit_weights_within_blocks(features: Array, labels: Array, blocks: Array) -> Array:
    """Return the weight of each of `features` (n_features, n_samples, n_classes), from contrasts within `blocks`."""
    class_pairs = np.array(list(combinations(range(features.shape[2]), 2)))
    pair_indices, rows = np.nonzero((class_pairs[:, :, None] == labels).any(axis=1))
    control_classes, case_classes = class_pairs[pair_indices].T
    contrasts = features[:, rows, case_classes] - features[:, rows, control_classes]
    is_case = labels[rows] == case_classes
    outcome = Binary(1.0 * is_case, np.ones(len(rows)), blocks=combine_codes(pair_indices, blocks[rows]))
    return np.asarray(outcome.fit_low_dimensional(contrasts.T)[0][0])


def _fit_calibration(held_out: HeldOutLogOdds, labels: Array, blocks: Array | None) -> tuple[float, float, Array]:
    """Return the calibration slope, the covariate weight and the intercepts that minimise the held-out log loss."""
    n_classes = held_out.scores.shape[1]
    # Laplace's rule of succession instead of 0 and 1 keeps the optimum finite when no test sample is misclassified.
    label_smoothing = 1 / (np.bincount(labels)[labels, None] + 2)
    targets = np.where(np.eye(n_classes)[labels], 1 - label_smoothing, label_smoothing / (n_classes - 1))
    covariate_scale = max(_compute_log_odds_scale(held_out.covariates), 1.0)
    features = np.array([held_out.scores, held_out.covariates / covariate_scale])

    def compute_loss_and_gradient(parameters: Array) -> tuple[float, Array]:
        class_scores = np.tensordot(parameters[:2], features, 1) + np.r_[0, parameters[2:]]
        loss, log_probabilities = compute_log_loss(targets, class_scores, axis=1)
        residuals = np.exp(log_probabilities) - targets
        return loss, np.r_[np.tensordot(features, residuals), residuals.sum(axis=0)[1:]]

    bounds: list[tuple[float | None, float | None]] = [(_MIN_CALIBRATION_SLOPE, None), (0, None)]
    if blocks is not None:  # Only the intercepts are left to fit.
        weights = np.maximum(_fit_weights_within_blocks(features, labels, blocks), [_MIN_CALIBRATION_SLOPE, 0])
        bounds = [(weight, weight) for weight in weights]
    bounds += [(None, None)] * (n_classes - 1)
    initial_parameters = np.r_[1.0, 1.0, np.zeros(n_classes - 1)]
    solution = minimize(compute_loss_and_gradient, initial_parameters, jac=True, bounds=bounds, tol=1e-12).x
    return float(solution[0]), float(solution[1] / covariate_scale), np.r_[0, solution[2:]]
