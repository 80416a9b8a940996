"""`hdselect inspect`: read and check the input as an analysis would, and fit no model."""

from hdselect.data.checks.batches import check_batches
from hdselect.data.checks.input_checks import check_class_sizes
from hdselect.data.loader import build_dataset, parse_input
from hdselect.data.options import DatasetOptions
from hdselect.data.outlier_notes import build_outlier_notes
from hdselect.data.strata import resolve_strata
from hdselect.errors import InputError, collect_problems
from hdselect.io.messages import DataMessage
from hdselect.results.inspection import Inspection


def inspect_input(source: DatasetOptions) -> Inspection:
    """Return what can be determined about `source`. Problems of the input are returned, not raised."""
    notes: list[DataMessage] = []
    has_outcome = bool(source.outcome)
    problems = []
    parsed = None
    try:
        with collect_problems():
            parsed = parse_input(source, notes)
            check_class_sizes(parsed)
        if has_outcome:
            dataset = check_batches(resolve_strata(build_dataset(source, parsed, notes)))
            notes = [*dataset.notes, *build_outlier_notes(dataset)]
            return Inspection(has_outcome, notes, [], dataset.schema, dataset.n_samples, dataset)
    except InputError as error:
        problems = error.problems
    if parsed is None:
        return Inspection(has_outcome, notes, problems)
    for feature_table in parsed.feature_tables:
        if feature_table.preparation is None:  # A preparation filters its own columns.
            feature_table.matrix_builder.drop_constant_columns()
    notes += [note for note in parsed.reader.build_notes() if note not in notes]
    return Inspection(has_outcome, notes, problems, parsed.schema, len(parsed.role_columns.tables[-1]))
