"""The marginal p-value and q-value of each candidate feature. Other methods call `compute_associations`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import false_discovery_control
from sklearn.utils.extmath import randomized_svd

from hdselect.arrays import Array
from hdselect.core.association_data import AssociationData
from hdselect.core.cache import get_or_compute
from hdselect.core.fit_data import FitData
from hdselect.core.threads import limit_blas_threads, map_in_order
from hdselect.methods.marginal.component_tests import MIN_P_VALUE, ComponentScores, ComponentTest, FeatureStatistics
from hdselect.methods.marginal.components import build_error_components
from hdselect.methods.marginal.weights import stabilize_weights
from hdselect.stats.clusters import subtract_cluster_minima
from hdselect.stats.outliers import ColumnLimits, compute_robust_weights
from hdselect.stats.residualization import Residualizer

# All five are heuristics; docs/methods/associations.md describes the sample weights.
# A sample whose variance exceeds the median sample's by more than this factor is down-weighted.
_MAX_INLIER_VARIANCE_RATIO = 2.0
_MIN_FEATURES_FOR_WEIGHTS = 20  # Fewer features estimate a sample's variance too poorly.
_MAX_FACTORS = 3  # Leading principal components that are discounted from a sample's variance.
_MIN_ROWS_PER_FACTOR = 8  # With fewer rows per component, the components would fit single samples.
_N_SCREENING_ROWS = 12  # Rows that are inspected first, to skip continuous columns quickly.
_N_LEVEL_DECIMALS = 6  # Values within blocks that agree to this many decimals of their range are one level.
# Two heuristics of `has_decisive_association`. With fewer independent samples, permutations may not reach any level.
_MIN_DECISIVE_CLUSTER_COUNT = 1000
_MAX_DECISIVE_P_VALUE = 1e-10


class Associations(NamedTuple):
    """Marginal test results, with one entry per candidate except in `sample_weights`."""

    p_values: Array
    q_values: Array
    z_scores: Array
    """A normal score with the association's sign. With several classes, that of the most correlated class."""
    class_indices: Array
    """The index of that class."""
    inflation: Array
    """The factor by which unequal variances inflate the variance of the effect."""
    n_distinct_values: Array
    """The number of distinct values: 1, 2, 3 (evenly spaced, as genotypes are), or 4 for any other."""
    sample_weights: Array
    """Per row of `fit_data.units.row_indices`: below 1 where a unit has a far larger variance than the others."""
    is_moderated: bool


def compute_associations(fit_data: FitData, n_jobs: int | None = 1) -> Associations:
    """Test each candidate alone, beside the covariates, on the units and within the blocks of `fit_data.design`.

    The columns of a category get one p-value, which counts once in the Benjamini-Hochberg adjustment.
    """
    return get_or_compute(_test_with_outliers, stabilize_weights(fit_data.robust_units), n_jobs=n_jobs)


def has_decisive_association(fit_data: FitData, column_indices: Array) -> bool:
    """Return whether one of a few columns is so strongly associated with the outcome that no global test is needed.

    Bonferroni's correction is for all candidates, so `column_indices` may have been chosen with the outcome.
    """
    if not len(column_indices) or fit_data.n_clusters < _MIN_DECISIVE_CLUSTER_COUNT:
        return False
    covariate_indices = fit_data.covariate_indices
    columns = fit_data.get_columns(np.r_[covariate_indices, column_indices])
    subset = FitData(columns, fit_data.outcome, np.arange(len(covariate_indices)), fit_data.design)
    min_p_value = compute_associations(subset).p_values.min()
    return bool(min_p_value * len(fit_data.candidate_indices) <= _MAX_DECISIVE_P_VALUE)


