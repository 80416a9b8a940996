"""The baseline of each block, given a linear predictor. `blocks` holds one code from 0 per row."""

from typing import NamedTuple

import numpy as np

from hdselect.arrays import Array
from hdselect.stats.clusters import build_averaging_matrix

# Iterative scaling stops at this relative error in the class totals. Nearly separated classes converge slowly, but
# their probabilities then hardly depend on the offsets, so the iterations are bounded.
_SCALING_TOLERANCE = 1e-8
_MAX_SCALING_ITERATIONS = 300
# Log odds are clipped to this magnitude, so that the scaled odds stay finite.
_MAX_LOG_ODDS = 200.0
# Differences below this fraction of a column's magnitude are rounding error: about 450 float64 epsilons.
_CONSTANT_TOLERANCE = 1e-13


def compute_block_means(values: Array, blocks: Array, weights: Array) -> Array:
    """Return the weighted mean of `values`, of shape (n_rows, ...), per block; 0 for a block without weight."""
    return np.asarray(build_averaging_matrix(blocks, weights) @ values)


def center_within_blocks(values: Array, blocks: Array, weights: Array) -> Array:
    """Return `values` less their weighted mean per block. A block without weight loses its unweighted mean.

    A block of equal values becomes exactly 0, and so does a column that varies within blocks only by rounding error.
    """
    levels = values[np.unique(blocks, return_index=True)[1]]
    differences = values - levels[blocks]
    differences *= np.abs(differences).max(axis=0) > _CONSTANT_TOLERANCE * np.abs(levels).max(axis=0)
    weights = np.where(np.bincount(blocks, weights)[blocks] > 0, weights, 1.0)
    return np.asarray(differences - compute_block_means(differences, blocks, weights)[blocks])


class BlockTransform(NamedTuple):
    """Centres columns within `blocks`, and then multiplies each row by its entry of `signs`."""

    blocks: Array
    weights: Array
    signs: Array

    def apply(self, columns: Array) -> Array:
        """Return a transformed float64 copy of `columns`, of shape (n_rows, n_columns). Columns are independent."""
        centered = center_within_blocks(np.asarray(columns, dtype=np.float64), self.blocks, self.weights)
        centered *= self.signs[:, None]
        return centered


def fit_class_offsets(class_scores: Array, targets: Array, blocks: Array, weights: Array) -> Array:
    """Return the offsets on `class_scores` (n_rows, n_classes) that give each block the class proportions `targets`.

    With the observed proportions, these are the maximum-likelihood intercepts. Both have shape (n_blocks, n_classes),
    and a proportion of 0 gives an offset of minus infinity.
    """
    averaging_matrix = build_averaging_matrix(blocks, weights)
    means = averaging_matrix @ class_scores
    centered = class_scores - means[blocks]
    odds = np.exp(np.maximum(centered - centered.max(axis=1, keepdims=True), -_MAX_LOG_ODDS))
    totals = np.bincount(blocks, weights)
    factors = np.where(totals[:, None] > 0, targets, 1.0)
    for _ in range(_MAX_SCALING_ITERATIONS):
        scaled_odds = odds * factors[blocks]
        proportions = averaging_matrix @ (scaled_odds / scaled_odds.sum(axis=1, keepdims=True))
        ratios = np.divide(targets, proportions, out=np.ones_like(factors), where=proportions > 0)
        if np.abs(ratios - 1).max() < _SCALING_TOLERANCE:
            break
        factors *= ratios
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(factors) - means)
