"""Operations on clusters of rows. `cluster_ids` holds one code from 0 per row."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from hdselect.arrays import Array

# Blocks with at most this many units on average are matched sets. Estimating a baseline for each would inflate log odds
# ratios by about 1 / (size - 1), so their effects come from the conditional likelihood.
MAX_MATCHED_SET_SIZE = 10


def are_matched_sets(blocks: Array) -> bool:
    """Return whether the `blocks`, with one code per unit, are too small for a baseline each."""
    return len(blocks) <= MAX_MATCHED_SET_SIZE * len(np.unique(blocks))


def group_rows_by_cluster_size(cluster_ids: Array) -> list[Array]:
    """Return for each cluster size, ascending, the row indices of its clusters, of shape (n_clusters, size)."""
    order = np.argsort(cluster_ids, kind="stable")
    sizes = np.bincount(cluster_ids)[cluster_ids[order]]
    return [order[sizes == size].reshape(-1, size) for size in np.unique(sizes)]


def build_averaging_matrix(cluster_ids: Array, weights: Array) -> sparse.csr_array:
    """Return the matrix of shape (n_clusters, n_rows) that computes the weighted mean of each cluster.

    A cluster without weight gets 0.
    """
    totals = np.bincount(cluster_ids, weights)
    normalized_weights = weights / np.where(totals > 0, totals, 1)[cluster_ids]
    return sparse.csr_array((normalized_weights, (cluster_ids, np.arange(len(cluster_ids)))))


def subtract_cluster_minima(values: Array, cluster_ids: Array) -> Array:
    """Return `values`, of shape (n_columns, n_rows), minus their minimum in each cluster."""
    heights = np.empty_like(values)
    for rows in group_rows_by_cluster_size(cluster_ids):
        members = values[:, rows.T]
        heights[:, rows.T] = members - members.min(axis=1, keepdims=True)
    return heights


def combine_codes(*code_arrays: Array | None) -> Array:
    """Return one code per distinct combination of `code_arrays`, in order of first appearance. None is skipped."""
    combined, *others = (codes for codes in code_arrays if codes is not None)
    for codes in others:
        combined = pd.factorize(combined * (codes.max() + 1) + codes)[0]
    return combined


def count_distinct(codes: Array, cluster_ids: Array) -> Array:
    """Return the number of distinct `codes` in each cluster."""
    first_rows = np.unique(combine_codes(cluster_ids, codes), return_index=True)[1]
    return np.bincount(cluster_ids[first_rows])


def compute_cluster_medians(values: Array, cluster_ids: Array) -> Array:
    """Return the medians of `values` (n_columns, n_rows) in each cluster, of shape (n_columns, n_clusters)."""
    medians = np.zeros((len(values), cluster_ids.max() + 1))
    for rows in group_rows_by_cluster_size(cluster_ids):
        medians[:, cluster_ids[rows[:, 0]]] = np.median(values[:, rows], axis=2)
    return medians


def merge_overlapping(left: Array, right: Array) -> Array:
    """Return the finest partition of the rows that splits neither a set of `left` nor one of `right`."""
    n_sets = left.max() + right.max() + 2
    overlaps = sparse.coo_array((np.ones(len(left)), (left, left.max() + 1 + right)), shape=(n_sets, n_sets))
    return np.asarray(pd.factorize(connected_components(overlaps, directed=False)[1][left])[0])
