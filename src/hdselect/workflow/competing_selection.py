"""Select the variables that drive the hazard of competing events."""

from functools import partial

import numpy as np

from hdselect.core.cache import disable_cache
from hdselect.core.incidence import CompetingHazard
from hdselect.core.outcomes.survival import MIN_EVENTS
from hdselect.data.competing_hazard import fit_competing_hazard, swap_to_competing_event
from hdselect.data.dataset import Dataset
from hdselect.methods.panel.estimator import FAST_SAMPLER_PARAMS
from hdselect.methods.spike_slab.estimator import SpikeSlab
from hdselect.registry import clone_with_params
from hdselect.workflow.context import RunContext, ignore_convergence_warnings

# Bounds the columns that a prediction of the incidence reads beyond those of the model; a heuristic.
_MAX_VARIABLE_COUNT = 10


def select_competing_hazard(dataset: Dataset, context: RunContext) -> CompetingHazard:
    """Return the model of the competing events on the covariates, and on the variables that are discovered for them."""
    competing = swap_to_competing_event(dataset)
    discovered = None
    if competing.fit_data.units.outcome.get_limiting_count()[0] >= MIN_EVENTS:
        step = partial(_discover_variables, competing, context)
        discovered = context.run_optional("The selection of variables for the competing events", step)
    return fit_competing_hazard(dataset, [*(discovered or ()), *dataset.covariates])


def _discover_variables(dataset: Dataset, context: RunContext) -> list[str]:
    """Return the most probable variable of each discovery of `SpikeSlab`, the most probable discoveries first."""
    with ignore_convergence_warnings(), disable_cache():
        model = context.fit_estimator(clone_with_params(SpikeSlab(), **FAST_SAMPLER_PARAMS), dataset)
    indices = np.array([discovery.columns[0] for discovery in model.discoveries_], dtype=np.intp)
    probabilities = np.array([discovery.probability for discovery in model.discoveries_])
    effect_sizes = np.abs(model.coef_[indices]) * dataset.fit_data.get_columns(indices).std(axis=0)
    order = np.lexsort((-effect_sizes, -probabilities))  # Many discoveries can have a probability of 1.
    return list(dataset.X.columns[indices[order[:_MAX_VARIABLE_COUNT]]])
