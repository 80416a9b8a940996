"""The results of Hi-LASSO, SpikeSlab, the single-variable tests, any other estimator, and a comparison."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from hdselect.core.feature_scales import compute_effect_units
from hdselect.core.selector import Selector
from hdselect.data.dataset import Dataset
from hdselect.methods.hilasso.estimator import HiLasso
from hdselect.methods.marginal.estimator import Marginal
from hdselect.methods.spike_slab.estimator import SpikeSlab
from hdselect.results.analysis import MethodResult, SignalResult
from hdselect.results.associations import Associations, get_ratio_per_sd_column
from hdselect.results.discoveries import Discoveries
from hdselect.results.roles import Roles

if TYPE_CHECKING:
    from hdselect.studies.comparison import Comparison

# The number of selected variables whose joint effect is tabulated. It bounds the report's table.
_MAX_JOINT_EFFECTS = 40


@dataclass(frozen=True, kw_only=True, eq=False)
class EstimatorResult(MethodResult):
    """The `summary()` of an estimator that has no result type of its own."""

    model: Selector
    controls_errors: bool


@dataclass(frozen=True, kw_only=True, eq=False)
class MarginalResult(MethodResult):
    """The single-variable tests as a method of their own."""

    model: Marginal
    associations: Associations

    @classmethod
    def from_associations(cls, associations: Associations) -> Self:
        """Take the associated variables as the selection."""
        model = associations.model
        return cls(
            label="Single-variable tests",
            variables=associations.table.assign(associated=associations.table["selected"]),
            model=model,
            signal=SignalResult(model.signal_test_, model.alpha, bool(model.selected_.any())),
            associations=associations,
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class HiLassoResult(MethodResult):
    """The result of `hdselect hilasso`."""

    model: HiLasso
    roles: Roles | None
    joint_effects: pd.DataFrame
    """For the best-ranked selected variables and the covariates: the `effect`, its unit `per`, and the `sd`."""

    @classmethod
    def from_models(cls, model: HiLasso, spike_slab: SpikeSlab | None, dataset: Dataset) -> Self:
        """Tabulate `model`. A `spike_slab` that was fitted to the same data separates needed variables from proxies."""
        variables = model.summary()
        if dataset.kind.ratio_name:
            variables[get_ratio_per_sd_column(dataset)] = np.nan  # `Associations.join_to` fills it in.
        roles = None if spike_slab is None else Roles.from_model(spike_slab, variables["selected"], dataset)
        test = model.signal_test_
        return cls(
            label="Hi-LASSO",
            variables=variables if roles is None else variables.join(roles.table),
            model=model,
            signal=None if test is None else SignalResult(test, model.alpha, bool(model.selected_.any())),
            roles=roles,
            joint_effects=_compute_joint_effects(model, variables.index[variables["selected"]], dataset),
        )


def _compute_joint_effects(model: HiLasso, selected: pd.Index, dataset: Dataset) -> pd.DataFrame:
    """Return the coefficients per standard deviation, or for 1 against 0, as ratios if the outcome has them."""
    names = [*selected[:_MAX_JOINT_EFFECTS], *dataset.covariates]
    if not names:
        return pd.DataFrame(columns=["effect", "per", "sd"])
    units = compute_effect_units(dataset.X[names], dataset.design)
    effects = pd.Series(model.coef_, dataset.X.columns)[names] * units["step"]
    with np.errstate(over="ignore"):
        return units[["per", "sd"]].assign(effect=np.exp(effects) if dataset.kind.ratio_name else effects)


@dataclass(frozen=True, kw_only=True, eq=False)
class SpikeSlabResult(MethodResult):
    """The result of `hdselect spikeslab`."""

    model: SpikeSlab
    discoveries: Discoveries
    credible_sets: pd.DataFrame
    """One row per set, numbered from 1. The column `variable` holds a list of names."""

    @classmethod
    def from_model(cls, model: SpikeSlab, dataset: Dataset) -> Self:
        """Tabulate a `model` that was fitted to `dataset`."""
        names = dataset.X.columns
        variables = model.summary()
        for column in "credible_set", "discovery":
            variables[column] = variables[column].astype("Int64").replace(0, pd.NA)
        variables["monte_carlo_error"] = pd.Series(model.monte_carlo_errors_, names)
        rows = [
            (len(members.columns), members.probability, members.min_correlation, names[members.columns].tolist())
            for members in model.credible_sets_
        ]
        set_numbers = pd.RangeIndex(1, len(rows) + 1, name="credible_set")
        test = model.signal_test_
        has_findings = bool(model.discoveries_ or model.selected_.any())
        return cls(
            label="SpikeSlab",
            variables=variables,
            model=model,
            signal=None if test is None or model.alpha is None else SignalResult(test, model.alpha, has_findings),
            discoveries=Discoveries.from_model(model, dataset),
            credible_sets=pd.DataFrame(rows, set_numbers, ["size", "probability", "min_correlation", "variable"]),
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class ComparisonResult(MethodResult):
    """The result of `hdselect compare`. Its selection is that of the recommended method, and it saves no model."""

    comparison: Comparison
    signal_type_weights: pd.Series
    """The total weight of each type of simulated signal in the recommendation."""

    @classmethod
    def from_comparison(cls, comparison: Comparison, signal_types: Sequence[str]) -> Self:
        """Tabulate a `comparison` whose simulations are of `signal_types`."""
        recommended = comparison.recommended
        variables = comparison.estimators[recommended].summary()[["selected", "coefficient"]]
        variables["methods_selecting"] = comparison.selections.sum(axis=1)
        variables["subsample_frequency"] = comparison.frequencies[recommended]
        variables = variables.join(comparison.selections)
        runs = comparison.runs[comparison.runs["method"] == recommended]
        return cls(
            label="Comparison of methods",
            variables=variables.sort_values(["selected", "methods_selecting"], ascending=False, kind="stable"),
            model=None,
            comparison=comparison,
            signal_type_weights=runs.groupby("kind")["weight"].sum()[list(signal_types)],
        )
