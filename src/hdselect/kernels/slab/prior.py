"""The spike-and-slab prior, and the density of its hyperparameters. docs/methods/spike-slab.md gives the formulas."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import comb

from hdselect.arrays import Array
from hdselect.kernels.jit import inner

# Indices into the vector of hyperparameters.
LOG_BACKGROUND = 0  # log t, the background's variance over the noise's
BACKGROUND_POWER = 1  # a: the exponent of X's eigenvalues in the background's covariance
LOG_NOISE = 2  # log s^2, the variance of a row given the effects and the other rows
LOG_COVARIATES = 3  # log c, the mean square of a covariate's effect
LOG_SLAB = 4  # log v, the mean square of a non-zero effect
SLAB_OFFSET = 5  # mu / tau, for a slab of two normals N(+-mu, tau^2)
LOG_ODDS = 6  # log theta, the odds that a column enters on its own
LOG_JOINT_ODDS = 7  # log kappa, the odds that a cluster enters jointly, over theta
EXTRA_NOISE_PROBABILITY = 8  # The probability that a row has extra noise
N_HYPERPARAMETERS = 9

# Above this squared z-score, rounding error would dominate the prior of duplicated columns.
MAX_SQUARED_Z = 1e7
# Columns per cluster. A heuristic: it bounds the cost of a cluster move.
MAX_CLUSTER_SIZE = 64
# Distinctness is quantised for table look-up: level g represents MAX_DISTINCTNESS / 2^(g / 2).
N_DISTINCTNESS_LEVELS = 64
MAX_DISTINCTNESS = 64.0

# The odds table holds the powers of theta / 2, the weights of free and of equal signs, and a discount per level.
_FREE_SIGNS, _EQUAL_SIGNS, _DISCOUNTS = range(MAX_CLUSTER_SIZE + 1, MAX_CLUSTER_SIZE + 4)
ODDS_TABLE_LENGTH = _DISCOUNTS + N_DISTINCTNESS_LEVELS

# The constants of the prior are heuristics; "The prior" in docs/methods/spike-slab.md shows where each enters.

# The prior suppresses slabs whose effects have a smaller squared z-score.
_WEAK_EFFECT_SQUARED_Z = 12.0
# The same for the difference between a cluster's joint effect and one column's.
_WEAK_JOINT_EFFECT_SQUARED_Z = 1.5
# The prior of the slab is proportional to the squared z-score to the power of minus this.
_SLAB_DECAY = 0.15
# Given that a cluster enters jointly, the prior weight of all its columns entering.
_FULL_CLUSTER_PROBABILITY = 0.7
# Given the same, the prior weight of equal signs.
_EQUAL_SIGNS_PROBABILITY = 0.3
# The prior suppresses models with fewer rows per variable.
_ROWS_PER_VARIABLE = 10.0
# The prior median of p * theta.
_MEDIAN_MODEL_SIZE = 3.0
# The prior median of kappa.
_MEDIAN_JOINT_ODDS = 8.0
# Keeps ratios and logarithms of weights finite after underflow.
_MIN_PATTERN_WEIGHT = 1e-300


class Clusters(NamedTuple):
    """A partition of the candidates, largest cluster first. Cluster c is `members[starts[c] : starts[c + 1]]`."""

    labels: Array
    starts: Array
    members: Array
    distinctness_levels: Array
    """Per cluster, for equal and for free signs: how much a joint effect differs from one column's, per unit of v."""
    size_counts: Array
    """The number of clusters of each size."""
    n_copies: Array
    """The number of identical columns that each candidate represents, which multiplies its odds theta."""
    n_columns: int
    """The number of columns, including copies."""
    subset_weights: Array
    """See `compute_subset_weights`."""


@cache
def compute_subset_weights() -> Array:
    """Return the probability of one pattern of k signs among m columns that enter jointly.

    The result is indexed by [m, k, 0 for equal signs or 1 for free signs]. Most of the weight is on k = m; the rest is
    uniform on k = 2, ..., m.
    """
    size, k = np.ogrid[: MAX_CLUSTER_SIZE + 1, : MAX_CLUSTER_SIZE + 1]
    k_probability = _FULL_CLUSTER_PROBABILITY * (k == size) + (1 - _FULL_CLUSTER_PROBABILITY) / np.maximum(size - 1, 1)
    probability = k_probability * (k >= 2) * (k <= size) / np.maximum(comb(size, k), 1)
    return np.stack(
        [probability * _EQUAL_SIGNS_PROBABILITY / 2, probability * (1 - _EQUAL_SIGNS_PROBABILITY) / 2.0**k], axis=-1
    )


@inner
def sample_joint_size(size: int, rng: Generator) -> int:
    """Sample the number of columns that enter jointly from a cluster of `size` columns."""
    return size if rng.random() < _FULL_CLUSTER_PROBABILITY else 2 + int(rng.random() * (size - 1))


@inner
def get_subset_probability(clusters: Clusters, size: int, subset_size: int) -> float:
    """Return the probability that one given subset of `subset_size` among `size` columns enters jointly."""
    return float(clusters.subset_weights[size, subset_size, 0] / (_EQUAL_SIGNS_PROBABILITY / 2))


