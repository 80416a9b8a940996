"""The single-fit baselines against glmnet, optimality conditions and reference implementations."""

from functools import partial

import glmnet_reference
import numpy as np
import pytest
import slow_baselines as slow
from scipy import stats
from scipy.special import expit
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit

from hdselect import enet_path
from hdselect.baselines import AdaptiveLasso, ElasticNet, Lasso, PrecisionLasso, RelaxedLasso
from hdselect.datasets import make_blocks, make_sparse


def make_unscaled_data(n_samples, n_features):
    data = make_sparse(n_samples, n_features, 3, snr=3, correlation=0.4, random_state=0)
    return data.X * np.linspace(0.1, 10, n_features) + 5, data.y + 20


@pytest.mark.parametrize("rule", ["min", "1se"])
@pytest.mark.parametrize("case", glmnet_reference.CROSS_VALIDATION_CASES, ids=glmnet_reference.format_case_id)
def test_cross_validation_on_reference_folds_matches_glmnet(case, rule):
    X, y, weights = glmnet_reference.load_case_data(case)
    fold_ids = glmnet_reference.read_reference_table(case["data"])["foldid"]
    estimator_class = Lasso if case["alpha"] == 1 else partial(ElasticNet, case["alpha"])
    make_model = partial(
        estimator_class, rule=rule, cv=fold_ids, lambdas=case["lambda"], logistic=case["family"] == "binomial"
    )
    assert make_model().fit(X, y, weights).lambda_ == case[f"lambda_{rule}"]
    model = make_model(tol=1e-8).fit(X, y, weights)
    np.testing.assert_allclose(model.cv_mean_, case["cvm"], rtol=1e-4)
    np.testing.assert_allclose(model.cv_se_, case["cvsd"], rtol=1e-3)
    path = enet_path(X, y, family=case["family"], l1_ratio=case["alpha"], lambdas=model.lambda_, sample_weight=weights)
    np.testing.assert_allclose(model.coef_, path.coefs[0], atol=1e-5)


def test_elastic_net_with_several_l1_ratios_chooses_lowest_loss():
    data = make_blocks("I", random_state=0)
    losses = {ratio: ElasticNet(ratio, random_state=0).fit(data.X, data.y).cv_mean_.min() for ratio in (0.1, 0.5, 0.9)}
    assert ElasticNet(list(losses), random_state=0).fit(data.X, data.y).l1_ratio_ == min(losses, key=losses.get)


@pytest.mark.parametrize("n_features", [12, 70])
def test_adaptive_lasso_on_unscaled_data_matches_reference(n_features):
    X, y = make_unscaled_data(40, n_features)
    model = AdaptiveLasso(gamma=2, tol=1e-9, random_state=0).fit(X, y)
    Z = stats.zscore(X)
    pilot = model.pilot_coef_
    ridge_penalties = Z.T @ (y - y.mean() - Z @ pilot) / pilot  # A ridge fit's gradient is proportional to it.
    np.testing.assert_allclose(ridge_penalties, np.median(ridge_penalties), rtol=1e-3)

    def fit_reference(X_train, y_train, penalty):
        # The ridge term of glmnet's objective is divided by the standard deviation of the y that it is fitted to.
        ridge_alpha = np.median(ridge_penalties) * len(y_train) / len(y) * y.std() / y_train.std()
        squared_coefs = Ridge(ridge_alpha).fit(X_train / X.std(axis=0), y_train).coef_ ** 2
        return slow.fit_lasso(X_train, y_train, penalty, squared_coefs.max() / squared_coefs)

    coef, intercept = fit_reference(X, y, model.lambda_)
    np.testing.assert_allclose(model.predict(X), X @ coef + intercept, atol=1e-3)
    errors = [
        slow.compute_cv_error(partial(fit_reference, penalty=penalty), X, y, model.folds_)
        for penalty in model.lambdas_[::20]
    ]
    np.testing.assert_allclose(model.cv_mean_[::20], errors, rtol=1e-3)


def test_adaptive_lasso_with_binary_outcome_satisfies_kkt_conditions():
    data = make_sparse(80, 120, 3, random_state=0).binary()
    model = AdaptiveLasso(logistic=True, covariates=[0], tol=1e-9, random_state=0).fit(data.X, data.y)
    gradient = stats.zscore(data.X).T @ (data.y - expit(model.decision_function(data.X))) / 80
    gradient_bounds = model.lambda_ * model.penalty_factor_
    is_active = model.coef_ != 0
    assert is_active.sum() > 2
    assert gradient_bounds[0] == 0
    np.testing.assert_allclose(gradient[is_active], (gradient_bounds * np.sign(model.coef_))[is_active], atol=1e-6)
    assert (np.abs(gradient) <= gradient_bounds + 1e-6).all()


