"""Read named sets of variables, and match their members to the variables of a data set."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from hdselect.arrays import Array
from hdselect.core.fingerprint import compute_fingerprint
from hdselect.data.dataset import Dataset
from hdselect.data.feature_annotation import normalize_feature_name
from hdselect.data.sources import read_table
from hdselect.errors import InputError, format_parameter_name
from hdselect.io import cells
from hdselect.io.feature_symbols import find_column_by_pattern
from hdselect.io.gmt import is_gmt_file, read_gmt
from hdselect.io.messages import format_count, format_list
from hdselect.io.options import NamedDataFrame, ReaderOptions, TableSource
from hdselect.io.table import RawTable

type GeneSetSource = str | PathLike[str] | Mapping[Any, Iterable[Any]] | pd.DataFrame

# A heuristic: if smaller proportions of both the members and the variables match, the IDs are of different kinds.
_MIN_MATCHED_PROPORTION = 0.05
# In order of preference.
_SET_COLUMN_PATTERNS = (r"(gene.?)?set(.?name)?|gs.?name", r"(pathway|term|network|module|group|category)(.?name)?")
_SYMBOL_SEPARATOR = re.compile(r"[;|]|///")
_PUNCTUATION = re.compile(r"[-_\s]")  # R replaces these by dots in column names.
_TABLE_FORMAT = (
    "A table of sets has one row per member, with the set in one column and the variable in another; a GMT file needs "
    "the extension .gmt."
)


@dataclass(frozen=True, eq=False)
class GeneSets:
    """Named sets, with their members resolved to variables."""

    source_name: str
    """The file's name, or the keyword's for a Python object."""
    path: Path | None
    names: pd.Index
    variables: pd.Index
    """The columns of X that are not covariates."""
    membership: sparse.csr_array
    """0 and 1, of shape (n_sets, n_variables)."""
    n_members: int
    """The number of distinct members that the source lists."""
    n_matched_members: int

    @property
    def n_matched_variables(self) -> int:
        return int(np.count_nonzero(self.membership.sum(axis=0)))

    @property
    def settings(self) -> dict[str, str]:
        """The entries among the settings of run.json."""
        checksum = compute_fingerprint(self.names.tolist(), self.membership)
        return {"gene_sets": self.source_name, "gene_sets_checksum": checksum}


class _VariableIndex:
    """Finds the variables that a member names, by their names in the file or by their symbols."""

    def __init__(self, variables: pd.Index, dataset: Dataset) -> None:
        self._indices_by_name: dict[str, list[int]] = defaultdict(list)
        prefixes = dataset.source.prefixes
        marker_ids = dataset.get_marker_ids()
        for index, variable in enumerate(variables.tolist()):
            file_name = dataset.pipeline.original_names.get(variable, str(variable))
            file_name = file_name.removeprefix(next(filter(file_name.startswith, prefixes), ""))
            symbols = _SYMBOL_SEPARATOR.split(f"{file_name};{dataset.labels.get(variable, '')}")
            for name in {str(variable), file_name, marker_ids.get(variable, ""), *map(str.strip, symbols)} - {""}:
                self._indices_by_name[name].append(index)
        self._indices_by_key: dict[str, list[int]] = defaultdict(list)
        for name, indices in self._indices_by_name.items():
            self._indices_by_key[_normalize_member(name)] += indices

    def find_indices(self, member: str) -> list[int]:
        """Return the matching variables. An exact match takes precedence, as some symbols differ only in case."""
        return self._indices_by_name.get(member) or self._indices_by_key.get(_normalize_member(member), [])


def _normalize_member(name: str) -> str:
    return _PUNCTUATION.sub(".", normalize_feature_name(unicodedata.normalize("NFKC", name)))


def _normalize_text(text: str) -> str:
    """Return `text` without invisible differences: no-break spaces, and accents stored as separate characters."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def load_gene_sets(source: GeneSetSource, dataset: Dataset, min_set_size: int) -> GeneSets:
    """Return the sets of `source`.

    Raise `InputError` if next to no member is a variable of `dataset`, or if no set has `min_set_size` variables both
    inside and outside it.
    """
    variables = dataset.X.columns.drop(dataset.covariates)
    variable_index = _VariableIndex(variables, dataset)
    options = ReaderOptions(encoding=dataset.source.files.encoding)
    path = Path(source) if isinstance(source, str | PathLike) else None
    source_name = "gene_sets" if path is None else path.name
    if path is not None and is_gmt_file(path):
        members_by_set = read_gmt(path, options)
    elif path is not None:
        members_by_set = _read_set_table(path, options, variable_index)
    elif isinstance(source, pd.DataFrame):
        members_by_set = _read_set_table(NamedDataFrame(source_name, source), options, variable_index)
    else:
        members_by_set = _convert_mapping(source)

    member_codes, members = pd.factorize(np.fromiter(chain.from_iterable(members_by_set.values()), dtype=object))
    listed = _build_incidence_matrix(map(len, members_by_set.values()), member_codes, len(members))
    matches = [variable_index.find_indices(member) for member in members]
    matched_indices = np.fromiter(chain.from_iterable(matches), dtype=np.intp)
    membership = (listed @ _build_incidence_matrix(map(len, matches), matched_indices, len(variables))).sign()
    membership.sort_indices()
    members = members[members != ""]  # Spreadsheets pad the shorter lines of a GMT file.
    names = pd.Index(list(members_by_set), name="gene_set")
    gene_sets = GeneSets(source_name, path, names, variables, membership, len(members), sum(map(bool, matches)))
    _check_matches(gene_sets, members.tolist(), min_set_size)
    return gene_sets


