"""The posterior of one linear model, updated by rank-one steps as terms are added and removed.

A term is identified by its code, `2 * column + (sign < 0)`. The caller tracks the model size, `n_terms`.
"""

from typing import NamedTuple

import numpy as np

from hdselect.arrays import Array
from hdselect.kernels.jit import inner
from hdselect.kernels.vectors.rows import add_scaled, copy, dot, dot_four, fill, pad_length
from hdselect.kernels.vectors.simd import (
    PADDING,
    Pointer,
    allocate_aligned_zeros,
    count_lanes,
    get_pointer,
    load,
    offset_pointer,
    store,
)

# A projection is refined when the column's squared norm exceeds the prior precision by this factor, and its residual's
# by a hundredth of it. A heuristic: rounding error against a second pass.
_REFINEMENT_RATIO = 1e4


class CoefficientPosterior(NamedTuple):
    """The normal posterior of the coefficients of the first `n_terms` terms. Axes are padded to whole vectors."""

    codes: Array
    weighted_columns: Array
    """Each term's column times `precisions`, of shape (n_terms, n_rows)."""
    covariance: Array
    mean: Array
    precisions: Array
    """The noise precision of each row."""
    response: Array
    candidate: Array
    """The column last passed to `evaluate_candidate`."""
    cross_products: Array
    """The candidate's weighted inner products with the terms."""
    projection: Array
    """The candidate's regression coefficients on the terms."""
    scratch: Array


def allocate_model(max_model_size: int, n_rows: int) -> CoefficientPosterior:
    """Return an empty model with capacity for `max_model_size` terms, one candidate and one vector of overrun."""
    capacity, width = ((length // PADDING + 1) * PADDING for length in (max_model_size + PADDING, n_rows - 1))
    shapes = (
        (capacity, width),
        (capacity, capacity),
        capacity,
        width,
        width,
        width,
        capacity,
        capacity,
        (3, max(capacity, width)),
    )
    arrays = (allocate_aligned_zeros(int(np.prod(shape)), np.float64).reshape(shape) for shape in shapes)
    return CoefficientPosterior._make([np.zeros(capacity, dtype=np.int64), *arrays])


@inner
def multiply_rows(out: Pointer, matrix: Array, n_rows: int, x: Pointer, length: int) -> None:
    """Set out[:n_rows] = matrix[:n_rows, :length] @ x, followed by PADDING zeros."""
    stride = matrix.shape[1]
    for row_index in range(0, n_rows, 4):
        row = offset_pointer(get_pointer(matrix), row_index * stride)
        out[row_index], out[row_index + 1], out[row_index + 2], out[row_index + 3] = dot_four(
            x,
            row,
            offset_pointer(row, stride),
            offset_pointer(row, 2 * stride),
            offset_pointer(row, 3 * stride),
            length,
        )
    fill(offset_pointer(out, n_rows), 0.0, PADDING)


@inner
def _refine_projection(model: CoefficientPosterior, n_terms: int, prior_precision: float) -> None:
    """Apply one step of iterative refinement to `model.projection`.

    Rounding errors would otherwise accumulate among nearly identical columns, as in spectra.
    """
    residual = get_pointer(model.scratch[0])
    gradient = get_pointer(model.scratch[1])
    correction = get_pointer(model.scratch[2])
    width = len(model.candidate)
    projection = get_pointer(model.projection)
    copy(residual, get_pointer(model.weighted_columns[n_terms]), width)
    for term in range(n_terms):
        add_scaled(residual, -projection[term], get_pointer(model.weighted_columns[term]), width)
    for i in range(0, width, count_lanes(residual)):
        store(residual, i, load(residual, i) / (load(get_pointer(model.precisions), i) + 1e-300))
    multiply_rows(gradient, model.weighted_columns, n_terms, residual, width)
    add_scaled(gradient, -prior_precision, projection, pad_length(n_terms))
    multiply_rows(correction, model.covariance, n_terms, gradient, pad_length(n_terms))
    add_scaled(projection, 1.0, correction, pad_length(n_terms))


@inner
def evaluate_candidate(
    model: CoefficientPosterior, values: Array, n_terms: int, prior_precision: float
) -> tuple[float, float]:
    """Return the posterior precision of the coefficient of the column `values`, and its score.

    The score is its weighted inner product with the residual. The candidate's arrays in `model` are overwritten.
    """
    width = len(model.candidate)
    column = get_pointer(model.candidate)
    weighted = get_pointer(model.weighted_columns[n_terms])
    cross_products, projection = get_pointer(model.cross_products), get_pointer(model.projection)
    for row in range(len(values)):
        column[row] = values[row]
    for row in range(0, width, count_lanes(column)):
        store(weighted, row, load(column, row) * load(get_pointer(model.precisions), row))
    multiply_rows(cross_products, model.weighted_columns, n_terms, column, width)
    multiply_rows(projection, model.covariance, n_terms, cross_products, pad_length(n_terms))
    squared_norm = dot(weighted, column, width)
    squared_residual = squared_norm - dot(projection, cross_products, pad_length(n_terms))
    if squared_norm > _REFINEMENT_RATIO * max(prior_precision, squared_residual / 100):
        _refine_projection(model, n_terms, prior_precision)
        squared_residual = squared_norm - dot(projection, cross_products, pad_length(n_terms))
    score = dot(weighted, get_pointer(model.response), width) - dot(
        get_pointer(model.mean), cross_products, pad_length(n_terms)
    )
    return max(squared_residual, 0.0) + prior_precision, score


@inner
def _apply_rank_one_update(model: CoefficientPosterior, n_terms: int, factor: float, step: float) -> None:
    """With d = `model.projection`, add factor * outer(d, d) to the covariance and -step * d to the mean."""
    direction = get_pointer(model.projection)
    add_scaled(get_pointer(model.mean), -step, direction, pad_length(n_terms))
    for term in range(n_terms):
        add_scaled(get_pointer(model.covariance[term]), factor * direction[term], direction, pad_length(n_terms))


@inner
def add_term(model: CoefficientPosterior, n_terms: int, code: int, precision: float, mean: float) -> None:
    """Append the last evaluated candidate, given its coefficient's posterior `precision` and `mean`."""
    _apply_rank_one_update(model, n_terms, 1 / precision, mean)
    for term in range(n_terms):
        model.covariance[term, n_terms] = model.covariance[n_terms, term] = -model.projection[term] / precision
    model.covariance[n_terms, n_terms] = 1 / precision
    model.mean[n_terms] = mean
    model.codes[n_terms] = code


@inner
def remove_term(model: CoefficientPosterior, n_terms: int, term: int) -> None:
    """Condition on a zero coefficient at index `term`, and move the last term to that index."""
    covariance = model.covariance
    last = n_terms - 1
    copy(get_pointer(model.projection), get_pointer(covariance[term]), pad_length(n_terms))
    fill(offset_pointer(get_pointer(model.projection), n_terms), 0.0, PADDING)
    _apply_rank_one_update(model, n_terms, -1 / covariance[term, term], model.mean[term] / covariance[term, term])
    for other_term in range(last):
        covariance[term, other_term] = covariance[other_term, term] = covariance[last, other_term]
    covariance[term, term] = covariance[last, last]
    model.mean[term] = model.mean[last]
    model.codes[term] = model.codes[last]
    copy(get_pointer(model.weighted_columns[term]), get_pointer(model.weighted_columns[last]), len(model.candidate))
