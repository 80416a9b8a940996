"""Measure `analyse` with its report on tall data, on one thread, optionally beside an earlier release.

    python -m benchmarks.tall_analysis [--release DIRECTORY] [--outcome TYPE] [ROWSxCOLUMNS ...]

DIRECTORY holds the earlier `hdselect` package, as after `pip install --no-deps --target DIRECTORY CLONE`.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd

import hdselect
from benchmarks.harness import SINGLE_THREAD_ENVIRONMENT, print_header, print_row

SHAPES = ["5000x1500", "20000x1000", "50000x3000"]
N_FACTORS = 10
N_EFFECTS = 5


def make_dataset(n_samples, n_features, outcome_type):
    """Return the data set and the names of its planted effects. Latent factors give half of each column's variance."""
    rng = np.random.default_rng(0)
    factors = rng.standard_normal((N_FACTORS, n_samples)) / np.sqrt(N_FACTORS)
    columns = rng.standard_normal((n_features, n_samples))
    for column in columns:
        column += rng.standard_normal(N_FACTORS) @ factors
    table = pd.DataFrame(columns.T, columns=[f"x{index}" for index in range(n_features)], copy=False)
    planted_indices = np.linspace(0, n_features - 1, N_EFFECTS).astype(int)
    planted_names = table.columns[planted_indices].tolist()
    signal = columns[planted_indices].sum(axis=0)
    signal /= signal.std()
    if outcome_type == "survival":
        times = rng.exponential(np.exp(-signal))
        censoring_times = rng.exponential(2, n_samples)
        table["y"] = np.minimum(times, censoring_times)
        table["event"] = (times <= censoring_times).astype(int)
        return hdselect.read(table, outcome="y", event="event"), planted_names
    y = signal + rng.standard_normal(n_samples)
    table["y"] = (y > 0).astype(int) if outcome_type == "binary" else y
    return hdselect.read(table, outcome="y"), planted_names


def measure_analysis(shape, outcome_type):
    """Return the CPU seconds, the process's peak memory in GiB, and the panel's true and false members."""
    hdselect.analyse(make_dataset(100, 20, outcome_type)[0], cv=2, jobs=1)  # Compiles or loads the kernels.
    dataset, planted_names = make_dataset(*map(int, shape.split("x")), outcome_type)
    start = time.process_time()
    with tempfile.TemporaryDirectory() as output_directory:
        selected = set(hdselect.analyse(dataset, jobs=1, out=output_directory).selected)
    seconds = time.process_time() - start
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return seconds, peak_bytes / 2**30, f"{len(selected & set(planted_names))} + {len(selected - set(planted_names))}"


def run_measurement(shape, outcome_type, package_directory=None):
    """Call `measure_analysis` in a new process, which imports hdselect from any `package_directory`."""
    environment = SINGLE_THREAD_ENVIRONMENT | ({"PYTHONPATH": package_directory} if package_directory else {})
    command = [sys.executable, "-m", "benchmarks.tall_analysis", "--measure", "--outcome", outcome_type, shape]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, env=environment).stdout)


def main(shapes=SHAPES, outcome_type="continuous", release_directory=None):
    release_titles = ["Time, relative to the release", "Peak, relative to the release"] if release_directory else []
    print_header("n x p", "CPU seconds", "Peak, GiB", "True + false members", *release_titles)
    for shape in shapes:
        cells = run_measurement(shape, outcome_type)
        if release_directory:
            release_seconds, release_peak, _ = run_measurement(shape, outcome_type, release_directory)
            cells += [cells[0] / release_seconds, cells[1] / release_peak]
        print_row(shape, *cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shapes", nargs="*", default=SHAPES)
    parser.add_argument("--outcome", choices=["continuous", "binary", "survival"], default="continuous")
    parser.add_argument("--release", metavar="DIRECTORY")
    parser.add_argument("--measure", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        print(json.dumps(measure_analysis(arguments.shapes[0], arguments.outcome)))
    else:
        main(arguments.shapes, arguments.outcome, arguments.release)
