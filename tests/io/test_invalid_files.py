"""Every command that reads a data set handles invalid files, and an unwritable disk, in the same way."""

import errno
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

COMMANDS = {
    "hilasso": "--no-inclusion",
    "spikeslab": "",
    "spls": "",
    "compare": "--methods lasso,lasso-1se --subsamples 2 --plantings 2 --shuffles 2",
}
parametrize_commands = pytest.mark.parametrize("command", COMMANDS)


def build_command_line(command, extra_arguments=""):
    return f"{command} data.csv --outcome y --out out {COMMANDS[command]} {extra_arguments}"


INVALID_TABLES = {
    "no rows": (lambda table: table.iloc[:0], "no rows"),
    "one row": (lambda table: table.iloc[:1], "1 sample"),
    "no predictor": (lambda table: table[["y"]], "no column left"),
    "constant predictors": (lambda table: table[["y"]].assign(a=1, b=2), "no column left"),
    "infinite predictor": (lambda table: table.assign(MYC=[np.inf, *table["MYC"][1:]]), "MYC"),
    "infinite outcome": (lambda table: table.assign(y=[np.inf, *table["y"][1:]]), "inf"),
    "constant outcome": (lambda table: table.assign(y=1), "in every sample"),
    "class of one": (lambda table: table.assign(y=[1] + [0] * 39), "at least 2 samples"),
}


@pytest.mark.slow
@parametrize_commands
@pytest.mark.parametrize("case", INVALID_TABLES)
def test_cli_invalid_table_exits_with_cause(command, case, cohort, hdselect):
    corrupt, expected_message = INVALID_TABLES[case]
    corrupt(cohort).to_csv("data.csv")
    assert expected_message in hdselect(build_command_line(command), 1)
    assert not Path("out").exists()


@pytest.mark.slow
@parametrize_commands
def test_cli_full_disk_leaves_no_partial_output(command, cohort, hdselect, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    cohort.to_csv("data.csv")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    assert "No space left" in hdselect(build_command_line(command, "--no-report"), 1)
    assert not Path("out").exists()


@pytest.mark.slow
@parametrize_commands
def test_cli_top_on_noise_flags_unselected_features(command, hdselect):
    noise = np.random.default_rng(0).normal(size=(40, 31))
    pd.DataFrame(noise, columns=[*(f"g{number}" for number in range(30)), "y"]).to_csv("data.csv", index=False)
    hdselect(build_command_line(command, "--top 20 --no-report"))
    top = pd.read_csv("out/top.csv")
    assert len(top) == 20
    assert not top["selected"].all()
    assert top.loc[~top["selected"], "remark"].str.contains("no guarantee").all()


@pytest.mark.slow
@pytest.mark.parametrize("command", ["hilasso", "spikeslab", "spls"])
def test_cli_rare_class_with_one_hot_features_gives_valid_probabilities(command, hdselect):
    levels = np.random.default_rng(0).integers(200, size=60)
    table = pd.DataFrame(np.eye(200, dtype=int)[levels]).add_prefix("level")
    table.assign(y=np.arange(60) < 4).to_csv("data.csv", index=False)
    hdselect(build_command_line(command, "--cv 2 --no-report"))
    probabilities = pd.read_csv("out/out_of_fold.csv").filter(like="probability").to_numpy()
    assert probabilities.size
    assert (probabilities >= 0).all()
    assert (probabilities <= 1).all()


@pytest.mark.parametrize("case", ["no rows", "infinite predictor", "no predictor"])
def test_predict_invalid_table_exits_with_cause(case, cohort, hdselect):
    cohort.to_csv("data.csv")
    hdselect(build_command_line("spls", "--no-report"))
    corrupt, expected_message = INVALID_TABLES[case]
    corrupt(cohort).to_csv("new.csv")
    assert ("no column 'TP53'" if case == "no predictor" else expected_message) in hdselect("predict out new.csv", 1)
    assert not Path("out/predictions.csv").exists()


@parametrize_commands
def test_cli_read_only_directory_exits_with_cause(command, cohort, hdselect, monkeypatch):
    def raise_read_only(**_):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    cohort.to_csv("data.csv")
    monkeypatch.setattr(tempfile, "TemporaryFile", raise_read_only)
    assert "(Read-only file system). Name another directory" in hdselect(build_command_line(command), 1)
