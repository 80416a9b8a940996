"""The read counts of featureCounts."""

import re

import numpy as np

from hdselect.io.feature_metadata import FeatureMetadata
from hdselect.io.feature_symbols import extract_feature_labels
from hdselect.io.formats.common import SAMPLE_ID, append_transposed, build_sample_table
from hdselect.io.messages import DataMessage, format_count
from hdselect.io.table import RawTable

_FEATURE_COUNTS_HEADER = ["geneid", "chr", "start", "end", "strand", "length"]
_ALIGNMENT_SUFFIX = re.compile(
    r"(?i)([._-]?Aligned)?([._-](sortedByCoord|out|sorted|sort|dedup|markdup|rmdup|aligned))*\.(bam|sam|cram)$"
)


def reshape_feature_counts(table: RawTable, messages: list[DataMessage]) -> RawTable:
    """Return featureCounts' output with its samples in rows, and any other `table` unchanged.

    Samples are named after their alignment files. The file's name and path stay as further join keys.
    """
    lowered_names = {table.names[column].lower(): column for column in table.unnumbered_columns}
    if not all(name in lowered_names for name in _FEATURE_COUNTS_HEADER):
        return table
    fixed_columns = {lowered_names[name] for name in _FEATURE_COUNTS_HEADER}
    other_columns = [column for column in range(len(table.names)) if column not in fixed_columns]
    attribute_columns = [column for column in other_columns if np.isnan(table.numbers[:, column]).mean() > 0.5]
    sample_columns = [column for column in other_columns if column not in attribute_columns]
    paths = [table.names[column] for column in sample_columns]
    genes = table.get_text(lowered_names["geneid"])
    ids = _derive_sample_ids(paths)
    keys = [(SAMPLE_ID, ids)]
    for name, values in ("file_name", [_split_path(path)[-1] for path in paths]), ("file", paths):
        if len(set(values)) == len(values) and values != keys[-1][1]:
            keys.append((name, values))
    metadata = FeatureMetadata(labels=extract_feature_labels(table, genes, attribute_columns), assay_type="counts")
    text = f"{table.source} is featureCounts' table, of {format_count(len(paths), 'sample')}"
    if ids[:1] != paths[:1]:
        text += f"; {paths[0]} is called {ids[0]}"
    messages.append(DataMessage("instrument", f"{text}."))
    return append_transposed(build_sample_table(table.source, keys, metadata), table, genes, sample_columns)


def _split_path(path: str) -> list[str]:
    """Return the components of a POSIX or Windows `path`."""
    return re.split(r"[/\\]", path)


def _derive_sample_ids(paths: list[str]) -> list[str]:
    """Return the deepest component that is unique among `paths`: the file's stem, or else a directory."""
    split_paths = [_split_path(_ALIGNMENT_SUFFIX.sub("", path)) for path in paths]
    for depth in range(1, min(map(len, split_paths), default=0) + 1):
        ids = [components[-depth] for components in split_paths]
        if all(ids) and len(set(ids)) == len(ids):
            return ids
    return paths
