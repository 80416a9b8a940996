"""Read symbols and genomic positions of the features from annotation tables."""

import re
from collections.abc import Sequence

import pandas as pd

from hdselect.data.feature_table import FeatureTable
from hdselect.data.options import DatasetOptions
from hdselect.data.sources import read_table
from hdselect.errors import InputError, format_parameter_name
from hdselect.io import cells
from hdselect.io.feature_symbols import build_label_map, find_column_by_pattern, find_symbol_column, shorten_label
from hdselect.io.messages import DataMessage, format_count, format_list
from hdselect.io.options import ReaderOptions
from hdselect.io.table import RawTable

_CHROMOSOME_PATTERN = r"#?chr(om(osome)?)?(.?name)?"
_POSITION_PATTERN = r"pos(ition)?|bp|mapinfo"


def normalize_feature_name(name: str) -> str:
    """Return `name` in lower case, without an Ensembl version or the X that R puts before a digit."""
    return re.sub(r"^x(?=\d)|(?<=\d{9})\.\d+$", "", name.lower())


def read_annotation(
    table: RawTable, original_names: dict[str, str], notes: list[DataMessage]
) -> tuple[dict[str, str], pd.DataFrame | None]:
    """Return the labels and positions in `table`. `original_names` maps each feature to its name in its file."""
    feature_keys = pd.Series([normalize_feature_name(name) for name in original_names.values()], list(original_names))
    columns = range(len(table.names))
    known_keys = set(feature_keys)
    keys = {
        column: cells.map_unique(normalize_feature_name, table.get_text(column))
        for column in columns
        if column == 0 or column in table.text
    }
    key_column = max(keys, key=lambda column: len(known_keys.intersection(keys[column])))
    value_columns = [column for column in columns if column != key_column]
    rows = pd.DataFrame({column: table.get_text(column) for column in value_columns}, keys[key_column])
    header_key = normalize_feature_name(table.names[key_column])
    if len(value_columns) == 1 and header_key in known_keys:  # Two text columns without a header.
        rows.loc[header_key] = table.names[value_columns[0]]
    feature_keys = feature_keys[feature_keys.isin(rows.index)]
    if not feature_keys.size:
        raise InputError(
            f"{table.source} names none of the variables, which are {format_list(list(original_names.values()), 3)}."
        )
    symbol_index = value_columns[0] if len(value_columns) == 1 else find_symbol_column(table, value_columns)
    position_columns = [
        find_column_by_pattern(table, value_columns, pattern) for pattern in (_CHROMOSOME_PATTERN, _POSITION_PATTERN)
    ]
    if symbol_index is None and None in position_columns:
        raise InputError(
            f"{format_parameter_name('annotation')} needs a column headed symbol, or a chromosome and a position; "
            f"{table.source} has {format_list(table.names, 8)}."
        )
    rows = rows[rows.index.isin(feature_keys)]
    labels = {}
    positions = None
    if symbol_index is not None:
        labels_by_key: dict[str, dict[str, None]] = {}
        for name, label in zip(rows.index, rows[symbol_index], strict=True):
            short_label = shorten_label(label)
            labels_by_key.setdefault(name, {}).update({short_label: None} if short_label else {})
        labels = build_label_map(feature_keys.index, (";".join(labels_by_key[name]) for name in feature_keys))
    if None not in position_columns:
        first_rows = rows.loc[~rows.index.duplicated(), position_columns].loc[feature_keys]
        positions = first_rows.set_axis(feature_keys.index).set_axis(["chromosome", "position"], axis=1)
    contents = [] if symbol_index is None else [f"labels ({table.names[symbol_index]})"]
    if positions is not None:
        contents.append("positions")
    text = (
        f"{table.source} gives {' and '.join(contents)} for {len(feature_keys):,} of "
        f"{format_count(len(original_names), 'variable')}."
    )
    notes.append(DataMessage("annotation", text))
    return labels, positions


def collect_annotations(
    feature_tables: Sequence[FeatureTable], variables: list[str], options: DatasetOptions, notes: list[DataMessage]
) -> tuple[dict[str, str], pd.DataFrame | None]:
    """Return the labels and positions from the feature tables, overridden by those of `options.annotation`."""
    annotations = [table.get_annotations() for table in feature_tables]
    if options.annotation:
        prefixes = tuple(options.prefixes)
        repeated = {new: old for table in feature_tables for new, old in table.get_deduplicated_names().items()}
        original_names = {name: repeated.get(name, name) for name in variables}
        original_names = {
            name: old.removeprefix(next(filter(old.startswith, prefixes), "")) for name, old in original_names.items()
        }
        reader_options = ReaderOptions(encoding=options.files.encoding)
        annotations += [
            read_annotation(read_table(source, reader_options, []), original_names, notes)
            for source in options.annotation
        ]
    position_frames = [positions for _, positions in annotations if positions is not None]
    positions = pd.concat(position_frames) if position_frames else None
    labels = {name: label for file_labels, _ in annotations for name, label in file_labels.items()}
    return labels, None if positions is None else positions[~positions.index.duplicated(keep="last")]
