"""Read the cohort on which a saved model is validated, with the column roles of its training."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.core import inputs
from hdselect.core.design import StudyDesign
from hdselect.core.fit_data import FitData
from hdselect.core.outcomes import Binary, MultiOutput, Outcome, Survival
from hdselect.data.options import DatasetOptions
from hdselect.data.strata import is_nested
from hdselect.data.validation_loader import load_validation_data
from hdselect.errors import InputError, format_option
from hdselect.io.messages import DataMessage
from hdselect.io.table import RawTable
from hdselect.workflow.saved_model import SavedModel
from hdselect.workflow.stratum_labels import read_stratum_labels


@dataclass(frozen=True)
class Cohort:
    """The new samples."""

    table: RawTable
    y: Any
    """The outcome in its original units, indexed by sample ID."""
    target: Outcome
    """The outcome on the model's scale."""
    groups: Array | None
    strata: pd.Series | None
    group_column: str | None


def read_cohort(
    source: DatasetOptions,
    training_settings: Mapping[str, Any],
    saved: SavedModel,
    reference_models: Iterable[SavedModel],
    sample_ids: pd.Index | None = None,
) -> tuple[Cohort, list[DataMessage]]:
    """Return the cohort and its data messages.

    The columns of `saved` are required. Those of `reference_models`, and the groups, weights and strata of training,
    are read if the files have them.
    """
    source = _fill_outcome_options(source, training_settings)
    needs_event = saved.outcome_type is Survival
    if needs_event != bool(source.event):
        raise InputError(
            f"This model is of {saved.outcome_type.description}, so it {'needs' if needs_event else 'takes no'} "
            f"{format_option('event')}."
        )
    notes: list[DataMessage] = []
    optional_roles = {
        role: training_settings[role]
        for role in ("groups", "weights")
        if training_settings.get(role) and not getattr(source, role)
    }
    model_columns = [name for model in reference_models for name in model.columns]
    if saved.sample_hashes is not None:  # A recalibrated copy adds the cohort to its hashes.
        model_columns += saved.sample_hashes.columns
    table, y, groups, weights, strata = load_validation_data(
        source,
        saved.pipeline,
        saved.columns,
        [str(label) for label in saved.classes],
        notes,
        saved.sample_hashes,
        optional_columns=[*model_columns, *saved.optional_columns],
        optional_roles=optional_roles,
        sample_ids=sample_ids,
    )
    labels = read_stratum_labels(saved.baselines, table)
    if strata is None and labels is not None and saved.baselines is not None:
        strata = pd.Series(np.where(labels == "", "missing", labels), y.index, name=saved.baselines.column)
    group_column = source.groups or optional_roles.get("groups")
    target = _build_target(y, weights, saved)
    return Cohort(table, y, target, inputs.encode_groups(groups, len(table)), strata, group_column), notes


def resolve_cohort_design(cohort: Cohort, X: pd.DataFrame, notes: list[DataMessage]) -> StudyDesign:
    """Return the design of `cohort`, whose model variables are `X`. Blocks that allow no comparison are dropped."""
    values = X.to_numpy() if X.shape[1] else np.zeros((len(X), 1))
    fit_data = FitData(values, cohort.target, np.arange(0))
    if cohort.strata is not None and is_nested(cohort.strata.to_numpy(), cohort.target.encode_values()):
        name = cohort.strata.name
        text = f"The outcome is the same within each {name}, so the score cannot tell the model's skill from {name}."
        notes.append(DataMessage("confounded_strata", text, [name], warning=True))
        return fit_data.with_design(cohort.groups, None).design
    return fit_data.with_design(cohort.groups, cohort.strata).design


def _fill_outcome_options(source: DatasetOptions, training_settings: Mapping[str, Any]) -> DatasetOptions:
    """Return `source` with the outcome, event and event value of training, where it names none."""
    options: dict[str, Any] = {
        name: getattr(source, name) or training_settings.get(name) for name in ("outcome", "event", "event_value")
    }
    if not options["outcome"]:
        raise InputError(f"This model does not record its outcome's column. Name it with {format_option('outcome')}.")
    return replace(source, **options)


def _build_target(y: Any, weights: Array | None, saved: SavedModel) -> Outcome:
    """Return `y` as an `Outcome` on the scale of the model `saved`."""
    if saved.coef.ndim == 2 and not saved.classes:
        return MultiOutput(y.to_numpy(np.float64), inputs.validate_sample_weight(weights, len(y)))
    y = saved.pipeline.transform_outcome(y)
    if saved.pipeline.outcome_ceiling is not None and not np.isfinite(y).all():
        raise InputError(f"The model needs outcomes below its ceiling of {saved.pipeline.outcome_ceiling:g}.")
    classes = None
    if saved.classes:  # A binary outcome has been coded as 0 and 1.
        classes = np.arange(2) if saved.outcome_type is Binary else np.array(saved.classes).astype(str)
    outcome = inputs.build_outcome(y, len(y), weights, classes=classes, require_informative=False)
    if len(np.unique(outcome.encode_values())) < 2:
        raise InputError("The outcome is the same in every new sample, so no prediction can be scored.")
    return outcome


def check_input_files(
    files: list[dict[str, Any]], record: dict[str, Any], source: DatasetOptions, notes: list[DataMessage]
) -> None:
    """Detect training samples by the files' checksums and `where`, for when their values cannot identify them."""
    training_files = {(file["sha256"], file["object"]) for file in record.get("inputs", ())}
    if not all((file["sha256"], file["object"]) in training_files for file in files):
        return
    conditions = set(source.where)
    training_conditions = set(record.get("settings", {}).get("where") or ())
    if conditions <= training_conditions or training_conditions <= conditions:
        raise InputError(
            "These are the files that the model was fitted to, and the selected rows include training samples. "
            f"Give other files, or select only new samples with {format_option('where')}."
        )
    text = (
        f"These are the files that the model was fitted to. Check that {format_option('where')} excludes the training "
        f"samples, which were selected by {' and '.join(sorted(training_conditions))}."
    )
    notes.append(DataMessage("training_data", text, warning=True))
