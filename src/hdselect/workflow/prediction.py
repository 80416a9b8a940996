"""The file that `hdselect predict` writes."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from hdselect.core.atomic import write_files
from hdselect.errors import InputError, format_option
from hdselect.io.csv_writer import encode_csv
from hdselect.workflow.output_directory import PREDICTIONS_FILE


def write_predictions(
    predictions: pd.DataFrame, results: Path, out: Path | None, data_paths: Iterable[Path], *, force: bool
) -> Path:
    """Write `predictions` to the file or directory `out`, or else beside the model in `results`, and return the path.

    Raise `InputError` if that would replace `results`, one of `data_paths` or, without `force`, different content.
    """
    model_directory = results if results.is_dir() else results.parent
    output_path = out or model_directory / PREDICTIONS_FILE
    if output_path.is_dir():
        output_path /= PREDICTIONS_FILE
    hint = f"Name another file with {format_option('out')}"
    if output_path.resolve() in [path.resolve() for path in (results, *data_paths)]:
        raise InputError(f"{output_path} is an input file. {hint}.")
    content = encode_csv(predictions)
    if output_path.exists() and not force and output_path.read_bytes() != content:
        raise InputError(
            f"{output_path} exists with different content. {hint}, or replace it with {format_option('force', True)}."
        )
    write_files(output_path.parent, {output_path.name: content})
    return output_path
