"""Write and read model.npz, which holds no pickle and loads in any later release."""

from __future__ import annotations  # `inspect.signature` would otherwise evaluate the type-checking imports.

import io
import json
import zipfile
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hdselect import __version__
from hdselect.arrays import Array
from hdselect.core.atomic import check_committed, write_files
from hdselect.errors import InputError, format_option
from hdselect.workflow.model_format import ARRAY_KEYS, FORMAT_VERSION, decode_model, encode_model
from hdselect.workflow.saved_model import SavedModel

if TYPE_CHECKING:  # Prediction must not import scikit-learn.
    from hdselect.core.selector import Selector

MODEL_FILE = "model.npz"
# In the JSON header, {_ARRAY_REFERENCE_KEY: name} stands for the array of that name in the archive.
_ARRAY_REFERENCE_KEY = "\0array"


def serialize_model(model: SavedModel) -> bytes:
    """Return the content of a model.npz file: the arrays of `model`, and a JSON header with its other fields."""
    record = encode_model(model)
    arrays = {key: record.pop(key) for key in ARRAY_KEYS}

    def store_array(array: Array) -> dict[str, str]:
        name = f"state_{len(arrays)}"
        arrays[name] = array
        return {_ARRAY_REFERENCE_KEY: name}

    versions = {"format_version": FORMAT_VERSION, "hdselect_version": __version__}
    header = json.dumps(versions | record, default=store_array)
    stream = io.BytesIO()
    # This is `np.savez_compressed` at the fastest level; its own level takes seconds for the header of a dense model.
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in ({"header": np.array(header)} | arrays).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return stream.getvalue()


def save(estimator: Selector, path: str | PathLike[str]) -> None:
    """Save what a fitted estimator needs to predict, as an .npz file that holds no code.

    Parameters
    ----------
    estimator : any fitted estimator of hdselect
    path : path
    """
    path = Path(path)
    write_files(path.parent, {path.name: serialize_model(SavedModel.from_estimator(estimator))})


def get_model_file_name(name: str) -> str:
    """Return the file name of the model `name` in an output directory. "panel" is the main model."""
    return MODEL_FILE if name == "panel" else f"{name}_{MODEL_FILE}"


def resolve_model_path(path: Path, model: str | None) -> Path:
    """Return the file of `model`, by default the main one, if `path` is an output directory, and otherwise `path`."""
    return path / get_model_file_name(model or "panel") if path.is_dir() else path


def load(path: str | PathLike[str], model: str | None = None) -> SavedModel:
    """Load a model from a file that `save` wrote, or from the output directory of an analysis.

    Parameters
    ----------
    path : path
    model : {"panel", "full"}, optional
        Which of the two models that `hdselect analyse` saves; by default the panel.

    Returns
    -------
    SavedModel
    """
    path = Path(path)
    check_committed(path)
    if model is not None and not (path / get_model_file_name(model)).exists():
        raise InputError(f"{path} is not an output directory with a {model} model; leave out {format_option('model')}.")
    path = resolve_model_path(path, model)
    try:
        with path.open("rb") as stream, np.load(stream, allow_pickle=False) as archive:
            record = json.loads(
                archive["header"].item(),
                object_hook=lambda item: archive[item[_ARRAY_REFERENCE_KEY]] if _ARRAY_REFERENCE_KEY in item else item,
            )
            format_version = record.pop("format_version")
            package_version = record.pop("hdselect_version")
            if format_version <= FORMAT_VERSION:
                return SavedModel(**decode_model(record | {key: archive[key] for key in ARRAY_KEYS}, format_version))
    except ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile:
        raise InputError(f"{path} is not a model saved by hdselect, or it is damaged.") from None
    raise InputError(f"{path} was saved by hdselect {package_version} in a newer format. Upgrade hdselect to load it.")
