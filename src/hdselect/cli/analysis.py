"""Run an analysis for a command, and print its progress and results."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hdselect.cli import console
from hdselect.cli.options import DataOptions, RunOptions, create_dataset_options
from hdselect.core.threads import ProgressCallback
from hdselect.data.dataset import Dataset
from hdselect.report.analysis import build_analysis_report, describe_skipped_step
from hdselect.report.content import ReportContent
from hdselect.report.data import describe_dataset
from hdselect.report.formatting import format_columns, get_visible_columns
from hdselect.report.prediction import build_prediction_part, describe_survival_curve_notice
from hdselect.results.analysis import AnalysisResult, SkippedStep
from hdselect.workflow.analyse import analyse
from hdselect.workflow.compilation import compile_in_background
from hdselect.workflow.listener import ProgressListener

if TYPE_CHECKING:
    import pandas as pd

# The number of selected variables that are printed. A heuristic: about one screen.
_MAX_PRINTED_ROWS = 50
# The number of top-ranked variables that are printed if none is selected. A heuristic.
_DEFAULT_TOP_COUNT = 10


def run_analysis(
    command: str, data: DataOptions, options: RunOptions, method: str | None, **method_options: Any
) -> None:
    """Call `analyse` with `method` and `method_options`, print the findings and write the output directory."""
    source = create_dataset_options(data)
    with run_on_console(command, options, runs_rankings=method_options.get("rankings", False)) as common_options:
        analyse(source, method, **common_options, **method_options)


@contextmanager
def run_on_console(command: str, options: RunOptions, *, runs_rankings: bool) -> Iterator[dict[str, Any]]:
    """Yield the keywords of `CommonOptions` for a run of `command` that prints, and then say where its results are.

    If the run includes the rankings, a second process can meanwhile compile the kernels of its later steps.
    """
    output_directory = options.out or Path(f"{command}-results")
    with console.announce_compilation(compile_in_background(options.jobs) if runs_rankings else None):
        yield asdict(replace(options, out=output_directory)) | {"observer": ConsoleListener()}
    console.print_message(f"\nResults are in {output_directory}/")
    if options.report:
        console.print_message(f"Open {output_directory / 'report.html'} in a browser.")


class ConsoleListener(ProgressListener):
    """A listener that prints the progress and the findings of an analysis."""

    def report_dataset(self, dataset: Dataset) -> None:
        console.print_message(f"Read {describe_dataset(dataset)}")
        console.print_notes(dataset.notes)

    def track_stage(self, label: str) -> AbstractContextManager[ProgressCallback]:
        return console.show_progress(label)

    def report_skipped_step(self, step: SkippedStep) -> None:
        _print_warnings([describe_skipped_step(step)])

    def report_selection(self, result: AnalysisResult) -> None:
        content = build_analysis_report(result)
        if content.overview is not None:
            console.print_frame(content.overview)
        console.print_message()
        for question, answer in content.answers:
            console.print_message(f"{question}\n- {answer}")
        for sentence in content.findings:
            console.print_message(sentence)
        _print_ranking(result, content)
        console.print_message()
        console.print_message(content.caveats[0])
        _print_warnings(content.warnings)

    def announce_survival_curves(self, n_folds: int) -> None:
        console.print_message(describe_survival_curve_notice(n_folds))

    def report_cross_validation(self, result: AnalysisResult) -> None:
        prediction = build_prediction_part(result)
        for sentence in prediction.findings:
            console.print_message(sentence)
        _print_warnings(prediction.warnings)


def _print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        console.print_message(f"Warning: {warning}")


def _print_ranking(result: AnalysisResult, content: ReportContent) -> None:
    """Print the selected variables, and the top of the ranking if it was requested or nothing was selected."""
    table = result.variables
    selected = table[table["selected"]]
    if len(selected):
        _print_variables(selected.head(_MAX_PRINTED_ROWS), content, excluded_columns=["selected"])
    if len(selected) > _MAX_PRINTED_ROWS:
        console.print_message(f"  ... and {len(selected) - _MAX_PRINTED_ROWS:,} more, in variables.csv.")
    top_count = result.config.top_count or (0 if len(selected) else _DEFAULT_TOP_COUNT)
    if top_count:
        console.print_message(
            f"\nThe top {min(top_count, len(table))} of the ranking. Those not selected carry no guarantee:"
        )
        _print_variables(table.head(top_count), content, excluded_columns=[] if len(selected) else ["coefficient"])


def _print_variables(table: pd.DataFrame, content: ReportContent, excluded_columns: Iterable[str]) -> None:
    """Print the non-empty console columns of `table`, except those in `excluded_columns`."""
    columns = {
        name: column
        for name, column in get_visible_columns(table, content.columns).items()
        if column.on_console and name not in excluded_columns
    }
    cells_by_label = {
        column.label: cells
        for column, cells in zip(columns.values(), format_columns(table, columns), strict=True)
        if any(cells)
    }
    rows = list(zip(map(str, table.index), *cells_by_label.values(), strict=True))
    console.print_message()
    console.print_table(["Variable", *cells_by_label], rows)
