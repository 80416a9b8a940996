"""Resolve each column of a saved model in the kind of table that supplied it in training."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from hdselect.errors import InputError
from hdselect.io import column_lookup
from hdselect.io.cells import normalize_name
from hdselect.io.table import RawTable

type Origin = str | None
"""The prefix of a data table ("" if there is only one), or None for a sample table."""
COVARIATE_SUFFIX = " (covariate)"
"""Distinguishes a covariate of a sample table from a predictor of the same name."""


@dataclass(frozen=True)
class ColumnOrigins:
    """The training table of each column. A column that is not listed is a predictor, from a data table."""

    is_recorded: bool = False
    """False for a model that was saved from a bare estimator or in format 1 or 2."""
    has_sample_tables: bool = False
    covariates: Mapping[str, Origin] = field(default_factory=dict)
    """Until `select_covariates`, this includes every column of the sample tables."""
    roles: Mapping[str, Origin] = field(default_factory=dict)
    """The outcome, event, group and weight columns."""
    name_collisions: Sequence[Sequence[str]] = ()
    """Pairs of names that are equal up to case and spacing, but held different variables in different tables."""

    def select_covariates(self, covariates: Sequence[str]) -> Self:
        """Return a copy that lists only `covariates`, which are named as in X."""
        file_names = {name: self.get_file_name(name) for name in covariates}
        origins = {name: self.covariates[old] for name, old in file_names.items() if old in self.covariates}
        return replace(self, covariates=origins)

    def has_namesake(self, name: str) -> bool:
        """Return whether two tables held different variables under exactly this `name`."""
        return any(first == second == name for first, second in self.name_collisions)

    def rename_covariates(self, covariates: Iterable[str], feature_names: Collection[str]) -> dict[str, str]:
        """Map each of `covariates` to its name in X, which has a suffix if a different feature has that name."""
        return {
            name: name + COVARIATE_SUFFIX if self.has_namesake(name) and name in feature_names else name
            for name in covariates
        }

    def get_file_name(self, name: str) -> str:
        """Return `name` without any suffix that `rename_covariates` added."""
        file_name = name.removesuffix(COVARIATE_SUFFIX)
        return file_name if self.has_namesake(file_name) else name


def get_table_origins(table_count: int, prefixes: Sequence[str]) -> list[Origin]:
    """Return the origin of each table in the order of `JoinedTables.tables`, given the data tables' `prefixes`."""
    return [*[None] * (table_count - len(prefixes)), *prefixes[1:], prefixes[0]]


