"""The names of variables in sentences: with their display labels, or as regions of an axis."""

from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from hdselect.data.dataset import Dataset
from hdselect.io.messages import format_count, format_list
from hdselect.results.regions import MAX_REGION_GAP, get_feature_axis


def apply_labels(names: Iterable[str], labels: Mapping[str, str]) -> list[str]:
    """Return `names` with any label, as in "TP53 (201746_at)". The name stays, since variables can share a label."""
    return [f"{labels[name]} ({name})" if labels.get(name) and labels[name] != name else str(name) for name in names]


def format_variables(dataset: Dataset, names: Sequence[str] | pd.Index, max_items: int = 8) -> str:
    """Return a phrase for `names`, which are ordered best first, that lists about `max_items` variables or regions."""
    names = list(names)
    axis = get_feature_axis(dataset)
    if axis is None:
        n_labelled = max_items + 1  # `format_list` shows one more rather than "and 1 more".
        return format_list([*apply_labels(names[:n_labelled], dataset.labels), *names[n_labelled:]], max_items)
    ranks = {name: rank for rank, name in enumerate(names)}
    best_rank_by_item = {}
    for region in axis.find_regions(names, MAX_REGION_GAP):
        is_single_marker = axis.is_genome and len(region.columns) == 1  # It is best known by its own name.
        item = apply_labels(region.columns, dataset.labels)[0] if is_single_marker else region.name
        best_rank_by_item[item] = min(ranks[name] for name in region.columns)
    for name in pd.Index(names).difference(axis.coordinates.index, sort=False):
        best_rank_by_item[name] = ranks[name]
    n_items = len(best_rank_by_item)
    n_listed = n_items if n_items <= max_items + 1 else max_items
    best_items = set(sorted(best_rank_by_item, key=best_rank_by_item.__getitem__)[:n_listed])
    items = [item for item in best_rank_by_item if item in best_items]
    if n_items > n_listed:
        items.append(format_count(n_items - n_listed, "more region"))
    return format_list(items, len(items))


def format_variable_set(dataset: Dataset, names: pd.Index, max_items: int = 3) -> str:
    """Return a phrase for a set that contains a needed variable, such as "at least one of A and B"."""
    variables = format_variables(dataset, names, max_items)
    if len(names) == 1:
        return variables
    return f"at least one of {variables}" if get_feature_axis(dataset) is None else f"somewhere in {variables}"
