"""Each variable's own association with the outcome, from a fitted `Marginal`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.core.feature_scales import compute_effect_units
from hdselect.core.outcomes import Multiclass
from hdselect.core.selector import get_feature_names
from hdselect.data.dataset import Dataset
from hdselect.data.winsorization import clip_columns
from hdselect.methods.marginal.estimator import Marginal

# The names that the columns of `Marginal.summary()` take beside those of another method.
JOINED_COLUMN_NAMES = {"selected": "associated", "p_value": "association_p_value", "q_value": "association_q_value"}


@dataclass(frozen=True, eq=False)
class Associations:
    """The single-variable tests of one analysis."""

    model: Marginal
    table: pd.DataFrame
    """`model.summary()`, with the effects in the variables' own units, and any odds or hazard ratios per standard
    deviation, or for 1 against 0."""

    @classmethod
    def from_model(cls, model: Marginal, dataset: Dataset) -> Self:
        """Tabulate a `model` that was fitted to `dataset`."""
        table = model.summary()
        if "effect_class" in table:
            table["effect_class"] = table["effect_class"].astype(str)
        if dataset.kind.ratio_name:
            table = _add_ratios(table, dataset)
        return cls(model, _add_differences(table, model, dataset))

    @cached_property
    def stratum_effects(self) -> pd.DataFrame | None:
        """The content of stratum_effects.csv, in the order of `table`; None without effects by stratum."""
        model = self.model
        if model.strata_ is None or model.stratum_effects_ is None or model.stratum_effect_intervals_ is None:
            return None
        indices = pd.Index(get_feature_names(model)).get_indexer(self.table.index)
        lower, upper = model.stratum_effect_intervals_[:, indices].T
        columns = {
            "stratum": np.tile(model.strata_, len(indices)),
            "effect": model.stratum_effects_[:, indices].T.ravel(),
            "effect_lower": lower.ravel(),
            "effect_upper": upper.ravel(),
        }
        return pd.DataFrame(columns, self.table.index.repeat(len(model.strata_)))

    @property
    def has_log2_scale(self) -> bool:
        """Whether every variable's difference between classes is a log2 fold change."""
        return "log2_fold_change" in self.table and bool(self.table["log2_fold_change"].notna().all())

    @property
    def associated_variables(self) -> pd.Index:
        """The variables that pass, best first."""
        return self.table.index[self.table["selected"]]

    def join_to(self, variables: pd.DataFrame, dataset: Dataset) -> pd.DataFrame:
        """Return another method's table `variables` with these columns, and any ratio-per-SD column filled in."""
        columns = self.table.drop(columns="coefficient").rename(columns=JOINED_COLUMN_NAMES)
        joined = variables.drop(columns=columns.columns, errors="ignore").join(columns)
        ratio_column = get_ratio_per_sd_column(dataset)
        if ratio_column in variables:
            standard_deviations = compute_tested_units(dataset)["sd"]
            with np.errstate(over="ignore"):
                joined[ratio_column] = np.exp(self.table["effect"] * standard_deviations)
        return joined


def get_effect_column(dataset: Dataset) -> str:
    """Return the column with the effect as papers quote it: `odds_ratio`, `hazard_ratio`, or else `effect`."""
    return f"{dataset.kind.effect_quantity}_ratio" if dataset.kind.ratio_name else "effect"


def get_observed_classes(dataset: Dataset) -> list[str]:
    """Return the classes in the order of their codes. A subset of the samples can lack some of three or more."""
    return list(map(str, np.unique(dataset.y))) if dataset.kind is Multiclass else dataset.classes


def get_mean_columns(dataset: Dataset) -> dict[str, str]:
    """Return the column of each class's mean, by class. "mean_in_" cannot collide with `mean_difference`."""
    return {label: f"mean_in_{label}" for label in get_observed_classes(dataset)}


def find_log2_variables(dataset: Dataset) -> Array:
    """Return a mask of the columns of X that a preparation put on a log2 scale, and that no later step rescaled."""
    pipeline = dataset.pipeline
    is_log2 = np.zeros(dataset.X.shape[1], dtype=bool)
    for transformer in pipeline.assay_transformers:
        if transformer.preparation.has_log2_output:
            is_log2 |= dataset.X.columns.isin(transformer.output_names)
    rescaled_names = [*pipeline.log_features, *(pipeline.harmonization.feature_names if pipeline.harmonization else ())]
    return np.asarray(is_log2 & ~dataset.X.columns.isin(rescaled_names))


def get_ratio_per_sd_column(dataset: Dataset) -> str:
    """Return the name of Hi-LASSO's column of ratios per standard deviation, such as `odds_ratio_per_sd`."""
    return f"{dataset.kind.effect_quantity}_ratio_per_sd"


def get_tested_features(dataset: Dataset) -> pd.DataFrame:
    """Return X winsorised as in the tests. An outlier would inflate the standard deviation that scales an effect."""
    if dataset.source.keep_wild:
        return clip_columns(dataset.X, dataset.fit_data.winsorized.limits)
    return dataset.winsorized.X


def compute_tested_units(dataset: Dataset, names: pd.Index | None = None) -> pd.DataFrame:
    """Return `compute_effect_units` of the tested features `names`, by default all, within any blocks."""
    features = get_tested_features(dataset)
    return compute_effect_units(features if names is None else features[names], dataset.design)


def _add_differences(table: pd.DataFrame, model: Marginal, dataset: Dataset) -> pd.DataFrame:
    """Return `table` with the effects in the variables' own units. For classes they precede the other effects."""
    if model.differences_ is None or model.difference_intervals_ is None:
        return table
    indices = dataset.X.columns.get_indexer(table.index)
    columns = {"change_per_outcome_sd": model.differences_[indices]}
    position = table.columns.get_loc("effect_limited")
    if model.class_means_ is not None:
        estimates = np.column_stack([model.differences_, model.difference_intervals_])[indices]
        is_log2 = find_log2_variables(dataset)[indices]
        columns = {}
        if is_log2.any():
            fold_changes = np.where(is_log2[:, None], estimates, np.nan)
            columns |= zip(get_interval_columns("log2_fold_change"), fold_changes.T, strict=True)
        columns |= zip(get_interval_columns("mean_difference"), estimates.T, strict=True)
        columns |= zip(get_mean_columns(dataset).values(), model.class_means_[:, indices], strict=True)
        position = table.columns.get_loc("effect")
    return pd.concat([table.iloc[:, :position], pd.DataFrame(columns, table.index), table.iloc[:, position:]], axis=1)


def get_interval_columns(name: str) -> list[str]:
    """Return the column `name` and those of its lower and upper limits."""
    return [name, f"{name}_lower", f"{name}_upper"]


def _add_ratios(table: pd.DataFrame, dataset: Dataset) -> pd.DataFrame:
    """Return `table` with the exponentiated effects and their unit, before the p-values and q-values."""
    units = compute_tested_units(dataset)
    tests = table.loc[:, "p_value":]
    table = table.drop(columns=tests.columns)
    with np.errstate(over="ignore"):
        for suffix in "", "_lower", "_upper":
            table[get_effect_column(dataset) + suffix] = np.exp(table[f"effect{suffix}"] * units["step"])
    table["ratio_per"] = units["per"]
    return table.join(tests)
