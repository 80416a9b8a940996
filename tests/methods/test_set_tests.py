"""The competitive test of sets, against regressions of each set's contrast and under known nulls."""

import numpy as np
import pytest
from scipy import sparse, stats

from benchmarks import study_designs
from benchmarks.gene_sets import compute_q_values, simulate_modules
from hdselect.core.fit_data import FitData
from hdselect.core.inputs import build_outcome
from hdselect.methods.marginal import set_tests


def build_fit_data(X, y):
    return FitData(X, build_outcome(y, len(y)), np.array([], dtype=np.intp))


def build_membership(sets, n_features):
    return sparse.csr_array(np.array([np.isin(np.arange(n_features), members) for members in sets], dtype=float))


def test_set_tests_without_heterogeneity_match_regression_of_contrast(rng):
    y = np.linspace(-1, 1, 200)
    X = rng.normal(size=(200, 60))
    X -= np.outer(y, y @ X) / (y @ y)  # No feature is associated, except the members below.
    X[:, :10] += rng.normal(size=(200, 1)) + 0.4 * y[:, None]
    standardized = stats.zscore(X)
    contrast = standardized[:, :10].mean(axis=1) - standardized[:, 10:].mean(axis=1)
    tests = set_tests.compute_set_tests(build_fit_data(X, y), build_membership([range(10)], 60))
    assert stats.norm.isf(tests.p_values[0] / 2) == pytest.approx(
        stats.norm.isf(stats.linregress(contrast, y).pvalue / 2), rel=0.02
    )
    np.testing.assert_allclose(tests.correlations[0], np.corrcoef(y, X.T)[0, 1:], atol=1e-9)


def test_set_tests_in_small_batches_give_same_p_values(rng, monkeypatch):
    fit_data = build_fit_data(rng.normal(size=(30, 50)), rng.normal(size=30))
    membership = build_membership([rng.choice(50, 8) for _ in range(20)], 50)
    expected = set_tests.compute_set_tests(fit_data, membership).p_values
    monkeypatch.setattr(set_tests, "_BATCH_VALUES", 90)
    np.testing.assert_allclose(set_tests.compute_set_tests(fit_data, membership).p_values, expected)


def test_set_tests_skip_sets_without_two_varying_features_on_each_side(rng):
    X = rng.normal(size=(30, 10))
    X[:, 0] = 1
    membership = build_membership([[0, 1], [0, 1, 2], range(9), []], 10)
    tests = set_tests.compute_set_tests(build_fit_data(X, rng.normal(size=30)), membership)
    assert tests.set_indices.tolist() == [1]
    assert sorted(tests.membership.indices) == [1, 2]


@pytest.mark.parametrize("n_samples", [6, 60])
@pytest.mark.parametrize("effect_sd", [0, 1])
def test_set_tests_of_unexceptional_correlated_sets_hold_level(rng, n_samples, effect_sd):
    y = np.arange(n_samples) % 2
    module_loadings = np.repeat(np.tile([0, 2], 500), 10)
    X = rng.normal(size=(n_samples, 10_000)) + np.repeat(rng.normal(size=(n_samples, 1000)), 10, 1) * module_loadings
    X /= np.hypot(1, module_loadings)  # Under the null, all standardised effects have one distribution.
    X += np.outer(y, rng.normal(0, effect_sd, 10_000))
    membership = sparse.csr_array(sparse.kron(sparse.eye_array(1000), np.ones((1, 10))))
    fit_data = FitData(X, build_outcome(y, n_samples, classes=np.arange(2)), np.array([], dtype=np.intp))
    is_significant = set_tests.compute_set_tests(fit_data, membership).p_values < 0.05
    assert is_significant[0::2].mean() < 0.08  # The binomial standard error is 0.01.
    assert is_significant[1::2].mean() < 0.08


def test_set_tests_when_all_features_are_associated_alike_find_nothing(rng):
    y = rng.normal(size=80)
    X = rng.normal(size=(80, 200)) + y[:, None]
    assert compute_q_values(X, y, False, np.split(np.arange(200), 10)).min() > 0.05


def test_set_tests_with_confounder_as_covariate_drop_confounded_set(rng):
    age = rng.normal(size=100)
    y = age + 0.5 * rng.normal(size=100)
    X = rng.normal(size=(100, 200))
    X[:, :20] += age[:, None]
    sets = np.split(np.arange(200), 10)
    assert compute_q_values(X, y, False, sets)[0] < 1e-6
    assert compute_q_values(np.column_stack([X, age]), y, False, sets, covariates=[200])[0] > 0.05


def test_set_tests_with_copied_rows_as_replicates_match_single_rows(rng):
    X = rng.normal(size=(30, 100))
    y = rng.normal(size=30)
    sets = np.split(np.arange(100), 10)
    rows = np.repeat(np.arange(30), 3)
    replicated = compute_q_values(X[rows], y[rows], False, sets, groups=rows)
    np.testing.assert_allclose(replicated, compute_q_values(X, y, False, sets))


@pytest.mark.parametrize("kind", study_designs.OUTCOME_KINDS)
@pytest.mark.parametrize("design", study_designs.DESIGNS)
def test_set_tests_under_each_design_find_planted_set(rng, design, kind):
    study = study_designs.make_study(rng, design, kind, effect=0.8, feature_count=200, signal_count=20)
    sets = np.split(np.arange(200), 10)
    q_values = compute_q_values(study.X, study.y, study.logistic, sets, **study.fit_arguments)
    assert q_values.argmin() == 0
    assert q_values[0] < 0.01


@pytest.mark.parametrize("design", study_designs.DESIGNS)
def test_set_tests_under_each_null_design_rarely_have_finding(rng, design):
    n_findings = 0
    for kind in study_designs.OUTCOME_KINDS * 5:
        study, sets = simulate_modules(rng, design, kind, effect_sd=0)
        n_findings += compute_q_values(study.X, study.y, study.logistic, sets, **study.fit_arguments).min() <= 0.05
    assert n_findings <= stats.binom.isf(0.001, 20, 0.05)
