"""Cross-validated skill as a function of the panel size, and the selection of a size."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.core.fit_data import FitData
from hdselect.core.folds import FoldPredictions, pool_predictions
from hdselect.methods.panel.search import count_independent_rows

# All four are heuristics that trade a small panel against skill; see docs/methods/panel.md.
_DEFAULT_SIZES = (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 15, 20, 25, 30)
# A panel may lose one standard error of the difference in skill, clipped to these bounds.
_MIN_SKILL_TOLERANCE = 0.02
_MAX_SKILL_TOLERANCE = 0.05
# Of 1 - R², so that near R² = 1 the root mean squared error grows by at most a tenth.
_MAX_RELATIVE_ERROR_INCREASE = 0.2


def get_size_grid(requested_size: int | None, fit_data: FitData, band_width: int) -> list[int]:
    """Return the default sizes, limited by the numbers of bands and samples, together with `requested_size`."""
    n_bands = -(-len(fit_data.candidate_indices) // band_width)
    max_size = max(1, min(n_bands, count_independent_rows(fit_data.units) // 2))
    return sorted(
        {min(size, max_size) for size in _DEFAULT_SIZES} | ({min(requested_size, n_bands)} if requested_size else set())
    )


class FoldResult(NamedTuple):
    """One fold: the predictions of each panel size and of the full model, and the members' names in order of entry."""

    scores_by_size: dict[int, FoldPredictions]
    full_model_scores: FoldPredictions
    member_names: list[list[str]]
    winsorized: FoldResult | None = None
    """The same for the held-out rows with their gross outliers winsorised, if they have any."""


@dataclass(frozen=True)
class ValidationCurve:
    """The folds of a cross-validation that repeated the full model and the whole search."""

    fit_data: FitData
    sizes: Sequence[int]
    fold_results: Sequence[FoldResult]
    keep_wild: bool = False
    """Whether `select_size` takes gross outliers as they are. Scores always do."""

    @cached_property
    def _selection_curve(self) -> ValidationCurve:
        """The curve with outliers winsorised. One mistyped value would otherwise exclude its feature from the panel."""
        if self.keep_wild:
            return self
        fit_data = replace(self.fit_data, outcome=self.fit_data.outcome.winsorize_values())
        return ValidationCurve(fit_data, self.sizes, [result.winsorized or result for result in self.fold_results])

    @cached_property
    def _panel_predictions(self) -> list[Array]:
        return [
            pool_predictions(self.fit_data.outcome, self.get_fold_scores([size] * len(self.fold_results)))
            for size in self.sizes
        ]

    @cached_property
    def _full_predictions(self) -> Array:
        return pool_predictions(self.fit_data.outcome, [result.full_model_scores for result in self.fold_results])

    def build_table(self) -> pd.DataFrame:
        """Return the primary score, its standard error and the skill for each size, and last for the full model."""
        scores = [
            next(iter(self.fit_data.outcome.compute_scores(predictions).values()))
            for predictions in (*self._panel_predictions, self._full_predictions)
        ]
        rows = [(score.value, score.compute_standard_error(self.fit_data.design.clusters)) for score in scores]
        table = pd.DataFrame(rows, pd.Index([*self.sizes, "full"], name="size"), ["score", "standard_error"])
        curve = self._selection_curve
        table["skill"] = [
            curve.fit_data.outcome.compute_normalized_score(predictions).value
            for predictions in (*curve._panel_predictions, curve._full_predictions)
        ]
        return table

    def select_size(self, rows: Array | None = None) -> int:
        """Return the smallest size whose skill on `rows` is near the lower of the full model's and the best size's."""
        rows = np.arange(self.fit_data.X.shape[0]) if rows is None else rows
        curve = self._selection_curve
        outcome = curve.fit_data.outcome.take(rows)
        groups = self.fit_data.design.clusters
        skills = [outcome.compute_normalized_score(predictions[rows]) for predictions in curve._panel_predictions]
        best = max(skills, key=lambda skill: skill.value)
        reference = min(
            best, outcome.compute_normalized_score(curve._full_predictions[rows]), key=lambda skill: skill.value
        )
        max_tolerance = (
            min(_MAX_SKILL_TOLERANCE, _MAX_RELATIVE_ERROR_INCREASE * (1 - reference.value))
            if outcome.is_least_squares
            else _MAX_SKILL_TOLERANCE
        )
        for size, skill in zip(self.sizes, skills, strict=True):
            gain = skill.compute_difference(reference)
            error = gain.compute_standard_error(
                None if groups is None else np.unique(groups[rows], return_inverse=True)[1]
            )
            if gain.value >= -min(max(error, _MIN_SKILL_TOLERANCE), max_tolerance):
                return size
        return self.sizes[-1]

    def select_fold_sizes(self, size: int | None) -> list[int]:
        """Return `size` for every fold or, if it is None, the size that the other folds select, to avoid leakage."""
        all_rows = np.arange(self.fit_data.X.shape[0])
        return [
            size or self.select_size(np.delete(all_rows, result.full_model_scores.test)) for result in self.fold_results
        ]

    def get_fold_scores(self, fold_sizes: Sequence[int]) -> list[FoldPredictions]:
        """Return each fold's predictions by the panel of its size in `fold_sizes`."""
        return [result.scores_by_size[size] for result, size in zip(self.fold_results, fold_sizes, strict=True)]

    def compute_selection_frequencies(self, size: int) -> dict[str, float]:
        """Return, by feature name, the proportion of folds whose panel of `size` includes the feature."""
        counts = Counter(
            name for result in self.fold_results for member in result.member_names[:size] for name in member
        )
        return {name: count / len(self.fold_results) for name, count in counts.items()}
