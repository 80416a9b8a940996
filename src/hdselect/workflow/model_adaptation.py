"""Adapt a saved model to a new cohort: the options `harmonize` and `substitute`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hdselect.data.harmonization import compute_moments
from hdselect.data.substitutes import select_substitutes
from hdselect.errors import InputError, format_parameter_name
from hdselect.io import column_lookup
from hdselect.io.table import RawTable
from hdselect.workflow.stratum_labels import read_respelled_labels

if TYPE_CHECKING:
    from hdselect.workflow.saved_model import SavedModel

type SubstituteRequests = str | Sequence[str] | Mapping[str, str]


def adapt_model(
    model: SavedModel, harmonize: bool | None, strata: str | None, substitute: SubstituteRequests | None = None
) -> SavedModel:
    """Return `model` with a pipeline that standardises each of the new `strata`, and reads the named substitutes."""
    if harmonize:
        model = _enable_harmonization(model, strata)
    if substitute:
        selected = select_substitutes(substitute, model.pipeline.substitutes)
        if harmonize:  # Standardising has removed the differences between strata.
            selected = {member: item._replace(stratum_intercepts={}) for member, item in selected.items()}
        model = replace(model, pipeline=replace(model.pipeline, active_substitutes=selected))
    return model


def freeze_cohort_moments(model: SavedModel, table: RawTable) -> SavedModel:
    """Return a `model` that standardises each cohort as one that holds the moments of the cohorts in `table`.

    It then predicts even one further sample of those cohorts, whatever other samples are in the file.
    """
    pipeline = model.pipeline
    harmonization = pipeline.harmonization
    if harmonization is None or not harmonization.estimates_moments:
        return model
    names = harmonization.feature_names
    unscaled = replace(
        pipeline, harmonization=None, active_substitutes={}, medians=dict.fromkeys(pipeline.medians, np.nan)
    )
    absent = set(column_lookup.find_missing_names(names, [column_lookup.deduplicate_names(table.names)]))
    present = [name for name in names if name not in absent]
    required = list(set(pipeline.list_model_features()).intersection(names))
    values = pd.DataFrame(unscaled.transform_table(table, required, [], extrapolate=True), columns=required)
    with suppress(InputError):  # A fault in a column that the model does not use must not stop the refit.
        readable = list({*required, *present})
        values = pd.DataFrame(unscaled.transform_table(table, readable, [], extrapolate=True), columns=readable)
    strata = read_respelled_labels(pipeline.strata_column, model.baselines, table)
    matrix = values.reindex(columns=names).to_numpy()
    moments = {label: compute_moments(matrix[strata == label]) for label in dict.fromkeys(strata.tolist())}
    harmonization = replace(harmonization, stratum_moments=moments, estimates_moments=False)
    strata_column = pipeline.strata_column if any(strata) else None
    return replace(model, pipeline=replace(pipeline, harmonization=harmonization, strata_column=strata_column))


def _enable_harmonization(model: SavedModel, strata: str | None) -> SavedModel:
    pipeline = model.pipeline
    harmonization = pipeline.harmonization
    if harmonization is None:
        raise InputError(
            f"{format_parameter_name('harmonize')} needs each variable's mean and standard deviation in training, "
            "which this model does not hold: it was saved by an earlier release, or from an estimator alone. Repeat "
            "the analysis with this release."
        )
    baselines = model.baselines
    competing_hazards = model.competing_hazards
    if baselines is not None and not harmonization.stratum_moments:
        # These baselines offset each stratum's own level of the variables, which standardising removes.
        baselines = replace(baselines, offsets=np.zeros_like(baselines.offsets), cumulative_hazards=[])
        competing_hazards = [replace(hazard, baselines=None) for hazard in competing_hazards]
        if model.prevalence is not None:
            model = replace(model, stratum_prevalences=dict.fromkeys(baselines.labels, model.prevalence))
    pipeline = replace(pipeline, harmonization=replace(harmonization, stratum_moments={}, estimates_moments=True))
    if strata:
        origins = pipeline.column_origins
        origins = replace(origins, covariates={strata: None, **origins.covariates})
        pipeline = replace(pipeline, strata_column=strata, column_origins=origins)
    return replace(model, pipeline=pipeline, baselines=baselines, competing_hazards=competing_hazards)
