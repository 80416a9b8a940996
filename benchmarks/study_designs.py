"""Simulated study designs with a known truth, for every kind of outcome.

In each, the first `signal_count` columns are shifted by `effect` times a standardised form of the outcome. An `effect`
of 0 gives a null. Subjects, pairs and sites have levels of their own in X and, where that makes sense, in y.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hdselect.arrays import Array

OUTCOME_KINDS = ("continuous", "binary", "multiclass", "survival")


class Study(NamedTuple):
    """The arguments of `fit`, and the estimator's `logistic` parameter."""

    X: Array
    y: Any
    fit_arguments: dict[str, Array]
    logistic: bool


class _Layout(NamedTuple):
    """The units of a design. `liability` is normal, and determines each unit's outcome."""

    liability: Array
    set_ids: Array | None = None
    """Pairs, matched sets or sites, which each have a level of their own in X."""
    set_argument: str = "groups"
    set_scale: float = 1.5
    replicate_counts: Array | int = 1
    weights: Array | None = None
    classes: Array | None = None
    """The binary outcome, if it is not the sign of `liability`."""


def _make_independent_layout(rng: np.random.Generator) -> _Layout:
    return _Layout(rng.normal(size=60))


def _make_replicated_layout(rng: np.random.Generator) -> _Layout:
    return _Layout(rng.normal(size=48), replicate_counts=3)


def _make_paired_layout(rng: np.random.Generator) -> _Layout:
    pairs = np.repeat(np.arange(30), 2)
    return _Layout(0.7 * rng.normal(size=60) + 0.7 * rng.normal(size=30)[pairs], pairs, classes=np.tile([0, 1], 30))


def _make_paired_replicates_layout(rng: np.random.Generator) -> _Layout:
    return _make_paired_layout(rng)._replace(replicate_counts=3)


def _make_matched_layout(rng: np.random.Generator) -> _Layout:
    """Sets of one case and one to three controls."""
    sets = np.repeat(np.arange(25), rng.integers(2, 5, 25))
    liability = 0.7 * rng.normal(size=len(sets)) + 0.7 * rng.normal(size=25)[sets]
    return _Layout(liability, sets, classes=np.diff(sets, prepend=-1))


def _make_unequal_groups_layout(rng: np.random.Generator) -> _Layout:
    """Subjects with a high liability, who are the majority, are sampled three times, and the others once."""
    liability = rng.normal(size=56)
    is_case = liability > np.quantile(liability, 0.35)
    return _Layout(liability, replicate_counts=np.where(is_case, 3, 1), classes=is_case.astype(int))


def _make_sites_layout(rng: np.random.Generator) -> _Layout:
    sites = np.repeat(np.arange(4), 25)
    return _Layout(0.8 * rng.normal(size=100) + np.array([-0.8, -0.3, 0.3, 0.8])[sites], sites, "strata")


def _make_case_control_weights_layout(rng: np.random.Generator) -> _Layout:
    liability = rng.normal(size=80)
    return _Layout(liability, weights=np.where(liability > 0, 1.0, 19.0))


DESIGNS: dict[str, Callable[[np.random.Generator], _Layout]] = {
    "independent": _make_independent_layout,
    "replicated": _make_replicated_layout,
    "paired": _make_paired_layout,
    "paired_replicates": _make_paired_replicates_layout,
    "matched": _make_matched_layout,
    "unequal_groups": _make_unequal_groups_layout,
    "sites": _make_sites_layout,
    "case_control_weights": _make_case_control_weights_layout,
}


def _make_outcome(rng: np.random.Generator, layout: _Layout, kind: str) -> tuple[Any, Array]:
    """Return each unit's outcome, and the number by which a signal shifts its features."""
    liability = layout.liability
    if kind == "binary":
        classes = (liability > 0).astype(int) if layout.classes is None else layout.classes
        return classes, classes - 0.5
    if kind == "multiclass":
        classes = np.digitize(liability, np.quantile(liability, [1 / 3, 2 / 3]))
        return classes, 0.7 * (classes - 1.0)
    if kind == "survival":
        times = np.exp(-liability)
        censoring_times = rng.exponential(4, len(times))
        fields = [times <= censoring_times, np.minimum(times, censoring_times)]
        return np.rec.fromarrays(fields, dtype=[("event", bool), ("time", float)]), 0.7 * liability
    return liability, 0.7 * liability


def make_study(
    rng: np.random.Generator, design: str, kind: str, effect: float, feature_count: int = 100, signal_count: int = 5
) -> Study:
    """Return a study of one of `DESIGNS`, with an outcome of one of `OUTCOME_KINDS`."""
    layout = DESIGNS[design](rng)
    y, shifts = _make_outcome(rng, layout, kind)
    X = rng.normal(size=(len(y), feature_count))
    X[:, :signal_count] += effect * shifts[:, None]
    unit_ids = np.repeat(np.arange(len(y)), layout.replicate_counts)
    has_replicates = len(unit_ids) > len(y)
    fit_arguments = {"groups": unit_ids} if has_replicates else {}
    if layout.set_ids is not None:
        X += layout.set_scale * rng.normal(size=(layout.set_ids.max() + 1, feature_count))[layout.set_ids]
        fit_arguments[layout.set_argument] = layout.set_ids[unit_ids]
    if layout.weights is not None:
        fit_arguments["sample_weight"] = layout.weights
    X = X[unit_ids] + 0.7 * has_replicates * rng.normal(size=(len(unit_ids), feature_count))
    return Study(X, np.asarray(y)[unit_ids], fit_arguments, kind in {"binary", "multiclass"})
