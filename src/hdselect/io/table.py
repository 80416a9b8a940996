"""The cells of one file, in any format, stored so that 20,000 columns cost no more than 20,000 rows."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hdselect.arrays import Array
from hdselect.core.chunking import take_columns, take_rows
from hdselect.core.inputs import generate_feature_names
from hdselect.io import cells
from hdselect.io.feature_metadata import FeatureMetadata
from hdselect.io.value_labels import CategoryLevels

# The rows that are searched for integers too long for a float. A heuristic bound on time.
_N_PROBED_ROWS = 20


@dataclass(frozen=True)
class RawTable:
    """A numeric matrix and its text columns, before any column has a type or a role.

    Row names, if the format has them, are a first column whose name is empty.
    """

    source: str
    """The file's name, for messages."""
    names: list[str]
    """The column names."""
    numbers: Array
    """Every cell as a number, of shape (n_rows, n_columns); NaN for non-numeric and missing cells."""
    text: dict[int, Array]
    """The original text, by column index, of each column that has a non-numeric cell or might hold IDs."""
    has_header: bool = True
    categorical: Mapping[str, CategoryLevels] = field(default_factory=dict)
    """The levels, by column name, of the columns that the file declares categorical."""
    metadata_names: Collection[str] = ()
    """The names of the sample metadata columns, which are used only on request."""
    is_transposed: bool = False
    """Whether the rows of this table are columns in the file."""
    implicit_index_start: int | None = None
    """The first value of the format's own row numbering, if it has one that is not a column here."""
    ids: Array | None = None
    """The sample IDs, once the join has determined them."""
    file_row_indices: Array | None = None
    """Each row's index in the file, once rows have been dropped or reordered."""
    feature_metadata: FeatureMetadata = field(default_factory=FeatureMetadata)

    @classmethod
    def from_frame(cls, source: str, frame: pd.DataFrame, decimal: str | None = None, **attributes: Any) -> Self:
        """Convert the columns of `frame`, and its index unless that is the default one.

        `decimal` is the decimal mark of numbers stored as text. `attributes` are further fields of the table, of which
        `names` replaces the column names; `levels` adds to the categories that the dtypes declare.
        """
        index = frame.index
        if not isinstance(index, pd.RangeIndex) or index.name or (index.start, index.step) != (0, 1):
            # `reset_index` warns about a frame with a block per column, as pandas' own readers return.
            row_names = index.to_frame(index=False).set_axis([name or "" for name in index.names], axis=1)
            frame = pd.concat([row_names, frame.reset_index(drop=True)], axis=1)
        names = attributes.pop("names", None) or [cells.format_cell(name) for name in frame.columns]
        dtypes = frame.dtypes.tolist()
        is_numeric = np.array([dtype.kind in "fiu" for dtype in dtypes], dtype=bool)
        numbers = np.empty(frame.shape, order="F")
        if len(frame) > frame.shape[1]:  # Converting by column saves a copy, but is slower for a wide frame.
            for column in np.flatnonzero(is_numeric).tolist():
                numbers[:, column] = frame.iloc[:, column].to_numpy(np.float64, na_value=np.nan)
        else:
            numbers[:, is_numeric] = frame.loc[:, is_numeric].to_numpy(np.float64, na_value=np.nan)
        text = {}
        for column in np.flatnonzero(~is_numeric).tolist():
            values = frame.iloc[:, column].to_numpy(object)
            text[column] = cells.map_unique(cells.format_cell, values)
            numbers[:, column] = cells.parse_numbers(text[column], decimal)
            if decimal == ",":  # The decimal mark applies to text only, not to cells that are already floats.
                is_float = np.array([isinstance(value, float) for value in values], dtype=bool)
                numbers[is_float, column] = values[is_float]
        integer_columns = np.flatnonzero([dtype.kind in "iu" for dtype in dtypes])
        is_long = (np.abs(numbers[:_N_PROBED_ROWS, integer_columns]) >= 2**53).any(axis=0)
        for column in integer_columns[is_long | (integer_columns == 0)].tolist():  # Long IDs lose digits as floats.
            text[column] = cells.map_unique(cells.format_cell, frame.iloc[:, column].to_numpy(object))
        categorical_columns = (column for column in text if isinstance(dtypes[column], pd.CategoricalDtype))
        categorical = {names[column]: CategoryLevels.from_dtype(dtypes[column]) for column in categorical_columns}
        categorical |= attributes.pop("levels", {})
        return cls(source, names, numbers, text, categorical=categorical, **attributes)

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def column_by_name(self) -> dict[str, int]:
        """The index of the first column with each name."""
        return dict(zip(reversed(self.names), range(len(self.names) - 1, -1, -1), strict=True))

    @cached_property
    def unnumbered_columns(self) -> list[int]:
        """The columns whose names do not end in two digits. Name-based rules skip the thousands like ENSG0123."""
        is_numbered = pc.utf8_is_digit(pc.utf8_slice_codeunits(pa.array(self.names, pa.string()), -2))
        return list(np.flatnonzero(~np.asarray(is_numbered)).tolist())

    def get_text(self, column: int) -> Array:
        """Return the cells of `column` as text."""
        return (
            self.text[column] if column in self.text else cells.map_unique(cells.format_cell, self.numbers[:, column])
        )

    def get_row(self, row: int) -> list[str]:
        """Return the cells of `row` as text."""
        return [
            self.text[column][row] if column in self.text else cells.format_cell(value)
            for column, value in enumerate(self.numbers[row].tolist())
        ]

    def promote_first_row(self) -> Self:
        """Return a table whose header is the first row of this one."""
        return replace(self.drop_rows([0]), names=self.get_row(0), has_header=True)

    def get_non_numeric_mask(self, column: int) -> Array:
        """Return a mask of the cells in `column` that are neither numeric nor missing."""
        if column not in self._non_numeric_masks:
            mask = np.isnan(self.numbers[:, column]) & (column in self.text)
            if mask.any():
                mask[mask] = ~cells.get_missing_mask(self.text[column][mask])
            self._non_numeric_masks[column] = mask
        return self._non_numeric_masks[column].copy()

    def has_words(self, column: int, min_fraction: float = 0) -> bool:
        """Return whether over `min_fraction` of the cells in `column` are neither numeric nor missing."""
        return column in self.text and bool(self.get_non_numeric_mask(column).sum() > min_fraction * len(self))

    @cached_property
    def _non_numeric_masks(self) -> dict[int, Array]:
        """The cache of `get_non_numeric_mask`. It is not a field, so that `replace` does not copy it."""
        return {}

    def take(self, rows: Array) -> Self:
        """Return the table restricted to the row indices `rows`, in that order."""
        if np.array_equal(rows, np.arange(len(self))):
            return self
        return replace(
            self,
            numbers=take_rows(self.numbers, rows),
            text={column: values[rows] for column, values in self.text.items()},
            ids=None if self.ids is None else self.ids[rows],
            file_row_indices=rows if self.file_row_indices is None else self.file_row_indices[rows],
            feature_metadata=self.feature_metadata.take(rows),
        )

    def drop_rows(self, rows: Sequence[int] | Array) -> Self:
        """Return the table without the row indices `rows`, which hold no samples and so are not numbered."""
        return replace(self.take(np.delete(np.arange(len(self)), rows)), file_row_indices=None)

    def append_columns(self, names: Iterable[str], values: Array) -> Self:
        """Return the table followed by the numeric columns `values`, which are called `names`."""
        return replace(self, names=[*self.names, *names], numbers=np.hstack([self.numbers, values]))

    def get_row_labels(self) -> Array:
        """Return the sample IDs or, if there are none, the 1-based row numbers in the file."""
        if self.ids is not None:
            return self.ids
        return (np.arange(len(self)) if self.file_row_indices is None else self.file_row_indices) + 1

    def describe_cell(self, row: int | np.integer[Any], column: int) -> str:
        """Describe the location of a cell for a message, in the orientation of the file."""
        row_number = (row if self.file_row_indices is None else self.file_row_indices[row]) + 1
        if self.is_transposed:
            sample = f"sample {row_number}" if self.ids is None else self.ids[row]
            return f"{self.source}, row {self.names[column]}, column {sample}"
        sample = "" if self.ids is None else f" ({self.ids[row]})"
        return f"{self.source}, data row {row_number}{sample}, column {self.names[column]}"

    def transpose(self, name_column: int | None, sample_columns: Sequence[int]) -> RawTable:
        """Return the table whose rows are `sample_columns`, and whose header is `name_column`."""
        numbers = take_columns(self.numbers, np.asarray(sample_columns)).T
        names = generate_feature_names(len(self)) if name_column is None else self.get_text(name_column).tolist()
        is_text_row = np.zeros(len(self), dtype=bool)
        for column in self.text.keys() & sample_columns:
            is_text_row |= self.get_non_numeric_mask(column)
        text = {}
        if is_text_row.any():
            text_rows = self.take(np.flatnonzero(is_text_row))
            text_cells = np.column_stack([text_rows.get_text(column) for column in sample_columns])
            text = dict(zip(np.flatnonzero(is_text_row).tolist(), text_cells, strict=True))
        if self.has_header:
            ids = np.array([self.names[column] for column in sample_columns], dtype=object)
            numbers = np.column_stack([cells.parse_numbers(ids, None), numbers])
            names = ["", *names]
            text = {0: ids} | {column + 1: values for column, values in text.items()}
        return RawTable(self.source, names, numbers, text, has_header=name_column is not None, is_transposed=True)
