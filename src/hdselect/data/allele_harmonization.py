"""Harmonise new genotypes with those of training, by undoing allele swaps and strand flips."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betaln

from hdselect.arrays import Array
from hdselect.data.inference.column_types import ColumnReader
from hdselect.data.inference.markers import collect_markers
from hdselect.errors import InputError, format_option
from hdselect.io.lazy_columns import load_requested_columns
from hdselect.io.messages import DataMessage, format_count, format_list
from hdselect.io.table import RawTable

_COMPLEMENT = {"A": "T", "T": "A", "C": "G", "G": "C", "": ""}
_POSITION_ID = re.compile(r".+:\d+|(.*:)?(chr)?\w\w?_\d+")
_MAX_REFERENCE_MARKERS = 300
"""Markers saved besides the model's own, for strand inference. Heuristic: trades evidence against model size."""
_MIN_LOG_LIKELIHOOD_RATIO = np.log(1000)
"""Evidence that allele frequencies must give for one alignment. Heuristic: a lower value guesses more often."""
_MIN_MARKER_COUNT = 20
"""Markers needed to infer a cohort-wide flip or to estimate drift. Heuristic."""
_MAX_DISCORDANT_FRACTION = 0.02
"""Markers that may disagree in a cohort that counts as being on one strand. Heuristic."""
_MIN_DRIFT = 0.01
"""Lower bound on the estimated allele-frequency drift (F_ST) between cohorts. Heuristic: limits overconfidence."""
_DEFAULT_DRIFT = 0.15
"""Drift assumed when too few markers allow an estimate: that of another ancestry in docs/evidence/preparing-data.md."""


class Marker(NamedTuple):
    """The marker ID, alleles and counted-allele frequency of a training feature. An unknown allele is ""."""

    marker_id: str
    counted_allele: str
    other_allele: str
    frequency: float | None = None


class AlleleAlignment(NamedTuple):
    """A mapping from a column of the new table to a training feature."""

    column: str
    is_swapped: bool
    is_flipped: bool

    @property
    def recoding(self) -> tuple[str, bool]:
        """The fields that determine the recoded dosages. A strand flip changes only the names of the alleles."""
        return self.column, self.is_swapped


