"""An export with several header rows gives its values under the names of the variables."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hdselect
from hdselect.baselines import Lasso

PANEL = "Panel,ONE,ONE,ONE,ONE,TWO,TWO\n"
NAMES = "Assay,TP53,MYC,EGFR,BID,ID1,KRAS\n"
CODES = "OlinkID,OID01,OID02,OID03,OID04,OID05,OID06\n"
UNITS = "Unit,mg,mg,mg,mg,ng,ng\n"
LIMITS = "LOD,0.1,0.2,0.3,0.4,0.5,0.6\n"
EXPORTS = {
    "panel, name and code": ("study,export 1,,,,,\nNPX Data,,,,,,\n" + PANEL + NAMES + CODES + ",,,,,,\n", ""),
    "code above name": (CODES + NAMES + UNITS, ""),
    "limits below samples": (PANEL + NAMES, ",,,,,,\n" + LIMITS + "Normalization" + ",Intensity" * 6 + "\n"),
    "limits in header": (NAMES + LIMITS + UNITS, ""),
    "unlabelled": (PANEL[5:] + NAMES[5:] + "sample,,,,,,\n", ""),
}


def write_export(cohort, form):
    header, footer = EXPORTS[form]
    Path("data.csv").write_text(header + cohort.drop(columns="y").to_csv(header=False) + footer)
    cohort[["y"]].to_csv("sheet.csv")


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("form", EXPORTS)
def test_read_several_header_rows_names_variables(form, suffix, cohort, read):
    write_export(cohort, form)
    pd.read_csv("data.csv", header=None).to_excel("data.xlsx", header=False, index=False)
    dataset = read(f"data.{suffix}", "sheet.csv")
    pd.testing.assert_frame_equal(dataset.X.assign(y=dataset.y), cohort, check_index_type=False)
    assert not [note for note in dataset.notes if note.warning or "Dropped" in note.text]


@pytest.mark.parametrize("has_merged_cells", [False, True])
def test_read_no_distinct_header_row_joins_rows(has_merged_cells, cohort, read):
    regions = ",left,,,right,,,\n" if has_merged_cells else ",left,left,left,right,right,right,\n"
    Path("data.csv").write_text(regions + "sample,a,b,c,a,b,c,y\n" + cohort.to_csv(header=False))
    dataset = read("data.csv")
    assert dataset.X.columns.tolist() == ["left a", "left b", "left c", "right a", "right b", "right c"]
    np.testing.assert_array_equal(dataset.X, cohort.drop(columns="y"))


@pytest.mark.parametrize("is_class_first", [False, True])
def test_read_samples_in_columns_keeps_class_row(is_class_first, cohort, read):
    rows = ["sample," + ",".join(cohort.index), "y," + ",".join(["case", "control"] * 20)]
    body = cohort.drop(columns="y").T.to_csv(header=False)
    Path("data.csv").write_text("\n".join([*(rows[::-1] if is_class_first else rows), body]))
    dataset = read("data.csv")
    pd.testing.assert_frame_equal(dataset.X, cohort.drop(columns="y"), check_index_type=False)
    assert dataset.y.tolist() == [1, 0] * 20


def test_read_header_row_option_selects_codes(cohort, read):
    write_export(cohort, "panel, name and code")
    assert read("data.csv", "sheet.csv", header_row=5).X.columns[0] == "OID01"


def test_read_first_sample_below_limit_keeps_it(cohort, read):
    table = cohort.abs().astype(object).rename({"S00": "blank"})
    table.iloc[0, :6] = "<LOD"
    table.to_csv("data.csv")
    assert len(read("data.csv").X) == 40


def test_predict_several_header_rows_equals_clean_table(cohort):
    hdselect.analyse(hdselect.read(cohort, outcome="y"), Lasso(), jobs=1).write("out", report=False)
    write_export(cohort, "limits below samples")
    model = hdselect.load("out")
    np.testing.assert_allclose(model.predict("data.csv"), model.predict(cohort))
