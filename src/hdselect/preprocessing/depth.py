"""Log counts whose expectation does not depend on sequencing depth, and counts recovered from proportions."""

import numpy as np

from hdselect.arrays import Array

# The quantile of the depths to which samples are thinned. A heuristic: a lower one discards more reads, and a higher
# one leaves more samples too shallow to be thinned.
_COMMON_DEPTH_QUANTILE = 0.05
# The common depth is at least this multiple of the median, so that failed samples do not set it. A heuristic.
_MIN_RELATIVE_DEPTH = 0.05
# The spacing of the quadrature nodes in log t. A finer one costs time; the tests bound the error by 5e-4.
_QUADRATURE_STEP = 0.4
_QUADRATURE_NODES = np.exp(np.arange(-24, 5, _QUADRATURE_STEP))
# The counts at which the thinning bias is computed; it is smooth, and is interpolated between them.
_COUNT_GRID = np.concatenate([np.arange(32), 32 * 1.15 ** np.arange(80)])
# Integer counts up to this are looked up in a table per sample. It affects only the speed.
_MAX_TABULATED_COUNT = 4096
# The largest count tried for a sample's smallest proportion. A heuristic: more candidates give more chance matches.
_MAX_SMALLEST_COUNT = 10
# Only counts below this multiple of the smallest must be integers, as rounding errors grow with the count. A heuristic.
_MAX_CHECKED_MULTIPLE = 20
# The distance from an integer that is attributed to the rounding of proportions. A heuristic.
_INTEGER_TOLERANCE = 0.05
# The number of checked counts above the smallest that a match needs, so that it is no coincidence. A heuristic.
_MIN_CHECKED_COUNTS = 3
# Proportions are scaled to a power of ten, which their totals approach within this fraction. A heuristic.
_PROPORTION_TOTAL_TOLERANCE = 0.05


def has_sequencing_depth(values: Array) -> bool:
    """Return whether the row totals of `values` count reads, as those of proportions or rounded percentages do not."""
    sampled_rows = values[:: 1 + len(values) // 50]
    positive = sampled_rows[sampled_rows > 0]
    if not len(positive) or np.mean(positive == np.rint(positive)) < 0.5:
        return False
    totals = np.nansum(sampled_rows, axis=1)
    scale = 10 ** np.rint(np.log10(totals.max()))
    return bool(np.quantile(np.abs(totals / scale - 1), 0.9) > _PROPORTION_TOTAL_TOLERANCE)


def compute_common_depth(depths: Array) -> float:
    """Return a depth that 95% of the samples reach, bounded below so that failed samples do not set it."""
    quantile = np.quantile(depths, _COMMON_DEPTH_QUANTILE, method="lower")
    return float(max(quantile, _MIN_RELATIVE_DEPTH * np.median(depths)))


def compute_thinned_logs(counts: Array, keep_probabilities: Array, prior_count: float) -> Array:
    """Return E ln(thinned count + `prior_count`) for `counts` of shape (n_samples, n_features).

    Each read is kept with its sample's entry of `keep_probabilities`; an entry above 1 only scales the counts.
    This is deterministic rarefaction: its expectation is the same at any depth.
    """
    logs = np.empty(counts.shape)
    table_counts = np.arange(_MAX_TABULATED_COUNT + 1.0)
    for i, (row, probability) in enumerate(zip(counts, keep_probabilities, strict=True)):
        bias = _compute_thinning_bias(probability, prior_count) if probability < 1 else np.zeros(len(_COUNT_GRID))
        # Most counts are small integers, and are looked up.
        table = np.log(table_counts * probability + prior_count) + np.interp(table_counts, _COUNT_GRID, bias)
        table_indices = np.fmin(row, _MAX_TABULATED_COUNT).astype(np.intp)
        logs[i] = table[table_indices]
        untabulated = np.flatnonzero(table_indices != row)
        other_counts = row[untabulated]
        logs[i, untabulated] = np.log(other_counts * probability + prior_count) + np.interp(
            other_counts, _COUNT_GRID, bias
        )
    return logs


def _compute_thinning_bias(probability: float, prior_count: float) -> Array:
    """Return E ln(B + prior_count) - ln(E B + prior_count), with B ~ Binomial(n, probability) for n in `_COUNT_GRID`.

    ln a - ln b is the integral of (exp(-bt) - exp(-at)) / t, and E exp(-Bt) has a closed form.
    """
    counts = _COUNT_GRID[:, None]
    laplace_transform = np.exp(counts * np.log1p(probability * np.expm1(-_QUADRATURE_NODES)))
    differences = np.exp(-counts * probability * _QUADRATURE_NODES) - laplace_transform
    return np.asarray(differences @ np.exp(-prior_count * _QUADRATURE_NODES) * _QUADRATURE_STEP)


def recover_counts(proportions: Array) -> tuple[Array, Array]:
    """Return the counts from which `proportions` were computed, and the mask of samples whose counts are integers.

    A sample's smallest positive proportion is taken for the smallest count that makes its other counts integers,
    or for 1 if none does.
    """
    ratios = proportions / np.where(proportions > 0, proportions, np.inf).min(axis=1, keepdims=True)
    smallest_counts = np.zeros(len(proportions))
    for candidate in range(1, _MAX_SMALLEST_COUNT + 1):
        is_unresolved = smallest_counts == 0
        counts = ratios[is_unresolved] * candidate
        is_checked = counts < _MAX_CHECKED_MULTIPLE * candidate
        is_integral = ~(is_checked & (np.abs(counts - np.rint(counts)) > _INTEGER_TOLERANCE)).any(axis=1)
        has_enough_counts = (is_checked & (counts > candidate)).sum(axis=1) >= _MIN_CHECKED_COUNTS
        smallest_counts[is_unresolved] = candidate * (is_integral & has_enough_counts)
    counts = ratios * np.maximum(smallest_counts, 1)[:, None]
    is_integer = np.abs(counts - np.rint(counts)) <= _INTEGER_TOLERANCE
    return np.where(is_integer, np.rint(counts), counts), smallest_counts > 0
