"""Refit a saved model's intercept and slope on a new cohort, and cross-validate that."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar

from hdselect.arrays import Array
from hdselect.core.design import StudyDesign
from hdselect.core.fit_data import FitData
from hdselect.core.folds import assign_folds
from hdselect.core.incidence import CauseRisks, CompetingHazard, estimate_baselines, predict_incidence
from hdselect.core.outcomes import Continuous, Multiclass, MultiOutput, Outcome, Survival
from hdselect.core.outcomes.base import WEAK_PRIOR_VARIANCE
from hdselect.core.stratum_baselines import CROSSING_SEPARATOR, StratumBaselines
from hdselect.data.training_samples import add_training_samples
from hdselect.errors import InputError, format_parameter_name
from hdselect.results.scores import MAIN_MODEL, PredictionScores
from hdselect.results.validation import RECALIBRATION_FOLD_COUNT, Recalibration
from hdselect.stats.glm import compute_log_loss
from hdselect.workflow.competing_prediction import list_usable_hazards
from hdselect.workflow.external_cohort import Cohort
from hdselect.workflow.model_adaptation import freeze_cohort_moments
from hdselect.workflow.prevalence import compute_prevalences
from hdselect.workflow.saved_model import SavedModel


@dataclass(frozen=True)
class _RefitData:
    """The rows of a cohort to which a model is refitted."""

    target: Outcome
    strata: pd.Series | None
    values: Array
    """The model's variables, of shape (n_samples, n_variables)."""
    competing_values: list[Array]
    """The same for each of the model's `competing_hazards`."""

    def take(self, rows: Array) -> Self:
        strata = None if self.strata is None else self.strata.iloc[rows]
        competing_values = [values[rows] for values in self.competing_values]
        return type(self)(self.target.take(rows), strata, self.values[rows], competing_values)


def recalibrate_model(
    saved: SavedModel, cohort: Cohort, values: Array, design: StudyDesign, scores: PredictionScores
) -> tuple[SavedModel, Recalibration]:
    """Return the copy of `saved` that is refitted to `cohort`, and its cross-validated counterpart of `scores`.

    `values` are the model's variables in the cohort. Each of its strata gets a baseline; those of training are dropped.
    """
    fit_data = FitData(np.zeros((len(values), 1)), scores.target, np.arange(0), design=design)
    _check_cohort(saved, scores, fit_data.n_clusters)
    saved = replace(saved, competing_hazards=list_usable_hazards(saved, cohort.table))
    competing_values = [
        replace(saved, variables=hazard.variables, coef=hazard.coef).transform_table(cohort.table, [], True)
        for hazard in saved.competing_hazards
    ]
    data = _RefitData(scores.target, None if design.strata is None else cohort.strata, values, competing_values)
    fold_ids = assign_folds(fit_data, RECALIBRATION_FOLD_COUNT, np.random.default_rng(0))
    model, slopes = _refit_model(saved, data)
    model = freeze_cohort_moments(model, cohort.table)

    pipeline = model.pipeline
    if data.strata is not None:  # `predict` must look for the column in a sample table too.
        stratum_columns = dict.fromkeys(str(data.strata.name).split(CROSSING_SEPARATOR))
        origins = replace(pipeline.column_origins, covariates={**stratum_columns, **pipeline.column_origins.covariates})
        pipeline = replace(pipeline, column_origins=origins)
    hashes = saved.sample_hashes and add_training_samples(
        saved.sample_hashes, cohort.table, cohort.y, saved.classes, saved.pipeline, cohort.groups
    )
    recalibration = Recalibration(slopes, _cross_validate(saved, data, fold_ids, scores))
    return replace(model, pipeline=pipeline, sample_hashes=hashes), recalibration


def _check_cohort(saved: SavedModel, scores: PredictionScores, n_clusters: int) -> None:
    """Raise `InputError` unless the cohort of `scores` can give `saved` an intercept and a slope in every fold."""
    name = format_parameter_name("recalibrate")
    target = scores.target
    if scores.is_relative:
        raise InputError(f"{name} needs absolute predictions, which matched sets do not give.")
    if isinstance(target, Survival) and scores.survival is None:
        raise InputError(f"{name} needs a baseline hazard, which this model does not hold.")
    if isinstance(target, Survival) and saved.competing_hazards and not target.has_competing_events:
        raise InputError(f"{name} needs the competing events of this model, and the new samples have none.")
    count, noun = target.get_limiting_count()
    if target.has_classes and target.values.max() + 1 < len(saved.classes):
        count = 0
    count, noun = min((count, noun), (n_clusters, "independent samples"))
    if count < RECALIBRATION_FOLD_COUNT:
        raise InputError(f"{name} needs at least {RECALIBRATION_FOLD_COUNT} {noun}; the new cohort has {count}.")


