"""Read the tables of new samples with the settings of training."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from hdselect.data.assay_completion import complete_assays, select_completable
from hdselect.data.column_origins import ColumnResolver, get_table_origins
from hdselect.data.inference.markers import collect_markers, parse_marker_names
from hdselect.data.join.merge import read_and_join
from hdselect.data.options import DatasetOptions
from hdselect.data.pipeline import FeaturePipeline
from hdselect.data.raw_assay import FittedAssayTransformer
from hdselect.data.substitutes import suggest_substitutes
from hdselect.errors import InputError, format_option
from hdselect.io.column_lookup import ColumnRef
from hdselect.io.feature_metadata import FeatureMetadata
from hdselect.io.lazy_columns import load_requested_columns
from hdselect.io.messages import DataMessage, format_count, format_list
from hdselect.io.options import ReaderOptions
from hdselect.io.table import RawTable


@dataclass(frozen=True)
class NewSampleReader:
    """Finds a model's input `columns` in the new tables that `source` names."""

    source: DatasetOptions
    pipeline: FeaturePipeline
    columns: list[str]

    @cached_property
    def prefixes(self) -> list[str]:
        """The training prefix of each new table, matched by name or else by order. Unused tables may be absent."""
        table_count = len(self.source.feature_sources)
        training_prefixes = self.pipeline.prefixes
        if not training_prefixes:
            return [""] * table_count
        used = [prefix for prefix in training_prefixes if any(name.startswith(prefix) for name in self.columns)]
        if set(used) <= set(self.source.prefixes) <= set(training_prefixes):
            return self.source.prefixes
        for prefixes in (training_prefixes, used or training_prefixes[:table_count]):
            if len(prefixes) == table_count:
                return prefixes
        raise InputError(
            f"This model needs {format_count(len(used), 'table')} of predictors, like "
            f"{format_list([prefix.removesuffix(':') for prefix in used])}, in that order; got {table_count}."
        )

    @cached_property
    def _completable_transformers(self) -> list[FittedAssayTransformer]:
        return select_completable(self.pipeline.assay_transformers, self.columns)

    @cached_property
    def _completed_inputs(self) -> list[str]:
        """The taxa and wavelengths, which a new table need not list."""
        return [name for transformer in self._completable_transformers for name in transformer.input_names]

    @cached_property
    def _required_names(self) -> list[str]:
        """Names in the files of the columns that must be present. A preparation tolerates a few absent inputs."""
        pipeline = self.pipeline
        assay_inputs = {name for transformer in pipeline.assay_transformers for name in transformer.input_names}
        optional = assay_inputs.difference(pipeline.list_model_features())
        optional.update(pipeline.markers, self._completed_inputs)
        return list(dict.fromkeys(self._get_file_name(name) for name in self.columns if name not in optional))

    def _get_file_name(self, name: str) -> str:
        """Return `name` without the number, suffix or table prefix that training added."""
        name = self.pipeline.column_origins.get_file_name(self.pipeline.original_names.get(name, name))
        return name.removeprefix(next(filter(name.startswith, self.pipeline.prefixes), ""))

    def read_tables(
        self, notes: list[DataMessage], role_names: Sequence[str] = (), optional_names: Sequence[str] = ()
    ) -> list[RawTable]:
        """Read and join the tables, which must have `role_names` too. The missing-value codes of training always apply.

        Training's layout options may not suit the new files, so they are a fallback. They are tried first if the
        training table had no header or a declared value column, because no name could then reveal a misreading.
        """
        source = self.source
        pipeline = self.pipeline
        files = replace(source.files, na=[*pipeline.reader_options.na, *source.files.na])
        explicit = {name: value for name, value in asdict(files).items() if value != getattr(ReaderOptions(), name)}
        preferred = replace(source, files=files)
        fallback = replace(
            source, files=replace(pipeline.reader_options, **explicit), id_length=source.id_length or pipeline.id_length
        )
        if pipeline.headerless_column_count or pipeline.reader_options.value_column:
            preferred, fallback = fallback, preferred
        try:
            return self._join_tables(preferred, notes, role_names, optional_names)
        except InputError as error:
            if (preferred.files, preferred.id_length) == (fallback.files, fallback.id_length):
                raise
            try:
                return self._join_tables(fallback, notes, role_names, optional_names)
            except InputError:
                raise error from None

    def _join_tables(
        self, source: DatasetOptions, notes: list[DataMessage], role_names: Sequence[str], optional_names: Sequence[str]
    ) -> list[RawTable]:
        """Read and join the tables of `source`, extending `notes` only on success."""
        pipeline = self.pipeline
        new_notes: list[DataMessage] = []
        feature_names = [*pipeline.orientation_feature_names, *pipeline.markers, *pipeline.medians]
        completed_names = map(self._get_file_name, self._completed_inputs)
        with suggest_substitutes(pipeline.substitutes, pipeline.prefixes):
            tables = read_and_join(
                source,
                [*self._required_names, *role_names],
                new_notes,
                list(map(self._get_file_name, feature_names)),
                optional_names=[*optional_names, *completed_names],
                skip_unneeded_tables=True,
            ).tables
        data = tables[-1]
        if not data.has_header and pipeline.headerless_column_count not in (0, len(data.names)):
            raise InputError(
                f"{data.source} does not name its columns, so it needs the {pipeline.headerless_column_count:,} of "
                f"training in the same order; it has {len(data.names):,}."
            )
        origins = get_table_origins(len(tables), self.prefixes)
        for index, prefix in enumerate(origins):
            if prefix is not None and origins.count(prefix) == 1:
                tables[index] = complete_assays(tables[index], self._completable_transformers, prefix, new_notes)
        notes += new_notes
        return tables

    def select_columns(
        self, tables: list[RawTable], optional_columns: Sequence[str] = (), outcomes: Collection[ColumnRef] = ()
    ) -> RawTable:
        """Return one table with `columns`, and any of `optional_columns` that `tables` have, named as in training.

        Raise `InputError` if one of `columns` is among `outcomes`.
        """
        pipeline = self.pipeline
        prefixes = [origin or "" for origin in get_table_origins(len(tables), self.prefixes)]
        markers = parse_marker_names([])
        if pipeline.markers:  # A marker's column is read whichever allele it counts.
            markers = pd.concat(map(collect_markers, tables, prefixes, strict=False))
            marker_ids = {marker.marker_id for marker in pipeline.markers.values()}
            markers = markers[markers["marker"].isin(marker_ids) & ~markers.index.duplicated()]
        names = [pipeline.original_names.get(name, name) for name in (*self.columns, *optional_columns, *markers.index)]
        tables = [load_requested_columns(table, list(map(self._get_file_name, names))) for table in tables]
        resolver = ColumnResolver(pipeline.column_origins, tables, self.prefixes)
        model_names = set(names[: len(self.columns)])
        required = set(self._required_names)
        selected = []
        for name in dict.fromkeys(names):
            matches = resolver.find_feature(name, name in model_names and self._get_file_name(name) in required)
            for index, column in matches:
                table = tables[index]
                if (index, column) not in outcomes:
                    selected.append(
                        (name if len(matches) == 1 else prefixes[index] + table.names[column], table, column)
                    )
                elif name in model_names:
                    raise InputError(
                        f"{table.names[column]!r} in {table.source} cannot be both the outcome and the model's "
                        f"variable {name!r}. Give the outcome in a sample table, or under another name with "
                        f"{format_option('outcome')}."
                    )
        if (len(tables) == 1 and not prefixes[0]) or not selected:
            return tables[-1]
        return replace(
            tables[-1],
            source=" or ".join(table.source for table in tables),
            names=[name for name, _, _ in selected],
            numbers=np.array([table.numbers[:, column] for _, table, column in selected]).T,
            text={
                index: table.text[column] for index, (_, table, column) in enumerate(selected) if column in table.text
            },
            feature_metadata=FeatureMetadata(positions=markers),
        )
