"""Saved models predict as the fitted ones did, and cross-validation never sees the samples that it scores."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import BaseEstimator

import hdselect as hd
from hdselect.core.hazards import estimate_kaplan_meier
from hdselect.core.outcomes import Survival
from hdselect.results.analysis import RunConfig
from hdselect.workflow.context import RunContext
from hdselect.workflow.cross_validation import assign_fold_labels, cross_validate_estimator
from hdselect.workflow.persistence import serialize_model
from hdselect.workflow.saved_model import SavedModel

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "reference" / "saved"


def make_outcome(outcome_type, cohort):
    y = cohort["y"]
    return {
        "continuous": y,
        "binary": np.where(y > 0, "up", "down"),
        "classes": pd.qcut(y, 3, labels=["a", "b", "c"]).astype(str),
        "several": np.column_stack([y, cohort["EGFR"] + y]),
        "survival": pd.DataFrame({"time": np.exp(-y), "event": np.arange(40) % 4 > 0}),
    }[outcome_type]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "settings", "outcome_type"),
    [
        ("HiLasso", {"covariates": "KRAS"}, "continuous"),
        ("HiLasso", {"logistic": True}, "binary"),
        ("HiLasso", {}, "survival"),
        ("SpikeSlab", {}, "continuous"),
        ("SpikeSlab", {"logistic": True}, "binary"),
        ("AllPossibleSPLS", {}, "continuous"),
        ("SPLS", {}, "several"),
        ("SPLSClassifier", {}, "binary"),
        ("SPLSClassifier", {}, "classes"),
    ],
)
def test_load_saved_estimator_predicts_identically(method, settings, outcome_type, cohort):
    X = cohort.drop(columns="y")
    fitted = getattr(hd, method)(**settings).fit(X, make_outcome(outcome_type, cohort))
    hd.save(fitted, "model.npz")
    loaded = hd.load("model.npz")
    for new_data in X.iloc[:, ::-1].assign(other="text"), X.to_numpy():
        if outcome_type in ("binary", "classes"):
            np.testing.assert_allclose(loaded.predict_proba(new_data), fitted.predict_proba(X), atol=1e-12)
            assert loaded.predict(new_data).tolist() == fitted.predict(X).tolist()
        else:
            np.testing.assert_allclose(loaded.predict(new_data), fitted.predict(X), atol=1e-12)
    with pytest.raises(ValueError, match="no column 'TP53'"):
        loaded.predict(X.drop(columns="TP53"))
    with pytest.raises(ValueError, match="column TP53 is missing"):
        loaded.predict(X.assign(TP53=np.nan))


def test_predict_command_encodes_and_imputes_as_in_training(cohort, hdselect):
    region = pd.Series(["north", "south", "west", "west"] * 10, cohort.index)
    cohort.assign(region=region, y=cohort["y"] + 3 * (region == "north")).rename(columns={"MYC": "TP53"}).to_csv(
        "data.csv"
    )
    hdselect("hilasso data.csv --outcome y --covariates region --out out --no-report --no-inclusion")
    model = hd.load("out")
    coefficients = dict(zip(model.variables, model.coef, strict=True))

    genes = cohort.drop(columns="y").iloc[:2].copy()
    genes.loc["S01", "TP53"] = np.nan
    genes.rename(columns={"MYC": "TP53"}).T.to_csv("new.csv")
    Path("regions.csv").write_text("id,Region\nS01,west\nS00,North\n")
    assert "Filled 1 missing value" in hdselect("predict out new.csv --samples regions.csv")
    values = genes.fillna(cohort["TP53"].median()).rename(columns={"MYC": "TP53 (2)"})
    values = values.assign(**{"region=north": [1, 0], "region=south": 0})
    expected = model.intercept + sum(values[name] * coef for name, coef in coefficients.items())
    assert {"TP53", "TP53 (2)"} <= coefficients.keys()
    pd.testing.assert_series_equal(
        pd.read_csv("out/predictions.csv", index_col=0)["prediction"], expected, check_names=False
    )

    Path("regions.csv").write_text("id,region\nS01,west\nS00,south\n")
    assert "--force" in hdselect("predict out new.csv --samples regions.csv", 1)
    Path("regions.csv").write_text("id,region\nS01,west\nS00,east\n")
    assert "'east' is a category that training did not have" in hdselect("predict out new.csv --samples regions.csv", 1)


@pytest.mark.parametrize("directory", sorted(FIXTURE_DIRECTORY.iterdir()), ids=lambda path: path.name)
def test_predict_every_released_format_reproduces_predictions(directory, hdselect):
    hdselect(["predict", directory, directory / "new_samples.csv", "--out", "now.csv"])
    pd.testing.assert_frame_equal(pd.read_csv("now.csv"), pd.read_csv(directory / "predictions.csv"), rtol=1e-12)


def test_load_newer_or_corrupt_file_raises():
    shutil.copy(FIXTURE_DIRECTORY / "format_1" / "model.npz", "model.npz")
    with np.load("model.npz") as archive:
        np.savez("newer.npz", header=json.dumps(json.loads(archive["header"].item()) | {"format_version": 99}))
    with pytest.raises(ValueError, match="Upgrade"):
        hd.load("newer.npz")
    np.savez("pickled.npz", header=np.array([{}], dtype=object))
    Path("cut.npz").write_bytes(Path("model.npz").read_bytes()[:-40])
    np.save("array.npy", np.zeros(3))
    for name in "pickled.npz", "cut.npz", "array.npy":
        with pytest.raises(ValueError, match="not a model"):
            hd.load(name)


class MemorizingEstimator(BaseEstimator):
    """Predicts the training outcome for a patient in the training set, and 0 for all others."""

    def fit(self, X, y, groups=None):
        self.outcomes_by_patient_ = dict(zip(X["patient"], y, strict=True))
        self.selected_ = np.ones(X.shape[1], dtype=bool)
        self.coef_ = np.ones(X.shape[1])
        return self

    def predict(self, X):
        return X["patient"].map(self.outcomes_by_patient_).fillna(0).to_numpy()


def test_cross_validate_repeated_patients_do_not_leak(cohort, read):
    duplicated = cohort.assign(patient=cohort["BID"]).iloc[np.arange(80) % 40]
    duplicated.to_csv("data.csv")
    dataset = read("data.csv", keep=["patient"])
    fold_labels = assign_fold_labels(dataset, 5, 0)
    held_out = cross_validate_estimator(MemorizingEstimator(), dataset, fold_labels, RunContext(RunConfig("analyse")))
    assert not held_out.scores.predictions.any()
    assert held_out.scores.compute_interval(metric="r_squared").value <= 0


@pytest.mark.slow
@pytest.mark.parametrize(("is_binary", "metric", "threshold"), [(False, "r_squared", 0.7), (True, "auc", 0.8)])
def test_hilasso_cv_option_reports_prediction_score(is_binary, metric, threshold, cohort, hdselect):
    cohort.assign(y=cohort["y"] > 0 if is_binary else cohort["y"]).to_csv("data.csv")
    hdselect("hilasso data.csv --outcome y --cv 4 --out out --no-inclusion --covariates KRAS")
    prediction = json.loads(Path("out/run.json").read_text())["result"]["prediction"]
    assert prediction[metric] > threshold > prediction["covariates_alone"][metric]
    assert pd.read_csv("out/out_of_fold.csv")["fold"].value_counts().tolist() == [10] * 4


def test_kaplan_meier_matches_scipy():
    rng = np.random.default_rng(0)
    times = rng.integers(0, 15, 60).astype(float)
    events = rng.random(60) < 0.6
    expected = stats.ecdf(stats.CensoredData.right_censored(times, ~events)).sf
    steps, survival = estimate_kaplan_meier(Survival(events.astype(float), np.ones(60), times))
    np.testing.assert_allclose(survival, expected.evaluate(steps))


@pytest.mark.parametrize("transform", [{"log_outcome": True}, {"outcome_ceiling": 50.0}])
def test_predict_transformed_outcome_returns_original_units(transform, cohort, read):
    cohort.to_csv("data.csv")
    dataset = read("data.csv")
    dataset = replace(dataset, pipeline=replace(dataset.pipeline, log_features=["TP53"], **transform))
    fitted = hd.SPLS().fit(dataset.X, dataset.y)
    Path("model.npz").write_bytes(serialize_model(SavedModel.from_estimator(fitted, dataset)))
    predicted = hd.load("model.npz").predict(dataset.X.assign(TP53=np.exp(cohort["TP53"])))
    scores = np.log(predicted) if "log_outcome" in transform else -np.log(50 - predicted)
    np.testing.assert_allclose(scores, fitted.predict(dataset.X), atol=1e-9)
    with pytest.raises(ValueError, match="logarithm"):
        hd.load("model.npz").predict(dataset.X)


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("is_empty", [False, True])
def test_predict_single_sample_accepts_either_orientation(is_transposed, is_empty, cohort, hdselect):
    X = cohort.drop(columns="y")
    fitted = hd.HiLasso(random_state=0).fit(X, cohort["y"])
    fitted.coef_ *= not is_empty
    hd.save(fitted, "model.npz")
    (X.iloc[:1].T if is_transposed else X.iloc[:1]).to_csv("new.csv")
    hdselect("predict model.npz new.csv")
    assert pd.read_csv("predictions.csv").to_numpy().tolist() == [["S00", pytest.approx(fitted.predict(X)[0])]]


@pytest.mark.slow
def test_predict_without_preparation_imports_no_fitting_library(tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 4))).add_prefix("g")
    X.to_csv(tmp_path / "new.csv", index=False)
    hd.save(hd.SPLS().fit(X, X["g0"] + X["g1"]), tmp_path / "model.npz")
    script = (
        "import sys; from hdselect.cli import main; assert main(['predict', 'model.npz', 'new.csv']) == 0\n"
        "assert not {'sklearn', 'scipy.stats', 'numba', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
