"""Split columns into weakly correlated groups, as Stochastic LASSO does, without a correlation matrix.

A group grows by sampling an unused column j with probability proportional to 1 / s_j, where s_j sums the squared
correlations of j with the current members. Keeping every s_j current would cost p^2 / 2 correlations per split. But s_j
only grows, so a stale sum gives an upper bound of the weight: propose by the stale sums, update only the proposed
column, and accept it with probability stale / current. This rejection sampler is exact.
"""

import numpy as np

from hdselect.arrays import Array
from hdselect.kernels.jit import inner, kernel
from hdselect.kernels.random import Key, generate_uniform

# Keeps the weight 1 / s_j finite.
_MIN_SQUARED_CORRELATION = 1e-10
# The group size at which all sums are updated a second time. A heuristic: a few terms give a far tighter bound than
# one, and a sequential pass costs less than the rejections that it saves.
_REFRESH_GROUP_SIZE = 5


@kernel  # Not `inner`, since the sum must be reordered to vectorise.
def _compute_squared_correlation(columns: Array, first: int, second: int) -> float:
    product = np.float32(0)
    for row in range(columns.shape[1]):
        product += columns[first, row] * columns[second, row]
    return max(float(product * product), _MIN_SQUARED_CORRELATION)


@inner
def _set_leaf_weight(tree: Array, node: int, weight: float) -> None:
    """Set a leaf of the sum tree. Its ancestors are summed again, so that rounding errors do not accumulate."""
    tree[node] = weight
    while node > 1:
        weight += tree[node ^ 1]
        node >>= 1
        tree[node] = weight


@inner
def _find_leaf(tree: Array, n_leaves: int, quantile: float) -> int:
    """Return the leaf of the sum tree at `quantile` of the cumulative weight."""
    node = 1
    remaining = quantile * tree[1]
    while node < n_leaves:
        left = tree[2 * node]
        go_right = remaining >= left
        remaining -= left * go_right
        node = 2 * node + go_right
    return node


@inner
def _refresh_weights(columns: Array, members: Array, unused: Array, n_members_summed: Array, tree: Array) -> None:
    """Update the weight of every unused column for all `members`, and rebuild the sum tree."""
    n_leaves = len(unused)
    for index in range(n_leaves):
        if tree[n_leaves + index] > 0:
            correlation_sum = 1 / tree[n_leaves + index]
            for member in range(n_members_summed[index], len(members)):
                correlation_sum += _compute_squared_correlation(columns, members[member], unused[index])
            tree[n_leaves + index] = 1 / correlation_sum
            n_members_summed[index] = len(members)
    for node in range(n_leaves - 1, 0, -1):
        tree[node] = tree[2 * node] + tree[2 * node + 1]


@kernel
def split_columns(columns: Array, group_size: int, key: Key) -> Array:
    """Return a permutation of the columns in which each run of `group_size` is a group; the last may be shorter.

    `columns` is float32 of shape (n_features, n_samples). Each of its rows is centred with unit norm, or all zero.
    """
    n_columns = len(columns)
    order = np.empty(n_columns, np.int64)
    unused = np.empty(n_columns, np.int64)
    n_members_summed = np.empty(n_columns, np.int64)
    tree = np.empty(2 * n_columns)
    for column in range(n_columns):
        unused[column] = column
    n_unused = n_columns
    counter = 0
    while n_unused > group_size:
        start = n_columns - n_unused
        index = int(generate_uniform(key, counter) * n_unused)
        order[start] = unused[index]
        for later_index in range(index + 1, n_unused):  # Preserve the order, for sequential memory access below.
            unused[later_index - 1] = unused[later_index]
        n_unused -= 1
        for index in range(n_unused):
            tree[n_unused + index] = np.inf
            n_members_summed[index] = 0
        size, next_refresh = 1, 1
        while size < group_size:
            if size == next_refresh:
                _refresh_weights(columns, order[start : start + size], unused[:n_unused], n_members_summed, tree)
                next_refresh = _REFRESH_GROUP_SIZE if size == 1 else 0
            counter += 2
            leaf = _find_leaf(tree, n_unused, generate_uniform(key, counter - 1))
            if tree[leaf] == 0:  # Rounding error selected a column that is already a member.
                continue
            index = leaf - n_unused
            correlation_sum = 1 / tree[leaf]
            limit = correlation_sum / (1 - generate_uniform(key, counter))
            while correlation_sum <= limit and n_members_summed[index] < size:
                correlation_sum += _compute_squared_correlation(
                    columns, order[start + n_members_summed[index]], unused[index]
                )
                n_members_summed[index] += 1
            if correlation_sum <= limit:
                order[start + size] = unused[index]
                size += 1
            _set_leaf_weight(tree, leaf, 0.0 if correlation_sum <= limit else 1 / correlation_sum)
        n_kept = 0
        for index in range(n_unused):
            if tree[n_unused + index] > 0:
                unused[n_kept] = unused[index]
                n_kept += 1
        n_unused = n_kept
        counter += 1
    for index in range(n_unused):
        order[n_columns - n_unused + index] = unused[index]
    return order
