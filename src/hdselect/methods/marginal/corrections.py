"""Corrections of the t-test for small samples, unequal variances, and skewed or heavy-tailed values."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma, fdtr, polygamma
from scipy.stats import iqr

from hdselect.arrays import Array

_MIN_POOLED_FEATURES = 10  # A heuristic: fewer features estimate a prior too poorly to shrink towards it.
_CRITICAL_Z = 2.33  # The one-sided 1% point of the normal distribution.
_OUTLIER_ALPHA = 0.01  # A heuristic: the Bonferroni level, per tail, at which a variance is an outlier under the prior.
# A heuristic: log variances this many robust standard deviations from the median do not enter the prior.
_MAX_LOG_VARIANCE_Z = 6


def moderate_variances(variances: Array, df: int, is_eligible: Array) -> tuple[Array, Array]:
    """Return `variances` shrunk towards their empirical Bayes prior (Smyth 2004), and their degrees of freedom.

    A variance that is an outlier under the prior, for example because of other units, is unchanged.
    """
    is_pooled = is_eligible & (variances > 0)
    if np.count_nonzero(is_pooled) < _MIN_POOLED_FEATURES:
        return variances, np.full(len(variances), float(df))
    log_variances = np.log(variances[is_pooled]) - digamma(df / 2) + np.log(df / 2)
    log_variances = log_variances[
        np.abs(log_variances - np.median(log_variances))
        < _MAX_LOG_VARIANCE_Z * max(iqr(log_variances, scale="normal"), polygamma(1, df / 2) ** 0.5)
    ]
    excess_variance = log_variances.var(ddof=1) - polygamma(1, df / 2)
    max_half_df = df * len(log_variances) / 2
    half_prior_df = (
        max_half_df
        if excess_variance <= polygamma(1, max_half_df)
        else brentq(lambda x: polygamma(1, x) - excess_variance, 1e-4, max_half_df)
    )
    prior_variance = np.exp(log_variances.mean() + digamma(half_prior_df) - np.log(half_prior_df))
    quantiles = fdtr(df, 2 * half_prior_df, variances / prior_variance)
    is_outlier = (np.minimum(quantiles, 1 - quantiles) < _OUTLIER_ALPHA / len(log_variances)) & (variances > 0)
    prior_df = np.where(is_eligible & ~is_outlier, 2 * half_prior_df, 0.0)
    return (prior_df * prior_variance + df * variances) / (prior_df + df), prior_df + df


def estimate_variance_inflation(ratios: Array, ratio_noise: Array, uses_pooled_ratio: Array) -> tuple[Array, Array]:
    """Return the variance inflation of each score from unequal variances, and the relative variance of that estimate.

    `ratios` are sandwich variances divided by model-based ones, and `ratio_noise` their relative sampling variances.
    Unshrunk ratios would lose a quarter of the discoveries on homoscedastic data, so they are shrunk towards a pooled
    ratio, which is 1 unless their mean or variance is significant. A ratio that is itself significant is not shrunk.
    Features in `uses_pooled_ratio` always get the pooled ratio.
    """
    pooled_ratio = 1.0
    between_variance = 0.0
    is_pooled = ratio_noise > 0
    if np.count_nonzero(is_pooled) >= _MIN_POOLED_FEATURES:
        weights = 1 / (ratio_noise[is_pooled] + np.median(ratio_noise[is_pooled]))
        pooled_ratio += _compute_significant_mean(ratios[is_pooled] - 1, weights)
        between_variance = _compute_significant_mean(
            (ratios[is_pooled] / pooled_ratio - 1) ** 2 - ratio_noise[is_pooled], weights**2
        )
    reliability = between_variance / np.maximum(between_variance + ratio_noise, 1e-300)
    reliability[np.log(np.maximum(ratios, 1e-300) / pooled_ratio) > _CRITICAL_Z * np.sqrt(ratio_noise)] = 1
    reliability[uses_pooled_ratio] = 0
    return np.maximum(pooled_ratio + reliability * (ratios - pooled_ratio), 1), reliability * ratio_noise


def _compute_significant_mean(values: Array, weights: Array) -> float:
    """Return the weighted mean of `values` if it is significantly positive, and otherwise 0."""
    mean = float(np.average(values, weights=weights))
    return mean if mean > _CRITICAL_Z * np.linalg.norm(weights * (values - mean)) / weights.sum() else 0.0


def correct_for_shape(z: Array, skewness: Array, kurtosis: Array, is_binary: Array) -> Array:
    """Return the non-negative scores `z`, corrected for their null skewness (in their direction) and excess kurtosis.

    The corrections are the Wilson-Hilferty cube root and the tail of a t distribution. Scores only decrease, except in
    the short tail of a binary feature, as when the few carriers of a mutation all die early.
    """
    skewness = np.where(np.abs(skewness) < 1e-6, 1e-6, skewness)
    skew_term = np.maximum(skewness * z / 2, -0.9)
    skew_corrected = 6 / skewness * (np.cbrt(1 + skew_term) - 1) + skewness / 6
    df = 6 / np.maximum(kurtosis, 1e-9)
    tail_corrected = np.minimum(skew_corrected, np.sqrt(df * np.log1p(z * z / df)))
    return np.asarray(
        np.where(is_binary & (skewness < 0), np.maximum(skew_corrected, z), np.clip(tail_corrected, 0, z))
    )
