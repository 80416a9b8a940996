"""Time every method and command, on real studies and inputs of every shape: `python -m benchmarks.sweep [SECTION...]`.

The sections are studies, shapes, options, commands and cold. The simulated inputs are used nowhere in tuning.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d
from threadpoolctl import threadpool_limits

from benchmarks.harness import list_study_names, measure_seconds, print_header, print_row, read_study
from hdselect import datasets, registry
from hdselect.core.outcomes import Binary, Continuous, Multiclass, Survival

# A one-standard-error variant does the same work as its base method, so it is skipped.
METHODS = [name for name, method in registry.METHODS.items() if method.params.get("rule") != "1se"]
OUTCOME_CLASSES = {"continuous": Continuous, "binary": Binary, "classes": Multiclass, "survival": Survival}
SHAPES = [(40, 60), (120, 2000), (120, 20_000), (1200, 2000), (5000, 60)]
METHOD_COMMANDS = ("hilasso", "spikeslab", "spls")
COMMAND_STUDIES = ("riboflavin", "alon", "sorlie_surv")  # One of each outcome type.
TIMEOUT_SECONDS = 4  # CPU time per fit; it keeps the slowest baselines from dominating the run.


def raise_timeout(*_):
    raise TimeoutError


def make_sparse_design(n_samples, n_features, n_signals=8):
    return datasets.make_sparse(
        n_samples, n_features, n_signals, snr=6, correlation=0.5, random_state=n_samples + n_features
    )


def make_spectra(n_samples, n_features):
    rng = np.random.default_rng(n_samples + n_features)
    X = gaussian_filter1d(rng.normal(size=(n_samples, n_features)), 25, axis=1) + rng.normal(
        0, 0.001, (n_samples, n_features)
    )
    return datasets.make_semi_real(X, n_signals=3, snr=50, random_state=1)


def make_simulated_case(make_data, outcome_type="continuous", **options):
    """Return (X, y, outcome type, options) for the simulation that `make_data` returns."""
    data = make_data()
    if outcome_type == "binary":
        y = data.binary().y
    elif outcome_type == "survival":
        y = data.survival(random_state=0).y
    else:
        y = data.y
    return data.X, y, outcome_type, options


def load_real_case(name):
    """Return (X, y, outcome type, options) of the real study `name`."""
    return *read_study(name), {}


def time_fit(name, case, timeout=TIMEOUT_SECONDS):
    """Return the CPU time of one fit on one thread, or "-" if the method `name` does not support the input."""
    X, y, outcome_type, options = case()
    arguments = {key: value for key, value in options.items() if key != "covariates"}
    if registry.METHODS[name].describe_unsupported_input(OUTCOME_CLASSES[outcome_type], arguments):
        return "-"
    params = {
        "logistic": OUTCOME_CLASSES[outcome_type] in (Binary, Multiclass),
        "covariates": options.get("covariates"),
    }
    model = registry.clone_with_params(registry.create_estimator(name), n_jobs=1, random_state=0, **params)
    signal.signal(signal.SIGPROF, raise_timeout)
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        signal.setitimer(signal.ITIMER_PROF, timeout)
        try:
            first_seconds = measure_seconds(lambda: model.fit(X, y, **arguments), 1)
        except TimeoutError:
            return f"> {timeout}"
        except Exception as error:
            error.add_note(f"In {name}, on {case}.")
            raise
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
        return first_seconds if first_seconds > 0.1 else measure_seconds(lambda: model.fit(X, y, **arguments), 1)


@cache
def warm_up():
    """Compile or load every kernel, with no timeout."""
    for name in METHODS:
        for shape, outcome_type in ((40, 10), "continuous"), ((20, 30), "continuous"), ((20, 30), "binary"):
            time_fit(
                name, partial(make_simulated_case, partial(make_sparse_design, *shape, 2), outcome_type), timeout=0
            )


def time_methods(title, cases):
    """Print a row of CPU times for each of `cases`, running one fit per core at a time."""
    warm_up()
    print_header(title, *METHODS)
    with ProcessPoolExecutor(initializer=warm_up) as pool:
        rows = {label: [pool.submit(time_fit, name, case) for name in METHODS] for label, case in cases.items()}
        for label, futures in rows.items():
            print_row(label, *(future.result() for future in futures))


def time_studies():
    cases = {name: partial(load_real_case, name) for name in list_study_names()}
    time_methods("CPU seconds", {name: case for name, case in cases.items() if case()[2] in OUTCOME_CLASSES})


def time_shapes():
    generators = {
        f"{n_samples:,} x {n_features:,}": partial(make_sparse_design, n_samples, n_features)
        for n_samples, n_features in SHAPES
    }
    generators["120 x 2,000, no signal"] = partial(make_sparse_design, 120, 2000, 0)
    generators["Spectra, 80 x 700"] = partial(make_spectra, 80, 700)
    time_methods(
        "CPU seconds", {label: partial(make_simulated_case, make_data) for label, make_data in generators.items()}
    )


def time_options():
    extra_options = {
        "Covariates": {"covariates": [0, 1, 2]},
        "Groups": {"groups": np.arange(120) // 2},
        "Weights": {"sample_weight": np.linspace(0.5, 2, 120)},
    }
    all_options = {key: value for extra in extra_options.values() for key, value in extra.items()}
    variants = {"Logistic": {"outcome_type": "binary"}, "Cox": {"outcome_type": "survival"}, **extra_options}
    variants["Logistic, all three"] = {"outcome_type": "binary", **all_options}
    case = partial(make_simulated_case, partial(make_sparse_design, 120, 2000))
    time_methods("CPU seconds at 120 x 2,000", {label: partial(case, **variant) for label, variant in variants.items()})


def time_command(directory, *arguments, **environment):
    """Return the wall time of `hdselect *arguments` in `directory`, with the extra `environment` variables."""
    command = [sys.executable, "-m", "hdselect", *map(str, arguments)]
    start = time.perf_counter()
    process = subprocess.run(command, cwd=directory, env=os.environ | environment, capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(f"`hdselect {' '.join(command[3:])}` failed:\n{process.stderr}")
    return time.perf_counter() - start


def time_commands(label, X, y, outcome_type, directory, include_compare):
    """Write X and y to `directory`, and print a row with the wall time of each command on them."""
    sample_ids = pd.Index([f"s{row}" for row in range(len(X))], name="id")
    pd.DataFrame(X, sample_ids).add_prefix("g").round(4).to_csv(Path(directory, "x.csv"))
    shifted = X + 0.01 * X.std(axis=0)  # `validate` rejects the training data.
    pd.DataFrame(shifted, sample_ids).add_prefix("g").round(4).to_csv(Path(directory, "new.csv"))
    outcome = {"y": y["time"], "event": y["event"].astype(int)} if outcome_type == "survival" else {"y": y}
    pd.DataFrame(outcome, sample_ids).to_csv(Path(directory, "y.csv"))
    files = ["x.csv", "--samples", "y.csv", "--outcome", "y", *(["--event", "event"] if "event" in outcome else [])]

    def time_subcommand(command, *arguments):
        return time_command(directory, command, *arguments, "--out", command, "--force")

    method_times = [
        "-"
        if registry.METHODS[name].describe_unsupported_input(OUTCOME_CLASSES[outcome_type], ())
        else time_subcommand(name, *files)
        for name in METHOD_COMMANDS
    ]
    workflow_times = (
        time_subcommand("analyse", *files),
        time_subcommand("predict", "analyse", "x.csv"),
        time_subcommand("validate", "analyse", "new.csv", *files[1:]),
    )
    print_row(
        f"{label}, {len(X):,} x {X.shape[1]:,}",
        outcome_type,
        *method_times,
        *workflow_times,
        time_subcommand("compare", *files) if include_compare else "",
    )


def time_command_line():
    """Print the wall time of each command on a small simulation and on `COMMAND_STUDIES`."""
    warm_up()
    cases = {"Small": partial(make_simulated_case, partial(make_sparse_design, 40, 60))}
    cases |= {name: partial(load_real_case, name) for name in COMMAND_STUDIES if name in list_study_names()}
    print_header(
        "Wall seconds, with the report", "Outcome", *METHOD_COMMANDS, "analyse", "predict", "validate", "compare"
    )
    for label, case in cases.items():
        with tempfile.TemporaryDirectory() as directory:
            time_commands(label, *case()[:3], directory, include_compare=label == "Small")


def time_cold_start():
    """Print the wall time of `hdselect demo` with empty and with filled caches."""
    print_header("hdselect demo", "Wall seconds")
    with tempfile.TemporaryDirectory() as directory:
        caches = {"NUMBA_CACHE_DIR": f"{directory}/numba", "MPLCONFIGDIR": f"{directory}/matplotlib"}
        for name in ("First run, compiling", "Second run"):
            print_row(name, time_command(directory, "demo", **caches))


SECTIONS = {
    "studies": time_studies,
    "shapes": time_shapes,
    "options": time_options,
    "commands": time_command_line,
    "cold": time_cold_start,
}


def main(*names):
    for name, print_section in SECTIONS.items():
        if name in names or not names:
            print_section()
            print()


if __name__ == "__main__":
    main(*sys.argv[1:])
