import errno
import logging
import os
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from scale_cases import (
    OUTCOME_FAMILIES,
    get_fitted_bytes,
    launch_command,
    make_case,
    prepare_hilasso_command,
    wait_until,
)
from scipy import sparse

from hdselect import HiLasso
from hdselect.cli import main
from hdselect.core.fingerprint import compute_fingerprint
from hdselect.resampling import checkpoint


class FitInterrupted(Exception):
    pass


@pytest.fixture(autouse=True)
def save_after_every_batch(monkeypatch):
    monkeypatch.setattr(checkpoint, "_MIN_INTERVAL_TO_SAVE_RATIO", 0)


def run_interrupted_fit(directory, proportion, settings, X, y):
    """Interrupt a fit at `proportion` of its work; return the checkpoint's path and its number of elastic nets."""

    def interrupt_fit(n_completed, total):
        if n_completed >= proportion * total:
            raise FitInterrupted(n_completed)

    model = HiLasso(**settings, checkpoint=directory, checkpoint_every=0, progress=interrupt_fit)
    with pytest.raises(FitInterrupted) as interruption:
        model.fit(X, y)
    return model.checkpoint_file_, interruption.value.args[0]


def fit_with_checkpoint(directory, settings, X, y, **arguments):
    """Fit with checkpoints in `directory`; return the model and the completed counts that it reported."""
    reports = []
    model = HiLasso(**settings, checkpoint=directory, progress=lambda n_completed, _: reports.append(n_completed))
    return model.fit(X, y, **arguments), reports


@pytest.mark.slow
@pytest.mark.parametrize("family", OUTCOME_FAMILIES)
@pytest.mark.parametrize("proportion", [0.3, 20 / 21, 0.97])  # In procedure 1, at its end, and in procedure 2.
def test_checkpoint_interrupted_fit_resumes_to_identical_result(tmp_path, family, proportion):
    settings, X, y = make_case(family)
    _, n_completed = run_interrupted_fit(tmp_path, proportion, settings, X, y)
    resumed, reports = fit_with_checkpoint(tmp_path, settings | {"n_jobs": 1}, X, y)
    assert n_completed in reports[:2]
    assert get_fitted_bytes(resumed) == get_fitted_bytes(HiLasso(**settings).fit(X, y))


def test_checkpoint_complete_needs_no_replicates_or_cluster(tmp_path):
    settings, X, y = make_case()
    run_interrupted_fit(tmp_path, 0.3, settings, X, y)
    finished, _ = fit_with_checkpoint(tmp_path, settings, X, y)
    reloaded, reports = fit_with_checkpoint(tmp_path, settings | {"backend": "spark", "spark": object()}, X, y)
    assert len(reports) == 2
    assert get_fitted_bytes(reloaded) == get_fitted_bytes(finished)


def test_checkpoint_short_fit_writes_nothing(tmp_path):
    fit_with_checkpoint(tmp_path / "new", *make_case())
    assert not (tmp_path / "new").exists()


def perturb_last_element(array):
    """Return a copy of `array` whose last element is larger by one unit in the last place."""
    array = array.copy()
    array.flat[-1] = np.nextafter(array.flat[-1], np.inf)
    return array


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        {"X": perturb_last_element},
        {"y": perturb_last_element},
        {"sample_weight": np.arange(1, 61)},
        {"groups": np.arange(60) // 2},
        *({name: value} for name, value in {"random_state": 4, "L": 9, "q1": 50, "q2": 50, "alpha": 0.051}.items()),
        *({name: value} for name, value in {"n_permutations": 20, "l1_ratios": (1.0,), "covariates": [0]}.items()),
        {"test": "binomial"},
    ],
    ids=lambda change: next(iter(change)),
)
def test_checkpoint_other_data_or_parameters_is_not_used_or_replaced(tmp_path, caplog, change):
    settings, X, y = make_case()
    path, _ = run_interrupted_fit(tmp_path, 0.5, settings, X, y)
    saved_bytes = path.read_bytes()
    arguments = {name: value for name, value in change.items() if name in ("sample_weight", "groups")}
    settings |= {name: value for name, value in change.items() if name in HiLasso().get_params()}
    X = change.get("X", np.asarray)(X)
    y = change.get("y", np.asarray)(y)
    with caplog.at_level(logging.INFO, "hdselect"):
        other, _ = fit_with_checkpoint(tmp_path, settings | {"checkpoint_every": 0}, X, y, **arguments)
    assert "is not used" in caplog.text
    assert "Continuing" not in caplog.text
    assert other.checkpoint_file_ != path
    assert path.read_bytes() == saved_bytes


def test_checkpoint_with_strata_is_resumed_only_for_same_strata(tmp_path):
    settings, X, y = make_case()
    settings |= {"L": 2, "checkpoint_every": 0}
    strata = np.arange(60) % 3
    first, _ = fit_with_checkpoint(tmp_path, settings, X, y, strata=strata)
    resumed, reports = fit_with_checkpoint(tmp_path, settings, X, y, strata=strata)
    other_paths = {
        fit_with_checkpoint(tmp_path, settings, X, y, strata=other_strata)[0].checkpoint_file_
        for other_strata in (None, np.sort(strata))
    }
    assert len(reports) == 2
    assert get_fitted_bytes(resumed) == get_fitted_bytes(first)
    assert first.checkpoint_file_ not in other_paths


def test_checkpoint_other_algorithm_version_is_not_used(tmp_path, monkeypatch):
    path, _ = run_interrupted_fit(tmp_path, 0.5, *make_case())
    monkeypatch.setattr(checkpoint, "ALGORITHM_VERSION", "9.9.9+00000000")
    assert fit_with_checkpoint(tmp_path, *make_case())[0].checkpoint_file_ != path


