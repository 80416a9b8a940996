"""Centre, residualise and scale the inputs of sparse PLS, and map coefficients back to the original units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hdselect.arrays import Array
from hdselect.core.fit_data import FitData
from hdselect.stats.baselines import center_within_blocks
from hdselect.stats.residualization import ResidualizedColumns, Residualizer


@dataclass(frozen=True)
class StandardizedData:
    """Centred, residualised and optionally scaled predictors and responses. Test samples follow training samples."""

    x: ResidualizedColumns
    y: ResidualizedColumns
    residualizer: Residualizer
    n_baselines: int = 1
    """The number of blocks among the training samples."""

    @property
    def n_train(self) -> int:
        return self.residualizer.n_train

    @property
    def degrees_of_freedom(self) -> int:
        return self.residualizer.degrees_of_freedom - (self.n_baselines - 1)

    def get_training_arrays(self) -> tuple[Array, Array]:
        """Return the predictors (n_features, n_train) and the responses (n_outputs, n_train)."""
        return self.x.values[:, : self.n_train], self.y.values[:, : self.n_train]

    @cached_property
    def cross_products(self) -> Array:
        """The training cross-product matrix of the predictors and the responses, which come last."""
        x, y = self.get_training_arrays()
        covariances = x @ y.T
        return np.block([[x @ x.T, covariances], [covariances.T, y @ y.T]])

    def compress_training_arrays(self) -> tuple[Array, Array]:
        """Return the training arrays, reduced by a QR decomposition if that at least halves the number of samples.

        The reduction preserves all cross-products, so only the PLS scores change.
        """
        x, y = self.get_training_arrays()
        if self.n_train < 2 * (len(x) + len(y)):
            return x, y
        triangular_factor = np.array(np.linalg.qr(np.vstack([x, y]).T, mode="r")).T.copy()
        return triangular_factor[: len(x)], triangular_factor[len(x) :]

    def residualize_test_responses(self, data: SPLSData, test_indices: Array) -> Array:
        """Return the responses at `test_indices` minus the training baseline and covariate fit, in the units of y."""
        if data.blocks is not None:
            return np.asarray(self.y.values[:, self.n_train :] * self.y.scales[:, None])
        covariates = data.covariates[:, test_indices] - self.residualizer.means[:, None]
        return np.asarray(data.y[:, test_indices] - self.y.means[:, None] - self.y.slopes @ covariates)

    def to_original_units(self, coefs: Array) -> tuple[Array, Array, Array]:
        """Convert standardised `coefs` (n_outputs, n_features) to (slopes, covariate slopes, intercepts)."""
        slopes = coefs * self.y.scales[:, None] / self.x.scales
        covariate_slopes = self.y.slopes - slopes @ self.x.slopes
        return (
            slopes,
            covariate_slopes,
            self.y.means - slopes @ self.x.means - covariate_slopes @ self.residualizer.means,
        )


@dataclass(frozen=True)
class SPLSData:
    """Raw predictors, responses and covariates, each of shape (n_columns, n_samples), with the scaling options.

    Each of the `blocks`, one code per sample, has its own baseline.
    """

    x: Array
    y: Array
    covariates: Array
    scale_x: bool = True
    scale_y: bool = False
    blocks: Array | None = None

    @classmethod
    def from_fit_data(
        cls, fit_data: FitData, responses: Array, scale_x: bool = True, scale_y: bool = False
    ) -> SPLSData:
        """Take the candidate features and covariates from `fit_data`; `responses` is (n_outputs, n_samples)."""
        x = fit_data.get_columns(fit_data.candidate_indices).T if len(fit_data.covariate_indices) else fit_data.X.T
        x = np.ascontiguousarray(x, dtype=np.float64)
        covariates = fit_data.get_columns(fit_data.covariate_indices).T
        return cls(x, responses, covariates, bool(scale_x), bool(scale_y), fit_data.design.blocks)

    @property
    def n_samples(self) -> int:
        return int(self.x.shape[1])

    def standardize(self, train_indices: Array | None = None, test_indices: Array | None = None) -> StandardizedData:
        """Fit the standardisation on `train_indices` (default: all), and apply it to those and `test_indices`."""
        x = self.x
        y = self.y
        covariates = self.covariates
        blocks = self.blocks
        n_train = self.n_samples if train_indices is None else len(train_indices)
        if train_indices is not None:
            sample_indices = train_indices if test_indices is None else np.concatenate([train_indices, test_indices])
            x = x.take(sample_indices, axis=1)
            y = y[:, sample_indices]
            covariates = covariates[:, sample_indices]
            blocks = None if blocks is None else np.unique(blocks[sample_indices], return_inverse=True)[1]
        if blocks is not None:
            x, y, covariates = (_equalize_block_means(columns, blocks, n_train) for columns in (x, y, covariates))
        residualizer = Residualizer(covariates, n_train)
        return StandardizedData(
            residualizer.residualize_columns(x, self.scale_x),
            residualizer.residualize_columns(y, self.scale_y),
            residualizer,
            1 if blocks is None else len(np.unique(blocks[:n_train])),
        )


def _equalize_block_means(columns: Array, blocks: Array, n_train: int) -> Array:
    """Shift each block of `columns` (n_columns, n_samples) to the mean of the first `n_train` samples.

    A block's level comes from its training samples, if it has any: one that included test samples would leak them.
    """
    centered = center_within_blocks(columns.T, blocks, np.arange(len(blocks)) < n_train).T
    return np.asarray(centered + columns[:, :n_train].mean(axis=1, keepdims=True))
