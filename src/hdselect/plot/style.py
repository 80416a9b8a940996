"""Axes, labels and legends that the plots share, and colours from Okabe and Ito's colour-blind safe palette."""

from __future__ import annotations  # `inspect.signature` would otherwise evaluate the type-checking imports.

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from hdselect.arrays import Array
from hdselect.errors import InputError
from hdselect.plot.labels import MAX_LABEL_WIDTH, estimate_text_width, shorten_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

POSITIVE = "#D55E00"
NEGATIVE = "#0072B2"
ACCENT = "#009E73"
GRAY = "#999999"
LIGHT_GRAY = "#C4C4C4"
FOREGROUND = "#222222"
CLASS_COLORS = (NEGATIVE, POSITIVE, ACCENT, "#CC79A7", "#E69F00", "#56B4E9", FOREGROUND, GRAY)
SEQUENTIAL_COLORMAP = "cividis"
DIVERGING_COLORMAP = "RdBu_r"

# Heuristic layout estimates, in the character widths of `estimate_text_width`. They avoid measuring rendered text.
CHARACTERS_PER_INCH = 16
# The width of a legend entry's handle and padding.
_LEGEND_HANDLE_WIDTH = 6
# Longer column labels, which are rotated, would take the height of the plot.
_MAX_COLUMN_LABEL_WIDTH = 24


def prepare_axes(ax: Axes | None, size: tuple[float, float] = (6.5, 3.6)) -> Axes:
    """Return `ax`, or the axes of a new figure of `size` inches, with the top and right spines hidden."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def compute_figure_size(n_rows: int) -> tuple[float, float]:
    """Return a figure size, in inches, that fits one label for each of `n_rows` rows."""
    return 6.5, 1.2 + 0.2 * max(n_rows, 3)


def set_row_labels(ax: Axes, names: Sequence[Any], max_width: float = MAX_LABEL_WIDTH) -> None:
    """Label the rows at y = 0, 1, ..., from the top down. Dollar signs are not parsed as math."""
    ax.set_yticks(range(len(names)), shorten_labels(names, max_width), parse_math=False)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)


def set_column_labels(ax: Axes, names: Sequence[Any]) -> None:
    """Label the columns at x = 0, 1, ..., rotated unless all labels fit horizontally."""
    labels = shorten_labels(names, _MAX_COLUMN_LABEL_WIDTH)
    is_crowded = len(labels) * (1 + max(map(estimate_text_width, labels))) > estimate_axes_width(ax)
    rotation_style: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    ax.set_xticks(range(len(labels)), labels, parse_math=False, **rotation_style)


def draw_row_separators(ax: Axes, n_rows: int) -> None:
    """Draw faint lines between the rows."""
    ax.hlines(np.arange(n_rows - 1) + 0.5, 0, 1, transform=ax.get_yaxis_transform(), color="#E5E5E5", linewidth=0.6)


def get_axes_inches(ax: Axes) -> Array:
    """Return the width and height of `ax` in inches, before any layout engine has moved it."""
    return np.asarray(np.multiply(ax.get_position().size, ax.figure.bbox.size) / ax.figure.dpi)


def estimate_y_label_width(ax: Axes) -> float:
    """Estimate the width, in inches, of the tick labels of the y-axis."""
    from matplotlib.ticker import FixedLocator

    axis = ax.yaxis
    has_fixed_labels = isinstance(axis.get_major_locator(), FixedLocator)
    labels = axis.get_major_formatter().format_ticks(list(axis.get_majorticklocs())) if has_fixed_labels else []
    return max([8, *map(estimate_text_width, labels)]) / CHARACTERS_PER_INCH


def estimate_axes_width(ax: Axes) -> float:
    """Estimate how many characters fit across the axes."""
    return max(20, (ax.figure.bbox.width / ax.figure.dpi - estimate_y_label_width(ax)) * CHARACTERS_PER_INCH)


def show_placeholder(ax: Axes, message: str) -> Axes:
    """Hide the axes and show `message`, for a plot without data."""
    ax.text(0.5, 0.5, message, ha="center", va="center", color=FOREGROUND, transform=ax.transAxes)
    ax.set_axis_off()
    return ax


def add_legend_above(
    ax: Axes, handles: Sequence[Any] | None = None, n_columns: int = 3, title: str | None = None
) -> None:
    """Add a legend above the axes, in up to `n_columns` columns. Call it after setting the row labels."""
    handles = ax.get_legend_handles_labels()[0] if handles is None else handles
    if not handles:
        return
    available_width = estimate_axes_width(ax)
    labels = shorten_labels([handle.get_label() for handle in handles], available_width - _LEGEND_HANDLE_WIDTH)
    widths = [estimate_text_width(label) + _LEGEND_HANDLE_WIDTH for label in labels]
    while n_columns > 1 and sum(sorted(widths)[-n_columns:]) > available_width:
        n_columns -= 1
    legend = ax.legend(
        handles,
        labels,
        title=title,
        alignment="left",
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=n_columns,
        frameon=False,
        borderaxespad=0.2,
        borderpad=0,
        handlelength=1.4,
        columnspacing=1.4,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def get_fitted_attribute(estimator: Any, attribute: str, required_estimator: str) -> Any:
    """Return `attribute` of `estimator`, or raise InputError that names the `required_estimator`."""
    value = getattr(estimator, attribute, None)
    if value is None:
        raise InputError(
            f"This plot needs {required_estimator}, already fitted; this {type(estimator).__name__} has no {attribute}."
        )
    return value
