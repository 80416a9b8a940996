"""The rounds of tests that give all-possible SPLS its cut-off.

The first round tests each candidate feature marginally. Later rounds condition on the features that have passed, which
reduces the residual variance and gives power for weaker associations.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats

from hdselect.arrays import Array
from hdselect.core.association_data import AssociationData
from hdselect.core.fit_data import FitData
from hdselect.core.outcomes import Continuous
from hdselect.methods.marginal.associations import compute_associations
from hdselect.methods.spls.data import StandardizedData
from hdselect.methods.spls.path import is_tall
from hdselect.stats.decomposition import FactoredEigenpairs, SampleAxes, compute_leading_axes, decompose_gram
from hdselect.stats.residualization import Residualizer, compute_row_norms
from hdselect.stats.ridge import compute_penalized_gram

# These are heuristics; docs/methods/spls.md describes their roles.
# Degrees of freedom required per conditioning component. Trades noise removal for residual degrees of freedom.
_MIN_SAMPLES_PER_COMPONENT = 4
# Norm, relative to the first component's or the outcome's, below which a vector is rounding error. Also the
# diagonal jitter of the Gram matrix in `_detect_unique_effects`.
_MIN_RELATIVE_NORM = 1e-6
# Largest number of principal components that count as shared factors.
_MAX_FACTORS = 10
# Proportion of the variance that those components must explain, as they do in spectra.
_MIN_FACTOR_VARIANCE_PROPORTION = 0.99
# Largest squared correlation that a conditioning feature may have with an untested one.
_MAX_SQUARED_CORRELATION = 0.5
# One-sided level of the suppressor test: the proportion of independent features that it excludes from a later round.
_SUPPRESSOR_ALPHA = 0.025
# On tall data, conditioning components with more values than this are projected out beforehand. As covariates, with
# their spline terms, they would take most of the fit's time. It needs over 1,000 samples.
_MAX_COVARIATE_VALUES = 2**18


class StepDownResult(NamedTuple):
    """Per candidate feature, its smallest q-value in any round, and the round in which it passed (0 if none)."""

    q_values: Array
    passing_round: Array

    @property
    def passed_indices(self) -> Array:
        return np.flatnonzero(self.passing_round)

    def add_round(self, tested_indices: Array, q_values: Array, alpha: float) -> StepDownResult:
        """Return a copy with one more round, in which the features at `tested_indices` had `q_values`."""
        min_q_values = self.q_values.copy()
        passing_round = self.passing_round.copy()
        min_q_values[tested_indices] = np.minimum(min_q_values[tested_indices], q_values)
        passing_round[tested_indices[q_values <= alpha]] = passing_round.max() + 1
        return StepDownResult(min_q_values, passing_round)


def run_step_down(
    fit_data: FitData, full_data: StandardizedData, first_q_values: Array, alpha: float
) -> StepDownResult:
    """Add rounds of conditional tests until one selects nothing. `full_data` is `fit_data` at unit variance."""
    x = full_data.x.values
    y = full_data.y.values[0]
    result = StepDownResult(np.ones(len(x)), np.zeros(len(x), dtype=np.int64))
    result = result.add_round(np.arange(len(x)), first_q_values, alpha)
    degrees_of_freedom = full_data.degrees_of_freedom
    max_components = degrees_of_freedom // _MIN_SAMPLES_PER_COMPONENT
    n_passed = 0
    is_testable = full_data.x.has_variance.copy()
    while len(result.passed_indices) > n_passed:
        n_passed = len(result.passed_indices)
        is_testable &= result.passing_round == 0
        remaining_indices = np.flatnonzero(is_testable)
        conditioning_basis = _build_conditioning_basis(
            full_data, result.passed_indices, remaining_indices, max_components
        )
        if conditioning_basis is None:
            break
        residual = _project_out(y, conditioning_basis)
        if np.linalg.norm(residual) <= _MIN_RELATIVE_NORM * np.linalg.norm(y):
            break
        p_values = _compute_round_p_values(fit_data, full_data, conditioning_basis, remaining_indices)
        significant = np.flatnonzero(stats.false_discovery_control(p_values) <= alpha)
        pls_score = np.where(result.passing_round > 0, x @ y, 0) @ x
        is_suppressor = _detect_suppressors(x[remaining_indices[significant]], pls_score, residual, degrees_of_freedom)
        suppressors = significant[is_suppressor]
        has_unique_effect = _detect_unique_effects(
            x[remaining_indices[suppressors]], conditioning_basis, residual, degrees_of_freedom, alpha
        )
        excluded = suppressors[~has_unique_effect]
        p_values[excluded] = 1
        is_testable[remaining_indices[excluded]] = False
        result = result.add_round(remaining_indices, stats.false_discovery_control(p_values), alpha)
    return result


def find_shared_factors(full_data: StandardizedData) -> Array:
    """Return the leading principal components if they explain nearly all variance, as in spectra; otherwise none."""
    x = full_data.x.values
    max_rank = min(full_data.degrees_of_freedom, full_data.x.has_variance.sum())
    max_components = max_rank // _MIN_SAMPLES_PER_COMPONENT
    min_variance = _MIN_FACTOR_VARIANCE_PROPORTION * np.vdot(x, x)
    # By the Cauchy-Schwarz inequality, the left side bounds the sum of the leading eigenvalues.
    if is_tall(full_data) and np.sqrt(_MAX_FACTORS) * np.linalg.norm(full_data.cross_products[:-1, :-1]) < min_variance:
        return x[:0]
    axes = compute_leading_axes(x, _MIN_RELATIVE_NORM**2, min(_MAX_FACTORS, max_components))
    return axes.vectors if axes.values.sum() >= min_variance else axes.vectors[:0]


def add_factor_adjusted_round(
    fit_data: FitData, factors: Array, result: StepDownResult, alpha: float
) -> StepDownResult:
    """Test the remaining features given the first factor, the first two, and so on, combined by Simes' rule."""
    remaining_indices = np.flatnonzero(result.passing_round == 0)
    nested_p_values = np.array(
        [
            _compute_conditional_p_values(fit_data, factors[: count + 1], remaining_indices)
            for count in range(len(factors))
        ]
    )
    p_values = stats.false_discovery_control(nested_p_values, axis=0).min(axis=0)
    return result.add_round(remaining_indices, stats.false_discovery_control(p_values), alpha)


