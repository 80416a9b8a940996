"""Time SpikeSlab against cross-validated abess, and measure how its time and memory grow with `n_features`."""

import time
import tracemalloc

import numpy as np

from benchmarks.harness import print_header, print_row
from benchmarks.selection_designs import MAIN_DESIGNS
from benchmarks.selection_peers import is_binary, run_external_peer
from hdselect import SpikeSlab
from hdselect.datasets import make_sparse

SEEDS = range(1_000, 1_005)
DESIGNS = {
    "Large blocks": MAIN_DESIGNS["Large blocks, wide"],
    "10 variables": lambda seed: make_sparse(200, 10_000, 10, random_state=seed),
    "Noise": lambda seed: make_sparse(200, 10_000, 0, random_state=seed),
    "Binary, 5 variables": lambda seed: make_sparse(200, 10_000, 5, random_state=seed).binary(),
}


def time_fit(data):
    """Return the CPU time of one SpikeSlab fit to the simulation `data`."""
    start = time.process_time()
    SpikeSlab(logistic=is_binary(data), random_state=0, n_jobs=1).fit(data.X, data.y)
    return time.process_time() - start


def main():
    time_fit(make_sparse(50, 20))  # Compile the kernels.
    print_header("200 x 10,000", "SpikeSlab (s)", "abess to 40 (s)", "Ratio", "abess, default sizes (s)", "Ratio")
    for name, design in DESIGNS.items():
        datasets = [design(seed) for seed in SEEDS]
        hdselect_seconds = np.mean([time_fit(data) for data in datasets])
        cells = [hdselect_seconds]
        for peer in "abess", "abess-defaults":
            peer_seconds = np.mean([record["seconds"] for record in run_external_peer(peer, datasets)])
            cells += [peer_seconds, peer_seconds / hdselect_seconds]
        print_row(name, *cells)

    print()
    print_header("Columns, with 200 rows", "Seconds", "Peak memory beside X (MB)", "X (MB)")
    for n_features in 1_000, 10_000, 100_000, 500_000:
        data = make_sparse(200, n_features, 10, random_state=SEEDS[0])
        seconds = time_fit(data)
        tracemalloc.start()
        time_fit(data)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print_row(f"{n_features:,}", seconds, peak_bytes / 1e6, data.X.nbytes / 1e6)


if __name__ == "__main__":
    main()