def _test_with_outliers(fit_data: FitData, n_jobs: int | None) -> Associations:
    """Test with all gross outliers down-weighted. For a supported one, keep a stronger test on the fits' data."""
    tests = _test_candidates(fit_data, fit_data.outlier_limits, n_jobs)
    fit_limits = fit_data.winsorized.limits
    is_supported = np.isin(
        fit_data.candidate_indices, np.setdiff1d(fit_data.outlier_limits.indices, fit_limits.indices)
    )
    if not is_supported.any():
        return tests
    unclipped = _test_candidates(replace(fit_data, outcome=fit_data.winsorized.outcome), fit_limits, n_jobs)
    is_stronger = is_supported & (unclipped.p_values < tests.p_values)
    p_values = np.where(is_stronger, unclipped.p_values, tests.p_values)
    return tests._replace(
        p_values=p_values,
        q_values=compute_q_values(p_values, fit_data.category_indices, tests.n_distinct_values > 1),
        z_scores=np.where(is_stronger, unclipped.z_scores, tests.z_scores),
        inflation=np.where(is_stronger, unclipped.inflation, tests.inflation),
    )


def _test_candidates(fit_data: FitData, limits: ColumnLimits, n_jobs: int | None) -> Associations:
    """Return the tests of all candidates, clipped to `limits` and combined over the error components."""
    with limit_blas_threads():
        data = AssociationData(fit_data, limits)
        n_candidates = len(fit_data.candidate_indices)
        categories = fit_data.category_indices
        centering = Residualizer(np.empty((0, data.n_rows)), data.n_rows)
        sample_weights = compute_sample_weights(data)
        responses = centering.compute_residuals(data.test_response)
        components = build_error_components(data, data.outcome.weights * sample_weights)
        tests = [ComponentTest(component, responses, data.outcome) for component in components]
        tests = [test for test in tests if test.is_informative]

        def compute_statistics(columns: Array) -> tuple[Array, list[FeatureStatistics]]:
            centered = centering.compute_residuals(columns)
            counts = _count_distinct_values(_remove_block_levels(columns, data.outcome.blocks))
            return counts, [test.compute_statistics(centered) for test in tests]

        blocks = list(
            map_in_order(lambda block: compute_statistics(data.get_candidates(block)), data.iter_block_slices(), n_jobs)
        )
        blocks += [compute_statistics(data.get_reference_indicators())] if categories else []
        n_distinct_values = np.concatenate([counts for counts, _ in blocks])
        scores = [
            test.compute_scores(
                FeatureStatistics(
                    *map(np.concatenate, zip(*(statistics[component_index] for _, statistics in blocks), strict=True))
                ),
                n_distinct_values,
            )
            for component_index, test in enumerate(tests)
        ]
        if not scores:
            ones = np.ones(n_candidates)
            zeros = np.zeros(n_candidates)
            return Associations(
                ones, ones, zeros, zeros.astype(np.intp), ones, n_distinct_values[:n_candidates], sample_weights, False
            )

        for category_index, category in enumerate(categories):
            levels = centering.compute_residuals(data.get_level_indicators(category))
            members = np.r_[category, n_candidates + category_index]
            for test, result in zip(tests, scores, strict=True):
                strongest = members[np.argmax(result.z[members] ** 2 / np.maximum(result.discount[members], 1e-9))]
                result.p_values[members] = test.compute_category_p_value(levels, result.discount[strongest])
                result.information[members] = result.information[members].sum()

    is_joint_test = np.full(n_candidates, len(responses) > 1)
    for category in categories:
        is_joint_test[category] = True
    p_values, z, output_indices, inflation = combine_components(
        [ComponentScores(*(values[:n_candidates] for values in result)) for result in scores], is_joint_test
    )
    classes = np.unique(data.outcome.stratification_labels)[output_indices] if len(responses) > 1 else output_indices
    q_values = compute_q_values(p_values, categories, n_distinct_values[:n_candidates] > 1)
    is_moderated = any(test.is_moderated for test in tests)
    return Associations(
        p_values, q_values, z, classes, inflation, n_distinct_values[:n_candidates], sample_weights, is_moderated
    )


