"""Risk sets, with and without strata, against loops over rows and times."""

from collections import Counter
from itertools import product

import numpy as np
import pytest

from hdselect.stats.likelihoods import CoxLikelihood
from hdselect.stats.permutations import sample_survival_permutation
from hdselect.stats.risk_sets import RiskSets
from hdselect.stats.scores import compute_concordance

N_ROWS = 40


@pytest.fixture(params=["unstratified", "stratified"])
def risk_sets(request):
    """Return weighted rows with many ties. Stratum 9 has one row, stratum 7 no event, and stratum 2 only events."""
    rng = np.random.default_rng(0)
    strata = np.r_[9, rng.choice([-1, 2, 3, 7], N_ROWS - 1)]
    events = ((rng.random(N_ROWS) < 0.7) | np.isin(strata, [2, 9])) & (strata != 7)
    times = rng.integers(1, 6, N_ROWS) / 2
    weights = rng.uniform(0.5, 2, N_ROWS)
    return RiskSets(times, events.astype(float), weights, strata if request.param == "stratified" else None)


@pytest.fixture
def values():
    return np.random.default_rng(1).normal(size=N_ROWS)


def get_strata(risk_sets):
    return np.zeros(N_ROWS) if risk_sets.strata is None else risk_sets.strata


def iter_time_points(risk_sets):
    """Yield (stratum, time, mask of rows at risk, mask of events) in order of stratum and time."""
    strata = get_strata(risk_sets)
    for stratum, time in sorted(set(zip(strata, risk_sets.times, strict=True))):
        is_at_risk = (strata == stratum) & (risk_sets.times >= time)
        yield stratum, time, is_at_risk, is_at_risk & (risk_sets.times == time) & (risk_sets.events > 0)


def test_sums_with_ties_match_loop(risk_sets, values):
    weighted = risk_sets.weights * values
    _, times, risk_masks, event_masks = zip(*iter_time_points(risk_sets), strict=True)
    np.testing.assert_array_equal(risk_sets.distinct_times, times)
    np.testing.assert_allclose(risk_sets.sum_over_risk_sets(values), [weighted[mask].sum() for mask in risk_masks])
    np.testing.assert_allclose(risk_sets.sum_over_events(values), [weighted[mask].sum() for mask in event_masks])


def test_hazard_and_survival_with_ties_match_loop(risk_sets, values):
    weights = risk_sets.weights
    hazards = Counter()
    survival = {}
    expected = []
    for stratum, _, is_at_risk, is_event in iter_time_points(risk_sets):
        hazards[stratum] += weights[is_event].sum() / (weights * np.exp(values))[is_at_risk].sum()
        survival[stratum] = survival.get(stratum, 1) * (1 - weights[is_event].sum() / weights[is_at_risk].sum())
        expected.append((hazards[stratum], survival[stratum]))
    actual = np.column_stack([risk_sets.estimate_cumulative_hazard(np.exp(values)), risk_sets.estimate_survival()])
    np.testing.assert_allclose(actual, expected, atol=1e-12)


def test_concordance_with_ties_matches_loop_over_pairs(risk_sets, values):
    times = risk_sets.times
    events = risk_sets.events
    strata = get_strata(risk_sets)
    pairs = [
        (i, j)
        for i, j in product(range(N_ROWS), repeat=2)
        if events[i] and strata[i] == strata[j] and (times[j] > times[i] or (times[j] == times[i] and not events[j]))
    ]
    pair_weights = [risk_sets.weights[i] * risk_sets.weights[j] for i, j in pairs]
    expected = np.average([values[i] > values[j] for i, j in pairs], weights=pair_weights)
    assert compute_concordance(risk_sets, values)[0] == pytest.approx(expected)


@pytest.mark.parametrize("use_efron", [False, True])
def test_cox_likelihood_with_ties_matches_numerical_derivatives(risk_sets, values, use_efron):
    weights = risk_sets.weights

    def compute_log_likelihood(coef):
        risks = weights * np.exp(coef * values)
        total = coef * (weights * risk_sets.events) @ values
        for _, _, is_at_risk, is_event in iter_time_points(risk_sets):
            for rank in range(is_event.sum()):
                removed = use_efron * rank / is_event.sum() * risks[is_event].sum()
                total -= weights[is_event].mean() * np.log(risks[is_at_risk].sum() - removed)
        return total

    coef = 0.4
    step = 1e-4
    lower, middle, upper = (compute_log_likelihood(coef + offset) for offset in (-step, 0, step))
    likelihood = CoxLikelihood(risk_sets, use_efron)
    x = values[likelihood.order, None]
    derivatives = likelihood.compute_derivatives(coef * x, np.empty((0, N_ROWS)), x)
    information = derivatives.information.item()
    assert (derivatives.residuals * x).sum() == pytest.approx((upper - lower) / (2 * step), rel=1e-6)
    assert information == pytest.approx((2 * middle - lower - upper) / step**2, rel=1e-4)


def test_cox_row_scores_under_breslow_match_loop(risk_sets, values):
    risks = risk_sets.weights * np.exp(0.4 * values)
    expected = np.zeros(N_ROWS)
    for _, _, is_at_risk, is_event in iter_time_points(risk_sets):
        deviations = values - np.average(values[is_at_risk], weights=risks[is_at_risk])
        hazard = risk_sets.weights[is_event].sum() / risks[is_at_risk].sum()
        expected += (risk_sets.weights * is_event - hazard * risks * is_at_risk) * deviations
    likelihood = CoxLikelihood(risk_sets, use_efron=False)
    x = values[likelihood.order, None]
    np.testing.assert_allclose(likelihood.compute_row_scores(0.4 * x, x)[:, 0], expected[likelihood.order], atol=1e-12)


def test_cox_row_scores_under_efron_match_loop(risk_sets, values):
    risks = risk_sets.weights * np.exp(0.4 * values)
    expected = np.zeros(N_ROWS)
    for _, _, is_at_risk, is_event in iter_time_points(risk_sets):
        event_count = is_event.sum()
        for step in range(event_count):
            step_risks = risks * is_at_risk * (1 - is_event * step / event_count)
            deviations = values - np.average(values, weights=step_risks)
            hazard = risk_sets.weights[is_event].mean() / step_risks.sum()
            expected += (risk_sets.weights * is_event / event_count - hazard * step_risks) * deviations
    likelihood = CoxLikelihood(risk_sets, use_efron=True)
    x = values[likelihood.order, None]
    np.testing.assert_allclose(likelihood.compute_row_scores(0.4 * x, x)[:, 0], expected[likelihood.order], atol=1e-12)


def test_survival_permutation_with_any_strata_stays_within_them(risk_sets, values):
    sources = sample_survival_permutation(risk_sets, values, np.random.default_rng(0))
    np.testing.assert_array_equal(np.sort(sources), np.arange(N_ROWS))
    np.testing.assert_array_equal(get_strata(risk_sets)[sources], get_strata(risk_sets))
    assert (sources != np.arange(N_ROWS)).any()
