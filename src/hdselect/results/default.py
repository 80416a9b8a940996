"""The result of the default analysis: associations, discoveries, a panel, and the published methods' rankings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from hdselect.core.selector import Selector
from hdselect.data.dataset import Dataset
from hdselect.methods.panel.estimator import Panel
from hdselect.results.analysis import MethodResult, SignalResult
from hdselect.results.associations import Associations
from hdselect.results.cross_validation import CrossValidationResult
from hdselect.results.discoveries import Discoveries
from hdselect.results.treatment import TreatmentResult

# The columns of variables.csv that follow those of the associations, in the order of the five questions.
_MODEL_COLUMNS = ["inclusion_probability", "discovery", "in_panel", "selected", "panel_order", "coefficient"]


@dataclass(frozen=True, eq=False)
class PanelResult:
    """A fitted panel, by variable name."""

    model: Panel
    is_offered: bool
    """False if the signal test failed and no size was requested. Nothing then counts as selected."""
    members: list[pd.Index]
    """In the order of the search. A member is one variable, or a band of neighbouring ones."""
    fold_counts: list[pd.Series]
    """For each member, the `folds_selected` of its variables; empty without cross-validation."""
    n_folds: int
    formula: pd.DataFrame
    """The intercept, the coefficients in the units of the data as analysed, and any strata's offsets: panel.csv."""

    @classmethod
    def from_model(
        cls, model: Panel, dataset: Dataset, is_offered: bool, cross_validation: CrossValidationResult | None
    ) -> Self:
        """Tabulate a `model` that was fitted to `dataset`."""
        members = [dataset.X.columns[indices] for indices in model.members_]
        fold_counts = []
        n_folds = 0
        if cross_validation is not None:
            fold_counts = list(map(cross_validation.count_selecting_folds, members))
            n_folds = cross_validation.n_folds
        terms = [*(name for names in members for name in names), *dataset.covariates]
        coefs = np.atleast_2d(model.coef_)[:, dataset.X.columns.get_indexer(terms)]
        rows = [np.atleast_1d(model.intercept_), *coefs.T]
        baselines = None if dataset.design.is_matched else dataset.fit_stratum_baselines(model)
        if baselines is not None:
            terms += [f"{baselines.column}={label}" for label in baselines.labels]
            rows += list(baselines.offsets)
        formula = pd.DataFrame(
            np.vstack(rows),
            pd.Index(["(intercept)", *terms], name="variable"),
            [f"coefficient_{label}" for label in dataset.classes] if len(coefs) > 1 else ["coefficient"],
        )
        return cls(model, is_offered, members, fold_counts, n_folds, formula)

    @property
    def variable_names(self) -> list[str]:
        """The variables of all members, in the order of the search."""
        return [name for names in self.members for name in names]

    @property
    def n_unstable_members(self) -> int:
        """The number of members of which no variable was chosen by half of the folds."""
        return sum(int(counts.max() < self.n_folds / 2) for counts in self.fold_counts)


@dataclass(frozen=True, eq=False)
class GroundTruth:
    """The simulated data of `hdselect demo`, and how much of their truth the analysis found."""

    true_variables: list[str]
    n_true_needed: int
    """The number of true variables that form a discovery alone."""
    n_true_in_panel: int
    input_tables: Mapping[str, pd.DataFrame]
    """By file name."""


@dataclass(frozen=True, kw_only=True, eq=False)
class DefaultResult(MethodResult):
    """The result of `hdselect analyse`. `model` is the panel or, if none is offered, the covariate-only model."""

    model: Selector
    signal: SignalResult
    associations: Associations
    discoveries: Discoveries
    unstable_discoveries: Sequence[pd.Index]
    panel: PanelResult
    rankings: Mapping[str, pd.DataFrame]
    """The `summary()` of each published method that ran, by its name in the registry."""
    cross_validation: CrossValidationResult | None
    cross_validation_error: str
    """The cause if the cross-validation failed, and otherwise ""."""
    treatment: TreatmentResult | None = None
    ground_truth: GroundTruth | None = None


def build_default_table(
    dataset: Dataset,
    associations: Associations,
    discoveries: Discoveries,
    panel: PanelResult,
    cross_validation: CrossValidationResult | None,
    rankings: Mapping[str, pd.DataFrame],
) -> pd.DataFrame:
    """Return `DefaultResult.variables`: first the panel's rows, then the discoveries', then the rest by p-value."""
    summary = panel.model.summary()
    is_selected = summary["selected"] & panel.is_offered
    table = pd.DataFrame({"selected": is_selected, "in_panel": is_selected})
    table["coefficient"] = summary["coefficient"] * panel.is_offered + 0.0  # Adding 0.0 turns -0.0 into 0.0.
    table["panel_order"] = summary["panel_order"].astype("Int64").where(is_selected)
    table["inclusion_probability"] = pd.Series(discoveries.model.inclusion_probabilities_, dataset.X.columns)
    table["discovery"] = discoveries.number_by_variable
    table = table.join(associations.table.drop(columns="coefficient").rename(columns={"selected": "associated"}))
    if cross_validation is not None:
        table = cross_validation.add_fold_counts(table)
    for name, ranking in rankings.items():
        table[f"{name}_rank"] = pd.Series(np.arange(1, len(ranking) + 1), ranking.index)
        table[f"{name}_selected"] = ranking["selected"]
    leading_columns = [*table.loc[:, "associated":"q_value"].columns, *_MODEL_COLUMNS]
    table = table.sort_values(["panel_order", "discovery", "p_value"], kind="stable")
    return table[[*leading_columns, *table.columns.difference(leading_columns, sort=False)]]
