import numpy as np
import pandas as pd
import pytest

import hdselect
from hdselect.report.associations import build_association_part
from hdselect.report.figures import describe_effect_quantity
from hdselect.report.signal import describe_signal
from hdselect.resampling import global_test
from hdselect.resampling.global_test import SignalTestResult
from hdselect.results.analysis import SignalResult
from hdselect.results.associations import Associations


def make_cohort(n_samples=200):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(n_samples, 25))).add_prefix("g")
    table["g0"] *= 10
    table["mutation"] = (rng.random(n_samples) < 0.2).astype(int)
    return table, 0.1 * table["g0"] + 2 * table["mutation"] + rng.logistic(size=n_samples)


def run_analysis(table, method="hilasso", **options):
    method_options = {"inclusion": False} if method == "hilasso" else {}
    return hdselect.analyse(hdselect.read(table, outcome="y", **options), method, cv=0, jobs=1, **method_options)


@pytest.mark.slow
def test_odds_ratio_is_per_sd_or_per_indicator_and_names_class():
    table, latent = make_cohort()
    result = run_analysis(table.assign(y=np.where(latent > 0.5, "yes", "no")))
    rows = result.table
    counts = pd.crosstab(table["mutation"], latent > 0.5).to_numpy()
    assert rows.odds_ratio["mutation"] == pytest.approx(counts[0, 0] * counts[1, 1] / counts[0, 1] / counts[1, 0])
    assert rows.odds_ratio["g0"] == pytest.approx(np.exp(rows.effect["g0"] * table["g0"].std()))
    assert rows.odds_ratio["g0"] == rows.odds_ratio_per_sd["g0"]
    assert list(rows.ratio_per[["mutation", "g0"]]) == ["1 against 0", "SD"]
    assert rows.associated[["mutation", "g0"]].all()
    assert {"q_value", "p_value", "coefficient", "association_q_value", "association_p_value"} <= set(rows)
    assert "Higher odds of y = yes" in result.render_files()["figures/volcano.svg"].decode()


def test_effect_with_opposite_coefficient_keeps_marginal_sign():
    table, _ = make_cohort()
    table["g2"] = table["g1"] + 0.5 * table["g2"]
    row = run_analysis(table.assign(y=2 * table["g1"] - table["g2"] + 0.3 * table["g3"]), "lasso").table.loc["g2"]
    assert row.coefficient < 0 < row.effect_lower
    assert row.associated


def test_odds_ratio_with_outlier_is_robust_and_names_sample():
    table, latent = make_cohort()
    table = table.assign(y=latent > 0.5)
    expected = run_analysis(table, "marginal").table.odds_ratio["g0"]
    table.loc[5, "g0"] = 12345.6
    dataset = hdselect.read(table, outcome="y")
    associations = Associations.from_model(hdselect.Marginal(logistic=True).fit(dataset.X, dataset.y), dataset)
    assert associations.table.odds_ratio["g0"] == pytest.approx(expected, rel=0.1)
    assert associations.table.effect_limited["g0"]
    [section] = build_association_part(associations, dataset, "Title").sections
    assert any("g0 in" in block for block in section.blocks if isinstance(block, str))


@pytest.mark.parametrize("method", ["hilasso", "spls", "spls-cv", "spikeslab", "lasso", "marginal"])
def test_report_associations_without_global_signal_are_tentative(method, monkeypatch):
    monkeypatch.setattr(global_test, "_run_uncached_test", lambda *_: SignalTestResult(0.4, 199))
    table, latent = make_cohort()
    summary_text = " ".join(run_analysis(table.assign(y=latent), method).content.sentences)
    assert summary_text.count("tentative") == 1
    assert "are associated" in summary_text
    assert "No signal" not in summary_text


def test_report_survival_outcome_names_event():
    table, latent = make_cohort()
    table = table.assign(y=np.exp(-latent), vital=np.where(np.arange(200) % 4, "dead", "alive"))
    result = run_analysis(table, "marginal", event="vital")
    assert describe_effect_quantity(result.analysis) == "hazard of vital = dead"
    assert result.table.hazard_ratio_lower["g0"] > 1


@pytest.mark.slow
def test_report_multiclass_and_noise_outcomes_are_rendered():
    table, latent = make_cohort()
    result = run_analysis(table.assign(y=pd.qcut(latent, 3, labels=["low", "mid", "top"]).astype(str)), "marginal")
    assert result.table.effect_class["g0"] in ("low", "top")
    assert b"Each variable alone" in result.render_files()["report.html"]
    result = run_analysis(table.assign(y=np.random.default_rng(1).normal(size=200)), "marginal")
    assert result.selected == []
    assert "figures/volcano.svg" in result.render_files()


@pytest.mark.parametrize(
    ("test", "selected_count", "expected_text"),
    [
        (SignalTestResult(0.005, 199), 3, "There is signal: y is related to one or more of the 26 variables"),
        (SignalTestResult(0.02, 999), 0, "(signal test, p = 0.02), but this method can name no single variable"),
        (SignalTestResult(0.4, 199), 0, "No signal was found"),
        (SignalTestResult(0.08, 999), 2, "tentative"),
        (SignalTestResult(0.1, 999, 0.1), 0, "too few for the signal test"),
    ],
)
def test_signal_sentence_denies_signal_only_after_failed_test_with_power(test, selected_count, expected_text):
    table, latent = make_cohort(20)
    dataset = hdselect.read(table.assign(y=latent), outcome="y")
    assert expected_text in describe_signal(SignalResult(test, 0.05, selected_count > 0), dataset)