def _refit_model(saved: SavedModel, data: _RefitData) -> tuple[SavedModel, Array]:
    """Return `saved` with its coefficients rescaled and its baselines estimated on `data`, and the factors."""
    target = data.target
    slopes, intercepts = _fit_line(target, _compute_linear_predictor(replace(saved, baselines=None), data))
    model = replace(
        saved,
        coef=(saved.coef.T * slopes).T,
        intercept=np.reshape(saved.intercept * slopes + intercepts, saved.intercept.shape),
        baselines=None,
    )
    linear_predictor = _compute_linear_predictor(model, data)
    if isinstance(target, Survival):
        mean_hazard, baselines = estimate_baselines(target, linear_predictor, data.strata)
        competing_hazards = [
            _refit_competing_baselines(hazard, values, target, data.strata)
            for hazard, values in zip(saved.competing_hazards, data.competing_values, strict=True)
        ]
        model = replace(model, baseline_hazard=mean_hazard.tolist(), competing_hazards=competing_hazards)
    else:
        baselines = None if data.strata is None else StratumBaselines.fit(target, linear_predictor, data.strata)
    prevalence, stratum_prevalences = compute_prevalences(target, data.strata)
    return replace(model, baselines=baselines, prevalence=prevalence, stratum_prevalences=stratum_prevalences), slopes


def _refit_competing_baselines(
    hazard: CompetingHazard, values: Array, target: Survival, strata: pd.Series | None
) -> CompetingHazard:
    """Return `hazard` with the baselines of the cohort. Competing events can be too few for a slope of their own."""
    assert target.is_competing is not None
    competing_target = replace(target, values=1.0 * target.is_competing, is_competing=None)
    mean_hazard, baselines = estimate_baselines(competing_target, values @ hazard.coef + hazard.intercept, strata)
    return replace(hazard, baseline_hazard=mean_hazard, baselines=baselines)


def _fit_line(target: Outcome, linear_predictor: Array) -> tuple[Array, Array]:
    """Return the slopes and intercepts of `target` on `linear_predictor`. Classes share one slope."""
    if isinstance(target, Multiclass):
        return _fit_class_line(target, linear_predictor)
    if isinstance(target, MultiOutput):
        lines = [
            _fit_line(Continuous(observed, target.weights, blocks=target.blocks), predicted)
            for observed, predicted in zip(target.values.T, linear_predictor.T, strict=True)
        ]
        slopes, intercepts = map(np.concatenate, zip(*lines, strict=True))
        return slopes, intercepts
    coefs, intercepts = target.fit_low_dimensional(linear_predictor[:, None])
    return coefs[0], intercepts


def _fit_class_line(target: Multiclass, class_scores: Array) -> tuple[Array, Array]:
    """Maximise the likelihood over one slope, with the intercepts of any blocks profiled out."""
    pooled = replace(target, blocks=np.zeros(len(class_scores), dtype=np.intp))
    blocked = pooled if target.blocks is None else target
    indicators = np.eye(class_scores.shape[1])[target.stratification_labels] * target.normalized_weights[:, None]
    scale = float((class_scores - class_scores[0]).std(axis=0).max()) or 1.0

    def compute_loss(standardized_slope: float) -> float:
        scaled = standardized_slope / scale * class_scores
        loss = compute_log_loss(indicators, scaled + blocked.fit_block_offsets(scaled)[blocked.blocks], axis=1)[0]
        return loss + standardized_slope**2 / (2 * WEAK_PRIOR_VARIANCE)

    slope = minimize_scalar(compute_loss).x / scale
    return np.array([slope]), pooled.fit_block_offsets(slope * class_scores)[0]


def _get_stratum_indices(model: SavedModel, data: _RefitData) -> Array | None:
    return None if model.baselines is None or data.strata is None else model.baselines.get_indices(data.strata)


def _compute_linear_predictor(model: SavedModel, data: _RefitData) -> Array:
    linear_predictor = np.reshape(data.values @ model.coef.T + model.intercept, (len(data.values), -1))
    if not isinstance(data.target, Multiclass | MultiOutput):
        linear_predictor = linear_predictor[:, 0]
    indices = _get_stratum_indices(model, data)
    if model.baselines is None or indices is None:
        return linear_predictor
    return model.baselines.add_offsets(linear_predictor, indices)


def _predict_survival(model: SavedModel, data: _RefitData, time: float) -> Array:
    """Return the chance of not having had the event by `time`."""
    times = np.array([time])
    indices = _get_stratum_indices(model, data)
    mean_hazard = np.array(model.baseline_hazard)
    event = CauseRisks.from_baselines(_compute_linear_predictor(model, data), mean_hazard, model.baselines, indices)
    if not model.competing_hazards:
        return event.predict_survival(times)[:, 0]
    competing = model.competing_hazards[0].compute_risks(data.competing_values[0], indices)
    return 1 - predict_incidence(event, competing, times)[:, 0]


def _cross_validate(saved: SavedModel, data: _RefitData, fold_ids: Array, scores: PredictionScores) -> PredictionScores:
    """Return `scores` for the predictions of copies that were each refitted without the sample's fold."""
    linear_predictor = np.empty_like(scores.predictions)
    survival_probabilities = np.empty(len(fold_ids))
    for fold_id in np.unique(fold_ids):
        test = np.flatnonzero(fold_ids == fold_id)
        model = _refit_model(saved, data.take(np.flatnonzero(fold_ids != fold_id)))[0]
        linear_predictor[test] = _compute_linear_predictor(model, data.take(test))
        if scores.survival is not None:
            survival_probabilities[test] = _predict_survival(model, data.take(test), scores.survival.time)
    return replace(
        scores,
        predictions=scores.target.apply_inverse_link(linear_predictor),
        reference_predictions={},
        survival=scores.survival and scores.survival._replace(probabilities=survival_probabilities),
        linear_predictors={MAIN_MODEL: linear_predictor},
        threshold=None,
        log_odds=None if scores.log_odds is None else linear_predictor,
    )
