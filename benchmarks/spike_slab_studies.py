"""Evaluate SpikeSlab on the real studies. Arguments: any of skill, spectra and seeds (all three)."""

import sys
import time

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from benchmarks import real_studies
from benchmarks.harness import SHARED, print_header, print_row
from benchmarks.spike_slab_quality import fit_spike_slab

MULTICLASS_STUDIES = "khan", "subtype"
N_SEEDS = 5


def predict_out_of_fold(name):
    """Return y, whether it is categorical, the fold indices and the out-of-fold linear predictors of study `name`."""
    X, y, logistic, folds = real_studies.load_study(name)
    models = {
        fold: fit_spike_slab(X[folds != fold], y[folds != fold], logistic=logistic, alpha=None)
        for fold in np.unique(folds)
    }
    scores = np.array([models[fold].coef_ @ row + models[fold].intercept_ for row, fold in zip(X, folds, strict=True)])
    return y, logistic, folds, scores


def report_skill():
    """Print the held-out skill of SpikeSlab and glmnet, and the log loss on the multiclass studies."""
    peer_skills = real_studies.read_peer_skills()[["glmnet_lasso", "glmnet_enet", "glmnet_ridge"]]
    print_header("Study", "SpikeSlab", "LASSO", "Elastic net", "Ridge")
    skills = []
    for name, peer_row in peer_skills.iterrows():
        skills.append([real_studies.compute_skill(*predict_out_of_fold(name)), *peer_row])
        print_row(name, *(f"{value:.3f}" for value in skills[-1]))
    print_row("**Mean**", *(f"{value:.3f}" for value in np.mean(skills, axis=0)))
    for name in MULTICLASS_STUDIES:
        y, _, _, scores = predict_out_of_fold(name)
        losses = -log_softmax(scores, axis=1)[np.arange(len(y)), np.unique(y, return_inverse=True)[1]]
        print(f"{name}: held-out log loss {losses.mean():.3f}", flush=True)


def report_spectra():
    """Print the test error and the discovered wavelength ranges for each set of spectra."""
    print_header("Spectra", "Error on the test file", "Discoveries")
    for name in "corn_oil", "tecator_fat":
        train, test = (pd.read_csv(SHARED / f"data/raw/spectra/{name}_{split}.csv") for split in ("train", "test"))
        model = fit_spike_slab(train.drop(columns="y"), train["y"])
        error = np.sqrt(np.mean((model.predict(test.drop(columns="y")) - test["y"]) ** 2))
        wavelength_ranges = (train.columns[np.sort(item.columns)[[0, -1]]].unique() for item in model.discoveries_)
        print_row(name, float(error), "; ".join(" to ".join(item) for item in wavelength_ranges))


def report_seed_stability():
    """Print the largest range of an inclusion probability over seeds, and convergence, for each study."""
    print_header("Study", f"Largest move over {N_SEEDS} seeds", "Converged", "Median rounds", "CPU s")
    for name in *real_studies.read_peer_skills().index, *MULTICLASS_STUDIES:
        X, y, logistic, _ = real_studies.load_study(name)
        start = time.process_time()
        models = [fit_spike_slab(X, y, logistic=logistic, alpha=None, random_state=seed) for seed in range(N_SEEDS)]
        max_range = np.ptp([model.inclusion_probabilities_ for model in models], axis=0).max()
        n_converged = sum(item.converged_ for item in models)
        median_sweeps = np.median([item.n_rounds_ for item in models])
        print_row(
            name, f"{max_range:.2f}", n_converged, f"{median_sweeps:,.0f}", (time.process_time() - start) / N_SEEDS
        )


SECTIONS = {"skill": report_skill, "spectra": report_spectra, "seeds": report_seed_stability}


def main(*names):
    for name, print_section in SECTIONS.items():
        if name in names or not names:
            print_section()
            print()


if __name__ == "__main__":
    main(*sys.argv[1:])
