"""The sequential merges of average-linkage clustering."""

from typing import NamedTuple

import numpy as np

from hdselect.arrays import Array
from hdselect.kernels.jit import kernel


class Partition(NamedTuple):
    """Clusters of columns, each labelled by the index of one member. Every array has one entry per column."""

    labels: Array
    signs: Array
    """The sign that aligns each column with its cluster."""
    next_members: Array
    """Links the members of each cluster in a cycle."""
    centroids: Array
    """By label, as are the remaining fields. The dot product of two centroids is the average linkage."""
    sizes: Array
    """0 for an index that is no longer a label."""
    is_truncated: Array
    """Whether the size limit has prevented a merge."""


def create_singletons(X: Array) -> Partition:
    """Return one cluster per row of `X`, which has shape (n_columns, n_directions)."""
    n_columns = len(X)
    return Partition(
        labels=np.arange(n_columns),
        signs=np.ones(n_columns, dtype=np.float32),
        next_members=np.arange(n_columns),
        centroids=X.copy(),
        sizes=np.ones(n_columns, dtype=np.intp),
        is_truncated=np.zeros(n_columns, dtype=bool),
    )


@kernel
def merge_clusters(
    partition: Partition, columns: Array, neighbors: Array, min_similarity: float, max_size: int
) -> None:
    """Merge, in order, the clusters of each of `columns` and its neighbour, if their centroids are similar enough."""
    labels, signs, next_members, centroids, sizes, is_truncated = partition
    for pair_index in range(len(columns)):
        target = labels[columns[pair_index]]
        source = labels[neighbors[pair_index]]
        if target == source:
            continue
        product = 0.0
        for direction in range(centroids.shape[1]):
            product += centroids[target, direction] * centroids[source, direction]
        if abs(product) < min_similarity:
            continue
        merged_size = sizes[target] + sizes[source]
        if merged_size > max_size:
            is_truncated[target] = is_truncated[source] = True
            continue
        is_truncated[target] |= is_truncated[source]
        sign = 1.0 if product > 0 else -1.0
        source_fraction = sizes[source] / merged_size
        for direction in range(centroids.shape[1]):
            difference = sign * centroids[source, direction] - centroids[target, direction]
            centroids[target, direction] += source_fraction * difference
        member = source
        for _ in range(sizes[source]):
            labels[member] = target
            signs[member] *= sign
            member = next_members[member]
        next_members[target], next_members[source] = next_members[source], next_members[target]  # Joins the cycles.
        sizes[target] = merged_size
        sizes[source] = 0
