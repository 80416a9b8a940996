"""Labels beside points, positioned so that they overlap neither each other nor, where possible, the data."""

from __future__ import annotations  # `inspect.signature` would otherwise evaluate the type-checking imports.

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.ndimage import maximum_filter, uniform_filter

from hdselect.arrays import Array
from hdselect.plot import style
from hdselect.plot.labels import estimate_text_width, shorten_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Positions are cells of a square grid. A label is an odd number of cells high and wide, so that it has a centre.
_CELL_INCHES = 0.05
_LABEL_HEIGHT_CELLS = 3
# The cost of a position is its distance from the point, in cells, plus these; heuristics.
_COVERED_POINT_COST = 6
_COVERED_TARGET_COST = 1000
_CROSSED_LABEL_COST = 15
_CENTRE_DISTANCE_COST = 0.2
# The fractions of a leader line at which it is checked for crossings.
_LEADER_FRACTIONS = np.linspace(0, 1, 24)
_ALIGNMENTS = {-1: "left", 0: "center", 1: "right"}


def to_axes_fractions(ax: Axes, points: Array) -> Array:
    """Convert `points`, of shape (n_points, 2), from data coordinates to fractions of the axes, from the lower left."""
    ax.get_xlim()  # Applies any pending autoscaling.
    return np.asarray((ax.transScale + ax.transLimits).transform(points))


def annotate_points(ax: Axes, labels: Sequence[str], targets: Array, all_points: Array) -> None:
    """Write `labels` near their `targets`, with leader lines. Earlier labels get the better positions.

    `targets` and `all_points` are data coordinates, of shape (n, 2). Call this after setting the axis limits. A label
    for which no space is left is omitted.
    """
    shape = (style.get_axes_inches(ax) / _CELL_INCHES).astype(int)

    def to_cells(points: Array) -> Array:
        return np.asarray(np.clip(to_axes_fractions(ax, points) * shape, 0, shape - 1).astype(int))

    target_cells = to_cells(targets)
    cell_costs = np.zeros(shape)
    cell_costs[*to_cells(all_points).T] = _COVERED_POINT_COST
    cell_costs[*target_cells.T] = _COVERED_TARGET_COST
    is_occupied = np.zeros(shape, dtype=bool)
    for label, target, target_cell in zip(labels, targets, target_cells, strict=True):
        width_cells = estimate_text_width(label) / style.CHARACTERS_PER_INCH / _CELL_INCHES
        half_size = np.array([np.ceil(width_cells / 2), _LABEL_HEIGHT_CELLS // 2], dtype=int)
        position = _choose_position(target_cell, half_size, cell_costs, is_occupied)
        if position is None:
            continue
        centre, leader_cells = position
        (left, bottom), (right, top) = centre - half_size, centre + half_size + 1
        is_occupied[left:right, bottom:top] = True
        cell_costs[*leader_cells] += _COVERED_POINT_COST
        anchor = leader_cells[:, -1]
        # The width is an overestimate, so the text keeps to the side of its box at which the leader ends.
        side = int(np.rint((anchor[0] - centre[0]) / max(half_size[0], 1)))
        text_cell = centre + half_size * (side, 0)
        _draw_label(ax, label, target, (text_cell + 0.5) / shape, (anchor + 0.5) / shape, _ALIGNMENTS[side])


def annotate_variables(ax: Axes, names: Sequence[str], points: pd.DataFrame) -> None:
    """Label those of the variables `names` that are in `points`, which has their data coordinates `x` and `y`."""
    names = [name for name in names if name in points.index]
    if names:
        coordinates = points[["x", "y"]]
        annotate_points(ax, shorten_labels(names), coordinates.loc[names].to_numpy(), coordinates.to_numpy())


def compute_labelled_height(height: float, n_labels: int) -> float:
    """Return the figure `height` in inches, or a greater one if `n_labels` labels may not fit otherwise."""
    return max(height, 2 * _LABEL_HEIGHT_CELLS * _CELL_INCHES * n_labels)  # Margins and gaps waste up to half.


def _choose_position(
    target: Array, half_size: Array, cell_costs: Array, is_occupied: Array
) -> tuple[Array, Array] | None:
    """Return the cheapest free centre of a label, and its leader's cells (2, n); None if there is no space."""
    size = 2 * half_size + 1
    centres = np.argwhere(~maximum_filter(is_occupied, size, mode="constant", cval=True))
    if not len(centres):
        return None
    anchors = np.clip(target, centres - half_size, centres + half_size)
    leaders = np.rint(target[:, None] + (anchors - target)[:, :, None] * _LEADER_FRACTIONS).astype(int)
    padded_size = size + 2  # A marker reaches into the neighbouring cells.
    costs = (
        np.hypot(*(anchors - target).T)
        + _CENTRE_DISTANCE_COST * np.hypot(*(centres - target).T)
        + uniform_filter(cell_costs, padded_size, mode="constant")[*centres.T] * padded_size.prod()
        + _CROSSED_LABEL_COST * is_occupied[leaders[:, 0], leaders[:, 1]].any(axis=1)
    )
    best = costs.argmin()
    return centres[best], leaders[best]


def _draw_label(ax: Axes, label: str, target: Array, position: Array, anchor: Array, alignment: str) -> None:
    """Draw `label` at `position`, a line from its `anchor` to `target`, and a ring. Only `target` is in data units."""
    point = to_axes_fractions(ax, target[None])[0]
    line_style: dict[str, Any] = {
        "color": style.FOREGROUND,
        "lw": 0.5,
        "mew": 0.6,
        "transform": ax.transAxes,
        "clip_on": False,
    }
    ax.plot(*np.transpose([point, anchor]), marker="o", markevery=[0], ms=4, mfc="none", **line_style)
    ax.text(position[0], position[1], label, ha=alignment, va="center", transform=ax.transAxes, parse_math=False)
