"""Categorical outcomes, with classes coded from 0."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from hdselect.arrays import Array
from hdselect.core.outcomes.base import WEAK_PRIOR_VARIANCE, Outcome
from hdselect.core.outcomes.survival import Survival
from hdselect.errors import InputError
from hdselect.stats.baselines import BlockTransform, center_within_blocks, compute_block_means, fit_class_offsets
from hdselect.stats.block_likelihoods import ConditionalLogisticLikelihood, ProfileLogisticLikelihood
from hdselect.stats.clusters import are_matched_sets, combine_codes
from hdselect.stats.glm import fit_class_intercepts, fit_ridge_logistic
from hdselect.stats.likelihoods import Likelihood, LogisticLikelihood
from hdselect.stats.newton import fit_joint_model
from hdselect.stats.permutations import BlockPermuter
from hdselect.stats.scores import (
    Score,
    average_estimates,
    compute_auc,
    compute_r_squared,
    compute_weighted_mean,
    count_auc_trials,
)


def _to_class_scores(linear_predictor: Array) -> Array:
    """Return a score per class, of shape (n_samples, n_classes), also for binary log odds."""
    if linear_predictor.ndim == 2:
        return linear_predictor
    return np.column_stack([np.zeros(len(linear_predictor)), linear_predictor])


@dataclass(frozen=True)
class CategoricalOutcome(Outcome):
    """The base class of binary and multiclass outcomes."""

    effect_quantity = "odds"
    ratio_name = "Odds ratio"
    has_classes = True
    latent_variance = np.pi**2 / 3

    @classmethod
    def compute_probabilities(cls, linear_predictor: Array) -> Array:
        """Return probabilities, of shape (n_samples, n_classes), from binary log odds or from a score per class."""
        if linear_predictor.ndim == 1:
            return np.column_stack([expit(-linear_predictor), expit(linear_predictor)])
        return np.asarray(softmax(linear_predictor, axis=1))

    @classmethod
    def predict_class_codes(cls, linear_predictor: Array) -> Array:
        """Return the code of each row's most probable class."""
        is_binary = linear_predictor.ndim == 1
        return np.asarray(linear_predictor > 0 if is_binary else linear_predictor.argmax(axis=1), dtype=np.intp)

    def get_limiting_count(self) -> tuple[int, str]:
        class_sizes = np.bincount(self.stratification_labels, self.weights > 0, minlength=2)
        return int(class_sizes.min()), "samples in the smallest class"

    def check_informative(self) -> None:
        min_class_size = self.get_limiting_count()[0]
        if min_class_size < 2:
            raise InputError(f"One class of y has only {min_class_size} sample; each class needs at least 2.")

    def build_likelihood(self, case_class: int, use_efron: bool) -> Likelihood:
        is_case = self.values == case_class
        if self.blocks is None:
            return LogisticLikelihood(is_case, self.normalized_weights)
        return self._build_block_likelihood(is_case, np.arange(len(is_case)), self.blocks)

    def _build_block_likelihood(self, is_case: Array, rows: Array, blocks: Array) -> Likelihood:
        """Return the likelihood of `is_case` within `blocks`. Both have one entry per row index in `rows`."""
        assert self.blocks is not None
        if are_matched_sets(self.blocks):
            return ConditionalLogisticLikelihood(is_case, self.compute_precision_weights()[rows], blocks)
        return ProfileLogisticLikelihood(is_case, self.normalized_weights[rows], blocks)

    def fit_low_dimensional(self, columns: Array) -> tuple[Array, Array]:
        if self.blocks is not None:
            return super().fit_low_dimensional(columns)
        means = columns.mean(axis=0)
        scales = np.where(np.ptp(columns, axis=0) > 0, columns.std(axis=0), np.inf)
        padded = np.column_stack([(columns - means) / scales, np.zeros(len(columns))])  # There may be no column.
        slopes, intercepts = fit_ridge_logistic(
            padded, self.stratification_labels, self.weights, 1 / WEAK_PRIOR_VARIANCE
        )
        coefs = slopes[:, :-1] / scales
        return coefs, intercepts - coefs @ means

    def compute_log_relabelings(self) -> float:
        """Count the exchanges of equally large classes."""
        class_sizes = np.unique(self.values, return_counts=True)[1]
        return sum(math.lgamma(n_classes + 1) for n_classes in np.bincount(class_sizes))

    def compute_precision_weights(self) -> Array:
        """Divide out the class weights, which change only the intercepts."""
        return np.asarray(self.weights / self.compute_class_weights())

    def score(self, linear_predictor: Array) -> float:
        return self._compute_accuracy(self.predict_class_codes(linear_predictor)).value

    def _compute_accuracy(self, predicted_classes: Array) -> Score:
        majority_proportion = np.bincount(self.stratification_labels, self.weights).max() / self.weights.sum()
        accuracy = compute_weighted_mean(predicted_classes == self.values, self.weights)
        return Score(
            "accuracy",
            f"always naming the largest class gives {majority_proportion:.2f}",
            *accuracy,
            "proportion",
            len(predicted_classes),
        )

    def _expand_by_class(self, predictions: Array) -> tuple[Array, Array]:
        """Return indicators and probabilities with one column per class; for two classes, only that of the second."""
        if predictions.ndim == 1:
            return self.values[:, None] == 1, predictions[:, None]
        return self.values[:, None] == np.arange(predictions.shape[1]), predictions

    def fit_block_offsets(self, linear_predictor: Array) -> Array:
        """A class that a block lacks counts as half a row there, which keeps its offset finite."""
        assert self.blocks is not None
        class_scores = _to_class_scores(linear_predictor)
        proportions = self._compute_block_proportions(class_scores.shape[1])
        proportions = np.where(proportions > 0, proportions, 0.5 / np.bincount(self.blocks)[:, None])
        proportions /= proportions.sum(axis=1, keepdims=True)
        offsets = fit_class_offsets(class_scores, proportions, self.blocks, self.weights)
        return offsets if linear_predictor.ndim == 2 else np.asarray(offsets[:, 1] - offsets[:, 0])

    def _compute_block_proportions(self, n_classes: int) -> Array:
        assert self.blocks is not None
        return compute_block_means(np.eye(n_classes)[self.stratification_labels], self.blocks, self.weights)

    def compute_conditional_probabilities(self, linear_predictor: Array) -> Array:
        """Return probabilities given the class proportions of each block, in the shape of `linear_predictor`.

        The factor size / (size - 1) makes them those of the conditional likelihood for a pair, and nearly so beyond.
        """
        assert self.blocks is not None
        sizes = np.bincount(self.blocks, self.weights > 0)[self.blocks, None]
        class_scores = center_within_blocks(_to_class_scores(linear_predictor), self.blocks, self.weights)
        class_scores *= sizes / np.maximum(sizes - 1, 1)
        proportions = self._compute_block_proportions(class_scores.shape[1])
        offsets = fit_class_offsets(class_scores, proportions, self.blocks, self.weights)
        probabilities = self.compute_probabilities(class_scores + offsets[self.blocks])
        return probabilities if linear_predictor.ndim == 2 else probabilities[:, 1]

    def _compute_auc(self, predictions: Array) -> Score:
        """Return the mean over classes of the area under the ROC curve, for each class that can be compared."""
        observed, class_predictions = self._expand_by_class(predictions)
        is_compared = observed.any(axis=0)
        if self.blocks is not None:
            proportions = compute_block_means(observed.astype(np.float64), self.blocks, self.weights)
            is_compared = ((proportions > 0) & ~np.isclose(proportions, 1, rtol=0, atol=1e-12)).any(axis=0)
        codes = np.flatnonzero(is_compared).tolist() or [0]
        aucs = [compute_auc(observed[:, code], class_predictions[:, code], self.weights, self.blocks) for code in codes]
        trial_count = 2 * self.get_limiting_count()[0]
        if self.blocks is not None:
            trial_count = min(count_auc_trials(observed[:, code], self.weights, self.blocks) for code in codes)
        return Score(
            "area under the ROC curve" + ", each class against the rest" * (predictions.ndim > 1),
            "0.5 is chance, 1 is perfect",
            *average_estimates(aucs),
            "proportion",
            trial_count,
        )

    def compute_scores(self, predictions: Array) -> dict[str, Score]:
        if self.blocks is not None:  # The other scores need a baseline, which a comparison within blocks leaves open.
            if predictions.ndim > 1:
                predictions = self.compute_conditional_probabilities(predictions)
            return {"auc": self._compute_auc(predictions)}
        observed, probabilities = self._expand_by_class(predictions)
        class_proportions = np.average(observed, axis=0, weights=self.weights)
        brier = compute_weighted_mean(((observed - probabilities) ** 2).sum(axis=1), self.weights)
        brier_interpretation = (
            f"0 is perfect; the classes' shares alone give {class_proportions @ (1 - class_proportions):.2f}"
        )
        return {
            "auc": self._compute_auc(predictions),
            "brier": Score("Brier score", brier_interpretation, *brier, "positive"),
            "accuracy": self._compute_accuracy(
                predictions > 0.5 if predictions.ndim == 1 else predictions.argmax(axis=1)
            ),
        }

    def compute_normalized_score(self, predictions: Array) -> Score:
        if self.blocks is not None:
            predictions = self.compute_conditional_probabilities(predictions)
        skill_score = compute_r_squared(*self._expand_by_class(predictions), self.weights, self.blocks)
        return Score(
            "Brier skill", "0 is no better than the classes' shares, 1 is perfect", *skill_score, "at_most_one"
        )


