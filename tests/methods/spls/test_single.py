"""SPLS at one (K, eta): limiting cases, invariances, and inputs on which R's spls fails."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cross_decomposition import PLSRegression
from sklearn.utils.estimator_checks import parametrize_with_checks
from spls_cases import compute_residuals, fit_least_squares, load_reference_data, make_correlated_data

from hdselect import SPLS, SPLSCV, AllPossibleSPLS, SPLSClassifier
from hdselect.kernels.spls.direction import compute_sparse_direction

ESTIMATORS = [SPLS, SPLSCV, AllPossibleSPLS, SPLSClassifier]


@pytest.mark.slow
@parametrize_with_checks(
    [
        SPLS(),
        SPLSCV(etas=(0.2, 0.7), cv=3, n_jobs=1),
        AllPossibleSPLS(n_jobs=1),
        AllPossibleSPLS(n_permutations=19, logistic=True, n_jobs=1),
        SPLSClassifier(etas=(0.3,), cv=2, n_jobs=1),
    ]
)
@pytest.mark.filterwarnings("ignore:No features were selected")
def test_estimator_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name, responses", [("paper_design", "first"), ("cohort", "first"), ("wide", "all")])
def test_spls_with_all_components_equals_least_squares(name, responses):
    X, y = load_reference_data(name, responses)
    X = X[:, :27]
    model = SPLS(X.shape[1], 0.1).fit(X, y)
    slopes, intercept = fit_least_squares(X, y)
    assert model.selected_.all()
    assert_allclose(model.coef_.T, slopes, rtol=1e-8)
    assert_allclose(model.intercept_, intercept, rtol=1e-8)


@pytest.mark.parametrize("shape", [(60, 12), (30, 80)])
def test_spls_with_eta_zero_equals_ordinary_pls(shape):
    X, y = make_correlated_data(*shape)
    model = SPLS(4, 0).fit(X, y)
    assert_allclose(model.predict(X), PLSRegression(4).fit(X, y).predict(X), atol=1e-10)
    assert_allclose((X - X.mean(axis=0)) / X.std(axis=0, ddof=1) @ model.x_weights_, model.x_scores_, atol=1e-12)
    assert_allclose(model.x_scores_.T @ model.x_scores_, np.eye(4), atol=1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_spls_after_shift_scale_and_permutation_is_equivariant(seed):
    rng = np.random.default_rng(seed)
    X, y = make_correlated_data(40, [15, 90][seed % 2], seed)
    scales = rng.choice([-1e6, 1e-6, 3], X.shape[1])
    order = rng.permutation(X.shape[1])
    X_transformed = ((X + 1000) * scales)[:, order]
    model = SPLS(4, 0.6).fit(X, y)
    transformed_model = SPLS(4, 0.6).fit(X_transformed, 7 - 1e-9 * y)
    assert_array_equal(transformed_model.selected_, model.selected_[order])
    assert_allclose(transformed_model.coef_, (-1e-9 * model.coef_ / scales)[order], rtol=1e-4)


def test_spls_with_components_beyond_rank_stops_at_rank():
    X, y = make_correlated_data(50, 5)
    model = SPLS(15, 0.1).fit(np.tile(X, 3), y)
    assert model.x_weights_.shape == (15, 5)
    assert_allclose(model.coef_, np.tile(fit_least_squares(X, y)[0] / 3, 3), rtol=1e-9)


def test_predict_with_scale_y_returns_original_units():
    X, y = load_reference_data("cohort")
    assert_allclose(SPLS(3, scale_y=True).fit(X, 50 * y).predict(X), 50 * SPLS(3).fit(X, y).predict(X))


def test_spls_with_constant_features_excludes_them():
    X, y = make_correlated_data(90, 6)
    model = SPLS(3, 0).fit(np.column_stack([X, np.full(90, 1234.567), np.zeros(90)]), y)
    assert not model.selected_[6:].any()
    assert_allclose(model.coef_, [*SPLS(3, 0).fit(X, y).coef_, 0, 0])


def test_spls_with_constant_first_response_fits_other_responses():
    X, Y = load_reference_data("wide", "all")
    Y = np.column_stack([np.zeros(len(Y)), Y])
    fits = [SPLS(k, 0.7).fit(X, Y) for k in (1, 2, 3)]
    assert (np.diff([fit.selected_.astype(int) for fit in fits], axis=0) >= 0).all()
    assert fits[-1].coef_.shape == (4, 120)
    assert not fits[-1].predict(X)[:, 0].any()
    assert fits[-1].summary().notna().all(axis=None)


@pytest.mark.parametrize("kappa", [0.5, 0.2])
def test_sparse_direction_with_cancelling_covariances_keeps_nonzero_rows(kappa):
    Z = np.zeros((9, 2))
    Z[:2] = [[3, 1], [-3, -1]]
    assert_array_equal(np.flatnonzero(compute_sparse_direction(Z, 0.5, kappa)), [0, 1])


def test_spls_with_svd_start_is_equivariant_to_feature_signs():
    X, Y = load_reference_data("wide", "all")
    signs = np.random.default_rng(0).choice([-1, 1], X.shape[1])
    for eta in (0.3, 0.6, 0.9):
        model = SPLS(4, eta, start="svd")
        assert_allclose(model.fit(X * signs, Y).coef_ * signs, model.fit(X, Y).coef_, atol=1e-12)


def test_spls_with_covariates_keeps_them_unpenalized():
    X, y = make_correlated_data(80, 12)
    model = SPLS(2, 0.6, covariates=[1, 7]).fit(X, y)
    features = np.delete(X, [1, 7], axis=1)
    covariates = X[:, [1, 7]]
    reference = SPLS(2, 0.6).fit(compute_residuals(features, covariates), compute_residuals(y, covariates))
    assert_allclose(np.delete(model.coef_, [1, 7]), reference.coef_)
    slopes, intercept = fit_least_squares(covariates, y - features @ reference.coef_)
    assert_allclose([*model.coef_[[1, 7]], model.intercept_], [*slopes, intercept])
    assert model.get_support()[[1, 7]].all()
    assert len(model.summary()) == 10


def test_spls_with_redundant_covariates_equals_full_rank_fit():
    X, y = make_correlated_data(60, 6)
    site = np.eye(3)[np.arange(60) % 3]
    model = SPLS(2, 0, covariates=[6, 7, 8, 9]).fit(np.column_stack([X, site, np.ones(60), 5 * site[:, 0]]), y)
    reference = SPLS(2, 0, covariates=[6, 7]).fit(np.column_stack([X, site[:, 1:]]), y)
    assert not model.selected_[10]
    assert_allclose(model.coef_[:6], reference.coef_[:6])


def test_predict_with_reordered_columns_raises():
    X, y = make_correlated_data(30, 4)
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = SPLS(covariates=["d"]).fit(frame, y)
    assert_allclose(SPLS(covariates=["d"]).fit(pl.from_pandas(frame), pl.Series(y)).coef_, model.coef_)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[list("bacd")])


def test_bootstrap_with_single_selected_feature_brackets_coefficient():
    X, y = load_reference_data("cohort")
    intervals = SPLS(1, 0.9).fit(X, y).bootstrap(X, y, random_state=0)
    assert len(intervals) == 1
    coefficient, lower, upper, corrected = intervals.iloc[0]
    assert 0 < lower < coefficient == corrected < upper


def test_bootstrap_with_multiple_outputs_aligns_with_coefficients():
    X, y = make_correlated_data(200, 5, noise=0.01)
    Y = pd.DataFrame({"a": y, "b": -10 * y})
    model = SPLS(4, 0, covariates=[4]).fit(X, Y)
    intervals = model.bootstrap(X, Y, resamples=50, random_state=0)
    assert intervals.loc[("x1", "b"), "coefficient"] == model.coef_[1, 1]
    assert_allclose(intervals["descriptive_lower"][:6], intervals["coefficient"][:6], rtol=0.01)
    with pytest.raises(ValueError, match="fitted on"):
        model.bootstrap(X[:100], Y[:100])


def test_bootstrap_with_groups_resamples_whole_groups():
    X, y = make_correlated_data(30, 4)
    patients = np.repeat(np.arange(30), 9)
    model = SPLS(2, 0).fit(X[patients], y[patients])
    grouped = model.bootstrap(X[patients], y[patients], resamples=40, groups=patients, random_state=1)
    assert_allclose(grouped, SPLS(2, 0).fit(X, y).bootstrap(X, y, resamples=40, random_state=1))


@pytest.mark.parametrize(
    "estimator, message",
    [
        (SPLS(kappa=0), "kappa must be above 0"),
        (SPLS(eta=1), "eta must be at least 0 and below 1"),
        (SPLS(eta=[0.1, 0.2]), "one number"),
        (SPLS(0), "whole number"),
        (SPLS(9), "at most 8 fit"),
        (SPLS(select="nipals"), "select must be one of"),
        (SPLS(covariates=["age"]), "not a column"),
        (SPLSCV(etas=[]), "etas must be"),
        (SPLSCV(cv="kfold"), 'cv must be "loo"'),
        (SPLSCV(max_components=2, components=[1]), "not both"),
        (SPLSCV(max_components=6, cv=2), "at most 5 fit .* 6 samples"),
        (AllPossibleSPLS(alpha=5), "alpha must lie"),
        (AllPossibleSPLS(n_permutations=5), "at least 19"),
        (SPLSClassifier(classifier="svm"), "classifier must be"),
    ],
)
def test_fit_with_invalid_parameter_raises(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(*make_correlated_data(12, 8))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_fit_with_invalid_data_raises(estimator):
    X = make_correlated_data(20, 4)[0]
    y = np.arange(20) % 2
    survival = pd.DataFrame({"time": np.arange(1.0, 21), "event": y})
    for message, invalid_X, invalid_y in [
        ("cannot take a survival outcome", X, survival),
        ("cannot take a survival outcome", X, survival.to_records(index=False)),
        ("NaN", np.where(X.max() - 1e-9 < X, np.nan, X), y),
        ("NaN", X, np.where(y, np.nan, y)),
        ("could not convert", pd.DataFrame(X).assign(sex="F").rename(columns=str), y),
        ("constant|one class", X, np.ones(20)),
        ("Every variable is constant", np.ones((20, 4)), y),
        ("20 rows but y has 19", X, y[1:]),
        ("1 sample", X[:1], y[:1]),
        ("too large", X * 1e200, y),
    ]:
        with pytest.raises(ValueError, match=message):
            estimator().fit(invalid_X, invalid_y)
    with pytest.raises(ValueError, match="covariates explain y exactly"):
        estimator(covariates=[4]).fit(np.column_stack([X, y]), y)
