"""The verdict on calibration, `prevalence`, `threshold` and `recalibrate`, and the inputs that `validate` takes."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import hdselect as hd
from hdselect import cli
from hdselect.baselines.reference_models import Ridge

ROLES = {
    "binary": {"outcome": "y"},
    "continuous": {"outcome": "y"},
    "multiclass": {"outcome": "y"},
    "several": {"outcome": ["y", "z"]},
    "survival": {"outcome": "time", "event": "status"},
    "competing": {"outcome": "time", "event": "status", "event_value": 1},
}
VERDICT = "cannot be taken at face value"


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_cohort(kind, seed, n_samples=600, shift=0.0, slope=1.0):
    """Return a cohort whose true linear predictor is `shift` plus `slope` times that of the default cohort."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n_samples, 6))).add_prefix("g")
    signal = (shift + slope * (1.5 * table["g0"] - table["g1"])).to_numpy()
    if kind == "binary":
        return table.assign(y=1 * (signal > rng.logistic(size=n_samples)))
    if kind == "multiclass":
        codes = (np.outer(signal, [1, 0, -1]) + rng.gumbel(size=(n_samples, 3))).argmax(axis=1)
        return table.assign(y=np.array(["a", "b", "c"])[codes])
    if kind == "continuous":
        return table.assign(y=signal + rng.normal(size=n_samples))
    if kind == "several":
        return table.assign(y=signal + rng.normal(size=n_samples), z=rng.normal(size=n_samples) - 3 * signal)
    scales = [np.full(n_samples, 3.0), np.exp(-signal), *([np.exp(table["g2"])] if kind == "competing" else [])]
    times = rng.exponential(scales)
    return table.assign(time=times.min(axis=0), status=times.argmin(axis=0))


@cache
def fit_result(kind):
    data = hd.read(make_cohort(kind, 0, 1500), **ROLES[kind])
    method = hd.SPLSCV() if kind == "several" else Ridge()
    return hd.analyse(data, method, cv=0, jobs=1)


def make_case_control(seed, n_controls, n_cases, site_level=0.0):
    rng = np.random.default_rng(seed)
    y = np.repeat([0, 1], [n_controls, n_cases])
    features = rng.normal(size=(len(y), 6)) + np.outer(y, [1, 1, 1, 0, 0, 0]) + site_level
    return pd.DataFrame(features).add_prefix("g").assign(y=y)


@cache
def fit_case_control():
    return hd.analyse(hd.read(make_case_control(0, 300, 300), outcome="y"), rankings=False, jobs=1)


def get_faults(validation):
    return [fault["fault"] for fault in validation.record["calibration_faults"]]


@pytest.mark.parametrize("kind", ROLES)
def test_validate_on_like_cohort_finds_no_fault(kind):
    assert VERDICT not in str(hd.validate(fit_result(kind), make_cohort(kind, 1, 300)))


@pytest.mark.parametrize("kind", ROLES)
def test_validate_on_shifted_cohort_gives_verdict_in_second_line(kind):
    validation = hd.validate(fit_result(kind), make_cohort(kind, 1, shift=-2))
    assert str(validation).splitlines()[1].startswith("The model can rank the samples, but")
    assert get_faults(validation)[0] == "too_high"


@pytest.mark.parametrize(("slope", "expected"), [(0.4, "too_extreme"), (2.5, "too_moderate")])
def test_validate_with_other_slope_names_direction(slope, expected):
    assert get_faults(hd.validate(fit_result("binary"), make_cohort("binary", 1, slope=slope))) == [expected]


def test_validate_without_skill_does_not_claim_ranking():
    text = str(hd.validate(fit_result("binary"), make_cohort("binary", 1, slope=0)))
    assert f"The probabilities {VERDICT}" in text


def test_validate_with_opposite_errors_in_two_strata_names_both():
    sites = [
        make_cohort("binary", seed, shift=shift).assign(site=name) for seed, shift, name in [(1, -1, "A"), (2, 1, "B")]
    ]
    validation = hd.validate(fit_result("binary"), pd.concat(sites, ignore_index=True), strata="site")
    faults = [(fault["stratum"], fault["fault"]) for fault in validation.record["calibration_faults"]]
    assert faults == [("A", "too_high"), ("B", "too_low")]
    assert validation.record["strata"]["B"]["calibration_intercept"] == pytest.approx(1, abs=0.3)


def test_validate_record_matches_scikit_learn():
    validation = hd.validate(fit_result("binary"), make_cohort("binary", 1, slope=0.6), threshold=0.3)
    y, probabilities = validation.predictions[["observed_y", "probability"]].to_numpy().T
    expected_slope = LogisticRegression(alpha=0, tol=1e-10).fit(logit(probabilities)[:, None], y).coef_.item()
    assert validation.record["calibration_slope"] == pytest.approx(expected_slope, rel=1e-5)
    assert validation.record["sensitivity"] == pytest.approx(metrics.recall_score(y, probabilities > 0.3))
    assert validation.record["specificity"] == pytest.approx(metrics.recall_score(1 - y, probabilities <= 0.3))


