"""Data sets that the sparse PLS benchmarks and tests share."""

import numpy as np
import pandas as pd


def make_shared_nuisance_data(rng):
    """Return (X, y, params, support): 21 features load on y's factor and on a nuisance factor, as do 300 others."""
    signal_factor, nuisance_factor = rng.normal(size=(2, 100, 1))
    support = np.arange(500) < 21
    X = 0.6 * rng.normal(size=(100, 500)) + signal_factor * support + nuisance_factor * (np.arange(500) < 321)
    return X, signal_factor[:, 0] + 0.8 * rng.normal(size=100), {}, support


def get_brain_file_paths(shared):
    """Return the paths of the PIOP2 volumes and participants tables under the directory `shared`."""
    directory = shared / "data" / "aomic_piop2"
    return next(directory.glob("data-*.tsv")), directory / "participants.tsv"


def load_brain_volumes(shared):
    """Return X (volumes, age and sex) and y (Raven's score) of the PIOP2 participants with complete records."""
    volumes, participants = (pd.read_csv(path, sep="\t", index_col=0) for path in get_brain_file_paths(shared))
    participants = participants[["age", "sex", "raven_score"]].dropna()
    X = volumes.loc[participants.index].assign(age=participants["age"], sex=participants["sex"] == "M")
    return X, participants["raven_score"]
