"""All console output. Text from the user's files is printed literally, never as markup or terminal escape codes."""

import errno
import logging
import os
import re
import shutil
import sys
import textwrap
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, TextIO

_CONTROL_CODES = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_ASCII_SYMBOLS = {
    "MINUS SIGN": "-",
    "EN DASH": "-",
    "EM DASH": "-",
    "LESS-THAN OR EQUAL TO": "<=",
    "GREATER-THAN OR EQUAL TO": ">=",
    "ALMOST EQUAL TO": "~",
    "PLUS-MINUS SIGN": "+/-",
    "MULTIPLICATION SIGN": "x",
    "RIGHTWARDS ARROW": "->",
}
# The minimum time between two progress lines in a log. A heuristic that keeps long runs' logs short.
_LOG_INTERVAL_SECONDS = 15
# Paragraphs wrap at this many characters even in a wider terminal. A heuristic for readability.
_MAX_LINE_WIDTH = 110


def _transliterate_character(character: str, encoding: str) -> str:
    """Return `character` if `encoding` has it, and otherwise a substitute, such as >= or beta."""
    name = unicodedata.name(character, "")
    greek_name = name.split()[-1].lower().replace("lamda", "lambda") if name.startswith("GREEK") else ""
    unaccented = "".join(part for part in unicodedata.normalize("NFKD", character) if not unicodedata.combining(part))
    for candidate in filter(None, (character, _ASCII_SYMBOLS.get(name), greek_name, unaccented)):
        if candidate.encode(encoding, "ignore").decode(encoding) == candidate:
            return candidate
    return "?"


def _print_text(text: str, stream: TextIO, *, wrap: bool = True) -> None:
    """Print `text` without control codes, wrapped if `stream` is a terminal. A closed pipe is not an error."""
    text = _CONTROL_CODES.sub("?", text)
    if wrap and stream.isatty():
        width = min(shutil.get_terminal_size().columns, _MAX_LINE_WIDTH)
        indent = "  " if text.startswith("- ") else ""
        text = "\n".join(
            textwrap.fill(line, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
            for line in text.split("\n")
        )
    if not text.isascii():
        text = "".join(_transliterate_character(character, stream.encoding or "utf-8") for character in text)
    try:
        print(text, file=stream, flush=True)
    except OSError as error:
        if not isinstance(error, BrokenPipeError) and error.errno != errno.EINVAL:  # Windows raises EINVAL.
            raise
        # The reader has exited, as `| head` does. Discard further output, so that the results are still written.
        null_descriptor = os.open(os.devnull, os.O_WRONLY)
        os.dup2(null_descriptor, stream.fileno())
        os.close(null_descriptor)


def print_message(text: str = "") -> None:
    """Print a paragraph to stdout."""
    _print_text(text, sys.stdout)


def print_warning(text: str) -> None:
    """Print a warning or a status message to stderr."""
    _print_text(text, sys.stderr)


def print_error(text: str) -> None:
    """Print a fatal error to stderr."""
    _print_text(f"Error: {text}", sys.stderr)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print aligned columns, the first left-justified and the others right-justified."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for name, *cells in (header, *rows):
        aligned = [name.ljust(widths[0]), *map(str.rjust, cells, widths[1:], strict=False)]
        _print_text("  " + "  ".join(aligned), sys.stdout, wrap=False)


def print_frame(frame: Any) -> None:
    """Print a DataFrame as text, with its index."""
    frame = frame.reset_index(allow_duplicates=True).astype(str)
    print_message()
    print_table(list(frame), frame.to_numpy().tolist())


def print_notes(notes: Iterable[object]) -> None:
    """Print the data messages as a bulleted list."""
    for note in notes:
        print_message(f"- {note}")


@contextmanager
def show_progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a `progress(done, total)` callback that draws a progress bar, or logs lines if stderr is no terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    if not sys.stderr.isatty():
        yield _create_progress_logger(label)
        return
    columns = TextColumn(label, markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), "left"
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _create_progress_logger(label: str) -> Callable[[int, int], None]:
    """Return a `progress(done, total)` callback that periodically prints the estimated remaining time."""
    # The rate is measured from the first call, so that compilation and resumed work do not distort it.
    start: tuple[float, int] | None = None
    last_log_time = time.monotonic()

    def log_progress(done: int, total: int) -> None:
        nonlocal start, last_log_time
        now = time.monotonic()
        if start is None:
            start = (now, done)
            last_log_time = now
            return
        start_time, done_at_start = start
        if now - last_log_time >= _LOG_INTERVAL_SECONDS and done_at_start < done < total:
            last_log_time = now
            seconds = (now - start_time) * (total - done) / (done - done_at_start)
            remaining_time = f"{seconds / 60:.0f} min" if seconds > 90 else f"{seconds:.0f} s"
            print_warning(f"{label}: {done / total:.0%}, about {remaining_time} left")

    return log_progress


@contextmanager
def print_log_messages() -> Iterator[None]:
    """Print the library's log messages of level INFO and above, such as the one on resuming from a checkpoint."""

    class ConsoleHandler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            print_warning(record.getMessage())

    logger = logging.getLogger("hdselect")
    handler = ConsoleHandler()
    previous_level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)


@contextmanager
def announce_compilation(background_task: AbstractContextManager[None] | None = None) -> Iterator[None]:
    """When Numba first compiles, print a notice and enter `background_task` for the rest of the context."""
    from numba.core import event

    class CompilationListener(event.Listener):
        has_announced = False

        def on_start(self, _: Any) -> None:
            if not self.has_announced:
                self.has_announced = True
                print_warning("Compiling for this computer. This takes up to half a minute, and later runs skip it.")
                stack.enter_context(background_task or nullcontext())

        def on_end(self, _: Any) -> None:
            pass

    with ExitStack() as stack, event.install_listener("numba:compile", CompilationListener()):
        yield
