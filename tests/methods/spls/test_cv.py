"""Cross-validation against refitting every cell of every fold."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import hadamard
from sklearn.model_selection import KFold, LeaveOneGroupOut, LeaveOneOut, ShuffleSplit, TimeSeriesSplit
from spls_cases import load_reference_data, make_correlated_data

from hdselect import SPLS, SPLSCV, AllPossibleSPLS
from hdselect.methods.spls.cv import choose_default_cv
from hdselect.methods.spls.path import Grid

ETAS = (0.2, 0.8)
COMPONENTS = (1, 3, 5)


def compute_mspe_by_refitting(X, y, splits, **params):
    def compute_error(k, eta, train, test):
        return np.mean((SPLS(k, eta, **params).fit(X[train], y[train]).predict(X[test]) - y[test]) ** 2)

    splits = list(splits)
    return [[np.mean([compute_error(k, eta, *split) for split in splits]) for k in COMPONENTS] for eta in ETAS]


@pytest.mark.slow
@pytest.mark.parametrize("n_features", [9, 25, 70])
@pytest.mark.parametrize(
    "cv, params",
    [
        (LeaveOneOut(), {"covariates": [0, 4]}),
        (KFold(4, shuffle=True, random_state=0), {"covariates": [2], "scale_y": True}),
        (KFold(4), {"select": "simpls"}),
        (KFold(4), {"scale_x": False}),
        (ShuffleSplit(3, train_size=15, test_size=5, random_state=0), {}),
        (TimeSeriesSplit(2), {"covariates": [1]}),
    ],
)
def test_mspe_with_any_splitter_equals_refitting(n_features, cv, params):
    X, y = make_correlated_data(26, n_features, seed=n_features)
    model = SPLSCV(components=COMPONENTS, etas=ETAS, cv=cv, **params).fit(X, y)
    assert_allclose(model.mspe_, compute_mspe_by_refitting(X, y, cv.split(X), **params), rtol=1e-9)
    single_fit = SPLS(model.n_components_, model.eta_, **params).fit(X, y)
    assert_array_equal(model.coef_, single_fit.coef_)
    assert (
        model.n_selected_[ETAS.index(model.eta_), COMPONENTS.index(model.n_components_)] == single_fit.selected_.sum()
    )


@pytest.mark.parametrize("n_features", [8, 40])
@pytest.mark.parametrize("covariates", [None, [3]])
def test_mspe_with_constant_or_outlier_feature_in_fold_equals_refitting(n_features, covariates):
    X, y = make_correlated_data(20, n_features)
    X[:, 3] = np.eye(20)[5]
    X[:, 4] = 1234.567 + np.eye(20)[6]
    X[7, 5] = 1e7
    X = X.astype(np.float32)
    model = SPLSCV(components=COMPONENTS, etas=ETAS, covariates=covariates).fit(X, y)
    assert_allclose(
        model.mspe_, compute_mspe_by_refitting(X, y, LeaveOneOut().split(X), covariates=covariates), rtol=1e-8
    )


@pytest.mark.parametrize("n_features", [4, 30])
def test_mspe_with_constant_training_outcome_uses_training_mean(n_features):
    X = make_correlated_data(12, n_features)[0]
    y = 3 + 5 * np.eye(12)[0]
    assert_allclose(SPLSCV(cv=[(np.arange(1, 12), [0])]).fit(X, y).mspe_, 25)
    assert (SPLSCV().fit(X, y).mspe_ >= 25 / 12).all()


def test_mspe_with_multiple_outputs_and_covariates_equals_refitting():
    X, Y = load_reference_data("wide", "all")
    params = {"covariates": [0], "scale_y": True, "kappa": 0.3}
    model = SPLSCV(components=COMPONENTS, etas=ETAS, cv=3, **params).fit(X, Y)
    assert_allclose(model.mspe_, compute_mspe_by_refitting(X, Y, KFold(3).split(X), **params), rtol=1e-9)


def test_folds_with_groups_hold_out_whole_groups():
    X, y = make_correlated_data(30, 8)
    groups = np.random.default_rng(0).choice(list("abcdefg"), 30)
    model = SPLSCV(components=COMPONENTS, etas=ETAS).fit(X, y, groups)
    assert_allclose(model.mspe_, compute_mspe_by_refitting(X, y, LeaveOneGroupOut().split(X, y, groups)))
    assert_allclose(SPLSCV(components=COMPONENTS, etas=ETAS, cv=7).fit(X, y, groups).mspe_, model.mspe_)
    with pytest.raises(ValueError, match="samples of one group"):
        SPLSCV(cv=list(KFold(3).split(X))).fit(X, y, groups)


def test_mspe_on_orthogonal_design_is_finite_and_minimized():
    X = np.tile(hadamard(8)[:, 1:], (4, 1)).astype(float)
    y = X @ [3, 2, 1, 0, 0, 0, 0] + np.random.default_rng(0).normal(size=32)
    model = SPLSCV(cv=4).fit(X, y)
    assert np.isfinite(model.mspe_).all()
    chosen_mspe = model.mspe_[model.etas_ == model.eta_, model.n_components_ - 1]
    assert chosen_mspe == pytest.approx(model.mspe_.min(), rel=1e-10)


def test_search_with_best_k_at_boundary_extends_grid():
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(50, 14))
    X = latent * 1.2 ** -np.arange(14) @ rng.normal(size=(14, 80))
    y = latent.sum(axis=1) + 0.01 * rng.normal(size=50)
    assert SPLSCV(cv=5, max_components=10).fit(X, y).components_[-1] == 10
    model = SPLSCV(cv=5).fit(X, y)
    assert (model.n_components_, model.components_[-1]) == (14, 20)


def test_default_cv_on_large_data_uses_ten_seeded_folds():
    assert choose_default_cv(100, 5_000, 100, True) == choose_default_cv(1_200, 2_000, 8, True) == "loo"
    assert choose_default_cv(1_200, 2_000, 1_200, True) == 10
    X, y = make_correlated_data(700, 12)
    first, second = (SPLSCV(components=[2], etas=[0.5], scale_x=False).fit(X, y) for _ in range(2))
    assert (first.n_folds_, first.mspe_) == (10, second.mspe_)


def test_find_best_cell_with_ties_follows_tie_break_order():
    grid = Grid(np.array([0.5, 0.9, 0.1]), np.array([1, 3]))
    errors = np.array([[1 + 1e-12, 2], [2, 1], [1, 2]])
    assert grid.find_best_cell(errors) == (0.5, 1)
    assert grid.find_best_cell(errors, n_selected=np.array([[5, 5], [1, 2], [9, 9]])) == (0.9, 3)


@pytest.mark.parametrize("shape", [(150, 27), (20, 60)])
def test_mspe_with_any_n_jobs_is_identical(shape):
    X, y = make_correlated_data(*shape)
    assert_array_equal(SPLSCV(n_jobs=1).fit(X, y).mspe_, SPLSCV(n_jobs=3).fit(X, y).mspe_)


@pytest.mark.parametrize("estimator", [SPLS(), SPLSCV(cv=2), AllPossibleSPLS(random_state=0)])
def test_fit_on_wide_data_allocates_no_square_matrix(estimator):
    X, y = make_correlated_data(20, 6000)
    estimator.fit(X[:, :50], y)
    tracemalloc.start()
    estimator.fit(X, y)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 6000**2 * 8 / 5


def test_seed_experiment_counts_best_cells_without_fitting_estimator():
    X, y = load_reference_data("paper_design")
    tuner = SPLSCV(max_components=8)
    wins = tuner.seed_experiment(X, y, n_seeds=120)
    assert not hasattr(tuner, "n_features_in_")
    assert len(wins) > 1
    assert wins["wins"].sum() == 120
    assert wins["wins"].is_monotonic_decreasing
    for cell in wins.itertuples():
        assert cell.n_selected == SPLS(cell.n_components, cell.eta).fit(X, y).selected_.sum()
    # With as many folds as rows, every seed gives leave-one-out.
    loo_wins = tuner.seed_experiment(X, y, n_seeds=3, n_folds=100)
    loo = tuner.fit(X, y)
    assert loo_wins.to_numpy().tolist() == [[loo.n_components_, loo.eta_, 3, 100, loo.selected_.sum()]]