class ColumnResolver:
    """Finds training's columns in new tables, and raises `InputError` where a name could denote another variable."""

    def __init__(self, origins: ColumnOrigins, tables: Sequence[RawTable], prefixes: Sequence[str]) -> None:
        self._origins = origins
        self._tables = tables
        self._table_origins = get_table_origins(len(tables), prefixes)
        self._finders = [column_lookup.ColumnFinder([table.names]) for table in tables]
        pairs = origins.name_collisions
        self._colliding_names = {pair[index]: pair[1 - index] for pair in pairs for index in (0, 1)}

    def find_feature(self, name: str, is_required: bool = True) -> list[column_lookup.ColumnRef]:
        """Return the columns of one table that match the predictor or covariate `name`; empty if there are none.

        An ambiguous column counts as absent unless it `is_required`.
        """
        try:
            return self._find_feature(name)
        except InputError:
            if is_required:
                raise
            return []

    def _find_feature(self, name: str) -> list[column_lookup.ColumnRef]:
        for table_index, prefix in enumerate(self._table_origins):
            if prefix and name.startswith(prefix):
                found = self._search_tables(name.removeprefix(prefix), [table_index])
                if found:
                    return found
        if name in self._origins.covariates:
            return self._find_by_origin(self._origins.get_file_name(name), self._origins.covariates[name])
        if not self._origins.is_recorded and name not in self._colliding_names:
            return self._find_without_origin(name)
        data_tables = [index for index, origin in enumerate(self._table_origins) if origin is not None]
        if found := self._search_tables(name, data_tables):
            self._check_collision(name, found, is_expected_table=True)
            return found
        found = self._search_tables(name, range(len(self._tables)))
        if not found:
            return []
        if self._origins.has_sample_tables or name in self._colliding_names:
            raise InputError(
                f"The predictor {name!r} came from a data file in training, but only the sample table "
                f"{self._tables[found[0][0]].source} has a column of that name. Add the predictor to the data file."
            )
        return found  # Training had one merged table, so it does not determine the kind of table.

    def find_role(self, name: str) -> list[column_lookup.ColumnRef]:
        """Return the columns of one table that match the outcome, event, group or weight column `name`."""
        trained_names = list(self._origins.roles)
        matches = column_lookup.find_column_indices([name], trained_names)
        if not matches:
            return self._search_tables(name, range(len(self._tables)))
        trained_name = trained_names[matches[0]]
        return self._find_by_origin(name if "*" in name else trained_name, self._origins.roles[trained_name])

    def _search_tables(self, name: str, table_indices: Sequence[int]) -> list[column_lookup.ColumnRef]:
        """Return the matches in the first table that spells `name` exactly, or else in the first with any."""
        matches = [[(index, column) for _, column in self._finders[index](name)] for index in table_indices]
        exact = (found for found in matches if found and self._get_name(found[0]) == name)
        return next(exact, None) or next(filter(None, matches), [])

    def _get_name(self, location: column_lookup.ColumnRef) -> str:
        return self._tables[location[0]].names[location[1]]

    def _find_by_origin(self, name: str, origin: Origin) -> list[column_lookup.ColumnRef]:
        """Return the matches in the tables of `origin`, or else in any table."""
        expected = self._search_tables(
            name, [index for index, other in enumerate(self._table_origins) if other == origin]
        )
        found = expected or self._search_tables(name, range(len(self._tables)))
        self._check_collision(name, found, is_expected_table=bool(expected))
        return found

    def _find_without_origin(self, name: str) -> list[column_lookup.ColumnRef]:
        """Return the matches in any table. Raise `InputError` if two tables have different values under `name`."""
        found = self._search_tables(name, range(len(self._tables)))
        for table_index, table in enumerate(self._tables):
            for _, column in self._search_tables(name, [table_index]) if found and table_index != found[0][0] else ():
                first = self._tables[found[0][0]]
                if not np.array_equal(first.get_text(found[0][1]), table.get_text(column)):
                    raise InputError(
                        f"{first.source} and {table.source} both have a column {name!r}, with different values, and "
                        "this model does not record which table supplied it. Remove or rename the column that the "
                        "model does not use, or repeat the analysis."
                    )
        return found

    def _check_collision(self, name: str, found: list[column_lookup.ColumnRef], is_expected_table: bool) -> None:
        """Reject a match that could be the other variable that had this name in training."""
        other_name = self._colliding_names.get(name)
        if not found or other_name is None:
            return
        is_exact = self._get_name(found[0]) == name
        if is_expected_table:  # A single table may be a merge of training's tables.
            is_unambiguous = len(self._tables) > 1 or (is_exact and len(found) == 1)
        else:
            is_unambiguous = is_exact and other_name != name
        if not is_unambiguous:
            raise InputError(
                f"{self._get_name(found[0])!r} in {self._tables[found[0][0]].source} is ambiguous: in training, two "
                f"tables held different variables called {name!r}. Give the data and sample tables separately, each "
                "with its own column, as in training."
            )


def infer_legacy_origins(outcomes: Sequence[str], variables: Sequence[str]) -> ColumnOrigins:
    """Return what a model without recorded origins implies: a variable named like the outcome is a predictor."""
    outcome_by_key = {normalize_name(outcome): outcome for outcome in outcomes}
    keys = map(normalize_name, variables)
    collisions = [
        [outcome_by_key[key], name] for key, name in zip(keys, variables, strict=True) if key in outcome_by_key
    ]
    return ColumnOrigins(roles={outcome: None for outcome, _ in collisions}, name_collisions=collisions)