def compute_sample_weights(data: AssociationData) -> Array:
    """Return weights below 1 for samples with a far larger variance than the others. They do not depend on y."""
    if len(data.fit_data.candidate_indices) < _MIN_FEATURES_FOR_WEIGHTS:
        return np.ones(data.n_rows)
    variance_ratios = data.compute_variance_ratios()
    n_factors = min(_MAX_FACTORS, data.n_rows // _MIN_ROWS_PER_FACTOR)
    if variance_ratios.max() > _MAX_INLIER_VARIANCE_RATIO and n_factors:
        # Discount the variance along factors that other samples share, which is often the signal itself.
        z = data.create_residualizer(1 / variance_ratios).compute_residuals(data.candidate_subset, scale=True)
        _, singular_values, factors = randomized_svd(z, n_factors, n_iter=2, random_state=0)
        unique_fractions = np.maximum(
            1 - singular_values**2 @ factors**2 / np.maximum((z * z).sum(axis=0), 1e-300), 1e-9
        )
        variance_ratios *= np.minimum(unique_fractions / np.median(unique_fractions), 1)
    return compute_robust_weights(variance_ratios, _MAX_INLIER_VARIANCE_RATIO)


def _remove_block_levels(columns: Array, blocks: Array | None) -> Array:
    """Return `columns` (n_features, n_samples) above their minimum in each of any `blocks`, scaled to at most 1."""
    if blocks is None:
        return columns
    heights = subtract_cluster_minima(columns, blocks)
    return np.asarray(np.round(heights / np.maximum(heights.max(axis=1, keepdims=True), 1e-300), _N_LEVEL_DECIMALS))


def _count_distinct_values(columns: Array) -> Array:
    """Return `Associations.n_distinct_values` for `columns` of shape (n_features, n_samples)."""
    counts = np.full(len(columns), 4)
    may_be_discrete = np.count_nonzero(np.diff(np.sort(columns[:, :_N_SCREENING_ROWS]), axis=1), axis=1) < 3
    screened = columns if may_be_discrete.all() else columns[may_be_discrete]
    low = screened.min(axis=1, keepdims=True)
    high = screened.max(axis=1, keepdims=True)
    is_extreme = (screened == low) | (screened == high)
    has_three_levels = (is_extreme | (screened == (low + high) / 2)).all(axis=1)
    counts[may_be_discrete] = np.select([(low == high)[:, 0], is_extreme.all(axis=1), has_three_levels], [1, 2, 3], 4)
    return counts


def combine_components(
    component_scores: Sequence[ComponentScores], is_joint_test: Array
) -> tuple[Array, Array, Array, Array]:
    """Combine the components by Stouffer's method, weighted by information. Return p, z, outputs and inflation."""
    if len(component_scores) == 1:
        return (
            component_scores[0].p_values,
            component_scores[0].z,
            component_scores[0].output_index,
            component_scores[0].inflation,
        )
    stacked = ComponentScores(*map(np.array, zip(*component_scores, strict=True)))
    total_information = stacked.information.sum(axis=0)
    weights = np.sqrt(stacked.information / np.where(total_information > 0, total_information, 1))
    leading = (weights * np.abs(stacked.z)).argmax(axis=0), np.arange(len(total_information))
    z = (weights * stacked.z * (stacked.output_index == stacked.output_index[leading])).sum(axis=0)
    joint_p_values = ndtr((weights * ndtri(np.minimum(stacked.p_values, 0.999))).sum(axis=0))
    p_values = np.where(is_joint_test & (total_information > 0), joint_p_values, 2 * ndtr(-np.abs(z)))
    return np.maximum(p_values, MIN_P_VALUE), z, stacked.output_index[leading], stacked.inflation[leading]


def compute_q_values(p_values: Array, categories: Sequence[Array], has_variance: Array) -> Array:
    """Return Benjamini-Hochberg q-values. A category counts as one test, and a constant column as none."""
    representatives = np.arange(len(p_values))
    q_values = np.ones(len(p_values))
    for category in categories:
        representatives[category] = category[np.argmin(np.where(has_variance[category], p_values[category], np.inf))]
    tested_indices = np.flatnonzero(np.bincount(representatives[has_variance]))
    if len(tested_indices):
        q_values[tested_indices] = false_discovery_control(p_values[tested_indices])
    return np.asarray(q_values[representatives])
