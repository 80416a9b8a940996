"""Average-linkage clustering of correlated columns, in linear time and independently of the outcome."""

import numpy as np

from hdselect.arrays import Array
from hdselect.kernels.linkage.merge import create_singletons, merge_clusters
from hdselect.kernels.slab.prior import (
    MAX_CLUSTER_SIZE,
    MAX_DISTINCTNESS,
    N_DISTINCTNESS_LEVELS,
    Clusters,
    compute_subset_weights,
)

_MIN_LINKAGE = 0.5  # The mean absolute correlation at which clusters merge; part of the prior.
# The rest are heuristics that trade the recall of the neighbour search against time.
_MAX_EXACT_SEARCH_SIZE = 2_048  # Up to this many clusters, all pairs are compared.
_CHUNK_SIZE = 256  # Clusters that the approximate search compares with each other.
_MAX_PROJECTIONS = 256  # Random directions that assign clusters to buckets.
_MAX_HUBS = 256  # Large clusters that every chunk is compared with.
_MAX_APPROXIMATE_PASSES = 3  # Passes after which a column without a neighbour stays a singleton.
_MAX_PASSES = 8  # Each pass can at least halve the number of clusters.


def _find_best_matches(queries: Array, references: Array, exclusion_mask: Array | None = None) -> tuple[Array, Array]:
    """Return, per row of `queries`, the index and the value of its largest absolute dot product with `references`."""
    products = queries @ references.T
    np.abs(products, out=products)
    if exclusion_mask is not None:
        products[exclusion_mask] = 0
    indices = products.argmax(axis=1)
    return indices, products[np.arange(len(queries)), indices]


def _find_neighbors(centroids: Array, active: Array, sizes: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return the nearest neighbour of each of `centroids[active]`, as an index into `active`, and their similarity.

    `sizes` are the sizes of the active clusters. The search is approximate if there are many.
    """
    if len(active) <= _MAX_EXACT_SEARCH_SIZE:
        block = centroids[active]
        return _find_best_matches(block, block, np.eye(len(block), dtype=bool))
    # Correlated centroids tend to be nearest to the same random direction, so only those that share one are compared.
    n_chunks = len(active) // _CHUNK_SIZE
    directions = rng.standard_normal((min(n_chunks, _MAX_PROJECTIONS), centroids.shape[1]), dtype=np.float32)
    buckets = np.concatenate(
        [_find_best_matches(centroids[chunk], directions)[0] for chunk in np.array_split(active, n_chunks)]
    )
    # Every centroid is also compared with the largest clusters, so that these do not miss a member by chance.
    hubs = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes > 1), _MAX_HUBS)]
    neighbors = np.zeros(len(active), dtype=np.intp)
    similarities = np.zeros(len(active))
    for chunk in np.array_split(np.argsort(buckets, kind="stable"), n_chunks):
        references = np.concatenate([chunk, hubs])
        block = centroids[active[references]]
        matches, similarities[chunk] = _find_best_matches(block[: len(chunk)], block, chunk[:, None] == references)
        neighbors[chunk] = references[matches]
    return neighbors, similarities


def find_clusters(X: Array, n_rows: int, n_copies: Array) -> tuple[Clusters, Array]:
    """Return the clusters of the columns, and the sign that aligns each column with its cluster.

    `X` has shape (n_columns, n_directions) and holds columns of unit variance over `n_rows` samples. `n_copies` is the
    number of input columns that each represents.
    """
    n_columns = len(X)
    # With few samples, some of the many independent pairs are strongly correlated by chance.
    chance_correlation = np.sqrt(1 - float(n_columns) ** (-3 / n_rows))
    min_similarity = max(_MIN_LINKAGE, chance_correlation) * (n_rows - 1)
    max_size = min(MAX_CLUSTER_SIZE, n_rows // 2)
    rng = np.random.default_rng(0)  # The clusters are part of the prior, which must not depend on random_state.
    partition = create_singletons(X)
    active = np.arange(n_columns)
    for pass_index in range(_MAX_PASSES):
        neighbors, similarities = _find_neighbors(partition.centroids, active, partition.sizes[active], rng)
        linked = np.argsort(-similarities, kind="stable")[: np.count_nonzero(similarities >= min_similarity)]
        merge_clusters(partition, active[linked], active[neighbors[linked]], float(min_similarity), int(max_size))
        if len(active) <= _MAX_EXACT_SEARCH_SIZE or pass_index + 1 >= _MAX_APPROXIMATE_PASSES:
            active = np.concatenate([active[linked], np.flatnonzero(partition.sizes > 1)])  # Drops unlinked singletons.
        active = np.unique(partition.labels[active])
        if len(active) < 2:
            break
    centroid_variances = np.vecdot(partition.centroids, partition.centroids) / (n_rows - 1)
    clusters = _build_clusters(partition.labels, centroid_variances, n_copies)
    # A fragment of a larger module must not enter jointly; the background models such a module.
    return discount_joint_effects(clusters, np.flatnonzero(partition.is_truncated), 0.0), partition.signs


def discount_joint_effects(clusters: Clusters, columns: Array, information_fractions: Array | float) -> Clusters:
    """Return `clusters` with a lower prior weight on the joint entry of those that contain `columns`.

    `information_fractions` is the fraction of the information that remains given each column. A cluster's distinctness
    is multiplied by its smallest fraction, so 0 rules joint entry out.
    """
    min_fractions = np.ones(len(clusters.distinctness_levels))
    np.minimum.at(min_fractions, clusters.labels[columns], information_fractions)
    level_shifts = np.rint(-2 * np.log2(min_fractions.clip(1e-30))).astype(np.intp)
    return clusters._replace(
        distinctness_levels=(clusters.distinctness_levels + level_shifts[:, None]).clip(max=N_DISTINCTNESS_LEVELS - 1)
    )


def disable_same_sign_prior(clusters: Clusters) -> Clusters:
    """Return `clusters` without the prior term that favours joint effects of one sign.

    Such effects sum to one very large effect, for which separable classes would include any cluster as a whole.
    """
    return clusters._replace(
        distinctness_levels=np.column_stack(
            [np.full(len(clusters.distinctness_levels), N_DISTINCTNESS_LEVELS - 1), clusters.distinctness_levels[:, 1]]
        )
    )


def _build_clusters(labels: Array, centroid_variances: Array, n_copies: Array) -> Clusters:
    """Return the clusters that `labels` define, numbered by decreasing size. `labels` index `centroid_variances`."""
    unique_labels, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    order = np.argsort(-sizes, kind="stable")
    labels = np.argsort(order)[labels]
    sizes = sizes[order]
    # 1 - the mean correlation within the cluster.
    uniqueness = (1 - centroid_variances[unique_labels[order]]) * sizes / np.maximum(sizes - 1, 1)
    # For effects of one sign, which add up, and for effects of any signs.
    distinctness = np.column_stack([uniqueness * sizes**2, uniqueness]).clip(1e-12)
    levels = np.rint(2 * np.log2(MAX_DISTINCTNESS / distinctness)).clip(0, N_DISTINCTNESS_LEVELS - 1).astype(np.intp)
    starts = np.concatenate([[0], np.cumsum(sizes)])
    members = np.argsort(labels, kind="stable")
    size_counts = np.bincount(sizes)
    return Clusters(
        labels, starts, members, levels, size_counts, n_copies, int(n_copies.sum()), compute_subset_weights()
    )
