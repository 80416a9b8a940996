"""Continuous outcomes, with one or several outputs."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hdselect.arrays import Array
from hdselect.core.outcomes.base import Outcome
from hdselect.errors import InputError
from hdselect.stats import outliers
from hdselect.stats.baselines import center_within_blocks, compute_block_means
from hdselect.stats.permutations import BlockPermuter
from hdselect.stats.residualization import Residualizer
from hdselect.stats.scores import Score, average_estimates, compute_r_squared, compute_weighted_mean


@dataclass(frozen=True)
class Continuous(Outcome):
    """A number per row."""

    name = "continuous"
    family = "gaussian"
    description = "a continuous outcome"
    is_stratified = False
    latent_variance = np.inf
    is_least_squares = True
    has_shared_null_rows = True

    @property
    def stratification_labels(self) -> Array:
        return np.zeros(len(self.values), dtype=np.int64)

    def score(self, linear_predictor: Array) -> float:
        from sklearn.metrics import r2_score

        return float(r2_score(self.values, linear_predictor, sample_weight=self.weights))

    def compute_scores(self, predictions: Array) -> dict[str, Score]:
        values = self.values
        baseline = "the mean"
        if self.blocks is not None:
            values = center_within_blocks(values, self.blocks, self.weights)
            predictions = center_within_blocks(predictions, self.blocks, self.weights)
            baseline = "each stratum's mean"
        # With several outcomes, each score is the mean over the outcomes.
        pairs = list(zip(np.atleast_2d(values.T), np.atleast_2d(predictions.T), strict=True))
        r_squared_estimates = [
            compute_r_squared(observed, predicted, self.weights, self.blocks) for observed, predicted in pairs
        ]
        mse_estimates = [
            compute_weighted_mean((observed - predicted) ** 2, self.weights) for observed, predicted in pairs
        ]
        rmse_estimates = [(mean**0.5, influence / (2 * mean**0.5 or 1)) for mean, influence in mse_estimates]
        return {
            "r_squared": Score(
                "R²",
                f"0 is no better than {baseline}, 1 is perfect",
                *average_estimates(r_squared_estimates),
                "at_most_one",
            ),
            "rmse": Score(
                "root mean squared error", "in the outcome's units", *average_estimates(rmse_estimates), "positive"
            ),
        }

    def compute_normalized_score(self, predictions: Array) -> Score:
        return self.compute_scores(predictions)["r_squared"]

    def fit_block_offsets(self, linear_predictor: Array) -> Array:
        assert self.blocks is not None
        return compute_block_means(self.values - linear_predictor, self.blocks, self.weights)

    def check_informative(self) -> None:
        values = self.values[self.weights > 0]
        if np.abs(values).max() > np.sqrt(np.finfo(np.float64).max / len(values)):
            raise InputError("Some values of y are too large to square (beyond 1e150); rescale them.")
        if not np.ptp(values, axis=0).any():
            raise InputError("y is constant, so no variable can explain it.")

    def build_likelihood(self, case_class: int, use_efron: bool) -> None:
        return None

    def standardize_values(self) -> tuple[Array, float, float]:
        center = float(np.average(self.values, weights=self.weights))
        scale = float(np.sqrt(np.average((self.values - center) ** 2, weights=self.weights))) or 1.0
        return (self.values - center) / scale, center, scale

    def to_solver_outcome(self) -> Self:
        if self.blocks is None:
            return self
        return replace(self, values=center_within_blocks(self.values, self.blocks, self.weights))

    def _solve_unpenalized(self, covariates: Array, offset: Array | None) -> tuple[Array, float]:
        target = self.values if offset is None else self.values - offset
        center = np.average(target, weights=self.weights)
        if not covariates.shape[1]:
            return np.zeros(0), float(center)
        from hdselect.kernels.enet.path import standardize_matrix  # Saved models predict without Numba.

        rows = self.get_solver_order()
        sqrt_weights = np.sqrt(self.weights)

        standardized = standardize_matrix(covariates, rows, np.arange(covariates.shape[1]), self.weights[rows])
        z = standardized.values * sqrt_weights[rows]
        coefs = np.linalg.lstsq(z.T, ((target - center) * sqrt_weights)[rows], rcond=1e-9)[0] / standardized.scales
        return coefs, float(center - coefs @ standardized.centers)

    def residualize_values(self, covariates: Array) -> Self:
        residuals = self.values - self._predict_from_covariates(covariates)
        if self.blocks is None:
            residuals -= np.average(residuals, weights=self.weights)
        else:
            residuals = center_within_blocks(residuals, self.blocks, self.weights)
        if np.ptp(residuals[self.weights > 0]) <= 1e-10 * np.ptp(self.values[self.weights > 0]):
            raise InputError("The covariates explain y exactly, so nothing is left for other variables to explain.")
        return replace(self, values=residuals)

    def sample_null_outcomes(self, n_outcomes: int, covariates: Array, permuter: BlockPermuter) -> list[Self]:
        """Permute the covariate-only model's residuals (Freedman-Lane), rescaled to the noise of each row."""
        residuals = self.residualize_values(covariates).values
        noise_scales = self.estimate_noise_scales(residuals)
        fitted = self.values - residuals
        scaled = residuals / noise_scales
        return [
            replace(self, values=fitted + noise_scales * scaled[rows]) for rows in permuter.sample_uniform(n_outcomes)
        ]

    def estimate_noise_scales(self, residuals: Array) -> Array:
        """Return the power of the weights that best fits the scale of `residuals`.

        Precision weights imply the power -1/2 and sampling weights 0. Assuming either one gives false positives under
        the other.
        """
        log_weights = np.log(self.weights) - np.log(self.weights).mean()
        # All rows have a geometric mean of 1, so the smallest sum of squares has the largest likelihood.
        scale_grid = np.exp(np.linspace(-1, 0.5, 31)[:, None] * log_weights)
        return np.asarray(scale_grid[np.argmin(((residuals / scale_grid) ** 2).sum(axis=1))])

    def get_test_response(self, covariates: Array) -> Array:
        """Return the values with gross outliers down-weighted, and residuals clipped at about three robust SD."""
        residualizer = Residualizer(covariates.T, len(covariates), blocks=self.blocks)
        winsorized = self.winsorize_values().get_response_matrix(covariates)
        response = outliers.downweight_outliers(self.get_response_matrix(covariates), winsorized)
        return outliers.clip_residuals(response, residualizer.compute_residuals)

    def compute_clipping_weights(self, covariates: Array) -> Array:
        residualizer = Residualizer(covariates.T, len(covariates), blocks=self.blocks)
        return outliers.compute_clipping_weights(self.get_response_matrix(covariates), residualizer.compute_residuals)

    def find_supported_columns(self, columns: Array, winsorized: Array, n_tested: int) -> Array:
        return outliers.find_supported_columns(columns, winsorized, np.atleast_2d(self.values.T), n_tested)

    def winsorize_values(self) -> Self:
        columns = np.atleast_2d(self.values[self.weights > 0].T)
        is_outlier = outliers.detect_gross_outliers(columns)
        if not is_outlier.any():
            return self
        return replace(self, values=self.values.clip(*outliers.compute_inlier_range(columns, is_outlier)))


@dataclass(frozen=True)
class MultiOutput(Continuous):
    """Several continuous outcomes: `values` has shape (n_samples, n_outputs)."""

    name = "several"
    description = "several outcomes at once"

    def encode_values(self) -> Array:
        return np.unique(self.values, axis=0, return_inverse=True)[1].ravel()

    def fit_low_dimensional(self, columns: Array) -> tuple[Array, Array]:
        outputs = [Continuous(values, self.weights, blocks=self.blocks) for values in self.values.T]
        fits = [output.fit_low_dimensional(columns) for output in outputs]
        return np.vstack([coefs for coefs, _ in fits]), np.concatenate([intercepts for _, intercepts in fits])
