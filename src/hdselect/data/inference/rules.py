"""The ordered rules that give each input column its role. The first rule that matches a column decides."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from hdselect.arrays import Array
from hdselect.data.checks.aggregate_rows import find_aggregate_columns
from hdselect.data.inference.date_columns import find_date_columns
from hdselect.data.inference.identifiers import find_id_columns, find_subject_columns
from hdselect.data.inference.roles import RoleColumns, is_same_variable, resolve_column_names
from hdselect.data.join.merge import FeatureTableIndex
from hdselect.data.options import DatasetOptions
from hdselect.data.schema import FEATURE, UNUSED, Rule, Schema, TableSchema
from hdselect.errors import format_parameter_name
from hdselect.io import column_lookup
from hdselect.io.messages import DataMessage
from hdselect.io.missing_values import resolve_missing_code
from hdselect.io.table import RawTable

# Counters of HTSeq and STAR for reads that were assigned to no gene.
_UNASSIGNED_READ_NAMES = frozenset(
    {"__no_feature", "__ambiguous", "__too_low_aQual", "__not_aligned", "__alignment_not_unique"}
    | {"no_feature", "too_low_aQual", "not_aligned", "alignment_not_unique"}
    | {"N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"}
)
_INFERRED_NOTE = "Not used as predictors, being {reason}: {names}. {keep} overrules that."


class _RuleInput(NamedTuple):
    """One table, with the roles that earlier rules have assigned."""

    table: RawTable
    schema: TableSchema
    location: FeatureTableIndex
    role_columns: RoleColumns
    options: DatasetOptions

    def find_columns(self, names: Iterable[str]) -> list[int]:
        """Return the indices of the columns with one of `names`."""
        name_set = set(names)
        return [column for column, name in enumerate(self.table.names) if name in name_set] if name_set else []


def _find_role_copies(data: _RuleInput) -> list[int]:
    """Return the columns that repeat a role column of another table, in name and in values."""
    tables = data.role_columns.tables
    originals = {
        tables[table_index].names[column]: (tables[table_index], column)
        for locations in data.role_columns.locations.values()
        for table_index, column in locations
        if table_index != data.location.table_index
    }
    return [
        column
        for column in data.find_columns(originals)
        if is_same_variable(data.table, column, *originals[data.table.names[column]])
    ]


_ROLE_RULES: Sequence[tuple[Rule, Callable[[_RuleInput], Iterable[int]]]] = (
    (Rule("role_copy", "ignored", "a copy of a column that has a role in another table"), _find_role_copies),
    (
        Rule("excluded", "ignored", "excluded on request", "Left out {count}: {names}."),
        lambda data: data.find_columns(resolve_column_names(data.options.exclude, data.role_columns.tables)),
    ),
    (
        Rule("sample_annotation", "unused", "a sample annotation in the file's format, and named by no option"),
        lambda data: data.find_columns(data.table.metadata_names),
    ),
    (
        Rule("sample_ids", "id", "the sample IDs", "Sample IDs are in the column {names}."),
        lambda data: [] if data.location.id_column is None else [data.location.id_column],
    ),
    (
        Rule("relatives", "id", "labels of samples that belong together", _INFERRED_NOTE),
        lambda data: [] if data.options.independent else find_subject_columns(data.table),
    ),
    (Rule("id_columns", "id", "IDs, row numbers or free text", _INFERRED_NOTE), lambda data: data.location.id_columns),
    (
        Rule("empty", "ignored", "without a name or a value"),
        lambda data: [column for column in data.find_columns([""]) if not any(data.table.get_text(column))],
    ),
    (
        Rule("dates", "date", "dates", _INFERRED_NOTE),
        lambda data: find_date_columns(data.table, data.schema.get_unassigned_columns()),
    ),
    (
        Rule("summary_columns", "ignored", "summaries of the others", _INFERRED_NOTE),
        lambda data: find_aggregate_columns(data.table, data.schema.get_unassigned_columns()),
    ),
    (
        Rule("unassigned_reads", "ignored", "reads of no gene", _INFERRED_NOTE),
        lambda data: data.find_columns(_UNASSIGNED_READ_NAMES),
    ),
)
_UNCONDITIONAL_RULE_CODES = ("role_copy", "excluded", "sample_ids")
"""The rules that `keep` and `categorical` do not override."""


def infer_schema(
    role_columns: RoleColumns,
    feature_tables: Sequence[FeatureTableIndex],
    options: DatasetOptions,
    notes: list[DataMessage],
) -> Schema:
    """Return the roles of all columns. Add notes on those of `feature_tables` that are not features."""
    schemas = {}
    for location, prefix in zip(feature_tables, options.prefixes, strict=True):
        schema = _apply_rules(location, FEATURE, role_columns, options.select_table(prefix), notes)
        notes += _build_namesake_notes(role_columns, role_columns.tables[location.table_index], schema)
        schemas[location.table_index] = schema
    for table_index, table in enumerate(role_columns.tables):
        if table_index not in schemas:
            location = FeatureTableIndex(table_index, None, find_id_columns(table))
            table_options = options.select_table(options.prefixes[0])
            schemas[table_index] = _apply_rules(location, UNUSED, role_columns, table_options, [])
    return Schema([schemas[table_index] for table_index in sorted(schemas)])


def _apply_rules(
    location: FeatureTableIndex,
    default_rule: Rule,
    role_columns: RoleColumns,
    options: DatasetOptions,
    notes: list[DataMessage],
) -> TableSchema:
    """Return the schema of one table: first the roles that options give, then those of `_ROLE_RULES`."""
    table = role_columns.tables[location.table_index]
    schema = TableSchema(table.source, table.names, default_rule)
    schema.types = {column: "text" for column in table.text if table.has_words(column)}
    for entry in options.files.na:
        code, code_columns = resolve_missing_code(entry, table.names)
        for column in [None] if code_columns is None else code_columns:
            schema.missing_codes.setdefault(column, []).append(code)
    for role, locations in reversed(role_columns.locations.items()):  # Of two roles, the first is recorded.
        columns = [column for table_index, column in locations if table_index == location.table_index]
        schema.assign_role(columns, Rule.from_option(role))
    data = _RuleInput(table, schema, location, role_columns, options)
    kept = set(data.find_columns(resolve_column_names([*options.keep, *options.categorical], role_columns.tables)))
    for rule, find_columns in _ROLE_RULES:
        exempt = () if rule.code in _UNCONDITIONAL_RULE_CODES else kept
        columns = [column for column in find_columns(data) if column not in schema.rules and column not in exempt]
        notes += schema.assign_role(columns, rule)
    return schema


def record_role_types(
    schema: Schema, locations: dict[str, list[column_lookup.ColumnRef]], values_by_role: dict[str, dict[str, Array]]
) -> None:
    """Record in `schema` the types of the outcome, event and covariate columns, as the model uses them."""
    for role in ("outcome", "event", "covariates"):
        for (table_index, column), values in zip(locations[role], values_by_role[role].values(), strict=True):
            if values.dtype == object:
                schema.tables[table_index].set_levels(column, values)
            else:
                schema.tables[table_index].types.pop(column, None)


def _build_namesake_notes(role_columns: RoleColumns, data: RawTable, schema: TableSchema) -> list[DataMessage]:
    """Return a note for each predictor of `data` that is named like a covariate, event, group or weight column."""
    notes = []
    for role, locations in role_columns.locations.items():
        for table_index, column in locations if role != "outcome" else ():
            table = role_columns.tables[table_index]
            name = table.names[column]
            if name in data.column_by_name and data.column_by_name[name] not in schema.rules:
                text = (
                    f"{name} in {data.source} stays a predictor: its values differ from those of {name} in "
                    f"{table.source}, which is used for {format_parameter_name(role)}."
                )
                notes.append(DataMessage("name_collision", text, [name]))
    return notes
