"""Parse and encode the columns of a new table as in training, which gives the input of `FeaturePipeline.transform`."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.data.encoding import CategoryEncoding
from hdselect.data.imputation import MissingMask
from hdselect.data.inference import column_types
from hdselect.data.raw_assay import FittedAssayTransformer, RawAssay
from hdselect.errors import InputError, format_parameter_name
from hdselect.io import cells, column_lookup
from hdselect.io.messages import DataMessage, format_count, format_list
from hdselect.io.table import RawTable

if TYPE_CHECKING:
    from hdselect.data.pipeline import FeaturePipeline


@dataclass
class TableEncoder:
    """Reads the input columns of `pipeline` from `table` by name, and appends its messages to `notes`."""

    pipeline: FeaturePipeline
    table: RawTable
    reader: column_types.ColumnReader
    notes: list[DataMessage]

    @cached_property
    def _find_column(self) -> column_lookup.ColumnFinder:
        return column_lookup.ColumnFinder([column_lookup.deduplicate_names(self.table.names)])

    def _locate_column(self, name: str) -> int:
        matches = self._find_column(name)
        if len(matches) != 1:
            raise column_lookup.build_missing_column_error(name, [self.table.source], [self.table.names])
        return matches[0][1]

    def read_raw_assay(self, transformer: FittedAssayTransformer, variables: list[str]) -> RawAssay:
        """Return the inputs from which `transformer` computes `variables`, with NaN for those that may be absent."""
        from hdselect.preprocessing.base import RawValues  # Only a model with a preparation imports scikit-learn.

        preparation = transformer.preparation
        input_names = pd.Index(transformer.input_names, dtype=object)
        requested = input_names[input_names.isin(transformer.get_required_inputs(variables))]
        absent = [name for name in requested if not self._find_column(name)]
        if len(absent) > preparation.spare_share * len(input_names):
            raise InputError(
                f"{self.table.source} lacks {len(absent):,} of the {format_count(len(input_names), 'variable')} from "
                f"which {preparation.name} were prepared in training ({format_list(absent, 3)}). Each sample is "
                "prepared as a whole, so give the whole raw table."
            )
        if absent:
            text = f"Prepared without {format_count(len(absent), 'variable')} that {self.table.source} lacks: "
            self.notes.append(DataMessage("absent_variables", f"{text}{format_list(absent, 3)}.", absent, warning=True))
        names = requested[requested.isin(variables) | ~requested.isin(absent)]
        numbers = np.full((len(self.table), len(input_names)), np.nan)
        numbers[:, input_names.get_indexer(names)] = self._read_numbers(names.tolist(), is_assay=True)
        incomplete = input_names[np.isnan(numbers).any(axis=0) & input_names.isin(variables)].tolist()
        if incomplete and not preparation.expects_gaps:
            text = f"Filled missing values in {format_list(incomplete)}."
            self.notes.append(DataMessage("filled", text, incomplete, warning=True))
        return RawAssay(RawValues(numbers, self.table.get_row_labels(), input_names.to_numpy()), preparation)

    def read_features(self, names: list[str]) -> pd.DataFrame:
        """Return the numeric columns among `names`, then the indicators of the others, with NaN for missing values."""
        encoding = self.pipeline.encoding
        feature_names = [name for name in names if name not in encoding]
        blocks = [self._read_numbers(feature_names, is_assay=False)]
        for index in np.flatnonzero(np.isnan(blocks[0]).any(axis=0)):
            if feature_names[index] not in self.pipeline.medians:
                row = np.isnan(blocks[0][:, index]).argmax()
                location = self.table.describe_cell(row, self._locate_column(feature_names[index]))
                raise InputError(f"{location} is missing, and this model was fitted without imputation.")
        for name in filter(encoding.__contains__, names):
            feature_names += encoding[name].get_feature_names(name)
            blocks.append(encoding[name].encode_labels(self._read_levels(name, encoding[name])))
        return pd.DataFrame(np.hstack(blocks), columns=feature_names, copy=False)

    def _read_numbers(self, names: list[str], is_assay: bool) -> Array:
        """Return the columns `names` as floats, with training's codes and substitutes in place of text."""
        table = self.table
        columns = list(map(self._locate_column, names))
        numbers = np.asarray(table.numbers[:, columns], np.float64)
        column_types.check_finite(table, numbers, columns)
        for index, (name, column) in enumerate(zip(names, columns, strict=True)):
            if not table.has_words(column):
                continue
            if codes := self.pipeline.label_codes.get(name):
                numbers[:, index] = pd.Series(table.get_text(column)).map(codes)
                continue
            substitute = self.pipeline.get_below_limit_substitute(name, is_assay)
            if substitute is not None:
                self.reader.below_limit_substitutes[table.names[column]] = substitute
            numbers[:, index] = self.reader.read_numeric(table, column)
        return numbers

    def _read_levels(self, name: str, category: CategoryEncoding) -> Array:
        """Return a column as levels of `category`, matched by label or code. An unseen level raises `InputError`."""
        column = self._locate_column(name)
        codes = self.pipeline.label_codes.get(name, {})
        level_by_key = {cells.format_cell(code): label for label, code in codes.items() if label in category.levels}
        level_by_key |= {column_types.normalize_label(level): level for level in ("", *category.levels)}
        texts = column_types.read_labels(self.table, column)
        labels = cells.map_unique(lambda label: level_by_key.get(column_types.normalize_label(label)), texts)
        if pd.isna(labels).any():
            row = pd.isna(labels).argmax()
            raise InputError(
                f"{self.table.describe_cell(row, column)}: {texts[row]!r} is a category that training did not have. "
                f"It had {format_list(category.levels, 8)}; {format_parameter_name('na')} would declare it missing."
            )
        return labels

    def report_missing_values(self, mask: MissingMask, input_count: int) -> None:
        """Record a warning on the cells of `mask`, among the model's `input_count` columns."""
        inputs = mask.select_inputs(mask.feature_names, self.pipeline.encoding)
        missing_counts = inputs.is_missing.sum(axis=1)
        text = f"Filled {format_count(missing_counts.sum(), 'missing value')} as in training, in "
        text += f"{format_list(inputs.feature_names)}."
        if sample_ids := self.table.get_row_labels()[missing_counts > input_count / 2].tolist():
            text += (
                f" Most of the model's values were missing for {format_count(len(sample_ids), 'sample')}: "
                f"{format_list(sample_ids)}."
            )
        self.notes.append(DataMessage("filled", text, inputs.feature_names, warning=True))
