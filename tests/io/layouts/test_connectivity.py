"""Files of one square matrix per person give one row each, joined to the sample sheet by their names."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hdselect
from hdselect.baselines import Lasso

REGIONS = ["Amygdala L", "Amygdala R", "Insula", "Thalamus", "V1"]
UPPER = np.triu_indices(5, 1)


def make_matrices(seed=0):
    rng = np.random.default_rng(seed)
    return np.array([np.corrcoef(rng.normal(size=(5, 9))) for _ in range(12)]).round(4)


def write_labelled(path, matrix):
    order = np.random.default_rng(int(abs(matrix[0, 1]) * 1e4)).permutation(5) if "01" not in str(path) else range(5)
    pd.DataFrame(matrix, REGIONS, REGIONS).iloc[order, order].to_csv(path)


def write_study(path_format, id_format, write_matrix, matrices):
    """Write `matrices`, and a sheet in reverse order whose outcome is the first edge. Return the paths."""
    paths = [Path(path_format.format(index + 1)) for index in range(len(matrices))]
    for path, matrix in zip(paths, matrices, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_matrix(path, matrix)
    ids = [id_format.format(index + 1) for index in range(len(matrices))]
    pd.DataFrame({"participant_id": ids, "y": matrices[:, 0, 1]})[::-1].to_csv("sheet.csv", index=False)
    return paths


@pytest.mark.parametrize(
    ("path_format", "id_format", "write_matrix"),
    [
        ("S{:03}_rest.txt", "S{:03}", np.savetxt),
        ("ses-2_sub-{}_atlas-5.npy", "{}", np.save),
        ("sub-{:02}/func/matrix.csv", "sub-{:02}", write_labelled),
        ("fc_P{}.csv", "P{}", lambda path, matrix: pd.DataFrame(matrix).to_csv(path)),
        ("P{}.csv", "P{}", lambda path, matrix: np.savetxt(path, np.tril(matrix, -1), "%g", ",")),
        ("P{}.tsv", "P{}", lambda path, matrix: np.savetxt(path, matrix + np.diag([np.inf] * 5), "%g", "\t")),
    ],
)
def test_read_matrix_per_person_stacks_upper_triangles(path_format, id_format, write_matrix):
    matrices = make_matrices()
    dataset = hdselect.read(write_study(path_format, id_format, write_matrix, matrices), "sheet.csv", outcome="y")
    np.testing.assert_allclose(dataset.X, matrices[:, *UPPER])
    np.testing.assert_allclose(dataset.y, matrices[:, 0, 1])
    assert len(dataset.inputs) == 13


def test_read_directed_matrices_keeps_both_triangles():
    matrices = np.random.default_rng(0).normal(size=(12, 5, 5))
    dataset = hdselect.read(write_study("S{}.txt", "S{}", np.savetxt, matrices), "sheet.csv", outcome="y")
    assert dataset.X.shape == (12, 20)
    np.testing.assert_allclose(dataset.X["r3_to_r1"], matrices[:, 2, 0])


@pytest.mark.parametrize(("matrix", "message"), [(np.eye(4), "S7.txt has 4 regions"), (np.ones((9, 5)), "S7.txt does")])
def test_read_matrix_of_other_shape_names_file(matrix, message):
    paths = write_study("S{}.txt", "S{}", np.savetxt, make_matrices())
    np.savetxt("S7.txt", matrix)
    with pytest.raises(ValueError, match=message):
        hdselect.read(paths, "sheet.csv", outcome="y")


def test_read_two_square_feature_tables_joins_them(cohort):
    cohort.iloc[:6, :6].to_csv("a.csv")
    cohort.iloc[:6, 1:].to_csv("b.csv")
    assert hdselect.read(["a.csv", "b.csv"], outcome="y").X.shape == (6, 11)


def test_predict_and_validate_matrix_files_equal_stacked_table():
    paths = write_study("S{}_rest.txt", "S{}", np.savetxt, make_matrices())
    dataset = hdselect.read(paths, "sheet.csv", outcome="y")
    hdselect.analyse(dataset, Lasso(), jobs=1).write("out", report=False)
    model = hdselect.load("out")
    matrices = make_matrices(seed=1)
    new_paths = write_study("N{}_rest.txt", "N{}", np.savetxt, matrices)
    expected = model.predict(pd.DataFrame(matrices[:, *UPPER], columns=dataset.X.columns))
    np.testing.assert_allclose(model.predict(new_paths), expected)
    np.testing.assert_allclose(model.predict(new_paths[0]), expected[:1])
    predictions = hdselect.validate("out", new_paths, "sheet.csv").predictions
    assert predictions.index.tolist() == [f"N{index + 1}" for index in range(12)]
