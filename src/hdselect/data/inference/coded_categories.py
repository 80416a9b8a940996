"""Detect categories that are coded as integers, such as sites numbered 1 to 8."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.data.checks.confounding import compute_indicator_p_value
from hdselect.data.encoding import MAX_LEVELS
from hdselect.data.inference.identifiers import is_integer_valued
from hdselect.io import column_lookup
from hdselect.io.table import RawTable

_CATEGORY_TOKENS = frozenset(
    {"site", "batch", "centre", "center", "plate", "scanner", "cohort", "region", "country", "race", "ethnicity"}
    | {"chip", "slide", "lane", "flowcell", "platform", "operator", "technician", "machine", "instrument", "location"}
    | {"subtype"}
)
_STANDALONE_CATEGORY_TOKENS = frozenset(
    {"block", "study", "hospital", "clinic", "lab", "laboratory", "cage", "farm", "school"}
)
"""These denote a category only as the whole name: heart_block is a grade, and distance_hospital is a quantity."""
_ID_SUFFIX_TOKENS = frozenset({"id", "no", "nr", "num", "number", "code", "name"})
_QUANTITY_TOKENS = frozenset({"n", "num", "number", "count", "per", "to", "in", "at", "on", "days", "years"})
_OUTCOME_NONLINEARITY_ALPHA = 0.05
"""The conventional significance level, here for an outcome's nonlinear dependence on a covariate."""
_PREDICTOR_NONLINEARITY_ALPHA = 0.01
"""The same for the predictors, after Bonferroni's correction. Heuristic: a larger one recodes more quantities."""
_TESTED_COLUMN_COUNT = 500
"""Approximate number of predictors in the nonlinearity test. Heuristic: trades power against run time."""


def get_head_word(name: str) -> str:
    """Return the noun that `name` identifies, such as "batch" in "seq_batch_id"; "" for a quantity."""
    words = column_lookup.split_words(name)
    while words and words[-1] in _ID_SUFFIX_TOKENS:
        words.pop()
    return words[-1] if words and not _QUANTITY_TOKENS.intersection(words) else ""


def has_several_words(name: str) -> bool:
    """Return whether `name` has more than one word, apart from suffixes such as "id"."""
    return len(set(column_lookup.split_words(name)) - _ID_SUFFIX_TOKENS) > 1


def is_coded_category(name: str, values: Array, max_levels: int = MAX_LEVELS) -> bool:
    """Return whether `name` suggests a site or batch and `values` are 3 to `max_levels` distinct integers."""
    word = get_head_word(name)
    is_standalone = word in _STANDALONE_CATEGORY_TOKENS and not has_several_words(name)
    if word not in _CATEGORY_TOKENS and not is_standalone:
        return False
    unique_values = np.unique(values[~np.isnan(values)])
    return bool(is_integer_valued(unique_values).all()) and 2 < len(unique_values) <= max_levels


def find_coded_categories(table: RawTable, columns: Iterable[int]) -> list[int]:
    """Return those of the numeric `columns` that hold integer-coded categories."""
    suffixes = (*_CATEGORY_TOKENS, *_STANDALONE_CATEGORY_TOKENS, *_ID_SUFFIX_TOKENS)
    candidates = (column for column in columns if table.names[column].lower().endswith(suffixes))
    return [column for column in candidates if is_coded_category(table.names[column], table.numbers[:, column])]


def has_nonlinear_confounding(codes: Array, outcomes: Sequence[Array], numbers: Array, columns: Array) -> bool:
    """Return whether an outcome and a predictor both depend nonlinearly on the integer covariate `codes`.

    Linear adjustment would then leave them associated. The test is a lack-of-fit F test on ranks, with a Bonferroni
    correction over the predictors, which are the `columns` of `numbers`.
    """
    levels, level_indices = np.unique(codes, return_inverse=True)
    if not 2 < len(levels) <= min(2 * MAX_LEVELS, len(codes) / 4) or not is_integer_valued(levels).all():
        return False
    step = max(1, len(columns) // _TESTED_COLUMN_COUNT)
    values = np.column_stack([*outcomes, numbers[:, columns[::step]]]).astype(np.float64)
    ranks = pd.DataFrame(values).rank()  # Ranks keep an outlier in a rare level from appearing nonlinear.
    outcome_ranks, predictor_ranks = np.split((ranks - ranks.mean()).fillna(0).to_numpy().T, [len(outcomes)])
    indicators = level_indices == np.arange(len(levels))[:, None]
    compute_p_value = partial(compute_indicator_p_value, indicators=indicators, adjusters=codes[None], blocks=None)
    if min(compute_p_value(row[None]) for row in outcome_ranks) >= _OUTCOME_NONLINEARITY_ALPHA:
        return False
    # Lazily loaded predictors are not among `columns`, so the outcome alone decides for them.
    return not len(columns) or compute_p_value(predictor_ranks) < _PREDICTOR_NONLINEARITY_ALPHA
