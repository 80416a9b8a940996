"""Evaluate sparse PLS on simulated and real data. Arguments name the tables to print (default: all)."""

import sys

import numpy as np
import pandas as pd
import rdata
from sklearn.cross_decomposition import PLSRegression
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import average_precision_score, log_loss, root_mean_squared_error
from sklearn.model_selection import GridSearchCV, KFold, PredefinedSplit, cross_val_predict

from benchmarks import adversarial_designs, null_designs, spls_designs
from benchmarks.harness import SHARED, format_mean_and_error, print_header, print_row
from hdselect import AllPossibleSPLS, SPLSClassifier, datasets, metrics

N_REPLICATES = 500
N_NULL_DATASETS = 200
N_SIGNAL_DATASETS = 100
FIRST_SEED = 5_000  # The rules of the cut-off were chosen on other seeds.
STUDIES_DIRECTORY = SHARED / "data" / "studies"
FEATURE_GROUPS = {"S1": slice(0, 7), "S2": slice(7, 17), "S3": slice(17, 27)}


def report_paper_design():
    """Print the selection frequencies and estimates for each feature group of the paper's simulation."""
    fits = []
    for seed in range(FIRST_SEED, FIRST_SEED + N_REPLICATES):
        design = datasets.make_spls_design(random_state=seed)
        fit = AllPossibleSPLS(random_state=seed, n_jobs=1).fit(design.X, design.y)
        signs = np.repeat([1, -1, np.nan], [7, 10, 10])
        has_correct_sign = [100.0 * (np.sign(values) == signs) for values in (fit.mean_nonzero_coef_, fit.coef_)]
        fits.append(
            [
                fit.percent_chosen_,
                fit.percent_unsaturated_,
                fit.mean_nonzero_coef_,
                100 * fit.selected_,
                *has_correct_sign,
            ]
        )
    measures = {
        "Percent chosen": 2,
        "Percent of unsaturated cells": 1,
        "Mean non-zero estimate": 4,
        "Selected (%)": 1,
        "Mean estimate has the right sign (%)": 1,
        "`coef_` has the right sign (%)": 1,
    }
    print_header("Measure", *FEATURE_GROUPS)
    for (name, decimals), values in zip(measures.items(), np.swapaxes(fits, 0, 1), strict=True):
        cells = [format_mean_and_error(values[:, group].mean(axis=1), decimals) for group in FEATURE_GROUPS.values()]
        print_row(name, *cells[:2], "" if "sign" in name else cells[2])


def create_generators(count):
    """Return `count` random generators with consecutive seeds."""
    return map(np.random.default_rng, range(FIRST_SEED, FIRST_SEED + count))


def select_features(X, y, params, groups=None):
    """Return the selection mask. It does not depend on the ranking, so the grid has only one component."""
    return AllPossibleSPLS(max_components=1, random_state=0, n_jobs=1, **params).fit(X, y, groups).selected_


def report_false_positives():
    """Print on how many null data sets of each design any feature is selected."""
    standard_designs = {label: design for label, design in null_designs.DESIGNS.items() if "weights" not in label}
    difficult_designs = dict(adversarial_designs.NULL_DESIGNS)
    if STUDIES_DIRECTORY.exists():
        genes = rdata.read_rda(SHARED / "data" / "tcga_gbm" / "GeneExp.rda")["GeneExp"]
        standard_designs["real_expression"] = null_designs.create_matrix_design(np.asarray(genes).T)
        difficult_designs["mostly_zeros"] = lambda rng: adversarial_designs.make_zero_inflated_outcome(
            rng, STUDIES_DIRECTORY / "ov_purity.npz"
        )
    print_header(f"Any selection, of {N_NULL_DATASETS} data sets", "Continuous", "Binary")
    for name, design in standard_designs.items():
        counts = []
        for outcome_type in "linear", "logistic":
            cases = (design(rng, outcome_type, 60, 100) for rng in create_generators(N_NULL_DATASETS))
            params = {"logistic": outcome_type == "logistic"}
            counts.append(
                sum(
                    select_features(X, y, design_params | params, **fit_params).any()
                    for X, y, design_params, fit_params in cases
                )
            )
        print_row(name.replace("_", " "), *counts)
    for name, design in difficult_designs.items():
        count = sum(select_features(*design(rng)).any() for rng in create_generators(N_NULL_DATASETS))
        _, _, params = design(np.random.default_rng(FIRST_SEED))
        cells = ("", count) if params.get("logistic") else (count, "")
        print_row(name.replace("_", " "), *cells)


def make_signal_with_outlier_sample(rng):
    """Return (X, y, estimator parameters, support) with one true feature and one outlying sample."""
    X, y, params = adversarial_designs.make_outlier_sample(rng)
    return X, y + np.r_[0, X[1:, 0]], params, np.arange(X.shape[1]) == 0


def report_power():
    """Print the recall and false discovery rate on each design with a signal."""
    designs = {
        "One factor": adversarial_designs.make_single_factor,
        "One factor, binary": lambda rng: adversarial_designs.make_single_factor(rng, "binary"),
        "Collider": adversarial_designs.make_collider,
        "Shared nuisance": spls_designs.make_shared_nuisance_data,
        "One variable and one bad sample": make_signal_with_outlier_sample,
    }
    print_header("Design", "Related variables found (%)", "Unrelated share of a selection (%)", "The same, pooled (%)")
    for name, design in designs.items():
        supports = []
        selections = []
        for *case, support in map(design, create_generators(N_SIGNAL_DATASETS)):
            supports.append(support)
            selections.append(select_features(*case))
        recall_cell, fdr_cell = (
            format_mean_and_error(100 * np.array(list(map(measure, supports, selections, strict=True))), 1)
            for measure in (metrics.recall, metrics.false_discovery_share)
        )
        pooled = metrics.false_discovery_share(np.ravel(supports), np.ravel(selections))
        print_row(name, recall_cell, fdr_cell, f"{100 * pooled:.1f}")


