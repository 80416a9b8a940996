"""The sixth question of the default analysis: which variables modify the treatment effect?"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.data.dataset import Dataset
from hdselect.data.treatment import Treatment
from hdselect.methods.interactions.effects import InteractionEffects, estimate_interactions, estimate_treatment_effect
from hdselect.methods.interactions.joint_model import JointModel
from hdselect.methods.interactions.signal import run_balance_test, run_interaction_test
from hdselect.methods.interactions.trial import Trial, get_centering_strata
from hdselect.methods.panel.estimator import FAST_SAMPLER_PARAMS
from hdselect.methods.spike_slab.estimator import SpikeSlab
from hdselect.results.treatment import BALANCE_ALPHA, THIRDS, EffectByThirds, ModifierDiscovery, TreatmentResult
from hdselect.stats.clusters import build_averaging_matrix
from hdselect.workflow.context import RunContext
from hdselect.workflow.cross_validation import FoldData, assign_fold_labels, run_folds


def analyse_treatment(
    dataset: Dataset, treatment: Treatment, full_model: SpikeSlab, n_folds: int, context: RunContext
) -> TreatmentResult:
    """Test and fit the interactions at the levels of `full_model`, which is fitted to `dataset` without them.

    With `n_folds` of 0 there is no effect by thirds.
    """
    alpha = full_model.alpha
    assert alpha is not None
    seed = context.config.seed
    trial = _build_trial(dataset, treatment)
    candidate_indices = dataset.fit_data.candidate_indices
    names = dataset.X.columns[candidate_indices]
    prognosis = (full_model.coef_[candidate_indices] * trial.scales).astype(np.float32) @ trial.features
    sampler_params = {"random_state": seed, "n_jobs": context.n_jobs}
    with context.listener.track_stage("Treatment interactions") as progress:
        effects = estimate_interactions(trial, alpha, context.n_jobs)
        signal_test = run_interaction_test(trial, prognosis.astype(np.float64), seed, alpha, context.n_jobs)
        balance_test = run_balance_test(trial, seed, BALANCE_ALPHA, context.n_jobs)
        model = JointModel.fit(
            trial, effects.is_estimated, false_share=full_model.false_share, progress=progress, **sampler_params
        )
    column_sets = model.discoveries if signal_test.passes(alpha) else []
    discoveries = [ModifierDiscovery(names[found.columns], found.probability) for found in column_sets]
    thirds = None
    if n_folds:
        step = partial(_estimate_by_thirds, dataset, treatment, trial, alpha, n_folds, sampler_params, context)
        thirds = context.run_optional("The treatment effect by thirds", step)
    return TreatmentResult(
        treatment=treatment,
        alpha=alpha,
        false_share=full_model.false_share,
        overall=pd.Series(_summarize_effect(trial, np.ones(len(trial.arm), dtype=bool), alpha)),
        signal_test=signal_test,
        balance_test=balance_test,
        variables=_build_variable_table(names, effects, model, discoveries),
        discoveries=discoveries,
        is_converged=model.is_converged,
        thirds=thirds,
    )


def _build_trial(dataset: Dataset, treatment: Treatment) -> Trial:
    arm_index = dataset.X.columns.get_loc(treatment.indicator)
    return Trial.from_fit_data(dataset.fit_data, arm_index, bool(dataset.source.keep_wild))


def _build_variable_table(
    names: pd.Index, effects: InteractionEffects, model: JointModel, discoveries: Sequence[ModifierDiscovery]
) -> pd.DataFrame:
    """Return `TreatmentResult.variables`."""
    numbers = {name: number for number, found in enumerate(discoveries, start=1) for name in found.variables}
    columns = {
        "interaction_effect": effects.effects,
        "interaction_effect_lower": effects.effects - effects.margins,
        "interaction_effect_upper": effects.effects + effects.margins,
        "interaction_p_value": effects.p_values,
        "interaction_q_value": effects.q_values,
        "interaction_probability": model.inclusion_probabilities,
        "interaction_discovery": pd.Series(numbers, dtype="Int64").reindex(names),
    }
    table = pd.DataFrame(columns, names)
    return table.sort_values(["interaction_discovery", "interaction_p_value"], kind="stable")


def _summarize_effect(trial: Trial, is_member: Array, alpha: float) -> dict[str, float]:
    """Return the row of `EffectByThirds.table` for the units in the mask `is_member`."""
    effect, lower, upper = estimate_treatment_effect(trial, is_member, alpha)
    n_treated = int(trial.arm[is_member].sum())
    return {
        "n_reference": int(is_member.sum()) - n_treated,
        "n_treated": n_treated,
        "effect": effect,
        "effect_lower": lower,
        "effect_upper": upper,
    }


def _estimate_by_thirds(
    dataset: Dataset,
    treatment: Treatment,
    trial: Trial,
    alpha: float,
    n_folds: int,
    sampler_params: dict[str, Any],
    context: RunContext,
) -> EffectByThirds:
    """Predict each sample's treatment effect out of fold, and estimate the effect in each third of the units."""
    fold_labels = assign_fold_labels(dataset, n_folds, context.config.seed, context.custom_folds)
    evaluate_fold = partial(_predict_relative_effects, dataset, treatment, sampler_params | FAST_SAMPLER_PARAMS)
    fold_predictions, _ = run_folds(
        evaluate_fold, dataset, fold_labels, context, label="Cross-validating the interactions", has_references=False
    )
    predictions = pd.concat(fold_predictions).sort_index().to_numpy()

    unit_predictions = predictions
    if dataset.design.unit_ids is not None:
        unit_predictions = build_averaging_matrix(dataset.design.unit_ids, np.ones(dataset.n_samples)) @ predictions
    rows = dataset.fit_data.units.row_indices
    third_codes = np.searchsorted(np.quantile(unit_predictions[rows], [1 / 3, 2 / 3]), unit_predictions)
    effects = [_summarize_effect(trial, third_codes[rows] == code, alpha) for code in range(len(THIRDS))]
    sample_columns = {
        "fold": fold_labels.to_numpy(),
        "arm": treatment.get_arms(dataset),
        "relative_effect": predictions,
        "third": np.array(THIRDS)[dataset.design.expand_to_rows(third_codes)],
    }
    return EffectByThirds(
        pd.DataFrame(effects, pd.Index(THIRDS, name="third")), pd.DataFrame(sample_columns, dataset.X.index)
    )


def _predict_relative_effects(
    dataset: Dataset, treatment: Treatment, sampler_params: dict[str, Any], fold_data: FoldData
) -> pd.Series:
    """Return by row index each held-out sample's predicted effect, less the median one in its stratum.

    The average effect is left out: its estimate in a training set falls as the effect in the held-out fold rises.
    """
    training = fold_data.training
    model = JointModel.fit(_build_trial(training, treatment), progress=fold_data.progress, **sampler_params)
    coefs = training.fit_data.expand_to_all_features(model.coefs)
    effects = pd.Series(np.nan, range(dataset.n_samples))
    effects.iloc[fold_data.fold.get_training_rows(dataset.n_samples)] = training.X.to_numpy() @ coefs
    effects.iloc[fold_data.fold.test] = fold_data.X_test.to_numpy() @ coefs
    strata = get_centering_strata(dataset.design)
    medians = effects.median() if strata is None else effects.groupby(strata).transform("median")
    return (effects - medians).iloc[fold_data.fold.test]
