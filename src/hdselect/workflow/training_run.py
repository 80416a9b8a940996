"""What `validate` takes from an analysis: its models and its record, from an output directory or a `Result`."""

import json
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from hdselect.core.atomic import compute_checksum
from hdselect.data.loader import describe_file
from hdselect.errors import InputError, format_option
from hdselect.results.scores import COVARIATE_MODEL, FULL_MODEL, RIDGE_MODEL
from hdselect.workflow.output_directory import RECORD_FILE, serialize_json
from hdselect.workflow.persistence import get_model_file_name, load, resolve_model_path, serialize_model
from hdselect.workflow.result import Result
from hdselect.workflow.saved_model import SavedModel

_REFERENCE_MODELS = (FULL_MODEL, RIDGE_MODEL, COVARIATE_MODEL)


@dataclass(frozen=True)
class TrainingRun:
    """A model to validate, with what else its analysis saved."""

    model: SavedModel
    reference_models: dict[str, SavedModel]
    record: dict[str, Any]
    """The content of run.json or, for a model file alone, the column roles that it holds."""
    model_input: dict[str, Any]
    """The path and checksum of the model."""


def load_training_run(results: Result | str | PathLike[str], model_name: str | None) -> TrainingRun:
    """Return the model `model_name` of a `Result`, an output directory or a model file; by default the main one."""
    if not isinstance(results, str | PathLike):
        return _convert_result(results, model_name)
    path = Path(results)
    model = load(path, model_name)
    reference_models = {
        name: load(path / get_model_file_name(name))
        for name in _REFERENCE_MODELS
        if name != model_name and (path / get_model_file_name(name)).is_file()
    }
    if (path / RECORD_FILE).is_file():
        record = json.loads((path / RECORD_FILE).read_bytes())
    else:
        record = {"settings": {"outcome": model.outcomes, **model.role_options}, "covariates": model.covariates}
    return TrainingRun(model, reference_models, record, describe_file(resolve_model_path(path, model_name)))


def _convert_result(result: Any, model_name: str | None) -> TrainingRun:
    if not isinstance(result, Result):
        raise InputError(
            "results must be the Result of hdselect.analyse, or the path of an output directory or a model.npz file; "
            f"got {type(result).__name__}."
        )
    if result.model is None:
        raise InputError("This Result is of a comparison, and has no model to validate.")
    estimators = result.analysis.reference_models
    models = {name: result.extract_model(estimators[name]) for name in _REFERENCE_MODELS if name in estimators}
    if model_name not in (None, "panel", *models):
        raise InputError(f"This Result has no {model_name} model; leave out {format_option('model')}.")
    model = models.pop(model_name or "panel", result.model)
    model_input = {"path": "results", "object": None, "sha256": compute_checksum(serialize_model(model))}
    return TrainingRun(model, models, json.loads(serialize_json(result.record)), model_input)
