"""Measure the CPU time and F1 of HiLasso for several q on many samples, to assess the cap on the default q."""

import sys
import time

import numpy as np

from benchmarks.harness import format_mean_and_error, print_header, print_row
from benchmarks.large_data import warm_up
from hdselect import HiLasso
from hdselect.datasets import make_sparse
from hdselect.metrics import f1

N_SAMPLES = N_FEATURES = 2000
DESIGNS = {
    "20 weak, independent": {"n_signals": 20, "snr": 0.2},
    "20 weak, correlated 0.8": {"n_signals": 20, "snr": 0.2, "correlation": 0.8},
    "200, independent": {"n_signals": 200, "snr": 5.0},
}


def main(q_values=(125, 250, 500, 1000, 2000), n_datasets=2):
    warm_up()
    print(
        f"{N_SAMPLES:,} x {N_FEATURES:,}, L = 10; F1 over {n_datasets} data sets for each design of true variables.\n"
    )
    print_header("q", "CPU seconds", *DESIGNS)
    for q in q_values:
        scores = {name: [] for name in DESIGNS}
        times = []
        for name, design in DESIGNS.items():
            for seed in range(n_datasets):
                data = make_sparse(N_SAMPLES, N_FEATURES, **design, random_state=seed)
                start = time.process_time()
                model = HiLasso(q, q, L=10, random_state=seed, n_jobs=1).fit(data.X, data.y)
                times.append(time.process_time() - start)
                scores[name].append(f1(data.support, model.selected_))
        print_row(q, float(np.mean(times)), *map(format_mean_and_error, scores.values()))


if __name__ == "__main__":
    main(*([[int(q) for q in sys.argv[1:]]] if sys.argv[1:] else []))
