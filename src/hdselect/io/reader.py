"""Read any supported file into a `RawTable`. Third-party libraries do the parsing."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from hdselect.errors import InputError
from hdselect.io import cells, formats
from hdselect.io.formats.object_lists import RowAligner
from hdselect.io.layouts.header_rows import drop_annotation_rows, select_header
from hdselect.io.lazy_columns import load_columns_if_small
from hdselect.io.messages import DataMessage
from hdselect.io.missing_values import apply_missing_codes
from hdselect.io.options import NamedDataFrame, ReaderOptions, TableSource
from hdselect.io.table import RawTable

_COMMENT = re.compile(r"!|#(?![A-Z/0]+[!?A]$)")  # Not a spreadsheet's #DIV/0! or #N/A.


def split_object_name(path: Path) -> tuple[Path, str | None]:
    """Split FILE::NAME into the path and the name of a sheet or object, which is None for a plain path."""
    file, separator, object_name = str(path).rpartition("::")
    return (Path(file), object_name) if separator and not path.exists() else (path, None)


def parse_source(
    source: TableSource, options: ReaderOptions, messages: list[DataMessage], align_rows: RowAligner
) -> RawTable:
    """Return the table in `source`, in the file's orientation, without blank, comment and unit rows.

    `align_rows` orders the members of an R list. The caller supplies it, since joins lie outside this package.
    """
    if isinstance(source, NamedDataFrame):
        object_name = None
        table = RawTable.from_frame(*source, options.decimal, implicit_index_start=0)
    else:
        path, object_name = split_object_name(source)
        table = _read_file(path, replace(options, object=object_name or options.object), messages, align_rows)
    # Text codes are masked now, or they would be taken for names. Numeric codes need the orientation and the IDs.
    table = apply_missing_codes(
        table, [code for code in options.na if "=" not in code and not cells.is_numeric_text(code)]
    )
    table = _drop_non_data_rows(load_columns_if_small(table))
    if not len(table) or not table.names:
        raise InputError(f"{table.source} holds no rows of data.")
    if options.header_row is None:
        table = select_header(table, messages)
    table = drop_annotation_rows(table, messages, unlabelled_only=True)
    table = formats.reshape_tool_output(table, object_name or options.object, messages)
    return replace(table, file_row_indices=None)


def check_readable_file(path: Path) -> None:
    """Raise `InputError` unless `path` is a regular file."""
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    if path.is_dir():
        raise InputError(f"{path} is a directory; name a file in it.")
    if not path.is_file():
        raise InputError(f"{path} is a pipe or a device, which can be read only once. Save its contents as a file.")


def _read_file(path: Path, options: ReaderOptions, messages: list[DataMessage], align_rows: RowAligner) -> RawTable:
    """Parse `path` with the reader of its format."""
    check_readable_file(path)
    table = formats.read_file(path, options, messages, align_rows)
    if not table.has_header and len(table.names) == 1:
        return replace(table, names=[options.object or path.name.partition(".")[0]])
    return table


def _drop_non_data_rows(table: RawTable) -> RawTable:
    """Return `table` without blank rows and comment rows."""
    if 0 not in table.text or not len(table):
        return table
    rows = np.flatnonzero(np.isnan(table.numbers[:, -1]))
    rows = rows[np.isnan(table.numbers[rows]).all(axis=1)]  # A row #12 with numbers is a sample.
    # In a single column, a blank line may be a missing value. The join decides that from the row count.
    is_blank = np.all([values[rows] == "" for values in table.text.values()], axis=0) & (len(table.names) > 1)
    is_dropped = is_blank | cells.map_unique(lambda cell: _COMMENT.match(cell) is not None, table.text[0][rows], bool)
    return table.drop_rows(rows[is_dropped])
