"""Raw assay tables from reading to prediction: type inference, folds, saved models, joins, filters and annotations."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hdselect as hd
from benchmarks import raw_data
from benchmarks.messy_tables import FEATURE_GENERATORS
from hdselect import InputError
from hdselect.data.inference.assay_types import infer_assay_type
from hdselect.preprocessing import PREPARATIONS, Counts

GENERATORS = {
    "counts": lambda: raw_data.make_counts(0, n_informative=5, depth=0.4),
    "microbiome": lambda: raw_data.make_microbiome_counts(0, n_informative=15),
    "intensities": lambda: raw_data.make_intensities(0, n_informative=5),
    "spectra": lambda: raw_data.make_spectra(0),
    "log2": lambda: raw_data.make_counts(0, n_features=20, n_informative=5),
}


def _read_dataset(X, y, **options):
    return hd.read(X.assign(y=y), outcome="y", **options)


def _get_notes(dataset, kind):
    return [note for note in dataset.notes if note.kind == kind]


@pytest.mark.parametrize("name", ["counts", "microbiome", "intensities"])
def test_read_raw_table_without_prepare_raises(name):
    X, y = GENERATORS[name]()
    for table in [X, np.log2(X[X > 0]), X.round()] if name == "intensities" else [X, X.iloc[:, :60]]:
        with pytest.raises(InputError, match=f"prepare='{name}'"):
            _read_dataset(table, y)
        assert not _read_dataset(table, y, prepare="none").pipeline.assay_transformers


def test_read_genotypes_scores_and_normalized_data_needs_no_prepare():
    rng = np.random.default_rng(0)
    counts, y = raw_data.make_counts(0, 60)
    shape = counts.shape
    mean_volumes = np.geomspace(200, 1e5, 80)
    tables = [
        rng.binomial(2, rng.uniform(0.01, 0.5, 400), shape),
        rng.integers(1, 6, shape),
        rng.integers(0, 91, shape),
        rng.normal(mean_volumes, mean_volumes / 10, (60, 80)).round(),
        np.where(rng.random(shape) < 0.2, np.nan, rng.normal(np.arange(400), 1, shape)),
        np.log2(counts + 1),
        counts.div(counts.sum(axis=1), axis=0) * 1e6,
        Counts().fit_transform(counts),
    ]
    for table in tables:
        assert _read_dataset(pd.DataFrame(table).add_prefix("v"), y).n_variables > 50


@pytest.mark.parametrize("kind", FEATURE_GENERATORS)
def test_infer_assay_type_simulated_tables_detects_only_counts(kind):
    rng = np.random.default_rng(0)
    tables = [FEATURE_GENERATORS[kind](rng, (n, p)).astype(float) for n in (12, 40, 150) for p in (60, 100, 400)]
    assay_types = [infer_assay_type(table, table.shape[1]) for table in tables]
    if "counts" in kind:
        assert assay_types.count("counts") >= 6
    else:
        assert not any(assay_types)


@pytest.mark.slow
@pytest.mark.parametrize("name", GENERATORS)
def test_split_raw_assay_fits_preparation_on_training_rows(name):
    X, y = GENERATORS[name]()
    test, train = np.split(np.arange(len(X)), [6])
    training, X_test = _read_dataset(X, y, prepare=name).split(train, test)
    reference = PREPARATIONS[name]().fit(X.iloc[train], y[train])
    np.testing.assert_allclose(training.X, reference.transform(X.iloc[train])[training.X.columns])
    np.testing.assert_allclose(X_test, reference.transform(X.iloc[test])[training.X.columns])


def test_split_missing_values_imputes_training_median(cohort):
    cohort.iloc[[0, 20], 1] = np.nan
    training, X_test = hd.read(cohort, outcome="y").split(np.arange(10, 40), np.arange(10))
    expected = cohort["MYC"].iloc[10:].median()
    assert X_test["MYC"].iloc[0] == expected
    assert training.X["MYC"].iloc[10] == expected


@pytest.mark.slow
@pytest.mark.parametrize("name", GENERATORS)
def test_saved_model_single_raw_sample_matches_training_score(name):
    X, y = GENERATORS[name]()
    result = hd.analyse(_read_dataset(X, y, prepare=name), hd.Marginal(n_jobs=1), out="out", report=False)
    model = hd.load("out")
    expected = result.dataset.X[model.variables] @ model.coef
    expected = expected.to_numpy() + model.intercept
    assert np.ptp(expected) > 0
    X.iloc[[3], ::-1].to_csv("row.csv")
    X.iloc[[3]].T.to_csv("column.csv")
    for single_sample in ("row.csv", "column.csv", X.iloc[[3]], X.to_numpy()[3:4]):
        np.testing.assert_allclose(model.decision_function(single_sample), expected[[3]])
    assert result.dataset.pipeline.assay_transformers[0].preparation.describe() in " ".join(result.content.methods)
    if name == "log2":
        np.testing.assert_allclose(model.decision_function(X[model.variables]), expected)
        return
    with pytest.raises(InputError, match="whole raw table"):
        model.predict(X[model.columns[: len(model.columns) // 2]])


def test_predict_counts_tolerates_absent_genes_and_rejects_prepared_values():
    X, y = GENERATORS["counts"]()
    dataset = _read_dataset(X, y, prepare=Counts(min_count=5))
    hd.analyse(dataset, hd.Marginal(n_jobs=1), out="out", report=False)
    model = hd.load("out")
    with pytest.warns(hd.DataWarning, match="Prepared without 9 variables"):
        subset_scores = model.decision_function(X.drop(columns=model.columns[-9:]))
    assert np.corrcoef(subset_scores, model.decision_function(X))[0, 1] > 0.999
    with pytest.raises(InputError, match="prepared already"):
        model.predict(dataset.X)


def test_read_spectra_with_extra_column_prepares_only_wavelengths():
    X, y = raw_data.make_spectra(0)
    dataset = _read_dataset(
        X.assign(moisture=np.cos(y * 99)), y, prepare="spectra", steps="snv", wavelengths=(1100, 1300)
    )
    assert dataset.X.columns[[0, -2, -1]].tolist() == ["1100", "1300", "moisture"]
    np.testing.assert_allclose(dataset.X.iloc[:, :-1].std(axis=1, ddof=0), 1)
    assert not dataset.is_spectra
    assert _read_dataset(X, y, prepare="spectra", steps="none").is_spectra


def test_read_counts_with_clinical_column_leaves_it_unchanged():
    X, y = raw_data.make_counts(0)
    bmi = np.random.default_rng(0).normal(25, 3, len(X)).round(1)
    np.testing.assert_array_equal(_read_dataset(X.assign(bmi=bmi), y, prepare="counts").X["bmi"], bmi)


def test_read_technical_confounding_is_noted_and_plotted():
    X, y = GENERATORS["counts"]()
    [corrected], [uncorrected, *_] = (
        _get_notes(_read_dataset(X, y, prepare=preparation), "technical") for preparation in ("counts", "none")
    )
    assert corrected.items == ["Sequencing depth"]
    assert not corrected.warning
    assert uncorrected.items == ["Sequencing depth"]
    assert uncorrected.warning
    rng = np.random.default_rng(0)
    clean = pd.DataFrame(rng.normal(size=X.shape), X.index, X.columns)
    assert not _get_notes(_read_dataset(clean, y), "technical")
    assert not _get_notes(_read_dataset(clean, y), "far_samples")
    assert "overall level" in _get_notes(_read_dataset(clean.add(y / 2, axis=0), y), "technical")[0].text
    missing_in_cases = clean.mask(rng.random(X.shape) < y[:, None] / 9)
    assert "missing" in _get_notes(_read_dataset(missing_in_cases, y), "technical")[0].text
    clean.loc["s7"] *= 3
    assert _get_notes(_read_dataset(clean, y), "far_samples")[0].items == ["s7"]
    hd.analyse(_read_dataset(clean, y), hd.Marginal(n_jobs=1), out="out")
    assert "s7" in Path("out/figures/samples.svg").read_text("utf-8")


@pytest.mark.slow
def test_cli_multiple_feature_tables_are_joined_for_fit_and_predict(hdselect, read):
    X, y = raw_data.make_counts(0, n_informative=1)
    proteins = pd.DataFrame(np.random.default_rng(1).normal(size=(40, 5)), X.index, X.columns[:5])
    y = 3 * y + proteins["g4"].to_numpy()
    X.T.to_csv("mrna.tsv.gz", sep="\t")
    proteins.assign(y=y).iloc[:1:-1].to_csv("rppa.csv")
    assert "--prepare mrna=counts" in hdselect("hilasso mrna.tsv.gz rppa.csv --outcome y", 1)
    hdselect("hilasso mrna.tsv.gz rppa.csv --outcome y --prepare counts,none --no-report --jobs 1 --out out")
    table = pd.read_csv("out/variables.csv", index_col=0)
    assert {"mrna:g0", "rppa:g4"} <= set(table.index[table["selected"]])
    dataset = hd.read({"a": X, "b": proteins.assign(y=y)}, outcome="y", prepare={"a": Counts()}, exclude="b:g1")
    assert dataset.X.filter(regex=":(g1|y)$").columns.tolist() == ["a:g1"]
    np.testing.assert_allclose(dataset.X["b:g4"], proteins["g4"])
    hdselect("predict out rppa.csv mrna.tsv.gz")
    predicted = pd.read_csv("out/predictions.csv", index_col=0)["prediction"]
    assert len(predicted) == 38
    assert predicted.corr(pd.Series(y, X.index)) > 0.9
    np.testing.assert_allclose(hd.load("out").predict([X, proteins])[2:], predicted[X.index[2:]], atol=1e-4)
    assert "values of training samples" in hdselect("validate out mrna.tsv.gz rppa.csv --where y>0 --no-report", 1)
    assert "needs 2 tables" in hdselect("predict out rppa.csv", 1)


def test_read_where_filters_rows_without_evaluating_code(cohort):
    samples = pd.DataFrame(
        {"dx": np.tile(["cancer", "Normal", "adenoma", ""], 10), "age": np.arange(40.0) % 37}, cohort.index
    )

    def select_sample_ids(*where):
        return hd.read(cohort, samples, outcome="y", where=where).X.index.tolist()

    assert select_sample_ids("dx=cancer, normal") == samples.index[samples["dx"].isin(["cancer", "Normal"])].tolist()
    assert (
        select_sample_ids("dx != cancer", "age>=20")
        == samples.query("dx in ['Normal', 'adenoma'] and age >= 20").index.tolist()
    )
    assert hd.read(cohort.T, outcome="y", where="sample!=S00,S02").X.index[:2].tolist() == ["S01", "S03"]
    for where, message in [
        ("dx=cancr", "never 'cancr'. It holds cancer"),
        ("dx", "takes COLUMN=A,B"),
        ("age>1+1", "must compare with a number"),
        ("stage=1", "no column 'stage'"),
        ("age>99", "No sample has age>99"),
    ]:
        with pytest.raises(InputError, match=message):
            select_sample_ids(where)


@pytest.mark.slow
def test_read_annotation_or_symbol_column_labels_variables(cohort, hdselect):
    probes = cohort.set_axis([*(f"{n}_at" for n in range(6)), "y"], axis=1)
    probes.to_csv("data.csv")
    annotation = pd.DataFrame({"GB_ACC": "U1", "Gene Symbol": [*cohort.columns[:5], "---"]}, probes.columns[:6])
    annotation.rename_axis("ID").to_csv("platform.txt", sep="\t")
    assert "TP53 (0_at)" in hdselect("hilasso data.csv --outcome y --annotation platform.txt --jobs 1 --out out")
    assert pd.read_csv("out/variables.csv", index_col=0).loc["1_at", "symbol"] == "MYC"
    assert "TP53 (0_at)" in Path("out/report.html").read_text("utf-8")
    dataset = hd.read(annotation.join(probes.T), cohort[["y"]], outcome="y")
    assert dataset.labels == dict(zip(probes.columns[:5], cohort.columns[:5], strict=True))
    with pytest.raises(InputError, match="names none of the variables"):
        hd.read(cohort, outcome="y", annotation=annotation.iloc[5:])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prepare": "count"}, "must be one of"),
        ({"prepare": ["counts", "none"]}, "2 preparations for 1 table"),
        ({"prepare": "mirna=counts"}, "no table is called 'mirna'"),
        ({"steps": "snv"}, "needs prepare='spectra'"),
        ({"prepare": "counts"}, "counts cannot be negative"),
    ],
)
def test_read_invalid_preparation_options_raises(cohort, options, message):
    with pytest.raises(InputError, match=message):
        hd.read(cohort, outcome="y", **options)
