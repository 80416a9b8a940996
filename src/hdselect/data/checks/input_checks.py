"""The checks of parsed input. They are independent of each other, so one error reports all that fail."""

from typing import NamedTuple

from hdselect.arrays import Array
from hdselect.data.column_origins import ColumnOrigins
from hdselect.data.feature_table import FeatureTable
from hdselect.data.inference import sample_groups
from hdselect.data.inference.column_types import ColumnReader, format_value_counts
from hdselect.data.inference.identifiers import is_subject_column
from hdselect.data.inference.roles import RoleColumns, read_outcome
from hdselect.data.options import DatasetOptions
from hdselect.data.outcome import ParsedOutcome
from hdselect.data.schema import Schema
from hdselect.errors import InputError, defer_error, format_option


class ParsedInput(NamedTuple):
    """The role columns and feature tables, after their roles and types have been inferred."""

    options: DatasetOptions
    role_columns: RoleColumns
    feature_tables: list[FeatureTable]
    table_indices: list[int]
    """The index of each of `feature_tables` in `role_columns.tables` and `schema.tables`."""
    schema: Schema
    origins: ColumnOrigins
    reader: ColumnReader


def _parse_outcome(data: ParsedInput) -> ParsedOutcome | None:
    """Return the outcome, or None if there is none or its cells have a problem already."""
    if data.options.outcome and data.role_columns.invalid_roles.isdisjoint({"outcome", "event"}):
        return read_outcome(data.role_columns, data.options.select_table(data.options.prefixes[0]), [])
    return None


def check_class_sizes(data: ParsedInput) -> None:
    """Raise `InputError` for a class of one sample. No method can fit it, though a validation cohort may have one."""
    outcome = _parse_outcome(data)
    if outcome is None or not outcome.classes:
        return
    sizes = outcome.y.value_counts()
    if sizes.min() < 2:
        label = sizes.idxmin() if len(outcome.classes) > 2 else outcome.classes[int(sizes.idxmin())]
        raise InputError(
            f"The class {label!r} of {outcome.name} has only 1 sample; each needs at least 2. Correct the label if it "
            f"is mistyped, or leave the sample out with {format_option('where')}."
        )


def check_covariate_levels(covariates: dict[str, Array]) -> None:
    """Raise `InputError` for each covariate that has more levels than half the samples, unless it names subjects."""
    for name, values in covariates.items():
        with defer_error():
            has_many_levels = values.dtype == object and len(set(values)) > max(2, len(values) / 2)
            if has_many_levels and not is_subject_column(name, values):
                raise InputError(
                    f"The covariate {name} has too many categories to adjust for: {format_value_counts(values)}. "
                    f"If it names patients, give it to {format_option('groups')} instead."
                )


def _check_subject_counts(data: ParsedInput) -> None:
    if not data.options.independent and not data.options.groups:
        used_names = data.role_columns.get_model_names(data.options.keep)
        for name, labels in sample_groups.find_subject_groupings(data.role_columns.tables, used_names):
            sample_groups.check_source_count([name], labels)


def _check_missing_policy(data: ParsedInput) -> None:
    for feature_table in data.feature_tables if data.options.missing == "refuse" else ():
        feature_table.matrix_builder.check_no_missing()


_CHECKS = (
    _parse_outcome,
    lambda data: check_covariate_levels(data.role_columns.values["covariates"]),
    _check_subject_counts,
    _check_missing_policy,
)
_FEATURE_TABLE_CHECKS = (
    FeatureTable.check_preparation,
    FeatureTable.check_ambiguous_columns,
    FeatureTable.check_sentinel_values,
)


def run_checks(data: ParsedInput) -> None:
    """Run every check. Inside `collect_problems`, a failure does not prevent the later ones."""
    for check in _CHECKS:
        with defer_error():
            check(data)
    for feature_table in data.feature_tables:
        for check_table in _FEATURE_TABLE_CHECKS:
            with defer_error():
                check_table(feature_table)