def test_validate_with_integer_weights_equals_repeated_rows_in_groups():
    table = make_cohort("survival", 1, 200)
    counts = np.arange(200) % 3
    weighted = hd.validate(fit_result("survival"), table.assign(w=counts), weights="w", time=0.5, threshold=0.4)
    repeated = table.assign(patient=table.index).loc[table.index.repeat(counts)].reset_index(drop=True)
    expected = hd.validate(fit_result("survival"), repeated, groups="patient", time=0.5, threshold=0.4).record
    for key in "calibration_slope", "time_dependent_auc", "time_dependent_brier", "sensitivity", "net_benefit":
        assert weighted.record[key] == pytest.approx(expected[key])
        assert weighted.record["intervals"][key] == pytest.approx(expected["intervals"][key], abs=0.03)


def test_validate_command_with_rarer_cases_prints_verdict_and_prevalence_removes_it(capsys):
    fit_case_control().write("model", report=False)
    make_case_control(1, 950, 50).to_csv("new.csv", index=False)
    cli.main(["validate", "model", "new.csv", "--out", "plain"])
    assert "they are too high" in capsys.readouterr().out
    assert Path("plain/figures/decision_curve.svg").is_file()
    cli.main(["validate", "model", "new.csv", "--out", "shifted", "--prevalence", "0.05", "--no-report"])
    assert VERDICT not in capsys.readouterr().out
    cli.main(["predict", "model", "new.csv", "--out", "predictions.csv", "--prevalence", "0.05"])
    assert pd.read_csv("predictions.csv")["probability_1"].mean() == pytest.approx(0.05, abs=0.015)
    plain, shifted = (json.loads(Path(name, "validation.json").read_text("utf-8")) for name in ("plain", "shifted"))
    assert (plain["threshold"], shifted["threshold"]) == (0.5, 0.05)
    assert plain["sensitivity"] == shifted["sensitivity"]


def test_predict_proba_with_prevalence_multiplies_odds():
    model = fit_case_control().model
    table = make_case_control(1, 10, 10)
    plain, shifted = (model.predict_proba(table, prevalence=prevalence)[:, 1] for prevalence in (None, 0.2))
    np.testing.assert_allclose(logit(shifted) - logit(plain), np.log(0.25))


def test_prevalence_with_harmonize_gives_that_mean_probability():
    table = make_case_control(1, 950, 50, site_level=3)
    predictions = fit_case_control().model.predict_table(table, harmonize=True, prevalence=0.05, notes=[])
    assert predictions["probability_1"].mean() == pytest.approx(0.05)


def test_prevalence_in_known_strata_replaces_share_of_each():
    sites = [make_case_control(0, 400, 100).assign(site="A"), make_case_control(1, 100, 400, 1.0).assign(site="B")]
    data = hd.read(pd.concat(sites, ignore_index=True), outcome="y", strata="site")
    model = hd.analyse(data, Ridge(), cv=0, jobs=1).model
    for site, level in ("A", 0.0), ("B", 1.0):
        table = make_case_control(2, 1800, 200, level).assign(site=site)
        predictions = model.predict_table(table, prevalence=0.1, notes=[])
        assert predictions["probability_1"].mean() == pytest.approx(0.1, abs=0.025)


def test_prevalence_without_training_share_raises_and_threshold_falls_back():
    result = fit_result("binary")
    hd.save(result.estimator, "model.npz")
    table = make_cohort("binary", 1)
    with pytest.raises(hd.InputError, match="needs the share of cases in training"):
        hd.load("model.npz").predict_proba(table, prevalence=0.1)
    assert "does not record the share of cases" in str(hd.validate("model.npz", table, outcome="y"))


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("binary", {"prevalence": 5}, "between 0 and 1"),
        ("binary", {"threshold": 0}, "between 0 and 1"),
        ("binary", {"time": 3}, "needs a survival model"),
        ("continuous", {"prevalence": 0.1}, "two classes"),
        ("multiclass", {"threshold": 0.1}, "two classes"),
        ("survival", {"time": 1e6}, "within the follow-up"),
    ],
)
def test_validate_with_inapplicable_option_raises(kind, options, message):
    with pytest.raises(hd.InputError, match=message):
        hd.validate(fit_result(kind), make_cohort(kind, 1), **options)


