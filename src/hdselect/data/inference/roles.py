"""Locate and parse the columns to which options give a role, such as the outcome, covariates and groups."""

from collections.abc import Iterator, Sequence, Set
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.core.outcomes import Continuous
from hdselect.data import survival
from hdselect.data.checks import sentinel_values
from hdselect.data.inference.column_types import ColumnReader, get_missing_mask
from hdselect.data.inference.identifiers import find_id_columns
from hdselect.data.options import ROLE_OPTIONS, DatasetOptions
from hdselect.data.outcome import ParsedOutcome, parse_outcome
from hdselect.data.status_codes import StatusCodes
from hdselect.errors import InputError, defer_error, format_option, format_parameter_name
from hdselect.io import column_lookup
from hdselect.io.messages import DataMessage
from hdselect.io.table import RawTable
from hdselect.io.value_labels import CategoryLevels

_MIN_LABEL_AGREEMENT = 0.9
"""Fraction of rows in which the labels of two copies of one categorical variable correspond. Heuristic."""
_MIN_VALUE_AGREEMENT = 0.7
"""Two numeric columns are one variable if a larger fraction of their values agree. Heuristic: allows corrections."""
_VALUE_TOLERANCE = 0.01
"""Relative difference up to which two values agree. Heuristic: allows rounding."""
_MIN_RANK_CORRELATION = 0.995
"""Two numeric columns are also one variable above this absolute rank correlation. Heuristic: allows rescaling."""


@dataclass(frozen=True)
class RoleColumns:
    """The columns that have a role, in row-aligned tables."""

    tables: list[RawTable]
    locations: dict[str, list[column_lookup.ColumnRef]]
    values: dict[str, dict[str, Array]]
    """The parsed columns, by role and then by name."""
    invalid_roles: Set[str] = frozenset()
    """The roles with a column whose parsing error was deferred. Such a column holds zeros."""

    @classmethod
    def from_tables(cls, options: DatasetOptions, tables: list[RawTable], reader: ColumnReader) -> Self:
        """Locate and parse the role columns that `options` names."""
        locations = _locate_roles(options.names_by_role, tables)
        values: dict[str, dict[str, Array]] = {role: {} for role in locations}
        invalid_roles: set[str] = set()
        for role, role_locations in locations.items():
            unique_names = column_lookup.deduplicate_names(
                [tables[table].names[column] for table, column in role_locations]
            )
            for name, (table, column) in zip(unique_names, role_locations, strict=True):
                is_time = role == "outcome" and bool(options.event)
                parsed = None
                with defer_error():
                    parsed = read_role_column("time" if is_time else role, tables[table], column, reader)
                if parsed is None:
                    invalid_roles.add(role)
                values[role][name] = np.zeros(len(tables[table])) if parsed is None else parsed
        return cls(tables, locations, values, invalid_roles)

    def take(self, rows: Array) -> Self:
        """Return a copy with only `rows`."""
        tables = [table.take(rows) for table in self.tables]
        values = {
            role: {name: column[rows] for name, column in role_values.items()}
            for role, role_values in self.values.items()
        }
        return replace(self, tables=tables, values=values)

    def get_single_column(self, role: str) -> Array | None:
        """Return the values of a role that takes one column, or None if it has none."""
        return next(iter(self.values[role].values()), None)

    def get_strata(self, index: pd.Index) -> pd.Series | None:
        """Return the stratum labels under their column's name, or None if there are none."""
        return next((pd.Series(labels, index, name=name) for name, labels in self.values["strata"].items()), None)

    def get_model_names(self, kept_names: Sequence[str]) -> list[str]:
        """Return the names of the columns that have a role, and `kept_names`. None of them can imply groups."""
        return [*(name for role_values in self.values.values() for name in role_values), *kept_names]

    def get_declared_levels(self, role: str) -> dict[str, CategoryLevels]:
        """Return the levels that the files declare for the columns of `role`, by name."""
        columns = [(self.tables[table_index], column) for table_index, column in self.locations[role]]
        declared = [table.categorical.get(table.names[column]) for table, column in columns]
        return {name: levels for name, levels in zip(self.values[role], declared, strict=True) if levels}

    def get_missing_masks(self) -> dict[str, Array]:
        """Return the mask of missing values of every role column, by name."""
        return {
            name: get_missing_mask(values)
            for role_values in self.values.values()
            for name, values in role_values.items()
        }

    def iter_unused_columns(self, excluded: Sequence[str]) -> Iterator[tuple[RawTable, int]]:
        """Yield (table, column index) for the columns without a role, except `excluded` and serially numbered ones."""
        used_names = set(self.get_model_names(excluded))
        for table in self.tables:
            yield from ((table, column) for column in table.unnumbered_columns if table.names[column] not in used_names)


def _resolve_role(role: str, requested_names: Sequence[str], tables: list[RawTable]) -> list[column_lookup.ColumnRef]:
    """Return the columns of `role`. The error for an absent one is deferred, unless it defines the outcome."""
    locations = []
    for name in column_lookup.split_name_lists(requested_names, [table.names for table in tables]):
        with nullcontext() if role in ("outcome", "event") else defer_error():
            locations += column_lookup.resolve_columns([name], tables)
    return list(dict.fromkeys(locations))


