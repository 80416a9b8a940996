"""The content of run.json and validation.json. Every key is written out here, so no rename changes a file."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hdselect.data.dataset import Dataset
from hdselect.methods.spike_slab.posterior import VarianceProportion
from hdselect.report.design import describe_design
from hdselect.report.gene_sets import encode_gene_sets
from hdselect.report.treatment import encode_treatment
from hdselect.results.analysis import AnalysisResult, MethodResult
from hdselect.results.clinical import ClinicalMeasures
from hdselect.results.default import DefaultResult
from hdselect.results.design import get_block_columns
from hdselect.results.methods import ComparisonResult, HiLassoResult, MarginalResult, SpikeSlabResult
from hdselect.results.scores import MAIN_MODEL, PredictionScores, StratumScore
from hdselect.results.spls import RankingResult, SPLSResult, TunedModel, TunedResult
from hdselect.results.validation import RECALIBRATION_FOLD_COUNT, Recalibration, ValidationResult


def build_run_record(result: AnalysisResult, warnings: Sequence[str]) -> dict[str, Any]:
    """Return the content of run.json without the versions and checksums. `warnings` are those of the report."""
    dataset = result.dataset
    selected = result.selected_variables
    return {
        "command": result.config.command,
        "method": result.method.label,
        "settings": result.config.settings,
        "seed": result.config.seed,
        "inputs": dataset.inputs,
        "outcome": {"name": dataset.outcome, "kind": dataset.kind.name, "classes": dataset.classes},
        "covariates": dataset.covariates,
        **({} if dataset.design.is_independent else {"design": _encode_design(dataset)}),
        "n_samples": dataset.n_samples,
        "n_variables": dataset.n_variables,
        "n_selected": len(selected),
        "selected": selected,
        "result": _encode_result(result),
        "warnings": list(warnings),
        "data_notes": [note.to_record() for note in dataset.notes],
        "schema": dataset.schema.to_record(),
    }


def build_validation_record(result: ValidationResult) -> dict[str, Any]:
    """Return the content of validation.json."""
    return {
        **_encode_scores(result.scores, result.scores.stratum_scores),
        "n_samples": len(result.scores.predictions),
        "variables": result.variables,
        "covariates": result.covariates,
        "effects": result.effects.to_dict("index"),
        "data_notes": [note.to_record() for note in result.notes],
        **({} if result.recalibration is None else {"recalibrated": _encode_recalibration(result.recalibration)}),
    }


def _encode_recalibration(recalibration: Recalibration) -> dict[str, Any]:
    """Return the factor on the coefficients, and the cross-validated scores of the copy."""
    slopes, scores = recalibration
    return {
        "coefficient_factor": slopes.squeeze().tolist(),
        "folds": RECALIBRATION_FOLD_COUNT,
        **_encode_scores(scores, scores.stratum_scores),
    }


def _encode_design(dataset: Dataset) -> dict[str, Any]:
    """Return the entry "design" of run.json."""
    design = dataset.design
    return {
        "description": describe_design(dataset),
        "n_units": len(dataset.fit_data.units.outcome.weights),
        "n_blocks": 1 if design.blocks is None else int(design.blocks.max()) + 1,
        "within": get_block_columns(dataset),
        "matched": design.is_matched,
    }


def _encode_result(result: AnalysisResult) -> dict[str, Any]:
    """Return the entry "result" of run.json."""
    record = _encode_method(result.method)
    if result.associations is not None:
        record["n_associated"] = len(result.associations.associated_variables)
    if result.gene_sets is not None:
        record["gene_sets"] = encode_gene_sets(result.gene_sets)
    if result.cross_validation is not None:
        record["prediction"] = {
            "folds": result.cross_validation.n_folds,
            "n_selected": result.cross_validation.selected_counts,
            **_encode_scores(result.cross_validation.scores, result.cross_validation.stratum_scores),
        }
    if isinstance(result.method, DefaultResult) and result.method.ground_truth is not None:
        record["truth"] = result.method.ground_truth.true_variables
    if (hazard := result.competing_hazard) is not None:
        record["competing_coefficients"] = dict(zip(hazard.variables, hazard.coef.tolist(), strict=True))
    effects = result.variables.loc[result.selected_variables].filter(regex="^effect(_lower|_upper|_class)?$")
    record["effects"] = effects.to_dict("index")  # `validate` compares a new cohort's effects with these.
    return record


def _encode_method(method: MethodResult) -> dict[str, Any]:
    """Return the entries that are specific to the type of `method`."""
    match method:
        case DefaultResult():
            return {
                "global_p_value": method.signal.test.p_value,
                "discoveries": method.discoveries.table.reset_index().to_dict("records"),
                **({} if method.treatment is None else {"treatment": encode_treatment(method.treatment)}),
            }
        case MarginalResult():
            return {"global_p_value": method.model.global_p_value_}
        case HiLassoResult():
            return _encode_hilasso(method)
        case SpikeSlabResult():
            return _encode_spike_slab(method)
        case SPLSResult():
            return _encode_method(method.selection) | _encode_spls_steps(method)
        case RankingResult():
            return _encode_ranking(method)
        case TunedResult():
            return {"global_p_value": method.signal.test.p_value, "tuned": _encode_tuned_model(method.model)}
        case ComparisonResult(comparison=comparison):
            return {
                "recommended": comparison.recommended,
                "as_good": comparison.as_good,
                "left_out": comparison.left_out,
            }
    return {}


def _encode_hilasso(method: HiLassoResult) -> dict[str, Any]:
    model = method.model
    record = {
        "global_p_value": model.global_p_value_,
        "q1": model.q1_,
        "q2": model.q2_,
        "n_draws": model.n_draws_,
        "n_permutations": model.n_permutations_,
        "intercept": model.intercept_,
    }
    if method.roles is not None:
        record["roles"] = method.roles.variables_by_role
        record["inclusion_converged"] = method.roles.discoveries.model.converged_
    return record


def _encode_spike_slab(method: SpikeSlabResult) -> dict[str, Any]:
    model = method.model
    return {
        "global_p_value": None if method.signal is None else method.signal.test.p_value,
        "converged": model.converged_,
        "n_rounds": model.n_rounds_,
        "largest_monte_carlo_error": float(model.monte_carlo_errors_.max()),
        "intercept": np.asarray(model.intercept_).tolist(),
        "named_share": _encode_variance_proportion(model.named_share_),
        "background_share": _encode_variance_proportion(model.background_share_),
        "discoveries": [
            {"probability": discovery.probability, "variable": names.tolist()}
            for discovery, names in zip(model.discoveries_, method.discoveries.members, strict=True)
        ],
        "credible_sets": method.credible_sets.to_dict("records"),
    }


def _encode_variance_proportion(proportion: VarianceProportion) -> dict[str, float]:
    return {"mean": proportion.mean, "lower": proportion.lower, "upper": proportion.upper}


def _encode_ranking(method: RankingResult) -> dict[str, Any]:
    model = method.model
    return {
        "max_components": model.components_[-1],
        "etas": model.etas_,
        "n_permutations": model.n_permutations_,
        "global_p_value": model.global_p_value_,
        "passed_per_round": method.counts_by_round,
        "refit_components": model.n_components_,
        "tuned": _encode_tuned_model(method.tuned_model),
    }


def _encode_tuned_model(model: TunedModel) -> dict[str, Any]:
    return {
        "n_components": model.n_components_,
        "eta": model.eta_,
        "n_folds": model.n_folds_,
        "n_selected": int(model.selected_.sum()),
    }


def _encode_spls_steps(method: SPLSResult) -> dict[str, Any]:
    """Return the entries of the cohorts, the collinearity and the influence screen."""
    record: dict[str, Any] = {}
    if method.cohorts is not None:
        record["cohorts"] = {
            cohort: {"selected": table.index[table["selected"]].tolist()}
            for cohort, table in method.cohorts.tables.items()
        }
    collinearity = method.collinearity.pooled
    record["diagnostics"] = {
        "n_samples": collinearity.n_samples,
        "samples_per_predictor": collinearity.samples_per_predictor,
        "condition_number_raw": collinearity.raw_condition_number,
        "condition_number_centred": collinearity.centered_condition_number,
    }
    screen = method.influence_screen
    if screen is not None:
        record["influence"] = {
            "threshold": screen.threshold,
            "samples": screen.table.index.tolist(),
            "removed": screen.is_removed,
        }
    return record


def _encode_scores(scores: PredictionScores, stratum_scores: Mapping[Any, StratumScore]) -> dict[str, Any]:
    """Return the primary score, every metric of the main model and of each reference model, and the checks."""
    primary = scores.compute_interval()
    record = {
        "measure": scores.primary_metric,
        "score": primary.value,
        "lower": primary.lower,
        "upper": primary.upper,
        **_encode_metrics(scores, MAIN_MODEL),
        **{model: _encode_metrics(scores, model) for model in scores.reference_predictions},
    }
    if scores.clinical is not None:
        clinical_record = _encode_clinical_measures(scores.clinical)
        record |= clinical_record | {"intervals": record["intervals"] | clinical_record["intervals"]}
    if scores.block_columns:
        record["within"] = list(scores.block_columns)
    if stratum_scores:
        record["strata"] = {str(label): _encode_stratum_score(score) for label, score in stratum_scores.items()}
        for label, measures in scores.clinical.by_stratum.items() if scores.clinical else ():
            record["strata"][str(label)] |= _encode_calibration(measures)
    if scores.has_covariate_model:
        gain = scores.compute_gain()
        record["gain_over_covariates"] = {"value": gain.value, "lower": gain.lower, "upper": gain.upper}
    if scores.proportional_hazards_p_value is not None:
        record["proportional_hazards_p_value"] = scores.proportional_hazards_p_value
    if scores.without_outliers is not None:
        outlier_ids, (score, lower, upper) = scores.without_outliers
        record["without_outliers"] = {"samples": outlier_ids, "score": score, "lower": lower, "upper": upper}
    return record


def _encode_clinical_measures(measures: ClinicalMeasures) -> dict[str, Any]:
    """Return the calibration with its faults, and the scores at the threshold and at the survival time."""
    scores = measures.scores
    record = _encode_calibration(measures)
    record["calibration_faults"] = [
        {"fault": fault.kind, "output": fault.output or None, "stratum": fault.stratum} for fault in measures.faults
    ]
    if scores.survival is not None:
        record["time"] = scores.survival.time
    if scores.threshold is not None:
        record["threshold"] = scores.threshold.mean
    for key, score in (measures.risk_scores | ({"bias": measures.bias} if measures.bias else {})).items():
        record[key], *record["intervals"][key] = measures.compute_interval(score)
    return record


def _encode_calibration(measures: ClinicalMeasures) -> dict[str, Any]:
    """Return the slope and intercept with their `intervals`. For several classes or outcomes, each is a mapping."""
    record: dict[str, Any] = {}
    limits: dict[str, Any] = {}
    for output, calibration in measures.calibrations.items():
        for key, score in ("calibration_slope", calibration.slope), ("calibration_intercept", calibration.intercept):
            value, *bounds = (None, None, None) if score is None else measures.compute_interval(score)
            record[key] = record.get(key, {}) | {output: value} if output else value
            limits[key] = limits.get(key, {}) | {output: bounds} if output else bounds
    return record | {"intervals": limits}


def _encode_stratum_score(stratum_score: StratumScore) -> dict[str, Any]:
    score, lower, upper = stratum_score.interval or (None, None, None)
    record = {"n_samples": stratum_score.n_samples, "score": score, "lower": lower, "upper": upper}
    return record | {"calibration": stratum_score.calibration}


def _encode_metrics(scores: PredictionScores, model: str) -> dict[str, Any]:
    intervals = {metric: scores.compute_interval(model, metric) for metric in scores.by_model[model]}
    limits = {metric: [interval.lower, interval.upper] for metric, interval in intervals.items()}
    return {metric: interval.value for metric, interval in intervals.items()} | {"intervals": limits}
