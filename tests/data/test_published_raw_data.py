"""Published raw files reproduce the known findings of their studies."""

import pandas as pd
import pytest
from sklearn.metrics import root_mean_squared_error

import hdselect as hd


@pytest.fixture
def raw_directory(shared):
    return shared / "data" / "raw"


def _select_associated_variables(dataset):
    table = hd.analyse(dataset, hd.Marginal(), jobs=1, report=False, cv=0).table
    return table.index[table["selected"]].tolist()


def test_analyse_depth_only_difference_raises_or_selects_nothing(raw_directory):
    files = raw_directory / "depth_only" / "counts.csv", raw_directory / "depth_only" / "samples.csv"
    with pytest.raises(hd.InputError, match="raw counts"):
        hd.read(*files, outcome="label")
    assert not _select_associated_variables(hd.read(*files, outcome="label", prepare="counts"))


def test_analyse_cervical_counts_selects_known_mirnas(raw_directory):
    files = raw_directory / "cervical" / "cervical.txt", raw_directory / "cervical" / "samples.csv"
    selected = _select_associated_variables(hd.read(*files, outcome="status", groups="patient", prepare="counts"))
    assert {"miR-21", "miR-21*", "miR-143", "miR-944"} <= set(selected)


def test_analyse_proteins_absent_in_one_class_rank_high(raw_directory):
    files = raw_directory / "ubiquitin" / "log2.csv", raw_directory / "ubiquitin" / "samples.csv"
    dataset = hd.read(*files, outcome="chain", prepare="intensities")
    assert {"IKBKG", "SHARPIN", "RBCK1", "TNIP1"} <= set(_select_associated_variables(dataset)[:60])
    assert dataset.n_variables > 1900


def test_read_mothur_geo_and_maxquant_files_needs_no_conversion(raw_directory):
    files = raw_directory / "colorectal" / "otus.shared", raw_directory / "colorectal" / "metadata.tsv"
    assert hd.read(*files, outcome="dx", where="dx=cancer,normal", prepare="microbiome").y.sum() == 120
    series = hd.read(
        raw_directory / "GSE19161_series_matrix.txt.gz", outcome="survival in months", event="event indicator"
    )
    assert series.X.shape == (61, 658)
    samples = pd.DataFrame({"sample": [f"t{t}.{n}" for t in (1, 2) for n in range(1, 5)], "y": list("aaaabbbb")})
    proteins = hd.read(raw_directory / "proteinGroups.txt.gz", samples, outcome="y", prepare="intensities").X
    assert len(proteins) == 8
    assert not proteins.columns.str.match("REV|CON").any()


def test_read_bed_raw_and_vcf_genotypes_are_equal(raw_directory):
    pytest.importorskip("bed_reader")
    directory = raw_directory / "arabidopsis"
    first, *others = (
        hd.read(directory / f"chr1.{extension}", directory / "pheno.txt", outcome="FT10")
        for extension in ("bed", "raw", "vcf.gz")
    )
    # The IDs of the VCF end in an allele already, and its names add the one that it counts.
    for other, suffix in zip(others, ["", "_G"], strict=True):
        pd.testing.assert_frame_equal(other.X, first.X.add_suffix(suffix))
        pd.testing.assert_series_equal(other.y, first.y)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "max_rmse"), [("corn_oil", 0.022), ("tecator_fat", 0.9)])
def test_predict_published_spectra_meets_rmse_bound(raw_directory, name, max_rmse):
    dataset = hd.read(raw_directory / "spectra" / f"{name}_train.csv", outcome="y", prepare="spectra")
    test = pd.read_csv(raw_directory / "spectra" / f"{name}_test.csv")
    model = hd.SavedModel.from_estimator(hd.SPLSCV(scale_x=False).fit(dataset.X, dataset.y), dataset)
    assert root_mean_squared_error(test["y"], model.predict(test)) < max_rmse
