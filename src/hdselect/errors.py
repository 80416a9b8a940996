"""Exception types, and option names for messages: `--na` on the command line and `na=` in Python."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

_flag_names: ContextVar[Mapping[str, str] | None] = ContextVar("flag_names", default=None)
_problems: ContextVar[list[str] | None] = ContextVar("problems", default=None)
_MAX_LISTED_PROBLEMS = 10


class InputError(ValueError):
    """The data or a parameter cannot be used as given. Each argument names one cause and its remedy."""

    @property
    def problems(self) -> list[str]:
        """The message of each independent problem."""
        return [str(problem) for problem in self.args]

    def __str__(self) -> str:
        if len(self.args) < 2:
            return super().__str__()
        lines = [f"{number}. {problem}" for number, problem in enumerate(self.args[:_MAX_LISTED_PROBLEMS], 1)]
        remainder = f"; the first {len(lines)} follow" if len(lines) < len(self.args) else ""
        return "\n".join([f"The input has {len(self.args):,} problems{remainder}.", *lines])


class DataWarning(UserWarning):
    """A change to the data, or a property of them, that the caller should know about."""


class SparkError(RuntimeError):
    """Spark could not start, or could not finish a job."""


@contextmanager
def convert_to_input_error() -> Iterator[None]:
    """Re-raise a `ValueError` from another library's validation of user input as an `InputError`."""
    try:
        yield
    except ValueError as error:
        raise InputError(error) from None


@contextmanager
def collect_problems() -> Iterator[None]:
    """At the end of the block, raise one `InputError` with every problem that was deferred or raised in it."""
    problems: list[str] = []
    token = _problems.set(problems)
    try:
        yield
    except InputError as error:
        if not problems:
            raise
        problems += error.problems
    finally:
        _problems.reset(token)
    if problems:
        raise InputError(*dict.fromkeys(problems))


@contextmanager
def defer_error() -> Iterator[None]:
    """Inside `collect_problems`, record an `InputError` of the block and continue after it. Elsewhere, raise it."""
    try:
        yield
    except InputError as error:
        problems = _problems.get()
        if problems is None:
            raise
        problems += error.problems


def describe_cause(error: Exception) -> str:
    """Return the cause of `error` as one sentence, for a step that is skipped.

    Later sentences are dropped: they advise on the failed estimator's parameters, which the command may not have.
    """
    cause = re.split(r"(?<=\.)\s+(?=[A-Z-])", str(error).strip(), maxsplit=1)[0].removesuffix(".")
    if isinstance(error, InputError):
        return f"{cause}."
    error_type = "Not enough memory" if isinstance(error, MemoryError) else type(error).__name__
    return f"{error_type}: {cause}." if cause else f"{error_type}."


@contextmanager
def use_cli_option_names(flag_names: Mapping[str, str]) -> Iterator[None]:
    """Make messages name command-line options instead of Python parameters.

    `flag_names` maps a parameter to its flag, where the two names differ.
    """
    token = _flag_names.set(flag_names)
    try:
        yield
    finally:
        _flag_names.reset(token)


def is_cli_context() -> bool:
    """Return whether the caller is inside `use_cli_option_names`."""
    return _flag_names.get() is not None


def format_parameter_name(name: str) -> str:
    """Return parameter `name` as the caller knows it: `--id-length` or `id_length`."""
    flag_names = _flag_names.get()
    return name if flag_names is None else "--" + flag_names.get(name, name).replace("_", "-")


def format_option(name: str, value: object = None) -> str:
    """Return parameter `name` with `value` as the caller would type them: `--missing drop` or `missing='drop'`."""
    if not is_cli_context():
        return f"{name}=" if value is None else f"{name}={value!r}"
    if value is None or isinstance(value, bool):
        return format_parameter_name(f"no_{name}" if value is False else name)
    return f"{format_parameter_name(name)}{'=' if str(value).startswith('-') else ' '}{value}"
