"""Compute the peers' selections on the held-out data sets. Those of external packages are cached on disk."""

import hashlib
import json
import tempfile
from pathlib import Path

import numpy as np

import hdselect
from benchmarks.harness import PEERS_DIRECTORY, run_peer

CACHE_DIRECTORY = PEERS_DIRECTORY / "selections"  # Delete it after changing a peer.
EXTERNAL_PEERS = ("abess", "IPSS")
INTERNAL_PEERS = {
    "LASSO": lambda **params: hdselect.baselines.Lasso(**params),
    "HiLasso": lambda **params: hdselect.HiLasso(**params),
    "StochasticLasso": lambda **params: hdselect.baselines.StochasticLasso(**params),
}
PEER_NAMES = (*EXTERNAL_PEERS, *INTERNAL_PEERS)


def is_binary(data):
    return len(np.unique(data.y)) == 2


def run_external_peer(name, datasets):
    """Run the peer `name` in its own environment, and return a record of `selected` and `seconds` per data set."""
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory) / f"{index}.npz" for index in range(len(datasets))]
        for path, data in zip(paths, datasets, strict=True):
            np.savez(path, X=data.X, y=data.y)
        return [json.loads(line) for line in run_peer("python", "select_variables.py", name, *paths).splitlines()]


def get_peer_selections(name, datasets):
    """Return a selection mask per data set. hdselect's estimators are never cached, because their code changes."""
    columns = np.arange(datasets[0].X.shape[1])
    if name in INTERNAL_PEERS:
        return [
            INTERNAL_PEERS[name](logistic=is_binary(data), random_state=0).fit(data.X, data.y).get_support()
            for data in datasets
        ]
    CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    digests = (hashlib.sha256(np.float32([*data.X[0], *data.y])).hexdigest()[:16] for data in datasets)
    paths = [CACHE_DIRECTORY / f"{name}-{digest}.json" for digest in digests]
    uncached = {path: data for path, data in zip(paths, datasets, strict=True) if not path.exists()}
    if uncached:
        for path, record in zip(uncached, run_external_peer(name, list(uncached.values())), strict=True):
            path.write_text(json.dumps(record))
    return [np.isin(columns, json.loads(path.read_text())["selected"]) for path in paths]
