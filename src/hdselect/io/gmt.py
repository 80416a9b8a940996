"""GMT files: one line per set, with its name, a description and its members, separated by tabs."""

from pathlib import Path

from hdselect.errors import InputError
from hdselect.io import dialect
from hdselect.io.column_lookup import deduplicate_names
from hdselect.io.options import ReaderOptions
from hdselect.io.reader import check_readable_file
from hdselect.io.text import open_text


def is_gmt_file(path: Path) -> bool:
    """Return whether `path` has the extension .gmt, possibly before another, as in .gmt.gz and .gmt.txt."""
    return ".gmt" in map(str.lower, path.suffixes)


def read_gmt(path: Path, options: ReaderOptions) -> dict[str, list[str]]:
    """Return the members by set name. A repeated name is numbered, since it may stand for another set."""
    check_readable_file(path)
    rows = []
    with open_text(path, options) as stream:
        for line_number, line in enumerate(stream, start=1):
            if "\0" in line:  # UTF-16 without a byte-order mark.
                raise UnicodeError
            if not dialect.is_content(line):
                continue
            if "\t" not in line:
                raise InputError(
                    f"Line {line_number} of {path.name} has no tab. In a GMT file, tabs separate the name of a set, "
                    "its description and its members."
                )
            rows.append(dialect.split_fields(line, "\t"))
    names = deduplicate_names([row[0] for row in rows])
    return {name: row[2:] for name, row in zip(names, rows, strict=True)}
