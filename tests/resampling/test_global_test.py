import numpy as np
import pytest
from scipy import sparse

from benchmarks import adversarial_designs, null_designs
from benchmarks.problems import load_study_arrays, make_fit_data
from hdselect import HiLasso, Marginal
from hdselect.core.association_data import AssociationData
from hdselect.core.fit_data import FitData
from hdselect.core.outcomes import MultiOutput
from hdselect.resampling import global_test_statistics
from hdselect.resampling.global_test import run_signal_test


def compute_p_value(X, y, options=None, fit_options=None, seed=0):
    return run_signal_test(make_fit_data(X, y, options, fit_options), seed).p_value


@pytest.mark.slow
def test_signal_test_difficult_null_designs_holds_error_rate():
    cases = [
        design(np.random.default_rng(seed))
        for seed, design in enumerate(list(adversarial_designs.NULL_DESIGNS.values())[:5] * 84)
    ]
    null_designs.assert_false_positive_rate(
        [compute_p_value(*case, seed=seed) <= 0.05 for seed, case in enumerate(cases)]
    )


@pytest.mark.slow
def test_signal_test_weights_groups_and_covariates_gives_uniform_p_values():
    p_values = np.array(
        [compute_p_value(*case, seed=seed) for seed, case in enumerate(null_designs.generate_cases(432, 48, 40))]
    )
    null_designs.assert_false_positive_rate(p_values <= 0.05)
    assert np.mean(p_values <= 0.5) == pytest.approx(0.5, abs=0.07)


def test_error_rate_check_doubled_rate_fails():
    with pytest.raises(AssertionError, match="43 false alarms"):
        null_designs.assert_false_positive_rate(np.arange(432) < 43)
    with pytest.raises(AssertionError, match="too few data sets"):
        null_designs.assert_false_positive_rate(np.zeros(54, dtype=bool))


def make_single_effect(rng):
    X = rng.normal(size=(80, 500))
    return X, X[:, 0] + rng.normal(size=80)


def make_effect_with_outlier(rng):
    X, y = make_single_effect(rng)
    X[0], y[0] = 50 * X[0], 1000
    return X, y


def make_dense_effects(rng):
    X = rng.normal(size=(200, 150))
    return X, X.mean(axis=1) + 0.06 * rng.normal(size=200)


def make_spectra_with_baseline(rng):
    """Return spectra whose signal is a hundred times smaller than their baseline variation."""
    y, wavelengths = rng.normal(size=50), np.linspace(0, 1, 200)
    baseline = rng.normal(size=(50, 3)) @ wavelengths ** np.arange(3)[:, None]
    peak = np.exp(-(((wavelengths - 0.5) / 0.05) ** 2))
    return baseline + 0.01 * np.outer(y, peak) + 0.001 * rng.normal(size=(50, 200)), y


def make_multiclass_signal(rng):
    X, y = rng.normal(size=(90, 200)), np.arange(90) % 3
    X[y == 1, :3] += 1.5
    return X, y, {"logistic": True}


def make_survival_signal(rng):
    return adversarial_designs.make_single_factor(rng, "survival")[:3]


def make_tall_data(rng):
    X = rng.normal(size=(3000, 5))
    return X, 0.12 * X[:, 0] + rng.normal(size=3000)


@pytest.mark.parametrize(
    "design",
    [
        make_single_effect,
        make_effect_with_outlier,
        make_dense_effects,
        make_spectra_with_baseline,
        make_multiclass_signal,
        make_survival_signal,
        make_tall_data,
    ],
)
def test_signal_test_simulated_effect_rejects_null(design):
    assert max(compute_p_value(*design(np.random.default_rng(seed))) for seed in range(3)) <= 0.02


def test_signal_test_one_of_several_outputs_associated_rejects_null():
    rng = np.random.default_rng(0)
    X, y = make_single_effect(rng)
    outcome = MultiOutput(np.c_[rng.normal(size=80) * 1e6, y], np.ones(80))
    assert run_signal_test(FitData(X, outcome, np.zeros(0, dtype=np.intp)), 0).p_value <= 0.02


def test_signal_test_sparse_rescaled_or_streamed_input_keeps_p_value(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.binomial(2, 0.3, size=(50, 700)).astype(np.int8), rng.normal(size=50)
    expected = compute_p_value(X, y)
    assert compute_p_value(sparse.csc_array(X), y) == expected
    assert compute_p_value((X + 1e3) * 2.0 ** rng.integers(-20, 20, 700), y) == expected
    monkeypatch.setattr(global_test_statistics, "_MAX_CACHED_VALUES", 0)
    assert compute_p_value(X, y) == pytest.approx(expected, abs=0.02)


def test_signal_test_sketched_data_rejects_null(monkeypatch):
    monkeypatch.setattr(global_test_statistics, "_MAX_GRAM_ROWS", 10)
    monkeypatch.setattr(global_test_statistics, "_SKETCH_WIDTH_RANGE", (16, 16))
    assert compute_p_value(*make_single_effect(np.random.default_rng(0))) <= 0.02


def test_signal_test_repeated_observed_permutation_counts_as_tie():
    X, y = np.random.default_rng(0).normal(size=(6, 200)), np.arange(6) < 3
    X[y, :50] += 10
    result = run_signal_test(make_fit_data(X, y, {"logistic": True}), 0)
    assert result.p_value == pytest.approx(0.1, abs=0.03)
    assert result.least_p_value == pytest.approx(0.1)


def test_signal_test_different_estimators_gives_same_p_value():
    X, y = np.random.default_rng(0).normal(size=(40, 30)), np.arange(40.0)
    assert {model(random_state=3).fit(X, y).global_p_value_ for model in (HiLasso, Marginal)} == {
        compute_p_value(X, y, seed=3)
    }


@pytest.mark.slow
def test_signal_test_real_studies_rejects_null(shared):
    for file in sorted((shared / "data" / "studies").glob("*.npz")):
        study = np.load(file)
        if file.stem != "ov_surv" and ("y" in study or "time" in study):
            assert compute_p_value(*load_study_arrays(study)) <= 0.05, file.stem


def test_signal_test_rare_variant_with_large_effect_rejects_null():
    """A self-normalised score cannot exceed the square root of the number of carriers."""
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = (rng.random((100, 100)) < 0.05).astype(float)
        X[:, 0] = np.arange(100) < 6
        assert compute_p_value(X, 3.5 * X[:, 0] + rng.normal(size=100), seed=seed) <= 0.05


def test_global_statistics_any_thread_count_are_identical(monkeypatch):
    monkeypatch.setattr(global_test_statistics, "_MAX_CACHED_VALUES", 0)
    monkeypatch.setattr(global_test_statistics, "_BLOCK_VALUES", 1000)
    rng = np.random.default_rng(0)
    association_data = AssociationData(make_fit_data(rng.normal(size=(30, 400)), rng.normal(size=30)))
    outcomes = rng.normal(size=(1, 9, 30))
    serial = global_test_statistics.GlobalStatistics(association_data, np.ones(30), rng, n_jobs=1).compute_statistics(
        outcomes.copy()
    )
    parallel = global_test_statistics.GlobalStatistics(association_data, np.ones(30), rng, n_jobs=3).compute_statistics(
        outcomes.copy()
    )
    np.testing.assert_array_equal(serial, parallel)
