"""Agreement with the outputs of R's spls, on synthetic data and, where available, on real data."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import PredefinedSplit
from spls_cases import REAL_DATASETS, REFERENCE_DIRECTORY, load_reference_data, load_reference_json

from hdselect import SPLS, SPLSCV, AllPossibleSPLS, SPLSClassifier
from hdselect.kernels.spls.direction import compute_sparse_direction


@pytest.fixture(params=["paper_design", "cohort", "wide", *REAL_DATASETS])
def load_cases(request):
    """Return a function that maps a reference file name to its (case, X, y) tuples for one data set."""
    name = request.param
    directory = (
        request.getfixturevalue("shared") / "reference" / "spls" if name in REAL_DATASETS else REFERENCE_DIRECTORY
    )
    return lambda file_name: [
        (case, *load_reference_data(name, case["responses"], directory))
        for case in load_reference_json(file_name, directory)
        if case["data"] == name
    ]


@pytest.mark.slow
def test_spls_on_reference_data_matches_r(load_cases):
    assert load_cases("fits")
    for case, X, y in load_cases("fits"):
        params = {name: case[name] for name in ("eta", "select", "kappa", "scale_x", "scale_y")}
        x_scales = X.std(axis=0, ddof=1) if case["scale_x"] else 1
        y_scales = np.reshape(y.std(axis=0, ddof=1), (-1, 1)) if case["scale_y"] else 1
        tolerance = 1e-8 if y.ndim == 1 else 1e-10
        for step in case["steps"]:
            model = SPLS(step["K"], **params).fit(X, y)
            coefs = np.atleast_2d(model.coef_) * x_scales / y_scales
            assert_array_equal(model.get_support(indices=True), step["active"])
            assert_allclose(coefs[:3, step["active"]].T, step["coef"], rtol=0, atol=tolerance)
            assert np.linalg.norm(coefs) == pytest.approx(step["coef_norm"], abs=tolerance)
        if case.get("pred_first5") is not None:
            expected = np.array(case["pred_first5"])
            assert_allclose(model.predict(X[:5]).reshape(5, -1)[:, : expected.shape[1]], expected, rtol=0, atol=1e-8)


def test_all_possible_on_reference_data_matches_r(load_cases):
    assert load_cases("all_possible")
    for case, X, y in load_cases("all_possible"):
        model = AllPossibleSPLS(max_components=case["K_max"], etas=case["eta"], test="none").fit(X, y)
        assert_allclose(model.percent_chosen_, case["percent"], rtol=0, atol=1e-9)
        assert_allclose(model.mean_nonzero_coef_, np.array(case["mean_nonzero"], dtype=float), rtol=0, atol=1e-8)


@pytest.mark.parametrize("load_cases", ["paper_design", "cohort", "wide", "mice", "yeast"], indirect=True)
def test_splscv_on_reference_folds_matches_r(load_cases):
    assert load_cases("cv")
    for case, X, y in load_cases("cv"):
        cv = "loo" if len(set(case["fold_id"])) == len(X) else PredefinedSplit(case["fold_id"])
        model = SPLSCV(max_components=case["K_max"], etas=case["eta"], select=case["select"], cv=cv).fit(X, y)
        assert_allclose(model.mspe_, case["mspe"], rtol=1e-8)
        assert (model.n_components_, model.eta_) == (case["K_opt"], case["eta_opt"])


def test_sparse_direction_on_reference_covariances_matches_r():
    for case in load_reference_json("directions"):
        direction = compute_sparse_direction(np.array(case["Z"]), case["eta"], case["kappa"])
        assert_allclose(direction, case["w"], rtol=1e-5)


def test_bootstrap_on_reference_resamples_matches_r():
    case = load_reference_json("bootstrap")
    X, y = load_reference_data(case["data"])
    model = SPLS(case["K"], case["eta"]).fit(X, y)
    intervals = model.bootstrap(X, y, resamples=case["resample_rows"], coverage=case["coverage"])
    expected = np.column_stack([case[name] for name in ("coef", "lower", "upper", "corrected")])
    scales = X.std(axis=0, ddof=1)[model.selected_, None]
    assert_allclose(intervals.to_numpy() * scales, expected[model.selected_], rtol=0, atol=1e-8)
    assert not expected[~model.selected_].any()


@pytest.mark.parametrize(
    "case", load_reference_json("classification"), ids=lambda c: f"{c['response']}-{c['classifier']}-{c['K']}"
)
def test_splsda_on_reference_data_matches_r(case):
    X = load_reference_data("cohort")[0]
    y = pd.read_csv(REFERENCE_DIRECTORY / "cohort.csv")[case["response"]]
    model = SPLSClassifier(components=[case["K"]], etas=[case["eta"]], classifier=case["classifier"], random_state=0)
    model.fit(X, y)
    # R stops its multinomial fit early.
    tolerance = 1e-10 if case["classifier"] == "lda" else 1e-7 if case["response"] == "class2" else 1e-3
    assert_array_equal(model.get_support(indices=True), case["active"])
    assert_allclose(model.predict_proba(X), case["prob"], rtol=0, atol=tolerance)
    assert_array_equal(model.predict(X), case["predicted"])


@pytest.mark.slow
def test_sgpls_on_reference_data_matches_r():
    n_unconverged = 0
    for case in load_reference_json("sgpls"):
        X = load_reference_data("cohort")[0]
        y = pd.read_csv(REFERENCE_DIRECTORY / "cohort.csv")[case["response"]]
        params = {name: case[name] for name in ("bias_reduction", "leverage")}
        model = SPLSClassifier(components=[case["K"]], etas=[case["eta"]], classifier="sgpls", cv=2, **params)
        with warnings.catch_warnings(record=True, action="always") as caught:
            model.set_params(random_state=0, n_jobs=1).fit(X, y)
        assert len(caught) == (not model.converged_)
        n_unconverged += len(caught)
        slopes = model.standardized_coef_
        log_odds_at_mean = model.decision_function(X.mean(axis=0)[None])[0]
        coefs = np.column_stack([np.atleast_1d(log_odds_at_mean), np.atleast_2d(slopes)])
        contrasts = coefs if len(coefs) == 1 else coefs[1:] - coefs[0]
        assert_allclose(contrasts.T, case["coef"], rtol=0, atol=1e-8)
        assert_array_equal(model.predict(X), case["predicted"])
    assert n_unconverged == 10
