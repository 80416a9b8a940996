"""Select a table among the named objects of an R or MATLAB file.

An object is a vector (Series), a matrix or data frame (DataFrame), a list (dict) or an `UnreadableObject`. A vector or
matrix without names has a RangeIndex.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.core.inputs import generate_feature_names
from hdselect.errors import InputError
from hdselect.io.formats.common import select_object
from hdselect.io.options import ReaderOptions
from hdselect.io.table import RawTable
from hdselect.io.value_labels import CategoryLevels

RowAligner = Callable[[Sequence[RawTable]], dict[str, Array] | None]
"""Returns, by `source`, the row indices that put tables in one sample order; None if they do not match one to one."""

LEVELS_KEY = "levels"
"""In `attrs`: the `CategoryLevels` of a vector, or those of a data frame by column name."""


@dataclass(frozen=True)
class UnreadableObject:
    """An object that holds data in a form that cannot be converted."""

    description: str
    export_command: str


def select_table(source: str, objects: dict[str, Any], options: ReaderOptions) -> RawTable:
    """Return the table that `options.object` names, or the only one among the flattened `objects`."""
    readable_names = [name for name, value in objects.items() if not isinstance(value, UnreadableObject)]
    is_only_table = len(readable_names) == 1 and objects[readable_names[0]].ndim == 2
    name = select_object(
        source, "object", list(objects), options.object or (readable_names[0] if is_only_table else None)
    )
    value = objects[name]
    if isinstance(value, UnreadableObject):
        raise InputError(
            f"In {source}, {name} is {value.description}, which cannot be read. Export it with {value.export_command}"
        )
    is_unnamed_matrix = value.ndim == 2 and all(isinstance(axis, pd.RangeIndex) for axis in value.axes)
    if is_unnamed_matrix and all(dtype.kind in "fiu" for dtype in value.dtypes):
        numbers = value.to_numpy(np.float64, na_value=np.nan, copy=True)
        return RawTable(source, generate_feature_names(value.shape[1]), numbers, {}, has_header=False)
    return _convert_to_table(source, name.rpartition("$")[2], value, options.decimal)


def flatten_lists(objects: dict[str, Any], align_rows: RowAligner) -> dict[str, Any]:
    """Return `objects` without scalars, and with each list as one data frame or else as its members, LIST$MEMBER."""
    flattened: dict[str, Any] = {}
    for name, value in objects.items():
        if isinstance(value, dict):
            members = flatten_lists(value, align_rows)
            frame = merge_members(members, align_rows)
            if frame is None:
                flattened |= {f"{name}${key}": member for key, member in members.items()}
            else:
                flattened[name] = frame
        elif isinstance(value, UnreadableObject) or (value is not None and value.size > 1):
            flattened[name] = value
    return flattened


def merge_members(members: dict[str, Any], align_rows: RowAligner) -> pd.DataFrame | None:
    """Return `members` as one data frame; None unless all are readable and describe the same samples, one to one."""
    has_unreadable = any(isinstance(member, UnreadableObject) for member in members.values())
    if has_unreadable or len({len(member) for member in members.values()}) != 1:
        return None
    # An unnamed vector of IDs is a column of the list, and does not determine the order of the other members.
    tables = [
        _convert_to_table(name, name, member)
        for name, member in members.items()
        if not all(isinstance(axis, pd.RangeIndex) for axis in member.axes)
    ]
    rows_by_name = align_rows(tables)
    if rows_by_name is None:
        return None
    reordered = {name: members[name].iloc[rows] for name, rows in rows_by_name.items()}
    return concatenate_columns((members | reordered).items())


def _convert_to_table(source: str, name: str, value: Any, decimal: str | None = None) -> RawTable:
    """Convert a vector, matrix or data frame. Only a data frame numbers its rows."""
    frame = concatenate_columns([(name, value)])
    index_start = 1 if value.ndim == 2 and LEVELS_KEY in value.attrs else None
    return RawTable.from_frame(source, frame, decimal, levels=frame.attrs[LEVELS_KEY], implicit_index_start=index_start)


def concatenate_columns(members: Iterable[tuple[str, Any]], index: pd.Index | None = None) -> pd.DataFrame:
    """Concatenate `members` by column, under `index` or else the first row names that any of them has.

    A member's name, which may repeat, names a vector and prefixes the unnamed columns of a matrix.
    """
    blocks = []
    levels: dict[str, CategoryLevels] = {}
    for name, member in members:
        member_levels = member.attrs.get(LEVELS_KEY)
        if member.ndim == 1:
            member = member.to_frame(name)
            member_levels = member_levels and {name: member_levels}
        elif isinstance(member.columns, pd.RangeIndex):
            names = [f"{name}{column + 1}" for column in member.columns]
            member = member.set_axis([name] if len(names) == 1 else names, axis=1)
        levels |= member_levels or {}
        if index is None and not isinstance(member.index, pd.RangeIndex):
            index = member.index
        blocks.append(member.reset_index(drop=True))
    frame = pd.concat(blocks, axis=1) if blocks else pd.DataFrame(index=index)
    frame = frame if index is None else frame.set_axis(index)
    frame.attrs = {LEVELS_KEY: levels}
    return frame
