"""Excel and OpenDocument workbooks, whose cells keep their types."""

from pathlib import Path
from typing import Any

import pandas as pd

from hdselect.core.inputs import generate_feature_names
from hdselect.errors import InputError
from hdselect.io import cells, dialect
from hdselect.io.formats.common import select_object
from hdselect.io.messages import DataMessage
from hdselect.io.options import ReaderOptions
from hdselect.io.table import RawTable

# A sheet with at most this many rows is taken for remarks, if one other sheet holds a table. A heuristic.
_MAX_REMARK_SHEET_ROWS = 5


def read_workbook(path: Path, options: ReaderOptions, messages: list[DataMessage]) -> RawTable:
    """Read one sheet. `options.decimal` applies only to the numbers that it stores as text."""
    with path.open("rb") as stream:
        if stream.read(1) == b"<":
            raise InputError(
                f"{path.name} is HTML or XML with the extension {path.suffix}. Open it, and save it as .xlsx."
            )
    rows = _read_sheet(path, options.object, messages)
    first_rows = rows[: (options.header_row or 0) + 2 * dialect.MAX_SAMPLED_ROWS]
    formatted_rows = [[" ".join(cells.format_cell(cell).split()) for cell in row] for row in first_rows]
    layout = dialect.infer_dialect(path.name, formatted_rows, options.header_row, messages)
    rows = rows[layout.data_start :]
    text_rows = [[cell.strip() if isinstance(cell, str) else "" for cell in row] for row in first_rows]
    decimal = dialect.infer_decimal_mark(path.name, text_rows[layout.data_start :], options.decimal, "\t")
    names = layout.header or generate_feature_names(layout.n_columns)
    grid = pd.DataFrame(rows, columns=range(len(names)), dtype=object).to_numpy(copy=True)
    grid[grid == ""] = None
    frame = pd.DataFrame(grid).infer_objects()
    frame[0] = pd.Series(grid[:, 0], dtype=object)  # The first column always has text, as in a text file.
    return RawTable.from_frame(path.name, frame, decimal, names=names, has_header=layout.header is not None)


def _read_sheet(path: Path, requested_name: str | None, messages: list[DataMessage]) -> list[list[Any]]:
    """Return the rows of the requested sheet, or else of the only one with a table, from its first used column."""
    from python_calamine import CalamineWorkbook

    workbook = CalamineWorkbook.from_path(path)
    sheets = {name: workbook.get_sheet_by_name(name) for name in workbook.sheet_names}
    names = [name for name, sheet in sheets.items() if sheet.height > 1]
    table_names = [name for name in names if sheets[name].width > 1 and sheets[name].height > _MAX_REMARK_SHEET_ROWS]
    is_implied = len(table_names) == 1 and not requested_name
    name = select_object(path.name, "sheet", table_names if is_implied else names, requested_name)
    if is_implied and len(names) > 1:
        note = f"Read the sheet {name} of {path.name}; the others hold no table."
        messages.append(DataMessage("sheet", note, [name]))
    first_column = (sheets[name].start or (0, 0))[1]
    return [row[first_column:] for row in sheets[name].to_python(skip_empty_area=False)]
