"""With competing events, predictions, folds and validation give the cumulative incidence."""

import numpy as np
import pandas as pd
import pytest
from competing_cases import build_reference_cohort, simulate_cohort

import hdselect as hd
from hdselect.baselines import Lasso
from hdselect.baselines.reference_models import CovariatesAlone
from hdselect.core.incidence import estimate_aalen_johansen
from hdselect.data.competing_hazard import fit_competing_hazard
from hdselect.workflow.saved_model import SavedModel

OUTCOME = {"outcome": "months", "event": "status", "event_value": 1}


def predict_incidence(model, table, time=24):
    return model.predict_table(table, times=[time], notes=[])[f"incidence_at_{time}"].to_numpy()


def get_observed_incidence(outcome, time):
    times, incidence = estimate_aalen_johansen(outcome)
    return incidence[times <= time][-1]


def analyse_quickly(dataset, **options):
    return hd.analyse(dataset, Lasso(), **{"cv": 0, "jobs": 1} | options)


@pytest.fixture(scope="module")
def cohort():
    return simulate_cohort(400, seed=0)


@pytest.fixture(scope="module")
def result(cohort):
    return hd.analyse(hd.read(cohort[0], **OUTCOME), rankings=False, jobs=1)


def test_analyse_competing_events_keeps_cause_specific_hazard_ratios(cohort, result):
    censored = hd.read(cohort[0], censored_value="0,2", **OUTCOME)
    expected = hd.analyse(censored, rankings=False, jobs=1)
    pd.testing.assert_frame_equal(result.table, expected.table)
    assert "survival_at_24" in expected.model.predict_table(cohort[0], times=[24], notes=[])


def test_predict_table_competing_events_converges_to_true_incidence():
    analyse_quickly(hd.read(simulate_cohort(3000, seed=0)[0], **OUTCOME), out="out", report=False)
    table, expected = simulate_cohort(2000, seed=1)
    predictions = hd.load("out").predict_table(table, times=[24], notes=[])
    assert "survival_at_24" not in predictions
    assert np.abs(predictions["incidence_at_24"] - expected).mean() < 0.04


def test_predict_table_training_samples_average_to_aalen_johansen(cohort, result):
    expected = get_observed_incidence(result.dataset.target, 24)
    assert predict_incidence(result.model, cohort[0]).mean() == pytest.approx(expected, abs=0.02)


def test_predict_table_without_competing_columns_warns_and_keeps_mean(cohort, result):
    notes = []
    predictions = result.model.predict_table(cohort[0][result.model.columns], times=[24], notes=notes)
    expected = get_observed_incidence(result.dataset.target, 24)
    assert [note.items for note in notes if note.kind == "competing_columns"] == [["g1"]]
    assert predictions["incidence_at_24"].mean() == pytest.approx(expected, abs=0.02)


def test_predict_table_array_matches_frame(cohort, result):
    X = cohort[0].filter(like="g")
    np.testing.assert_allclose(predict_incidence(result.model, X.to_numpy()), predict_incidence(result.model, X))


def test_cross_validation_competing_events_predicts_incidence(result):
    scores = result.analysis.cross_validation.scores
    expected = get_observed_incidence(scores.target, scores.survival.time)
    assert 1 - scores.survival.probabilities.mean() == pytest.approx(expected, abs=0.02)
    assert scores.clinical.calibrations[""].observed == pytest.approx(expected)


def test_report_competing_events_draws_aalen_johansen(result):
    files = result.render_files()
    page = files["report.html"].decode()
    assert "Cumulative incidence (Aalen-Johansen)" in page
    assert "Kaplan-Meier curves" not in page
    assert list(result.record["result"]["competing_coefficients"]) == ["g1"]


def test_validate_competing_events_is_calibrated(result):
    table, _ = simulate_cohort(2000, seed=2)
    validation = hd.validate(result, table, time=24)
    measures = validation.result.scores.clinical
    assert measures.calibrations[""].observed == pytest.approx(get_observed_incidence(measures.scores.target, 24))
    assert measures.risks.mean() == pytest.approx(measures.calibrations[""].observed, abs=0.04)
    assert "Aalen-Johansen" in (validation.write("validation") / "report.html").read_text()


