"""Fit the hazard of the competing events of a data set, on given variables."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hdselect.core.incidence import CompetingHazard, estimate_baselines
from hdselect.core.inputs import COMPETING_COLUMN
from hdselect.core.outcomes import Survival

if TYPE_CHECKING:  # Prediction must not import scikit-learn.
    from hdselect.data.dataset import Dataset

# Of the normal prior on a log hazard ratio per standard deviation. A heuristic: competing events can be far fewer than
# the covariates need, and the prior is negligible once they are not.
_PRIOR_PRECISION = 1.0


def has_competing_events(dataset: Dataset) -> bool:
    return dataset.kind is Survival and COMPETING_COLUMN in dataset.y


def swap_to_competing_event(dataset: Dataset) -> Dataset:
    """Return `dataset` with its competing events as the event, and every other time as censored."""
    return replace(dataset, y=pd.DataFrame({"time": dataset.y["time"], "event": dataset.y[COMPETING_COLUMN]}))


def fit_competing_hazard(dataset: Dataset, variables: Sequence[str]) -> CompetingHazard:
    """Return the Cox model of the competing events on the columns `variables`, with the design of `dataset`."""
    data = swap_to_competing_event(dataset.winsorized)
    target = data.target
    assert isinstance(target, Survival)
    variables = list(variables) if target.get_limiting_count()[0] else []
    indices = data.X.columns.get_indexer(variables)
    coef = np.zeros(0)
    intercept = 0.0
    if variables:
        units = data.fit_data.units
        coefs, intercepts = units.outcome.fit_within_blocks(units.get_columns(indices), _PRIOR_PRECISION)
        coef = coefs[0]
        intercept = float(intercepts[0])
    risk_scores = data.fit_data.get_columns(indices) @ coef + intercept
    baseline_hazard, baselines = estimate_baselines(target, risk_scores, data.strata)
    return CompetingHazard(variables, indices, coef, intercept, baseline_hazard, baselines)


def list_competing_hazards(
    dataset: Dataset, hazard: CompetingHazard | None, model_variables: Sequence[str]
) -> list[CompetingHazard]:
    """Return `hazard` and, if it has others, a refit on those of its variables that are among `model_variables`."""
    if hazard is None:
        return []
    shared_variables = [name for name in hazard.variables if name in model_variables]
    if shared_variables == hazard.variables:
        return [hazard]
    return [hazard, fit_competing_hazard(dataset, shared_variables)]
