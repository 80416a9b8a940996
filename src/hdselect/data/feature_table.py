"""The features of one input table: its non-assay columns, raw assay columns and lazily loaded columns."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.core.chunking import take_columns
from hdselect.data import lazy_features
from hdselect.data.checks import sentinel_values
from hdselect.data.checks.confounding import SampleScreen, sample_column_indices
from hdselect.data.encoding import CategoryEncoder
from hdselect.data.feature_matrix import FeatureMatrixBuilder
from hdselect.data.imputation import MissingMask
from hdselect.data.inference import assay_types, clinical_columns
from hdselect.data.inference.column_types import ColumnReader
from hdselect.data.inference.markers import collect_markers
from hdselect.data.options import DatasetOptions
from hdselect.data.pipeline import ORIENTATION_FEATURE_COUNT, FeatureBatch, FeaturePipeline
from hdselect.data.raw_assay import RawAssay
from hdselect.data.schema import Rule, TableSchema
from hdselect.errors import InputError, defer_error, format_option
from hdselect.io import column_lookup
from hdselect.io.messages import DataMessage, format_count, format_list
from hdselect.io.table import RawTable
from hdselect.preprocessing import Preparation, Spectra
from hdselect.preprocessing.base import RawValues
from hdselect.preprocessing.sample_info import SampleInfo
from hdselect.preprocessing.spectral_steps import detect_spectral_columns

_MAX_INFERENCE_ROWS = 300
"""Bounds the rows from which the assay type is inferred. Heuristic: trades precision against run time."""


class FeatureBlock(NamedTuple):
    """The contribution of one feature table to a `Dataset`."""

    frames: list[pd.DataFrame]
    raw_assay: RawAssay | None
    missing_mask: MissingMask | None
    pipeline: FeaturePipeline
    """Holds the medians and any fitted assay transformer of this table."""
    screen: SampleScreen

    @property
    def orientation_feature_names(self) -> list[str]:
        """The first feature names, by which a new table's orientation is detected."""
        names = [name for frame in self.frames for name in frame.columns[:ORIENTATION_FEATURE_COUNT]]
        return names[:ORIENTATION_FEATURE_COUNT]


