"""Each candidate's effect in each stratum alone, and a test of whether those effects differ."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, chdtri, fdtrc

from hdselect.arrays import Array
from hdselect.core.design import StudyDesign
from hdselect.core.fit_data import FitData
from hdselect.methods.marginal.effects import EffectEstimator, apply_effect_weights
from hdselect.methods.marginal.single_feature_model import Effects
from hdselect.stats.clusters import are_matched_sets

# Q follows the chi-squared distribution if the variances are known. That reference is kept while a test at
# `_NOMINAL_LEVEL` has at most `_MAX_ACTUAL_LEVEL` under Welch's: Bradley's liberal criterion of robustness.
_NOMINAL_LEVEL = 0.05
_MAX_ACTUAL_LEVEL = 0.075


class StratumEffects(NamedTuple):
    """The effects by stratum, which are NaN where a stratum gives no estimate, and their test of heterogeneity."""

    effects: Array  # Of shape (n_strata, n_candidates).
    intervals: Array  # Of shape (n_strata, 2, n_candidates).
    p_values: Array


def estimate_stratum_effects(
    estimator: EffectEstimator, fit_data: FitData, outlier_weights: Array, is_refitted: Array
) -> StratumEffects | None:
    """Return the effects by stratum, or None unless there are strata that are not matched sets.

    The candidates in the mask `is_refitted` are fitted under `outlier_weights`, as their overall effects were.
    """
    strata = fit_data.design.strata
    if strata is None or are_matched_sets(strata[fit_data.row_indices]):
        return None
    # The corrections that the overall tests imply do not describe a single stratum.
    ones = np.ones(len(is_refitted))
    estimator = replace(estimator, tests=estimator.tests._replace(inflation=ones, q_values=ones))
    ordinary_data = apply_effect_weights(fit_data)
    robust_data = apply_effect_weights(fit_data, outlier_weights)
    limits = fit_data.winsorized.limits
    estimates = []
    for stratum in range(strata.max() + 1):
        rows = fit_data.row_indices[strata[fit_data.row_indices] == stratum]
        stratum_estimates = Effects.create_missing(len(is_refitted))
        stratum_limits = limits if limits.offsets is None else limits._replace(offsets=limits.offsets[rows])
        for data, is_requested in (ordinary_data, ~is_refitted), (robust_data, is_refitted):
            if is_requested.any() and _is_informative(data, rows):
                fitted = estimator.estimate(_take_stratum(data, rows), stratum_limits, is_requested)
                stratum_estimates = stratum_estimates.replace_where(is_requested, fitted)
        estimates.append(stratum_estimates)
    stacked = Effects(*map(np.array, zip(*estimates, strict=True)))
    effects = np.where(np.isnan(stacked.margins), np.nan, stacked.effects)
    p_values = compute_heterogeneity_p_values(effects, stacked.variances, stacked.degrees_of_freedom)
    return StratumEffects(effects, stacked.compute_intervals().transpose(1, 0, 2), p_values)


def _is_informative(fit_data: FitData, rows: Array) -> bool:
    """Return whether the outcome varies among the row indices `rows`, and has any events."""
    if not len(rows):
        return False
    outcome = fit_data.outcome.take(rows)
    return bool(np.ptp(outcome.encode_values()) and outcome.values.any())


def _take_stratum(fit_data: FitData, rows: Array) -> FitData:
    """Return the data of one stratum, with the row indices `rows`, as a study without strata."""
    data = fit_data.take_rows(rows)
    groups_are_blocks = data.design.groups_are_blocks
    design = StudyDesign(data.design.groups, groups_are_blocks=groups_are_blocks)
    return replace(data, outcome=replace(data.outcome, blocks=design.blocks), design=design)


def compute_heterogeneity_p_values(effects: Array, variances: Array, degrees_of_freedom: Array) -> Array:
    """Return the p-value of Cochran's Q for each column of the arguments, which are shaped (n_strata, n_features).

    If the variances have too few `degrees_of_freedom` for the chi-squared distribution, Q is referred to Welch's F.
    """
    is_used = np.isfinite(effects) & (variances > 0) & np.isfinite(variances)
    p_values = np.full(effects.shape[1], np.nan)
    is_testable = is_used.sum(axis=0) > 1
    is_used = is_used[:, is_testable]
    n_strata = is_used.sum(axis=0)
    precisions = 1 / np.where(is_used, variances[:, is_testable], np.inf)
    proportions = precisions / precisions.sum(axis=0)
    effects = np.where(is_used, effects[:, is_testable], 0)
    q = (precisions * (effects - (proportions * effects).sum(axis=0)) ** 2).sum(axis=0)

    inverse_df = 1 / np.where(is_used, degrees_of_freedom[:, is_testable], np.inf)
    variance_noise = ((1 - proportions) ** 2 * inverse_df).sum(axis=0)
    actual_levels = _compute_welch_p_values(chdtri(n_strata - 1, _NOMINAL_LEVEL), n_strata, variance_noise)
    p_values[is_testable] = np.where(
        actual_levels > _MAX_ACTUAL_LEVEL, _compute_welch_p_values(q, n_strata, variance_noise), chdtrc(n_strata - 1, q)
    )
    return p_values


def _compute_welch_p_values(q: Array, n_strata: Array, variance_noise: Array) -> Array:
    """Return the tail probabilities of Cochran's `q` in Welch's (1951) approximation for estimated variances."""
    relative_noise = np.maximum(variance_noise / (n_strata**2 - 1), 1e-9)
    statistics = q / (n_strata - 1) / (1 + 2 * (n_strata - 2) * relative_noise)
    return np.asarray(fdtrc(n_strata - 1, 1 / (3 * relative_noise), statistics))
