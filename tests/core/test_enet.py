import numpy as np
import pandas as pd
import pytest
from glmnet_reference import CROSS_VALIDATION_CASES, PATH_CASES, format_case_id, load_case_data, read_reference_table
from scipy.special import expit

from hdselect import enet_path
from hdselect.core.enet import ElasticNetProblem
from hdselect.core.inputs import build_outcome
from hdselect.kernels.enet.state import RESIDUAL_FORM, ROW_SPACE_FORM

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("case", PATH_CASES, ids=format_case_id)
def test_enet_path_reference_case_matches_glmnet(case):
    X, y, weights = load_case_data(case)
    options = {"family": case["family"], "l1_ratio": case["alpha"], "standardize": case["standardize"]}
    options |= {"penalty_factor": case["penalty_factor"], "sample_weight": weights}
    path = enet_path(X, y, lambdas=case["lambda"], **options)
    tolerance = {"tall": 1e-5, "wide": 1e-4}[case["data"]]
    assert np.abs((path.coefs - case["coef"]) * X.std(axis=0)).max() < tolerance
    if case["family"] != "cox":
        error_at_mean = path.intercepts - case["intercept"] + (path.coefs - case["coef"]) @ X.mean(axis=0)
        assert np.abs(error_at_mean).max() < tolerance
    if case["alpha"] > 0:
        assert enet_path(X, y, **options).lambdas[0] == pytest.approx(case["lambda"][0], rel=1e-5)


@pytest.mark.parametrize("case", CROSS_VALIDATION_CASES, ids=format_case_id)
def test_cross_validate_reference_case_matches_glmnet(case):
    X, y, weights = load_case_data(case)
    outcome = build_outcome(y, len(X), weights, classes=np.array([0, 1]) if case["family"] == "binomial" else None)
    folds = read_reference_table(case["data"])["foldid"].to_numpy()
    result = ElasticNetProblem(X, outcome).cross_validate(case["alpha"], np.array(case["lambda"]), folds)
    np.testing.assert_allclose(result.mean, case["cvm"], rtol=1e-4)
    np.testing.assert_allclose(result.standard_error, case["cvsd"], rtol=1e-4)
    assert result.lambdas[result.index_min] == pytest.approx(case["lambda_min"])
    assert result.lambdas[result.index_1se] == pytest.approx(case["lambda_1se"])


def simulate_data(family, n_samples, n_features, correlation, rng):
    X = np.sqrt(1 - correlation) * rng.normal(size=(n_samples, n_features)) + np.sqrt(correlation) * rng.normal(
        size=(n_samples, 1)
    )
    signal = X[:, :3] @ [1.0, -1.0, 0.5][:n_features]
    if family == "gaussian":
        return X, signal + rng.normal(size=n_samples)
    if family == "binomial":
        return X, (signal > rng.logistic(size=n_samples)).astype(float)
    time = np.round(rng.exponential(np.exp(-signal)), 1)
    return X, pd.DataFrame({"time": time, "event": rng.random(n_samples) < 0.7})


def compute_residuals(family, y, eta, weights):
    """Return minus the gradient of the loss in `eta`, by a naive reference implementation."""
    if family != "cox":
        return weights * (y - (eta if family == "gaussian" else expit(eta)))
    time = y["time"].to_numpy()
    event_weights = weights * y["event"].to_numpy()
    risk_weights = (time[None, :] >= time[:, None]) * weights * np.exp(eta - eta.max())
    return event_weights - event_weights @ (risk_weights / risk_weights.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
@pytest.mark.parametrize(
    ("n_samples", "n_features", "correlation", "l1_ratio"),
    [
        *[(30, 1, 0, 1), (200, 20, 0.5, 1), (40, 300, 0, 1), (50, 200, 0.999, 1), (60, 400, 0.5, 0.3)],
        (700, 40, 0.5, 1),  # The Hessian is computed in chunks of rows.
        *[(30, 1500, 0, 0.01), (40, 600, 0.99, 0.05), (30, 300, 0.5, 0)],  # The row-space form.
    ],
)
def test_enet_path_any_shape_satisfies_optimality_conditions(family, n_samples, n_features, correlation, l1_ratio):
    rng = np.random.default_rng(n_samples + n_features)
    X, y = simulate_data(family, n_samples, n_features, correlation, rng)
    weights, factors = rng.uniform(0.2, 2, n_samples), rng.uniform(0.5, 2, n_features)
    factors[1:2] = 0
    path = enet_path(X, y, family=family, l1_ratio=l1_ratio, penalty_factor=factors, sample_weight=weights)

    weights = weights / weights.sum()
    factors = factors / factors.mean()
    stds = np.sqrt(weights @ (X - weights @ X) ** 2)
    y_std = np.sqrt(weights @ (y - weights @ y) ** 2) if family == "gaussian" else 1
    for penalty, coefs, intercept in list(zip(*path, strict=True))[::9]:
        residual = compute_residuals(family, y, X @ coefs + intercept, weights)
        beta = coefs * stds
        gradient = residual @ X / stds - penalty * factors * (1 - l1_ratio) * beta / y_std
        threshold = penalty * factors * l1_ratio
        violations = np.where(beta != 0, np.abs(gradient - threshold * np.sign(beta)), np.abs(gradient) - threshold)
        assert max(violations.max(), abs(residual.sum())) < 1e-7


@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])
def test_row_space_form_wide_data_matches_residual_form(family):
    X, y = simulate_data(family, 30, 1100, 0.2, np.random.default_rng(3))
    outcome = build_outcome(y, 30, classes=np.array([0, 1]) if family == "binomial" else None)
    solver = ElasticNetProblem(X, outcome)
    fits = {}
    for form in (ROW_SPACE_FORM, RESIDUAL_FORM):
        path = solver._create_solver()
        state = path._buffers[2]
        state["has_row_space_failed"] = form == RESIDUAL_FORM
        fits[form] = path.solve_penalties(np.full(3, 1e-4), np.array([40.0, 20, 10])).coefs.toarray()
        assert state["form"] == form
    np.testing.assert_allclose(fits[ROW_SPACE_FORM], fits[RESIDUAL_FORM], atol=1e-8)


