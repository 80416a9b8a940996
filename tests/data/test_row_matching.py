"""Tables are joined by sample ID in any orientation, and by row order only if there are no IDs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest


def write_tables(cohort, *, transpose_data=False, transpose_samples=False, rename=lambda name: name):
    genes = cohort.drop(columns="y")
    clinic = cohort[["y"]].assign(sex=["f", "m"] * 20).sample(frac=1, random_state=1)
    clinic.index = clinic.index.map(rename)
    (genes.T if transpose_data else genes).to_csv("genes.csv")
    (clinic.T if transpose_samples else clinic).to_csv("clinic.csv")


def assert_joined(dataset, cohort):
    np.testing.assert_array_equal(dataset.X, cohort.drop(columns="y"))
    np.testing.assert_array_equal(dataset.y, cohort["y"])


def get_messages_by_kind(dataset):
    return {note.kind: note for note in dataset.notes}


IDS = {
    "text": [f"S{number}" for number in range(40)],
    "leading zeros and NA": ["NA", "7", *(f"{number:03}" for number in range(38))],
    "numbers": [str(1000 + 7 * number) for number in range(40)],
    "counter": [str(number + 1) for number in range(40)],
    "long numbers": [str(10**18 + number) for number in range(40)],
}


@pytest.mark.parametrize("transpose_data", [False, True])
@pytest.mark.parametrize("transpose_samples", [False, True])
@pytest.mark.parametrize("ids", IDS)
def test_join_any_orientation_matches_by_id(ids, transpose_data, transpose_samples, cohort, read):
    cohort.index = pd.Index(IDS[ids], name="sample")
    write_tables(cohort, transpose_data=transpose_data, transpose_samples=transpose_samples)
    dataset = read("genes.csv", "clinic.csv")
    assert_joined(dataset, cohort)
    assert dataset.X.index.tolist() == IDS[ids]
    assert "joined_by_row_order" not in get_messages_by_kind(dataset)


def test_join_ids_rewritten_by_r_matches_normalized(cohort, read):
    cohort.index = [f"{number}-a" for number in range(40)]
    write_tables(cohort, rename=lambda name: "X" + name.replace("-a", ".A"))
    assert_joined(read("genes.csv", "clinic.csv"), cohort)


@pytest.mark.parametrize("transpose_data", [False, True])
def test_join_mismatched_ids_raises(transpose_data, cohort, read):
    write_tables(cohort, transpose_data=transpose_data, rename=lambda name: f"S_{name}")
    with pytest.raises(ValueError, match=r"genes.csv has S00, S01.*clinic.csv has S_S"):
        read("genes.csv", "clinic.csv")


def test_join_leading_zeros_are_ignored_unless_distinguishing(cohort, read):
    cohort.index = pd.Index([f"{number:03}" for number in range(40)], name="id")
    write_tables(cohort, rename=lambda name: str(int(name)))
    assert_joined(read("genes.csv", "clinic.csv"), cohort)
    cohort.index = pd.Index([f"{number // 2:0{2 + number % 2}}" for number in range(40)], name="id")
    write_tables(cohort)
    assert_joined(read("genes.csv", "clinic.csv"), cohort)


def test_join_unmatched_samples_drops_and_reports_them(cohort, read):
    cohort.drop(columns="y").iloc[:36].to_csv("genes.csv")
    cohort[["y"]].iloc[2:].to_csv("clinic.csv")
    dataset = read("genes.csv", "clinic.csv")
    assert_joined(dataset, cohort.iloc[2:36])
    assert get_messages_by_kind(dataset)["unmatched_samples"].items == ["S00", "S01"]


@pytest.mark.parametrize("transpose_data", [False, True])
@pytest.mark.parametrize("options", [{"index": False}, {"index": False, "decimal": ",", "sep": ";"}, {}])
def test_join_outcome_without_ids_uses_row_order_and_warns(options, transpose_data, cohort, read):
    write_tables(cohort, transpose_data=transpose_data)
    cohort["y"].reset_index(drop=True).to_csv("y.csv", **options)
    dataset = read("genes.csv", "y.csv")
    assert_joined(dataset, cohort)
    assert get_messages_by_kind(dataset)["joined_by_row_order"].warning


def test_join_zero_based_counter_does_not_match_one_based_ids(cohort, read):
    cohort.index = pd.RangeIndex(1, 41, name="id")
    cohort.drop(columns="y").to_csv("genes.csv")
    cohort["y"].reset_index(drop=True).to_csv("y.csv")
    assert_joined(read("genes.csv", "y.csv"), cohort)


def test_join_blank_outcome_line_is_missing_if_row_count_fits(cohort, read):
    write_tables(cohort)
    lines = ["y", *map(str, cohort["y"])]
    Path("missing.csv").write_text("\n".join([*lines[:3], "", *lines[4:], "", ""]))
    Path("spaced.csv").write_text("\n".join(["My outcome", "", *lines[:3], "", *lines[3:]]))
    assert_joined(read("genes.csv", "missing.csv"), cohort.drop("S02"))
    assert_joined(read("genes.csv", "spaced.csv"), cohort)


def test_join_outcome_of_wrong_length_raises(cohort, read):
    write_tables(cohort)
    cohort["y"].iloc[1:].to_csv("y.csv", index=False)
    with pytest.raises(ValueError, match=r"40 rows.*39 rows"):
        read("genes.csv", "y.csv")


def test_join_square_table_requires_transpose(cohort, read):
    cohort = cohort.iloc[:6]
    cohort.drop(columns="y").T.to_csv("genes.csv")
    cohort["y"].to_csv("y.csv", index=False)
    with pytest.raises(ValueError, match="--transpose"):
        read("genes.csv", "y.csv")
    assert_joined(read("genes.csv", "y.csv", transpose=True), cohort)


def test_join_id_length_groups_samples_by_patient(cohort, read):
    patients = [f"TCGA-AB-{number // 2:04}" for number in range(40)]
    cohort.index = [f"{patient}-0{number % 2}" for number, patient in enumerate(patients)]
    cohort.drop(columns="y").T.to_csv("genes.csv")
    cohort[["y"]].set_axis(patients).iloc[::2].to_csv("clinic.csv", index_label="PATIENT_ID")
    with pytest.raises(ValueError, match="--id-length 12"):
        read("genes.csv", "clinic.csv")
    dataset = read("genes.csv", "clinic.csv", id_length=12)
    assert dataset.groups.tolist() == patients
    np.testing.assert_array_equal(dataset.y, cohort["y"].iloc[::2].repeat(2))


@pytest.mark.parametrize("name", ["patient", "who"])
def test_join_repeated_ids_infers_groups(name, cohort, read):
    cohort.index = pd.Index([f"P{number // 4}" for number in range(40)], name=name)
    cohort.drop(columns="y").to_csv("genes.csv")
    cohort[["y"]].iloc[::4].to_csv("clinic.csv")
    dataset = read("genes.csv", "clinic.csv")
    assert dataset.groups.tolist() == cohort.index.tolist()
    assert dataset.n_variables == 6


def test_join_conflicting_duplicate_rows_raises(cohort, read):
    write_tables(cohort, rename=lambda name: name.replace("S07", "S08"))
    with pytest.raises(ValueError, match="several rows for S08"):
        read("genes.csv", "clinic.csv")


def test_transpose_gene_annotations_are_not_samples(cohort, read):
    write_tables(cohort)
    genes = cohort.drop(columns="y").T
    genes.insert(0, "Description", "a kinase")
    genes.insert(0, "Entrez_Gene_Id", [7157, 4609, 1956, 637, 3397, 3845])
    genes.to_csv("genes.csv", index_label="Hugo_Symbol")
    dataset = read("genes.csv", "clinic.csv")
    assert_joined(dataset, cohort)
    assert get_messages_by_kind(dataset)["transposed"].items == ["Entrez_Gene_Id", "Description"]


def test_join_several_sample_tables_uses_only_named_columns(cohort, read):
    write_tables(cohort)
    ages = pd.DataFrame({"age": np.arange(40.0) % 7, "junk": "<5"}, cohort.index).iloc[::-1]
    ages.to_csv("ages.csv")
    dataset = read("genes.csv", "clinic.csv", "ages.csv", covariates=["AGE,sex"])
    assert dataset.covariates == ["age", "sex=m"]
    assert dataset.X.iloc[:3, -2:].to_numpy().tolist() == [[0, 0], [1, 1], [2, 0]]
    assert dataset.n_variables == 6


def test_read_mistyped_column_suggests_closest_name(cohort, read):
    write_tables(cohort, transpose_samples=True)
    with pytest.raises(ValueError, match=r"no column 'sexx'.*Nearest: 'sex'"):
        read("genes.csv", "clinic.csv", covariates=["sexx"])


@pytest.mark.parametrize("name", ["", "S.No", "id"])
@pytest.mark.parametrize("numeric_ids", [False, True])
def test_join_row_numbers_in_both_tables_prefers_ids(name, numeric_ids, cohort, read):
    if numeric_ids:
        cohort.index = pd.Index(np.random.default_rng(0).permutation(40) + 1, name="sample")
    for table, file in (cohort.drop(columns="y").iloc[1:], "genes.csv"), (cohort[["y"]].iloc[-2::-1], "clinic.csv"):
        table.reset_index().set_axis(range(1, 40)).to_csv(file, index_label=name)
    assert_joined(read("genes.csv", "clinic.csv"), cohort.iloc[1:-1])


def test_join_mismatched_ids_does_not_fall_back_to_row_numbers(cohort, read):
    cohort.drop(columns="y").reset_index().to_csv("genes.csv")
    cohort[["y"]].rename("other {}".format).reset_index().to_csv("clinic.csv")
    with pytest.raises(ValueError, match="None of 40 sample IDs match"):
        read("genes.csv", "clinic.csv")


def test_join_dropped_samples_still_excludes_row_numbers(cohort, read):
    cohort.drop(columns="y").assign(seq=range(40)).to_csv("genes.csv")
    cohort[["y"]].iloc[::2].to_csv("clinic.csv")
    assert_joined(read("genes.csv", "clinic.csv"), cohort.iloc[::2])


def write_counter_and_permuted_ids(cohort, counter_name, id_name):
    """Write predictors that are numbered 1 to 40, and outcomes under those numbers in another order."""
    cohort.index = pd.RangeIndex(1, 41, name=counter_name)
    cohort.drop(columns="y").to_csv("genes.csv")
    cohort[["y"]].rename_axis(id_name).sample(frac=1, random_state=1).to_csv("clinic.csv")


@pytest.mark.parametrize("counter_name", [None, "row", "id", "sample"])
def test_join_counter_with_permuted_ids_of_other_name_requires_option(counter_name, cohort, read):
    write_counter_and_permuted_ids(cohort, counter_name, "patient_id")
    with pytest.raises(ValueError, match=r"in another order.*--by-order"):
        read("genes.csv", "clinic.csv")
    assert_joined(read("genes.csv", "clinic.csv", id=f"{counter_name or 'column 1'}=patient_id"), cohort)


@pytest.mark.parametrize(("counter_name", "id_name"), [("id", "ID"), ("patient", "PatientID"), (None, None)])
def test_join_counter_with_permuted_ids_of_same_name_matches_by_id(counter_name, id_name, cohort, read):
    write_counter_and_permuted_ids(cohort, counter_name, id_name)
    assert_joined(read("genes.csv", "clinic.csv"), cohort)


@pytest.mark.parametrize("transpose_data", [False, True])
@pytest.mark.parametrize("has_missing_code", [False, True])
def test_read_mistyped_outcome_and_failed_join_reports_all_problems(has_missing_code, transpose_data, cohort, read):
    cohort = cohort.rename(columns={"y": "response"})
    if has_missing_code:
        cohort.iloc[[3, 9], 0] = -999
    genes = cohort.drop(columns="response")
    (genes.T if transpose_data else genes).to_csv("genes.csv")
    cohort[["response"]].assign(site="A").rename(index=lambda name: f"{name}-tumour").to_csv("clinic.csv")
    with pytest.raises(ValueError, match="respnse") as caught:
        read("genes.csv", "clinic.csv", outcome="respnse", exclude="site")
    expected = ["Nearest: 'response'", "sample IDs match", *["--na TP53=-999"] * has_missing_code]
    for text, problem in zip(expected, caught.value.problems, strict=True):
        assert text in problem
