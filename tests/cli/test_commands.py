"""The console output, files and errors of the commands."""

import errno
import hashlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hdselect import HiLasso
from hdselect.cli import console

FAST_COMMAND = "hilasso data.csv --outcome y --out out --no-report --no-inclusion"


def read_record(directory="out"):
    return json.loads(Path(directory, "run.json").read_text())


def read_files(directory="out"):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def data_file(cohort):
    cohort.to_csv("data.csv")


@pytest.mark.slow
def test_hilasso_command_matches_estimator(cohort, hdselect):
    printed = hdselect("hilasso data.csv --outcome y --seed 3")
    expected = HiLasso(random_state=3).fit(cohort.drop(columns="y"), cohort["y"]).summary()
    written = pd.read_csv("hilasso-results/variables.csv", index_col="variable")
    pd.testing.assert_frame_equal(written[expected.columns], expected)
    assert written.loc[["TP53", "MYC"], "role"].tolist() == ["needed", "needed"]
    assert "TP53" in printed

    run_record = read_record("hilasso-results")
    assert (run_record["format_version"], run_record["seed"], run_record["n_samples"], run_record["n_variables"]) == (
        1,
        3,
        40,
        6,
    )
    assert run_record["inputs"][0]["sha256"] == hashlib.sha256(Path("data.csv").read_bytes()).hexdigest()
    assert {*map(Path, run_record["files"]), Path("run.json")} == {
        path.relative_to("hilasso-results") for path in read_files("hilasso-results")
    }
    assert "prediction" not in run_record["result"]
    assert "R²" not in Path("hilasso-results/report.html").read_text()


@pytest.mark.slow
def test_demo_finds_true_variables_and_printed_command_reproduces_them(hdselect):
    command = hdselect("demo --no-report").splitlines()[-1].split()
    run_record = read_record("demo-results")
    assert len(set(run_record["result"]["truth"]) & set(run_record["selected"])) >= 3
    hdselect([*command[1:], "--no-report"])
    assert read_record("analyse-results")["selected"] == run_record["selected"]


@pytest.mark.slow
def test_hilasso_data_messages_appear_in_console_record_and_report(cohort, hdselect):
    cohort.assign(flat=1, KRAS=["oops", *cohort["KRAS"].iloc[1:]]).to_csv("data.csv")
    printed = hdselect("hilasso data.csv --outcome y --out out")
    for output in printed, Path("out/run.json").read_text(), Path("out/report.html").read_text():
        for expected_text in "data row 1 (S00), column KRAS", "one value throughout: flat", "Filled 1 missing value":
            assert expected_text in output


@pytest.mark.slow
def test_hilasso_empty_selection_with_top_lists_ranking(cohort, hdselect):
    genes = cohort.drop(columns="y")
    basis = np.column_stack([np.ones(40), genes])
    genes.assign(y=cohort["y"] - basis @ np.linalg.lstsq(basis, cohort["y"])[0]).to_csv("data.csv")
    printed = hdselect("hilasso data.csv --outcome y --out out --top 3")
    assert "Nothing passed" in printed
    assert "no guarantee" in printed
    assert pd.read_csv("out/top.csv")["remark"].str.contains("no guarantee").tolist() == [True] * 3
    assert not pd.read_csv("out/variables.csv")["selected"].any()
    hdselect("predict out data.csv")
    np.testing.assert_allclose(pd.read_csv("out/predictions.csv")["prediction"], 0, atol=1e-9)


@pytest.mark.slow
def test_hilasso_survival_outcome_gives_hazard_ratios_and_out_of_fold_curves(hdselect):
    from hdselect.datasets import make_sparse

    simulation = make_sparse(120, 8, 1, snr=3, random_state=0).survival(random_state=0)
    table = pd.DataFrame(simulation.X * 10).add_prefix("g").assign(days=simulation.y["time"])
    table.assign(status=np.where(simulation.y["event"], "dead", "alive")).to_csv("data.csv")
    printed = hdselect("hilasso data.csv --outcome days --event status --out out --covariates g0 -L 10")
    assert "status = dead as the event: 84 events" in printed
    top_row = pd.read_csv("out/variables.csv").iloc[0]
    assert top_row["variable"] == f"g{simulation.support.argmax()}"
    assert top_row["hazard_ratio_per_sd"] == pytest.approx(np.exp(top_row["effect"] * table[top_row["variable"]].std()))
    prediction = read_record()["result"]["prediction"]
    assert prediction["concordance"] > 0.7 > prediction["covariates_alone"]["concordance"]
    assert "Higher risk" in Path("out/figures/kaplan_meier.svg").read_text()


def test_hilasso_formula_like_names_are_escaped_in_csv(cohort, hdselect):
    names = ["=1+1", "@SUM(A1)", "-x", "HLA-DRB1", "-1.5", "[red]a,b"]
    cohort.set_axis([*names, "y"], axis=1).to_csv("data.csv")
    assert "[red]a,b" in hdselect(f"{FAST_COMMAND} --top 6")
    assert set(pd.read_csv("out/variables.csv")["variable"]) == {"'=1+1", "'@SUM(A1)", "'-x", *names[3:]}


def test_output_directory_different_result_requires_force(cohort, hdselect):
    hdselect(f"{FAST_COMMAND} --top 2")
    expected_files = read_files()
    hdselect(f"{FAST_COMMAND} --jobs 1")
    assert "--force" in hdselect(f"{FAST_COMMAND} --seed 1", 1)
    cohort.iloc[1:].to_csv("data.csv")
    assert "a different result" in hdselect(FAST_COMMAND, 1)
    assert read_files() == expected_files
    Path("out/notes.txt").write_text("mine")
    hdselect(f"{FAST_COMMAND} --force")
    assert {path.name for path in read_files()} == {"run.json", "variables.csv", "model.npz", "notes.txt"}


