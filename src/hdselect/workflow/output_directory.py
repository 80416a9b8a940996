"""The output directory: locked during a run, written atomically, and protected from accidental overwriting."""

import json
import math
import platform
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from importlib import metadata
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple, Self

from filelock import FileLock, Timeout

from hdselect import __version__
from hdselect.core.atomic import compute_checksum, recover_directory, write_files
from hdselect.errors import InputError, format_option, format_parameter_name
from hdselect.workflow.persistence import MODEL_FILE

FORMAT_VERSION = 1
RECORD_FILE = "run.json"
PREDICTIONS_FILE = "predictions.csv"
_LOCK_FILE = ".hdselect-lock"
_DEFAULT_FILES = ("variables.csv", MODEL_FILE, "report.html")
_RECORDED_PACKAGES = ("numpy", "scipy", "pandas", "scikit-learn", "numba")


def _convert_to_json_types(value: Any) -> Any:
    """Convert `value` recursively: arrays to lists, NaN and infinities to None, and unknown types to str."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _convert_to_json_types(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_to_json_types(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if value is None or isinstance(value, str | int | float) else str(value)


def serialize_json(record: Mapping[str, Any]) -> bytes:
    """Serialise `record` as indented UTF-8 JSON."""
    return (json.dumps(_convert_to_json_types(record), indent=2, ensure_ascii=False) + "\n").encode(errors="replace")


class _PreviousResult(NamedTuple):
    """What the run.json in the output directory records."""

    is_same_run: bool
    checksums: dict[str, str]
    """By file name, for the recorded files that are still unchanged."""


class OutputDirectory:
    """A context manager that locks the output directory and checks, before any fit, that it can take the result.

    `identity` holds everything that determines the result. A result with the same identity may be overwritten without
    `force`, unless one of its files was edited or it has a cross-validation in other than `n_folds` folds.
    The files in `inputs` are never overwritten. If `may_replace_model` is False, a directory with a saved model is
    rejected even with `force`.
    """

    def __init__(
        self,
        path: Path,
        identity: Mapping[str, Any],
        *,
        force: bool = False,
        n_folds: int = 0,
        inputs: Iterable[Path] = (),
        may_replace_model: bool = True,
    ) -> None:
        self.path = path
        self._force = force
        self._may_replace_model = may_replace_model
        self._n_folds = n_folds
        self._inputs_by_resolved_path = {file.resolve(): file for file in inputs}
        serialized_identity = json.dumps(_convert_to_json_types([__version__, identity]), sort_keys=True)
        self._fingerprint = compute_checksum(serialized_identity.encode())

    def __enter__(self) -> Self:
        ancestors = (self.path, *self.path.absolute().parents)
        self._created_directories = list(takewhile(lambda directory: not directory.exists(), ancestors))
        existing_ancestor = ancestors[len(self._created_directories)]
        if not existing_ancestor.is_dir():
            raise InputError(f"{existing_ancestor} is a file. {format_parameter_name('out')} must name a directory.")
        self._acquire_lock(existing_ancestor)
        with ExitStack() as on_error:
            on_error.push(self)
            recover_directory(self.path)  # First, because an interrupted commit hides files under backup names.
            if not self._may_replace_model and (self.path / MODEL_FILE).exists():
                raise InputError(f"{self.path} holds a saved model. {_format_out_hint()}.")
            self._check_overwrite(_DEFAULT_FILES, self._read_previous_result())
            on_error.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()
        with suppress(OSError):
            (self.path / _LOCK_FILE).unlink(missing_ok=True)
            for directory in self._created_directories:
                directory.rmdir()

    def write_result(self, files: Mapping[str, bytes], record: Mapping[str, Any]) -> None:
        """Write `files`, and run.json with `record`, the package versions and the checksums of the files."""
        previous = self._read_previous_result()
        self._check_overwrite(files, previous)
        checksums = {name: compute_checksum(content) for name, content in files.items()}
        if previous.is_same_run:
            checksums = previous.checksums | checksums
        versions = {"hdselect": __version__, "python": platform.python_version()}
        versions |= {package: metadata.version(package) for package in _RECORDED_PACKAGES}
        full_record = {
            "format_version": FORMAT_VERSION,
            **record,
            "versions": versions,
            "files": checksums,
            "fingerprint": self._fingerprint,
            "requested_folds": self._n_folds,
        }
        # The figures and predictions of a replaced result must not be mistaken for this one's.
        stale_names = previous.checksums.keys() - checksums.keys()
        if not previous.is_same_run and (self.path / RECORD_FILE).exists():
            stale_names.add(PREDICTIONS_FILE)
        removable_names = [name for name in sorted(stale_names) if self._find_input(name) is None]
        write_files(self.path, {RECORD_FILE: serialize_json(full_record), **files}, removable_names)

    def _acquire_lock(self, existing_ancestor: Path) -> None:
        """Check that `existing_ancestor` is writable, then create and lock the output directory."""
        self._lock = FileLock(self.path / _LOCK_FILE, blocking=False)  # The system releases it if the run is killed.
        try:
            tempfile.TemporaryFile(dir=existing_ancestor).close()
            with suppress(NotImplementedError):  # Some network drives have no locks; `write_result` checks again.
                self._lock.acquire()
        except Timeout:
            raise InputError(f"Another run is writing to {self.path}. {_format_out_hint()}.") from None
        except OSError as error:
            raise InputError(f"Cannot write to {self.path} ({error.strerror}). {_format_out_hint()}.") from None

    def _find_input(self, name: str) -> Path | None:
        """Return the input file that `name` in the output directory resolves to, if there is one."""
        return self._inputs_by_resolved_path.get((self.path / name).resolve())

    def _read_previous_result(self) -> _PreviousResult:
        """Read run.json. A missing or malformed one counts as a different run with no files."""
        try:
            record = json.loads((self.path / RECORD_FILE).read_bytes())
            has_same_fingerprint = record["fingerprint"] == self._fingerprint
            is_same_run = has_same_fingerprint and record["requested_folds"] in (0, self._n_folds)
            paths = {name: self.path / name for name in record["files"]}
        except OSError, ValueError, KeyError, TypeError:
            return _PreviousResult(is_same_run=False, checksums={})
        checksums = {
            name: record["files"][name]
            for name, path in paths.items()
            if path.is_file()
            and path.resolve().is_relative_to(self.path.resolve())
            and compute_checksum(path.read_bytes()) == record["files"][name]
        }
        return _PreviousResult(is_same_run, checksums)

    def _check_overwrite(self, names: Iterable[str], previous: _PreviousResult) -> None:
        """Raise `InputError` if run.json or one of `names` exists and may not be replaced."""
        replaceable_names = [RECORD_FILE, *previous.checksums] if previous.is_same_run else []
        for name in (RECORD_FILE, *names):
            target = self.path / name
            input_path = self._find_input(name)
            if input_path is not None:
                raise InputError(f"The results would replace {input_path}. {_format_out_hint()}.")
            if target.is_dir():
                raise InputError(f"{target} is a directory, but a file is needed there. {_format_out_hint()}.")
            if target.exists() and name not in replaceable_names and not self._force:
                is_other_result = previous.checksums and not previous.is_same_run
                conflict = "a different result" if is_other_result else f"a {name} that this run did not write"
                raise InputError(
                    f"{self.path} holds {conflict}. {_format_out_hint()}, or replace it with "
                    f"{format_option('force', True)}."
                )


def _format_out_hint() -> str:
    return f"Name another directory with {format_option('out')}"
