"""The variables whose association with the outcome depends on one or two samples."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.data.dataset import Dataset
from hdselect.io.messages import format_list


@dataclass(frozen=True, eq=False)
class InfluentialSamples:
    """The IDs of the influential samples, by variable name, in the order of the ranking."""

    reported: Mapping[str, list[str]]
    """For variables that are selected, associated or in a discovery."""
    unreported: Mapping[str, list[str]]
    """For other variables, which least squares relates to the outcome only through gross outliers."""

    @classmethod
    def from_rows(cls, rows_by_column: Mapping[int, Array], variables: pd.DataFrame, dataset: Dataset) -> Self:
        """Classify the influential row indices of each column of X by the ranked table `variables`."""
        is_reported = variables["selected"] | variables.get("associated", False)
        if "discovery" in variables:
            is_reported |= variables["discovery"].fillna(0) > 0
        fit_data = dataset.fit_data
        outlier_cells = set(map(tuple, fit_data.find_clipped_cells(fit_data.outlier_limits).tolist()))
        is_winsorized = dataset.target.values != fit_data.winsorized.outcome.values
        is_outcome_outlier = np.atleast_2d(is_winsorized.T).any(axis=0)

        reported = {}
        unreported = {}
        for name in variables.index[variables.index.isin(dataset.X.columns[list(rows_by_column)])]:
            column = dataset.X.columns.get_loc(name)
            rows = rows_by_column[column]
            sample_ids = list(map(str, dataset.X.index[rows]))
            if is_reported[name]:
                reported[name] = sample_ids
            elif is_outcome_outlier[rows].any() or any((row, column) in outlier_cells for row in rows):
                unreported[name] = sample_ids
        return cls(reported, unreported)

    def join_to(self, variables: pd.DataFrame) -> pd.DataFrame:
        """Return the table `variables` with the column `influential_samples`, unless there are none."""
        cells = {name: format_list(sample_ids) for name, sample_ids in {**self.reported, **self.unreported}.items()}
        if not cells:
            return variables
        return variables.assign(influential_samples=pd.Series(cells).reindex(variables.index, fill_value=""))
