"""The result of an outer cross-validation, and the selected variables that it shows to be unstable."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.core import incidence
from hdselect.core.folds import FoldPredictions, center_fold, concatenate_in_row_order, pool_predictions
from hdselect.core.outcomes import Binary, Outcome, Survival
from hdselect.core.stratum_baselines import StratumBaselines
from hdselect.data.competing_hazard import swap_to_competing_event
from hdselect.data.dataset import Dataset
from hdselect.results.clinical import DecisionThreshold, round_threshold
from hdselect.results.design import get_block_columns, select_reported_strata
from hdselect.results.roles import NEEDED_ROLE
from hdselect.results.scores import (
    MAIN_MODEL,
    PredictionScores,
    StratumScore,
    SurvivalPredictions,
    choose_calibration_time,
)

# The conventional number of folds, which applies where the caller requests none.
DEFAULT_FOLD_COUNT = 5
COMPETING_MODEL = "competing"
"""The key, among the reference models' predictions, of the risk scores of competing events. They are not scored."""
# The factors on the variance of a cross-validated score. The folds' models share samples and differ from the final
# model, which affects R² more than a rank-based score. benchmarks/interval_coverage.py measures the coverage.
_LEAST_SQUARES_VARIANCE_FACTOR = 3
_DEFAULT_VARIANCE_FACTOR = 2
# An instability is serious if at least this proportion of the selected variables is unstable; a heuristic.
_MIN_SERIOUS_PROPORTION = 1 / 3


@dataclass(frozen=True, eq=False)
class CrossValidationResult:
    """The out-of-fold predictions and the selections of models that were selected and fitted without each fold."""

    dataset: Dataset
    """The samples that were scored. They include any that an influence screen removed from the final fit."""
    fold_labels: pd.Series
    """Each sample's fold: a number from 1, or its site, in which case the Series is named after the site column."""
    scores: PredictionScores
    variance_factor: int
    selections: pd.DataFrame
    """Whether each variable was selected, with one column per fold."""
    nonzero_counts: Sequence[int]
    """The number of variables with a non-zero coefficient in each fold, selected or not."""

    @classmethod
    def from_folds(
        cls,
        dataset: Dataset,
        fold_labels: pd.Series,
        predictions: Sequence[FoldPredictions],
        reference_predictions: Mapping[str, Sequence[FoldPredictions]],
        selections: pd.DataFrame,
        nonzero_counts: Sequence[int],
        threshold: float | None = None,
    ) -> Self:
        """Pool the folds' `predictions`, and those of each reference model, into one score per model."""
        variance_factor = _LEAST_SQUARES_VARIANCE_FACTOR if dataset.kind.is_least_squares else _DEFAULT_VARIANCE_FACTOR
        target = dataset.target
        folds_by_model = {MAIN_MODEL: predictions, **reference_predictions}
        competing_folds = folds_by_model.pop(COMPETING_MODEL, None)
        pooled = {model: _pool_as_predicted(dataset, folds) for model, folds in folds_by_model.items()}
        linear_predictors = {}
        if target.blocks is not None:
            linear_predictors = {model: pool_predictions(target, folds) for model, folds in folds_by_model.items()}
        is_relative = dataset.design.is_matched
        has_survival = isinstance(target, Survival) and not is_relative
        scores = PredictionScores(
            target=target,
            outcome_name=dataset.outcome,
            classes=dataset.classes,
            sample_ids=dataset.X.index,
            groups=dataset.design.clusters,
            predictions=pooled.pop(MAIN_MODEL),
            reference_predictions=pooled,
            inflation_factor=variance_factor**0.5,
            survival=_predict_survival(dataset, predictions, competing_folds) if has_survival else None,
            linear_predictors=linear_predictors,
            block_columns=get_block_columns(dataset),
            is_relative=is_relative,
            strata=select_reported_strata(dataset.strata) if fold_labels.name is None else fold_labels,
            threshold=_choose_threshold(dataset, predictions, threshold),
            output_names=dataset.outcome_names,
            is_spectra=dataset.pipeline.has_spectra,
        )
        return cls(dataset, fold_labels, scores, variance_factor, selections, nonzero_counts)

    @property
    def n_folds(self) -> int:
        return int(self.selections.shape[1])

    @property
    def selected_counts(self) -> list[int]:
        """The number of variables that each fold selected."""
        return list(self.selections.sum().tolist())

    @property
    def site_column(self) -> str | None:
        """The column whose levels were held out in turn, or None for ordinary folds."""
        name: str | None = self.fold_labels.name
        return name

    @cached_property
    def stratum_scores(self) -> dict[Any, StratumScore]:
        """The scores within each stratum. That of a held-out site rests on one model, and is not inflated."""
        return (replace(self.scores, inflation_factor=1.0) if self.site_column else self.scores).stratum_scores

    def count_selecting_folds(self, names: pd.Index) -> pd.Series:
        """Return the number of folds that selected each of the variables `names`."""
        return self.selections.sum(axis=1).reindex(names, fill_value=0)

    def add_fold_counts(self, variables: pd.DataFrame) -> pd.DataFrame:
        """Return the table `variables` with the number of folds that selected each, as `folds_selected`."""
        return variables.assign(folds_selected=self.count_selecting_folds(variables.index))