def select_markers_to_save(markers: pd.DataFrame, X: pd.DataFrame, variables: list[str]) -> dict[str, Marker]:
    """Return the markers among `variables`, plus evenly spaced reference markers for strand inference."""
    markers = markers[markers.index.isin(X.columns)]
    is_kept = markers.index.isin(variables)
    if not is_kept.any():
        return {}
    is_kept[:: 1 + len(markers) // _MAX_REFERENCE_MARKERS] = True
    values = X[markers.index[is_kept]].to_numpy()
    is_dosage = (values.min(axis=0) >= 0) & (values.max(axis=0) <= 2)
    frequencies = values.mean(axis=0, dtype=float) / 2
    records = zip(markers[is_kept].itertuples(), frequencies.tolist(), is_dosage, strict=True)
    return {row[0]: Marker(row[1], row[2], row[3], frequency) for row, frequency, is_genotype in records if is_genotype}


def harmonize_alleles(
    table: RawTable,
    markers: Mapping[str, Marker],
    variables: list[str],
    checked_features: Collection[str],
    extrapolate: bool,
    reader: ColumnReader,
    notes: list[DataMessage],
) -> RawTable:
    """Return `table` with the markers among `variables` recoded to the names and counted alleles of training.

    An unresolved marker raises `InputError`, or becomes missing with `extrapolate`. For a marker in `checked_features`,
    frequencies that contradict its name also leave it unresolved.
    """
    candidates = _find_candidate_alignments(table, markers)
    table = load_requested_columns(
        table, list({alignment.column for alignments in candidates.values() for alignment in alignments})
    )
    by_frequency = _select_by_frequency(table, markers, candidates)
    unambiguous = {
        name: alignments[0]
        for name, alignments in candidates.items()
        if len({alignment.recoding for alignment in alignments}) == 1
    }

    # Infer the strand of the whole cohort from the markers that alleles or frequencies resolve.
    allele_flips = [alignment.is_flipped for name, alignment in unambiguous.items() if len(candidates[name]) == 1]
    votes = [
        *allele_flips,
        *(
            alignment.is_flipped or (alignment.is_swapped and alignment.column == name)
            for name, alignment in by_frequency.items()
        ),
    ]
    is_flipped = len(votes) >= _MIN_MARKER_COUNT and sum(votes) >= (1 - _MAX_DISCORDANT_FRACTION) * len(votes)
    is_flipped &= any(allele_flips) or any(alignment.column != name for name, alignment in by_frequency.items())
    is_single_strand = is_flipped or sum(votes) <= _MAX_DISCORDANT_FRACTION * len(votes)

    selected: dict[str, AlleleAlignment | None] = {}
    for name in filter(candidates.__contains__, variables):
        expected = [alignment for alignment in candidates[name] if alignment.is_flipped == is_flipped]
        expected = [
            alignment
            for alignment in expected
            if len(expected) == 1 or (alignment.column == name and not alignment.is_swapped)
        ]
        best = by_frequency.get(name)
        is_contradicted = bool(best and expected and best.recoding != expected[0].recoding)
        if name in unambiguous:
            selected[name] = unambiguous[name]
        elif not expected or (any(allele_flips) and not is_single_strand):
            selected[name] = best
        elif is_single_strand:
            selected[name] = None if is_contradicted and name in checked_features and not extrapolate else expected[0]
        else:  # Frequencies differ between ancestries, so they alone never override a marker's name.
            selected[name] = expected[0] if extrapolate or (best and not is_contradicted) else None
    _report_alignments(table.source, selected, markers, candidates, extrapolate, notes)

    changed = {
        name: alignment
        for name, alignment in selected.items()
        if alignment is None or alignment.column != name or alignment.is_swapped
    }
    if not changed:
        return table
    harmonized = np.full((len(table), len(changed)), np.nan)
    for position, alignment in enumerate(changed.values()):
        if alignment:
            values = reader.read_numeric(table, table.column_by_name[alignment.column])
            harmonized[:, position] = 2 - values if alignment.is_swapped else values
    existing_names = [f"{name} as given" if name in changed else name for name in table.names]
    return replace(table, names=existing_names).append_columns(changed, harmonized)


def _find_candidate_alignments(table: RawTable, markers: Mapping[str, Marker]) -> dict[str, list[AlleleAlignment]]:
    """Return the alignments that the allele names permit, for each training marker that `table` has."""
    new_markers = collect_markers(table)
    columns_by_marker = defaultdict(list)
    is_training_marker = new_markers["marker"].isin({marker.marker_id for marker in markers.values()})
    for column, marker, *alleles in new_markers[is_training_marker].itertuples():
        columns_by_marker[marker].append((column, *alleles))
    candidates = {}
    for name, marker in markers.items():
        columns = columns_by_marker.get(marker.marker_id)
        if columns is None:
            continue
        # At one position, the deletion AT>A and the insertion A>AT are different variants with the same two alleles.
        may_be_other_indel = table.feature_metadata.has_reference_alleles or _POSITION_ID.fullmatch(marker.marker_id)
        alignments = []
        for column, counted, other in columns:
            alleles = marker.counted_allele, marker.other_allele, counted, other
            is_indel = len(set(map(len, filter(None, alleles)))) > 1
            # With three alleles, 2 - dosage is not the count of any.
            can_swap = len(columns) == 1 and not (is_indel and may_be_other_indel)
            alignments += [
                AlleleAlignment(column, is_swapped, is_flipped)
                for is_swapped, is_flipped in _list_compatible_orientations(*alleles)
                if can_swap or not is_swapped
            ]
        # Frequencies cannot distinguish the columns of a multiallelic marker, so an exact name takes precedence.
        candidates[name] = [alignment for alignment in alignments if alignment.column == name] or alignments
    return candidates


@cache
def _list_compatible_orientations(*alleles: str) -> list[tuple[bool, bool]]:
    """Return each (is_swapped, is_flipped) that maps the last two `alleles` onto the first two."""
    counted, other, *new_alleles = ("" if allele in ("0", ".") else allele.upper() for allele in alleles)
    strands = {False: new_alleles}
    if _COMPLEMENT.keys() >= {counted, other, *new_alleles}:
        strands[True] = [_COMPLEMENT[allele] for allele in new_alleles]
    orientations = []
    for is_flipped, pair in strands.items():
        for is_swapped, (first, second) in enumerate([pair, pair[::-1]]):
            allele_sets = {counted, first} - {""}, {other, second} - {""}
            if max(map(len, allele_sets)) <= 1 and allele_sets[0].isdisjoint(allele_sets[1]):
                orientations.append((bool(is_swapped), is_flipped))
    return orientations


def _select_by_frequency(
    table: RawTable, markers: Mapping[str, Marker], candidates: dict[str, list[AlleleAlignment]]
) -> dict[str, AlleleAlignment]:
    """Return the alignments that allele frequencies determine.

    The likelihood is beta-binomial, with the dispersion estimated from the drift between the two cohorts.
    """
    observed: dict[str, tuple[float, int, Array]] = {}
    for name, alignments in candidates.items():
        frequency = markers[name].frequency
        if alignments and frequency is not None:
            values = table.numbers[:, [table.column_by_name[alignment.column] for alignment in alignments]]
            values = values[~np.isnan(values).any(axis=1)]
            if len(values) and 0 <= values.min() <= values.max() <= 2:
                frequencies = np.abs([alignment.is_swapped for alignment in alignments] - values.mean(axis=0) / 2)
                observed[name] = min(max(frequency, 0.01), 0.99), len(values), frequencies
    drift = _DEFAULT_DRIFT
    if len(observed) >= _MIN_MARKER_COUNT:
        excess_variances = [
            ((frequencies - p) ** 2).min() / (p * (1 - p)) - 0.5 / n_samples
            for p, n_samples, frequencies in observed.values()
        ]
        drift = float(np.clip(np.mean(excess_variances), _MIN_DRIFT, 0.5))
    selected = {}
    concentration = 1 / drift - 1
    for name, (p, n_samples, frequencies) in observed.items():
        alignments = candidates[name]
        if len({alignment.recoding for alignment in alignments}) > 1:
            # One allele per sample, as for inbred lines.
            log_likelihoods = betaln(
                n_samples * frequencies + concentration * p, n_samples * (1 - frequencies) + concentration * (1 - p)
            )
            best = alignments[log_likelihoods.argmax()]
            is_alternative = [alignment.recoding != best.recoding for alignment in alignments]
            if log_likelihoods.max() - log_likelihoods[is_alternative].max() > _MIN_LOG_LIKELIHOOD_RATIO:
                selected[name] = best
    return selected


def _report_alignments(
    source: str,
    selected: dict[str, AlleleAlignment | None],
    markers: Mapping[str, Marker],
    candidates: dict[str, list[AlleleAlignment]],
    extrapolate: bool,
    notes: list[DataMessage],
) -> None:
    """Raise `InputError` for unresolved markers, unless `extrapolate`; record swaps and flips in `notes`."""
    unresolved = [name for name, alignment in selected.items() if alignment is None]
    if unresolved and not extrapolate:
        mismatched = [name for name in unresolved if not candidates[name]]
        reason = (
            f"has other alleles than training had for {format_list([markers[name].marker_id for name in mismatched])}"
            if mismatched
            else f"may count the other allele of {format_list(unresolved)}: the names cannot show it, as for A/T and "
            "C/G markers, and the strands and frequencies of its markers do not bear them out"
        )
        raise InputError(
            f"{source} {reason}. Align it with training's alleles and strand; to predict regardless, give "
            f"{format_option('extrapolate', True)}."
        )
    resolved = {name: alignment for name, alignment in selected.items() if alignment}
    if swapped := [name for name, alignment in resolved.items() if alignment.is_swapped]:
        text = f"Turned round {format_count(len(swapped), 'marker')} of which {source} counts the other allele"
        notes.append(DataMessage("swapped_alleles", f"{text}: {format_list(swapped)}.", swapped))
    if flipped := [name for name, alignment in resolved.items() if alignment.is_flipped]:
        text = (
            f"Matched {format_count(len(flipped), 'marker')} that {source} has on the opposite strand: "
            f"{format_list(flipped)}."
        )
        notes.append(DataMessage("flipped_strand", text, flipped))