@dataclass(frozen=True)
class Binary(CategoricalOutcome):
    """0 or 1 per row."""

    name = "binary"
    family = "binomial"
    description = "a binary outcome"

    @classmethod
    def apply_inverse_link(cls, linear_predictor: Array) -> Array:
        return np.asarray(expit(linear_predictor))

    def compute_prevalence(self) -> float:
        """Return the weighted share of cases."""
        return float(np.average(self.values, weights=self.weights))

    def to_solver_outcome(self) -> Outcome:
        """Return matched sets as a stratified Cox model, which with one event per stratum is the conditional model.

        The events are the smaller class of each set. A set with several is split into that many strata, which keeps the
        estimates consistent, unlike Breslow's approximation for ties.
        """
        if self.blocks is None or not are_matched_sets(self.blocks[self.weights > 0]):
            return self
        has_weight = self.weights > 0
        is_event = has_weight & (self.values != self._find_case_majority_rows())
        event_counts = np.bincount(self.blocks[is_event], minlength=len(self.blocks))[self.blocks]
        ranks = pd.Series(self.blocks).groupby([self.blocks, is_event, has_weight]).cumcount().to_numpy()
        strata = combine_codes(self.blocks, ranks % np.maximum(event_counts, 1))
        # Weights that differ within a risk set would act as an offset.
        mean_weights = np.bincount(strata, self.weights) / np.maximum(np.bincount(strata, has_weight), 1)
        return Survival(1.0 * is_event, mean_weights[strata] * has_weight, np.ones(len(strata)), blocks=strata)

    def create_block_transform(self) -> BlockTransform | None:
        """Also negate the rows of each matched set whose controls are the events of `to_solver_outcome`."""
        transform = super().create_block_transform()
        if transform is None or not are_matched_sets(transform.blocks[self.weights > 0]):
            return transform
        return transform._replace(signs=np.where(self._find_case_majority_rows(), -1.0, 1.0))

    def _find_case_majority_rows(self) -> Array:
        """Return a mask of the rows whose block holds more cases than controls."""
        assert self.blocks is not None
        return np.asarray(np.bincount(self.blocks, (2 * self.values - 1) * (self.weights > 0))[self.blocks] > 0)

    def _fit_centered_terms(self, terms: Array, precision: float) -> tuple[Array, Array]:
        slopes = super()._fit_centered_terms(terms, precision)[0]
        class_scores = np.vstack([np.zeros_like(slopes), slopes]) @ terms
        return slopes, np.diff(fit_class_intercepts(class_scores, self.stratification_labels, self.weights))

    def sample_null_outcomes(self, n_outcomes: int, covariates: Array, permuter: BlockPermuter) -> list[Self]:
        """Sample from the covariate-only model, conditional on the number of cases."""
        log_risks = self._compute_log_risks(covariates)
        sources = permuter.sample_by_likelihood(n_outcomes, self.values, np.zeros(len(log_risks)), log_risks)
        return [self._permute_rows(rows) for rows in sources]


