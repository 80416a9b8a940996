"""Time StochasticLasso against the published package at 100 x 1,000. An argument sets the repetitions r (30)."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import measure_seconds, print_header, print_row, run_peer
from hdselect import metrics
from hdselect.baselines import StochasticLasso
from hdselect.datasets import make_blocks


def main(r=30):
    data = make_blocks("III", random_state=0)
    model = StochasticLasso(r=r, random_state=0, n_jobs=1)
    hdselect_mask = model.fit(data.X, data.y).selected_
    hdselect_seconds = measure_seconds(lambda: model.fit(data.X, data.y))
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "data.npz"
        np.savez(path, X=data.X, y=data.y)
        peer = json.loads(run_peer("hi-lasso", "published_stochastic_lasso.py", path, r))
    peer_mask = np.array(peer["selected"])
    print_header("Program", "CPU seconds", "Times ours", "Selected", "Shared with ours", "F1")
    for name, elapsed, selected in (
        ("stochastic-lasso 0.0.1", peer["seconds"], peer_mask),
        ("hdselect", hdselect_seconds, hdselect_mask),
    ):
        n_common = (selected & hdselect_mask).sum()
        print_row(
            name,
            elapsed,
            round(elapsed / hdselect_seconds),
            selected.sum(),
            n_common,
            metrics.f1(data.support, selected),
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
