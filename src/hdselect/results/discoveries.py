"""The discoveries of a fitted `SpikeSlab`: sets of variables that each probably contain a needed one."""

from dataclasses import dataclass
from typing import Self

import pandas as pd

from hdselect.data.dataset import Dataset
from hdselect.methods.spike_slab.estimator import SpikeSlab


@dataclass(frozen=True, eq=False)
class Discoveries:
    """The discoveries of `model`, by variable name."""

    model: SpikeSlab
    members: list[pd.Index]
    """The variables of each discovery, the most probable first."""
    table: pd.DataFrame
    """One row per member, indexed by the discovery's number from 1: the content of discoveries.csv."""
    discounted: pd.DataFrame
    """`inclusion_probability` and `own_probability` of the variables that only the first would make a discovery."""

    @classmethod
    def from_model(cls, model: SpikeSlab, dataset: Dataset) -> Self:
        """Tabulate the discoveries of a `model` that was fitted to `dataset`."""
        members = [dataset.X.columns[discovery.columns] for discovery in model.discoveries_]
        rows = [
            (number, name, len(names), discovery.probability, discovery.min_correlation)
            for number, (discovery, names) in enumerate(zip(model.discoveries_, members, strict=True), start=1)
            for name in names
        ]
        table = pd.DataFrame(rows, columns=["discovery", "variable", "size", "probability", "min_correlation"])
        return cls(model, members, table.set_index("discovery"), _find_discounted(model, dataset))

    @property
    def needed_variables(self) -> pd.Index:
        """The variables that form a discovery alone."""
        return pd.Index([names[0] for names in self.members if len(names) == 1])

    @property
    def number_by_variable(self) -> pd.Series:
        """The number of each member's discovery."""
        return self.table.reset_index().set_index("variable")["discovery"].astype("Int64")

    @property
    def marked_classes(self) -> list[str]:
        """The class that each discovery's most probable member distinguishes; empty unless there are several."""
        if self.model.coef_.ndim == 1:
            return []
        return [str(self.model.marked_classes_[discovery.columns[0]]) for discovery in self.model.discoveries_]

    def find_unstable(self, inclusion_by_fold: pd.DataFrame) -> list[pd.Index]:
        """Return the members of each discovery that recurs in fewer than half of the folds.

        `inclusion_by_fold` holds inclusion probabilities, variable by fold. A discovery recurs in a fold if those of
        its members sum to at least 0.5.
        """
        return [names for names in self.members if (inclusion_by_fold.reindex(names).sum() >= 0.5).mean() < 0.5]


def _find_discounted(model: SpikeSlab, dataset: Dataset) -> pd.DataFrame:
    """Return `Discoveries.discounted`, the most probable variable first."""
    inclusion = model.inclusion_probabilities_
    own = model.own_probabilities_
    cutoff = min([1 - model.false_share, *(discovery.probability for discovery in model.discoveries_)])
    is_discounted = (inclusion >= cutoff) & (own < cutoff) & model.has_signal_
    for discovery in model.discoveries_:
        is_discounted[discovery.columns] = False
    table = pd.DataFrame({"inclusion_probability": inclusion, "own_probability": own}, dataset.X.columns)
    return table[is_discounted].sort_values("inclusion_probability", ascending=False, kind="stable")
