"""The `Schema`: the role and type of every input column, with the rule that decided the role."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.errors import format_option, format_parameter_name
from hdselect.io.messages import DataMessage, format_count, format_list


class Rule(NamedTuple):
    """A reason for a column to have a role."""

    code: str
    """The permanent name of the rule in run.json, and the `kind` of its note."""
    role: str
    """The name of a role option such as "outcome" or "groups", or "feature", "id", "date", "ignored" or "unused"."""
    reason: str
    note: str = ""
    """The template of the rule's note, if it has one. Its fields are count, names, reason and keep."""

    @classmethod
    def from_option(cls, option: str) -> Self:
        """Return the rule for the columns that the role option `option` names."""
        return cls("option", option, f"named in {format_parameter_name(option)}")

    def build_notes(self, names: list[str]) -> list[DataMessage]:
        """Return the note on the columns `names`, or an empty list if there are none or the rule has no note."""
        text = self.note.format(
            count=format_count(len(names), "column"),
            names=format_list(names),
            reason=self.reason,
            keep=format_parameter_name("keep"),
        )
        return [DataMessage(self.code, text, names)] if text and names else []


FEATURE = Rule("default", "feature", "in a table of predictors, with no other role")
UNUSED = Rule("default", "unused", "in a sample table, and named by no option")
_DROPPED_NOTE = "Dropped {count} {reason}: {names}."
FREE_TEXT = Rule("free_text", "ignored", "of text with too many different values to be categories", _DROPPED_NOTE)
MOSTLY_MISSING = Rule("mostly_missing", "ignored", "with more than half of the values missing", _DROPPED_NOTE)
CONSTANT = Rule("constant", "ignored", "with one value throughout", _DROPPED_NOTE)


@dataclass
class TableSchema:
    """The columns of one table. Only exceptions are stored, by column index, so numeric features cost nothing."""

    source: str
    names: list[str]
    default_rule: Rule
    rules: dict[int, Rule] = field(default_factory=dict)
    types: dict[int, str] = field(default_factory=dict)
    """The type, "categorical" or "text", of each column that is not numeric."""
    levels: dict[int, list[str]] = field(default_factory=dict)
    missing_codes: dict[int | None, list[str]] = field(default_factory=dict)
    """The codes that the `na` option declares for a column or, under None, for all measurement columns."""

    def assign_role(self, columns: Iterable[int], rule: Rule) -> list[DataMessage]:
        """Give `columns` the role of `rule`, and return the rule's note on them."""
        assigned = dict.fromkeys(map(int, columns), rule)
        self.rules |= assigned
        return rule.build_notes([self.names[column] for column in assigned if self.names[column]])

    def set_levels(self, column: int, labels: Array) -> None:
        """Mark `column` as categorical, with the levels of `labels`."""
        self.types[column] = "categorical"
        self.levels[column] = sorted(set(labels) - {""})

    def get_unassigned_columns(self) -> Array:
        """Return the indices of the columns that have the default role."""
        return np.delete(np.arange(len(self.names)), list(self.rules))

    def get_row(self, column: int) -> dict[str, Any]:
        """Return the schema's row for one column."""
        rule = self.rules.get(column, self.default_rule)
        shared_codes = [] if rule.role == "id" else self.missing_codes.get(None, [])
        return {
            "table": self.source,
            "index": column,
            "name": self.names[column],
            "role": rule.role,
            "type": self.types.get(column, "numeric"),
            "levels": self.levels.get(column, []),
            "missing_codes": [*shared_codes, *self.missing_codes.get(column, [])],
            "rule": rule.code,
            "reason": rule.reason,
        }

    def iter_runs(self) -> Iterator[range]:
        """Yield the columns in order: each exception alone, and consecutive default columns together."""
        exceptions = {*self.rules, *self.types, *(column for column in self.missing_codes if column is not None)}
        start = 0
        for column in sorted(exceptions):
            if column > start:
                yield range(start, column)
            start = column + 1
            yield range(column, start)
        if start < len(self.names):
            yield range(start, len(self.names))


@dataclass(frozen=True)
class Schema:
    """One row per input column: its table, index, name, role, type, levels, missing codes, rule and reason."""

    tables: list[TableSchema]
    """The sample tables, then any further feature tables, and last the first feature table."""

    def to_frame(self, include_defaults: bool = True) -> pd.DataFrame:
        """Return the rows as a DataFrame; without `include_defaults`, only those whose role a rule has set."""
        rows = [
            table.get_row(column)
            for table in self.tables
            for column in (range(len(table.names)) if include_defaults else sorted(table.rules))
        ]
        return pd.DataFrame(rows)

    def to_record(self) -> list[dict[str, Any]]:
        """Return the entry "schema" of run.json. One row stands for `count` consecutive columns, up to `last_name`."""
        return [
            table.get_row(run[0]) | {"count": len(run), "last_name": table.names[run[-1]]}
            for table in self.tables
            for run in table.iter_runs()
        ]

    def build_level_notes(self) -> list[DataMessage]:
        """Return a note for each column in which NA, usually a missing value, was read as a country code."""
        names = [
            table.names[column] for table in self.tables for column, levels in table.levels.items() if "NA" in levels
        ]
        return [
            DataMessage(
                "na_level",
                f"Took NA in {name} as a code like its other values. If it means missing, give "
                f"{format_option('na', f'{name}=NA')}.",
                [name],
            )
            for name in names
        ]

    def with_role(self, names: Collection[str], rule: Rule, *, among_features: bool) -> Self:
        """Return a copy in which `rule` applies to the features, or else to the other columns, with one of `names`."""
        name_set = set(names)
        tables = [replace(table, rules=dict(table.rules)) for table in self.tables]
        for table in tables:
            columns = [column for column, name in enumerate(table.names) if name in name_set]
            roles = {column: table.rules.get(column, table.default_rule).role for column in columns}
            table.assign_role([column for column in columns if (roles[column] == "feature") == among_features], rule)
        return replace(self, tables=tables)
