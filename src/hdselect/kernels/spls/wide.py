"""Single-output sparse PLS paths for n_features > n_samples. No cross-product matrix exceeds n_samples squared.

A path uses the Gram form while it has at most n_samples active features, and the dual form afterwards: each is better
conditioned in its range. All paths advance together, so that one pass over X serves every eta.
"""

from typing import NamedTuple

import numpy as np

from hdselect.arrays import Array
from hdselect.kernels.jit import inner, kernel
from hdselect.kernels.spls.krylov import (
    MIN_CORRELATION_PER_COEF,
    MIN_RELATIVE_COVARIANCE,
    RESIDUAL,
    SOLUTION,
    add_components,
    add_entering_features,
    allocate_workspaces,
    reset_fit,
)
from hdselect.kernels.spls.products import add_outer_products, allocate_packing_buffer
from hdselect.kernels.vectors.arrays import LANES, add_rows, allocate_padded_zeros, dot, find_max_abs, scale_and_add


class WidePaths(NamedTuple):
    """Sparse PLS paths. The first axis of each array runs over the etas."""

    entry_steps: Array
    """The step at which each feature enters; n_steps + 1 if it never does."""
    entry_order: Array
    """Feature indices in order of entry."""
    active_sizes: Array
    """The size of the active set at each step."""
    solutions: Array
    """The solution at each step, in the Gram or the dual form."""
    fitted: Array
    """The fitted values at each step, for training and held-out rows."""

    def compute_coefs(self, x: Array) -> Array:
        """Return the coefficients, of shape (n_etas, n_steps, n_features)."""
        n_etas, n_steps, n_train = self.solutions.shape
        coefs: Array = (self.solutions.reshape(-1, n_train) @ x[:, :n_train].T).reshape(n_etas, n_steps, -1)
        coefs *= self.entry_steps[:, None] <= np.arange(1, n_steps + 1)[:, None]
        for path, step in np.argwhere(self.active_sizes <= n_train):
            size = self.active_sizes[path, step]
            coefs[path, step, self.entry_order[path, :size]] = self.solutions[path, step, :size]
        return coefs

    def compute_final_coefs(self, x: Array) -> tuple[Array, Array]:
        """Return the active features and their coefficients at the last step of the first path, reading only those."""
        size = self.active_sizes[0, -1]
        solution = self.solutions[0, -1]
        active = self.entry_order[0, :size]
        return active, solution[:size] if size <= len(solution) else x[active, : len(solution)] @ solution


def fit_wide_paths(
    x: Array, y: Array, etas: Array, n_steps: int, is_marginal: bool, first_step_y: Array | None = None
) -> WidePaths:
    """Fit one path per eta. `is_marginal` selects the mode "simpls".

    `x` has shape (n_features, n_rows) and unit variance; rows beyond len(y) are held out. `first_step_y` replaces `y`
    in the feature selection of the first step.
    """
    n_features, n_rows = x.shape
    n_train = len(y)
    n_etas = len(etas)
    paths = WidePaths(
        entry_steps=np.full((n_etas, n_features), n_steps + 1, dtype=np.int64),
        entry_order=np.zeros((n_etas, n_features), dtype=np.int64),
        active_sizes=np.zeros((n_etas, n_steps), dtype=np.int64),
        solutions=np.zeros((n_etas, n_steps, n_train)),
        fitted=np.zeros((n_etas, n_steps, n_rows)),
    )
    residuals = np.zeros((n_etas, n_rows))
    residuals[:, :n_train] = y if first_step_y is None else first_step_y
    packing_buffer = allocate_packing_buffer(n_rows)
    width = packing_buffer.shape[1]
    products = allocate_padded_zeros(n_etas, width + 1, width)
    workspace = allocate_workspaces(n_etas, n_steps, n_rows)
    # `add_entering_features` reads whole vectors.
    scratch = (
        packing_buffer,
        allocate_padded_zeros(n_etas * n_features + LANES)[: n_etas * n_features].reshape(n_etas, n_features),
    )
    state = np.zeros(n_etas, dtype=np.int64), np.zeros(n_etas)
    _fit_paths(x, np.array(y), etas, is_marginal, *paths, residuals, products, workspace, *scratch, *state)
    return paths