def test_enet_path_irregular_lambdas_match_full_path():
    X, y = simulate_data("binomial", 50, 300, 0.5, np.random.default_rng(4))
    full_path = enet_path(X, y, family="binomial")
    indices = [0, 1, 30, 31, 31, 32, 70, 99]
    irregular_path = enet_path(X, y, family="binomial", lambdas=full_path.lambdas[indices])
    np.testing.assert_allclose(irregular_path.coefs, full_path.coefs[indices], atol=1e-4)


def test_enet_path_no_penalized_column_equals_least_squares():
    X, y = simulate_data("gaussian", 50, 8, 0.95, np.random.default_rng(0))
    expected = np.linalg.lstsq(np.column_stack([np.ones(50), X]), y)[0]
    path = enet_path(X, y, penalty_factor=np.zeros(8))
    np.testing.assert_allclose(np.column_stack([path.intercepts, path.coefs]) - expected, 0, atol=1e-6)


def test_enet_path_constant_excluded_and_offset_columns_leave_coefs_unchanged():
    X, y = simulate_data("gaussian", 60, 5, 0, np.random.default_rng(1))
    expected = enet_path(X, y, lambdas=[0.01, 0.2])
    X_extended = np.column_stack([X + 1e9, np.full(60, 1234.567), y])
    path = enet_path(X_extended, y, lambdas=[0.01, 0.2], penalty_factor=[1] * 6 + [np.inf])
    np.testing.assert_allclose(path.coefs, np.pad(expected.coefs, ((0, 0), (0, 2))), atol=1e-6)
    assert np.abs(path.coefs[0]).sum() > np.abs(path.coefs[1]).sum()


@pytest.mark.parametrize("n_samples", [30, 300])
def test_elastic_net_problem_constant_within_fold_gives_zero_coefs(n_samples):
    X, _ = simulate_data("gaussian", n_samples, 4, 0, np.random.default_rng(2))
    folds = np.arange(n_samples) % 3
    X[:, 0], y = folds == 0, np.where(folds == 1, X[:, 1], 0)
    solver = ElasticNetProblem(X, build_outcome(y, n_samples))
    lambdas = solver.compute_lambdas(0.5, 10)
    assert np.isfinite(solver.cross_validate(0.5, lambdas, folds).mean).all()
    assert not solver.fit_sparse_path(0.5, lambdas, folds != 0)[0].toarray()[:, 0].any()
    assert not solver.fit_sparse_path(0.5, lambdas, folds != 1)[0].toarray().any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "poisson"}, "family must be one of"),
        ({"family": "cox"}, "time and event"),
        ({"l1_ratio": 2}, "l1_ratio"),
        ({"lambdas": [-1]}, r"lambdas must be .* non-negative numbers; got \[-1\]"),
        ({"penalty_factor": [1, 1]}, "3 columns but penalty_factor has 2"),
        ({"sample_weight": np.ones(4)}, "10 rows but sample_weight has 4"),
    ],
)
def test_enet_path_invalid_parameter_raises_with_name(options, message):
    with pytest.raises(ValueError, match=message):
        enet_path(*simulate_data("gaussian", 10, 3, 0, np.random.default_rng(0)), **options)
