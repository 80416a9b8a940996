"""The applicability domain: Hotelling's T² within the leading principal components, and the residual from them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from hdselect.arrays import Array
from hdselect.stats.decomposition import compute_leading_axes

# Bounds on the components: their count, the samples per component and the smallest eigenvalue ratio. Heuristics.
_MAX_COMPONENTS = 12
_MIN_SAMPLES_PER_COMPONENT = 5
_MIN_EIGENVALUE_RATIO = 1e-10
_FOLD_COUNT = 5
# A limit is this many standard deviations above the median of a log-normal tail, which is fitted through the median
# and `_TAIL_QUANTILE` of the left-out statistics. A few outlying training samples then cannot raise it.
_LIMIT_Z_SCORE = 3.0
_TAIL_QUANTILE = 0.9
# The smallest statistic, in units of the mean variance. Below it a residual is rounding error.
_MIN_STATISTIC = 1e-10


@dataclass(frozen=True)
class ApplicabilityDomain:
    """The principal components of the standardised training samples, with the limits of a new sample's distances."""

    feature_names: list[str]
    means: Array
    scales: Array
    components: Array
    """Of shape (n_components, n_features)."""
    variances: Array
    """The variance along each component."""
    limits: Array
    """The limits of T² and of the mean squared residual."""

    @classmethod
    def fit(cls, feature_names: list[str], values: Array, cluster_ids: Array, share_scale: bool) -> ApplicabilityDomain:
        """Fit the domain to `values`, of shape (n_samples, n_features), none of which is constant.

        A training sample has a smaller residual than a new one and, with many features, a larger T². So each limit is
        the larger of those of the training samples and of left-out folds of whole clusters. With `share_scale`, as for
        a spectrum, all features are divided by one standard deviation.
        """
        cluster_count = len(np.unique(cluster_ids))
        component_count = min(_MAX_COMPONENTS, cluster_count // _MIN_SAMPLES_PER_COMPONENT, values.shape[1] // 2)
        overall_stds = values.std(axis=0)

        def fit_components(training: Array) -> ApplicabilityDomain:
            means = training.mean(axis=0)
            # A rare feature can be constant without one fold.
            scales = np.where(np.ptp(training, axis=0) > 0, training.std(axis=0), overall_stds)
            if share_scale:
                scales[:] = np.sqrt(np.mean(scales**2))
            axes = compute_leading_axes((training - means) / scales, _MIN_EIGENVALUE_RATIO, component_count)
            return cls(feature_names, means, scales, axes.vectors, axes.values / len(training), np.ones(2))

        folds = np.random.default_rng(0).permutation(cluster_count)[np.unique(cluster_ids, return_inverse=True)[1]]
        folds %= _FOLD_COUNT
        left_out = [
            fit_components(values[folds != fold]).compute_ratios(values[folds == fold]) for fold in range(_FOLD_COUNT)
        ]
        domain = fit_components(values)
        limits = np.maximum(_estimate_limits(np.vstack(left_out)), _estimate_limits(domain.compute_ratios(values)))
        return replace(domain, components=domain.components.astype(np.float32), limits=limits)

    def compute_ratios(self, values: Array, is_present: Array | slice = slice(None)) -> Array:
        """Return T² and the residual as multiples of their limits, of shape (n_samples, 2).

        `values` holds the features that the mask `is_present` marks.
        """
        standardized = (values - self.means[is_present]) / self.scales[is_present]
        components = self.components[:, is_present].astype(np.float64)
        scores = standardized @ np.linalg.pinv(components)
        t_squared = (scores**2 / self.variances).sum(axis=1)
        residuals = np.square(standardized - scores @ components).mean(axis=1)
        return np.asarray(np.column_stack([t_squared, residuals]) / self.limits)


def _estimate_limits(statistics: Array) -> Array:
    """Return the upper limit of each column of the left-out `statistics`."""
    medians, upper = np.quantile(np.log(np.maximum(statistics, _MIN_STATISTIC)), [0.5, _TAIL_QUANTILE], axis=0)
    return np.asarray(np.exp(medians + _LIMIT_Z_SCORE * (upper - medians) / ndtri(_TAIL_QUANTILE)))
