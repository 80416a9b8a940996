"""One square connectivity matrix per file, stacked as one row per file under the sample ID in the file's name."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.errors import InputError
from hdselect.io import cells
from hdselect.io.feature_metadata import FeatureMetadata
from hdselect.io.id_names import normalize_ids
from hdselect.io.messages import DataMessage, format_count
from hdselect.io.table import RawTable

_UNDIRECTED = "--"
_DIRECTED = "_to_"
_MIN_REGIONS = 3
# From this many files, square matrices are connectivity even if they are neither symmetric nor labelled. A heuristic.
_MIN_FILES_IF_ASYMMETRIC = 5
# The last tokens of a path in which the ID is sought. A heuristic bound on time.
_MAX_TOKENS = 24
_EXTENSION = re.compile(r"(\.[A-Za-z]\w*)?(\.(gz|bz2|xz))?(::.*)?$")


class Matrix(NamedTuple):
    """A square matrix, and the names of its regions if the file has any."""

    values: Array
    regions: list[str] | None


def extract_matrix(table: RawTable) -> Matrix | None:
    """Return the square matrix in `table`, whose rows and columns may be labelled; None if it holds anything else."""
    n_rows, n_columns = table.numbers.shape
    if not table.has_header and n_rows == n_columns + 1:  # The regions are numbered.
        return extract_matrix(table.promote_first_row())
    if table.has_header and n_rows == n_columns - 1 and all(map(_is_value, table.names)):
        # A first row of distinct integers can be mistaken for a header.
        first_row = [cells.parse_number(name, None) for name in table.names]
        return Matrix(np.vstack([first_row, table.numbers]), None)
    n_label_columns = n_columns - n_rows
    if n_rows < _MIN_REGIONS or n_label_columns not in (0, 1):
        return None
    if any(table.has_words(column) for column in table.text if column >= n_label_columns):
        return None
    values = np.asarray(table.numbers[:, n_label_columns:], np.float64)
    regions = table.names[n_label_columns:] if table.has_header else None
    if n_label_columns:
        row_names = table.get_text(0).tolist()
        is_counter = (np.diff(table.numbers[:, 0]) == 1).all()
        if regions and not is_counter and _normalize_names(regions) != _normalize_names(row_names):
            return None
        if not regions and not is_counter and not table.get_non_numeric_mask(0).all():
            return None
        regions = regions or row_names
    return Matrix(values, regions)


def _is_value(cell: str) -> bool:
    return cells.is_numeric_text(cell) or cell.lower() == "nan"


def _is_symmetric(values: Array) -> bool:
    tolerance = 1e-4 * np.abs(values[np.isfinite(values)]).max(initial=0)
    return np.allclose(values, values.T, rtol=0, atol=tolerance, equal_nan=True)


def _complete_triangle(values: Array) -> Array:
    """Mirror a matrix of which only one triangle is filled. Return any other unchanged."""
    for matrix in (values, values.T):
        if not np.nan_to_num(np.tril(matrix, -1)).any():
            return np.triu(matrix) + np.triu(matrix, 1).T
    return values


def is_connectivity(table: RawTable, n_files: int) -> bool:
    """Return whether `table`, the first of `n_files` data files, is a connectivity matrix."""
    matrix = extract_matrix(table)
    return matrix is not None and (
        n_files >= _MIN_FILES_IF_ASYMMETRIC or _is_symmetric(_complete_triangle(matrix.values))
    )


def has_edge_names(names: Sequence[str]) -> bool:
    """Return whether any of `names` has the form that `stack_matrices` gives to a variable."""
    return any(_UNDIRECTED in name or _DIRECTED in name for name in names)


def stack_matrices(
    paths: Sequence[Path],
    read_table: Callable[[Path], RawTable],
    sample_tables: Sequence[RawTable],
    messages: list[DataMessage],
) -> RawTable:
    """Return a table with a row for each of `paths`: the upper triangle or, if any is asymmetric, both triangles."""
    first = _read_matrix(paths[0], read_table)
    matrices = [first.values]
    for path in paths[1:]:
        matrices.append(_align_regions(_read_matrix(path, read_table), first, path, paths[0]))
    regions = first.regions or [str(index + 1) for index in range(len(first.values))]
    regions = [f"r{name}" if name.isdecimal() else name for name in regions]
    completed = list(map(_complete_triangle, matrices))
    is_undirected = all(map(_is_symmetric, completed))
    is_edge = ~np.eye(len(regions), dtype=bool)
    if is_undirected:
        matrices = completed
        is_edge = np.triu(is_edge)
    separator = _UNDIRECTED if is_undirected else _DIRECTED
    names = [f"{regions[row]}{separator}{regions[column]}" for row, column in np.argwhere(is_edge).tolist()]
    ids = _extract_sample_ids(paths, sample_tables)
    numbers = np.empty((len(paths), 1 + len(names)))
    numbers[:, 0] = [cells.parse_number(sample_id, None) for sample_id in ids]
    for row, values in zip(numbers, matrices, strict=True):
        row[1:] = values[is_edge]
    source = paths[0].name + (f" and {format_count(len(paths) - 1, 'more file')}" if paths[1:] else "")
    triangles = "the upper triangle" if is_undirected else "both triangles, which differ,"
    note = (
        f"Read {format_count(len(paths), 'matrix', 'matrices')} of {len(regions)} regions as one sample each, with "
        f"{triangles} as {format_count(len(names), 'variable')} such as {names[0]}. The diagonal is not used. "
        f"{paths[0].name} is the sample {ids[0]}."
    )
    messages.append(DataMessage("matrix_per_sample", note))
    metadata = FeatureMetadata(has_samples_in_rows=True, companion_paths=paths[1:])
    return RawTable(source, ["sample", *names], numbers, {0: np.array(ids, dtype=object)}, feature_metadata=metadata)


def _read_matrix(path: Path, read_table: Callable[[Path], RawTable]) -> Matrix:
    table = read_table(path)
    matrix = extract_matrix(table)
    if matrix is None:
        raise InputError(
            f"The data files hold one square matrix per sample, but {path.name} does not: it has "
            f"{format_count(len(table), 'row')} and {format_count(len(table.names), 'column')}. Leave it out."
        )
    return matrix


def _align_regions(matrix: Matrix, first: Matrix, path: Path, first_path: Path) -> Array:
    """Return the values of `matrix` with its regions in the order of `first`."""
    if len(matrix.values) != len(first.values):
        raise InputError(
            f"The matrix in {path.name} has {len(matrix.values)} regions, but that in {first_path.name} has "
            f"{len(first.values)}. All need the same regions."
        )
    if matrix.regions == first.regions or not matrix.regions or not first.regions:
        return matrix.values
    if set(matrix.regions) != set(first.regions) or len(set(first.regions)) < len(first.regions):
        raise InputError(f"{path.name} and {first_path.name} name different regions. All need the same regions.")
    order = pd.Index(matrix.regions).get_indexer(first.regions)
    return _complete_triangle(matrix.values)[np.ix_(order, order)]


def _normalize_names(names: Sequence[str] | Array) -> list[str]:
    return list(normalize_ids(np.array(names, dtype=object)))


def _extract_sample_ids(paths: Sequence[Path], sample_tables: Sequence[RawTable]) -> list[str]:
    """Return the part of each path that matches the most IDs of `sample_tables`; by default the file's stem.

    The part has the same position in all paths, so that a session number is never taken for a subject's.
    """
    directory = os.path.commonpath([path.absolute().parent for path in paths])
    stems = [_EXTENSION.sub("", path.absolute().relative_to(directory).as_posix(), count=1) for path in paths]
    id_sets = [set(_normalize_names(table.names)) for table in sample_tables]
    id_sets += [set(_normalize_names(values)) for table in sample_tables for values in table.text.values()]

    def get_rank(ids: list[str]) -> tuple[bool, int, int]:
        normalized = set(_normalize_names(ids))
        n_matches = max((len(normalized & known_ids) for known_ids in id_sets), default=0)
        is_specific = n_matches > len(ids) / 2 and not ids[0].isdecimal()  # Digits also match row numbers.
        return is_specific, n_matches, sum(map(len, ids)) if n_matches else 0

    return max([stems, *_iter_path_parts(stems)], key=get_rank)


def _iter_path_parts(stems: list[str]) -> Iterator[list[str]]:
    """Yield the same run of words and numbers of every stem, for each position of its two ends."""
    tokens = [list(re.finditer(r"[A-Z]?[a-z]+|[^\W\d_a-z]+|\d+", stem))[-_MAX_TOKENS:] for stem in stems]
    n_tokens = min(map(len, tokens))
    # If the stems differ in length, each end of the run may be counted from either end of the stem.
    offsets = [(0, 0), (0, n_tokens), (n_tokens, n_tokens)] if max(map(len, tokens)) > n_tokens else [(0, 0)]
    for start, stop in combinations(range(n_tokens + 1), 2):
        for start_offset, stop_offset in offsets:
            yield [
                stem[row[start - start_offset].start() : row[stop - 1 - stop_offset].end()]
                for stem, row in zip(stems, tokens, strict=True)
            ]
