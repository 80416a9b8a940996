"""Measure SpikeSlab's false positive rate on null data, with and without the signal test."""

import sys
from functools import partial

import numpy as np

from benchmarks import adversarial_designs
from benchmarks.harness import SHARED, print_header, print_row
from benchmarks.selection_designs import NULL_DESIGNS
from benchmarks.selection_peers import is_binary
from benchmarks.spike_slab_quality import fit_spike_slab

FIRST_SEED = 1_000


def make_standard_case(design, seed):
    """Return (X, y, estimator parameters) from a `design` that takes a seed."""
    data = design(seed)
    return data.X, data.y, {"logistic": is_binary(data)}


def make_adversarial_case(design, seed):
    """Return (X, y, estimator parameters) from a `design` that takes a random generator."""
    return design(np.random.default_rng(seed))


def main(n_datasets=100):
    nulls = dict(adversarial_designs.NULL_DESIGNS)
    nulls["mostly_zeros"] = partial(
        adversarial_designs.make_zero_inflated_outcome, path=SHARED / "data/studies/ov_purity.npz"
    )
    designs = {name: partial(make_adversarial_case, design) for name, design in nulls.items()}
    designs |= {name: partial(make_standard_case, design) for name, design in NULL_DESIGNS.items()}
    print_header("Noise design", f"Of {n_datasets} data sets: anything named", "Any inclusion probability above 0.5")
    for name, design in designs.items():
        false_positives = []
        for seed in range(FIRST_SEED, FIRST_SEED + int(n_datasets)):
            X, y, params = design(seed)
            model = fit_spike_slab(X, y, **params)
            max_probability = np.delete(model.inclusion_probabilities_, model.covariate_indices_).max()
            false_positives.append([model.selected_.any() or bool(model.discoveries_), max_probability > 0.5])
        print_row(name, *(f"{proportion:.0%}" for proportion in np.mean(false_positives, axis=0)))


if __name__ == "__main__":
    main(*sys.argv[1:])
