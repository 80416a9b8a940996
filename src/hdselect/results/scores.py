"""Scores of predictions for held-out samples, from cross-validation or from an external cohort."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.core import hazards, incidence
from hdselect.core.outcomes import Outcome, Survival
from hdselect.results.clinical import ClinicalMeasures, DecisionThreshold
from hdselect.stats.baselines import center_within_blocks
from hdselect.stats.outliers import detect_outlying_errors
from hdselect.stats.scores import Interval, Score

MAIN_MODEL = ""
# The names of the reference models. They are keys of run.json and prefixes of the saved models' file names.
COVARIATE_MODEL = "covariates_alone"
FULL_MODEL = "full"
RIDGE_MODEL = "ridge"
# The second score omits at most this fraction of the samples, or two.
_MAX_OUTLIER_FRACTION = 0.1
_MIN_OUTLIER_ALLOWANCE = 2


class SurvivalPredictions(NamedTuple):
    """Each sample's predicted probability of no event by `time`."""

    time: float
    probabilities: Array
    """With competing events, 1 less the cumulative incidence."""

    def take_rows(self, rows: Array) -> SurvivalPredictions:
        return SurvivalPredictions(self.time, self.probabilities[rows])


class OutlierFreeScore(NamedTuple):
    """The primary score without the samples whose outcome or prediction error is a gross outlier."""

    outlier_ids: list[Any]
    interval: Interval


class StratumScore(NamedTuple):
    """The scores within one stratum or held-out site."""

    n_samples: int
    interval: Interval | None
    """The primary score; None if the outcome does not vary."""
    calibration: dict[str, float]
    """The `observed` and `predicted` mean, for survival of the chance of no event, and any further metrics."""


def choose_calibration_time(outcome: Survival) -> float:
    """Return the time at which predicted survival is checked: the median event time, to two significant digits."""
    return float(f"{np.median(outcome.times[outcome.values > 0]):.2g}")