def test_checkpoint_reference_file_resumes_to_same_result(tmp_path):
    """If this fails because the replicates changed, change `ALGORITHM_VERSION` and write a new reference file."""
    shutil.copytree(Path(__file__).parents[1] / "reference/checkpoint", tmp_path, dirs_exist_ok=True)
    # Integer arithmetic gives the same fingerprint on every platform.
    X = (np.arange(1, 40 * 12 + 1) ** 3 % 1009).reshape(40, 12).astype(np.float64)
    y = X[:, 0] - X[:, 1] + np.arange(40) ** 2 % 211
    settings = {"q1": 6, "q2": 6, "L": 8, "n_permutations": 1, "random_state": 0}
    resumed, reports = fit_with_checkpoint(tmp_path, settings, X, y)
    expected = HiLasso(**settings).fit(X, y)
    assert reports[:2] == [32, 40]  # The file has all of stage 1, and half of stage 2.
    for name in "importances_", "null_importances_", "bootstrap_coef_", "selection_frequency_":
        np.testing.assert_allclose(getattr(resumed, name), getattr(expected, name), atol=1e-3)


def flip_one_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def make_entry_replacer(**changes):
    """Return a function that replaces the entries `changes` of a checkpoint file."""
    return lambda path: np.savez(path, **{**np.load(path), **changes})


@pytest.mark.parametrize(
    "damage",
    [
        flip_one_bit,
        lambda path: path.write_bytes(path.read_bytes()[:-100]),
        lambda path: path.write_bytes(b""),
        make_entry_replacer(format=checkpoint.FORMAT_VERSION + 1),
        make_entry_replacer(fingerprint="0" * 64),
        make_entry_replacer(sums0=np.array([{}], dtype=object)),
    ],
    ids=["flipped bit", "truncated", "empty", "later format", "renamed", "pickle"],
)
def test_checkpoint_damaged_file_is_renamed_and_fit_restarts(tmp_path, damage):
    settings, X, y = make_case()
    path, _ = run_interrupted_fit(tmp_path, 0.5, settings, X, y)
    damage(path)
    content = path.read_bytes()
    with pytest.warns(UserWarning, match="renamed to"):
        model, _ = fit_with_checkpoint(tmp_path, settings, X, y)
    assert path.with_suffix(".damaged").read_bytes() == content
    assert get_fitted_bytes(model) == get_fitted_bytes(HiLasso(**settings).fit(X, y))


def test_checkpoint_full_disk_keeps_fit_and_last_file(tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    settings, X, y = make_case()
    path, _ = run_interrupted_fit(tmp_path, 0.3, settings, X, y)
    saved_bytes = path.read_bytes()
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.warns(UserWarning, match="No space left") as caught_warnings:
        model, _ = fit_with_checkpoint(tmp_path, settings | {"checkpoint_every": 0}, X, y)
    assert len(caught_warnings) == 1
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == saved_bytes
    assert get_fitted_bytes(model) == get_fitted_bytes(HiLasso(**settings).fit(X, y))


@pytest.mark.parametrize(
    ("change", "message"),
    [({"random_state": None}, "seed"), ({"checkpoint": __file__}, "directory"), ({"checkpoint_every": -1}, "seconds")],
)
def test_checkpoint_invalid_parameter_raises(tmp_path, change, message):
    settings, X, y = make_case()
    with pytest.raises(ValueError, match=message):
        HiLasso(**settings | {"checkpoint": tmp_path} | change).fit(X, y)


@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, lambda X: X[::2, ::3], sparse.csc_array])
def test_fingerprint_any_thread_count_detects_change_in_every_block(convert):
    X = np.random.default_rng(0).random((41, 40_000))
    original = compute_fingerprint(convert(X))
    assert compute_fingerprint(convert(X.copy()), n_jobs=2) == original
    for index in (0, 0), (20, 19_998), (40, 39_999):
        other = X.copy()
        other[index] += 1
        assert compute_fingerprint(convert(other)) != original


@pytest.mark.slow
def test_command_killed_repeatedly_resumes_to_identical_result(tmp_path):
    command = prepare_hilasso_command(tmp_path, 100, 4000)
    output_directory = tmp_path / "out"
    assert main([*command, "--out", str(tmp_path / "uninterrupted")]) == 0
    command += ["--out", output_directory, "--checkpoint-every", "0.1", "--jobs", "1"]

    def list_checkpoints():
        return {(path, path.stat().st_mtime_ns) for path in output_directory.glob("checkpoint-*.npz")}

    def wait_until_saved(process):
        before = list_checkpoints()
        wait_until(process, lambda: list_checkpoints() != before)

    def wait_until_saving(process):
        wait_until_saved(process)
        while not any(output_directory.glob(".partial-*")):  # No pause: a save takes milliseconds.
            assert process.poll() is None

    output = ""
    for wait_for_kill_point in wait_until_saved, wait_until_saving, wait_until_saved:
        with launch_command(command) as process:
            wait_for_kill_point(process)
            process.kill()
            output += process.communicate()[0]
        assert process.returncode == -signal.SIGKILL
    with launch_command(command) as process:
        output += process.communicate()[0]
    assert process.returncode == 0, output
    percentages = [int(percent) for percent in re.findall(r"Continuing from .* with (\d+)% done", output)]
    assert len(percentages) == 3
    assert percentages == sorted(percentages)
    assert percentages[0] < percentages[-1]
    assert (output_directory / "variables.csv").read_bytes() == (
        tmp_path / "uninterrupted" / "variables.csv"
    ).read_bytes()
    assert not list(output_directory.glob("checkpoint*"))
