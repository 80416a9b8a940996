"""mothur's .shared file. It has one table per label, which is the distance at which the sequences were clustered."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from hdselect.errors import InputError
from hdselect.io.feature_metadata import FeatureMetadata
from hdselect.io.formats.common import parse_matrix, read_lines, select_object, split_line
from hdselect.io.messages import DataMessage
from hdselect.io.options import ReaderOptions
from hdselect.io.table import RawTable

HEADER_PATTERN = r'(?im)^[" ]*label[\t,;" ]+group[\t,;" ]+num(otus|asvs|phylos)[\t,;"]'


def read_shared(path: Path, options: ReaderOptions, messages: list[DataMessage]) -> RawTable:
    """Read the counts at the label `options.object`. Labels can differ in their header and their number of OTUs."""
    lines, separator = read_lines(path, options, HEADER_PATTERN)
    header: list[str] = []
    header_by_label = {}
    rows_by_label = defaultdict(list)
    for line in lines:
        fields = split_line(line, separator)
        if re.match(HEADER_PATTERN, line):
            header = fields
        elif header and len(fields) > 3:
            header_by_label[fields[0]] = header
            rows_by_label[fields[0]].append(fields)
    label = select_object(path.name, "label", list(rows_by_label), options.object)
    rows = rows_by_label[label]
    header = header_by_label[label][: len(rows[0])]
    for _, group, declared_count, *counts in rows:
        if not declared_count.isdecimal() or not int(declared_count) <= len(counts) == len(header) - 3:
            raise InputError(
                f"In {path.name}, {group} declares {declared_count} OTUs, but has {len(counts)} counts under "
                f"{len(header) - 3} names. The file may be truncated; if not, correct its column {header[2]}."
            )
    messages.append(DataMessage("instrument", f"{path.name} is mothur's table, at the label {label}."))
    # Group becomes the first column, which is always parsed as text: 1.1 and 1.10 are different samples.
    body = ["\t".join([fields[1], *fields[3:]]) + "\n" for fields in (header, *rows)]
    table = parse_matrix(path.name, body, "\t", options)
    return replace(table, feature_metadata=FeatureMetadata(has_samples_in_rows=True, assay_type="microbiome"))
