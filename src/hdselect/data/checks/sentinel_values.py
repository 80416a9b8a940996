"""Detect sentinel values: numeric codes for missing data, such as -999."""

from collections import defaultdict

import numpy as np
from scipy import special

from hdselect.arrays import Array
from hdselect.core.chunking import iter_column_blocks
from hdselect.data.inference import clinical_columns
from hdselect.data.inference.identifiers import is_integer_valued
from hdselect.errors import InputError, format_option
from hdselect.io import cells, column_lookup
from hdselect.io.messages import format_count, format_list
from hdselect.io.table import RawTable

_ALL_NINES_CODES = [10.0**digits - 1 for digits in range(1, 10)] + [99.9, 999.9, 9999.9, 99.99, 999.99, 9999.99]
_SURVEY_CODES = [7, 8, 77, 88, 97, 98, 777, 888, 997, 998, 7777, 8888, 9997, 9998]
"""Conventional survey codes for answers such as "refused" and "not known"."""
MISSING_CODES = frozenset(
    {-1.0, *(sign * float(code) for code in (*_ALL_NINES_CODES, *_SURVEY_CODES) for sign in (1, -1))}
)
_MIN_LARGE_CODE = 99
"""From this magnitude, one occurrence of a code is evidence. Heuristic: smaller codes are common as true values."""
_MAX_ADJACENT_CODES = 3
"""Bounds the distinct codes at one extreme of a column, as in 97, 98 and 99."""
_MIN_NEGATIVE_CODE_DISTANCE = 5
"""Distance below non-negative values from which any negative code is a sentinel. Heuristic: -1 may be a true change."""
_MIN_STEP_RATIO = 3
"""A value within this multiple of the largest step between the other values continues their scale. Heuristic."""
_MAX_VALUES_PER_TOP_RATING = 10
"""A column is a rating scale if at least one in this many values is its maximum. Heuristic."""
_MIN_SMALL_CODE_DISTANCE_RATIO = 4
"""Distance, in ranges of the other values, from which a small code is a sentinel without more evidence. Heuristic."""
_SIMILAR_MAGNITUDE_RATIO = 3
"""Outliers within this factor of a code estimate how often it occurs by chance. Heuristic."""
_MAX_SCREENED_VALUE_RATIO = 0.75
"""Values from this multiple of a column's top code may be codes too: 7 and 8 beside 9, or 77 and 88 beside 99."""
_SENTINEL_ALPHA = 0.002
"""A code is accepted as data if its Poisson tail probability, from other columns' outliers, is higher. Heuristic."""
_MAX_LISTED_COLUMNS = 3
"""Above this many affected columns, the error also mentions the table-wide form of `na`."""
_MAX_NUMERIC_ADVICE_COLUMNS = 100
_MIN_UNIQUE_VALUES = 5
"""Distinct values of a measured quantity. Heuristic: with fewer, a column named weight holds classes."""
_MIN_ADULT_AGE = 15
"""An age of 0 is a code if all other ages reach this. Heuristic: a younger cohort may include infants."""
_MAX_STANDARDIZED_VALUE = 5
"""A column with no larger value may hold z-scores, so that a negative age or weight is possible. Heuristic."""
_BLOOD_ANALYTE_TOKENS = frozenset(
    {"glucose", "cholesterol", "hdl", "ldl", "hemoglobin", "haemoglobin", "creatinine", "albumin"}
)
_ZERO_ALLOWED_TOKENS = frozenset({"tumor", "tumour", "urine", "urinary", "score", "dose", "change", "delta"})


def find_sentinel_values(values: Array) -> list[float]:
    """Return the members of `MISSING_CODES` at either extreme of `values` that are separated from the other values."""
    unique_values, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    sentinels: list[float] = []
    for sign in (1, -1):
        sorted_values = unique_values[::-sign]
        sorted_counts = counts[::-sign]
        if (
            len(sorted_values) > 2
            and abs(sorted_values[-1]) >= _MIN_LARGE_CODE
            and sorted_values[-1] in MISSING_CODES
            and sorted_values[-1] * sign < 0
        ):
            sorted_values = sorted_values[:-1]  # Exclude a sentinel at the opposite extreme from the range.
        is_code = [value in MISSING_CODES and value * sign >= 0 for value in sorted_values[:_MAX_ADJACENT_CODES]]
        max_code_count = [*is_code, False].index(False)
        for code_count in range(min(max_code_count, len(sorted_values) - 1), 0, -1):
            if _is_separated(
                sorted_values[:code_count],
                sorted_counts[:code_count],
                sorted_values[code_count:],
                sorted_counts[code_count:],
            ):
                sentinels += sorted_values[:code_count].tolist()
                break
    return sentinels


