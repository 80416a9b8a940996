"""Plasmode simulation: outcomes with a known signal on the user's X, chosen to resemble the observed outcome."""

from collections.abc import Iterator
from dataclasses import replace
from functools import singledispatch
from typing import NamedTuple

import numpy as np
from sklearn.utils.extmath import randomized_svd

from hdselect.arrays import Array
from hdselect.core import inputs
from hdselect.core.feature_scales import standardize_candidates
from hdselect.core.fit_data import FitData
from hdselect.core.outcomes import Binary, Outcome, Survival
from hdselect.datasets import Simulation, simulate
from hdselect.errors import InputError
from hdselect.stats.residualization import Residualizer
from hdselect.studies.similarity import compute_profile_distances, compute_profiles, normalize_rows

SIGNAL_TYPES = ("lone", "groups", "dense")
"""Effects on isolated features, on correlated groups, or on many features."""

# The following heuristics define the simulated signals, as docs/methods/compare.md describes them. Wider ranges
# cover more kinds of outcome, and need more proposals to come close to the observed one.
_SNR_RANGE = (0.1, 30.0)
# Proposals of each signal type: per simulation that is kept, and at least.
_PROPOSALS_PER_SIMULATION = 25
_MIN_PROPOSALS = 150
# True features of a "lone" signal.
_MAX_ISOLATED_FEATURES = 30
# Groups of a "groups" signal, the features in each, and their absolute correlation with the group's centre.
_MAX_GROUPS = 5
_MAX_GROUP_SIZE = 200
_MIN_GROUP_CORRELATION = 0.5
# Larger groups are sampled with higher probability, up to this size.
_MAX_WEIGHTED_GROUP_SIZE = 20
# Features that are tried as the centre of a group; it bounds the run time.
_MAX_CENTERS = 1_000
# Centres per matrix product; it bounds the memory.
_CENTERS_PER_BLOCK = 50
# Principal components that a "dense" signal can follow.
_N_FACTORS = 5
# A feature loads on a component if their correlation exceeds this many standard errors.
_MIN_LOADING_Z_SCORE = 2.5
# True features of a "dense" signal that follows no component.
_MAX_DENSE_FEATURES = 2_000
# Values of X that are residualised at a time; it bounds the memory.
_MAX_BLOCK_VALUES = 2**22


class PlasmodeSimulation(NamedTuple):
    """A simulation on the candidate features of X, whose `y` has the observed outcome's type.

    `group_correlation` is the median absolute correlation of its groups' members with their centres, or NaN.
    `profile_distance` is its distance from the observed outcome's profile.
    """

    signal_type: str
    snr: float
    simulation: Simulation
    group_correlation: float
    profile_distance: float


