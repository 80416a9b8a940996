"""Measure the F1 of the hi-lasso package, and of HiLasso's binomial and default tests, on the same data sets."""

import hashlib
import json
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import PEERS_DIRECTORY, format_mean_and_error, print_header, print_row, run_peer
from hdselect import HiLasso, datasets, metrics

N_DATASETS = {"V": 5, "VI": 5}  # The other designs have 20.
N_PEER_DATASETS = {"I": 10, "II": 10, "III": 2}  # The package needs minutes for each.


def get_published_selection(data):
    """Return the hi-lasso package's selection mask. It is cached on disk, because it does not depend on hdselect."""
    cache_path = (
        PEERS_DIRECTORY
        / "selections"
        / f"hi-lasso-{hashlib.sha256(data.X.tobytes() + data.y.tobytes()).hexdigest()}.json"
    )
    if not cache_path.exists():
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory) / "data.npz"
            np.savez(path, X=data.X, y=data.y)
            selection = run_peer("hi-lasso", "published_hi_lasso.py", "select", path)
        cache_path.parent.mkdir(exist_ok=True)
        cache_path.write_text(selection)
    return np.array(json.loads(cache_path.read_text()))


def main():
    print_header("Design", "n x p", "hi-lasso", "Binomial, same data", "Binomial", "Default", "Its false share")
    for design in ("I", "II", "III", "IV", "V", "VI"):
        published = []
        binomial = []
        default = []
        false_discovery_rates = []
        for seed in range(N_DATASETS.get(design, 20)):
            data = datasets.make_blocks(design, random_state=seed)
            if seed < N_PEER_DATASETS.get(design, 0):
                published.append(metrics.f1(data.support, get_published_selection(data)))
            for scores, test in ((binomial, "binomial"), (default, "permutation")):
                selected = HiLasso(test=test, random_state=seed).fit(data.X, data.y).selected_
                scores.append(metrics.f1(data.support, selected))
            false_discovery_rates.append(metrics.false_discovery_share(data.support, selected))
        paired_cells = ["", ""]
        if published:
            paired_cells = [
                f"{format_mean_and_error(published)} ({len(published)})",
                format_mean_and_error(binomial[: len(published)]),
            ]
        hdselect_cells = map(format_mean_and_error, (binomial, default, false_discovery_rates))
        print_row(design, "{:,} x {:,}".format(*data.X.shape), *paired_cells, *hdselect_cells)


if __name__ == "__main__":
    main()
