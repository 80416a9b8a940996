"""Fold changes, the volcano's axis, the plot of the values, and the option `label`."""

from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import hdselect
from hdselect.errors import InputError
from hdselect.preprocessing import Intensities


def make_intensities(n_genes=40):
    """Return 20 pairs of raw intensities, in which g0 is four times as high in the tumour."""
    rng = np.random.default_rng(0)
    is_tumor = np.arange(40) % 2
    logs = rng.normal(12, 1, n_genes) + rng.normal(0, 0.3, (40, n_genes))
    logs[:, 0] += 2 * is_tumor
    return pd.DataFrame(2**logs).add_prefix("g").assign(y=np.where(is_tumor, "tumor", "normal"))


def analyse_table(table, label=None, **options):
    return hdselect.analyse(hdselect.read(table, outcome="y", **options), "marginal", jobs=1, label=label)


def draw_figure(result, name):
    blocks = [block for section in result.content.sections for block in section.blocks]
    [figure] = [block for block in blocks if getattr(block, "name", None) == name]
    ax = Figure(figure.size).subplots()
    figure.draw(ax)
    return ax


@pytest.mark.parametrize("prepare", ["log2", "intensities"])
def test_fold_change_after_log2_preparation_leads_table_and_volcano(prepare):
    result = analyse_table(make_intensities(), prepare=prepare)
    row = result.table.loc["g0"]
    assert row.log2_fold_change_lower < 2 < row.log2_fold_change_upper
    assert row.log2_fold_change == pytest.approx(row.mean_in_tumor - row.mean_in_normal)
    assert result.table.columns.get_loc("log2_fold_change") < result.table.columns.get_loc("odds_ratio")
    ax = draw_figure(result, "volcano")
    assert ax.get_xlabel() == "log2 fold change, tumor against normal"
    assert row.log2_fold_change in np.concatenate([line.get_xdata() for line in ax.lines])


@pytest.mark.parametrize("prepare", ["none", Intensities(logged=True)])
def test_fold_change_with_logarithms_of_unknown_base_is_not_claimed(prepare):
    table = make_intensities()
    result = analyse_table(np.log(table.drop(columns="y")).assign(y=table["y"]), prepare=prepare)
    assert "log2_fold_change" not in result.table
    assert result.table.mean_difference["g0"] == pytest.approx(np.log(4), abs=0.15)
    assert b"fold change" not in result.render_files()["report.html"]


def test_fold_change_after_harmonization_is_not_claimed():
    table = make_intensities().assign(site=np.repeat(["a", "b"], 20))
    assert "log2_fold_change" not in analyse_table(table, prepare="log2", strata="site", harmonize=True).table


def test_fold_change_on_cervical_equals_limma(shared):
    directory = shared / "data/raw/cervical"
    options = {"samples": directory / "samples.csv", "outcome": "status", "groups": "patient", "prepare": "counts"}
    table = hdselect.analyse(hdselect.read(directory / "cervical.txt", **options), "marginal", jobs=1).table
    # limma's lmFit(values, model.matrix(~ status + patient)).
    expected = {"miR-143": -3.342358, "miR-204": -3.281034, "miR-205": 5.738372, "miR-145*": -2.828322}
    np.testing.assert_allclose(table.log2_fold_change[list(expected)], list(expected.values()), rtol=1e-6)


def test_class_means_of_subset_without_one_class_keep_their_names(rng):
    table = pd.DataFrame(rng.normal(size=(80, 5))).add_prefix("g").assign(y=list("abcd") * 20)
    dataset = hdselect.read(table, outcome="y")
    result = hdselect.analyse(dataset.take(dataset.y.to_numpy() != "b"), "marginal", jobs=1)
    assert result.table.mean_in_c["g0"] == pytest.approx(table.g0[table.y == "c"].mean())


def test_volcano_for_continuous_outcome_separates_variables_of_equal_p_value(rng):
    x, noise = rng.normal(size=(2, 60))
    table = pd.DataFrame({"small": x, "large": 5 * x, "other": rng.normal(size=60), "y": x + noise})
    [line] = [line for line in draw_figure(analyse_table(table), "volcano").lines if line.get_label() == "Higher y"]
    (small_x, small_y), (large_x, large_y) = line.get_xydata()[:2]
    assert large_y == pytest.approx(small_y)
    assert large_x == pytest.approx(5 * small_x)


def test_volcano_with_mixed_units_has_logarithmic_axis():
    table = make_intensities()
    logs = np.log2(table.drop(columns="y")).assign(y=table["y"])
    assert draw_figure(analyse_table(logs), "volcano").get_xscale() == "linear"
    assert draw_figure(analyse_table(logs.assign(g1=logs.g1 * 1e5), prepare="none"), "volcano").get_xscale() == "symlog"


