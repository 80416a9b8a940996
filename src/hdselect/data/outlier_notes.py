"""Data messages that name the gross outliers which the fits winsorise."""

import numpy as np

from hdselect.arrays import Array
from hdselect.data.dataset import Dataset
from hdselect.errors import format_option
from hdselect.io.messages import DataMessage, format_count, format_list

OUTLIER_NOTE_KINDS = ("outcome_outliers", "predictor_outliers")


def build_outlier_notes(dataset: Dataset) -> list[DataMessage]:
    """Return a note on the outcome values, and one on the predictor values, that the fits winsorise."""
    if dataset.source.keep_wild:
        return []
    treatment = (
        "The fits limit such a value to the range of the others; every score and prediction uses it as it is. "
        f"Correct it if it is an error, or give {format_option('keep_wild', True)} to fit it as it is."
    )
    notes = []
    winsorized = dataset.fit_data.winsorized
    observed = np.atleast_2d(dataset.target.values.T)
    clipped = np.atleast_2d(winsorized.outcome.values.T)
    for name, values, clipped_values in zip(dataset.outcome_names, observed, clipped, strict=False):
        rows = np.flatnonzero((values != clipped_values) & (dataset.target.weights > 0))
        if len(rows):
            samples = dataset.X.index[rows].tolist()
            cells = [f"{sample} ({value:.4g})" for sample, value in zip(samples, values[rows], strict=True)]
            text = (
                f"{name} has {format_count(len(rows), 'outlier')}, in {format_list(cells)}; it otherwise ranges from "
                f"{clipped_values.min():.4g} to {clipped_values.max():.4g}. {treatment}"
            )
            notes.append(DataMessage("outcome_outliers", text, samples, warning=True))
    cells = format_cells(dataset, dataset.fit_data.find_clipped_cells(winsorized.limits))
    if cells:
        text = (
            f"Found {format_count(len(cells), 'outlier')} over three times as far from the variable's median as its "
            f"other values: {format_list(cells, 3)}. {treatment}"
        )
        notes.append(DataMessage("predictor_outliers", text, cells))
    return notes


def format_cells(dataset: Dataset, cells: Array) -> list[str]:
    """Return text such as "ERBB2 in S005 (14.5)" for each (row, column) of `cells`."""
    columns, column_indices = np.unique(cells[:, 1], return_inverse=True)
    values = dataset.X.iloc[:, columns].to_numpy()[cells[:, 0], column_indices]
    return [
        f"{name} in {sample} ({value:.4g})"
        for name, sample, value in zip(
            dataset.X.columns[cells[:, 1]], dataset.X.index[cells[:, 0]], values, strict=True
        )
    ]
