"""Replace files so that a full disk, a locked file or a killed process leaves all the old ones or all the new ones.

Several files are replaced under a journal, whose file name is the state of the transaction:

1. `_CLEANUP_JOURNAL`: the new contents are staged, and no target has changed.
2. `_ROLLBACK_JOURNAL`: the old files are renamed to backups, and the staged files to their targets.
3. `_CLEANUP_JOURNAL` again: the transaction is committed, and the backups are deleted.

`recover_directory` ends a transaction in any state. It is idempotent, so it may itself be killed.
"""

import hashlib
import json
import os
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from hdselect.errors import InputError

STAGING_PREFIX = ".partial-"
_CLEANUP_JOURNAL = ".hdselect-cleanup"
_ROLLBACK_JOURNAL = ".hdselect-rollback"


@dataclass(frozen=True)
class _Journal:
    """The files of one transaction, by their paths relative to its directory."""

    token: str
    """Distinguishes this transaction's temporary files from any others."""
    new_checksums: dict[str, str]
    old_names: list[str]
    """The files that existed at the start, and are replaced or removed."""

    @classmethod
    def read(cls, path: Path) -> Self:
        """Parse a journal file. Raise `InputError` if it is malformed or names a path outside its directory."""
        with suppress(ValueError, TypeError):
            journal = cls(**json.loads(path.read_bytes()))
            if not any(Path(name).anchor or ".." in Path(name).parts for name in journal.names):
                return journal
        raise InputError(f"The journal {path} is damaged, so {path.parent} may mix two results. Use another directory.")

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.new_checksums, *self.old_names]))


def compute_checksum(content: bytes) -> str:
    """Return the SHA-256 digest of `content` in hexadecimal."""
    return hashlib.sha256(content).hexdigest()


def write_files(directory: Path, files: Mapping[str, bytes], remove: Iterable[str] = ()) -> None:
    """Write `files` (relative path to content) and delete the paths in `remove`: all of them, or none.

    To change more than one file, the caller must be the only writer of `directory`.
    """
    token = secrets.token_hex(4)
    names = [*files, *remove]
    if len(names) == len(files) == 1:
        _replace_file(directory / names[0], files[names[0]], token)
        return
    recover_directory(directory)
    journal = _Journal(
        token,
        new_checksums={name: compute_checksum(content) for name, content in files.items()},
        old_names=[name for name in names if (directory / name).is_file()],
    )
    try:
        _commit_files(directory, files, journal)
    finally:
        recover_directory(directory)


def recover_directory(directory: Path) -> None:
    """Roll back an uncommitted transaction in `directory`, and delete the temporary files of any transaction.

    The caller must be the only writer of `directory`.
    """
    rollback_path = directory / _ROLLBACK_JOURNAL
    cleanup_path = directory / _CLEANUP_JOURNAL
    if rollback_path.exists():
        _restore_old_files(directory, _Journal.read(rollback_path))
        rollback_path.replace(cleanup_path)
    if cleanup_path.exists():
        with suppress(InputError):  # A truncated journal was being written, so nothing had been staged.
            journal = _Journal.read(cleanup_path)
            for name in journal.names:
                _delete_if_possible(_get_staging_path(directory / name, journal.token))
                _delete_if_possible(_get_backup_path(directory / name, journal.token))
        _delete_if_possible(cleanup_path)


def check_committed(path: Path) -> None:
    """Raise `InputError` if `path`, a directory or a file directly in one, is part of an uncommitted transaction."""
    directory = path if path.is_dir() else path.parent
    try:
        journal = _Journal.read(directory / _ROLLBACK_JOURNAL)
    except FileNotFoundError, NotADirectoryError:
        return
    if path == directory or path.name in journal.names:
        raise InputError(
            f"{directory} is incomplete: a run is replacing its files, or was killed while doing so. "
            "If it was killed, repeat its command, which repairs the directory."
        )


def _replace_file(target: Path, content: bytes, token: str) -> None:
    """Replace one file by a single rename, which needs no journal."""
    staging_path = _get_staging_path(target, token)
    try:
        with _report_errors_for(target):
            _write_and_sync(staging_path, content)
            staging_path.replace(target)
    finally:
        _delete_if_possible(staging_path)


def _commit_files(directory: Path, files: Mapping[str, bytes], journal: _Journal) -> None:
    """Run a transaction up to its commit, leaving the backups and the journal to `recover_directory`."""
    with _report_errors_for(directory):
        _write_and_sync(directory / _CLEANUP_JOURNAL, json.dumps(asdict(journal)).encode())
    for name, content in files.items():
        with _report_errors_for(directory / name):
            _write_and_sync(_get_staging_path(directory / name, journal.token), content)
    (directory / _CLEANUP_JOURNAL).replace(directory / _ROLLBACK_JOURNAL)
    for name in journal.old_names:
        with _report_errors_for(directory / name):
            (directory / name).replace(_get_backup_path(directory / name, journal.token))
    for name in files:
        with _report_errors_for(directory / name):
            _get_staging_path(directory / name, journal.token).replace(directory / name)
    (directory / _ROLLBACK_JOURNAL).replace(directory / _CLEANUP_JOURNAL)


def _restore_old_files(directory: Path, journal: _Journal) -> None:
    """Undo the renames of a transaction. A file that the user has since written or edited is kept."""
    for name in journal.names:
        target = directory / name
        backup_path = _get_backup_path(target, journal.token)
        has_backup = backup_path.exists(follow_symlinks=False)
        if name in journal.old_names and not has_backup:
            continue  # Not yet renamed, or already restored.
        with _report_errors_for(target):
            if target.is_file() and compute_checksum(target.read_bytes()) == journal.new_checksums.get(name):
                target.unlink()
            if has_backup and not target.exists():
                backup_path.replace(target)


def _get_staging_path(target: Path, token: str) -> Path:
    """Return a sibling of `target`, so that the file gets that directory's permissions and moves by a rename."""
    return target.with_name(f"{STAGING_PREFIX}{token}-new-{target.name}")


def _get_backup_path(target: Path, token: str) -> Path:
    return target.with_name(f"{STAGING_PREFIX}{token}-old-{target.name}")


def _write_and_sync(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())


def _delete_if_possible(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


@contextmanager
def _report_errors_for(target: Path) -> Iterator[None]:
    """Re-raise an `OSError` with the file name `target`, which the user knows, in place of a temporary one."""
    try:
        yield
    except OSError as error:
        hint = "; if it is open in another program, close it" if isinstance(error, PermissionError) else ""
        raise OSError(error.errno, f"cannot write here ({error.strerror}){hint}", str(target)) from None
