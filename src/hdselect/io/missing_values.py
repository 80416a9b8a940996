"""Mask the cells that the `na` option, or a format's own convention, declares missing."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from hdselect.io import cells, column_lookup
from hdselect.io.id_names import is_id_name
from hdselect.io.table import RawTable


def resolve_missing_code(entry: str, header: Sequence[str]) -> tuple[str, list[int] | None]:
    """Return the code in an `entry` of the `na` option, and its columns in `header`; None for a bare CODE.

    COLUMN=CODE has no columns if it refers to another table.
    """
    name, _, code = entry.rpartition("=")
    columns = column_lookup.find_column_indices([name], header) if name else []
    return (code, columns) if columns or (name[:1].isalnum() and cells.is_numeric_text(code)) else (entry, None)


def apply_missing_codes(table: RawTable, entries: Iterable[str]) -> RawTable:
    """Return `table` with the missing codes in `entries` masked. A bare numeric code skips unnamed and ID columns."""
    for entry in entries:
        code, columns = resolve_missing_code(entry, table.names)
        if columns is None:
            is_numeric = cells.is_numeric_text(code)
            columns = [i for i, name in enumerate(table.names) if not is_numeric or (name and not is_id_name(name))]
        if columns:
            table = mask_code(table, code, columns)
    return table


def mask_code(table: RawTable, code: str, columns: Sequence[int]) -> RawTable:
    """Return `table` with the cells of `columns` that equal `code`, as text or as a number, set to missing."""
    number = cells.parse_number(code, cells.infer_decimal_mark([code]))
    is_selected = np.zeros(len(table.names), dtype=bool)
    is_selected[columns] = True
    mask = (table.numbers == number) & is_selected
    text = dict(table.text)
    for column in text.keys() & columns:
        levels = table.categorical.get(table.names[column])
        tokens = [code]
        if levels and levels.has_explicit_codes:  # The codes of a factor are only indices, which `na` never refers to.
            tokens += [label for label, level_code in levels.codes.items() if level_code == number]
        text[column] = np.where(np.isin(text[column], tokens) | mask[:, column], "", text[column])
    return replace(table, numbers=np.where(mask, np.nan, table.numbers) if mask.any() else table.numbers, text=text)
