"""`hdselect spls`, from files to results."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from spls_cases import REFERENCE_DIRECTORY, load_reference_json

from benchmarks.spls_designs import get_brain_file_paths
from hdselect import SPLS, SPLSCV, AllPossibleSPLS, diagnostics
from hdselect.cli import main

FEATURE_NAMES = [f"x{j}" for j in range(1, 15)]


@pytest.fixture
def samples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.read_csv(REFERENCE_DIRECTORY / "cohort.csv").set_axis(pd.Index([f"s{i}" for i in range(90)], name="id"))
    table["site"] = np.where(np.arange(90) % 2, "<b>north</b>", "$outh_$")
    table["score"] = 101 - np.exp(-table["y"] / 3)
    table.to_csv("people.csv")
    return table


def build_arguments(*options, outcome="y", included_columns=()):
    excluded_columns = {"y", "score", "class2", "class3", "site"} - {*outcome.split(","), *included_columns}
    return [
        "spls",
        "people.csv",
        "--outcome",
        outcome,
        "--exclude",
        ",".join(sorted(excluded_columns)),
        "--out",
        "out",
        *options,
    ]


def run_spls(*options, report=False, **columns):
    assert main(build_arguments(*options, *([] if report else ["--no-report"]), **columns)) == 0
    return read_output("variables.csv")


def read_output(name, index_col=0):
    return pd.read_csv(f"out/{name}", index_col=index_col)


def read_record():
    return pd.read_json("out/run.json", typ="series").to_dict()


def run_predict():
    assert main(["predict", "out", "people.csv"]) == 0
    return read_output("predictions.csv").filter(regex="^(prediction|probability)")


def test_spls_defaults_match_reference_table_and_influential_rows(samples, capsys):
    table = run_spls()
    assert list(table.columns[:5]) == [
        "selected", "coefficient", "percent_chosen", "mean_nonzero_estimate", "traditional_estimate",
    ]  # fmt: skip
    case = next(case for case in load_reference_json("all_possible") if (case["data"], case["K_max"]) == ("cohort", 14))
    assert_allclose(table.loc[FEATURE_NAMES, "percent_chosen"], case["percent"])
    assert_allclose(table.loc[FEATURE_NAMES, "mean_nonzero_estimate"], case["mean_nonzero"], atol=1e-8)
    traditional = SPLSCV().fit(samples[FEATURE_NAMES], samples["y"]).standardized_coef_
    assert_allclose(table.loc[FEATURE_NAMES, "traditional_estimate"], traditional)
    expected = load_reference_json("diagnostics")
    assert set(read_output("influential.csv").index) == {f"s{row}" for row in expected["dropped_rows"]}
    assert read_output("diagnostics.csv").iloc[0, 2] == pytest.approx(expected["condition_indices"][-1])
    assert read_record()["n_samples"] == 90
    printed = capsys.readouterr().out
    assert "Mean non-zero" not in printed
    for sample, is_significant in read_output("influential.csv")["beyond_chance"].items():
        assert (sample in printed) == is_significant


def test_spls_drop_influential_fits_remaining_rows(samples):
    table = run_spls("--drop-influential")
    retained_rows = samples.drop(index=read_output("influential.csv").index)
    assert read_record()["n_samples"] == len(retained_rows) == 87
    expected = AllPossibleSPLS(random_state=0).fit(retained_rows[FEATURE_NAMES], retained_rows["y"])
    assert_allclose(table.loc[FEATURE_NAMES, "coefficient"], expected.coef_)


def test_spls_cross_validation_screens_only_training_rows(samples):
    run_spls("--drop-influential", "--cv", "3")
    held_out = read_output("out_of_fold.csv")
    expected = pd.Series(index=samples.index, dtype=float)
    assert len(held_out) == 90
    for _, rows in held_out.groupby("fold"):
        training = samples.drop(index=rows.index)
        retained_rows = training[diagnostics.influence_screen(training[FEATURE_NAMES], training["y"]).keep]
        model = AllPossibleSPLS(random_state=0).fit(retained_rows[FEATURE_NAMES], retained_rows["y"])
        expected[rows.index] = model.predict(samples.loc[rows.index, FEATURE_NAMES])
    assert_allclose(held_out["predicted"], expected[held_out.index])


@pytest.mark.slow
def test_spls_no_scale_matches_unscaled_estimators(samples):
    table = run_spls("--no-scale").loc[FEATURE_NAMES]
    X, y = samples[FEATURE_NAMES], samples["y"]
    assert_allclose(table["percent_chosen"], AllPossibleSPLS(scale_x=False, test="none").fit(X, y).percent_chosen_)
    assert_allclose(table["traditional_estimate"], SPLSCV(scale_x=False).fit(X, y).standardized_coef_)


@pytest.mark.parametrize(
    "options, transform, inverse_transform",
    [
        (["--log", "X1,x2", "--ceiling", "101"], lambda y: -np.log(101 - y), lambda s: 101 - np.exp(-s)),
        (["--log", "x1,x2,score"], np.log, np.exp),
    ],
)
def test_spls_transforms_apply_to_fit_and_predictions(samples, options, transform, inverse_transform):
    table = run_spls(*options, outcome="score")
    X = samples[FEATURE_NAMES].assign(x1=np.log(samples["x1"]), x2=np.log(samples["x2"]))
    expected = AllPossibleSPLS(random_state=0).fit(X, transform(samples["score"]))
    assert expected.selected_[0]
    assert_allclose(table.loc[FEATURE_NAMES, "coefficient"], expected.coef_)
    assert_allclose(run_predict().iloc[:, -1], inverse_transform(expected.predict(X)))


@pytest.mark.slow
def test_spls_cohorts_labels_and_cut_points_match_library(samples, tmp_path, capsys):
    (tmp_path / "labels.csv").write_text("region,hypothesis\nX1,=primary\nx2,secondary\nx99,secondary\n")
    options = "--by", "SITE", "--covariates", "class3", "--categorical", "class3", "--cut-points", "95,80"
    extra_options = "--labels", "labels.csv", "--seed-experiment", "20", "--bootstrap", "50"
    table = run_spls(*options, *extra_options, included_columns=["site", "class3"], report=True)
    assert table.loc["x2", "label"] == "secondary"
    assert table["label"].notna().sum() == 2
    assert (table["band_no_test"] == "95+").equals(table["percent_chosen"] >= 95)
    assert "x99" in capsys.readouterr().out
    for site, rows in samples.groupby("site"):
        X = rows[FEATURE_NAMES].assign(one=rows["class3"] == 1, two=rows["class3"] == 2)
        expected = AllPossibleSPLS(covariates=["one", "two"], test="none").fit(X, rows["y"])
        assert_allclose(
            read_output("cohorts.csv").loc[FEATURE_NAMES, f"percent_chosen_{site}"], expected.percent_chosen_[:14]
        )
    expected_table = diagnostics.cohort_table(
        samples[["y", "class3", *FEATURE_NAMES, "site"]], "site", categorical=["class3"]
    )
    assert_allclose(read_output("cohort_table.csv")["p_value"], expected_table["p_value"])
    assert read_output("seed_experiment.csv")["wins"].sum() == 20
    assert len(read_output("bootstrap.csv")) == read_record()["result"]["tuned"]["n_selected"]
    page = (tmp_path / "out" / "report.html").read_text()
    assert "&lt;b&gt;north" in page
    assert "<b>north" not in page


def test_spls_small_cohort_limits_components_of_every_cohort(samples):
    samples.assign(site=np.where(np.arange(90) < 12, 1, 2)).to_csv("people.csv")
    run_spls("--by", "site", included_columns=["site"])
    expected = AllPossibleSPLS(max_components=10, test="none").fit(samples[FEATURE_NAMES][12:], samples["y"][12:])
    assert_allclose(read_output("cohorts.csv").loc[FEATURE_NAMES, "percent_chosen_2"], expected.percent_chosen_)


@pytest.mark.parametrize(
    "text",
    ["x1,a\nx2,b\nx3,b\n", "kind;name;\na;x1;\nb;x2;\nb;x3;\n", "name,note,Label\nx1,u,a\nx2,v,b\nx3,w,b\nx4,z,\n"],
)
def test_spls_label_file_layouts_give_same_labels(samples, tmp_path, text):
    (tmp_path / "labels.csv").write_text(text)
    assert run_spls("--labels", "labels.csv")["label"].dropna().to_dict() == {"x1": "a", "x2": "b", "x3": "b"}


def test_spls_rank_covariates_adds_them_to_ranking(samples):
    assert "x1" not in run_spls("--covariates", "x1").index
    assert run_spls("--covariates", "x1", "--rank-covariates", "--force").loc["x1", "percent_chosen"] == 100


def test_spls_binary_outcome_matches_estimator(samples):
    table = run_spls("--cv", "3", outcome="class2")
    expected = AllPossibleSPLS(logistic=True, random_state=0).fit(samples[FEATURE_NAMES], samples["class2"])
    assert table["selected"].any()
    assert_allclose(run_predict().iloc[:, -1], expected.predict_proba(samples[FEATURE_NAMES])[:, 1])
    assert read_record()["result"]["prediction"]["auc"] > 0.7


@pytest.mark.slow
def test_spls_multiclass_outcome_writes_error_rates_and_predicts(samples, capsys):
    run_spls("--categorical", "class3", outcome="class3", report=True)
    assert "controls no error rate" in capsys.readouterr().out
    assert read_output("error_rate.csv").shape == (9, 10)
    assert (run_predict().iloc[:, 0] == samples["class3"]).mean() > 0.5


@pytest.mark.slow
@pytest.mark.parametrize("outcome", ["y,score", "class3"])
def test_spls_tuned_model_selects_only_with_signal(samples, outcome):
    options = ["--categorical", "class3"] * (outcome == "class3")
    run_spls(*options, outcome=outcome)
    assert read_output("variables.csv")["selected"].any()
    # Residualise the variables on the outcomes.
    outcomes = pd.get_dummies(samples[["y", "score", "class3"]], columns=["class3"]).to_numpy(float)
    samples[FEATURE_NAMES] -= outcomes @ np.linalg.lstsq(outcomes, samples[FEATURE_NAMES])[0]
    samples[FEATURE_NAMES] += (
        0.1 * np.random.default_rng(0).normal(size=(90, len(FEATURE_NAMES))) * samples[FEATURE_NAMES].std().to_numpy()
    )
    samples.to_csv("people.csv")
    run_spls(*options, "--force", outcome=outcome)
    assert not read_output("variables.csv")["selected"].any()
    assert read_record()["result"]["global_p_value"] > 0.05


@pytest.mark.slow
def test_spls_multiple_outcomes_match_estimator(samples):
    run_spls(outcome="y,score", report=True)
    tuned = read_record()["result"]["tuned"]
    expected = SPLS(tuned["n_components"], tuned["eta"], scale_y=True).fit(
        samples[FEATURE_NAMES], samples[["y", "score"]]
    )
    assert_allclose(run_predict(), expected.predict(samples[FEATURE_NAMES]))


@pytest.mark.slow
@pytest.mark.parametrize(
    "options, columns, message",
    [
        (["--log", "y"], {}, "y of s0 is -1.80182, but a logarithm needs values above 0"),
        (["--log", "x111"], {}, "Nearest: 'x11'"),
        (["--log", "site"], {"included_columns": ["site"]}, "holds categories"),
        (["--ceiling", "50"], {"outcome": "score"}, "must be above the largest score"),
        (["--ceiling", "2"], {"outcome": "class2"}, "continuous outcome"),
        (["--drop-influential"], {"outcome": "class2"}, "does not apply to a binary outcome"),
        (["--drop-influential", "--influence", "0.1"], {}, "Raise --influence"),
        (["--cut-points", "high"], {}, "takes numbers"),
        (["--cut-points", "900"], {}, "percentages"),
        (["--etas", "1"], {}, "--etas must be"),
        (["--max-components", "15"], {}, "at most 14"),
        (["--folds", "91"], {}, "at most 90"),
        (["--labels", "people.csv"], {}, "needs two columns"),
        (["--labels", "absent.csv"], {}, "no file absent.csv"),
        (["--weights", "x3"], {}, "cannot take sample weights"),
        (["--event", "class2"], {"outcome": "score", "included_columns": ["class2"]}, "cannot take a survival outcome"),
    ],
)
def test_spls_invalid_option_prints_error_and_writes_nothing(samples, tmp_path, capsys, options, columns, message):
    assert main(build_arguments(*options, **columns)) != 0
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_spls_brain_volumes_gives_no_warning(shared, tmp_path):
    volumes, participants = map(str, get_brain_file_paths(shared))
    options = ["--outcome", "raven_score", "--covariates", "age,sex", "--out", str(tmp_path), "--no-report"]
    assert main(["spls", volumes, "--samples", participants, *options]) == 0
    result = json.loads((tmp_path / "run.json").read_text())
    assert result["n_variables"] == 62
    assert not result["warnings"]


@pytest.mark.slow
def test_spls_gasoline_prints_ranking_first_and_explains_long_selection(shared, tmp_path, capsys):
    data = str(shared / "data" / "gasoline.RData")
    assert main(["spls", data, "--outcome", "octane", "--cv", "5", "--out", str(tmp_path), "--no-report"]) == 0
    printed = capsys.readouterr().out
    assert printed.index("Chosen most often") < printed.index("in round 1") < printed.index("So many passed because")
    assert json.loads((tmp_path / "run.json").read_text())["result"]["prediction"]["r_squared"] > 0.95
