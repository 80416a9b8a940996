"""`hdselect study NAME`: one subcommand for each of the papers' experiments."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import App, Parameter

from hdselect.cli import console
from hdselect.cli.options import METHOD_OPTION, DataOptions, create_dataset_options, split_names

if TYPE_CHECKING:
    from hdselect.studies import Study

app = App(name="study", help="Repeat one of the papers' experiments. Each gives a table and a figure.")

NamesOption = Annotated[list[str] | None, METHOD_OPTION]
DesignOption = Annotated[Literal["I", "II", "III", "IV", "V", "VI"], METHOD_OPTION]
TestOption = Annotated[Literal["binomial", "permutation"], METHOD_OPTION]
FlagOption = Annotated[bool, METHOD_OPTION, Parameter(show_default=False)]


@Parameter(name="*", group="Run and results")
@dataclass(frozen=True, kw_only=True)
class StudyOptions:
    """How to run a study.

    Parameters
    ----------
    quick
        A smaller version, which takes a minute at most.
    repetitions
        Data sets or seeds. By default the paper's number.
    out
        The output directory. By default study-NAME.
    seed
        The same seed gives the same result.
    jobs
        The number of threads. By default, every core.
    report
        Write report.html and the figure, as by default.
    force
        Replace a different result in the output directory.
    """

    quick: Annotated[bool, Parameter(show_default=False)] = False
    repetitions: int | None = None
    out: Path | None = None
    seed: int = 0
    jobs: Annotated[int | None, Parameter(alias="--n-jobs")] = None
    report: Annotated[bool, Parameter(negative="--no-report", show_default=False)] = True
    force: Annotated[bool, Parameter(show_default=False)] = False


_DEFAULT_OPTIONS = StudyOptions()


def _run_and_print_study(
    name: str,
    study: Callable[..., Study],
    options: StudyOptions,
    quick_settings: dict[str, Any],
    input_record: dict[str, Any] | None = None,
    **requested_settings: Any,
) -> None:
    """Run `study`, print its table and write the output directory.

    With --quick, `quick_settings` replace the defaults of `study`. The `requested_settings` that are not None override
    both. `input_record` identifies the input data in run.json.
    """
    from hdselect.cli.analysis import ConsoleListener
    from hdselect.report.study import format_study_table
    from hdselect.workflow.study import run_study_workflow

    requested_settings |= {"repetitions": options.repetitions, "seed": options.seed}
    overrides = {key: value for key, value in requested_settings.items() if value is not None}
    settings = (quick_settings if options.quick else {}) | overrides
    record = {"command": "study", "study": name, "settings": settings, **(input_record or {})}
    output_directory = options.out or Path(f"study-{name}")
    with console.announce_compilation():
        result = run_study_workflow(
            study, record, output_directory, ConsoleListener(), options.jobs, force=options.force, report=options.report
        )
    console.print_message(result.title)
    console.print_frame(format_study_table(result))
    console.print_message("\n" + "\n".join(result.notes))
    console.print_message(f"\nResults are in {output_directory}.")


def _load_study_data(data: DataOptions, random_genes: bool) -> tuple[Any, Any, dict[str, Any]]:
    """Print the data messages, and return X, the survival times and the description of the input for run.json."""
    from hdselect.workflow.study import read_study_data

    X, times, input_record, notes = read_study_data(create_dataset_options(data), random_genes)
    console.print_notes(notes)
    return X, times, input_record


def _get_semi_real_quick_settings(repetitions: int) -> dict[str, Any]:
    """Return the --quick settings of the semi-real study, which omit the slow Precision LASSO."""
    from hdselect.studies.hilasso_paper import DEFAULT_METHODS

    return {"repetitions": repetitions, "methods": [name for name in DEFAULT_METHODS if name != "precision-lasso"]}


@app.command(sort_key=1, name="blocks")
def run_blocks(
    *,
    designs: NamesOption = None,
    methods: NamesOption = None,
    positive_effects: FlagOption = False,
    options: StudyOptions = _DEFAULT_OPTIONS,
) -> None:
    """F1 of every method on the six block designs.

    Parameters
    ----------
    designs
        Some of I,II,III,IV,V,VI.
    methods
        As A,B, with the names that `hdselect compare` takes.
    positive_effects
        The variant that the authors' generator makes, with large positive effects.
    """
    from hdselect import studies

    requested_settings = {
        "designs": split_names(designs),
        "methods": split_names(methods),
        "positive_effects": positive_effects,
    }
    _run_and_print_study(
        "blocks", studies.blocks, options, {"designs": ["I", "II", "III"], "repetitions": 5}, None, **requested_settings
    )


@app.command(sort_key=2, name="semi-real")
def run_semi_real(
    data: DataOptions,
    *,
    methods: NamesOption = None,
    signals: Annotated[int, METHOD_OPTION] = 20,
    snr: Annotated[float | None, METHOD_OPTION] = None,
    random_genes: FlagOption = False,
    options: StudyOptions = _DEFAULT_OPTIONS,
) -> None:
    """F1 and number selected, with effects simulated on the genes most correlated with a survival time (--outcome).

    Parameters
    ----------
    methods
        As A,B, with the names that `hdselect compare` takes.
    signals
        The number of true genes.
    snr
        The variance of the signal over that of the noise. By default the noise is that of log survival time.
    random_genes
        Choose the true genes at random.
    """
    from hdselect import studies

    X, times, input_record = _load_study_data(data, random_genes)
    requested_settings = {"methods": split_names(methods), "n_signals": signals, "snr": snr}
    _run_and_print_study(
        "semi-real",
        partial(studies.semi_real, X, times),
        options,
        _get_semi_real_quick_settings(3),
        input_record,
        **requested_settings,
    )


@app.command(sort_key=3, name="robustness")
def run_robustness(
    data: DataOptions | None = None,
    *,
    signals: Annotated[int, METHOD_OPTION] = 20,
    design: DesignOption = "III",
    methods: NamesOption = None,
    options: StudyOptions = _DEFAULT_OPTIONS,
) -> None:
    """Kuncheva's index over ten seeds of each method, on the semi-real design in DATA or else on a block design.

    Parameters
    ----------
    signals
        The number of true genes in DATA.
    design
        The block design, if there is no DATA.
    methods
        As A,B, with the names that `hdselect compare` takes.
    """
    from hdselect import datasets, studies

    input_record: dict[str, Any]
    if data is None:
        simulation = datasets.make_blocks(design, random_state=options.seed)
        input_record = {"design": design}
    else:
        X, times, input_record = _load_study_data(data, random_genes=False)
        simulation = datasets.make_semi_real(X, times, n_signals=signals, random_state=options.seed)
        input_record["n_signals"] = signals
    study = partial(studies.robustness, simulation)
    _run_and_print_study("robustness", study, options, {"repetitions": 4}, input_record, methods=split_names(methods))


@app.command(sort_key=4, name="q-and-l")
def run_q_and_l(
    *, design: DesignOption = "III", test: TestOption = "binomial", options: StudyOptions = _DEFAULT_OPTIONS
) -> None:
    """Hi-LASSO's F1 by the columns in a draw (q) and the draws that contain a column (L)."""
    from hdselect import studies

    _run_and_print_study("q-and-l", studies.q_and_l, options, {"repetitions": 3}, design=design, test=test)


