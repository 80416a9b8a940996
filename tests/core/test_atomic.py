"""Recovery from a kill at every step of a transaction."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import hdselect as hd
from hdselect.baselines import Lasso
from hdselect.core.atomic import check_committed, recover_directory, write_files
from hdselect.workflow.output_directory import OutputDirectory

OLD_FILES = {"run.json": b"old", "same.csv": b"same", "figures/a.svg": b"old a", "stale.csv": b"stale"}
NEW_FILES = {"run.json": b"new", "same.csv": b"same", "figures/a.svg": b"new a", "added.csv": b"added"}


def read_files(directory):
    paths = filter(Path.is_file, directory.rglob("*"))
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def record_kill_states(directory, function, *arguments):
    """Call `function(directory, ...)`, and return copies of `directory` as a kill before each system call leaves it."""
    states = []

    def copy_before(system_call):
        def call(*args, **kwargs):
            states.append(shutil.copytree(directory, Path(tempfile.mkdtemp(dir="."), "out")))
            return system_call(*args, **kwargs)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name in ("replace", "unlink", "fsync"):
            patch.setattr(os, name, copy_before(getattr(os, name)))
        function(directory, *arguments)
    return states


def record_replacement(old_files):
    write_files(Path("out"), old_files)
    return record_kill_states(Path("out"), write_files, NEW_FILES, ["stale.csv"])


def find_state_with(name, states):
    return next(state for state in states if (state / name).exists())


@pytest.mark.slow
@pytest.mark.parametrize("old_files", [OLD_FILES, {}], ids=["replacement", "first_write"])
def test_recover_directory_kill_at_any_step_leaves_old_or_new_files(old_files):
    outcomes = []
    for state in record_replacement(old_files):
        interrupted_recoveries = record_kill_states(state, recover_directory)
        outcomes.append(read_files(state))
        for interrupted in interrupted_recoveries:
            recover_directory(interrupted)
            assert read_files(interrupted) == outcomes[-1]
    rollback_count = outcomes.index(NEW_FILES)
    assert rollback_count > len(NEW_FILES)
    assert outcomes == [old_files] * rollback_count + [NEW_FILES] * (len(outcomes) - rollback_count)
    assert read_files(Path("out")) == NEW_FILES


def test_check_committed_mixed_directory_raises():
    states = record_replacement(OLD_FILES)
    mixed_states = [
        state
        for state in states
        if {name: content for name, content in read_files(state).items() if not Path(name).name.startswith(".")}
        not in (OLD_FILES, NEW_FILES)
    ]
    assert len(mixed_states) > len(NEW_FILES)
    for state in mixed_states:
        for path in (state, state / "run.json"):
            with pytest.raises(hd.InputError, match="is incomplete"):
                check_committed(path)
        check_committed(state / "unrelated.npz")
    check_committed(states[0])
    check_committed(states[-1])


@pytest.mark.parametrize("name", ["added.csv", "run.json"])
def test_recover_directory_file_edited_after_kill_is_kept(name):
    state = find_state_with("added.csv", record_replacement(OLD_FILES))
    (state / name).write_bytes(b"edited")
    recover_directory(state)
    assert read_files(state) == OLD_FILES | {name: b"edited"}


def test_recover_directory_truncated_journal_is_deleted():
    state = record_replacement(OLD_FILES)[0]
    (state / ".hdselect-cleanup").write_bytes(b'{"tok')
    recover_directory(state)
    assert read_files(state) == OLD_FILES


def test_recover_directory_journal_with_outside_path_raises():
    state = find_state_with("added.csv", record_replacement(OLD_FILES))
    journal_path = state / ".hdselect-rollback"
    journal_path.write_text(journal_path.read_text().replace("added.csv", "../added.csv"))
    outside_path = shutil.copy(state / "added.csv", state.parent)
    with pytest.raises(hd.InputError, match="is damaged"):
        recover_directory(state)
    assert Path(outside_path).exists()


def test_output_directory_kill_at_any_step_accepts_one_of_two_runs_without_force():
    def write_result(directory, seed, force=False):
        with OutputDirectory(directory, {"seed": seed}, force=force) as output:
            output.write_result({"model.npz": bytes([seed]), "report.html": bytes([seed])}, {"seed": seed})

    write_result(Path("out"), 0)
    for state in record_kill_states(Path("out"), write_result, 1, True):
        with pytest.raises(hd.InputError, match="a different result"):
            write_result(state, 2)
        seed = json.loads((state / "run.json").read_text())["seed"]
        assert (state / "model.npz").read_bytes() == (state / "report.html").read_bytes() == bytes([seed])
        write_result(state, seed)
        assert read_files(state).keys() == {"run.json", "model.npz", "report.html"}


KILL_BEFORE_MODEL_RENAME = """
import os, signal, sys
import hdselect as hd
from hdselect.baselines import Lasso

def kill(event, arguments):
    if event == "os.rename" and os.path.basename(arguments[1]) == "model.npz":
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill)
hd.analyse(hd.read("data.csv", outcome="y"), Lasso(rule="1se"), out="out", report=False, force=True)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_analyse_sigkill_during_commit_stops_readers_until_next_run(cohort, hdselect):
    cohort.to_csv("data.csv")
    data = hd.read("data.csv", outcome="y")
    hd.analyse(data, Lasso(), out="out", report=False)
    expected = hd.load("out").predict(data.X)
    assert subprocess.run([sys.executable, "-c", KILL_BEFORE_MODEL_RENAME]).returncode == -signal.SIGKILL
    for command in ("predict out data.csv", "predict out/model.npz data.csv", "validate out data.csv"):
        assert "out is incomplete" in hdselect(command, 1)
    hd.analyse(data, Lasso(), out="out", report=False)
    assert hd.load("out").predict(data.X).tolist() == expected.tolist()
    assert not list(Path("out").glob(".*"))
