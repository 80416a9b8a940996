"""An optional step that fails is skipped with a warning, and the other results are written."""

import json
from pathlib import Path

import numpy as np
import pytest

import hdselect as hd
from hdselect.baselines.reference_models import CovariatesAlone, Ridge
from hdselect.methods.spls import all_possible
from hdselect.workflow import cross_validation, default

ANALYSE_COMMAND = "analyse --no-rankings --outcome y --cv 2"
HILASSO_COMMAND = "hilasso --no-inclusion --outcome y"
STEPS = {
    "ranking": ("analyse --outcome y --cv 0", hd.HiLasso, "fit", "The ranking by Hi-LASSO"),
    "cross_validation": (ANALYSE_COMMAND, default, "run_folds", "Cross-validation"),
    "ridge_in_folds": (ANALYSE_COMMAND, Ridge, "fit", "Cross-validation of the ridge reference model"),
    "covariate_model": (
        f"{HILASSO_COMMAND} --covariates EGFR",
        CovariatesAlone,
        "fit",
        "covariate-only reference model",
    ),
    "inclusion": ("hilasso --outcome y", hd.SpikeSlab, "fit", "The fit for inclusion probabilities"),
    "associations": (HILASSO_COMMAND, hd.Marginal, "fit", "The test of each variable alone"),
    "survival_curves": ("spikeslab --outcome time --event dead", cross_validation, "run_folds", "Cross-validation"),
}


def make_failing_function(error):
    def raise_error(*_, **__):
        raise error

    return raise_error


def read_warnings():
    return json.loads(Path("out/run.json").read_text())["warnings"]


@pytest.mark.slow
@pytest.mark.parametrize("step", STEPS)
def test_optional_step_that_raises_is_reported_everywhere(cohort, hdselect, monkeypatch, step):
    command, owner, attribute, name = STEPS[step]
    if step == "survival_curves":
        cohort = cohort.assign(time=np.exp(cohort["y"] / 4), dead=np.arange(40) % 8 > 0).drop(columns="y")
    cohort.to_csv("data.csv")
    monkeypatch.setattr(owner, attribute, make_failing_function(RuntimeError("No result")))
    output = hdselect(f"{command} data.csv --out out --jobs 1")
    expected = f"{name} was skipped. RuntimeError: No result."
    assert output.count(expected) == 1
    assert expected in Path("out/report.html").read_text()
    assert any(expected in warning for warning in read_warnings())
    assert "TP53" in hd.load("out").selected


def test_spls_ranking_without_memory_names_only_options_of_analyse(cohort, hdselect, monkeypatch):
    cohort.to_csv("data.csv")
    monkeypatch.setattr(all_possible, "_MAX_UNCHECKED_BYTES", 0)
    monkeypatch.setattr(all_possible, "get_available_memory", lambda: 0)
    output = hdselect("analyse data.csv --outcome y --cv 0 --no-report --out out")
    [warning] = read_warnings()
    assert warning.startswith("The ranking by All-possible SPLS was skipped. Not enough memory: A grid of")
    assert warning.endswith("GB is free. --no-rankings turns the rankings off.")
    assert "components." not in output
    assert "hilasso_rank" in Path("out/variables.csv").read_text()


def test_analyse_without_failure_skips_nothing(cohort):
    result = hd.analyse(hd.read(cohort, outcome="y", covariates="EGFR"), cv=2)
    assert not any("skipped" in warning for warning in result.content.warnings)


def test_keyboard_interrupt_in_optional_step_stops_run(cohort, monkeypatch):
    monkeypatch.setattr(hd.HiLasso, "fit", make_failing_function(KeyboardInterrupt()))
    with pytest.raises(KeyboardInterrupt):
        hd.analyse(hd.read(cohort, outcome="y"))


def test_compare_with_failing_method_keeps_other_methods(cohort, monkeypatch):
    monkeypatch.setattr(hd.HiLasso, "fit", make_failing_function(MemoryError()))
    trial_counts = {"n_subsamples": 2, "n_plantings": 2, "n_shuffles": 1}
    comparison = hd.studies.compare(cohort.drop(columns="y"), cohort["y"], ["hilasso", "lasso"], **trial_counts)
    assert comparison.left_out == {"Hi-LASSO": "Not enough memory."}