def test_validate_on_matched_pairs_gives_no_absolute_measure():
    table = make_case_control(1, 60, 60).assign(pair=np.tile(np.arange(60), 2))
    validation = hd.validate(fit_case_control(), table, strata="pair")
    assert not {"calibration_slope", "sensitivity"} & validation.record.keys()
    for options in {"threshold": 0.3}, {"recalibrate": True}:
        with pytest.raises(hd.InputError, match="matched sets"):
            hd.validate(fit_case_control(), table, strata="pair", **options)


def test_analyse_threshold_scores_out_of_fold_predictions_and_passes_to_validate():
    data = hd.read(make_cohort("binary", 0, 150), outcome="y")
    result = hd.analyse(data, rankings=False, jobs=1, threshold=0.2)
    is_positive = result.csv_tables["out_of_fold.csv"]["probability"] > 0.2
    expected = metrics.recall_score(data.y, is_positive)
    assert result.record["result"]["prediction"]["sensitivity"] == pytest.approx(expected)
    assert "With a threshold of 0.2" in str(result)
    assert hd.validate(result, make_cohort("binary", 1)).record["threshold"] == 0.2


def test_validate_default_threshold_ignores_new_outcomes():
    records = [hd.validate(fit_result("binary"), make_cohort("binary", 1, shift=shift)).record for shift in (0, -2)]
    assert records[0]["threshold"] == records[1]["threshold"]


def test_validate_spectra_leads_with_error_and_bias():
    def make_spectra(seed, offset):
        rng = np.random.default_rng(seed)
        wavelengths = np.arange(1000, 1600, 20)
        protein = rng.normal(10, 1, 50)
        values = np.outer(protein, np.exp(-(((wavelengths - 1300) / 60) ** 2))) + rng.normal(0, 0.05, (50, 30))
        return pd.DataFrame(values, columns=wavelengths.astype(str)).assign(y=protein - offset)

    data = hd.read(make_spectra(0, 0), outcome="y", prepare="spectra", steps="none")
    validation = hd.validate(hd.analyse(data, Ridge(), cv=0, jobs=1), make_spectra(1, 0.5))
    assert "samples, the root mean squared error was" in str(validation).splitlines()[0]
    assert validation.record["bias"] == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("has_strata", [False, True])
@pytest.mark.parametrize("kind", ROLES)
def test_recalibrated_copy_is_calibrated_on_third_cohort(kind, has_strata):
    def make_shifted_cohort(seed, n_samples):
        sites = np.arange(n_samples) % 2
        table = make_cohort(kind, seed, n_samples, shift=-1 - 1.5 * sites * has_strata, slope=0.5)
        return table.assign(site=np.array(["A", "B"])[sites])

    strata = "site" if has_strata else None
    validation = hd.validate(fit_result(kind), make_shifted_cohort(1, 1500), strata=strata, recalibrate=True)
    validation.write("second", report=False)
    assert get_faults(validation)
    assert not validation.record["recalibrated"]["calibration_faults"]
    assert "cross-validation of that refit" in str(validation)
    third = hd.validate("second/recalibrated_model.npz", make_shifted_cohort(2, 400), **ROLES[kind])
    assert not get_faults(third)
    assert ("strata" in third.record) == has_strata


def test_recalibrated_copy_matches_logistic_refit_and_scores_worse_out_of_fold():
    table = make_cohort("binary", 1, 200, shift=-1, slope=0.5)
    validation = hd.validate(fit_result("binary"), table, recalibrate=True)
    log_odds = fit_result("binary").model.decision_function(table)[:, None]
    expected = expit(LogisticRegression(alpha=0).fit(log_odds, table["y"]).decision_function(log_odds))
    np.testing.assert_allclose(validation.recalibrated_model.predict_proba(table)[:, 1], expected, atol=2e-3)
    assert validation.record["recalibrated"]["brier"] > metrics.brier_score_loss(table["y"], expected)


@pytest.mark.parametrize("seed", [0, 1], ids=["training", "refit"])
def test_recalibrated_copy_recognises_samples_of_both_fits(seed):
    hd.validate(fit_result("binary"), make_cohort("binary", 1), recalibrate=True).write("second", report=False)
    with pytest.raises(hd.InputError, match="600 of the 600 samples"):
        hd.validate("second/recalibrated_model.npz", make_cohort("binary", seed), outcome="y")


def test_recalibrated_copy_of_empty_model_predicts_new_class_shares():
    result = hd.analyse(hd.read(make_cohort("multiclass", 3, 60, slope=0), outcome="y"), rankings=False, jobs=1, cv=0)
    table = make_cohort("multiclass", 4, 200, shift=1, slope=0)
    validation = hd.validate(result, table, recalibrate=True)
    expected = table["y"].value_counts(normalize=True).sort_index()
    np.testing.assert_allclose(validation.recalibrated_model.predict_proba(table)[0], expected, rtol=1e-6)
    assert "multiplied" not in str(validation)


