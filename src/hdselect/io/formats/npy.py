"""NumPy's .npy format."""

from pathlib import Path

import numpy as np

from hdselect.core.inputs import generate_feature_names
from hdselect.errors import InputError
from hdselect.io.messages import DataMessage
from hdselect.io.options import ReaderOptions
from hdselect.io.table import RawTable


def read_npy(path: Path, options: ReaderOptions, messages: list[DataMessage]) -> RawTable:
    """Read a NumPy array. A float32 or float64 array stays memory-mapped."""
    array = np.load(path, mmap_mode="r")
    if array.ndim not in (1, 2) or array.dtype.kind not in "fiub":
        raise InputError(f"{path.name} must hold a matrix of numbers; got dtype {array.dtype}, shape {array.shape}.")
    if array.dtype not in (np.float32, np.float64):
        array = array.astype(np.float32 if array.itemsize <= 2 else np.float64)
    array = array[:, None] if array.ndim == 1 else array
    return RawTable(path.name, generate_feature_names(array.shape[1]), array, {}, has_header=False)
