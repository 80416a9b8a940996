"""Sequencing counts: filter, normalise by TMM, and take log counts per million, as edgeR does."""

import numpy as np

from hdselect.arrays import Array
from hdselect.errors import InputError, format_parameter_name
from hdselect.preprocessing.base import Preparation, RawValues, compute_min_sample_count, impute_in_place
from hdselect.preprocessing.depth import compute_common_depth, compute_thinned_logs
from hdselect.preprocessing.sample_info import SampleInfo

# The proportion of log ratios (M-values) trimmed from each tail: edgeR's default `logratioTrim`.
_LOG_RATIO_TRIM = 0.3
# The proportion of log abundances (A-values) trimmed from each tail: edgeR's default `sumTrim`.
_ABUNDANCE_TRIM = 0.05
# Training data with a larger fraction of integers, that is a majority, are raw counts.
MIN_TRAINING_INTEGER_FRACTION = 0.5
# New data with a smaller fraction of integers are not counts. A heuristic, low so that estimated counts pass.
_MIN_NEW_INTEGER_FRACTION = 0.05
_MILLION = 1e6


class Counts(Preparation):
    """Log2 counts per million of the genes that have enough reads, normalised for depth and composition.

    The values are those of edgeR's `calcNormFactors` and `cpm(log=TRUE)`, with the reference sample and the mean
    depth fixed in training. Logs of low counts still depend on depth. So if `fit` is given a `y` that is associated
    with depth, each log is replaced by its expectation under binomial thinning to a common depth.

    Parameters
    ----------
    min_count : float
        A gene is kept if it has this many reads, at the median depth, in `min_share` of the samples.
    min_share : float
        At least three samples are needed too.
    prior_count : float
        Added before the logarithm, at the mean depth.

    Attributes
    ----------
    factors_ : ndarray of shape (n_samples,)
        The training samples' TMM factors, whose product is 1.
    common_depth_ : float or None
        The depth to which samples are thinned, if they are.
    kept_ : ndarray of int
        The indices of the genes that are kept.

    References
    ----------
    Robinson MD, Oshlack A (2010). A scaling normalization method for differential expression analysis of RNA-seq
    data. Genome Biology 11:R25.

    Examples
    --------
    >>> import numpy as np
    >>> from hdselect.preprocessing import Counts
    >>> counts = np.random.default_rng(0).poisson([0.1, 50, 200, 900], size=(20, 4))
    >>> Counts().fit(counts).transform(counts[:1]).shape
    (1, 3)
    """

    name = "counts"
    takes_counts = True

    def __init__(self, *, min_count: float = 10, min_share: float = 0.1, prior_count: float = 2) -> None:
        self.min_count = min_count
        self.min_share = min_share
        self.prior_count = prior_count

    def _fit_array(self, values: RawValues, sample_info: SampleInfo) -> Array:
        if not self.prior_count > 0:
            raise InputError(f"{format_parameter_name('prior_count')} must be above 0; got {self.prior_count!r}.")
        totals = compute_library_sizes(values)
        self.n_least_ = compute_min_sample_count(self.min_share, len(totals))
        is_expressed = values.matrix >= (self.min_count * totals / np.median(totals))[:, None]
        self._set_kept_features(
            is_expressed.sum(axis=0) >= self.n_least_,
            f"has {self.min_count:g} reads in {self.n_least_} samples",
        )
        values = values.select_columns(self.kept_)
        counts = _ensure_row_major(values.matrix)
        if self.n_dropped_:
            totals = compute_library_sizes(values)
        self.reference_ = np.nan_to_num(counts[_find_reference_sample(counts, totals)])
        depths = self._compute_effective_depths(counts, totals)
        self.centre_ = float(np.exp(np.log(depths / totals).mean()))
        depths /= self.centre_
        self.factors_ = depths / totals
        self.mean_depth_ = float(depths.mean())
        self.had_reads_ = estimate_integer_fraction(counts) > MIN_TRAINING_INTEGER_FRACTION
        is_confounded = sample_info.is_associated_with(depths) or sample_info.is_associated_with(totals)
        self.common_depth_ = compute_common_depth(depths) if is_confounded else None
        logs = self._compute_log_cpm(counts, depths)
        self.fills_ = logs.mean(axis=0)
        if np.isnan(self.fills_).any():
            self.fills_ = np.nanmean(logs, axis=0)
            impute_in_place(logs, self.fills_)
        return logs

    def _transform_array(self, values: RawValues) -> Array:
        if self.had_reads_:
            check_raw_counts(values)
        counts = _ensure_row_major(values.matrix)
        depths = self._compute_effective_depths(counts, compute_library_sizes(values)) / self.centre_
        return impute_in_place(self._compute_log_cpm(counts, depths), self.fills_)

    def _compute_effective_depths(self, counts: Array, totals: Array) -> Array:
        """Return each sample's library size in `totals`, times its TMM factor against `reference_`."""
        reference_total = float(self.reference_.sum())
        return totals * [
            _compute_tmm_factor(row, total, self.reference_, reference_total)
            for row, total in zip(counts, totals, strict=True)
        ]

    def _compute_log_cpm(self, counts: Array, depths: Array) -> Array:
        """Return log2 counts per million, after scaling or thinning each sample from its entry of `depths`."""
        target_depth = self.common_depth_ or self.mean_depth_
        if self.common_depth_:
            logs = compute_thinned_logs(counts, target_depth / depths, self.prior_count)
        else:
            logs = counts * (target_depth / depths)[:, None]
            np.log(np.add(logs, self.prior_count, out=logs), out=logs)
        logs -= np.log((target_depth + 2 * self.prior_count) / _MILLION)
        logs /= np.log(2)
        return logs

    @property
    def has_log2_output(self) -> bool:
        return True

    def describe(self) -> str:
        text = (
            f"Counts were kept for the {len(self.kept_):,} of {len(self.kept_) + self.n_dropped_:,} variables with at "
            f"least {self.min_count:g} reads (at the median depth) in at least {self.n_least_} samples, normalised by "
            f"the trimmed mean of M-values, and expressed as log2 counts per million with a prior count of "
            f"{self.prior_count:g}."
        )
        if self.common_depth_:
            text += (
                " As sequencing depth followed the outcome, each log count was replaced by its mean under random "
                f"thinning to {self.common_depth_:,.0f} reads."
            )
        return text


