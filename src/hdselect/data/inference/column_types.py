"""Infer whether a column is numeric or categorical, and handle the cells that fit neither type."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hdselect.arrays import Array
from hdselect.errors import InputError, defer_error, format_option
from hdselect.io import cells
from hdselect.io.messages import DataMessage, format_count, format_list
from hdselect.io.table import RawTable

_MAX_INVALID_FRACTION = 0.05
"""Fraction of a numeric column that may be text and be read as missing. Heuristic: more suggests a meaning."""
_MAX_CATEGORY_CODES = 10
"""A mostly textual column with more distinct numbers than this is numeric. Heuristic."""
_AMBIGUOUS_TOKENS = ["ND", "N.D.", "nd", "n.d.", "N/D", "n/d"]
"""These can mean "not detected" or "not determined"."""
_QUANTITY_PATTERN = re.compile(rf"[-+<>=≤≥~$€£(\s]*{cells.DIGITS_PATTERN}\D{{0,8}}")
_SUBGRADE_PATTERN = re.compile(r"\d[a-d]\d?|\d\+", re.IGNORECASE)
_COUNTRY_NAME_PATTERN = re.compile(r"country|nation|continent|region", re.IGNORECASE)
_GENOTYPE_PATTERN = re.compile(r"(?![Nn][Oo])[A-Za-z][/|]?[A-Za-z]")


@dataclass
class ColumnReader:
    """Parses columns, and records the tokens that it read as missing or as below a detection limit."""

    categorical: set[str] = field(default_factory=set)
    """Names of the columns that are categorical regardless of their values."""
    numeric: set[str] = field(default_factory=set)
    """Names of the columns that are numeric regardless of their values."""
    below_limit: Sequence[str] = ()
    """Additional tokens for "below the limit of detection"."""
    below_limit_substitutes: dict[str, float] = field(default_factory=dict)
    """The substitute for values below the detection limit, by column name."""
    invalid_cells: list[str] = field(default_factory=list)
    _below_limit_counts: dict[str, int] = field(default_factory=dict)

    def read_values(self, table: RawTable, column: int) -> Array:
        """Return a column as floats with NaN for missing values, or as strings with "" for missing values."""
        name = table.names[column]
        levels = table.categorical.get(name)
        if name in self.numeric and levels and levels.has_explicit_codes:
            return cells.map_unique(lambda label: levels.codes.get(label, np.nan), table.get_text(column), float)
        if name in self.categorical or (levels and name not in self.numeric):
            return read_labels(table, column)
        return self.read_numeric(table, column) if self._is_numeric(table, column) else read_labels(table, column)

    def read_columns(self, table: RawTable, columns: Sequence[int]) -> dict[int, Array]:
        """Return `read_values` of each valid column. Columns with the same defect raise one problem together."""
        parsed = {}
        problems: dict[str, str] = {}
        for column in columns:
            try:
                parsed[column] = self.read_values(table, column)
            except InputError as error:
                problems.setdefault(str(error).rpartition(f"{table.names[column]}: ")[2], str(error))
        with defer_error():
            if problems:
                raise InputError(*problems.values())
        return parsed

    def _get_below_limit_mask(self, tokens: Array) -> Array:
        return cells.map_unique(
            lambda token: token in self.below_limit or cells.parse_detection_limit(token) is not None, tokens, bool
        )

    def _is_numeric(self, table: RawTable, column: int) -> bool:
        """Return whether a column is numeric, allowing for invalid cells and detection-limit tokens."""
        if not table.has_words(column):
            return True
        values = table.numbers[:, column]
        values = values[~np.isnan(values)]
        tokens = table.text[column][_get_invalid_mask(table, column)]
        if len(np.unique(values)) > _MAX_CATEGORY_CODES:
            return True
        if any(map(_SUBGRADE_PATTERN.fullmatch, tokens)) and (values % 1 == 0).all():  # Stages 1, 2, 3 and 3a.
            return False
        if len(values) > len(tokens):
            return True
        if len(values) and (self._get_below_limit_mask(tokens) | np.isin(tokens, _AMBIGUOUS_TOKENS)).all():
            return True
        unique_tokens = set(tokens)
        has_many_quantities = sum(map(is_quantity, unique_tokens)) > max(_MAX_CATEGORY_CODES, len(unique_tokens) / 2)
        return has_many_quantities or any(map(cells.is_numeric_text, unique_tokens))

    def read_numeric(self, table: RawTable, column: int) -> Array:
        """Return a column as floats. Rare text is missing; text that may encode a value raises `InputError`."""
        values = np.array(table.numbers[:, column], dtype=np.float64)
        check_finite(table, values[:, None], [column])
        rows = np.flatnonzero(_get_invalid_mask(table, column))
        if not len(rows):
            return values
        tokens = table.text[column][rows]
        is_below_limit = self._get_below_limit_mask(tokens)
        if is_below_limit.any():
            values[rows[is_below_limit]] = self._resolve_below_limit_substitute(table, column, tokens[is_below_limit])
            rows = rows[~is_below_limit]
            tokens = tokens[~is_below_limit]
        if ambiguous := [(row, token) for row, token in zip(rows, tokens, strict=True) if token in _AMBIGUOUS_TOKENS]:
            row, token = ambiguous[0]
            raise InputError(
                f"{table.describe_cell(row, column)}: {token!r} could mean not detected or not determined. Give "
                f"{format_option('below_limit', token)} for the first, or {format_option('na', token)} for the second."
            )
        for row, token in zip(rows, tokens, strict=True):
            if cells.is_numeric_text(token):
                raise InputError(
                    f"{table.describe_cell(row, column)}: the marks in {token!r} could mean decimals or thousands. "
                    f"Name the decimal mark with {format_option('decimal')}, and use only that one in the column."
                )
        has_digits = [bool(re.search(r"\d", token)) and not token.startswith("#") for token in tokens]
        if any(has_digits) or len(rows) > max(1, _MAX_INVALID_FRACTION * len(table)):
            first = int(np.argmax(has_digits))
            raise InputError(
                f"{table.describe_cell(rows[first], column)}: {tokens[first]!r} is not a number"
                + (f", nor are {len(rows) - 1:,} more in that column" if len(rows) > 1 else "")
                + f". Write it as a number, or name the column in {format_option('categorical')} or "
                f"{format_option('exclude')}. Only if it means too low to measure, give "
                f"{format_option('below_limit')}; only if it means missing, give {format_option('na')}."
            )
        self.invalid_cells += [
            f"{token!r} in {table.describe_cell(row, column)}" for row, token in zip(rows, tokens, strict=True)
        ]
        return values

    def _resolve_below_limit_substitute(self, table: RawTable, column: int, tokens: Array) -> float:
        """Return the column's substitute for the below-limit `tokens`, computing it on first use, and count them."""
        name = table.names[column]
        measured = table.numbers[:, column]
        if name not in self.below_limit_substitutes:
            measured = measured[~np.isnan(measured)]
            limits = [limit for limit in map(cells.parse_detection_limit, set(tokens)) if limit is not None]
            minimum = np.fmin.reduce([*limits, *measured, np.nan])
            self.below_limit_substitutes[name] = compute_below_limit_substitute(
                float(minimum), float(measured.std()) if len(measured) > 1 else 0
            )
        self._below_limit_counts[name] = len(tokens)
        return self.below_limit_substitutes[name]

    def build_notes(self) -> list[DataMessage]:
        """Return notes on the cells that were read as missing or as below a detection limit."""
        notes = []
        if self.invalid_cells:
            text = (
                f"Took {format_count(len(self.invalid_cells), 'word')} among numbers as missing: "
                f"{'; '.join(self.invalid_cells[:3])}"
            )
            text += "; and more." if len(self.invalid_cells) > 3 else "."
            notes.append(DataMessage("stray_words", text, self.invalid_cells, warning=True))
        if self._below_limit_counts:
            substitutes = [f"{name} ({self.below_limit_substitutes[name]:.3g})" for name in self._below_limit_counts]
            text = (
                f"Set {format_count(sum(self._below_limit_counts.values()), 'value')} below a limit of detection to "
                f"less than any that was measured, in {format_list(substitutes)}."
            )
            notes.append(DataMessage("below_limit", text, substitutes))
        return notes


