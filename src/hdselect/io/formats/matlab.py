"""MATLAB's .mat files up to version 7. The variables of a file, like the fields of a struct, form a list."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hdselect.errors import InputError
from hdselect.io.formats.object_lists import RowAligner, UnreadableObject, flatten_lists, merge_members, select_table
from hdselect.io.messages import DataMessage
from hdselect.io.options import ReaderOptions
from hdselect.io.table import RawTable

_HDF5_MAJOR_VERSION = 2
_NESTED_ARRAYS = UnreadableObject("an array of arrays", "writematrix, after stacking them with one sample per row.")


def read_matlab(path: Path, options: ReaderOptions, messages: list[DataMessage], align_rows: RowAligner) -> RawTable:
    """Read the variable that `options.object` names or, by default, all variables if they have the same rows."""
    from scipy.io import matlab  # Slow to import, and only this format needs it.

    if matlab.matfile_version(str(path))[0] == _HDF5_MAJOR_VERSION:
        raise InputError(
            f"{path.name} is in MATLAB's format 7.3, which cannot be read. "
            "Load it in MATLAB, and save it again with save('data.mat', '-v7')."
        )
    variables = matlab.loadmat(path, simplify_cells=True)
    objects = {name: _convert_variable(value) for name, value in variables.items() if not name.startswith("__")}
    objects = flatten_lists(objects, align_rows)
    if len(objects) > 1 and not options.object and (frame := merge_members(objects, align_rows)) is not None:
        objects = {path.stem: frame}
    return select_table(path.name, objects, options)


def _convert_variable(value: Any) -> Any:
    """Convert a variable of `loadmat` to an object of `object_lists`; None for a scalar."""
    if isinstance(value, dict):
        return {name: _convert_variable(field) for name, field in value.items()}
    if isinstance(value, list):  # A struct array, with one element per sample.
        has_scalar_fields = all(isinstance(item, dict) and max(map(np.size, item.values())) <= 1 for item in value)
        return pd.DataFrame(value).map(_unwrap_cell) if has_scalar_fields else _NESTED_ARRAYS
    array = value.toarray().squeeze() if sparse.issparse(value) else np.asarray(value)
    if array.dtype.names:
        return UnreadableObject("a table or another object", "writetable(data, 'data.csv').")
    if array.ndim > 2:
        return UnreadableObject(
            f"an array of {array.ndim} dimensions", "writematrix(data(:, :), 'data.csv'), with the samples in rows."
        )
    if array.ndim == 0:
        return None
    if array.dtype == object and any(np.size(cell) > 1 for cell in array.flat):
        return _NESTED_ARRAYS
    converted = pd.Series(array) if array.ndim == 1 else pd.DataFrame(array)
    return converted.map(_unwrap_cell) if array.dtype == object else converted


def _unwrap_cell(cell: Any) -> Any:
    """Return the content of a cell; None for the empty array, which is MATLAB's missing cell."""
    return cell if np.size(cell) else None