def _choose_threshold(
    dataset: Dataset, folds: Sequence[FoldPredictions], threshold: float | None
) -> DecisionThreshold | None:
    """Return `threshold` or else, for two classes, the share of cases among the training rows of each sample's fold."""
    target = dataset.target
    if threshold is not None:
        return DecisionThreshold(float(threshold), "option")
    if not isinstance(target, Binary) or dataset.design.is_matched:
        return None
    fold_values = [
        np.full(len(fold.test), round_threshold(target.take(fold.train).compute_prevalence())) for fold in folds
    ]
    return DecisionThreshold(concatenate_in_row_order(folds, fold_values), "training_prevalence")


def _pool_as_predicted(dataset: Dataset, folds: Sequence[FoldPredictions]) -> Array:
    """Return the out-of-fold predictions with the baseline of each stratum that the fold's training rows have.

    Risk scores have no baseline, and are centred within any blocks.
    """
    target = dataset.target
    if isinstance(target, Survival) and target.blocks is not None:
        folds = [center_fold(fold, target.blocks) for fold in folds]
    elif dataset.strata is not None:
        folds = [_add_baselines(target, dataset.strata, fold) for fold in folds]
    return pool_predictions(replace(target, blocks=None), folds)


def _add_baselines(target: Outcome, strata: pd.Series, fold: FoldPredictions) -> FoldPredictions:
    """Return `fold` with the baselines that its training rows give."""
    baselines = StratumBaselines.fit(target.take(fold.train), fold.train_predictions, strata.iloc[fold.train])
    indices = baselines.get_indices(strata)
    train_predictions = baselines.add_offsets(fold.train_predictions, indices[fold.train])
    test_predictions = baselines.add_offsets(fold.test_predictions, indices[fold.test])
    return fold._replace(train_predictions=train_predictions, test_predictions=test_predictions)


def _predict_survival(
    dataset: Dataset, folds: Sequence[FoldPredictions], competing_folds: Sequence[FoldPredictions] | None
) -> SurvivalPredictions:
    """Return out-of-fold survival probabilities, each from the baseline hazards of its fold's training rows."""
    target = cast("Survival", dataset.target)
    times = np.array([choose_calibration_time(target)])

    event_risks = [_estimate_fold_risks(dataset, fold) for fold in folds]
    if competing_folds is None:
        probabilities = [risks.predict_survival(times) for risks in event_risks]
    else:
        competing = swap_to_competing_event(dataset)
        probabilities = [
            1 - incidence.predict_incidence(risks, _estimate_fold_risks(competing, fold), times)
            for risks, fold in zip(event_risks, competing_folds, strict=True)
        ]
    return SurvivalPredictions(float(times[0]), concatenate_in_row_order(folds, probabilities)[:, 0])


def _estimate_fold_risks(dataset: Dataset, fold: FoldPredictions) -> incidence.CauseRisks:
    """Return the hazards of the test rows of `fold`, with the baselines of its training rows."""
    training_target = cast("Survival", dataset.target).take(fold.train)
    strata = dataset.strata
    training_strata = None if strata is None else strata.iloc[fold.train]
    mean_hazard, baselines = incidence.estimate_baselines(training_target, fold.train_predictions, training_strata)
    if strata is None or baselines is None:
        return incidence.CauseRisks.from_baselines(fold.test_predictions, mean_hazard, None, None)
    indices = baselines.get_indices(strata.iloc[fold.test])
    risk_scores = baselines.add_offsets(fold.test_predictions, indices)
    return incidence.CauseRisks.from_baselines(risk_scores, mean_hazard, baselines, indices)


@dataclass(frozen=True, eq=False)
class UnstableSelection:
    """The selected variables that fewer than half of the folds selected."""

    variables: pd.Index
    needed_variables: pd.Index
    """Those of `variables` whose role is "needed"."""
    n_selected: int

    @property
    def is_serious(self) -> bool:
        """Whether a needed variable, or a large part of the selection, is unstable."""
        return bool(len(self.needed_variables)) or len(self.variables) >= _MIN_SERIOUS_PROPORTION * self.n_selected


def find_unstable_selection(variables: pd.DataFrame, n_folds: int) -> UnstableSelection | None:
    """Return the unstable selected rows of `variables`, which needs `folds_selected`, or None if there are none."""
    selected = variables[variables["selected"]]
    unstable = selected[selected["folds_selected"] < n_folds / 2]
    if unstable.empty:
        return None
    needed = unstable.index[unstable["role"] == NEEDED_ROLE] if "role" in unstable else unstable.index[:0]
    return UnstableSelection(unstable.index, needed, len(selected))
