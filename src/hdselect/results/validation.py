"""The result of scoring a saved model on an external cohort."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from hdselect.arrays import Array
from hdselect.io.messages import DataMessage
from hdselect.results.scores import PredictionScores

EFFECT_COLUMNS = ["effect", "effect_lower", "effect_upper"]
# An effect repeats if it has the direction of training and at most this p-value: the conventional level.
REPLICATION_ALPHA = 0.05
RECALIBRATED_MODEL_FILE = "recalibrated_model.npz"
RECALIBRATION_FOLD_COUNT = 5


class Recalibration(NamedTuple):
    """The refit of a model's intercept and slope to the cohort."""

    slopes: Array
    """The factor on the coefficients: one, or one for each of several outcomes."""
    scores: PredictionScores
    """Those of copies that were each refitted without the sample's fold."""


@dataclass(frozen=True, kw_only=True, eq=False)
class ValidationResult:
    """All numbers and tables of `hdselect validate`."""

    scores: PredictionScores
    predictions: pd.DataFrame
    """The content of scored_samples.csv."""
    effects: pd.DataFrame
    """The content of effects.csv."""
    variables: list[str]
    """The variables that the model uses, apart from the covariates."""
    covariates: list[str]
    training_score: float | None
    """The primary score in the cross-validation of the training samples, if there was one."""
    training_block_columns: list[str]
    """The columns within whose levels `training_score` compared samples."""
    is_overlap_checked: bool
    """Whether the samples are known not to be training samples."""
    notes: list[DataMessage]
    settings: Mapping[str, Any]
    inputs: list[dict[str, Any]]
    """The path and checksum of each input file, the model last."""
    recalibration: Recalibration | None = None
