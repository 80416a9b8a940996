"""Read the positions along a spectrum from column names, and find its continuously measured segments."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from hdselect.arrays import Array

NUMBERED_NAME = re.compile(r"((?:.*?:)?\D*?)(\d+(?:[.,]\d+)?(?:[eE][-+]\d+)?)(\D*(?:\D1\D*)?)")
"""A prefix, an unsigned number and a suffix, which may contain a 1, as "cm-1" does."""
_MINUS_SIGNS = ("-", "\N{MINUS SIGN}", ".")  # R turns the name -0.5 into X.0.5.
# A step above this multiple of the local median step is an unmeasured interval, and ends a segment. A heuristic.
_MAX_STEP_RATIO = 5


def parse_positions(names: Sequence[str]) -> tuple[Array, str, str]:
    """Return the number in each of `names`, and their most frequent prefix and suffix; NaN for a name with others.

    A minus that every name has after a word, as in wl-900, is part of the prefix.
    """
    matches = [NUMBERED_NAME.fullmatch(name) for name in names]
    affix_counts = Counter((match[1], match[3]) for match in matches if match)
    prefix, suffix = max(affix_counts, key=affix_counts.__getitem__, default=("", ""))
    if prefix.endswith(_MINUS_SIGNS) and ((prefix[:-1], suffix) in affix_counts or len(prefix) == 1):
        prefix = prefix[:-1]
    signs = {(prefix, suffix): ""} | {(prefix + minus, suffix): "-" for minus in _MINUS_SIGNS}
    number_by_index = {
        index: signs[match[1], match[3]] + match[2]
        for index, match in enumerate(matches)
        if match and (match[1], match[3]) in signs
    }
    numbers = pd.Series(number_by_index, dtype="str")
    if numbers.str.fullmatch(r"\d{1,3}(,\d{3})?").all() and not numbers.str.fullmatch(r"\d+,\d+").all():
        numbers = numbers.str.replace(",", "")  # As in 998 and 1,000. Any other comma is a decimal mark.
    return numbers.str.replace(",", ".").astype(float).reindex(range(len(names))).to_numpy(), prefix, suffix


def compute_local_steps(positions: Array) -> Array:
    """Return the rolling median of the steps between sorted `positions`, which need not be evenly spaced."""
    return np.asarray(pd.Series(np.diff(positions)).rolling(9, center=True, min_periods=1).median())


def find_segment_breaks(positions: Array) -> Array:
    """Return a mask of the steps between sorted `positions` that cross an unmeasured interval."""
    return np.asarray(np.diff(positions) > _MAX_STEP_RATIO * compute_local_steps(positions))
