"""The all-possible SPLS rankings of several cohorts in one figure."""

from __future__ import annotations  # `inspect.signature` would otherwise evaluate the type-checking imports.

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hdselect.plot import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COHORT_STYLES = ((style.FOREGROUND, "o"), (style.ACCENT, "s"), ("#CC79A7", "^"))
# The length of a cohort's 0-100% scale, as a proportion of the distance between cohorts.
_COLUMN_WIDTH = 0.7


def plot_cohort_rankings(percent_chosen: pd.DataFrame, is_selected: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot `percent_chosen`, of shape (n_variables, n_cohorts), with filled markers where `is_selected` is true."""
    from matplotlib.lines import Line2D

    ax = style.prepare_axes(ax, style.compute_figure_size(len(percent_chosen)))
    style.set_row_labels(ax, percent_chosen.index.tolist())
    rows = np.arange(len(percent_chosen))
    n_cohorts = percent_chosen.shape[1]
    if n_cohorts > len(_COHORT_STYLES):
        return _plot_cohort_columns(percent_chosen, is_selected, ax)
    # Each cohort has its own vertical offset within the row, since several often reach 100%.
    offsets = 0.3 * (np.arange(n_cohorts) - (n_cohorts - 1) / 2)
    handles = []
    for cohort, offset, (color, marker) in zip(percent_chosen, offsets, _COHORT_STYLES, strict=False):
        face_colors = np.where(is_selected[cohort], color, "none").tolist()
        ax.scatter(
            percent_chosen[cohort], rows + offset, 13, facecolors=face_colors, edgecolors=color, marker=marker, lw=0.7
        )
        handles.append(Line2D([], [], color=color, marker=marker, ms=4, linestyle="", label=str(cohort)))
    style.draw_row_separators(ax, len(rows))
    style.add_legend_above(ax, handles)
    ax.set_xlabel("Percent chosen")
    return ax


def _plot_cohort_columns(percent_chosen: pd.DataFrame, is_selected: pd.DataFrame, ax: Axes) -> Axes:
    """Draw one column per cohort, for more cohorts than fit within a row."""
    rows, columns = np.indices(percent_chosen.shape).reshape(2, -1)
    face_colors = np.where(is_selected.to_numpy().ravel(), style.ACCENT, "white").tolist()
    starts = columns - _COLUMN_WIDTH / 2
    ends = starts + _COLUMN_WIDTH * percent_chosen.to_numpy(np.float64).ravel() / 100
    ax.hlines(rows, starts, starts + _COLUMN_WIDTH, style.LIGHT_GRAY, lw=0.5, zorder=1)
    ax.scatter(ends, rows, 16, facecolors=face_colors, edgecolors=style.FOREGROUND, lw=0.5)
    style.set_column_labels(ax, list(percent_chosen.columns))
    ax.set_xlim(-0.5, percent_chosen.shape[1] - 0.5)
    ax.set_xlabel("Percent chosen: each line runs from 0 to 100")
    return ax
