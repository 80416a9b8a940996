"""Detect clinical columns in an assay table, which must not be normalised with the assay's features."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from hdselect.arrays import Array
from hdselect.io import column_lookup

STRICTLY_POSITIVE_TOKENS = frozenset(
    {"bmi", "mass", "height", "weight", "bodyweight", "birthweight", "waist", "pressure", "bp", "sbp", "dbp"}
    | {"systolic", "diastolic", "pulse", "heart"}
)
"""Name tokens of quantities that cannot be 0 in a living subject."""
_CLINICAL_TOKENS = STRICTLY_POSITIVE_TOKENS | frozenset(
    {"age", "sex", "gender", "male", "female", "smoking", "smoker", "alcohol", "education", "ethnicity", "parity"}
    | {"batch", "site", "plate", "centre", "center", "cohort", "lane", "run", "rin", "pmi", "purity", "visit"}
    | {"stage", "grade", "score", "group", "treatment", "treated", "dose", "diagnosis", "status", "response"}
    | {"disease", "condition", "diabetes", "hypertension", "event", "death", "dead", "relapse", "recurrence"}
    | {"survival", "time", "timepoint", "followup", "follow", "duration", "day", "days", "weeks", "months", "years"}
    | {"year", "week", "month", "replicate", "tumor", "tumour", "library", "depth"}
)
_QUALIFIER_TOKENS = frozenset(
    {"at", "to", "of", "in", "is", "up", "no", "id", "baseline", "patient", "sample", "body", "birth", "blood", "index"}
    | {"rate", "size", "type", "pack", "os", "pfs", "dfs", "overall", "vital", "last", "clinical", "sequencing"}
    | {"kg", "g", "lb", "lbs", "cm", "m", "mm", "hg", "mmhg", "y", "yr", "yrs"}
)
GENE_HOMONYMS = frozenset({"dbp", "sbp", "bp", "pmi", "rin", "run", "mass"})
"""Clinical abbreviations that may also be the names of assay features."""
_KNOWN_TOKENS = _CLINICAL_TOKENS | _QUALIFIER_TOKENS
_TOKEN_PREFIXES = frozenset(word[:3] for word in _KNOWN_TOKENS)
_UNCLASSIFIED_PATTERN = re.compile(
    r"other|unclassified|unassigned|unknown|unmapped|unintegrated|uncultured", re.IGNORECASE
)
_DELETE_DIGITS = str.maketrans("", "", "0123456789")
_MAX_CLINICAL_COLUMNS = 20
"""Bounds the clinical columns expected at either end of an assay table, or with one name stem. Heuristic."""
_MIN_REFERENCE_COLUMNS = 100
"""Assay columns needed to establish their typical magnitude and naming style. Heuristic."""
_MAX_SAMPLED_ROWS = 20
"""Bounds the rows whose values are inspected. Heuristic: keeps wide tables fast."""
_MAX_SYMBOL_LENGTH = 6
"""Length up to which a name resembles a gene symbol. Heuristic."""


def is_clinical_name(name: str) -> bool:
    """Return whether `name` is clinical, like age_at_diagnosis or BMI (kg/m2) but not the genes BMI1, AGER and DBP."""
    # A prefix test avoids tokenising every gene name.
    if name[:3].lower() not in _TOKEN_PREFIXES and name[:2].lower() not in _KNOWN_TOKENS:
        return False
    tokens = column_lookup.split_words(name.replace("m2", "m"))
    is_known = (
        not _CLINICAL_TOKENS.isdisjoint(tokens)
        and _KNOWN_TOKENS.issuperset(tokens)
        and name.lower() not in GENE_HOMONYMS
    )
    return is_known or tokens[:2] == ["age", "at"]


def detect_clinical_columns(
    column_names: Sequence[str], numbers: Array, columns: Array, takes_counts: bool
) -> tuple[Array, Array]:
    """Return two masks over `columns`: those that are clinical by name or values, and those that are ambiguous."""
    stems = [name.translate(_DELETE_DIGITS) for name in column_names]
    stem_counts = Counter(stems)
    # A member of a numbered series, such as ENSG0123 or Otu045, is an assay feature whatever its values.
    is_outside_series = np.array([stem_counts[stem] <= _MAX_CLINICAL_COLUMNS for stem in stems], dtype=bool)
    has_no_digits = np.array([stem == name for stem, name in zip(stems, column_names, strict=True)], dtype=bool)
    is_clinical = np.zeros(len(columns), dtype=bool)
    for i in np.flatnonzero(is_outside_series).tolist():
        is_clinical[i] = not column_names[i][-1:].isdigit() and is_clinical_name(column_names[i])
    # Between gene symbols, a name such as AGE or TIME is one of them.
    for i in np.flatnonzero(is_clinical & ~_detect_edge_runs(has_no_digits | is_clinical)).tolist():
        is_clinical[i] = not (column_names[i].isalpha() and column_names[i].isupper())
    sampled_values = numbers[:: 1 + len(numbers) // _MAX_SAMPLED_ROWS, columns]
    has_fractions = (np.abs(sampled_values - np.rint(sampled_values)) > 0).any(axis=0)
    # High intensities may be written without decimals, and low ones have few observed values.
    has_other_number_type = (
        has_fractions
        if takes_counts
        else ~has_fractions & ((sampled_values > 0).sum(axis=0) >= len(sampled_values) / 4)
    )
    if has_other_number_type.sum() <= min(_MAX_CLINICAL_COLUMNS, len(columns) / 20):
        is_clinical |= has_other_number_type & is_outside_series & (takes_counts | has_no_digits)
    is_atypical = _detect_atypical_edge_names(column_names, has_no_digits | is_clinical)
    if not takes_counts:
        is_atypical |= is_outside_series & _detect_atypical_magnitudes(sampled_values)
    return is_clinical, is_atypical & ~is_clinical


def _detect_edge_runs(mask: Array) -> Array:
    """Return `mask` restricted to its leading and trailing runs, of up to `_MAX_CLINICAL_COLUMNS` each."""
    is_at_edge = np.zeros(len(mask), dtype=bool)
    for step in (1, -1):
        is_at_edge[::step][:_MAX_CLINICAL_COLUMNS] |= np.logical_and.accumulate(mask[::step][:_MAX_CLINICAL_COLUMNS])
    return is_at_edge


def _detect_atypical_magnitudes(sampled_values: Array) -> Array:
    """Return a mask of the columns whose log maximum is outside the inner columns' range by over half its width."""
    log_maxima = np.fmax.reduce(sampled_values, axis=0)
    log_maxima = np.log(np.where(log_maxima > 0, log_maxima, np.nan))
    inner_log_maxima = log_maxima[_MAX_CLINICAL_COLUMNS:-_MAX_CLINICAL_COLUMNS]
    inner_log_maxima = inner_log_maxima[~np.isnan(inner_log_maxima)]
    if (sampled_values < 0).mean() > 0.01 or len(inner_log_maxima) < _MIN_REFERENCE_COLUMNS:
        return np.zeros(len(log_maxima), dtype=bool)
    return np.asarray(
        np.abs(log_maxima - (inner_log_maxima.max() + inner_log_maxima.min()) / 2) > max(np.ptp(inner_log_maxima), 1)
    )


