import numpy as np
import pytest
from scipy import stats

from benchmarks.problems import make_fit_data
from hdselect.core.influence import find_influential_samples
from hdselect.stats.outliers import ColumnLimits, detect_gross_outliers, winsorize_new_values

NO_SELECTION = np.arange(0)


@pytest.mark.parametrize("sample_count", [8, 30, 200])
@pytest.mark.parametrize("distribution", ["normal", "exponential", "lognormal", "poisson"])
def test_detect_gross_outliers_clean_columns_flags_few(distribution, sample_count):
    values = getattr(np.random.default_rng(sample_count), distribution)(size=(1000, sample_count)).astype(float)
    assert detect_gross_outliers(values).any(axis=1).mean() < 0.02


@pytest.mark.parametrize("errors", [[200], [-999], [2000, 190], [200, -200], [1e200]])
def test_winsorized_one_or_two_errors_clips_to_nearest_inlier(errors):
    rng = np.random.default_rng(0)
    X = rng.normal(20, 4, size=(60, 3))
    X[: len(errors), 1] = errors
    original = X.copy()
    expected = X.copy()
    expected[:, 1] = X[:, 1].clip(X[len(errors) :, 1].min(), X[len(errors) :, 1].max())
    fit_data = make_fit_data(X, rng.normal(size=60))
    assert fit_data.find_clipped_cells(fit_data.outlier_limits).tolist() == [[row, 1] for row in range(len(errors))]
    np.testing.assert_array_equal(fit_data.winsorized.get_columns(np.arange(3)), expected)
    np.testing.assert_array_equal(X, original)


@pytest.mark.parametrize(("is_real", "expected_indices"), [(True, []), (False, [0])])
def test_winsorized_predictor_outlier_stays_only_if_outcome_supports_it(is_real, expected_indices):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 5))
    y = 0.5 * X[:, 0] + rng.normal(size=80)
    y[:2] += is_real * 0.5 * (12 - X[:2, 0])
    X[:2, 0] = 12
    fit_data = make_fit_data(X, y)
    assert fit_data.outlier_limits.indices.tolist() == [0]
    assert fit_data.winsorized.limits.indices.tolist() == expected_indices


def test_detect_gross_outliers_subgroup_or_rare_mutation_flags_nothing():
    values = np.zeros((2, 100))
    values[0] = np.random.default_rng(0).normal(size=100)
    values[0, :3] = 50
    values[1, 0] = 1
    assert not detect_gross_outliers(values).any()


def test_detect_gross_outliers_shifted_or_reflected_long_tail_flags_few():
    amounts = np.random.default_rng(0).lognormal(size=(1000, 20))
    for values in amounts, amounts - amounts.mean(), 100 - amounts:
        assert detect_gross_outliers(values).any(axis=1).mean() < 0.04


@pytest.mark.parametrize("unit", [0.001, 0.01, 0.125, 1, 1000])
@pytest.mark.parametrize("factor", [10, 0.1])
def test_detect_gross_outliers_tenfold_error_is_found_in_any_unit(factor, unit):
    values = unit * np.random.default_rng(0).normal(8, 0.5, size=(20, 60))
    values[:, 7] *= factor
    assert np.argwhere(detect_gross_outliers(values)).tolist() == [[column, 7] for column in range(20)]


def test_downweight_outlier_keeps_its_side_of_median():
    block = np.array([[1.0, 2, 3, 23], [1, 2, 3, -18]]).T
    limits = ColumnLimits(np.arange(2), np.ones(2), np.full(2, 3.0))
    expected = [[1, 2, 3, 2.5 + 0.5**2 / 20.5], [1, 2, 3, 1.5 - 0.5**2 / 19.5]]
    np.testing.assert_allclose(limits.downweight(block, np.arange(2)).T, expected)


def test_winsorize_new_values_clips_only_gross_outliers():
    values = np.array([[0.5], [1.9], [2.1], [-5.0]])
    assert winsorize_new_values(values, np.zeros(1), np.ones(1)).ravel().tolist() == [0.5, 1.9, 1.0, 0.0]


@pytest.mark.parametrize("carrier_count", [1, 2, 6])
def test_find_influential_samples_extreme_carriers_names_at_most_two(carrier_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 30))
    y = X[:, 1] + rng.normal(size=80)
    X[:carrier_count, 0] += 12
    y[:carrier_count] += 10
    influential_rows = find_influential_samples(make_fit_data(X, y, {"covariates": [1]}), NO_SELECTION, 0.05)
    expected = {0: list(range(carrier_count))} if carrier_count <= 2 else {}
    assert {column: rows.tolist() for column, rows in influential_rows.items()} == expected


def test_find_influential_samples_skewed_noise_agrees_with_refit():
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 1.5, size=(40, 400))
    y = rng.lognormal(0, 1.5, size=40)
    influential_rows = find_influential_samples(make_fit_data(X, y), NO_SELECTION, 0.05)
    assert influential_rows
    for column, rows in influential_rows.items():
        full = stats.linregress(X[:, column], y)
        reduced = stats.linregress(np.delete(X[:, column], rows), np.delete(y, rows))
        assert full.pvalue <= 0.05 / 400
        assert reduced.pvalue > 0.05
        assert reduced.slope / full.slope <= 0.5


def test_find_influential_samples_masked_member_of_selection_is_named():
    rng = np.random.default_rng(0)
    X = np.c_[np.arange(80) < 2, rng.normal(size=(80, 29))]
    y = 8 * X[:, 0] + 10 * X[:, 1] + rng.normal(size=80)
    assert find_influential_samples(make_fit_data(X, y), NO_SELECTION, 0.05) == {}
    assert find_influential_samples(make_fit_data(X, y), np.arange(2), 0.05)[0].tolist() == [0, 1]


def test_find_influential_samples_plain_signal_names_nothing():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(40, 50))
        y = X[:, :3].sum(axis=1) + rng.normal(size=40)
        assert find_influential_samples(make_fit_data(X, y), np.arange(3), 0.05) == {}
