"""The cumulative incidence of an event that other events compete with."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.core import hazards
from hdselect.core.outcomes import Survival
from hdselect.core.stratum_baselines import StratumBaselines

# The incidence is summed over at most about this many intervals, which keeps the time linear in the samples. Within an
# interval the two hazards are taken to be proportional, so that the error is of second order in its length.
_MAX_INTERVALS = 2000
# Pairs of a sample and an interval that are evaluated at once, which bounds a temporary at 8 MiB; a heuristic.
_VALUES_PER_BLOCK = 2**20


class CauseRisks(NamedTuple):
    """The cause-specific hazard of each sample: `baseline_hazards[hazard_indices]` times exp(`risk_scores`)."""

    risk_scores: Array
    baseline_hazards: list[Array]
    """Each as `hazards.estimate_baseline_hazard` returns it."""
    hazard_indices: Array

    @classmethod
    def from_baselines(
        cls, risk_scores: Array, mean_hazard: Array, baselines: StratumBaselines | None, stratum_indices: Array | None
    ) -> Self:
        """Give each sample its stratum's hazard, if it has one. `risk_scores` must include the strata's offsets."""
        if baselines is None or stratum_indices is None or not baselines.cumulative_hazards:
            return cls(risk_scores, [mean_hazard], np.zeros(len(risk_scores), dtype=np.intp))
        return cls(risk_scores, [mean_hazard, *baselines.cumulative_hazards], stratum_indices + 1)

    def predict_survival(self, times: Array) -> Array:
        """Return the survival probabilities without competing events, of shape (n_samples, n_times)."""
        probabilities = np.empty((len(self.risk_scores), len(times)))
        for index, hazard in enumerate(self.baseline_hazards):
            is_member = self.hazard_indices == index
            probabilities[is_member] = hazards.predict_survival(hazard, self.risk_scores[is_member], times)
        return probabilities


@dataclass(frozen=True)
class CompetingHazard:
    """A Cox model of all competing events together."""

    variables: list[str]
    feature_indices: Array
    """The indices of `variables` among the training columns."""
    coef: Array
    intercept: float
    baseline_hazard: Array
    baselines: StratumBaselines | None

    def compute_risks(self, values: Array, stratum_indices: Array | None) -> CauseRisks:
        """Return the hazard of samples with these `values` of `variables`, of shape (n_samples, n_variables)."""
        risk_scores = values @ self.coef + self.intercept
        if self.baselines is not None and stratum_indices is not None:
            risk_scores = self.baselines.add_offsets(risk_scores, stratum_indices)
        return CauseRisks.from_baselines(risk_scores, self.baseline_hazard, self.baselines, stratum_indices)


def estimate_baselines(
    outcome: Survival, risk_scores: Array, strata: pd.Series | None
) -> tuple[Array, StratumBaselines | None]:
    """Return the mean baseline hazard for `risk_scores`, and the baselines of any `strata`."""
    if strata is None:
        return hazards.estimate_baseline_hazard(outcome, risk_scores), None
    baselines = StratumBaselines.fit(outcome, risk_scores, strata)
    risk_scores = baselines.add_offsets(risk_scores, baselines.get_indices(strata))
    return hazards.estimate_baseline_hazard(outcome, risk_scores), baselines


def predict_incidence(event: CauseRisks, competing: CauseRisks, times: Array) -> Array:
    """Return each sample's probability of `event` by `times` before a `competing` one, as (n_samples, n_times)."""
    incidence = np.empty((len(event.risk_scores), len(times)))
    event_factors = hazards.compute_relative_hazards(event.risk_scores)
    competing_factors = hazards.compute_relative_hazards(competing.risk_scores)
    index_pairs = np.column_stack([event.hazard_indices, competing.hazard_indices])
    for event_index, competing_index in np.unique(index_pairs, axis=0):
        rows = np.flatnonzero((index_pairs == (event_index, competing_index)).all(axis=1))
        incidence[rows] = _integrate_hazards(
            (event.baseline_hazards[event_index], event_factors[rows]),
            (competing.baseline_hazards[competing_index], competing_factors[rows]),
            times,
        )
    return incidence


def _integrate_hazards(event: tuple[Array, Array], competing: tuple[Array, Array], times: Array) -> Array:
    """Return the incidence at `times`. Each cause is a baseline hazard, and the samples' factors on it.

    In each interval, those who leave the initial state are divided between the causes in the ratio of their hazards.
    """
    event_baseline, event_factors = event
    competing_baseline, competing_factors = competing
    grid = np.union1d(event_baseline[0], competing_baseline[0])
    grid = np.union1d(grid[:: 1 + len(grid) // _MAX_INTERVALS], times)
    grid = grid[grid <= times.max(initial=0)]
    event_increments = np.diff(hazards.evaluate_hazard(event_baseline, grid), prepend=0)
    competing_increments = np.diff(hazards.evaluate_hazard(competing_baseline, grid), prepend=0)
    incidence = np.empty((len(event_factors), len(times)))
    block_size = _VALUES_PER_BLOCK // max(len(grid), 1)
    for start in range(0, len(event_factors), block_size):
        rows = slice(start, start + block_size)
        event_hazards = np.outer(event_factors[rows], event_increments)
        total_hazards = event_hazards + np.outer(competing_factors[rows], competing_increments)
        exit_probabilities = -np.diff(np.exp(-total_hazards.cumsum(axis=1)), axis=1, prepend=1)
        event_shares = event_hazards / np.where(total_hazards > 0, total_hazards, 1)
        incidence[rows] = (exit_probabilities * event_shares).cumsum(axis=1)[:, np.searchsorted(grid, times)]
    return np.minimum(incidence, 1)


def estimate_aalen_johansen(outcome: Survival) -> tuple[Array, Array]:
    """Return the distinct times, and the cumulative incidence of the event after each. Blocks are pooled."""
    outcome = replace(outcome, blocks=None).take(np.flatnonzero(outcome.weights))
    risk_sets = outcome.build_risk_sets()
    event_free = replace(risk_sets, events=1.0 * ~outcome.is_censored).estimate_survival()
    increments = np.r_[1, event_free[:-1]] * risk_sets.sum_over_events() / risk_sets.sum_over_risk_sets()
    return risk_sets.distinct_times, np.minimum(np.cumsum(increments), 1)


def estimate_share_without_event(outcome: Survival) -> tuple[Array, Array]:
    """Return the distinct times, and after each the Kaplan-Meier estimate or 1 less the Aalen-Johansen estimate."""
    if outcome.is_competing is None:
        return hazards.estimate_kaplan_meier(outcome)
    times, incidence = estimate_aalen_johansen(outcome)
    return times, 1 - incidence