@dataclass
class FeatureTable:
    """One table of features, with its column types and the preparation selected for it."""

    matrix_builder: FeatureMatrixBuilder
    preparation: Preparation | None
    prefix: str
    assay_type: str | None
    """The inferred assay type, regardless of the preparation that the user selected."""
    lazy_indices: Array
    """Indices of the candidate features in the table's `LazyColumns`."""
    original_names: dict[str, str]
    """The name in the file of each renamed column."""
    non_assay_columns: Array
    """Indices of the numeric columns that are not assay measurements."""
    markers: pd.DataFrame
    declared_numeric: set[str]
    """The names of the columns whose values the `numeric` option declares to be true."""
    ambiguous_names: list[str]
    """The names of the columns that may or may not be assay measurements."""
    needs_preparation: bool

    @classmethod
    def from_table(
        cls,
        table: RawTable,
        schema: TableSchema,
        feature_table_index: int,
        options: DatasetOptions,
        reader: ColumnReader,
        encoder: CategoryEncoder,
        notes: list[DataMessage],
    ) -> Self:
        """Infer the types of the features of table `feature_table_index`, and record them in `schema`."""
        candidates = schema.get_unassigned_columns()
        choice = options.preparations[feature_table_index]
        prefix = options.prefixes[feature_table_index]
        lazy_indices = lazy_features.find_lazy_candidates(table)
        assay_type = table.feature_metadata.assay_type or _infer_table_assay_type(
            table, candidates, lazy_indices, options
        )
        preparation = None if isinstance(choice, str) else choice
        renamed = _rename_columns(table, candidates, prefix, notes)
        schema.names = [*renamed.names, *(prefix + lazy_features.get_lazy_names(table, lazy_indices))]
        original_names = {new: old for new, old in zip(renamed.names, table.names, strict=True) if old not in (new, "")}
        for declared_names in (reader.categorical, reader.numeric):
            declared_names.update([new for new, old in original_names.items() if old in declared_names])
        matrix_builder = FeatureMatrixBuilder.from_table(
            renamed, schema, candidates, reader, encoder, notes, preparation
        )
        non_assay_columns, ambiguous_names = np.empty(0, dtype=np.intp), list[str]()
        if preparation or assay_type:
            non_assay_columns, ambiguous_names = _find_non_assay_columns(
                matrix_builder, preparation, assay_type, prefix, reader, options
            )
            matrix_builder.drop_mostly_missing(non_assay_columns)
        return cls(
            matrix_builder,
            preparation,
            prefix,
            assay_type,
            lazy_indices,
            original_names,
            non_assay_columns,
            collect_markers(table, prefix),
            reader.numeric,
            ambiguous_names,
            needs_preparation=bool(assay_type) and choice is None,
        )

    @property
    def table(self) -> RawTable:
        return self.matrix_builder.table

    def check_preparation(self) -> None:
        """Raise `InputError` if the table holds raw assay values and no preparation is selected."""
        if self.assay_type and self.needs_preparation:
            raise assay_types.build_preparation_error(self.table.source, self.assay_type, self.prefix.removesuffix(":"))

    def check_ambiguous_columns(self) -> None:
        """Raise `InputError` if a column that may be clinical would be prepared."""
        names = self.ambiguous_names
        if self.preparation and names and not self.table.feature_metadata.assay_type:
            argument = ",".join(names)
            raise InputError(
                f"In {self.table.source}, {format_list(names)} {'are' if names[1:] else 'is'} unlike the other "
                f"columns. For a trait of the samples, give {format_option('numeric', argument)} to use it as it "
                f"stands, or name it in {format_option('covariates')} or {format_option('exclude')}; to prepare it as "
                f"{self.preparation.name} with the others, give {format_option('keep', argument)}."
            )

    def check_sentinel_values(self) -> None:
        """Raise `InputError` for numeric codes of missing values."""
        columns = self.matrix_builder.numeric_columns
        if self.declared_numeric:
            columns = columns[[self.table.names[column] not in self.declared_numeric for column in columns]]
        is_assay = ~np.isin(columns, self.non_assay_columns) & bool(self.preparation or self.assay_type)
        # The advice must name the columns as the file does.
        table = replace(self.table, names=[self.original_names.get(name, name) for name in self.table.names])
        with defer_error():
            sentinel_values.check_sentinel_values(table, columns[~is_assay])
        is_counts = self.assay_type in ("counts", "microbiome") or (self.preparation and self.preparation.takes_counts)
        if not is_counts:  # 999 is a valid read count.
            sentinel_values.check_sentinel_values(table, columns[is_assay], check_zeros=False)

    def get_deduplicated_names(self) -> dict[str, str]:
        """Return the original name of each column that was numbered to make its name unique."""
        prefixed_names = {
            new: old if not new.startswith(self.prefix) else self.prefix + old
            for new, old in self.original_names.items()
        }
        return {new: old for new, old in prefixed_names.items() if new != old}

    def sample_finite_values(self) -> Array:
        """Return evenly spaced unprepared columns, with 0 for NaN, for the detection of duplicate samples."""
        lazy_columns = self.table.feature_metadata.lazy_columns if len(self.lazy_indices) else None
        columns = self.lazy_indices if lazy_columns else self.matrix_builder.numeric_columns
        columns = columns[sample_column_indices(len(columns), len(self.table))]
        if not len(columns):
            return np.empty((len(self.table), 0))
        sample = lazy_columns.read_floats(columns) if lazy_columns else take_columns(self.table.numbers, columns)
        sample = np.asarray(sample, np.float64)
        return np.where(is_missing, 0, sample) if (is_missing := np.isnan(sample)).any() else sample

    def _extract_raw_assay(self) -> RawAssay | None:
        """Move the assay columns out of `matrix_builder` and `lazy_indices`; None without a preparation."""
        if self.preparation is None:
            return None
        table = self.table
        columns = self.matrix_builder.numeric_columns
        unprefixed_names = np.array([table.names[column].removeprefix(self.prefix) for column in columns], dtype=object)
        is_assay = ~np.isin(columns, self.non_assay_columns)
        reason = f"unlike the other columns, and so not prepared as {self.preparation.name}"
        keep_hint = "" if isinstance(self.preparation, Spectra) else " {keep} overrules that."
        rule = Rule("not_prepared", "feature", reason, reason.capitalize() + ": {names}." + keep_hint)
        self.matrix_builder.notes += self.matrix_builder.schema.assign_role(columns[~is_assay], rule)
        columns = columns[is_assay]
        unprefixed_names = unprefixed_names[is_assay]
        numbers = (
            np.asarray(take_columns(table.numbers, columns), np.float64) if len(columns) else np.empty((len(table), 0))
        )
        if len(self.lazy_indices):
            lazy_names, lazy_values = lazy_features.load_dense_columns(table, self.lazy_indices)
            numbers = np.hstack([numbers, lazy_values])
            unprefixed_names = np.append(unprefixed_names, lazy_names)
            self.lazy_indices = self.lazy_indices[:0]
        if not len(unprefixed_names):
            raise InputError(
                f"{table.source} has no columns of numbers for {format_option('prepare', self.preparation.name)}."
            )
        self.matrix_builder.numeric_columns = np.setdiff1d(self.matrix_builder.numeric_columns, columns)
        return RawAssay(RawValues(numbers, table.get_row_labels(), unprefixed_names), self.preparation, self.prefix)

    def build_features(
        self, sample_info: SampleInfo, missing: str, index: pd.Index, notes: list[DataMessage]
    ) -> FeatureBlock:
        """Prepare or impute the features."""
        raw_assay = self._extract_raw_assay()
        frames = []
        if len(self.lazy_indices):
            frames.append(
                lazy_features.load_usable_features(
                    self.table, self.lazy_indices, self.matrix_builder.schema, missing, notes
                )
            )
        has_other_features = raw_assay is not None or any(frame.shape[1] for frame in frames)
        frames.append(self.matrix_builder.build_frame(has_other_features))
        missing_mask = MissingMask.from_frames(frames)
        batch = FeatureBatch(index, frames, missing_mask, [raw_assay] if raw_assay else [], owns_frames=True)
        pipeline, batch = FeaturePipeline(encoding=self.matrix_builder.encoder.encoding).fit(batch, sample_info)
        for transformer in pipeline.assay_transformers:
            text = (f"{self.table.source}: " if self.prefix else "") + transformer.preparation.describe()
            notes.append(DataMessage("prepared", text, [transformer.preparation.name]))
        names = next(frame.columns for frame in batch.frames if frame.shape[1])
        names = names[sample_column_indices(len(names), len(index))]
        screen = SampleScreen(self.table.source if self.prefix else "", self.prefix, names, self.assay_type)
        return FeatureBlock(list(batch.frames), raw_assay, missing_mask, pipeline, screen)

    def get_annotations(self) -> tuple[dict[str, str], pd.DataFrame | None]:
        """Return the feature labels and positions that the file itself contains."""
        labels = self.table.feature_metadata.labels
        positions = self.table.feature_metadata.positions
        label_by_feature = {self.prefix + name: label for name, label in labels.items()}
        label_by_feature |= {new: labels[old] for new, old in self.original_names.items() if old in labels}
        if positions is not None:
            positions = positions[["chromosome", "position"]].set_axis(self.prefix + positions.index)
        return label_by_feature, positions


