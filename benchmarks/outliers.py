"""Count how often `analyse` detects and selects a strong signal when one value is ten times too large."""

import numpy as np
import pandas as pd

import hdselect
from benchmarks.harness import print_header, print_row

N_DATASETS = 20
TRUE_VARIABLES = ["g0", "g1", "g2"]
CASES = {
    ("continuous", 8): [None, "y", "g0"],
    ("continuous", 0): [None, "y", "g0"],
    ("binary", 8): [None, "g0"],
    ("survival", 8): [None, "y", "g0"],
}
"""By the kind of outcome and the predictors' mean: the columns to mistype."""


def simulate_table(seed, outcome_type, mean, outlier_column):
    """Return 200 standard normal predictors around `mean`, of which three give the latent outcome an R² of 0.86."""
    rng = np.random.default_rng([2027, seed])
    sample_count = 60 if outcome_type == "continuous" else 120
    table = pd.DataFrame(rng.normal(mean, 1, size=(sample_count, 200))).add_prefix("g")
    latent = table[TRUE_VARIABLES].sum(axis=1) + 0.7 * rng.normal(size=sample_count)
    table["y"] = {"continuous": latent, "binary": (latent > 3 * mean) * 1, "survival": np.exp(3 * mean - latent)}[
        outcome_type
    ]
    if outcome_type == "survival":
        table["event"] = (rng.random(sample_count) < 0.8) * 1
    if outlier_column:
        table.loc[rng.integers(sample_count), outlier_column] *= 10
    return table


def main():
    print_header("Outcome", "Mean", "Mistyped", "Signal", "g0 associated", "g0 in the panel", "All three in the panel")
    for (outcome_type, mean), columns in CASES.items():
        for outlier_column in columns:
            counts = np.zeros(4, dtype=int)
            for seed in range(N_DATASETS):
                table = simulate_table(seed, outcome_type, mean, outlier_column)
                dataset = hdselect.read(table, outcome="y", event="event" if outcome_type == "survival" else None)
                result = hdselect.analyse(dataset, rankings=False, cv=5, jobs=1)
                rows = result.table.loc[TRUE_VARIABLES]
                has_signal = result.estimator.selected_.any()
                counts += [has_signal, rows.at["g0", "associated"], rows.at["g0", "selected"], rows["selected"].all()]
            print_row(outcome_type, mean, outlier_column or "nothing", *counts)


if __name__ == "__main__":
    main()