def test_validate_cohort_without_censoring_uses_codes_of_training(result):
    table, _ = simulate_cohort(200, seed=3)
    table = table[table["status"] > 0]
    predictions = hd.validate(result, table).predictions
    assert predictions["observed_competing"].tolist() == (table["status"] == 2).tolist()


def test_validate_model_without_competing_hazard_warns(cohort):
    training = cohort[0].assign(status=cohort[0]["status"] % 2)
    validation = hd.validate(analyse_quickly(hd.read(training, **OUTCOME)), simulate_cohort(200, seed=3)[0])
    assert "competing_unmodelled" in [note.kind for note in validation.notes]


def test_validate_training_samples_raises(cohort, result):
    with pytest.raises(hd.InputError, match="400 of the 400 samples"):
        hd.validate(result, cohort[0])


def test_analyse_strata_give_each_site_its_incidence():
    sites = np.repeat(["low", "high", "none"], 250)
    table, _ = simulate_cohort(750, seed=4, competing_rates=np.repeat([0.01, 0.15, 1e-9], 250))
    table = table.assign(site=sites)
    result = analyse_quickly(hd.read(table, strata="site", **OUTCOME), cv=3, out="out", report=False)
    incidence = pd.Series(predict_incidence(hd.load("out"), table)).groupby(sites).mean()
    for site, score in result.analysis.cross_validation.stratum_scores.items():
        expected = get_observed_incidence(result.dataset.target.take(np.flatnonzero(sites == site)), 24)
        assert incidence[site] == pytest.approx(expected, abs=0.03)
        assert score.calibration["predicted"] == pytest.approx(score.calibration["observed"], abs=0.03)


def build_covariate_model(table, **options):
    """Return the model of both hazards on x and age."""
    table = table.assign(noise=np.cos(table["age"] * 50))
    dataset = hd.read(table, outcome="time", event="status", event_value=1, covariates=["x", "age"], **options)
    estimator = CovariatesAlone(covariates=["x", "age"]).fit(dataset.X, dataset.y, **dataset.fit_arguments)
    return SavedModel.from_estimator(estimator, dataset, fit_competing_hazard(dataset, ["x", "age"]))


def test_saved_model_strata_and_weights_match_multistate_coxph():
    """The reference is that of tests/core/test_incidence.py. The weak priors account for the tolerance."""
    table = build_reference_cohort()
    model = build_covariate_model(table, strata="site", weights="weight")
    expected = [0.3372690761, 0.26007345069, 0.26034198072]
    np.testing.assert_allclose(predict_incidence(model, table, 10)[:3], expected, atol=0.003)


def test_saved_model_replicates_match_single_rows():
    table = build_reference_cohort().drop(columns=["site", "weight"])
    replicated = pd.concat([table.assign(patient=table.index)] * 3, ignore_index=True)
    actual = predict_incidence(build_covariate_model(replicated, groups="patient"), table, 10)
    np.testing.assert_allclose(actual, predict_incidence(build_covariate_model(table), table, 10), atol=1e-6)


@pytest.mark.parametrize("competing_count", [0, 1, 4])
def test_analyse_subset_with_few_competing_events_gives_incidence(cohort, competing_count):
    dataset = hd.read(cohort[0], covariates=["g2"], **OUTCOME)
    is_competing = dataset.y["competing"]
    subset = dataset.take((~is_competing | (is_competing.cumsum() <= competing_count)).to_numpy())
    result = analyse_quickly(subset, cv=3)
    expected = get_observed_incidence(subset.target, 24)
    assert not result.analysis.skipped_steps
    assert f"{competing_count} competing" in result.notes[0].text
    assert predict_incidence(result.model, subset.X).mean() == pytest.approx(expected, abs=0.03)


def test_analyse_mgus2_mean_incidence_matches_aalen_johansen(shared):
    path = shared / "data" / "designs" / "mgus2_competing.csv"
    result = hd.analyse(hd.read(path, outcome="etime", event="status", event_value=1), rankings=False, jobs=1)
    predictions = result.model.predict_table(path, times=[120, 240, 360], notes=[])
    np.testing.assert_allclose(predictions.filter(like="incidence").mean(), [0.064, 0.100, 0.134], atol=0.02)
    assert "age" in result.record["result"]["competing_coefficients"]
