"""Single-output PLS from cross-products alone, and the rule by which features enter the sparse path.

The fit with m components is least squares on a Krylov space, so it can be built on either cross-product matrix:

- Gram form: the matrix is X_A'X_A, the residual is X_A'e, and the solution is the coefficients b.
- Dual form: the matrix is X_A X_A', the residual is e, and the solution is the weights a, with b = X_A'a.
"""

import math

from hdselect.arrays import Array
from hdselect.kernels.jit import inner
from hdselect.kernels.vectors.arrays import LANES, add_rows, allocate_padded_zeros, dot, find_max_abs, scale_and_add
from hdselect.kernels.vectors.simd import absolute, compare_greater, count_trailing_zeros, get_pointer, load

# The four tolerances are heuristic multiples of the float64 epsilon. A residual norm below this fraction of the initial
# one means that the least-squares solution is reached.
RESIDUAL_TOLERANCE = 1e-14
# A direction with less than this fraction of one feature's variance lies in the numerical null space.
MIN_RELATIVE_VARIANCE = 1e-12
# Covariances below this fraction of the largest initial one are rounding error, and add no feature.
MIN_RELATIVE_COVARIANCE = 1e-12
# So are correlations below this fraction of the largest coefficient, which collinear features can make very large.
MIN_CORRELATION_PER_COEF = 1e-14

# Row indices of a workspace. Two rows per component follow: all directions, then their images under the matrix.
RESIDUAL, SOLUTION, _PROJECTIONS = range(3)
_N_FIXED_ROWS = 3


def allocate_workspaces(n_fits: int, n_steps: int, size: int) -> Array:
    """Return workspaces for `n_fits` fits of up to `n_steps` components, on matrices of up to `size` rows."""
    return allocate_padded_zeros(n_fits, _N_FIXED_ROWS + 2 * n_steps, max(size, n_steps))


@inner
def reset_fit(workspace: Array, initial_residual: Array, size: int) -> float:
    """Discard all components of `workspace`, and return the squared residual norm at which to stop."""
    for row in (RESIDUAL, SOLUTION):
        scale_and_add(workspace[row], 0.0, workspace[row], 0.0, workspace.shape[1])
    scale_and_add(workspace[RESIDUAL], 0.0, initial_residual, 1.0, size)
    return RESIDUAL_TOLERANCE**2 * dot(initial_residual, initial_residual, size)


@inner
def add_components(
    matrix: Array,
    size: int,
    is_dual: bool,
    workspace: Array,
    n_fitted: int,
    n_requested: int,
    stop_threshold: float,
    matrix_scale: float,
) -> int:
    """Extend a fit from `n_fitted` components to `n_requested`, or to the numerical rank; return the new count.

    `matrix_scale` is the matrix's diagonal value in the Gram form and its trace in the dual form.
    """
    residual = workspace[RESIDUAL]
    solution = workspace[SOLUTION]
    projections = workspace[_PROJECTIONS]
    directions = workspace[_N_FIXED_ROWS:]
    images = workspace[(len(workspace) + _N_FIXED_ROWS) // 2 :]
    width = (size + LANES - 1) & -LANES  # The padding of every vector is zero.
    for component in range(n_fitted, n_requested):
        squared_residual = dot(residual, residual, width)
        if squared_residual <= stop_threshold:
            return component
        direction = directions[component]
        image = images[component]
        scale_and_add(direction, 0.0, residual, 1.0, width)
        test_vector = image if is_dual else direction
        if is_dual:
            _multiply_symmetric(image, matrix, direction, size, width)
        # In exact arithmetic only the last component needs projecting out; the second pass reorthogonalises against
        # all.
        for first_component in (max(component - 1, 0), 0):
            for earlier_component in range(first_component, component):
                projections[earlier_component - first_component] = -dot(images[earlier_component], test_vector, width)
            add_rows(direction, projections, directions[first_component:], component - first_component, width)
            if is_dual:
                add_rows(image, projections, images[first_component:], component - first_component, width)
        if not is_dual:
            _multiply_symmetric(image, matrix, direction, size, width)
        variance = dot(image, test_vector, width)
        if is_dual:
            min_variance = (MIN_RELATIVE_VARIANCE * matrix_scale) ** 2 * squared_residual
        else:
            min_variance = MIN_RELATIVE_VARIANCE * matrix_scale * dot(direction, direction, width)
        if not variance > min_variance:
            return component
        step_size = dot(residual, test_vector, width) / variance
        scale_and_add(solution, 1.0, direction, step_size, width)
        scale_and_add(residual, 1.0, image, -step_size, width)
        inverse_norm = 1 / math.sqrt(variance)
        scale_and_add(direction, inverse_norm, direction, 0.0, width)
        scale_and_add(image, inverse_norm, image, 0.0, width)
    return max(n_fitted, n_requested)


@inner
def _multiply_symmetric(image: Array, matrix: Array, vector: Array, size: int, width: int) -> None:
    """Set image = matrix[:size, :size] @ vector, zero-padded to `width`."""
    scale_and_add(image, 0.0, image, 0.0, width)
    add_rows(image, vector, matrix, size, width)
    for i in range((width - size) & (LANES - 1)):
        image[size + i] = 0.0


@inner
def add_entering_features(
    covariances: Array, eta: float, noise_threshold: float, step: int, entry_steps: Array, entry_order: Array, size: int
) -> int:
    """Append to `entry_order` the features that enter at `step`, and return the new size of the active set.

    A feature enters if its absolute covariance exceeds `eta` times the largest. The buffer of `covariances` must extend
    to the end of its last SIMD vector.
    """
    max_covariance = find_max_abs(covariances, len(entry_steps))
    if max_covariance > noise_threshold:
        threshold = eta * max_covariance
        for start in range(0, len(entry_steps), LANES):
            lane_mask = compare_greater(absolute(load(get_pointer(covariances), start)), threshold)
            while lane_mask:
                j = start + count_trailing_zeros(lane_mask)
                lane_mask &= lane_mask - 1
                if j < len(entry_steps) and entry_steps[j] > step:
                    entry_steps[j] = step
                    entry_order[size] = j
                    size += 1
    return size
