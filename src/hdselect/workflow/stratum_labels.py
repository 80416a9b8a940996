"""Find the stratum of each new sample among those of training."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.core.stratum_baselines import CROSSING_SEPARATOR, StratumBaselines
from hdselect.io import cells, column_lookup
from hdselect.io.messages import DataMessage, format_count, format_list
from hdselect.io.table import RawTable


def list_stratum_columns(baselines: StratumBaselines | None) -> list[str]:
    """Return the columns from which `read_stratum_labels` takes the labels."""
    return [] if baselines is None else baselines.column.split(CROSSING_SEPARATOR)


def read_stratum_labels(baselines: StratumBaselines | None, table: RawTable) -> Array | None:
    """Return each row's label, which is "" if it is missing; or None if `table` lacks the column."""
    return None if baselines is None else _read_labels(baselines.column, table)


def read_respelled_labels(column: str | None, baselines: StratumBaselines | None, table: RawTable) -> Array:
    """Return each row's label in `column`, spelt as in `baselines` if they have it; "" if it is missing or absent."""
    labels = None if column is None else _read_labels(column, table)
    if labels is None:
        return np.full(len(table), "")
    if baselines is None or baselines.column != column:
        return labels
    indices = _find_label_indices(labels, baselines.labels)
    return np.where(indices >= 0, np.array(baselines.labels, dtype=object)[indices], labels)


def _read_labels(column: str, table: RawTable) -> Array | None:
    matches = [column_lookup.find_column_indices([name], table.names) for name in column.split(CROSSING_SEPARATOR)]
    if not all(matches):
        return None
    rows = zip(*(table.get_text(columns[0]) for columns in matches), strict=True)
    return np.array(["" if any(map(cells.is_missing, row)) else CROSSING_SEPARATOR.join(row) for row in rows], object)


def match_strata(baselines: StratumBaselines, table: RawTable, notes: list[DataMessage]) -> Array:
    """Return each row's index into `baselines.labels`, or -1 with a note if its stratum is new or not given."""
    labels = read_stratum_labels(baselines, table)
    column = baselines.column
    caveat = f"Predictions there can all be too high or too low, but their order within one {column} holds."
    if labels is None:
        text = f"{table.source} has no column {column}, so every sample gets the mean baseline of training. {caveat}"
        notes.append(DataMessage("unknown_strata", text, [column], warning=True))
        return np.full(len(table), -1)
    indices = _find_label_indices(labels, baselines.labels)
    if unknown := [label or "missing" for label in pd.unique(labels[indices < 0])]:
        samples = format_count(int((indices < 0).sum()), "sample")
        text = (
            f"The mean baseline of training was used for {samples} whose {column} it did not have "
            f"({format_list(unknown)}). {caveat}"
        )
        notes.append(DataMessage("unknown_strata", text, unknown, warning=True))
    return indices


def _find_label_indices(labels: Array, training_labels: Sequence[str]) -> Array:
    """Return the index of each of `labels` in `training_labels`, or -1."""
    index_by_label = {_normalize_label(label): index for index, label in enumerate(training_labels)}
    index_by_label |= {label: index for index, label in enumerate(training_labels)}
    return cells.map_unique(
        lambda label: index_by_label.get(label, index_by_label.get(_normalize_label(label), -1)), labels, np.intp
    )


def _normalize_label(label: str) -> str:
    """Return `label` without the case, spacing or number format in which two files can differ."""
    try:
        return repr(float(label))
    except ValueError:
        return cells.normalize_name(label)
