"""Each candidate's marginal effect given the covariates, with an interval that agrees with the candidate's test."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtri

from hdselect.arrays import Array
from hdselect.core.association_data import AssociationData
from hdselect.core.fit_data import FitData
from hdselect.core.outcomes import Multiclass
from hdselect.core.threads import limit_blas_threads, map_in_order
from hdselect.methods.marginal.associations import Associations
from hdselect.methods.marginal.single_feature_model import Effects, SingleFeatureModel
from hdselect.methods.marginal.weights import stabilize_weights
from hdselect.stats.clusters import count_distinct
from hdselect.stats.outliers import ColumnLimits

_MAX_BLOCK_VALUES = 2**16  # Values per batch of models. A heuristic: cache use against the overhead per batch.
MIN_INLIER_WEIGHT = 0.25  # A heuristic: a sample with a lower robust weight counts as an outlier.
_MIN_ORDINARY_WEIGHT = 0.5  # A heuristic: with no lower robust weight, the tests see nearly the ordinary data.
_MIN_Z = 0.1  # Bounds the width of an interval that is derived from a test's normal score.


@dataclass(frozen=True)
class EffectEstimator:
    """Estimates the effects that belong to `tests`, with intervals at the level 1 - `alpha`."""

    tests: Associations
    alpha: float
    use_efron: bool
    n_jobs: int | None

    def estimate(
        self,
        fit_data: FitData,
        limits: ColumnLimits,
        is_requested: Array | bool = True,
        weights_components: bool = False,
    ) -> Effects:
        """Return slopes, log odds ratios or log hazard ratios, with the candidates clipped to `limits`.

        Only the candidates in the mask `is_requested` are fitted. Each level of a category is compared with its
        reference level or, if every level has a column, with the rest.
        """
        tests = self.tests
        data = AssociationData(fit_data, limits)
        n_candidates = len(fit_data.candidate_indices)
        is_fitted = np.broadcast_to(is_requested, n_candidates)
        estimates = Effects.create_missing(n_candidates)
        is_multiclass = isinstance(fit_data.outcome, Multiclass)
        case_classes = tests.class_indices if is_multiclass else np.ones(n_candidates, dtype=np.intp)

        def read_columns(candidate_indices: Array) -> Array:
            indices = fit_data.candidate_indices[candidate_indices]
            return limits.clip(fit_data.get_columns(indices), indices)[fit_data.row_indices].T

        def create_model(covariates: Array, case_class: int) -> SingleFeatureModel:
            return SingleFeatureModel(fit_data, covariates, case_class, self.alpha, self.use_efron, weights_components)

        def fit_block(model: SingleFeatureModel, candidate_indices: Array) -> None:
            block_estimates = model.fit(
                read_columns(candidate_indices),
                tests.n_distinct_values[candidate_indices] == 2,
                tests.inflation[candidate_indices],
                tests.q_values[candidate_indices] <= self.alpha,
            )
            for destination, values in zip(estimates, block_estimates, strict=True):
                destination[candidate_indices] = values

        with limit_blas_threads():
            for case_class in np.unique(case_classes[is_fitted]):
                members = np.flatnonzero(is_fitted & (case_classes == case_class))
                blocks = [
                    members[block] for block in data.iter_block_slices(_MAX_BLOCK_VALUES) if block.start < len(members)
                ]
                list(map_in_order(partial(fit_block, create_model(data.covariates.T, case_class)), blocks, self.n_jobs))
            for category in fit_data.category_indices:
                for level in category[is_fitted[category]] if data.get_level_indicators(category)[-1].any() else ():
                    other_terms = np.vstack([data.covariates.T, read_columns(category[category != level])])
                    fit_block(create_model(other_terms, case_classes[level]), np.array([level]))
        return estimates

    @property
    def critical_z(self) -> float:
        return float(-ndtri(self.alpha / 2))

    def detect_contradictions(self, estimates: Effects) -> Array:
        """Return a mask of the intervals that exclude 0 without a significant test, or fail to confirm one."""
        z = self.tests.z_scores
        is_unconfirmed = estimates.effects * np.sign(z) <= estimates.inner_margins
        return np.where(
            np.abs(z) > self.critical_z, is_unconfirmed, np.abs(estimates.effects) > estimates.inner_margins
        )


def compute_outlier_weights(fit_data: FitData, tests: Associations, threshold: float = MIN_INLIER_WEIGHT) -> Array:
    """Return a weight per row of X: the product of those robust weights that are below `threshold` in some row."""
    rows = fit_data.row_indices
    covariates = fit_data.winsorized.get_columns(fit_data.covariate_indices)[rows]
    factors = [tests.sample_weights, *fit_data.outcome.take(rows).compute_clipping_weights(covariates)]
    weights = np.ones(fit_data.X.shape[0])
    for factor in factors:
        if factor.min() < threshold:
            weights[rows] *= factor
    return weights


def find_outlier_cells(row_data: FitData) -> Array:
    """Return the row and the column of each gross outlier. Of an outlying unit, the most extreme row is named."""
    units = row_data.robust_units
    cells = units.find_clipped_cells(units.outlier_limits)
    if row_data.design.unit_ids is None:
        return cells
    for cell in cells:
        unit, columns = cell[0], cell[1:]
        means = units.get_columns(columns)
        direction = np.sign(means - units.outlier_limits.clip(means.copy(), columns))[unit]
        rows = np.flatnonzero((row_data.design.unit_ids == unit) & (row_data.outcome.weights > 0))
        cell[0] = rows[np.argmax(direction * row_data.get_columns(columns)[rows])]
    return np.unique(np.vstack([cells, row_data.replicate_outlier_cells]), axis=0)


def apply_effect_weights(fit_data: FitData, factors: Array | float = 1.0) -> FitData:
    """Return the data with the weights under which effects are estimated, multiplied by `factors`.

    Sampling by class leaves an odds ratio unchanged. Sampling by a number or a survival time changes the effect, so
    those weights are not stabilised.
    """
    outcome = (stabilize_weights(fit_data) if fit_data.outcome.has_classes else fit_data).outcome
    return replace(fit_data, outcome=replace(outcome, weights=outcome.weights * factors))


def estimate_effects(
    estimator: EffectEstimator, fit_data: FitData, outlier_weights: Array
) -> tuple[Effects, Array, Array]:
    """Return the effects, a mask of those that are not ordinary regression's, and a mask of the test-based limits.

    An effect is refitted under `outlier_weights` if outlying samples dominate it. It is refitted in the test's own
    model if its interval contradicts the test.
    """
    limits = fit_data.winsorized.limits
    estimates = estimator.estimate(apply_effect_weights(fit_data), limits)
    is_refitted = np.zeros(len(estimates.effects), dtype=bool)
    if (outlier_weights < 1).any():
        robust = estimator.estimate(apply_effect_weights(fit_data, outlier_weights), limits)
        is_refitted = _prefer_robust(estimator, estimates, robust)
        estimates = estimates.replace_where(is_refitted, robust)

    is_tested_alone = find_tested_alone(fit_data)
    test_weights = compute_test_weights(fit_data, estimator.tests)
    test_data = apply_effect_weights(fit_data, test_weights)
    weights_components = has_two_components(fit_data)
    if weights_components or (test_weights < 1).any():
        is_contradicted = is_tested_alone & estimator.detect_contradictions(estimates)
        refitted = estimator.estimate(test_data, limits, is_contradicted, weights_components)
        estimates = estimates.replace_where(is_contradicted, refitted)
        is_refitted |= is_contradicted

    design = fit_data.design
    has_weights = np.ptp(test_data.outcome.weights[fit_data.row_indices]) > 0
    is_ordinary_study = not has_weights and design.blocks is None and not design.has_groups_beside_blocks
    estimates, is_test_based = apply_test_based_limits(estimator, estimates, is_tested_alone & (not is_ordinary_study))
    return estimates, is_refitted, is_test_based


def find_tested_alone(fit_data: FitData) -> Array:
    """Return a mask of the candidates with a test of their own. That of a category says nothing about one level."""
    is_tested_alone = np.ones(len(fit_data.candidate_indices), dtype=bool)
    for category in fit_data.category_indices:
        is_tested_alone[category] = False
    return is_tested_alone


def compute_test_weights(fit_data: FitData, tests: Associations) -> Array:
    """Return the robust weights under which an effect agrees with its test; all 1 if the tests' differ little."""
    return compute_outlier_weights(fit_data, tests, _MIN_ORDINARY_WEIGHT)