def compute_library_sizes(values: RawValues) -> Array:
    """Return each sample's total count. Raise `InputError` for a negative count or a total of 0."""
    values.check_negative_cells(values.matrix < 0, "counts cannot be negative")
    totals: Array = values.matrix.sum(axis=1)
    if np.isnan(totals).any():
        totals = np.nansum(values.matrix, axis=1)
    values.check_samples(totals == 0, "has no reads")
    return totals


def estimate_integer_fraction(numbers: Array) -> float:
    """Return the fraction of integers among the positive values, estimated from about ten evenly spaced rows."""
    sampled_rows = numbers[:: max(1, len(numbers) // 10)]
    positive = sampled_rows[sampled_rows > 0]
    return float(np.mean(positive == np.rint(positive))) if len(positive) else 1.0


def check_raw_counts(values: RawValues) -> None:
    """Raise `InputError` if hardly any of the positive `values` are integers."""
    if estimate_integer_fraction(values.matrix) < _MIN_NEW_INTEGER_FRACTION:
        raise InputError("Training had raw counts, but these values are proportions, or have been prepared already.")


def _find_reference_sample(counts: Array, totals: Array) -> int:
    """Return the index of the sample whose upper quartile, relative to its total, is nearest the mean, as edgeR does.

    If most upper quartiles are 0, return that of the sample with the largest sum of square-rooted counts.
    """
    counts = np.nan_to_num(counts) if np.isnan(counts.sum()) else counts
    rank = 0.75 * (counts.shape[1] - 1)  # One partition of each row is far faster than numpy.quantile.
    upper_tails = (np.partition(row, int(rank))[int(rank) :] for row in counts)
    adjacent_values = np.array([(tail[0], tail[1:].min(initial=tail.max())) for tail in upper_tails])
    quartiles = adjacent_values @ [1 - rank % 1, rank % 1] / totals
    if np.median(quartiles) < 1e-20:
        return int(np.sqrt(counts).sum(axis=1).argmax())
    return int(np.abs(quartiles - quartiles.mean()).argmin())


def _compute_tmm_factor(counts: Array, total: float, reference: Array, reference_total: float) -> float:
    """Return 2 to the power of the trimmed, precision-weighted mean of one sample's log2 ratios to `reference`."""
    is_shared = (counts > 0) & (reference > 0)
    if not is_shared.all():
        shared_indices = np.flatnonzero(is_shared)  # Indexing by integers is several times faster than by a mask.
        counts = counts[shared_indices]
        reference = reference[shared_indices]
    if not len(counts):
        return 1.0
    proportions = counts / total
    reference_proportions = reference / reference_total
    log_ratios = np.log2(proportions / reference_proportions)
    abundances = np.log2(proportions) + np.log2(reference_proportions)
    kept = np.flatnonzero(_is_untrimmed(log_ratios, _LOG_RATIO_TRIM) & _is_untrimmed(abundances, _ABUNDANCE_TRIM))
    variances = (1 - proportions[kept]) / counts[kept] + (1 - reference_proportions[kept]) / reference[kept]
    if not len(kept) or not variances.all():
        return float(2 ** np.median(log_ratios))
    return float(2 ** np.average(log_ratios[kept], weights=1 / variances))


def _is_untrimmed(values: Array, trim: float) -> Array:
    """Return the mask of `values` that are in neither tail of proportion `trim`."""
    tail_size = int(len(values) * trim)
    return np.asarray(_is_above_lower_tail(values, tail_size) & _is_above_lower_tail(-values, tail_size))


def _is_above_lower_tail(values: Array, tail_size: int) -> Array:
    """Return the mask of `values` whose rank, averaged over ties, is at least `tail_size + 1`.

    Partitioning is far faster than ranking.
    """
    threshold = np.partition(values, tail_size)[tail_size]
    is_at_or_above = values >= threshold
    is_above = values > threshold
    threshold_rank = len(values) - (np.count_nonzero(is_at_or_above) + np.count_nonzero(is_above) - 1) / 2
    return np.asarray(is_at_or_above if threshold_rank >= tail_size + 1 else is_above)


def _ensure_row_major(numbers: Array) -> Array:
    """Return `numbers`, copied if its rows are not contiguous."""
    return numbers if numbers.strides[1] == numbers.itemsize else np.ascontiguousarray(numbers)
