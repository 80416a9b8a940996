"""The result type of the studies, and the helpers that they share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hdselect import metrics
from hdselect.arrays import Array
from hdselect.core.inputs import check_count
from hdselect.core.threads import ProgressCallback


@dataclass(frozen=True)
class Study:
    """The result of an experiment.

    Attributes
    ----------
    title : str
    notes : list of str
        What was run, and how it differs from the paper.
    table : DataFrame
        The summary statistics. A column `X_se` holds the standard error of column `X`.
    runs : DataFrame
        One row per fit.
    draw : function of a matplotlib Axes
    """

    title: str
    notes: list[str]
    table: pd.DataFrame
    runs: pd.DataFrame
    draw: Callable[[Any], object]


def generate_seeds(seed: int, repetitions: int) -> list[int]:
    """Return one seed per repetition. Consecutive values of `seed` give unrelated sequences."""
    sequence = np.random.SeedSequence(check_count("seed", seed, minimum=0))
    return [int(word) >> 1 for word in sequence.generate_state(check_count("repetitions", repetitions, minimum=2))]


def iter_with_progress[Step](steps: Sequence[Step], progress: ProgressCallback | None) -> Iterator[Step]:
    """Yield `steps`, and call `progress` with the completed and total counts after each."""
    for n_completed, step in enumerate(steps, start=1):
        yield step
        if progress is not None:
            progress(n_completed, len(steps))


def score_selection(true_support: Array, is_selected: Array) -> dict[str, float]:
    """Return F1, recall, false discovery proportion and counts of the mask `is_selected` against `true_support`."""
    return {
        "f1": metrics.f1(true_support, is_selected),
        "recall": metrics.recall(true_support, is_selected),
        "false_share": metrics.false_discovery_share(true_support, is_selected),
        "selected": int(is_selected.sum()),
        "true_selected": int((true_support & is_selected).sum()),
    }


def summarize_runs(runs: pd.DataFrame, by: list[str], metric_names: list[str]) -> pd.DataFrame:
    """Return the mean of each of `metric_names` within the groups `by`, each followed by its standard error."""
    table = runs.groupby(by, sort=False)[metric_names].agg(["mean", "sem"])
    table.columns = [metric + suffix for metric in metric_names for suffix in ("", "_se")]
    return table