@pytest.mark.parametrize("name", ["variables.csv", "run.json"])
@pytest.mark.parametrize("has_previous_result", [False, True])
def test_output_directory_foreign_file_is_kept(name, has_previous_result, hdselect):
    if has_previous_result:
        hdselect(FAST_COMMAND)
    Path("out").mkdir(exist_ok=True)
    Path("out", name).write_text("[]")
    assert "--force" in hdselect(FAST_COMMAND, 1)
    assert Path("out", name).read_text() == "[]"


def test_output_directory_input_file_is_never_replaced(hdselect):
    original = Path("data.csv").rename("variables.csv").read_bytes()
    assert "variables.csv" in hdselect("hilasso variables.csv --outcome y --out . --force --no-report", 1)
    assert Path("variables.csv").read_bytes() == original


def test_output_directory_full_disk_keeps_previous_result(hdselect, monkeypatch):
    hdselect(FAST_COMMAND)
    expected_files = read_files()
    has_space = iter([True, True, False])

    def fsync_until_full(_):
        if not next(has_space):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync_until_full)
    assert "No space left" in hdselect(f"{FAST_COMMAND} --seed 1 --force", 1)
    assert read_files() == expected_files


@pytest.mark.parametrize(
    ("command_line", "expected_text"),
    [
        ("hilasso nowhere.csv --outcome y", "no file nowhere.csv"),
        ("hilasso . --outcome y", "is a directory"),
        ("hilasso empty.csv --outcome y", "no rows"),
        ("hilasso header.csv --outcome y", "no rows"),
        ("hilasso one.csv --outcome y", "1 sample"),
        ("hilasso odd.csv --outcome flat", "in every sample"),
        ("hilasso odd.csv --outcome lone", "at least 2 samples"),
        ("hilasso odd.csv --outcome stage", "more than two classes"),
        ("hilasso data.csv --outcome TP35", "'TP53'"),
        ("hilasso data.csv --outcome y --exclude KRSA", "'KRAS'"),
        ("hilasso data.csv --outcome y --exclude *", "no column left"),
        ("hilasso data.csv --outcome y --covariates y", "both"),
        ("hilasso data.csv --outcome y --weights MYC", "negative"),
        ("hilasso data.csv --outcome y --alpha 5", "between 0 and 1"),
        ("hilasso data.csv --outcome y --cv 1", "--cv"),
        ("hilasso data.csv --outcome y --seed=-1", "--seed"),
        ("hilasso data.csv --outcome y --out data.csv/out", "is a file"),
        ("hilasso data.csv --outcome y --encoding klingon", "--encoding"),
        ("predict data.csv data.csv", "not a model"),
        ("predict . data.csv", "model.npz"),
    ],
)
def test_command_invalid_input_prints_short_error(command_line, expected_text, cohort, hdselect):
    Path("empty.csv").touch()
    Path("header.csv").write_text("sample,y\n")
    cohort.iloc[:1].to_csv("one.csv")
    cohort.assign(flat=1, lone=[1] + [0] * 39, stage=list("abcd") * 10).to_csv("odd.csv")
    assert expected_text in hdselect(command_line, 1)
    assert not Path("hilasso-results").exists()


@pytest.mark.parametrize("command_line", ["hilasso data.csv", "hilaso", "hilasso data.csv --outcome y --alpha high"])
def test_command_invalid_usage_prints_no_traceback(command_line, hdselect):
    assert "Traceback" not in hdselect(command_line, 2)


@pytest.mark.slow
def test_help_of_every_command_imports_no_numerical_library():
    script = (
        "import sys; from hdselect.cli import main, _COMMANDS\n"
        "for command in [[], *([name] for name in _COMMANDS)]: assert main([*command, '--help']) == 0\n"
        "assert not {'numpy', 'pandas', 'matplotlib'} & set(sys.modules)"
    )
    process = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True)
    assert "--outcome" in process.stdout


def test_show_progress_without_terminal_logs_remaining_time(monkeypatch, capsys):
    clock = iter([0, 0, 5, 20])
    monkeypatch.setattr(console, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    with console.show_progress("Fitting") as progress:
        for done in 0, 10, 25:
            progress(done, 100)
    assert capsys.readouterr().err == "Fitting: 25%, about 60 s left\n"


def test_announce_compiling_two_compilations_prints_once(capsys):
    import numba

    with console.announce_compilation():
        assert numba.njit(lambda: 1)() + numba.njit(lambda: 2)() == 3
    assert capsys.readouterr().err.count("Compiling") == 1


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_command_sigint_exits_without_traceback_or_result():
    command = [sys.executable, "-m", "hdselect", *FAST_COMMAND.split(), "-L", "10000000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline().startswith("Read 40 samples")
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 130
    assert not Path("out/run.json").exists()


@pytest.mark.slow
def test_command_without_report_does_not_import_matplotlib():
    script = "import sys; from hdselect.cli import main; assert main() == 0; assert 'matplotlib' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, *FAST_COMMAND.split()], check=True)


def test_hilasso_after_failed_write_resumes_from_checkpoint(hdselect, monkeypatch, caplog):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr("hdselect.workflow.output_directory.write_files", raise_disk_full)
        hdselect(f"{FAST_COMMAND} --checkpoint-every 0", 1)
    assert [path.name.partition("-")[0] for path in read_files()] == ["checkpoint"]
    hdselect(FAST_COMMAND)
    assert "checkpoint" in caplog.text
    assert {path.name for path in read_files()} == {"run.json", "variables.csv", "model.npz"}