def test_recalibrate_with_four_cases_raises():
    with pytest.raises(hd.InputError, match="at least 5 samples in the smallest class; the new cohort has 4"):
        hd.validate(fit_case_control(), make_case_control(1, 50, 4), recalibrate=True)


@pytest.mark.parametrize("model", [None, "full"])
def test_validate_result_equals_its_directory(model):
    table = make_case_control(1, 60, 40)
    expected = hd.validate(fit_case_control().write("model", report=False), table, model=model)
    assert hd.validate(fit_case_control(), table, model=model).record == expected.record


def test_validate_estimator_as_results_raises():
    with pytest.raises(hd.InputError, match="must be the Result"):
        hd.validate(fit_result("binary").estimator, make_cohort("binary", 1))


@pytest.mark.parametrize("rows", [np.arange(600), np.arange(100, 400)], ids=["all", "subset"])
def test_validate_dataset_with_missing_values_equals_its_raw_table(rows):
    table = make_cohort("binary", 1)
    table["g0"] = (table["g0"] + 0.5).mask(table.index % 7 == 0)
    validation = hd.validate(fit_result("binary"), hd.read(table, outcome="y").take(rows))
    expected = hd.validate(fit_result("binary"), table.iloc[rows])
    np.testing.assert_allclose(validation.predictions["probability"], expected.predictions["probability"])


def test_validate_edited_dataset_raises():
    data = hd.read(make_cohort("binary", 1), outcome="y")
    with pytest.raises(hd.InputError, match="was edited"):
        hd.validate(fit_result("binary"), replace(data, X=2 * data.X))


@pytest.mark.parametrize("kind", ROLES)
def test_validate_model_file_alone_takes_roles_from_training(kind):
    result = fit_result(kind)
    directory = result.write("training", report=False)
    table = make_cohort(kind, 1)
    actual = hd.validate(directory / "model.npz", table)
    assert actual.score == hd.validate(directory, table).score
    assert actual.content.title == f"Validation: {', '.join(result.model.outcomes)}"


def test_validate_model_file_alone_keeps_groups_weights_and_covariates():
    def make_families(seed):
        return make_cohort("binary", seed, 200).assign(family=np.arange(200) // 4, weight=np.tile([1.0, 3.0], 100))

    data = hd.read(make_families(0), outcome="y", groups="family", weights="weight", covariates="g1")
    directory = hd.analyse(data, Ridge(), cv=0, jobs=1).write("training", report=False)
    expected = hd.validate(directory, make_families(1))
    actual = hd.validate(directory / "model.npz", make_families(1))
    assert actual.lower == expected.lower
    assert actual.result.covariates == ["g1"]
    pd.testing.assert_series_equal(actual.effects.effect, expected.effects.effect)


def test_validate_prevalence_unlike_cohort_names_option_as_cause():
    text = str(hd.validate(fit_result("binary"), make_cohort("binary", 1), prevalence=0.05))
    assert "prevalence=0.05 is not the share of cases among these samples" in text
    assert "recalibrate" not in text


def test_validate_prevalence_like_cohort_with_shifted_values_advises_recalibration():
    table = make_cohort("binary", 1)
    text = str(hd.validate(fit_result("binary"), table.assign(g0=table.g0 + 0.7), prevalence=0.5))
    assert "is not the share of cases" not in text
    assert "recalibrate=True saves a copy" in text


@pytest.mark.parametrize("has_competing_events", [False, True])
def test_validate_competing_model_warns_only_if_cohort_has_no_such_events(has_competing_events):
    table = make_cohort("competing", 1)
    if not has_competing_events:
        table["status"] = table["status"].replace(2, 0)
    kinds = [note.kind for note in hd.validate(fit_result("competing"), table).notes]
    assert ("competing_absent" in kinds) != has_competing_events


def test_validate_matched_model_without_sets_says_that_scores_differ_in_scope():
    def make_pairs(seed):
        table = make_cohort("binary", seed, 200).groupby("y").head(50)
        return table.assign(pair=table.groupby("y").cumcount())

    result = hd.analyse(hd.read(make_pairs(0), outcome="y", strata="pair"), Ridge(), cv=3, jobs=1)
    text = str(hd.validate(result, make_pairs(1).drop(columns="pair")))
    assert f"had given {result.record['result']['prediction']['score']:.2f} within pairs." in text
    assert "form no matched sets" in text
    assert "form no matched sets" not in str(hd.validate(result, make_pairs(1)))


def test_recalibrate_competing_model_on_cohort_without_such_events_raises():
    table = make_cohort("competing", 1)
    with pytest.raises(hd.InputError, match="needs the competing events of this model"):
        hd.validate(fit_result("competing"), table.assign(status=table["status"].replace(2, 0)), recalibrate=True)