def _find_non_assay_columns(
    matrix_builder: FeatureMatrixBuilder,
    preparation: Preparation | None,
    assay_type: str | None,
    prefix: str,
    reader: ColumnReader,
    options: DatasetOptions,
) -> tuple[Array, list[str]]:
    """Return the indices of the clinical columns among the numeric ones, and the names of the ambiguous ones."""
    table = matrix_builder.table
    columns = matrix_builder.numeric_columns
    unprefixed_names = [table.names[column].removeprefix(prefix) for column in columns]
    if isinstance(preparation, Spectra):
        return columns[~detect_spectral_columns(unprefixed_names)], []
    takes_counts = preparation.takes_counts if preparation else assay_type != "intensities"
    is_clinical, is_ambiguous = clinical_columns.detect_clinical_columns(
        unprefixed_names, table.numbers, columns, takes_counts
    )
    kept = column_lookup.find_column_indices(
        column_lookup.split_name_lists(options.keep, [unprefixed_names]), unprefixed_names
    )
    is_clinical[kept] = is_ambiguous[kept] = False
    ambiguous_names = []
    for i in np.flatnonzero(is_ambiguous):
        is_clinical[i] = table.names[columns[i]] in reader.numeric
        if not is_clinical[i]:
            ambiguous_names.append(unprefixed_names[i])
    return columns[is_clinical], ambiguous_names


def _infer_table_assay_type(
    table: RawTable, candidates: Array, lazy_indices: Array, options: DatasetOptions
) -> str | None:
    """Return the assay type inferred from a subset of the columns, or None."""
    lazy_columns = table.feature_metadata.lazy_columns
    if lazy_columns is not None:
        sampled_columns = lazy_indices[sample_column_indices(len(lazy_indices), len(table))]
        if not lazy_columns.is_sparse or not len(sampled_columns):
            return None
        return assay_types.infer_assay_type(lazy_columns.read_floats(sampled_columns), len(lazy_indices))
    sampled_columns = candidates[sample_column_indices(len(candidates), len(table))]
    sampled_columns = sampled_columns[[not table.has_words(column) for column in sampled_columns]]
    sample = np.asarray(table.numbers[:: 1 + len(table) // _MAX_INFERENCE_ROWS, sampled_columns], np.float64)
    if np.isinf(sample).any() or (options.missing != "median" and np.isnan(sample).any()):
        return None  # An explicit `missing` policy takes precedence, and infinities raise their own error.
    n_columns = len(sampled_columns) if len(sampled_columns) < len(candidates) / 2 else len(candidates)
    return assay_types.infer_assay_type(sample, n_columns)


def _rename_columns(table: RawTable, candidates: Array, prefix: str, notes: list[DataMessage]) -> RawTable:
    """Return `table` with unique column names, and with `prefix` before those of `candidates`."""
    unique_names = column_lookup.deduplicate_names(table.names)
    if renamed := [unique_names[column] for column in candidates if unique_names[column] != table.names[column]]:
        text = f"Gave {format_count(len(renamed), 'repeated or blank name')} a number: {format_list(renamed)}."
        notes.append(DataMessage("renamed", text, renamed))
    if not table.has_header:
        notes.append(
            DataMessage("no_header", f"{table.source} does not name its variables, so they are x0, x1, and so on.")
        )
    for column in candidates.tolist() if prefix else ():
        unique_names[column] = prefix + unique_names[column]
    categorical = {**table.categorical, **{prefix + name: levels for name, levels in table.categorical.items()}}
    return replace(table, names=unique_names, categorical=categorical)
