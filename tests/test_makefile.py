"""The Makefile's management of the virtual environment."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

MAKEFILE = Path(__file__).parents[1] / "Makefile"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform == "win32" or not shutil.which("make"), reason="needs make and sh"),
]


def run_make(directory, python=sys.executable):
    command = ["make", "-f", MAKEFILE, f"PYTHON={python}", "VENV=.venv", ".venv/pyvenv.cfg"]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True)


def write_interpreter(path, patch):
    """Write an executable that runs `-c CODE` after the statement `patch`."""
    path.unlink(missing_ok=True)
    path.write_text(f'#!/bin/sh\nexec "{sys.executable}" -c "import sys; {patch}; $2"\n')
    path.chmod(0o755)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    return tmp_path_factory.mktemp("a clone")


@pytest.fixture
def marker(clone):
    """A file inside a working environment, which a rebuild deletes."""
    run_make(clone).check_returncode()
    (clone / ".venv/marker").touch()
    return clone / ".venv/marker"


def test_make_working_environment_is_kept(clone, marker):
    run_make(clone).check_returncode()
    assert marker.exists()


def test_make_old_python_names_required_version_and_keeps_environment(clone, marker, tmp_path):
    write_interpreter(tmp_path / "python", "sys.version_info = (3, 13); sys.version = '3.13.1 (main)'")
    result = run_make(clone, tmp_path / "python")
    assert result.returncode != 0
    assert "needs Python 3.14 or later" in result.stderr
    assert "is 3.13.1" in result.stderr
    assert marker.exists()


@pytest.mark.parametrize(
    "damage",
    [
        lambda scripts: write_interpreter(scripts / "python", "sys.version = '3.11.2'"),
        lambda scripts: (scripts / "pip").unlink(),
    ],
    ids=["other_python", "missing_pip"],
)
def test_make_unusable_environment_is_rebuilt(damage, clone, marker):
    damage(clone / ".venv/bin")
    run_make(clone).check_returncode()
    assert not marker.exists()
    assert subprocess.check_output([clone / ".venv/bin/pip", "--version"]).startswith(b"pip")