def _is_separated(codes: Array, code_counts: Array, other_values: Array, other_counts: Array) -> bool:
    """Return whether `codes` are too far from `other_values` to be data.

    Both are distinct values, sorted from the extreme inwards, with their frequencies in `code_counts` and
    `other_counts`. The thresholds are heuristics: the smaller a code, the more evidence it needs.
    """
    distance = abs(codes[-1] - other_values[0])
    value_range = np.ptp(other_values)
    magnitude = abs(codes[0])
    count = code_counts.sum()
    # A whole number is unlikely to be the extreme of a column with decimals.
    is_single = count == 1 and (codes[0] > 0 or is_integer_valued(other_values).all())
    if count == 1 and magnitude < _MIN_LARGE_CODE and magnitude not in (1, 9):
        return False
    if codes[0] < 0 <= other_values.min():  # The codes are the only negative values.
        is_distant = distance >= max(value_range / 5, _MIN_NEGATIVE_CODE_DISTANCE)
        return bool(is_distant or magnitude >= _MIN_LARGE_CODE or (magnitude > 1 and not is_single))
    largest_step = np.abs(np.diff(other_values)).max(initial=0)
    if magnitude < 100 and distance < _MIN_STEP_RATIO * largest_step:  # As in the grades 6, 7, 9 or prices 25, 49, 99.
        return False
    if magnitude >= _MIN_LARGE_CODE:
        is_spike = count > max(2, other_counts[0])
        return bool(distance >= value_range / (2 if is_spike else 1))
    if magnitude < 9 or not value_range:
        return False
    # Counts are rare near their maximum, whereas the top of a rating scale is frequent.
    is_bounded_scale = other_counts[0] >= other_counts.sum() / _MAX_VALUES_PER_TOP_RATING
    has_evidence = not is_single and (is_bounded_scale or code_counts[0] > 2 or codes[0] < 0)
    return bool(distance >= value_range * (1 if has_evidence else _MIN_SMALL_CODE_DISTANCE_RATIO))


def _has_impossible_minimum(name: str, values: Array) -> bool:
    """Return whether the minimum of `values`, which is 0 or a negative code, is impossible for the quantity `name`."""
    tokens = column_lookup.split_words(name) or [""]
    is_clinical = clinical_columns.is_clinical_name(name) or name.lower() in clinical_columns.GENE_HOMONYMS
    is_age = is_clinical and "age" in tokens
    is_positive = is_clinical and not clinical_columns.STRICTLY_POSITIVE_TOKENS.isdisjoint(tokens)
    is_positive |= tokens[-1] in _BLOOD_ANALYTE_TOKENS
    if not (is_age or is_positive) or _ZERO_ALLOWED_TOKENS.intersection(tokens):
        return False
    unique_values = np.unique(values[np.isfinite(values)])
    if len(unique_values) < _MIN_UNIQUE_VALUES or unique_values[1] < 0:
        return False
    if unique_values[0] < 0:
        return bool(unique_values[-1] > _MAX_STANDARDIZED_VALUE)
    return bool(unique_values[1] > 1 if is_positive else unique_values[1] >= _MIN_ADULT_AGE)


def check_sentinel_values(table: RawTable, columns: Array, check_zeros: bool = True) -> None:
    """Raise `InputError` for sentinel values in `columns`, unless the other columns' tails make such values likely.

    Pass `check_zeros=False` where 0 is never a sentinel, as in intensities.
    """
    columns_by_code: dict[float, list[int]] = defaultdict(list)
    nonpositive_minima: dict[int, float] = {}
    for block_columns, block in iter_column_blocks(table.numbers, columns):
        minima = np.fmin.reduce(block, axis=0)
        is_suspect = check_zeros & (minima <= 0) & np.isin(minima, [0, *MISSING_CODES])
        nonpositive_minima |= zip(block_columns[is_suspect].tolist(), minima[is_suspect].tolist(), strict=True)
        for position in _screen_columns(block, minima):
            for code in find_sentinel_values(block[:, position]):
                columns_by_code[code].append(int(block_columns[position]))
    if columns_by_code:
        _remove_chance_codes(table, columns, columns_by_code)
    unflagged_columns = nonpositive_minima.keys() - set().union(*columns_by_code.values())
    for column in sorted(unflagged_columns.intersection(table.unnumbered_columns)):
        if _has_impossible_minimum(table.names[column], table.numbers[:, column]):
            columns_by_code[nonpositive_minima[column]].append(column)
    if columns_by_code:
        raise InputError(*(_describe_code(table, code, columns_by_code) for code in columns_by_code))


