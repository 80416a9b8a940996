"""Measure the time and peak memory of default Hi-LASSO fits on wide, tall and sparse inputs, one process each."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks.harness import print_header, print_row
from hdselect import HiLasso
from hdselect.core.threads import resolve_thread_count
from hdselect.datasets import make_sparse

N_SIGNALS = 5
CASES = {
    "narrow": (200, 20_000, "float64", "linear"),
    "wide": (200, 200_000, "float64", "linear"),
    "widest": (200, 500_000, "mapped float32", "linear"),
    "tcga": (500, 20_000, "float64", "linear"),
    "tcga-cox": (500, 20_000, "float64", "cox"),
    "sparse": (2_000, 20_000, "sparse", "linear"),
}


def make_data(n_samples, n_features, storage="float64", outcome_type="linear"):
    """Return X with independent columns, and a y that depends on the first five. X is created without a larger copy."""
    rng = np.random.default_rng(0)
    if storage == "sparse":
        X = sparse.random_array((n_samples, n_features), density=0.05, format="csc", dtype=np.float32, rng=rng)
    else:
        X = rng.standard_normal((n_samples, n_features), dtype=storage.split()[-1])
    signal = np.asarray(X[:, :N_SIGNALS].sum(axis=1), dtype=np.float64)
    signal = (signal - signal.mean()) / signal.std()
    if outcome_type == "cox":
        times = rng.exponential(np.exp(-2 * signal))
        censoring_times = rng.exponential(4, n_samples)
        return X, np.rec.fromarrays([times <= censoring_times, np.minimum(times, censoring_times)], names="event,time")
    return X, signal + rng.normal(0, 5**-0.5, n_samples)


def warm_up(**params):
    """Compile or load the kernels for continuous and survival outcomes."""
    data = make_sparse(50, 100, random_state=0)
    for y in data.y, data.survival(random_state=0).y:
        HiLasso(random_state=0, **params).fit(data.X, y)


def measure_fit(n_samples, n_features, storage, outcome_type):
    """Return the wall time, CPU time, size of X in GB, peak memory in GB and selection counts of one fit."""
    warm_up()
    with tempfile.TemporaryDirectory() as directory:
        X, y = make_data(n_samples, n_features, storage, outcome_type)
        if storage.startswith("mapped"):
            np.save(Path(directory, "x.npy"), X)
            X = np.load(Path(directory, "x.npy"), mmap_mode="r")
        wall = time.perf_counter()
        cpu = time.process_time()
        model = HiLasso(random_state=0, checkpoint=directory).fit(X, y)
        wall = time.perf_counter() - wall
        cpu = time.process_time() - cpu
    n_bytes = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    selection_counts = f"{model.selected_[:N_SIGNALS].sum()} + {model.selected_[N_SIGNALS:].sum()}"
    return wall, cpu, n_bytes / 1e9, peak_bytes / 1e9, selection_counts


def main(names=()):
    print(f"Default settings, with checkpoints, on {resolve_thread_count(None)} threads.\n")
    print_header("n x p", "X", "Outcome", "Seconds", "CPU seconds", "X, GB", "Peak, GB", "True + false finds")
    results = {}
    for name in names or CASES:
        n_samples, n_features, storage, outcome_type = CASES[name]
        command = [sys.executable, "-m", "benchmarks.large_data", "--measure", name]
        results[name] = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        print_row(f"{n_samples:,} x {n_features:,}", storage, outcome_type, *results[name])
    if {"narrow", "wide"} <= set(results):
        wall, cpu = np.divide(results["wide"][:2], results["narrow"][:2])
        print(f"\nTen times the columns take {wall:.1f} times as long ({cpu:.1f} times the CPU time).")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(measure_fit(*CASES[sys.argv[2]])))
    else:
        main(sys.argv[1:])
