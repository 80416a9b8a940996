"""AnnData's .h5ad format. A sparse matrix stays sparse."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

from hdselect.io.feature_metadata import FeatureMetadata, LazyColumns
from hdselect.io.feature_symbols import extract_feature_labels
from hdselect.io.formats.common import select_object
from hdselect.io.messages import DataMessage
from hdselect.io.optional_imports import import_optional
from hdselect.io.options import ReaderOptions
from hdselect.io.table import RawTable
from hdselect.io.value_labels import normalize_dictionaries


def read_anndata(path: Path, options: ReaderOptions, messages: list[DataMessage]) -> RawTable:
    """Read the columns of `obs` and the matrix that `options.object` names: X (the default), a layer or `raw`."""
    adata = import_optional("anndata", "anndata", path).read_h5ad(path)
    layers = {name: (layer, adata.var) for name, layer in {"X": adata.X, **adata.layers}.items() if name}
    if adata.raw is not None:
        layers.setdefault("raw", (adata.raw.X, adata.raw.var))
    layer_names = [name for name, (layer, _) in layers.items() if layer is not None]
    matrix, var = layers[select_object(path.name, "layer", layer_names, options.object or "X")]
    feature_names = list(map(str, var.index))
    var_table = RawTable.from_frame(path.name, var.reset_index(drop=True))
    table = RawTable.from_frame(path.name, normalize_dictionaries(adata.obs.rename_axis(None)), options.decimal)
    metadata = FeatureMetadata(labels=extract_feature_labels(var_table, feature_names, range(len(var_table.names))))
    table = replace(table, metadata_names=set(table.names[1:]), feature_metadata=metadata)
    if sparse.issparse(matrix) and np.isfinite(matrix.data).all():
        matrix = sparse.csc_matrix(matrix, dtype=np.float32 if matrix.dtype.itemsize <= 4 else np.float64)
        lazy = LazyColumns(feature_names, lambda columns: matrix[:, columns], np.arange(len(table)), is_sparse=True)
        return replace(table, feature_metadata=replace(metadata, lazy_columns=lazy, has_samples_in_rows=True))
    return table.append_columns(feature_names, matrix.toarray() if sparse.issparse(matrix) else matrix)
