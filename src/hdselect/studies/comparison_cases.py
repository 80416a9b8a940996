"""The data sets on which a comparison runs each method: the real one, subsamples, simulations and permutations."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hdselect.arrays import Array
from hdselect.core.fit_data import FitData
from hdselect.core.folds import assign_folds
from hdselect.errors import InputError
from hdselect.studies.plasmode import PlasmodeSimulation, simulate_plasmodes

# A subsample holds out one of this many folds. A heuristic that trades training size for held-out size.
_N_FOLDS = 5


@dataclass(frozen=True)
class ComparisonCase:
    """One outcome `y` for the rows of `fit_data`, with which it shares X."""

    kind: str
    """One of "real", "subsample", "shuffled", or the type of the simulated signal."""
    fit_data: FitData
    y: Array
    seed: int
    simulated_outcome: PlasmodeSimulation | None = None
    held_out_mask: Array | None = None
    """For a subsample, the mask of its held-out rows."""

    @property
    def description(self) -> str:
        return {"subsample": "a subsample", "shuffled": "a shuffled outcome"}.get(self.kind, "a planted outcome")

    @property
    def training_rows(self) -> Any:
        """The training rows: a mask, or a slice of all rows, which avoids a copy."""
        return slice(None) if self.held_out_mask is None else ~self.held_out_mask

    @property
    def fit_arguments(self) -> dict[str, Array]:
        """The `groups`, `strata` and `sample_weight` of the training rows, without absent ones or constant weights."""
        design = self.fit_data.design
        weights = self.fit_data.outcome.weights
        # Another outcome, or fewer rows, could lead the original labels to other units and blocks.
        labels = {"groups": design.groups, "strata": design.strata} if self.kind == "real" else design.fit_arguments
        arguments = {**labels, "sample_weight": weights if np.ptp(weights) else None}
        return {name: values[self.training_rows] for name, values in arguments.items() if values is not None}


def create_cases(
    fit_data: FitData, n_subsamples: int, n_plantings: int, n_shuffles: int, seed: int
) -> list[ComparisonCase]:
    """Return all cases. The real outcome is first and keeps `seed`, so it reproduces each method's own command."""
    rng = np.random.default_rng([seed, 2])
    y = fit_data.outcome.to_y()
    if fit_data.n_clusters < 2 * _N_FOLDS:
        raise InputError(
            f"A comparison needs at least {2 * _N_FOLDS} {fit_data.cluster_noun}; got {fit_data.n_clusters}."
        )
    units = fit_data.units
    expand_to_rows = fit_data.design.expand_to_rows
    cases = [ComparisonCase("real", fit_data, y, seed)]
    for index in range(n_subsamples):
        if index % _N_FOLDS == 0:
            folds = expand_to_rows(assign_folds(units, _N_FOLDS, rng))
        cases.append(ComparisonCase("subsample", fit_data, y, seed, held_out_mask=folds == index % _N_FOLDS))
    for simulated_outcome in simulate_plasmodes(units, n_plantings, seed):
        y_simulated = expand_to_rows(simulated_outcome.simulation.y)
        cases.append(ComparisonCase(simulated_outcome.signal_type, fit_data, y_simulated, seed, simulated_outcome))
    for permutation in units.create_permuter(rng).sample_uniform(n_shuffles):
        y_permuted = units.outcome.to_y().copy()
        y_permuted[units.row_indices] = y_permuted[units.row_indices[permutation]]
        cases.append(ComparisonCase("shuffled", fit_data, expand_to_rows(y_permuted), seed))
    return cases[:1] + [replace(case, seed=int(rng.integers(2**31))) for case in cases[1:]]
