"""Measure the CPU time of the signal test and of Marginal, on one thread."""

from functools import partial

import numpy as np

from benchmarks.harness import measure_seconds, print_header, print_row
from benchmarks.null_designs import convert_to_outcome
from benchmarks.problems import make_fit_data
from hdselect import Marginal
from hdselect.resampling.global_test import run_signal_test


def main():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 20_000))
    latent = X[:, 0] + rng.normal(size=200)
    fit_data = make_fit_data(X[:, :10_000].copy(), latent)
    print_header("Work", "Seconds")
    for n_permutations in 199, 999:
        print_row(
            f"Signal test, 200 x 10,000, {n_permutations} permutations",
            measure_seconds(partial(run_signal_test, fit_data, 0, 0.05, n_permutations)),
        )
    for outcome_type in "linear", "logistic", "cox 30":
        model = Marginal(logistic=outcome_type == "logistic", random_state=0, n_jobs=1)
        print_row(
            f"Marginal, 200 x 20,000, {outcome_type.split()[0]}",
            measure_seconds(partial(model.fit, X, convert_to_outcome(latent, outcome_type, rng))),
        )


if __name__ == "__main__":
    main()
