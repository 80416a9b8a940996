"""Parse the text of one cell as a number, a missing value or non-numeric text."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hdselect.arrays import Array

_MISSING_TOKENS = frozenset(
    {"", ".", "?", "na", "n/a", "n.a.", "n.a", "nan", "-nan", "null", "missing", "<na>", "nat", "--", "'--"}
    | {"#n/a", "#na", "#null!", "#nv", "not available", "not reported"}
    | {"[not available]", "[not applicable]", "[not evaluated]", "[unknown]", "[discrepancy]"}
)
# Missing only in a numeric column. In a text column they can be levels: a treatment of "none", a status of "-".
NUMERIC_MISSING_TOKENS = frozenset({"-", "\N{EN DASH}", "\N{EM DASH}", "none", "unknown", "not applicable"})
_SPREADSHEET_ERROR = re.compile(r"#[^\W\d][\w/]*[!?]|err:\d{3}")
_BELOW_LIMIT = re.compile(
    r"(<=?|≤|below|under|less than) ?(?:(?P<limit>\d*[.,]?\d+(e-?\d+)?)|(the )?(l?lo[dq]|[lm]?dl|lo?r|ld|lq|min|"
    r"detection( limit)?|limit( of \w+)?|range))|b\.?d\.?l\.?|bl?l[oq]?[dq]|bql|l?lo[dq]|oor ?<|not detect(ed|able)|"
    r"undetect(ed|able)|non-?detect(ed|able)?",
    re.IGNORECASE,
)

DIGITS_PATTERN = r"(\d+[.,]?\d*|[.,]\d+|\d{1,3}([.,]\d{3})+([.,]\d+)?)"
_NUMBER = re.compile(rf"[-+\N{{MINUS SIGN}}]?({DIGITS_PATTERN}(e[-+]?\d+)?|inf|infinity)", re.IGNORECASE)
_SPACED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([\s'\N{RIGHT SINGLE QUOTATION MARK}]\d{3})+([.,]\d+)?")
_OTHER_MARK = {".": ",", ",": "."}
# By mark: the numbers in which it could be the decimal mark, and those in which it could separate thousands.
_DECIMAL_PATTERNS = {mark: re.compile(rf"[-+\N{{MINUS SIGN}}]?\d*[{mark}]\d+([eE][-+]?\d+)?") for mark in ".,"}
_THOUSANDS_PATTERNS = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{other}]\d+)?") for mark, other in _OTHER_MARK.items()
}
# If this many leading values are all distinct, `map_unique` skips factorisation. A heuristic that affects only speed.
_N_PROBED_VALUES = 100


def is_missing(cell: str) -> bool:
    """Return whether the stripped `cell` is a standard missing-value token or a spreadsheet error."""
    cell = cell.lower()
    return cell in _MISSING_TOKENS or (cell[0] in "#e" and _SPREADSHEET_ERROR.fullmatch(cell) is not None)


def get_missing_mask(text: Array) -> Array:
    """Apply `is_missing` to an array of stripped cells."""
    lowered = "\0".join(text).lower()
    if _MISSING_TOKENS.isdisjoint(lowered.split("\0")) and "#" not in lowered and "err:" not in lowered:
        return np.zeros(len(text), dtype=bool)  # Many times faster for a column of IDs.
    return map_unique(is_missing, text, bool)


def parse_detection_limit(cell: str) -> float | None:
    """Return the detection limit in a cell such as <0.05; NaN for one such as <LOD; None for any other cell."""
    match = _BELOW_LIMIT.fullmatch(cell)
    return None if match is None else float((match["limit"] or "nan").replace(",", "."))


def normalize_name(text: str) -> str:
    """Return `text` with its letter case, whitespace and Unicode composition normalised."""
    text = unicodedata.normalize("NFKC", text).casefold()
    return text if text.isalnum() else " ".join(text.split())


def normalize_names(names: Sequence[str]) -> list[str]:
    """Apply `normalize_name` to a whole header: in one call, which is many times faster, if no name has a space."""
    joined = normalize_name("\0".join(names))
    if " " not in joined and joined.count("\0") == len(names) - 1:
        return joined.split("\0")
    return list(map(normalize_name, names))


def is_numeric_text(cell: str) -> bool:
    """Return whether the stripped `cell` is a number under either decimal mark."""
    return _NUMBER.fullmatch(cell) is not None


def find_non_numeric(cells: list[str]) -> set[str]:
    """Return the stripped `cells` that fail `is_numeric_text`. Arrow screens out the plain numbers, for speed."""
    strings = pa.array(cells, pa.string())
    others = strings.filter(pc.invert(pc.match_substring_regex(strings, r"^-?\d+([.,]\d+)?$")))
    return {cell for cell in others.unique().to_pylist() if not is_numeric_text(cell)}


def _implies_decimal_mark(cell: str, mark: str) -> bool:
    """Return whether `cell` is a number only if `mark` is the decimal mark."""
    match = _DECIMAL_PATTERNS[mark].fullmatch(cell) or _THOUSANDS_PATTERNS[_OTHER_MARK[mark]].fullmatch(cell)
    return match is not None and not _THOUSANDS_PATTERNS[mark].fullmatch(cell)


def infer_decimal_mark(cells: list[str], default: str | None = None) -> str | None:
    """Return the decimal mark that `cells` imply, or `default` if they imply neither. 1,234 is ambiguous.

    If they imply both, `default` takes precedence, and otherwise the dot.
    """
    for mark in (default, _OTHER_MARK[default]) if default else ".,":
        other_mark = _OTHER_MARK[mark]
        for cell in cells:
            if other_mark in cell and cell.count(other_mark) > 1:  # As in 1.234.567.
                if _THOUSANDS_PATTERNS[other_mark].fullmatch(cell):
                    return mark
            elif mark in cell and _implies_decimal_mark(cell, mark):
                return mark
    return default


def parse_number(cell: str, decimal: str | None) -> float:
    """Return the number in the stripped `cell`, or NaN. A dot or comma separates thousands only if `decimal` is set."""
    if cell[:1].isalpha() and cell[0] not in "iI":
        return np.nan
    if cell.isascii() and cell.isdigit():
        return float(cell)
    cell = cell.replace("\N{MINUS SIGN}", "-")
    if _SPACED_THOUSANDS.fullmatch(cell):
        cell = re.sub(r"[^-+.,\d]", "", cell)
    if not is_numeric_text(cell):
        return np.nan
    if decimal and _OTHER_MARK[decimal] in cell:
        if not _THOUSANDS_PATTERNS[_OTHER_MARK[decimal]].fullmatch(cell):
            return np.nan
        cell = cell.replace(_OTHER_MARK[decimal], "")
    try:
        return float(cell.replace(decimal or ".", "."))
    except ValueError:
        return np.nan


def parse_numbers(text: Array, decimal: str | None) -> Array:
    """Apply `parse_number` to an array of stripped cells. Arrow converts the plain numbers, which is much faster."""
    strings = pa.array(text, pa.string())
    is_plain = pc.match_substring_regex(strings, rf"^-?\d+([{decimal or '.'}]\d+)?([eE][-+]?\d+)?$")
    plain = pc.if_else(is_plain, strings, None)
    numbers = np.array(pc.replace_substring(plain, ",", ".").cast(pa.float64()))
    is_other = np.isnan(numbers) & np.asarray(pc.match_substring_regex(strings, r"^([^\pL]|[iI][nN][fF])"))
    numbers[is_other] = map_unique(partial(parse_number, decimal=decimal), text[is_other], float)
    return numbers


def format_cell(value: Any) -> str:
    """Return `value`, of any type, as stripped text. Integral floats lose ".0", so that IDs and codes compare equal."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, bytes):
        return value.decode().strip()
    if pd.isna(value) is True:
        return ""
    return str(value).removesuffix(".0")


def map_unique(function: Callable[[Any], Any], values: Array, dtype: Any = object) -> Array:
    """Apply `function` to each element of the 1-D array `values`, reusing the result for repeated values."""
    if len(pd.unique(values[:_N_PROBED_VALUES])) == _N_PROBED_VALUES:  # Probably IDs, which do not repeat.
        return np.array(list(map(function, values)), dtype=dtype)
    codes, unique_values = pd.factorize(values, use_na_sentinel=False)
    mapped: Array = np.array(list(map(function, unique_values)), dtype=dtype)[codes]
    return mapped
