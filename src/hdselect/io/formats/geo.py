"""GEO's series matrix: lines that describe the samples, above a table of expression values."""

import re
from pathlib import Path

from hdselect.errors import InputError
from hdselect.io.feature_metadata import FeatureMetadata
from hdselect.io.formats.common import append_transposed, build_sample_table, parse_matrix, read_lines, split_line
from hdselect.io.messages import DataMessage, format_count, format_list
from hdselect.io.options import ReaderOptions
from hdselect.io.table import RawTable

_DESCRIPTION_FIELDS = ("title", "source_name_ch1", "source_name_ch2", "description", "platform_id")
_BRACKETED = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")
# GEO's form is "tag: value". Older series list several in one cell, or omit the space, or write "tag=value".
_CHARACTERISTIC_PATTERNS = (
    re.compile(r"(.+?)\s*:(?:\s+|$)(.*?)(?:\s*[;,]\s*(?=[A-Za-z][^:;,]*:\s)|$)"),
    re.compile(r"([^:=]+?)\s*[:=]\s*(.*)"),
)


def read_series_matrix(path: Path, options: ReaderOptions, messages: list[DataMessage]) -> RawTable:
    """Read a GEO series matrix: one metadata column per sample characteristic, then the expression values."""
    lines, separator = read_lines(path, options, r'"?(!Sample_|ID_REF)')
    begin = _find_line(lines, "!series_matrix_table_begin")
    table_lines = lines[begin + 1 : _find_line(lines, "!series_matrix_table_end")]
    if not begin or not table_lines:
        raise InputError(f"{path.name} ends before its table does. Download it again.")
    sample_rows = [split_line(line, separator) for line in lines[:begin] if line.lstrip('"').startswith("!Sample_")]
    fields = [(name.removeprefix("!Sample_"), values) for name, *values in sample_rows]
    ids = split_line(table_lines[0], separator)[1:]
    if dict(fields).get("geo_accession", ids) != ids:
        raise InputError(f"In {path.name}, !Sample_geo_accession and the table's header list different samples.")
    descriptions: dict[str, list[str]] = {}
    for name, values in fields:
        if name in _DESCRIPTION_FIELDS and len(set(values)) > 1:
            descriptions.setdefault(name.removesuffix("_ch1"), values)
    columns = [("geo_accession", ids), *_parse_characteristics(fields, len(ids)).items(), *descriptions.items()]
    table = build_sample_table(path.name, columns, FeatureMetadata())
    text = f"{path.name} is a GEO series; it describes {format_list(table.names[1:], 12)}."
    messages.append(DataMessage("instrument", text))
    if len(table_lines) == 1:  # Sequencing studies keep their counts in another file; this one is its sample sheet.
        return table
    body = parse_matrix(path.name, table_lines, separator, options)
    # The matrix has the union of the samples' rows.
    declared_count = max(map(int, filter(str.isdecimal, dict(fields).get("data_row_count", []))), default=0)
    if len(body) < declared_count:
        text = f"{path.name} declares {format_count(declared_count, 'row')} of values, but has {len(body):,}."
        messages.append(DataMessage("instrument", text, warning=True))
    return append_transposed(table, body, body.get_text(0), range(1, 1 + len(ids)))


def _find_line(lines: list[str], prefix: str) -> int:
    """Return the index of the first line that starts with `prefix`, quoted or not; 0 if there is none."""
    return next((index for index, line in enumerate(lines) if line.lstrip('"').startswith(prefix)), 0)


def _parse_characteristics(fields: list[tuple[str, list[str]]], n_samples: int) -> dict[str, list[str]]:
    """Return the samples' values by characteristic. One row of `fields` may name a different one in each cell."""
    characteristics: dict[str, list[str]] = {}
    rows = ((field, row) for field, row in fields if field.startswith("characteristics_"))
    for row_number, (field, row) in enumerate(rows, 1):
        channel = " (ch2)" if field.endswith("ch2") else ""
        for sample, cell in enumerate(row[:n_samples]):
            for name, value in _split_characteristics(cell, f"characteristics {row_number}"):
                values = characteristics.setdefault(name + channel, [""] * n_samples)
                values[sample] = "; ".join(filter(None, dict.fromkeys([values[sample], value])))
    return characteristics


def _split_characteristics(cell: str, default_name: str) -> list[tuple[str, str]]:
    """Return the names and values in `cell`. Punctuation in brackets, as in "relapse (1=yes)", is ignored."""
    masked = _BRACKETED.sub(lambda match: "_" * len(match[0]), cell)
    for pattern in _CHARACTERISTIC_PATTERNS:
        if matches := list(pattern.finditer(masked)):
            return [(cell[slice(*match.span(1))], cell[slice(*match.span(2))]) for match in matches]
    return [(default_name, cell)] if cell else []
