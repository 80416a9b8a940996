import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special, stats
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks import adversarial_designs, null_designs
from benchmarks.problems import make_fit_data
from hdselect.errors import InputError
from hdselect.methods.marginal.associations import compute_associations
from hdselect.methods.marginal.estimator import Marginal

REFERENCE_DIRECTORY = Path(__file__).parents[1] / "reference" / "marginal"
OUTCOME_TYPES = ["linear", "logistic", "cox 30"]


def fit_model(X, y, sample_weight=None, groups=None, **options):
    return Marginal(**{"random_state": 0, "n_jobs": 1, **options}).fit(X, y, sample_weight, groups)


def detect_associations(X, y, options=None, fit_options=None):
    """Return a mask of the candidates whose q-value is at most 0.05."""
    return compute_associations(make_fit_data(X, y, options, fit_options)).q_values <= 0.05


@pytest.mark.parametrize(
    "name", ["linear", "weighted_linear", "logistic", "weighted_logistic", "efron", "breslow", "clustered"]
)
def test_effects_reference_cohort_match_r(name):
    data = pd.read_csv(REFERENCE_DIRECTORY / "cohort.csv")
    expected = pd.read_csv(REFERENCE_DIRECTORY / "fits.csv").query("model == @name")
    y = {"linear": data.y, "logistic": data.case}.get(name.split("_")[-1], data[["time", "event"]])
    model = fit_model(
        data[["age", *expected.variable]],
        y,
        data.weight if name.startswith(("weighted", "clustered")) else None,
        data.family if name == "clustered" else None,
        logistic="logistic" in name,
        covariates="age",
        ties="efron" if name == "efron" else "breslow",
    )
    np.testing.assert_allclose(model.effects_[1:], expected.effect, rtol=1e-6)
    if not name.startswith("weighted"):  # R treats weights as precisions; Marginal uses a sandwich variance.
        clustered_quantile = stats.t.ppf(0.975, 34) * np.sqrt(35 / 34 * 69 / 67)
        quantile = {"linear": stats.t.ppf(0.975, 67), "clustered": clustered_quantile}.get(name, stats.norm.ppf(0.975))
        np.testing.assert_allclose(
            np.diff(model.effect_intervals_[1:]).ravel() / 2, quantile * expected.error, rtol=1e-3
        )


def test_p_values_three_per_class_match_limma_and_resist_other_units():
    X = pd.read_csv(REFERENCE_DIRECTORY / "few.csv")
    y = np.arange(6) >= 3
    model = fit_model(X, y, logistic=True)
    np.testing.assert_allclose(model.p_values_, pd.read_csv(REFERENCE_DIRECTORY / "few_limma.csv").p_value, rtol=1e-3)
    assert model.moderated_
    assert model.selected_[:5].sum() >= 4
    assert (model.predict(X) == y).all()
    assert model.signal_test_.least_p_value == pytest.approx(0.1)
    X["p30"] *= 1e6
    assert fit_model(X, y, logistic=True).p_values_[30] == pytest.approx(stats.ttest_ind(X.p30[y], X.p30[~y]).pvalue)


@pytest.mark.parametrize("outcome_type", OUTCOME_TYPES)
def test_q_values_clean_data_match_power_of_benjamini_hochberg(outcome_type):
    n_discoveries = n_reference_discoveries = n_false_discoveries = 0
    for seed in range(15):
        rng = np.random.default_rng(seed)
        factor = rng.normal(size=100)
        X = rng.normal(size=(100, 300))
        X[:, :60] += 0.4 * factor[:, None]
        y = null_designs.convert_to_outcome(factor + 0.5 * rng.normal(size=100), outcome_type, rng)
        options = {"logistic": outcome_type == "logistic"}
        response = make_fit_data(X, y, options).outcome.get_numeric_response(X[:, :0])
        n_reference_discoveries += (
            stats.false_discovery_control(stats.pearsonr(X, response[:, None], axis=0).pvalue) <= 0.05
        ).sum()
        is_discovered = detect_associations(X, y, options)
        n_discoveries = n_discoveries + is_discovered.sum()
        n_false_discoveries = n_false_discoveries + is_discovered[60:].sum()
    assert n_discoveries > 0.9 * n_reference_discoveries > 150
    assert n_false_discoveries < 0.1 * n_discoveries


