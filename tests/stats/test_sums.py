import numpy as np

from hdselect.stats.sums import find_exact_sums


def test_find_exact_sums_with_rounded_totals_names_terms():
    rng = np.random.default_rng(0)
    parts = 5000 + 300 * rng.normal(size=(6, 40)) + 300 * rng.normal(size=40)
    columns = np.vstack([parts, parts[:2].sum(axis=0), parts[2:5].sum(axis=0)]).round(1)
    assert find_exact_sums(columns) == {6: [0, 1], 7: [2, 3, 4]}


def test_find_exact_sums_with_collinear_columns_finds_none():
    rng = np.random.default_rng(0)
    spectra = np.outer(np.linspace(1, 4, 100), rng.uniform(1, 2, 50)) + 0.01 * rng.normal(size=(100, 50))
    assert find_exact_sums(spectra) == {}


def test_find_exact_sums_with_rare_indicators_finds_none():
    assert find_exact_sums(np.array([[1.0, 0, 0, 0], [0, 1, 0, 0], [1, 1, 0, 0]])) == {}
