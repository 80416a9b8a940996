"""Score the full model on one real study at a time, after fitting it to the others with a baseline per study."""

import warnings

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from benchmarks.harness import SHARED, print_header, print_row
from hdselect import SpikeSlab
from hdselect.core.inputs import build_outcome
from hdselect.methods.panel.estimator import FAST_SAMPLER_PARAMS

COHORTS_DIRECTORY = SHARED / "data" / "cohorts"


def read_with_samples(features_name, samples_name):
    """Return the feature table and the rows of the sample table in the same order."""
    X = pd.read_csv(COHORTS_DIRECTORY / f"{features_name}.csv.gz", index_col="sample")
    return X, pd.read_csv(COHORTS_DIRECTORY / f"{samples_name}.csv.gz", index_col="sample").loc[X.index]


def load_breast3():
    """Return gene expression, ER status and the study. A missing value becomes its study's median."""
    X, samples = read_with_samples("breast3_all", "breast3_samples")
    X = X.fillna(X.groupby(samples["cohort"]).transform("median"))
    has_outcome = samples["er"].notna()
    return X[has_outcome], samples["er"][has_outcome], samples["cohort"][has_outcome]


def load_crc5():
    """Return log proportions of species, cancer status and the study. Half the smallest proportion is added."""
    X, samples = read_with_samples("crc5_species", "crc5_samples")
    return np.log(X + X[X > 0].min(axis=None) / 2), samples["study_condition"] == "CRC", samples["study"]


def load_ovarian4_death():
    """Return gene expression, survival and the study."""
    table = pd.read_csv(COHORTS_DIRECTORY / "ovarian4_death.csv.gz")
    y = pd.DataFrame({"time": table["t.death"], "event": table["death"]})
    return table.drop(columns=["t.death", "death", "group", "debulk"]), y, table["group"]


def score_held_out_studies(X, y, studies, use_strata):
    """Return the area under the ROC curve, or the concordance index, within each held-out study."""
    logistic = y.ndim == 1
    scores = []
    for study in studies.unique():
        is_test = studies == study
        model = SpikeSlab(logistic=logistic, alpha=None, random_state=0, **FAST_SAMPLER_PARAMS)
        model.fit(X[~is_test], y[~is_test], strata=studies[~is_test] if use_strata else None)
        outcome = build_outcome(y[is_test], is_test.sum(), classes=model.classes_ if logistic else None)
        risk_scores = X[is_test].to_numpy() @ model.coef_
        scores.append(next(iter(outcome.compute_scores(risk_scores).values())).value)
    return scores


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)  # Fitted values converge before inclusion probabilities do.
    print_header("Data", "Without strata", "With strata", "With strata, per study")
    for name, load_data in {"breast3": load_breast3, "crc5": load_crc5, "ovarian4_death": load_ovarian4_death}.items():
        data = load_data()
        pooled_scores = score_held_out_studies(*data, use_strata=False)
        scores = score_held_out_studies(*data, use_strata=True)
        per_study = ", ".join(f"{score:.2f}" for score in scores)
        print_row(name, f"{np.mean(pooled_scores):.3f}", f"{np.mean(scores):.3f}", per_study)


if __name__ == "__main__":
    main()
