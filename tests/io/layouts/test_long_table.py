"""A long table gives the data of its wide twin, and repeated measurements in a wide table stay as they are."""

import numpy as np
import pandas as pd
import pytest

import hdselect
from hdselect.baselines import Lasso


def make_wide(n_samples=30, n_variables=12, seed=0):
    rng = np.random.default_rng(seed)
    index = pd.Index([f"S{seed}{row:02}" for row in range(n_samples)], name="SampleID")
    wide = pd.DataFrame(rng.normal(6, 1, (n_samples, n_variables)).round(3), index).add_prefix("PROT")
    return wide.assign(y=(2 * wide["PROT0"] + rng.normal(size=n_samples)).round(3))


def melt(wide, variable="Assay", value="NPX"):
    return wide.reset_index().melt(["SampleID", "y"], var_name=variable, value_name=value)


def add_noise_column(long, name):
    return long.assign(**{name: np.random.default_rng(1).random(len(long)).round(3)})


def assert_equals_wide(dataset, wide):
    actual = dataset.X.assign(y=dataset.y)
    pd.testing.assert_frame_equal(actual, wide, check_like=True, check_names=False, check_index_type=False)


LONG_TABLES = {
    "detection limits": lambda wide: add_noise_column(melt(wide), "LOD"),
    "shuffled with row names": lambda wide: melt(wide, "gene", "expr").sample(frac=1, random_state=0).reset_index(),
    "tidyr": lambda wide: melt(wide, "name", "value"),
    "other language": lambda wide: melt(wide, "Messgroesse", "Wert").rename(columns={"SampleID": "Probe_Nr"}),
    "codes and units": lambda wide: melt(wide).assign(OlinkID=lambda long: "OID" + long["Assay"], unit="pg/mL"),
    "outcome as a variable": lambda wide: wide.reset_index().melt("SampleID", var_name="what", value_name="amount"),
    "copied rows": lambda wide: pd.concat([melt(wide), melt(wide)[:5]]),
}


@pytest.mark.parametrize("form", LONG_TABLES)
def test_read_long_table_equals_wide_table(form, read):
    wide = make_wide()
    LONG_TABLES[form](wide).drop(columns="index", errors="ignore").to_csv("long.csv", index=form.endswith("row names"))
    dataset = read("long.csv")
    assert_equals_wide(dataset, wide)
    assert "long_table" in [note.kind for note in dataset.notes]


def test_read_long_table_with_sample_sheet_joins_by_id(read):
    wide = make_wide()
    melt(wide).drop(columns="y").to_excel("long.xlsx", index=False)
    wide[["y"]][::-1].to_csv("sheet.csv")
    assert_equals_wide(read("long.xlsx", "sheet.csv"), wide)


def test_read_long_table_sample_trait_is_used_only_when_named():
    long = melt(make_wide()).assign(age=lambda long: (long["y"] * 7 % 40 + 20).round(1))
    assert "age" not in hdselect.read(long, outcome="y").X
    assert hdselect.read(long, outcome="y", covariates="age").covariates == ["age"]


def test_read_long_table_with_visits_gives_row_per_visit():
    first, second = make_wide(), make_wide(seed=1)
    second.index = first.index
    long = pd.concat([melt(first).assign(visit=1), melt(second).assign(visit=2)])
    dataset = hdselect.read(long.rename(columns={"SampleID": "subject"}), outcome="y")
    np.testing.assert_array_equal(dataset.X.assign(y=dataset.y.to_numpy()), pd.concat([first, second]))
    assert len(set(dataset.groups)) == 30


def test_read_long_table_protein_in_two_panels_keeps_both():
    wide = make_wide()
    long = melt(wide).assign(Panel=lambda long: np.where(long["Assay"] < "PROT3", "A", "B"))
    dataset = hdselect.read(long.replace({"PROT0": "IL6", "PROT9": "IL6"}), outcome="y")
    assert_equals_wide(dataset, wide.rename(columns={"PROT0": "IL6 (A)", "PROT9": "IL6 (B)"}))


def test_read_long_table_censored_and_absent_cells_equal_wide_table():
    wide = make_wide().astype({"PROT1": object})
    wide.iloc[:4, 1] = "<LOD"
    wide.iloc[5, 2] = np.nan
    expected = hdselect.read(wide, outcome="y").X
    pd.testing.assert_frame_equal(hdselect.read(melt(wide).dropna(), outcome="y").X, expected)


def test_read_long_counts_without_zero_rows_fills_zeros():
    wide = make_wide()
    wide.iloc[:, :-1] = np.random.default_rng(0).poisson(1.0, (30, 12))
    long = melt(wide, "taxon", "reads").query("reads > 0")
    assert_equals_wide(hdselect.read(long, outcome="y", prepare="none"), wide)


