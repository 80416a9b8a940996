"""The baseline of each training stratum, which turns a within-stratum model into predictions for known strata."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.core import hazards
from hdselect.core.outcomes import Outcome, Survival
from hdselect.stats.clusters import are_matched_sets

CROSSING_SEPARATOR = " x "
"""Joins the names, and the labels, of two columns whose combinations are the strata."""


@dataclass(frozen=True)
class StratumBaselines:
    """What each stratum adds to a linear predictor whose intercept is the mean baseline.

    The methods take an index into `labels` per sample, or -1 for the mean baseline.
    """

    column: str
    labels: Sequence[str]
    offsets: Array
    """Of shape (n_strata,), or (n_strata, n_outputs)."""
    cumulative_hazards: Sequence[Array] = field(default_factory=list)
    """For survival, each stratum's `estimate_baseline_hazard`. Empty if the strata are too small for one each."""

    @classmethod
    def fit(cls, outcome: Outcome, linear_predictor: Array, strata: pd.Series) -> Self:
        """Estimate the baselines from the training rows, with `linear_predictor` held fixed."""
        rows = np.flatnonzero(outcome.weights)
        codes, labels = pd.factorize(strata.to_numpy()[rows])
        outcome = replace(outcome.take(rows), blocks=codes)
        offsets = outcome.fit_block_offsets(linear_predictor[rows])
        cumulative_hazards = []
        if isinstance(outcome, Survival) and not are_matched_sets(codes):
            risk_scores = linear_predictor[rows] + offsets[codes]
            mean_hazard = hazards.estimate_baseline_hazard(outcome, risk_scores)
            for code in range(len(labels)):
                members = np.flatnonzero(codes == code)
                own_hazard = hazards.estimate_baseline_hazard(outcome.take(members), risk_scores[members])
                cumulative_hazards.append(_extend_hazard(own_hazard, mean_hazard))
        return cls(str(strata.name), list(map(str, labels)), offsets, cumulative_hazards)

    def get_indices(self, strata: pd.Series) -> Array:
        """Return the index of each label of `strata`, which must be spelt as in training."""
        return np.asarray(pd.Index(self.labels).get_indexer(strata.astype(str)))

    def add_offsets(self, linear_predictor: Array, indices: Array) -> Array:
        offsets = np.concatenate([self.offsets, np.zeros_like(self.offsets[:1])])
        return np.asarray(linear_predictor + offsets[indices])


def _extend_hazard(own_hazard: Array, mean_hazard: Array) -> Array:
    """Continue `own_hazard` beyond its follow-up by the increments of `mean_hazard`; it would otherwise stay flat."""
    last_time, last_value = own_hazard[:, -1]
    is_later = mean_hazard[0] > last_time
    start_value = mean_hazard[1, ~is_later].max(initial=0)
    return np.hstack([own_hazard, mean_hazard[:, is_later] + [[0], [last_value - start_value]]])
