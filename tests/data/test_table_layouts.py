"""Exclusion of rows and columns that are not data, error messages for unreadable files, and rescaled new samples."""

import io
import os
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import hdselect
from hdselect.baselines import Lasso
from hdselect.cli import console
from hdselect.data.options import DatasetOptions
from hdselect.data.validation_loader import load_validation_data
from hdselect.errors import DataWarning
from hdselect.io.csv_writer import encode_csv

ROWS = np.arange(40)


def assert_dataset_equal(dataset, cohort):
    pd.testing.assert_frame_equal(dataset.X.assign(y=dataset.y), cohort, check_index_type=False)


AGGREGATES = {
    "described": lambda table: pd.concat([table, table.describe()]),
    "above": lambda table: pd.concat([table.agg(["mean", "std"]).set_axis(["Average", "SD"]), table]),
    "subtotal": lambda table: pd.concat([table[:20], table[:20].agg(["sum"]).set_axis(["Subtotal"]), table[20:]]),
    "German": lambda table: pd.concat([table, table.agg(["sum"]).set_axis(["Summe"])]),
    "unlabelled": lambda table: pd.concat([table, table.agg(["mean"]).set_axis([""])]),
    "of the variables": lambda table: table.assign(
        Total=table.iloc[:, :6].sum(axis=1), Max=table.iloc[:, :6].max(axis=1)
    ),
}


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("aggregate", AGGREGATES)
def test_read_aggregate_rows_and_columns_drops_them(aggregate, is_transposed, cohort, read):
    table = AGGREGATES[aggregate](cohort)
    (table.T if is_transposed else table).to_csv("data.csv")
    assert_dataset_equal(read("data.csv"), cohort)


def test_read_unlabelled_total_drops_row(cohort, read):
    pd.concat([cohort, cohort.agg(["sum"])]).to_csv("data.csv", index=False)
    assert read("data.csv").y.tolist() == cohort["y"].tolist()


def test_read_features_named_like_aggregates_keeps_them(cohort, read):
    table = cohort.rename(columns={"KRAS": "MAX", "BID": "total"})
    table.T.to_csv("data.csv")
    assert_dataset_equal(read("data.csv"), table)


