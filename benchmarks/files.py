"""Measure reading time against pandas.read_csv, the rate of rejected inputs, and report and start-up times."""

import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import hdselect
from benchmarks.harness import measure_seconds, print_header, print_row
from benchmarks.messy_tables import make_clean_table, matches_clean_table, write_perturbed_pair
from hdselect import read
from hdselect.data.loader import load_dataset
from hdselect.data.options import DatasetOptions
from hdselect.data.sources import read_table
from hdselect.datasets import make_sparse
from hdselect.errors import InputError
from hdselect.report.analysis import build_analysis_report


def write_table(directory, n_samples, n_features, layout):
    """Write a simulated data set in `layout`, and return the options that read it."""
    simulation = make_sparse(n_samples, n_features, 10, correlation=0.5, random_state=0)
    samples = pd.Index([f"S{index}" for index in range(n_samples)], name="sample")
    genes = pd.DataFrame(simulation.X, samples, [f"ENSG{index:011}" for index in range(n_features)]).round(4)
    y = pd.Series(simulation.y, samples, name="y")
    data_path = directory / "data.csv"
    if layout == "samples in columns":
        genes.T.to_csv(data_path)
        y.to_csv(directory / "samples.csv")
        return DatasetOptions(data=data_path, samples=[directory / "samples.csv"], outcome=["y"])
    if layout == "2% gaps":
        genes = genes.mask(np.random.default_rng(0).random(genes.shape) < 0.02)
    genes.assign(y=y).to_csv(data_path, na_rep="NA")
    return DatasetOptions(data=data_path, outcome=["y"])


def time_reading(directory):
    """Print the CPU time of loading wide and tall tables, with hdselect and with pandas."""
    print_header("Samples x variables", "Form", "pandas.read_csv (s)", "Parsing (ratio)", "Checked data set (ratio)")
    for n_samples, n_features in (200, 20_000), (20_000, 200):
        for layout in "clean", "2% gaps", "samples in columns":
            options = write_table(directory, n_samples, n_features, layout)
            readers = [
                partial(pd.read_csv, options.data),
                partial(read_table, options.data, options.files, []),
                partial(load_dataset, options),
            ]
            # The readers alternate, so that a change in the machine's load affects them alike.
            times = [[measure_seconds(reader, n_repeats=1) for reader in readers] for _ in range(4)]
            pandas_seconds, *hdselect_seconds = np.min(times, axis=0)
            ratios = [seconds / pandas_seconds for seconds in hdselect_seconds]
            print_row(f"{n_samples:,} x {n_features:,}", layout, pandas_seconds, *ratios)


def count_read_failures(directory):
    """Print how often generated inputs are read correctly, rejected or misread, on seeds that the tests do not use."""

    def check_messy_pair(seed):
        paths, expected = write_perturbed_pair(seed, directory)
        return "correct" if matches_clean_table(read(*paths, outcome="y"), expected) else "misread"

    def check_clean_table(seed):
        table, covariates = make_clean_table(seed)
        return (
            "correct" if read(table, outcome="y", covariates=covariates, prepare="none").groups is None else "misread"
        )

    print_header("Inputs", "Number", "As the clean table", "Stopped", "Misread, or grouped for nothing")
    for label, check_input, n_inputs in (
        ("Messy pairs", check_messy_pair, 500),
        ("Clean tables", check_clean_table, 1000),
    ):
        status_counts = Counter()
        for seed in range(10_000, 10_000 + n_inputs):
            try:
                status_counts[check_input(seed)] += 1
            except InputError:
                status_counts["rejected"] += 1
        print_row(label, n_inputs, status_counts["correct"], status_counts["rejected"], status_counts["misread"])


def time_report(directory):
    """Print the CPU time and file sizes of a Hi-LASSO report on 20,000 variables."""
    dataset = load_dataset(write_table(directory, 100, 20_000, "clean"))
    analysis = hdselect.analyse(dataset, "hilasso").analysis
    start = time.process_time()  # Importing matplotlib is part of the cost.
    from hdselect.report.page import render_report

    files = render_report(build_analysis_report(analysis))
    print_header("Report at 20,000 variables (s)", "report.html (MB)", "With its figures' files (MB)")
    print_row(time.process_time() - start, len(files["report.html"]) / 1e6, sum(map(len, files.values())) / 1e6)


def time_help_commands(directory):
    print_header("Command", "Wall time (s)")
    for arguments in ["--help"], ["hilasso", "--help"]:
        command = [sys.executable, "-m", "hdselect", *arguments]

        def run_command(command=command):
            subprocess.run(command, cwd=directory, check=True, capture_output=True)

        print_row(f"hdselect {' '.join(arguments)}", measure_seconds(run_command, clock=time.perf_counter))


def main():
    with tempfile.TemporaryDirectory() as directory:
        for section in time_reading, count_read_failures, time_report, time_help_commands:
            section(Path(directory))
            print()


if __name__ == "__main__":
    main()
