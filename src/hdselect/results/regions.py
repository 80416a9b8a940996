"""Regions of ordered variables: runs of selected or associated ones along a spectrum or the chromosomes."""

from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.data.dataset import Dataset
from hdselect.data.feature_coordinates import FeatureAxis, Region, infer_axis

# On a spectrum, a region continues over this many consecutive variables that are not marked; a heuristic.
MAX_REGION_GAP = 2
# Names without a unit are a spectrum if neighbours have at least this median absolute correlation; a heuristic.
_MIN_NEIGHBOR_CORRELATION = 0.5
# The approximate number of neighbouring pairs from which that median is estimated. It bounds the time.
_N_SAMPLED_PAIRS = 200
# At most this proportion of all variables counts as peaks; a heuristic.
_MAX_PEAK_PROPORTION = 0.1
# Spectra count as centred if their means vary by less than this proportion of their range, which is rounding error.
_CENTERING_TOLERANCE = 1e-6

# The columns that can hold the evidence for a variable, in order of preference.
_EVIDENCE_COLUMNS = {
    "selected": ("importance", "percent_chosen", "inclusion_probability", "methods_selecting", "p_value"),
    "associated": ("association_p_value", "p_value"),
}
# Many sentences name regions, and inferring the axis of a genome takes a second.
_AXIS_CACHE: WeakKeyDictionary[Dataset, FeatureAxis | None] = WeakKeyDictionary()


class MeanSpectrum(NamedTuple):
    """The mean of the spectra as the file has them: before any preparation, and with the ranges that it dropped."""

    axis: FeatureAxis
    values: Array
    """In the order of `axis`."""


@dataclass(frozen=True, eq=False)
class Regions:
    """The evidence along an axis, and the regions that the marked variables form."""

    axis: FeatureAxis
    marked_column: str
    """The column of the variable table that marks variables: "selected" or "associated"."""
    evidence_column: str
    """The column from which the evidence is derived."""
    profile: pd.DataFrame
    """`is_marked`, `in_panel`, `rank`, `evidence` and `sign` of each variable, in the order of the axis."""
    marked_variables: pd.Index
    """By decreasing evidence."""
    peaks: list[Region]
    """The regions of the strongest evidence. Where most of a spectrum is marked, they say more than `table`."""
    table: pd.DataFrame
    """One row per region, that of the strongest variable first: the content of regions.csv."""
    mean_spectrum: MeanSpectrum | None
    """None on a genome, and for spectra that were centred."""


def get_feature_axis(dataset: Dataset) -> FeatureAxis | None:
    """Return the spectrum or the chromosomes on which the predictors lie, or None if they are unordered."""
    if dataset not in _AXIS_CACHE:
        axis = infer_axis(dataset.X.columns.drop(dataset.covariates), dataset.positions)
        # Numbers without a unit could still be identifiers.
        is_confirmed = axis is not None and (axis.unit or _has_correlated_neighbors(dataset, axis))
        _AXIS_CACHE[dataset] = axis if is_confirmed else None
    return _AXIS_CACHE[dataset]


