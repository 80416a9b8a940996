"""Delimited text, parsed by Arrow once the dialect is known."""

import bz2
import codecs
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from hdselect.core.inputs import generate_feature_names
from hdselect.errors import InputError, format_option, format_parameter_name
from hdselect.io import dialect
from hdselect.io.id_names import is_id_name
from hdselect.io.messages import DataMessage, format_count
from hdselect.io.options import ReaderOptions
from hdselect.io.table import RawTable
from hdselect.io.text_rows import parse_rows

OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bgz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_SEPARATOR_ALIASES = {"tab": "\t", "\\t": "\t", "space": dialect.WHITESPACE}
# Sampling stops beyond this many characters, but not before this many rows. Heuristics that bound the time.
_MAX_SAMPLED_CHARACTERS = 1_000_000
_MIN_SAMPLED_ROWS = 12
_ENDS_IN_QUOTED_FIELD = re.compile(r'(?:^|[,;\t|])"(?:[^"]|"")*+\Z')
_UTF_16_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_BINARY_SIGNATURES = {
    b"PK\x03\x04": ("a zip archive", "Unpack it or, if it is a workbook, give it the extension .xlsx"),
    b"\x1f\x8b": ("compressed with gzip", "Give it the extension .gz or, if R saved it, .rds or .RData"),
    b"\xd0\xcf\x11\xe0": ("an Office document", "If it is a workbook, give it the extension .xls"),
    b"PAR1": ("a Parquet file", "Give it the extension .parquet"),
    b"\x89HDF": ("an HDF5 file", "If AnnData wrote it, give it the extension .h5ad"),
    b"%PDF": ("a PDF document", "Export its table as CSV"),
}


def read_text(path: Path, options: ReaderOptions, messages: list[DataMessage]) -> RawTable:
    """Read a plain or compressed file of delimited text."""
    with open_text(path, options) as stream:
        return parse_text(path.name, stream, options, messages)


@contextmanager
def open_text(path: Path, options: ReaderOptions) -> Iterator[TextIO]:
    """Open `path` as text. A decoding or decompression error becomes an `InputError` that names the likely cause."""
    encoding_name = options.get_encoding(path)
    try:
        encoding = codecs.lookup(encoding_name).name
    except LookupError:
        raise InputError(
            f"{format_option('encoding', encoding_name)} is not an encoding. Try cp1252 or utf-16."
        ) from None
    opener = OPENERS.get(path.suffix.lower(), open)
    try:
        with opener(path, "rt", encoding="utf-8-sig" if encoding == "utf-8" else encoding) as stream:
            yield stream
    except UnicodeError:
        with opener(path, "rb") as stream:
            raise InputError(_format_decode_error(path.name, stream.read(4096), encoding_name)) from None
    except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"{path.name} is damaged, or not in the format of its extension: {error}.") from None


def _format_decode_error(file_name: str, head: bytes, encoding: str) -> str:
    """Return the error message for a file that starts with the bytes `head` and is not valid in `encoding`."""
    for signature, (description, remedy) in _BINARY_SIGNATURES.items():
        if head.startswith(signature):
            return f"{file_name} is {description}, not text. {remedy}."
    n_control_bytes = len(re.findall(rb"[\x01-\x08\x0e-\x1f]", head))
    if n_control_bytes > len(head) / 50 and not head.startswith(_UTF_16_BOMS):
        return f"{file_name} is a binary file, and its extension names no supported format. Export its table as CSV."
    return (
        f"{file_name} is not {encoding} text. Name its encoding, such as "
        f"{format_option('encoding', f'{file_name}=cp1252')} (Windows) or "
        f"{format_option('encoding', f'{file_name}=utf-16')} (Excel's Unicode text)."
    )


def parse_text(
    source: str, stream: TextIO, options: ReaderOptions, messages: list[DataMessage], assume_decimal_dot: bool = False
) -> RawTable:
    """Parse the table in `stream`, which messages call `source`.

    `assume_decimal_dot` accepts dots that could also separate thousands, for text that a program formatted.
    """
    separator = _SEPARATOR_ALIASES.get(options.sep or "", options.sep)
    if separator is not None and len(separator) != 1:
        raise InputError(f'{format_parameter_name("sep")} takes one character, "tab" or "space"; got {separator!r}.')
    lines = _read_first_lines(stream, options.header_row or 0)
    content = list(filter(dialect.is_content, lines[max((options.header_row or 0) - 1, 0) :]))
    separator = separator or dialect.infer_separator(content or [""])
    rows = [[""] if dialect.is_blank(line) else dialect.split_fields(line, separator) for line in lines]
    layout = dialect.infer_dialect(source, rows, options.header_row, messages)
    decimal = dialect.infer_decimal_mark(
        source, layout.sampled_rows, options.decimal, None if assume_decimal_dot else separator
    )
    names = layout.header or generate_feature_names(layout.n_columns)
    declared_names = {*(options.id or "").lower().split("="), (options.variable_column or "").lower()} - {""}
    id_columns = {0, *(index for index, name in enumerate(names) if name.lower() in declared_names or is_id_name(name))}
    data = _encode_rows("".join(lines[layout.data_start :]), stream, separator)
    numbers, text, malformed_rows = parse_rows(data, separator, layout, id_columns, decimal)
    for row in malformed_rows:
        if row.actual_columns > 1 or "\n" in row.text:
            rows_above, _, _ = (b"\n" + data + b"\n").partition(f"\n{row.text}\n".encode())
            line_number = "".join(lines[: layout.data_start]).count("\n") + rows_above.count(b"\n") + 1
            raise InputError(
                f"Line {line_number} of {source} has {format_count(row.actual_columns, 'field')} where {len(names)} "
                "are expected, so its values cannot be assigned to columns. Correct that line and its quotes, or "
                f"describe the file with {format_option('sep')} and {format_option('header_row')}."
            )
    if footnotes := [row.text for row in malformed_rows]:
        skipped = f"{format_count(len(footnotes), 'line')} of one field, starting {footnotes[0][:40]!r}"
        messages.append(DataMessage("footnotes", f"Skipped in {source}: {skipped}.", footnotes))
    return RawTable(source, names, numbers, text, has_header=layout.header is not None)


def _read_first_lines(stream: TextIO, n_skipped: int) -> list[str]:
    """Return enough lines to infer the dialect, joining those of a quoted field. Raise `UnicodeError` at a NUL."""
    lines: list[str] = []
    n_rows = n_characters = 0
    while n_rows < (dialect.MAX_SAMPLED_ROWS if n_characters < _MAX_SAMPLED_CHARACTERS else _MIN_SAMPLED_ROWS):
        line = stream.readline()
        if line.count('"') % 2 and _ENDS_IN_QUOTED_FIELD.search(line):
            for continuation in stream:
                line += continuation
                if continuation.count('"') % 2:
                    break
        if "\0" in line:
            raise UnicodeError
        if not line:
            break
        lines.append(line)
        n_rows += len(lines) > n_skipped and dialect.is_content(line)
        n_characters += len(line)
    return lines


def _encode_rows(text: str, stream: TextIO, separator: str) -> bytes | bytearray:
    """Return `text` and the rest of `stream` as UTF-8, without the padding that would be taken for data."""
    data = bytearray()
    while text:  # By blocks of whole lines, so that the file is in memory only once.
        if separator == dialect.WHITESPACE:
            text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
        data += text.encode()
        text = stream.read(2**16) + stream.readline()
    if b'"' in data and f'{separator} "'.encode() in data:
        return re.sub(f'(?:(?<={re.escape(separator)}) +)?("[^"]*")'.encode(), rb"\1", data)
    return data
