"""Calibration and the clinical measures against scikit-learn, scikit-survival and R."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics

from hdselect.stats import clinical
from hdselect.stats.calibration import calibrate_means, calibrate_probabilities
from hdselect.stats.event_status import EventStatus
from hdselect.stats.risk_sets import RiskSets

N_SAMPLES = 150
TIME = 0.8
ONE_BLOCK = np.zeros(N_SAMPLES, dtype=int)
ONES = np.ones(N_SAMPLES)


def make_table():
    """Return the data from which the reference values were computed. `status` 2 is a competing event."""
    rng = np.random.RandomState(3)  # Its stream is frozen.
    x = rng.normal(size=N_SAMPLES)
    times = np.array([2 * rng.exponential(size=N_SAMPLES), rng.exponential(np.exp(-x)), rng.exponential(3, N_SAMPLES)])
    return pd.DataFrame(
        {
            "x": x,
            "case": rng.random_sample(N_SAMPLES) < expit(0.7 * x - 0.5),
            "y": 0.3 + 0.8 * x + rng.normal(size=N_SAMPLES),
            "weight": rng.uniform(0.5, 2, N_SAMPLES),
            "site": np.arange(N_SAMPLES) % 3,
            "time": times.min(axis=0),
            "status": times.argmin(axis=0),
        }
    )


DATA = {name: column.to_numpy() for name, column in make_table().items()}
RISKS = expit(DATA["x"])


def make_status(weights=ONES, times=DATA["time"], strata=None, has_competing=False):
    risk_sets = RiskSets(times, 1.0 * (DATA["status"] == 1), weights, strata)
    return EventStatus.from_survival(risk_sets, TIME, DATA["status"] == 2 if has_competing else None)


def get_estimate(score):
    return [score.value, score.compute_standard_error()]


# From R's weighted glm(quasibinomial) and lm, with sandwich::vcovHC times n / (n - 1): HC0 for an intercept, else HC2.
@pytest.mark.parametrize(
    ("blocks", "slope"), [(ONE_BLOCK, [0.99975914, 0.197665349]), (DATA["site"], [0.991336259, 0.199629679])]
)
def test_calibrate_probabilities_with_weights_matches_r(blocks, slope):
    calibration = calibrate_probabilities(EventStatus(DATA["case"], DATA["weight"]), DATA["x"], DATA["weight"], blocks)
    assert get_estimate(calibration.intercept) == pytest.approx([-0.614418305, 0.196646089])
    assert get_estimate(calibration.slope) == pytest.approx(slope)


@pytest.mark.parametrize(
    ("blocks", "slope"), [(ONE_BLOCK, [0.689919394, 0.0839212796]), (DATA["site"], [0.676450694, 0.0837762492])]
)
def test_calibrate_means_with_weights_matches_r(blocks, slope):
    calibration = calibrate_means(DATA["y"], DATA["x"], DATA["weight"], blocks)
    assert get_estimate(calibration.intercept) == pytest.approx([0.254616989, 0.0876929056])
    assert get_estimate(calibration.slope) == pytest.approx(slope)


def test_calibrate_probabilities_with_extreme_log_odds_recovers_scale_and_shift():
    status = EventStatus(DATA["case"], DATA["weight"])
    assert calibrate_probabilities(status, 80 * DATA["x"] + 900, ONES, ONE_BLOCK).slope.value == pytest.approx(
        0.99975914 / 80
    )
    assert calibrate_probabilities(status, DATA["x"] - 900, ONES, ONE_BLOCK).intercept.value == pytest.approx(
        899.385582
    )


@pytest.mark.parametrize("log_odds", [ONES, DATA["x"]], ids=["constant", "separating"])
def test_calibrate_probabilities_without_finite_slope_gives_none(log_odds):
    assert calibrate_probabilities(EventStatus(DATA["x"] > 0, ONES), log_odds, ONES, ONE_BLOCK).slope is None


def test_level_p_value_with_no_case_where_few_are_expected_is_large():
    calibration = calibrate_probabilities(EventStatus(ONES < 0, ONES), DATA["x"] / 10 - 5, ONES, ONE_BLOCK)
    assert calibration.compute_level_p_value(None, 1.0) > 0.2


def test_time_dependent_scores_match_scikit_survival():
    status = make_status()
    assert clinical.compute_time_dependent_auc(status, RISKS).value == pytest.approx(0.7848695318589939)
    assert clinical.compute_brier_score(status, RISKS).value == pytest.approx(0.1932912428639638)


# From riskRegression::Score.
@pytest.mark.parametrize(
    ("has_competing", "auc", "brier"),
    [
        (False, [0.784869532, 0.0500686378], [0.193291243, 0.0183359028]),
        (True, [0.754878168, 0.0464456075], [0.201874785, 0.0164703227]),
    ],
)
def test_time_dependent_scores_with_standard_errors_match_r(has_competing, auc, brier):
    status = make_status(has_competing=has_competing)
    assert get_estimate(clinical.compute_time_dependent_auc(status, RISKS)) == pytest.approx(auc, rel=1e-4)
    assert get_estimate(clinical.compute_brier_score(status, RISKS)) == pytest.approx(brier, rel=1e-4)


# From survfit, and glm with the weights of survival::rttright.
@pytest.mark.parametrize(
    ("has_competing", "expected"),
    [(False, [0.515558293, 0.153473781, 1.2279222]), (True, [0.470779728, -0.0892711873, 1.06732603])],
)
def test_survival_calibration_matches_r(has_competing, expected):
    calibration = calibrate_probabilities(make_status(has_competing=has_competing), DATA["x"], ONES, ONE_BLOCK)
    assert [calibration.observed, calibration.intercept.value, calibration.slope.value] == pytest.approx(expected)


def test_event_status_with_ties_and_weights_gives_aalen_johansen_estimate():
    status = make_status(DATA["weight"], np.ceil(5 * DATA["time"]) / 5, has_competing=True)
    assert np.average(status.is_case, weights=status.weights) == pytest.approx(0.436827757)


def test_event_status_of_stratum_with_short_follow_up_is_unknown():
    is_short = (DATA["time"] < TIME / 2) & (DATA["status"] == 0)
    is_short[np.argmin(np.where(DATA["status"] == 1, DATA["time"], np.inf))] = True
    status = make_status(strata=1 * is_short)
    assert not status.weights[is_short].any()
    assert status.weights.sum() == pytest.approx((~is_short).sum())


def test_adjust_influence_with_ties_and_strata_matches_numerical_derivative():
    def compute_brier(weights):
        return clinical.compute_brier_score(make_status(weights, np.ceil(5 * DATA["time"]) / 5, DATA["site"]), RISKS)

    score = compute_brier(DATA["weight"])
    perturbed = [compute_brier(DATA["weight"] * (1 + step)).value for step in 1e-6 * np.eye(N_SAMPLES)]
    np.testing.assert_allclose(score.influence, (np.array(perturbed) - score.value) / 1e-6, atol=1e-7)


def test_threshold_scores_with_weights_match_scikit_learn():
    is_case, is_positive, weights = DATA["case"], RISKS > 0.4, DATA["weight"]
    status = EventStatus(is_case, weights)
    precisions, recalls, *_ = metrics.precision_recall_fscore_support(
        is_case, is_positive, average=None, sample_weight=weights
    )
    values = [score.value for score in clinical.compute_threshold_scores(status, is_positive).values()]
    assert values == pytest.approx([recalls[1], recalls[0], precisions[1], precisions[0]])
    false_positives, true_positives = metrics.confusion_matrix(
        is_case, is_positive, sample_weight=weights, normalize="all"
    )[:, 1]
    net_benefit = clinical.compute_net_benefit(status, is_positive, 0.4)
    assert net_benefit.value == pytest.approx(true_positives - false_positives * 0.4 / 0.6)


def test_threshold_scores_without_positives_omit_positive_predictive_value():
    scores = clinical.compute_threshold_scores(EventStatus(DATA["case"], ONES), RISKS > 1)
    assert list(scores) == ["sensitivity", "specificity", "negative_predictive_value"]
