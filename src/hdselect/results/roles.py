"""The role of each selected variable, needed or a proxy, according to a spike-and-slab model's discoveries."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from hdselect.data.dataset import Dataset
from hdselect.methods.spike_slab.estimator import SpikeSlab
from hdselect.results.discoveries import Discoveries

# The values of the column `role` in variables.csv.
NEEDED_ROLE = "needed"
SET_MEMBER_ROLE = "one of a set"
UNCLEAR_ROLE = "unclear"
PROXY_ROLE = "likely proxy"
ROLES = (NEEDED_ROLE, SET_MEMBER_ROLE, UNCLEAR_ROLE, PROXY_ROLE)

# A variable in no discovery is a likely proxy below this inclusion probability; a heuristic.
MIN_UNCLEAR_PROBABILITY = 0.1
# The number of best-ranked proxies that are matched to a needed variable. It bounds the report's table.
_MAX_MATCHED_PROXIES = 40


@dataclass(frozen=True, eq=False)
class Roles:
    """A spike-and-slab model's view of another method's selection."""

    discoveries: Discoveries
    table: pd.DataFrame
    """`inclusion_probability` and `role`, in the order of the method's ranking. `role` is "" unless selected."""
    proxy_matches: pd.DataFrame
    """For the best-ranked proxies: the most correlated `needed_variable`, and the `correlation` with it."""

    @classmethod
    def from_model(cls, model: SpikeSlab, is_selected: pd.Series, dataset: Dataset) -> Self:
        """Assign roles to the variables of the mask `is_selected`, which is in the order of their ranking."""
        discoveries = Discoveries.from_model(model, dataset)
        needed = discoveries.needed_variables
        set_members = [name for names in discoveries.members if len(names) > 1 for name in names]
        table = pd.DataFrame(index=is_selected.index)
        table["inclusion_probability"] = pd.Series(model.inclusion_probabilities_, dataset.X.columns)
        conditions = {
            NEEDED_ROLE: table.index.isin(needed),
            SET_MEMBER_ROLE: table.index.isin(set_members),
            UNCLEAR_ROLE: table["inclusion_probability"] >= MIN_UNCLEAR_PROBABILITY,
        }
        table["role"] = np.where(is_selected, np.select(list(conditions.values()), list(conditions), PROXY_ROLE), "")
        proxies = table.index[table["role"] == PROXY_ROLE][:_MAX_MATCHED_PROXIES]
        return cls(discoveries, table, _match_proxies(dataset, proxies, needed))

    @property
    def variables_by_role(self) -> dict[str, list[str]]:
        """The selected variables of each role, best first."""
        return {role: self.table.index[self.table["role"] == role].tolist() for role in ROLES}


def _match_proxies(dataset: Dataset, proxies: pd.Index, needed: pd.Index) -> pd.DataFrame:
    """Return the `needed` variable that correlates most with each of `proxies`; no rows if either is empty."""
    if proxies.empty or needed.empty:
        return pd.DataFrame(columns=["needed_variable", "correlation"])
    values = dataset.X[[*proxies, *needed]].to_numpy(np.float64)
    correlations = np.corrcoef(values, rowvar=False)[: len(proxies), len(proxies) :]
    nearest = np.abs(correlations).argmax(axis=1)
    columns = {"needed_variable": needed[nearest], "correlation": correlations[np.arange(len(proxies)), nearest]}
    return pd.DataFrame(columns, proxies)