def _build_conditioning_basis(
    full_data: StandardizedData, passed_indices: Array, untested_indices: Array, max_components: int
) -> SampleAxes | None:
    """Return the first `max_components` principal components of the features at `passed_indices`.

    A feature that shares most of its variance with one at `untested_indices` would mask it, and is omitted. The result
    is None if nothing is left to condition on, or to test.
    """
    x = full_data.x.values
    if len(passed_indices) <= max_components:
        if is_tall(full_data):
            products = full_data.cross_products[np.ix_(passed_indices, untested_indices)]
        else:
            products = x[passed_indices] @ x[untested_indices].T
        squared_correlations = (products / (x.shape[1] - 1)) ** 2
        passed_indices = passed_indices[squared_correlations.max(axis=1, initial=0) <= _MAX_SQUARED_CORRELATION]
    if not (len(passed_indices) and len(untested_indices) and max_components):
        return None
    if not is_tall(full_data):
        return compute_leading_axes(x[passed_indices], _MIN_RELATIVE_NORM**2, max_components)
    gram = full_data.cross_products[np.ix_(passed_indices, passed_indices)]
    pairs = decompose_gram(gram, _MIN_RELATIVE_NORM**2).take_leading(max_components)
    vectors = np.zeros((len(pairs.values), len(x)))  # Zeros for the other features save a copy of `x`.
    vectors[:, passed_indices] = pairs.vectors
    return FactoredEigenpairs.from_feature_pairs(pairs._replace(vectors=vectors), x)


def _project_out(rows: Array, basis: SampleAxes) -> Array:
    """Return `rows` without their projection on `basis`."""
    return np.asarray(rows - basis.combine_vectors(basis.compute_coordinates(rows)))


def _compute_round_p_values(
    fit_data: FitData, full_data: StandardizedData, conditioning_basis: SampleAxes, tested_indices: Array
) -> Array:
    """Return the p-values of the candidates at `tested_indices`, conditional on `conditioning_basis`."""
    n_samples = full_data.n_train
    is_large = is_tall(full_data) and len(conditioning_basis.values) * n_samples > _MAX_COVARIATE_VALUES
    # A projection over all samples would mix the noise within groups with that between them.
    if is_large and fit_data.design.groups is None:
        return _compute_projected_p_values(fit_data, full_data, conditioning_basis, tested_indices)
    return _compute_conditional_p_values(
        fit_data, conditioning_basis.get_entries(np.arange(n_samples)).T, tested_indices
    )


