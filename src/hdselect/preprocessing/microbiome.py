"""Counts of taxa: filter by prevalence, and take centred log-ratios."""

import numpy as np

from hdselect.arrays import Array
from hdselect.preprocessing.base import (
    Preparation,
    RawValues,
    compute_column_medians,
    compute_min_sample_count,
    impute_in_place,
)
from hdselect.preprocessing.counts import (
    MIN_TRAINING_INTEGER_FRACTION,
    check_raw_counts,
    compute_library_sizes,
    estimate_integer_fraction,
)
from hdselect.preprocessing.depth import compute_common_depth, compute_thinned_logs, recover_counts
from hdselect.preprocessing.sample_info import SampleInfo

# Added to each count before the logarithm: the conventional half read.
_PRIOR_COUNT = 0.5
# Proportions are converted to counts if this fraction of the samples gives integers. A heuristic.
_MIN_RECOVERED_FRACTION = 0.8


class Microbiome(Preparation):
    """Centred log-ratios of the taxa that enough samples have.

    Zeros make the log-ratios of a shallow sample unlike those of a deep one. So each log count is its expectation
    under rarefaction to a depth that 95% of the training samples reach, with half a read added.
    Proportions or percentages are first turned back into reads; if they were not made from any, half their
    smallest value is added instead.

    Parameters
    ----------
    min_share : float
        The proportion of the samples in which a taxon must be present. At least three are needed too.

    Attributes
    ----------
    common_depth_ : float or None
        The depth to which samples are rarefied; None if there are no reads.
    kept_ : ndarray of int
        The indices of the taxa that are kept.
    prevalences_ : ndarray
        The proportion of the training samples that have each of those taxa.
    max_absent_share_ : float
        The largest share of the taxa, weighted by prevalence, that one training sample lacked.

    References
    ----------
    Aitchison J (1982). The statistical analysis of compositional data. JRSS B 44:139-177.

    Examples
    --------
    >>> import numpy as np
    >>> from hdselect.preprocessing import Microbiome
    >>> counts = np.random.default_rng(0).poisson([0.001, 2, 30, 400], size=(20, 4))
    >>> Microbiome().fit_transform(counts).shape
    (20, 3)
    """

    name = "microbiome"
    takes_counts = True

    def __init__(self, *, min_share: float = 0.1) -> None:
        self.min_share = min_share

    def _fit_array(self, values: RawValues, sample_info: SampleInfo) -> Array:
        self.n_least_ = compute_min_sample_count(self.min_share, len(compute_library_sizes(values)))
        self._set_kept_features(
            (values.matrix > 0).sum(axis=0) >= self.n_least_, f"is present in {self.n_least_} samples"
        )
        values = values.select_columns(self.kept_)
        is_zero = values.matrix == 0
        self.prevalences_ = 1 - is_zero.mean(axis=0)
        self.max_absent_share_ = float((is_zero @ self.prevalences_).max() / self.prevalences_.sum())
        totals = compute_library_sizes(values)
        is_count_data = estimate_integer_fraction(values.matrix) > MIN_TRAINING_INTEGER_FRACTION
        self.restores_reads_ = not is_count_data and bool(
            recover_counts(values.matrix)[1].mean() >= _MIN_RECOVERED_FRACTION
        )
        if self.restores_reads_:
            values = self._convert_to_counts(values)
            totals = compute_library_sizes(values)
        self.common_depth_ = compute_common_depth(totals) if is_count_data or self.restores_reads_ else None
        proportions = values.matrix / totals[:, None]
        self.least_share_ = float(proportions[proportions > 0].min())
        logs = self._compute_logs(values)
        self.fills_ = compute_column_medians(logs)
        return self._center_logs(logs)

    def _transform_array(self, values: RawValues) -> Array:
        if self.restores_reads_:
            values = self._convert_to_counts(values)
        elif self.common_depth_:
            check_raw_counts(values)
        return self._center_logs(self._compute_logs(values))

    def _convert_to_counts(self, values: RawValues) -> RawValues:
        compute_library_sizes(values)  # Raises for negative values and empty samples.
        return values._replace(matrix=recover_counts(values.matrix)[0])

    def _compute_logs(self, values: RawValues) -> Array:
        totals = compute_library_sizes(values)
        if self.common_depth_:
            return compute_thinned_logs(values.matrix, self.common_depth_ / totals, _PRIOR_COUNT)
        return np.asarray(np.log(values.matrix / totals[:, None] + _PRIOR_COUNT * self.least_share_))

    def _center_logs(self, logs: Array) -> Array:
        """Impute `logs` in place, and subtract each sample's mean."""
        logs = impute_in_place(logs, self.fills_)
        return np.asarray(logs - logs.mean(axis=1, keepdims=True))

    def describe(self) -> str:
        zero_handling = "half the least proportion was added"
        if self.restores_reads_:  # The depths are inferred from rounding, so none is stated.
            zero_handling = (
                "proportions were scaled to whole multiples of each sample's least one, half a unit was added, and "
                "logs were averaged over rarefaction to a common total"
            )
        elif self.common_depth_:
            zero_handling = (
                f"half a read was added, and logs were averaged over rarefaction to {self.common_depth_:,.0f} reads"
            )
        return (
            f"The {len(self.kept_):,} of {len(self.kept_) + self.n_dropped_:,} taxa present in at least "
            f"{self.n_least_} samples were expressed as centred log-ratios; {zero_handling}."
        )
