import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import entropy, zscore
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_score
from spls_cases import make_correlated_data

from hdselect import AllPossibleSPLS, SPLSClassifier


def make_classification_data(n_samples, n_features, n_classes):
    X, y = make_correlated_data(n_samples, n_features, noise=2)
    return X, pd.qcut(y, n_classes, labels=False)


@pytest.mark.parametrize("n_classes, classifier", [(2, "lda"), (3, "lda"), (3, "logistic")])
def test_error_rate_per_cell_equals_refitting(n_classes, classifier):
    X, y = make_classification_data(90, 12, n_classes)
    cv = StratifiedKFold(3)
    params = {"classifier": classifier, "covariates": [1], "n_jobs": 1}
    model = SPLSClassifier(components=[1, 3], etas=[0.2, 0.8], cv=cv, **params).fit(X, y)
    for (row, column), rate in np.ndenumerate(model.error_rate_):
        cell = SPLSClassifier(components=[model.components_[column]], etas=[model.etas_[row]], cv=2, **params)
        assert rate == pytest.approx(1 - cross_val_score(cell, X, y, cv=cv).mean())


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classifier_with_all_components_equals_logistic_regression(n_classes):
    X, y = make_classification_data(150, 5, n_classes)
    model = SPLSClassifier(components=[4], etas=[0], classifier="logistic", covariates=[0], random_state=0).fit(X, y)
    reference = LogisticRegression(alpha=1e-14, solver="newton-cg", tol=1e-10).fit(X, y)
    assert_allclose(model.predict_proba(X), reference.predict_proba(X), atol=1e-6)
    assert model.coef_.shape == ((5,) if n_classes == 2 else (3, 5))


@pytest.mark.parametrize("classifier", ["lda", "logistic"])
@pytest.mark.parametrize("labels", [[1, 2], ["a", "b", "c"]])
def test_classifier_with_any_label_type_predicts_identically(classifier, labels):
    X, y = make_classification_data(90, 6, len(labels))
    model = SPLSClassifier(classifier=classifier, max_components=2, etas=[0.5], random_state=0)
    rates = model.fit(X, y).error_rate_
    predicted = model.predict(X)
    assert_array_equal(model.fit(X, np.array(labels)[y]).predict(X), np.array(labels)[predicted])
    assert_array_equal(model.error_rate_, rates)


def test_classifier_with_separable_classes_selects_feature_and_logistic_warns():
    X, y = make_classification_data(30, 60, 2)
    X[:, 7] += 1000 * y
    model = SPLSClassifier(random_state=0).fit(X, y)
    assert model.summary().index[0] == "x7"
    assert (model.n_components_, model.eta_, model.selected_.sum()) == (1, 0.9, 1)
    with pytest.warns(ConvergenceWarning, match="separate the classes"):
        model = SPLSClassifier(classifier="logistic", max_components=2, random_state=0).fit(X, y)
    assert not model.converged_
    assert model.score(X, y) == 1


def test_classifier_with_rare_class_requires_two_samples():
    rng = np.random.default_rng(0)
    X = np.eye(200)[rng.integers(200, size=60)]
    y = np.repeat([0, 1, 2], [30, 28, 2])
    model = SPLSClassifier(max_components=3, random_state=0).fit(X, y)
    assert (model.error_rate_ >= 0).all()
    assert (model.error_rate_ <= 1).all()
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    with pytest.raises(ValueError, match="'2' has only 1 sample"):
        model.fit(X[:-1], y[:-1])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The scores separate")
@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (SPLSClassifier(etas=[0.1, 0.5], components=[3, 6]), 2),
        (SPLSClassifier(etas=[0.1, 0.5], components=[3, 6], classifier="logistic"), 2),
        (SPLSClassifier(etas=[0.5], components=[4], calibrate=True, covariates=[0]), 3),
        (AllPossibleSPLS(logistic=True, covariates=[0]), 2),
        (AllPossibleSPLS(logistic=True, test="none"), 2),
    ],
)
def test_predict_proba_on_wide_data_is_calibrated(model, n_classes):
    log_loss_gains = []
    overconfidence = []
    for seed in range(5):
        X, y = make_correlated_data(460, 300, seed, noise=1.5)
        y = pd.qcut(y, [0, 0.65, 1] if n_classes == 2 else 3, labels=False)
        probabilities = model.set_params(random_state=seed, n_jobs=1).fit(X[:60], y[:60]).predict_proba(X[60:])
        log_loss_gains.append(entropy(np.bincount(y)) - log_loss(y[60:], probabilities))
        overconfidence.append(probabilities.max(axis=1).mean() - model.score(X[60:], y[60:]))
    assert np.mean(log_loss_gains) > 0.03
    assert abs(np.mean(overconfidence)) < 0.08


def test_search_with_best_k_at_boundary_extends_grid():
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(300, 6))
    X = latent * 2.0 ** -np.arange(6) @ rng.normal(size=(6, 20))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = SPLSClassifier(classifier="sgpls", etas=[0], cv=3, random_state=0, n_jobs=1).fit(
            X, latent.sum(axis=1) > 0
        )
    assert 3 < model.n_components_ < model.components_[-1]


@pytest.mark.filterwarnings("ignore:SGPLS did not converge")
def test_sgpls_on_wide_data_equals_general_path():
    X, y = make_classification_data(30, 70, 3)
    X = zscore(X, ddof=1)
    model = SPLSClassifier(classifier="sgpls", components=[2], etas=[0.3], cv=2, random_state=0, n_jobs=1)
    assert_allclose(model.fit(X, y).coef_.copy(), model.set_params(scale_x=False).fit(X, y).coef_, atol=1e-7)


def test_sgpls_with_all_components_approximates_logistic_regression():
    X, y = make_classification_data(300, 5, 2)
    params = {"components": [4], "etas": [0], "covariates": [0], "bias_reduction": False, "random_state": 0}
    model = SPLSClassifier(classifier="sgpls", **params).fit(X, y)
    reference = LogisticRegression(alpha=1e-14, solver="newton-cg", tol=1e-10).fit(X, y)
    # SGPLS weights the intercept differently.
    assert_allclose(model.predict_proba(X), reference.predict_proba(X), atol=0.05)


def test_error_rate_with_groups_has_no_leakage():
    patients = np.repeat(np.arange(30), 4)
    model = SPLSClassifier(components=[4], etas=[0.1], random_state=0, n_jobs=1)
    rates = []
    for seed in range(20):
        X = np.random.default_rng(seed).normal(size=(30, 100))[patients]
        rates.append([model.fit(X, patients % 2, groups).error_rate_.item() for groups in (None, patients)])
    assert_allclose(np.mean(rates, axis=0), [0, 0.5], atol=0.1)