def _compute_projected_p_values(
    fit_data: FitData, full_data: StandardizedData, conditioning_basis: SampleAxes, tested_indices: Array
) -> Array:
    """Test the residuals of the candidates on `conditioning_basis` against those of y (Frisch-Waugh-Lovell).

    The scores are then corrected for the degrees of freedom that the projection has used.
    """
    n_samples = full_data.n_train
    blocks = fit_data.design.blocks
    # After the projection, the covariates' spline terms would no longer span their own part of the residuals.
    covariate_terms = AssociationData(fit_data).create_residualizer(np.ones(n_samples)).basis
    residualizer = Residualizer(_project_out(covariate_terms, conditioning_basis), n_samples)
    columns = np.vstack([full_data.y.values, full_data.x.values[tested_indices]])
    residuals = residualizer.compute_residuals(_project_out(columns, conditioning_basis))
    residuals[compute_row_norms(residuals) <= _MIN_RELATIVE_NORM * compute_row_norms(columns)] = 0
    outcome = Continuous(residuals[0], fit_data.outcome.weights, blocks=blocks)
    z_scores = compute_associations(FitData(residuals[1:].T, outcome, np.arange(0), fit_data.design)).z_scores
    assumed_dof = n_samples - full_data.n_baselines - 1
    actual_dof = assumed_dof - len(conditioning_basis.values) - len(residualizer.basis)
    return np.asarray(2 * stats.norm.sf(np.abs(z_scores) * np.sqrt(actual_dof / assumed_dof)))


def _compute_conditional_p_values(fit_data: FitData, conditioning_basis: Array, tested_indices: Array) -> Array:
    """Return the p-values of the candidates at `tested_indices`, with `conditioning_basis` as further covariates.

    Classes are treated as the numbers 0 and 1, since `conditioning_basis` may separate them.
    """
    tested_features = fit_data.get_columns(fit_data.candidate_indices[tested_indices])
    X = np.column_stack([fit_data.get_columns(fit_data.covariate_indices), conditioning_basis.T, tested_features])
    outcome = Continuous(fit_data.outcome.values, fit_data.outcome.weights, blocks=fit_data.outcome.blocks)
    return compute_associations(
        FitData(X, outcome, np.arange(X.shape[1] - len(tested_indices)), fit_data.design)
    ).p_values


def _detect_suppressors(features: Array, pls_score: Array, residual: Array, degrees_of_freedom: int) -> Array:
    """Return whether each feature correlates significantly with `pls_score`, and with `residual` in the opposite sign.

    Such a feature may share with the conditioning features a factor that the outcome lacks, and pass for that reason
    alone. Each is first averaged with the others by its correlations, so that features of one factor are treated alike.
    """
    pooled_features = (
        features @ (features.T @ features) if len(features) > features.shape[1] else features @ features.T @ features
    )
    correlations = pooled_features @ pls_score / (compute_row_norms(pooled_features) * np.linalg.norm(pls_score))
    critical_t = stats.t.isf(_SUPPRESSOR_ALPHA, degrees_of_freedom - 1)
    critical_correlation = critical_t / np.sqrt(critical_t * critical_t + degrees_of_freedom - 1)
    return np.asarray(-correlations * np.sign(features @ residual) > critical_correlation)


def _detect_unique_effects(
    features: Array, conditioning_basis: SampleAxes, residual: Array, degrees_of_freedom: int, alpha: float
) -> Array:
    """Return whether each feature explains `residual` given all the others, at the Bonferroni level `alpha`.

    An effect that was masked by correlated features does. Features of one factor are interchangeable, so none does.
    """
    if not 0 < len(features) <= degrees_of_freedom // _MIN_SAMPLES_PER_COMPONENT:
        return np.zeros(len(features), dtype=bool)
    residual_features = _project_out(features, conditioning_basis)
    residual_dof = degrees_of_freedom - len(conditioning_basis.values) - len(features)
    inverse_gram = np.linalg.inv(compute_penalized_gram(residual_features.T, _MIN_RELATIVE_NORM))
    slopes = inverse_gram @ (residual_features @ residual)
    residual_norm = np.linalg.norm(residual - slopes @ residual_features)
    standard_errors = residual_norm * np.sqrt(np.diag(inverse_gram) / residual_dof)
    return np.asarray(np.abs(slopes) > standard_errors * stats.t.isf(alpha / 2 / len(features), residual_dof))