def test_read_long_table_two_value_columns_requires_options(read):
    wide = make_wide()
    add_noise_column(melt(wide, value="thickness"), "volume").to_csv("long.csv", index=False)
    with pytest.raises(ValueError, match=r"--id SampleID --variable-column Assay --value-column thickness.*--no-pivot"):
        read("long.csv")
    assert_equals_wide(read("long.csv", id="SampleID", variable_column="Assay", value_column="thickness"), wide)
    assert len(read("long.csv", pivot=False).X) == 360


def test_read_long_table_mistyped_value_column_raises():
    with pytest.raises(ValueError, match=r"no column 'NXP'"):
        hdselect.read(melt(make_wide()), outcome="y", value_column="NXP")


def test_read_long_table_unlabelled_replicates_raises():
    long = melt(make_wide())
    with pytest.raises(ValueError, match="sample S000 has several values of PROT0"):
        hdselect.read(pd.concat([long, long.assign(NPX=long["NPX"] + 0.1)]), outcome="y")


def test_read_long_table_conflicting_outcome_names_sample():
    long = melt(make_wide())
    long.loc[3, "y"] = 99
    with pytest.raises(ValueError, match="y has several values for the sample S003"):
        hdselect.read(long, outcome="y")


OCCASIONS = {
    "visit": [1, 2, 3],
    "when": ["baseline", "week 4", "week 8"],
    "tissue": ["liver", "lung", "skin"],
    "moment": [f"T{index}" for index in range(12)],
}


def make_repeated_measurements(name, levels, measurement_names, has_subject_outcome):
    rng = np.random.default_rng(0)
    table = pd.MultiIndex.from_product([[f"P{row:02}" for row in range(20)], levels], names=["subject", name])
    table = table.to_frame(index=False)
    table[measurement_names] = rng.normal(size=(len(table), len(measurement_names)))
    return table.assign(y=rng.normal(size=20).repeat(len(levels)) if has_subject_outcome else rng.random(len(table)))


@pytest.mark.parametrize("has_subject_outcome", [False, True])
@pytest.mark.parametrize("measurement_names", [["value"], ["wbc_count", "crp"], list("abcdefgh")])
@pytest.mark.parametrize("occasion", OCCASIONS)
def test_read_repeated_measurements_keeps_rows(occasion, measurement_names, has_subject_outcome):
    table = make_repeated_measurements(occasion, OCCASIONS[occasion], measurement_names, has_subject_outcome)
    dataset = hdselect.read(table, outcome="y")
    np.testing.assert_array_equal(dataset.X[measurement_names], table[measurement_names])


@pytest.mark.parametrize("name", ["compound", "muscle"])
def test_read_crossover_with_several_measurements_keeps_rows(name):
    table = make_repeated_measurements(name, ["x", "w", "z"], ["wbc_count", "a", "b", "c", "d"], True)
    assert len(hdselect.read(table, outcome="y").X) == 60


def test_read_repeated_measurements_of_total_protein_keeps_rows():
    table = make_repeated_measurements("visit", range(6), ["albumin"], True)
    table["protein"] = np.random.default_rng(1).integers(60, 80, len(table))
    assert len(hdselect.read(table, outcome="y").X) == 120


def test_read_long_table_unnamed_columns_takes_samples_from_sheet():
    wide = make_wide()
    long = melt(wide, "what", "reading").rename(columns={"SampleID": "who"})[["what", "who", "reading"]]
    assert_equals_wide(hdselect.read(long, wide[["y"]], outcome="y"), wide)


@pytest.mark.parametrize("options", [{}, {"value_column": "second"}])
def test_predict_and_validate_long_table_equal_wide_table(options):
    def convert(wide):
        long = melt(wide, value="second" if options else "NPX")
        return add_noise_column(long, "NPX" if options else "LOD")

    hdselect.analyse(hdselect.read(convert(make_wide()), outcome="y", **options), Lasso(), jobs=1).write(
        "out", report=False
    )
    model = hdselect.load("out")
    new = make_wide(seed=1)
    expected = model.predict(new)
    assert np.ptp(expected) > 1
    np.testing.assert_allclose(model.predict(convert(new).drop(columns="y")), expected)
    np.testing.assert_allclose(model.predict(convert(new[:1]).drop(columns="y")), expected[:1])
    pd.testing.assert_frame_equal(
        hdselect.validate("out", convert(new)).predictions, hdselect.validate("out", new).predictions
    )


def test_read_olink_long_and_wide_exports_agree(shared):
    directory = shared / "data/raw/olink"
    long = hdselect.read(directory / "olink_long.csv.gz", outcome="Treatment")
    wide = hdselect.read(directory / "npx_data1.xlsx", directory / "npx_data1_meta.csv", outcome="Treatment")
    pd.testing.assert_frame_equal(long.X, wide.X, rtol=1e-12)
    pd.testing.assert_series_equal(long.y, wide.y)
    assert long.X.shape == (156, 184)
    assert long.X.loc["A1", "CHL1"] == pytest.approx(12.9561425886431)
