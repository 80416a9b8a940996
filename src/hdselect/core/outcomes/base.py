"""The interface of all outcome types."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.stats.baselines import BlockTransform, center_within_blocks
from hdselect.stats.likelihoods import Likelihood
from hdselect.stats.newton import fit_joint_model
from hdselect.stats.permutations import BlockPermuter
from hdselect.stats.residualization import Residualizer
from hdselect.stats.scores import Score

# Log risks are clipped to this magnitude, so that sums and products of their exponentials stay finite in float64.
MAX_LOG_RISK = 100.0
WEAK_PRIOR_VARIANCE = 25.0  # Of a log ratio per standard deviation. A heuristic; keeps separated fits finite.


@dataclass(frozen=True)
class Outcome(ABC):
    """An outcome's values and the weights of its rows, both float64 of length n.

    Covariates are passed as a dense (n, c) array, where c may be 0.
    """

    values: Array
    weights: Array
    blocks: Array | None = field(default=None, kw_only=True)
    """`StudyDesign.blocks`: each has its own baseline in the likelihood, the residuals and the scores."""

    name: ClassVar[str]
    """The name of the outcome type in run.json and in messages."""
    family: ClassVar[str]
    """glmnet's name for the likelihood, which the solver and saved models use."""
    description: ClassVar[str]
    effect_quantity: ClassVar[str] = "outcome"
    """The quantity that a positive coefficient increases."""
    ratio_name: ClassVar[str] = ""
    """The name of an exponentiated coefficient; empty if it has no interpretation."""
    prediction_name: ClassVar[str] = "prediction"

    has_classes: ClassVar[bool] = False
    is_stratified: ClassVar[bool] = True
    has_intercept: ClassVar[bool] = True
    is_least_squares: ClassVar[bool] = False
    latent_variance: ClassVar[float]
    """The fixed noise variance of the latent outcome behind a class or a survival time; infinite if there is none.

    Coefficients are standardised by the latent outcome's standard deviation, as by y's in a linear model. Otherwise a
    strong signal inflates those of unrelated variables too, far beyond anything that a null outcome gives.
    """
    has_shared_null_rows: ClassVar[bool] = False
    """Whether null outcomes keep the stratification labels and weights, so that they can share one row sample."""

    @property
    def stratification_labels(self) -> Array:
        """An integer label from 0 per row, whose proportions every bootstrap replicate and fold preserves."""
        return self.values.astype(np.int64)

    @property
    def normalized_weights(self) -> Array:
        """`weights` divided by their mean."""
        return np.asarray(self.weights / self.weights.mean())

    @classmethod
    def apply_inverse_link(cls, linear_predictor: Array) -> Array:
        """Convert `linear_predictor` to a mean or a probability; a risk score is returned unchanged."""
        return linear_predictor

    @classmethod
    def to_comparable_scale(cls, linear_predictor: Array, train_predictions: Array) -> Array:
        """Convert one fold's `linear_predictor` to a scale that is comparable between folds."""
        return cls.apply_inverse_link(linear_predictor)

    def get_limiting_count(self) -> tuple[int, str]:
        """Return the count that limits statistical power (samples, smallest class or events), and a noun for it."""
        return int(np.count_nonzero(self.weights)), "samples"

    def to_y(self) -> Any:
        """Return the outcome in the form of the argument `y` of `fit`."""
        return self.values

    @abstractmethod
    def check_informative(self) -> None:
        """Raise `InputError` if no model can be fitted to the outcome."""

    @abstractmethod
    def compute_scores(self, predictions: Array) -> dict[str, Score]:
        """Return scores by key, the primary one first, for `predictions` on the scale of `to_comparable_scale`.

        With `blocks`, `predictions` are a linear predictor, and no score depends on a constant per block in it.
        """

    @abstractmethod
    def compute_normalized_score(self, predictions: Array) -> Score:
        """Return the skill score by which models are compared, which is 0 at chance and 1 at best."""

    @abstractmethod
    def fit_block_offsets(self, linear_predictor: Array) -> Array:
        """Return for each of `blocks` what must be added to `linear_predictor` to give the block its own baseline."""

    @abstractmethod
    def score(self, linear_predictor: Array) -> float:
        """Return R squared, accuracy or the concordance index of `linear_predictor`."""

    @abstractmethod
    def sample_null_outcomes(self, n_outcomes: int, covariates: Array, permuter: BlockPermuter) -> list[Self]:
        """Return `n_outcomes` outcomes that depend on `covariates` as this one does, and on nothing else.

        All weights must be positive.
        """

    @abstractmethod
    def build_likelihood(self, case_class: int, use_efron: bool) -> Likelihood | None:
        """Return the likelihood for batched Newton fits, or None if least squares gives the estimates directly.

        Classes contrast `case_class` with the rest, and `use_efron` selects the method for tied survival times. All
        weights must be positive.
        """

    def take(self, rows: Array) -> Self:
        """Return the outcome restricted to the row indices `rows`."""
        blocks = None if self.blocks is None else pd.factorize(self.blocks[rows])[0]
        return replace(self, values=self.values[rows], weights=self.weights[rows], blocks=blocks)

    def encode_values(self) -> Array:
        """Return one number per row, equal for two rows only if their outcomes are equal."""
        return self.values

    def to_solver_outcome(self) -> Outcome:
        """Return the outcome that the elastic-net solver fits to the columns of `create_block_transform`."""
        return self

    def create_block_transform(self) -> BlockTransform | None:
        """Return the transformation of X that goes with `to_solver_outcome`, or None if there are no blocks."""
        return None if self.blocks is None else BlockTransform(self.blocks, self.weights, np.ones(len(self.weights)))

    def get_solver_order(self) -> Array:
        """Return the indices of the rows with a non-zero weight, in the order that the solver requires."""
        rows = np.flatnonzero(self.weights)
        return rows if self.blocks is None else rows[np.argsort(self.blocks[rows], kind="stable")]

    def get_tie_indicators(self) -> Array:
        """Return 1 where a survival time equals the previous one and 0 elsewhere, for rows in the solver's order."""
        return np.zeros(len(self.values))

    def standardize_values(self) -> tuple[Array, float, float]:
        """Return the values as the solver takes them, and the centre and scale that were removed."""
        return self.values, 0.0, 1.0

    def residualize_values(self, covariates: Array) -> Self:
        """Regress out `covariates` if that preserves the penalised coefficients; otherwise return `self`."""
        return self

    def winsorize_values(self) -> Self:
        """Return the outcome with its gross outliers winsorised, or `self` if it has none."""
        return self

    def get_numeric_response(self, covariates: Array) -> Array:
        """Return one number per row, on which least squares with `covariates` can test a feature."""
        return self.values

    def get_response_matrix(self, covariates: Array) -> Array:
        """Return the numeric response with one row per output or class, of shape (n_outputs, n_rows)."""
        return np.atleast_2d(self.get_numeric_response(covariates).T)

    def get_test_response(self, covariates: Array) -> Array:
        """Return the response of association tests: `get_response_matrix` with any extreme residuals clipped."""
        return self.get_response_matrix(covariates)

    def compute_clipping_weights(self, covariates: Array) -> Array:
        """Return weights of at most 1, of shape (n_outputs, n_rows), that limit extreme residuals on `covariates`."""
        return np.ones((1, len(self.weights)))

    def find_supported_columns(self, columns: Array, winsorized: Array, n_tested: int) -> Array:
        """Return a mask of the `columns` (n_columns, n_rows) that predict the outcome better than when `winsorized`.

        Only extreme values of a continuous outcome can support an outlier. `n_tested` is the Bonferroni factor.
        """
        return np.zeros(len(columns), dtype=bool)

    def compute_log_relabelings(self) -> float:
        """Return the logarithm of the number of renamings of classes that no association test can distinguish."""
        return 0.0

    def compute_precision_weights(self) -> Array:
        """Return the part of each row's weight that can describe its noise."""
        return self.weights

    def estimate_noise_scales(self, residuals: Array) -> Array:
        """Return each row's relative noise standard deviation, as a function of its weight fitted to `residuals`."""
        return np.ones(len(self.weights))

    def compute_class_weights(self) -> Array:
        """Return for each row the mean weight of its stratification label, which is permuted with the outcome."""
        labels = self.stratification_labels
        return np.asarray((np.bincount(labels, self.weights) / np.maximum(np.bincount(labels), 1))[labels])

    def get_scoring_weights(self, is_test: Array) -> Array:
        """Return the weights of `scored_deviance` in `compute_fold_loss`, for the fold with the row mask `is_test`."""
        return np.asarray(self.weights * is_test)

    def compute_fold_loss(
        self, is_test: Array, scored_deviance: Array, training_deviance: Array
    ) -> tuple[Array, float]:
        """Return the total loss and the weight of the fold with the row mask `is_test`."""
        return scored_deviance, float(self.weights @ is_test)

    def fit_unpenalized(self, covariates: Array, offset: Array | None = None) -> tuple[Array, float]:
        """Return the coefficients of `covariates` and the intercept, with `offset` as a fixed linear predictor.

        With `blocks`, the coefficients are effects within blocks, and the intercept is `fit_average_baseline`'s.
        """
        transform = self.create_block_transform()
        if transform is None:
            return self._solve_unpenalized(covariates, offset)
        offset = np.zeros(len(covariates)) if offset is None else offset
        columns = transform.apply(np.column_stack([covariates, offset]))
        coefs = self.to_solver_outcome()._solve_unpenalized(columns[:, :-1], columns[:, -1])[0]
        return coefs, self.fit_average_baseline(covariates @ coefs + offset)

    def fit_average_baseline(self, linear_predictor: Array) -> float:
        """Return the intercept that completes `linear_predictor` for a new sample of an unknown one of the `blocks`."""
        assert self.blocks is not None
        if not self.has_intercept:
            return 0.0
        centered = center_within_blocks(linear_predictor, self.blocks, self.weights)
        intercept = replace(self, blocks=None)._solve_unpenalized(np.empty((len(centered), 0)), centered)[1]
        return intercept - float(np.average(linear_predictor, weights=self.weights))

    def _solve_unpenalized(self, covariates: Array, offset: Array | None) -> tuple[Array, float]:
        """Return `fit_unpenalized` for a solver outcome and transformed columns; the intercept only without blocks."""
        from hdselect.kernels.enet.path import PathSolver, standardize_matrix  # Saved models predict without Numba.

        rows = self.get_solver_order()
        columns = np.arange(covariates.shape[1])
        ordered = self.take(rows)

        standardized = standardize_matrix(covariates, rows, columns, ordered.weights)
        solver = PathSolver(
            standardized,
            self.family,
            ordered.values,
            ordered.weights,
            np.zeros(len(columns)),
            tolerance=1e-8,
            is_tied=ordered.get_tie_indicators(),
            blocks=ordered.blocks,
            offset=0.0 if offset is None else offset[rows],
        )
        fitted = solver.solve_penalties(np.zeros(1), np.zeros(1))
        coefs = fitted.coefs.toarray()[0] / standardized.scales
        return coefs, float(fitted.intercepts[0] - coefs @ standardized.centers) if self.has_intercept else 0.0

    def fit_low_dimensional(self, columns: Array) -> tuple[Array, Array]:
        """Return nearly unpenalised coefficients of `columns`, of shape (n_outputs, n_columns), and the intercepts.

        A model without an intercept gets the one that centres its linear predictor. With `blocks`, the coefficients are
        effects within blocks, and the intercepts are those of an average block.
        """
        if self.blocks is not None:
            return self.fit_within_blocks(columns, 1 / WEAK_PRIOR_VARIANCE)
        coefs, intercept = self.fit_unpenalized(columns, np.zeros(len(columns)))
        offset = 0 if self.has_intercept else columns.mean(axis=0) @ coefs
        return coefs[None], np.array([intercept - offset])

    def fit_within_blocks(self, columns: Array, precision: float) -> tuple[Array, Array]:
        """Return `fit_low_dimensional` for an outcome with `blocks`.

        A log ratio per within-block standard deviation has a normal prior of this `precision`. Least squares has none.
        """
        rows = np.flatnonzero(self.weights)
        outcome = self.take(rows)
        residualizer = Residualizer(np.empty((0, len(rows))), len(rows), outcome.weights, outcome.blocks)
        centered = residualizer.residualize_columns(columns[rows].T, scale=True)
        terms = centered.values / np.sqrt(outcome.normalized_weights)
        slopes, intercepts = outcome._fit_centered_terms(terms, precision)
        coefs = slopes / centered.scales
        return coefs, intercepts - coefs @ centered.means

    def _fit_centered_terms(self, terms: Array, precision: float) -> tuple[Array, Array]:
        """Return slopes (n_outputs, n_terms) and intercepts for `terms` (n_terms, n_rows), centred within blocks."""
        likelihood = self.build_likelihood(case_class=1, use_efron=False)
        if likelihood is not None:
            return fit_joint_model(likelihood, terms, precision)[None], np.zeros(1)
        residualizer = Residualizer(terms, len(self.weights), self.weights, self.blocks)
        fit = residualizer.residualize_columns(np.atleast_2d(self.values.T), scale=False)
        return fit.slopes, fit.means

    def _predict_from_covariates(self, covariates: Array) -> Array:
        """Return the centred linear predictor of the covariate-only model."""
        if not covariates.shape[1]:
            return np.zeros(len(self.values))
        return np.asarray((covariates - covariates.mean(axis=0)) @ self.fit_unpenalized(covariates)[0])

    def _compute_log_risks(self, covariates: Array) -> Array:
        """Return `_predict_from_covariates` clipped to `MAX_LOG_RISK`: a separating covariate has no finite effect."""
        return np.clip(self._predict_from_covariates(covariates), -MAX_LOG_RISK, MAX_LOG_RISK)

    def _permute_rows(self, sources: Array) -> Self:
        """Return the outcome in which row i has that of row `sources[i]`. Only the class weight moves with it."""
        class_weights = self.compute_class_weights()
        return replace(self.take(sources), weights=self.weights / class_weights * class_weights[sources])