@dataclass(frozen=True, eq=False)
class PredictionScores:
    """A model's predictions and those of reference models for the same samples, with their scores."""

    target: Outcome
    outcome_name: str
    classes: Sequence[Any]
    sample_ids: pd.Index
    groups: Array | None
    predictions: Array
    """On the scale of `Outcome.to_comparable_scale`, with the baseline that `predict` would use."""
    reference_predictions: Mapping[str, Array] = field(default_factory=dict)
    inflation_factor: float = 1.0
    """The factor on every standard error."""
    survival: SurvivalPredictions | None = None
    linear_predictors: Mapping[str, Array] = field(default_factory=dict)
    """If `target` has blocks: by model, the predictions that are compared within a block."""
    block_columns: Sequence[str] = ()
    """The names of the columns that define the blocks."""
    is_relative: bool = False
    """Whether the model or the samples come from matched sets, so that predictions mean nothing by themselves."""
    strata: pd.Series | None = None
    """The labels by which `stratum_scores` divides the samples."""
    threshold: DecisionThreshold | None = None
    log_odds: Array | None = None
    """Those of binary `predictions`, where probabilities may have been rounded to 0 or 1."""
    output_names: Sequence[str] = ()
    """The names of several outcomes."""
    is_spectra: bool = False

    @cached_property
    def clinical(self) -> ClinicalMeasures | None:
        """Calibration and the measures at a threshold; None unless the predictions are absolute."""
        if self.is_relative or (isinstance(self.target, Survival) and self.survival is None):
            return None
        rows = np.flatnonzero(self.target.weights)
        if len(rows) == len(self.predictions):
            return ClinicalMeasures(self)
        strata = None if self.strata is None else self.strata.iloc[rows]
        return ClinicalMeasures(replace(self.take_rows(rows), strata=strata))

    @cached_property
    def by_model(self) -> dict[str, dict[str, Score]]:
        """The scores of `MAIN_MODEL` and of each reference model, by metric, the primary metric first."""
        predictions_by_model = {MAIN_MODEL: self.predictions, **self.reference_predictions}
        return {model: self._compute_scores(model, values) for model, values in predictions_by_model.items()}

    def _compute_scores(self, model: str, predictions: Array) -> dict[str, Score]:
        """Return the primary score within any blocks and, where predictions are absolute, the others across them."""
        target = self.target
        if target.blocks is None:
            scores = target.compute_scores(predictions)
            return {"auc": scores["auc"]} if self.is_relative and target.has_classes else scores
        scores = target.compute_scores(self.linear_predictors[model])
        if self.is_relative or isinstance(target, Survival):
            return scores
        primary_metric = next(iter(scores))
        pooled_scores = replace(target, blocks=None).compute_scores(predictions)
        return scores | {metric: score for metric, score in pooled_scores.items() if metric != primary_metric}

    @property
    def compared_predictions(self) -> Array:
        """The main model's predictions in the form that `target.compute_scores` takes."""
        return self.predictions if self.target.blocks is None else self.linear_predictors[MAIN_MODEL]

    @property
    def primary_metric(self) -> str:
        """The key of the primary score, such as "auc"."""
        return next(iter(self.by_model[MAIN_MODEL]))

    @property
    def primary_score(self) -> Score:
        return self.by_model[MAIN_MODEL][self.primary_metric]

    @property
    def has_covariate_model(self) -> bool:
        return COVARIATE_MODEL in self.reference_predictions

    def compute_interval(self, model: str = MAIN_MODEL, metric: str | None = None) -> Interval:
        """Return the score of `model` with its 95% interval. `metric` defaults to the primary one."""
        return self.by_model[model][metric or self.primary_metric].compute_interval(self.groups, self.inflation_factor)

    def compute_gain(self, reference: str = COVARIATE_MODEL) -> Interval:
        """Return the primary score minus that of the model `reference`, with its 95% interval."""
        difference = self.primary_score.compute_difference(self.by_model[reference][self.primary_metric])
        return difference.compute_interval(self.groups, self.inflation_factor)

    @cached_property
    def is_better_than_chance(self) -> bool:
        """Whether the interval of the gain over the covariates, or of the skill if there are none, lies above 0."""
        if self.has_covariate_model:
            return self.compute_gain().lower > 0
        if self.primary_metric == "auc":
            return self.compute_interval().lower > 0.5
        skill = self.target.compute_normalized_score(self.compared_predictions)
        return skill.compute_interval(self.groups, self.inflation_factor).lower > 0

    @cached_property
    def without_outliers(self) -> OutlierFreeScore | None:
        """None if no prediction error is an outlier, and for outcomes that are scored by ranks or classes."""
        target = self.target
        if not target.is_least_squares:
            return None
        rows = np.flatnonzero(target.weights)
        errors = target.values - self.compared_predictions
        if target.blocks is not None:
            errors = center_within_blocks(errors, target.blocks, target.weights)
        errors = np.atleast_2d(errors[rows].T)
        max_count = max(_MIN_OUTLIER_ALLOWANCE, int(_MAX_OUTLIER_FRACTION * len(rows)))
        is_outlier = detect_outlying_errors(errors, max_count).any(axis=0)
        # R² is undefined if only the outliers vary.
        if not is_outlier.any() or not np.ptp(target.values[rows[~is_outlier]], axis=0).all():
            return None
        outlier_ids = self.sample_ids[rows[is_outlier]].tolist()
        return OutlierFreeScore(outlier_ids, self.take_rows(rows[~is_outlier]).compute_interval())

    @cached_property
    def proportional_hazards_p_value(self) -> float | None:
        """The p-value of the test by Schoenfeld residuals; NaN if it is undefined, and None without survival times."""
        if not isinstance(self.target, Survival):
            return None
        return hazards.compute_proportional_hazards_p_value(self.target, self.compared_predictions)

    @cached_property
    def stratum_scores(self) -> dict[Any, StratumScore]:
        """The main model's scores within each of `strata`."""
        if self.strata is None:
            return {}
        rows_by_label = pd.RangeIndex(len(self.strata)).groupby(self.strata.to_numpy())
        return {label: self.take_rows(np.asarray(rows))._summarize_stratum() for label, rows in rows_by_label.items()}

    def _summarize_stratum(self) -> StratumScore:
        target = self.target
        if not target.weights.any():
            return StratumScore(len(self.predictions), None, {})
        is_defined = len(np.unique(target.encode_values())) > 1 and target.values.any()
        calibration = {} if self.is_relative else self._summarize_calibration()
        return StratumScore(len(self.predictions), self.compute_interval() if is_defined else None, calibration)

    def _summarize_calibration(self) -> dict[str, float]:
        target = self.target
        means = {}
        if isinstance(target, Survival):
            if self.survival is not None:
                times, survival = incidence.estimate_share_without_event(target)
                is_known = self.survival.time <= times[-1] or not target.is_censored[target.times == times[-1]].any()
                observed = survival[times <= self.survival.time].min(initial=1) if is_known else np.nan
                means = {"observed": observed, "predicted": self.survival.probabilities}
        elif self.predictions.ndim == 1:
            means = {"observed": target.values, "predicted": self.predictions}
        calibration = {name: float(np.mean(values * target.normalized_weights)) for name, values in means.items()}
        further_metrics = list(self.by_model[MAIN_MODEL].items())[1:]
        return calibration | {metric: score.value for metric, score in further_metrics}

    def take_rows(self, rows: Array) -> Self:
        """Return the scores of the main model on the row indices `rows`."""
        threshold = self.threshold
        if threshold is not None and isinstance(threshold.values, np.ndarray):
            threshold = threshold._replace(values=threshold.values[rows])
        return replace(
            self,
            target=self.target.take(rows),
            sample_ids=self.sample_ids[rows],
            groups=None if self.groups is None else np.unique(self.groups[rows], return_inverse=True)[1],
            predictions=self.predictions[rows],
            reference_predictions={},
            survival=self.survival and self.survival.take_rows(rows),
            threshold=threshold,
            log_odds=None if self.log_odds is None else self.log_odds[rows],
            linear_predictors={model: values[rows] for model, values in self.linear_predictors.items()},
            strata=None,
        )


def build_prediction_columns(
    predictions: Array, name: str, classes: Sequence[Any], outcome_names: Sequence[str]
) -> dict[str, Array]:
    """Return `predictions` as table columns.

    A vector is one column `name`. Several outcomes give `name`_OUTCOME each, and several classes give the most
    probable class as `name`, followed by probability_CLASS.
    """
    if predictions.ndim == 1:
        return {name: predictions}
    if classes:
        by_class = zip(classes, predictions.T, strict=False)
        most_probable = np.array(classes)[predictions.argmax(axis=1)]
        return {name: most_probable} | {f"probability_{label}": column for label, column in by_class}
    by_outcome = zip(outcome_names or count(1), predictions.T, strict=False)
    return {f"{name}_{label}": column for label, column in by_outcome}
