"""Estimators handle degenerate data, and reject invalid data with the cause."""

import numpy as np
import pandas as pd
import pytest

import hdselect
from hdselect import baselines
from hdselect.kernels.jit import kernel
from hdselect.registry import clone_with_params

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

METHODS = ["HiLasso", "SpikeSlab", "AllPossibleSPLS", "SPLS", "SPLSCV", "SPLSClassifier"]
ALL_ESTIMATORS = METHODS + baselines.__all__
FAST_PARAMS = {
    "PrecisionLasso": {"lambdas": [0.1, 1]},
    "ElasticNet": {"l1_ratio": 0.5},
    "SPLSCV": {"cv": 5, "max_components": 3},
    "SPLSClassifier": {"max_components": 3},
    "AllPossibleSPLS": {"max_components": 3},
}


def create_estimator(name, **params):
    estimator = getattr(hdselect if name in METHODS else baselines, name)(**FAST_PARAMS.get(name, {}))
    return clone_with_params(estimator, **{"random_state": 0, "n_jobs": 1} | params)


def list_estimators_with_parameter(parameter):
    return [name for name in ALL_ESTIMATORS if parameter in create_estimator(name).get_params()]


CLASSIFIERS = [*list_estimators_with_parameter("logistic"), "SPLSClassifier"]
REGRESSORS = [name for name in ALL_ESTIMATORS if name != "SPLSClassifier"]
TASKS = [(name, False) for name in REGRESSORS] + [(name, True) for name in CLASSIFIERS]
parametrize_tasks = pytest.mark.parametrize(("name", "is_binary"), TASKS)


