"""`Marginal` on replicates, pairs, matched sets, strata and weights that depend on the outcome."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks import null_designs
from benchmarks.problems import make_fit_data
from benchmarks.study_designs import DESIGNS, OUTCOME_KINDS, make_study
from hdselect.core.feature_scales import compute_effect_units
from hdselect.methods.marginal.associations import compute_associations
from hdselect.methods.marginal.estimator import Marginal

REFERENCE_DIRECTORY = Path(__file__).parents[1] / "reference" / "marginal"
VARIABLES = ["gene", "mutation", "noise"]


def fit_model(X, y, logistic=False, covariates=None, **fit_arguments):
    return Marginal(logistic=logistic, covariates=covariates, random_state=0, n_jobs=1).fit(X, y, **fit_arguments)


def run_tests(X, y, logistic=False, **fit_arguments):
    return compute_associations(make_fit_data(X, y, {"logistic": logistic}, fit_arguments))


def fit_sites(outcome, strata):
    data = pd.read_csv(REFERENCE_DIRECTORY / "sites.csv")
    y = {"linear": data.y, "logistic": data.case, "cox": data[["time", "event"]]}[outcome]
    return fit_model(data[["age", *VARIABLES]], y, outcome == "logistic", "age", strata=data[strata])


def assert_intervals_agree(model):
    excludes_zero = model.effect_intervals_.prod(axis=1) > 0
    np.testing.assert_array_equal(excludes_zero, model.p_values_ < 0.05)
    np.testing.assert_array_equal(np.sign(model.effects_[excludes_zero]), np.sign(model.z_scores_[excludes_zero]))


@pytest.mark.parametrize("strata", ["site", "set"])
@pytest.mark.parametrize("outcome", ["linear", "logistic", "cox"])
def test_effects_with_strata_match_r(outcome, strata):
    expected = pd.read_csv(REFERENCE_DIRECTORY / "site_fits.csv").query("outcome == @outcome and strata == @strata")
    model = fit_sites(outcome, strata)
    np.testing.assert_allclose(model.effects_[1:], expected.effect, rtol=1e-6)
    quantile = stats.t.ppf(0.975, {"site": 175, "set": 118}[strata] if outcome == "linear" else np.inf)
    outer_margins = np.abs(model.effect_intervals_[1:]).max(axis=1) - np.abs(model.effects_[1:])
    np.testing.assert_allclose(outer_margins, quantile * expected.error, rtol=1e-3)


@pytest.mark.parametrize("argument", ["groups", "strata"])
def test_effects_on_infert_match_clogit(shared, argument):
    data = pd.read_csv(shared / "data" / "designs" / "infert.csv")
    X = data[["spontaneous", "induced"]]
    alone = fit_model(X, data.case, True, **{argument: data.stratum})
    adjusted = fit_model(X, data.case, True, "spontaneous", **{argument: data.stratum})
    np.testing.assert_allclose(alone.effects_, [1.1768320569, 0.07373987928], rtol=1e-6)
    assert adjusted.effects_[1] == pytest.approx(1.409011632, rel=1e-6)
    assert np.ptp(adjusted.effect_intervals_[1]) == pytest.approx(2 * 1.959964 * 0.3607124362, rel=1e-3)


@pytest.mark.parametrize("outcome", ["linear", "logistic", "cox"])
def test_heterogeneity_with_three_sites_matches_metafor(outcome):
    expected = pd.read_csv(REFERENCE_DIRECTORY / "site_heterogeneity.csv").query("outcome == @outcome")
    effects, errors, p_values = (expected[name].to_numpy().reshape(3, 3).T for name in ("effect", "error", "p_value"))
    model = fit_sites(outcome, "site")
    assert model.strata_.tolist() == ["north", "south", "east"]
    np.testing.assert_allclose(model.stratum_effects_[:, 1:], effects, rtol=1e-6)
    quantiles = stats.t.ppf(0.975, [[47], [57], [67]] if outcome == "linear" else np.inf)
    np.testing.assert_allclose(
        np.ptp(model.stratum_effect_intervals_[:, 1:], axis=2), 2 * quantiles * errors, rtol=1e-3
    )
    np.testing.assert_allclose(model.summary().heterogeneity_p_value[VARIABLES], p_values[0], rtol=1e-3)
    assert np.isnan(model.heterogeneity_p_values_[0])


def test_heterogeneity_with_matched_sets_is_none():
    model = fit_sites("logistic", "set")
    assert model.strata_ is None
    assert model.stratum_effects_ is None
    assert "heterogeneity_p_value" not in model.summary()


@pytest.mark.parametrize("kind", OUTCOME_KINDS)
def test_stratum_effects_without_information_are_nan(kind):
    X, y, arguments, logistic = make_study(np.random.default_rng(0), "sites", kind, 1.0, feature_count=8)
    sites = arguments["strata"]
    y[sites == 0] = y[0]
    X[sites == 1, 1] = 5
    X[sites != 2, 2] = 0
    model = fit_model(X, y, logistic, strata=sites)
    assert np.isnan(model.stratum_effects_[0]).all()
    assert np.isnan(model.stratum_effects_[:, 1]).tolist() == [True, True, False, False]
    assert np.isnan(model.stratum_effect_intervals_[1, 1]).all()
    assert np.isfinite(model.heterogeneity_p_values_[:2]).all()
    assert np.isnan(model.heterogeneity_p_values_[2])


@pytest.mark.parametrize("outcome_type", ["linear", "logistic", "cox 30"])
def test_heterogeneity_with_many_small_strata_controls_error_rate(outcome_type):
    rng = np.random.default_rng(0)
    y = null_designs.convert_to_outcome(rng.normal(size=144), outcome_type, rng)
    model = fit_model(rng.normal(size=(144, 1000)), y, outcome_type == "logistic", strata=np.arange(144) // 12)
    null_designs.assert_false_positive_rate(model.heterogeneity_p_values_ < 0.05)


@pytest.mark.parametrize("kind", OUTCOME_KINDS)
@pytest.mark.parametrize("design", ["matched", "sites"])
def test_fit_with_constant_per_stratum_gives_same_result(design, kind):
    rng = np.random.default_rng(0)
    X, y, arguments, logistic = make_study(rng, design, kind, 1.5, feature_count=30)
    (strata,) = arguments.values()
    X[:, 10] = rng.integers(2, size=len(X))
    X[:, 11] = rng.integers(3, size=len(X))
    shifted = X + 20 * rng.normal(size=(strata.max() + 1, 30))[strata]
    expected, model = (fit_model(values, y, logistic, strata=strata) for values in (X, shifted))
    assert expected.selected_.any()
    np.testing.assert_allclose(model.p_values_, expected.p_values_, rtol=1e-6)
    np.testing.assert_allclose(model.effect_intervals_, expected.effect_intervals_, atol=1e-6)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-4)
    np.testing.assert_allclose(*(compute_effect_units(values, model.design_)["sd"] for values in (X, shifted)))


@pytest.mark.parametrize("kind", OUTCOME_KINDS)
@pytest.mark.parametrize("design", ["independent", "matched", "sites"])
def test_fit_with_copied_rows_gives_same_result(design, kind):
    rng = np.random.default_rng(0)
    X, y, arguments, logistic = make_study(rng, design, kind, 1.5, feature_count=30)
    arguments = {"strata": arguments["groups"]} if design == "matched" else arguments
    expected = fit_model(X, y, logistic, **arguments)
    rows = np.repeat(np.arange(len(X)), rng.integers(1, 4, len(X)))
    copied_arguments = {"groups": rows} | {name: labels[rows] for name, labels in arguments.items()}
    model = fit_model(X[rows], y[rows], logistic, **copied_arguments)
    np.testing.assert_allclose(model.p_values_, expected.p_values_, rtol=1e-6)
    np.testing.assert_allclose(model.effect_intervals_, expected.effect_intervals_, atol=1e-6)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-4)
    np.testing.assert_allclose(model.sample_trust_, expected.sample_trust_[rows])


def test_wild_values_with_replicates_name_extreme_row():
    X, y, arguments, _ = make_study(np.random.default_rng(0), "replicated", "continuous", 0.0, feature_count=10)
    X[31, 4] = -900
    assert fit_model(X, y, **arguments).wild_values_.tolist() == [[31, 4]]


def test_effect_units_with_strata_are_pooled_within_strata():
    X, y, arguments, _ = make_study(np.random.default_rng(0), "sites", "continuous", 0.0, feature_count=6)
    expected = pd.DataFrame(X).groupby(arguments["strata"]).var().mean() ** 0.5
    np.testing.assert_allclose(compute_effect_units(X, fit_model(X, y, **arguments).design_)["step"], expected)


@pytest.mark.parametrize("kind", OUTCOME_KINDS)
@pytest.mark.parametrize("design", DESIGNS)
def test_q_values_with_planted_signal_find_it(design, kind):
    studies = [make_study(np.random.default_rng(seed), design, kind, 2.5) for seed in range(10)]
    selections = [run_tests(X, y, logistic, **arguments).q_values <= 0.05 for X, y, arguments, logistic in studies]
    frequencies = np.mean(selections, axis=0)
    assert frequencies[:5].sum() >= 3
    assert frequencies[5:].sum() < 1


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS)
def test_q_values_with_null_design_control_error_rate(design):
    false_positives = []
    for seed, kind in enumerate(OUTCOME_KINDS * 100):
        X, y, arguments, logistic = make_study(np.random.default_rng(seed), design, kind, 0.0)
        false_positives.append((run_tests(X, y, logistic, **arguments).q_values <= 0.05).any())
    null_designs.assert_false_positive_rate(false_positives)


def test_q_values_with_nested_replicates_find_true_features_only():
    rng = np.random.default_rng(0)
    biopsies = np.repeat(np.arange(24), 3)
    patients, y = biopsies // 2, biopsies % 2
    selections = []
    for _ in range(20):
        X = rng.normal(size=(12, 300))[patients] + 0.7 * rng.normal(size=(24, 300))[biopsies]
        X += 0.3 * rng.normal(size=X.shape)
        X[:, :10] += 1.5 * y[:, None]
        selections.append(run_tests(X, y, True, groups=patients).q_values <= 0.05)
    frequencies = np.mean(selections, axis=0)
    assert frequencies[:10].sum() >= 9
    assert frequencies[10:].sum() < 1


@pytest.mark.parametrize(
    "layout", ["nested", "crossed", "pairs_in_two_batches", "reused_controls", "reference_in_each_batch"]
)
def test_p_values_with_groups_and_strata_are_calibrated(layout):
    rng = np.random.default_rng(0)
    rows = np.arange(160)
    subjects = groups = rows // 4
    strata = rows // 40 if layout == "nested" else (rows + (rng.random(160) < 0.2)) % 2
    y = rng.normal(size=40)[groups] + 0.5 * rng.normal(size=160) + strata
    if layout == "pairs_in_two_batches":
        subjects, strata, y = rows // 2, rows % 2, rows // 2 % 2
    if layout == "reused_controls":
        strata, y = rows // 2, rows % 2
        subjects = groups = np.where(y, rows, rows // 4 * 4)
    if layout == "reference_in_each_batch":
        strata, y = rows // 4, rng.integers(2, size=160) * (rows % 4 > 0)
        subjects = groups = np.where(rows % 4, rows, 0)
    X = rng.normal(size=(160, 2000))[subjects] + 0.3 * rng.normal(size=(160, 2000))
    X += 3 * rng.normal(size=(80, 2000))[strata]
    p_values = run_tests(X, y, y.dtype.kind == "i", groups=groups, strata=strata).p_values
    assert 0.02 < np.mean(p_values < 0.05) < 0.065


def test_p_values_of_mutation_common_in_balanced_stratum_are_calibrated():
    rng = np.random.default_rng(0)
    strata = np.arange(400) >= 100
    y = rng.random(400) < np.where(strata, 0.04, 0.5)
    X = rng.random((400, 2000)) < np.where(strata, 0.03, 0.5)[:, None]
    X[:, 200:] = rng.random((400, 1800)) < 0.3
    assert np.mean(run_tests(X.astype(float), y, True, strata=strata).p_values[:200] < 0.05) < 0.09


def test_fit_with_incomplete_pairs_ignores_unpaired_samples():
    X, y, arguments, _ = make_study(np.random.default_rng(0), "paired", "binary", 1.2, feature_count=15)
    pairs = arguments["groups"]
    rows = np.delete(np.arange(60), [0, 3, 5])
    model = fit_model(X[rows], y[rows], True, groups=pairs[rows])
    expected = fit_model(X[6:], y[6:], True, groups=pairs[6:])
    np.testing.assert_allclose(model.effects_, expected.effects_, atol=1e-6)
    np.testing.assert_allclose(model.p_values_, expected.p_values_)


def test_fit_with_weights_by_class_matches_unweighted_fit():
    X, y, arguments, _ = make_study(np.random.default_rng(0), "case_control_weights", "binary", 1.2, feature_count=30)
    model = fit_model(X, y, True, sample_weight=0.1 * arguments["sample_weight"])
    expected = fit_model(X, y, True)
    np.testing.assert_allclose(model.p_values_, expected.p_values_)
    np.testing.assert_allclose(model.effect_intervals_, expected.effect_intervals_)
    prevalence = np.average(y, weights=arguments["sample_weight"])
    predicted = np.average(model.predict_proba(X)[:, 1], weights=arguments["sample_weight"])
    assert predicted == pytest.approx(prevalence, rel=0.01)


def test_fit_with_weights_by_continuous_outcome_keeps_power_and_weighted_slope():
    X, y, arguments, _ = make_study(np.random.default_rng(0), "case_control_weights", "continuous", 1.0)
    weights = arguments["sample_weight"]
    model = fit_model(X, y, sample_weight=weights)
    np.testing.assert_allclose(model.p_values_, run_tests(X, y).p_values)
    assert model.effects_[0] == pytest.approx(np.polyfit(X[:, 0], y, 1, w=np.sqrt(weights))[0])


@pytest.mark.parametrize("outcome_type", ["linear", "cox 30"])
def test_intervals_with_opposite_effects_between_and_within_groups_agree_with_p_values(outcome_type):
    rng = np.random.default_rng(0)
    groups = np.r_[np.arange(100), 100 + np.arange(50) // 2]
    levels = rng.normal(size=125)[groups]
    deviations = np.r_[np.zeros(100), np.outer(rng.normal(size=25), [-0.5, 0.5]).ravel()]
    X = 2 * rng.normal(size=(125, 60))[groups] + 0.4 * rng.normal(size=(150, 60))
    X[:, :10] += (0.8 * levels - 0.4 * deviations)[:, None]
    model = fit_model(X, null_designs.convert_to_outcome(levels + deviations, outcome_type, rng), groups=groups)
    assert model.limited_[:10].any()
    assert_intervals_agree(model)


@pytest.mark.parametrize("outcome_type", ["linear", "logistic", "cox 30"])
@pytest.mark.parametrize("scale", [1.6, 3])
def test_intervals_with_downweighted_samples_agree_with_p_values(scale, outcome_type):
    rng = np.random.default_rng(0)
    is_outlier = np.arange(150) < 14
    X = rng.normal(size=(150, 60))
    X[is_outlier] = scale * (0.3 + X[is_outlier])
    y = null_designs.convert_to_outcome(rng.normal(size=150) + 2 * is_outlier, outcome_type, rng)
    model = fit_model(X, y, outcome_type == "logistic")
    assert model.sample_trust_.min() < 0.5
    assert_intervals_agree(model)


@pytest.mark.parametrize("kind", ["continuous", "binary", "survival"])
@pytest.mark.parametrize("design", ["paired", "matched", "sites"])
def test_intervals_with_blocks_or_groups_agree_with_p_values(design, kind):
    X, y, arguments, logistic = make_study(np.random.default_rng(0), design, kind, 1.5)
    assert_intervals_agree(fit_model(X, y, logistic, **arguments))


def test_fit_with_more_variable_cases_does_not_average_matched_controls():
    rng = np.random.default_rng(0)
    sets, y = np.divmod(np.arange(300), 3)
    X = rng.normal(size=(300, 3)) * np.where(y == 0, 2, 1)[:, None]
    assert fit_model(X, y == 0, True, groups=sets).design_.unit_ids is None
    X[2::3] = X[1::3] + 0.3 * X[2::3]
    assert fit_model(X, y == 0, True, groups=sets).design_.unit_ids.max() == 199


def test_fit_with_common_censoring_time_does_not_average_groups():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 10))
    times = rng.exponential(np.exp(-0.5 * X[:, 0]))
    y = pd.DataFrame({"time": np.minimum(times, 1), "event": times < 1})
    np.testing.assert_allclose(fit_model(X, y, groups=np.arange(200) // 10).effects_[0], fit_model(X, y).effects_[0])
