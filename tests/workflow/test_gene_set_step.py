"""`gene_sets` in an analysis: the table, the report, run.json and the commands."""

import json

import numpy as np
import pandas as pd
import pytest

import hdselect as hd
from hdselect import cli
from hdselect.errors import InputError
from hdselect.workflow.listener import ProgressListener

GENES = [f"gene{index}" for index in range(100)]
SETS = {
    "up": GENES[:10],
    "up, nearly": GENES[1:12],
    "<b>down</b>": GENES[20:30],
    "null": GENES[40:60],
    "absent": ["other1", "other2"],
}


@pytest.fixture
def table(rng):
    y = rng.normal(size=90)
    X = rng.normal(size=(90, 100))
    X[:, :10] += 0.6 * y[:, None]
    X[:, 3] += y
    X[:, 20:30] -= 0.6 * y[:, None]
    return pd.DataFrame(X, columns=GENES).assign(y=y)


def analyse_sets(table, sets=SETS, **options):
    return hd.analyse(hd.read(table, outcome="y"), hd.Marginal(), gene_sets=sets, **options)


def test_analyse_with_gene_sets_tabulates_directions_members_and_duplicates(table):
    sets = analyse_sets(table).gene_sets
    assert sets.reset_index().columns[:5].tolist() == ["gene_set", "size", "direction", "p_value", "q_value"]
    assert sets["p_value"].is_monotonic_increasing
    assert sets.loc[sets["q_value"] < 0.05, "direction"].to_dict() == {
        "up": "higher",
        "up, nearly": "higher",
        "<b>down</b>": "lower",
    }
    assert sets.loc["up", "main_members"].startswith("gene3; ")
    assert sets.loc[sets["similar_to"] != "", "similar_to"].to_dict() == {"up, nearly": "up"}
    assert sets.loc["up", "mean_correlation"] == pytest.approx(table[GENES[:10]].corrwith(table["y"]).mean(), abs=0.01)


def test_analyse_with_gene_sets_writes_page_and_record(table, tmp_path):
    analyse_sets(table, out=tmp_path)
    record = json.loads((tmp_path / "run.json").read_text())["result"]["gene_sets"]
    assert {row["gene_set"] for row in record.pop("leading")} == {"up", "<b>down</b>"}
    counts = {"n_members": 44, "n_matched_members": 42, "n_matched_variables": 42}
    assert record == {"n_sets": 5, "n_tested": 4, "n_significant": 3, **counts}
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;down&lt;/b&gt; (lower with higher y)" in page
    assert "<b>down" not in page


def test_analyse_without_significant_set_names_none(table):
    text = repr(analyse_sets(table, {"null": GENES[40:60]}))
    assert "Of 1 gene set tested, none stands out from the other variables at a false discovery rate of 5%. " in text


def test_analyse_with_set_spared_by_global_shift_calls_it_less_associated(table):
    table[GENES[:40] + GENES[60:]] += 2 * table[["y"]].to_numpy()
    assert "null (less associated than the others)" in repr(analyse_sets(table))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [(["control", "tumour"], "up (higher in tumour)"), (["z", "z", "m", "a", "a", "a"], "up (higher in a)")],
)
def test_analyse_with_classes_names_class_of_direction(table, labels, expected):
    table["y"] = np.array(labels)[pd.qcut(table["y"], len(labels), labels=False)]
    assert expected in repr(analyse_sets(table, {"up": GENES[:10]}))


def test_analyse_with_several_outcomes_names_outcome_of_set(table, rng):
    dataset = hd.read(table.assign(noise=rng.normal(size=len(table))), outcome=["noise", "y"])
    assert "up (higher with higher y)" in repr(hd.analyse(dataset, hd.SPLSCV(), gene_sets=SETS))


def test_analyse_with_unmatched_sets_stops_before_first_fit(table, tmp_path):
    class FailingListener(ProgressListener):
        def track_stage(self, label):
            pytest.fail(f"{label} started")

    with pytest.raises(InputError, match="match 0 of the 2 members"):
        analyse_sets(table, {"a": ["TP53", "MYC"]}, observer=FailingListener(), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_analyse_with_other_sets_keeps_earlier_result(table, tmp_path):
    analyse_sets(table, out=tmp_path, report=False)
    analyse_sets(table, out=tmp_path, report=False)
    with pytest.raises(InputError, match="a different result"):
        analyse_sets(table, SETS | {"up": GENES[:9]}, out=tmp_path, report=False)


def test_analyse_with_set_file_named_like_output_keeps_it(table, tmp_path):
    path = tmp_path / "gene_sets.csv"
    path.write_text("set,gene\na,gene1\na,gene2\n")
    with pytest.raises(InputError, match="would replace"):
        analyse_sets(table, path, out=tmp_path, force=True, report=False)
    assert path.read_text() == "set,gene\na,gene1\na,gene2\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        ["analyse", "--cv", "0", "--no-rankings"],
        ["hilasso", "--L", "5", "--no-inclusion"],
        ["spikeslab"],
        ["spls"],
        ["compare", "--methods", "lasso,marginal", "--subsamples", "2", "--plantings", "2", "--shuffles", "2"],
    ],
    ids=lambda command: command[0],
)
def test_command_with_gene_sets_prints_finding_and_writes_table(table, tmp_path, monkeypatch, capsys, command):
    monkeypatch.chdir(tmp_path)
    table.to_csv("data.csv", index=False)
    (tmp_path / "sets.gmt").write_text("".join("\t".join([name, "", *genes]) + "\n" for name, genes in SETS.items()))
    cli.main([*command, "data.csv", "--outcome", "y", "--gene-sets", "sets.gmt", "--out", "out", "--no-report"])
    output = " ".join(capsys.readouterr().out.split())
    assert "Of 4 gene sets tested, 3 stand out" in output
    assert "match 42 of the 44 members in sets.gmt" in output
    assert len(pd.read_csv("out/gene_sets.csv")) == 4
