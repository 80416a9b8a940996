"""`hdselect.validate`: score a saved model on an external cohort."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from hdselect.arrays import Array
from hdselect.baselines.reference_models import CovariatesAlone
from hdselect.core import inputs
from hdselect.core.design import StudyDesign
from hdselect.core.fingerprint import compute_fingerprint
from hdselect.core.outcomes import Binary, Multiclass, Outcome, Survival
from hdselect.core.selector import Selector
from hdselect.data.loader import describe_file
from hdselect.data.options import DatasetOptions
from hdselect.data.validation_loader import OVERLAP_UNCHECKED
from hdselect.errors import InputError, format_parameter_name
from hdselect.io.csv_writer import encode_csv
from hdselect.io.messages import DataMessage
from hdselect.methods.marginal.estimator import Marginal
from hdselect.report.content import ReportContent
from hdselect.report.record import build_validation_record
from hdselect.report.validation import build_validation_report
from hdselect.results.clinical import DecisionThreshold, check_threshold_applies, round_threshold
from hdselect.results.design import name_blocks, select_reported_strata
from hdselect.results.scores import (
    COVARIATE_MODEL,
    MAIN_MODEL,
    PredictionScores,
    SurvivalPredictions,
    build_prediction_columns,
    choose_calibration_time,
)
from hdselect.results.validation import EFFECT_COLUMNS, RECALIBRATED_MODEL_FILE, REPLICATION_ALPHA, ValidationResult
from hdselect.workflow.external_cohort import Cohort, check_input_files, read_cohort, resolve_cohort_design
from hdselect.workflow.model_adaptation import SubstituteRequests, adapt_model
from hdselect.workflow.output_directory import OutputDirectory, serialize_json
from hdselect.workflow.persistence import serialize_model
from hdselect.workflow.recalibration import recalibrate_model
from hdselect.workflow.result import Result
from hdselect.workflow.saved_model import SavedModel
from hdselect.workflow.training_run import TrainingRun, load_training_run
from hdselect.workflow.validation_dataset import resolve_cohort_source

VALIDATION_FILE = "validation.json"


@dataclass(frozen=True)
class ValidationOptions:
    """The options of `hdselect validate` that do not concern reading. `validate` documents them."""

    model: str | None = None
    extrapolate: bool = False
    prevalence: float | None = None
    threshold: float | None = None
    time: float | None = None
    recalibrate: bool = False
    substitute: SubstituteRequests | None = None

    @property
    def settings(self) -> dict[str, Any]:
        """The entries of run.json."""
        return {
            "model": self.model,
            "prevalence": self.prevalence,
            "threshold": self.threshold,
            "time": self.time,
            "recalibrate": self.recalibrate or None,
            "substitute": self.substitute,
        }


@dataclass(frozen=True, repr=False, eq=False)
class Validation:
    """The result of `hdselect.validate`. Printed, it gives the findings; in a notebook it shows the whole report."""

    result: ValidationResult
    recalibrated_model: SavedModel | None = None
    """With `recalibrate`, the copy of the model whose intercept and slope were refitted to the new samples."""

    @property
    def score(self) -> float:
        """R², the area under the ROC curve, the accuracy among several classes, or the concordance index."""
        return self.result.scores.compute_interval().value

    @property
    def lower(self) -> float:
        """The lower end of the 95% interval of `score`."""
        return self.result.scores.compute_interval().lower

    @property
    def upper(self) -> float:
        """`lower` and `upper` bound the 95% interval of `score`."""
        return self.result.scores.compute_interval().upper

    @property
    def predictions(self) -> pd.DataFrame:
        """Each sample's outcome and prediction."""
        return self.result.predictions

    @property
    def effects(self) -> pd.DataFrame:
        """Each selected variable's own effect in training and in the new cohort, and whether it `repeats`."""
        return self.result.effects

    @property
    def notes(self) -> list[DataMessage]:
        """What was done to the new data and noticed in them."""
        return self.result.notes

    @cached_property
    def content(self) -> ReportContent:
        """The sentences, tables and figures of the report."""
        return build_validation_report(self.result)

    @property
    def record(self) -> dict[str, Any]:
        """The content of validation.json."""
        return build_validation_record(self.result)

    def write(self, folder: str | PathLike[str], *, force: bool = False, report: bool = True) -> Path:
        """Write validation.json, the tables and the report.

        Parameters
        ----------
        folder, force, report
            As for `Result.write`.

        Returns
        -------
        Path
            The output directory.
        """
        files = {
            VALIDATION_FILE: serialize_json(self.record),
            "scored_samples.csv": encode_csv(self.predictions),
            "effects.csv": encode_csv(self.effects),
            **(self._report_files if report else {}),
        }
        measures = self.result.scores.clinical
        if measures is not None and measures.decision_curve is not None:
            files["decision_curve.csv"] = encode_csv(measures.decision_curve)
        if self.recalibrated_model is not None:
            files[RECALIBRATED_MODEL_FILE] = serialize_model(self.recalibrated_model)
        run_record = {"command": "validate", "settings": self.result.settings, "inputs": self.result.inputs}
        input_paths = [Path(file["path"]) for file in self.result.inputs]
        with OutputDirectory(
            Path(folder), run_record, force=force, inputs=input_paths, may_replace_model=False
        ) as output_directory:
            output_directory.write_result(files, run_record)
        return output_directory.path

    @cached_property
    def _report_files(self) -> dict[str, bytes]:
        from hdselect.report.page import render_report  # Jinja is only imported if a page is rendered.

        return render_report(self.content)

    def __repr__(self) -> str:
        return "\n".join([*self.content.sentences, *(str(note) for note in self.notes if note.warning)])

    def _repr_html_(self) -> str:
        from hdselect.report.page import embed_in_iframe

        return embed_in_iframe(self._report_files["report.html"])


