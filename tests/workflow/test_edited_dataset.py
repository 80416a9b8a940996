"""`analyse` uses the `Dataset` that it is given, and reads no file again."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hdselect as hd
from benchmarks import raw_data
from hdselect.baselines import Lasso
from hdselect.data import layouts
from hdselect.data.options import DatasetOptions

ANALYSES = {
    "hold_out": (hd.Marginal(), {"hold_out": "site"}),
    "by": ("spls", {"by": "site", "max_components": 2}),
    "covariates": (hd.Marginal(covariates=["g2", "age"]), {}),
}
RAW_TABLES = {
    "counts": raw_data.make_counts,
    "microbiome": raw_data.make_microbiome_counts,
    "intensities": raw_data.make_intensities,
}
RAW_TABLES["spectra"] = raw_data.make_spectra


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    index = pd.Index([f"S{row}" for row in range(60)], name="sample")
    table = pd.DataFrame(rng.normal(size=(60, 8)), index).add_prefix("g")
    table["y"] = 2 * table["g0"] + rng.normal(size=60)
    return table.assign(age=rng.normal(60, 9, 60).round(1), site=np.tile(["Oslo", "Lima", "Pune"], 20))


def read_counts(**options):
    counts, y = raw_data.make_counts(0, n_samples=42, n_features=120)
    return hd.read(counts.assign(y=y, site=np.tile(list("ABC"), 14)), outcome="y", prepare="counts", **options)


def run_analysis(dataset, name):
    method, options = ANALYSES[name]
    return hd.analyse(dataset, method, jobs=1, **options)


def test_sample_metadata_with_sample_table_has_all_its_columns(table):
    samples = table[["y", "age", "site"]].assign(tube=[f"{row:03}" for row in range(60)])
    samples.loc["S3", "site"] = np.nan
    dataset = hd.read(table.filter(like="g").drop(columns="age"), samples[::-1], outcome="y")
    pd.testing.assert_frame_equal(dataset.sample_metadata[list(samples)], samples, check_index_type=False)


def test_sample_metadata_of_wide_table_omits_assay():
    assert set(read_counts().sample_metadata) - {"sample"} == {"y", "site"}


def test_sample_metadata_after_take_and_split_follows_rows(table):
    dataset = hd.read(table, outcome="y")
    rows = np.arange(50, 10, -1)
    assert dataset.take(rows).sample_metadata["age"].tolist() == table["age"].iloc[rows].tolist()
    assert dataset.split(rows, np.arange(5))[0].sample_metadata.index.tolist() == table.index[rows].tolist()


@pytest.mark.parametrize("name", ANALYSES)
def test_analyse_with_edited_dataset_keeps_every_edit(table, name):
    dataset = hd.read(table, outcome="y").take(np.arange(45))
    permuted = np.random.default_rng(1).permutation(dataset.y)
    result = run_analysis(replace(dataset, X=dataset.X.drop(columns="g1"), y=permuted), name)
    assert result.dataset.y.tolist() == permuted.tolist()
    assert "g1" not in result.table.index


@pytest.mark.parametrize("name", ANALYSES)
def test_analyse_after_file_is_deleted_succeeds(table, name):
    table.to_csv("data.csv")
    dataset = hd.read("data.csv", outcome="y")
    Path("data.csv").unlink()
    assert "g0" in run_analysis(dataset, name).selected


@pytest.mark.slow
@pytest.mark.parametrize("command", ["analyse --no-rankings --panel 1 --hold-out site", "spls --by site"])
def test_command_with_site_column_parses_file_once(table, hdselect, monkeypatch, command):
    table.to_csv("data.csv")
    paths = []
    read_table = layouts.read_table
    monkeypatch.setattr(
        layouts, "read_table", lambda path, *arguments: paths.append(path) or read_table(path, *arguments)
    )
    hdselect(f"{command} data.csv --outcome y --no-report --jobs 1")
    assert paths == [Path("data.csv")]


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["single", "sample_table", "two_assays", "counts"])
@pytest.mark.parametrize("site_values", [["Oslo", "Lima", "Pune"], [10, 2, 3]])
@pytest.mark.parametrize("covariates", [[], ["age"], ["site", "age"]])
def test_hold_out_on_dataset_equals_hold_out_on_files(table, layout, site_values, covariates):
    table["site"] = pd.Series(np.tile(site_values, 20), table.index).mask(table.index.isin(["S1", "S7"]))
    table.loc[["S1", "S20", "S30"], "g3"] = np.nan
    samples = table[["y", "age", "site"]]
    genes = table.drop(columns=["y", "age", "site"])
    counts = raw_data.make_counts(0, n_samples=60, n_features=120)[0].set_axis(table.index)
    tables = {
        "single": (table, None),
        "sample_table": (genes, samples),
        "two_assays": ({"clinic": table, "rna": counts}, None),
        "counts": (counts, samples),
    }[layout]
    preparation = {"counts": "counts", "two_assays": ["none", "counts"]}.get(layout)
    options = {"outcome": "y", "covariates": covariates, "prepare": preparation}
    expected = run_analysis(DatasetOptions.from_arguments(*tables, **options), "hold_out")
    actual = run_analysis(hd.read(*tables, **options), "hold_out")
    pd.testing.assert_frame_equal(actual.dataset.X, expected.dataset.X)
    assert actual.render_files(report=False) == expected.render_files(report=False)
    assert sorted(map(str, actual.notes)) == sorted(map(str, expected.notes))


def test_estimator_covariate_among_counts_equals_covariate_given_to_read():
    dataset = read_counts()
    gene = dataset.X.columns[3]
    actual = hd.analyse(dataset, hd.Marginal(covariates=gene)).dataset
    pd.testing.assert_frame_equal(actual.X, read_counts(covariates=gene).X)


def test_estimator_covariate_with_incomplete_copy_among_predictors_is_not_imputed(table):
    data = table.drop(columns=["y", "site"])
    data.loc[["S0", "S1"], "age"] = np.nan
    dataset = hd.read(data, table[["y", "age"]], outcome="y")
    dataset = hd.analyse(dataset, hd.Marginal(covariates="age")).dataset
    _, X_test = dataset.split(np.arange(10, 60), np.arange(10))
    assert X_test["age"].tolist() == table["age"][:10].tolist()
    assert "filled" not in [note.kind for note in dataset.notes]


def test_add_covariates_beside_genotypes_keeps_them_as_bytes(table):
    dataset = hd.read(table, outcome="y", covariates="age", exclude="site")
    genotypes = (dataset.X.drop(columns="age") > 0).astype(np.int8)
    dataset = replace(dataset, X=genotypes.assign(age=dataset.X["age"].astype(np.float32)))
    assert hd.analyse(dataset, hd.Marginal(), hold_out="site").dataset.X.dtypes.equals(dataset.X.dtypes)


def test_hold_out_with_edited_metadata_uses_new_column(table):
    dataset = hd.read(table, outcome="y")
    dataset.sample_metadata["ward"] = np.repeat(list("abcd"), 15)
    assert hd.analyse(dataset, hd.Marginal(), hold_out="ward").dataset.sites.tolist() == sorted("abcd" * 15)


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"outcome": "dead"}, "(20 samples) against 0 (10)"), ({"outcome": "age", "event": "dead"}, "20 events and 10 c")],
)
def test_analyse_with_subset_recounts_outcome_note(table, options, expected):
    dataset = hd.read(table.assign(dead=[0, 1, 1] * 20), exclude="site", **options).take(np.arange(30))
    assert any(expected in note.text for note in hd.analyse(dataset, hd.Marginal(), cv=0).notes)


def test_hold_out_naming_outcome_raises(table):
    with pytest.raises(hd.InputError, match="y is the outcome"):
        hd.analyse(hd.read(table, outcome="y"), hd.Marginal(), hold_out="y")


def test_analyse_with_replaced_rows_aligns_metadata(table):
    dataset = hd.read(table, outcome="y")
    result = run_analysis(replace(dataset, X=dataset.X.iloc[20:], y=dataset.y.iloc[20:]), "hold_out")
    assert result.dataset.sites.tolist() == table["site"].iloc[20:].tolist()


@pytest.mark.parametrize("field", ["groups", "weights", "missing_mask", "raw_assays"])
@pytest.mark.parametrize("rows", [slice(30), slice(None, None, -1)])
def test_analyse_with_misaligned_field_raises(table, field, rows):
    table.loc["S0", "g3"] = np.nan if field == "missing_mask" else 0
    options = {field: "age"} if field in ("groups", "weights") else {}
    dataset = read_counts() if field == "raw_assays" else hd.read(table, outcome="y", **options)
    with pytest.raises(hd.InputError, match=rf"{field}.*Dataset\.take"):
        hd.analyse(replace(dataset, X=dataset.X.iloc[rows], y=dataset.y.iloc[rows]), Lasso())


def test_analyse_with_shuffled_y_index_raises(table):
    dataset = hd.read(table, outcome="y")
    with pytest.raises(hd.InputError, match="set_axis"):
        hd.analyse(replace(dataset, y=dataset.y.sample(frac=1, random_state=0)), Lasso())


@pytest.mark.slow
@pytest.mark.parametrize("preparation", RAW_TABLES)
def test_analyse_with_edited_prepared_value_raises(preparation):
    X, y = RAW_TABLES[preparation](0)
    dataset = hd.read(X.assign(y=y), outcome="y", prepare=preparation).take(np.arange(2, len(y)))
    assert hd.analyse(dataset, hd.Marginal()).dataset.n_samples == len(y) - 2
    edited = dataset.X.copy()
    edited.iloc[0, 0] += edited.iloc[:, 0].std()
    with pytest.raises(hd.InputError, match=r"no longer matches Dataset\.raw_assays"):
        hd.analyse(replace(dataset, X=edited), hd.Marginal())
    advised = replace(dataset, X=edited, raw_assays=())
    pd.testing.assert_frame_equal(hd.analyse(advised, Lasso(), cv=2).dataset.X, edited)
    pd.testing.assert_frame_equal(advised.split(np.arange(10), np.arange(10, 12))[0].X, edited[:10])


def test_analyse_with_edited_imputed_value_raises(table):
    table.loc[["S0", "S1"], "g3"] = np.nan
    dataset = hd.read(table, outcome="y")
    edited = dataset.X.copy()
    edited.loc["S0", "g3"] = 1.5
    with pytest.raises(hd.InputError, match=r"no longer matches Dataset\.missing_mask in g3"):
        hd.analyse(replace(dataset, X=edited), hd.Marginal())
    advised = replace(dataset, X=edited, missing_mask=None)
    pd.testing.assert_frame_equal(hd.analyse(advised, Lasso(), cv=2).dataset.X, edited)
    pd.testing.assert_frame_equal(advised.split(np.arange(10), np.arange(10, 12))[0].X, edited[:10])


def test_split_after_dropping_prepared_column_omits_it():
    dataset = read_counts()
    gene = dataset.X.columns[0]
    training, X_test = replace(dataset, X=dataset.X.drop(columns=gene)).split(np.arange(6, 42), np.arange(6))
    assert gene not in training.X
    assert X_test.columns.equals(training.X.columns)


def test_analyse_after_dropping_covariate_does_not_adjust_for_it(table):
    dataset = hd.read(table, outcome="y", covariates=["age", "site"])
    result = hd.analyse(replace(dataset, X=dataset.X.drop(columns="age")), hd.Marginal())
    assert result.dataset.covariates == []
    assert result.dataset.strata.name == "site"


def test_result_of_permuted_outcome_does_not_overwrite_real_result(table):
    dataset = hd.read(table, outcome="y")
    hd.analyse(dataset, hd.Marginal(), out="out", report=False)
    with pytest.raises(hd.InputError, match="a different result"):
        hd.analyse(replace(dataset, y=dataset.y.to_numpy()[::-1]), hd.Marginal(), out="out", report=False)