def report_max_components():
    """Print the average precision of the ranking for several values of `max_components`."""
    component_limits = (2, 5, 10, 20, 50)
    designs = {
        "Blocks, 100 x 1,000": lambda seed: datasets.make_blocks("III", random_state=seed),
        "5 of 1,000": lambda seed: datasets.make_sparse(random_state=seed),
        "15 of 1,000, correlated": lambda seed: datasets.make_sparse(n_signals=15, correlation=0.5, random_state=seed),
    }
    print_header("Average precision of the ranking", *(f"K ≤ {max_components}" for max_components in component_limits))
    for name, make_data in designs.items():
        precisions = []
        for design in map(make_data, range(20)):
            fits = (
                AllPossibleSPLS(max_components=max_components, test="none").fit(design.X, design.y)
                for max_components in component_limits
            )
            precisions.append([average_precision_score(design.support, fit.percent_chosen_) for fit in fits])
        print_row(name, *(f"{value:.2f}" for value in np.mean(precisions, axis=0)))


def report_spectra():
    """Print prediction errors: on the test sets of corn and meat, and by five-fold cross-validation otherwise."""
    directory = SHARED / "data" / "raw" / "spectra"
    folds = KFold(5, shuffle=True, random_state=FIRST_SEED)
    peach = pd.read_csv(directory / "peach_spectra_brix.csv")
    gasoline = np.load(STUDIES_DIRECTORY / "gasoline.npz")
    spectra_by_name = {
        "Peach": (peach.drop(columns="Brix"), peach["Brix"], None),
        "Gasoline": (gasoline["X"], gasoline["y"], None),
    }
    for name, stem in {"Corn": "corn_oil", "Meat": "tecator_fat"}.items():
        train, test = (pd.read_csv(directory / f"{stem}_{split}.csv") for split in ("train", "test"))
        spectra_by_name[name] = train.drop(columns="y"), train["y"], test
    print_header("Spectra", "Selected", "Error: ours", "Plain PLS", "The mean")
    for name, (X, y, test) in spectra_by_name.items():
        spls = AllPossibleSPLS(random_state=0, n_jobs=1).fit(X, y)
        inner_folds = KFold(10, shuffle=True, random_state=0)
        dense_pls = GridSearchCV(
            PLSRegression(), {"n_components": range(1, 21)}, scoring="neg_mean_squared_error", cv=inner_folds
        )
        errors = [
            root_mean_squared_error(y, cross_val_predict(model, X, y, cv=folds))
            if test is None
            else root_mean_squared_error(test["y"], model.fit(X, y).predict(test.drop(columns="y")))
            for model in (spls, dense_pls, DummyRegressor())
        ]
        print_row(name, f"{spls.selected_.sum()} of {X.shape[1]}", *map(float, errors))


def report_log_loss():
    """Print the held-out log loss of the classifiers on each study's stored folds."""
    models = {
        "`SPLSClassifier`": SPLSClassifier(random_state=0, n_jobs=1),
        "The same, `calibrate=False`": SPLSClassifier(calibrate=False, random_state=0, n_jobs=1),
        "`AllPossibleSPLS`": AllPossibleSPLS(logistic=True, random_state=0, n_jobs=1),
    }
    print_header("Study", "Class shares alone", *models)
    for name in "singh", "alon", "shipp", "gravier", "subramanian", "subtype", "khan":
        study = np.load(STUDIES_DIRECTORY / f"{name}.npz")
        X = study["X"]
        y = study["y"]
        folds = PredefinedSplit(study["fold"])
        applicable_models = [DummyClassifier(), *models.values()][: 4 if len(set(y)) == 2 else 3]
        losses = [
            f"{log_loss(y, cross_val_predict(model, X, y, cv=folds, method='predict_proba')):.2f}"
            for model in applicable_models
        ]
        print_row(name, *losses, *[""] * (4 - len(applicable_models)))


def report_brain_volumes():
    """Print how often two effects simulated on real brain volumes are selected, and ranked in the top five."""
    X, y = spls_designs.load_brain_volumes(SHARED)
    structures = X.filter(regex="^(Left|Right|CC)").loc[:, lambda table: table.std() > 0]
    percent_selected = []
    percent_in_top = []
    for rng in create_generators(N_SIGNAL_DATASETS):
        true_features = structures[rng.choice(structures.columns, 2, replace=False)]
        model = AllPossibleSPLS(covariates=["age", "sex"], random_state=0, n_jobs=1)
        summary = model.fit(X, y / y.std() + (true_features / true_features.std()) @ [0.5, 0.5]).summary()
        percent_selected.append(100 * summary.loc[true_features.columns, "selected"].mean())
        percent_in_top.append(100 * true_features.columns.isin(summary.index[:5]).mean())
    print_header("Planted variables selected (%)", "Ranked in the top 5 (%)")
    print_row(format_mean_and_error(percent_selected, 1), format_mean_and_error(percent_in_top, 1))


SECTIONS = {
    "papers_design": report_paper_design,
    "false_alarms": report_false_positives,
    "signals": report_power,
    "largest_k": report_max_components,
    "spectra": report_spectra,
    "probabilities": report_log_loss,
    "brain_volumes": report_brain_volumes,
}
REAL_DATA_SECTIONS = ("spectra", "probabilities", "brain_volumes")


def main(*names):
    for name, print_section in SECTIONS.items():
        if (name in names or not names) and (name not in REAL_DATA_SECTIONS or STUDIES_DIRECTORY.exists()):
            print_section()
            print()


if __name__ == "__main__":
    main(*sys.argv[1:])
