"""Helpers shared by the tests of Spark, checkpoints and large inputs."""

import subprocess
import sys
import time

import numpy as np
import pandas as pd

from hdselect.datasets import make_sparse

OUTCOME_FAMILIES = ("linear", "logistic", "cox")


def make_case(family="linear", n=60, p=150):
    """Return HiLasso's parameters, X and y for a simulated outcome of `family`."""
    data = make_sparse(n, p, random_state=0)
    data = {"linear": lambda: data, "logistic": data.binary, "cox": lambda: data.survival(random_state=0)}[family]()
    return {"L": 8, "logistic": family == "logistic", "random_state": 3}, data.X, data.y


def get_fitted_bytes(model):
    """Return the bytes of every fitted attribute of a HiLasso, for bitwise comparison."""
    assert model.importances_.any()
    fitted = {name: value for name, value in vars(model).items() if name.endswith("_") and "checkpoint" not in name}
    return {name: np.asarray(value).tobytes() for name, value in fitted.items() if value is not None}


def prepare_hilasso_command(directory, n, p):
    """Write simulated files to `directory`, and return the arguments of `hdselect hilasso` with X memory-mapped."""
    _, X, y = make_case(n=n, p=p)
    np.save(directory / "x.npy", X.astype(np.float32))
    pd.DataFrame({"y": y}).to_csv(directory / "y.csv", index=False)
    files = [str(directory / "x.npy"), "--samples", str(directory / "y.csv")]
    return ["hilasso", *files, "--outcome", "y", "--no-report", "--no-inclusion"]


def launch_command(arguments, **options):
    """Start hdselect in a subprocess, with stdout and stderr in one pipe."""
    command = [sys.executable, "-m", "hdselect", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)


def wait_until(process, condition):
    """Wait until `condition()` is true; fail if `process` exits first."""
    while not condition():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.002)
