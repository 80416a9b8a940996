"""Distinguish the columns that identify or number the samples from the measurements."""

import re
from collections.abc import Collection

import numpy as np

from hdselect.arrays import Array
from hdselect.data.encoding import MAX_LEVELS
from hdselect.data.inference.column_types import is_quantity
from hdselect.io import cells, column_lookup
from hdselect.io.id_names import is_id_name
from hdselect.io.table import RawTable

_COUNTER_NAME = re.compile(
    r"|unnamed: ?\d+|\.\.\.1|x|#|(s[lr]?\.? ?)?n[or]\.?|index|level_0|row|obs|number|record", re.IGNORECASE
)
_ORDER_NAME = re.compile(r"(.*[\s_.-]|run|inj(ection)?)?(order|rank)|run|injection|seq(uence)?", re.IGNORECASE)
_SUBJECT_NOUNS = "patient|subject|subj|participant|individual|person|donor|animal|mouse|rat|litter|twin|pair"
_ID_SUFFIX = r"[\s_.-]?(id|identifier|barcode|name|no\.?|nr|num|number|code|#)"
_NAME_PREFIX = r"(.*[\s_.:-]|#)?"
_SUBJECT_NAME = re.compile(
    rf"#?(({_SUBJECT_NOUNS}|matched|study)[\s_.-])?({_SUBJECT_NOUNS})|{_NAME_PREFIX}({_SUBJECT_NOUNS}){_ID_SUFFIX}|"
    rf"(case|fam(ily)?|household|pedigree|kindred|pat|pt|ind){_ID_SUFFIX}|#?fid|u?subjid|pid|rid|mrn",
    re.IGNORECASE,
)
# Matches source_patient, but also age_of_patient.
_QUALIFIED_SUBJECT_NAME = re.compile(rf"{_NAME_PREFIX}({_SUBJECT_NOUNS})", re.IGNORECASE)
FAMILY_NAMES = frozenset({"family", "fam", "household", "pedigree", "kindred", "sibship"})
_MATCHED_SET_NAME = re.compile(
    rf"((match(ed|ing)?|case|risk)[\s_.-]?(set|group|stratum)|match|set|stratum|strata|subclass)({_ID_SUFFIX})?",
    re.IGNORECASE,
)
_SAMPLE_ID_NAME = re.compile(rf"#?((sample|specimen|{_SUBJECT_NOUNS})s?({_ID_SUFFIX})?|i?id)", re.IGNORECASE)
_GENE_SYMBOL = re.compile(r"(?!I[Dd]$)[A-Z][A-Za-z]{1,3}")
# With more matches, the names are features, such as the proteins ALBU_MOUSE and ACTB_MOUSE. A heuristic.
_MAX_SUBJECT_COLUMNS = 10
# Unsorted integers up to this may be the sizes of families, not their IDs. A heuristic.
_MAX_FAMILY_SIZE = 15
# The leading columns, in which a name such as RID is never a gene. A heuristic.
_N_LEADING_COLUMNS = 3
# Narrower tables of integers are clinical, not counts of genes. A heuristic.
_MIN_COUNT_TABLE_COLUMNS = 30
# Integers are IDs if independent draws from their range would all be distinct with a lower probability. A heuristic.
_DISTINCTNESS_ALPHA = 1e-6
# With fewer rows, distinct or consecutive values are too likely by chance to indicate IDs. A heuristic.
_MIN_ROWS = 5
# With more columns of consecutive integers, the table is taken to hold ranks. A heuristic.
_MAX_ROW_NUMBER_COLUMNS = 3
# The fraction of an ID column's values that are distinct. A heuristic that allows a few repeated samples.
_MIN_UNIQUE_FRACTION = 0.9


def is_counter_name(name: str) -> bool:
    """Return whether `name` denotes a row counter: such as index or No., or the empty name of R and pandas."""
    return _COUNTER_NAME.fullmatch(name) is not None


def is_order_name(name: str) -> bool:
    """Return whether `name` denotes an order of measurement or a rank, such as run_order."""
    return _ORDER_NAME.fullmatch(name) is not None


def is_subject_column(name: str, values: Array) -> bool:
    """Return whether `name` denotes a subject or pair, and `values` are text or integers of which some repeat."""
    if _SUBJECT_NAME.fullmatch(name) is None:
        return False
    are_labels = values.dtype == object or bool(is_integer_valued(values).all())
    return are_labels and 2 < len(set(values)) < len(values)