def validate(
    results: Result | str | PathLike[str],
    data: Any,
    samples: Any = None,
    *,
    model: str | None = None,
    extrapolate: bool = False,
    prevalence: float | None = None,
    threshold: float | None = None,
    time: float | None = None,
    recalibrate: bool = False,
    harmonize: bool = False,
    substitute: SubstituteRequests | None = None,
    **options: Any,
) -> Validation:
    """Score a saved model on new samples whose outcome is known. Nothing in the model is refitted.

    Samples with the predictor values of a training sample are left out. Every other sample is scored, however extreme.

    Parameters
    ----------
    results : Result or path
        The result of `hdselect.analyse`, its output directory, or a model.npz file.
    data, samples : paths or DataFrames, or one Dataset
        The new cohort, as for `hdselect.read`. It needs the outcome, and the columns that the model uses.
    model : {"panel", "full"}, optional
        Which model of `hdselect analyse`; by default the panel.
    extrapolate : bool
        Score even values that are clearly on another scale than in training.
    prevalence : float, optional
        For two classes: shift the probabilities to a population with this share of cases.
    threshold : float, optional
        The probability above which a sample is positive. For two classes, it defaults to the threshold of the analysis,
        or else to the share of cases in training; `prevalence` shifts that default with the probabilities.
    time : float, optional
        For survival: the time at which risks are scored. By default the median time of the new samples' events.
    recalibrate : bool
        Also make a copy of the model with its intercept and slope refitted to the new samples, and cross-validate that.
    harmonize : bool
        Standardise each variable of the new cohort, or of each of its strata, to the training scale. That reads no
        outcome, and assumes a like case mix.
    substitute : dict, str or list of str, optional
        Estimate a panel member from one of its saved substitutes: `{"MEMBER": "SUBSTITUTE"}` or "MEMBER=SUBSTITUTE".
    **options
        As for `hdselect.read`. `outcome`, `event`, `event_value`, `groups`, `strata` and `weights` default to those
        of training.

    Returns
    -------
    Validation
    """
    training = load_training_run(results, model)
    source, sample_ids = resolve_cohort_source(data, samples, harmonize, options)
    validation_options = ValidationOptions(
        model=model,
        extrapolate=extrapolate,
        prevalence=prevalence,
        threshold=threshold,
        time=time,
        recalibrate=recalibrate,
        substitute=substitute,
    )
    return run_validation_workflow(training, source, validation_options, sample_ids)


