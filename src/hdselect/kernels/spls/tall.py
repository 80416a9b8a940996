"""Single-output sparse PLS paths in the Gram form, for n_features <= n_samples."""

import numpy as np

from hdselect.arrays import Array
from hdselect.kernels.jit import inner, kernel
from hdselect.kernels.spls.krylov import (
    MIN_CORRELATION_PER_COEF,
    MIN_RELATIVE_COVARIANCE,
    SOLUTION,
    add_components,
    add_entering_features,
    allocate_workspaces,
    reset_fit,
)
from hdselect.kernels.vectors.arrays import add_rows, allocate_padded_zeros, find_max_abs, scale_and_add


def fit_tall_paths(correlations: Array, etas: Array, n_steps: int, is_marginal: bool) -> tuple[Array, Array]:
    """Fit one path per problem and eta. `is_marginal` selects the mode "simpls".

    `correlations` has shape (n_problems, n_features + 1, n_features + 1), with the response last and zeros for constant
    features. Returns the entry steps (n_problems, n_etas, n_features), n_steps + 1 for a feature that never enters, and
    the coefficients (n_problems, n_etas, n_steps, n_features).
    """
    n_features = correlations.shape[1] - 1
    entry_steps = np.full((len(correlations), len(etas), n_features), n_steps + 1, dtype=np.int64)
    coefs = np.zeros((len(correlations), len(etas), n_steps, n_features))
    matrix_buffers = allocate_padded_zeros(2, n_features + 1, n_features)
    workspace = allocate_workspaces(1, n_steps, n_features)[0]
    _fit_paths(
        np.ascontiguousarray(correlations),
        etas,
        is_marginal,
        entry_steps,
        coefs,
        matrix_buffers,
        workspace,
        np.zeros(n_features, np.int64),
    )
    return entry_steps, coefs


@kernel
def _fit_paths(
    correlations: Array,
    etas: Array,
    is_marginal: bool,
    entry_steps: Array,
    coefs: Array,
    matrix_buffers: Array,
    workspace: Array,
    entry_order: Array,
) -> None:
    """Fill `entry_steps` and `coefs` for `fit_tall_paths`."""
    n_steps, n_features = coefs.shape[2:]
    for fit_data in range(len(correlations)):
        n_nonconstant = 0
        for j in range(n_features):
            n_nonconstant += correlations[fit_data, j, j] > 0
        # A path with every feature active no longer depends on eta, so later paths copy those steps from `shared_path`.
        shared_path = 0
        shared_from_step = n_steps
        for path in range(len(etas)):
            path_coefs = coefs[fit_data, path]
            full_from_step = _fit_path(
                correlations[fit_data],
                etas[path],
                is_marginal,
                n_nonconstant,
                shared_from_step,
                entry_steps[fit_data, path],
                path_coefs,
                matrix_buffers[0],
                matrix_buffers[1],
                workspace,
                entry_order,
            )
            for step in range(max(full_from_step, shared_from_step), n_steps):
                scale_and_add(path_coefs[step], 0.0, coefs[fit_data, shared_path, step], 1.0, n_features)
            if full_from_step < shared_from_step:
                shared_path, shared_from_step = path, full_from_step


@inner
def _fit_path(
    correlations: Array,
    eta: float,
    is_marginal: bool,
    n_nonconstant: int,
    shared_from_step: int,
    entry_steps: Array,
    coefs: Array,
    gram: Array,
    active_rows: Array,
    workspace: Array,
    entry_order: Array,
) -> int:
    """Fit one path until it equals the shared one, and return the first step with every feature active."""
    n_steps, n_features = coefs.shape
    response_correlations = gram[n_features]
    covariances = active_rows[n_features]
    initial_noise = MIN_RELATIVE_COVARIANCE * find_max_abs(correlations[n_features], n_features)
    size = 0
    n_fitted = 0
    stop_threshold = 0.0
    full_from_step = n_steps
    for step in range(n_steps):
        if size < n_nonconstant:
            for j in range(n_features):
                covariances[j] = 0.0 if is_marginal and entry_steps[j] <= step else -correlations[n_features, j]
            if not is_marginal:
                add_rows(covariances, workspace[SOLUTION], active_rows, size, len(covariances))
            noise_threshold = max(initial_noise, MIN_CORRELATION_PER_COEF * find_max_abs(workspace[SOLUTION], size))
            previous_size = size
            size = add_entering_features(covariances, eta, noise_threshold, step + 1, entry_steps, entry_order, size)
            if size == n_nonconstant:
                full_from_step = step
        else:
            previous_size = size
        if step >= max(full_from_step, shared_from_step):
            break
        for new_index in range(previous_size, size):  # In order of entry, the active block is contiguous.
            source = correlations[entry_order[new_index]]
            response_correlations[new_index] = source[n_features]
            scale_and_add(active_rows[new_index], 0.0, source, 1.0, n_features)
            for other_index in range(new_index + 1):
                gram[new_index, other_index] = gram[other_index, new_index] = source[entry_order[other_index]]
        if size > previous_size:
            n_fitted = 0
            stop_threshold = reset_fit(workspace, response_correlations, size)
        n_fitted = add_components(gram, size, False, workspace, n_fitted, min(step + 1, size), stop_threshold, 1.0)
        for index in range(size):
            coefs[step, entry_order[index]] = workspace[SOLUTION, index]
    return int(full_from_step)
