"""The default analysis on large data: its memory check, its backend, and the signal test within folds."""

import gc
import tracemalloc
import weakref

import numpy as np
import pandas as pd
import pytest

import hdselect as hd
from hdselect.cli import main
from hdselect.data.dataset import Dataset
from hdselect.errors import InputError
from hdselect.methods.marginal.associations import has_decisive_association
from hdselect.resampling import memory


def make_table(n_samples, n_features, effect=1.0):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(n_samples, n_features))).add_prefix("x")
    return table.assign(y=effect * table["x0"] + rng.normal(size=n_samples))


def make_dataset(*shape, **options):
    return hd.read(make_table(*shape, **options), outcome="y")


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(8000, 150), (100, 8000)], ids=["tall", "wide"])
def test_analysis_memory_estimate_is_within_twice_measured_peak(shape):
    hd.analyse(make_dataset(60, 20), rankings=False, cv=2)  # Loads the kernels.
    dataset = make_dataset(*shape)
    tracemalloc.start()
    try:
        hd.analyse(dataset, rankings=False, jobs=1)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes / 2 < memory.estimate_analysis_memory(dataset.fit_data, has_folds=True) < 2 * peak_bytes


def test_analyse_without_garbage_collection_holds_one_fold_at_once(monkeypatch):
    references = []
    live_counts = []
    split = Dataset.split

    def record_split(dataset, *rows):
        live_counts.append(sum(reference() is not None for reference in references))
        training, X_test = split(dataset, *rows)
        references.extend(map(weakref.ref, (training, training.X, training.fit_data, training.fit_data.X.base)))
        return training, X_test

    monkeypatch.setattr(Dataset, "split", record_split)
    gc.disable()
    try:
        hd.analyse(make_dataset(60, 20), rankings=False, cv=3)
    finally:
        gc.enable()
    assert live_counts == [0, 0, 0]


def test_analyse_exceeding_memory_raises_before_writing(monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "get_available_memory", lambda: 10**7)
    with pytest.raises(MemoryError, match=r"6,000 samples and 400 variables needs about \d+ MB .* 10 MB is available"):
        hd.analyse(make_dataset(6000, 400), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_check_analysis_memory_enough_without_folds_advises_cv_0(monkeypatch):
    fit_data = make_dataset(100, 20).fit_data
    monkeypatch.setattr(memory, "estimate_analysis_memory", lambda _, has_folds: (2 if has_folds else 1) * 10**9)
    monkeypatch.setattr(memory, "get_available_memory", lambda: 1.5e9)
    memory.check_analysis_memory(fit_data, has_folds=False)
    with pytest.raises(MemoryError, match=r"\(cv=0\) it needs 1.0 GB"):
        memory.check_analysis_memory(fit_data, has_folds=True)


@pytest.mark.parametrize(
    ("n_samples", "effect", "expected"), [(1500, 1.0, True), (1500, 0.1, False), (1500, 0.0, False), (200, 9.0, False)]
)
def test_has_decisive_association_needs_strong_effect_and_many_samples(n_samples, effect, expected):
    fit_data = make_dataset(n_samples, 8, effect=effect).fit_data
    assert has_decisive_association(fit_data, np.arange(3)) is expected


def test_analyse_decisive_association_matches_signal_test_in_folds(monkeypatch):
    dataset = make_dataset(2400, 8)
    result = hd.analyse(dataset, rankings=False, cv=2)
    monkeypatch.setattr("hdselect.workflow.default.has_decisive_association", lambda *_: False)
    expected = hd.analyse(dataset, rankings=False, cv=2)
    assert result.render_files(report=False)["variables.csv"] == expected.render_files(report=False)["variables.csv"]
    assert result.record["result"] == expected.record["result"]


def test_analyse_spark_without_rankings_raises():
    with pytest.raises(InputError, match="only the Hi-LASSO ranking"):
        hd.analyse(make_dataset(40, 8), backend="spark", rankings=False)


def test_analyse_command_master_with_threads_backend_fails(tmp_path, capsys):
    make_table(40, 8).to_csv(tmp_path / "data.csv", index=False)
    options = ["--outcome", "y", "--backend", "threads", "--master", "local[1]", "--out", str(tmp_path / "out")]
    assert main(["analyse", str(tmp_path / "data.csv"), *options]) == 1
    assert "--master configures Spark" in capsys.readouterr().err
