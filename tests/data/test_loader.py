"""Conversion of a table to X and y: every change is correct and is recorded in a note."""

import numpy as np
import pandas as pd
import pytest

GENES = ["TP53", "MYC", "EGFR", "BID", "ID1", "KRAS"]


@pytest.fixture
def read_with_notes(read):
    """Return a function that reads a table through a CSV file, and returns the data set and its notes by kind."""

    def write_and_read(table, index=True, **options):
        table.to_csv("data.csv", index=index)
        dataset = read("data.csv", **options)
        assert np.isfinite(dataset.X.to_numpy()).all()
        return dataset, {note.kind: note for note in dataset.notes}

    return write_and_read


def replace_cell(table, row, column, value):
    table = table.astype({column: object})
    table.loc[row, column] = value
    return table


SHUFFLED = np.random.default_rng(0).permutation(40)


@pytest.mark.parametrize(
    ("position", "name", "values"),
    [
        (0, "Unnamed: 0", range(40)),
        (0, "MRN", 50_000 + 13 * SHUFFLED),
        (0, "code", 50_000 + 13 * SHUFFLED),
        (3, "n", range(1, 41)),
        (3, "order", SHUFFLED),
        (3, "row", np.arange(40) * 3 // 2),
        (0, "who", [f"P{number // 3 * 2 + number % 2}" for number in range(40)]),
        (3, "Patient ID", SHUFFLED // 2),
        (3, "label", [f"tube {number}" for number in SHUFFLED]),
        (3, "seen", [f"{number % 28 + 1:02}.{number % 12 + 1:02}.2024" for number in range(40)]),
    ],
)
def test_read_id_column_is_excluded_and_noted(position, name, values, cohort, read_with_notes):
    cohort.insert(position, name, values)
    dataset, notes = read_with_notes(cohort, index=False)
    assert dataset.X.columns.tolist() == GENES
    assert any(name in note.items for note in notes.values())


def test_read_counts_and_kept_columns_remain_predictors(cohort, read_with_notes):
    counts = (cohort[GENES] * 1000 + 5000).round().astype(int).assign(y=cohort["y"])
    assert read_with_notes(counts, index=False)[0].X.columns.tolist() == GENES
    assert "year" in read_with_notes(cohort.assign(year=range(1980, 2020)), keep=["year"])[0].X


def test_read_duplicate_names_are_numbered(cohort, read_with_notes):
    cohort.columns = ["g", "g", "g (2)", "g.1", "g", "h", "y"]
    dataset, notes = read_with_notes(cohort)
    assert dataset.X.columns.tolist() == ["g", "g (3)", "g (2)", "g.1", "g (4)", "h"]
    np.testing.assert_array_equal(dataset.X, cohort.iloc[:, :-1])
    assert notes["renamed"].items == ["g (3)", "g (4)"]
    with pytest.raises(ValueError, match="3 columns called 'g'"):
        read_with_notes(cohort, outcome="g")


def test_read_categorical_columns_are_one_hot_encoded(cohort, read_with_notes):
    table = cohort[["y"]].assign(
        sex=["male", "Female", "female ", "male", "Female"] * 8,
        drug=["None", "A", "None", "B", "NA"] * 8,
        er=["+", "-"] * 20,
        snp=["AA", "Aa", "aa", "AA"] * 10,
        flag=[True, False] * 20,
        site=[1, 2, 3, 3] * 10,
    )
    dataset, _ = read_with_notes(table, categorical=["site"])
    assert dataset.X.iloc[:5].astype(int).to_dict("list") == {
        "sex=male": [1, 0, 0, 1, 0],
        "drug=A": [0, 1, 0, 0, 0],
        "drug=B": [0, 0, 0, 1, 0],
        "drug=None": [1, 0, 1, 0, 1],
        "er=-": [0, 1, 0, 1, 0],
        "snp=AA": [1, 0, 0, 1, 1],
        "snp=Aa": [0, 1, 0, 0, 0],
        "snp=aa": [0, 0, 1, 0, 0],
        "flag=True": [1, 0, 1, 0, 1],
        "site=1": [1, 0, 0, 0, 1],
        "site=2": [0, 1, 0, 0, 0],
        "site=3": [0, 0, 1, 1, 0],
    }


@pytest.mark.parametrize(
    "spelling", ["", "NA", "n/a", "NaN", "#N/A", "#DIV/0!", "Err:502", ".", "?", "NULL", "-", "None", "[Not Available]"]
)
def test_read_missing_token_imputes_median(spelling, cohort, read_with_notes):
    dataset, notes = read_with_notes(replace_cell(cohort, "S05", "MYC", spelling))
    assert dataset.X.loc["S05", "MYC"] == cohort["MYC"].drop("S05").median()
    assert notes["filled"].items == [{"variable": "MYC", "n_filled": 1}]
    assert "stray_words" not in notes


def test_read_missing_option_drops_rows_or_raises(cohort, read_with_notes):
    table = replace_cell(cohort, "S05", "MYC", "NA")
    dataset, notes = read_with_notes(table, missing="drop")
    assert dataset.y.equals(cohort["y"].drop("S05"))
    assert notes["dropped_samples"].items == ["S05"]
    with pytest.raises(ValueError, match=r"row 6 \(S05\), column MYC"):
        read_with_notes(table, missing="refuse")


def test_read_text_in_numeric_column_reports_location(cohort, read_with_notes):
    token = "failed"
    table = replace_cell(cohort, "S05", "TP53", token)
    for input_table, index, location in [
        (table, True, "row 6 (S05), column TP53"),
        (table, False, "row 6, column TP53"),
        (table.T, True, "row TP53, column S05"),
    ]:
        dataset, notes = read_with_notes(input_table, index)
        assert dataset.X.shape == (40, 6)
        assert location in notes["stray_words"].text
        assert token in notes["stray_words"].text


@pytest.mark.parametrize("token", [">5", "12 mg", "1,5", "-inf"])
def test_read_malformed_number_raises(token, cohort, read_with_notes):
    table = replace_cell(cohort, "S05", "MYC", token)
    with pytest.raises(ValueError, match=r"row 6 \(S05\), column MYC"):
        read_with_notes(table)
    assert "filled" in read_with_notes(table, na=[token])[1]


def test_read_numbers_with_units_raises(cohort, read_with_notes):
    with pytest.raises(ValueError, match="column purity: '0%'"):
        read_with_notes(cohort.assign(purity=[f"{number}%" for number in range(40)]))


def test_read_dropped_rows_and_columns_are_noted(cohort, read_with_notes):
    table = cohort.assign(rare=[1.5, 2.5] + [np.nan] * 38, flat=3, age=[np.nan, *(SHUFFLED[1:] % 9)])
    dataset, notes = read_with_notes(replace_cell(table, "S09", "y", "NA"), covariates=["age"], exclude=["K*"])
    assert dataset.X.columns.tolist() == [*GENES[:-1], "age"]
    assert {kind: notes[kind].items for kind in ("dropped_samples", "mostly_missing", "constant", "excluded")} == {
        "dropped_samples": ["S00", "S09"],
        "mostly_missing": ["rare"],
        "constant": ["flat"],
        "excluded": ["KRAS"],
    }


def test_read_outcome_leakage_warns(cohort, read_with_notes):
    _, notes = read_with_notes(cohort.assign(leak=1e6 - 3 * cohort["y"] + cohort["BID"] / 10))
    assert [item.split()[0] for item in notes["near_copy_of_outcome"].items] == ["leak"]


@pytest.mark.parametrize(
    ("control", "case"), [("control", "case"), ("normal", "Tumor"), ("no", "yes"), (0, 1), (2, 10), (False, True)]
)
def test_read_binary_outcome_models_case_level(control, case, cohort, read_with_notes):
    table = cohort.assign(y=[control, case, control, control] * 10)
    dataset, _ = read_with_notes(table)
    assert dataset.kind.name == "binary"
    assert dataset.classes == [str(control), str(case)]
    assert dataset.y.tolist() == [0, 1, 0, 0] * 10
    assert read_with_notes(table, event_value=str(control))[0].y.tolist() == [1, 0, 1, 1] * 10


@pytest.mark.parametrize(
    ("censored", "event"), [(0, 1), ("FALSE", "TRUE"), ("Alive", "Dead"), ("0:LIVING", "1:DECEASED"), (0.0, 1.0)]
)
def test_read_standard_event_coding_is_inferred(censored, event, cohort, read_with_notes):
    table = cohort.assign(y=np.arange(40) % 9, status=[event, censored, censored, censored] * 10)
    dataset, notes = read_with_notes(table, event="status")
    assert dataset.y["event"].tolist() == [True, False, False, False] * 10
    assert dataset.y["time"].min() == 0
    assert "10 events and 30 censored" in notes["event"].text
    assert dataset.X.columns.tolist() == GENES


def test_read_unknown_event_coding_requires_event_value(cohort, read_with_notes):
    table = cohort.assign(y=cohort["y"].abs(), status=[1, 2, 2, 2] * 10)
    with pytest.raises(ValueError, match=r"2 \(30\) and 1 \(10\).*--event-value"):
        read_with_notes(table, event="status")
    assert read_with_notes(table, event="status", event_value="2")[0].y["event"].sum() == 30


def test_read_negative_times_or_few_events_raises(cohort, read_with_notes):
    with pytest.raises(ValueError, match=r"negative.*column y"):
        read_with_notes(cohort.assign(status=1), event="status")
    with pytest.raises(ValueError, match="Too few events: 2"):
        read_with_notes(cohort.assign(y=cohort["y"].abs(), status=[1, 1] + [0] * 38), event="status")


def test_read_outcome_pattern_selects_multiple_outputs(cohort, read_with_notes):
    dataset, _ = read_with_notes(cohort.assign(y2=cohort["BID"] ** 2), outcome="y*")
    assert isinstance(dataset.y, pd.DataFrame)
    assert dataset.y.columns.tolist() == ["y", "y2"]
    assert dataset.X.columns.tolist() == GENES
