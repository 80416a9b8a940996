import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from spls_cases import REFERENCE_DIRECTORY, load_reference_data, load_reference_json, make_correlated_data

from hdselect import diagnostics

EXPECTED = load_reference_json("diagnostics")


def test_influence_screen_on_reference_data_matches_r():
    influence = diagnostics.influence_screen(*load_reference_data("cohort"))
    assert_allclose(influence.residuals, EXPECTED["rstudent"], rtol=0, atol=1e-8)
    assert sorted(influence.flagged["row"]) == EXPECTED["dropped_rows"]
    assert_array_equal(np.flatnonzero(~influence.keep), EXPECTED["dropped_rows"])


def test_influence_screen_with_degenerate_columns_flags_outlier_by_name():
    X, y = make_correlated_data(40, 3)
    y[4] += 30
    frame = pd.DataFrame({"a": X[:, 0], "zero": 0, "rare": np.eye(40)[9], "y": y}, index=[f"s{i}" for i in range(40)])
    influence = diagnostics.influence_screen(frame, y)
    assert influence.flagged.index[0] == "s4"
    assert np.isfinite(influence.residuals).all(axis=None)
    assert diagnostics.influence_screen(frame, y, threshold=100).flagged.empty


@pytest.mark.parametrize("center, name", [(False, "condition_indices"), (True, "condition_indices_centred")])
def test_collinearity_on_reference_data_matches_r(center, name):
    result = diagnostics.collinearity(load_reference_data("cohort")[0], center=center)
    assert_allclose(result.condition_indices, EXPECTED[name], rtol=0, atol=1e-8)
    assert result.condition_number == result.condition_indices[-1]
    assert_allclose(result.variance_shares.sum(), 1)


@pytest.mark.parametrize("center", [False, True])
def test_collinearity_with_exact_dependence_is_infinite_and_names_features(center):
    X = make_correlated_data(50, 5)[0]
    result = diagnostics.collinearity(np.column_stack([X, X[:, 1] + X[:, 3]]), center=center)
    assert result.condition_number == np.inf
    assert list(result.variance_shares.columns[result.variance_shares.iloc[-1] > 0.5]) == ["x1", "x3", "x5"]
    assert diagnostics.collinearity(X[:4], center=center).condition_number == np.inf
    assert diagnostics.samples_per_predictor(X) == 10


@pytest.mark.parametrize("test, name", [("pooled", "y_t_pooled"), ("welch", "y_t_welch"), ("kruskal", "y_kruskal")])
def test_cohort_table_on_reference_data_matches_r(test, name):
    cohort = pd.read_csv(REFERENCE_DIRECTORY / "cohort.csv")[["y", "class2", "class3"]]
    p_values = diagnostics.cohort_table(cohort, "class2", categorical=["class3"], test=test)["p_value"].dropna()
    expected = EXPECTED["p_values_by_class2"]
    assert_allclose(p_values, [expected[name], expected["class3_chisq"]], rtol=1e-8)


def test_cohort_table_on_paper_counts_matches_yates_p_value():
    participants = pd.DataFrame({"sex": np.repeat(list("FMFM"), [177, 109, 174, 128])})
    result = diagnostics.cohort_table(participants, np.repeat(["a", "b"], [286, 302]))
    assert result.loc[("n", "")].tolist()[:2] == ["286", "302"]
    expected_p_value = pytest.approx(0.33, abs=0.005)
    assert result.loc[("sex", "F")].tolist() == ["177 (61.9%)", "174 (57.6%)", "chi-square (Yates)", expected_p_value]


def test_cohort_table_with_three_cohorts_chooses_test_by_normality():
    normal = np.tile(stats.norm.ppf(np.linspace(0.01, 0.99, 50)), 3)
    participants = pd.DataFrame({"age": 70 + 5 * normal, "lesions": np.exp(2 * normal), "one": 1, "none": np.nan})
    participants.loc[0, "age"] = np.nan
    result = diagnostics.cohort_table(participants, np.repeat([1, 2, 3], 50))
    assert result["test"].tolist() == ["", "Alexander-Govern", "Kruskal-Wallis", ""]
    assert result.loc[("age", "mean (SD)"), "2"] == "70.00 (4.99)"
    with pytest.raises(ValueError, match="at least two cohorts"):
        diagnostics.cohort_table(participants, "one")
    with pytest.raises(ValueError, match="no column 'site'"):
        diagnostics.cohort_table(participants, "site")


def test_influence_screen_with_strata_equals_refit_without_each_row():
    rng = np.random.default_rng(0)
    strata = np.repeat([0, 1, 2, 3], [2, 5, 6, 7])
    x, y = rng.normal(size=(2, 20)) + 10 * strata
    design = np.column_stack([x, np.eye(4)[strata]])
    expected = []
    for row in range(20):
        others = np.delete(design, row, axis=0)
        coefficients, [sse], *_ = np.linalg.lstsq(others, np.delete(y, row))
        variance = sse / (19 - 5) * (1 + design[row] @ np.linalg.solve(others.T @ others, design[row]))
        expected.append((y[row] - design[row] @ coefficients) / np.sqrt(variance))
    assert_allclose(diagnostics.influence_screen(x[:, None], y, strata=strata).residuals.iloc[:, 0], expected)
