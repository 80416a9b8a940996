"""Write tables as CSV that a spreadsheet opens safely."""

from typing import Any

import pandas as pd

from hdselect.io import cells

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def _escape_formula(value: Any) -> Any:
    """Prefix an apostrophe to text such as =1+1, so that a spreadsheet does not evaluate it."""
    is_formula = isinstance(value, str) and value.startswith(_FORMULA_PREFIXES) and not cells.is_numeric_text(value)
    return f"'{value}" if is_formula else value


def encode_csv(frame: pd.DataFrame) -> bytes:
    """Return `frame` and its index as UTF-8 CSV. Non-ASCII text gets the byte order mark that Excel needs."""
    frame = frame.reset_index(allow_duplicates=True)
    for column, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "fiub":
            frame.isetitem(column, frame.iloc[:, column].map(_escape_formula))
    text: str = frame.rename(columns=_escape_formula).to_csv(index=False, lineterminator="\n")
    return text.encode("ascii" if text.isascii() else "utf-8-sig")
