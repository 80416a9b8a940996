"""One command from files to a panel, and its validation on a second cohort."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import hdselect as hd
from hdselect.datasets import make_sparse

OUTCOMES = {
    "continuous": "--outcome y",
    "binary": "--outcome status",
    "classes": "--outcome grade",
    "survival": "--outcome months --event dead",
}


@pytest.fixture
def study():
    """Write train.csv, new.csv and people.csv. Return the new samples and the true genes."""
    data = make_sparse(220, 40, 2, snr=5, random_state=0)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(data.X + 8, pd.Index([f"S{row}" for row in range(220)], name="sample")).add_prefix("g")
    true_variables = table.columns[data.support].tolist()
    survival = data.survival(random_state=0).y
    table = table.assign(age=rng.normal(60, 9, 220), site=rng.choice(["Oslo", "Lima", "Pune"], 220)).round(3)
    table.iloc[:120].drop(columns=["age", "site"]).to_csv("train.csv")
    samples = table[["age", "site"]].assign(
        y=data.y + 0.1 * table["age"],
        status=np.where(data.y > 0, "case", "control"),
        grade=pd.qcut(data.y, 3, labels=["low", "mid", "top"]),
        months=survival["time"],
        dead=survival["event"].astype(int),
    )
    samples.to_csv("people.csv")
    table.iloc[120:].drop(columns=["age", "site"]).to_csv("new.csv")
    return table.iloc[120:].drop(columns=["age", "site"]).join(samples), true_variables


def read_json(name):
    return json.loads(Path(name).read_text())


@pytest.mark.slow
@pytest.mark.parametrize("outcome_type", OUTCOMES)
def test_analyse_each_outcome_type_finds_panel_that_validates_on_its_columns(outcome_type, study, hdselect):
    new_samples, true_variables = study
    printed = hdselect(
        f"analyse train.csv --samples people.csv {OUTCOMES[outcome_type]} --covariates age --out out --jobs 1"
    )
    assert printed.count("?\n- ") == 5
    assert "There is signal" in printed
    assert "Yes: for samples left out" in printed
    table = pd.read_csv("out/variables.csv", index_col="variable")
    assert table.loc[true_variables, ["associated", "in_panel"]].all(axis=None)
    assert table.loc[true_variables, "discovery"].notna().all()
    assert (table.loc[true_variables, "q_value"] < 0.01).all()
    assert (table.loc[true_variables, "inclusion_probability"] > 0.9).all()
    assert set(table.index[:2]) == set(true_variables)
    assert table["panel_order"].iloc[:2].tolist() == [1, 2]

    new_samples[table.index[table["in_panel"]]].to_csv("few.csv")
    hdselect("validate out few.csv --samples people.csv --out second")
    scores = read_json("second/validation.json")
    expected = read_json("out/run.json")["result"]["prediction"]
    assert scores["lower"] < scores["score"] < scores["upper"]
    assert scores["score"] == pytest.approx(expected["score"], abs=0.12)
    assert scores["gain_over_covariates"]["lower"] > 0
    assert "full" not in scores
    assert all(scores["effects"][name]["repeats"] for name in true_variables)
    assert Path("second/figures", "prediction.svg" if outcome_type == "continuous" else "calibration.svg").exists()
    assert "no column" in hdselect("predict out few.csv --samples people.csv --model full", 1)


@pytest.mark.slow
def test_validate_full_model_quotes_its_own_cross_validation_score(study):
    dataset = hd.read("train.csv", "people.csv", outcome="y")
    hd.analyse(dataset, panel=1, cv=3, rankings=False, jobs=1, out="out", report=False)
    prediction = read_json("out/run.json")["result"]["prediction"]
    assert prediction["full"]["r_squared"] > prediction["score"] + 0.1
    for model, expected in ("full", prediction["full"]["r_squared"]), ("panel", prediction["score"]):
        assert f"had given {expected:.2f}" in repr(
            hd.validate("out", study[0].drop(columns="age"), "people.csv", model=model)
        )


@pytest.mark.slow
def test_validate_scores_match_metrics_of_predictions(study):
    new_samples, _ = study
    hd.analyse(hd.read("train.csv", "people.csv", outcome="status"), panel=2, rankings=False, out="out", report=False)
    validation = hd.validate("out", "new.csv", "people.csv")
    probabilities = hd.load("out").predict_proba(new_samples)[:, 1]
    is_case = new_samples["status"] == "case"
    assert validation.score == pytest.approx(metrics.roc_auc_score(is_case, probabilities))
    assert validation.record["brier"] == pytest.approx(metrics.brier_score_loss(is_case, probabilities))
    full_probabilities = hd.load("out", "full").predict_proba(new_samples)[:, 1]
    assert validation.record["full"]["auc"] == pytest.approx(metrics.roc_auc_score(is_case, full_probabilities))
    assert hd.validate("out", new_samples.rename(columns={"status": "ill"}), outcome="ill").score == validation.score
    with pytest.raises(hd.InputError, match="120 of the 120 samples"):
        hd.validate("out", "train.csv", "people.csv")
    with pytest.raises(hd.InputError, match="holds a saved model"):
        validation.write("out", force=True)


def test_validate_reversed_effect_does_not_replicate(study):
    new_samples, true_variables = study
    hd.analyse(hd.read("train.csv", "people.csv", outcome="y"), panel=2, rankings=False, cv=0, out="out", report=False)
    effects = hd.validate("out", new_samples.assign(**{true_variables[0]: 16 - new_samples[true_variables[0]]})).effects
    assert effects.loc[true_variables, "repeats"].tolist() == [False, True]


@pytest.mark.slow
def test_analyse_noise_rarely_claims_finding():
    rng = np.random.default_rng(0)
    n_claims = 0
    for seed in range(6):
        data = hd.read(pd.DataFrame(rng.normal(size=(40, 60))).add_prefix("g"), outcome="g0")
        result = hd.analyse(data, rankings=False, seed=seed, jobs=1)
        n_claims += result.table[["in_panel", "associated"]].any(axis=None) or "Yes" in result.content.sentences[4]
    assert n_claims <= 1


@pytest.mark.slow
def test_analyse_hold_out_uses_sites_as_folds(study, hdselect):
    command_line = "analyse train.csv --samples people.csv --outcome y --no-rankings --no-report --out out"
    hdselect(f"{command_line} --hold-out site")
    folds = pd.read_csv("out/out_of_fold.csv", index_col=0)["fold"]
    assert (folds == pd.read_csv("people.csv", index_col=0)["site"][folds.index]).all()
    assert read_json("out/run.json")["covariates"] == []
    assert "at least 3 sites" in hdselect(f"{command_line} --hold-out status --force", 1)


def test_predict_survival_decreases_with_time_and_risk(study, hdselect):
    hdselect(
        f"analyse train.csv --samples people.csv {OUTCOMES['survival']} --no-rankings --no-report --cv 0 --out out"
    )
    hdselect("predict out new.csv --times 0.1,1")
    table = pd.read_csv("out/predictions.csv").sort_values("risk_score")
    assert table["survival_at_1"].is_monotonic_decreasing
    assert (table["survival_at_0.1"] >= table["survival_at_1"]).all()
    assert "within the follow-up" in hdselect("predict out new.csv --times 1e9 --force", 1)


def test_validate_format_1_result_reproduces_predictions():
    fixture_directory = Path(__file__).parents[1] / "reference" / "saved" / "format_1"
    shutil.copytree(fixture_directory, "old")
    model = hd.load("old")
    new_samples = pd.read_csv(fixture_directory / "new_samples.csv").rename(columns={"a.1": "a (2)"})
    outcome = read_json("old/run.json")["settings"]["outcome"][0]
    new_samples = pd.concat([new_samples.dropna()] * 6, ignore_index=True).drop(columns="sample")
    numeric_columns = new_samples.select_dtypes("number").columns
    new_samples[numeric_columns] += np.random.default_rng(0).normal(0, 0.1, (len(new_samples), len(numeric_columns)))
    new_samples = new_samples.assign(**{outcome: model.predict(new_samples)}).rename(columns={"a (2)": "a"})
    assert hd.validate("old", new_samples, independent=True).score == pytest.approx(1)


def test_analyse_unstable_selection_is_reported():
    rng = np.random.default_rng(0)
    data = hd.read(pd.DataFrame(rng.normal(size=(40, 200))).add_prefix("g"), outcome="g0")
    result = hd.analyse(data, hd.baselines.Lasso(lambdas=[0.1]), cv=5)
    unstable_variables = result.table.query("selected and folds_selected < 3").index
    assert any(
        "fewer than half of the 5" in text and unstable_variables[0] in text for text in repr(result).splitlines()
    )
