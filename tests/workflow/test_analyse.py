"""`hdselect.analyse` and its agreement with the commands."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from toy_method import TopCorrelations

import hdselect as hd
from hdselect import registry
from hdselect.baselines import Lasso
from hdselect.cli import main
from hdselect.core import cache
from hdselect.workflow.output_directory import OutputDirectory


@pytest.fixture
def files(cohort):
    rng = np.random.default_rng(1)
    cohort.drop(columns="y").T.to_csv("x.csv")
    samples = cohort[["y"]].assign(age=rng.normal(50, 9, 40).round(1), site=np.tile(["north", "south"], 20))
    samples.sample(frac=1, random_state=0).to_csv("people.csv")
    return {"data": "x.csv", "samples": "people.csv", "outcome": "y"}


def read_outputs(directory):
    with np.load(Path(directory, "model.npz")) as model:
        tables = {path.name: path.read_bytes() for path in Path(directory).glob("*.csv")}
        return tables | {name: model[name].tolist() for name in model}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command_line", "method", "options"),
    [
        ("hilasso --cv 3", hd.HiLasso(random_state=0), {"cv": 3}),
        ("hilasso --seed 4 --alpha 0.1 --no-inclusion", hd.HiLasso(alpha=0.1, random_state=4), {"inclusion": False}),
        ("spikeslab --top 3", hd.SpikeSlab(), {"top": 3}),
        ("spls --by site --cut-points 95,90", hd.AllPossibleSPLS(), {"by": "site", "cut_points": [90.0, 95.0]}),
    ],
)
def test_analyse_writes_same_files_as_command(files, hdselect, command_line, method, options):
    hdselect(f"{command_line} x.csv --samples people.csv --outcome y --covariates age --out command --no-report")
    result = hd.analyse(hd.read(**files, covariates="age"), method, **options)
    result.write("python", report=False)
    assert read_outputs("python") == read_outputs("command")
    assert {"TP53", "MYC"} <= set(result.selected)
    assert not hasattr(method, "coef_")


def test_read_dataframes_match_their_files(files):
    features = pd.read_csv("x.csv", index_col=0)
    samples = pd.read_csv("people.csv")
    from_files = hd.read(**files, covariates="site")
    from_tables = hd.read(features, samples, outcome="y", covariates=["site"])
    pd.testing.assert_frame_equal(from_tables.X, from_files.X)
    pd.testing.assert_series_equal(from_tables.y, from_files.y)


def test_result_repr_shows_findings_and_report(files):
    result = hd.analyse(hd.read(**files), Lasso(), seed=1)
    assert "TP53" in repr(result)
    assert "controls no error rate" in repr(result)
    assert result._repr_html_().startswith("<iframe")
    assert "&lt;h1&gt;" in result._repr_html_()
    assert any("samples in columns" in str(note) for note in result.notes)
    assert list(result.table.columns[:2]) == ["selected", "coefficient"]


def test_analyse_estimator_covariates_are_adjusted_for(files):
    result = hd.analyse(hd.read(**files), Lasso(covariates="TP53"))
    assert result.dataset.covariates == ["TP53"]
    assert "TP53" not in result.table.index


def test_error_message_names_option_in_caller_syntax(cohort, hdselect):
    cohort.assign(EGFR=["12 mg", *cohort["EGFR"][1:]]).to_csv("data.csv")
    assert "give --na." in hdselect("hilasso data.csv --outcome y", 1)
    with pytest.raises(hd.InputError, match=r"give na=\."):
        hd.read("data.csv", outcome="y")
    cohort.to_csv("data.csv")
    assert "--chains must" in hdselect("spikeslab data.csv --outcome y --chains 1", 1)
    with pytest.raises(hd.InputError, match=r"^n_chains must"):
        hd.analyse(hd.read("data.csv", outcome="y"), hd.SpikeSlab(n_chains=1))


def test_read_and_analyse_unknown_option_raises(files):
    with pytest.raises(hd.InputError, match="Nearest: 'covariates'"):
        hd.read(**files, covariate="age")
    with pytest.raises(hd.InputError, match="no option 'by'"):
        hd.analyse(hd.read(**files), hd.HiLasso(), by="site")


def test_analyse_unsupported_input_error_names_alternative_method(files):
    with pytest.raises(hd.InputError, match="AllPossibleSPLS cannot take sample weights; HiLasso can"):
        hd.analyse(hd.read(**files, weights="age"), "spls")


def test_analyse_compare_unsupported_outcome_error_names_compare(cohort):
    data = hd.read(cohort.assign(y=np.tile(list("abcd"), 10)), outcome="y")
    with pytest.raises(hd.InputError, match=r"^compare cannot take .*; SpikeSlab can"):
        hd.analyse(data, "compare")


def test_cross_validation_training_sets_are_not_hashed_for_cache(cohort, monkeypatch):
    hashed_row_counts = []
    compute_fingerprint = cache.compute_fingerprint

    def record_row_count(function_name, settings, X, *parts, **options):
        hashed_row_counts.append(len(X))
        return compute_fingerprint(function_name, settings, X, *parts, **options)

    monkeypatch.setattr(cache, "compute_fingerprint", record_row_count)
    result = hd.analyse(hd.read(cohort, outcome="y"), "marginal", cv=2)
    assert result.record["result"]["prediction"]["folds"] == 2
    assert set(hashed_row_counts) == {len(cohort)}


@pytest.mark.slow
def test_registry_new_entry_gets_output_report_and_comparison(files, hdselect, monkeypatch):
    monkeypatch.setitem(registry.METHODS, "toy", registry.MethodSpec("Top correlations", TopCorrelations))
    hd.analyse(hd.read(**files), "toy", cv=3, out="toy")
    assert set(hd.load("toy").selected) == {"TP53", "MYC"}
    assert "Top correlations selected 2 of 6" in Path("toy/report.html").read_text()
    assert json.loads(Path("toy/run.json").read_text())["result"]["prediction"]["r_squared"] > 0.5
    trial_counts = "--subsamples 2 --plantings 2 --shuffles 1 --no-report"
    hdselect(f"compare x.csv --samples people.csv --outcome y --methods toy,lasso {trial_counts}")
    assert pd.read_csv("compare-results/methods.csv", index_col=0).loc["Top correlations", "selected"] == 2


def test_compare_estimator_covariates_are_kept(cohort):
    X, y = cohort.drop(columns="y"), cohort["y"]
    trial_counts = {"n_subsamples": 2, "n_plantings": 2, "n_shuffles": 1, "random_state": 0}
    comparison = hd.studies.compare(X, y, {"adjusted": Lasso(covariates="TP53")}, covariates="KRAS", **trial_counts)
    assert X.columns[comparison.estimators["adjusted"].covariate_indices_].tolist() == ["TP53", "KRAS"]


def test_predict_reuses_training_missing_codes_and_encoding(cohort, hdselect):
    cohort.iloc[3, 0] = -999
    Path("data.csv").write_bytes(cohort.rename(columns={"MYC": "Mÿc"}).to_csv().encode("cp1252"))
    hdselect("hilasso data.csv --outcome y --na=-999 --encoding cp1252 --no-report --no-inclusion --out out")
    assert "Filled 1 missing value" in hdselect("predict out data.csv")
    predictions = pd.read_csv("out/predictions.csv")["prediction"]
    assert predictions.abs().max() < 2 * cohort["y"].abs().max()
    for new_data in "data.csv", cohort.rename(columns={"MYC": "Mÿc"}):
        with pytest.warns(hd.DataWarning, match="Filled 1 missing value"):
            np.testing.assert_allclose(hd.load("out").predict(new_data), predictions)


def test_save_after_continuous_refit_stores_no_classes(cohort):
    X, y = cohort.drop(columns="y"), cohort["y"]
    model = Lasso(logistic=True).fit(X, y > 0).set_params(logistic=False).fit(X, y)
    hd.save(model, "model.npz")
    np.testing.assert_allclose(hd.load("model.npz").predict(X), model.predict(X))


def test_main_keyboard_interrupt_returns_status_130(files, monkeypatch):
    def raise_interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(hd.HiLasso, "fit", raise_interrupt)
    assert main(["hilasso", "x.csv", "--samples", "people.csv", "--outcome", "y"]) == 130
    assert not Path("hilasso-results").exists()


def test_main_internal_error_propagates(files, monkeypatch):
    monkeypatch.setattr(hd.HiLasso, "fit", lambda *_, **__: np.zeros(2) @ np.zeros(3))
    with pytest.raises(ValueError, match="matmul"):
        main(["hilasso", "x.csv", "--samples", "people.csv", "--outcome", "y"])


def test_analyse_locked_file_keeps_previous_result(files, monkeypatch):
    data = hd.read(**files)
    hd.analyse(data, Lasso(), out="out", report=False)
    expected_files = {path: path.read_bytes() for path in Path("out").iterdir()}
    replace = os.replace

    def replace_unless_locked(source, target):
        if "variables.csv" in (Path(source).name, Path(target).name):
            raise PermissionError(13, "Permission denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_unless_locked)
    with pytest.raises(OSError, match=r"open in another program.*variables\.csv"):
        hd.analyse(data, Lasso(rule="1se"), out="out", report=False, force=True)
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == expected_files


def test_analyse_replacing_result_deletes_stale_predictions(files, hdselect):
    data = hd.read(**files)
    hd.analyse(data, Lasso(), out="out", report=False)
    hdselect("predict out x.csv")
    hd.analyse(data, Lasso(), out="out", report=False)
    assert Path("out/predictions.csv").exists()
    hd.analyse(data, Lasso(rule="1se"), out="out", report=False, force=True)
    assert not Path("out/predictions.csv").exists()


def test_analyse_locked_output_directory_raises_before_fit(files):
    with OutputDirectory(Path("out"), {}), pytest.raises(hd.InputError, match="Another run is writing"):
        hd.analyse(hd.read(**files), TopCorrelations(size="unusable"), out="out")


def test_package_public_names_are_visible_to_type_checkers():
    source = Path(hd.__file__).read_text()
    assert all(f" import {name} as {name}\n" in source for name in hd.__all__)
    assert all(getattr(hd, name) for name in hd.__all__)


def test_hilasso_help_does_not_import_numpy():
    code = "import sys; from hdselect.cli import main; main(['hilasso', '--help']); assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
