"""Plots of the tables of studies and comparisons, in which a column `X_se` holds the standard error of `X`."""

from __future__ import annotations  # `inspect.signature` would otherwise evaluate the type-checking imports.

from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hdselect.plot import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SERIES_STYLES = list(
    zip([style.NEGATIVE, style.POSITIVE, style.ACCENT, "#CC79A7", "#E69F00", style.FOREGROUND], "os^Dv*", strict=True)
)


def plot_point_estimates(table: pd.DataFrame, metric: str, label: str, ax: Axes | None = None) -> Axes:
    """Plot the column `metric` with its standard error: a row per value of the last index level.

    If `table` has several index levels, each value of the first is a series. `label` names the x-axis.
    """
    rows = table.index.get_level_values(-1).unique()
    ax = style.prepare_axes(ax, style.compute_figure_size(len(rows)))
    series = list(table.groupby(level=0, sort=False)) if table.index.nlevels > 1 else [(None, table)]
    offsets = (np.arange(len(series)) - (len(series) - 1) / 2) * 0.7 / len(series)
    for (name, series_table), offset, (color, marker) in zip(series, offsets, cycle(_SERIES_STYLES)):
        y_positions = rows.get_indexer(series_table.index.get_level_values(-1)) + offset
        standard_errors = series_table[f"{metric}_se"].fillna(0)
        ax.errorbar(
            series_table[metric],
            y_positions,
            xerr=standard_errors,
            fmt=marker,
            color=color,
            markersize=4,
            linewidth=1,
            label=name,
        )
    style.set_row_labels(ax, list(rows))
    style.draw_row_separators(ax, len(rows))
    ax.set_xlim(left=min(0, ax.get_xlim()[0]))
    ax.set_xlabel(f"{label}, with one standard error")
    if table.index.nlevels > 1:
        style.add_legend_above(ax, n_columns=len(series), title=table.index.names[0])
    return ax


def plot_lines(table: pd.DataFrame, metric: str, label: str, ax: Axes | None = None, *, log_x: bool = False) -> Axes:
    """Plot the column `metric` against the second index level, with a line per value of the first."""
    ax = style.prepare_axes(ax)
    series = list(table.groupby(level=0, sort=False))
    for (name, series_table), (color, marker) in zip(series, cycle(_SERIES_STYLES)):
        x_values = series_table.index.get_level_values(1)
        ax.errorbar(
            x_values,
            series_table[metric],
            series_table[f"{metric}_se"],
            marker=marker,
            color=color,
            markersize=4,
            label=name,
        )
    if log_x:
        ax.set_xscale("log")
        ax.set_xticks(x_values, map(str, x_values))
        ax.minorticks_off()
    ax.set(xlabel=table.index.names[1], ylabel=label)
    style.add_legend_above(ax, n_columns=len(series), title=table.index.names[0])
    return ax


def plot_agreement(shared_counts: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot the number of variables that each pair of methods shares, shaded by their Dice coefficient."""
    ax = style.prepare_axes(ax, (6.5, 4.5))
    counts = shared_counts.to_numpy()
    dice = 2 * counts / np.maximum(np.add.outer(counts.diagonal(), counts.diagonal()), 1)
    ax.pcolormesh(range(len(counts)), range(len(counts)), dice, cmap="Blues", vmin=0, vmax=1, shading="nearest")
    for (row, column), count in np.ndenumerate(counts):
        ax.text(
            column, row, count, ha="center", va="center", color="white" if dice[row, column] > 0.6 else style.FOREGROUND
        )
    style.set_row_labels(ax, list(shared_counts.index))
    style.set_column_labels(ax, list(shared_counts.columns))
    return ax