def _is_sequential(table: RawTable, column: int) -> bool:
    """Return whether `column` is 1, 2, 3, ... or 0, 1, 2, ..., but not 001, 002, 003, ..."""
    values = table.numbers[:, column]
    return (
        values[0] in (0, 1)
        and bool((np.diff(values) == 1).all())
        and (column not in table.text or table.text[column][0] in ("0", "1"))
    )


def find_id_columns(table: RawTable, measurement_columns: Collection[int] = ()) -> list[int]:
    """Return the columns that identify or number the rows, the likeliest ID first, except `measurement_columns`."""
    named = [column for column in table.unnumbered_columns if table.has_header and is_id_name(table.names[column])]
    by_name = [column for column in named if _has_id_values(table, column)]
    by_text = [column for column in table.text if _has_unique_text(table, column)]
    has_other_ids = any(column > 0 for column in (*by_name, *by_text))
    by_position = [0] if _has_ids_in_first_column(table, has_other_ids) else []
    candidates = dict.fromkeys([*by_position, *by_name, *by_text, *_find_row_number_columns(table)])

    def get_sort_key(column: int) -> tuple[bool, bool]:
        """Rank a sequential counter last, and a column with repeated values after one without."""
        return _is_sequential(table, column), len(set(table.get_text(column))) < _MIN_UNIQUE_FRACTION * len(table)

    return sorted((column for column in candidates if column not in measurement_columns), key=get_sort_key)


def find_key_columns(table: RawTable, measurement_columns: Collection[int] = ()) -> list[int]:
    """Return `find_id_columns`, and a first column of distinct integers, which a join may show to be IDs."""
    columns = find_id_columns(table, measurement_columns)
    if 0 in columns or 0 in measurement_columns or not _has_distinct_integers(table) or _is_count_table(table):
        return columns
    return [0, *columns]


def _has_id_values(table: RawTable, column: int) -> bool:
    """Return whether the values of a column agree with its name, which `is_id_name` accepts."""
    distinct_count = len(set(table.get_text(column)))
    is_distinct = distinct_count == len(table)
    if is_distinct and _SAMPLE_ID_NAME.fullmatch(table.names[column]):  # Also IDs such as 1.1 and 1.2.
        return True
    # With two values, "patient" is a case indicator.
    return (is_distinct or distinct_count > 2) and _may_be_labels(table, column)


def is_batch_id(name: str, labels: Array) -> bool:
    """Return whether an ID column, such as plate_id, has few values and names neither samples nor subjects."""
    has_few_values = len(set(labels)) <= min(MAX_LEVELS, len(labels) / 2)
    return (
        has_few_values and is_id_name(name) and not (_SAMPLE_ID_NAME.fullmatch(name) or _SUBJECT_NAME.fullmatch(name))
    )


def screen_label_columns(table: RawTable) -> list[int]:
    """Return the unnumbered columns whose first value has no decimals, as a fast filter for `_may_be_labels`."""
    is_fractional = (np.abs(table.numbers[0]) > np.abs(np.trunc(table.numbers[0]))).tolist()
    return [column for column in table.unnumbered_columns if not is_fractional[column] or column in table.text]


def _may_be_labels(table: RawTable, column: int) -> bool:
    """Return False if a column has decimals, or holds the counts of a gene such as PID or RANK."""
    if table.has_words(column, 0.5):
        return True
    values = table.numbers[:, column]
    if not is_integer_valued(values[~np.isnan(values)]).all():
        return False
    may_be_gene = column >= _N_LEADING_COLUMNS and _GENE_SYMBOL.fullmatch(table.names[column])
    return not (may_be_gene and len(table.names) >= _MIN_COUNT_TABLE_COLUMNS and _is_count_table(table))


def _is_count_table(table: RawTable) -> bool:
    """Return whether most columns after the first hold integers."""
    return len(table.names) == 1 or bool(is_integer_valued(table.numbers[:_MIN_ROWS, 1:]).all(axis=0).mean() > 0.5)


def _has_distinct_integers(table: RawTable) -> bool:
    """Return whether the first column holds distinct integers."""
    values = table.numbers[:, 0]
    return len(table) >= _MIN_ROWS and bool(is_integer_valued(values).all()) and len(np.unique(values)) == len(values)


def _has_unique_text(table: RawTable, column: int) -> bool:
    """Return whether `column` is mostly non-numeric, with unique values; the first column may repeat a few."""
    values = table.text[column]
    if len(table) < _MIN_ROWS and column > 0:
        return False
    min_unique_fraction = _MIN_UNIQUE_FRACTION if column == 0 else 1
    if len(set(values)) < min_unique_fraction * len(table) or not table.has_words(column, 0.5):
        return False
    # Numbers with units or symbols are unique too, and must be reported, not excluded as IDs.
    return column == 0 or sum(map(is_quantity, values)) < len(table) / 2


