"""SpikeSlab on replicates, strata and matched sets."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import helmert

from benchmarks.study_designs import OUTCOME_KINDS, make_study
from hdselect import InputError, SpikeSlab

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

EFFECTS = np.array([1.0, -0.5, 0.0])


def fit_model(X, y, logistic=False, covariates=None, **fit_arguments):
    model = SpikeSlab(logistic=logistic, covariates=covariates, alpha=None, max_rounds=200, random_state=0, n_jobs=1)
    return model.fit(X, y, **fit_arguments)


def make_stratified_data(rng, kind, n_strata, stratum_size):
    """Return X, y and strata from a model with the coefficients `EFFECTS`, whose baselines follow the first column."""
    strata = np.repeat(np.arange(n_strata), stratum_size)
    baselines = rng.permutation(np.linspace(-1, 1, n_strata))[strata]
    X = rng.normal(size=(len(strata), len(EFFECTS)))
    linear_predictor = X @ EFFECTS + baselines
    X[:, 0] -= 3 * baselines
    if kind == "continuous":
        return X, linear_predictor + rng.normal(size=len(X)), strata
    if kind == "binary":
        return X, linear_predictor + rng.logistic(size=len(X)) > 0, strata
    if kind == "multiclass":
        utilities = np.outer(linear_predictor, [0, 0, 1]) + rng.gumbel(size=(len(X), 3))
        return X, utilities.argmax(axis=1), strata
    # Each stratum has a Weibull hazard of another shape.
    times = rng.exponential(np.exp(-linear_predictor)) ** np.exp(baselines)
    return X, pd.DataFrame({"time": times.clip(max=3), "event": times < 3}), strata


@pytest.mark.slow
@pytest.mark.parametrize("kind", OUTCOME_KINDS)
@pytest.mark.parametrize(("n_strata", "stratum_size"), [(5, 400), (400, 6), (2_000, 2)])
def test_coef_confounded_strata_recovers_conditional_effects(kind, n_strata, stratum_size, rng):
    X, y, strata = make_stratified_data(rng, kind, n_strata, stratum_size)
    coefs = fit_model(X, y, kind in {"binary", "multiclass"}, strata=strata).coef_
    effects = coefs[2] - coefs[:2].mean(axis=0) if kind == "multiclass" else coefs
    np.testing.assert_allclose(effects, EFFECTS, atol=0.2)


@pytest.mark.parametrize("stratum_size", [2, 50])
def test_coef_continuous_outcome_matches_least_squares_with_indicators(stratum_size, rng):
    X, y, strata = make_stratified_data(rng, "continuous", 600 // stratum_size, stratum_size)
    X = X[:, :2]
    predictors = np.column_stack([X, np.eye(strata.max() + 1)[strata]])
    expected, squared_error = np.linalg.lstsq(predictors, y)[:2]
    variances = np.diag(np.linalg.inv(predictors.T @ predictors)) * squared_error / (len(y) - predictors.shape[1])
    model = fit_model(X, y, strata=strata)
    np.testing.assert_allclose(model.coef_, expected[:2], atol=0.03)
    np.testing.assert_allclose(np.ptp(model.coef_intervals_, axis=1), 3.92 * np.sqrt(variances[:2]), rtol=0.15)
    assert model.intercept_ == pytest.approx(expected[2:].mean(), abs=0.02)


def test_coef_rare_exposure_in_pairs_matches_ratio_of_discordant_pairs():
    exposures = np.repeat([[0, 1], [1, 0], [0, 0], [1, 1]], [160, 20, 400, 20], axis=0)
    y = np.tile([0, 1], len(exposures))
    model = fit_model(exposures.reshape(-1, 1), y, logistic=True, groups=np.arange(len(y)) // 2)
    assert model.coef_[0] == pytest.approx(np.log(160 / 20), abs=0.15)
    assert np.ptp(model.coef_intervals_) == pytest.approx(3.92 * np.sqrt(1 / 160 + 1 / 20), rel=0.25)


def test_coef_intervals_infert_contain_odds_ratios_of_clogit(shared):
    table = pd.read_csv(shared / "data" / "designs" / "infert.csv")
    model = fit_model(table[["spontaneous", "induced"]], table["case"], logistic=True, strata=table["stratum"])
    lower, upper = np.exp(model.coef_intervals_.T)
    np.testing.assert_array_less(lower, [7.29, 4.09])
    np.testing.assert_array_less([7.29, 4.09], upper)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*OUTCOME_KINDS, "ranked"])
@pytest.mark.parametrize("design", ["matched", "sites"])
def test_fit_offset_per_stratum_changes_no_coefficient(design, kind, rng):
    study = make_study(rng, design, kind, 2.0, feature_count=20)
    y = np.maximum(study.y, 0) if kind == "ranked" else study.y
    (strata,) = study.fit_arguments.values()
    offsets = 5 * rng.normal(size=(strata.max() + 1, 20))[strata]
    expected, shifted = (fit_model(X, y, study.logistic, strata=strata) for X in (study.X, study.X + offsets))
    np.testing.assert_allclose(shifted.coef_, expected.coef_, atol=1e-4)
    np.testing.assert_array_equal(shifted.selected_, expected.selected_)


@pytest.mark.slow
@pytest.mark.parametrize("kind", OUTCOME_KINDS)
def test_fit_rows_copied_as_replicates_changes_no_coefficient(kind, rng):
    study = make_study(rng, "sites", kind, 1.0, feature_count=20)
    strata = study.fit_arguments["strata"]
    rows = np.repeat(np.arange(len(strata)), rng.choice([1, 2, 4], len(strata)))
    expected = fit_model(study.X, study.y, study.logistic, strata=strata)
    copied = fit_model(study.X[rows], study.y[rows], study.logistic, groups=rows, strata=strata[rows])
    np.testing.assert_allclose(copied.coef_, expected.coef_, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("kind", OUTCOME_KINDS)
@pytest.mark.parametrize("stratum_size", [3, 60])
def test_coef_covariate_constant_within_strata_is_zero(kind, stratum_size, rng):
    X, y, strata = make_stratified_data(rng, kind, 180 // stratum_size, stratum_size)
    X[:, 2] = np.sqrt(strata)
    model = fit_model(X, y, kind in {"binary", "multiclass"}, covariates=[1, 2], strata=strata)
    np.testing.assert_allclose(model.coef_[..., 2], 0, atol=1e-9)


def test_fit_sets_of_one_class_change_no_coefficient(rng):
    study = make_study(rng, "paired", "binary", 1.5, feature_count=20)
    pairs = study.fit_arguments["groups"]
    X = np.vstack([study.X, rng.normal(size=(5, 20))])
    extended = fit_model(X, np.r_[study.y, 1, 1, 0, 0, 1], True, strata=np.r_[pairs, 90, 90, 91, 91, 92])
    np.testing.assert_allclose(extended.coef_, fit_model(study.X, study.y, True, strata=pairs).coef_)


def test_fit_class_that_shares_no_set_raises(rng):
    y = np.r_[np.tile([0, 1], 15), 2, 2, 2, 2]
    with pytest.raises(InputError, match="shares no stratum"):
        fit_model(rng.normal(size=(34, 5)), y, logistic=True, strata=np.arange(34) // 2)


def test_coef_mistyped_outcome_in_pairs_is_unaffected(rng):
    X, y, strata = make_stratified_data(rng, "continuous", 150, 2)
    y[[0, 10, 20, 30]] += 40
    np.testing.assert_allclose(fit_model(X, y, strata=strata).coef_, EFFECTS, atol=0.25)


def test_fit_repeated_measures_within_sites_estimates_correlation_within_sites(rng):
    X, y, strata = make_stratified_data(rng, "continuous", 4, 100)
    patients = np.arange(400) // 4
    model = fit_model(X, y + 10 * strata + rng.normal(size=100)[patients], groups=patients, strata=strata)
    assert model.group_correlation_ == pytest.approx(0.5, abs=0.15)
    np.testing.assert_allclose(model.coef_, EFFECTS, atol=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("effect", [0.0, 0.7])
def test_inclusion_probabilities_pairs_match_independent_rows_with_same_contrasts(effect, rng):
    X = rng.normal(size=(60, 40))
    y = effect * X[:, 0] + rng.normal(size=60)
    to_independent_rows = helmert(31).T @ np.kron(np.eye(30), helmert(2))
    model = SpikeSlab(robust=False, alpha=None, tolerance=0.005, random_state=0, n_jobs=1)
    expected = model.fit(to_independent_rows @ X, to_independent_rows @ y).inclusion_probabilities_
    model.fit(X, y, strata=np.arange(60) // 2)
    np.testing.assert_allclose(model.inclusion_probabilities_, expected, atol=0.025)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["binary", "survival"])
def test_selection_matched_noise_without_signal_test_is_rarely_nonempty(kind, rng):
    studies = (make_study(rng, "paired", kind, 0.0) for _ in range(20))
    models = (fit_model(study.X, study.y, study.logistic, strata=study.fit_arguments["groups"]) for study in studies)
    assert sum(model.selected_.any() for model in models) <= 3