def _remove_chance_codes(table: RawTable, columns: Array, columns_by_code: dict[float, list[int]]) -> None:
    """Remove from `columns_by_code` each code that occurs about as often as the other `columns` have such outliers."""
    outliers = _collect_integer_outliers(table, np.setdiff1d(columns, np.concatenate(list(columns_by_code.values()))))
    for code, code_columns in list(columns_by_code.items()):
        # Expected occurrences of one integer of this magnitude among the outliers.
        lower, upper = 1 / _SIMILAR_MAGNITUDE_RATIO, _SIMILAR_MAGNITUDE_RATIO
        similar_count = ((outliers / code > lower) & (outliers / code < upper)).sum()
        expected_count = similar_count / (abs(code) * (upper - lower))
        observed_count = sum(int((table.numbers[:, column] == code).sum()) for column in code_columns)
        if expected_count and special.gammainc(observed_count, expected_count) > _SENTINEL_ALPHA:
            del columns_by_code[code]


def _screen_columns(block: Array, minima: Array) -> Array:
    """Return the indices of the columns of `block` with a code at an extreme, as a fast filter for the exact test."""
    codes = np.array(list(MISSING_CODES))
    maxima = np.fmax.reduce(block, axis=0)
    has_low_code = np.isin(minima, codes) & (minima < 0)
    high_code_columns = np.flatnonzero(np.isin(maxima, codes[codes >= 9]) & ~has_low_code)
    values = block[:, high_code_columns]
    top_codes = maxima[high_code_columns]
    inner_maxima = np.fmax.reduce(np.where(values < top_codes * _MAX_SCREENED_VALUE_RATIO, values, np.nan), axis=0)
    return np.union1d(
        np.flatnonzero(has_low_code),
        high_code_columns[top_codes - inner_maxima >= (inner_maxima - minima[high_code_columns]) / 2],
    )


def _collect_integer_outliers(table: RawTable, columns: Array) -> Array:
    """Return the minima and maxima of `columns` that are integers in a long tail."""
    outliers = [np.empty(0)]
    for _, block in iter_column_blocks(table.numbers, columns):
        for sign in (1, -1):
            values = sign * block
            maxima = np.fmax.reduce(values, axis=0)
            minima = np.fmin.reduce(values, axis=0)
            is_long_tail = (values > (maxima + minima) / 2).sum(axis=0) <= max(2, len(values) / 20)
            outliers.append(sign * maxima[is_long_tail & is_integer_valued(maxima) & (maxima > minima)])
    return np.concatenate(outliers)


def _describe_code(table: RawTable, code: float, columns_by_code: dict[float, list[int]]) -> str:
    """Return the problem of one `code`. Its `na` advice names the columns, since elsewhere the value may be true."""
    first_column = columns_by_code[code][0]
    values = table.numbers[:, first_column]
    other_values = values[~np.isin(values, list(columns_by_code)) & ~np.isnan(values)]
    names = [table.names[column] for column in columns_by_code[code]]
    code_text = cells.format_cell(code)
    na_advice = format_list([format_option("na", f"{name}={code_text}") for name in names], _MAX_LISTED_COLUMNS)
    if len(names) > _MAX_LISTED_COLUMNS:
        na_advice += f", or {format_option('na', code_text)} if it is a true value in no column of any table"
    other_columns_text = f", as in {format_count(len(names) - 1, 'more column')}" if len(names) > 1 else ""
    numeric_argument = ",".join(names) if len(names) <= _MAX_NUMERIC_ADVICE_COLUMNS else "*"
    return (
        f"{table.describe_cell(int((values == code).argmax()), first_column)} is {code_text}, which looks like a code "
        f'for "missing"{other_columns_text}: the other values run from {other_values.min():g} to '
        f"{other_values.max():g}. If it is, give {na_advice}; if it is a true value, give "
        f"{format_option('numeric', numeric_argument)}."
    )
