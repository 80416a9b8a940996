"""`hdselect inspect`."""

from dataclasses import dataclass, field
from typing import Annotated

from cyclopts import Parameter

from hdselect.cli import console
from hdselect.cli.options import DATA_GROUP, DataOptions, create_dataset_options
from hdselect.errors import InputError


@Parameter(name="*", group=DATA_GROUP)
@dataclass(frozen=True)
class InspectOptions(DataOptions):
    outcome: Annotated[list[str], Parameter(show_default=False)] = field(default_factory=list, kw_only=True)


InspectOptions.__doc__ = DataOptions.__doc__  # The help of each option is read from the class's own docstring.


def run_command(data: InspectOptions) -> None:
    """Show how the files are read, and list all their problems. No model is fitted, and nothing is written."""
    from hdselect.report.inspection import build_inspection_sections
    from hdselect.workflow.inspection import inspect_input

    inspection = inspect_input(create_dataset_options(data))
    for heading, lines in build_inspection_sections(inspection).items():
        console.print_message(heading)
        console.print_notes(lines)
        console.print_message()
    if inspection.problems:
        raise InputError(*inspection.problems)
    console.print_message("Found no problem in the input." if data.outcome else "Found no problem so far.")
