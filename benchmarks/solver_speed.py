"""Time a cross-validated LASSO against glmnet and adelie: `python -m benchmarks.solver_speed [CASE...]`.

CASE is a study's name or a simulated case such as `cox-wide`; `studies` alone selects all real studies.

All solvers get the same standardised X, 100 penalties and five folds. Accuracy is the largest excess of the objective
over the path, relative to the null model's objective. hdselect runs at its defaults, and each peer at the loosest
tolerance that meets `MAX_RELATIVE_EXCESS`.
"""

import select
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from scipy.stats import zscore
from threadpoolctl import threadpool_limits

from benchmarks.harness import (
    SINGLE_THREAD_ENVIRONMENT,
    get_peer_command,
    list_study_names,
    measure_seconds,
    print_header,
    print_row,
    read_study,
)
from hdselect import datasets, enet_path
from hdselect.baselines import ElasticNet

MAX_RELATIVE_EXCESS = 1e-4  # The accuracy that each peer must reach; see `compute_excess`.
TOLERANCES = 10.0 ** -np.arange(4, 13)
TIMEOUT_FACTOR = 6  # A peer's timeout, as a multiple of hdselect's time.
FAMILIES = {"continuous": "gaussian", "binary": "binomial", "classes": "binomial", "survival": "cox"}


class Peer:
    """A peer's subprocess, which is reused between fits because it takes seconds to start."""

    def __init__(self, name, script):
        self.name = name
        self._script = script
        self._process = None

    def time_request(self, *request, timeout):
        """Send `request`, and return its CPU seconds, or infinity if they exceed `timeout`."""
        if self._process is None:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            self._process = psutil.Popen(
                get_peer_command(self.name, self._script), env=SINGLE_THREAD_ENVIRONMENT, **pipes
            )
            self._process.stdout.readline()
        timeout += sum(self._process.cpu_times()[:2]) + 1  # Reading and saving take time too.
        print(*request, sep="\t", file=self._process.stdin, flush=True)
        while not select.select([self._process.stdout], [], [], 0.1)[0]:
            if sum(self._process.cpu_times()[:2]) > timeout:
                self.stop()
                return np.inf
        return float(self._process.stdout.readline())

    def stop(self):
        if self._process is not None:
            self._process.kill()
            self._process.communicate()
            self._process = None


def load_real_case(name, l1_ratio=1.0):
    """Return (X, y, family, l1_ratio) of a real study. y is simulated if the study has no outcome."""
    X, y, outcome_type = read_study(name)
    if outcome_type == "matrix":
        return X, datasets.make_semi_real(X, n_signals=5, snr=1, random_state=0).y, "gaussian", l1_ratio
    return X, y == y[0] if FAMILIES[outcome_type] == "binomial" else y, FAMILIES[outcome_type], l1_ratio


def make_simulated_case(family, n_samples, n_features):
    """Return (X, y, family, l1_ratio) of block design III."""
    data = datasets.make_blocks("III", n_samples=n_samples, n_variables=n_features, random_state=0)
    y = {"gaussian": data, "binomial": data.binary(), "cox": data.survival(random_state=0)}[family].y
    return data.X, y, family, 1.0


STUDY_CASES = {name: partial(load_real_case, name) for name in list_study_names()}
STUDY_CASES |= {"dlbcl-0.05": partial(load_real_case, "dlbcl", 0.05)} if STUDY_CASES else {}
CASES = STUDY_CASES | {
    f"{family}-{shape}": partial(make_simulated_case, family, n_samples, n_features)
    for shape, (n_samples, n_features) in {"wide": (120, 50_000), "long": (1200, 5000), "tall": (2000, 200)}.items()
    for family in ("gaussian", "binomial", "cox")
}


def compute_objectives(X, y, family, l1_ratio, lambdas, coefs, intercepts):
    """Return the penalised loss at each of `lambdas`, for `coefs` of shape (n_lambdas, n_features)."""
    eta = coefs @ X.T + intercepts[:, None]
    if family == "gaussian":
        losses = (y - eta) ** 2 / 2
    elif family == "binomial":
        losses = np.logaddexp(0, eta) - y * eta
    else:
        order = np.argsort(-y["time"])
        last_tied = np.searchsorted(-y["time"][order], -y["time"][order], side="right") - 1
        losses = y["event"][order] * (np.logaddexp.accumulate(eta[:, order], axis=1)[:, last_tied] - eta[:, order])
    return losses.mean(axis=1) + lambdas * (l1_ratio * np.abs(coefs) + (1 - l1_ratio) * coefs**2 / 2).sum(axis=1)