def _detect_atypical_edge_names(column_names: Sequence[str], has_no_digits: Array) -> Array:
    """Return a mask of the leading and trailing digit-free names whose style differs from that of the inner columns."""
    is_atypical = _detect_edge_runs(has_no_digits)
    n_inner = int((~is_atypical).sum())
    if n_inner < _MAX_CLINICAL_COLUMNS or not is_atypical.any():
        return np.zeros_like(is_atypical)
    styles = Counter(_get_name_style(column_names[i]) for i in np.flatnonzero(has_no_digits & ~is_atypical).tolist())
    stems = {
        column_names[i].translate(_DELETE_DIGITS)
        for i in np.flatnonzero(~is_atypical)[:_MIN_REFERENCE_COLUMNS].tolist()
    }
    # Few symbols may all have digits by chance.
    may_be_symbols = n_inner < _MIN_REFERENCE_COLUMNS and len(stems) > _MAX_CLINICAL_COLUMNS / 2
    for i in np.flatnonzero(is_atypical).tolist():
        letter_case, is_long = _get_name_style(column_names[i])
        # Long names also support a short one in the same letter case, such as Dorea among genera.
        same_style_count = styles[letter_case, True] + (0 if is_long else styles[letter_case, False])
        is_typical = same_style_count > n_inner / 100 or (letter_case == "upper" and not is_long and may_be_symbols)
        is_atypical[i] = column_names[i].lower() in GENE_HOMONYMS or not (
            is_typical or _UNCLASSIFIED_PATTERN.search(column_names[i])
        )
    return is_atypical


def _get_name_style(name: str) -> tuple[str, bool]:
    """Return the letter case of `name`, and whether it is longer than a gene symbol."""
    is_long = len(name) > _MAX_SYMBOL_LENGTH
    if name.isupper():
        return "upper", is_long
    return "capital" if name[:1].isupper() else "lower", is_long
