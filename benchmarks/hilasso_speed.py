"""Time HiLasso against hi-lasso 1.0.6, by outcome type, and on one and two threads."""

import json
import os
import signal
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import measure_seconds, print_header, print_row, run_peer
from hdselect import HiLasso, datasets
from hdselect.kernels.enet.cross_validation import PenaltyGrid

N_PEER_DRAWS = 8


class PublishedGridHiLasso(HiLasso):
    """HiLasso with the hi-lasso package's grid of 100 penalties and no early stopping."""

    _penalty_grid = PenaltyGrid(ratio=0.01 ** (1 / 99), n_penalties=100, n_iter_no_change=100)


def time_fit(X, y, estimator_class=HiLasso, n_repeats=3, clock=time.process_time, **options):
    """Return the minimum time of `n_repeats` fits of `estimator_class(**options)`."""
    estimator = estimator_class(**{"random_state": 0, "n_jobs": 1, **options})
    return measure_seconds(lambda: estimator.fit(X, y), n_repeats, clock)


def estimate_peer_seconds(data):
    """Return the CPU time of a hi-lasso fit, extrapolated from `N_PEER_DRAWS` replicates of each procedure."""
    model = HiLasso(test="binomial", random_state=0).fit(data.X, data.y)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "data.npz"
        np.savez(path, X=data.X, y=data.y, importances=model.importances_)
        seconds_per_draw = json.loads(run_peer("hi-lasso", "published_hi_lasso.py", "time", path, N_PEER_DRAWS))
    return float(np.dot(seconds_per_draw, model.n_draws_))


def time_interrupt(X, y, **options):
    """Return the wall time from SIGINT until the fit and its threads have ended."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore SIGINT.
    threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
    start = time.perf_counter()
    try:
        HiLasso(L=10_000, **options).fit(X, y)
    except KeyboardInterrupt:
        for thread in set(threading.enumerate()) - {threading.current_thread()}:
            thread.join()
    return time.perf_counter() - start - 1


def main():
    designs = {"100 x 1,000": datasets.make_blocks("III", random_state=0)}
    designs["200 x 10,000"] = datasets.make_blocks("V", random_state=0)
    rows = {}
    for data in designs.values():
        X = data.X
        y = data.y
        classes = data.binary().y
        survival = data.survival(random_state=0).y
        HiLasso(L=1, logistic=True).fit(X, classes)
        peer_time = estimate_peer_seconds(data)
        measurements = {f"hi-lasso, from {N_PEER_DRAWS} draws per procedure (s)": peer_time}
        for test in ("binomial", "permutation"):
            n_repeats = 3 if test == "binomial" or X.size < 1e6 else 1
            measurements[f"{test} (s)"] = linear_time = time_fit(X, y, test=test)
            measurements[f"{test}: times faster"] = round(peer_time / linear_time)
            measurements[f"{test}: logistic / linear"] = (
                time_fit(X, classes, n_repeats=n_repeats, test=test, logistic=True) / linear_time
            )
            measurements[f"{test}: Cox / linear"] = time_fit(X, survival, n_repeats=n_repeats, test=test) / linear_time
            one_thread_time, two_thread_time = (
                time_fit(X, y, clock=time.perf_counter, test=test, n_jobs=n_jobs) for n_jobs in (1, 2)
            )
            measurements[f"{test}: one thread / two, wall time"] = one_thread_time / two_thread_time
        published_grid_time = time_fit(X, y, PublishedGridHiLasso, 1, test="binomial", l1_ratios=np.linspace(0, 1, 11))
        measurements["binomial, on the package's grid: times faster"] = round(peer_time / published_grid_time)
        measurements["Ctrl-C (s)"] = time_interrupt(X, classes, logistic=True)
        for name, value in measurements.items():
            rows.setdefault(name, []).append(value)
    print_header("", *designs)
    for name, measurements in rows.items():
        print_row(name, *measurements)


if __name__ == "__main__":
    main()
