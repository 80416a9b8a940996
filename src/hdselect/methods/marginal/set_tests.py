"""Competitive tests of sets of features, which allow for the correlation within a set (docs/methods/gene-sets.md).

A set's *contrast* is, in each sample, the mean of its standardised members minus the mean of the other features. It is
tested like a single feature, so its variance includes every correlation, and the study design applies unchanged.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.stats import false_discovery_control

from hdselect.arrays import Array
from hdselect.core.association_data import AssociationData
from hdselect.core.fit_data import FitData
from hdselect.core.threads import limit_blas_threads
from hdselect.methods.marginal.associations import combine_components, compute_sample_weights
from hdselect.methods.marginal.component_tests import ComponentTest, FeatureStatistics
from hdselect.methods.marginal.components import build_error_components
from hdselect.methods.marginal.weights import stabilize_weights
from hdselect.stats.residualization import Residualizer

MIN_SET_SIZE = 2
"""A set is tested if it has this many features that vary, and so has its complement."""
# Values per batch of contrasts, and per block of members that is read for it: 32 MiB of float64.
_BATCH_VALUES = 2**22
_CONTINUOUS = 4  # The value of `n_distinct_values` for a feature that is not discrete.
_MIN_VARIANCE = 1e-14  # The float64 rounding error of sums over unit-norm vectors.


class SetTests(NamedTuple):
    """The results of `compute_set_tests`. The first five fields have one entry per tested set."""

    set_indices: Array
    membership: sparse.csr_array
    """Of shape (n_tested_sets, n_candidates), without the candidates that do not vary."""
    p_values: Array
    q_values: Array
    output_indices: Array
    """The row of `correlations`, such as a class, in which the set stands out most."""
    correlations: Array
    """Of shape (n_outputs, n_candidates): partial correlations with the outcome. NaN if a candidate does not vary."""
    output_labels: Array
    """The class code or the outcome's index, for each output."""


class _FeatureSummary(NamedTuple):
    """The candidates, scaled so that their residuals on the covariates have unit norm over all error components."""

    scales: Array
    """The factor of each candidate; 0 if it does not vary."""
    total: Array
    """The sum of the scaled candidates, per sample."""
    loadings: list[Array]
    """Per component, of shape (n_candidates, rank): the coordinates in its basis of the outcome."""
    sums_of_squares: Array
    """Per component, over all candidates."""


def compute_set_tests(fit_data: FitData, membership: sparse.csr_array) -> SetTests:
    """Test whether each set's mean association with the outcome differs from that of the other candidates.

    `membership` holds 0 and 1, with shape (n_sets, n_candidates).
    """
    with limit_blas_threads():
        data = AssociationData(stabilize_weights(fit_data.robust_units))
        responses = _center_rows(data.test_response)
        components = build_error_components(data, data.outcome.weights * compute_sample_weights(data))
        tests = [ComponentTest(component, responses, data.outcome) for component in components]
        tests = [test for test in tests if test.is_informative]
        if not tests:
            raise ValueError("The covariates and the study design leave no degrees of freedom for a test.")
        features = _summarize_features(data, tests)

        is_varying = features.scales > 0
        membership = sparse.csr_array(membership @ sparse.diags_array(is_varying, dtype=np.float64))
        membership.eliminate_zeros()
        sizes = np.diff(membership.indptr)
        set_indices = np.flatnonzero(np.minimum(sizes, is_varying.sum() - sizes) >= MIN_SET_SIZE)
        if not len(set_indices):
            raise ValueError(f"No set has {MIN_SET_SIZE} variables that vary, and as many outside it.")
        membership = membership[set_indices]

        scores = []
        for index, statistics in enumerate(_compute_contrast_statistics(data, tests, features, membership)):
            discounted = _discount_heterogeneity(statistics, tests[index], features, index, membership)
            # Sets differ in size and correlation, so their variances have no common prior.
            scores.append(
                tests[index].compute_scores(discounted, np.full(len(set_indices), _CONTINUOUS), may_moderate=False)
            )
    p_values, _, output_indices, _ = combine_components(scores, np.full(len(set_indices), len(responses) > 1))
    has_several_classes = data.outcome.has_classes and len(responses) > 1
    return SetTests(
        set_indices,
        membership,
        p_values,
        false_discovery_control(p_values),
        output_indices,
        np.where(is_varying, _compute_correlations(tests, features, responses), np.nan),
        np.unique(data.outcome.stratification_labels) if has_several_classes else np.arange(len(responses)),
    )


def _center_rows(rows: Array) -> Array:
    n_samples = rows.shape[1]
    return Residualizer(np.empty((0, n_samples)), n_samples).compute_residuals(rows)


