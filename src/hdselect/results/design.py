"""The names of a design's groups and blocks, for the report."""

import pandas as pd

from hdselect.core.design import StudyDesign
from hdselect.data.dataset import Dataset
from hdselect.data.strata import is_nested
from hdselect.stats.clusters import are_matched_sets


def get_group_column(dataset: Dataset) -> str | None:
    """Return the name of a column whose levels are exactly the groups, preferring the one that was specified."""
    if dataset.groups is None:
        return None
    metadata = dataset.sample_metadata
    n_groups = len(set(dataset.groups))
    for name in sorted(metadata.columns, key=lambda name: name != dataset.source.groups):
        labels = metadata[name].astype(str).to_numpy()
        is_candidate = name not in dataset.X and name not in dataset.outcome_names and len(set(labels)) == n_groups
        if is_candidate and metadata[name].notna().all() and is_nested(dataset.groups, labels):
            return str(name)
    return None


def get_block_columns(dataset: Dataset) -> list[str]:
    """Return `name_blocks` for `dataset`."""
    strata_column = None if dataset.strata is None else str(dataset.strata.name)
    return name_blocks(dataset.design, get_group_column(dataset), strata_column)


def name_blocks(design: StudyDesign, group_column: str | None, strata_column: str | None) -> list[str]:
    """Return the names of the columns within whose levels samples are compared; "group" if no column names those."""
    names = []
    if design.groups is not None and design.groups_are_blocks:
        names.append(group_column or "group")
        if design.strata is None or is_nested(design.groups, design.strata):
            return names
    return names if design.strata is None else [*names, strata_column or "stratum"]


def select_reported_strata(strata: pd.Series | None) -> pd.Series | None:
    """Return `strata` if they are several, and large enough for a score each."""
    if strata is None or strata.nunique() < 2 or are_matched_sets(pd.factorize(strata)[0]):
        return None
    return strata
