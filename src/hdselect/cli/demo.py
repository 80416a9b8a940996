"""`hdselect demo`."""

from hdselect.cli import console
from hdselect.cli.options import DEFAULT_RUN_OPTIONS, RunOptions


def run_command(*, options: RunOptions = DEFAULT_RUN_OPTIONS) -> None:
    """Analyse simulated expression data with a known truth, and save those data with the results."""
    from hdselect.cli.analysis import run_on_console
    from hdselect.workflow.context import CommonOptions
    from hdselect.workflow.demo import EXPRESSION_FILE, N_TRUE_GENES, OUTCOME, SAMPLES_FILE, run_demo_workflow

    console.print_message(
        f"Simulating data in which {N_TRUE_GENES} genes drive the {OUTCOME}, and neighbouring genes are correlated."
    )
    with run_on_console("demo", options, runs_rankings=True) as common_options:
        run_demo_workflow(CommonOptions(**common_options))
    expression_path = common_options["out"] / EXPRESSION_FILE
    samples_path = common_options["out"] / SAMPLES_FILE
    console.print_message("The same analysis, as you would run it on files of your own:\n")
    console.print_message(f"  hdselect analyse {expression_path} --samples {samples_path} --outcome {OUTCOME}")
