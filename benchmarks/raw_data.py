"""Simulated raw assay data with technical artefacts. The first `n_informative` features differ in the cases."""

import numpy as np
import pandas as pd
from scipy.special import expit


def _build_frame(values, prefix):
    samples = pd.Index([f"s{i}" for i in range(len(values))], name="sample")
    return pd.DataFrame(values, samples, [f"{prefix}{j}" for j in range(values.shape[1])])


def _draw_case_mask(rng, n_samples):
    return rng.permutation(n_samples) < n_samples / 2


def make_counts(seed, n_samples=40, n_features=400, *, depth=1.0, n_informative=0, dispersion=0.05, log_mean=3.0):
    """Return negative binomial counts and y, with the cases sequenced at `depth` times the controls' depth."""
    rng = np.random.default_rng(seed)
    y = _draw_case_mask(rng, n_samples)
    means = rng.lognormal(log_mean, 1.8, n_features)
    means[:n_informative] = 100
    means = means * (rng.lognormal(0, 0.2, n_samples) * np.where(y, depth, 1))[:, None]
    means[y, :n_informative] *= 4
    return _build_frame(
        rng.poisson(means * rng.gamma(1 / dispersion, dispersion, (n_samples, n_features))), "g"
    ), y.astype(int)


def make_microbiome_counts(seed, n_samples=80, n_features=200, **options):
    """Return sparse, overdispersed counts and y."""
    return make_counts(seed, n_samples, n_features, dispersion=2.0, log_mean=0.5, **options)


def make_intensities(seed, n_samples=20, n_features=400, *, loading=0.0, n_informative=0):
    """Return intensities, zero below a soft detection limit, and y. Informative proteins occur only in the cases."""
    rng = np.random.default_rng(seed)
    y = _draw_case_mask(rng, n_samples)
    log_intensities = (
        rng.normal(25, 2, n_features)
        + rng.normal(0, 0.4, (n_samples, n_features))
        + (rng.normal(0, 0.3, n_samples) + loading * y)[:, None]
    )
    log_intensities[:, :n_informative] = np.where(y[:, None], rng.normal(28, 0.4, (n_samples, n_informative)), 0)
    return _build_frame(
        np.where(rng.random((n_samples, n_features)) < expit((log_intensities - 23) / 0.2), 2**log_intensities, 0), "p"
    ), y.astype(int)


def make_spectra(seed, n_samples=60, *, scatter=0.3):
    """Return spectra of three overlapping peaks with scatter and a sloping baseline, and y, the peak height at 1200."""
    rng = np.random.default_rng(seed)
    wavelengths = np.arange(1000, 1400, 4)
    heights = rng.uniform(0.8, 1.2, (n_samples, 3)) * [4, 1, 4]
    heights[:, [0, 2]] = 4
    noise_free = heights @ np.exp(-(((wavelengths - np.array([[1100], [1200], [1300]])) / 35) ** 2))
    baseline = rng.normal(0, scatter, (n_samples, 2)) @ [
        np.ones(len(wavelengths)),
        np.linspace(-1, 1, len(wavelengths)),
    ]
    values = noise_free * rng.lognormal(0, scatter, (n_samples, 1)) + baseline + rng.normal(0, 0.002, noise_free.shape)
    return _build_frame(values, "").set_axis(wavelengths.astype(str), axis=1), heights[:, 1]
