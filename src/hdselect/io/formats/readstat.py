"""The files of SPSS, Stata and SAS, read through pyreadstat."""

from pathlib import Path

from hdselect.io.messages import DataMessage
from hdselect.io.optional_imports import import_optional
from hdselect.io.options import ReaderOptions
from hdselect.io.table import RawTable
from hdselect.io.value_labels import apply_value_labels


def read_stat_file(path: Path, options: ReaderOptions, messages: list[DataMessage]) -> RawTable:
    """Read an SPSS, Stata or SAS file, and apply its value labels."""
    pyreadstat = import_optional("pyreadstat", "readstat", path)
    format_name = {".zsav": "sav", ".xpt": "xport"}.get(path.suffix.lower(), path.suffix.lower()[1:])
    frame, metadata = getattr(pyreadstat, f"read_{format_name}")(str(path))
    levels = {}
    for name, labels in metadata.variable_value_labels.items():
        frame[name], column_levels = apply_value_labels(frame[name], labels)
        if column_levels:
            levels[name] = column_levels
    return RawTable.from_frame(path.name, frame, options.decimal, levels=levels)
