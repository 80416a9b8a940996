"""Types and functions that the format readers share."""

import io
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.errors import InputError, format_option
from hdselect.io.column_lookup import deduplicate_names
from hdselect.io.dialect import is_blank, split_fields
from hdselect.io.feature_metadata import FeatureMetadata
from hdselect.io.messages import DataMessage, format_list
from hdselect.io.options import ReaderOptions
from hdselect.io.table import RawTable
from hdselect.io.text import open_text, parse_text

SAMPLE_ID = "sample"
"""The name of the ID column, in a format that gives it none."""

Reader = Callable[[Path, ReaderOptions, list[DataMessage]], RawTable]


def read_lines(path: Path, options: ReaderOptions, header_pattern: str) -> tuple[list[str], str]:
    """Return the non-blank lines of a tab-separated format, and the separator of the first to match `header_pattern`.

    These formats have no tabs or line breaks inside fields, so quotes are removed: a stray one would join lines. The
    exception is a file that a spreadsheet has saved as CSV.
    """
    with open_text(path, options) as stream:
        lines = [line for line in stream if not is_blank(line)]
        if any("\0" in line for line in lines):
            raise UnicodeError
    header = next((line for line in lines if re.match(header_pattern, line)), "\t")
    if "\t" in header:
        return [line.replace('"', "") for line in lines], "\t"
    return lines, max(",;", key=header.count)


def read_tool_table(path: Path, options: ReaderOptions, messages: list[DataMessage]) -> RawTable:
    """Read a table of featureCounts or MaxQuant. If it has tabs, its semicolons and quotes are only text."""
    lines, separator = read_lines(path, options, r'(?!"?#)')
    options = replace(options, sep="\t") if separator == "\t" else options
    return parse_text(path.name, io.StringIO("".join(lines)), options, messages)


def split_line(line: str, separator: str) -> list[str]:
    """Return the fields of `line`, without the empty ones at its end."""
    fields = split_fields(line, separator)
    while fields and not fields[-1]:
        fields.pop()
    return fields


def parse_matrix(source: str, lines: list[str], separator: str, options: ReaderOptions) -> RawTable:
    """Parse a header and one row per further line. Raise if the result has another shape."""
    options = replace(options, sep=separator, header_row=1)
    table = parse_text(source, io.StringIO("".join(lines)), options, [], assume_decimal_dot=separator != ";")
    n_columns = len(split_line(lines[0], separator))
    if len(table) != len(lines) - 1 or any(table.names[n_columns:]):
        raise InputError(
            f"{source} should have {len(lines) - 1:,} rows of {n_columns:,} fields, but has {len(table):,} of "
            f"{len(table.names):,}. Look for an unclosed quote, or a column that the header lacks."
        )
    return table


def build_sample_table(
    source: str, columns: Sequence[tuple[str, Sequence[str]]], feature_metadata: FeatureMetadata
) -> RawTable:
    """Return a table of sample metadata and no features yet. The first of the named `columns` holds the IDs."""
    n_samples = len(columns[0][1])
    names = deduplicate_names([name for name, _ in columns])
    padded_columns = ([*values, *[""] * n_samples][:n_samples] for _, values in columns)
    table = RawTable.from_frame(source, pd.DataFrame(dict(zip(names, padded_columns, strict=True))))
    feature_metadata = replace(feature_metadata, has_samples_in_rows=True)
    return replace(table, metadata_names=set(table.names[1:]), feature_metadata=feature_metadata)


def append_transposed(
    samples: RawTable, body: RawTable, feature_names: Array, sample_columns: Sequence[int]
) -> RawTable:
    """Append the rows of `body` to `samples` as feature columns. `sample_columns` of `body` match its rows."""
    features = replace(body, has_header=False).transpose(None, sample_columns)
    offset = len(samples.names)
    text = samples.text | {offset + column: values for column, values in features.text.items()}
    numbers = np.hstack([samples.numbers, features.numbers])
    return replace(samples, names=[*samples.names, *feature_names], numbers=numbers, text=text, is_transposed=True)


def select_object(source: str, noun: str, available: Sequence[str], requested: str | None) -> str:
    """Return the name in `available` that matches `requested`, or the only name if `requested` is None.

    An exact match precedes one that ignores case. `noun`, such as "sheet" or "layer", is for the error message.
    """
    matches = [name for name in available if name == requested] or [
        name for name in available if requested is None or name.lower() == requested.lower()
    ]
    if len(matches) == 1:
        return matches[0]
    if not available:
        raise InputError(f"{source} holds no table.")
    reason = f"holds several {noun}s" if requested is None else f"has no {noun} {requested!r}; it holds"
    raise InputError(
        f"{source} {reason}: {format_list(available, 12)}. "
        f"Name one with {format_option('sheet' if noun == 'sheet' else 'object', 'NAME')}, or as {source}::NAME."
    )