@app.command(sort_key=5, name="backends")
def run_backends(
    *,
    design: DesignOption = "V",
    test: TestOption | None = None,
    spark: Annotated[bool, METHOD_OPTION, Parameter(negative="--no-spark")] = True,
    options: StudyOptions = _DEFAULT_OPTIONS,
) -> None:
    """Hi-LASSO's time on one thread, on all threads and on Spark."""
    from hdselect import studies

    quick_settings = {"repetitions": 2, "test": "binomial"}
    _run_and_print_study("backends", studies.backends, options, quick_settings, design=design, test=test, spark=spark)


@app.command(sort_key=6, name="spls-table")
def run_spls_table(*, options: StudyOptions = _DEFAULT_OPTIONS) -> None:
    """The all-possible SPLS paper's Table 1: percent chosen and mean estimate in three groups of variables."""
    from hdselect import studies

    _run_and_print_study("spls-table", studies.spls_table, options, {"repetitions": 100})


@app.command(sort_key=7, name="spls-figure")
def run_spls_figure(
    *, by: Annotated[Literal["eta", "K"], METHOD_OPTION] = "eta", options: StudyOptions = _DEFAULT_OPTIONS
) -> None:
    """That paper's Figure 1: how often each group is chosen across the grid."""
    from hdselect import studies

    _run_and_print_study("spls-figure", studies.spls_figure, options, {"repetitions": 100}, by=by)


@app.command(sort_key=8, name="spls-seeds")
def run_spls_seeds(*, options: StudyOptions = _DEFAULT_OPTIONS) -> None:
    """That paper's seed experiment: how the tuned sparse PLS model changes with the seed of its folds."""
    from hdselect import studies

    _run_and_print_study("spls-seeds", studies.spls_seeds, options, {"repetitions": 100})
