"""Numbers, table cells and settings as text, for the console and the page."""

import math
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hdselect.io.messages import format_count
from hdselect.report.content import Column

# Smaller differences between scores are rounding error.
_MIN_RESOLUTION = 1e-9

DEFAULT_COLUMNS = {
    "selected": Column("Selected", "Whether the variable passed the method's rule."),
    "coefficient": Column("Coefficient", "Its effect in the final model, per unit of the variable."),
}


def format_cell(value: Any, min_value: float | None = None) -> str:
    """Return a float to three significant digits, a boolean as "yes" or "no", and a missing value as "".

    A float at `min_value` is shown as an upper bound.
    """
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if not isinstance(value, float | np.floating):
        return "" if value is None or value is pd.NA or value is pd.NaT else str(value)
    number = float(value)
    if math.isnan(number):
        return ""
    if min_value is not None and number <= min_value * (1 + 1e-9):
        return f"≤{min_value:.3g}"
    if number == 0 or 99.95 <= abs(number) < 1e6:
        return f"{number:z.0f}"
    return f"{number:#.3g}"


def format_probability(value: float) -> str:
    """Return `value` to two decimals, but never as 0 or 1, since no estimate is certain."""
    if math.isnan(value):
        return ""
    if value < 0.005:
        return "<0.01"
    return ">0.99" if value >= 0.995 else f"{value:.2f}"


def format_score_limits(interval: Iterable[float]) -> list[str]:
    """Return a score and its limits with one number of decimals.

    That is two, or as many as it takes to tell the limits apart, and a score that cannot exceed 1 from 1.
    """
    value, lower, upper = interval
    resolutions = [(upper - lower) / 2, 1 - value if 0.995 <= value < 1 and upper <= 1 else 0]
    decimals = max([2, *(math.ceil(-math.log10(step)) for step in resolutions if _MIN_RESOLUTION <= step < 1)])
    return [f"{number:z.{decimals}f}" for number in (value, lower, upper)]


def format_score(score: float) -> str:
    """Return a `score` that has no interval, like `format_score_limits`."""
    return format_score_limits((score, score, score))[0]


def format_interval(interval: Iterable[float], *, is_score: bool = True) -> str:
    """Return an estimate and its limits as "0.71 (0.62 to 0.80)". Unless `is_score`, use three significant digits."""
    value, lower, upper = format_score_limits(interval) if is_score else map(format_cell, interval)
    return f"{value} ({lower} to {upper})"


def format_gain(interval: Iterable[float]) -> str:
    """Return a difference of scores like `format_interval`. Two models that tie on every sample give no interval."""
    value, lower, upper = interval
    if upper - lower < _MIN_RESOLUTION:
        return f"{value:z.2f} (no interval)"
    return format_interval((value, lower, upper))


def format_proportion(proportion: float) -> str:
    """Return an estimated `proportion` as a whole percentage, but never as 0% or 100%, like `format_probability`."""
    if proportion < 0.005:
        return "<1%"
    return ">99%" if proportion >= 0.995 else f"{proportion:.0%}"


def format_percentage(proportion: float) -> str:
    """Return a level or a rate without trailing zeros, such as "5%" or "2.5%"."""
    return f"{100 * proportion:g}%"


def format_count_range(counts: Iterable[int], noun: str) -> str:
    """Return the range of `counts` with `noun`, such as "3 to 7 variables", or "3 variables" if all are equal."""
    ordered = sorted(counts)
    maximum = format_count(ordered[-1], noun)
    return maximum if ordered[0] == ordered[-1] else f"{ordered[0]:,} to {maximum}"


def capitalize_first(text: str) -> str:
    """Return `text` with its first character in upper case. Unlike `str.capitalize`, keep the case of the rest."""
    return text[0].upper() + text[1:]


def format_settings(settings: Mapping[str, Any], inputs: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """Return the `settings` that have a value, spelt as command-line options, and each input file's checksum."""
    texts = {
        name.replace("_", "-"): ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        for name, value in settings.items()
        if value is not None
    }
    checksums = {Path(file["path"]).name: f"SHA-256 {file['sha256']}" for file in inputs}
    return {name: text for name, text in texts.items() if text} | checksums


def get_visible_columns(table: pd.DataFrame, columns: Mapping[str, Column]) -> dict[str, Column]:
    """Return those of `columns` and `DEFAULT_COLUMNS` that `table` has, in the order of `table`."""
    described = {**DEFAULT_COLUMNS, **columns}
    return {name: described[name] for name in table.columns if name in described}


def format_columns(table: pd.DataFrame, columns: Mapping[str, Column]) -> list[list[str]]:
    """Return the cells of each of `columns` of `table` as text."""
    return [_format_column(table[name], column) for name, column in columns.items()]


def _format_column(values: pd.Series, column: Column) -> list[str]:
    # Each distinct value is formatted once: most of a long column tends to be 0, "no" or one of a few q-values.
    codes, distinct_values = pd.factorize(values)
    format_value = format_probability if column.is_probability else partial(format_cell, min_value=column.min_value)
    cells: list[str] = np.array([*map(format_value, distinct_values.tolist()), ""], dtype=object)[codes].tolist()
    return cells
