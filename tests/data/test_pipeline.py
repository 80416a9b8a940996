"""Property tests: training, folds and `predict` compute the same features from the same table."""

from dataclasses import replace
from pathlib import Path

import bed_reader
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import hdselect as hd
from benchmarks import raw_data
from hdselect.data.frames import build_sparse_frame, is_sparse
from hdselect.data.imputation import compute_observed_medians
from hdselect.io import lazy_columns
from hdselect.workflow.persistence import serialize_model
from hdselect.workflow.saved_model import SavedModel
from hdselect.workflow.spls.steps import apply_log_transform

SAMPLE_COUNT = 48
ASSAY_GENERATORS = {
    "counts": raw_data.make_counts,
    "microbiome": raw_data.make_microbiome_counts,
    "intensities": raw_data.make_intensities,
    "log2": raw_data.make_intensities,
    "spectra": raw_data.make_spectra,
}
LAYOUTS = ["clinical", "logarithms", "detection_limits", "genotypes", *ASSAY_GENERATORS]


def make_clinical_table(rng):
    """Return numeric and categorical columns, each with a sixth of its values missing."""
    table = pd.DataFrame(rng.lognormal(size=(SAMPLE_COUNT, 3)), columns=["albumin", "ferritin", "urea"])
    table["smoker"] = rng.choice(["yes", "no"], SAMPLE_COUNT)
    table["histology"] = rng.choice(["ductal", "lobular", "mixed"], SAMPLE_COUNT)
    return table.mask(rng.random(table.shape) < 1 / 6).set_axis([f"s{row}" for row in range(SAMPLE_COUNT)])


def write_files(layout, seed, rows=slice(None)):
    """Write `rows` of a random cohort, and return the paths of its data files and the options that read them."""
    rng = np.random.default_rng(seed)
    clinical = make_clinical_table(rng)
    samples = pd.DataFrame(rng.normal(size=(SAMPLE_COUNT, 2)), clinical.index, ["y", "score"])
    samples.assign(sex=rng.choice(["F", "M"], SAMPLE_COUNT)).iloc[rows].to_csv("samples.csv")
    if layout == "detection_limits":
        clinical["urea"] = clinical["urea"].astype(object).mask(clinical["urea"] < 0.5, "<0.5")
    clinical.iloc[rows].to_csv("clinical.csv")
    options = {"outcome": "y", "covariates": ["score", "sex"]}
    if layout in ASSAY_GENERATORS:
        assay, _ = ASSAY_GENERATORS[layout](seed, n_samples=SAMPLE_COUNT)
        assay.set_axis(clinical.index).iloc[rows].to_csv("assay.csv")
        return ["assay.csv", "clinical.csv"], options | {"prepare": [layout, "none"]}
    if layout == "genotypes":
        dosages = rng.binomial(2, 0.3, (SAMPLE_COUNT, 300)).astype(float)
        dosages[rng.random(dosages.shape) < 0.02] = np.nan
        ids = clinical.index[rows].tolist()
        alleles = {"sid": [f"rs{index}" for index in range(300)], "allele_1": ["A"] * 300, "allele_2": ["G"] * 300}
        bed_reader.to_bed("assay.bed", dosages[rows], properties={"fid": ids, "iid": ids, **alleles})
        return ["assay.bed", "clinical.csv"], options
    return ["clinical.csv"], options


def read_dataset(layout, seed, rows=slice(None)):
    paths, options = write_files(layout, seed, rows)
    dataset = hd.read(paths, "samples.csv", **options)
    return apply_log_transform(dataset, ["albumin"]) if layout == "logarithms" else dataset