@inner
def tabulate_odds(hyperparameters: Array, information: float, odds_table: Array) -> None:
    """Fill `odds_table` for `compute_pattern_weight`. `information` is the precision of a typical effect."""
    odds_table[0] = 1.0
    odds_per_sign = math.exp(hyperparameters[LOG_ODDS]) / 2
    for k in range(MAX_CLUSTER_SIZE):
        # Avoids subnormal numbers, which are slow.
        odds_table[k + 1] = odds_table[k] * odds_per_sign if odds_table[k] > 1e-280 else 0.0
    odds_table[_FREE_SIGNS] = math.exp(hyperparameters[LOG_ODDS] + hyperparameters[LOG_JOINT_ODDS])
    # Signs carry little information unless mu > 0.
    odds_table[_EQUAL_SIGNS] = odds_table[_FREE_SIGNS] * math.exp(
        -2 / (hyperparameters[SLAB_OFFSET] * hyperparameters[SLAB_OFFSET])
    )
    # Discount joint effects that the data cannot distinguish from one column's; every proxy would otherwise seem
    # necessary.
    discount_exponent = (
        _WEAK_JOINT_EFFECT_SQUARED_Z / MAX_DISTINCTNESS * math.exp(-hyperparameters[LOG_SLAB]) / information
    )
    odds_table[_DISCOUNTS] = math.exp(-discount_exponent)
    odds_table[_DISCOUNTS + 1] = math.exp(-discount_exponent * math.sqrt(2))
    for index in range(_DISCOUNTS + 2, ODDS_TABLE_LENGTH):
        odds_table[index] = odds_table[index - 2] * odds_table[index - 2] if odds_table[index - 2] > 1e-100 else 0.0


@inner
def compute_pattern_weight(
    clusters: Clusters, odds_table: Array, cluster: int, n_positive: int, n_negative: int, copy_product: float
) -> float:
    """Return the prior weight of one cluster's sign pattern, relative to the empty pattern.

    `copy_product` is the product of the included columns' numbers of copies.
    """
    size = clusters.starts[cluster + 1] - clusters.starts[cluster]
    n_terms = n_positive + n_negative
    equal_weight = clusters.subset_weights[size, n_terms, 0] * odds_table[_EQUAL_SIGNS] * (n_positive * n_negative == 0)
    equal_weight *= odds_table[_DISCOUNTS + clusters.distinctness_levels[cluster, 0]]
    free_weight = (
        clusters.subset_weights[size, n_terms, 1]
        * odds_table[_FREE_SIGNS]
        * odds_table[_DISCOUNTS + clusters.distinctness_levels[cluster, 1]]
    )
    return float(odds_table[n_terms] * copy_product + equal_weight + free_weight + _MIN_PATTERN_WEIGHT)


@inner
def compute_slab_parameters(hyperparameters: Array) -> tuple[float, float]:
    """Return the slab's mean mu and precision 1 / tau^2."""
    offset = hyperparameters[SLAB_OFFSET]
    precision = (1 + offset * offset) * math.exp(-hyperparameters[LOG_SLAB])
    return offset / math.sqrt(precision), precision


@inner
def compute_log_slab_density(
    hyperparameters: Array,
    information: float,
    tail: tuple[float, float],
    n_terms: int,
    signed_sum: float,
    sum_of_squares: float,
) -> float:
    """Return the log density of `n_terms` effects plus the log prior of the slab.

    The prior excludes a slab too narrow to distinguish from the spike.
    """
    slab_mean, precision = compute_slab_parameters(hyperparameters)
    log_z_squared = math.log(information) + hyperparameters[LOG_SLAB]
    if log_z_squared > math.log(MAX_SQUARED_Z):
        return -math.inf
    log_prior = -_SLAB_DECAY * log_z_squared - _WEAK_EFFECT_SQUARED_Z * math.exp(-log_z_squared)
    tail_scale, tail_exponent = tail
    log_prior -= tail_exponent * math.log(1 + math.exp(hyperparameters[LOG_SLAB]) / (tail_exponent * tail_scale))
    squared_deviations = sum_of_squares - 2 * slab_mean * signed_sum + n_terms * slab_mean * slab_mean
    return float(log_prior + 0.5 * (n_terms * math.log(precision / (2 * math.pi)) - precision * squared_deviations))


@inner
def compute_log_pattern_density(
    hyperparameters: Array,
    effective_sample_size: float,
    clusters: Clusters,
    codes: Array,
    cluster_counts: Array,
    odds_table: Array,
) -> float:
    """Return the log prior of the model `codes`, theta and kappa. See `ChainWorkspace.cluster_counts`."""
    odds = 2 * odds_table[1]
    joint_odds = odds_table[_FREE_SIGNS]
    expected_size = odds * clusters.n_columns
    size_ratio = expected_size / _MEDIAN_MODEL_SIZE
    joint_ratio = math.exp(hyperparameters[LOG_JOINT_ODDS]) / _MEDIAN_JOINT_ODDS
    log_density = math.log(size_ratio * joint_ratio) - 2 * math.log((1 + size_ratio) * (1 + joint_ratio))
    log_density -= (
        _ROWS_PER_VARIABLE * expected_size / effective_sample_size + (clusters.n_columns - len(clusters.labels)) * odds
    )
    separate_weight = 1.0
    for size in range(1, len(clusters.size_counts)):
        separate_weight *= 1 + odds
        if clusters.size_counts[size]:
            log_density -= clusters.size_counts[size] * math.log(separate_weight + (size > 1) * joint_odds)
    for i in range(len(codes)):
        cluster = clusters.labels[codes[i] >> 1]
        n_positive, n_negative = int(cluster_counts[cluster, 0]), int(cluster_counts[cluster, 1])
        weight = compute_pattern_weight(
            clusters, odds_table, cluster, n_positive, n_negative, cluster_counts[cluster, 2]
        )
        log_density += math.log(weight) / (n_positive + n_negative)
    return float(log_density)