@pytest.mark.slow
def test_q_values_adversarial_nulls_control_error_rate():
    designs = list(adversarial_designs.NULL_DESIGNS.values()) * 60
    false_positives = [
        detect_associations(*design(np.random.default_rng(seed))).any() for seed, design in enumerate(designs)
    ]
    null_designs.assert_false_positive_rate(false_positives)


@pytest.mark.slow
def test_q_values_nulls_with_weights_groups_and_covariates_control_error_rate():
    null_designs.assert_false_positive_rate(
        [detect_associations(*case).any() for case in null_designs.generate_cases(432, 48, 40)]
    )


def test_associations_one_outlier_sample_detect_true_effect():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(60, 100))
        y = X[:, 0] + 0.8 * rng.normal(size=60)
        X[0] = 10 * X[0]
        y[0] = -20 * np.sign(X[0, 0])
        tests = compute_associations(make_fit_data(X, y))
        assert tests.q_values[0] <= 0.05
        assert tests.z_scores[0] > 0
        assert tests.sample_weights.argmin() == 0


@pytest.mark.slow
@pytest.mark.parametrize("outcome_type", OUTCOME_TYPES)
@pytest.mark.parametrize("outlier_type", ["value", "sample"])
def test_effects_outlier_value_or_sample_stay_near_clean_estimate(outlier_type, outcome_type):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(100, 40))
        options = {"logistic": outcome_type == "logistic"}
        y = null_designs.convert_to_outcome(X[:, 0] + 0.7 * rng.normal(size=100), outcome_type, rng)
        clean = fit_model(X, y, **options)
        row = X[:, 0].argmax()
        X[row, slice(1 if outlier_type == "value" else None)] *= -30
        model = fit_model(X, y, **options)
        assert not clean.limited_.any()
        assert model.selected_[0]
        assert model.limited_[0]
        assert abs(model.effects_[0] - clean.effects_[0]) < np.ptp(clean.effect_intervals_[0]) / 2
        assert model.effect_intervals_[0].prod() > 0
        assert [row, 0] in model.wild_values_.tolist()


@pytest.mark.parametrize("errors", [[300], [-12], [40, -60, 90]])
def test_effects_outlier_outcomes_match_fit_without_them(errors):
    rng = np.random.default_rng(0)
    n_outliers = len(errors)
    X = rng.normal(size=(80, 30))
    y = X[:, 0] + 5 * X[:, 1] + 0.5 * rng.normal(size=80)
    y[:n_outliers] += errors
    model = fit_model(X, y, covariates=[1])
    clean_model = fit_model(X[n_outliers:], y[n_outliers:], covariates=[1])
    assert np.flatnonzero(model.wild_samples_).tolist() == list(range(n_outliers))
    assert model.limited_[0]
    assert model.effects_[0] == pytest.approx(clean_model.effects_[0], rel=0.01)  # Down-weighted, not removed.
    assert model.effect_intervals_[0, 0] > 0
    assert n_outliers > 1 or model.score(X[n_outliers:], y[n_outliers:]) > 0.9


def test_effects_extreme_samples_carrying_signal_are_not_limited():
    rng = np.random.default_rng(0)
    X = np.c_[np.arange(100) < 7, rng.normal(size=(100, 30))]
    model = fit_model(X, 20 * X[:, 0] + rng.normal(size=100))
    assert model.selected_[0]
    assert model.effects_[0] == pytest.approx(20, abs=1.5)
    assert not model.limited_[0]


