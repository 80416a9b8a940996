"""Shared utilities: peer environments, real studies, timing and Markdown tables."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

PEERS_DIRECTORY = Path(os.environ.get("HDSELECT_PEERS", Path.home() / ".cache" / "hdselect-peers"))
PEER_SCRIPTS_DIRECTORY = Path(__file__).parent / "peers"
SHARED = Path(__file__).resolve().parents[2] / "shared"
SINGLE_THREAD_ENVIRONMENT = {
    **os.environ,
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
}

_CONDA_CREATE = ["micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge", "--prefix", "{}"]
_PIP_INSTALL = ["{}/bin/python", "-m", "pip", "install", "--quiet"]
_HI_LASSO_DEPENDENCIES = ["python=3.10", "glmnet=2.2.1", "numpy<1.24", "setuptools<81", "scikit-learn=1.0.2"]
_INSTALL_COMMANDS = {
    "hi-lasso": [
        [*_CONDA_CREATE, *_HI_LASSO_DEPENDENCIES, "tqdm", "pandas", "pip"],
        [*_PIP_INSTALL, "--no-deps", "hi-lasso==1.0.6", "stochastic-lasso==0.0.1"],
    ],
    "r": [[*_CONDA_CREATE, "r-spls"]],
    "glmnet": [[*_CONDA_CREATE, "r-glmnet>=5", "r-survival"]],  # Beside r-spls, only glmnet 4.1 can be installed.
    "susie": [[*_CONDA_CREATE, "r-susier"]],
    "pipeline": [[*_CONDA_CREATE, "r-glmnet>=5", "r-survival", "r-susier"]],
    "adelie": [[sys.executable, "-m", "venv", "{}"], [*_PIP_INSTALL, "adelie"]],
    "python": [[sys.executable, "-m", "venv", "{}"], [*_PIP_INSTALL, "abess", "ipss", "ikpls"]],
}


def get_peer_command(environment, script):
    """Return the command that runs `script` of `peers/` in `environment`, which is installed on first use."""
    prefix = PEERS_DIRECTORY / environment
    if not prefix.exists():
        try:
            for command in _INSTALL_COMMANDS[environment]:
                subprocess.run([argument.format(prefix) for argument in command], check=True)
        except BaseException:
            shutil.rmtree(prefix, ignore_errors=True)  # Otherwise the next run would use the partial install.
            raise
    return [prefix / "bin" / ("Rscript" if script.endswith(".R") else "python"), PEER_SCRIPTS_DIRECTORY / script]


def run_peer(environment, script, *arguments):
    """Run `script` of `peers/` on one thread, and return its standard output."""
    command = [*get_peer_command(environment, script), *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=SINGLE_THREAD_ENVIRONMENT).stdout


def read_study(name):
    """Return (X, y, outcome type) of a real study in `../shared`. y is None if the study has no outcome."""
    with np.load(SHARED / "data" / "studies" / f"{name}.npz") as study:
        y = np.rec.fromarrays([study["event"] > 0, study["time"]], names="event,time") if "time" in study else None
        return study["X"], study.get("y", y), str(study["kind"])


def list_study_names():
    """Return the names of the real studies, or an empty list if `../shared` is absent."""
    return sorted(file.stem for file in (SHARED / "data" / "studies").glob("*.npz"))


def read_result_record(result):
    """Return the "result" entry of the run.json that `result`, from `hdselect.analyse`, writes."""
    with tempfile.TemporaryDirectory() as directory:
        return json.loads((result.write(directory, report=False) / "run.json").read_text())["result"]


def measure_seconds(function, n_repeats=3, clock=time.process_time):
    """Return the minimum time of `n_repeats` calls of `function`. Compile kernels before calling this."""
    times = []
    for _ in range(n_repeats):
        start = clock()
        function()
        times.append(clock() - start)
    return min(times)


def format_mean_and_error(values, decimals=2):
    """Return the mean of `values` and its standard error as text."""
    return f"{np.mean(values):.{decimals}f} ± {np.std(values, ddof=1) / np.sqrt(len(values)):.{decimals}f}"


def print_row(*cells):
    """Print one row of a Markdown table."""
    print("|", " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def print_header(*titles):
    print_row(*titles)
    print("|" + "---|" * len(titles))
