"""`analyse` and `compare` honour the estimator's parameters and the data set's preparation."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, ShuffleSplit

import hdselect as hd
from benchmarks import raw_data
from hdselect.baselines import Lasso
from hdselect.preprocessing import Counts
from hdselect.workflow.context import RunContext

COMPARISON_SIZES = {"n_subsamples": 2, "n_plantings": 2, "n_shuffles": 1}
THREE_BLOCKS = [1] * 4 + [2] * 4 + [3] * 4


def record_calls(monkeypatch, estimator_type, method_name):
    """Return a list that receives (estimator, X, y) for each call of the method."""
    calls = []
    method = getattr(estimator_type, method_name)

    def record_call(self, X, y, *arguments, **keywords):
        calls.append((self, np.asarray(X), np.asarray(y)))
        return method(self, X, y, *arguments, **keywords)

    monkeypatch.setattr(estimator_type, method_name, record_call)
    return calls


def analyse_panel(cohort, panel, **options):
    return hd.analyse(hd.read(cohort[:12], outcome="y"), panel, rankings=False, jobs=1, **options)


def get_fold_labels(result):
    return result.csv_tables["out_of_fold.csv"]["fold"].tolist()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cv", "expected"),
    [
        ("loo", list(range(1, 13))),
        (list("ab") * 6, [1, 2] * 6),
        (KFold(3), THREE_BLOCKS),
        (list(KFold(3).split(range(12))), THREE_BLOCKS),
    ],
)
def test_analyse_with_custom_panel_cv_uses_those_folds(cohort, cv, expected):
    assert get_fold_labels(analyse_panel(cohort, hd.Panel(1, cv=cv))) == expected


@pytest.mark.parametrize(("options", "expected"), [({}, 3), ({"cv": 2}, 2)])
def test_analyse_with_integer_panel_cv_uses_it_unless_overridden(cohort, options, expected):
    assert max(get_fold_labels(analyse_panel(cohort, hd.Panel(1, cv=3), **options))) == expected


def test_analyse_with_panel_cv_none_skips_cross_validation(cohort):
    assert "out_of_fold.csv" not in analyse_panel(cohort, hd.Panel(1, cv=None)).csv_tables


def test_analyse_with_restricted_training_rows_fits_on_those_rows(cohort, monkeypatch):
    row_counts = []
    fit_estimator = RunContext.fit_estimator

    def record_row_count(context, estimator, dataset, *arguments):
        if isinstance(estimator, hd.SpikeSlab):
            row_counts.append(dataset.n_samples)
        return fit_estimator(context, estimator, dataset, *arguments)

    monkeypatch.setattr(RunContext, "fit_estimator", record_row_count)
    analyse_panel(cohort, hd.Panel(1, cv=[(train[1:], test) for train, test in KFold(3).split(range(12))]))
    assert row_counts == [12, 7, 7, 7]


@pytest.mark.parametrize("cv", [1, 2.5, "all", [0, 1], ShuffleSplit(2, random_state=0)])
def test_analyse_with_invalid_panel_cv_raises(cohort, cv):
    with pytest.raises(hd.InputError, match="cv"):
        analyse_panel(cohort, hd.Panel(1, cv=cv))


def test_analyse_with_panel_cv_and_hold_out_raises(cohort):
    with pytest.raises(hd.InputError, match="makes its own folds"):
        analyse_panel(cohort.assign(site=list("abcd") * 10), hd.Panel(1, cv="loo"), hold_out="site")


def test_analyse_with_panel_progress_reports_each_fold(cohort):
    calls = []
    analyse_panel(cohort, hd.Panel(1, cv=2, progress=lambda *counts: calls.append(counts)))
    assert calls == [(1, 2), (2, 2)]


def test_compare_with_missing_values_imputes_training_median(cohort, monkeypatch):
    cohort.iloc[::3, 0] = np.nan
    calls = record_calls(monkeypatch, Lasso, "score")
    hd.analyse(hd.read(cohort, outcome="y"), "compare", methods=["lasso"], **COMPARISON_SIZES)
    assert len(calls) == 2
    for _, X_test, y_test in calls:
        is_held_out = cohort["y"].isin(y_test)
        values = cohort.iloc[:, 0]
        np.testing.assert_allclose(X_test[:, 0], values[is_held_out].fillna(values[~is_held_out].median()))


def test_compare_with_raw_counts_prepares_each_subsample(monkeypatch):
    counts = raw_data.make_counts(0, n_features=120)[0]
    rng = np.random.default_rng(0)
    samples = pd.DataFrame({"y": rng.normal(size=40), "age": rng.normal(size=40)}, counts.index)
    calls = record_calls(monkeypatch, Lasso, "score")
    dataset = hd.read(counts, samples, outcome="y", covariates="age", prepare="counts")
    hd.analyse(dataset, "compare", methods=["lasso"], **COMPARISON_SIZES)
    assert len(calls) == 2
    for model, X_test, y_test in calls:
        is_held_out = samples["y"].isin(y_test)
        np.testing.assert_allclose(X_test[:, :-1], Counts().fit(counts[~is_held_out]).transform(counts[is_held_out]))
        assert model.covariate_indices_.tolist() == [X_test.shape[1] - 1]


def test_compare_with_categorical_predictor_passes_categories(cohort, monkeypatch):
    calls = record_calls(monkeypatch, hd.Marginal, "fit")
    dataset = hd.read(cohort.assign(stage=list("abcd") * 10), outcome="y")
    hd.analyse(dataset, "compare", methods=["marginal"], **COMPARISON_SIZES)
    compared = calls[:-1]  # The last fit supplies the associations of variables.csv.
    assert {str(model.categories) for model, _, _ in compared} == {"[[6, 7, 8, 9]]"}
