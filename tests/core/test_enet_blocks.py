"""The elastic-net solver with a baseline per block."""

import numpy as np
import pandas as pd
import pytest
from glmnet_reference import read_reference_table
from scipy.special import expit

from hdselect.baselines import ElasticNet, Lasso
from hdselect.core.enet import ElasticNetProblem
from hdselect.core.outcomes import Binary, Continuous

pytestmark = pytest.mark.filterwarnings("error")

TABLE = read_reference_table("stratified")
FEATURES = TABLE.filter(regex=r"^x\d").to_numpy()
# The arguments y, logistic and strata.
MODELS = {
    "cox": (TABLE[["time", "event"]], False, TABLE["site"]),
    "conditional": (TABLE["case"], True, TABLE["set"]),
    "logistic": (TABLE["c"], True, TABLE["site"]),
    "linear": (TABLE["y"], False, TABLE["site"]),
}
# From survival 3.8.12: coxph with strata() and Breslow's ties, and clogit. From glm and lm with factor(site).
UNPENALIZED_COEFS = {
    "cox": [1.01590094, -0.694498679, -0.0206293531, -0.169226388, -0.0635557103, -0.0318854555],
    "conditional": [0.919842912, -0.972183373, -0.0262635834, 0.14871335, -0.0782480651, 0.126349489],
    "logistic": [1.30905853, -0.997193922, 0.230220352, -0.450589971, 0.31864298, -0.146752202],
    "linear": [0.86580555, -0.707521873, -0.079178221, -0.0625854574, 0.00118027007, -0.163503504],
}
# From glmnet 5.0 at a penalty of 0.05 on columns centred within strata: stratifySurv, or unpenalised indicators.
LASSO_COEFS = {
    "cox": [0.871354943, -0.536964827, 0, -0.0759201962, 0, 0],
    "conditional": [0.306608907, -0.285793491, 0, 0, 0, 0],
    "logistic": [0.710369956, -0.397353048, 0, 0, 0, 0],
    "linear": [0.792238126, -0.631264808, 0, -0.0250299973, 0, -0.0712623983],
}


def read_outcome(model):
    y, logistic, strata = MODELS[model]
    return Lasso(logistic=logistic)._read_problem(FEATURES, y, strata=strata).outcome


@pytest.mark.parametrize("model", MODELS)
def test_fit_unpenalized_with_blocks_matches_r(model):
    assert read_outcome(model).fit_unpenalized(FEATURES)[0] == pytest.approx(UNPENALIZED_COEFS[model], abs=1e-6)


@pytest.mark.parametrize("model", MODELS)
def test_fit_unpenalized_with_offset_at_optimum_returns_other_coefficients(model):
    expected = UNPENALIZED_COEFS[model]
    coefs = read_outcome(model).fit_unpenalized(FEATURES[:, 1:], FEATURES[:, 0] * expected[0])[0]
    assert coefs == pytest.approx(expected[1:], abs=1e-6)


@pytest.mark.parametrize("model", MODELS)
def test_lasso_with_strata_matches_glmnet(model):
    y, logistic, strata = MODELS[model]
    lasso = Lasso(lambdas=[0.05], tol=1e-9, logistic=logistic, random_state=0).fit(FEATURES, y, strata=strata)
    assert lasso.coef_ == pytest.approx(LASSO_COEFS[model], abs=1e-5)


def test_fit_unpenalized_matched_sets_with_swapped_classes_negates_coefficients():
    outcome = Binary(1.0 - TABLE["case"].to_numpy(), np.ones(len(TABLE)), blocks=TABLE["set"].to_numpy())
    assert -outcome.fit_unpenalized(FEATURES)[0] == pytest.approx(UNPENALIZED_COEFS["conditional"], abs=1e-6)


def test_fit_unpenalized_matched_sets_with_several_cases_is_consistent():
    rng = np.random.default_rng(0)
    sets = np.repeat(np.arange(5000), 6)
    levels = rng.normal(size=5000)[sets]
    x = rng.normal(size=len(sets)) + levels
    is_case = rng.random(len(sets)) < expit(x - 2 * levels)
    coefs = Binary(1.0 * is_case, np.ones(len(sets)), blocks=sets).fit_unpenalized(x[:, None])[0]
    assert coefs[0] == pytest.approx(1, abs=0.07)


def test_fit_unpenalized_matched_set_with_extreme_difference_changes_no_coefficient():
    # Its case is certain, so it adds nothing. A risk scale shared by all sets would underflow in the others.
    X = np.vstack([FEATURES, [800, 0, 0, 0, 0, 0], np.zeros(6)])
    outcome = Binary(np.r_[TABLE["case"], 1.0, 0.0], np.ones(len(X)), blocks=np.r_[TABLE["set"], 30, 30])
    assert outcome.fit_unpenalized(X)[0] == pytest.approx(UNPENALIZED_COEFS["conditional"], abs=1e-4)


def test_fit_unpenalized_block_of_one_class_changes_no_coefficient():
    X = np.vstack([FEATURES, FEATURES[:20]])
    outcome = Binary(np.r_[TABLE["c"], np.ones(20)], np.ones(len(X)), blocks=np.r_[TABLE["site"], np.full(20, 3)])
    assert outcome.fit_unpenalized(X)[0] == pytest.approx(UNPENALIZED_COEFS["logistic"], abs=1e-6)


@pytest.mark.parametrize("outcome_type", [Continuous, Binary])
@pytest.mark.parametrize(("n_features", "l1_ratio"), [(20, 1.0), (400, 0.05), (1500, 0.0)])
def test_fit_sparse_path_block_intercepts_equal_unpenalized_indicators(outcome_type, n_features, l1_ratio):
    rng = np.random.default_rng(1)
    sites = TABLE["site"].to_numpy()
    X = pd.DataFrame(rng.normal(size=(len(sites), n_features)))
    X = (X - X.groupby(sites).transform("mean")).to_numpy()
    y = 1.0 * (X[:, 0] + sites - 1 + rng.normal(size=len(sites)) > 0)
    is_training = rng.random(len(y)) < 0.8
    lambdas = np.array([0.2, 0.1, 0.05])
    blocked = ElasticNetProblem(X, outcome_type(y, np.ones(len(y)), blocks=sites), standardize=False)
    factors = np.r_[np.ones(n_features), 0, 0]
    X_indicators = np.column_stack([X, np.eye(3)[sites, 1:]])
    # The l2 penalty is relative to the standard deviation of a continuous y, which must therefore be centred too.
    explicit_y = y - pd.Series(y).groupby(sites).transform("mean").to_numpy() if outcome_type is Continuous else y
    explicit_outcome = outcome_type(explicit_y, np.ones(len(y)))
    explicit = ElasticNetProblem(X_indicators, explicit_outcome, penalty_factor=factors, standardize=False)
    expected = explicit.fit_sparse_path(l1_ratio, lambdas * factors.mean(), is_training)[0].toarray()[:, :-2]
    assert blocked.fit_sparse_path(l1_ratio, lambdas, is_training)[0].toarray() == pytest.approx(expected, abs=1e-5)


def test_cross_validation_many_strata_of_noise_shows_no_skill():
    # Centring once on all rows would let a wide ridge reconstruct the held-out outcomes of each stratum.
    rng = np.random.default_rng(2)
    strata = np.repeat(np.arange(12), 12)
    X = rng.normal(size=(len(strata), 1000))
    model = ElasticNet(0.05, random_state=0, n_jobs=1).fit(X, rng.normal(size=len(strata)), strata=strata)
    assert model.cv_mean_.min() > 0.9 * model.cv_mean_[0]
