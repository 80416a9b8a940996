"""The sparse PLS path, which gives the model for every K at one eta, and the grid of such paths."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from hdselect.arrays import Array
from hdselect.core import inputs
from hdselect.errors import InputError
from hdselect.kernels.spls.direction import compute_sparse_direction
from hdselect.kernels.spls.krylov import MIN_CORRELATION_PER_COEF, MIN_RELATIVE_COVARIANCE
from hdselect.kernels.spls.simpls import Components, Simpls
from hdselect.kernels.spls.tall import fit_tall_paths
from hdselect.kernels.spls.wide import fit_wide_paths
from hdselect.methods.spls.data import SPLSData, StandardizedData
from hdselect.stats.residualization import compute_row_norms

DEFAULT_ETAS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
"""The sparsity values of Olson Hunt et al. (2014)."""
DEFAULT_WIDE_COMPONENTS = 10
"""Default largest K when n_features >= n_samples. A larger K gains nothing (docs/evidence/spls.md)."""
DEFAULT_CV_COMPONENTS = 30
"""Initial largest K of cross-validation when n_features < n_samples. A heuristic: the search extends it as needed."""

# Relative difference below which two errors are tied. A heuristic, chosen above the rounding error of the solvers.
_TIE_TOLERANCE = 1e-10


@dataclass(frozen=True)
class EntryRule:
    """The options that decide which predictors enter the active set at each step; see `SPLS`."""

    select: str = "pls2"
    kappa: float = 0.5
    start: str = "constant"

    def __post_init__(self) -> None:
        inputs.check_choice("select", self.select, ("pls2", "simpls"))
        inputs.check_choice("start", self.start, ("constant", "svd"))
        if not isinstance(self.kappa, Real) or not 0 < float(self.kappa) <= 0.5:
            raise InputError(f"kappa must be above 0 and at most 0.5; got {self.kappa!r}.")

    @property
    def is_marginal(self) -> bool:
        """Whether steps deflate the covariances; with one response, predictors then enter by marginal covariance."""
        return self.select == "simpls"


class Grid(NamedTuple):
    """The hyperparameter grid: the values of eta, and the values of K in ascending order."""

    etas: Array
    components: Array

    @property
    def n_steps(self) -> int:
        return int(self.components[-1])

    def find_best_cell(self, errors: Array, n_selected: Array | None = None) -> tuple[float, int]:
        """Return the (eta, K) that minimises `errors`, of shape (n_etas, n_components).

        Ties go to the smallest `n_selected` if it is given, then the smallest K, then the largest eta.
        """
        rows, columns = np.nonzero(errors <= errors.min() * (1 + _TIE_TOLERANCE))
        sort_keys = [-self.etas[rows], columns, *([] if n_selected is None else [n_selected[rows, columns]])]
        best_index = np.lexsort(sort_keys)[0]
        return float(self.etas[rows[best_index]]), int(self.components[columns[best_index]])

    def get_cell_index(self, eta: float, n_components: int) -> tuple[int, int]:
        """Return the row and column index of the cell (`eta`, `n_components`)."""
        return int(np.argmax(self.etas == eta)), int(np.argmax(self.components == n_components))

    def count_selected(self, entry_steps: Array) -> Array:
        """Return the number of predictors in each cell, from `entry_steps` of shape (n_etas, n_features)."""
        counts = np.array([np.bincount(steps, minlength=self.n_steps + 2) for steps in entry_steps])
        return counts.cumsum(axis=1)[:, self.components]


def check_etas(name: str, etas: Any) -> Array:
    """Return `etas` as a 1-D array, or raise `InputError` for the parameter `name` unless all lie in [0, 1)."""
    try:
        values = np.atleast_1d(np.array(etas, dtype=np.float64))
    except TypeError, ValueError:
        values = np.empty(0)
    if values.ndim != 1 or not len(values) or not ((values >= 0) & (values < 1)).all():
        raise InputError(f"{name} must be at least 0 and below 1; got {etas!r}.")
    return values


def check_components(name: str, count: Any, full_data: StandardizedData, n_train: int) -> int:
    """Return `count`, or raise `InputError` for the parameter `name` if `n_train` samples allow fewer components."""
    count = inputs.check_count(name, count)
    n_features = len(full_data.x.values)
    covariate_rank = len(full_data.residualizer.basis)
    covariate_text = f" and {covariate_rank} covariates" if covariate_rank else ""
    max_components = min(n_features, n_train - 1 - covariate_rank)
    if max_components < 1:
        raise InputError(f"{n_train} sample(s) to train on are too few for one component{covariate_text}.")
    if count > max_components:
        raise InputError(
            f"{name} requests {count} components, but at most {max_components} fit {n_features} feature(s)"
            f"{covariate_text} with {n_train} samples to train on."
        )
    return int(count)


def get_max_components(full_data: StandardizedData, n_train: int) -> int:
    """Return the largest K that can change the fit on `n_train` samples of `full_data`."""
    max_rank = min(n_train - 1 - len(full_data.residualizer.basis), full_data.degrees_of_freedom)
    return max(1, min(int(full_data.x.has_variance.sum()), max_rank))


def search_growing_grid[Scores](
    grid: Grid,
    max_components: int,
    score_grid: Callable[[Grid], Scores],
    find_best_cell: Callable[[Grid, Scores], tuple[float, int]],
) -> tuple[Grid, Scores]:
    """Return the final grid and its scores, doubling the largest K up to `max_components` while that K is best."""
    while True:
        scores = score_grid(grid)
        if grid.n_steps >= max_components or find_best_cell(grid, scores)[1] < grid.n_steps:
            return grid, scores
        grid = Grid(grid.etas, np.arange(1, min(2 * grid.n_steps, max_components) + 1))


def make_grid(
    full_data: StandardizedData,
    n_train: int,
    etas: Any,
    max_components: Any,
    components: Any,
    default_tall_components: int,
) -> Grid:
    """Build the grid from an estimator's parameters, validated against the smallest training size `n_train`.

    `default_tall_components` is the default largest K when there are fewer predictors than samples.
    """
    if components is not None:
        if max_components is not None:
            raise InputError(f"Set max_components or components, not both; got {max_components!r} and {components!r}.")
        component_counts = [
            check_components("components", k, full_data, n_train) for k in np.atleast_1d(components).tolist()
        ]
        if not component_counts:
            raise InputError(f"components must contain at least one value of K; got {components!r}.")
        return Grid(check_etas("etas", etas), np.unique(component_counts))
    if max_components is None:
        default_components = (
            default_tall_components
            if full_data.x.has_variance.sum() < full_data.n_train
            else min(default_tall_components, DEFAULT_WIDE_COMPONENTS)
        )
        max_components = min(default_components, get_max_components(full_data, n_train))
    largest_k = check_components("max_components", max_components, full_data, n_train)
    return Grid(check_etas("etas", etas), np.arange(1, largest_k + 1))


def standardize_all(data: SPLSData) -> StandardizedData:
    """Standardise on all samples. Raise `InputError` if no degree of freedom or no variance in X or y remains."""
    full_data = data.standardize()
    if full_data.degrees_of_freedom < 1:
        in_blocks = "" if data.blocks is None else f" in {full_data.n_baselines} strata or matched sets"
        raise InputError(f"{data.n_samples} samples{in_blocks} are too few for {len(data.covariates)} covariates.")
    if not full_data.y.has_variance.any():
        cause = "The covariates explain y exactly" if len(data.covariates) else "y is constant"
        raise InputError(f"{cause}, so nothing is left for the variables to explain.")
    if not full_data.x.has_variance.any():
        within_blocks = "" if data.blocks is None else " within each stratum or matched set"
        raise InputError(f"Every variable is constant{within_blocks}, or an exact combination of the covariates.")
    return full_data


class PathStep(NamedTuple):
    """The model for one K: the indices of the active predictors, and the PLS fit on them."""

    active: Array
    components: Components


def iter_sparse_path(
    x: Array, y: Array, eta: float, n_steps: int, rule: EntryRule, first_step_y: Array | None = None
) -> Iterator[PathStep]:
    """Yield the models for K = 1 to `n_steps`, from `x` (n_features, n_samples) and `y` (n_outputs, n_samples).

    `first_step_y`, of the shape of `y`, replaces `y` when the first step chooses its predictors.
    """
    marginal_covariances = x @ (y if first_step_y is None else first_step_y).T
    noise_level = MIN_RELATIVE_COVARIANCE * np.abs(marginal_covariances).max()
    min_covariance = noise_level
    variances = compute_row_norms(x) ** 2
    covariances = marginal_covariances
    is_active = np.zeros(len(x), dtype=bool)
    active = np.flatnonzero(is_active)
    simpls = Simpls(x[active], y, n_steps)
    for step in range(1, n_steps + 1):
        if len(active) < len(x) and np.abs(covariances).max() > min_covariance:
            is_active |= compute_sparse_direction(covariances, eta, rule.kappa, rule.start) != 0
            if is_active.sum() > len(active):
                active = np.flatnonzero(is_active)
                simpls = Simpls(x[active], y, n_steps)
        components = simpls.compute_components(step)
        yield PathStep(active, components)
        if step == n_steps or len(active) == len(x):
            continue
        if not rule.is_marginal:
            covariances = x @ (y - components.loadings.T @ components.scores).T
            min_covariance = max(
                noise_level, MIN_CORRELATION_PER_COEF * np.abs(components.coefs * variances[active]).max(initial=0)
            )
        else:
            covariances = marginal_covariances.copy()
            if len(y) == 1:  # The first weight vector is the covariances themselves.
                covariances[active] = 0
            else:
                weight_basis = np.linalg.qr(components.weights.T)[0]
                covariances[active] -= weight_basis @ (weight_basis.T @ marginal_covariances[active])


def supports_cross_products(data: SPLSData) -> bool:
    """Return whether the cross-product kernels apply: they take one response, and lose precision on unscaled X."""
    return len(data.y) == 1 and data.scale_x


def is_tall(data: StandardizedData) -> bool:
    """Return whether there are at most as many predictors as training samples."""
    return len(data.x.values) <= data.n_train


def to_correlations(cross_products: Array) -> tuple[Array, Array]:
    """Return the correlation matrices and column norms of stacked `cross_products`.

    A constant column has correlation 0 and norm 1.
    """
    norms = np.sqrt(np.einsum("...jj->...j", cross_products))
    norms[norms == 0] = 1
    inverse_norms = 1 / norms
    return cross_products * inverse_norms[..., None] * inverse_norms[..., None, :], norms


def fit_cross_product_grid(data: StandardizedData, etas: Array, n_steps: int, rule: EntryRule) -> tuple[Array, Array]:
    """Return entry steps (n_etas, n_features) and coefficients (n_etas, n_steps, n_features) from cross-products.

    The data must satisfy `supports_cross_products`.
    """
    if not is_tall(data):
        paths = fit_wide_paths(data.x.values, data.y.values[0, : data.n_train], etas, n_steps, rule.is_marginal)
        return paths.entry_steps, paths.compute_coefs(data.x.values)
    correlations, norms = to_correlations(data.cross_products)
    entry_steps, coefs = fit_tall_paths(correlations[None], etas, n_steps, rule.is_marginal)
    coefs *= norms[-1] / norms[:-1]
    return entry_steps[0], coefs[0]


def fit_grid(data: SPLSData, full_data: StandardizedData, grid: Grid) -> tuple[Array, Array]:
    """Return entry steps and coefficients as `fit_cross_product_grid` does, for one response and any scaling of X."""
    if supports_cross_products(data):
        return fit_cross_product_grid(full_data, grid.etas, grid.n_steps, EntryRule())
    x, y = full_data.compress_training_arrays()
    entry_steps = np.full((len(grid.etas), len(x)), grid.n_steps + 1)
    coefs = np.zeros((len(grid.etas), grid.n_steps, len(x)))
    for row, eta in enumerate(grid.etas):
        for column, (active, components) in enumerate(iter_sparse_path(x, y, eta, grid.n_steps, EntryRule())):
            entry_steps[row, active] -= 1
            coefs[row, column, active] = components.coefs[0]
    return entry_steps, coefs


def count_selected_per_cell(data: SPLSData, full_data: StandardizedData, grid: Grid, rule: EntryRule) -> Array:
    """Fit `grid` on all samples, and return the number of active predictors, of shape (n_etas, n_components)."""
    if supports_cross_products(data):
        return grid.count_selected(fit_cross_product_grid(full_data, grid.etas, grid.n_steps, rule)[0])
    x, y = full_data.compress_training_arrays()
    n_selected = [[len(step.active) for step in iter_sparse_path(x, y, eta, grid.n_steps, rule)] for eta in grid.etas]
    return np.array(n_selected)[:, grid.components - 1]
