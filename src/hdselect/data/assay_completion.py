"""Add to a new table the inputs of a preparation that it implies: unlisted taxa, and the wavelengths of training."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.core.spectral_axis import compute_local_steps, parse_positions
from hdselect.data.inference.column_types import ColumnReader
from hdselect.data.raw_assay import FittedAssayTransformer
from hdselect.errors import InputError
from hdselect.io import column_lookup
from hdselect.io.lazy_columns import load_requested_columns
from hdselect.io.messages import DataMessage, format_count, format_list
from hdselect.io.table import RawTable

# How far a wavelength of training may be from a measured one, in steps of training's grid. Heuristics: a spline
# cannot restore a peak that falls between two measurements, and is less reliable beyond the last one.
_MAX_INTERPOLATION_STEPS = 2
_MAX_EXTRAPOLATION_STEPS = 1
_MAX_ABSENT_SHARE = 0.9
"""Bounds the share of absent taxa, so that one failed training sample admits no table of a few columns. Heuristic."""
# The prefixes that say nothing about a column: none, and the X that R puts before a numeric name.
_NEUTRAL_PREFIXES = {"", "x"}


def select_completable(
    transformers: Sequence[FittedAssayTransformer], columns: list[str]
) -> list[FittedAssayTransformer]:
    """Return those `transformers` of a model's input `columns` whose absent inputs `complete_assays` can supply."""
    return [item for item in transformers if item.preparation.name in _COMPLETERS and item.input_names[0] in columns]


def complete_assays(
    table: RawTable, transformers: Sequence[FittedAssayTransformer], prefix: str, notes: list[DataMessage]
) -> RawTable:
    """Return `table`, whose features have `prefix` in the model, with the absent inputs of `transformers`."""
    for transformer in transformers:
        preparation = transformer.preparation
        if not transformer.input_names[0].startswith(prefix):
            continue
        names = [name.removeprefix(prefix) for name in transformer.input_names]
        table = load_requested_columns(table, names)
        if absent := column_lookup.find_missing_names(names, [column_lookup.deduplicate_names(table.names)]):
            table = _COMPLETERS[preparation.name](table, preparation, names, absent, notes)
    return table


def _add_unlisted_taxa(
    table: RawTable, preparation: Any, names: list[str], absent: list[str], notes: list[DataMessage]
) -> RawTable:
    """Return `table` with zeros for `absent`. Raise `InputError` if its samples could not plausibly lack them all."""
    # A model of an earlier release has no prevalences, so each taxon counts equally.
    prevalences = getattr(preparation, "prevalences_", np.ones(len(names)))
    absent_share = prevalences[pd.Index(names).isin(absent)].sum() / prevalences.sum()
    # Each further sample lists more taxa. The square root is a heuristic between identical and independent samples.
    max_share = max(preparation.spare_share, getattr(preparation, "max_absent_share_", 0) / np.sqrt(len(table)))
    description = f"{len(absent):,} of the {format_count(len(names), 'taxon', 'taxa')} that the model reads"
    if absent_share > min(max_share, _MAX_ABSENT_SHARE):
        common = pd.Series(prevalences, names)[absent].sort_values(ascending=False, kind="stable").index
        raise InputError(
            f"{table.source} lacks {description} ({format_list(common.tolist(), 3)}), too many of the common ones to "
            f"be absent from {format_count(len(table), 'sample')}. Give the whole raw table, with the names of "
            "training; if those taxa are absent, list them with zeros."
        )
    text = f"{table.source} does not list {description}, so they were taken as zero: {format_list(absent, 3)}."
    notes.append(DataMessage("unlisted_taxa", text, absent, warning=True))
    return table.append_columns(absent, np.zeros((len(table), len(absent))))


def _add_training_wavelengths(
    table: RawTable, _: Any, names: list[str], absent: list[str], notes: list[DataMessage]
) -> RawTable:
    """Return `table` with `absent` interpolated. Raise `InputError` if its grid does not cover that of `names`."""
    training_positions, training_prefix, training_suffix = parse_positions(names)
    if np.isnan(training_positions).any():
        return table
    if not table.has_header and table.ids is None and pd.Index(table.numbers[0]).is_monotonic_increasing:
        table = table.promote_first_row()  # A header of wavelengths looks like data.
    positions, prefix, suffix = parse_positions(table.names)
    positions, columns = np.unique(positions, return_index=True)
    positions, columns = positions[~np.isnan(positions)], columns[~np.isnan(positions)]
    prefixes = {text.strip().lower() for text in (prefix, training_prefix)}
    suffixes = {text.strip(" ._").lower() for text in (suffix, training_suffix)} - {""}
    is_same_axis = (len(prefixes) == 1 or prefixes <= _NEUTRAL_PREFIXES) and len(suffixes) <= 1
    if not table.has_header or not is_same_axis or len(positions) < 2:
        return table

    grid = np.unique(training_positions)
    targets = pd.Series(training_positions, names)[absent].to_numpy()
    steps = np.interp(targets, grid[:-1], compute_local_steps(grid))
    upper = np.searchsorted(positions, targets).clip(1, len(positions) - 1)
    distances = np.minimum(np.abs(targets - positions[upper - 1]), np.abs(targets - positions[upper]))
    is_outside = (targets < positions[0]) | (targets > positions[-1])
    is_uncovered = distances > np.where(is_outside, _MAX_EXTRAPOLATION_STEPS, _MAX_INTERPOLATION_STEPS) * steps
    grids = f"{_describe_grid(positions)}, where training had {_describe_grid(grid)}"
    if is_uncovered.any():
        uncovered = np.array(absent)[is_uncovered].tolist()
        raise InputError(
            f"{table.source} has {grids}. Nothing was measured near {format_list(uncovered, 3)}, so those cannot be "
            "interpolated. Give the whole raw table, with spectra that cover the range of training."
        )
    spectra = np.column_stack([ColumnReader().read_numeric(table, column) for column in columns.tolist()])
    values = _interpolate_spectra(positions, spectra, targets)
    text = f"{table.source} has {grids}, so {format_count(len(absent), 'point')} of training's grid were interpolated."
    if is_outside.any():
        text += f" {format_list(np.array(absent)[is_outside].tolist())} lay within one step beyond its range."
    notes.append(DataMessage("interpolated_spectra", text, absent, warning=True))
    return table.append_columns(absent, values)


def _describe_grid(positions: Array) -> str:
    return f"{len(positions):,} points from {positions[0]:g} to {positions[-1]:g}"


def _interpolate_spectra(positions: Array, spectra: Array, targets: Array) -> Array:
    """Return `spectra` at `targets`, by cubic splines, which unlike lines keep peak heights and derivatives."""
    from scipy.interpolate import CubicSpline  # Only another grid needs this slow import.

    is_missing = np.isnan(spectra)
    is_usable = is_missing.mean(axis=1) <= 0.5  # The preparation refuses any other sample by name.
    for row in np.flatnonzero(is_usable & is_missing.any(axis=1)):
        is_observed = ~is_missing[row]
        spectra[row] = np.interp(positions, positions[is_observed], spectra[row, is_observed])
    values = CubicSpline(positions, np.nan_to_num(spectra), axis=1, bc_type="natural")(targets)
    return np.where(is_usable[:, None], values, np.nan)


_COMPLETERS: dict[str, Callable[[RawTable, Any, list[str], list[str], list[DataMessage]], RawTable]] = {
    "microbiome": _add_unlisted_taxa,
    "spectra": _add_training_wavelengths,
}
"""By the name of the preparation."""