def test_p_values_small_high_variance_class_are_calibrated():
    rng = np.random.default_rng(0)
    y = np.arange(80) < 12
    X = rng.normal(size=(80, 4000))
    X[:12, :400] *= 3
    p_values = compute_associations(make_fit_data(X, y, {"logistic": True})).p_values
    assert np.mean(stats.ttest_ind(X[y, :400], X[~y, :400]).pvalue < 0.01) > 0.1
    assert np.mean(p_values[:400] < 0.01) < 0.04


def test_p_values_paired_samples_match_paired_t_test():
    rng = np.random.default_rng(0)
    groups = np.tile(np.arange(25), 2)
    y = np.arange(50) >= 25
    X = 4 * rng.normal(size=(25, 200))[groups] + rng.normal(size=(50, 200))
    X[y, :10] += 1.6
    model = fit_model(X, y, groups=groups, logistic=True)
    np.testing.assert_allclose(model.p_values_, stats.ttest_rel(X[y], X[~y]).pvalue, rtol=1e-3)
    assert model.selected_[:10].sum() >= 9
    assert not fit_model(X, y, logistic=True).selected_.any()
    assert model.global_p_value_ <= 0.01
    assert (model.effect_intervals_[:10, 0] > 0).all()
    assert fit_model(X[5:-5], y[5:-5], groups=groups[5:-5], logistic=True).selected_[:10].sum() >= 6


def test_category_test_any_reference_level_gives_same_p_value():
    rng = np.random.default_rng(0)
    level = np.arange(90) % 6
    y = 1.6 * (level == 0) + rng.normal(size=90)
    noise = rng.normal(size=(90, 30))
    models = [
        fit_model(np.c_[np.delete(np.eye(6)[level], reference, axis=1), noise], y, categories=[range(5)])
        for reference in (0, 3)
    ]
    for model in models:
        assert model.selected_[:5].all()
        np.testing.assert_allclose(model.p_values_[:5], models[0].p_values_[0])
    expected_p_value = stats.f_oneway(*(y[level == index] for index in range(6))).pvalue
    assert np.log(models[0].p_values_[0]) == pytest.approx(np.log(expected_p_value), rel=0.2)
    np.testing.assert_allclose(
        models[0].effects_[:5], [y[level == index].mean() - y[level == 0].mean() for index in range(1, 6)]
    )
    complete = fit_model(np.c_[np.eye(6)[level], noise], y, categories=[range(6)])
    np.testing.assert_allclose(complete.p_values_[:6], models[0].p_values_[0])
    assert complete.effects_[0] == pytest.approx(y[level == 0].mean() - y[level > 0].mean())


def test_fit_multiclass_outcome_reports_most_distinct_class():
    rng = np.random.default_rng(0)
    y = np.array(["a", "b", "c"] * 60)
    X = rng.normal(size=(180, 50))
    X[y == "b", 0] += 2
    X[y == "c", 1] -= 2
    model = fit_model(X[:90], y[:90], logistic=True)
    table = model.summary().loc[["x0", "x1"]]
    assert table.selected.all()
    assert list(table.effect_class) == ["b", "c"]
    assert list(table.effect > 0) == [True, False]
    assert table.effect["x0"] == pytest.approx(fit_model(X[:90], y[:90] == "b", logistic=True).effects_[0])
    expected_p_value = stats.f_oneway(*(X[:90][y[:90] == label] for label in "abc")).pvalue
    assert np.median(model.p_values_ / expected_p_value) == pytest.approx(1, abs=0.02)
    assert model.score(X[90:], y[90:]) > 0.7


def test_effects_perfect_separation_are_finite_and_flagged():
    X, y, options, is_marker = adversarial_designs.make_perfect_markers(np.random.default_rng(0))
    X[:, 10] = y & (np.arange(40) < 24)
    model = fit_model(X, y, **options)
    assert model.selected_[is_marker].all()
    assert list(np.flatnonzero(model.separates_)) == list(range(11))
    assert np.isfinite(model.effect_intervals_).all()
    assert (model.effect_intervals_[:11, 0] > 0).all()
    model = fit_model(X[:, 9:], pd.DataFrame({"time": X[:, 9] + 10, "event": 1}))
    assert model.separates_[0]
    assert model.selected_[0]
    assert -np.inf < model.effect_intervals_[0, 1] < 0


