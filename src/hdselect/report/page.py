"""Render report.html, one page that needs no network, and its figures as files of their own."""

import base64
import re
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.resources import files
from itertools import islice
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from markupsafe import Markup

from hdselect import __version__
from hdselect.arrays import Array
from hdselect.plot.labels import VariableNames
from hdselect.report.content import Block, Figure, ReportContent, Section
from hdselect.report.formatting import format_cell, format_columns, get_visible_columns
from hdselect.report.naming import apply_labels
from hdselect.report.svg import POINT_AREA_ID, RenderedFigure, render_svg

# The rows of the variable table on one screen.
_ROWS_PER_PAGE = 25
# The variables that the page embeds. More would make it too large to send, and slow to open.
_MAX_EMBEDDED_ROWS = 100_000
# Beyond those, the page embeds one variable per cell of a grid with this many cells per axis over the volcano plot, so
# that every visible point has a name. A cell is smaller than a marker.
_POINT_GRID = 150
# Positions in that plot are embedded as 16-bit integers from 0 to this.
_MAX_POSITION = 2**16 - 1
# The rows that are written as HTML, for a browser without JavaScript.
_MAX_STATIC_ROWS = 500
# The items of a data message that the page lists. run.json has all.
_MAX_NOTE_ITEMS = 200
# The width of the column of variable names, in characters.
_MAX_NAME_WIDTH = 24
# A cell of more characters than this wraps.
_WRAP_WIDTH = 22
# The characters of a column heading that stay on one line in print, unless one word is longer.
_HEADING_WRAP_WIDTH = 10
# The width of A4 within the margins of page.css, in points.
_PRINT_WIDTHS = {"portrait": 527, "landscape": 773}
# The font size of a printed table, in points.
_MAX_PRINT_FONT_SIZE = 8.5
# A table that would need a smaller font on a portrait sheet is printed in landscape; a heuristic for legibility.
_MIN_PORTRAIT_FONT_SIZE = 6.0
# Estimates of the width of a character and of a cell's padding, in em.
_CHARACTER_WIDTH = 0.66
_CELL_PADDING = 1.0
# Without a mark at this position, an Arabic or Hebrew name pulls the following comma and number to its own side.
_RIGHT_TO_LEFT_END = re.compile(r"(?<=[\u0590-\u08ff])(?=[,.:;)])")
# Matches a cell of words, but not a number such as 1e-05.
_TEXT_CELL = re.compile(r"^[^\W\d]|[^\W\d]{2}")


def render_report(content: ReportContent) -> dict[str, bytes]:
    """Return the page and each figure, by path within the output directory."""
    display_names = dict(zip(content.labels, apply_labels(content.labels, content.labels), strict=True))
    names = [] if content.variables is None else list(map(str, content.variables.index.tolist()))
    variable_names = VariableNames(names, display_names)
    figures: dict[str, RenderedFigure] = {}

    def prepare_block(block: Block) -> dict[str, Any]:
        if isinstance(block, pd.DataFrame):
            return _prepare_small_table(block, display_names)
        if not isinstance(block, Figure):
            return {"kind": "text", "text": block}
        figure = figures[block.name] = render_svg(block, variable_names)
        return {
            "kind": "figure",
            "svg": Markup(figure.svg[figure.svg.index("<svg") :]),  # matplotlib has escaped its text.
            "width": round(figure.width),
            "has_points": figure.point_positions is not None,
            "name": block.name,
            "caption": block.caption,
        }

    def prepare_sections(sections: Sequence[Section]) -> list[dict[str, Any]]:
        return [{"title": section.title, "blocks": list(map(prepare_block, section.blocks))} for section in sections]

    blocks = {
        "lead_figure": content.lead_figure and prepare_block(content.lead_figure),
        "sections": prepare_sections(content.sections),
        "diagnostics": prepare_sections(content.diagnostics),
    }
    all_positions = (figure.point_positions for figure in figures.values())
    point_positions = next((positions for positions in all_positions if positions is not None), None)
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    environment.filters["mark_direction"] = partial(_RIGHT_TO_LEFT_END.sub, "\N{LEFT-TO-RIGHT MARK}")
    page = environment.from_string(_read_template("page.html")).render(
        content=content,
        version=__version__,
        warnings=[*(note.text for note in content.notes if note.warning), *content.warnings],
        **blocks,
        ranking=None if content.variables is None else _prepare_variable_table(content, point_positions),
        wrap_width=_WRAP_WIDTH,
        max_note_items=_MAX_NOTE_ITEMS,
        style=Markup(_read_template("page.css")),
        script=Markup("".join(map(_read_template, ["search.js", "points.js", "page.js"]))),
    )
    figure_files = {f"figures/{name}.svg": figure.svg.encode() for name, figure in figures.items()}
    return {"report.html": page.encode()} | figure_files


def embed_in_iframe(page: bytes) -> str:
    """Return `page` for a notebook, in a frame that keeps their styles apart."""
    frame = '<iframe sandbox="allow-scripts" style="width:100%;height:42em;border:0" srcdoc="{}"></iframe>'
    return str(Markup(frame).format(page.decode()))


