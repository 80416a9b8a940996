"""Find the candidate join keys of a table, and compare the keys of two tables."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from hdselect.arrays import Array
from hdselect.data.inference.identifiers import find_key_columns, is_counter_name, is_integer_valued, is_order_name
from hdselect.io import cells
from hdselect.io.formats.plink import find_pedigree_columns
from hdselect.io.id_names import is_id_name, normalize_ids
from hdselect.io.table import RawTable

# The candidate keys per table. A heuristic bound on time, since every pair is compared.
_MAX_CANDIDATE_KEYS = 8
# Integers whose range is below this multiple of their count overlap any others there by chance. A heuristic.
_MAX_DENSE_RANGE_RATIO = 4
# The rows in which every column is searched for the other table's IDs. A heuristic bound on time.
_N_PROBED_ROWS = 12
# With a smaller fraction of distinct values, a key identifies groups of rows and not rows. A heuristic.
_MIN_ROW_KEY_UNIQUE_FRACTION = 0.75
_UNNAMED_COLUMN_LABEL = "column 1"


@dataclass(frozen=True, eq=False)
class JoinKey:
    """Text values that might identify a table's rows."""

    values: Array
    name: str = ""
    column: int | None = None
    """None if the values are not a column of the table."""
    is_declared: bool = False
    """Whether it is known to hold the IDs: the `id` option names it, or it is a transposed table's header."""
    is_speculative: bool = False
    """Whether only a match with another table could show that it holds IDs."""
    qualified_values: Array | None = None
    """For PLINK's IID, which is unique only within a family: each value after its family's ID, FID."""

    @cached_property
    def integers(self) -> Array | None:
        """The non-empty values as floats, if all are integers without leading zeros; otherwise None."""
        if self.values[0] and not self.values[0].isdecimal():
            return None
        nonempty = [value for value in self.values if value]
        is_canonical = all(value.isdecimal() and (value[0] != "0" or value == "0") for value in nonempty)
        return np.array(nonempty, dtype=np.float64) if nonempty and is_canonical else None

    @property
    def is_dense(self) -> bool:
        """Whether the values are integers that fill enough of their range to match others by chance."""
        return self.integers is not None and bool(np.ptp(self.integers) < _MAX_DENSE_RANGE_RATIO * len(self.integers))

    @property
    def is_sequential(self) -> bool:
        """Whether the values count up from 0 or 1, and so match any such key whether or not the samples agree."""
        return self.integers is not None and self.integers[0] <= 1 and bool((np.diff(self.integers) == 1).all())

    @cached_property
    def is_strong(self) -> bool:
        """False if the values may only number the rows, or give the order of measurement."""
        if self.is_declared or self.integers is None:
            return True
        if is_order_name(self.name):
            return False
        if is_counter_name(self.name):
            return not self.is_dense or self.integers.min() > len(self.integers)
        return not self.is_dense or is_id_name(self.name) or (self.column == 0 and not self.is_speculative)

    @property
    def is_sample_id(self) -> bool:
        """Whether the key certainly carries more information than the row order."""
        return not self.is_speculative and (self.is_strong or (not self.name and not self.is_sequential))

    @property
    def label(self) -> str:
        """The name by which the `id` option refers to it."""
        return self.name or _UNNAMED_COLUMN_LABEL


@dataclass(frozen=True, eq=False)
class KeyMatch:
    """One key of each table, and their values after any truncation and normalisation."""

    left_key: JoinKey
    right_key: JoinKey
    left_ids: Array
    right_ids: Array
    is_normalized: bool

    @cached_property
    def n_shared(self) -> int:
        """The number of distinct IDs that both keys hold."""
        return len((set(self.left_ids) & set(self.right_ids)) - {""})

    @cached_property
    def max_shared(self) -> int:
        """The upper bound of `n_shared`: the smaller number of distinct IDs."""
        return min(len(set(self.left_ids) - {""}), len(set(self.right_ids) - {""}))

    @property
    def keys(self) -> tuple[JoinKey, JoinKey]:
        return self.left_key, self.right_key

    @property
    def has_row_counter(self) -> bool:
        """Whether a key only counts the rows from 0 or 1."""
        return any(key.is_sequential and not key.is_strong for key in self.keys)

    @property
    def is_group_level(self) -> bool:
        """Whether many right rows share an ID, so that an ID cannot select one row."""
        return len(set(self.right_ids)) < _MIN_ROW_KEY_UNIQUE_FRACTION * int((self.right_ids != "").sum())

    @property
    def has_same_name(self) -> bool:
        """Whether both keys have the same non-empty name, ignoring case and punctuation."""
        left, right = (re.sub(r"[\W_]", "", key.name).casefold() for key in self.keys)
        return bool(left) and left == right

    @cached_property
    def right_rows(self) -> Array:
        """The index of the right row for each left row; -1 where there is none."""
        row_by_id = {value: row for row, value in enumerate(self.right_ids) if value}
        return np.array([row_by_id.get(value, -1) for value in self.left_ids])

    def conflicts_with(self, right_rows: Array) -> bool:
        """Return whether the alternative matching `right_rows` pairs some left row with a different ID."""
        is_matched = (self.right_rows >= 0) & (right_rows >= 0)
        return bool((self.right_ids[right_rows[is_matched]] != self.left_ids[is_matched]).any())


def find_declared_column(table: RawTable, id_option: str | None, is_left: bool = True) -> int | None:
    """Return the column that `id_option` names, or None. In A=B, A is for the left table and B for the others."""
    if not id_option:
        return None
    header = [cells.normalize_name(name) for name in table.names]
    header[0] = header[0] or _UNNAMED_COLUMN_LABEL
    left_name, _, right_name = id_option.partition("=")
    candidates = (cells.normalize_name(name) for name in (id_option, left_name if is_left else right_name) if name)
    return next((header.index(name) for name in candidates if name in header), None)