def _has_ids_in_first_column(table: RawTable, has_other_ids: bool) -> bool:
    """Return whether the first column is unnamed, has many labels or leading zeros, or holds integer IDs."""
    if table.has_header and re.match(r"$|unnamed|\.\.\.1", table.names[0], re.IGNORECASE):
        return True
    values = table.numbers[:, 0]
    if 0 in table.text and table.get_non_numeric_mask(0).all() and len(set(table.text[0])) > MAX_LEVELS:
        return True
    if 0 in table.text and any(re.fullmatch(r"0\d+", cell) for cell in table.text[0][~np.isnan(values)]):
        return True
    if not _has_distinct_integers(table):
        return False
    if is_counter_name(table.names[0]) or column_lookup.split_words(table.names[0])[-1:] in (["code"], ["key"]):
        return True
    # Measurements such as incomes are distinct too, but are neither sorted nor dense.
    chance_probability = np.prod(1 - np.arange(len(values)) / (np.ptp(values) + 1))
    return not has_other_ids and bool((np.diff(values) > 0).all() or chance_probability < _DISTINCTNESS_ALPHA)


def is_integer_valued(values: Array) -> Array:
    """Return a mask of the `values` that are finite integers."""
    mask: Array = np.isfinite(values) & (values == np.round(values))
    return mask


def _find_row_number_columns(table: RawTable) -> list[int]:
    """Return the columns of consecutive integers in any order, and of unique ones under a name such as "row"."""
    numbers = table.numbers
    if len(table) < _MIN_ROWS or not is_integer_valued(numbers[0]).any():
        return []
    with np.errstate(invalid="ignore"):
        candidates = np.flatnonzero(is_integer_valued(numbers[0]) & (np.ptp(numbers, axis=0) == len(table) - 1))
    by_values = [column for column in candidates.tolist() if (np.diff(np.sort(numbers[:, column])) == 1).all()]
    by_name = [
        column
        for column in screen_label_columns(table)
        if _is_named_counter(table.names[column], numbers[:, column]) and _may_be_labels(table, column)
    ]
    return [*(by_values if len(by_values) <= _MAX_ROW_NUMBER_COLUMNS else []), *by_name]


def _is_named_counter(name: str, values: Array) -> bool:
    """Return whether `name` denotes a counter or an order, and `values` differ by at least 1."""
    if not is_counter_name(name) and not is_order_name(name):
        return False
    # "x" and "number" can also name measurements, so their values must already be sorted.
    steps = np.diff(values if name.lower() in ("x", "number") else np.sort(values))
    return bool((steps >= 1).all())


def find_subject_columns(table: RawTable) -> dict[int, Array]:
    """Return the row labels of each subject, family or matched-set column with repeated values, by column index."""
    names = table.names
    candidates = screen_label_columns(table)
    subject_columns = [
        column
        for column in candidates
        if _SUBJECT_NAME.fullmatch(names[column])
        or (
            table.has_words(column, 0.5)
            and _QUALIFIED_SUBJECT_NAME.fullmatch(names[column])
            and len(set(table.text[column])) >= _MIN_ROWS
        )
    ]
    family_columns = [
        column
        for column in candidates
        if (names[column].lower() in FAMILY_NAMES or _MATCHED_SET_NAME.fullmatch(names[column]))
        and _has_family_ids(table, column)
    ]
    columns = [*(subject_columns if len(subject_columns) <= _MAX_SUBJECT_COLUMNS else []), *family_columns]
    labels_by_column = {column: read_group_labels(table, column) for column in columns}
    return {column: labels for column, labels in labels_by_column.items() if labels is not None}


def _has_family_ids(table: RawTable, column: int) -> bool:
    """Return False if a column named "family" or "set" may be a size or a category, which has few or small values."""
    values = table.numbers[:, column]
    may_be_size = np.fmax.reduce(values) <= _MAX_FAMILY_SIZE and not (np.diff(values) >= 0).all()
    return not may_be_size and len(set(table.get_text(column))) >= max(8, len(table) / 8)


def read_group_labels(table: RawTable, column: int) -> Array | None:
    """Return a column's labels if they can be group IDs, or None. With two values, "patient" is a case indicator."""
    texts = table.get_text(column)
    if len(set(texts)) == len(table) or not _may_be_labels(table, column):
        return None
    labels = cells.map_unique(lambda cell: "" if cells.is_missing(cell) else cell, texts)
    return labels if len(set(labels) - {""}) > 2 else None
