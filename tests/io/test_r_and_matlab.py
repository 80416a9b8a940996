"""The objects of R and MATLAB keep their values, names and types; one that cannot be read says how to export it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat

from hdselect import InputError

R_DIRECTORY = Path(__file__).parents[1] / "reference" / "r"
R_TYPES = R_DIRECTORY / "types.RData"  # Also holds functions, a fitted model and S4 objects.
R_OUTCOME = np.arange(1, 13) + 0.5


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("repeated_names", ["a", "MARCH1", "MARCH1 (2)"]),
        ("repeated_in_matrix", ["g", "g (2)", "g (3)"]),
        ("repeated_in_list", ["g", "g (2)"]),
    ],
)
def test_read_r_repeated_names_keeps_every_column(name, expected, read):
    X = read(f"{R_TYPES}::{name}").X
    assert X.columns.tolist() == expected
    assert not X.T.duplicated().any()


def test_read_r_integer64_returns_integers(read):
    dataset = read(f"{R_TYPES}::large_integers", missing="drop", keep="big", numeric="big", keep_wild=True)
    assert dataset.X["big"].tolist()[:3] == [1_500_000_000, -3, 7]
    assert dataset.n_samples == 11


def test_join_r_integer64_ids_keeps_every_digit(read):
    ids = [2**60 + 3 * number for number in range(1, 13)]
    pd.DataFrame({"id": ids, "z": -R_OUTCOME}).iloc[::-1].to_csv("sheet.csv", index=False)
    np.testing.assert_array_equal(read(f"{R_TYPES}::long_ids", "sheet.csv", outcome="z").y, -R_OUTCOME)


@pytest.mark.parametrize("name", ["na_level", "other_types", "text_matrix"])
def test_read_r_object_beside_functions_returns_all_samples(name, read):
    np.testing.assert_array_equal(read(f"{R_TYPES}::{name}").y, R_OUTCOME)


def test_read_r_difftime_returns_numbers(read):
    X = read(f"{R_TYPES}::other_types").X
    np.testing.assert_allclose(X["wait"], X["a"] ** 2)


def test_read_r_ordered_factor_takes_unknown_as_missing(read):
    assert read(f"{R_TYPES}::unknown_grade", outcome="grade").y.tolist() == [1, 2, 3] * 3


def test_read_r_list_with_named_factor_matches_by_name(read):
    dataset = read(f"{R_TYPES}::named_factor", positive="high")
    np.testing.assert_array_equal(dataset.y, dataset.X["g1"] > 0)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("eset.rds", r"class ExpressionSet.*write.csv\(exprs\(x\).*pData"),
        ("types.RData::experiment", r"class RangedSummarizedExperiment.*assay\(x\).*colData"),
        ("types.RData::cube", "array of 3 dimensions.*write.csv"),
    ],
)
def test_read_r_unreadable_object_names_export_command(source, expected, read):
    with pytest.raises(InputError, match=expected):
        read(R_DIRECTORY / source)


@pytest.fixture
def arrays(cohort):
    return cohort.drop(columns="y").to_numpy(), cohort["y"].to_numpy()


@pytest.mark.parametrize(
    "build_variables",
    [
        lambda X, y: {"X": X, "y": y[:, None]},
        lambda X, y: {"X": sparse.csc_matrix(X), "y": y[None], "title": "a study", "n": 40},
        lambda X, y: {"study": {"X": X, "y": y}},
    ],
)
def test_read_matlab_variables_with_same_rows_returns_one_table(build_variables, arrays, read):
    savemat("data.mat", build_variables(*arrays))
    dataset = read("data.mat")
    np.testing.assert_array_equal(dataset.X, arrays[0])
    np.testing.assert_array_equal(dataset.y, arrays[1])


def test_read_matlab_cells_of_text_supplies_ids_and_classes(cohort, arrays, read):
    labels = np.array(["case", "control"] * 20, dtype=object)
    savemat("data.mat", {"id": cohort.index.to_numpy(object), "X": arrays[0], "dx": labels})
    cohort[["y"]].iloc[::-1].to_csv("sheet.csv")
    assert read("data.mat", outcome="dx").y.tolist() == [1, 0] * 20
    np.testing.assert_array_equal(read("data.mat", "sheet.csv").y, arrays[1])


def test_read_matlab_struct_array_returns_row_per_element(cohort, read):
    savemat("data.mat", {"patients": cohort.to_records(index=False)})
    np.testing.assert_array_equal(read("data.mat").X, cohort.drop(columns="y"))


def test_read_matlab_variables_with_different_rows_requires_name(arrays, read):
    X, y = arrays
    savemat("data.mat", {"X": X.T, "y": y, "wavelengths": np.arange(6.0)})
    with pytest.raises(InputError, match="several objects: X, y and wavelengths"):
        read("data.mat")
    np.testing.assert_array_equal(read("data.mat::X", "data.mat::y").X, X)


def test_read_matlab_hdf5_version_names_save_option(read):
    Path("data.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM" + bytes(384) + b"\x89HDF")
    with pytest.raises(InputError, match=r"format 7\.3.*-v7"):
        read("data.mat")


def test_read_text_with_matlab_suffix_returns_table(cohort, read):
    cohort.to_csv("data.mat", sep="\t")
    assert read("data.mat").n_variables == 6


def test_read_matlab_unreadable_variable_is_not_silently_omitted(arrays, read):
    savemat("data.mat", {"images": np.ones((3, 3, 40)), "age": arrays[0][:, 0], "y": arrays[1]})
    with pytest.raises(InputError, match="several objects: images, age and y"):
        read("data.mat")
    with pytest.raises(InputError, match=r"array of 3 dimensions.*writematrix"):
        read("data.mat::images", "data.mat::y")
