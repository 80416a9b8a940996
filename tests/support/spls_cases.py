"""Data sets and reference implementations for the sparse PLS tests."""

import json
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

REFERENCE_DIRECTORY = Path(__file__).parents[1] / "reference" / "spls"
REAL_DATASETS = ("mice", "yeast", "prostate")


def load_reference_json(name, directory=REFERENCE_DIRECTORY):
    """Return the parsed JSON reference file `name`."""
    return json.loads((directory / f"{name}.json").read_text())


@cache
def load_reference_data(name, responses="first", directory=REFERENCE_DIRECTORY):
    """Return X and y of the reference data set `name`; `responses` is "first" or "all"."""
    if name in ("mice", "yeast"):
        X, Y = (pd.read_csv(directory / f"{name}_{suffix}.csv") for suffix in "xy")
    else:
        frame = pd.read_csv(next(directory.glob(f"{name}.csv*")))
        X = frame.filter(regex=r"^(?!y\d?$|class)")
        Y = frame.filter(regex=r"^y\d?$")
    return X.to_numpy(float), Y.to_numpy(float) if responses == "all" else Y.iloc[:, 0].to_numpy(float)


def make_correlated_data(n_samples, n_features, seed=0, noise=1.0):
    """Return X with three latent factors and unequal means and scales, and a y that depends on columns 0 to 2."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(n_samples, 3)) @ rng.normal(size=(3, n_features)) / 2 + rng.normal(
        size=(n_samples, n_features)
    )
    y = Z[:, :3] @ [2, -1.5, 1] + noise * rng.normal(size=n_samples)
    return Z * rng.uniform(0.1, 30, n_features) + rng.normal(0, 50, n_features), y


def make_spectra(rng, n_samples):
    """Return spectra in which a weak band at column 100 carries y, under a far larger offset, tilt and broad band."""
    wavelengths = np.linspace(-1, 1, 200)
    y = rng.normal(size=n_samples)
    scatter = rng.normal(size=(n_samples, 3)) @ [
        np.ones(200),
        0.5 * wavelengths,
        0.3 * np.exp(-8 * (wavelengths - 0.3) ** 2),
    ]
    return scatter + 0.03 * np.outer(y, np.exp(-100 * wavelengths**2)) + 0.002 * rng.normal(size=(n_samples, 200)), y


def fit_least_squares(X, y):
    """Return the slopes and the intercept."""
    solution = np.linalg.lstsq(np.column_stack([X, np.ones(len(X))]), y)[0]
    return solution[:-1], solution[-1]


def compute_residuals(values, covariates):
    slopes, intercept = fit_least_squares(covariates, values)
    return values - covariates @ slopes - intercept


def load_gasoline(shared):
    import rdata

    with warnings.catch_warnings(action="ignore"):
        data = rdata.read_rda(shared / "data" / "gasoline.RData", constructor_dict={})["gasoline"]
    return np.asarray(data["NIR"]), np.asarray(data["octane"])
