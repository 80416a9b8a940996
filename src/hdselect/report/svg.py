"""Render a figure as SVG."""

import io
import textwrap
import warnings
from typing import Any, NamedTuple

import pandas as pd

from hdselect.plot.annotations import to_axes_fractions
from hdselect.plot.labels import VariableNames, estimate_text_width, set_variable_names
from hdselect.plot.style import CHARACTERS_PER_INCH, estimate_axes_width, estimate_y_label_width
from hdselect.report.content import Figure

POINT_AREA_ID = "point-area"
_POINTS_PER_INCH = 72
# At this width a figure fits a viewport of 390 px with its text at about 10 px.
_MAX_WIDTH_INCHES = 4.8
# The margin around everything that is drawn.
_PADDING_INCHES = 0.06
# The width of a colour bar beside the axes, with its labels.
_COLOR_BAR_INCHES = 0.6
_RC_PARAMS = {
    "font.size": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "axes.linewidth": 0.6,
    "svg.fonttype": "none",  # Text stays text, for journals and for editing.
}


class RenderedFigure(NamedTuple):
    """A figure as an SVG document."""

    svg: str
    width: float
    """In points."""
    point_positions: pd.DataFrame | None
    """`Figure.get_points` as fractions of the SVG element with the ID `POINT_AREA_ID`, from its lower left."""


def render_svg(figure: Figure, variable_names: VariableNames | None = None) -> RenderedFigure:
    """Render `figure`. Its bytes do not depend on the time or on the user's matplotlib settings.

    `variable_names` decides the labels of variables in ticks and annotations.
    """
    import matplotlib.figure
    import matplotlib.style

    stream = io.StringIO()
    with matplotlib.style.context(["default", {**_RC_PARAMS, "svg.hashsalt": figure.name}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser has fonts of its own.
        size = min(figure.size[0], _MAX_WIDTH_INCHES), figure.size[1]
        canvas = matplotlib.figure.Figure(size, dpi=_POINTS_PER_INCH, layout="constrained")
        ax = canvas.subplots()
        with set_variable_names(variable_names):
            figure.draw(ax)
        point_positions = None
        if figure.get_points is not None:
            ax.patch.set_gid(POINT_AREA_ID)
            points = figure.get_points()
            point_positions = pd.DataFrame(to_axes_fractions(ax, points[["x", "y"]].to_numpy()), points.index)
        box = _apply_layout(canvas)
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        canvas.savefig(stream, format="svg", dpi=200, bbox_inches=box, metadata=metadata)
    return RenderedFigure(stream.getvalue(), box.width * _POINTS_PER_INCH, point_positions)


def _wrap_text(text: Any, width_inches: float) -> None:
    """Break the matplotlib Text `text` into lines of at most about `width_inches`."""
    content = text.get_text()
    n_lines = estimate_text_width(content) / CHARACTERS_PER_INCH / width_inches
    if n_lines > 1 and "\n" not in content:
        text.set_text(textwrap.fill(content, int(len(content) / n_lines), break_on_hyphens=False))


def _limit_x_ticks(ax: Any) -> None:
    """Reduce the automatic ticks of the x-axis until their labels fit. matplotlib assumes about five digits each."""
    from matplotlib.ticker import AutoLocator

    locator = ax.xaxis.get_major_locator()
    if isinstance(locator, AutoLocator):
        labels = ax.xaxis.get_major_formatter().format_ticks(locator())
        max_interval_count = int(estimate_axes_width(ax) / (max(map(estimate_text_width, labels), default=0) + 2))
        if max_interval_count < len(labels) - 1:
            locator.set_params(nbins=max(max_interval_count, 2))


def _apply_layout(canvas: Any) -> Any:
    """Position the axes, and return the bounding box of all artists. The file is cropped to it, so no text is clipped.

    Measuring text is most of the cost of a figure. A single axes needs it once, where a layout engine does it 3 times.
    """
    from matplotlib.backends.backend_svg import FigureCanvasSVG, RendererSVG

    FigureCanvasSVG(canvas)
    width, height = canvas.get_size_inches()
    ax = canvas.axes[0]
    label_width = estimate_y_label_width(ax)
    _wrap_text(ax.xaxis.label, width - min(label_width, width / 2))
    _wrap_text(ax.yaxis.label, height - 0.5)
    if len(canvas.axes) == 1:
        _limit_x_ticks(ax)
        left = min(label_width / width, 0.5)
        right = 1 - _COLOR_BAR_INCHES / width if any(image.colorbar for image in ax.images) else 0.98
        ax.set_position((left, 0.5 / height, right - left, 1 - 0.75 / height))
    else:
        canvas.get_layout_engine().execute(canvas)
    canvas.set_layout_engine(None)
    renderer = RendererSVG(canvas.bbox.width, canvas.bbox.height, io.StringIO())  # type: ignore[no-untyped-call]
    box = canvas.get_tightbbox(renderer).frozen()
    # matplotlib may lack a font for Japanese names and measure them too short, where the browser has one.
    box.x0 = min(box.x0, ax.get_position().x0 * width - label_width)
    return box.padded(_PADDING_INCHES)
