"""`hdselect spikeslab`, from a file to its report."""

import json

import numpy as np
import pandas as pd
import pytest

from hdselect import SpikeSlab, read
from hdselect.cli import main
from hdselect.report.spike_slab import build_spike_slab_part
from hdselect.results.analysis import RunConfig
from hdselect.results.methods import SpikeSlabResult
from hdselect.results.roles import Roles
from hdselect.workflow.context import RunContext
from hdselect.workflow.steps import summarize_selection


@pytest.fixture
def table():
    """Return a table whose outcome depends on g0, on g1, which has three near copies, and on the covariate age."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(120, 30))).add_prefix("g").rename(columns={"g4": "<b>g4"})
    X.iloc[:, 2:5] = X[["g1"]].to_numpy() + rng.normal(0, 1e-3, (120, 3))
    X["age"] = rng.normal(50, 10, 120)
    return X.assign(y=2 * X["g0"] - 2 * X["g1"] + 0.1 * X["age"] + rng.normal(size=120))


def run_spikeslab(table, directory, *options):
    table.to_csv(directory / "data.csv", index=False)
    return main(["spikeslab", str(directory / "data.csv"), "--outcome", "y", "--out", str(directory / "out"), *options])


@pytest.mark.slow
def test_spikeslab_correlated_copies_reports_selection_and_credible_sets(table, tmp_path, capsys):
    assert run_spikeslab(table, tmp_path, "--covariates", "age") == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "Needed to explain y, given the covariates, 2 discoveries: g0; at least one of " in printed
    variables = pd.read_csv(tmp_path / "out/variables.csv", index_col="variable")
    expected = SpikeSlab(covariates=["age"], random_state=0).fit(table.drop(columns="y"), table["y"]).summary()
    np.testing.assert_allclose(variables["coefficient"][expected.index], expected["coefficient"], atol=0.15)
    for file_name, id_column in ("credible_sets.csv", "credible_set"), ("discoveries.csv", "discovery"):
        sets = pd.read_csv(tmp_path / "out" / file_name).groupby(id_column)["variable"].agg(set)
        assert sets.tolist() == [{"g0"}, {"g1", "g2", "g3", "<b>g4"}]
        assert variables[id_column].count() == 5
    page = (tmp_path / "out/report.html").read_text()
    assert "Variables that the data cannot tell apart" in page
    assert "&lt;b&gt;g4" in page
    assert "<b>g4" not in page
    assert json.loads((tmp_path / "out/run.json").read_text())["result"]["converged"]


def test_spikeslab_report_selected_non_discovery_is_not_called_needed(table):
    """Mimic a prior that selects a whole group of highly correlated variables."""
    dataset = read(table, outcome="y")
    model = SpikeSlab(random_state=0).fit(dataset.X, table["y"])
    forced_indices = dataset.X.columns.get_indexer(["g8", "g9"])
    model.selected_[forced_indices] = True
    model.inclusion_probabilities_[forced_indices] = 0.95
    method = SpikeSlabResult.from_model(model, dataset)
    result = summarize_selection(method, dataset, RunContext(RunConfig("spikeslab")), model.alpha)
    findings = build_spike_slab_part(result).findings
    assert not any("needed" in sentence.lower() and "g8" in sentence for sentence in findings)
    assert any("only tentative" in sentence and "g8" in sentence for sentence in findings)
    roles = Roles.from_model(model, method.variables["selected"], dataset)
    assert roles.table["role"][["g0", "g8", "g9"]].tolist() == ["needed", "unclear", "unclear"]


def test_spikeslab_two_classes_fits_binary_model(table, tmp_path):
    table["y"] = np.where(table["y"] > table["y"].median(), "yes", "no")
    assert run_spikeslab(table, tmp_path, "--no-report") == 0
    record = json.loads((tmp_path / "out/run.json").read_text())
    assert record["outcome"]["kind"] == "binary"
    assert "g0" in record["selected"]


@pytest.mark.slow
def test_spikeslab_multiclass_outcome_names_marked_class(table, tmp_path, capsys):
    table["y"] = np.resize(["red", "green", "blue"], 120)
    table["g7"] += 3 * (table["y"] == "green")
    assert run_spikeslab(table, tmp_path, "--covariates", "age") == 0
    assert "g7, which marks green" in " ".join(capsys.readouterr().out.split())
    assert pd.read_csv(tmp_path / "out/variables.csv", index_col="variable")["marks"]["g7"] == "green"
    assert "age, for blue" in (tmp_path / "out/report.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("command", ["spikeslab", "hilasso"])
def test_command_survival_with_groups_and_weights_gives_inclusion_probabilities(command, table, tmp_path):
    table = table.assign(y=np.exp(-table["y"] / 3), dead=np.arange(120) % 4 > 0, patient=np.arange(120) // 2)
    table.assign(weight=1 + np.arange(120) % 3).to_csv(tmp_path / "data.csv", index=False)
    options = f"--outcome y --event dead --groups patient --weights weight --out {tmp_path / 'out'}"
    assert main([command, str(tmp_path / "data.csv"), *options.split()]) == 0
    variables = pd.read_csv(tmp_path / "out/variables.csv", index_col="variable")
    assert variables["inclusion_probability"]["g0"] > 0.9
    assert variables["coefficient"]["g0"] > 0


def test_spikeslab_spectrum_reports_contiguous_band(tmp_path, capsys):
    rng = np.random.default_rng(0)
    wavelengths = np.arange(900, 1_300, 2)
    heights = rng.normal(size=(80, 12))
    centres = np.linspace(900, 1_300, 12)
    spectra = pd.DataFrame(heights @ np.exp(-(((wavelengths - centres[:, None]) / 30) ** 2)), columns=wavelengths)
    spectra += rng.normal(0, 1e-3, spectra.shape)
    assert (
        run_spikeslab(
            spectra.add_suffix(" nm").assign(y=spectra[1_100] + rng.normal(0, 0.5, 80)), tmp_path, "--no-report"
        )
        == 0
    )
    assert "somewhere in 1," in " ".join(capsys.readouterr().out.split())
    band = pd.read_csv(tmp_path / "out/discoveries.csv")["variable"].str[:-3].astype(int).sort_values()
    assert 1_100 in band.tolist()
    assert set(np.diff(band)) == {2}


@pytest.mark.slow
def test_spikeslab_noise_outcome_reports_no_signal(table, tmp_path, capsys):
    assert run_spikeslab(table.assign(y=np.random.default_rng(1).normal(size=120)), tmp_path) == 0
    assert "No signal was found" in capsys.readouterr().out
    assert pd.read_csv(tmp_path / "out/credible_sets.csv").empty


def test_spikeslab_unconverged_chains_warns(table, tmp_path):
    assert run_spikeslab(table, tmp_path, "--no-report", "--tolerance", "0.001", "--max-rounds", "20") == 0
    assert "still disagree after 20 rounds" in json.loads((tmp_path / "out/run.json").read_text())["warnings"][0]


@pytest.mark.parametrize(("options", "message"), [("--chains 1", "--chains must be"), ("--level 95", "--level must")])
def test_spikeslab_invalid_option_prints_error(table, tmp_path, capsys, options, message):
    assert run_spikeslab(table, tmp_path, *options.split()) != 0
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out/variables.csv").exists()
