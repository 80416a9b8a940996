"""`Validation.write` never replaces the result of an analysis."""

import os
import shutil
from pathlib import Path

import pytest

import hdselect as hd


def read_files(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


def copy_before_rename(monkeypatch, path):
    """Copy the directory of `path` to killed/ just before the rename to `path`, as a kill would leave it."""
    replace = os.replace

    def copy_and_replace(source, target):
        if Path(target) == path:
            shutil.copytree(path.parent, "killed")
        replace(source, target)

    monkeypatch.setattr(os, "replace", copy_and_replace)


@pytest.fixture
def result(cohort):
    return hd.analyse(hd.read(cohort[:25], outcome="y"), hd.Marginal(n_jobs=1), out="out", report=False)


def test_validation_write_to_interrupted_analysis_raises_and_restores_it(cohort, result, monkeypatch):
    validation = hd.validate("out", cohort[25:])
    expected = read_files("out")
    copy_before_rename(monkeypatch, Path("out/model.npz"))
    result.write("out", report=False)
    assert not Path("killed/model.npz").exists()
    with pytest.raises(hd.InputError, match="holds a saved model"):
        validation.write("killed", force=True, report=False)
    assert read_files("killed") == expected


def test_validation_write_to_analysis_without_force_does_not_suggest_force(cohort, result):
    with pytest.raises(hd.InputError, match="holds a saved model"):
        hd.validate("out", cohort[25:]).write("out", report=False)


def test_validation_write_to_interrupted_validation_succeeds(cohort, result, monkeypatch):
    validation = hd.validate("out", cohort[25:])
    expected = read_files(validation.write("scores", report=False))
    copy_before_rename(monkeypatch, Path("scores/effects.csv"))
    validation.write("scores", report=False)
    assert read_files(validation.write("killed", report=False)) == expected
