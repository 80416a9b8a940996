"""The risk sets of right-censored survival times, optionally within strata."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from hdselect.arrays import Array


def _accumulate_by_segment(accumulate: Callable[..., Array], values: Array, starts: Array) -> Array:
    """Apply `accumulate`, such as `np.cumsum`, along axis 0 of `values`, restarting at each index in `starts`."""
    if not len(starts):
        return accumulate(values, axis=0)
    # Segments of one length are accumulated together, because matched sets may number thousands.
    starts = np.r_[0, starts]
    lengths = np.diff(starts, append=len(values))
    accumulated = np.empty_like(values)
    for length in np.unique(lengths):
        rows = starts[lengths == length] + np.arange(length)[:, None]
        accumulated[rows] = accumulate(values[rows], axis=0)
    return accumulated


@dataclass(frozen=True)
class RiskSets:
    """A row is at risk at each time of its stratum up to and including its own.

    All fields have shape (n_rows,). `events` is 1 for an event and 0 for a censored row, and `strata` holds integer
    codes. A *time point* is a distinct pair of stratum and time; time points are sorted by stratum and then by time.
    Hazards and survival probabilities require a positive weight at the last time point of each stratum.
    """

    times: Array
    events: Array
    weights: Array
    strata: Array | None = None

    @cached_property
    def order(self) -> Array:
        """The row indices sorted by time point, with events before censored rows."""
        return np.lexsort((-self.events, self.times, *(() if self.strata is None else (self.strata,))))

    @cached_property
    def time_indices(self) -> Array:
        """The index of each row's time point."""
        ranks: Array = np.unique(self.times, return_inverse=True)[1]
        if self.strata is None:
            return ranks
        return np.unique(self.strata.astype(np.int64) * len(ranks) + ranks, return_inverse=True)[1]

    @cached_property
    def _first_rows(self) -> Array:
        """The index of the first row at each time point."""
        return np.unique(self.time_indices, return_index=True)[1]

    @property
    def distinct_times(self) -> Array:
        """The time of each time point."""
        return self.times[self._first_rows]

    @cached_property
    def _time_point_starts(self) -> Array:
        """The index of the first time point of each stratum but the first."""
        return np.arange(0) if self.strata is None else self.find_stratum_starts(self._first_rows)

    def find_stratum_starts(self, rows: Array) -> Array:
        """Return the positions in the row indices `rows` whose stratum differs from that of the previous one."""
        return np.arange(0) if self.strata is None else np.flatnonzero(np.diff(self.strata[rows])) + 1

    def split_by_stratum(self, rows: Array) -> list[Array]:
        """Split the row indices `rows` into one array per stratum, each in the order of `rows`."""
        if self.strata is None:
            return [rows]
        rows = rows[np.argsort(self.strata[rows], kind="stable")]
        return np.split(rows, self.find_stratum_starts(rows))

    def sum_over_risk_sets(self, values: Array | float = 1.0) -> Array:
        """Return for each time point the weighted sum of the per-row `values` over the rows at risk."""
        sums = np.bincount(self.time_indices, self.weights * values)
        return _accumulate_by_segment(np.cumsum, sums[::-1], len(sums) - self._time_point_starts[::-1])[::-1]

    def sum_over_events(self, values: Array | float = 1.0) -> Array:
        """Return for each time point the weighted sum of the per-row `values` over its events."""
        return np.bincount(self.time_indices, self.weights * self.events * values)

    def accumulate_over_time(self, increments: Array) -> Array:
        """Return the running sum of `increments`, one per time point, within each stratum."""
        return _accumulate_by_segment(np.cumsum, increments, self._time_point_starts)

    def estimate_cumulative_hazard(self, relative_hazards: Array) -> Array:
        """Return Breslow's cumulative baseline hazard at each time point, given the rows' `relative_hazards`."""
        return self.accumulate_over_time(self.sum_over_events() / self.sum_over_risk_sets(relative_hazards))

    def estimate_survival(self) -> Array:
        """Return the Kaplan-Meier survival probability after each time point."""
        factors = 1 - self.sum_over_events() / self.sum_over_risk_sets()
        return _accumulate_by_segment(np.cumprod, factors, self._time_point_starts)

    def count_at_risk(self, time: float) -> int:
        """Return the unweighted number of rows at risk at `time`, over all strata."""
        return int(np.count_nonzero(self.times >= time))


class EventRiskSets:
    """The risk set of each single event of `risk_sets`, as linear operators that serve many models at once.

    Per-row arrays have shape (n_rows, n_models) and are in the row order `order`; per-event arrays have shape
    (n_events, n_models). With `use_efron`, tied events leave their risk set in equal fractions.
    """

    def __init__(self, risk_sets: RiskSets, use_efron: bool) -> None:
        self.order = risk_sets.order[::-1]  # A risk set is then a running sum from the first row of its stratum.
        n_rows = len(self.order)
        self._stratum_starts = risk_sets.find_stratum_starts(self.order)
        self.event_rows = np.flatnonzero(risk_sets.events[self.order])
        events = self.order[self.event_rows]
        _, first_events, tie_indices, tie_counts = np.unique(
            risk_sets.time_indices[events], return_index=True, return_inverse=True, return_counts=True
        )
        self.event_weights = (np.bincount(tie_indices, risk_sets.weights[events]) / tie_counts)[tie_indices, None]
        """Per event, the mean weight of the events at its time point."""
        self._tie_indices = tie_indices
        event_indices = np.arange(len(events))
        first_tied_rows = self.event_rows[first_events][tie_indices]
        has_preceding_row = ~np.isin(first_tied_rows, np.r_[0, self._stratum_starts])
        removed_fractions = (event_indices - first_events[tie_indices]) / tie_counts[tie_indices] * use_efron
        # Each risk set as a mixture of two running sums: up to the last tied event, and up to the row before the first.
        mixture_weights = np.r_[1 - removed_fractions, removed_fractions * has_preceding_row]
        end_rows = np.r_[first_tied_rows + tie_counts[tie_indices] - 1, np.maximum(first_tied_rows - 1, 0)]
        self._mixture_matrix = sparse.csr_array(
            (mixture_weights, (np.tile(event_indices, 2), end_rows)), shape=(len(events), n_rows)
        )
        self._mixture_matrix.eliminate_zeros()
        self._reversed_transpose = self._mixture_matrix.T.tocsr()[::-1]
        self._reversed_starts = n_rows - self._stratum_starts[::-1]

    def sum_over_risk_sets(self, values: Array) -> Array:
        """Return, per event, the unweighted sum of the per-row `values` over its risk set."""
        return np.asarray(self._mixture_matrix @ _accumulate_by_segment(np.cumsum, values, self._stratum_starts))

    def average_over_ties(self, values: Array) -> Array:
        """Return, per event, the mean of the per-event `values` over the events at its time point."""
        starts = np.flatnonzero(np.diff(self._tie_indices, prepend=-1))
        tie_counts = np.diff(starts, append=len(values))
        return np.repeat(np.add.reduceat(values, starts) / tie_counts[:, None], tie_counts, axis=0)

    def sum_over_events_at_risk(self, values: Array) -> Array:
        """Return, per row, the sum of the per-event `values` over the events at which the row was at risk."""
        return _accumulate_by_segment(np.cumsum, self._reversed_transpose @ values, self._reversed_starts)[::-1]
