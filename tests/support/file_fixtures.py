"""Fixtures for the tests that read files or run the command line."""

import numpy as np
import pandas as pd
import pytest

from hdselect import read as read_data
from hdselect.cli import _OPTION_NAMES, main
from hdselect.errors import use_cli_option_names


def import_anndata():
    """Return the anndata module, or skip the test."""
    return pytest.importorskip(
        "anndata", reason="anndata is not installed; its dependency h5py has no wheel for Python 3.15"
    )


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cohort():
    """A table of 40 samples indexed by ID, in which y depends on TP53 and MYC."""
    rng = np.random.default_rng(0)
    index = pd.Index([f"S{i:02}" for i in range(40)], name="sample")
    table = pd.DataFrame(rng.normal(size=(40, 6)).round(3), index, ["TP53", "MYC", "EGFR", "BID", "ID1", "KRAS"])
    table["y"] = (2 * table["TP53"] - 2 * table["MYC"] + rng.normal(size=40)).round(3)
    return table


@pytest.fixture
def read(tmp_path):
    """A function that calls `hdselect.read` on files in `tmp_path`. Its errors name the command-line options."""

    def read_files(data, *samples, outcome="y", **options):
        with use_cli_option_names(_OPTION_NAMES):
            return read_data(tmp_path / data, [tmp_path / name for name in samples], outcome=outcome, **options)

    return read_files


@pytest.fixture
def hdselect(capsys):
    """A function that runs a command line, asserts its exit status, and returns stdout, or else the error message."""

    def run_command(command_line, status=0):
        exit_status = main(
            command_line.split() if isinstance(command_line, str) else [str(word) for word in command_line]
        )
        captured = capsys.readouterr()
        assert exit_status == status, captured.err
        if status:
            message = captured.err[captured.err.index("Error: ") :]
            assert len([line for line in message.splitlines() if not line[:1].isdigit()]) <= 2  # Problems are numbered.
            return message
        return captured.out

    return run_command
