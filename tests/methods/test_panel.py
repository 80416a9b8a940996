import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from hdselect import InputError, Panel
from hdselect.baselines.reference_models import Ridge
from hdselect.datasets import make_sparse


def make_train_test_data(outcome_type, n_samples=150):
    data = make_sparse(2 * n_samples, 80, 3, snr=10, random_state=0)
    y = {
        "continuous": data.y,
        "binary": np.where(data.y > 0, "up", "down"),
        "classes": np.digitize(data.y, np.quantile(data.y, [1 / 3, 2 / 3])),
        "survival": data.survival(random_state=0).y,
    }[outcome_type]
    return data.X[:n_samples], y[:n_samples], data.X[n_samples:], y[n_samples:], data.support


@pytest.mark.slow
@pytest.mark.parametrize(
    ("outcome_type", "min_score"), [("continuous", 0.8), ("binary", 0.8), ("classes", 0.7), ("survival", 0.7)]
)
def test_fit_sparse_signal_selects_support_and_scores_well(outcome_type, min_score):
    X, y, X_test, y_test, support = make_train_test_data(outcome_type)
    panel = Panel(3, logistic=outcome_type in ("binary", "classes"), random_state=0, n_jobs=1).fit(X, y)
    np.testing.assert_array_equal(panel.selected_, support)
    assert not panel.coef_[..., ~support].any()
    assert panel.score(X_test, y_test) > min_score
    assert panel.score_ > min_score
    assert (panel.selection_frequency_[support] > 0.5).all()
    assert panel.curve_.loc[1, "score"] < panel.curve_.loc[3, "score"]


def test_auto_size_sparse_signal_selects_only_support():
    X, y, *_, support = make_train_test_data("continuous")
    np.testing.assert_array_equal(Panel(random_state=0, n_jobs=1).fit(X, y).selected_, support)


def test_fit_covariate_is_kept_and_its_proxy_excluded():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(100, 30))).add_prefix("g").assign(age=rng.normal(50, 10, 100))
    X["g1"] += X["age"]
    X["g2"] = X["g0"] + 0.5 * X["g2"]
    y = 0.3 * X["age"] + 2 * X["g0"] + rng.normal(size=100)
    panel = Panel(1, covariates="age", cv=None, random_state=0).fit(X, y, sample_weight=rng.uniform(1, 2, 100))
    assert X.columns[panel.selected_].tolist() == ["g0"]
    np.testing.assert_allclose(panel.coef_[[0, -1]], [2, 0.3], rtol=0.2)
    assert panel.substitutes_.iloc[0].tolist()[:2] == ["g0", "g2"]


def test_fit_null_data_is_nonempty_and_predicts_near_mean():
    rng = np.random.default_rng(0)
    prediction_variances = []
    for _ in range(8):
        X = rng.normal(size=(60, 200))
        y = rng.normal(size=60)
        pipeline = make_pipeline(Panel(5, cv=None, random_state=0, n_jobs=1), LinearRegression()).fit(X, y)
        assert 1 <= pipeline[0].selected_.sum() <= 5
        prediction_variances.append(pipeline[0].predict(rng.normal(size=(200, 200))).var())
    assert np.mean(prediction_variances) < 0.03


def test_score_grouped_replicates_is_not_inflated():
    rng = np.random.default_rng(0)
    patient_ids = np.arange(90) % 30
    X = rng.normal(size=(30, 100))[patient_ids] + 0.1 * rng.normal(size=(90, 100))
    y = rng.normal(size=30)[patient_ids]
    assert Panel(10, random_state=0, n_jobs=1).fit(X, y, groups=patient_ids).score_ < 0.1


def test_fit_band_width_selects_whole_band_at_peak():
    rng = np.random.default_rng(0)
    concentrations = rng.normal(size=(80, 3))
    wavelengths = np.arange(95)
    X = concentrations @ np.exp(-(((wavelengths - np.array([[15], [45], [75]])) / 4) ** 2)) + 0.05 * rng.normal(
        size=(80, 95)
    )
    panel = Panel(1, band_width=10, cv=None, random_state=0).fit(X, concentrations[:, 1])
    np.testing.assert_array_equal(np.flatnonzero(panel.selected_), np.arange(40, 50))


@pytest.mark.parametrize(("params", "message"), [({"size": 0}, "size"), ({"cv": None}, "cv cannot be None")])
def test_fit_invalid_parameter_raises_input_error(params, message):
    with pytest.raises(InputError, match=message):
        Panel(**params).fit(*make_train_test_data("continuous")[:2])


@pytest.mark.slow
@parametrize_with_checks(
    [Panel(3, cv=None, random_state=0, n_jobs=1)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "The full model is sampled, and only ratios of weights count."
    },
)
def test_estimator_scikit_learn_checks_pass(estimator, check):
    check(estimator)


def test_ridge_same_penalties_matches_ridge_cv():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 5)) @ rng.normal(size=(5, 70)) + rng.normal(size=(40, 70))
    X = (X - X.mean(axis=0)) / np.linalg.norm(X - X.mean(axis=0), axis=0)
    y = X[:, :30].sum(axis=1) + 0.5 * rng.normal(size=40)
    expected_model = RidgeCV(np.geomspace(1e4, 1e-7, 34) * 70 / 39).fit(X, y)
    np.testing.assert_allclose(Ridge().fit(X, y).coef_, expected_model.coef_, rtol=1e-6, atol=1e-9)
