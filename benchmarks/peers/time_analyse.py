"""Print the CPU seconds of `hdselect.read` and `hdselect.analyse` on one thread, in whichever release is imported.

Arguments: an .npz file in the format of the real studies, and "report" to include writing the output directory.
"""

import sys
import tempfile
import time

import numpy as np
import pandas as pd

import hdselect


def run_analysis(study, includes_report):
    table = pd.DataFrame(study["X"]).add_prefix("v")
    if study["kind"] == "survival":
        outcome = pd.DataFrame({"time": study["time"], "event": study["event"] > 0})
        roles = {"outcome": "time", "event": "event"}
    else:
        outcome = pd.DataFrame({"y": study["y"]})
        roles = {"outcome": "y"} | ({} if study["kind"] == "continuous" else {"kind": "classes"})
    with tempfile.TemporaryDirectory() as directory:
        hdselect.analyse(
            hdselect.read(table.join(outcome), **roles), jobs=1, out=directory if includes_report else None
        )


def make_warm_up_study(kind):
    """Return a small study of the outcome type `kind`, whose analysis compiles or loads the kernels."""
    X = np.random.default_rng(0).normal(size=(60, 120))
    y = X[:, 0] + X[:, 1] / 2
    classes = np.digitize(y, [0] if kind == "binary" else [-0.5, 0.5])
    return {"X": X, "kind": kind, "y": y if kind == "continuous" else classes, "time": np.exp(y), "event": X[:, 2] + 1}


study = dict(np.load(sys.argv[1]))
run_analysis(make_warm_up_study(study["kind"]), includes_report=False)
start = time.process_time()
run_analysis(study, includes_report="report" in sys.argv[2:])
print(time.process_time() - start)