def _read_template(name: str) -> str:
    return files(__package__).joinpath("templates", name).read_text("utf-8")


def _prepare_variable_table(content: ReportContent, point_positions: pd.DataFrame | None) -> dict[str, Any]:
    """Return the template's values for the table of variables. The entry "data" is what page.js reads."""
    variables = content.variables
    assert variables is not None
    columns = get_visible_columns(variables, content.columns)
    # The printed page has the first screen of rows, and every row that is true in some boolean column.
    is_marked = variables[list(columns)].select_dtypes(bool).any(axis=1).to_numpy()
    is_printed = is_marked | (np.arange(len(variables)) < _ROWS_PER_PAGE)
    is_embedded = is_printed | (np.arange(len(variables)) < _MAX_EMBEDDED_ROWS)
    is_embedded |= variables.index.isin(content.named_variables)
    packed_positions = None
    if point_positions is not None:
        positions = point_positions.reindex(variables.index, fill_value=0).to_numpy().clip(0, 1)
        is_embedded |= ~pd.DataFrame((positions * _POINT_GRID).astype(int)).duplicated().to_numpy()
        packed_positions = _pack_positions(positions[is_embedded])
    embedded = variables[is_embedded]
    ranks = np.flatnonzero(is_embedded) + 1
    printed_rows = np.flatnonzero(is_printed[is_embedded]).tolist()
    names = apply_labels(embedded.index, content.labels)
    cells_by_column = format_columns(embedded, columns)
    printed_columns = [
        [str(rank) for rank in ranks[printed_rows]],
        *([cells[row] for row in printed_rows] for cells in (names, *cells_by_column)),
    ]
    headings = ["Rank", "Variable", *(column.label for column in columns.values())]
    return {
        "columns": list(columns.values()),
        "name_width": min(_MAX_NAME_WIDTH, 4 + max(map(len, names), default=0)),
        "print_layout": _choose_print_layout(headings, printed_columns),
        "n_rows": len(variables),
        "n_best": _MAX_EMBEDDED_ROWS,
        "n_printed": len(printed_rows),
        "has_marked": is_marked.any(),
        "selection_label": "Panel" if "in_panel" in variables else "Selected",
        "static_rows": list(islice(zip(*printed_columns, strict=True), _MAX_STATIC_ROWS)),
        "data": {
            "names": names,
            "laterRanks": ranks[_MAX_EMBEDDED_ROWS:].tolist(),
            "positions": packed_positions,
            "pointAreaId": POINT_AREA_ID,
            "tooltipColumns": [
                [index, column.label] for index, column in enumerate(columns.values()) if column.in_tooltip
            ],
            "columns": [_pack_cells(cells) for cells in cells_by_column],
            "selected": np.flatnonzero(embedded.get("selected", [])).tolist(),
            "printed": printed_rows,
            "wrappedWidth": _WRAP_WIDTH,
            "pageSize": _ROWS_PER_PAGE,
        },
    }


def _pack_positions(positions: Array) -> str:
    """Return `positions` from 0 to 1, row by row, as little-endian 16-bit integers in Base64."""
    return base64.b64encode(np.rint(positions * _MAX_POSITION).astype("<u2").tobytes()).decode()


def _pack_cells(cells: list[str]) -> str | list[str]:
    """Join `cells` by "|", which takes half the space of a JSON list, unless a cell contains that character."""
    text = "|".join(cells)
    return text if text.count("|") < len(cells) else cells


def _prepare_small_table(table: pd.DataFrame, display_names: Mapping[str, str]) -> dict[str, Any]:
    """Return the template's values for a `table` within a section."""
    flat = table.reset_index(names=[name or "" for name in table.index.names], allow_duplicates=True)
    rows = [
        [display_names.get(value, value) if isinstance(value, str) else format_cell(value) for value in row]
        for row in flat.itertuples(index=False)
    ]
    headings = list(map(str, flat))
    columns = [[row[index] for row in rows] for index in range(len(headings))]
    return {
        "kind": "table",
        "headings": headings,
        "rows": rows,
        "is_text": [any(map(_TEXT_CELL.search, cells)) for cells in columns],
        "print_layout": _choose_print_layout(headings, columns),
    }


def _choose_print_layout(headings: Sequence[str], columns: Sequence[Sequence[str]]) -> dict[str, Any]:
    """Return the orientation and the font size at which all `columns` of a table fit on A4."""
    column_widths = [
        min(_WRAP_WIDTH, max(map(len, [*heading.split(), *cells, heading[:_HEADING_WRAP_WIDTH]])))
        for heading, cells in zip(headings, columns, strict=True)
    ]
    width_in_em = _CHARACTER_WIDTH * sum(column_widths) + _CELL_PADDING * len(column_widths)
    fits_portrait = _PRINT_WIDTHS["portrait"] / width_in_em >= _MIN_PORTRAIT_FONT_SIZE
    orientation = "portrait" if fits_portrait else "landscape"
    font_size = min(_MAX_PRINT_FONT_SIZE, _PRINT_WIDTHS[orientation] / width_in_em)
    return {"orientation": orientation, "font_size": round(font_size, 1)}