def run_validation_workflow(
    training: TrainingRun, source: DatasetOptions, options: ValidationOptions, sample_ids: pd.Index | None = None
) -> Validation:
    """Score the model of `training` on the cohort that `source` describes, or on its rows `sample_ids`."""
    saved = adapt_model(training.model, source.harmonize, source.strata, options.substitute)
    record = training.record
    training_result = record.get("result", {})
    training_scores = training_result.get("prediction", {})
    if options.model not in (None, "panel"):  # The top level holds the main model's scores.
        training_scores = training_scores.get(options.model, {})
    reference_models = {
        name: adapt_model(model, source.harmonize, source.strata) for name, model in training.reference_models.items()
    }
    cohort, notes = read_cohort(source, record.get("settings", {}), saved, reference_models.values(), sample_ids)

    linear_predictor = saved.compute_linear_predictor(cohort.table, notes, options.extrapolate, options.prevalence)
    references = _predict_with_references(reference_models, cohort, options)
    values = saved.transform_table(cohort.table, [], options.extrapolate)
    applicability = saved.assess_samples(cohort.table, notes)
    X = pd.DataFrame(values, columns=saved.variables)
    design = resolve_cohort_design(cohort, X, notes)
    covariates = [name for name in record.get("covariates", ()) if name in X]
    if covariates and COVARIATE_MODEL not in references:  # A model file alone, or an earlier release.
        text = "The model of the covariates alone was fitted to the new samples themselves, which flatters it."
        notes.append(DataMessage("covariates_refitted", text))
        references[COVARIATE_MODEL] = _refit_covariate_model(X[covariates], cohort, design)
    files = [describe_file(file) for file in (*source.feature_sources, *source.samples)]
    is_overlap_checked = all(note.kind != OVERLAP_UNCHECKED for note in notes)
    if not is_overlap_checked:
        check_input_files(files, record, source, notes)

    target = replace(cohort.target, blocks=design.blocks)
    is_relative = saved.is_relative or design.is_matched
    if saved.is_relative and design.blocks is None:
        notes.append(DataMessage("sets_absent", _describe_absent_sets(), warning=True))
    strata_column = None if design.strata is None or cohort.strata is None else str(cohort.strata.name)
    scores = PredictionScores(
        target=target,
        outcome_name=record.get("outcome", {}).get("name") or ", ".join(source.outcome or saved.outcomes),
        classes=saved.classes,
        sample_ids=cohort.y.index,
        groups=design.clusters,
        predictions=cohort.target.apply_inverse_link(linear_predictor),
        reference_predictions={name: target.apply_inverse_link(values) for name, values in references.items()},
        survival=_predict_survival(saved, cohort, linear_predictor, options, is_relative, notes),
        linear_predictors={MAIN_MODEL: linear_predictor, **references},
        block_columns=name_blocks(design, cohort.group_column, strata_column),
        is_relative=is_relative,
        strata=select_reported_strata(cohort.strata),
        threshold=_choose_threshold(training, options, is_relative),
        log_odds=linear_predictor if saved.outcome_type is Binary else None,
        output_names=list(map(str, pd.DataFrame(cohort.y))),
        is_spectra=saved.pipeline.has_spectra,
    )
    recalibrated_model = recalibration = None
    if options.recalibrate:
        recalibrated_model, recalibration = recalibrate_model(saved, cohort, values, design, scores)
    result = ValidationResult(
        scores=scores,
        predictions=_build_prediction_table(saved, cohort, scores.predictions).assign(**applicability),
        effects=_compare_effects(X, covariates, cohort.target, design, saved, training_result.get("effects", {})),
        variables=[name for name in saved.variables if name not in covariates],
        covariates=covariates,
        training_score=training_scores.get(scores.primary_metric),
        training_block_columns=_get_training_block_columns(training_result, scores.primary_metric),
        is_overlap_checked=is_overlap_checked,
        notes=notes,
        settings={**options.settings, **source.settings, **_describe_rows(sample_ids)},
        inputs=[*files, training.model_input],
        recalibration=recalibration,
    )
    return Validation(result, recalibrated_model)


