"""The CSV files of an analysis, by file name."""

import pandas as pd

from hdselect.report.wording import WORDING
from hdselect.results.analysis import AnalysisResult, MethodResult
from hdselect.results.cross_validation import CrossValidationResult
from hdselect.results.default import DefaultResult
from hdselect.results.methods import ComparisonResult, SpikeSlabResult
from hdselect.results.scores import build_prediction_columns
from hdselect.results.spls import (
    RankingResult,
    SPLSResult,
    TunedModel,
    TunedResult,
    build_tuning_table,
    get_tuning_metric,
)


def collect_csv_tables(result: AnalysisResult) -> dict[str, pd.DataFrame]:
    """Return every table of `result` that is saved, with its index."""
    tables = _collect_method_tables(result.method)
    if result.regions is not None:
        tables["regions.csv"] = result.regions.table
    if result.associations is not None and result.associations.stratum_effects is not None:
        tables["stratum_effects.csv"] = result.associations.stratum_effects
    if result.gene_sets is not None:
        tables["gene_sets.csv"] = result.gene_sets.build_csv_table()
    if result.cross_validation is not None:
        tables["out_of_fold.csv"] = _build_out_of_fold_table(result.cross_validation)
    tables["variables.csv"] = result.variables
    if result.config.top_count:
        top = result.variables.head(result.config.top_count)
        remarks = top["selected"].map({True: "", False: "not selected: carries no guarantee"})
        tables["top.csv"] = top.assign(remark=remarks)
    return tables


def _collect_method_tables(method: MethodResult) -> dict[str, pd.DataFrame]:
    """Return the tables that are specific to the type of `method`."""
    match method:
        case DefaultResult():
            return _collect_default_tables(method)
        case SpikeSlabResult():
            return {
                "discoveries.csv": method.discoveries.table,
                "credible_sets.csv": method.credible_sets.explode("variable"),
            }
        case SPLSResult():
            return _collect_method_tables(method.selection) | _collect_spls_tables(method)
        case RankingResult():
            return _collect_tuning_tables(method.tuned_model)
        case TunedResult():
            return _collect_tuning_tables(method.model)
        case ComparisonResult(comparison=comparison):
            return {
                "methods.csv": comparison.methods.drop(columns="seconds"),
                "fits.csv": comparison.runs.drop(columns="seconds").set_index("trial"),
            }
    return {}


def _collect_default_tables(method: DefaultResult) -> dict[str, pd.DataFrame]:
    tables = {"discoveries.csv": method.discoveries.table}
    if method.panel.is_offered:
        tables["panel.csv"] = method.panel.formula
    if method.cross_validation is not None:
        tables["panel_sizes.csv"] = method.panel.model.curve_
    if method.treatment is not None and method.treatment.thirds is not None:
        tables["treatment_thirds.csv"] = method.treatment.thirds.table
        tables["treatment_out_of_fold.csv"] = method.treatment.thirds.predictions
    if method.ground_truth is not None:
        tables |= method.ground_truth.input_tables
    return tables


def _collect_tuning_tables(model: TunedModel) -> dict[str, pd.DataFrame]:
    return {f"{get_tuning_metric(model)}.csv": build_tuning_table(model)}


def _collect_spls_tables(method: SPLSResult) -> dict[str, pd.DataFrame]:
    tables = {"diagnostics.csv": method.collinearity.table}
    if method.seed_experiment is not None:
        tables["seed_experiment.csv"] = method.seed_experiment.set_index("n_components")
    if method.bootstrap is not None:
        tables["bootstrap.csv"] = method.bootstrap.table
    if method.cohorts is not None:
        combined = method.cohorts.combined
        flattened = combined.set_axis([f"{column}_{cohort}" for cohort, column in combined.columns], axis=1)
        tables["cohorts.csv"] = pd.concat([method.variables.filter(["label"]), flattened], axis=1)
        tables["cohort_table.csv"] = method.cohorts.characteristics
    if method.influence_screen is not None:
        tables["influential.csv"] = method.influence_screen.table
    return tables


def _build_out_of_fold_table(cross_validation: CrossValidationResult) -> pd.DataFrame:
    dataset = cross_validation.dataset
    column_name = WORDING[dataset.kind].out_of_fold_column
    predictions = cross_validation.scores.predictions
    columns = build_prediction_columns(predictions, column_name, dataset.classes, dataset.outcome_names)
    scores = cross_validation.scores
    if scores.target.blocks is not None and scores.compared_predictions.ndim == 1:
        columns["within_score"] = scores.compared_predictions
    return pd.DataFrame({"fold": cross_validation.fold_labels.to_numpy(), **columns}, dataset.X.index)