def test_value_figure_joins_members_of_each_pair():
    table = make_intensities().assign(patient=[f"p{index // 2}" for index in range(40)])
    panel = draw_figure(analyse_table(table, prepare="log2", groups="patient"), "values").child_axes[0]
    assert panel.get_title() == "g0"
    pairs = np.append(panel.lines[0].get_ydata(), np.nan).reshape(20, 3)
    np.testing.assert_allclose(pairs[:, :2], np.log2(table.g0).to_numpy().reshape(20, 2))


def test_label_by_symbol_names_every_probe_in_figures():
    dataset = hdselect.read(make_intensities(), outcome="y", prepare="log2")
    dataset = replace(dataset, labels={"g7": "TP53", "g9": "TP53"})
    files = hdselect.analyse(dataset, "marginal", jobs=1, label=["tp53", "g11"]).render_files()
    for name in "volcano", "values":
        texts = set(ElementTree.fromstring(files[f"figures/{name}.svg"]).itertext())
        assert {"TP53 (g7)", "TP53 (g9)", "g11", "g0"} <= texts


def test_label_option_splits_on_commas_outside_names(hdselect):
    make_intensities().rename(columns={"g5": "1,2-diol"}).to_csv("data.csv", index=False)
    hdselect("spikeslab data.csv --outcome y --prepare log2 --label 1,2-diol --label g7,g8 --out out")
    assert {"1,2-diol", "g7", "g8"} <= set(ElementTree.parse("out/figures/volcano.svg").getroot().itertext())


@pytest.mark.parametrize(
    ("label", "expected"),
    [("mir-22", "Nearest: 'hsa-mir-22'"), ("g1", "is a covariate"), ("g*", "at most 30")],
)
def test_label_option_invalid_name_stops_before_fit(hdselect, label, expected):
    make_intensities().rename(columns={"g5": "hsa-mir-22"}).to_csv("data.csv", index=False)
    command = f"analyse data.csv --outcome y --prepare none --covariates g1 --label {label} --out out"
    assert expected in hdselect(command, status=1)
    assert not Path("out").exists()


def test_label_with_several_outcomes_raises():
    dataset = hdselect.read(make_intensities().drop(columns="y"), outcome=["g0", "g1"], prepare="none")
    with pytest.raises(InputError, match="single outcome"):
        hdselect.analyse(dataset, "spls", label="g2")


@pytest.mark.parametrize("name_template", ["{}", "chr1:{}000"])
def test_label_on_spectrum_or_genome_names_variable_in_region_figure(rng, name_template):
    names = [name_template.format(1000 + 2 * index) for index in range(60)]
    table = pd.DataFrame(rng.normal(size=(50, 60)).cumsum(axis=1), columns=names)
    result = analyse_table(table.assign(y=table[names[5]] + rng.normal(size=50)), label=names[41], prepare="none")
    assert names[41] in ElementTree.fromstring(result.render_files()["figures/regions.svg"]).itertext()


def test_label_and_gene_sets_match_marker_ids_without_allele(rng):
    table = pd.DataFrame(rng.integers(0, 3, (60, 8)), columns=[f"rs{index}_A" for index in range(8)])
    header = {"FID": range(1, 61), "IID": range(1, 61), "PAT": 0, "MAT": 0, "SEX": 1, "PHENOTYPE": rng.normal(size=60)}
    pd.DataFrame(header).join(table).to_csv("genotypes.raw", sep=" ", index=False)
    dataset = hdselect.read("genotypes.raw", outcome="PHENOTYPE")
    result = hdselect.analyse(dataset, "marginal", jobs=1, label="rs3", gene_sets={"locus": ["rs1", "rs2", "rs3"]})
    assert "rs3_A" in set(ElementTree.fromstring(result.render_files()["figures/volcano.svg"]).itertext())
    assert result.gene_sets["size"].tolist() == [3]


@pytest.mark.parametrize("scale", [1, 4e-4, 4e5])
def test_volcano_x_tick_labels_do_not_overlap(rng, scale):
    table = pd.DataFrame(rng.normal(size=(50, 20)) * scale).add_prefix("g")
    files = analyse_table(table.assign(y=table.g0 / scale + rng.normal(size=50) * 2), prepare="none").render_files()
    ticks = ElementTree.fromstring(files["figures/volcano.svg"]).findall(".//{*}g[@id]")
    texts = [tick.find(".//{*}text") for tick in ticks if tick.get("id").startswith("xtick")]
    digit_width = 5  # That of 9-point Arial, in points.
    spacing = np.diff([float(text.get("x")) for text in texts]).min()
    assert spacing > digit_width * max(len(text.text) for text in texts)


def test_label_of_variable_that_preparation_dropped_names_cause(rng):
    counts = pd.DataFrame(rng.poisson(np.geomspace(1, 1000, 60), (20, 60))).add_prefix("g").assign(y=[0, 1] * 10)
    with pytest.raises(hdselect.InputError, match="'g0', which the preparation did not keep"):
        analyse_table(counts, label="g0", prepare="counts")
