"""The simulated problems on which selectors are ranked. Each design maps a seed to a `Simulation`."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import ndtri

from benchmarks.harness import SHARED
from hdselect.datasets import make_blocks, make_semi_real, make_sparse, simulate


@cache
def load_prostate():
    return pd.read_csv(SHARED / "reference/spls/prostate.csv.gz").drop(columns="y").to_numpy()


@cache
def load_gasoline():
    import rdata

    spectra = rdata.read_rda(SHARED / "data/gasoline.RData", constructor_dict={})["gasoline"]["NIR"]
    return np.asarray(spectra)


@cache
def load_glioblastoma():
    """Return the gene expression matrix and survival times of TCGA's glioblastoma cohort."""
    import rdata

    genes, times = (rdata.read_rda(SHARED / f"data/tcga_gbm/{name}.rda")[name] for name in ("GeneExp", "time"))
    return np.asarray(genes).T, np.asarray(times)


@cache
def load_ovarian():
    """Return the miRNA matrix and survival times of TCGA's ovarian cohort."""
    mirna, clinical = (
        pd.read_csv(SHARED / "data/tcga_ov" / name, sep="\t", index_col=0).T
        for name in ("mirna.txt.gz", "clinical.txt")
    )
    times = pd.to_numeric(clinical["overall_survival"], errors="coerce").reindex(mirna.index)
    return mirna.to_numpy(float), times.to_numpy()


def _create_rng(seed):
    """Return a generator that is independent of the one that `random_state=seed` gives."""
    return np.random.default_rng([seed, 7])


def _make_large_blocks(design, seed):
    return make_blocks(design, coef=_create_rng(seed).normal(0, 2, 50), random_state=seed)


def _make_positive_blocks(seed):
    return make_blocks("III", positive_effects=True, coef=_create_rng(seed).normal(0, 2, 50), random_state=seed)


def _sample_prostate_genes(seed):
    return load_prostate()[:, _create_rng(seed).choice(load_prostate().shape[1], 2_000, replace=False)]


def _make_genotypes(seed, n_samples=400, n_features=2_000):
    """Return minor allele counts, with linkage that decays along the chromosome."""
    haplotypes = make_sparse(2 * n_samples, n_features, 0, correlation=0.95, random_state=seed).X
    alleles = haplotypes < ndtri(_create_rng(seed).uniform(0.05, 0.5, n_features))
    return alleles.reshape(2, n_samples, n_features).sum(axis=0)


def _make_skewed_features(seed):
    return np.exp(make_sparse(150, 1_000, 0, correlation=0.5, random_state=seed).X)


def _make_module_features(seed, n_samples=150):
    """Return X with 50 modules of 20 columns. Each column has its own loading on its module's factor."""
    rng = _create_rng(seed)
    loadings = rng.uniform(0.7, 0.95, 1_000)
    factors = np.repeat(rng.standard_normal((n_samples, 50)), 20, axis=1)
    return factors * loadings + rng.standard_normal((n_samples, 1_000)) * np.sqrt(1 - loadings**2)


def _make_module_effects(seed):
    """Return a simulation in which all columns of two modules have an effect."""
    return simulate(_make_module_features(seed), np.repeat([1.0, -1.0, 0.0], [20, 20, 960]), snr=10, random_state=seed)


def _replace_noise_with_t(data, seed):
    """Return `data` with Student's t noise (2.5 degrees of freedom) of the same variance."""
    noise = _create_rng(seed).standard_t(2.5, len(data.y)) / np.sqrt(5)
    return replace(data, y=data.signal + data.noise_sd * noise)


def _make_unequal_effects(seed):
    """Return a simulation with 12 effects whose sizes span a factor of ten."""
    data = make_sparse(200, 2_000, 12, correlation=0.5, random_state=seed)
    coef = np.sign(data.coef)
    coef[data.support] *= _create_rng(seed).permutation(np.geomspace(1, 0.1, 12))
    return simulate(data.X, coef, snr=10, random_state=seed)


def _simulate_outcome(X, n_signals, snr, seed):
    """Return a simulation on the given X in which `n_signals` random columns have an effect."""
    return make_semi_real(X, n_signals=n_signals, snr=snr, random_state=seed)


