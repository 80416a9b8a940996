"""Detect date columns, including those stored as spreadsheet serial numbers."""

import re

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.data.inference.identifiers import is_integer_valued
from hdselect.io.table import RawTable

_MONTH_PATTERN = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE_PATTERN = re.compile(
    rf"(\d{{4}}([/.-])\d\d?\2\d\d?|\d\d?([/.-])\d\d?\3\d{{2,4}}|"
    rf"\d\d?[ .-]*{_MONTH_PATTERN}[ ,-]*\d{{2,4}}|{_MONTH_PATTERN} \d\d?,? \d{{4}})"
    r"([ T]\d\d?:\d\d.*)?",
    re.IGNORECASE,
)
_DATE_NAME_PATTERN = re.compile(r"(.*(?<![\s_.-]to)[\s_.-])?(date|dob)|date[\s_.-].*|(?-i:.*[a-z]Date)", re.IGNORECASE)
_MIN_SERIAL_DATE = 10_000
"""Smallest value, a day in 1927, of a numeric column that is a date by its name. Heuristic: excludes durations."""
_SERIAL_DATE_RANGE = 32_874, 49_310
"""Serial numbers of the years 1990 to 2034, within which dates are inferred from values alone."""
_COMPACT_DATE_RANGE = 19_000_000, 21_000_000
"""The years 1900 to 2099, written as YYYYMMDD."""
_SCREENED_ROW_COUNT = 5
"""Leading rows that select the columns to test in full. Heuristic: keeps wide tables fast."""
_MIN_UNIQUE_DATES = 5
"""Distinct values needed to infer dates from numbers. Heuristic."""
_WEEKDAY_ALPHA = 1e-4
"""Bounds the probability that some numeric column holds only weekdays by chance. Heuristic."""


def find_date_columns(table: RawTable, candidates: Array) -> list[int]:
    """Return the `candidates` that hold dates: as text, as YYYYMMDD, or as serial numbers without weekends."""
    text_or_unnumbered = np.intersect1d(candidates, [*table.text, *table.unnumbered_columns]).astype(np.intp).tolist()
    date_indices = [column for column in text_or_unnumbered if _has_date_text_or_name(table, column)]
    remaining = np.setdiff1d(candidates, date_indices)
    maxima = np.fmax.reduce(table.numbers[:_SCREENED_ROW_COUNT, remaining], axis=0)
    is_in_range = [(low <= maxima) & (maxima <= high) for low, high in (_SERIAL_DATE_RANGE, _COMPACT_DATE_RANGE)]
    suspects = remaining[is_integer_valued(maxima) & np.any(is_in_range, axis=0)].tolist()
    date_indices += [column for column in suspects if _has_date_numbers(table.numbers[:, column], len(suspects))]
    return sorted(date_indices)


def _has_date_numbers(values: Array, tested_count: int) -> bool:
    """Return whether `values` are valid as YYYYMMDD, or avoid weekends as none of `tested_count` columns would."""
    days = np.unique(values[~np.isnan(values)])
    if len(days) < _MIN_UNIQUE_DATES or not is_integer_valued(days).all():
        return False
    if _SERIAL_DATE_RANGE[0] <= days[0] and days[-1] <= _SERIAL_DATE_RANGE[1]:
        # Days 0 and 1 of each week are Saturday and Sunday.
        return bool((days % 7 > 1).all()) and tested_count * (5 / 7) ** len(days) < _WEEKDAY_ALPHA
    return bool(pd.to_datetime([f"{day:.0f}" for day in days], format="%Y%m%d", errors="coerce").notna().all())


def _has_date_text_or_name(table: RawTable, column: int) -> bool:
    """Return whether all text cells of a column are dates or, if it has none, whether its name denotes a date."""
    if table.has_words(column):
        return all(map(_DATE_PATTERN.fullmatch, set(table.text[column][table.get_non_numeric_mask(column)])))
    return (
        bool(_DATE_NAME_PATTERN.fullmatch(table.names[column]))
        and not (table.numbers[:, column] < _MIN_SERIAL_DATE).any()
    )
