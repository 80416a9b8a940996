"""The rows that the sampler models, with their groups and blocks."""

import numpy as np

from hdselect.arrays import Array
from hdselect.core.fit_data import FitData
from hdselect.core.outcomes import Outcome


class Observations:
    """The rows of `fit_data` that carry evidence: those of positive weight, except in uninformative matched sets.

    `cluster_ids` is equal for rows whose noise may be correlated. `outcome.blocks` holds the blocks.
    """

    def __init__(self, fit_data: FitData) -> None:
        design = fit_data.design
        self.fit_data = fit_data
        self.rows = fit_data.row_indices
        if design.is_matched:
            self.rows = self.rows[_is_in_informative_block(fit_data.outcome.take(self.rows))]
        self.outcome = fit_data.outcome.take(self.rows)
        groups = None if design.groups_are_blocks else design.groups
        self.cluster_ids = np.unique(self.rows if groups is None else groups[self.rows], return_inverse=True)[1]

    @property
    def is_grouped(self) -> bool:
        return bool(self.cluster_ids.max() + 1 < len(self.rows))

    def read_columns(self, indices: Array) -> Array:
        """Return the columns `indices` of X, with shape (n_columns, n_observations)."""
        columns = self.fit_data.get_columns(indices)
        return (columns if len(columns) == len(self.rows) else columns[self.rows]).T


def _is_in_informative_block(outcome: Outcome) -> Array:
    """Return a mask of the rows whose block enters the likelihood, once that is conditional on the block's baseline."""
    blocks = outcome.blocks
    assert blocks is not None
    if outcome.is_least_squares:
        return np.asarray(np.bincount(blocks)[blocks] > 1)
    responses = outcome.get_response_matrix(np.empty((len(blocks), 0)))
    first_rows = np.unique(blocks, return_index=True)[1]
    differs_from_first = ~np.isclose(responses, responses[:, first_rows[blocks]]).all(axis=0)
    return np.asarray(np.bincount(blocks, differs_from_first)[blocks] > 0)
