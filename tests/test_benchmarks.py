"""The benchmarks take hours, so these tests only detect that a change to the package has broken them."""

from importlib import import_module
from pathlib import Path

import pytest

from benchmarks import hilasso_noise, null_designs

BENCHMARK_PATHS = sorted(Path(hilasso_noise.__file__).parent.glob("[!_]*.py"))


@pytest.mark.parametrize("name", [path.stem for path in BENCHMARK_PATHS if "\ndef main(" in path.read_text("utf-8")])
def test_benchmark_module_imports_and_has_main(name):
    if name.startswith("spark"):
        pytest.importorskip("pyspark")
    assert callable(import_module(f"benchmarks.{name}").main)


def test_report_standard_nulls_prints_row_per_design_label(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(hilasso_noise, "SHARED", tmp_path)
    monkeypatch.setattr(hilasso_noise, "N_DATASETS", 1)
    hilasso_noise.report_standard_nulls()
    labels = [line.split(" | ")[0].removeprefix("| ") for line in capsys.readouterr().out.splitlines() if " / " in line]
    assert labels == [label.replace("_", " ") for label in null_designs.DESIGNS]
