"""Build the feature matrix: drop unusable columns, encode categories, and report missing values."""

import re
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.core.chunking import allocate_like, iter_column_blocks
from hdselect.data.encoding import MAX_LEVELS, CategoryEncoder
from hdselect.data.inference import coded_categories, column_types
from hdselect.data.schema import CONSTANT, FREE_TEXT, MOSTLY_MISSING, Rule, TableSchema
from hdselect.errors import InputError, defer_error, format_option
from hdselect.io.column_lookup import deduplicate_names
from hdselect.io.messages import DataMessage, format_count, format_list
from hdselect.io.table import RawTable
from hdselect.preprocessing import Preparation

_DROP_NOTE_KINDS = ("id_columns", "free_text", "mostly_missing", "constant", "dropped_samples", "unmatched_samples")
_DATE_LIKE_NAME_PATTERN = re.compile(
    r"\d{1,2}-(Mar|Sep|Oct|Dec|Feb|Nov|Apr)|\d{4}-\d\d-\d\d( 00:00:00)?", re.IGNORECASE
)


@dataclass
class FeatureMatrixBuilder:
    """The usable columns of a table, from which `build_frame` makes the feature matrix."""

    table: RawTable
    schema: TableSchema
    numeric_columns: Array
    """Indices of the numeric columns."""
    labels_by_column: dict[int, Array]
    """The labels of each categorical column, by column index."""
    notes: list[DataMessage]
    encoder: CategoryEncoder

    @classmethod
    def from_table(
        cls,
        table: RawTable,
        schema: TableSchema,
        candidates: Array,
        reader: column_types.ColumnReader,
        encoder: CategoryEncoder,
        notes: list[DataMessage],
        preparation: Preparation | None = None,
    ) -> FeatureMatrixBuilder:
        """Infer the type of each of `candidates`, and drop free-text and mostly missing columns."""
        declared_categorical = {
            table.column_by_name[name]
            for name in {*reader.categorical, *table.categorical} & table.column_by_name.keys()
        }
        undeclared = candidates
        if reader.numeric:
            undeclared = candidates[[table.names[column] not in reader.numeric for column in candidates]]
        coded_categorical = coded_categories.find_coded_categories(
            table, np.intersect1d(undeclared, table.unnumbered_columns).astype(np.intp).tolist()
        )
        reader.categorical |= {table.names[column] for column in coded_categorical}
        labels_by_column = {}
        substituted = {}
        possibly_categorical = table.text.keys() | declared_categorical | set(coded_categorical)
        parsed = reader.read_columns(table, sorted(possibly_categorical & set(candidates.tolist())))
        for column, values in parsed.items():
            schema.types.pop(column, None)
            if values.dtype == object:
                labels_by_column[column] = values
                schema.types[column] = "text"
            elif np.isnan(values).sum() < np.isnan(table.numbers[:, column]).sum():
                substituted[column] = values
        if substituted:
            table = replace(table, numbers=table.numbers.copy(order="F"))
            table.numbers[:, list(substituted)] = np.column_stack(list(substituted.values()))
        numeric_columns = np.setdiff1d(candidates, list(labels_by_column))
        builder = cls(table, schema, numeric_columns, labels_by_column, notes, encoder)
        max_levels = min(MAX_LEVELS, max(2, len(table) // 2))
        free_text = [
            column
            for column, values in labels_by_column.items()
            if len(set(values) - {""}) > max_levels and column not in declared_categorical
        ]
        builder._drop_columns(free_text, FREE_TEXT)
        for column, values in labels_by_column.items():
            schema.set_levels(column, values)
        missing_counts = builder._count_missing_per_column()
        mostly_missing = np.flatnonzero(missing_counts > len(table) / 2).tolist()
        if preparation and (preparation.expects_gaps or not preparation.spare_share):  # It filters columns itself.
            mostly_missing = [
                column
                for column in mostly_missing
                if column in labels_by_column or missing_counts[column] == len(table)
            ]
        builder._drop_columns(mostly_missing, MOSTLY_MISSING)
        return builder

    def drop_mostly_missing(self, non_assay_columns: Array) -> None:
        """Drop those of `non_assay_columns` that are mostly missing; a preparation filters only its own columns."""
        is_mostly_missing = np.isnan(self.table.numbers[:, non_assay_columns]).mean(axis=0) > 0.5
        self._drop_columns(non_assay_columns[is_mostly_missing].tolist(), MOSTLY_MISSING)

    def _count_missing_per_column(self) -> Array:
        """Return the number of missing values in each column of the table. An infinite value raises `InputError`."""
        missing_counts = np.zeros(len(self.table.names), dtype=np.int64)
        for block_columns, block in iter_column_blocks(self.table.numbers, self.numeric_columns):
            if not np.isfinite(block).all():
                with defer_error():
                    column_types.check_finite(self.table, block, block_columns)
                missing_counts[block_columns] = np.isnan(block).sum(axis=0)
        for column, values in self.labels_by_column.items():
            missing_counts[column] = (values == "").sum()
        return missing_counts

    def _drop_columns(self, dropped: list[int], rule: Rule) -> None:
        """Remove the columns `dropped`, and record `rule` as the reason."""
        if dropped:
            self.notes += self.schema.assign_role(dropped, rule)
            self.numeric_columns = np.setdiff1d(self.numeric_columns, dropped)
            for column in dropped:
                self.labels_by_column.pop(column, None)

    def count_missing_per_row(self) -> Array:
        """Return the number of missing values in each sample."""
        missing_counts = np.zeros(len(self.table), dtype=np.int64)
        for _, block in iter_column_blocks(self.table.numbers, self.numeric_columns):
            missing_counts += np.isnan(block).sum(axis=1)
        for values in self.labels_by_column.values():
            missing_counts += values == ""
        return missing_counts

    def check_no_missing(self) -> None:
        """Raise `InputError` at the first missing value."""
        missing_counts = self._count_missing_per_column()
        if missing_counts.any():
            column = int(np.flatnonzero(missing_counts)[0])
            values = self.labels_by_column.get(column, self.table.numbers[:, column])
            row = int(column_types.get_missing_mask(values).argmax())
            raise InputError(
                f"The predictors have {format_count(int(missing_counts.sum()), 'missing value')}, the first in "
                f"{self.table.describe_cell(row, column)}. Give {format_option('missing', 'median')} or "
                f"{format_option('missing', 'drop')} to go on."
            )

    def keep_rows(self, rows: Array) -> None:
        """Restrict the table to `rows`, in place."""
        self.table = self.table.take(rows)
        self.labels_by_column = {column: values[rows] for column, values in self.labels_by_column.items()}

    def build_frame(self, has_other_features: bool) -> pd.DataFrame:
        """Return the numeric and then the indicator columns, with NaN for missing values.

        The frame owns its values if any is missing. It may be empty only if `has_other_features`.
        """
        self.drop_constant_columns()
        has_missing_values = self._count_missing_per_column().any()
        if has_missing_values:
            self._record_mostly_missing_samples()
        feature_names = [self.table.names[column] for column in self.numeric_columns]
        self._record_date_like_names(feature_names)
        labels_by_column = {self.table.names[column]: values for column, values in self.labels_by_column.items()}
        encoded = [
            self.encoder.encode_column(name, values, self.table.categorical, True)
            for name, values in labels_by_column.items()
        ]
        feature_names += [name for indicator_names, _ in encoded for name in indicator_names]
        if not feature_names and not has_other_features:
            reasons = " ".join(note.text for note in self.notes if note.kind in _DROP_NOTE_KINDS)
            raise InputError(f"{self.table.source} has no column left that could be a predictor. {reasons}".strip())
        matrix = numbers = self.table.numbers
        if len(self.numeric_columns) < numbers.shape[1] or has_missing_values:
            matrix = allocate_like(numbers, (len(numbers), len(feature_names)))
            numeric_blocks = (block for _, block in iter_column_blocks(numbers, self.numeric_columns))
            start = 0
            for block in chain(numeric_blocks, (indicators for _, indicators in encoded)):
                matrix[:, start : start + block.shape[1]] = block
                start += block.shape[1]
        return pd.DataFrame(matrix, columns=deduplicate_names(feature_names), copy=False)

    def drop_constant_columns(self) -> None:
        """Drop the columns with fewer than two distinct values."""
        constant = [column for column, values in self.labels_by_column.items() if len(set(values) - {""}) < 2]
        for block_columns, block in iter_column_blocks(self.table.numbers, self.numeric_columns):
            constant += block_columns[~(np.fmax.reduce(block, axis=0) > np.fmin.reduce(block, axis=0))].tolist()
        self._drop_columns(sorted(constant), CONSTANT)

    def _record_mostly_missing_samples(self) -> None:
        is_mostly_missing = self.count_missing_per_row() > (len(self.numeric_columns) + len(self.labels_by_column)) / 2
        if sample_ids := self.table.get_row_labels()[is_mostly_missing].tolist():
            text = (
                f"Most predictors were filled in for {format_count(len(sample_ids), 'sample')}: "
                f"{format_list(sample_ids)}."
            )
            self.notes.append(DataMessage("mostly_filled_samples", text, sample_ids, warning=True))

    def _record_date_like_names(self, feature_names: list[str]) -> None:
        dates = [name for name in feature_names if name[0].isdigit() and _DATE_LIKE_NAME_PATTERN.fullmatch(name)]
        if 0 < len(dates) < len(feature_names) / 2:
            text = f"Names that look like dates may be genes that a spreadsheet changed: {format_list(dates)}."
            self.notes.append(DataMessage("names_like_dates", text, dates, warning=True))
