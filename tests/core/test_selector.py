"""What every estimator gets from `Selector`: the range check of its saved model, and its summary."""

import numpy as np
import pandas as pd
import pytest

import hdselect
from hdselect import baselines
from hdselect.baselines.reference_models import CovariatesAlone, Ridge
from hdselect.core import chunking
from hdselect.core.selector import Selector
from hdselect.errors import InputError
from hdselect.registry import clone_with_params

PUBLIC_OBJECTS = [getattr(package, name) for package in (hdselect, baselines) for name in package.__all__]
ESTIMATOR_CLASSES = [
    *(value for value in PUBLIC_OBJECTS if isinstance(value, type) and issubclass(value, Selector)),
    CovariatesAlone,
    Ridge,
]


class LeastSquares(Selector):
    """A user's estimator, whose `fit` does not call `_finish_fit`."""

    covariates = None

    def fit(self, X, y):
        fit_data = self._read_problem(X, y)
        self.coef_, self.intercept_ = fit_data.outcome.fit_unpenalized(fit_data.X)
        self.selected_ = self.coef_ != 0
        return self

    def _evidence(self):
        return {}

    def _strength(self):
        return np.abs(self.coef_)


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(10, 1, (60, 6))).add_prefix("g")
    return X, 2 * X["g0"] - 2 * X["g1"] + X["g5"] + rng.normal(size=60)


def save_and_load(estimator, directory):
    hdselect.save(estimator, directory / "model.npz")
    return hdselect.load(directory / "model.npz")


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES, ids=lambda value: value.__name__)
def test_saved_model_of_any_estimator_rejects_only_rescaled_samples(estimator_class, data, tmp_path):
    X, y = data
    estimator = clone_with_params(estimator_class(), covariates=["g5"], random_state=0, n_jobs=1, cv=3, lambdas=[0.1])
    estimator.fit(X, y > y.median() if estimator_class is hdselect.SPLSClassifier else y)
    model = save_and_load(estimator, tmp_path)
    assert len(model.predict(X)) == len(X)
    with pytest.raises(ValueError, match="another scale"):
        model.predict(1000 * X)


def test_saved_model_of_subclass_without_finish_fit_predicts(data, tmp_path):
    X, y = data
    estimator = LeastSquares().fit(X, y)
    np.testing.assert_allclose(save_and_load(estimator, tmp_path).predict(X), estimator.predict(X))


def test_saved_model_after_refit_uses_new_ranges(data, tmp_path):
    X, y = data
    estimator = Ridge().fit(X, y).fit(1000 * X, y)
    np.testing.assert_allclose(save_and_load(estimator, tmp_path).predict(1000 * X), estimator.predict(1000 * X))


@pytest.mark.parametrize("is_multiclass", [True, False], ids=["multiclass", "multi_output"])
def test_ridge_summary_with_several_outputs_shows_largest_coefficient(is_multiclass, data):
    X, y = data
    y = pd.qcut(y, 3, labels=False) if is_multiclass else np.column_stack([y, -3 * X["g2"]])
    estimator = Ridge(logistic=is_multiclass).fit(X, y)
    expected = [max(coefs, key=abs) for coefs in estimator.coef_.T]
    assert estimator.summary().loc[X.columns, "coefficient"].tolist() == expected


def make_named_table(dtype=np.float64):
    values = np.random.default_rng(0).integers(0, 50, size=(30, 8))
    return pd.DataFrame(values, columns=list("abcdefgh")).astype(dtype), values[:, 0] + np.arange(30.0)


@pytest.mark.parametrize("dtype", [np.float64, np.int64, np.int8, "Float64"])
def test_predict_table_in_column_blocks_matches_matrix_product(dtype, monkeypatch):
    monkeypatch.setattr(chunking, "_MAX_BLOCK_CELLS", 90)
    X, y = make_named_table(dtype)
    model = Ridge().fit(X, y)
    assert model.feature_names_in_.tolist() == list("abcdefgh")
    np.testing.assert_allclose(model.predict(X), X.to_numpy(np.float64) @ model.coef_ + model.intercept_)


@pytest.mark.parametrize(
    ("edit_table", "message"),
    [
        (lambda X: X.iloc[:, ::-1], "same order"),
        (lambda X: X.drop(columns="c"), "now missing"),
        (lambda X: X.assign(c=np.nan), "NaN"),
    ],
)
def test_predict_invalid_table_raises_input_error(edit_table, message):
    X, y = make_named_table()
    with pytest.raises(InputError, match=message):
        Ridge().fit(X, y).predict(edit_table(X))
