"""A workflow passes its results to the listener, and computes them without the report."""

import dataclasses

import pytest

import hdselect as hd
from hdselect.workflow import result as result_module
from hdselect.workflow.context import CommonOptions
from hdselect.workflow.estimators import run_estimator_workflow
from hdselect.workflow.listener import ProgressListener


class RecordingListener(ProgressListener):
    def __init__(self):
        self.events = []

    def track_stage(self, label):
        self.events.append(label)
        return super().track_stage(label)

    def report_selection(self, result):
        self.events.append("selection")
        self.selection = result

    def report_cross_validation(self, result):
        self.events.append("cross-validation")


def test_listener_with_cv_receives_selection_before_first_fold(cohort):
    listener = RecordingListener()
    result = hd.analyse(hd.read(cohort, outcome="y"), "lasso", cv=2, observer=listener)
    assert listener.events[-3:] == ["selection", "Cross-validating", "cross-validation"]
    assert listener.selection.selected_variables == result.selected
    assert "folds_selected" in result.table
    assert "folds_selected" not in listener.selection.variables  # The earlier result is not edited.


@pytest.mark.parametrize(("cv", "expected"), [(2, ["ridge"]), (0, [])])
def test_workflow_without_report_fits_ridge_only_after_cross_validation(cohort, monkeypatch, cv, expected):
    monkeypatch.delattr(result_module, "build_analysis_report")
    result = run_estimator_workflow(hd.read(cohort, outcome="y"), hd.baselines.Lasso(), CommonOptions(cv=cv))
    assert list(result.reference_models) == expected
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.variables = None


@pytest.mark.parametrize(
    ("method", "options"), [(hd.AllPossibleSPLS(test="none"), {}), ("spls", {"test": "none"})], ids=["class", "keyword"]
)
def test_analyse_spls_without_test_gets_generic_report(cohort, method, options):
    result = hd.analyse(hd.read(cohort, outcome="y"), method, max_components=2, **options)
    assert set(result.selected) == set(result.table.index[result.table["percent_chosen"] > 0])
    assert "controls no error rate" in repr(result)