@dataclass(frozen=True)
class Multiclass(CategoricalOutcome):
    """One of three or more classes per row. A linear predictor has a column per class."""

    name = "multiclass"
    family = "multinomial"
    description = "more than two classes"

    @classmethod
    def apply_inverse_link(cls, linear_predictor: Array) -> Array:
        return cls.compute_probabilities(linear_predictor)

    def compute_scores(self, predictions: Array) -> dict[str, Score]:
        scores = super().compute_scores(predictions)
        return {"accuracy": scores["accuracy"], **scores} if self.blocks is None else scores

    def _fit_centered_terms(self, terms: Array, precision: float) -> tuple[Array, Array]:
        """Maximise the product of the binary likelihoods of all pairs of classes, in which the baselines drop out."""
        assert self.blocks is not None
        labels = self.stratification_labels
        n_classes = labels.max() + 1
        class_pairs = np.column_stack(np.triu_indices(n_classes, 1))
        pair_indices, rows = np.nonzero((class_pairs[:, :, None] == labels).any(axis=1))
        control_classes, case_classes = class_pairs[pair_indices].T
        blocks = combine_codes(pair_indices, self.blocks[rows])
        likelihood = self._build_block_likelihood(labels[rows] == case_classes, rows, blocks)
        contrasts = np.eye(n_classes)[:, case_classes] - np.eye(n_classes)[:, control_classes]
        class_terms = (contrasts[:, None] * terms[:, rows]).reshape(-1, len(rows))
        # The pairs together hold n_classes / 2 times the information of the multinomial likelihood.
        slopes = fit_joint_model(likelihood, class_terms, precision * n_classes / 2).reshape(n_classes, len(terms))
        return slopes, fit_class_intercepts(slopes @ terms, labels, self.weights)

    def get_response_matrix(self, covariates: Array) -> Array:
        return np.asarray(self.values == np.unique(self.values)[:, None], dtype=np.float64)

    def sample_null_outcomes(self, n_outcomes: int, covariates: Array, permuter: BlockPermuter) -> list[Self]:
        return [self._permute_rows(rows) for rows in permuter.sample_uniform(n_outcomes)]