def _has_correlated_neighbors(dataset: Dataset, axis: FeatureAxis) -> bool:
    names = axis.coordinates.index
    step = max(1, len(names) // _N_SAMPLED_PAIRS)
    left = pd.DataFrame(dataset.X[names[:-1:step]].to_numpy())
    right = pd.DataFrame(dataset.X[names[1::step]].to_numpy())
    return bool(left.corrwith(right).abs().median() >= _MIN_NEIGHBOR_CORRELATION)


def find_regions(variables: pd.DataFrame, dataset: Dataset, marked_column: str = "selected") -> Regions | None:
    """Return the regions of the rows of the ranked table `variables` that `marked_column` marks.

    Return None if the predictors of `dataset` lie on no axis.
    """
    axis = get_feature_axis(dataset)
    if axis is None:
        return None
    evidence_column = next((name for name in _EVIDENCE_COLUMNS[marked_column] if name in variables), "coefficient")
    has_direction = "effect" in variables and "effect_class" not in variables
    columns = {
        "is_marked": variables[marked_column],
        "in_panel": variables.get("in_panel", False),
        "rank": np.arange(1, len(variables) + 1),
        "evidence": _compute_evidence(variables[evidence_column], dataset),
        "sign": np.sign(variables["effect"].fillna(0)) if has_direction else 0,
    }
    profile = pd.DataFrame(columns).astype({"is_marked": int, "in_panel": int})
    profile = profile.reindex(axis.coordinates.index, fill_value=0).astype({"is_marked": bool, "in_panel": bool})
    marked = profile[profile["is_marked"]].sort_values(["evidence", "rank"], ascending=[False, True])
    peaks = _find_peaks(axis, marked["evidence"])
    table = _build_region_table(axis, marked, peaks)
    mean_spectrum = None if axis.is_genome else _compute_mean_spectrum(dataset, axis)
    return Regions(axis, marked_column, evidence_column, profile, marked.index, peaks, table, mean_spectrum)


def _compute_mean_spectrum(dataset: Dataset, axis: FeatureAxis) -> MeanSpectrum | None:
    """Return the mean of the unprepared columns behind `axis`, or None if they were centred."""
    spectra = dataset.X
    for assay in dataset.raw_assays:
        if axis.coordinates.index.isin(assay.input_names).all():
            spectra = pd.DataFrame(assay.values.matrix, columns=assay.input_names)
            axis = infer_axis(assay.input_names, None) or axis
    spectra = spectra[axis.coordinates.index]
    means = spectra.astype(np.float64).mean()
    if means.max() - means.min() <= _CENTERING_TOLERANCE * (spectra.max(axis=None) - spectra.min(axis=None)):
        return None
    return MeanSpectrum(axis, means.to_numpy())


def _compute_evidence(column: pd.Series, dataset: Dataset) -> pd.Series:
    """Convert a `column` of the variable table to a non-negative score that grows with the evidence."""
    if column.name == "coefficient":
        nonzero = column[column != 0]
        return (nonzero * dataset.X[nonzero.index].std()).abs().reindex(column.index, fill_value=0)
    values = column.astype(float)
    if column.name.endswith("p_value"):
        values = -np.log10(values.clip(lower=np.finfo(float).tiny))
    return values.fillna(0)


def _find_peaks(axis: FeatureAxis, evidence: pd.Series) -> list[Region]:
    """Return the regions of the highest values of the descending `evidence` that reach half of its maximum."""
    cutoff = evidence.iloc[: 1 + int(_MAX_PEAK_PROPORTION * len(axis.coordinates))].min()
    return axis.find_regions(evidence.index[evidence >= max(cutoff, evidence.max() / 2)], MAX_REGION_GAP)


def _build_region_table(axis: FeatureAxis, marked: pd.DataFrame, peaks: list[Region]) -> pd.DataFrame:
    """Return `Regions.table` for the `marked` rows of the profile, which are sorted by decreasing evidence."""
    regions = axis.find_regions(marked.index, MAX_REGION_GAP)
    region_ids = pd.Series({name: i for i, region in enumerate(regions) for name in region.columns}, dtype=int)
    members = marked.assign(name=marked.index).groupby(region_ids.reindex(marked.index), sort=False)
    best_members = members.first()
    ranked_regions = [regions[i] for i in best_members.index]
    # A marker's sign depends on which allele was counted, so the signs within a region need not agree.
    max_signs = members["sign"].agg("first" if axis.is_genome else "max").to_numpy()
    min_signs = members["sign"].agg("first" if axis.is_genome else "min").to_numpy()
    has_positive = max_signs > 0
    has_negative = min_signs < 0
    directions = np.select([has_positive & has_negative, has_positive, has_negative], ["both", "higher", "lower"], "")
    peak_names: dict[int, list[str]] = {}
    for peak in peaks:
        peak_names.setdefault(region_ids[peak.columns[0]], []).append(peak.name)
    columns = {
        **({"chromosome": [region.chromosome for region in ranked_regions]} if axis.is_genome else {}),
        "start": [region.start for region in ranked_regions],
        "end": [region.end for region in ranked_regions],
        "n_variables": members.size().to_numpy(),
        "best_variable": best_members["name"].to_numpy(),
        "best_rank": best_members["rank"].to_numpy(),
        "peaks": ["; ".join(peak_names.get(i, [])) for i in best_members.index],
        "direction": directions,
    }
    table = pd.DataFrame(columns, pd.Index([region.name for region in ranked_regions], name="region"))
    return table.astype({"start": int, "end": int}) if axis.is_genome else table
