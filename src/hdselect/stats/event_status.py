"""Whether each sample had an event, as a weighted binary outcome. Censoring becomes an inverse-probability weight."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hdselect.arrays import Array
from hdselect.stats.risk_sets import RiskSets


@dataclass(frozen=True)
class EventStatus:
    """A binary outcome, or a survival outcome at one time. Both arrays have shape (n_samples,)."""

    is_case: Array
    weights: Array
    """0 for a sample whose status is unknown."""
    censoring: RiskSets | None = None
    """The risk sets from which the weights were estimated; their events are the censored samples."""

    @classmethod
    def from_survival(cls, risk_sets: RiskSets, time: float, is_competing: Array | None = None) -> Self:
        """Return the status at `time`. A sample with a competing event by then is a control.

        The weights of `risk_sets` must be positive. Censoring is estimated by Kaplan-Meier within each stratum, and a
        stratum whose follow-up ends with censoring before `time` gets weights of 0.
        """
        has_event = risk_sets.events > 0
        is_censored = ~has_event & (risk_sets.times < time)
        if is_competing is not None:
            is_censored &= ~is_competing
        # At a tied time, events precede censoring. The weighted share of cases is then the Aalen-Johansen estimate.
        ranks = 2 * np.unique(np.minimum(risk_sets.times, time), return_inverse=True)[1] + is_censored
        censoring = RiskSets(ranks, is_censored.astype(np.float64), risk_sets.weights, risk_sets.strata)
        uncensored_probabilities = censoring.estimate_survival()[censoring.time_indices]
        strata = np.zeros(len(ranks), dtype=np.intp) if risk_sets.strata is None else risk_sets.strata
        is_known = ~is_censored & ~np.isin(strata, strata[uncensored_probabilities <= 0])
        weights = np.divide(risk_sets.weights, uncensored_probabilities, out=np.zeros(len(ranks)), where=is_known)
        return cls(has_event & (risk_sets.times <= time), weights, censoring)

    @property
    def class_sizes(self) -> tuple[int, int]:
        """The numbers of controls and of cases whose status is known."""
        is_case = self.is_case[self.weights > 0]
        return int((~is_case).sum()), int(is_case.sum())

    def adjust_influence(self, influence: Array) -> Array:
        """Return the `influence` on a statistic with fixed `weights`, plus each sample's influence through them."""
        censoring = self.censoring
        if censoring is None:
            return influence
        at_risk = censoring.sum_over_risk_sets()
        censored = censoring.sum_over_events()
        later_influence = censoring.sum_over_risk_sets(influence / censoring.weights)
        later_means = np.divide(later_influence, at_risk - censored, np.zeros(len(at_risk)), where=at_risk > censored)
        expected = censoring.accumulate_over_time(later_means * censored / at_risk)
        indices = censoring.time_indices
        return np.asarray(influence + censoring.weights * (censoring.events * later_means[indices] - expected[indices]))
