"""The columns, rows and folds of bootstrap replicates. Each depends only on a key and the replicate's index."""

import numpy as np

from hdselect.arrays import Array
from hdselect.kernels.enet.cross_validation import (
    BLOCK_START_ROW,
    FIRST_OUTCOME_ROW,
    FOLD_ROW,
    N_FOLDS,
    TIED_ROW,
    WEIGHT_ROW,
)
from hdselect.kernels.jit import inner, kernel
from hdselect.kernels.random import Key, generate_bits, generate_uniform, permute_index
from hdselect.kernels.standardize import StridedMatrix, standardize_columns


@inner
def _add_if_new(table: Array, item: int) -> bool:
    """Insert the non-negative `item` into an open-addressing hash set, and return whether it was absent.

    Empty buckets hold -1. The length of `table` is a power of two, and it must stay under half full.
    """
    bucket = (item * 40503) & (len(table) - 1)
    while table[bucket] >= 0:
        if table[bucket] == item:
            return False
        bucket = (bucket + 1) & (len(table) - 1)
    table[bucket] = item
    return True


@kernel
def sample_columns(out: Array, key: Key, first_replicate: int, n_columns: int, tail_weights: Array) -> None:
    """Fill each row of `out` with the distinct columns of one replicate, without a pass over all `n_columns`.

    If `tail_weights` is empty, columns come from consecutive random permutations, so all are sampled equally often.
    Otherwise columns are sorted by decreasing sampling weight, and tail_weights[j] sums the weights from j on.
    """
    n_replicates, n_sampled = out.shape
    table_size = 4
    while table_size < 4 * n_sampled:
        table_size *= 2
    sampled_set = np.empty(table_size, dtype=np.int64)
    for replicate in range(n_replicates):
        sampled_set[:] = -1
        replicate_index = first_replicate + replicate
        count = 0
        attempt = 0
        first_unsampled = 0
        while count < n_sampled:
            if len(tail_weights) == 0:
                sequence_index = replicate_index * n_sampled + attempt
                column = permute_index(
                    generate_bits(key, sequence_index // n_columns), sequence_index % n_columns, n_columns
                )
            else:
                # Skipping the leading columns already sampled keeps rejections rare when a few hold most of the weight.
                target = generate_uniform(generate_bits(key, replicate_index), attempt) * tail_weights[first_unsampled]
                column, end = first_unsampled, n_columns
                while end - column > 1:
                    middle = (column + end) >> 1
                    column, end = (middle, end) if tail_weights[middle] > target else (column, middle)
            attempt += 1
            if _add_if_new(sampled_set, column):
                out[replicate, count] = column
                count += 1
            elif column == first_unsampled:
                first_unsampled += 1


@kernel
def load_replicates(
    z: Array,
    tables: Array,
    n_rows: Array,
    scales: Array,
    X: StridedMatrix,
    columns: Array,
    key: Key,
    replicate_indices: Array,
    resample: bool,
    rows: Array,
    cluster_ids: Array,
    stratum_ends: Array,
    weights: Array,
    times: Array,
    blocks: Array,
    outcomes: Array,
) -> None:
    """Resample clusters within their strata, and write each replicate's data for `fit_cross_validated`.

    The outputs are `z`, `tables`, `n_rows` and `scales`. Cluster ids are consecutive within a stratum. Repeats become
    weights, so that no row is in both a training and a validation fold. Without `resample`, only the folds are random.
    """
    n_clusters = stratum_ends[-1]
    counts, folds = np.empty(n_clusters, dtype=np.int64), np.empty(n_clusters, dtype=np.int64)
    sampled_rows, sampled_weights = np.empty(len(rows), dtype=np.int64), np.empty(len(rows))
    centers = np.empty(columns.shape[1])
    for replicate in range(len(replicate_indices)):
        replicate_key = generate_bits(key, replicate_indices[replicate])
        table = tables[replicate]
        counts[:] = 0
        start = n_distinct = 0
        for end in stratum_ends:
            for counter in range(start, end):
                if resample:
                    cluster = start + int(generate_uniform(replicate_key, counter) * (end - start))
                else:
                    cluster = start + permute_index(replicate_key, counter - start, end - start)
                if counts[cluster] == 0:
                    folds[cluster] = n_distinct % N_FOLDS
                    n_distinct += 1
                counts[cluster] += 1
            start = end

        table[:] = 0
        n_sampled = 0
        last_time = -1.0
        last_block = -1
        for i in range(len(rows)):
            if counts[cluster_ids[i]]:
                sampled_rows[n_sampled] = rows[i]
                sampled_weights[n_sampled] = weights[i] * counts[cluster_ids[i]]
                table[WEIGHT_ROW, n_sampled] = sampled_weights[n_sampled]
                table[FOLD_ROW, n_sampled] = folds[cluster_ids[i]]
                table[TIED_ROW, n_sampled] = times[i] == last_time
                table[BLOCK_START_ROW, n_sampled] = blocks[i] != last_block
                for k in range(len(outcomes)):
                    table[FIRST_OUTCOME_ROW + k, n_sampled] = outcomes[k, i]
                n_sampled += 1
                last_time = times[i]
                last_block = blocks[i]
        n_rows[replicate] = n_sampled
        standardize_columns(
            z[replicate],
            centers,
            scales[replicate],
            X,
            sampled_rows[:n_sampled],
            columns[replicate],
            sampled_weights[:n_sampled],
        )


@kernel
def accumulate_coefficients(
    counts: Array,
    sums: Array,
    sampled_columns: Array,
    outcome_indices: Array,
    columns: Array,
    standardized_values: Array,
    coefficients: Array,
) -> None:
    """Add a batch's non-zero coefficients to `counts` and `sums` in order, so that batching cannot change the sums.

    Per column, `counts` holds the times sampled and the times non-zero. `sums` holds the sum and the sum of squares of
    the observed outcome's `coefficients`, then the sum of absolute `standardized_values` for each outcome.
    """
    for column in sampled_columns:
        counts[column, 0] += 1
    n_observed = 0
    for k in range(len(columns)):
        column = columns[k]
        sums[column, 2 + outcome_indices[k]] += abs(standardized_values[k])
        if outcome_indices[k] == 0:
            counts[column, 1] += 1
            sums[column, 0] += coefficients[n_observed]
            sums[column, 1] += coefficients[n_observed] ** 2
            n_observed += 1