def _prefer_robust(estimator: EffectEstimator, ordinary: Effects, robust: Effects) -> Array:
    """Return a mask of the candidates whose `ordinary` estimate is dominated by outlying samples."""
    tests = estimator.tests
    # Outliers dominate an effect if they move it out of the robust interval, or double that interval.
    is_influenced = (np.abs(ordinary.effects - robust.effects) > robust.margins) | (
        ordinary.margins > 2 * robust.margins
    )
    # If only one estimate confirms a significant test, keep that one: a few extreme samples can be the signal.
    ordinary_confirms, robust_confirms = (
        (tests.q_values <= estimator.alpha) & (estimates.effects * np.sign(tests.z_scores) > estimates.inner_margins)
        for estimates in (ordinary, robust)
    )
    return np.where(ordinary_confirms == robust_confirms, is_influenced, robust_confirms)


def has_two_components(fit_data: FitData) -> bool:
    """Return whether the tests compare the units both between and within groups."""
    rows = fit_data.row_indices
    design = fit_data.design.take(rows)
    if design.groups is None or design.groups_are_blocks:
        return False
    outcome_codes = np.unique(fit_data.outcome.encode_values()[rows], return_inverse=True)[1]
    return bool(count_distinct(outcome_codes, design.groups).max() > 1)


def apply_test_based_limits(
    estimator: EffectEstimator, estimates: Effects, is_eligible: Array
) -> tuple[Effects, Array]:
    """Where an interval contradicts its test, derive its limit nearer to 0 from the test's normal score (Miettinen).

    Wald's statistic and the test's differ even in one model: in small samples, and by the corrections of the test.
    Return the estimates and a mask of the changed ones.
    """
    z = estimator.tests.z_scores
    test_margins = np.abs(estimates.effects) * estimator.critical_z / np.maximum(np.abs(z), _MIN_Z)
    is_opposed = (np.abs(z) > estimator.critical_z) & (estimates.effects * z <= 0)
    is_replaced = is_eligible & ~is_opposed & estimator.detect_contradictions(estimates)
    return estimates._replace(inner_margins=np.where(is_replaced, test_margins, estimates.inner_margins)), is_replaced
