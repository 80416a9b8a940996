"""The inputs of a reader: the source of a table, and the options for parsing it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pandas as pd


class NamedDataFrame(NamedTuple):
    """An in-memory table and its display name for messages."""

    name: str
    table: pd.DataFrame


TableSource = Path | NamedDataFrame


@dataclass(frozen=True, kw_only=True)
class ReaderOptions:
    """Options for parsing one file. The field names are public keywords and keys of saved files."""

    transpose: bool | None = None
    id: str | None = None
    object: str | None = None
    encoding: str = "utf-8"
    sep: str | None = None
    decimal: str | None = None
    header_row: int | None = None
    na: Sequence[str] = ()
    pivot: bool | None = None
    variable_column: str | None = None
    value_column: str | None = None

    def get_encoding(self, path: Path) -> str:
        """Return the encoding of `path`.

        `encoding` is a list such as "cp1252,clinic.csv=utf-16": a default, and overrides by file name.
        """
        entries = (entry.strip().rpartition("=") for entry in self.encoding.split(","))
        encoding_by_name = {Path(file).name: encoding for file, _, encoding in entries}
        return encoding_by_name.get(path.name) or encoding_by_name.get("", "utf-8")

    def get_shared_options(self) -> ReaderOptions:
        """Return a copy without the options that apply only to feature tables."""
        return ReaderOptions(id=self.id, encoding=self.encoding, decimal=self.decimal, na=self.na)