def make_data(is_binary=False, n_samples=60, n_features=8):
    """Return X and y in which only columns 0 and 1 have an effect."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_samples, n_features))
    y = 2 * X[:, 0] - 2 * X[:, 1] + rng.normal(size=n_samples)
    return X, (y > 0).astype(float) if is_binary else y


def replace_one_value(values, value):
    values = values.astype(type(value) if isinstance(value, float) else object)
    values.flat[3] = value
    return values


def assert_finite(model, X):
    table = model.summary().drop(columns=["mean_nonzero_estimate", "round", "credible_set"], errors="ignore")
    assert np.isfinite(table.to_numpy(float)).all(), table
    assert np.isfinite(model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)).all()


BAD_DATA = {
    "no rows": (lambda X, y: (X[:0], y[:0]), "0 sample"),
    "no columns": (lambda X, y: (X[:, :0], y), "0 feature"),
    "one row": (lambda X, y: (X[:1], y[:1]), "1 sample"),
    "infinity in X": (lambda X, y: (replace_one_value(X, np.inf), y), "X contains infinity"),
    "NaN in X": (lambda X, y: (replace_one_value(X, np.nan), y), "X contains NaN"),
    "text in X": (lambda X, y: (replace_one_value(X, "high"), y), "high"),
    "infinity in y": (lambda X, y: (X, replace_one_value(y, np.inf)), "y contains infinity"),
    "NaN in y": (lambda X, y: (X, replace_one_value(y, np.nan)), "y contains NaN"),
    "None in y": (lambda X, y: (X, replace_one_value(y, None)), "y contains NaN"),
    "constant y": (lambda X, y: (X, np.full(len(y), 1.0)), "constant|one class|1 class"),
    "short y": (lambda X, y: (X, y[:-1]), "60.*59"),
    "short X": (lambda X, y: (X[:-1], y), "59.*60"),
}


@parametrize_tasks
@pytest.mark.parametrize("case", BAD_DATA)
def test_fit_invalid_data_raises_with_cause(name, is_binary, case):
    corrupt, expected_message = BAD_DATA[case]
    with pytest.raises(ValueError, match=expected_message):
        create_estimator(name, logistic=is_binary).fit(*corrupt(*make_data(is_binary)))


@pytest.mark.parametrize("name", REGRESSORS)
def test_fit_outcome_with_overflowing_squares_raises(name):
    X, y = make_data()
    with pytest.raises(ValueError, match="too large to square"):
        create_estimator(name).fit(X, y * 1e200)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_fit_singleton_class_raises(name):
    with pytest.raises(ValueError, match="at least 2"):
        create_estimator(name, logistic=True).fit(make_data()[0], np.arange(60) == 3)


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [
        (name, parameter, value)
        for parameter, value in [("alpha", 5), ("n_jobs", 0), ("random_state", -1), ("cv", 1)]
        for name in list_estimators_with_parameter(parameter)
    ],
)
def test_fit_invalid_common_parameter_raises_with_name(name, parameter, value):
    with pytest.raises(ValueError, match=parameter):
        create_estimator(name, **{parameter: value}).fit(*make_data(name == "SPLSClassifier"))


@pytest.mark.slow
@parametrize_tasks
def test_saved_model_reordered_columns_matches_estimator(name, is_binary, tmp_path):
    X, y = make_data(is_binary)
    X = pd.DataFrame(X).add_prefix("g")
    y = np.where(y, "yes", "no") if is_binary else y
    model = create_estimator(name, logistic=is_binary, covariates="g7").fit(X, y)
    hdselect.save(model, tmp_path / "model.npz")
    loaded = hdselect.load(tmp_path / "model.npz")
    reordered = X.iloc[:, ::-1]
    assert loaded.selected == X.columns[model.selected_].tolist()
    if is_binary:
        np.testing.assert_array_equal(loaded.predict(reordered), model.predict(X))
        np.testing.assert_allclose(loaded.predict_proba(reordered), model.predict_proba(X), atol=1e-12)
    else:
        np.testing.assert_allclose(loaded.predict(reordered), model.predict(X), atol=1e-12)


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in ALL_ESTIMATORS
        if name not in ("SpikeSlab", *list_estimators_with_parameter("L"), *list_estimators_with_parameter("r"))
    ],
)
def test_fit_without_column_sampling_is_invariant_to_order_shift_and_scale(name):
    X, y = make_data(name == "SPLSClassifier")
    scales = 10.0 ** np.arange(-4, 4)
    # Two neighbouring penalties can tie to within the solver's usual tolerance.
    tolerance_params = {"tol": 1e-10} if name == "ElasticNet" else {}
    original, transformed = (
        create_estimator(name).set_params(**tolerance_params).fit(data, y) for data in (X, ((X + 50) * scales)[:, ::-1])
    )
    np.testing.assert_array_equal(transformed.selected_[::-1], original.selected_)
    np.testing.assert_allclose(transformed.coef_[..., ::-1] * scales, original.coef_, atol=1e-3)


@parametrize_tasks
def test_fit_float32_with_rare_constant_and_duplicate_columns_is_finite(name, is_binary):
    X, y = make_data(is_binary)
    X = X.astype(np.float32)
    X[:, 2] = 1234.567
    X[:, 3] = X[:, 0]
    X[:, 4] = np.arange(60) == 3
    X[:, 5] = np.arange(60) == 9
    model = create_estimator(name, logistic=is_binary).fit(X, y)
    assert_finite(model, X)
    assert not model.selected_[2]
    assert not model.coef_[..., 2].any()


@parametrize_tasks
def test_fit_outcome_constant_in_some_resamples_is_finite(name, is_binary):
    X = make_data(n_samples=20)[0]
    y = (np.arange(20) < (2 if is_binary else 1)).astype(float)
    assert_finite(create_estimator(name, logistic=is_binary).fit(X, y), X)


@pytest.mark.slow
@parametrize_tasks
def test_fit_many_one_hot_columns_gives_valid_probabilities(name, is_binary):
    X, y = np.eye(200)[np.random.default_rng(0).integers(200, size=60)], make_data(is_binary)[1]
    model = create_estimator(name, logistic=is_binary, L=5, r=5).fit(X, y)
    assert_finite(model, X)
    probabilities = model.summary().filter(regex="[pq]_value|probability|frequency").to_numpy()
    assert ((probabilities >= 0) & (probabilities <= 1)).all()
    assert not model.selected_[~X.any(axis=0)].any()


@parametrize_tasks
def test_fit_rank_two_matrix_is_finite(name, is_binary):
    X, y = make_data(is_binary)
    X = X[:, :2] @ X[:2]
    assert_finite(create_estimator(name, logistic=is_binary).fit(X, y), X)


@pytest.mark.slow
@parametrize_tasks
@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_fit_extreme_scale_selects_true_feature(name, is_binary, unit):
    X, y = make_data(is_binary)
    threshold_params = (
        {"threshold": 0.0} if name == "RandomLasso" else {}
    )  # Its published threshold is in the data's units.
    model = create_estimator(name, logistic=is_binary, **threshold_params).fit(X * unit, y)
    assert_finite(model, X * unit)
    assert model.selected_[:2].any()


def test_fit_more_folds_than_samples_or_groups_raises():
    with pytest.raises(ValueError, match="61 folds, but there are only 60 samples"):
        create_estimator("SPLSCV", cv=61).fit(*make_data())
    with pytest.raises(ValueError, match="5 folds, but there are only 3 groups"):
        create_estimator("SPLSCV").fit(*make_data(), groups=np.arange(60) % 3)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("case", BAD_DATA)
def test_enet_path_invalid_data_raises_with_cause(family, case):
    corrupt, expected_message = BAD_DATA[case]
    with pytest.raises(ValueError, match=expected_message):
        hdselect.enet_path(*corrupt(*make_data(family == "binomial")), family=family)


def test_spls_cv_constant_first_output_fits_second_output():
    X, y = make_data()
    model = create_estimator("SPLSCV").fit(X, np.column_stack([np.zeros(60), y]))
    assert model.selected_[:2].all()
    assert not model.predict(X)[:, 0].any()
    assert np.isfinite(model.mspe_).all()
    assert np.corrcoef(model.predict(X)[:, 1], y)[0, 1] > 0.9


def test_kernel_without_cache_directory_runs():
    # A function without a file has no cache directory, like one in a read-only install under a read-only home.
    assert kernel(eval("lambda value: value + 1"))(1) == 2
