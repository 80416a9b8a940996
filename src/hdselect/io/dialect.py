"""Infer the structure of a text file or a sheet from its first rows: the separator, the header and the data rows."""

import csv
import re
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from statistics import multimode

from hdselect.errors import InputError, format_option, format_parameter_name
from hdselect.io import cells
from hdselect.io.id_names import is_id_name
from hdselect.io.messages import DataMessage, format_count

COMMENT_PREFIXES = ("#", "!", '"#')
WHITESPACE = " "
MAX_SAMPLED_ROWS = 60
"""The rows from which the structure is inferred. A heuristic that trades evidence against time, as do the next two."""
_MAX_SAMPLED_FIELDS = 200
_MAX_SAMPLED_CELLS = 12_000
_SEPARATORS = ("\t", ";", ",", "|", WHITESPACE)
# From this many strictly monotonic numbers, a first row holds wavelengths. A heuristic: fewer are sorted by chance.
_MIN_MONOTONIC_HEADER_VALUES = 8
_COMMA_AND_OTHER_MARK = re.compile(r"[^,]*\..*,.*|[^,]*,.*[.,].*")
_ROW_NAME_HEADER = re.compile(
    r"(gene|probe|protein|feature|variable|metabolite|compound|marker|snp|otu|taxon|name|symbol|hugo)s?"
    r"([\s_.-]?(name|symbol|set))?|id_ref",
    re.IGNORECASE,
)

Row = list[str]


@dataclass(frozen=True)
class Dialect:
    """The position and the header of a table among the rows of a file."""

    header: Row | None
    data_start: int
    """The number of rows above the first data row."""
    n_columns: int
    sampled_rows: list[Row]
    """The first data rows."""


def split_fields(line: str, separator: str) -> Row:
    """Return the stripped fields of `line`, honouring quotes."""
    line = " ".join(line.split()) if separator == WHITESPACE else line.rstrip("\r\n")
    if '"' not in line:
        return list(map(str.strip, line.split(separator)))
    csv.field_size_limit(max(csv.field_size_limit(), len(line)))
    fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [field.replace("\n", " ").strip() for field in fields]


def is_blank(line: str) -> bool:
    """Return whether `line` holds only whitespace, separators and quotes."""
    return not line.strip(' \t\r\n,;|"')


def is_content(line: str) -> bool:
    """Return whether `line` is neither blank nor a comment."""
    return not is_blank(line) and not line.startswith(COMMENT_PREFIXES)


def infer_separator(lines: list[str]) -> str:
    """Return the separator that best splits `lines` into a numeric table; a tab for a single column."""
    stripped_lines = [line.strip() for line in lines]
    are_numbers = all(cells.is_numeric_text(line) or cells.is_missing(line) for line in stripped_lines[1:])
    if are_numbers and not any("," in lines[0] or _COMMA_AND_OTHER_MARK.fullmatch(line) for line in stripped_lines):
        return "\t"  # One column, whose commas can only be decimal marks.
    scores = {separator: _score_separator(lines, separator) for separator in _SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best][0] else "\t"


def _score_separator(lines: list[str], separator: str) -> tuple[bool, bool, bool, float]:
    """Return whether `separator` splits most lines, into equally many fields, and all; and the fraction of numbers."""
    split_lines = [line for line in lines if separator in line]
    rows = [split_fields(line, separator) for line in split_lines[-8:]]
    lengths = [len(row) for row in rows if len(row) > 1]
    fields = [field for row in rows for field in row[:_MAX_SAMPLED_FIELDS]]
    n_numeric = sum(cells.is_numeric_text(field) or cells.is_missing(field) for field in fields)
    numeric_fraction = n_numeric / max(len(fields), 1)
    splits_most = len(split_lines) > len(lines) / 2 and len(lengths) > len(rows) / 2
    splits_all = len(split_lines) == len(lines)
    is_regular = max(map(lengths.count, lengths), default=0) >= len(rows) * 0.7
    if separator == WHITESPACE:  # Spaces also occur inside text, and pad other separators.
        return splits_most and (splits_all or numeric_fraction > 0.5), is_regular, False, numeric_fraction / 2
    return splits_most, is_regular, splits_all and numeric_fraction > 0, numeric_fraction


