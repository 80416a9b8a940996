"""The schema records every input column, and one error lists every independent problem."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

import hdselect
from hdselect import InputError
from hdselect.errors import collect_problems, defer_error

ROWS = np.arange(40)
SHUFFLED = np.random.default_rng(0).permutation(40)


@pytest.fixture
def dataset(cohort):
    data = cohort.assign(sex=["F", "M"] * 20, seen="2024-03-01", flat=1, rare=np.where(ROWS < 3, ROWS, np.nan))
    samples = cohort[["y"]].assign(site=ROWS % 3, patient=SHUFFLED // 2, remark="none")
    return hdselect.read(data, samples, outcome="y", covariates="site", exclude="KRAS", na=["-999", "MYC=77"])


def test_schema_to_frame_has_row_per_input_column(dataset):
    rows = dataset.schema.to_frame()[["table", "name", "role", "type", "rule"]]
    assert [" ".join(row) for row in rows.to_numpy()] == [
        "samples sample id text id_columns",
        "samples y outcome numeric option",
        "samples site covariates categorical option",
        "samples patient id numeric relatives",
        "samples remark unused text default",
        "data sample id text sample_ids",
        *(f"data {name} feature numeric default" for name in ("TP53", "MYC", "EGFR", "BID", "ID1")),
        "data KRAS ignored numeric excluded",
        "data y ignored numeric role_copy",
        "data sex feature categorical default",
        "data seen date text dates",
        "data flat ignored numeric constant",
        "data rare ignored numeric mostly_missing",
    ]


def test_schema_to_frame_records_levels_and_missing_codes(dataset):
    rows = dataset.schema.to_frame().set_index("name")
    assert rows.loc[["site", "sex"], "levels"].tolist() == [["0", "1", "2"], ["F", "M"]]
    assert rows.loc[["TP53", "MYC"], "missing_codes"].tolist() == [["-999"], ["-999", "77"]]


def test_run_record_schema_stores_default_columns_as_runs(cohort, tmp_path):
    hdselect.analyse(hdselect.read(cohort, outcome="y"), hdselect.Marginal(n_jobs=1), out="out", report=False)
    rows = json.loads((tmp_path / "out" / "run.json").read_text())["schema"]
    assert [(row["name"], row["last_name"], row["count"], row["role"]) for row in rows] == [
        ("sample", "sample", 1, "id"),
        ("TP53", "KRAS", 6, "feature"),
        ("y", "y", 1, "outcome"),
    ]


def test_analyse_estimator_covariate_updates_schema_copy(cohort):
    dataset = hdselect.read(cohort, outcome="y")
    result = hdselect.analyse(dataset, hdselect.Marginal(covariates="BID", n_jobs=1))
    assert [row["name"] for row in result.record["schema"] if row["role"] == "covariates"] == ["BID"]
    assert "covariates" not in dataset.schema.to_frame()["role"].tolist()


def test_read_independent_problems_raises_once_and_advice_suffices(cohort):
    table = cohort.assign(
        y=ROWS % 4,
        age=np.where(ROWS == 3, -999, 30 + SHUFFLED),
        bmi=np.where(ROWS == 5, 0, 18 + SHUFFLED / 3),
        donor=ROWS % 3,
        il6=["ND", *(SHUFFLED[1:] / 7)],
        il8=["ND", *(SHUFFLED[1:] / 3)],
        dose=[f"{number} mg" for number in SHUFFLED],
    )
    with pytest.raises(InputError, match="The input has 6 problems") as raised:
        hdselect.read(table, outcome="y", covariates="age")
    hints = ["na='age=-999'", "below_limit='ND'", "column dose", "kind='ordinal'", "independent=True", "na='bmi=0'"]
    assert [hint in problem for hint, problem in zip(hints, raised.value.problems, strict=True)] == [True] * 6
    advice = {"na": ["age=-999", "bmi=0"], "below_limit": "ND", "exclude": "dose", "kind": "ordinal"}
    assert hdselect.read(table, outcome="y", covariates="age", independent=True, **advice).n_samples == 39


def test_read_invalid_outcome_reports_no_consequent_problem(cohort):
    with pytest.raises(InputError) as raised:
        hdselect.read(cohort.assign(y=np.where(ROWS < 2, 9, ROWS % 2)), outcome="y")
    assert len(raised.value.problems) == 1


@pytest.mark.parametrize("options", [{"covariates": "MIC,EGRF"}, {"exclude": "MIC", "numeric": "EGRF"}])
def test_read_mistyped_names_reports_each(options, cohort):
    with pytest.raises(InputError) as raised:
        hdselect.read(cohort, outcome="y", **options)
    assert sorted(problem.split("'")[1] for problem in raised.value.problems) == ["EGRF", "MIC"]


def test_read_raw_counts_with_other_problem_reports_both():
    rng = np.random.default_rng(0)
    counts = pd.DataFrame(rng.poisson(rng.lognormal(3, 2, 300), (40, 300))).add_prefix("g")
    with pytest.raises(InputError, match=r"(?s)kind='classes'.*prepare='counts'"):
        hdselect.read(counts.assign(y=ROWS % 3), outcome="y")


def test_defer_error_outside_collect_problems_raises():
    with pytest.raises(InputError, match=r"^first$"), defer_error():
        raise InputError("first")


def test_collect_problems_deferred_and_raised_errors_are_merged():
    def raise_three_errors():
        for problem in ("first", "first"):
            with defer_error():
                raise InputError(problem)
        raise InputError("second")

    with pytest.raises(InputError) as raised, collect_problems():
        raise_three_errors()
    assert pickle.loads(pickle.dumps(raised.value)).problems == ["first", "second"]
