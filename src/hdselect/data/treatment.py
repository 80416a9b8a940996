"""The treatment of a two-arm study: a 0/1 covariate of the `Dataset`, whose levels are the arms."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.core.outcomes import Multiclass, MultiOutput
from hdselect.data.dataset import Dataset
from hdselect.data.encoding import CategoryEncoder
from hdselect.data.extra_covariates import find_categorical_covariates
from hdselect.data.inference.column_types import format_value_counts
from hdselect.data.outcome import get_level_sort_key
from hdselect.errors import InputError, format_option, format_parameter_name
from hdselect.io.messages import DataMessage, format_count
from hdselect.stats.clusters import count_distinct
from hdselect.stats.residualization import Residualizer

_NOTE_KIND = "treatment"
_MIN_ARM_SIZE = 5
"""Independent units per arm. Heuristic: fewer estimate no slope within the arm."""


class Treatment(NamedTuple):
    """The names of the treatment's column and arms."""

    column: str
    """Its key in `Dataset.encoding`."""
    indicator: str
    """The covariate in X that is 1 in the treated arm."""
    reference_arm: str
    treated_arm: str

    def get_arms(self, dataset: Dataset) -> Array:
        """Return the label of each sample's arm."""
        return np.where(dataset.X[self.indicator].to_numpy() == 1, self.treated_arm, self.reference_arm)


def find_treatment(dataset: Dataset) -> Treatment | None:
    """Return the treatment that `dataset.source` names, if any. Raise `InputError` unless it has two arms."""
    name = dataset.source.treatment
    if not name:
        return None
    option = format_parameter_name("treatment")
    columns = find_categorical_covariates(dataset, [name])
    if len(columns) > 1:
        raise InputError(f"{option} takes one column; {name} matches {len(columns)}.")
    if not columns:
        raise InputError(f"{option} needs two arms, but {name} does not vary among the samples.")
    [column] = columns
    category = dataset.encoding[column]
    if len(category.levels) > 2:
        example = format_option("where", f"{name}={','.join(sorted(category.levels)[:2])}")
        raise InputError(
            f"{option} compares two arms, but {name} has {len(category.levels):,}: "
            f"{format_value_counts(dataset.restore_input_column(column))}. Choose two, as in {example}."
        )
    reference_arm, treated_arm = category.levels
    return Treatment(column, category.get_feature_names(column)[0], reference_arm, treated_arm)


def resolve_treatment(dataset: Dataset) -> Dataset:
    """Return `dataset` with any control arm or lower number as the reference, and a note that names the arms."""
    treatment = find_treatment(dataset)
    if treatment is None:
        return dataset
    if _get_arm_sort_key(treatment.treated_arm) < _get_arm_sort_key(treatment.reference_arm):
        return resolve_treatment(_swap_arms(dataset, treatment))
    n_treated = int(dataset.X[treatment.indicator].sum())
    text = (
        f"The treatment is {treatment.column}: {treatment.treated_arm} ({format_count(n_treated, 'sample')}) against "
        f"the reference arm {treatment.reference_arm} ({dataset.n_samples - n_treated:,})."
    )
    notes = [note for note in dataset.notes if note.kind != _NOTE_KIND]
    return replace(dataset, notes=[*notes, DataMessage(_NOTE_KIND, text, [treatment.column])])


def _get_arm_sort_key(label: str) -> tuple[bool, float]:
    """Return a key that puts a control such as "placebo" first, and then numbers in their order."""
    is_control = len(label) > 1 and get_level_sort_key(label, None)[0] < 0  # One letter, such as F, is only a code.
    return not is_control, float(np.nan_to_num(pd.to_numeric(label, errors="coerce"), nan=np.inf))


def _swap_arms(dataset: Dataset, treatment: Treatment) -> Dataset:
    """Return `dataset` with the treated arm of `treatment` as the reference level."""
    category = replace(dataset.encoding[treatment.column], levels=[treatment.treated_arm, treatment.reference_arm])
    [indicator] = category.get_feature_names(treatment.column)
    X = dataset.X.rename(columns={treatment.indicator: indicator})
    X[indicator] = 1 - X[indicator]
    encoding = dataset.encoding | {treatment.column: category}
    encoding_notes = CategoryEncoder(encoding).build_notes()
    return replace(
        dataset,
        X=X,
        covariates=[indicator if name == treatment.indicator else name for name in dataset.covariates],
        pipeline=replace(dataset.pipeline, encoding=encoding),
        notes=[new for note in dataset.notes for new in (encoding_notes if note.kind == "encoded" else [note])],
    )


def check_no_replicates_across_arms(dataset: Dataset) -> None:
    """Raise `InputError` if rows of different arms would be averaged, because they share a group and an outcome."""
    treatment = find_treatment(dataset)
    if treatment is None or dataset.design.unit_ids is None:
        return
    arm_codes = dataset.X[treatment.indicator].to_numpy(np.intp)
    if count_distinct(arm_codes, dataset.design.unit_ids).max() > 1:
        raise InputError(
            f"Some groups have rows with the same {dataset.outcome} in both arms of {treatment.column}. Such rows are "
            "not replicates, and cannot be averaged. If the groups are sites or families, give their column to "
            f"{format_option('strata')} in place of {format_option('groups')}. For a crossover trial, analyse one row "
            "per subject, with the difference between the arms as the outcome."
        )


def check_effect_estimable(dataset: Dataset, treatment: Treatment) -> None:
    """Raise `InputError` unless the outcome type and the design allow an estimate of the treatment effect."""
    if dataset.kind in (Multiclass, MultiOutput):
        hint = f" {format_option('positive', 'VALUE')} sets one class against the rest." if dataset.classes else ""
        raise InputError(f"{format_parameter_name('treatment')} cannot take {dataset.kind.description}.{hint}")
    units = dataset.fit_data.units
    rows = units.row_indices
    arm_index = dataset.X.columns.get_loc(treatment.indicator)
    arm = units.get_columns(np.array([arm_index]))[rows, 0]
    for code, label in enumerate([treatment.reference_arm, treatment.treated_arm]):
        size = len(np.unique(units.cluster_ids[arm == code]))
        if size < _MIN_ARM_SIZE:
            raise InputError(
                f"The arm {treatment.column} = {label} has too few {units.cluster_noun}: {size}, and interactions "
                f"need at least {_MIN_ARM_SIZE}."
            )
    covariates = units.get_columns(np.setdiff1d(units.covariate_indices, arm_index))[rows].T
    blocks = units.outcome.take(rows).blocks
    for terms, cause in (
        (covariates[:0], "is constant within each stratum or set"),
        (covariates, "follows from the covariates"),
    ):
        if not Residualizer(terms, len(rows), blocks=blocks).compute_residuals(arm[None]).any():
            raise InputError(f"The treatment {treatment.column} {cause}, so its effect cannot be estimated.")
