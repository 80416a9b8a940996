"""Least-squares tests of features conditional on others, which detect effects that marginal tests miss."""

import numpy as np
from scipy.special import stdtr

from hdselect.arrays import Array
from hdselect.core.association_data import AssociationData
from hdselect.core.fit_data import FitData
from hdselect.stats.residualization import compute_row_norms

# Relative singular values and residual norms below this count as zero: about the precision of float32 input.
_RANK_TOLERANCE = 1e-7
# Two features are duplicates if their absolute correlation is 1 up to rounding.
_MIN_DUPLICATE_CORRELATION = 1 - 1e-9
# Heuristic: a conditional test needs this many samples or groups for each feature that it conditions on.
_MIN_CLUSTERS_PER_FEATURE = 3


class JointTests:
    """Multiple-regression t-tests within a shortlist. Masks and results have shape (n_candidates,)."""

    def __init__(self, fit_data: FitData, is_shortlisted: Array, sample_weights: Array) -> None:
        association_data = AssociationData(fit_data)
        residualizer = association_data.create_residualizer(association_data.outcome.weights * sample_weights)
        self._is_shortlisted = is_shortlisted
        self._cluster_ids = fit_data.cluster_ids
        self._n_nuisance_terms = association_data.n_rows - residualizer.degrees_of_freedom
        # A baseline that lies within one cluster does not shrink that cluster's score.
        n_nested_baselines = fit_data.n_blocks if fit_data.design.is_matched else 0
        self._sandwich_factor = 1 - n_nested_baselines / association_data.n_rows
        self._y = residualizer.compute_residuals(association_data.test_response, scale=True)[0]
        features = association_data.get_candidates(np.flatnonzero(is_shortlisted))
        self._features = residualizer.compute_residuals(features, scale=True)
        self._features /= np.sqrt(association_data.n_rows - 1)

    def compute_joint_p_values(self, in_model: Array) -> Array:
        """Return the p-value of each feature in the mask `in_model`, given the others in it; 1 for the rest."""
        p_values = np.ones(len(in_model))
        model_features = self._features[in_model[self._is_shortlisted]]
        if 1 < len(model_features) < len(self._y) - self._n_nuisance_terms:
            projection = np.linalg.pinv(model_features, _RANK_TOLERANCE).T
            slopes = projection @ self._y
            residuals = (self._y - slopes @ model_features)[None]
            p_values[in_model] = self._compute_t_test_p_values(slopes, projection, residuals, len(model_features))
        return p_values

    def compute_conditional_p_values(self, in_model: Array, is_tested: Array) -> Array:
        """Return the p-value of adding each feature in the mask `is_tested` to those of `in_model`; 1 for the rest."""
        p_values = np.ones(len(in_model))
        model_features = self._features[in_model[self._is_shortlisted]]
        if is_tested.any() and 0 < _MIN_CLUSTERS_PER_FEATURE * len(model_features) <= self._cluster_ids.max() + 1:
            pseudoinverse = np.linalg.pinv(model_features, _RANK_TOLERANCE)
            tested_features = self._features[is_tested[self._is_shortlisted]]
            y = self._y - self._y @ pseudoinverse @ model_features
            tested_features = tested_features - tested_features @ pseudoinverse @ model_features
            norms = compute_row_norms(tested_features)[:, None]
            projection = tested_features * (norms > _RANK_TOLERANCE) / np.maximum(norms, _RANK_TOLERANCE) ** 2
            slopes = projection @ y
            residuals = y - slopes[:, None] * tested_features
            p_values[is_tested] = self._compute_t_test_p_values(slopes, projection, residuals, len(model_features) + 1)
        return p_values

    def _compute_t_test_p_values(self, slopes: Array, projection: Array, residuals: Array, n_features: int) -> Array:
        """Return two-sided t-test p-values of `slopes = projection @ y`, in a model of `n_features` features.

        `projection` has shape (n_tests, n_samples), and `residuals` broadcasts to it. Sandwich standard errors are
        valid under any sample weights and for clustered samples.
        """
        n_samples = len(self._cluster_ids)
        n_clusters = self._cluster_ids.max() + 1
        degrees_of_freedom = n_samples - self._n_nuisance_terms - n_features
        if degrees_of_freedom < 1:
            return np.ones(len(slopes))
        cluster_scores = np.zeros((n_clusters, len(slopes)))
        np.add.at(cluster_scores, self._cluster_ids, (projection * residuals).T)
        # A rare feature's few samples can be overfitted, so the sandwich may only increase the classical variance.
        sandwich_variances = self._sandwich_factor * (cluster_scores**2).sum(axis=0)
        classical_variances = (projection**2).sum(axis=1) * (residuals**2).mean(axis=1)
        variances = np.maximum(sandwich_variances, classical_variances)
        standard_errors = np.sqrt(variances * n_samples / degrees_of_freedom)
        abs_t_statistics = np.abs(slopes) / np.maximum(standard_errors, 1e-9)
        return np.asarray(2 * stdtr(min(n_clusters - 1, degrees_of_freedom), -abs_t_statistics))


def find_duplicate_features(fit_data: FitData, is_reference: Array, z_scores: Array) -> Array:
    """Return a mask of the other candidates that duplicate a feature in the mask `is_reference`.

    A LASSO selects an arbitrary one of such duplicates. Only features with equal absolute `z_scores` are compared.
    """
    is_duplicate = np.zeros(len(is_reference), dtype=bool)
    abs_z_scores = np.round(np.abs(z_scores), 6)
    is_tied = np.isin(abs_z_scores, abs_z_scores[is_reference]) & (abs_z_scores > 0)
    tied_indices = np.flatnonzero(is_tied & ~is_reference)
    if len(tied_indices):
        association_data = AssociationData(fit_data)
        residualizer = association_data.create_residualizer(association_data.outcome.weights)
        reference_features = association_data.get_candidates(np.flatnonzero(is_reference))
        reference_features = residualizer.compute_residuals(reference_features, scale=True)
        min_product = _MIN_DUPLICATE_CORRELATION * (association_data.n_rows - 1)
        for block in filter(len, (tied_indices[block_slice] for block_slice in association_data.iter_block_slices())):
            products = (
                residualizer.compute_residuals(association_data.get_candidates(block), scale=True)
                @ reference_features.T
            )
            is_duplicate[block] = np.abs(products).max(axis=1) > min_product
    return is_duplicate
