import numpy as np
import pandas as pd
import pytest

from hdselect import metrics, studies
from hdselect.baselines import Lasso
from hdselect.cli import main
from hdselect.datasets import make_blocks, make_sparse
from hdselect.studies.study import generate_seeds


def test_blocks_study_matches_mean_and_standard_error_of_direct_fits():
    scores = []
    for seed in generate_seeds(3, 4):
        data = make_blocks("II", random_state=seed)
        scores.append(metrics.f1(data.support, Lasso(random_state=seed).fit(data.X, data.y).selected_))
    row = studies.blocks(["I", "II"], methods=["lasso"], repetitions=4, seed=3).table.loc["II", "LASSO (min)"]
    assert (row["f1"], row["f1_se"]) == pytest.approx((np.mean(scores), np.std(scores, ddof=1) / 2))


def test_robustness_study_varies_only_seed():
    data = make_blocks("I", random_state=0)
    selections = [Lasso(random_state=seed).fit(data.X, data.y).selected_ for seed in generate_seeds(0, 5)]
    row = studies.robustness(data, methods=["lasso"], repetitions=5).table.iloc[0]
    assert row["kuncheva"] == pytest.approx(metrics.kuncheva(selections).value)
    assert 0 < row["kuncheva_se"] < 0.5


def test_spls_table_and_figure_match_paper():
    table = studies.spls_table(repetitions=40).table
    np.testing.assert_allclose(table["percent_chosen"], [100, 96.5, 89.8], atol=1)
    np.testing.assert_allclose(table["estimate"], [0.145, -0.010, 0], atol=0.003)
    for by in "eta", "K":
        figure = studies.spls_figure(by=by, repetitions=40).table
        np.testing.assert_allclose(figure["percent_chosen"].groupby("group").mean(), table["percent_chosen"])


@pytest.fixture
def expression_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = make_sparse(80, 40, 0, random_state=0)
    table = pd.DataFrame(data.X).add_prefix("g").assign(months=np.r_[0, np.exp(data.y[1:])])
    table.to_csv("genes.csv", index=False)
    table.rename(columns={"months": "OS_MONTHS"}).assign(OS_STATUS=np.arange(80) % 2).to_csv("os.csv", index=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "column", "low", "high"),
    [
        ("blocks --designs I,II --methods hilasso,spikeslab --positive-effects", "f1", 0.5, 1),
        ("semi-real genes.csv --outcome months --methods lasso", "true_selected", 20, 20),
        ("semi-real genes.csv --outcome months --methods lasso --random-genes --signals 3 --snr 20", "recall", 1, 1),
        ("semi-real os.csv --outcome OS_MONTHS --methods lasso", "true_selected", 19, 20),
        ("robustness genes.csv --outcome months --methods stochastic-lasso", "kuncheva", 0.3, 1),
        ("robustness --design II --methods stochastic-lasso", "kuncheva", 0.3, 1),
        ("q-and-l --design I", "f1", 0.1, 0.9),
        ("backends --design I --no-spark", "identical", True, True),
        ("spls-table", "percent_chosen", 85, 100),
        ("spls-figure", "percent_chosen", 60, 100),
        ("spls-seeds", "n_selected", 7, 27),
    ],
)
def test_study_command_each_study_writes_table_and_figure(expression_files, tmp_path, arguments, column, low, high):
    assert main(["study", *arguments.split(), "--quick", "--repetitions", "2", "--out", "out"]) == 0
    assert pd.read_csv(tmp_path / "out/table.csv")[column].between(low, high).all()
    assert "<svg" in (tmp_path / "out/figures/study.svg").read_text()
    assert (tmp_path / "out/report.html").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("blocks --designs VII", "design must be one of"),
        ("blocks --repetitions 1", "at least 2"),
        ("semi-real genes.csv --outcome months --signals 41", "only 40 columns"),
        ("semi-real genes.csv --outcome months --covariates g1", "takes no --covariates"),
    ],
)
def test_study_command_invalid_arguments_fail_with_message(expression_files, capsys, arguments, message):
    assert main(["study", *arguments.split()]) == 1
    assert message in capsys.readouterr().err
