"""Generated cohorts, taxon counts and spectra, and a quick saved model of them."""

from pathlib import Path

import numpy as np
import pandas as pd

import hdselect as hd
from hdselect.baselines.reference_models import Ridge
from hdselect.workflow.persistence import serialize_model

GENES = [f"g{index}" for index in range(12)]


def make_cohort(seed, sample_count=80, shift=0.0, scale=1.0, site="A"):
    """Return a table whose genes have the platform's `shift` and `scale`. y depends on g0, g1, age and sex."""
    rng = np.random.default_rng(seed)
    genes = rng.normal(size=(sample_count, len(GENES)))
    genes[:, 2] = -3 * genes[:, 0] + rng.normal(size=sample_count)
    index = pd.Index([f"{site}{seed}_{row}" for row in range(sample_count)], name="sample")
    table = pd.DataFrame(genes * scale + shift, index, GENES)
    table["age"] = rng.normal(60, 8, sample_count)
    table["sex"] = rng.choice(["f", "m"], sample_count)
    table["mutated"] = rng.integers(0, 2, sample_count)
    signal = 2 * genes[:, 0] - genes[:, 1] + 0.05 * table["age"] + 0.5 * (table["sex"] == "m")
    return table.assign(site=site, y=signal + rng.normal(0, 0.5, sample_count))


def make_taxon_counts(seed, sample_count):
    """Return overdispersed counts of 120 taxa, with many zeros, and an outcome that follows two of them."""
    rng = np.random.default_rng(seed)
    levels = np.linspace(4, -2, 120) + rng.normal(0, 1.5, (sample_count, 120))
    table = pd.DataFrame(rng.poisson(np.exp(levels)), [f"S{row}" for row in range(sample_count)]).add_prefix("Otu")
    return table.rename_axis("sample").assign(y=levels[:, 0] - levels[:, 60])


def make_spectra(seed, sample_count, wavelengths, foreign_heights=0.0, noise=5e-4):
    """Return mixtures of three peaks on a sloping baseline, whose first sets y, with an optional fourth peak."""
    rng = np.random.default_rng(seed)
    amounts = rng.uniform(0.1, 0.3, (sample_count, 3))
    peaks = np.exp(-0.5 * ((wavelengths - np.array([[1300], [1450], [1700]])) / 40) ** 2)
    baselines = rng.normal(0.5, 0.05, (sample_count, 1)) + rng.normal(0, 2e-5, (sample_count, 1)) * wavelengths
    foreign = np.reshape(foreign_heights, (-1, 1)) * np.exp(-0.5 * ((wavelengths - 1320) / 15) ** 2)
    values = amounts @ peaks + baselines + foreign + rng.normal(0, noise, (sample_count, len(wavelengths)))
    index = pd.Index([f"S{row:03}" for row in range(sample_count)], name="sample")
    return pd.DataFrame(values, index, [f"{value:g} nm" for value in wavelengths]).assign(y=50 * amounts[:, 0])


def save_ridge_model(dataset, path="model.npz"):
    """Fit ridge regression to `dataset`, save it with its pipeline, and return it as `hdselect.load` does."""
    estimator = Ridge(covariates=dataset.covariates, logistic=dataset.kind.has_classes)
    estimator.fit(dataset.X, dataset.y, **dataset.fit_arguments)
    Path(path).write_bytes(serialize_model(hd.SavedModel.from_estimator(estimator, dataset)))
    return hd.load(path)


def predict_with_notes(model, table, **options):
    """Return the table of predictions, and the notes by kind."""
    notes = []
    predictions = model.predict_table(table, notes=notes, **options)
    return predictions, {note.kind: note for note in notes}
