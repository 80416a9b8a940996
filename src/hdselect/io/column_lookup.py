"""Look up columns by name, and make column names unique."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import NamedTuple

from hdselect.errors import InputError
from hdselect.io.cells import is_numeric_text, normalize_name, normalize_names, parse_number
from hdselect.io.messages import format_list
from hdselect.io.table import RawTable

ColumnRef = tuple[int, int]
"""The index of a table in a list of tables, and the index of a column in that table."""
_Normalizer = Callable[[Sequence[str]], Sequence[Hashable]]


class MissingColumnError(InputError):
    """No table has the column `column_name`."""

    column_name: str
    closest_name: str | None = None
    """The most similar name that exists, if any is similar."""


class _HeaderIndex(NamedTuple):
    """One header under one normalisation."""

    keys: Sequence[Hashable]
    last_column: dict[Hashable, int]
    earlier_columns: dict[Hashable, list[int]]
    """Only for the keys that occur more than once."""


class ColumnFinder:
    """Looks up names in `headers`. After the first look-up, a name without a wildcard takes constant time."""

    def __init__(self, headers: Sequence[Sequence[str]]) -> None:
        self._headers = headers
        self._indexes: dict[tuple[_Normalizer, int], _HeaderIndex] = {}

    def __call__(self, name: str) -> list[ColumnRef]:
        """Return the columns that match `name` in the first header that has any.

        Matching is exact; failing that, normalised; then by numeric value; then as a pattern, if `name` has a *.
        """
        text_normalizers: list[_Normalizer] = [list, normalize_names]
        for normalize in [*text_normalizers, _parse_numeric_names] if is_numeric_text(name) else text_normalizers:
            [key] = normalize([name])
            for table in range(len(self._headers)):
                _, last_column, earlier_columns = self._get_index(normalize, table)
                if key in last_column:
                    return [(table, column) for column in (*earlier_columns.get(key, ()), last_column[key])]
        if "*" not in name:
            return []
        for normalize in text_normalizers:
            pattern = str(normalize([name])[0])
            for table in range(len(self._headers)):
                keys = self._get_index(normalize, table).keys
                matches = [(table, column) for column, key in enumerate(keys) if key and fnmatchcase(str(key), pattern)]
                if matches:
                    return matches
        return []

    def _get_index(self, normalize: _Normalizer, table: int) -> _HeaderIndex:
        """Return the index of header number `table` under `normalize`, building it on first use."""
        if (normalize, table) not in self._indexes:
            keys = normalize(self._headers[table])
            last_column = dict(zip(keys, range(len(keys)), strict=True))
            earlier_columns: dict[Hashable, list[int]] = {}
            if len(last_column) < len(keys):
                for column in sorted(set(range(len(keys))).difference(last_column.values())):
                    earlier_columns.setdefault(keys[column], []).append(column)
            self._indexes[normalize, table] = _HeaderIndex(keys, last_column, earlier_columns)
        return self._indexes[normalize, table]


def _parse_numeric_names(header: Sequence[str]) -> list[float]:
    """Return the names in `header` as floats, so that the wavelength 850 matches 850.0; NaN if not numeric."""
    return [parse_number(name.replace(",", "."), None) for name in header]


def find_column_indices(names: Iterable[str], header: Sequence[str]) -> list[int]:
    """Return the indices of the columns in one `header` that match any of `names`."""
    find_column = ColumnFinder([header])
    return [column for name in names for _, column in find_column(name)]


def find_missing_names(names: Iterable[str], headers: Sequence[Sequence[str]]) -> list[str]:
    """Return those of `names` that match no column in `headers`."""
    find_column = ColumnFinder(headers)
    return [name for name in names if not find_column(name)]


def split_words(name: str) -> list[str]:
    """Split `name` into lower-case words: OS_months, OS.Months and osMonths all give os and months."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def split_name_lists(values: Iterable[str], headers: Sequence[Sequence[str]]) -> list[str]:
    """Split each of `values` at its commas, unless the whole value names a column in `headers`."""
    find_column = ColumnFinder(headers)
    names = []
    for value in values:
        is_list = "," in value and not find_column(value)
        names += [name.strip() for name in (value.split(",") if is_list else [value]) if name.strip()]
    return names


def match_names(patterns: Iterable[str], header: Sequence[str]) -> list[str]:
    """Return the names in `header` that match any of `patterns`, each of which may be a comma-separated list."""
    return [header[column] for column in find_column_indices(split_name_lists(patterns, [header]), header)]


def build_missing_column_error(name: str, source_names: Sequence[str], headers: Sequence[Sequence[str]]) -> InputError:
    """Return the error for a `name` that no header has, suggesting the closest column names."""
    original_names = {normalize_name(column): column for header in headers for column in header if column}
    normalized = normalize_name(name)
    closest = get_close_matches(normalized, original_names, n=3)
    if not closest and len(normalized) > 2:
        closest = [key for key in original_names if normalized in key][:3]
    if closest:
        hint = f"Nearest: {', '.join(repr(original_names[key]) for key in closest)}."
    else:
        hint = f"The columns of {source_names[0]} are {format_list([column for column in headers[0] if column])}."
    error = MissingColumnError(f"There is no column {name!r} in {' or '.join(dict.fromkeys(source_names))}. {hint}")
    error.column_name = name
    error.closest_name = original_names[closest[0]] if closest else None
    return error


def resolve_columns(
    values: Iterable[str], tables: Sequence[RawTable], *, allow_duplicates: bool = False
) -> list[ColumnRef]:
    """Return the columns of `tables` that an option's `values` name.

    Raise if a name matches no column or, unless it is a pattern or `allow_duplicates` is true, several.
    """
    headers = [table.names for table in tables]
    find_column = ColumnFinder(headers)
    columns: list[ColumnRef] = []
    for name in split_name_lists(values, headers):
        matches = find_column(name)
        if not matches:
            raise build_missing_column_error(name, [table.source for table in tables], headers)
        if len(matches) > 1 and "*" not in name and not allow_duplicates:
            raise InputError(
                f"{tables[matches[0][0]].source} has {len(matches)} columns called {name!r}. Rename all but one."
            )
        columns += matches
    return list(dict.fromkeys(columns))


def deduplicate_names(names: Sequence[str]) -> list[str]:
    """Return unique `names`: "g", "g" become "g", "g (2)", and an empty seventh name becomes "column 7"."""
    names = [name or f"column {index + 1}" for index, name in enumerate(names)]
    original_names = set(names)
    if len(original_names) == len(names):
        return names
    occurrences: Counter[str] = Counter()
    for index, name in enumerate(names):
        occurrences[name] += 1
        if occurrences[name] > 1:
            while f"{name} ({occurrences[name]})" in original_names:
                occurrences[name] += 1
            names[index] = f"{name} ({occurrences[name]})"
    return names
