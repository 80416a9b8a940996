"""Compare SpikeSlab with its peers on held-out seeds: F1, false discovery rate and calibration.

The argument `alone` skips the peers, which saves half an hour.
"""

import sys
import warnings
from collections import defaultdict

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from benchmarks.harness import print_header, print_row
from benchmarks.selection_designs import AMBIGUOUS_DESIGNS, HELD_OUT_DESIGNS, MAIN_DESIGNS
from benchmarks.selection_peers import PEER_NAMES, get_peer_selections, is_binary
from hdselect import SpikeSlab, metrics

SEEDS = range(1_000, 1_020)
# The slowest peers run on only the first few data sets.
MAX_PEER_DATASETS = {("HiLasso", name): 10 for name in MAIN_DESIGNS | HELD_OUT_DESIGNS | AMBIGUOUS_DESIGNS}
MAX_PEER_DATASETS |= {(peer, "Large blocks, wide"): 5 for peer in ("IPSS", "HiLasso")}
GROUP_EFFECT_DESIGNS = [name for name in MAIN_DESIGNS | HELD_OUT_DESIGNS if "blocks" in name or "whole" in name]
PROBABILITY_BINS = [0, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 1]


def fit_spike_slab(X, y, **params):
    """Return a SpikeSlab fitted on one thread, with convergence warnings suppressed."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Callers check `converged_`.
        return SpikeSlab(**{"random_state": 0, "n_jobs": 1, **params}).fit(X, y)


def fit_simulation(data):
    return fit_spike_slab(data.X, data.y, logistic=is_binary(data))


def compute_mean_score(score, datasets, masks):
    """Return the mean of `score(support, mask)` over the first `len(masks)` data sets."""
    return np.mean([score(data.support, mask) for data, mask in zip(datasets, masks, strict=False)])


def record_checks(checks, data, model):
    """Append to `checks` the inclusion probabilities of `model`, and whether each set and interval is correct."""
    checks["probability"].extend(model.inclusion_probabilities_)
    checks["true"].extend(data.support)
    checks["converged"].append(model.converged_)
    for feature_set in model.credible_sets_:
        checks["sets of one" if len(feature_set.columns) == 1 else "larger sets"].append(
            data.support[feature_set.columns].any()
        )
    checks["discoveries"].extend(data.support[feature_set.columns].any() for feature_set in model.discoveries_)
    if not is_binary(data):
        lower, upper = model.coef_intervals_.T
        checks["intervals of selected"].extend(((lower <= data.coef) & (data.coef <= upper))[model.selected_])


def compare_methods(designs, peers):
    """Print the mean F1 of each method per design, and return SpikeSlab's calibration checks by design."""
    print_header("Design", "n x p", "SpikeSlab", *peers)
    checks = {name: defaultdict(list) for name in designs}
    scores = []
    false_discovery_rates = []
    for name, design in designs.items():
        datasets = [design(seed) for seed in SEEDS]
        spike_slab_masks = []
        for data in datasets:
            model = fit_simulation(data)
            spike_slab_masks.append(model.selected_)
            record_checks(checks[name], data, model)
        masks = [
            spike_slab_masks,
            *(get_peer_selections(peer, datasets[: MAX_PEER_DATASETS.get((peer, name))]) for peer in peers),
        ]
        row = [compute_mean_score(metrics.f1, datasets, method_masks) for method_masks in masks]
        scores.append(row)
        false_discovery_rates.append(
            [compute_mean_score(metrics.false_discovery_share, datasets, method_masks) for method_masks in masks]
        )
        shape = "{:,} x {:,}".format(*datasets[0].X.shape)
        print_row(name, shape, *(f"{score:.2f}" for score in row))
    for label, rows in ("Mean F1", scores), ("Mean false share", false_discovery_rates):
        print_row(f"**{label}**", "", *(f"{mean:.2f}" for mean in np.mean(rows, axis=0)))
    print()
    return checks


def report_calibration(checks_by_design):
    """Print the calibration of the inclusion probabilities and the coverage of sets, pooled over designs."""
    pooled = {
        key: [check for checks in checks_by_design for check in checks[key]]
        for key in sorted(set().union(*checks_by_design))
    }
    variables = pd.DataFrame({key: pooled.pop(key) for key in ("probability", "true")})
    by_bin = variables.groupby(pd.cut(variables["probability"], PROBABILITY_BINS, include_lowest=True), observed=True)
    bins = by_bin.mean().assign(count=by_bin.size())
    print_header("Band", "Variables", "Mean probability", "Share true")
    for interval, (probability, true_proportion, count) in bins.iterrows():
        print_row(
            f"{max(interval.left, 0):g} to {interval.right:g}",
            f"{count:,.0f}",
            f"{probability:.2f}",
            f"{true_proportion:.2f}",
        )
    print("\n" + "; ".join(f"{key}: {np.mean(values):.1%} of {len(values):,}" for key, values in pooled.items()) + "\n")


def main(*arguments):
    peers = () if "alone" in arguments else PEER_NAMES
    checks = (
        compare_methods(MAIN_DESIGNS, peers)
        | compare_methods(HELD_OUT_DESIGNS, peers)
        | compare_methods(AMBIGUOUS_DESIGNS, peers)
    )
    design_groups = {
        "Single variables matter": [
            name for name in MAIN_DESIGNS | HELD_OUT_DESIGNS if name not in GROUP_EFFECT_DESIGNS
        ],
        "Whole groups matter": GROUP_EFFECT_DESIGNS,
        "Ambiguous designs": AMBIGUOUS_DESIGNS,
    }
    for label, names in design_groups.items():
        print(f"{label}\n")
        report_calibration([checks[name] for name in names])


if __name__ == "__main__":
    main(*sys.argv[1:])
