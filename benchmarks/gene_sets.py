"""The test of gene sets: its error rate, its power beside limma's camera, and its time.

Run one part as `python -m benchmarks.gene_sets speed`. The part `power` needs an `Rscript` with limma on the PATH.
"""

import argparse
import subprocess
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import hdselect
from benchmarks import harness, study_designs
from hdselect.core.fit_data import FitData
from hdselect.core.inputs import build_outcome
from hdselect.data.gene_sets import load_gene_sets
from hdselect.io.csv_writer import encode_csv
from hdselect.methods.marginal.set_tests import MIN_SET_SIZE, compute_set_tests
from hdselect.report.gene_sets import build_gene_set_part
from hdselect.workflow.gene_sets import compute_gene_set_result

ALPHA = 0.05
N_SETS = 200
NULL_STUDIES = (
    *("alon", "gravier", "shipp", "singh", "subramanian", "khan", "subtype"),
    *("eye", "riboflavin", "ov_purity", "wheat", "dlbcl", "sorlie_surv"),
)
POWER_STUDIES = ("alon", "gravier", "shipp", "singh", "subramanian", "riboflavin", "ov_purity")
# By kind of set: the pool of nearest neighbours as a multiple of its size, and the planted z-score of each member.
SET_KINDS = {"tight": (1, 3.0), "loose": (8, 2.2), "random": (10**6, 0.9)}
N_PLANTED_SETS = 3


