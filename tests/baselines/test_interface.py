"""The interface of all baselines: outcome types, covariates, invariances, invalid input and scikit-learn's checks."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from hdselect import baselines
from hdselect.datasets import make_sparse, simulate
from hdselect.registry import clone_with_params

BASELINE_NAMES = baselines.__all__
ELASTIC_NET_BASELINE_NAMES = [name for name in BASELINE_NAMES if name != "PrecisionLasso"]


def make_baseline(name, **params):
    return clone_with_params(getattr(baselines, name)(), **{"random_state": 0, "n_jobs": 1} | params)


def make_two_signal_data(n_samples=80, n_features=30):
    """Return a simulation in which features 0 and 1 have effects of opposite sign."""
    return simulate(
        make_sparse(n_samples, n_features, 0, random_state=0).X,
        np.r_[2, -2, np.zeros(n_features - 2)],
        snr=8,
        random_state=0,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "outcome_type"),
    [(name, outcome_type) for outcome_type in ("binary", "survival") for name in ELASTIC_NET_BASELINE_NAMES]
    + [(name, "continuous") for name in BASELINE_NAMES],
)
def test_baseline_with_any_outcome_type_recovers_support_and_predicts(name, outcome_type):
    data = make_two_signal_data(400)
    y_by_type = {
        "continuous": data.y,
        "binary": np.array(["no", "yes"])[data.binary().y],
        "survival": data.survival(0.3, 0).y,
    }
    y = y_by_type[outcome_type]
    model = make_baseline(name, logistic=outcome_type == "binary").fit(data.X[:100], y[:100])
    assert set(model.summary().index[:2]) == {"x0", "x1"}
    assert model.selected_[:2].all()
    assert model.coef_[0] > 0 > model.coef_[1]
    assert model.score(data.X[100:], y[100:]) > 0.75


def test_precision_lasso_with_survival_outcome_raises():
    data = make_two_signal_data().survival(random_state=0)
    with pytest.raises(ValueError, match="cannot take a survival outcome"):
        baselines.PrecisionLasso().fit(data.X, data.y)


@pytest.mark.parametrize("name", BASELINE_NAMES)
def test_baseline_with_covariates_keeps_them_unpenalized(name):
    data = make_two_signal_data(150)
    X = pd.DataFrame(data.X).add_prefix("g").assign(age=lambda table: 50 + 10 * table["g5"] + table.index % 7)
    y = data.y + 0.5 * X["age"]
    model = make_baseline(name, covariates=["age"]).fit(X, y)
    assert "age" not in model.summary().index
    assert "age" in model.get_feature_names_out()
    assert np.corrcoef(y - model.predict(X), X["age"])[0, 1] == pytest.approx(0, abs=1e-3)
    assert set(model.summary().index[:2]) == {"g0", "g1"}


@pytest.mark.slow
@pytest.mark.parametrize("name", BASELINE_NAMES)
def test_baseline_with_other_units_or_n_jobs_is_equivariant(name):
    data = make_two_signal_data()
    scales = 2.0 ** np.arange(-15, 15)
    model = make_baseline(name).fit(data.X, data.y)
    np.testing.assert_array_equal(model.coef_, make_baseline(name, n_jobs=2).fit(data.X, data.y).coef_)
    rescaled_model = make_baseline(name).fit((data.X + 100) * scales, 1024 * (data.y + 7))
    np.testing.assert_allclose(rescaled_model.coef_ * scales / 1024, model.coef_, atol=0.01)


@pytest.mark.parametrize("name", ELASTIC_NET_BASELINE_NAMES)
def test_baseline_with_zero_weights_ignores_those_samples(name):
    data = make_two_signal_data()
    weights = np.r_[np.zeros(10), np.linspace(1, 2, 70)]
    corrupted_y = np.r_[np.full(10, 1e6), data.y[10:]]
    weighted = make_baseline(name).fit(data.X, corrupted_y, weights)
    dropped = make_baseline(name).fit(data.X[10:], data.y[10:], weights[10:])
    np.testing.assert_allclose(weighted.coef_, dropped.coef_, atol=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", BASELINE_NAMES)
def test_baseline_with_degenerate_features_gives_finite_results(name):
    data = make_two_signal_data(40, 12)
    X = data.X.astype(np.float32)
    X[:, 2] = 1234.567
    X[:, 3] = X[:, 0]
    X[:, 4] = np.arange(40) == 3
    X[:, 5] = np.arange(40) == 9
    model = make_baseline(name).fit(X, data.y, groups=np.arange(40) // 2)
    assert np.isfinite(model.summary().to_numpy(float)).all()
    assert not model.selected_[2]
    assert model.selected_[1] or name == "StochasticLasso"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ELASTIC_NET_BASELINE_NAMES)
def test_predict_proba_with_two_cases_matches_prevalence(name):
    X = make_two_signal_data(30, 10).X
    probabilities = make_baseline(name, logistic=True).fit(X, np.arange(30) < 2).predict_proba(X)
    assert probabilities[:, 1].mean() == pytest.approx(2 / 30, abs=1e-3)


@pytest.mark.parametrize(("name", "params"), [("PrecisionLasso", {"lambdas": [1]}), ("StochasticLasso", {"r": 2})])
def test_baseline_on_wide_data_allocates_no_square_matrix(name, params):
    data = make_two_signal_data(20, 5_000)
    model = make_baseline(name, **params).fit(data.X[:, :50], data.y)
    tracemalloc.start()
    model.fit(data.X, data.y)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 12 * data.X.nbytes < 5_000**2


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [
        ("Lasso", "rule", "best"),
        ("Lasso", "cv", 1),
        ("Lasso", "lambdas", [-1]),
        ("ElasticNet", "l1_ratio", 2),
        ("AdaptiveLasso", "gamma", 0),
        ("RelaxedLasso", "n_phis", 1),
        ("RandomLasso", "variant", "new"),
        ("RandomLasso", "threshold", np.nan),
        ("RecursiveRandomLasso", "alpha", 5),
        ("StochasticLasso", "r", 1),
        ("PrecisionLasso", "gamma", 2),
        ("PrecisionLasso", "lambdas", [0]),
        ("PrecisionLasso", "lambdas", "paper"),
    ],
)
def test_baseline_with_invalid_parameter_raises_with_its_name(name, parameter, value):
    data = make_two_signal_data()
    with pytest.raises(ValueError, match=f"{parameter} must"):
        make_baseline(name, **{parameter: value}).fit(data.X, data.y)


def get_expected_failed_checks(estimator):
    reason = "A draw resamples rows, so a weight of 2 is not two rows; scikit-learn's bagging is exempt likewise."
    if isinstance(estimator, baselines.AdaptiveLasso):
        reason = "They agree to the solver's tolerance of 1e-5, which the pilot's weights pass on; the check asks 1e-7."
    elif isinstance(estimator, baselines.Lasso):
        return {}
    return {f"check_sample_weight_equivalence_on_{layout}_data": reason for layout in ("dense", "sparse")}


FAST_PARAMS = {"l1_ratio": 0.5, "n_phis": 2, "r": 10}


@pytest.mark.slow
@parametrize_with_checks(
    [make_baseline(name, **FAST_PARAMS) for name in ELASTIC_NET_BASELINE_NAMES]
    + [
        make_baseline("PrecisionLasso", lambdas=[0.1]),
        make_baseline("Lasso", logistic=True),
        make_baseline("RandomLasso", logistic=True),
    ],
    expected_failed_checks=get_expected_failed_checks,
)
def test_baseline_passes_scikit_learn_checks(estimator, check):
    check(estimator)
