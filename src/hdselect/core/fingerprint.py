"""Hashes by which caches, checkpoints and executors detect identical data, settings and code."""

import hashlib
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any

import numpy as np
from scipy import sparse

from hdselect import __version__
from hdselect.arrays import Array
from hdselect.core.threads import map_in_order

# Bytes hashed per task; it bounds the copy of a strided block. Changing it changes the names of checkpoints.
_BLOCK_BYTES = 1 << 22


def _iter_source_texts(directory: Traversable) -> Iterator[str]:
    """Yield the text of each Python file below `directory`, in order of name."""
    for entry in sorted(directory.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _iter_source_texts(entry)
        elif entry.name.endswith(".py"):
            yield entry.read_text(encoding="utf-8")


@cache
def get_code_version() -> str:
    """Return the release number with a hash of the source, since installs from different commits share the number."""
    source = "".join(_iter_source_texts(files("hdselect")))
    return f"{__version__}+{hashlib.sha256(source.encode()).hexdigest()[:8]}"


def _hash_array(array: Array, n_jobs: int | None) -> bytes:
    """Hash `array` in blocks, in memory order, so that no large copy is made."""
    rows = np.atleast_2d(array.T if np.isfortran(array) else array)
    if rows.flags.c_contiguous:
        rows = rows.reshape(-1, 1)
    rows_per_block = max(1, _BLOCK_BYTES // (rows.shape[1] * rows.itemsize))
    blocks = [rows[start : start + rows_per_block] for start in range(0, len(rows), rows_per_block)]
    digests = map_in_order(
        lambda block: hashlib.sha256(np.ascontiguousarray(block).data).digest(),
        blocks,
        n_jobs if len(blocks) > 1 else 1,
    )
    return repr((array.dtype.str, array.shape, np.isfortran(array))).encode() + b"".join(digests)


def compute_fingerprint(*parts: Any, n_jobs: int | None = 1) -> str:
    """Return a SHA-256 hex digest of `parts`: arrays, CSC matrices, bytes, and values that their `repr` determines."""
    digest = hashlib.sha256()
    for part in parts:
        if sparse.issparse(part):
            part = compute_fingerprint(part.shape, part.data, part.indices, part.indptr, n_jobs=n_jobs)
        if isinstance(part, np.ndarray):
            content = _hash_array(part, n_jobs)
        else:
            content = part if isinstance(part, bytes) else repr(part).encode()
        digest.update(hashlib.sha256(content).digest())
    return digest.hexdigest()