def sample_sets(rng, X, pool_factor):
    """Return `N_SETS` sets of 10 to 100 columns, each drawn from those most correlated with a random column."""
    n_features = X.shape[1]
    centered = X - X.mean(axis=0)
    standardized = centered / np.maximum(np.linalg.norm(centered, axis=0), 1e-12)
    correlations = standardized[:, rng.choice(n_features, N_SETS)].T @ standardized
    sizes = np.geomspace(10, min(100, n_features // 10), N_SETS).astype(int)
    sets = []
    for row, size in zip(correlations, rng.permutation(sizes), strict=True):
        pool_size = min(pool_factor * size, n_features)
        sets.append(rng.choice(np.argpartition(-row, pool_size - 1)[:pool_size], size, replace=False))
    return sets


def compute_q_values(X, y, logistic, sets, groups=None, strata=None, sample_weight=None, covariates=()):
    """Return the q-value of each of `sets`, which hold indices of the columns before any `covariates`."""
    outcome = build_outcome(y, len(y), sample_weight, classes=np.unique(y) if logistic else None)
    fit_data = FitData(X, outcome, np.array(covariates, dtype=np.intp)).with_design(groups, strata)
    columns = np.concatenate(sets)
    rows = np.repeat(np.arange(len(sets)), list(map(len, sets)))
    shape = (len(sets), len(fit_data.candidate_indices))
    tests = compute_set_tests(fit_data, sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape))
    q_values = np.ones(len(sets))
    q_values[tests.set_indices] = tests.q_values
    return q_values


def run_camera(datasets):
    """Return camera's q-values for each (X, y, sets) of `datasets`, with shape (n_datasets, n_sets)."""
    with tempfile.TemporaryDirectory() as directory:
        for index, (X, y, sets) in enumerate(datasets):
            path = Path(directory, f"{index:04}.bin")
            np.concatenate([[len(y)], y, X.ravel(order="F")]).astype(np.float64).tofile(path)
            path.with_suffix(".txt").write_text("".join(" ".join(map(str, members)) + "\n" for members in sets))
        command = ["Rscript", harness.PEER_SCRIPTS_DIRECTORY / "camera.R", directory]
        output = subprocess.check_output(command, text=True, env=harness.SINGLE_THREAD_ENVIRONMENT)
    return np.loadtxt(output.splitlines(), ndmin=2)


def report_permuted_outcomes(rng, n_collections=3, n_permutations=10):
    """Print the proportion of data sets with a finding: real matrices with a permuted outcome, by kind of set."""
    harness.print_header("Study", "Outcome", *SET_KINDS)
    rows = []
    for name in NULL_STUDIES:
        X, y, kind = harness.read_study(name)
        logistic = kind in ("binary", "classes")
        counts = np.zeros(len(SET_KINDS))
        for index, (pool_factor, _) in enumerate(SET_KINDS.values()):
            for _ in range(n_collections):
                sets = sample_sets(rng, X, pool_factor)
                for _ in range(n_permutations):
                    counts[index] += compute_q_values(X, y[rng.permutation(len(y))], logistic, sets).min() <= ALPHA
        rows.append(counts / n_collections / n_permutations)
        harness.print_row(name, kind, *rows[-1].tolist())
    harness.print_row("Mean", "", *np.mean(rows, axis=0).tolist())


def plant_sets(rng, X, y, set_kind):
    """Return X, a permuted y and sets, of which the first `N_PLANTED_SETS` are shifted along that y."""
    pool_factor, z_score = SET_KINDS[set_kind]
    sets = sample_sets(rng, X, pool_factor)
    y = rng.permutation(y)
    shifts = np.zeros(X.shape[1])
    for members in sets[:N_PLANTED_SETS]:
        shifts[members] = rng.choice([-1, 1]) * z_score / np.sqrt(len(y))
    return X + np.outer((y - y.mean()) / y.std(), shifts * X.std(axis=0)), y, sets


def report_power(rng, n_datasets=10):
    """Print the proportion of planted sets that hdselect and camera find, on the same data."""
    harness.print_header("Study", *(f"{kind}: {method}" for kind in SET_KINDS for method in ("hdselect", "camera")))
    rows = []
    for name in POWER_STUDIES:
        X, y, kind = harness.read_study(name)
        y = np.unique(y, return_inverse=True)[1] if kind == "binary" else y
        datasets = [plant_sets(rng, X, y, set_kind) for set_kind in SET_KINDS for _ in range(n_datasets)]
        q_values = [compute_q_values(planted, outcome, kind == "binary", sets) for planted, outcome, sets in datasets]
        is_found = np.stack([q_values, run_camera(datasets)], axis=-1)[:, :N_PLANTED_SETS] <= ALPHA
        rows.append(is_found.reshape(len(SET_KINDS), -1, 2).mean(axis=1).ravel())
        harness.print_row(name, *rows[-1].tolist())
    harness.print_row("Mean", *np.mean(rows, axis=0).tolist())


def simulate_modules(rng, design, kind, effect_sd, n_modules=40, module_size=10):
    """Return a study whose features form modules with a correlation of 0.5, and those modules as sets.

    Each feature has an effect of its own, with the standard deviation `effect_sd`, so no module is special.
    """
    n_features = n_modules * module_size
    seed = rng.integers(2**32)
    null_study, shifted_study = (
        study_designs.make_study(np.random.default_rng(seed), design, kind, effect, n_features + n_modules, 1)
        for effect in (0, 1)
    )
    noise, factors = np.split(null_study.X, [n_features], axis=1)
    shifts = shifted_study.X[:, 0] - null_study.X[:, 0]
    X = noise + np.repeat(factors, module_size, axis=1) + np.outer(shifts, rng.normal(0, effect_sd, n_features))
    return null_study._replace(X=X), np.split(np.arange(n_features), n_modules)


def report_designs(rng, n_datasets=50):
    """Print the proportion of data sets with a finding under each design, without and with associated features."""
    harness.print_header("Design", "Effects", *study_designs.OUTCOME_KINDS)
    for effect_sd in (0, 0.5):
        rows = []
        for design in study_designs.DESIGNS:
            counts = np.zeros(len(study_designs.OUTCOME_KINDS))
            for index, kind in enumerate(study_designs.OUTCOME_KINDS):
                for _ in range(n_datasets):
                    study, sets = simulate_modules(rng, design, kind, effect_sd)
                    q_values = compute_q_values(study.X, study.y, study.logistic, sets, **study.fit_arguments)
                    counts[index] += q_values.min() <= ALPHA
            rows.append(counts / n_datasets)
            harness.print_row(design, effect_sd, *rows[-1].tolist())
        harness.print_row("Mean", effect_sd, *np.mean(rows, axis=0).tolist())


def report_speed(rng, n_samples=200, n_features=20_000, n_sets=5_000):
    """Print the CPU and wall-clock time from the file of sets to the report's part and gene_sets.csv."""
    genes = np.array([f"GENE{index}" for index in range(n_features)])
    y = rng.normal(size=n_samples)
    X = rng.normal(size=(n_samples, n_features))
    X[:, :2000] += 0.5 * y[:, None]
    dataset = hdselect.read(pd.DataFrame(X, columns=genes).assign(y=y), outcome="y")
    sizes = np.geomspace(15, 500, n_sets).astype(int)
    # A fifth of the sets lie among the associated genes, so that there are many overlaps to compare.
    pool_sizes = np.resize([2000, *[n_features] * 4], n_sets)
    sets = {
        f"SET{index}": genes[rng.choice(pool_sizes[index], size, replace=False)] for index, size in enumerate(sizes)
    }

    def run_step(path):
        fresh_dataset = replace(dataset)  # Without cached properties.
        result = compute_gene_set_result(load_gene_sets(path, fresh_dataset, MIN_SET_SIZE), fresh_dataset, ALPHA)
        return result.gene_sets.settings, build_gene_set_part(result, dataset), encode_csv(result.build_csv_table())

    harness.print_header("File", "Memberships", "CPU seconds", "Seconds")
    with tempfile.TemporaryDirectory() as directory:
        gmt_path = Path(directory, "sets.gmt")
        gmt_path.write_text("".join("\t".join([name, "na", *members]) + "\n" for name, members in sets.items()))
        table_path = Path(directory, "sets.csv")
        pd.Series(sets, name="gene").explode().rename_axis("set").to_csv(table_path)
        for path in gmt_path, table_path:
            clocks = (time.process_time, time.perf_counter)
            seconds = [harness.measure_seconds(partial(run_step, path), 2, clock) for clock in clocks]
            harness.print_row(path.name, int(sizes.sum()), *seconds)


def main():
    parts = {"null": report_permuted_outcomes, "power": report_power, "designs": report_designs, "speed": report_speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=list(parts))
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](np.random.default_rng(arguments.seed))
        print()


if __name__ == "__main__":
    main()
