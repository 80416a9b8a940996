"""Calibration and the other measures that need absolute predictions, for cross-validation and validation alike."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from hdselect.arrays import Array
from hdselect.core.outcomes import Binary, OutcomeType, Survival
from hdselect.errors import InputError, format_parameter_name
from hdselect.stats import clinical
from hdselect.stats.calibration import Calibration, calibrate_means, calibrate_probabilities
from hdselect.stats.event_status import EventStatus
from hdselect.stats.scores import Interval, Score

if TYPE_CHECKING:
    from hdselect.results.scores import PredictionScores

# The chance that a calibrated model is called miscalibrated is at most this, over all tests of one report.
MISCALIBRATION_ALPHA = 0.01
# Smaller departures are not reported as faults, however certain they are. Both are heuristics. The intercept is in log
# odds, or in root mean squared errors; the slope must lie between the ratio and its inverse.
_MAX_TOLERATED_INTERCEPT = 0.2
_MAX_TOLERATED_SLOPE_RATIO = 1.25
_DECISION_THRESHOLDS = np.r_[np.arange(1, 10) / 1000, np.arange(1, 100) / 100]


class DecisionThreshold(NamedTuple):
    """The predicted probability above which a sample is positive. It never depends on the scored outcomes."""

    values: float | Array
    """One number, or in cross-validation one per sample, from the training rows of its fold."""
    origin: Literal["option", "training_prevalence", "prevalence", "default"]

    @property
    def mean(self) -> float:
        return float(np.mean(self.values))


class CalibrationFault(NamedTuple):
    """A departure from calibration that is both significant and large."""

    kind: Literal["too_high", "too_low", "too_extreme", "too_moderate"]
    output: str
    """The class or outcome; empty if there is only one."""
    stratum: Any
    """None for all samples."""
    calibration: Calibration

    @property
    def is_of_level(self) -> bool:
        """Whether the intercept is at fault, and not the slope."""
        return self.kind in ("too_high", "too_low")


def check_threshold_applies(outcome_type: OutcomeType, is_relative: bool) -> None:
    """Raise `InputError` unless a model of `outcome_type` gives one probability per sample."""
    name = format_parameter_name("threshold")
    if outcome_type not in (Binary, Survival):
        raise InputError(f"{name} needs two classes or survival times, not {outcome_type.description}.")
    if is_relative:
        raise InputError(f"{name} needs absolute probabilities, which matched sets do not give.")


def round_threshold(prevalence: float) -> float:
    """Return the default threshold: `prevalence`, with the rarer class's share rounded to two significant digits.

    For a calibrated model, the prevalence is the threshold that maximises the sum of sensitivity and specificity.
    """
    rarer_share = float(f"{min(prevalence, 1 - prevalence):.2g}")
    return rarer_share if prevalence <= 0.5 else 1 - rarer_share


@dataclass(frozen=True, eq=False)
class ClinicalMeasures:
    """The measures of the main model of `scores`, whose weights must all be positive."""

    scores: PredictionScores

    @cached_property
    def risks(self) -> Array | None:
        """The predicted probability of being a case, or of the event by the time of `scores.survival`."""
        scores = self.scores
        if scores.survival is not None:
            return np.asarray(1 - scores.survival.probabilities)
        return scores.predictions if isinstance(scores.target, Binary) else None

    @cached_property
    def status(self) -> EventStatus | None:
        """The outcome that `risks` predict."""
        target = self.scores.target
        survival = self.scores.survival
        if isinstance(target, Survival) and survival is not None:
            risk_sets = replace(target.build_risk_sets(), strata=self._stratum_codes)
            return EventStatus.from_survival(risk_sets, survival.time, target.is_competing)
        return EventStatus(target.values == 1, target.weights) if isinstance(target, Binary) else None

    @cached_property
    def _stratum_codes(self) -> Array:
        strata = self.scores.strata
        return np.zeros(len(self.scores.predictions), dtype=np.intp) if strata is None else pd.factorize(strata)[0]

    def compute_interval(self, score: Score) -> Interval:
        """Return the 95% interval of one of these measures."""
        return score.compute_interval(self.scores.groups, self.scores.inflation_factor)

    @cached_property
    def calibrations(self) -> dict[str, Calibration]:
        """By class or outcome, or under "" if there is only one. The slopes are estimated within strata."""
        scores = self.scores
        target = scores.target
        blocks = self._stratum_codes
        if self.status is not None and self.risks is not None:
            if not self.status.weights.any():
                return {}
            log_odds = _compute_log_odds(self.risks) if scores.log_odds is None else scores.log_odds
            return {"": calibrate_probabilities(self.status, log_odds, target.weights, blocks)}
        if target.has_classes:
            return {
                str(label): calibrate_probabilities(
                    EventStatus(target.values == code, target.weights), log_odds, target.weights, blocks
                )
                for code, (label, log_odds) in enumerate(
                    zip(scores.classes, _compute_log_odds(scores.predictions).T, strict=True)
                )
            }
        if target.values.ndim == 1:
            return {"": calibrate_means(target.values, scores.predictions, target.weights, blocks)}
        return {
            name: calibrate_means(observed, predicted, target.weights, blocks)
            for name, observed, predicted in zip(
                scores.output_names, target.values.T, scores.predictions.T, strict=True
            )
        }

    @cached_property
    def bias(self) -> Score | None:
        """The mean of the predicted less the observed values of one continuous outcome."""
        if not self.scores.target.is_least_squares or "" not in self.calibrations:
            return None
        residual = self.calibrations[""].mean_residual
        return replace(residual, name="bias", value=-residual.value, influence=-residual.influence)

    @cached_property
    def by_stratum(self) -> dict[Any, ClinicalMeasures]:
        """The measures within each stratum."""
        strata = self.scores.strata
        if strata is None:
            return {}
        rows_by_label = pd.RangeIndex(len(strata)).groupby(strata.to_numpy())
        return {
            label: ClinicalMeasures(self.scores.take_rows(np.asarray(rows))) for label, rows in rows_by_label.items()
        }

    @cached_property
    def faults(self) -> list[CalibrationFault]:
        """Where predictions cannot be taken at face value. A stratum's level is tested too, since two can cancel."""
        n_tests = len(self.calibrations) * (2 + len(self.by_stratum))
        alpha = MISCALIBRATION_ALPHA / max(n_tests, 1)
        faults = self._find_level_faults(alpha, None) + self._find_slope_faults(alpha)
        for label, measures in self.by_stratum.items():
            faults += measures._find_level_faults(alpha, label)
        return faults

    def _find_level_faults(self, alpha: float, stratum: Any) -> list[CalibrationFault]:
        faults = []
        for output, calibration in self.calibrations.items():
            intercept = calibration.intercept
            if intercept and abs(intercept.value) <= _MAX_TOLERATED_INTERCEPT * calibration.intercept_scale:
                continue
            if calibration.compute_level_p_value(self.scores.groups, self.scores.inflation_factor) < alpha:
                is_too_high = calibration.mean_residual.value < 0
                faults.append(CalibrationFault("too_high" if is_too_high else "too_low", output, stratum, calibration))
        return faults

    def _find_slope_faults(self, alpha: float) -> list[CalibrationFault]:
        faults = []
        for output, calibration in self.calibrations.items():
            slope = calibration.slope
            if slope is None or 1 / _MAX_TOLERATED_SLOPE_RATIO <= slope.value <= _MAX_TOLERATED_SLOPE_RATIO:
                continue
            if slope.compute_p_value(1.0, self.scores.groups, self.scores.inflation_factor) < alpha:
                kind: Literal["too_extreme", "too_moderate"] = "too_extreme" if slope.value < 1 else "too_moderate"
                faults.append(CalibrationFault(kind, output, None, calibration))
        return faults

    @cached_property
    def has_ranking_skill(self) -> bool:
        """Whether higher predictions go with higher outcomes, whatever their level."""
        target = self.scores.target
        if target.is_least_squares:  # R² falls with a bias, and so cannot tell.
            slopes = [calibration.slope for calibration in self.calibrations.values()]
            return all(slope is not None and self.compute_interval(slope).lower > 0 for slope in slopes)
        return self.scores.compute_interval(metric="auc" if target.has_classes else None).lower > 0.5

    @cached_property
    def risk_scores(self) -> dict[str, Score]:
        """For survival the AUC and Brier score at its time, and with a threshold the scores of that decision."""
        status = self.status
        if status is None or self.risks is None or not min(status.class_sizes):
            return {}
        risk_scores = {}
        if self.scores.survival is not None:
            blocks = None if self.scores.strata is None else self._stratum_codes
            risk_scores["time_dependent_auc"] = clinical.compute_time_dependent_auc(status, self.risks, blocks)
            risk_scores["time_dependent_brier"] = clinical.compute_brier_score(status, self.risks)
        threshold = self.scores.threshold
        if threshold is not None:
            is_positive = self.risks > threshold.values
            risk_scores |= clinical.compute_threshold_scores(status, is_positive)
            risk_scores["net_benefit"] = clinical.compute_net_benefit(status, is_positive, threshold.mean)
        return risk_scores

    @cached_property
    def decision_curve(self) -> pd.DataFrame | None:
        """By threshold: the net benefit of the model with its 95% limits, and that of treating every sample."""
        status = self.status
        if status is None or self.risks is None or not min(status.class_sizes):
            return None
        rows = [
            (
                *self.compute_interval(clinical.compute_net_benefit(status, self.risks > threshold, threshold)),
                clinical.compute_net_benefit(status, True, threshold).value,
            )
            for threshold in _DECISION_THRESHOLDS
        ]
        columns = ["net_benefit", "net_benefit_lower", "net_benefit_upper", "net_benefit_treat_all"]
        return pd.DataFrame(rows, pd.Index(_DECISION_THRESHOLDS, name="threshold"), columns)


def _compute_log_odds(probabilities: Array) -> Array:
    """Return finite log odds, also for `probabilities` that were rounded to 0 or 1."""
    epsilon = np.finfo(np.float64).eps
    return np.asarray(logit(np.clip(probabilities, epsilon, 1 - epsilon)))
