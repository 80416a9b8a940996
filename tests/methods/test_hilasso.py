import signal
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
import rdata
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks import adversarial_designs, null_designs
from hdselect import HiLasso

OUTCOME_TYPES = ["linear", "logistic", "cox 30"]
FITTED_ATTRIBUTES = ["selected_", "coef_", "intercept_", "importances_", "q_values_", "p_values_", "bootstrap_coef_"]


def make_signal_data(outcome_type="linear", n=80, p=60, seed=0):
    """Return X and y, in which only columns 0 and 1 have effects, of opposite signs."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, null_designs.convert_to_outcome(2 * X[:, 0] - 2 * X[:, 1] + rng.normal(size=n), outcome_type, rng)


def fit_hilasso(X, y, outcome_type="linear", sample_weight=None, groups=None, **options):
    model = HiLasso(**{"logistic": outcome_type == "logistic", "random_state": 0, **options})
    return model.fit(X, y, sample_weight, groups)


@pytest.mark.parametrize("outcome_type", OUTCOME_TYPES)
def test_hilasso_true_signal_is_selected_and_predicts_new_samples(outcome_type):
    X, y = make_signal_data(outcome_type, n=400)
    model = fit_hilasso(X[:100], y[:100], outcome_type)
    assert set(model.summary().index[:2]) == {"x0", "x1"}
    assert model.selected_[:2].all()
    assert model.selected_.sum() <= 3
    assert model.coef_[0] > 0 > model.coef_[1]
    assert model.score(X[100:], y[100:]) > 0.8


@pytest.mark.slow
def test_hilasso_noise_keeps_false_positive_rate():
    """The signal test alone decides this, so few replicates suffice."""
    false_positives = []
    for seed, (X, y, options, fit_options) in enumerate(null_designs.generate_cases(432, 48, 20)):
        model = fit_hilasso(X, y, L=2, n_permutations=1, n_jobs=1, random_state=seed, **options, **fit_options)
        assert model.global_p_value_ <= 0.05 or not (model.selected_.any() or (model.q_values_ <= 0.05).any())
        false_positives.append(model.selected_.any())
    null_designs.assert_false_positive_rate(false_positives)


@pytest.mark.slow
@pytest.mark.parametrize("outcome_type", ["continuous", "binary", "survival"])
def test_hilasso_shared_factor_is_detected(outcome_type):
    n_selected = 0
    n_unrelated = 0
    for seed in range(6):
        X, y, options, is_related = adversarial_designs.make_single_factor(np.random.default_rng(seed), outcome_type)
        model = fit_hilasso(X, y, random_state=seed, **options)
        assert model.selected_[is_related].sum() >= 5
        assert model.global_p_value_ <= 0.01
        n_selected += model.selected_.sum()
        n_unrelated += model.selected_[~is_related].sum()
    assert n_unrelated <= 0.1 * n_selected


def test_hilasso_suppressor_pair_is_selected():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 40))
    X[:, :2] += 5 * rng.normal(size=(120, 1))
    model = fit_hilasso(X, X[:, 0] - X[:, 1] + 0.5 * rng.normal(size=120))
    assert model.selected_[:2].all()
    assert (model.p_values_[:2] <= 0.05).all()


def test_hilasso_outlier_sample_keeps_selection():
    X, y = make_signal_data()
    X[0] = 10 * X[0]
    y[0] = 100
    assert fit_hilasso(X, y).selected_[:2].all()


def test_p_values_with_true_signal_are_calibrated():
    p_values = np.concatenate(
        [fit_hilasso(*make_signal_data(p=200, seed=seed), L=10).p_values_[2:] for seed in range(10)]
    )
    assert 0.03 < np.mean(p_values < 0.05) < 0.065
    assert np.mean(p_values < 0.005) < 0.01


def test_hilasso_category_selects_all_indicators():
    rng = np.random.default_rng(0)
    level = np.arange(90) % 6
    X = np.c_[np.eye(6)[level, 1:], rng.normal(size=(90, 60))]
    y = 2 * (level == 0) + rng.normal(size=90)
    assert fit_hilasso(X, y, categories=[range(5)]).selected_[:5].all()


@pytest.mark.slow
def test_hilasso_single_signal_is_selected_with_few_false_positives():
    n_true_positives = 0
    n_false_positives = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(100, 300))
        selected = fit_hilasso(X, X[:, 7] + rng.normal(size=100), random_state=seed).selected_
        n_true_positives += selected[7]
        n_false_positives += selected.sum() - selected[7]
    assert n_true_positives >= 9
    assert n_false_positives <= 3


@pytest.mark.parametrize("p", [1, 2, 5])
def test_hilasso_few_strong_features_selects_all(p):
    rng = np.random.default_rng(p)
    X = rng.normal(size=(100, p))
    model = fit_hilasso(X, X.sum(axis=1) + rng.normal(size=100))
    assert model.selected_.all()
    np.testing.assert_allclose(model.coef_, 1, atol=0.35)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Missing constructor")
def test_hilasso_riboflavin_selects_genes(shared):
    data = rdata.read_rda(shared / "data" / "riboflavin.RData", constructor_dict={})["riboflavin"]
    assert 3 <= fit_hilasso(data["x"], data["y"]).selected_.sum() <= 100


@pytest.mark.slow
@pytest.mark.parametrize("outcome_type", OUTCOME_TYPES)
def test_hilasso_any_thread_count_gives_identical_result(outcome_type):
    X, y = make_signal_data(outcome_type, p=150)
    serial, threaded, other_seed = (
        fit_hilasso(X, y, outcome_type, n_jobs=n, random_state=seed) for n, seed in [(1, 0), (3, 0), (1, 1)]
    )
    for name in FITTED_ATTRIBUTES:
        np.testing.assert_array_equal(getattr(serial, name), getattr(threaded, name))
    assert not np.array_equal(serial.importances_, other_seed.importances_)


@pytest.mark.slow
@pytest.mark.parametrize("test", ["permutation", "binomial"])
@pytest.mark.parametrize("outcome_type", OUTCOME_TYPES)
def test_hilasso_shifted_and_scaled_data_gives_same_result(outcome_type, test):
    X, y = make_signal_data(outcome_type)
    scales = 10.0 ** np.random.default_rng(0).integers(-6, 6, 60)
    shifts = np.arange(60.0)
    scales[0] = 1
    shifts[0] = 1e9
    y_scale = 1e-8 if outcome_type == "linear" else 1
    transformed_y = y * y_scale + 1 if outcome_type == "linear" else y
    original = fit_hilasso(X, y, outcome_type, test=test)
    transformed = fit_hilasso((X + shifts) * scales, transformed_y, outcome_type, test=test)
    np.testing.assert_array_equal(original.selected_, transformed.selected_)
    np.testing.assert_allclose(original.coef_, transformed.coef_ * scales / y_scale, atol=0.02)


def test_hilasso_published_package_arguments_are_accepted():
    X, y = make_signal_data()
    model = HiLasso(q1="auto", q2=30, L=30, alpha=0.05, logistic=False, random_state=None, n_jobs=1)
    model.fit(pd.DataFrame(X), pd.DataFrame({"y": y}))
    assert model.coef_.shape == model.p_values_.shape == (60,)
    assert (model.p_values_[:2] < 0.05).all()
    assert abs(model.intercept_) < 1
    assert model.q1 == "auto"


def test_binomial_p_values_match_paper_formula():
    X, y = make_signal_data(p=20)
    model = fit_hilasso(X, y, test="binomial")  # Every replicate has all 20 columns, so frequencies give the counts.
    nonzero_counts = np.round(model.selection_frequency_ * 30)
    np.testing.assert_allclose(
        model.p_values_, stats.binom.sf(nonzero_counts - 1, 30, nonzero_counts.sum() / (30 * 20))
    )
    np.testing.assert_array_equal(model.coef_, np.where(model.p_values_ < 0.05, model.bootstrap_coef_, 0))
    np.testing.assert_allclose(model.coef_[:2], [2, -2], atol=0.35)
    assert model.predict(X).mean() == pytest.approx(y.mean())


def test_hilasso_empty_selection_predicts_from_covariates():
    X, y = make_signal_data()
    model = fit_hilasso(X, y, covariates=[0, 1], alpha=0.01)
    design = np.column_stack([X[:, :2], np.ones(80)])
    assert not model.selected_.any()
    assert model.null_importances_.shape == (1, 60)
    np.testing.assert_allclose(model.predict(X), design @ np.linalg.lstsq(design, y)[0])
    np.testing.assert_array_equal(model.transform(X), X[:, :2])
    assert len(model.summary()) == 58

    X, y = make_signal_data("logistic")
    model = fit_hilasso(X, y, "logistic", covariates=[0, 1], alpha=0.01)
    expected = LogisticRegression(alpha=0, tol=1e-10).fit(X[:, :2], y).predict_proba(X[:, :2])
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-5)


def test_hilasso_named_covariate_excludes_its_proxy():
    X, y = make_signal_data()
    X[:, 2] = X[:, 0] + 0.3 * X[:, 2]
    table = pl.DataFrame(X, schema=["age", "gene", "proxy", *(f"g{j}" for j in range(57))])
    assert fit_hilasso(table, y).q_values_[2] <= 0.05
    assert list(fit_hilasso(table, y, covariates="age").get_feature_names_out()) == ["age", "gene"]


def test_hilasso_zero_weight_samples_are_ignored():
    X, y = make_signal_data(n=100)
    y[80:] = 1e6
    weighted = fit_hilasso(X, y, sample_weight=np.arange(100) < 80)
    subset = fit_hilasso(X[:80], y[:80])
    np.testing.assert_array_equal(weighted.importances_, subset.importances_)
    np.testing.assert_allclose(weighted.predict(X), subset.predict(X))


def test_hilasso_degenerate_float32_columns_give_finite_result():
    X, y = make_signal_data()
    X[:, 2] = 1234.567
    X[:, 3] = X[:, 0]
    X[:, 4] = np.arange(80) == 3
    X[:, 5] = np.arange(80) < 2
    model = fit_hilasso(X.astype(np.float32), y)
    assert list(np.flatnonzero(model.selected_)) == [0, 1, 3]
    assert model.importances_[2] == 0
    assert np.isfinite(model.summary().to_numpy(float)).all()
    assert model.coef_[0] == pytest.approx(model.coef_[3], rel=0.05)


def test_hilasso_strong_signal_keeps_false_discoveries_low():
    n_false_positives = 0
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(150, 100))
        X[:, 50:] *= rng.random((150, 50)) < 0.02  # Rarely expressed.
        selected = fit_hilasso(X, X[:, :5].sum(axis=1) + rng.normal(size=150), random_state=seed).selected_
        assert selected[:5].all()
        n_false_positives += selected[5:].sum()
    assert n_false_positives / (n_false_positives + 40) < 0.15


def test_hilasso_overflowing_column_is_selected():
    X, y = make_signal_data()
    X[:, 0] *= 1e200
    assert fit_hilasso(X, y).coef_[0] * 1e200 == pytest.approx(2, abs=0.35)


def test_hilasso_constant_x_selects_nothing():
    model = fit_hilasso(np.ones((20, 3)), np.arange(20.0))
    assert not model.selected_.any()
    assert model.intercept_ == pytest.approx(9.5)


def test_hilasso_string_labels_and_rare_class_are_supported():
    X, _ = make_signal_data()
    labels = np.where(X[:, 0] > np.sort(X[:, 0])[-9], "tumour", "normal")
    model = fit_hilasso(X, labels, "logistic")
    assert model.summary().index[0] == "x0"
    assert list(model.classes_) == ["normal", "tumour"]
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.1, abs=1e-4)
    assert np.isfinite(fit_hilasso(X, np.arange(80) < 2, "logistic").predict_proba(X)).all()


def test_hilasso_structured_survival_with_ties_matches_table():
    X, y = make_signal_data("cox 30")
    y["time"] = np.floor(y["time"].rank() / 8)
    structured = np.rec.fromarrays([y["event"], y["time"]], names="Status,Months")
    model = fit_hilasso(X, structured)
    np.testing.assert_array_equal(model.coef_, fit_hilasso(X, y).coef_)
    assert model.selected_[:2].all()
    assert model.predict(X).mean() == pytest.approx(0, abs=1e-9)


def test_progress_complete_fit_reaches_total():
    calls = []
    fit_hilasso(*make_signal_data(), progress=lambda n_completed, total: calls.append((n_completed, total)))
    assert calls == sorted(calls)
    assert calls[-1] == (30 * (1 + 17) + 30,) * 2


def test_hilasso_interrupt_cancels_remaining_replicates():
    calls = []

    def send_interrupt(n_completed, total):
        calls.append(n_completed / total)
        signal.raise_signal(signal.SIGINT)

    initial_threads = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        fit_hilasso(*make_signal_data(), L=100_000, n_jobs=2, progress=send_interrupt)
    for worker in set(threading.enumerate()) - initial_threads:
        worker.join()
    assert len(calls) == 1
    assert calls[0] < 0.01


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"alpha": 5}, "alpha must lie between 0 and 1"),
        ({"q1": 0}, "q1, unless 'auto', must be"),
        ({"L": 2.5}, "L must be a whole number"),
        ({"test": "t"}, "test must be one of"),
        ({"n_permutations": 0}, "at least 1"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"covariates": ["age"]}, "no column names"),
        ({"covariates": [60]}, "60 columns"),
        ({"y": np.ones(80)}, "y is constant"),
        ({"y": np.arange(81.0)}, "80 rows but y has 81"),
        ({"y": np.r_[np.inf, np.ones(79)]}, "infinity"),
        ({"y": ["a", "b"] * 40}, "logistic=True"),
        ({"y": np.arange(80) == 0, "logistic": True}, "only 1 sample"),
        ({"y": np.arange(80) % 3, "logistic": True}, "3 classes"),
        ({"y": make_signal_data()[0][:, 3], "covariates": [3]}, "explain y exactly"),
        ({"y": pd.DataFrame({"time": np.arange(80) - 1, "event": 1})}, "negative"),
        ({"y": pd.DataFrame({"time": np.arange(80), "event": np.arange(80) < 2})}, "Too few events: 2"),
        ({"y": pd.DataFrame({"time": np.arange(80), "event": 1 + np.arange(80) % 2})}, "event must be 1"),
        ({"groups": np.arange(80) % 3}, "only 3 groups"),
        ({"y": np.arange(80) // 16 == 0, "groups": np.arange(80) // 16}, "only 5 distinct permutations"),
    ],
)
def test_hilasso_invalid_input_raises_with_message(change, message):
    X, y = make_signal_data()
    with pytest.raises(ValueError, match=message):
        fit_hilasso(**{"X": X, "y": y, **change})


def get_expected_failures(_):
    reason = "A bootstrap draws a row of weight 2 as one unit, and its two copies as two."
    return {f"check_sample_weight_equivalence_on_{layout}_data": reason for layout in ("dense", "sparse")}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:No features were selected")
@parametrize_with_checks([HiLasso(L=5), HiLasso(L=5, logistic=True)], expected_failed_checks=get_expected_failures)
def test_hilasso_estimator_checks_pass(estimator, check):
    check(estimator)
