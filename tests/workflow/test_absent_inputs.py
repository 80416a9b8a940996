"""New files that lack columns of training: unlisted taxa, another grid of wavelengths, and a missing panel member."""

import numpy as np
import pandas as pd
import pytest
from cohort_cases import make_cohort, make_spectra, make_taxon_counts, predict_with_notes, save_ridge_model

import hdselect as hd

GRID = np.arange(1100, 1900, 4.0)


@pytest.fixture
def taxon_model():
    return save_ridge_model(hd.read(make_taxon_counts(0, 60), outcome="y", prepare="microbiome"))


@pytest.fixture
def spectral_model():
    return save_ridge_model(hd.read(make_spectra(0, 60, GRID), outcome="y", prepare="spectra", steps="d1:11"))


@pytest.fixture(scope="module")
def panel_result():
    sites = pd.concat([make_cohort(0), make_cohort(1, shift=2, site="B")])
    dataset = hd.read(sites, outcome="y", covariates="age", strata="site")
    return hd.analyse(dataset, panel=2, cv=0, rankings=False, jobs=1)


@pytest.mark.parametrize("layout", ["frame", "file", "transposed"])
def test_predict_unlisted_taxa_equals_explicit_zeros(taxon_model, layout):
    sample = make_taxon_counts(1, 1).drop(columns="y")
    listed = sample.loc[:, sample.any()]
    (listed.T if layout == "transposed" else listed).to_csv("new.csv")
    predictions, notes = predict_with_notes(taxon_model, listed if layout == "frame" else "new.csv")
    np.testing.assert_allclose(predictions["prediction"], taxon_model.predict(sample))
    assert set(notes["unlisted_taxa"].items) == set(taxon_model.columns) - set(listed)


def test_validate_unlisted_taxa_equals_explicit_zeros(taxon_model):
    new = make_taxon_counts(1, 20).assign(Otu60=0, Otu100=0)
    validation = hd.validate("model.npz", new.drop(columns=["Otu60", "Otu100"]), outcome="y")
    assert validation.score == pytest.approx(hd.validate("model.npz", new, outcome="y").score)


@pytest.mark.parametrize(
    "damage",
    [lambda table: table.add_prefix("g__"), lambda table: table.iloc[:, :3], lambda table: table.iloc[:, :60]],
    ids=["other_names", "panel_only", "truncated"],
)
def test_predict_wrong_taxon_table_raises(taxon_model, damage):
    damage(make_taxon_counts(1, 10)).to_csv("new.csv")
    with pytest.raises(hd.InputError, match="whole raw table"):
        taxon_model.predict("new.csv")


@pytest.mark.parametrize(
    "grid",
    [GRID + 2, np.arange(1000, 2000, 3.0), GRID[::2], GRID[::-1] - 1],
    ids=["shifted", "wider", "coarser", "reversed"],
)
def test_predict_spectra_on_other_grid_match_training_grid(spectral_model, grid):
    predictions, notes = predict_with_notes(spectral_model, make_spectra(1, 10, grid, noise=0))
    expected = spectral_model.predict(make_spectra(1, 10, GRID, noise=0))
    np.testing.assert_allclose(predictions["prediction"], expected, atol=1e-3)
    assert "interpolated" in notes["interpolated_spectra"].text


@pytest.mark.parametrize("shift", [0, 2])
def test_predict_spectra_with_numeric_header_keeps_every_sample(spectral_model, shift):
    new = make_spectra(1, 10, GRID + shift, noise=0).drop(columns="y")
    model = save_ridge_model(
        hd.read(make_spectra(0, 60, GRID).set_axis([*GRID, "y"], axis=1), outcome="y", prepare="spectra", steps="d1:11")
    )
    new.set_axis(GRID + shift, axis=1).to_csv("new.csv", index=False)
    np.testing.assert_allclose(
        predict_with_notes(model, "new.csv")[0]["prediction"], predict_with_notes(spectral_model, new)[0]["prediction"]
    )


@pytest.mark.parametrize(
    "grid", [GRID + 50, np.delete(GRID, np.arange(80, 100)), GRID[::10]], ids=["beyond_range", "gap", "too_coarse"]
)
def test_predict_spectra_that_do_not_cover_training_grid_raises(spectral_model, grid):
    with pytest.raises(hd.InputError, match="cannot be interpolated"):
        spectral_model.predict(make_spectra(1, 10, grid))


def test_predict_numbered_columns_of_other_axis_raises(spectral_model):
    new = make_spectra(1, 10, GRID + 2).rename(columns=lambda name: name.replace("nm", "cm-1"))
    with pytest.raises(hd.InputError, match="lacks 200 of the 200"):
        spectral_model.predict(new)


@pytest.mark.parametrize("is_file", [False, True])
def test_predict_missing_member_names_its_substitutes(panel_result, is_file):
    new = make_cohort(2).drop(columns="g0")
    new.to_csv("new.csv")
    with pytest.raises(hd.InputError, match=r"no column 'g0'.*g2 \(-0\.9\d\).*substitute='g0=g2'"):
        panel_result.model.predict("new.csv" if is_file else new)


def test_predict_substitute_equals_regression_with_site_intercepts(panel_result, hdselect):
    training = pd.concat([make_cohort(0), make_cohort(1, shift=2, site="B")])
    new = pd.concat([make_cohort(2), make_cohort(3, shift=2, site="B")])

    def build_design(table):
        return np.column_stack([table["g2"], table["site"] == "A", table["site"] == "B"])

    estimated = build_design(new) @ np.linalg.lstsq(build_design(training), training["g0"])[0]
    expected = predict_with_notes(panel_result.model, new.assign(g0=estimated))[0]["prediction"]
    panel_result.write("out", report=False)
    new.drop(columns="g0").to_csv("new.csv")
    assert "g0 was estimated from g2" in hdselect("predict out new.csv --substitute g0=g2")
    np.testing.assert_allclose(pd.read_csv("out/predictions.csv")["prediction"], expected)


def test_validate_substitute_with_harmonize_scores_without_member_effect(panel_result):
    new = make_cohort(2, shift=9, scale=3, site="N").drop(columns="g0")
    validation = hd.validate(panel_result, new, harmonize=True, substitute={"g0": "g2"})
    assert validation.score > 0.7
    assert validation.effects.index.tolist() == ["g1"]
    assert "g0 was estimated from g2" in (validation.write("out") / "report.html").read_text("utf-8")


def test_predict_unsaved_substitute_raises(panel_result):
    with pytest.raises(hd.InputError, match="It has g0=g2"):
        panel_result.model.predict(make_cohort(2), substitute="g0=g5")


def test_predict_panel_columns_alone_need_no_substitute(panel_result):
    new = make_cohort(2)
    predictions, _ = predict_with_notes(panel_result.model, new[["g0", "g1", "age", "site"]])
    np.testing.assert_allclose(predictions["prediction"], predict_with_notes(panel_result.model, new)[0]["prediction"])