def _get_training_block_columns(training_result: Mapping[str, Any], metric: str) -> list[str]:
    """Return the columns within which training's cross-validation computed `metric`. Only its primary one has any."""
    prediction = training_result.get("prediction", {})
    return list(prediction.get("within", ())) if prediction.get("measure") == metric else []


def _describe_absent_sets() -> str:
    return (
        "These samples form no matched sets, so the score compares each with all others, including in what training "
        f"matched on. If they are matched, name their sets with {format_parameter_name('strata')}."
    )


def _describe_rows(sample_ids: pd.Index | None) -> dict[str, str]:
    """Return the setting that tells two subsets of one file apart."""
    return {} if sample_ids is None else {"rows_checksum": compute_fingerprint(sample_ids.tolist())}


def _predict_with_references(
    models: Mapping[str, SavedModel], cohort: Cohort, options: ValidationOptions
) -> dict[str, Array]:
    """Return the linear predictors of those reference `models` whose columns `cohort` has."""
    predictions = {}
    for name, model in models.items():
        with suppress(InputError):  # A cohort that measured only the panel cannot be scored by the wider models.
            predictions[name] = model.compute_linear_predictor(
                cohort.table, [], options.extrapolate, options.prevalence
            )
    return predictions


def _choose_threshold(training: TrainingRun, options: ValidationOptions, is_relative: bool) -> DecisionThreshold | None:
    """Return the threshold of `options` or else, for two classes, one that training alone decides."""
    saved = training.model
    if options.threshold is not None:
        check_threshold_applies(saved.outcome_type, is_relative)
        return DecisionThreshold(inputs.check_proportion("threshold", options.threshold), "option")
    if saved.outcome_type is not Binary or is_relative:
        return None
    if saved.prevalence is None:
        return DecisionThreshold(0.5, "default")
    training_threshold = training.record.get("settings", {}).get("threshold")
    if training_threshold is None:
        origin: Any = "training_prevalence" if options.prevalence is None else "prevalence"
        return DecisionThreshold(round_threshold(options.prevalence or saved.prevalence), origin)
    if options.prevalence is None:
        return DecisionThreshold(training_threshold, "option")
    shifted = expit(logit(training_threshold) + logit(options.prevalence) - logit(saved.prevalence))
    return DecisionThreshold(float(shifted), "prevalence")


def _predict_survival(
    saved: SavedModel,
    cohort: Cohort,
    linear_predictor: Array,
    options: ValidationOptions,
    is_relative: bool,
    notes: list[DataMessage],
) -> SurvivalPredictions | None:
    """Return survival probabilities at a time within the training follow-up, if `saved` has a baseline hazard."""
    target = cohort.target
    time = options.time
    name = format_parameter_name("time")
    if is_relative or not (isinstance(target, Survival) and saved.baseline_hazard):
        if time is not None:
            raise InputError(f"{name} needs a survival model with a baseline hazard, and no matched sets.")
        return None
    if time is None:
        time = min(choose_calibration_time(target), saved.baseline_hazard[0][-1])
    elif not 0 < time <= (max_time := min(saved.baseline_hazard[0][-1], target.times.max())):
        raise InputError(f"{name} must lie within the follow-up of both cohorts, 0 to {max_time:g}; got {time:g}.")
    if target.has_competing_events and not saved.competing_hazards:
        text = (
            "This model has no hazard of competing events, so its risks are those without any. They are compared with "
            "the cumulative incidence, which is lower. If training had such events, repeat that analysis."
        )
        notes.append(DataMessage("competing_unmodelled", text, warning=True))
    if saved.competing_hazards and not target.has_competing_events:
        text = (
            "This model's risks allow for competing events, and these samples have none. If such events were coded as "
            "censored, the observed risk is overstated; give them a status code of their own, as in training."
        )
        notes.append(DataMessage("competing_absent", text, warning=True))
    probabilities = saved.compute_survival(linear_predictor, time, cohort.table, notes, options.extrapolate)
    return SurvivalPredictions(time, probabilities[:, 0])


