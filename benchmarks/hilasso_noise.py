"""Measure false positives of the signal test, Marginal and HiLasso, and HiLasso's power for a single variable."""

from functools import partial

import numpy as np
import rdata

from benchmarks import adversarial_designs, null_designs
from benchmarks.harness import SHARED, print_header, print_row
from benchmarks.problems import make_fit_data
from hdselect import HiLasso, datasets
from hdselect.methods.marginal.associations import compute_associations
from hdselect.resampling.global_test import run_signal_test

N_DATASETS = 200
N_SAMPLES = 60
N_FEATURES = 100
OUTCOME_TYPES = ("linear", "logistic", "cox 30", "cox 80")


def count_false_positives(make_data, label):
    """Return on how many null data sets the signal test, Marginal and HiLasso report a result.

    HiLasso cannot select unless the signal test passes. `label` is part of the random seed.
    """
    counts = np.zeros(3, dtype=int)
    for seed in range(N_DATASETS):
        X, y, options, *fit_options = make_data(np.random.default_rng([seed, *label.encode()]))
        fit_options = dict(*fit_options)
        options = {"logistic": label.endswith("logistic"), **options}
        fit_data = make_fit_data(X, y, options, fit_options)
        has_signal = run_signal_test(fit_data, seed).passes(0.05)
        has_selection = (
            has_signal and HiLasso(random_state=seed, n_jobs=1, **options).fit(X, y, **fit_options).selected_.any()
        )
        counts += [has_signal, (compute_associations(fit_data).q_values <= 0.05).any(), has_selection]
    return counts


def report_standard_nulls():
    """Print the false positive counts for each standard null design and outcome type."""
    designs = dict(null_designs.DESIGNS)
    path = SHARED / "data" / "tcga_gbm" / "GeneExp.rda"
    if path.exists():
        designs["real_expression"] = null_designs.create_matrix_design(np.asarray(rdata.read_rda(path)["GeneExp"]).T)
    print_header("Design", *OUTCOME_TYPES)
    total = 0
    for label, design in designs.items():
        name = label.replace("_", " ")
        cells = [
            count_false_positives(
                partial(design, outcome_type=outcome_type, n_samples=N_SAMPLES, n_features=N_FEATURES),
                f"{name} {outcome_type}",
            )
            for outcome_type in OUTCOME_TYPES
        ]
        print_row(name, *(" / ".join(map(str, cell)) for cell in cells))
        total += sum(cells)
    print(
        f"\nOver all cells, in percent: {np.round(100 * total / (len(designs) * len(OUTCOME_TYPES) * N_DATASETS), 1)}\n"
    )


def report_adversarial_nulls():
    """Print the false positive counts for null designs with outliers, unequal variances or confounding."""
    designs = dict(adversarial_designs.NULL_DESIGNS)
    path = SHARED / "data" / "studies" / "ov_purity.npz"
    if path.exists():
        designs["mostly_zeros"] = partial(adversarial_designs.make_zero_inflated_outcome, path=path)
    print_header("Design", "Signal test", "Marginal", "HiLasso")
    for name, design in designs.items():
        print_row(name.replace("_", " "), *count_false_positives(design, name))


def main():
    print(f"Alarms of the signal test / Marginal / HiLasso in {N_DATASETS} data sets:\n")
    report_standard_nulls()
    report_adversarial_nulls()
    n_true = n_false = 0
    for seed in range(50):
        data = datasets.make_sparse(100, 1000, n_signals=1, snr=1, random_state=seed)
        selected = HiLasso(random_state=seed, n_jobs=1).fit(data.X, data.y).selected_
        n_true += selected[data.support].sum()
        n_false += selected[~data.support].sum()
    print(f"\nOne true variable among 1,000 (n = 100, SNR 1): found in {n_true} of 50, with {n_false} false in all.")


if __name__ == "__main__":
    main()
