"""Small multiples: the values of a few variables against the outcome."""

from __future__ import annotations  # `inspect.signature` would otherwise evaluate the type-checking imports.

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.plot import style
from hdselect.plot.labels import estimate_text_width, shorten_label, shorten_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The width of a panel's title, in character widths, by the number of columns. Heuristic, for the report's width.
_TITLE_WIDTHS = {3: 20, 2: 33, 1: 60}
_ROW_INCHES = 1.55
# The gaps between panels, which hold the tick labels and the titles.
_GAP_INCHES = 0.45, 0.5
# The horizontal spread of a class's points, in distances between classes.
_JITTER_WIDTH = 0.4
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
# Panels of more points are rasterised. Heuristic: editable vector points against the size of the SVG file.
_MAX_VECTOR_POINTS = 120


class OutcomeAxis(NamedTuple):
    """The outcome of each sample, as the panels show it."""

    label: str
    positions: Array
    """Numbers, or the codes of `classes`."""
    classes: Sequence[str] = ()
    is_censored: Array | None = None
    groups: Array | None = None
    """Samples with one code are joined by a line."""


def _choose_column_count(names: pd.Index) -> int:
    fits_narrow_panels = max(map(estimate_text_width, shorten_labels(names))) <= _TITLE_WIDTHS[3]
    return 3 if fits_narrow_panels and len(names) not in (1, 2, 4) else min(len(names), 2)


def plot_values(values: pd.DataFrame, outcome: OutcomeAxis, means: Array | None, ax: Axes) -> Axes:
    """Draw a panel per column of `values` within `ax`, and set the figure's height to fit them.

    `means`, of shape (n_classes, n_columns), are drawn as bars.
    """
    n_columns = _choose_column_count(values.columns)
    n_rows = math.ceil(values.shape[1] / n_columns)
    figure: Any = ax.figure
    figure.set_figheight(_ROW_INCHES * n_rows + _GAP_INCHES[1])
    gaps = _GAP_INCHES / style.get_axes_inches(ax)
    panel_size = (1 + gaps) / [n_columns, n_rows] - gaps
    class_width = _TITLE_WIDTHS[n_columns] / max(len(outcome.classes), 1) - 1
    are_numbered = any(estimate_text_width(name) > class_width for name in outcome.classes)
    tick_labels = [str(index + 1) if are_numbered else name for index, name in enumerate(outcome.classes)]
    for index, title in enumerate(shorten_labels(values.columns, _TITLE_WIDTHS[n_columns])):
        row, column = divmod(index, n_columns)
        left, bottom = (panel_size + gaps) * [column, n_rows - 1 - row]
        panel = style.prepare_axes(ax.inset_axes((left, bottom, *panel_size)))
        _draw_points(panel, values.iloc[:, index].to_numpy(), outcome)
        panel.locator_params(nbins=3)
        if means is not None:
            codes = np.arange(len(means))
            panel.hlines(means[:, index], codes - 0.35, codes + 0.35, style.FOREGROUND, lw=1.5, zorder=3)
            panel.set_xticks(codes, tick_labels, parse_math=False)
        panel.set_title(title, size="medium", y=1, pad=4, parse_math=False)

    class_key = [f"{index + 1}: {name}" for index, name in enumerate(shorten_labels(outcome.classes)) if are_numbered]
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    ax.set_xlabel("; ".join([shorten_label(outcome.label), *class_key]), labelpad=22, parse_math=False)
    return ax


def _draw_points(ax: Axes, values: Array, outcome: OutcomeAxis) -> None:
    """Draw one variable's `values` against `outcome`, over the lines that join its groups."""
    x = outcome.positions.astype(np.float64)
    color_codes = np.zeros(len(x), dtype=int)
    if outcome.classes:
        color_codes = outcome.positions
        # Evenly spread offsets, which a group shares so that its line does not slant.
        sequence = np.arange(len(x)) if outcome.groups is None else outcome.groups
        x += _JITTER_WIDTH * (sequence * _GOLDEN_RATIO % 1 - 0.5)
    is_rasterized = len(x) > _MAX_VECTOR_POINTS
    if outcome.groups is not None:
        lines = _join_groups(x, values, outcome.groups)
        ax.plot(*lines, color=style.LIGHT_GRAY, lw=0.5, rasterized=is_rasterized)
    is_censored = np.zeros(len(x), dtype=bool) if outcome.is_censored is None else outcome.is_censored
    marker_style: dict[str, Any] = {"ms": 2 if is_rasterized else 3, "mew": 0.5, "rasterized": is_rasterized}
    for code in np.unique(color_codes):
        color = style.CLASS_COLORS[code % len(style.CLASS_COLORS)]
        for mask, face_color in (is_censored, "none"), (~is_censored & (color_codes == code), color):
            if mask.any():
                ax.plot(x[mask], values[mask], "o", mec=color, mfc=face_color, **marker_style)


def _join_groups(x: Array, values: Array, groups: Array) -> tuple[Array, Array]:
    """Return one line, with NaN between groups, through each group's mean value at each of its `x`."""
    means = pd.Series(values).groupby([groups, x]).mean()
    breaks = np.flatnonzero(np.diff(means.index.get_level_values(0))) + 1
    positions = means.index.get_level_values(1).to_numpy()
    return np.insert(positions, breaks, np.nan), np.insert(means.to_numpy(), breaks, np.nan)
