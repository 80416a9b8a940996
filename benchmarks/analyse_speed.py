"""Time `analyse`, in CPU seconds on one thread, beside an R pipeline and beside other releases.

The R pipeline is one `susie` fit, and five-fold `cv.glmnet` on all rows and within each of five outer folds. It runs on
the real studies. Simulated cases have ten latent factors and five planted effects, and their time includes the report.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.stats import gmean

import hdselect
from benchmarks import harness

SIMULATED_CASES = ["500x20000", "500x20000x10"]
_GLMNET_FAMILIES = {"continuous": "gaussian", "binary": "binomial", "classes": "multinomial", "survival": "cox"}


def simulate_study(n_samples, n_features, n_classes=None):
    """Return the arrays of a study. With `n_classes`, the outcome is cut into classes of equal size."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_samples, 10)) @ rng.normal(scale=0.3, size=(10, n_features))
    X += rng.normal(size=X.shape)
    y = 0.7 * X[:, :5].sum(axis=1) + rng.normal(size=n_samples)
    if n_classes is None:
        return {"X": X, "y": y, "kind": "continuous"}
    classes = np.argsort(np.argsort(y)) * n_classes // n_samples
    return {"X": X, "y": classes, "kind": "binary" if n_classes == 2 else "classes"}


def time_analyse(source_directory, study_path, *arguments):
    """Return the CPU seconds of `analyse` as imported from `source_directory`."""
    command = [sys.executable, harness.PEER_SCRIPTS_DIRECTORY / "time_analyse.py", study_path, *arguments]
    environment = harness.SINGLE_THREAD_ENVIRONMENT | {"PYTHONPATH": str(source_directory)}
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE, env=environment).stdout)


def time_r_pipeline(name):
    """Return the CPU seconds of the R pipeline on the real study `name`."""
    X, y, outcome_type = harness.read_study(name)
    events = np.zeros(len(X))
    if outcome_type == "survival":
        y, events = y["time"], y["event"]
    elif outcome_type != "continuous":
        y = np.unique(y, return_inverse=True)[1]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "study.bin")
        np.concatenate([[len(X)], y, events, X.ravel(order="F")], dtype=np.float64).tofile(path)
        return float(harness.run_peer("pipeline", "analysis_pipeline.R", path, _GLMNET_FAMILIES[outcome_type]))


def report_real_studies(names, source_directories):
    """Print the time of the first of `source_directories`, and how many times as long R and the others take."""
    harness.print_header("Study", "Seconds", "R / analyse", *(f"{path} / analyse" for path in source_directories[1:]))
    ratios = []
    for name in names:
        study_path = harness.SHARED / "data" / "studies" / f"{name}.npz"
        seconds, *release_seconds = (time_analyse(directory, study_path) for directory in source_directories)
        ratios.append([other / seconds for other in (time_r_pipeline(name), *release_seconds)])
        harness.print_row(name, seconds, *ratios[-1])
    harness.print_row("Geometric mean", "", *gmean(ratios))


def report_simulated_cases(cases, source_directories):
    """Print the time of the first of `source_directories`, and how many times as long the others take."""
    harness.print_header("Case", "Seconds", *(f"{path} / analyse" for path in source_directories[1:]))
    for case in cases:
        with tempfile.TemporaryDirectory() as directory:
            study_path = Path(directory, "study.npz")
            np.savez(study_path, **simulate_study(*map(int, case.split("x"))))
            seconds, *release_seconds = (time_analyse(source, study_path, "report") for source in source_directories)
        harness.print_row(case, seconds, *(other / seconds for other in release_seconds))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="a real study, or ROWSxCOLUMNS[xCLASSES]")
    parser.add_argument("--release", type=Path, action="append", default=[], help="a directory that holds hdselect/")
    arguments = parser.parse_args()
    source_directories = [Path(hdselect.__file__).parents[1], *arguments.release]
    for directory in arguments.release:
        if not (directory / "hdselect").is_dir():  # The installed package would be timed in its place.
            parser.error(f"{directory} has no subdirectory hdselect")
    study_names = [name for name in harness.list_study_names() if harness.read_study(name)[1] is not None]
    cases = arguments.cases or [*study_names, *SIMULATED_CASES]
    simulated_cases = [case for case in cases if re.fullmatch(r"\d+x\d+(x\d+)?", case)]
    if real_cases := [case for case in cases if case not in simulated_cases]:
        report_real_studies(real_cases, source_directories)
        print()
    if simulated_cases:
        report_simulated_cases(simulated_cases, source_directories)


if __name__ == "__main__":
    main()