def predict_features(training, layout, seed, rows=slice(None)):
    """Return the features that a saved model of `training` computes from the files of `rows`."""
    estimator = hd.Marginal(n_jobs=1).fit(training.X.iloc[:, -3:], training.y)
    # With the identity as its coefficients, the model predicts its own features.
    estimator.coef_ = np.eye(training.X.shape[1])
    estimator.intercept_ = 0
    estimator.selected_ = np.ones(training.X.shape[1], dtype=bool)
    estimator.feature_names_in_ = training.X.columns.to_numpy(object)
    estimator.n_features_in_ = training.X.shape[1]
    model = replace(SavedModel.from_estimator(estimator, training), outcomes=training.X.columns.tolist())
    Path("model.npz").write_bytes(serialize_model(model))
    paths, _ = write_files(layout, seed, rows)
    predictions = hd.load("model.npz").predict_table(paths, "samples.csv", extrapolate=True, notes=[])
    return predictions.filter(like="prediction_").set_axis(model.variables, axis=1)


def assert_features_equal(actual, expected):
    # Beside genotypes, X has single precision.
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, check_column_type=False, rtol=1e-6, atol=1e-9)


def draw_fold(seed):
    rows = np.random.default_rng(seed).permutation(SAMPLE_COUNT)
    return np.sort(rows[12:]), np.sort(rows[:12])


@pytest.fixture(autouse=True)
def _keep_genotypes_compact(monkeypatch):
    monkeypatch.setattr(lazy_columns, "MAX_EAGER_CELLS", 0)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("layout", LAYOUTS)
def test_predict_training_table_gives_training_features(layout, seed):
    dataset = read_dataset(layout, seed)
    assert_features_equal(predict_features(dataset, layout, seed), dataset.X)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("layout", LAYOUTS)
def test_split_held_out_features_equal_those_of_saved_fold_model(layout, seed):
    train, test = draw_fold(seed)
    training, X_test = read_dataset(layout, seed).split(train, test)
    assert_features_equal(predict_features(training, layout, seed, test), X_test)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("layout", ["clinical", "genotypes", "counts", "intensities"])
def test_split_held_out_features_equal_those_of_model_read_from_training_rows(layout, seed):
    train, test = draw_fold(seed)
    _, X_test = read_dataset(layout, seed).split(train, test)
    assert_features_equal(predict_features(read_dataset(layout, seed, train), layout, seed, test), X_test)


@pytest.mark.parametrize("levels", [["no", "yes"], ["ductal", "lobular", "mixed"]])
def test_split_missing_category_gets_most_frequent_level_of_training_rows(levels):
    rng = np.random.default_rng(0)
    labels = [*[levels[-1]] * 8, *levels * 3, None, *[levels[0]] * 15, None]
    table = pd.DataFrame({"y": rng.normal(size=len(labels)), "x": rng.normal(size=len(labels)), "kind": labels})
    dataset = hd.read(table, outcome="y")
    rows = np.arange(len(labels))
    training, X_test = dataset.split(rows[:-16], rows[-16:])
    indicator = f"kind={levels[-1]}"
    assert dataset.X[indicator].iloc[[-17, -1]].tolist() == [0, 0]
    assert training.X[indicator].iloc[-1] == 1
    assert X_test[indicator].tolist() == [0] * 15 + [1]


def test_split_sparse_features_are_imputed_and_stay_sparse():
    dataset = read_dataset("clinical", 0)
    compact = replace(dataset, X=build_sparse_frame(sparse.csc_matrix(dataset.X), dataset.X.columns))
    _, X_test = compact.split(*draw_fold(0))
    assert is_sparse(X_test)
    np.testing.assert_array_equal(X_test, dataset.split(*draw_fold(0))[1])


def test_split_leaves_dataset_unchanged():
    dataset = read_dataset("clinical", 0)
    expected = dataset.X.copy()
    dataset.split(np.arange(20), np.arange(SAMPLE_COUNT))
    pd.testing.assert_frame_equal(dataset.X, expected)


@pytest.mark.parametrize(("low", "high"), [(0, 3), (1, 3), (-5, 90)])
def test_compute_observed_medians_int8_equals_lower_quantile(low, high):
    rng = np.random.default_rng(0)
    values = rng.integers(low, high, (12, 200), dtype=np.int8)
    is_observed = rng.random(values.shape) < 0.8
    expected = np.nanquantile(np.where(is_observed, values, np.nan), 0.5, axis=0, method="lower")
    np.testing.assert_array_equal(compute_observed_medians(values, is_observed), expected)
