"""The GCT matrix of GenePattern and the Connectivity Map, and GSEA's .cls file of classes."""

import re
from pathlib import Path

import pandas as pd

from hdselect.errors import InputError
from hdselect.io.feature_metadata import FeatureMetadata
from hdselect.io.feature_symbols import extract_feature_labels
from hdselect.io.formats.common import (
    SAMPLE_ID,
    append_transposed,
    build_sample_table,
    parse_matrix,
    read_lines,
    split_line,
)
from hdselect.io.messages import DataMessage, format_count, format_list
from hdselect.io.missing_values import mask_code
from hdselect.io.options import ReaderOptions
from hdselect.io.table import RawTable
from hdselect.io.text import open_text

_MISSING_CODE = "-666"


def read_gct(path: Path, options: ReaderOptions, messages: list[DataMessage]) -> RawTable:
    """Read a GCT file. Version 1.2 has one feature metadata column; 1.3 has any number, and sample metadata rows."""
    lines, separator = read_lines(path, options, r'(?!"?#1|[\d\s",;]*$)')
    sizes = re.findall(r'[^\s",;]+', "".join(lines[1:2]))
    lines = lines[2:]
    if len(sizes) not in (2, 4) or not all(map(str.isdigit, sizes)) or not lines:
        raise InputError(f"The second line of {path.name} must give its numbers of rows and columns.")
    n_features, n_samples, n_metadata_columns, n_metadata_rows = [*map(int, sizes), 1, 0][:4]
    header, *metadata_rows = (split_line(line, separator) for line in lines[: 1 + n_metadata_rows])
    data_lines = lines[1 + n_metadata_rows :]
    first_sample = 1 + n_metadata_columns
    ids = header[first_sample:]
    if (len(data_lines), len(ids)) != (n_features, n_samples):
        raise InputError(
            f"{path.name} declares {format_count(n_features, 'row')} and {format_count(n_samples, 'sample')}, but has "
            f"{len(data_lines):,} and {len(ids):,}. It may be truncated; if not, correct its second line."
        )
    body = parse_matrix(path.name, [lines[0], *data_lines], separator, options)
    body = mask_code(body, _MISSING_CODE, range(1, len(body.names)))
    feature_names = body.get_text(0)
    labels = extract_feature_labels(body, feature_names, range(1, first_sample))
    columns = [(SAMPLE_ID, ids), *((row[0], row[first_sample:]) for row in metadata_rows)]
    table = build_sample_table(path.name, columns, FeatureMetadata(labels=labels))
    table = mask_code(table, _MISSING_CODE, range(1, len(table.names)))
    return append_transposed(table, body, feature_names, range(first_sample, first_sample + n_samples))


def read_cls(path: Path, options: ReaderOptions, messages: list[DataMessage]) -> RawTable:
    """Read a .cls file as the column `class`, or one column per numeric profile, in the GCT file's sample order."""
    with open_text(path, options) as stream:
        content = stream.read().strip()
    if content.lower().startswith("#numeric"):
        profiles = [section.strip().partition("\n") for section in content.split("#")[2:]]
        columns = {name.strip(): values.split() for name, _, values in profiles}
        if len({len(values) for values in columns.values()}) != 1:
            raise InputError(f"The profiles of {path.name} must be equally long.")
        return RawTable.from_frame(path.name, pd.DataFrame(columns))
    lines = [line.lstrip("#").split() for line in content.splitlines() if line.strip()]
    if len(lines) < 3 or len(lines[0]) < 2 or not all(map(str.isdigit, lines[0][:2])):
        raise InputError(f"{path.name} must have three lines: its sizes, its classes, and each sample's class.")
    n_samples, n_classes = map(int, lines[0][:2])
    classes = lines[1]
    labels = [label for line in lines[2:] for label in line]
    if (len(labels), len(classes)) != (n_samples, n_classes):
        raise InputError(
            f"{path.name} declares {format_count(n_samples, 'sample')} and {n_classes} classes, but has "
            f"{len(labels):,} and {len(classes)}. The name of a class cannot contain a space."
        )
    observed = list(dict.fromkeys(labels))
    if set(observed) <= set(classes):
        class_by_label = {label: label for label in observed}
    elif set(observed) <= set(map(str, range(len(classes)))):
        class_by_label = {label: classes[int(label)] for label in observed}
        if observed != sorted(observed):
            text = (
                f"In {path.name}, 0 was taken as {classes[0]}, although the first sample is {observed[0]}. Check that."
            )
            messages.append(DataMessage("class_codes", text, classes, warning=True))
    elif len(observed) == len(classes):
        class_by_label = dict(zip(observed, classes, strict=True))
    else:
        raise InputError(
            f"{path.name} names the classes {format_list(classes)}, but its labels are {format_list(observed)}."
        )
    return RawTable.from_frame(path.name, pd.DataFrame({"class": [class_by_label[label] for label in labels]}))
