"""Arrow tables, in Feather or Parquet files."""

from pathlib import Path

import pandas as pd

from hdselect.io.messages import DataMessage
from hdselect.io.options import ReaderOptions
from hdselect.io.table import RawTable
from hdselect.io.value_labels import normalize_dictionaries


def read_arrow(path: Path, options: ReaderOptions, messages: list[DataMessage]) -> RawTable:
    """Read a Feather or Parquet file."""
    read_frame = pd.read_feather if path.suffix.lower() == ".feather" else pd.read_parquet
    frame = normalize_dictionaries(read_frame(path))
    return RawTable.from_frame(path.name, frame, options.decimal, implicit_index_start=0)