def _find_neighborhoods(
    X_standardized: Array, varying_indices: Array, rng: np.random.Generator
) -> list[tuple[Array, Array]]:
    """Return, for a random sample of centre features, the indices and correlations of their closest neighbours.

    `X_standardized` has shape (n_samples, n_features). Each neighbourhood is sorted by decreasing absolute
    correlation, includes its centre, and has at least two members, all from `varying_indices`.
    """
    n_samples = len(X_standardized)
    n_varying = len(varying_indices)
    # With few samples, the largest of many null correlations exceeds any fixed threshold.
    max_null_correlation = np.tanh(np.sqrt(2 * np.log(10 * n_varying) / max(n_samples - 3, 1)))
    min_correlation = max(_MIN_GROUP_CORRELATION, max_null_correlation)
    max_size = int(np.clip(n_varying // 2, 2, _MAX_GROUP_SIZE))
    centers = rng.permutation(varying_indices)[:_MAX_CENTERS]
    neighborhoods = []
    for start in range(0, len(centers), _CENTERS_PER_BLOCK):
        center_features = X_standardized[:, centers[start : start + _CENTERS_PER_BLOCK]]
        for products in (center_features.T @ X_standardized)[:, varying_indices]:
            abs_correlations = np.abs(products) / n_samples
            nearest = np.argpartition(-abs_correlations, max_size - 1)[:max_size]
            nearest = nearest[np.argsort(-abs_correlations[nearest], kind="stable")]
            nearest = nearest[: max(2, np.count_nonzero(abs_correlations[nearest] >= min_correlation))]
            neighborhoods.append((varying_indices[nearest], products[nearest] / n_samples))
    return neighborhoods


def _sample_group_effects(
    n_features: int, neighborhoods: list[tuple[Array, Array]], rng: np.random.Generator
) -> tuple[Array, float]:
    """Return coefficients on a few disjoint neighbourhoods, and the median absolute correlation within them.

    With probability 1/2, the effects within a group tend to reinforce each other.
    """
    mean_effect = max(0, rng.uniform(-1, 1))
    n_groups = min(rng.integers(1, _MAX_GROUPS + 1), max(1, n_features // 6))
    sizes = np.minimum([len(members) for members, _ in neighborhoods], _MAX_WEIGHTED_GROUP_SIZE)
    # A weighted random order, in which pairs almost never precede larger groups.
    order = np.argsort(rng.exponential(size=len(sizes)) / (sizes - 1.99) ** 2)
    coef = np.zeros(n_features)
    member_correlations: list[Array] = []
    for members, correlations in (neighborhoods[index] for index in order):
        if not coef[members].any():
            coef[members] = rng.choice((-1, 1)) * np.sign(correlations) * rng.normal(mean_effect, 1, len(members))
            member_correlations.append(np.abs(correlations[1:]))
            if len(member_correlations) == n_groups:
                break
    return coef, float(np.median(np.concatenate(member_correlations)))


def _sample_log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    """Sample log-uniformly between `low` and `high`; return `low` if `high` is smaller."""
    return float(low * (max(high, low) / low) ** rng.random())


@singledispatch
def _match_outcome_type(outcome: Outcome, simulation: Simulation, rng: np.random.Generator) -> Simulation:
    """Convert the continuous `simulation` to the type of `outcome`, with the same proportion of cases or events."""
    return simulation


@_match_outcome_type.register
def _match_binary(outcome: Binary, simulation: Simulation, rng: np.random.Generator) -> Simulation:
    if outcome.blocks is None:
        return simulation.binary(float(outcome.values.mean()))
    # Each block keeps its number of cases, which go to its rows of highest liability.
    cells = (outcome.weights > 0, outcome.blocks)
    y = np.empty(len(simulation.y), dtype=np.int64)
    y[np.lexsort((simulation.y, *cells))] = outcome.values[np.lexsort((outcome.values, *cells))]
    return replace(simulation, y=y)


@_match_outcome_type.register
def _match_survival(outcome: Survival, simulation: Simulation, rng: np.random.Generator) -> Simulation:
    return simulation.survival(1 - float(outcome.values.mean()), rng)


class _PlasmodeGenerator:
    """Simulates signals of every type, size and strength. Each is reproducible from its type and index."""

    def __init__(self, fit_data: FitData, seed: int) -> None:
        self._outcome = fit_data.outcome
        self._seed = seed
        rng = np.random.default_rng([seed, 1])
        unweighted = replace(fit_data, outcome=replace(fit_data.outcome, weights=np.ones(fit_data.X.shape[0])))
        self.X = standardize_candidates(unweighted, np.float32)[0].T
        self._varying_indices = np.flatnonzero(self.X.any(axis=0))
        if len(self._varying_indices) < 3:
            raise InputError(f"A comparison needs at least 3 non-constant variables; got {len(self._varying_indices)}.")
        self._neighborhoods = _find_neighborhoods(self.X, self._varying_indices, rng)
        n_factors = min(_N_FACTORS, len(self._varying_indices))
        factors = randomized_svd(self.X, n_factors, random_state=int(rng.integers(2**31)))[0]
        scores = factors.T @ self.X
        self._loadings = np.where(np.abs(scores) > _MIN_LOADING_Z_SCORE, scores, 0)

    def simulate_signal(self, signal_type: str, index: int, profile_distance: float = 0.0) -> PlasmodeSimulation:
        """Return the simulation of `signal_type` with `index`, which records `profile_distance` as given."""
        rng = np.random.default_rng([self._seed, 1, SIGNAL_TYPES.index(signal_type), index + 1])
        n_samples, n_features = self.X.shape
        n_varying = len(self._varying_indices)
        coef = np.zeros(n_features)
        group_correlation = np.nan
        max_isolated = min(n_samples / 4, n_varying / 4, _MAX_ISOLATED_FEATURES)
        if signal_type == "groups":
            coef, group_correlation = _sample_group_effects(n_features, self._neighborhoods, rng)
        elif signal_type == "lone":
            n_true = round(_sample_log_uniform(1, max_isolated, rng))
            effects = rng.choice((-1, 1), n_true) * rng.normal(4, 1, n_true)
            coef[rng.choice(self._varying_indices, n_true, replace=False)] = effects
        elif index % 2:  # Every feature that loads on one principal component.
            coef[:] = self._loadings[rng.integers(len(self._loadings))]
        if not coef.any():  # Small effects on many features, regardless of their correlations.
            n_true = round(_sample_log_uniform(2 * max_isolated, min(n_varying * 0.75, _MAX_DENSE_FEATURES), rng))
            coef[rng.choice(self._varying_indices, n_true, replace=False)] = rng.normal(size=n_true)
        snr = _sample_log_uniform(*_SNR_RANGE, rng)
        simulation = _match_outcome_type(self._outcome, simulate(self.X, coef, snr=snr, random_state=rng), rng)
        return PlasmodeSimulation(signal_type, snr, simulation, group_correlation, profile_distance)


def simulate_plasmodes(fit_data: FitData, n_per_type: int, seed: int) -> Iterator[PlasmodeSimulation]:
    """Simulate many outcomes of each signal type, and yield the `n_per_type` closest to the observed outcome.

    Each row of `fit_data` must be an experimental unit. With blocks, signals act on the differences within a block.
    """
    generator = _PlasmodeGenerator(fit_data, seed)
    n_proposals = max(_MIN_PROPOSALS, _PROPOSALS_PER_SIMULATION * n_per_type)
    sample_indices = fit_data.row_indices
    covariates = fit_data.get_columns(fit_data.covariate_indices)[sample_indices]
    observed = fit_data.outcome.take(sample_indices)
    residualizer = Residualizer(covariates.T, len(sample_indices), blocks=observed.blocks)

    def residualize_rows(values: Array) -> Array:
        """Regress the covariates out of the rows of `values`, and scale them to unit norm."""
        return normalize_rows(residualizer.compute_residuals(values, scale=True).astype(np.float32))

    def to_numeric_outcome(simulation: Simulation) -> Array:
        """Return the simulated outcome as one number per sample."""
        outcome = inputs.build_outcome(simulation.y[sample_indices], len(sample_indices), require_informative=False)
        return replace(outcome, blocks=observed.blocks).get_numeric_response(covariates[:, :0])

    chunks = np.array_split(generator.X.T, 1 + generator.X.size // _MAX_BLOCK_VALUES)
    features = np.vstack([residualize_rows(chunk[:, sample_indices]) for chunk in chunks])
    observed_response = observed.get_test_response(covariates)
    observed_profile = compute_profiles(features, residualize_rows(observed_response))
    for signal_type in SIGNAL_TYPES:
        simulations = (generator.simulate_signal(signal_type, index).simulation for index in range(n_proposals))
        proposals = np.array([to_numeric_outcome(simulation) for simulation in simulations])
        distances = compute_profile_distances(observed_profile, compute_profiles(features, residualize_rows(proposals)))
        for index in np.argsort(distances, kind="stable")[:n_per_type]:
            yield generator.simulate_signal(signal_type, int(index), float(distances[index]))