def _locate_roles(
    requested: dict[str, Sequence[str]], tables: list[RawTable]
) -> dict[str, list[column_lookup.ColumnRef]]:
    """Return the column locations of each role. Raise `InputError` if roles conflict or have too many columns."""
    roles = {role: _resolve_role(role, requested_names, tables) for role, requested_names in requested.items()}
    for role, requested_names in requested.items():
        if any("*" in name for name in requested_names):  # A wildcard never selects ID columns.
            ids = {
                (table, column)
                for table in {table for table, _ in roles[role]}
                for column in find_id_columns(tables[table])
            }
            roles[role] = [location for location in roles[role] if location not in ids]
    if requested["outcome"] and not roles["outcome"]:
        raise InputError(f"{format_parameter_name('outcome')} must name a column of measurements.")
    list_roles = ["covariates"] if roles["event"] else ["covariates", "outcome"]
    for role in roles:
        if len(roles[role]) > 1 and role not in list_roles:
            raise InputError(f"{format_parameter_name(role)} takes one column here; got {len(roles[role])}.")
    role_by_location: dict[column_lookup.ColumnRef, str] = {}
    for role in ("outcome", "event", "covariates"):
        for table, column in roles[role]:
            first_role = role_by_location.setdefault((table, column), role)
            if first_role != role:
                raise InputError(
                    f"{tables[table].names[column]} is named in both {format_parameter_name(first_role)} and "
                    f"{format_parameter_name(role)}."
                )
    return roles


def read_role_column(role: str, table: RawTable, column: int, reader: ColumnReader) -> Array:
    """Parse and validate a column for `role`, which is a key of `ROLE_OPTIONS` or "time"."""
    if ROLE_OPTIONS.get(role) == "labels":
        return table.get_text(column)
    is_nonnegative_role = role in ("weights", "time")
    values = reader.read_numeric(table, column) if is_nonnegative_role else reader.read_values(table, column)
    if values.dtype != object and role != "weights" and table.names[column] not in reader.numeric:
        sentinel_values.check_sentinel_values(table, np.array([column]))
    if is_nonnegative_role and (values < 0).any():
        row = (values < 0).argmax()
        raise InputError(
            f"{'Weights' if role == 'weights' else 'Survival times'} must not be negative, "
            f"but {table.describe_cell(row, column)} is {values[row]:g}."
        )
    return values


def resolve_column_names(requested_names: Sequence[str], tables: list[RawTable]) -> list[str]:
    """Return the matches of `requested_names` in all `tables`. A name without a match raises `InputError`."""
    if not requested_names:
        return []
    headers = [table.names for table in tables]
    patterns = column_lookup.split_name_lists(requested_names, headers)
    for name in column_lookup.find_missing_names(patterns, headers):
        with defer_error():
            raise column_lookup.build_missing_column_error(name, [table.source for table in tables], headers)
    return [
        table.names[column] for table in tables for column in column_lookup.find_column_indices(patterns, table.names)
    ]


def read_outcome(
    role_columns: RoleColumns,
    options: DatasetOptions,
    notes: list[DataMessage],
    training_codes: StatusCodes | None = None,
) -> ParsedOutcome:
    """Return the outcome. Raise `InputError` if an unused column suggests delayed entry or censoring."""
    outcomes = role_columns.values["outcome"]
    unused = role_columns.iter_unused_columns(
        resolve_column_names([*options.exclude, *options.keep], role_columns.tables)
    )
    if options.event:
        if options.kind:
            raise InputError(
                f"{format_parameter_name('event')} makes the outcome survival, so it cannot go with "
                f"{format_option('kind')}."
            )
        [(time_name, times)] = outcomes.items()
        [(event_name, status)] = role_columns.values["event"].items()
        with defer_error():
            survival.check_no_delayed_entry(times, unused)
        levels = role_columns.get_declared_levels("event").get(event_name)
        return survival.parse_survival_outcome(
            (time_name, times), (event_name, status), options, levels, training_codes or {}, notes
        )
    if options.censored_value is not None:
        raise InputError(f"{format_parameter_name('censored_value')} needs {format_option('event')}.")
    name = next(iter(outcomes))
    target = parse_outcome(
        outcomes, options.kind, options.event_value, role_columns.get_declared_levels("outcome").get(name), notes
    )
    if target.kind is Continuous and not options.kind:
        survival.check_no_event_column(name, target.y.to_numpy(), unused)
    return target


def is_same_variable(left_table: RawTable, left_column: int, right_table: RawTable, right_column: int) -> bool:
    """Return whether two columns could be one variable, possibly recoded, rescaled or partly corrected."""
    left = left_table.numbers[:, left_column]
    right = right_table.numbers[:, right_column]
    is_complete = np.isfinite(left) & np.isfinite(right)
    if left_table.has_words(left_column) or len(set(left[is_complete])) <= 2:
        contingency = pd.crosstab(left_table.get_text(left_column), right_table.get_text(right_column)).drop(
            index="", columns="", errors="ignore"
        )
        agreeing_count = min(contingency.max(axis=0).sum(), contingency.max(axis=1).sum())
        return bool(agreeing_count >= _MIN_LABEL_AGREEMENT * contingency.to_numpy().sum())
    if is_complete.sum() < 3 or len(set(right[is_complete])) < 2:
        return False
    ranks = [np.unique(values[is_complete], return_inverse=True)[1] for values in (left, right)]
    is_close = np.isclose(left[is_complete], right[is_complete], rtol=_VALUE_TOLERANCE)
    return bool(
        is_close.mean() > _MIN_VALUE_AGREEMENT or abs(np.corrcoef(ranks[0], ranks[1])[0, 1]) > _MIN_RANK_CORRELATION
    )