def infer_dialect(source: str, rows: list[Row], header_row: int | None, messages: list[DataMessage]) -> Dialect:
    """Locate the table in the first `rows` of `source`. `header_row` counts from 1, with 0 for no header."""
    if header_row is not None and header_row < 0:
        raise InputError(
            f"{format_parameter_name('header_row')} counts lines from 1, with 0 for no header; got {header_row}."
        )
    indices = [
        index
        for index, row in enumerate(rows)
        if index + 1 == header_row or (index >= (header_row or 0) and any(row) and not row[0].startswith(("#", "!")))
    ]
    no_rows_error = InputError(
        f"{source} holds no rows of data" + (f" below line {header_row}." if header_row else ".")
    )
    if not indices:
        raise no_rows_error
    content = [rows[index] for index in indices]
    n_columns = max(multimode(map(len, content[len(content) // 3 :])))
    top_row = 0 if header_row is not None else _find_top_row(content, n_columns)
    while top_row and _is_column_group_row(content[top_row - 1], content[top_row]):
        top_row -= 1
    if titles := [", ".join(filter(None, row)) for row in content[:top_row]]:
        skipped = f"{format_count(len(titles), 'line')} above the header, starting {titles[0][:40]!r}"
        messages.append(DataMessage("title_lines", f"Skipped in {source}: {skipped}.", titles))
    header: Row | None = content[top_row]
    body = content[top_row + 1 :]
    data_start = indices[top_row] + 1
    if header_row == 0 or (header_row is None and _is_data_row(content[top_row], body)):
        body = content[top_row:]
        data_start -= 1
        header = _find_comment_header(rows[:data_start], n_columns) if header_row is None else None
    if not body:
        raise no_rows_error
    if header is not None:
        header = _align_header(header, body, n_columns)
        n_columns = len(header)
    return Dialect(header, data_start, n_columns, body[: max(2, _MAX_SAMPLED_CELLS // n_columns)])


def _find_comment_header(rows: list[Row], n_columns: int) -> Row | None:
    """Return the last comment among `rows`, if it has a name for each column."""
    first, *others = next((row for row in reversed(rows) if row[0].startswith("#")), [""])
    header = [first.lstrip("# "), *others]
    if not header[0] and len(others) == n_columns:  # Whitespace separates the # from the first name.
        return others
    return header if first and len(header) == n_columns else None


def infer_decimal_mark(source: str, rows: list[Row], default: str | None, separator: str | None) -> str | None:
    """Return the decimal mark of `rows`, or None if they show none. Raise if their dots could separate thousands.

    A program that writes three decimals would not write 788 in the same column. Semicolons suggest a locale with a
    decimal comma, so with them an integer in any column counts. A `separator` of None skips this check.
    """
    rows = [row[1:] or row for row in rows]
    all_cells = [cell for row in rows for cell in row]
    decimal = cells.infer_decimal_mark(all_cells, default)
    if decimal or separator is None or "." not in "".join(all_cells):
        return decimal
    for column in [all_cells] if separator == ";" else zip_longest(*rows, fillvalue=""):
        dotted = [cell for cell in column if "." in cell and cells.is_numeric_text(cell)]
        if dotted and any(cell.lstrip("-").isdigit() and (separator == ";" or cell != "0") for cell in column):
            raise InputError(
                f"In {source}, the dot in {dotted[0]} could mark decimals or thousands. "
                f"Give {format_option('decimal', '.')} for decimals, or {format_option('decimal', ',')} for thousands."
            )
    return None


def _count_numeric_cells(row: Row) -> int:
    return sum(map(cells.is_numeric_text, row[:_MAX_SAMPLED_FIELDS]))


def _find_top_row(rows: list[Row], n_columns: int) -> int:
    """Return the index of the first row of the table. A title is narrower, or lies above a better header."""
    if n_columns == 1:  # The header is the last text above the first number.
        is_numeric = [cells.is_numeric_text(row[0]) for row in rows]
        leading_rows = rows[: is_numeric.index(True)] if sum(is_numeric) > len(rows) / 2 else []
        return max((index for index, row in enumerate(leading_rows) if not cells.is_missing(row[0])), default=0)
    n_nonempty = [len(row) - row.count("") for row in rows]
    max_nonempty = min(max(n_nonempty[len(rows) // 3 :]), n_columns)
    has_numbers = _count_numeric_cells(rows[-1]) > 0 or _count_numeric_cells(rows[len(rows) // 2]) > 0
    for index, (row, next_row) in enumerate(pairwise(rows)):
        if len(row) < n_columns - 1 or n_nonempty[index] < max_nonempty / 2:
            continue
        if len({*row, ""}) == n_columns > 2 and len(set(next_row)) < n_columns:  # A blank cell and IDs, above classes.
            return index
        is_above_header = (
            len(next_row) == n_columns
            and not _count_numeric_cells(next_row)
            and not any(map(cells.is_missing, filter(None, next_row)))
        )
        is_narrower = len(row) != n_columns or n_nonempty[index] < n_nonempty[index + 1]
        if not (has_numbers and is_above_header and is_narrower):
            return index
    return 0


def _is_column_group_row(row: Row, header: Row) -> bool:
    """Return whether `row` names groups of columns, within which the names in `header` repeat."""
    return len(row) == len(header) and sum(map(bool, row[1:])) > 1 and len(set(header)) < 0.8 * len(header)


def _is_data_row(row: Row, body: list[Row]) -> bool:
    """Return whether the first `row` is data like `body`. Wavelengths and sample numbers form a numeric header."""
    body = [body_row for body_row in body if len(body_row) == len(row)]
    if not body or not row[0] or is_id_name(row[0]):
        return False
    numeric_columns = [
        column
        for column in range(min(len(row), _MAX_SAMPLED_FIELDS))
        if sum(cells.is_numeric_text(body_row[column]) for body_row in body) > len(body) / 2
    ]
    values = [row[column] for column in numeric_columns if not cells.is_missing(row[column])]
    if not values or not all(map(cells.is_numeric_text, values)):
        return False
    if len(set(values)) < len(values) or len(values) < 3:
        return True
    if _is_row_name_header(row[0], [body_row[0] for body_row in body]):
        return False
    if len(values) > 3 and values == [str(index) for index in range(len(values))]:  # The default columns of pandas.
        return False
    next_values = [body[0][column] for column in numeric_columns]
    if all(map(str.isdigit, values)) and not all(cell.lstrip("-").isdigit() for cell in next_values):
        return False
    return not (
        len(values) >= _MIN_MONOTONIC_HEADER_VALUES and _is_monotonic(values) and not _is_monotonic(next_values)
    )


def _is_row_name_header(first_cell: str, row_names: list[str]) -> bool:
    """Return whether `first_cell` is the header of the `row_names` below it, and not one of them."""
    if _ROW_NAME_HEADER.fullmatch(first_cell):
        return True
    is_only_digitless = not re.search(r"\d", first_cell) and all(re.search(r"\d", name) for name in row_names)
    return is_only_digitless and not any(map(cells.is_numeric_text, row_names))


def _is_monotonic(row: Row) -> bool:
    """Return whether the numbers in `row` strictly increase or strictly decrease."""
    values = [cells.parse_number(cell.replace(",", "."), None) for cell in row]
    return all(a < b for a, b in pairwise(values)) or all(a > b for a, b in pairwise(values))


def _align_header(header: Row, body: list[Row], n_columns: int) -> Row:
    """Trim or pad `header` with empty names, so that it has one name per field of `body`."""
    while len(header) > n_columns and not header[-1]:
        header = header[:-1]
    if len(header) == n_columns - 1:
        has_trailing_separator = not any(row[-1] for row in body if len(row) == n_columns)
        return [*header, ""] if has_trailing_separator else ["", *header]  # R writes no name for its row names.
    return header
