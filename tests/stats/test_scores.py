import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from hdselect.core import hazards
from hdselect.core.outcomes import Binary, Continuous, Multiclass, Survival
from hdselect.stats.risk_sets import RiskSets
from hdselect.stats.scores import _count_survival_pairs


@pytest.fixture
def survival_data():
    """Return data with tied times and risks. Expected values come from scikit-survival, lifelines and R's survival."""
    rng = np.random.default_rng(5)
    risks = rng.normal(size=80).round(1)
    times = np.ceil(10 * rng.exponential(size=80) * np.exp(-risks))
    events = (rng.random(80) < 0.7).astype(float)
    return Survival(events, np.ones(80), times), risks, rng.integers(1, 4, 80).astype(float)


@pytest.mark.parametrize("n_strata", [1, 3, 30])
@pytest.mark.parametrize("n_times", [1, 6, 1000])
def test_survival_pair_counts_match_all_pairs(n_strata, n_times):
    rng = np.random.default_rng(0)
    times, events, risks, strata = (rng.integers(count, size=90) for count in (n_times, 2, 20, n_strata))
    weights = rng.integers(4, size=90) / 3
    is_later = (times > times[:, None]) | ((times == times[:, None]) & (events == 0))
    comparable = np.outer(weights * events, weights) * is_later * (strata == strata[:, None])
    concordant = comparable * (1 + np.sign(risks[:, None] - risks)) / 2
    expected = [pairs.sum(axis=0) + pairs.sum(axis=1) for pairs in (concordant, comparable)]
    risk_sets = RiskSets(times, events, weights, strata if n_strata > 1 else None)
    np.testing.assert_allclose(_count_survival_pairs(risk_sets, risks), expected, atol=1e-10)


def test_concordance_tied_data_matches_reference_value_and_error(survival_data):
    outcome, risks, weights = survival_data
    score = outcome.compute_scores(risks)["concordance"]
    assert score.value == pytest.approx(0.7347215935)
    assert score.compute_standard_error() == pytest.approx(0.04212044136 * (80 / 79) ** 0.5)
    assert Survival(outcome.values, weights, outcome.times).score(risks) == pytest.approx(0.7437172203)


def test_hazards_tied_data_match_reference_survival_and_p_value(survival_data):
    outcome, risks, _ = survival_data
    probabilities = hazards.predict_survival(
        hazards.estimate_baseline_hazard(outcome, risks), np.array([0.5]), np.array([0, 2, 10])
    )
    np.testing.assert_allclose(probabilities, [[1, 0.76449482, 0.34505413]], rtol=1e-7)
    assert hazards.compute_proportional_hazards_p_value(outcome, risks) == pytest.approx(0.1713670245, rel=1e-5)


def test_proportional_hazards_decaying_effect_is_rejected():
    rng = np.random.default_rng(0)
    risks = rng.normal(size=300)
    early_times = rng.exponential(size=300) * np.exp(-1.5 * risks)
    times = np.where(early_times < 0.5, early_times, 0.5 + rng.exponential(size=300))
    assert hazards.compute_proportional_hazards_p_value(Survival(np.ones(300), np.ones(300), times), risks) < 0.001


def test_scores_with_weights_match_scikit_learn():
    rng = np.random.default_rng(0)
    y = rng.normal(size=90)
    weights = rng.uniform(0.5, 2, 90)
    probabilities = rng.dirichlet(np.ones(3), 90)
    predictions = y + rng.normal(size=90)
    labels = rng.integers(3, size=90)
    is_case = labels == 0
    tied_probabilities = probabilities[:, 0].round(1)
    actual = [
        *Continuous(y, weights).compute_scores(predictions).values(),
        *Binary(is_case.astype(float), weights).compute_scores(tied_probabilities).values(),
        Multiclass(labels.astype(float), weights).compute_scores(probabilities)["auc"],
    ]
    expected = [
        metrics.r2_score(y, predictions, sample_weight=weights),
        metrics.root_mean_squared_error(y, predictions, sample_weight=weights),
        metrics.roc_auc_score(is_case, tied_probabilities, sample_weight=weights),
        metrics.brier_score_loss(is_case, tied_probabilities, sample_weight=weights),
        metrics.accuracy_score(is_case, tied_probabilities > 0.5, sample_weight=weights),
        metrics.roc_auc_score(labels, probabilities, multi_class="ovr", sample_weight=weights),
    ]
    np.testing.assert_allclose([score.value for score in actual], expected)


def test_interval_known_r_squared_and_auc_has_nominal_coverage():
    rng = np.random.default_rng(0)
    is_covered = []
    is_case = np.arange(80) < 30
    for _ in range(600):
        signal = rng.normal(size=80)
        r_squared = (
            Continuous(signal + rng.normal(size=80), np.ones(80)).compute_scores(signal)["r_squared"].compute_interval()
        )
        auc = (
            Binary(is_case.astype(float), np.ones(80))
            .compute_scores(signal + 2**0.5 * is_case)["auc"]
            .compute_interval()
        )
        is_covered.append([r_squared.lower <= 0.5 <= r_squared.upper, auc.lower <= 0.841345 <= auc.upper])
    np.testing.assert_allclose(np.mean(is_covered, axis=0), 0.95, atol=0.025)


def test_interval_grouped_duplicates_keeps_width():
    rng = np.random.default_rng(0)
    y = rng.normal(size=40)
    predictions = y + rng.normal(size=40)
    repeated_rows = np.arange(120) % 40
    expected = Continuous(y, np.ones(40)).compute_normalized_score(predictions).compute_interval()
    np.testing.assert_allclose(
        Continuous(y[repeated_rows], np.ones(120))
        .compute_normalized_score(predictions[repeated_rows])
        .compute_interval(repeated_rows),
        expected,
    )


def test_interval_perfect_auc_has_positive_width():
    is_case = (np.arange(20) < 6).astype(float)
    value, lower, upper = Binary(is_case, np.ones(20)).compute_scores(is_case)["auc"].compute_interval()
    assert value == pytest.approx(1)
    assert upper == 1
    assert 0.5 < lower < 0.9


def test_interval_one_error_has_exact_binomial_lower_limit():
    is_case = np.arange(60) % 2.0
    predictions = np.where(np.arange(60) == 0, 0.9, 0.1 + 0.8 * is_case)
    lower = Binary(is_case, np.ones(60)).compute_scores(predictions)["accuracy"].compute_interval().lower
    assert lower == pytest.approx(binomtest(59, 60).proportion_ci().low, abs=0.003)