def test_read_dates_ids_and_unassigned_reads_excludes_them(cohort, read):
    extra = {"seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(ROWS % 3, "D"), "scan_date": 20240101 + ROWS % 7}
    extra["born"] = [f"{row % 4 + 1} Mar 1970" for row in ROWS]
    cohort.assign(**extra, scanID=ROWS * 37 % 101, **{"__no_feature": ROWS**2}).to_excel("data.xlsx")
    assert_dataset_equal(read("data.xlsx"), cohort)


@pytest.mark.parametrize("separator", [",", "|", " "])
def test_read_thousands_dots_requires_decimal_option(separator, read):
    rows = [["id", "reads", "y"], *([f"S{row}", f"{row * 97 + 500:,}".replace(",", "."), row * row] for row in ROWS)]
    Path("data.txt").write_text("\n".join(separator.join(map(str, row)) for row in rows))
    with pytest.raises(ValueError, match="--decimal"):
        read("data.txt")
    assert read("data.txt", decimal=",").X["reads"].tolist() == (ROWS * 97 + 500).tolist()


def test_read_decimal_option_yields_to_unambiguous_file(cohort, read):
    cohort.drop(columns="y").to_csv("genes.csv", sep=";", decimal=",")
    cohort[["y"]].to_csv("clinic.csv")
    assert_dataset_equal(read("genes.csv", "clinic.csv", decimal=","), cohort)


@pytest.mark.parametrize("values", [ROWS % 2, ROWS / 7])
def test_read_single_column_headed_zero_finds_outcome(values, cohort, read):
    cohort.drop(columns="y").to_csv("genes.csv")
    pd.Series(values).to_csv("y.csv", index=False)
    np.testing.assert_allclose(read("genes.csv", "y.csv", outcome="0").y, values)


def test_read_outcome_copy_among_features_excludes_it(cohort, read):
    cohort.assign(y=cohort["y"].round(1)).to_csv("genes.csv")
    cohort[["y"]].to_csv("clinic.csv")
    assert_dataset_equal(read("genes.csv", "clinic.csv"), cohort)


def test_read_binary_feature_named_like_outcome_keeps_it(cohort, read):
    cohort.assign(y=ROWS % 2).to_csv("genes.csv")
    cohort[["y"]].assign(y=ROWS // 20).to_csv("clinic.csv")
    assert read("genes.csv", "clinic.csv").X["y"].tolist() == (ROWS % 2).tolist()


def test_read_binary_file_names_its_type(cohort, read):
    with zipfile.ZipFile("data.zip", "w") as archive:
        archive.writestr("data.csv", cohort.to_csv())
    Path("data.bin").write_bytes(np.random.default_rng(0).bytes(3000))
    for name, expected_message in {"data.zip": "is a zip archive", "data.bin": "is a binary file"}.items():
        with pytest.raises(ValueError, match=expected_message):
            read(name)


def test_read_text_named_xls_parses_as_text(cohort, read):
    cohort.to_csv("data.xls", sep="\t")
    assert_dataset_equal(read("data.xls"), cohort)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_read_named_pipe_raises(read):
    os.mkfifo("data.csv")
    with pytest.raises(ValueError, match="is a pipe"):
        read("data.csv")


def test_cli_parser_out_of_memory_reports_cause(cohort, hdselect, monkeypatch):
    def raise_out_of_memory(*_, **__):
        raise pa.ArrowMemoryError("malloc of size 8589934592 failed")

    cohort.to_csv("data.csv")
    monkeypatch.setattr("pyarrow.csv.read_csv", raise_out_of_memory)
    assert "Not enough memory" in hdselect("hilasso data.csv --outcome y", 1)


def test_read_per_file_encoding_decodes_each_file(cohort, read):
    cohort = cohort.rename("Zürich {}".format)
    cohort.drop(columns="y").to_csv("genes.csv")
    cohort[["y"]].to_csv("clinic.csv", encoding="cp1252")
    with pytest.raises(ValueError, match=r"--encoding clinic\.csv=cp1252"):
        read("genes.csv", "clinic.csv")
    assert_dataset_equal(read("genes.csv", "clinic.csv", encoding="clinic.csv=cp1252"), cohort)


def test_output_non_ascii_text_suits_excel_and_cp1252_console(monkeypatch):
    assert encode_csv(pd.DataFrame({"Größe": [1]})).startswith(b"\xef\xbb\xbf")
    stdout = io.TextIOWrapper(io.BytesIO(), "cp1252", newline="\n")
    monkeypatch.setattr("sys.stdout", stdout)
    console.print_message("Größe R² ≥ \N{MINUS SIGN}1, TGF-β, Győr")
    assert stdout.buffer.getvalue().decode("cp1252") == "Größe R² >= -1, TGF-beta, Gyor\n"


def fit_saved_model(table, **options):
    data = hdselect.read(table, outcome="y", **options)
    hdselect.analyse(data, Lasso(), jobs=1).write("out", report=False)
    return hdselect.load("out")


@pytest.mark.parametrize(
    "rescale",
    [
        lambda table: table.assign(TP53=2 ** (table["TP53"] + 8)),
        lambda table: table.assign(MYC=table["MYC"] * 1000),
        lambda table: table.assign(sex=table["sex"] + 1),
        lambda table: table.assign(dose=np.log(table["dose"])),
        lambda table: (table * 1000 + 500).iloc[:1],
    ],
)
def test_predict_rescaled_features_raises(rescale, cohort):
    table = cohort.assign(sex=ROWS % 2, dose=ROWS**2 * 10 + 1)
    model = fit_saved_model(table, covariates="sex,dose")
    with pytest.raises(ValueError, match=r"another scale.*extrapolate=True"):
        model.predict(rescale(table))
    assert len(model.predict_table(rescale(table), extrapolate=True, notes=[])) == len(rescale(table))


def test_predict_single_unseen_level_is_accepted(cohort):
    table = cohort.assign(answer=ROWS % 4 + 2)
    model = fit_saved_model(table, covariates="answer")
    assert len(model.predict(table[:3].assign(answer=[1, 3, 4]))) == 3
    with pytest.raises(ValueError, match="another scale"):
        model.predict(table.assign(answer=table["answer"] - 1))


def test_predict_outlier_warns_and_missing_code_raises(cohort):
    model = fit_saved_model(cohort)
    is_outlier = cohort.index == "S07"
    cohort.assign(TP53=cohort["TP53"].mask(is_outlier, 40)).to_csv("new.csv")
    with pytest.warns(DataWarning, match=r"in TP53.*1 sample \(S07\)"):
        model.predict("new.csv")
    with pytest.raises(ValueError, match="na='TP53=-999'"):
        model.predict(cohort.assign(TP53=cohort["TP53"].mask(is_outlier, -999)))


def test_predict_reordered_wavelengths_matches_by_name(cohort):
    spectra = cohort.drop(columns="y").set_axis(np.arange(900.0, 912, 2), axis=1)
    model = fit_saved_model(spectra.assign(y=cohort["y"]))
    spectra.iloc[:, [1, 0, 5, 4, 3, 2]].to_csv("new.csv", index=False)
    for new in spectra.iloc[:, ::-1], "new.csv":
        np.testing.assert_allclose(model.predict(new), model.predict(spectra.to_numpy()))


def test_read_new_outcome_uses_training_classes(cohort):
    training = hdselect.read(cohort.assign(y=["ill", "well"] * 20), outcome="y", positive="ill")
    new = cohort.assign(y=["Well", "Ill", "Well", None] * 10, patient=ROWS // 2)

    def read_validation_data(table):
        return load_validation_data(
            DatasetOptions.from_arguments(table, outcome="y"), training.pipeline, ["MYC"], training.classes, []
        )

    table, y, groups, *_ = read_validation_data(new)
    assert len(table) == 30
    assert y.tolist() == [0, 1, 0] * 10
    assert len(set(groups)) == 20
    with pytest.raises(ValueError, match="holds unsure, but the classes of training"):
        read_validation_data(new.fillna("unsure"))