def compute_below_limit_substitute(limit: float, scale: float) -> float:
    """Return `limit / 2`, or `limit - scale` if that is closer to `limit`, as it is for log-scale data."""
    step = min([step for step in (limit / 2, scale) if step > 0], default=1)
    return limit - step


def _get_invalid_mask(table: RawTable, column: int) -> Array:
    """Return a mask of the cells that are neither numbers nor missing-value tokens."""
    is_invalid = table.get_non_numeric_mask(column)
    if is_invalid.any():
        tokens = table.text[column][is_invalid]
        is_invalid[is_invalid] = cells.map_unique(
            lambda token: token.lower() not in cells.NUMERIC_MISSING_TOKENS, tokens, bool
        )
    return is_invalid


def normalize_label(label: str) -> str:
    """Return the key that all spellings of a category share. Genotypes such as Aa and AA keep their case."""
    return label if _GENOTYPE_PATTERN.fullmatch(label) else cells.normalize_name(label).rstrip(".")


def read_labels(table: RawTable, column: int) -> Array:
    """Return a column as labels, each in its most frequent spelling, with "" for missing values."""
    texts = table.get_text(column)
    spelling_by_key: dict[str, str] = {}
    for label, _ in Counter(texts).most_common():
        spelling_by_key.setdefault(normalize_label(label), label)
    missing_labels = find_missing_labels(table.names[column], texts)
    return cells.map_unique(
        lambda label: "" if label in missing_labels else spelling_by_key[normalize_label(label)], texts
    )


def find_missing_labels(name: str, texts: Array) -> set[str]:
    """Return those of `texts` that mean missing. Among two-letter country codes, NA is Namibia or North America."""
    is_missing = cells.get_missing_mask(texts)
    missing_labels = set(texts[is_missing])
    has_codes = all(len(label) == 2 and label.isalpha() and label.isupper() for label in texts[~is_missing])
    return missing_labels - {"NA"} if has_codes and _COUNTRY_NAME_PATTERN.search(name) else missing_labels


def is_quantity(token: str) -> bool:
    """Return whether `token` is a number with a prefix or unit, such as <0.5, 12 mg or 40%."""
    return _QUANTITY_PATTERN.fullmatch(token) is not None


def get_missing_mask(values: Array) -> Array:
    """Return a mask of the missing values in a result of `ColumnReader.read_values`."""
    is_missing: Array = values == "" if values.dtype == object else np.isnan(values)
    return is_missing


def check_finite(table: RawTable, values: Array, columns: Sequence[int] | Array) -> None:
    """Raise `InputError` at the first infinite cell of `values`, which holds `columns` of `table`."""
    if np.isinf(values).any():
        row, position = np.argwhere(np.isinf(values))[0]
        raise InputError(
            f"{table.describe_cell(row, columns[position])} is infinite, perhaps the logarithm of zero. "
            f"Correct it, or declare it missing with {format_option('na', str(values[row, position]))}."
        )


def format_value_counts(values: Array) -> str:
    """Return the most frequent values with their counts, as text."""
    return format_list([f"{label} ({frequency:,})" for label, frequency in Counter(values).most_common()], 6)
