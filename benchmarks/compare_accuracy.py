"""Compare the F1 that `compare` estimates with the true F1. An argument sets the number of data sets per design."""

import sys
from collections import Counter
from types import SimpleNamespace

import numpy as np

from benchmarks.adversarial_designs import make_single_factor
from benchmarks.harness import print_header, print_row
from hdselect import metrics
from hdselect.datasets import make_blocks, make_sparse, simulate
from hdselect.studies import compare

FIRST_SEED = 2_000  # The recommendation rule was tuned on other seeds.


def make_dense_data(seed):
    """Return a simulation in which 150 of 400 features have a small effect."""
    rng = np.random.default_rng(seed)
    return simulate(
        rng.normal(size=(100, 400)), rng.normal(size=400) * (np.arange(400) < 150), snr=3, random_state=seed
    )


def make_factor_data(seed):
    """Return X, y and the support of a design in which 200 features load on the outcome's factor."""
    X, y, _, support = make_single_factor(np.random.default_rng(seed))
    return SimpleNamespace(X=X, y=y, support=support)


DESIGNS = {
    "Blocks (design III), 100 x 1,000": lambda seed: make_blocks("III", random_state=seed),
    "5 strong, 100 x 400": lambda seed: make_sparse(100, 400, random_state=seed),
    "10 weak, 100 x 400": lambda seed: make_sparse(100, 400, 10, snr=0.7, random_state=seed),
    "150 small effects, 100 x 400": make_dense_data,
    "200 follow one factor, 80 x 400": make_factor_data,
}


def main(n_datasets=10):
    print_header("Design", "Recommended", "Promised F1", "Its true F1", "Best true F1", "Within 0.1", "Largest gap")
    for name, make_data in DESIGNS.items():
        scores = []
        recommendation_counts = Counter()
        for seed in range(FIRST_SEED, FIRST_SEED + n_datasets):
            data = make_data(seed)
            # `n_subsamples` and `n_shuffles` do not affect the recommendation.
            comparison = compare(data.X, data.y, n_subsamples=2, n_shuffles=1, random_state=seed, n_jobs=1)
            true_f1 = {method: metrics.f1(data.support, mask) for method, mask in comparison.selections.items()}
            estimated = comparison.methods["planted_f1"].iloc[0]
            scores.append((estimated, true_f1[comparison.recommended], max(true_f1.values())))
            recommendation_counts[comparison.recommended] += 1
        estimated, achieved, best = np.array(scores).T
        recommendations = ", ".join(f"{method} ({count})" for method, count in recommendation_counts.most_common())
        near_best_count = f"{(best - achieved <= 0.1).sum()} of {n_datasets}"
        print_row(
            name,
            recommendations,
            *(f"{f1.mean():.2f}" for f1 in (estimated, achieved, best)),
            near_best_count,
            f"{(best - achieved).max():.2f}",
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
