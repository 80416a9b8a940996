"""Every score equals the one computed independently from the predictions that the user receives."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import hdselect as hd
from benchmarks import raw_data
from hdselect.data.applicability import FLAG_COLUMN, RATIO_COLUMNS

SAMPLE_COUNT = 110
TRAINING_COUNT = 60
OUTCOME_OPTIONS = {
    "continuous": {"outcome": "y"},
    "binary": {"outcome": "y"},
    "multiclass": {"outcome": "y"},
    "survival": {"outcome": "y", "event": "dead"},
    "several": {"outcome": ["y", "z"]},
}
PREPARATIONS = ["none", "counts", "microbiome", "intensities", "spectra", "log2"]


def make_study(outcome_type, preparation, seed):
    """Return a data table and a sample table with outliers, missing values and shared column names."""
    rng = np.random.default_rng(seed)
    if preparation == "spectra":
        data, signal = raw_data.make_spectra(seed, SAMPLE_COUNT)
    else:
        generate = raw_data.make_intensities if preparation == "intensities" else raw_data.make_counts
        data, signal = generate(seed, SAMPLE_COUNT, 40, n_informative=3)
    data = np.log1p(data) if preparation == "none" else data.astype(float)
    signal_columns = data.columns[48:51] if preparation == "spectra" else data.columns[:3]
    age = rng.normal(size=SAMPLE_COUNT)
    latent = (signal - signal.mean()) / signal.std() + 0.3 * age + rng.normal(0, 0.3, SAMPLE_COUNT)
    outcomes = {
        "binary": np.where(latent > 0, "case", "control"),
        "multiclass": pd.qcut(latent, 3, labels=["a", "b", "c"]).astype(str),
        "survival": np.exp(-latent),
    }
    samples = pd.DataFrame({"y": outcomes.get(outcome_type, latent + 10), "age": age}, data.index)
    if outcome_type == "survival":
        samples["dead"] = (rng.random(SAMPLE_COUNT) < 0.8).astype(int)
    if outcome_type == "several":
        samples["z"] = rng.normal(latent, 0.5)
    if samples["y"].dtype.kind == "f":
        samples.loc[samples.index[[5, TRAINING_COUNT + 5]], "y"] *= 10
    data.loc[data.index[[7, TRAINING_COUNT, TRAINING_COUNT + 7]], signal_columns[0]] *= 10
    data.loc[data.index[[9, TRAINING_COUNT + 9]], signal_columns[1]] = np.nan
    samples[signal_columns[0]] = rng.permutation(data[signal_columns[0]])
    if preparation != "spectra":  # The name of a band must be its wavelength.
        data = data.rename(columns={signal_columns[2]: "y"})
    return data, samples


def compute_score(outcome_type, samples, predictions):
    """Score `predictions`, whose columns are those of `predict` or out_of_fold.csv for `outcome_type`, in order."""
    observed = samples["y"].to_numpy()
    values = predictions.drop(columns=[FLAG_COLUMN, *RATIO_COLUMNS], errors="ignore").to_numpy()
    match outcome_type:
        case "continuous":
            return metrics.r2_score(observed, values[:, 0])
        case "several":
            return metrics.r2_score(samples[["y", "z"]], values)
        case "binary":
            return metrics.roc_auc_score(observed == "case", values[:, -1].astype(float))
        case "multiclass":
            return metrics.accuracy_score(observed, values[:, 0])
    is_comparable = (observed[:, None] < observed) & (samples["dead"].to_numpy()[:, None] == 1)
    return (np.sign(values - values.T)[is_comparable].mean() + 1) / 2


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "preparation"), list(enumerate(PREPARATIONS)))
@pytest.mark.parametrize("outcome_type", OUTCOME_OPTIONS)
def test_scores_with_outliers_and_name_collisions_match_predictions(outcome_type, seed, preparation):
    data, samples = make_study(outcome_type, preparation, seed)
    training = data[:TRAINING_COUNT]
    new_data = data[TRAINING_COUNT:]
    options = OUTCOME_OPTIONS[outcome_type] | {"covariates": "age", "prepare": preparation}
    method = hd.SPLS() if outcome_type == "several" else hd.Marginal()
    result = hd.analyse(hd.read(training, samples, **options), method, cv=3, jobs=1, out="out", report=False)

    predictions = hd.load("out").predict_table(new_data, samples, notes=[])
    # Without the colliding columns, the sample table cannot supply a predictor.
    pd.testing.assert_frame_equal(predictions, hd.load("out").predict_table(new_data, samples[["age"]], notes=[]))
    expected = compute_score(outcome_type, samples.loc[new_data.index], predictions.loc[new_data.index])
    assert hd.validate("out", new_data, samples).score == pytest.approx(expected)

    out_of_fold = pd.read_csv("out/out_of_fold.csv", index_col=0).drop(columns="fold")
    expected = compute_score(outcome_type, samples.loc[training.index], out_of_fold.loc[training.index])
    assert result.record["result"]["prediction"]["score"] == pytest.approx(expected)


def make_linear_table(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(80, 6)), [f"s{row}" for row in range(80)]).add_prefix("g")
    return table.assign(y=20 + 3 * table["g0"] + rng.normal(0, 0.3, 80)).rename_axis("sample")


@pytest.fixture
def model():
    return hd.analyse(hd.read(make_linear_table(0), outcome="y"), hd.Marginal(n_jobs=1), out="out", report=False).model


@pytest.mark.slow
@pytest.mark.parametrize(("column", "shift"), [("y", 200), ("y", 8), ("g0", 1000)])
def test_validate_two_outliers_are_scored_and_named(column, shift, model, hdselect):
    table = make_linear_table(1)
    table.loc[["s3", "s7"], column] += shift
    table.to_csv("new.csv")
    predicted = model.predict_table(table, notes=[])["prediction"]
    printed = hdselect("validate out new.csv --out scores")
    record = json.loads(Path("scores/validation.json").read_text())
    assert record["score"] == pytest.approx(metrics.r2_score(table["y"], predicted))
    assert record["without_outliers"]["samples"] == ["s3", "s7"]
    expected = metrics.r2_score(table["y"].drop(["s3", "s7"]), predicted.drop(["s3", "s7"]))
    assert record["without_outliers"]["score"] == pytest.approx(expected)
    assert "(s3 and s7)" in " ".join(printed.split())
    assert "(s3 and s7)" in Path("scores/report.html").read_text("utf-8")
    assert hd.validate("out", table, keep_wild=True).score == pytest.approx(record["score"])


@pytest.mark.parametrize(("sample_count", "outlier_count"), [(12, 2), (30, 2), (80, 5)])
def test_validate_outliers_in_cohort_of_any_size_are_named(sample_count, outlier_count, model):
    table = make_linear_table(1)[:sample_count].copy()
    table.loc[table.index[:outlier_count], "y"] += 8
    assert hd.validate("out", table).record["without_outliers"]["samples"] == table.index[:outlier_count].tolist()


def test_validate_without_outliers_gives_one_score(model):
    assert "without_outliers" not in hd.validate("out", make_linear_table(1)).record


def test_validate_logged_outcome_lists_predictions_in_outcome_units():
    hd.analyse(hd.read(make_linear_table(0), outcome="y"), "spls", log=["y"], jobs=1, out="out", report=False)
    table = make_linear_table(1)
    validation = hd.validate("out", table)
    predicted = hd.load("out").predict(table)
    np.testing.assert_allclose(validation.predictions["prediction"], predicted)
    assert validation.score == pytest.approx(metrics.r2_score(np.log(table["y"]), np.log(predicted)))


def test_predict_logged_intensities_with_outlier_in_first_sample_succeeds():
    intensities, y = raw_data.make_intensities(0, 60, 60, n_informative=3)
    table = np.log2(intensities.where(intensities > 0)).assign(y=y)
    dataset = hd.read(table[:40], outcome="y", prepare="intensities")
    model = hd.analyse(dataset, hd.Marginal(n_jobs=1), report=False).model
    new_data = table[40:].copy()
    new_data.loc[new_data.index[0], new_data.iloc[0, 3:].idxmax()] *= 10
    expected = model.predict_table(table[41:], notes=[])
    pd.testing.assert_frame_equal(model.predict_table(new_data, notes=[])[1:], expected)
