"""Compile on a second core. Numba compiles one kernel at a time in a process, but processes share its disk cache."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from hdselect.core.threads import resolve_thread_count

_COMMAND = [sys.executable, "-P", "-m", __name__]  # -P keeps the working directory off the import path.


@contextmanager
def compile_in_background(n_jobs: int | None) -> Iterator[None]:
    """Compile in a subprocess the kernels that `analyse` needs last. If that fails, they compile on first use."""
    if resolve_thread_count(n_jobs) == 1:
        yield
        return
    with subprocess.Popen(
        _COMMAND, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield
        finally:
            process.kill()  # Cache files are written atomically, so none is left incomplete.


if __name__ == "__main__":
    from hdselect import SpikeSlab, datasets

    data = datasets.make_sparse(50, 120, snr=8.0, random_state=0)
    SpikeSlab(random_state=0, n_jobs=1).fit(data.X, data.y)
