"""Small inputs that are easy to misread. Each is read correctly, or raises an error that names the option to set."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

CASE_DIRECTORY = Path(__file__).parents[1] / "reference" / "files"


@pytest.fixture
def read_case(read):
    def read_directory(name, **options):
        return read(*sorted((CASE_DIRECTORY / name).iterdir()), **options)

    return read_directory


def get_top_features(dataset, n_features):
    """Return the features most correlated with the outcome. After a wrong join, none would exceed the threshold."""
    correlations = dataset.X.drop(columns=dataset.covariates).corrwith(dataset.y).abs().nlargest(n_features)
    assert correlations.min() > 0.4
    return sorted(correlations.index)


@pytest.mark.parametrize(
    ("name", "n_samples", "n_variables", "true_features"),
    [
        ("row-numbers-from-r", 38, 10, ["g1", "g2"]),
        ("row-numbers-from-pandas", 60, 20, ["g1", "g2"]),
        ("run-order", 60, 20, ["g1", "g2"]),
        ("numeric-patient-id", 60, 20, ["g1", "g2"]),
        ("id-in-second-column", 40, 5, ["a"]),
        ("numeric-header", 60, 20, ["g1", "g2"]),
        ("leading-zeros", 250, 20, ["g1", "g2"]),
        ("r-list", 40, 6, ["g1"]),
        ("parquet-range-index", 40, None, ["g1"]),
        ("summary-rows", 60, 21, ["g1", "g2"]),
    ],
)
def test_read_ambiguous_ids_preserves_signal(name, n_samples, n_variables, true_features, read_case):
    dataset = read_case(name)
    assert dataset.n_samples == n_samples
    if n_variables is not None:
        assert dataset.n_variables == n_variables
    assert get_top_features(dataset, len(true_features)) == true_features
    assert "joined_by_row_order" not in [note.kind for note in dataset.notes]


def test_read_r_integer_row_names_joins_by_id(read):
    path = CASE_DIRECTORY / "r-integer-row-names" / "data.RData"
    assert get_top_features(read(f"{path}::a", f"{path}::b"), 1) == ["g1"]


def test_read_feature_named_like_outcome_keeps_feature(read_case):
    assert get_top_features(read_case("outcome-named-like-a-predictor", outcome="V1"), 1) == ["V1"]


@pytest.mark.parametrize(
    ("name", "n_groups"), [("replicates-in-ids", 20), ("patient-in-sample-sheet", 20), ("pasted-twice", 30)]
)
def test_read_replicates_infers_groups(name, n_groups, read_case):
    dataset = read_case(name)
    assert len(set(dataset.groups)) == n_groups
    assert (dataset.y.groupby(dataset.groups).nunique() == 1).all()
    assert read_case(name, independent=True).groups is None


SURVIVAL_OPTIONS = {"outcome": "OS_MONTHS", "event": "OS_STATUS", "id_length": 12}
AMBIGUOUS_CASES = {
    "tumours-and-normals": (
        SURVIVAL_OPTIONS,
        "--tissue tumour",
        {"tissue": "tumour"},
        lambda dataset: dataset.n_samples == 40,
    ),
    "code-in-outcome": (
        {},
        "--na y=-999",
        {"na": "y=-999"},
        lambda dataset: get_top_features(dataset, 2) == ["g1", "g2"],
    ),
    "code-in-predictor": (
        {},
        "--na g1=999",
        {"na": "g1=999"},
        lambda dataset: get_top_features(dataset, 2) == ["g1", "g2"],
    ),
    "code-in-classes": (
        {},
        "--na y=9",
        {"na": "y=9"},
        lambda dataset: (dataset.classes, dataset.n_samples) == (["0", "1"], 58),
    ),
    "classes-as-numbers": (
        {},
        "--kind classes",
        {"kind": "classes"},
        lambda dataset: dataset.classes == ["1", "2", "3"],
    ),
    "event-named-alive": (
        {"outcome": "time", "event": "alive"},
        "--event-value 0",
        {"event_value": 0},
        lambda dataset: dataset.y["event"].tolist()[:2] == [False, True],
    ),
    "thousands-dots": (
        {},
        "--decimal ,",
        {"decimal": ","},
        lambda dataset: dataset.X.iloc[0, :2].tolist() == [1022, 788],
    ),
}


@pytest.mark.parametrize("name", AMBIGUOUS_CASES)
def test_read_ambiguous_input_raises_and_names_option(name, read_case):
    options, expected_hint, extra_options, is_expected = AMBIGUOUS_CASES[name]
    with pytest.raises(ValueError, match=re.escape(expected_hint)):
        read_case(name, **options)
    assert is_expected(read_case(name, **options, **extra_options))


def test_read_plink_phenotype_drops_missing_codes(read_case):
    dataset = read_case("plink-phenotype", outcome="PHENOTYPE")
    assert dataset.classes == ["1", "2"]
    assert dataset.n_samples == 37
    assert all(name.startswith("rs") for name in dataset.X)


def test_read_integer_coded_site_encodes_categories(read_case):
    assert len(read_case("site-as-number", covariates="site").covariates) == 7
    assert read_case("site-as-number", covariates="site", numeric="site").covariates == ["site"]


def test_read_value_labels_orders_classes_by_code(read_case):
    assert read_case("value-labels").classes == ["CN", "AD"]


def test_read_workbook_with_decimal_comma_preserves_float_cells(read_case):
    dataset = read_case("decimal-option-and-excel", covariates="height", decimal=",")
    assert dataset.X.iloc[0][["a", "height"]].tolist() == [8.126, 1.263]


def test_read_classes_in_first_row_finds_outcome(read_case):
    dataset = read_case("classes-in-first-row")
    assert dataset.classes == ["ctl", "case"]
    assert dataset.X.shape == (60, 20)
    assert dataset.X.index[0] == "S001"


def test_read_below_detection_limit_imputes_below_minimum(read_case):
    raw_text = pd.read_csv(CASE_DIRECTORY / "below-detection" / "data.csv")["g1"].to_numpy()
    for options in {}, {"na": "<LOD"}:
        values = read_case("below-detection", **options).X["g1"].to_numpy()
        assert values[raw_text == "<LOD"].max() < values[raw_text != "<LOD"].min()
        np.testing.assert_array_equal(values[raw_text != "<LOD"], raw_text[raw_text != "<LOD"].astype(float))


def test_read_categorical_feature_encodes_every_level(read_case):
    dataset = read_case("factor-reference-level")
    assert dataset.X.filter(like="kind=").shape[1] == 5
    assert dataset.X.corrwith(dataset.y).abs().idxmax() == "kind=a"
