"""Interactions with a treatment: single variables against R, the signal test, and the joint model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtri, stdtrit

from hdselect.core.fit_data import FitData
from hdselect.core.inputs import build_outcome
from hdselect.methods.interactions import effects as effects_module
from hdselect.methods.interactions.effects import estimate_interactions, estimate_treatment_effect
from hdselect.methods.interactions.joint_model import JointModel
from hdselect.methods.interactions.signal import run_balance_test, run_interaction_test
from hdselect.methods.interactions.trial import Trial

VARIABLES = ["g0", "g1", "g2", "mutation"]
# The coefficient of arm:x and its standard error, for each of VARIABLES as x, from R 4 with the terms age + arm * x.
# With strata, factor(site) or strata(site) is added, and the product takes x less its mean in the site.
R_ESTIMATES = {
    "lm": [(0.04017477, 0.08835958), (0.3795428, 0.1029353), (0.04124806, 0.1136723), (-0.2733421, 0.5202003)],
    "glm": [(0.1742887, 0.1797377), (0.2576502, 0.1769606), (0.3249077, 0.1811251), (0.5645275, 0.8308225)],
    "coxph": [(-0.1472278, 0.09558368), (0.1851551, 0.09974782), (0.07817933, 0.09579812), (0.4470495, 0.4541984)],
    "lm site": [(-0.02285713, 0.08862862), (0.4149011, 0.1043687), (0.04262484, 0.1128786), (0.01198374, 0.5130115)],
    "glm site": [(0.1800603, 0.190282), (0.2231715, 0.1832099), (0.3378918, 0.1834043), (0.5623615, 0.8327118)],
    "coxph site": [(-0.1758974, 0.1003188), (0.2327478, 0.1079984), (0.09688718, 0.09818538), (0.5087782, 0.4623782)],
    "glm family": [(0.2267059, 0.2131826), (0.3211643, 0.2549152), (0.4317146, 0.2470401), (0.9480957, 1.073763)],
}
# The same from coxph with weights and cluster = family.
R_ROBUST_COX = [(-0.1143056, 0.09374485), (0.2413099, 0.08119752), (0.09041514, 0.07755867), (0.4659994, 0.3665013)]
# For age, wtkg, karnof and symptom in the arms 1 and 2 of ACTG 175, with the terms cd40 + arm * x.
R_ACTG175_EFFECTS = {
    "lm": [-2.82747, 0.384728, 0.8537108, 10.49009],
    "glm": [0.0382593, 0.00113048, -0.02003015, 0.0713158],
    "coxph": [0.03643761, -0.0001924752, -0.02105022, -0.02448643],
}


@pytest.fixture(scope="module")
def table():
    """Return a 2:1 trial in three sites, whose outcomes depend on `age`, `g0` and the interaction of `g1`."""
    rng = np.random.RandomState(0)  # Unlike a Generator's, this stream never changes.
    table = pd.DataFrame(rng.normal(5, 2, (180, 3)), columns=["g0", "g1", "g2"])
    table["mutation"] = (rng.uniform(size=180) < 0.3).astype(float)
    table["age"] = rng.normal(60, 10, 180)
    table["arm"] = np.minimum(np.arange(180) % 3, 1)
    table["site"] = np.arange(180) // 60
    table["family"] = np.arange(180) // 4
    table["weight"] = rng.uniform(0.5, 2, 180)
    signal = 0.4 * table["g0"] + 0.02 * table["age"] + 0.3 * table["site"] + 0.4 * table["arm"] * (table["g1"] - 4) - 4
    table["y"] = signal + rng.normal(size=180)
    table["event"] = (signal + rng.logistic(size=180) > 0).astype(int)
    table["time"] = np.ceil(20 * rng.exponential(np.exp(-signal)))
    table["died"] = (rng.uniform(size=180) < 0.75).astype(int)
    return table


def make_survival(times, events):
    return pd.DataFrame({"time": np.asarray(times), "event": np.asarray(events, dtype=bool)})


def build_trial(features, arm, y, covariates=(), weights=None, groups=None, strata=None):
    X = np.column_stack([features, *covariates, arm]).astype(float)
    is_binary = np.ndim(y) == 1 and len(np.unique(y)) == 2
    outcome = build_outcome(y, len(X), weights, classes=np.array([0, 1]) if is_binary else None)
    fit_data = FitData(X, outcome, np.arange(np.shape(features)[1], X.shape[1])).with_design(groups, strata)
    return Trial.from_fit_data(fit_data, X.shape[1] - 1, keep_wild=True)


def build_reference_trial(table, model, **design):
    y = {"lm": table["y"], "glm": table["event"], "coxph": make_survival(table["time"], table["died"])}[model]
    return build_trial(table[VARIABLES], table["arm"], y, [table["age"]], **design)


def make_prognostic_trial(rng, kind, n_samples, modifier_effect=0.0):
    """Return a 2:1 trial with a large treatment effect, in which column 0 is prognostic, and the true prognosis."""
    X = rng.normal(size=(n_samples, 10))
    arm = np.minimum(np.arange(n_samples) % 3, 1)
    prognosis = 1.5 * X[:, 0]
    signal = prognosis + arm * (1.5 + modifier_effect * X[:, 1]) - 1
    if kind == "continuous":
        y = signal + rng.normal(size=n_samples)
    elif kind == "binary":
        y = (rng.random(n_samples) < expit(signal)).astype(int)
    else:
        times = rng.exponential(np.exp(-signal))
        y = make_survival(np.minimum(times, 1), times < 1)
    return build_trial(X, arm, y), prognosis


@pytest.mark.parametrize("case", R_ESTIMATES)
def test_estimate_interactions_matches_r(table, case, monkeypatch):
    # R's standard errors have no correction for unequal variances.
    monkeypatch.setattr(effects_module, "estimate_variance_inflation", lambda *_: (np.ones(4), np.zeros(4)))
    model, _, strata = case.partition(" ")
    result = estimate_interactions(build_reference_trial(table, model, strata=table.get(strata)), 0.05)
    expected_effects, expected_errors = np.transpose(R_ESTIMATES[case])
    quantile = stdtrit(173 if strata else 175, 0.975) if model == "lm" else ndtri(0.975)
    np.testing.assert_allclose(result.effects, expected_effects, rtol=1e-4)
    np.testing.assert_allclose(result.margins, quantile * expected_errors, rtol=1e-3)


def test_estimate_interactions_weights_match_lm(table):
    result = estimate_interactions(build_reference_trial(table, "lm", weights=table["weight"]), 0.05)
    np.testing.assert_allclose(result.effects, [0.02614396, 0.4609888, 0.0693133, -0.2071286], rtol=1e-4)


def test_estimate_interactions_clusters_widen_robust_coxph_slightly(table):
    trial = build_reference_trial(table, "coxph", weights=table["weight"])
    trial = replace(trial, design=replace(trial.design, groups=table["family"].to_numpy()))
    result = estimate_interactions(trial, 0.05)
    expected_effects, expected_errors = np.transpose(R_ROBUST_COX)
    ratios = result.margins / (ndtri(0.975) * expected_errors)
    np.testing.assert_allclose(result.effects, expected_effects, rtol=1e-4)
    assert ratios.min() > 1
    assert ratios.max() < 1.2


@pytest.mark.parametrize("model", R_ACTG175_EFFECTS)
def test_estimate_interactions_actg175_matches_r(shared, model):
    table = pd.read_csv(shared / "data/designs/actg175.csv.gz").query("arms in (1, 2)").reset_index()
    y = {"lm": table["cd420"], "glm": table["cens"], "coxph": make_survival(table["days"], table["cens"])}[model]
    trial = build_trial(table[["age", "wtkg", "karnof", "symptom"]], table["arms"] - 1, y, [table["cd40"]])
    np.testing.assert_allclose(estimate_interactions(trial, 0.05).effects, R_ACTG175_EFFECTS[model], rtol=1e-4)


@pytest.mark.parametrize("model", ["lm", "glm", "coxph"])
def test_estimate_interactions_variable_constant_in_one_arm_has_no_estimate(table, model):
    result = estimate_interactions(build_reference_trial(table.assign(g2=table["g2"] * table["arm"]), model), 0.05)
    assert result.is_estimated.tolist() == [True, True, False, True]
    assert result.p_values[2] == 1


def test_estimate_interactions_separated_variable_has_finite_interval(table):
    carriers = table["mutation"] * np.where(table["arm"] == 1, table["event"], 1)
    result = estimate_interactions(build_reference_trial(table.assign(mutation=carriers), "glm"), 0.05)
    assert result.effects[3] > 0
    assert np.isfinite(result.margins[3])


def test_estimate_interactions_noisier_small_arm_keeps_level(rng):
    arm = np.minimum(np.arange(400) % 4, 1)
    y = rng.normal(size=400) * np.where(arm, 1, 3)
    p_values = estimate_interactions(build_trial(rng.normal(size=(400, 2000)), arm, y), 0.05).p_values
    assert 0.03 < np.mean(p_values < 0.05) < 0.07  # Ordinary least squares rejects a fifth.


def test_estimate_treatment_effect_matches_lm(table):
    _, *limits = estimate_treatment_effect(build_reference_trial(table, "lm"), np.ones(180, dtype=bool), 0.05)
    np.testing.assert_allclose(limits, [-0.19160513, 0.68992959], rtol=1e-6)


def test_estimate_treatment_effect_one_arm_returns_nan(table):
    assert np.isnan(estimate_treatment_effect(build_reference_trial(table, "lm"), table["arm"] == 1, 0.05)).all()


@pytest.mark.parametrize("kind", ["continuous", "binary", "survival"])
def test_run_interaction_test_underestimated_prognosis_keeps_level(rng, kind):
    trials = [make_prognostic_trial(rng, kind, 1500) for _ in range(20)]
    results = [run_interaction_test(trial, 0.8 * prognosis, 0, 0.05) for trial, prognosis in trials]
    assert sum(result.passes(0.05) for result in results) <= 3


@pytest.mark.parametrize("kind", ["continuous", "binary", "survival"])
def test_run_interaction_test_modifier_passes(rng, kind):
    assert run_interaction_test(*make_prognostic_trial(rng, kind, 600, modifier_effect=1.2), 0, 0.05).passes(0.01)


def test_run_interaction_test_randomised_clusters_keeps_level(rng):
    clusters = np.arange(400) // 10
    n_passed = 0
    for seed in range(20):
        X = rng.normal(size=(40, 10))[clusters] + 0.3 * rng.normal(size=(400, 10))
        y = rng.normal(size=40)[clusters] + 0.5 * rng.normal(size=400)
        trial = build_trial(X, clusters % 2, y, groups=clusters)
        n_passed += run_interaction_test(trial, np.zeros(400), seed, 0.05).passes(0.05)
    assert n_passed <= 3


@pytest.mark.parametrize(("imbalance", "expected"), [(0, False), (1.5, True)])
def test_run_balance_test_passes_only_if_arm_follows_variable(rng, imbalance, expected):
    X = rng.normal(size=(200, 30))
    arm = rng.random(200) < expit(imbalance * X[:, 0])
    assert run_balance_test(build_trial(X, arm, rng.normal(size=200)), 0, 0.01).passes(0.01) == expected


@pytest.mark.parametrize("kind", ["continuous", "binary", "survival"])
def test_joint_model_discovers_modifier_and_no_prognostic_variable(rng, kind):
    trial, _ = make_prognostic_trial(rng, kind, 600, modifier_effect=1.5)
    model = JointModel.fit(trial, random_state=0, n_jobs=1)
    assert [found.columns.tolist() for found in model.discoveries] == [[1]]
    assert model.inclusion_probabilities[0] < 0.5
    assert model.coefs[1] == pytest.approx(1.5, rel=0.35)