@kernel
def _fit_paths(
    x: Array,
    y: Array,
    etas: Array,
    is_marginal: bool,
    entry_steps: Array,
    entry_order: Array,
    active_sizes: Array,
    solutions: Array,
    fitted: Array,
    residuals: Array,
    products: Array,
    workspace: Array,
    packing_buffer: Array,
    covariances: Array,
    n_fitted: Array,
    stop_thresholds: Array,
) -> None:
    """Fill the arrays of `WidePaths` for `fit_wide_paths`."""
    n_features, n_rows = x.shape
    n_train = len(y)
    initial_noise = 0.0
    for step in range(active_sizes.shape[1]):
        if step == 0 or not is_marginal:
            np.dot(residuals, x.T, covariances)
        if step == 0:
            initial_noise = MIN_RELATIVE_COVARIANCE * find_max_abs(covariances[0], n_features)
        for path in range(len(etas)):
            matrix = products[path]
            feature_indices = entry_order[path]
            path_workspace = workspace[path]
            previous_size = active_sizes[path, step - 1] if step else 0
            noise_threshold = max(
                initial_noise,
                MIN_CORRELATION_PER_COEF
                * (n_train - 1)
                * find_max_abs(path_workspace[SOLUTION], previous_size if previous_size <= n_train else 0),
            )
            size = add_entering_features(
                covariances[path],
                etas[path],
                noise_threshold,
                step + 1,
                entry_steps[path],
                feature_indices,
                previous_size,
            )
            active_sizes[path, step] = size
            for index in range(previous_size, size):
                covariances[path, feature_indices[index]] = 0.0  # The only update that the marginal mode needs.
            is_dual = size > n_train
            if not is_dual:
                _extend_gram(matrix, x, y, feature_indices, previous_size, size)
            else:
                if previous_size <= n_train:
                    previous_size = 0
                    for row in range(n_rows):
                        scale_and_add(matrix[row], 0.0, matrix[row], 0.0, n_rows)
                if size > previous_size:
                    add_outer_products(matrix, x, feature_indices[previous_size:size], packing_buffer)
            matrix_size = min(size, n_train)
            if size > previous_size:
                n_fitted[path] = 0
                stop_thresholds[path] = reset_fit(path_workspace, y if is_dual else matrix[-1], matrix_size)
            matrix_scale = (n_train - 1.0) * (size if is_dual else 1)
            n_fitted[path] = add_components(
                matrix,
                matrix_size,
                is_dual,
                path_workspace,
                n_fitted[path],
                min(step + 1, size),
                stop_thresholds[path],
                matrix_scale,
            )
            _store_step(
                x,
                y,
                matrix,
                feature_indices,
                size,
                path_workspace,
                solutions[path, step],
                fitted[path, step],
                residuals[path],
            )


@inner
def _extend_gram(gram: Array, x: Array, y: Array, feature_indices: Array, previous_size: int, size: int) -> None:
    """Add the entering features to X_A'X_A, whose last row holds X_A'y."""
    for new_index in range(previous_size, size):
        column = x[feature_indices[new_index]]
        gram[-1, new_index] = dot(column, y, len(y))
        for other_index in range(new_index + 1):
            gram[new_index, other_index] = gram[other_index, new_index] = dot(
                column, x[feature_indices[other_index]], len(y)
            )


@inner
def _store_step(
    x: Array,
    y: Array,
    matrix: Array,
    feature_indices: Array,
    size: int,
    workspace: Array,
    solution: Array,
    fitted: Array,
    residual: Array,
) -> None:
    """Write the `solution`, `fitted` values and `residual` of one step from `workspace`."""
    n_train = len(y)
    scale_and_add(solution, 1.0, workspace[SOLUTION], 1.0, min(size, n_train))
    if size > n_train:
        add_rows(fitted, solution, matrix, n_train, len(fitted))
    else:
        for index in range(size):
            scale_and_add(fitted, 1.0, x[feature_indices[index]], solution[index], len(fitted))
    for i in range(n_train):
        # The dual form's residual stays accurate near zero, where y - fitted suffers cancellation.
        residual[i] = workspace[RESIDUAL, i] if size > n_train else y[i] - fitted[i]
