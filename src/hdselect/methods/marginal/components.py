"""Error components: the parts of the data, such as group means and deviations from them, with independent noise."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from hdselect.arrays import Array
from hdselect.core.association_data import AssociationData
from hdselect.stats.clusters import build_averaging_matrix, combine_codes, count_distinct, merge_overlapping
from hdselect.stats.residualization import compute_row_norms, project_out

_ZERO_TOLERANCE = 1e-7  # A relative norm below this is rounding error. A heuristic, near float32 precision.


@dataclass(frozen=True)
class ErrorComponent:
    """The samples, or their group means, or their deviations from a mean. `transform` maps row vectors to it."""

    transform: Callable[[Array], Array]
    row_dof: Array
    """The degrees of freedom per value: one half for a member of a pair."""
    terms: Array
    """The intercept and the covariates before `transform`, orthonormal."""
    blocks: Array | None = None
    """If the values are deviations, the code of the mean from which each deviates."""

    @cached_property
    def fixed_basis(self) -> Array:
        """The transformed `terms`, orthonormal."""
        return compute_orthonormal_basis(self.transform(self.terms))

    def residualize(self, vectors: Array) -> tuple[Array, Array]:
        """Return unit-norm residuals of centred `vectors` on the covariates, and their norms (0 if negligible)."""
        residuals = project_out(self.transform(vectors), self.fixed_basis)
        norms = compute_row_norms(residuals)
        norms[norms <= _ZERO_TOLERANCE * compute_row_norms(vectors)] = 0
        residuals *= np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)[:, None]
        return residuals, norms

    @cached_property
    def degrees_of_freedom(self) -> int:
        return round(float(self.row_dof.sum())) - len(self.fixed_basis)


def compute_orthonormal_basis(vectors: Array) -> Array:
    """Return an orthonormal basis of the rows of `vectors`, whose norms are either near 1 or rounding error."""
    _, singular_values, basis = np.linalg.svd(vectors, full_matrices=False)
    return np.asarray(basis[singular_values > _ZERO_TOLERANCE])


def build_error_components(data: AssociationData, weights: Array) -> list[ErrorComponent]:
    """Return the components in which the design compares the units of `data`, under the row `weights`."""
    design = data.fit_data.design.take(data.fit_data.row_indices)
    groups, blocks = design.groups, design.blocks
    weights = weights / weights.mean()
    residualizer = data.create_residualizer(np.ones(data.n_rows))
    terms = residualizer.basis_with_intercept if blocks is None else residualizer.basis
    if not design.has_groups_beside_blocks:
        return [_compare_within(blocks, weights, terms)]
    assert groups is not None
    if design.groups_are_blocks:  # What remains correlated is one group under one condition, in several strata.
        groups = combine_codes(groups, np.unique(data.outcome.encode_values(), return_inverse=True)[1])
    if blocks is not None and count_distinct(blocks, groups).max() > 1:
        # Centring cannot remove the level of a block that shares a group with another, so its indicator is a term.
        linked_blocks = merge_overlapping(groups, blocks)
        is_linked = count_distinct(blocks, linked_blocks)[linked_blocks] > 1
        indicators = blocks == np.unique(blocks[is_linked])[:, None]
        terms = np.vstack([indicators / np.sqrt(indicators.sum(axis=1, keepdims=True)), terms])
        blocks = linked_blocks
    return [_compare_means(groups, blocks, weights, terms), _compare_within(groups, weights, terms)]


def _compare_within(blocks: Array | None, weights: Array, terms: Array) -> ErrorComponent:
    """Return the weighted deviations from the means of `blocks`, or without blocks the weighted rows themselves."""
    sqrt_weights = np.sqrt(weights)
    if blocks is None:
        return ErrorComponent(partial(np.multiply, sqrt_weights, order="C"), np.ones(len(weights)), terms)
    is_compared = np.bincount(blocks)[blocks] > 1
    averaging_matrix = build_averaging_matrix(blocks, weights).T.tocsr()

    def compute_deviations(vectors: Array) -> Array:
        deviations = vectors - (vectors @ averaging_matrix)[:, blocks]
        return np.ascontiguousarray((deviations * sqrt_weights)[:, is_compared])

    row_dof = 1 - weights / np.bincount(blocks, weights)[blocks]
    compared_blocks = np.unique(blocks[is_compared], return_inverse=True)[1]
    return ErrorComponent(compute_deviations, row_dof[is_compared], terms, compared_blocks)


def _compare_means(groups: Array, blocks: Array | None, weights: Array, terms: Array) -> ErrorComponent:
    """Return the means of `groups`, compared within the `blocks` that contain them. A mean counts as one sample."""
    averaging_matrix = build_averaging_matrix(groups, weights).T.tocsr()
    group_blocks = None if blocks is None else blocks[np.unique(groups, return_index=True)[1]]
    component = _compare_within(group_blocks, np.bincount(groups, weights) / np.bincount(groups), terms)
    return replace(component, transform=lambda vectors: component.transform(vectors @ averaging_matrix))