def _make_partial_blocks(block_signal_counts, snr, seed):
    """Return block design III with effects on only the first `block_signal_counts[i]` columns of block i."""
    rng = _create_rng(seed)
    coef = np.zeros(1_000)
    for start, count in zip((0, 15, 30), block_signal_counts, strict=True):
        coef[start : start + count] = rng.choice([-1, 1], count) * rng.normal(4, 1, count)
    return simulate(make_blocks("III", random_state=seed).X, coef, snr=snr, random_state=seed)


# The defaults were chosen on these and on AMBIGUOUS_DESIGNS, with seeds below 200.
MAIN_DESIGNS = {
    "Small blocks": lambda seed: make_blocks("I", between=0.3, random_state=seed),
    "Large blocks": lambda seed: _make_large_blocks("III", seed),
    "Large blocks, positive effects": _make_positive_blocks,
    "Large blocks, wide": lambda seed: _make_large_blocks("V", seed),
    "One variable, SNR 1": lambda seed: make_sparse(100, 1_000, 1, snr=1, random_state=seed),
    "20 independent, SNR 10": lambda seed: make_sparse(200, 2_000, 20, snr=10, random_state=seed),
    "Prostate, 8 genes, SNR 10": lambda seed: _simulate_outcome(_sample_prostate_genes(seed), 8, 10, seed),
    "Prostate, 8 genes, SNR 300": lambda seed: _simulate_outcome(_sample_prostate_genes(seed), 8, 300, seed),
    "Glioblastoma, 20 genes": lambda seed: make_semi_real(*load_glioblastoma(), random_state=seed),
    "Ovarian, 20 miRNAs": lambda seed: make_semi_real(*load_ovarian(), random_state=seed),
}

# These were not used to choose the defaults.
HELD_OUT_DESIGNS = {
    "Chain, r = 0.9": lambda seed: make_sparse(150, 1_000, 8, snr=5, correlation=0.9, random_state=seed),
    "Genotypes": lambda seed: _simulate_outcome(_make_genotypes(seed), 8, 1, seed),
    "Skewed columns": lambda seed: _simulate_outcome(_make_skewed_features(seed), 8, 4, seed),
    "Heavy-tailed noise": lambda seed: _replace_noise_with_t(
        make_sparse(120, 1_000, 8, snr=2, random_state=seed), seed
    ),
    "Weak signals": lambda seed: make_sparse(200, 1_000, 6, snr=0.5, random_state=seed),
    "Unequal effects": _make_unequal_effects,
    "One gene in some modules": lambda seed: _simulate_outcome(_make_module_features(seed), 5, 3, seed),
    "Two whole modules": _make_module_effects,
    "Binary, 6 variables": lambda seed: make_sparse(200, 1_000, 6, snr=3, correlation=0.5, random_state=seed).binary(),
    "Binary, blocks": lambda seed: _make_large_blocks("IV", seed).binary(0.3),
}

# The true columns are barely identifiable among their correlated neighbours, so the prior has much influence.
AMBIGUOUS_DESIGNS = {
    "One variable in one block, SNR 1": lambda seed: _make_partial_blocks((1, 0, 0), 1, seed),
    "One in each block, SNR 2": lambda seed: _make_partial_blocks((1, 1, 1), 2, seed),
    "Five in each block, SNR 10": lambda seed: _make_partial_blocks((5, 5, 5), 10, seed),
    "Spectra, 3 wavelengths, SNR 30": lambda seed: _simulate_outcome(load_gasoline(), 3, 30, seed),
}

NULL_DESIGNS = {
    "Independent, 100 x 1,000": lambda seed: make_sparse(100, 1_000, 0, random_state=seed),
    "Few columns, 50 x 10": lambda seed: make_sparse(50, 10, 0, random_state=seed),
    "Blocks": lambda seed: make_blocks("I", coef=np.zeros(10), random_state=seed),
    "Prostate genes": lambda seed: _simulate_outcome(_sample_prostate_genes(seed), 0, None, seed),
    "Skewed columns, heavy tails": lambda seed: _replace_noise_with_t(
        _simulate_outcome(_make_skewed_features(seed), 0, None, seed), seed
    ),
    "Binary": lambda seed: make_sparse(100, 1_000, 0, random_state=seed).binary(0.3),
}
