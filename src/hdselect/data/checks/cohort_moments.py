"""Check that the samples of a cohort or stratum can estimate its moments, and record their standardisation."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.data.checks.sentinel_values import MISSING_CODES
from hdselect.data.harmonization import MIN_COHORT_SIZE, Harmonization
from hdselect.errors import InputError, format_option, format_parameter_name
from hdselect.io import cells
from hdselect.io.messages import DataMessage, format_count, format_list

HARMONIZED = "harmonized"
"""The `kind` of the note which states that variables were standardised."""
CASE_MIX_ASSUMPTION = (
    "That assumes a like case mix: a real difference in the mean or the spread of a variable is removed as well."
)


def check_stratum_sizes(strata: Array, strata_column: str | None, source: str) -> None:
    """Raise `InputError` if a label of `strata` has too few samples. Without `strata_column` they are one cohort."""
    sizes = pd.Series(strata).value_counts(sort=False)
    small_sizes = sizes[sizes < MIN_COHORT_SIZE]
    if small_sizes.empty:
        return
    requirement = (
        f"{format_parameter_name('harmonize')} needs at least {MIN_COHORT_SIZE} samples to estimate each variable's "
        "mean and standard deviation"
    )
    if strata_column is None:
        raise InputError(f"{requirement}, but {source} has {len(strata):,}. Give the whole cohort in one file.")
    counts = [f"{label or 'a missing value'} has {size}" for label, size in small_sizes.items()]
    raise InputError(
        f"{requirement} in each {strata_column}, but {format_list(counts)} in {source}. Merge or leave out those."
    )


def check_new_cohort(
    harmonization: Harmonization, strata: Array, strata_column: str | None, source: str, notes: list[DataMessage]
) -> None:
    """Raise `InputError` unless each new sample's stratum has moments or can estimate them, and record which."""
    is_new = ~pd.Index(strata).isin(list(harmonization.stratum_moments))
    if not is_new.any():
        cohort = f"the sample's {strata_column}" if strata_column else "the cohort to which the model was refitted"
        text = f"Each measured variable was standardised by the saved moments of {cohort}."
        notes.append(DataMessage(HARMONIZED, text))
        return
    is_single_cohort = not any(strata)
    if not harmonization.estimates_moments:
        labels = [label or "a missing value" for label in pd.unique(strata[is_new])]
        cause = f"{source} gives no {strata_column}" if is_single_cohort else f"training lacked {format_list(labels)}"
        raise InputError(
            f"This model was fitted to variables standardised within each {strata_column}, and {cause}. New samples "
            f"need a {strata_column} of training ({format_list(list(harmonization.stratum_moments))}), or "
            f"{format_option('harmonize', True)} and at least {MIN_COHORT_SIZE} samples of their own cohort."
        )
    check_stratum_sizes(strata[is_new], None if is_single_cohort else strata_column, source)
    scope = f"the {len(strata):,} new samples" if is_single_cohort else f"each {strata_column}"
    text = (
        f"Each measured variable was standardised within {scope}, to its mean and standard deviation in training. "
        f"{CASE_MIX_ASSUMPTION}"
    )
    notes.append(DataMessage(HARMONIZED, text, warning=True))


def check_cohort_values(
    values: Mapping[str, Array], strata: Array, source: str, extrapolate: bool, notes: list[DataMessage]
) -> None:
    """Warn of features that are constant in a new stratum, and refuse sentinel values, which scaling would hide."""
    frame = pd.DataFrame(values)
    constant: list[str] = []
    for _, stratum in frame.groupby(strata, sort=False):
        constant += stratum.columns[stratum.min() == stratum.max()].tolist()
        if not extrapolate:
            _check_sentinel_values(stratum, source)
    if constant := list(dict.fromkeys(constant)):
        text = (
            f"Set {format_count(len(constant), 'variable')} to the training mean, for having one value throughout a "
            f"cohort of {source}: {format_list(constant)}."
        )
        notes.append(DataMessage("constant_in_cohort", text, constant, warning=True))


def _check_sentinel_values(stratum: pd.DataFrame, source: str) -> None:
    """Raise `InputError` for a usual missing-value code that lies far outside the other values of its column."""
    is_code = stratum.isin(MISSING_CODES)
    for name in stratum.columns[is_code.any()]:
        others = stratum[name][~is_code[name]].dropna()
        if others.nunique() < MIN_COHORT_SIZE / 2:  # Too few values define no range.
            continue
        distances = np.maximum(others.min() - stratum[name], stratum[name] - others.max())
        outliers = stratum[name][distances > np.ptp(others)]
        if outliers.nunique() == 1:
            code = cells.format_cell(outliers.iloc[0])
            raise InputError(
                f"{name} holds {code} in {source}, but otherwise runs from {others.min():.4g} to {others.max():.4g}. "
                f'If that means "missing", give {format_option("na", f"{name}={code}")}; to predict regardless, give '
                f"{format_option('extrapolate', True)}."
            )
