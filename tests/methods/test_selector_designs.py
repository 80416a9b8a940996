"""Replicates, matched sets and strata in Hi-LASSO, sparse PLS and the baselines."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.model_selection import GroupKFold

from benchmarks.study_designs import make_study
from hdselect import SPLS, SPLSCV, AllPossibleSPLS, HiLasso, SPLSClassifier, baselines
from hdselect.errors import InputError
from hdselect.registry import clone_with_params

ALL_KINDS = ("continuous", "binary", "survival")
KINDS_BY_ESTIMATOR = {
    HiLasso(L=6, n_permutations=1): ALL_KINDS,
    AllPossibleSPLS(): ("continuous", "binary"),
    SPLS(): ("continuous",),
    SPLSCV(max_components=3): ("continuous",),
    SPLSClassifier(max_components=2): ("binary", "multiclass"),
    baselines.Lasso(): ALL_KINDS,
    baselines.ElasticNet(0.5): ALL_KINDS,
    baselines.AdaptiveLasso(): ALL_KINDS,
    baselines.RelaxedLasso(n_phis=2): ALL_KINDS,
    baselines.PrecisionLasso(): ("continuous",),
    baselines.RandomLasso(): ALL_KINDS,
    baselines.RecursiveRandomLasso(): ("binary",),
    baselines.StochasticLasso(l1_ratio=0.5, r=10): ALL_KINDS,
}
ESTIMATOR_CASES = [
    pytest.param(estimator, kind, id=f"{type(estimator).__name__}-{kind}")
    for estimator, kinds in KINDS_BY_ESTIMATOR.items()
    for kind in kinds
]


def make_small_study(design, kind, effect=1.5):
    return make_study(np.random.default_rng(0), design, kind, effect, feature_count=20, signal_count=2)


def fit_study(estimator, study, **params):
    estimator = clone_with_params(estimator, logistic=study.logistic, random_state=0, n_jobs=1, **params)
    return estimator.fit(study.X, study.y, **study.fit_arguments)


def get_set_ids(study):
    return study.fit_arguments.get("strata", study.fit_arguments.get("groups"))


@pytest.mark.parametrize(("estimator", "kind"), ESTIMATOR_CASES)
@pytest.mark.parametrize("design", ["matched", "sites"])
def test_fit_constant_added_per_block_changes_no_coefficient(estimator, kind, design):
    study = make_small_study(design, kind)
    set_ids = get_set_ids(study)
    study = study._replace(fit_arguments={"strata": set_ids})
    levels = 5 * np.random.default_rng(1).normal(size=(set_ids.max() + 1, study.X.shape[1]))
    expected = fit_study(estimator, study, covariates=[19])
    shifted = fit_study(estimator, study._replace(X=study.X + levels[set_ids]), covariates=[19])
    assert expected.summary().index[0] in {"x0", "x1"}
    assert np.array_equal(shifted.selected_, expected.selected_)
    assert shifted.coef_ == pytest.approx(expected.coef_, rel=1e-3, abs=1e-5)


@pytest.mark.parametrize(("estimator", "kind"), ESTIMATOR_CASES)
@pytest.mark.parametrize("design", ["independent", "sites"])
def test_fit_rows_copied_as_replicates_changes_no_coefficient(estimator, kind, design):
    study = make_small_study(design, kind)
    rows = np.repeat(np.arange(len(study.y)), np.random.default_rng(1).choice([1, 2, 4], len(study.y)))
    arguments = {name: labels[rows] for name, labels in study.fit_arguments.items()} | {"groups": rows}
    expected = fit_study(estimator, study)
    copied = fit_study(estimator, study._replace(X=study.X[rows], y=study.y[rows], fit_arguments=arguments))
    assert np.array_equal(copied.selected_, expected.selected_)
    assert copied.coef_ == pytest.approx(expected.coef_, rel=1e-3, abs=1e-5)
    assert copied.intercept_ == pytest.approx(expected.intercept_, rel=1e-3, abs=1e-5)


@pytest.mark.parametrize("estimator", [HiLasso(L=10, n_permutations=1), AllPossibleSPLS()], ids=repr)
@pytest.mark.parametrize("design", ["paired", "paired_replicates", "matched", "unequal_groups", "sites"])
def test_fit_binary_design_selects_signal_and_little_else(estimator, design):
    model = fit_study(estimator, make_study(np.random.default_rng(0), design, "binary", 1.8))
    assert model.selected_[:5].sum() >= 4
    assert model.selected_[5:].sum() <= 3


@pytest.mark.parametrize("block_size", [2, 300])
@pytest.mark.parametrize(
    "estimator", [HiLasso(L=3, n_permutations=1), AllPossibleSPLS(), SPLSClassifier(), baselines.Lasso()], ids=repr
)
def test_fit_binary_blocks_recovers_conditional_log_odds(estimator, block_size):
    rng = np.random.default_rng(0)
    blocks = np.arange(6000) // block_size
    levels = rng.normal(size=blocks.max() + 1)[blocks]
    X = rng.normal(size=(len(blocks), 4)) + levels[:, None]
    y = rng.random(len(blocks)) < expit(X[:, 0] - 2 * levels)
    model = clone_with_params(estimator, logistic=True, random_state=0, n_jobs=1).fit(X, y, strata=blocks)
    assert model.coef_ == pytest.approx([1, 0, 0, 0], abs=0.2)


@pytest.mark.parametrize("estimator", [HiLasso(L=6, n_permutations=1), SPLSCV(), baselines.Lasso()], ids=repr)
def test_fit_continuous_strata_intercept_is_average_baseline(estimator):
    study = make_small_study("sites", "continuous")
    assert fit_study(estimator, study).predict(study.X).mean() == pytest.approx(study.y.mean())


def test_hilasso_sparse_input_with_strata_equals_dense():
    study = make_small_study("sites", "survival")
    study = study._replace(X=np.maximum(study.X, 0))
    estimator = HiLasso(L=6, test="binomial")
    expected = fit_study(estimator, study).importances_
    assert np.array_equal(fit_study(estimator, study._replace(X=sparse.csc_matrix(study.X))).importances_, expected)


@pytest.mark.parametrize("estimator", [HiLasso(L=6, n_permutations=1), baselines.Lasso()], ids=repr)
@pytest.mark.parametrize("kind", ALL_KINDS)
def test_fit_matched_sets_rows_of_zero_weight_equal_absent_rows(estimator, kind):
    study = make_small_study("matched", kind)
    sets = get_set_ids(study)
    has_weight = (sets < 24) & (np.arange(len(sets)) % 7 != 6)
    weighted = study._replace(fit_arguments={"strata": sets, "sample_weight": 1.0 * has_weight})
    subset = study._replace(X=study.X[has_weight], y=study.y[has_weight], fit_arguments={"strata": sets[has_weight]})
    params = {"lambdas": [0.05], "test": "binomial"}
    expected = fit_study(estimator, subset, **params).coef_
    assert fit_study(estimator, weighted, **params).coef_ == pytest.approx(expected, rel=1e-3, abs=1e-5)


def test_lasso_covariate_constant_within_replicated_pairs_gets_zero_coefficient():
    study = make_small_study("paired_replicates", "binary")
    rows = np.flatnonzero(np.arange(len(study.y)) % 6)  # Means of two and of three copies round differently.
    pairs = get_set_ids(study)[rows]
    X = np.column_stack([study.X[rows], np.random.default_rng(1).uniform(20, 80, 30)[pairs]])
    study = study._replace(X=X, y=study.y[rows], fit_arguments={"groups": pairs})
    assert fit_study(baselines.Lasso(), study, covariates=[20]).coef_[20] == 0


@pytest.mark.parametrize("cv_form", ["labels", "splitter"])
def test_lasso_replicates_with_cv_per_row_returns_folds_per_row(cv_form):
    study = make_small_study("replicated", "continuous")
    groups = get_set_ids(study)
    model = fit_study(baselines.Lasso(), study, cv=groups % 4 if cv_form == "labels" else GroupKFold(4))
    assert pd.Series(model.folds_).groupby(groups).nunique().eq(1).all()
    assert set(model.folds_) == {0, 1, 2, 3}


def test_spls_with_strata_at_full_rank_equals_least_squares_with_indicators():
    study = make_small_study("sites", "continuous")
    responses = np.column_stack([study.y, study.X[:, 3] - study.y])
    model = SPLS(20, 0.0).fit(study.X, responses, **study.fit_arguments)
    expected = np.linalg.lstsq(np.column_stack([study.X, np.eye(4)[get_set_ids(study)]]), responses)[0][:20]
    assert pytest.approx(expected, abs=1e-6) == model.coef_.T


def test_spls_replicates_returns_scores_per_row():
    study = make_small_study("replicated", "continuous")
    assert len(fit_study(SPLS(), study).x_scores_) == len(study.X)


def test_splscv_many_strata_of_noise_shows_no_skill():
    # Centring once on all rows would let leave-one-out reconstruct each held-out outcome from its stratum.
    rng = np.random.default_rng(0)
    strata = np.repeat(np.arange(5), 12)
    y = rng.normal(size=len(strata))
    model = SPLSCV(cv="loo", etas=[0], max_components=5).fit(rng.normal(size=(len(y), 1000)), y, strata=strata)
    assert model.mspe_.min() > 0.8 * pd.Series(y).groupby(strata).var().mean()


def test_spls_bootstrap_with_strata_ignores_constant_per_stratum():
    study = make_small_study("sites", "continuous")
    X_shifted = study.X + 10 * get_set_ids(study)[:, None]
    options = study.fit_arguments | {"resamples": 20, "random_state": 0}
    tables = [
        SPLS().fit(X, study.y, **study.fit_arguments).bootstrap(X, study.y, **options) for X in (study.X, X_shifted)
    ]
    pd.testing.assert_frame_equal(*tables)


def test_spls_bootstrap_without_strata_of_fit_raises():
    study = make_small_study("sites", "continuous")
    with pytest.raises(InputError, match="same groups and strata"):
        fit_study(SPLS(), study).bootstrap(study.X, study.y)
