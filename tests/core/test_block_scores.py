"""Scores within blocks, against pairs counted one by one, and their invariances."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression

from hdselect.core.fit_data import FitData
from hdselect.core.folds import FoldPredictions, assign_folds, pool_predictions
from hdselect.core.outcomes import Binary, Continuous, Multiclass, Survival

ROW_COUNT = 120
KINDS = ["continuous", "binary", "multiclass", "survival"]


def make_case(kind, block_size, seed=0):
    """Return an outcome whose level differs between blocks, and a linear predictor with some skill."""
    rng = np.random.default_rng(seed)
    blocks = rng.permutation(np.arange(ROW_COUNT) // block_size)
    signal = rng.normal(size=ROW_COUNT)
    liability = signal + rng.normal(size=ROW_COUNT) + rng.normal(size=ROW_COUNT)[blocks]
    weights = rng.uniform(0.5, 2, ROW_COUNT)
    if kind == "multiclass":
        classes = np.digitize(liability, [-0.7, 0.7]).astype(float)
        return Multiclass(classes, weights, blocks=blocks), np.outer(signal, [-1, 0, 1])
    if kind == "survival":
        return Survival(1.0 * (rng.random(ROW_COUNT) < 0.7), weights, np.exp(-liability), blocks=blocks), signal
    if kind == "binary":
        return Binary(1.0 * (liability > 0), weights, blocks=blocks), signal
    return Continuous(liability, weights, blocks=blocks), signal


def score_folds(outcome, fold_ids, predict):
    """Return the primary and the normalised score of the linear predictors `predict(fold_index)`."""
    folds = []
    for index in np.unique(fold_ids):
        train, test = np.flatnonzero(fold_ids != index), np.flatnonzero(fold_ids == index)
        predictions = predict(index)
        folds.append(FoldPredictions(train, test, predictions[train], predictions[test]))
    pooled = pool_predictions(outcome, folds)
    return next(iter(outcome.compute_scores(pooled).values())).value, outcome.compute_normalized_score(pooled).value


@pytest.mark.parametrize("block_size", [2, 40])
@pytest.mark.parametrize("kind", ["binary", "survival"])
def test_rank_score_with_blocks_equals_count_of_pairs(kind, block_size):
    outcome, predictions = make_case(kind, block_size)
    predictions = predictions.round(1)
    concordant = total = 0
    for first, second in product(range(ROW_COUNT), repeat=2):
        is_ordered = outcome.times[first] < outcome.times[second] if kind == "survival" else not outcome.values[second]
        if outcome.values[first] and is_ordered and outcome.blocks[first] == outcome.blocks[second]:
            weight = outcome.weights[first] * outcome.weights[second]
            total += weight
            concordant += weight * (1 + np.sign(predictions[first] - predictions[second])) / 2
    assert next(iter(outcome.compute_scores(predictions).values())).value == pytest.approx(concordant / total)


@pytest.mark.parametrize("holds_out_blocks", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_pooled_scores_with_offset_per_block_and_fold_are_unchanged(kind, holds_out_blocks):
    outcome, predictions = make_case(kind, 30)
    fold_ids = outcome.blocks if holds_out_blocks else np.arange(ROW_COUNT) % 4
    offsets = 20 * np.random.default_rng(1).normal(size=(4, 4, *predictions.shape[1:]))
    expected = score_folds(outcome, fold_ids, lambda index: predictions)
    shifted = score_folds(outcome, fold_ids, lambda index: predictions + offsets[index][outcome.blocks])
    assert shifted == pytest.approx(expected)
    assert expected[1] > 0.1


@pytest.mark.parametrize("block_size", [3, 30])
@pytest.mark.parametrize("kind", KINDS)
def test_pooled_scores_of_blocks_alone_are_at_chance(kind, block_size):
    outcome, predictions = make_case(kind, block_size)
    offsets = np.random.default_rng(1).normal(size=(4, ROW_COUNT, *predictions.shape[1:]))
    scores = score_folds(outcome, np.arange(ROW_COUNT) % 4, lambda index: offsets[index][outcome.blocks])
    assert scores == pytest.approx((0 if kind == "continuous" else 0.5, 0), abs=1e-12)


def test_auc_of_pairs_has_binomial_standard_error():
    pairs = np.arange(200) // 2
    outcome = Binary(np.tile([0.0, 1.0], 100), np.ones(200), blocks=pairs)
    score = outcome.compute_scores(np.where(pairs < 80, outcome.values, -outcome.values))["auc"]
    assert score.compute_standard_error(pairs) == pytest.approx(np.sqrt(0.8 * 0.2 / 99))


def test_auc_of_one_block_has_delong_standard_error():
    outcome, predictions = make_case("binary", ROW_COUNT)
    expected = replace(outcome, blocks=None).compute_scores(expit(predictions))["auc"].compute_standard_error()
    assert outcome.compute_scores(predictions)["auc"].compute_standard_error() == pytest.approx(expected)


def test_skill_of_pairs_uses_conditional_probabilities():
    predictions = np.random.default_rng(0).normal(size=60)
    outcome = Binary(np.tile([0.0, 1.0], 30), np.ones(60), blocks=np.arange(60) // 2)
    expected = 1 - 4 * np.mean(expit(predictions[::2] - predictions[1::2]) ** 2)
    assert outcome.compute_normalized_score(predictions).value == pytest.approx(expected, abs=1e-6)


def test_block_offsets_equal_logistic_intercepts():
    outcome, signal = make_case("binary", 40)
    X = np.column_stack([signal, np.eye(3)[outcome.blocks]])
    model = LogisticRegression(alpha=0, fit_intercept=False, tol=1e-10).fit(X, outcome.values, outcome.weights)
    slope, *intercepts = model.coef_[0]
    assert outcome.fit_block_offsets(slope * signal) == pytest.approx(intercepts, abs=1e-5)


def test_assign_folds_with_strata_balances_each_class_in_each_stratum():
    outcome, signal = make_case("binary", 40)
    fit_data = FitData(signal[:, None], outcome, np.arange(0)).with_design(None, outcome.blocks)
    counts = np.zeros((3, 2, 5))
    np.add.at(
        counts, (outcome.blocks, outcome.values.astype(int), assign_folds(fit_data, 5, np.random.default_rng(0))), 1
    )
    assert np.ptp(counts, axis=2).max() <= 1


@pytest.mark.parametrize("kind", ["binary", "survival"])
def test_perfect_score_with_incomplete_pairs_has_exact_interval_of_complete_pairs(kind):
    blocks = np.concatenate([np.arange(30) // 2, np.arange(15, 65)])
    is_case = np.tile([1.0, 0.0], 40)
    if kind == "binary":
        outcome = Binary(is_case, np.ones(80), blocks=blocks)
    else:
        outcome = Survival(np.ones(80), np.ones(80), 2 - is_case, blocks=blocks)
    [score] = outcome.compute_scores(is_case).values()
    assert score.compute_interval(blocks) == pytest.approx((1, binomtest(15, 15).proportion_ci().low, 1))
