"""The `hdselect` command. Each subcommand is defined in its own module, which is imported only when it is called."""

import gc
import logging
import os
import warnings
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from hdselect import __version__
from hdselect.cli import console
from hdselect.errors import InputError, SparkError, use_cli_option_names

_COMMANDS = {
    "demo": "Try it: simulated data with a known truth, to results and a report.",
    "inspect": "Check the files: how they are read, and every problem, without fitting.",
    "analyse": "Start here: signal, associations, needed variables, a small panel and its score.",
    "validate": "Score a saved result on a second cohort.",
    "hilasso": "Which variables are associated with the outcome? (Hi-LASSO)",
    "spikeslab": "Which variables are needed beside the others? (spike-and-slab)",
    "spls": "Which variables does sparse PLS keep, however it is tuned?",
    "compare": "Run several methods on one data set, and see which to trust on it.",
    "predict": "Apply a saved result to new samples.",
    "study": "Repeat one of the papers' experiments.",
}
_EXIT_INTERRUPTED = 130  # 128 + SIGINT, by shell convention.
# Net object allocations between garbage collections. A heuristic that trades peak memory for start-up time.
_GC_THRESHOLD = 1_000_000
# Python parameter name -> option name, for error messages.
_OPTION_NAMES = {
    f"n_{name}": name for name in ("jobs", "permutations", "chains", "subsamples", "plantings", "shuffles")
}


def _create_app() -> App:
    app = App(
        name="hdselect",
        help="Which variables matter, and how sure can I be? From your own files to a report.",
        version=__version__,
        default_parameter=Parameter(negative=()),
        result_action="return_value",
    )
    for index, (name, summary) in enumerate(_COMMANDS.items()):
        alias = "analyze" if name == "analyse" else None
        attribute = "app" if name == "study" else "run_command"
        app.command(f"{__name__}.{name}:{attribute}", name=name, alias=alias, help=summary, sort_key=index)
    return app


def _format_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return f"Not enough memory. {error}"
    return str(error)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. Only bugs show a traceback, unless HDSELECT_DEBUG is set."""
    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # Silences its warnings about a read-only home directory.
    try:
        with (
            warnings.catch_warnings(),
            console.print_log_messages(),
            use_cli_option_names(_OPTION_NAMES | {"random_state": "seed"}),
        ):
            warnings.showwarning = lambda message, *_, **__: console.print_warning(str(message))
            command, bound_arguments, _ = _create_app().parse_args(arguments, exit_on_error=False, print_error=False)
            command(*bound_arguments.args, **bound_arguments.kwargs)
    except CycloptsError as error:
        console.print_error(str(error))
        return 2
    except (InputError, SparkError, OSError, ImportError, MemoryError) as error:
        if os.environ.get("HDSELECT_DEBUG"):
            raise
        console.print_error(_format_error(error))
        return 1
    except KeyboardInterrupt:
        console.print_warning("Stopped. The same command runs it again, from its last checkpoint if it has one.")
        return _EXIT_INTERRUPTED
    return 0


def script() -> int:
    """Run `main` as the console script, which may configure garbage collection and terminate the process."""
    # Imports and compilation create millions of long-lived objects. Scanning them in every collection and at exit
    # would take a quarter of a small run.
    gc.set_threshold(_GC_THRESHOLD)
    exit_status = main()
    gc.freeze()
    if exit_status == _EXIT_INTERRUPTED:
        os._exit(exit_status)  # A normal exit would wait for threads that are still running compiled code.
    return exit_status
