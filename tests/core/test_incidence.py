"""The cumulative incidence agrees with R's survival 3.8 and cmprsk, and with closed forms."""

import numpy as np
import pytest
from competing_cases import build_reference_cohort

from hdselect.core.incidence import CauseRisks, estimate_aalen_johansen, estimate_baselines, predict_incidence
from hdselect.core.outcomes import Survival

TIMES = np.array([3.0, 10.0, 25.0])


def build_outcome(table, code, is_weighted):
    weights = table["weight"].to_numpy() if is_weighted else np.ones(len(table))
    status = table["status"].to_numpy()
    return Survival(1.0 * (status == code), weights, table["time"].to_numpy(), is_competing=status == 3 - code)


@pytest.mark.parametrize(
    ("is_weighted", "expected"),
    [(False, [0.125, 0.3100495805, 0.4022805813]), (True, [0.1190476190, 0.3043934759, 0.4125036300])],
)
def test_aalen_johansen_tied_times_matches_survfit(is_weighted, expected):
    times, incidence = estimate_aalen_johansen(build_outcome(build_reference_cohort(), 1, is_weighted))
    np.testing.assert_allclose(incidence[np.searchsorted(times, TIMES, side="right") - 1], expected, rtol=1e-8)


# coxph(Surv(time, factor(status)) ~ x + age, id = id, ties = "breslow"), then survfit for the first three samples.
# The second case adds strata(site) and the weights.
@pytest.mark.parametrize(
    ("has_design", "coefs", "expected"),
    [
        (
            False,
            [[0.582370631438, -0.006312767207], [0.150110577311, 0.064792135208]],
            [
                [0.19992269192, 0.4984243344, 0.6197560983],
                [0.09799435810, 0.2742798289, 0.3770343319],
                [0.06073505079, 0.1591423710, 0.2062219064],
            ],
        ),
        (
            True,
            [[0.59070627431, 0.01036260683], [0.14459508741, 0.06163276136]],
            [
                [0.1530427457, 0.3372690761, 0.4043082558],
                [0.08235402141, 0.26007345069, 0.49176731718],
                [0.08389871984, 0.26034198072, 0.29701382034],
            ],
        ),
    ],
)
def test_predict_incidence_given_coefficients_matches_multistate_coxph(has_design, coefs, expected):
    table = build_reference_cohort()
    causes = []
    for code, coef in enumerate(coefs, start=1):
        risk_scores = table[["x", "age"]].to_numpy() @ coef
        strata = table["site"] if has_design else None
        mean_hazard, baselines = estimate_baselines(build_outcome(table, code, has_design), risk_scores, strata)
        indices = baselines.get_indices(strata) if has_design else None
        risk_scores = baselines.add_offsets(risk_scores, indices) if has_design else risk_scores
        causes.append(CauseRisks.from_baselines(risk_scores, mean_hazard, baselines, indices))
    np.testing.assert_allclose(predict_incidence(*causes, TIMES)[:3], expected, rtol=1e-7)


def test_predict_incidence_many_event_times_matches_closed_form():
    grid = np.linspace(0, 30, 30_001)
    factors = np.geomspace(0.1, 10, 700)
    event = CauseRisks.from_baselines(np.log(factors), np.stack([grid, 0.03 * grid]), None, None)
    competing = CauseRisks.from_baselines(np.zeros(700), np.stack([grid, 0.05 * grid]), None, None)
    times = np.array([25.0, 0.0, 3.0])
    total_rates = 0.03 * factors[:, None] + 0.05
    expected = (1 - 0.05 / total_rates) * (1 - np.exp(-total_rates * times))
    np.testing.assert_allclose(predict_incidence(event, competing, times), expected, atol=1e-4)
