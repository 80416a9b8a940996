"""Compare the CPU time of the sparse PLS estimators with that of R's spls."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import SHARED, measure_seconds, print_header, print_row, run_peer
from hdselect import SPLSCV, AllPossibleSPLS, SPLSClassifier, datasets

# Timed twice each, because R compiles its functions on their first calls. On wide data, once is enough.
REFIT_ALGORITHMS = ("simpls", "kernelpls") * 2


def iter_cases():
    """Yield (name, X, y, max_components, the number of R's leave-one-out folds to time)."""
    design = datasets.make_spls_design(random_state=0)
    yield "paper's design", design.X, design.y, 27, 10
    rng = np.random.default_rng(0)
    volumes = rng.normal(size=(300, 1)) + rng.normal(size=(300, 23))
    yield "volume-like", volumes, volumes[:, :4] @ [0.4, 0.3, -0.3, 0.2] + rng.normal(size=300), 23, 10
    path = SHARED / "reference" / "spls" / "prostate.csv.gz"
    if path.exists():
        prostate = pd.read_csv(path)
        yield "prostate", prostate.drop(columns="y").to_numpy(), prostate["y"].to_numpy(float), 20, 1


def time_r(X, y, max_components, n_folds):
    """Return R's CPU time for the grid, and for leave-one-out extrapolated from `n_folds` folds."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "data.csv"
        np.savetxt(path, np.column_stack([X, y]), delimiter=",")
        refits = REFIT_ALGORITHMS if X.shape[1] < len(X) else REFIT_ALGORITHMS[:2]
        return map(float, run_peer("r", "spls.R", path, max_components, n_folds, *refits).split())


def time_fit(estimator, X, y):
    """Return the minimum CPU time of a fit, after one fit that compiles the kernels."""
    estimator.fit(X, y)
    return measure_seconds(lambda: estimator.fit(X, y), n_repeats=10 if X.size < 10_000 else 2)


def iter_fit_functions():
    """Yield a label and a function of (X, y) for each estimator and configuration."""
    yield "All-possible, with test", AllPossibleSPLS(random_state=0).fit
    yield "The same, 2 covariates", AllPossibleSPLS(covariates=[0, 1], random_state=0).fit
    yield "`SPLSCV`, 10 folds", SPLSCV(cv=10).fit
    yield "The same, 3 responses", lambda X, y: SPLSCV(cv=10).fit(X, np.column_stack([y, y**2, np.abs(y)]))
    yield "`SPLSClassifier`, 2 classes", lambda X, y: SPLSClassifier(random_state=0).fit(X, y > 0)
    yield "The same, 3 classes", lambda X, y: SPLSClassifier(random_state=0).fit(X, pd.qcut(y, 3, labels=False))
    yield "SGPLS, 2 classes", lambda X, y: SPLSClassifier(classifier="sgpls", random_state=0).fit(X, y > 0)


def time_estimators():
    """Print the CPU time of each estimator on three shapes of X."""
    shapes = [(100, 27), (2000, 200), (100, 5000)]
    designs = [
        datasets.make_sparse(n_samples, n_features, correlation=0.7, random_state=0) for n_samples, n_features in shapes
    ]
    print_header("CPU seconds", *(f"{n_samples:,} x {n_features:,}" for n_samples, n_features in shapes))
    for name, fit in iter_fit_functions():
        fit(designs[0].X, designs[0].y)
        print_row(
            name, *(f"{measure_seconds(partial(fit, design.X, design.y), n_repeats=1):.2g}" for design in designs)
        )


def compare_with_r():
    """Print the CPU time of the grid and of leave-one-out, in R and in hdselect."""
    print_header(
        "Data", "n x p, K", "Grid: R (s)", "Ours (ms)", "Ratio",
        "Leave-one-out: R (s, extrapolated)", "Ours (ms)", "Ratio",
    )  # fmt: skip
    for name, X, y, max_components, n_folds in iter_cases():
        r_grid, r_loo = time_r(X, y, max_components, n_folds)
        grid_seconds = time_fit(AllPossibleSPLS(max_components=max_components, test="none"), X, y)
        loo_seconds = time_fit(SPLSCV(max_components=max_components, cv="loo"), X, y)
        print_row(
            name, f"{len(X)} x {X.shape[1]}, {max_components}", r_grid,
            1e3 * grid_seconds, f"{r_grid / grid_seconds:.0f}",
            r_loo, f"{1e3 * loo_seconds:.0f}", f"{r_loo / loo_seconds:.0f}",
        )  # fmt: skip


def time_large_data():
    """Print the CPU time of the default SPLSCV, and of leave-one-out extrapolated from three folds."""
    data = datasets.make_sparse(1200, 2000, correlation=0.7, random_state=0)
    SPLSCV(cv=2).fit(data.X[:20], data.y[:20])
    default_seconds = measure_seconds(lambda: SPLSCV(n_jobs=1).fit(data.X, data.y), n_repeats=1)
    folds = [(np.delete(np.arange(1200), row), [row]) for row in range(4)]
    one_fold_seconds, four_fold_seconds = (
        measure_seconds(partial(SPLSCV(max_components=10, cv=folds[:n_folds], n_jobs=1).fit, data.X, data.y), 1)
        for n_folds in (1, 4)
    )
    print_header("`SPLSCV` at 1,200 x 2,000: the default (s)", "Leave-one-out (s, extrapolated)")
    print_row(f"{default_seconds:.1f}", f"{(four_fold_seconds - one_fold_seconds) * 400:.0f}")


SECTIONS = {"beside_r": compare_with_r, "sweep": time_estimators, "large": time_large_data}


def main(*names):
    for name, print_section in SECTIONS.items():
        if name in names or not names:
            print_section()
            print()


if __name__ == "__main__":
    main(*sys.argv[1:])
