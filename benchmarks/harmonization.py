"""Train on one real study and predict each other one: `python -m benchmarks.harmonization [breast3|crc5] [--glmnet]`.

Brier skill is one less the Brier score over the variance of the new study's outcome. Balanced accuracy is at 0.5.
"""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, brier_score_loss, roc_auc_score

import hdselect
from benchmarks.harness import print_header, print_row, run_peer
from benchmarks.new_cohorts import load_crc5, read_with_samples

COHORT_SIZES = (10, 20, 50)


def load_breast3():
    """Return gene expression with its missing values, ER status and the study."""
    X, samples = read_with_samples("breast3_all", "breast3_samples")
    has_outcome = samples["er"].notna()
    return X[has_outcome], samples["er"][has_outcome], samples["cohort"][has_outcome]


def score_probabilities(y, probabilities):
    """Return the area under the ROC curve, the Brier skill and the balanced accuracy."""
    skill = 1 - brier_score_loss(y, probabilities) / np.var(y)
    return roc_auc_score(y, probabilities), skill, balanced_accuracy_score(y, probabilities > 0.5)


def fit_saved_models(X, y):
    """Return the full model and the panel of the default analysis, as `hdselect.load` gives them."""
    dataset = hdselect.read(X.copy().assign(outcome=y), outcome="outcome", prepare="none")
    with tempfile.TemporaryDirectory() as directory:
        hdselect.analyse(dataset, rankings=False, jobs=1, out=directory, report=False)
        return {"Full model": hdselect.load(directory, "full"), "Panel": hdselect.load(directory)}


def predict_log_odds(model, X, **options):
    probabilities = model.predict_table(X, notes=[], **options)["probability_1"].to_numpy().clip(1e-12, 1 - 1e-12)
    return np.log(probabilities / (1 - probabilities))


def predict_small_cohorts(model, X, size, rng):
    """Return the log odds of every row of `X`, from cohorts of `size` random rows that are standardised separately."""
    order = rng.permutation(len(X))
    cohorts = np.minimum(order // size, max(len(X) // size - 1, 0))
    return predict_log_odds(model, X.copy().assign(cohort=cohorts), harmonize=True, strata="cohort")


def estimate_slope(log_odds_by_study, y_by_study):
    """Return the calibration slope, at most 1, that the given held-out studies show, each with its own intercept."""
    log_odds = np.concatenate(log_odds_by_study)
    if not np.ptp(log_odds):
        return 1.0
    indicators = np.repeat(np.eye(len(y_by_study)), list(map(len, y_by_study)), axis=0)
    model = LogisticRegression(alpha=0, fit_intercept=False, max_iter=1000)
    model.fit(np.column_stack([log_odds, indicators]), np.concatenate(y_by_study))
    return float(np.clip(model.coef_[0, 0], 0, 1))


def shrink_log_odds(log_odds, slope):
    """Return `log_odds` times `slope`, with the intercept that keeps the mean probability."""
    mean_probability = expit(log_odds).mean()
    return slope * log_odds + brentq(lambda shift: expit(slope * log_odds + shift).mean() - mean_probability, -30, 30)


def predict_with_glmnet(X_train, y_train, new_tables):
    """Return glmnet's probabilities for each of `new_tables`, after standardising every study by itself."""

    def standardize(X):
        return ((X - X.mean()) / X.std()).where(X.notna() & (X.max() > X.min()), 0)

    with tempfile.TemporaryDirectory() as directory:
        tables = [pd.concat([y_train, standardize(X_train)], axis=1), *map(standardize, new_tables)]
        paths = [Path(directory, f"{index}.csv") for index in range(len(tables))]
        for table, path in zip(tables, paths, strict=True):
            table.to_csv(path, index=False)
        return [np.array(line.split(), float) for line in run_peer("glmnet", "glmnet_predict.R", *paths).splitlines()]


def score_ordered_pairs(X, y, studies, use_glmnet):
    """Return the scores of each method and treatment, with one row per ordered pair of studies."""
    scores = defaultdict(list)
    rng = np.random.default_rng(0)
    for training_study in studies.unique():
        is_training = studies == training_study
        masks = [studies == study for study in studies.unique() if study != training_study]
        outcomes = [y[mask].to_numpy() for mask in masks]
        for label, model in fit_saved_models(X[is_training], y[is_training]).items():
            log_odds = [predict_log_odds(model, X[mask], harmonize=True) for mask in masks]
            for index, (mask, outcome) in enumerate(zip(masks, outcomes, strict=True)):
                # The slope comes from the studies that are neither the training study nor the scored one.
                slope = estimate_slope(
                    log_odds[:index] + log_odds[index + 1 :], outcomes[:index] + outcomes[index + 1 :]
                )
                treatments = {
                    "none": predict_log_odds(model, X[mask], extrapolate=True),
                    "harmonize": log_odds[index],
                    "harmonize, shrunk by the held-out slope": shrink_log_odds(log_odds[index], slope),
                }
                for size in COHORT_SIZES:
                    treatments[f"harmonize, in cohorts of {size}"] = predict_small_cohorts(model, X[mask], size, rng)
                for treatment, values in treatments.items():
                    scores[label, treatment].append(score_probabilities(outcome, expit(values)))
        if use_glmnet:
            predictions = predict_with_glmnet(X[is_training], y[is_training], [X[mask] for mask in masks])
            scores["glmnet", "each study standardised"] += map(score_probabilities, outcomes, predictions, strict=True)
    return scores


def score_pooled_training(X, y, studies):
    """Return the scores on each study of a model of all the others, with and without the slope of their `hold_out`."""
    scores = defaultdict(list)
    for study in studies.unique():
        is_new = studies == study
        table = X.copy().assign(outcome=y, study=studies)[~is_new]
        dataset = hdselect.read(table, outcome="outcome", strata="study", harmonize=True, prepare="none")
        result = hdselect.analyse(dataset, hold_out="study", rankings=False, jobs=1)
        full_model = hdselect.SavedModel.from_estimator(result.analysis.reference_models["full"], result.dataset)
        held_out = result.analysis.cross_validation.scores
        masks = [(table["study"] == label).to_numpy() for label in table["study"].unique()]
        for label, model, probabilities in (
            ("Full model", full_model, held_out.reference_predictions["full"]),
            ("Panel", result.model, held_out.predictions),
        ):
            slope = estimate_slope([logit(probabilities[mask]) for mask in masks], [dataset.y[mask] for mask in masks])
            log_odds = predict_log_odds(model, X[is_new], harmonize=True)
            treatments = {"pooled studies": log_odds, "pooled studies, shrunk": shrink_log_odds(log_odds, slope)}
            for treatment, values in treatments.items():
                scores[label, treatment].append(score_probabilities(y[is_new], expit(values)))
    return scores


def main():
    loaders = {"breast3": load_breast3, "crc5": load_crc5}
    print_header("Data", "Model", "Treatment", "AUC", "Brier skill", "Balanced accuracy")
    for name in [name for name in loaders if name in sys.argv] or loaders:
        X, y, studies = loaders[name]()
        scores = score_ordered_pairs(X, y.astype(int), studies, "--glmnet" in sys.argv)
        if studies.nunique() > 3:  # `hold_out` needs three training studies.
            scores |= score_pooled_training(X, y.astype(int), studies)
        for labels, rows in scores.items():
            print_row(name, *labels, *(f"{mean:.3f}" for mean in np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()
