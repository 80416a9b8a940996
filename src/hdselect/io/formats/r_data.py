"""R's .RData and .rds files. rdata parses them; its own conversion would lose repeated names and several types."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hdselect.errors import InputError
from hdselect.io import column_lookup
from hdselect.io.formats.object_lists import (
    LEVELS_KEY,
    RowAligner,
    UnreadableObject,
    concatenate_columns,
    flatten_lists,
    select_table,
)
from hdselect.io.messages import DataMessage
from hdselect.io.optional_imports import import_optional
from hdselect.io.options import ReaderOptions
from hdselect.io.table import RawTable
from hdselect.io.value_labels import apply_value_labels, remove_nonresponse_levels

_MATRIX_CLASSES = {"dgCMatrix", "dgTMatrix", "dgRMatrix", "lgCMatrix", "ngCMatrix", "dgeMatrix"}
# By the ending of a class name: the R expressions for the values and the sample table of an object x.
_ACCESSORS = {
    ("ExpressionSet",): ("exprs(x)", "pData(x)"),
    ("Experiment", "DESeqDataSet", "DESeqTransform"): ("as.matrix(assay(x))", "as.data.frame(colData(x))"),
    ("Seurat",): ("as.matrix(GetAssayData(x))", "x[[]]"),
    ("phyloseq",): ("otu_table(x)", "data.frame(sample_data(x))"),
}
_TIME_UNITS = {"Date": "D", "POSIXct": "s"}


def read_r_data(path: Path, options: ReaderOptions, messages: list[DataMessage], align_rows: RowAligner) -> RawTable:
    """Read one data frame, matrix, vector or list of them."""
    rdata = import_optional("rdata", "r", path)
    try:
        parsed = rdata.parser.parse_file(path)
    except (NotImplementedError, ValueError) as error:  # A type that rdata does not know, or a damaged file.
        raise InputError(
            f"{path.name} cannot be read as a {path.suffix} file: {error}. "
            "If R can load it, save the table x alone with write.csv(x, 'data.csv')."
        ) from None
    vector_converter = rdata.conversion.SimpleConverter({}, default_encoding=parsed.extra.encoding or "utf-8")
    converter = _ObjectConverter(vector_converter.convert)
    nodes = converter.get_pairs(parsed.object) or {path.stem: parsed.object}
    objects = {name: converter.convert(node) for name, node in nodes.items()}
    return select_table(path.name, flatten_lists(objects, align_rows), options)


class _ObjectConverter:
    """Converts rdata's parse tree to the objects of `object_lists`."""

    def __init__(self, convert_node: Callable[[Any], Any]) -> None:
        self._convert_node = convert_node

    def get_pairs(self, node: Any) -> dict[str, Any]:
        """Return the nodes of a pairlist, such as a workspace or a set of attributes, by name."""
        pairs = {}
        while node is not None and node.info.type.name == "LIST":
            pairs[str(node.tag and self._convert_node(node.tag))] = node.value[0]
            node = node.value[1]
        return pairs

    def _get_values(self, node: Any) -> Any:
        """Return the flat array of an atomic vector, masked where integers are NA; None for NULL."""
        return node and self._convert_node(replace(node, attributes=None))

    def convert(self, node: Any) -> Any:
        """Convert `node`; return None if it holds no data, as a function does."""
        type_name = node.info.type.name
        if type_name not in ("S4", "VEC", "LGL", "INT", "REAL", "STR"):
            return None
        attributes = self.get_pairs(node.attributes)
        classes = list(self._get_values(attributes["class"])) if "class" in attributes else []
        if type_name == "S4":
            return self._convert_s4_matrix(attributes) if classes[0] in _MATRIX_CLASSES else _describe_class(classes[0])
        names = self._get_values(attributes.get("names"))
        if "data.frame" in classes:
            return self._convert_data_frame(node, names, self._get_values(attributes["row.names"]))
        if type_name == "VEC":
            member_names = [] if names is None else column_lookup.deduplicate_names(names.tolist())
            return dict(zip(member_names, map(self.convert, node.value), strict=False))
        values = self._get_values(node)
        if "integer64" in classes:  # bit64 stores the bits of each integer in a double, and NA as the least one.
            values = np.ma.masked_equal(np.asarray(values).view(np.int64), np.iinfo(np.int64).min)
        shape = self._get_values(attributes["dim"]) if "dim" in attributes else [len(values)]
        if len(shape) > 2:
            return UnreadableObject(f"an array of {len(shape)} dimensions", "write.csv, after making it a matrix.")
        dimnames = self._get_dimnames(attributes.get("dimnames")) or [names, None]
        if len(shape) == 2 and "factor" not in classes:
            return pd.DataFrame(values.reshape(shape, order="F"), *dimnames)
        column = self._convert_vector(values, classes, attributes)
        return column if dimnames[0] is None else column.set_axis(dimnames[0])

    def _get_dimnames(self, node: Any) -> list[Any]:
        return list(map(self._get_values, node.value)) if node else []

    def _convert_data_frame(self, node: Any, names: Any, row_names: Any) -> pd.DataFrame:
        has_row_names = not np.ma.is_masked(row_names)  # R stores the row names 1 to n as NA and -n.
        n_rows = len(row_names) if has_row_names else abs(int(row_names[1]))
        columns = [self.convert(column) for column in node.value]
        # A column of lists has no single value per row. As constant text, it is reported and left out.
        columns = [
            column if isinstance(column, pd.Series | pd.DataFrame) else pd.Series(["list"] * n_rows)
            for column in columns
        ]
        index = pd.Index(np.asarray(row_names)) if has_row_names else pd.RangeIndex(n_rows)
        return concatenate_columns(zip(() if names is None else names, columns, strict=True), index)

    def _convert_vector(self, values: Any, classes: list[str], attributes: dict[str, Any]) -> pd.Series:
        """Return the atomic `values` as the type that `classes` declare."""
        if "factor" in classes:
            levels = pd.Series(self._get_values(attributes["levels"]))
            labels = levels.reindex(np.ma.filled(values, 0) - 1).to_numpy()
            column = pd.Series(pd.Categorical(labels, levels.dropna().unique(), ordered="ordered" in classes))
            return remove_nonresponse_levels(column)
        if "integer64" in classes:
            return pd.Series(pd.arrays.IntegerArray(values.data, np.ma.getmaskarray(values)))
        column = pd.Series(values)
        for time_class in _TIME_UNITS.keys() & classes:
            return pd.to_datetime(column, unit=_TIME_UNITS[time_class])
        # The haven package keeps the missing codes and value labels of SPSS, Stata and SAS in attributes.
        if "na_values" in attributes:
            column = column.mask(column.isin(self.convert(attributes["na_values"])))
        if "na_range" in attributes:
            column = column.mask(column.between(*self.convert(attributes["na_range"])))
        codes = self.convert(attributes["labels"]) if "labels" in attributes else None
        if isinstance(codes, pd.Series) and not isinstance(codes.index, pd.RangeIndex):
            column, column_levels = apply_value_labels(column, dict(zip(codes, codes.index, strict=True)))
            column.attrs[LEVELS_KEY] = column_levels
        return column

    def _convert_s4_matrix(self, attributes: dict[str, Any]) -> pd.DataFrame:
        """Convert an object of the Matrix package to a dense matrix."""
        slots = {name: self._get_values(attributes[name]) for name in attributes.keys() & {"Dim", "x", "i", "j", "p"}}
        shape = tuple(slots["Dim"])
        values = np.ma.filled(slots["x"].astype(np.float64), np.nan) if "x" in slots else np.ones(len(slots["i"]))
        if "p" in slots:
            sparse_class, indices = (sparse.csc_array, slots["i"]) if "i" in slots else (sparse.csr_array, slots["j"])
            dense = sparse_class((values, indices, slots["p"]), shape=shape).toarray()
        elif "i" in slots:
            dense = sparse.coo_array((values, (slots["i"], slots["j"])), shape=shape).toarray()
        else:
            dense = values.reshape(shape, order="F")
        return pd.DataFrame(dense, *self._get_dimnames(attributes["Dimnames"]))


def _describe_class(class_name: str) -> UnreadableObject:
    """Return the description of an S4 object of `class_name`, with the R commands that export it."""
    command = "write.csv(as.matrix(x), 'data.csv')"
    for endings, (values, samples) in _ACCESSORS.items():
        if class_name.endswith(endings):
            command = f"write.csv({values}, 'data.csv') and write.csv({samples}, 'samples.csv')"
    return UnreadableObject(f"an object of class {class_name}", f"{command} in R, where x is the object.")