def test_interval_near_separation_ends_at_score_limit():
    x = np.r_[np.linspace(-3, -1, 19), 0.05, -0.05, np.linspace(1, 3, 19)]
    y = np.arange(40) >= 20
    model = fit_model(x[:, None], y, logistic=True)
    lower, upper = model.effect_intervals_[0]
    assert not model.separates_[0]
    assert 2 * model.effects_[0] - upper < 0 < lower  # The Wald interval would contain 0.
    probabilities = special.expit(lower * x)  # By symmetry the intercept is 0.
    assert x @ (y - probabilities) / np.sqrt(x**2 @ (probabilities * (1 - probabilities))) == pytest.approx(
        1.96, abs=0.02
    )


def test_q_values_rare_mutation_with_early_events_are_significant():
    rng = np.random.default_rng(0)
    X = (rng.random((150, 100)) < 0.05).astype(np.int8)
    X[:, 0] = np.arange(150) < 8
    assert detect_associations(X, pd.DataFrame({"time": rng.exponential(size=150) / (1 + 30 * X[:, 0]), "event": 1}))[0]


@pytest.mark.slow
@pytest.mark.parametrize("outcome_type", OUTCOME_TYPES)
def test_fit_other_dtype_scale_threads_or_zero_weights_gives_same_result(outcome_type):
    rng = np.random.default_rng(0)
    X = rng.binomial(2, 0.3, size=(80, 2000)).astype(np.int8)
    X[:, 5] = 1
    y = null_designs.convert_to_outcome(2.0 * X[:, 0] + rng.normal(size=80), outcome_type, rng)
    options = {"logistic": outcome_type == "logistic", "covariates": [3]}
    scales = 2.0 ** rng.integers(-30, 30, 2000)
    baseline = fit_model(X[:70].astype(float), y[:70], **options)
    assert baseline.selected_[0]
    assert baseline.effects_[5] == 0
    assert baseline.q_values_[5] == 1
    for other, column_scales in [
        (fit_model(X[:70], y[:70], n_jobs=2, **options), 1),
        (fit_model(sparse.csr_array(X), y, np.arange(80) < 70, **options), 1),
        (fit_model((X[:70] + 1e4) * scales, y[:70], **options), scales),
    ]:
        np.testing.assert_allclose(other.p_values_, baseline.p_values_, rtol=1e-5)
        np.testing.assert_allclose(other.effects_ * column_scales, baseline.effects_, atol=1e-6)


@pytest.mark.slow
def test_fit_wide_int8_matrix_is_not_copied():
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(400, 90_000), dtype=np.int8)
    tracemalloc.start()
    model = fit_model(X, X[:, 7] + rng.normal(size=400))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.selected_[7]
    assert model.global_p_value_ <= 0.01
    assert peak < 4 * X.size


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"categories": [0, 1]}, "a list of columns for each category"),
        ({"categories": [[0, 1], [1, 2]]}, "two categories"),
        ({"categories": [[0, 9]]}, "5 columns"),
        ({"ties": "exact"}, "ties must be one of"),
        ({"alpha": 0}, "alpha must lie"),
    ],
)
def test_fit_invalid_parameter_raises_input_error(options, message):
    with pytest.raises(InputError, match=message):
        fit_model(np.eye(20)[:, :5], np.arange(20.0), **options)


def get_expected_failures(_):
    reason = "A row of weight 2 is one sample's evidence, and its two copies are two samples'."
    return {f"check_sample_weight_equivalence_on_{layout}_data": reason for layout in ("dense", "sparse")}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:No features were selected")
@parametrize_with_checks([Marginal(), Marginal(logistic=True)], expected_failed_checks=get_expected_failures)
def test_estimator_scikit_learn_checks_pass(estimator, check):
    check(estimator)
