"""Convert the data rows of delimited text to numbers, and to text where numbers would lose information."""

import re
from collections.abc import Collection
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from hdselect.arrays import Array
from hdselect.io import cells, dialect

# The leading columns and rows in which numbers are checked for being IDs. Heuristics that bound the time.
_MAX_ID_COLUMNS = 2
_MAX_ID_COLUMNS_OF_SMALL_FILE = 30
_MAX_SMALL_FILE_BYTES = 2**20
_MAX_COMPARED_IDS = 2000
_MIN_THREADED_BYTES = 2**23  # A heuristic that affects only speed.
_MAX_CATEGORIES = 20
_CHANGED_BY_PARSING = re.compile(r"(?m)^0\d|^\d{16}|\.\d+0$")


class ParsedRows(NamedTuple):
    """The fields of a `RawTable`, and Arrow's records of the rows that have another number of fields."""

    numbers: Array
    text: dict[int, Array]
    malformed_rows: list[Any]


def parse_rows(
    data: bytes | bytearray, separator: str, layout: dialect.Dialect, id_columns: set[int], decimal: str | None
) -> ParsedRows:
    """Parse the UTF-8 `data`. The `id_columns` always keep their text."""
    non_numeric = cells.find_non_numeric(list(chain.from_iterable(layout.sampled_rows)))
    missing_tokens = {"", "NA", *filter(cells.is_missing, non_numeric)}
    words = non_numeric - missing_tokens
    n_leading = _MAX_ID_COLUMNS if len(data) > _MAX_SMALL_FILE_BYTES else _MAX_ID_COLUMNS_OF_SMALL_FILE
    is_text = _get_column_mask(layout, words)
    is_text[[*id_columns, *range(min(n_leading, layout.n_columns))]] = True
    try:
        parsed = _parse_with_arrow(data, separator, is_text, decimal, missing_tokens)
    except pa.ArrowInvalid:  # A column that starts with plain numbers has other cells later.
        parsed = _parse_with_arrow(data, separator, np.ones_like(is_text), decimal, missing_tokens)
    for column, values in list(parsed.text.items()):
        parsed.numbers[:, column] = cells.parse_numbers(values, decimal)
        if column not in id_columns and not _needs_text(values, parsed.numbers[:, column]):
            del parsed.text[column]
    return parsed


def _get_column_mask(layout: dialect.Dialect, sought_cells: set[str]) -> Array:
    """Return a mask of the columns that have any of `sought_cells` in the sampled rows."""
    columns = [index for row in layout.sampled_rows for index, cell in enumerate(row) if cell in sought_cells]
    return np.isin(np.arange(layout.n_columns), columns)


def _parse_with_arrow(
    data: bytes | bytearray, separator: str, is_text: Array, decimal: str | None, missing_tokens: Collection[str]
) -> ParsedRows:
    """Parse the rows. Raise `ArrowInvalid` if a column for which `is_text` is false has a word."""
    malformed_rows = []

    def skip_row(row: Any) -> str:
        if dialect.is_content(row.text):
            malformed_rows.append(row)
        return "skip"

    types = {str(column): pa.string() if is_text[column] else pa.float64() for column in range(len(is_text))}
    # Small blocks stay in the processor's cache, but a block must hold the longest row.
    block_size = len(data) + 1 if is_text.all() else 2**20 + 2**11 * len(types)
    table = csv.read_csv(
        pa.py_buffer(data),
        csv.ReadOptions(
            use_threads=len(data) > _MIN_THREADED_BYTES, column_names=list(types), block_size=min(block_size, 2**30)
        ),
        csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=b'"' in data,
            ignore_empty_lines=len(types) > 1,
            invalid_row_handler=skip_row,
        ),
        csv.ConvertOptions(column_types=types, null_values=list(missing_tokens), decimal_point=decimal or "."),
    )
    if is_text[-1] and data.count(b'"') % 2 and len(table) and table[-1][-1].as_py().endswith("\n"):
        raise EOFError("its last column has an unclosed quote")  # Arrow accepts the rest of the file as one cell.
    numbers = np.empty(table.shape, order="F")
    text = {}
    for index, column in enumerate(table.columns):
        if is_text[index]:
            text[index] = pc.utf8_trim_whitespace(column).to_numpy()
        else:
            numbers[:, index] = column.to_numpy()
    return ParsedRows(numbers, text, malformed_rows)


def _needs_text(values: Array, numbers: Array) -> bool:
    """Return whether `values` hold a word, or could be IDs that parsing changes: 007 to 7, or 1.10 to 1.1."""
    is_number = ~np.isnan(numbers)
    if not all(map(cells.is_missing, values[~is_number])):
        return True
    spellings = set(values[is_number][:_MAX_COMPARED_IDS])
    n_numbers = len(set(numbers[is_number][:_MAX_COMPARED_IDS]))
    are_ids = len(spellings) > min(is_number.sum() / 2, _MAX_CATEGORIES, n_numbers)
    return bool(are_ids and _CHANGED_BY_PARSING.search("\n".join(spellings)))