def _build_prediction_table(saved: SavedModel, cohort: Cohort, predictions: Array) -> pd.DataFrame:
    """Return each sample's observed outcome beside `predictions`, both in the outcome's original units."""
    observed = {f"observed_{name}": column.to_numpy() for name, column in pd.DataFrame(cohort.y).items()}
    column_name = "probability" if saved.outcome_type is Binary else cohort.target.prediction_name
    predictions = saved.pipeline.inverse_transform_outcome(predictions)
    predicted = build_prediction_columns(predictions, column_name, saved.classes, saved.outcomes)
    return pd.DataFrame(observed | predicted, cohort.y.index)


def _fit_to_outcome(estimator: Selector, X: Any, target: Outcome, design: StudyDesign) -> Selector:
    """Fit `estimator` in place to `target`, with its weights, and return it."""
    estimator.set_params(logistic=target.has_classes).fit(X, target.to_y(), target.weights, **design.fit_arguments)
    return estimator


def _refit_covariate_model(covariates: pd.DataFrame, cohort: Cohort, design: StudyDesign) -> Array:
    """Return the in-sample linear predictor of a model of `covariates` alone that is fitted to `cohort`."""
    X = np.column_stack([covariates.to_numpy(), np.zeros(len(covariates))])  # An estimator needs one candidate.
    model = _fit_to_outcome(CovariatesAlone(covariates=range(covariates.shape[1])), X, cohort.target, design)
    return np.asarray(X @ model.coef_.T + model.intercept_)


def _compare_effects(
    X: pd.DataFrame,
    covariates: list[str],
    target: Outcome,
    design: StudyDesign,
    saved: SavedModel,
    training_effects: dict[str, Any],
) -> pd.DataFrame:
    """Return each selected variable's own effect on `target`, beside its entry of `training_effects` from run.json.

    For a variable without such an entry, the direction in training is the sign of its largest coefficient.
    """
    names = [name for name in saved.selected if name in X and name not in saved.pipeline.active_substitutes]
    training = pd.DataFrame.from_dict(training_effects, orient="index")
    training = training.reindex(names, columns=[*EFFECT_COLUMNS, "effect_class"])
    coefs = np.atleast_2d(saved.coef)[:, X.columns.get_indexer(names)]
    strongest_outputs = np.abs(coefs).argmax(axis=0)
    strongest_coefs = pd.Series(coefs[strongest_outputs, range(len(names))], names)
    training_signs = np.sign(training["effect"].astype(float).fillna(strongest_coefs))

    contrasts: list[tuple[Outcome, Any]] = [(target, names)]
    if saved.outcome_type is Multiclass:  # Each variable is tested for its class against the rest.
        strongest_classes = pd.Series(np.array(saved.classes)[strongest_outputs], names)
        labels = training["effect_class"].astype(object).fillna(strongest_classes).astype(str)
        training["effect_class"] = labels
        contrasts = [
            (Binary((target.values == code).astype(np.float64), target.weights), labels.index[labels == str(label)])
            for code, label in enumerate(saved.classes)
        ]
    summaries = []
    for outcome, tested_names in contrasts:
        if len(tested_names) and type(outcome) in Marginal.outcome_types:
            with suppress(InputError):  # For example, the cohort has a single sample of a class.
                marginal = Marginal(covariates=covariates, random_state=0)
                model = _fit_to_outcome(marginal, X[[*tested_names, *covariates]], outcome, design)
                summaries.append(model.summary())
    table = pd.concat(summaries) if summaries else pd.DataFrame()
    table = table.reindex(names, columns=[*EFFECT_COLUMNS, "p_value"]).astype(float).rename_axis("variable")
    table["same_direction"] = np.sign(table["effect"]) == training_signs
    table["repeats"] = table["same_direction"] & (table["p_value"] <= REPLICATION_ALPHA)
    return table.join(training.dropna(axis=1, how="all").add_prefix("training_"))