def find_keys(
    table: RawTable, id_column: int | None = None, measurement_columns: Collection[int] = ()
) -> list[JoinKey]:
    """Return the candidate keys of `table`, the likeliest first; or only `id_column`, if that is given."""
    if id_column is not None:
        return [JoinKey(table.get_text(id_column), table.names[id_column], id_column, is_declared=True)]
    pedigree_columns = find_pedigree_columns(table)
    keys = [_build_pedigree_key(table, pedigree_columns)] if pedigree_columns else []
    columns = find_key_columns(table, {*measurement_columns, *pedigree_columns.values()})
    if table.feature_metadata.has_samples_in_rows and not pedigree_columns:  # Such a format starts with its IDs.
        columns = list(dict.fromkeys([0, *columns]))
    for column in columns[:_MAX_CANDIDATE_KEYS]:
        name = table.names[column]
        keys.append(JoinKey(table.get_text(column), name, column, is_declared=table.is_transposed and not name))
    if table.implicit_index_start is not None and table.names[0]:
        row_numbers = np.arange(len(table)) + table.implicit_index_start
        keys.append(JoinKey(row_numbers.astype(str).astype(object), is_speculative=True))
    return sorted(keys, key=lambda key: not key.is_strong)


def _build_pedigree_key(table: RawTable, columns: dict[str, int]) -> JoinKey:
    """Return the key of a table with PLINK's ID `columns`: IID, or FID and IID if IID alone is ambiguous."""
    ids = table.get_text(columns["IID"])
    family_ids = table.get_text(columns["FID"])
    if set(family_ids) == {"0"}:  # PLINK's code for an absent FID.
        return JoinKey(ids, "IID", columns["IID"], is_declared=True)
    qualified_ids = family_ids + " " + ids
    ids = ids if len(set(ids)) == len(set(qualified_ids)) else qualified_ids
    return JoinKey(ids, "IID", columns["IID"], is_declared=True, qualified_values=qualified_ids)


def find_speculative_keys(
    table: RawTable, other: RawTable, other_keys: Iterable[JoinKey], excluded_columns: Collection[int | None]
) -> list[JoinKey]:
    """Return further keys of `table`: columns with values of `other_keys`, and unique integers that `other` names."""
    probed_rows = np.linspace(0, len(table) - 1, _N_PROBED_ROWS).astype(np.intp)
    probed_numbers = np.asarray(table.numbers[probed_rows])
    candidates: set[int] = set()
    for key in other_keys:
        if not key.is_strong:
            continue
        ids = set(key.values) - {""}
        if key.integers is None:
            candidates.update(
                column
                for column, values in table.text.items()
                if ids.intersection(values[probed_rows]) and len(ids.intersection(values)) > 2
            )
        numeric_ids = [float(value) for value in ids if value.isdecimal()]
        overlapping = np.flatnonzero(np.isin(probed_numbers, numeric_ids).sum(axis=0) >= 2)
        candidates.update(_select_integer_id_columns(table, overlapping, allow_duplicates=not key.is_dense))
    same_name = [
        table.column_by_name[name] for name in table.column_by_name.keys() & other.column_by_name.keys() if name
    ]
    candidates.update(_select_integer_id_columns(table, np.array(same_name, dtype=np.intp), allow_duplicates=False))
    candidates -= {*excluded_columns, *find_pedigree_columns(table).values()}
    columns = sorted(candidates)[:_MAX_CANDIDATE_KEYS]
    return [JoinKey(table.get_text(column), table.names[column], column, is_speculative=True) for column in columns]


def _select_integer_id_columns(table: RawTable, columns: Array, allow_duplicates: bool) -> list[int]:
    """Return those of `columns` that hold integers, 95% of them distinct, or 25% with `allow_duplicates`."""
    values = np.sort(table.numbers[:, columns], axis=0)
    with np.errstate(invalid="ignore"):
        n_unique = (np.diff(values, axis=0) > 0).sum(axis=0) + 1
    has_enough_unique = n_unique >= len(table) * (0.25 if allow_duplicates else 0.95)
    return list(columns[has_enough_unique & (is_integer_valued(values) | np.isnan(values)).all(axis=0)].tolist())


def truncate_ids(ids: Array, length: int | None) -> Array:
    """Return the first `length` characters of each ID, such as the patient's part of a sample barcode."""
    return ids if length is None else np.array([value[:length] for value in ids], dtype=object)


def compare_keys(left_key: JoinKey, right_key: JoinKey, id_length: int | None) -> KeyMatch:
    """Return the match with the most shared IDs, with or without truncation and normalisation.

    In a tie, the least changed form wins. If both keys have family IDs, those must match too.
    """
    forms = [[ids for ids in (key.values, key.qualified_values) if ids is not None] for key in (left_key, right_key)]
    if all(len(key_forms) == 2 for key_forms in forms):
        forms = [key_forms[1:] for key_forms in forms]
    matches = []
    for is_normalized, length, pair in product((False, True), dict.fromkeys([None, id_length]), product(*forms)):
        left_ids, right_ids = (truncate_ids(ids, length) for ids in pair)
        if is_normalized:
            left_ids, right_ids = normalize_ids(left_ids), normalize_ids(right_ids)
        matches.append(KeyMatch(left_key, right_key, left_ids, right_ids, is_normalized))
        if matches[-1].n_shared == len(left_ids):
            break
    return max(matches, key=lambda match: match.n_shared)