@pytest.mark.parametrize("n_features", [12, 70])
def test_relaxed_lasso_on_unscaled_data_matches_reference(n_features):
    X, y = make_unscaled_data(40, n_features)
    lambdas = np.geomspace(7, 0.7, 8)
    phis = np.linspace(0, 1, 4)
    model = RelaxedLasso(4, lambdas=lambdas, tol=1e-9, random_state=0).fit(X, y)
    errors = np.array(
        [
            [
                slow.compute_cv_error(partial(slow.fit_relaxed_lasso, penalty=penalty, phi=phi), X, y, model.folds_)
                for phi in phis
            ]
            for penalty in lambdas
        ]
    )
    np.testing.assert_allclose(model.cv_mean_, errors.min(axis=1), rtol=1e-5)
    assert errors[lambdas == model.lambda_, np.isclose(phis, model.phi_)] == pytest.approx(errors.min())
    coef, intercept = slow.fit_relaxed_lasso(X, y, model.lambda_, model.phi_)
    np.testing.assert_allclose([*model.coef_, model.intercept_], [*coef, intercept], atol=1e-5)


def test_relaxed_lasso_with_survival_outcome_equals_lasso_on_support():
    data = make_sparse(80, 120, 3, random_state=0).survival(random_state=0)
    model = RelaxedLasso(tol=1e-9, random_state=0).fit(data.X, data.y)
    support = enet_path(data.X, data.y, family="cox", lambdas=model.lambda_).coefs[0] != 0
    penalty = max(model.phi_ * model.lambda_, model.lambdas_[-1])
    expected = enet_path(data.X[:, support], data.y, family="cox", lambdas=penalty).coefs[0]
    np.testing.assert_allclose(model.coef_[support], expected, atol=1e-5)
    assert not model.coef_[~support].any()


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["direct", "cg"])
@pytest.mark.parametrize(("n_features", "gamma"), [(10, 0.5), (45, 0.5), (45, 1.0), (45, 0.0)])
def test_precision_lasso_with_either_solver_matches_reference(n_features, gamma, solver):
    X, y = make_unscaled_data(25, n_features)
    model = PrecisionLasso(lambdas=[0.5], gamma=gamma, solver=solver).fit(X, y)
    expected = slow.fit_precision_lasso(X, y, 0.5, gamma)
    np.testing.assert_allclose(model.standardized_coef_, expected, atol=1e-5 if solver == "direct" else 0.02)
    np.testing.assert_allclose(model.coef_ * X.std(axis=0), model.standardized_coef_ * (np.abs(expected) >= 0.5))


def test_precision_lasso_with_auto_gamma_tunes_gamma_and_penalty():
    blocks = make_blocks("II", random_state=0)
    sparse = make_sparse(100, 20, 3, snr=10, random_state=0)
    bisected = PrecisionLasso(n_selected=10, random_state=0).fit(blocks.X, blocks.y)
    assert (bisected.gamma_, bisected.selected_.sum()) == (1, 10)
    tuned = PrecisionLasso(lambdas="published", random_state=0).fit(sparse.X, sparse.y)
    assert (tuned.gamma_, tuned.lambda_) == (0.5, 1)
    np.testing.assert_array_equal(tuned.selected_, sparse.support)


@pytest.mark.slow
def test_precision_lasso_on_wide_data_selects_few_features():
    data = make_sparse(60, 140, 3, snr=5, random_state=3)
    selected = PrecisionLasso(random_state=0, n_jobs=1).fit(data.X, 1000 * data.y).selected_
    assert selected[data.support].sum() >= 2
    assert selected.sum() <= 15


def test_cv_as_count_labels_or_splitter_assigns_valid_folds():
    X, y = make_unscaled_data(40, 12)
    groups = np.arange(40) // 4
    by_labels, by_splitter = (Lasso(cv=cv).fit(X, y) for cv in (list("abcde" * 8), KFold(5)))
    np.testing.assert_array_equal(by_labels.folds_, np.arange(40) % 5)
    np.testing.assert_array_equal(by_splitter.folds_, np.arange(40) // 8)
    for cv in 5, GroupKFold(5):
        assert not np.ptp(Lasso(cv=cv).fit(X, y, groups=groups).folds_.reshape(10, 4), axis=1).any()
    with pytest.raises(ValueError, match="one group in different folds"):
        Lasso(cv=KFold(3)).fit(X, y, groups=groups)
    with pytest.raises(ValueError, match="exactly once"):
        Lasso(cv=ShuffleSplit(3, random_state=0)).fit(X, y)


def test_summary_with_empty_selection_ranks_by_entry_order():
    data = make_sparse(60, 30, 0, random_state=1)
    model = Lasso(rule="1se", random_state=0).fit(data.X, data.y)
    assert not model.selected_.any()
    assert model.summary().index[0] == f"x{np.abs(np.corrcoef(data.X.T, data.y)[-1, :-1]).argmax()}"
