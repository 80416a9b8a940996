"""Detect sites and batches that confound the outcome: strata that determine it, and columns that no option names."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.data.checks.confounding import CONFOUNDING_ALPHA, compute_indicator_p_value, sample_column_indices
from hdselect.data.dataset import Dataset
from hdselect.data.strata import is_nested, is_site_name
from hdselect.errors import InputError, format_option
from hdselect.io.column_lookup import match_names
from hdselect.io.messages import DataMessage, format_count, format_list
from hdselect.preprocessing.sample_info import rank_rows
from hdselect.stats.clusters import count_distinct

_NOTE_KIND = "confounded_batch"
_UNCOMPARED_NOTE_KIND = "uncompared_samples"
_MAX_LEVEL_COUNT = 500
"""Bounds the indicator columns of one test, whose time is quadratic in them."""


def check_batches(dataset: Dataset) -> Dataset:
    """Return `dataset` with a warning on each unnamed batch column that determines the outcome.

    Raise `InputError` if the strata determine the outcome or split most matched sets, or if an unnamed batch column is
    related to both the outcome and the variables, since an option can then make the results right.
    """
    outcome_codes = dataset.target.encode_values()
    if dataset.strata is not None and is_nested(dataset.strata.to_numpy(), outcome_codes):
        name = str(dataset.strata.name)
        advice = f"If each {name} is one subject, give it to {format_option('groups')} instead."
        raise InputError(f"{_describe_determination(dataset, name)} {'' if is_site_name(name) else advice}".rstrip())
    notes = [note for note in dataset.notes if note.kind not in (_NOTE_KIND, _UNCOMPARED_NOTE_KIND)]
    notes += _check_uncompared_samples(dataset, outcome_codes)
    for name, codes in _iter_unnamed_batches(dataset):
        rows = _select_independent_rows(dataset, codes >= 0)
        outcome = dataset.target.take(rows)
        covariates = dataset.fit_data.get_columns(dataset.fit_data.covariate_indices)[rows]
        if len(np.unique(outcome.encode_values())) < 2:
            continue
        indicators = (codes[rows] == np.unique(codes[rows])[:, None]).astype(np.float64)
        response = rank_rows(outcome.get_response_matrix(covariates))
        if compute_indicator_p_value(response, indicators, covariates.T, outcome.blocks) > CONFOUNDING_ALPHA:
            continue
        if is_nested(codes[codes >= 0], outcome_codes[codes >= 0]):
            text = f"{_describe_determination(dataset, name)} Any finding may be an effect of {name}."
            notes.append(DataMessage(_NOTE_KIND, text, [name], warning=True))
            continue
        features = rank_rows(_sample_features(dataset, name)[rows].T)
        adjusters = np.vstack([covariates.T, response])
        if compute_indicator_p_value(features, indicators, adjusters, outcome.blocks) <= CONFOUNDING_ALPHA:
            raise InputError(_describe_confounding(dataset, name))
    return dataset if notes == dataset.notes else replace(dataset, notes=notes)


def _check_uncompared_samples(dataset: Dataset, outcome_codes: Array) -> list[DataMessage]:
    """Return a note on the samples whose block holds one outcome. Raise if the strata split most matched sets."""
    design = dataset.design
    if design.blocks is None:
        return []
    is_compared = _has_other_outcome(outcome_codes, design.blocks)
    if is_compared.all():
        return []
    advice = ""
    if design.groups_are_blocks and design.groups is not None and dataset.strata is not None:
        split_count = int((_has_other_outcome(outcome_codes, design.groups) & ~is_compared).sum())
        if split_count:
            name = str(dataset.strata.name)
            advice = (
                f" {name} separates {format_count(split_count, 'sample')} from the other outcomes of their group. "
                f"To adjust for it and still compare them, give {format_option('covariates', name)} in place of "
                f"{format_option('strata', name)}."
            )
        if split_count > is_compared.sum():
            raise InputError(f"Most samples could be compared with no other.{advice}")
    sample_ids = dataset.X.index[~is_compared].tolist()
    text = (
        f"A stratum or set with one value of {dataset.outcome} allows no comparison. That concerns "
        f"{format_count(len(sample_ids), 'sample')}: {format_list(sample_ids, 3)}.{advice}"
    )
    is_serious = bool(advice) or len(sample_ids) > is_compared.sum()
    return [DataMessage(_UNCOMPARED_NOTE_KIND, text, sample_ids, warning=bool(is_serious))]


def _has_other_outcome(outcome_codes: Array, sets: Array) -> Array:
    """Return the mask of the rows whose set, given as a code from 0, holds several outcomes."""
    return np.asarray(count_distinct(pd.factorize(outcome_codes)[0], sets)[sets] > 1)


def _describe_determination(dataset: Dataset, name: str) -> str:
    return f"{name} determines {dataset.outcome}: each {name} holds one outcome only, so the two cannot be separated."


def _describe_confounding(dataset: Dataset, name: str) -> str:
    # `strata` takes one column, but a covariate adjusts for another.
    adjustment = format_option("strata" if dataset.strata is None else "covariates", name)
    return (
        f"{name} is related to both {dataset.outcome} and the variables (each p < {CONFOUNDING_ALPHA}), so variables "
        f"could be selected for differing by {name} alone. Give {adjustment} to allow for it, or "
        f"{format_option('exclude', name)} to ignore it."
    )


def _iter_unnamed_batches(dataset: Dataset) -> Iterator[tuple[str, Array]]:
    """Yield the name and codes, -1 if missing, of each column that is named like a batch and given to no option."""
    metadata = dataset.sample_metadata
    names = list(filter(is_site_name, metadata.columns))
    if not names:
        return
    source = dataset.source
    requested = [*source.role_names, *source.exclude, *source.keep, *source.numeric, source.treatment or ""]
    named = match_names(requested, names)
    for name in names:
        codes, levels = pd.factorize(metadata[name])
        is_measurement = levels.dtype.kind == "f" and (levels % 1).any()
        if name not in named and not is_measurement and 1 < len(levels) <= min(_MAX_LEVEL_COUNT, len(codes) / 2):
            yield name, codes


def _select_independent_rows(dataset: Dataset, is_eligible: Array) -> Array:
    """Return the index of one eligible row per unit or, if groups are not blocks, per group."""
    design = dataset.design
    rows = np.flatnonzero(is_eligible & (dataset.target.weights > 0))
    codes = design.unit_ids if design.groups_are_blocks else design.groups
    return rows if codes is None else rows[np.unique(codes[rows], return_index=True)[1]]


def _sample_features(dataset: Dataset, batch_name: str) -> Array:
    """Return evenly spaced predictors, of shape (n_samples, n_columns), without those that encode `batch_name`."""
    indices = sample_column_indices(dataset.n_variables, dataset.n_samples)
    own_names = {prefix + batch_name for prefix in ("", *dataset.pipeline.prefixes)}
    is_own = np.array([name.partition("=")[0] in own_names for name in dataset.X.columns[indices]])
    return dataset.fit_data.get_columns(indices[~is_own])
