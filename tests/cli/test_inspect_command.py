"""`hdselect inspect` describes the input as an analysis reads it, and lists all independent problems."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hdselect as hd
from benchmarks import raw_data
from hdselect.cli import main

COMMAND = "inspect genes.csv --samples clinic.csv"


@pytest.fixture
def clinic():
    """Write 30 genes of 60 samples in columns, and a sample table that lacks the last two."""
    rng = np.random.default_rng(0)
    index = pd.Index([f"S{row}" for row in range(60)], name="sample")
    genes = pd.DataFrame(rng.normal(size=(60, 30)), index).add_prefix("G")
    genes.assign(G5=1.0).T.to_csv("genes.csv")
    columns = {
        "score": np.linspace(1, 9.85, 60).round(2),
        "status": np.tile(["ill", "well", "well"], 20),
        "subtype": np.tile(["basal", "luminal", "normal", "normal"], 15),
        "died": np.tile([0, 1], 30),
        "bmi": rng.normal(25, 3, 60).round(1),
        "site": np.repeat(["Oslo", "Lima", "Pune"], 20),
    }
    table = pd.DataFrame(columns, index)[:-2]
    table.to_csv("clinic.csv")
    return table


@pytest.mark.usefixtures("clinic")
@pytest.mark.parametrize(
    "expected",
    [
        "58 samples and 29 variables to analyse",
        "genes.csv: 31 columns, 29 with the role feature",
        "Dropped 2 samples not found in clinic.csv",
        "score: continuous outcome, from 1 to 9.55",
        "58 independent samples",
        "bmi in clinic.csv: covariates (named in --covariates)",
        "G5 in genes.csv: ignored (with one value throughout)",
        "G1 and G2 in genes.csv: ignored (excluded on request)",
        "genes.csv has its samples in columns",
    ],
)
def test_inspect_valid_input_prints_fact_once(hdselect, expected):
    options = "--outcome score --covariates bmi" + (" --exclude G1,G2" if "excluded" in expected else "")
    assert hdselect(f"{COMMAND} {options}").count(expected) == 1


@pytest.mark.usefixtures("clinic")
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--outcome status --positive ill", "ill (20 samples) against well (38)"),
        ("--outcome subtype", "normal (28), basal (15) and luminal (15)"),
        ("--outcome score --event died", "29 events and 29 censored"),
        ("--outcome status --strata site", "in 3 sites"),
        ("--outcome status --covariates site", "in 3 sites"),
    ],
)
def test_inspect_role_options_prints_outcome_and_design(hdselect, options, expected):
    assert expected in hdselect(f"{COMMAND} {options}")


@pytest.mark.usefixtures("clinic")
def test_inspect_without_outcome_prints_join_and_roles(hdselect):
    output = hdselect(COMMAND)
    assert "Matched 58 samples" in output
    assert "G5 in genes.csv: ignored" in output
    assert "None is named" in output


@pytest.mark.usefixtures("clinic")
def test_inspect_failed_join_without_outcome_suggests_outcome(capsys):
    Path("other.csv").write_text("sample,x\n" + "".join(f"T{row},{row / 7}\n" for row in range(9)))
    assert main(["inspect", "genes.csv", "other.csv"]) == 1
    assert "Give --outcome" in capsys.readouterr().out


@pytest.mark.usefixtures("clinic")
def test_inspect_valid_input_writes_no_file(hdselect):
    hdselect(f"{COMMAND} --outcome score")
    assert sorted(path.name for path in Path().iterdir()) == ["clinic.csv", "genes.csv"]


def test_inspect_independent_problems_reports_all_and_fails(hdselect, clinic):
    counts, _ = raw_data.make_counts(0, n_samples=58)
    counts.set_axis(clinic.index).to_csv("genes.csv")
    clinic.loc[["S1", "S2"], "bmi"] = -999
    clinic.assign(precision=-1).to_csv("clinic.csv")
    output = hdselect(f"{COMMAND} --outcome score --covariates bmi,ste --weights precision", 1)
    assert "The input has 4 problems" in output
    assert "no column 'ste'" in output
    assert "-999" in output
    assert "Weights must not be negative" in output
    assert "--prepare counts" in output


def test_inspect_invalid_value_still_prints_join_and_roles(clinic, capsys):
    clinic.assign(precision=-1).to_csv("clinic.csv")
    assert main(f"{COMMAND} --outcome score --weights precision".split()) == 1
    output = capsys.readouterr().out
    assert "Matched 58 samples" in output
    assert "precision in clinic.csv: weights" in output


def test_inspect_prepared_counts_prints_variable_count_of_read(hdselect):
    counts, y = raw_data.make_counts(0, log_mean=0)
    counts.assign(y=y).to_csv("counts.csv")
    expected = hd.read("counts.csv", outcome="y", prepare="counts").n_variables
    assert expected < counts.shape[1]
    assert f" {expected} variables to analyse" in hdselect("inspect counts.csv --outcome y --prepare counts")


@pytest.mark.usefixtures("clinic")
@pytest.mark.parametrize(
    ("arguments", "expected"), [("absent.csv", "There is no file"), ("clinic.csv --outcome scor", "Nearest: 'score'")]
)
def test_inspect_unreadable_input_fails_with_cause(hdselect, arguments, expected):
    assert expected in hdselect(f"inspect {arguments}", 1)


@pytest.mark.usefixtures("clinic")
def test_inspect_valid_input_imports_no_slow_library():
    script = (
        f"import sys; from hdselect.cli import main; main({[*COMMAND.split(), '--outcome', 'score']})\n"
        "print(sorted(sys.modules.keys() & {'numba', 'matplotlib', 'scipy.stats', 'sklearn.model_selection'}))"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert output.splitlines()[-2:] == ["Found no problem in the input.", "[]"]


def test_read_without_outcome_raises(clinic):
    with pytest.raises(hd.InputError, match="outcome must name a column"):
        hd.read(clinic, outcome=[])


def test_inspect_class_of_one_sample_is_listed_with_other_problems(hdselect):
    table = pd.DataFrame(np.random.default_rng(0).normal(5, 1, size=(40, 3)), columns=["a", "b", "c"])
    table.loc[[3, 8], "a"] = -999
    table.assign(dx=["tumuor", *["tumour"] * 19, *["normal"] * 20]).to_csv("typo.csv", index=False)
    output = hdselect("inspect typo.csv --outcome dx", 1)
    assert "'tumuor' of dx has only 1 sample" in output
    assert "a is -999" in output
