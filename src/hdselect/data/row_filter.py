"""Filter the samples by conditions such as dx=cancer,normal or age>=50, which are parsed and never run as code."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.data.inference.column_types import ColumnReader, format_value_counts
from hdselect.errors import InputError, format_option, format_parameter_name
from hdselect.io import cells, column_lookup
from hdselect.io.messages import DataMessage, format_count
from hdselect.io.table import RawTable

_CONDITION = re.compile(r"(.+?)\s*(==|!=|<=|>=|=|<|>)\s*(.+)", re.DOTALL)
_INEQUALITIES = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True)
class Condition:
    """One entry of the `where` option. With = and !=, `value` may be a comma-separated list."""

    column_name: str
    relation: str
    value: str

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _CONDITION.fullmatch(text.strip())
        if not match:
            raise InputError(
                f"{format_parameter_name('where')} takes COLUMN=A,B or COLUMN!=A,B or such as age>=50; got {text!r}."
            )
        return cls(_strip_quotes(match[1]), match[2].replace("==", "="), match[3])

    @property
    def may_refer_to_ids(self) -> bool:
        """Whether the column could be the sample IDs, which have no name in a transposed table."""
        return self.column_name.lower() in ("sample", "id")

    def __str__(self) -> str:
        return f"{self.column_name}{self.relation}{self.value}"

    def compute_mask(self, table: RawTable, column: int) -> Array:
        """Return a mask of the rows whose value in `column` satisfies the condition. A missing value never does."""
        if self.relation in _INEQUALITIES:
            threshold = cells.parse_number(self.value, ".")
            if np.isnan(threshold):
                raise InputError(f"{format_option('where', self)} must compare with a number; got {self.value!r}.")
            return np.asarray(_INEQUALITIES[self.relation](ColumnReader().read_numeric(table, column), threshold))
        text = table.get_text(column)
        is_missing = cells.get_missing_mask(text)
        normalized = cells.map_unique(cells.normalize_name, text)
        is_listed = np.zeros(len(table), dtype=bool)
        values = [self.value] if cells.normalize_name(self.value) in normalized else self.value.split(",")
        for value in map(_strip_quotes, values):
            is_equal = text == value
            if not is_equal.any():
                is_equal = normalized == cells.normalize_name(value)
            if not is_equal.any():
                is_equal = table.numbers[:, column] == cells.parse_number(value, ".")
            if not is_equal.any():
                raise InputError(
                    f"{format_option('where', self)}: {table.names[column]} is never {value!r}. It holds "
                    f"{format_value_counts(text[~is_missing]) or 'nothing'}."
                )
            is_listed |= is_equal
        return np.asarray(is_listed if self.relation == "=" else ~is_listed & ~is_missing)


def _strip_quotes(text: str) -> str:
    text = text.strip()
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def filter_rows(conditions: Sequence[Condition], tables: list[RawTable], messages: list[DataMessage]) -> Array:
    """Return the indices of the rows of the aligned `tables` that satisfy all `conditions`."""
    mask = np.ones(len(tables[-1]), dtype=bool)
    headers = [table.names for table in tables]
    for condition in conditions:
        if condition.may_refer_to_ids and column_lookup.find_missing_names([condition.column_name], headers):
            ids = pd.DataFrame({condition.column_name: tables[-1].get_row_labels()})
            mask &= condition.compute_mask(RawTable.from_frame(tables[-1].source, ids), 0)
            continue
        matches = column_lookup.resolve_columns([condition.column_name], tables)
        if len(matches) != 1:
            raise InputError(f"{format_option('where', condition)} must name one column.")
        table_index, column = matches[0]
        mask &= condition.compute_mask(tables[table_index], column)
    description = " and ".join(map(str, conditions))
    if not mask.any():
        raise InputError(f"No sample has {description}.")
    if conditions:
        text = f"Kept the {mask.sum():,} of {format_count(len(mask), 'sample')} with {description}."
        messages.append(DataMessage("where", text, list(map(str, conditions))))
    return np.flatnonzero(mask)
