"""Plots of the evidence for variables by position, along a spectrum or the chromosomes."""

from __future__ import annotations  # `inspect.signature` would otherwise evaluate the type-checking imports.

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.plot import style
from hdselect.plot.annotations import annotate_variables
from hdselect.plot.labels import shorten_label, shorten_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Larger series are rasterised. Heuristic: editable vector points against the size of the SVG file.
_MAX_VECTOR_POINTS = 1500
# Points within one cell of a grid of this width and height are drawn once. Heuristic: cells smaller than a marker.
_DEDUPLICATION_GRID = 1200, 400
# The characters of tick labels that fit across the axes. Heuristic, for the report's figure width.
_AXIS_WIDTH_CHARACTERS = 55

Highlights = dict[str, tuple[Array, str]]
"""Maps a legend label to a mask of variables and the colour in which to draw them."""


class Curve(NamedTuple):
    """A line through `values` at `positions`, which is broken where `segment_ids` changes."""

    positions: Array
    values: Array
    segment_ids: Array


def plot_spectrum(
    positions: Array,
    heights: Array,
    highlights: Highlights,
    in_panel: Array,
    mean_spectrum: Curve | None,
    ax: Axes,
) -> Axes:
    """Draw a bar of `heights` at each of `positions`, with `mean_spectrum` rescaled to the same height.

    All arrays have shape (n_features,). The variables of the mask `in_panel` are marked.
    """
    from matplotlib.patches import Patch

    ax = style.prepare_axes(ax)
    max_height = heights.max() or 1.0
    axes_width_points = 0.8 * 72 * ax.figure.bbox.width / ax.figure.dpi
    span = np.ptp(positions if mean_spectrum is None else mean_spectrum.positions)
    line_width = float(np.clip(axes_width_points * np.median(np.diff(positions)) / span, 0.9, 4))
    for mask, color in highlights.values():
        # One line with NaN breaks is much faster to draw, and smaller in the file, than separate bars.
        bar_ends = np.column_stack([np.zeros(mask.sum()), heights[mask], np.full(mask.sum(), np.nan)])
        bars = np.repeat(positions[mask], 3), bar_ends.ravel()
        is_rasterized = mask.sum() > _MAX_VECTOR_POINTS
        ax.plot(*bars, color=color, lw=line_width, solid_capstyle="butt", rasterized=is_rasterized)
    if mean_spectrum is not None:
        breaks = np.flatnonzero(np.diff(mean_spectrum.segment_ids)) + 1
        shifted_spectrum = mean_spectrum.values - np.nanmin(mean_spectrum.values)
        scaled_spectrum = max_height * shifted_spectrum / np.nanmax(shifted_spectrum)
        line = np.insert(mean_spectrum.positions, breaks, np.nan), np.insert(scaled_spectrum, breaks, np.nan)
        ax.plot(*line, color=style.FOREGROUND, lw=0.9, label="Mean spectrum")
    _finalize_axes(ax, 0, max_height, positions[in_panel])
    handles = [Patch(color=color, label=label) for label, (_, color) in highlights.items()]
    style.add_legend_above(ax, [*handles, *ax.lines[len(highlights) :]], n_columns=4)
    return ax


def plot_manhattan(
    coordinates: pd.DataFrame,
    heights: Array,
    highlights: Highlights,
    in_panel: Array,
    ax: Axes,
    labelled: Sequence[str] = (),
) -> Axes:
    """Draw a point of `heights` per genetic marker, with the chromosomes end to end.

    `coordinates` has the columns `chromosome` and `position`. Markers in none of `highlights` are grey, and those of
    the mask `in_panel` are marked. Those in `labelled` are named.
    """
    ax = style.prepare_axes(ax)
    chromosome_codes, chromosomes = pd.factorize(coordinates["chromosome"])
    positions = coordinates["position"].to_numpy() / 1e6
    if len(chromosomes) == 1:
        ax.set_xlabel(f"Position on {shorten_label(chromosomes[0])} (Mb)", parse_math=False)
        ax.ticklabel_format(axis="x", useOffset=False)
    else:
        min_positions, max_positions = pd.Series(positions).groupby(chromosome_codes).agg(["min", "max"]).to_numpy().T
        lengths = max_positions - min_positions + (0.01 * (max_positions - min_positions).sum() or 1)
        offsets = np.cumsum(lengths) - lengths
        positions = positions - min_positions[chromosome_codes] + offsets[chromosome_codes]
        midpoints = offsets + (max_positions - min_positions) / 2
        _set_chromosome_labels(ax, [name.removeprefix("chr") for name in chromosomes], midpoints)
    max_height = heights.max() or 1.0
    is_background = ~np.any([np.zeros(len(chromosome_codes), bool), *(mask for mask, _ in highlights.values())], 0)
    grid_width, grid_height = _DEDUPLICATION_GRID
    x_cells = np.round(positions / (np.ptp(positions) or 1) * grid_width).astype(np.int64)
    y_cells = np.round(heights / max_height * grid_height).astype(np.int64)
    cell_ids = x_cells * (grid_height + 1) + y_cells
    background_series = {
        "_even": (is_background & (chromosome_codes % 2 == 0), style.GRAY),
        "_odd": (is_background & (chromosome_codes % 2 == 1), style.LIGHT_GRAY),
    }
    for label, (mask, color) in (background_series | highlights).items():
        drawn_indices = np.flatnonzero(mask)[~pd.Index(cell_ids[mask]).duplicated()]
        marker_size = 2.5 if label in background_series else 4
        is_rasterized = len(drawn_indices) > _MAX_VECTOR_POINTS
        ax.plot(
            positions[drawn_indices],
            heights[drawn_indices],
            "o",
            ms=marker_size,
            mew=0,
            color=color,
            label=label,
            rasterized=is_rasterized,
        )
    _finalize_axes(ax, -0.02 * max_height, max_height, positions[in_panel])
    style.add_legend_above(ax)
    annotate_variables(ax, labelled, pd.DataFrame({"x": positions, "y": heights}, coordinates.index))
    return ax


def _finalize_axes(ax: Axes, bottom: float, max_height: float, panel_positions: Array) -> None:
    """Set the axis limits, and mark `panel_positions` with triangles above the data."""
    if len(panel_positions):
        ax.scatter(
            panel_positions, np.full(len(panel_positions), 1.05 * max_height), 16, style.FOREGROUND, marker="v", lw=0
        )
    ax.set_ylim(bottom, 1.09 * max_height)
    ax.margins(x=0.01)


def _set_chromosome_labels(ax: Axes, names: list[str], midpoints: Array) -> None:
    """Label the chromosomes at `midpoints`, skipping labels that would overlap."""
    ticks: dict[float, str] = {}
    character_width = (midpoints[0] + midpoints[-1]) / _AXIS_WIDTH_CHARACTERS
    previous_label_end = -np.inf
    for midpoint, label in zip(midpoints, shorten_labels(names, 14), strict=True):
        half_width = character_width * (len(label) + 0.5) / 2
        if midpoint - half_width >= previous_label_end:
            ticks[midpoint] = label
            previous_label_end = midpoint + half_width
    ax.set_xticks(list(ticks), ticks.values(), parse_math=False)
    ax.set_xlabel("Chromosome")
