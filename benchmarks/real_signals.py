"""Evaluate the signal test, Marginal and HiLasso on real studies, and on simulated signals shared by many variables."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks import adversarial_designs
from benchmarks.harness import SHARED, print_header, print_row
from benchmarks.problems import load_study_arrays, make_fit_data
from hdselect import HiLasso, Marginal

SEEDS = range(1000, 1020)
STUDIES_DIRECTORY = SHARED / "data" / "studies"
RAW_DIRECTORY = SHARED / "data" / "raw"


def select_by_benjamini_hochberg(X, y, options):
    """Return the mask of t- or F-tests that pass at an FDR of 5%. Survival outcomes use martingale residuals."""
    outcome = make_fit_data(X, y, options).outcome
    X = X.astype(float)
    if outcome.has_classes:
        p_values = stats.f_oneway(*(X[outcome.values == label] for label in np.unique(outcome.values))).pvalue
    else:
        p_values = stats.pearsonr(X, outcome.get_numeric_response(X[:, :0])[:, None], axis=0).pvalue
    return stats.false_discovery_control(np.nan_to_num(p_values, nan=1)) <= 0.05


def cross_validate_hilasso(X, y, options, folds):
    """Return the held-out skill: R², one minus the Brier score over the variance, or 2 C - 1."""
    outcome = make_fit_data(X, y, options).outcome
    scores = np.zeros(len(X))
    for fold in range(5):
        model = HiLasso(random_state=SEEDS[0], n_jobs=1, **options).fit(X[folds != fold], y[folds != fold])
        scores[folds == fold] = X[folds == fold] @ model.coef_ + model.intercept_
    if not outcome.has_intercept:
        return 2 * np.mean([outcome.take(folds == fold).score(scores[folds == fold]) for fold in range(5)]) - 1
    return 1 - np.mean((outcome.apply_inverse_link(scores) - outcome.values) ** 2) / outcome.values.var()


def load_raw_studies():
    """Return (X, y, estimator parameters) of the spectra and cortical thickness studies, by name."""
    corn, peach = (
        pd.read_csv(RAW_DIRECTORY / "spectra" / name) for name in ("corn_oil_train.csv", "peach_spectra_brix.csv")
    )
    thickness, samples = (
        pd.read_csv(RAW_DIRECTORY / "abide_nyu" / name, index_col=0) for name in ("thickness.csv", "samples.csv")
    )
    return {
        "corn": (corn.drop(columns="y").to_numpy(), corn["y"].to_numpy(), {}),
        "peach": (peach.drop(columns="Brix").to_numpy(), peach["Brix"].to_numpy(), {}),
        "abide_nyu": (thickness.to_numpy(), samples["AGE_AT_SCAN"][thickness.index].to_numpy(), {}),
    }


def report_real_studies():
    """Print the selection sizes and held-out skill on each real study."""
    lasso_skills = pd.read_csv(STUDIES_DIRECTORY / "skill.csv", index_col=0)["glmnet_lasso"]
    skills = []
    files = {
        name: np.load(STUDIES_DIRECTORY / f"{name}.npz")
        for name in [*lasso_skills.index.drop("mean"), "khan", "subtype"]
    }
    studies = {name: load_study_arrays(file) for name, file in files.items()} | load_raw_studies()
    print_header("Study", "n x p", "Signal test's p", "Marginal", "Plain BH", "HiLasso's skill", "glmnet's LASSO")
    for name, (X, y, options) in studies.items():
        model = Marginal(random_state=SEEDS[0], n_jobs=1, **options).fit(X, y)
        scores = ["", ""]
        if name in lasso_skills:
            skills.append(cross_validate_hilasso(X, y, options, files[name]["fold"]))
            scores = [f"{skills[-1]:.2f}", f"{lasso_skills[name]:.2f}"]
        counts = model.selected_.sum(), select_by_benjamini_hochberg(X, y, options).sum()
        print_row(name, "{:,} x {:,}".format(*X.shape), model.global_p_value_, *counts, *scores)
    print_row("Mean", "", "", "", "", f"{np.mean(skills):.3f}", f"{lasso_skills['mean']:.3f}")
    for name in "abide_nyu", "sorlie_surv":
        X, y, _ = studies[name]
        sizes = [HiLasso(random_state=seed, n_jobs=1).fit(X, y).selected_.sum() for seed in SEEDS]
        print(f"\n{name}: HiLasso selects {min(sizes)} to {max(sizes)} over {len(SEEDS)} seeds.")


def make_signal_with_outlier_sample(rng):
    """Return (X, y, estimator parameters, support) with one true feature and one outlying sample."""
    X, y, options = adversarial_designs.make_outlier_sample(rng)
    y[1:] += 1.3 * X[1:, 0]
    return X, y, options, np.arange(X.shape[1]) == 0


def report_simulations():
    """Print the true positive counts and false discovery rates on each simulated design."""
    outcome_types = "continuous", "binary", "survival"
    designs = {
        f"one factor, {outcome_type}": partial(adversarial_designs.make_single_factor, outcome_type=outcome_type)
        for outcome_type in outcome_types
    }
    designs |= {
        "collider": adversarial_designs.make_collider,
        "one variable and a bad sample": make_signal_with_outlier_sample,
    }
    print()
    print_header(
        "Design", "HiLasso: fewest true", "Unrelated share", "Marginal: true", "Unrelated share", "Plain BH: true"
    )
    for name, design in designs.items():
        true_counts = []
        false_discovery_rates = []
        for seed in SEEDS:
            X, y, options, support = design(np.random.default_rng(seed))
            masks = [
                method(random_state=seed, n_jobs=1, **options).fit(X, y).selected_ for method in (HiLasso, Marginal)
            ]
            true_counts.append([mask[support].sum() for mask in (*masks, select_by_benjamini_hochberg(X, y, options))])
            false_discovery_rates.append([mask[~support].sum() / max(mask.sum(), 1) for mask in masks])
        means = np.mean(true_counts, axis=0)
        false_discovery_rates = np.mean(false_discovery_rates, axis=0).round(2)
        print_row(
            name, np.min(true_counts, axis=0)[0], false_discovery_rates[0], means[1], false_discovery_rates[1], means[2]
        )


def main():
    if STUDIES_DIRECTORY.exists():
        report_real_studies()
    report_simulations()


if __name__ == "__main__":
    main()