def _summarize_features(data: AssociationData, tests: list[ComponentTest]) -> _FeatureSummary:
    """Read all candidates once. Their scales do not depend on the outcome, so a contrast is a fixed feature."""
    n_candidates = len(data.fit_data.candidate_indices)
    scales = np.zeros(n_candidates)
    total = np.zeros(data.n_rows)
    loadings = [np.empty((n_candidates, len(test.basis))) for test in tests]
    sums_of_squares = np.zeros(len(tests))
    for block in data.iter_block_slices():
        columns = _center_rows(data.get_candidates(block))
        residuals, norms = zip(*(test.component.residualize(columns) for test in tests), strict=True)
        total_norms = np.linalg.norm(norms, axis=0)
        np.divide(1, total_norms, out=scales[block], where=total_norms > 0)
        total += scales[block] @ columns
        for index, test in enumerate(tests):
            scaled_norms = norms[index] * scales[block]
            loadings[index][block] = residuals[index] @ test.basis.T * scaled_norms[:, None]
            sums_of_squares[index] += scaled_norms @ scaled_norms
    return _FeatureSummary(scales, total, loadings, sums_of_squares)


def _compute_contrast_statistics(
    data: AssociationData, tests: list[ComponentTest], features: _FeatureSummary, membership: sparse.csr_array
) -> list[FeatureStatistics]:
    """Return the statistics of every set's contrast, per component."""
    batch_size = max(1, _BATCH_VALUES // data.n_rows)
    n_features = np.count_nonzero(features.scales)
    batches = []
    for start in range(0, membership.shape[0], batch_size):
        batch = membership[start : start + batch_size]
        sizes = np.diff(batch.indptr)[:, None]
        members = np.flatnonzero(np.bincount(batch.indices))
        sums = np.zeros((len(sizes), data.n_rows))
        for block in np.split(members, range(batch_size, len(members), batch_size)):
            sums += batch[:, block] @ (_center_rows(data.get_candidates(block)) * features.scales[block, None])
        contrasts = sums / sizes - (features.total - sums) / (n_features - sizes)
        batches.append([test.compute_statistics(contrasts) for test in tests])
    return [
        FeatureStatistics(*map(np.concatenate, zip(*component_batches, strict=True)))
        for component_batches in zip(*batches, strict=True)
    ]


def _discount_heterogeneity(
    statistics: FeatureStatistics,
    test: ComponentTest,
    features: _FeatureSummary,
    component_index: int,
    membership: sparse.csr_array,
) -> FeatureStatistics:
    """Return `statistics` with the variance of each contrast increased by that of the features' true associations.

    If many features are associated, even a random set differs from the rest by more than the sampling error.
    """
    loadings = features.loadings[component_index]
    n_features = np.count_nonzero(features.scales)
    sizes = np.diff(membership.indptr)
    independent_variances = 1 / sizes + 1 / (n_features - sizes)  # Of a contrast of uncorrelated unit variances.

    # Sums of squares of the features about their mean, along the outcome and orthogonal to it.
    total_residuals, total_norms = test.component.residualize(features.total[None])
    total_loadings = total_norms * (total_residuals @ test.basis.T)[0]
    explained = (loadings**2).sum() - total_loadings @ total_loadings / n_features
    unexplained = features.sums_of_squares[component_index] - total_norms[0] ** 2 / n_features - explained
    residual_variance = max(unexplained / (n_features - 1), _MIN_VARIANCE)
    # The difference between a set and the rest is what is tested, so it is no part of the heterogeneity.
    contrast_variances = statistics.residual_norm**2
    explained_within = explained - statistics.r_squared * contrast_variances / independent_variances
    f_ratios = explained_within / (n_features - 2) / len(test.basis) / (residual_variance / test.df)

    contrast_residuals = np.maximum((1 - statistics.r_squared) * contrast_variances, _MIN_VARIANCE)
    # Negative correlations reduce the sampling error of a contrast, but not the heterogeneity of its members.
    relative_variances = np.maximum(independent_variances * residual_variance / contrast_residuals, 1)
    inflation = 1 + np.maximum(f_ratios - 1, 0) * relative_variances
    # This factor on r² divides the squared t statistic by `inflation`.
    factors = 1 / (statistics.r_squared + inflation * np.maximum(1 - statistics.r_squared, _MIN_VARIANCE))
    return statistics._replace(
        r_squared=statistics.r_squared * factors, correlation=statistics.correlation * np.sqrt(factors)
    )


def _compute_correlations(tests: list[ComponentTest], features: _FeatureSummary, responses: Array) -> Array:
    """Return the partial correlations of `responses` with the candidates, pooled over the error components."""
    products = np.zeros((len(responses), len(features.scales)))
    sums_of_squares = np.zeros(len(responses))
    for test, loadings in zip(tests, features.loadings, strict=True):
        residuals, norms = test.component.residualize(responses)
        products += (residuals * norms[:, None]) @ test.basis.T @ loadings.T
        sums_of_squares += norms**2
    return np.asarray(products / np.sqrt(np.where(sums_of_squares > 0, sums_of_squares, 1))[:, None])