def _build_incidence_matrix(row_lengths: Iterable[int], column_indices: Array, n_columns: int) -> sparse.csr_array:
    """Return the matrix with ones at `column_indices`, of which each row takes the next `row_lengths`."""
    row_starts = np.cumsum([0, *row_lengths])
    shape = (len(row_starts) - 1, n_columns)
    return sparse.csr_array((np.ones(len(column_indices)), column_indices, row_starts), shape=shape)


def _convert_mapping(source: object) -> dict[str, list[str]]:
    """Return the mapping `source` with its names and members as text."""
    parameter = format_parameter_name("gene_sets")
    if not isinstance(source, Mapping):
        raise InputError(f"{parameter} must be a path, a mapping or a DataFrame; got {type(source).__name__}.")
    for name, members in source.items():
        if isinstance(members, str) or not isinstance(members, Iterable):
            raise InputError(f"{parameter} must map each set to a list of variables; {name!r} has {members!r}.")
    return {str(name): list(map(cells.format_cell, members)) for name, members in source.items()}


def _read_set_table(
    source: TableSource, options: ReaderOptions, variable_index: _VariableIndex
) -> dict[str, list[str]]:
    """Return the members by set name, from a table with one row per member. A row without a set is skipped."""
    try:
        table = read_table(source, options, [])
    except InputError as error:
        raise InputError(f"{error} {_TABLE_FORMAT}") from None
    table = _promote_set_header(table)
    set_column, member_column = _find_set_columns(table, variable_index)
    set_names, members = table.get_text(set_column), table.get_text(member_column)
    first_name, first_member = table.names[set_column], table.names[member_column]
    # The reader takes the first row of a table of text for its header.
    if table.has_header and (first_name in set_names or variable_index.find_indices(first_member)):
        set_names, members = np.insert(set_names, 0, first_name), np.insert(members, 0, first_member)
    rows_by_set = pd.Series(members, dtype=object).groupby(cells.map_unique(_normalize_text, set_names), sort=False)
    return {name: rows.tolist() for name, rows in rows_by_set if not cells.is_missing(name)}


def _promote_set_header(table: RawTable) -> RawTable:
    """Return `table` without a title line, which the reader cannot tell from a header if no column has numbers."""
    has_title = "" in table.names and _find_headed_set_column(table) is None
    if has_title and _find_headed_set_column(promoted := table.promote_first_row()) is not None:
        return promoted
    return table


def _find_headed_set_column(table: RawTable) -> int | None:
    return find_column_by_pattern(table, range(len(table.names)), *_SET_COLUMN_PATTERNS)


def _find_set_columns(table: RawTable, variable_index: _VariableIndex) -> tuple[int, int]:
    """Return the column of set names, and that of members: the one that names the most variables."""
    columns = [column for column in range(len(table.names)) if table.names[column] or table.get_text(column).any()]
    if len(columns) > 2:  # An unnamed column beside two others holds row numbers.
        named_columns = [column for column in columns if table.names[column]]
        columns = named_columns if len(named_columns) > 1 else columns
    if len(columns) < 2:
        raise InputError(f"{table.source} has only one column. {_TABLE_FORMAT}")

    def rank_member_column(column: int) -> tuple[int, int]:
        values = pd.unique(table.get_text(column))
        return sum(bool(variable_index.find_indices(value)) for value in values), len(values)

    set_column = _find_headed_set_column(table)
    candidates = [column for column in columns if column != set_column]
    member_column = max(candidates, key=rank_member_column) if len(candidates) > 1 else candidates[0]
    if set_column is not None:
        return set_column, member_column
    if len(columns) > 2:
        raise InputError(
            f"{table.source} has the columns {format_list(table.names, 6)}, and none is headed gene_set. "
            f"{_TABLE_FORMAT}"
        )
    columns.remove(member_column)
    return columns[0], member_column


def _check_matches(gene_sets: GeneSets, members: list[str], min_set_size: int) -> None:
    """Raise `InputError` unless enough of the distinct `members` matched for a test of some set."""
    if not members:
        raise InputError(f"There is no set with a member in {gene_sets.source_name}.")
    n_variables = len(gene_sets.variables)
    proportions = (gene_sets.n_matched_members / len(members), gene_sets.n_matched_variables / n_variables)
    if max(proportions) < _MIN_MATCHED_PROPORTION:
        raise InputError(
            f"The variables match {gene_sets.n_matched_members:,} of the {format_count(len(members), 'member')} in "
            f"{gene_sets.source_name}. The members are {format_list(members, 3)}; the variables are "
            f"{format_list(gene_sets.variables.tolist(), 3)}. Use sets with the same kind of ID, or give the "
            f"variables' symbols with {format_parameter_name('annotation')}."
        )
    sizes = np.diff(gene_sets.membership.indptr)
    if np.minimum(sizes, n_variables - sizes).max() < min_set_size:
        raise InputError(
            f"No set in {gene_sets.source_name} can be tested: a set needs {min_set_size} of the "
            f"{format_count(n_variables, 'variable')} inside it and {min_set_size} outside, and the largest has "
            f"{sizes.max():,}."
        )