def compare_solvers(name, peers, data_path):
    """Print the times of hdselect and `peers` on the case `name`. The peers read the data from `data_path`."""
    X, y, family, l1_ratio = CASES[name]()
    X = zscore(X[:, np.ptp(X, axis=0) > 0].astype(np.float64))
    n_samples, n_features = X.shape
    folds = np.arange(len(X)) % 5
    model = ElasticNet(l1_ratio, logistic=family == "binomial", cv=folds, n_jobs=1)
    first_seconds = measure_seconds(lambda: model.fit(X, y), 1)
    hdselect_seconds = min(first_seconds, measure_seconds(lambda: model.fit(X, y), 3 if first_seconds < 0.5 else 1))
    lambdas = model.lambdas_
    compute_path = partial(enet_path, X, y, family=family, l1_ratio=l1_ratio, lambdas=lambdas)
    compute_objective = partial(compute_objectives, X, y, family, l1_ratio, lambdas)
    best_objectives = compute_objective(*compute_path(tol=1e-8)[1:])

    def compute_excess(coefs, intercepts):
        """Return the path's largest excess over the best objective, relative to the null model's objective."""
        return (
            float((compute_objective(coefs, intercepts) - best_objectives).max() / best_objectives[0])
            if len(coefs) == len(best_objectives)
            else np.inf
        )

    def time_peer(peer, timeout):
        """Return the CPU time at the loosest accurate tolerance: infinity on timeout, NaN if none is accurate."""
        for tolerance in TOLERANCES:
            request = (data_path, family, l1_ratio, tolerance)
            if peer.time_request(*request, "path", timeout=timeout / 2) == np.inf:  # CV fits six paths.
                break
            path = np.fromfile(f"{data_path}.out").reshape(-1, n_features + 1)
            if compute_excess(path[:, 1:], path[:, 0]) <= MAX_RELATIVE_EXCESS:
                elapsed = peer.time_request(*request, "cv", timeout=timeout)
                return min(elapsed, peer.time_request(*request, "cv", timeout=timeout)) if elapsed < 1 else elapsed
        else:
            return np.nan
        return np.inf

    values, times = (y["event"], y["time"] + 1) if family == "cox" else (y, y)  # glmnet rejects a time of 0.
    np.concatenate([X.shape, X.T.ravel(), values, folds, times, lambdas]).tofile(data_path)
    timeout = TIMEOUT_FACTOR * hdselect_seconds
    peer_times = [time_peer(peer, timeout) for peer in peers]
    cells = [
        "never accurate" if np.isnan(elapsed) else f"> {timeout:.2g}" if elapsed == np.inf else elapsed
        for elapsed in peer_times
    ]
    ratio = float(np.nanmin([np.inf, *peer_times]) / hdselect_seconds)
    hdselect_excess = f"{compute_excess(*compute_path(tol=model.tol)[1:]):.0e}"
    print_row(
        name,
        family,
        f"{n_samples:,} x {n_features:,}",
        hdselect_seconds,
        hdselect_excess,
        *cells,
        ratio if ratio < np.inf else f"> {TIMEOUT_FACTOR}",
    )


def main():
    peers = [Peer("glmnet", "glmnet.R"), Peer("adelie", "lasso_peers.py")]
    # Use one BLAS thread, as the peers do. Idle BLAS threads spin, which would add to the measured CPU time.
    with tempfile.TemporaryDirectory() as directory, threadpool_limits(1):
        print_header("Data", "Family", "n x p", "Ours (s)", "Our excess", "glmnet", "adelie", "Fastest peer / ours")
        try:
            for name in STUDY_CASES if sys.argv[1:] == ["studies"] else sys.argv[1:] or CASES:
                compare_solvers(name, peers, Path(directory, "problem"))
        finally:
            for peer in peers:
                peer.stop()


if __name__ == "__main__":
    main()
