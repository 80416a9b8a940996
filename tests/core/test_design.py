"""The resolution of units, blocks and clusters, and the permutations that they allow."""

import itertools
import math

import numpy as np
import pytest
from scipy import sparse

from benchmarks.study_designs import make_study
from hdselect.core.fit_data import FitData
from hdselect.core.inputs import build_outcome
from hdselect.stats.permutations import BlockPermuter
from hdselect.stats.residualization import Residualizer


def build_fit_data(X, y, logistic=True, groups=None, strata=None, sample_weight=None):
    outcome = build_outcome(y, X.shape[0], sample_weight, classes=np.unique(y) if logistic else None)
    return FitData(X, outcome, np.arange(0)).with_design(groups, strata)


def simulate_fit_data(design, kind, seed=0):
    study = make_study(np.random.default_rng(seed), design, kind, 1.5)
    return build_fit_data(study.X, study.y, study.logistic, **study.fit_arguments)


@pytest.mark.parametrize(
    ("design", "kind", "has_replicates", "has_blocks", "is_matched"),
    [
        ("independent", "binary", False, False, False),
        ("replicated", "survival", True, False, False),
        ("paired", "binary", False, True, True),
        ("paired", "continuous", False, False, False),
        ("paired_replicates", "binary", True, True, True),
        ("paired_replicates", "continuous", True, False, False),
        ("matched", "binary", False, True, True),
        ("unequal_groups", "binary", True, False, False),
        ("sites", "multiclass", False, True, False),
    ],
)
def test_resolve_design_simulated_study_finds_true_structure(design, kind, has_replicates, has_blocks, is_matched):
    resolved = simulate_fit_data(design, kind).design
    assert (resolved.unit_ids is not None) == has_replicates
    assert (resolved.blocks is not None) == has_blocks
    assert resolved.is_matched == is_matched


def test_resolve_design_doses_in_every_subject_are_blocks():
    X = np.random.default_rng(0).normal(size=(24, 5))
    fit_data = build_fit_data(X, np.tile([0.0, 1, 10], 8), logistic=False, groups=np.repeat(np.arange(8), 3))
    assert fit_data.design.groups_are_blocks


def test_resolve_design_small_strata_hold_out_nested_groups_together():
    X = np.random.default_rng(0).normal(size=(24, 5))
    rows = np.arange(24)
    design = build_fit_data(X, rows // 2 % 2, groups=rows // 2, strata=rows // 4).design
    np.testing.assert_array_equal(design.clusters, rows // 4)


@pytest.mark.parametrize("design", ["paired_replicates", "matched", "unequal_groups", "sites"])
def test_fit_arguments_resolve_to_same_units_and_blocks(design):
    fit_data = simulate_fit_data(design, "binary")
    resolved = build_fit_data(fit_data.X, fit_data.outcome.values, **fit_data.design.fit_arguments)
    np.testing.assert_array_equal(resolved.units.X, fit_data.units.X)
    np.testing.assert_array_equal(resolved.units.design.blocks, fit_data.units.design.blocks)
    np.testing.assert_array_equal(resolved.cluster_ids, fit_data.cluster_ids)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csc_matrix])
def test_units_are_weighted_means_without_zero_weight_rows(convert):
    X = convert(np.array([[1.0], [4], [100], [5], [7], [9]]))
    weights = np.array([2.0, 1, 0, 1, 1, 1])
    units = build_fit_data(X, np.array([1.0, 1, 1, 2, 3, 4]), False, [0, 0, 0, 1, 2, 3], sample_weight=weights).units
    np.testing.assert_allclose(units.get_columns(np.arange(1))[:, 0], [2, 5, 7, 9])
    np.testing.assert_allclose(units.outcome.weights, [1.5, 1, 1, 1])
    assert units.design.clusters is None


def test_permuter_with_blocks_yields_exactly_all_allowed_permutations():
    groups = np.array([0, 0, 1, 1, 2, 3, 4, 4])
    blocks = np.array([0, 0, 0, 0, 1, 1, 0, 1])

    def is_allowed(sources):
        keeps_groups = ((groups[sources] == groups[sources, None]) == (groups == groups[:, None])).all()
        return keeps_groups and (blocks[sources] == blocks).all()

    expected = {sources for sources in itertools.permutations(range(8)) if is_allowed(np.array(sources))}
    permuter = BlockPermuter(groups, np.random.default_rng(0), blocks)
    assert set(map(tuple, permuter.sample_uniform(500).tolist())) == expected
    assert permuter.compute_log_count(np.arange(8.0)) == pytest.approx(math.log(len(expected)))


def test_residualizer_with_blocks_matches_weighted_regression_on_indicators():
    rng = np.random.default_rng(0)
    blocks = rng.integers(0, 4, 40)
    covariates, columns, weights = rng.normal(size=(2, 40)), rng.normal(size=(3, 40)), rng.uniform(1, 3, 40)
    expected = Residualizer(np.vstack([covariates, blocks == np.arange(1, 4)[:, None]]), 40, weights)
    residualizer = Residualizer(covariates, 40, weights, blocks)
    np.testing.assert_allclose(residualizer.compute_residuals(columns), expected.compute_residuals(columns), atol=1e-12)
    assert residualizer.degrees_of_freedom == expected.degrees_of_freedom
