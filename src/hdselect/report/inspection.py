"""The text that `hdselect inspect` prints."""

from collections import defaultdict

from hdselect.core.outcomes import Continuous
from hdselect.data.dataset import Dataset
from hdselect.data.inference.column_types import format_value_counts
from hdselect.data.schema import Rule, Schema
from hdselect.errors import format_parameter_name
from hdselect.io.messages import DataMessage, format_count, format_list
from hdselect.report.design import describe_design
from hdselect.report.wording import get_wording
from hdselect.results.inspection import Inspection

# The names that are printed for one role and reason. A heuristic: about two lines.
_MAX_LISTED_NAMES = 12
_HEADING_BY_NOTE_KIND = {
    **dict.fromkeys(["matched", "few_matches", "joined_by_row_order", "unmatched_samples"], "Join"),
    **dict.fromkeys(["binary_outcome", "ordinal_outcome", "event", "competing_events", "outcome_outliers"], "Outcome"),
    **dict.fromkeys(["groups", "strata", "uncompared_samples"], "Design"),
}


def build_inspection_sections(inspection: Inspection) -> dict[str, list[str]]:
    """Return the lines of each section by its heading, without empty sections."""
    sections: dict[str, list[str]] = {name: [] for name in ("Shape", "Join", "Outcome", "Design", "Roles", "Notes")}
    schema = inspection.schema
    dataset = inspection.dataset
    if schema is not None:
        sections["Shape"] = _describe_shape(schema, inspection.sample_count, dataset)
        sections["Roles"] = _describe_roles(schema)
    if dataset is not None:
        sections["Outcome"].append(_describe_outcome(dataset))
        sections["Design"].append(f"{describe_design(dataset)}.")
    elif not inspection.has_outcome:
        sections["Outcome"].append(
            f"None is named. Give {format_parameter_name('outcome')} to check it and the design. Its location also "
            "shows whether a table has its samples in rows or in columns."
        )
    for note in _remove_role_notes(inspection.notes, schema):
        sections[_HEADING_BY_NOTE_KIND.get(note.kind, "Notes")].append(str(note))
    return {heading: lines for heading, lines in sections.items() if lines}


def _describe_shape(schema: Schema, sample_count: int, dataset: Dataset | None) -> list[str]:
    """Return the samples and variables to be analysed, and the width of each table with its samples in rows."""
    total = format_count(sample_count, "sample")
    if dataset is not None:
        total += f" and {format_count(dataset.n_variables, 'variable')} to analyse"
    lines = [f"{total}."]
    for table in [schema.tables[-1], *schema.tables[:-1]]:
        rules = [table.rules.get(column, table.default_rule) for column in range(len(table.names))]
        feature_count = sum(rule.role == "feature" for rule in rules)
        lines.append(f"{table.source}: {format_count(len(rules), 'column')}, {feature_count:,} with the role feature.")
    return lines


def _describe_outcome(dataset: Dataset) -> str:
    text = f"{dataset.outcome}: {get_wording(dataset).type_name}"
    if dataset.kind is Continuous:
        return f"{text}, from {dataset.y.min():.4g} to {dataset.y.max():.4g}, with median {dataset.y.median():.4g}."
    if len(dataset.classes) > 2:
        return f"{text}, {format_value_counts(dataset.y)}."
    return f"{text}."  # A note gives the counts of two classes, or of events.


def _describe_roles(schema: Schema) -> list[str]:
    """Return one line for each table and rule that set a role."""
    names_by_rule: dict[tuple[str, Rule], list[str]] = defaultdict(list)
    for table in schema.tables:
        for column, rule in sorted(table.rules.items()):
            names_by_rule[table.source, rule].append(table.names[column] or f"column {column + 1}")
    return [
        f"{format_list(names, _MAX_LISTED_NAMES)} in {source}: {rule.role} ({rule.reason})."
        for (source, rule), names in names_by_rule.items()
    ]


def _remove_role_notes(notes: list[DataMessage], schema: Schema | None) -> list[DataMessage]:
    """Return the distinct `notes`, without those that `_describe_roles` repeats."""
    rule_codes = {rule.code for table in (schema.tables if schema else ()) for rule in table.rules.values()}
    return list({note.text: note for note in notes if note.kind not in rule_codes}.values())
