import subprocess
import sys

import psutil
import pytest

from hdselect.cli import console
from hdselect.workflow import compilation


@pytest.mark.parametrize(("n_jobs", "is_compiling", "expected_count"), [(2, True, 1), (1, True, 0), (2, False, 0)])
def test_compile_in_background_starts_process_only_when_compiling_with_threads(
    n_jobs, is_compiling, expected_count, monkeypatch
):
    import numba

    monkeypatch.setattr(compilation, "_COMMAND", [sys.executable, "-c", "import time; time.sleep(60)"])
    initial_children = set(psutil.Process().children())
    with console.announce_compilation(compilation.compile_in_background(n_jobs)):
        if is_compiling:
            assert numba.njit(lambda: 1)() + numba.njit(lambda: 2)() == 3
        new_children = set(psutil.Process().children()) - initial_children
    assert len(new_children) == expected_count
    assert not any(process.is_running() for process in new_children)


@pytest.mark.slow
def test_compiling_module_as_script_succeeds():
    subprocess.run(compilation._COMMAND, check=True, timeout=300)
