"""Classifiers on PLS scores. Each takes centred, orthonormal features (n_features, n_samples) and labels 0, 1, ..."""

from typing import NamedTuple

import numpy as np

from hdselect.arrays import Array
from hdselect.methods.spls.data import StandardizedData
from hdselect.methods.spls.path import PathStep
from hdselect.stats.glm import fit_multinomial

# A heuristic that keeps the fit finite on separable classes.
_MIN_WITHIN_CLASS_PROPORTION = 1e-8  # Lower bound on the within-class proportion of variance along an LDA axis.


class LinearClassifier(NamedTuple):
    """Log odds of each class against class 0, linear in the `active` predictors and the covariate basis."""

    active: Array
    slopes: Array
    covariate_slopes: Array
    intercepts: Array
    has_converged: bool = True

    def compute_log_odds_terms(self, data: StandardizedData) -> tuple[Array, Array]:
        """Return the predictors' term and the covariate-plus-intercept term, each of shape (n_samples, n_classes)."""
        covariate_term = self.covariate_slopes @ data.residualizer.basis
        return (self.slopes @ data.x.values[self.active]).T, covariate_term.T + self.intercepts

    def to_original_units(self, data: StandardizedData) -> tuple[Array, Array, Array, Array]:
        """Return (standardised slopes, original-unit slopes, covariate slopes, intercepts), one row per class."""
        standardized_slopes = np.zeros((len(self.slopes), len(data.x.values)))
        standardized_slopes[:, self.active] = self.slopes
        slopes = standardized_slopes / data.x.scales
        covariate_slopes = self.covariate_slopes @ data.residualizer.basis_transform - slopes @ data.x.slopes
        intercepts = self.intercepts - slopes @ data.x.means - covariate_slopes @ data.residualizer.means
        return standardized_slopes, slopes, covariate_slopes, intercepts


class ScoreClassifier(NamedTuple):
    """Log odds of each class against class 0, linear in the PLS scores and covariates. Row 0 is zero."""

    slopes: Array
    intercepts: Array
    has_converged: bool = True

    def to_predictor_space(self, active: Array, weights: Array) -> LinearClassifier:
        """Express the classifier on the `active` predictors, given the PLS `weights` (n_components, n_active)."""
        slopes, covariate_slopes = np.hsplit(self.slopes, [len(weights)])
        return LinearClassifier(active, slopes @ weights, covariate_slopes, self.intercepts, self.has_converged)


def fit_lda(features: Array, labels: Array) -> ScoreClassifier:
    """Fit linear discriminant analysis with a pooled within-class covariance and empirical class priors."""
    class_counts = np.bincount(labels)
    class_means = np.eye(len(class_counts))[labels].T @ features.T / class_counts[:, None]
    within_class_scatter = np.eye(len(features)) - (class_means.T * class_counts) @ class_means
    within_proportions, eigenvectors = np.linalg.eigh(within_class_scatter)
    # Enough components separate the classes exactly, and leave no variance within them.
    variances = np.maximum(within_proportions, _MIN_WITHIN_CLASS_PROPORTION) / max(len(labels) - len(class_counts), 1)
    slopes = (class_means @ eigenvectors / variances) @ eigenvectors.T
    intercepts = np.log(class_counts) - (slopes * class_means).sum(axis=1) / 2
    return ScoreClassifier(slopes - slopes[0], intercepts - intercepts[0])


def fit_logistic_regression(features: Array, labels: Array) -> ScoreClassifier:
    """Fit unpenalised multinomial regression, which does not converge if the classes are separable."""
    return ScoreClassifier(*fit_multinomial(features, labels))


CLASSIFIERS = {"lda": fit_lda, "logistic": fit_logistic_regression}


def fit_score_classifier(
    data: StandardizedData, step: PathStep, labels: Array, classifier: str = "lda"
) -> LinearClassifier:
    """Fit `classifier` to the training `labels`, on the PLS scores of `step` and the covariates."""
    features = np.vstack([step.components.scores, data.residualizer.basis[:, : data.n_train]])
    return CLASSIFIERS[classifier](features, labels).to_predictor_space(step.active, step.components.weights)
