"""Recognise a long table, which has one row per sample and variable, and pivot it to one row per sample.

Repeated measurements in a wide table also have a unique pair of columns: subject and visit. They differ in that the
second column names an occasion, in that several columns are measured, or in that the outcome varies within a subject.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.errors import InputError, format_option
from hdselect.io import cells, column_lookup
from hdselect.io.feature_metadata import FeatureMetadata
from hdselect.io.id_names import is_id_name
from hdselect.io.messages import DataMessage, format_count, format_list
from hdselect.io.options import ReaderOptions
from hdselect.io.table import RawTable

# These patterns match a column name's lower-case words, joined by spaces.
_TAXON_NOUNS = "taxon|taxa|taxonomy|otu|asv|clade|genus"
_VARIABLE_NAME = re.compile(
    rf"(.* )?(assay|analyte|variable|feature|gene|transcript|protein|peptide|metabolite|compound|biochemical|lipid|"
    rf"cytokine|probe|(bio)?marker|snp|cpg|target|param(eter|cd)?|lbtest(cd)?|wavelength|wavenumber|{_TAXON_NOUNS})s?"
    r"( ?(id|name|symbol|code|group|nm))?|symbol|olink ?id|uni ?prot( id)?|seq ?id|m ?z|ppm|nm|raman shift"
)
_GENERIC_VARIABLE_NAME = re.compile(r"(.* )?(name|key|measure(ment)?|metric|test|item)")
_VALUE_NAMES = (  # In order of preference.
    re.compile(r"npx|values?|results?|aval|lbstresn"),
    re.compile(
        r"(.* )?(value|result|abundance|intensity|counts?|reads|expression|expr|conc|concentration|area|quantity|"
        r"absorbance|signal|level|rfu|mfi|tpm|fpkm|cpm|ct|cq)( .*)?"
    ),
)
_QUALITY_NAME = re.compile(
    r"(.* )?(lod|l?loq|uloq|ldl|limit|sd|se|sem|cv|error|qc|missing|rt|retention|mz|[pq] ?val(ue)?|pep|\w*npx|"
    r"well|index|order)( .*)?"
)
_COUNT_NAME = re.compile(r"(.* )?(counts?|reads)")
_SAMPLE_NAME = re.compile(r"(.* )?(sample|specimen|run|file)( ?(id|name))?")
_OCCASION_NAME = re.compile(
    r"(.* )?(a?visit|time(point)?|date|day|week|month|year|session|wave|period|phase|cycle|occasion|event|rep|"
    r"replicate|repeat|run|scan|trial|block|condition|treatment|arm|dose|tissue|site|side|eye|rater|batch|plate)"
    r"s?( .*)?|timing|stimulus|task"
)
_OCCASION_LABEL = re.compile(
    r"(pre|post|before|after|base ?line|follow.?up|screening|left|right)\b.*|\d+[-/.]\d+[-/.]\d+.*|"
    r"(t|tp|visit|time|day|week|wk|month|year|ses|session|rep|run)\W?_?\d+|\d+ ?(h|d|min|days?|weeks?|months?)",
    re.IGNORECASE,
)
# A table with more columns, or more measured columns, is wide. Heuristics that leave room for quality metrics.
_MAX_COLUMNS = 100
_MAX_MEASURED_COLUMNS = 12
# The evidence that is needed where the names of the columns leave a doubt. All four bounds are heuristics.
_MAX_OTHER_MEASUREMENTS = 2
_MIN_VARIABLES = 10
_MIN_OCCUPANCY = 0.5
_MIN_UNIQUE_PAIR_FRACTION = 0.9
# A table that repeats its pairs, as at several visits, must have nearly all of them. A heuristic.
_MIN_OCCUPANCY_IF_REPEATED = 0.9


@dataclass(frozen=True)
class _Key:
    """The integer codes of one or more columns, numbered in order of first appearance."""

    codes: Array

    @cached_property
    def n_levels(self) -> int:
        return int(self.codes.max()) + 1

    @cached_property
    def first_rows(self) -> Array:
        return np.flatnonzero(~pd.Index(self.codes).duplicated())

    def cross(self, codes: Array) -> _Key:
        """Return the key of the combinations of this key with the non-negative `codes`."""
        return _Key(pd.factorize(self.codes * (int(codes.max()) + 1) + codes)[0])


class _Columns:
    """The columns of a table as keys, which are computed on demand."""

    def __init__(self, table: RawTable, sample_ids: Collection[str]) -> None:
        self.table = table
        self.sample_ids = sample_ids
        self.words = [" ".join(column_lookup.split_words(name)) for name in table.names]
        self.indices = range(len(table.names))
        self.is_numeric = [self._is_numeric(column) for column in self.indices]
        self._keys: dict[int, _Key] = {}

    def _is_numeric(self, column: int) -> bool:
        """Return whether `column` has more numbers than words. A detection limit such as <LOD is no word."""
        if column not in self.table.text:
            return True
        n_numbers = np.count_nonzero(~np.isnan(self.table.numbers[:, column]))
        if not n_numbers:
            return False
        words = pd.Series(self.table.text[column][self.table.get_non_numeric_mask(column)]).value_counts()
        return bool(n_numbers > sum(n for word, n in words.items() if cells.parse_detection_limit(word) is None))

    def get_key(self, column: int) -> _Key:
        if column not in self._keys:
            values = self.table.text.get(column, self.table.numbers[:, column])
            self._keys[column] = _Key(pd.factorize(values, use_na_sentinel=False)[0])
        return self._keys[column]

    def get_present_rows(self, column: int) -> Array:
        """Return the indices of the rows in which `column` is not missing."""
        return np.flatnonzero(~np.isnan(self.table.numbers[:, column]) | self.table.get_non_numeric_mask(column))

    def get_labels(self, column: int, rows: Array) -> list[str]:
        values = self.table.text.get(column, self.table.numbers[:, column])
        return list(map(cells.format_cell, values[rows]))

    def get_levels(self, column: int) -> list[str]:
        return self.get_labels(column, self.get_key(column).first_rows)

    def count_values(self, column: int, key: _Key) -> Array:
        """Return the number of distinct non-missing values of `column` in each level of `key`."""
        rows = self.get_present_rows(column)
        is_first = ~pd.Index(key.cross(self.get_key(column).codes).codes[rows]).duplicated()
        return np.bincount(key.codes[rows[is_first]], minlength=key.n_levels)

    def varies_within(self, column: int, key: _Key) -> bool:
        """Return whether `column` has several values in at least a quarter of the levels of `key`."""
        return bool(np.mean(self.count_values(column, key) > 1) >= 0.25)

    def has_name(self, column: int, pattern: re.Pattern[str]) -> bool:
        return pattern.fullmatch(self.words[column]) is not None

    def is_sample_id(self, column: int) -> bool:
        is_id = is_id_name(self.table.names[column]) or self.has_name(column, _SAMPLE_NAME)
        if not is_id and not self.is_numeric[column]:
            is_id = bool(pd.Index(self.get_levels(column)).isin(self.sample_ids).mean() > 0.5)
        return is_id and not self.has_name(column, _VARIABLE_NAME)


@dataclass(frozen=True)
class _Layout:
    """One reading of a table as a long table."""

    sample: int
    variable: int
    values: list[int]
    """The candidates for the value column, the likeliest first."""
    is_certain: bool


def pivot_long_table(
    table: RawTable,
    options: ReaderOptions,
    sample_level_names: Sequence[str],
    requested_names: Sequence[str],
    sample_ids: Collection[str],
    messages: list[DataMessage],
) -> RawTable:
    """Return `table` with one row per sample if it is a long table, and otherwise unchanged.

    `sample_level_names` have one value per sample: the outcome or, for new samples, the model's variables. They and
    `requested_names` need not be in `table`. `sample_ids` are those of the sample tables, if any.
    Raise `InputError` if the roles of the columns are ambiguous.
    """
    is_declared = bool(options.pivot or options.variable_column or options.value_column)
    is_wide = not 3 <= len(table.names) <= _MAX_COLUMNS or table.feature_metadata.has_samples_in_rows
    if options.pivot is False or (not is_declared and (is_wide or not table.has_header)):
        return table
    columns = _Columns(table, sample_ids)
    layout = _infer_layout(columns, options, sample_level_names, is_declared)
    if layout is None and not is_declared:
        return table
    if layout is None or not layout.is_certain:
        raise _build_ambiguity_error(table, layout)
    return _pivot(columns, layout, requested_names, messages)


def _find_declared(table: RawTable, name: str | None) -> list[int]:
    return [column for _, column in column_lookup.resolve_columns([name], [table])][:1] if name else []


def _infer_layout(
    columns: _Columns, options: ReaderOptions, sample_level_names: Sequence[str], is_declared: bool
) -> _Layout | None:
    """Return the likeliest reading of the table as a long table, or None if it is wide."""
    table = columns.table
    declared_values = _find_declared(table, options.value_column)
    sample_level = column_lookup.find_column_indices(sample_level_names, table.names)
    declared_samples = column_lookup.find_column_indices([(options.id or "").partition("=")[0]], table.names)
    declared_samples = declared_samples if options.id else []
    variables = _find_declared(table, options.variable_column) or _find_variable_columns(columns, sample_level_names)
    layouts = []
    for variable in (column for column in variables if column not in [*declared_samples, *sample_level]):
        is_named = is_declared or _denotes_variables(columns, variable, sample_level_names)
        samples = declared_samples or _find_sample_columns(columns, variable, is_named)
        for sample in (column for column in samples if column not in [*declared_values, *sample_level]):
            layout = _assess_layout(columns, sample, variable, declared_values, sample_level, is_named, is_declared)
            if layout is not None:
                layouts.append(layout)
                break
        if layouts and is_named:
            return layouts[0]
    if not layouts:
        return None
    # Without names, each of two crossed columns could hold the samples.
    is_symmetric = any(other.variable == layouts[0].sample for other in layouts)
    return replace(min(layouts, key=lambda layout: layout.sample), is_certain=False) if is_symmetric else layouts[0]


def _count_requested_levels(columns: _Columns, column: int, names: Sequence[str]) -> int:
    return len(set(names).intersection(columns.get_levels(column)))


def _denotes_variables(columns: _Columns, column: int, sample_level_names: Sequence[str]) -> bool:
    return columns.has_name(column, _VARIABLE_NAME) or _count_requested_levels(columns, column, sample_level_names) > 0


def _find_variable_columns(columns: _Columns, sample_level_names: Sequence[str]) -> list[int]:
    """Return the columns that could name the variables, the likeliest first."""
    ranks = {}
    for column in columns.indices:
        is_named = columns.has_name(column, _VARIABLE_NAME)
        if columns.is_sample_id(column) or (columns.is_numeric[column] and not is_named):
            continue
        levels = columns.get_levels(column)
        n_occasions = sum(_OCCASION_LABEL.fullmatch(level) is not None for level in levels)
        is_occasion = columns.has_name(column, _OCCASION_NAME) or n_occasions > len(levels) / 2
        if len(levels) > 1 and (is_named or not is_occasion):
            n_requested = _count_requested_levels(columns, column, sample_level_names)
            is_code = re.search(r"(id|code|cd|prot)$", columns.words[column]) is not None
            # A few names may stand for several codes, as when one protein is measured in several panels.
            ranks[column] = (n_requested, is_named, len(levels) * (0.9 if is_code else 1))
    return sorted(ranks, key=ranks.__getitem__, reverse=True)


def _find_sample_columns(columns: _Columns, variable: int, is_named: bool) -> list[int]:
    """Return the columns that could identify the samples, the likeliest first."""
    others = [column for column in columns.indices if column != variable]
    ids = [column for column in others if columns.is_sample_id(column)]
    if not ids or is_named:
        ids += [
            column
            for column in others
            if not columns.has_name(column, _VARIABLE_NAME) and (column == 0 or not columns.is_numeric[column])
        ]

    def get_rank(column: int) -> tuple[bool, bool, int]:
        return columns.is_sample_id(column), columns.has_name(column, _SAMPLE_NAME), columns.get_key(column).n_levels

    return sorted(dict.fromkeys(ids), key=get_rank, reverse=True)


def _assess_layout(
    columns: _Columns,
    sample: int,
    variable: int,
    declared_values: list[int],
    sample_level: list[int],
    is_named: bool,
    is_declared: bool,
) -> _Layout | None:
    """Return the layout with the columns `sample` and `variable`, or None if the values contradict it."""
    samples = columns.get_key(sample)
    variables = columns.get_key(variable)
    n_pairs = samples.cross(variables.codes).n_levels
    has_named_keys = is_named and (is_declared or columns.is_sample_id(sample))
    is_single_sample = has_named_keys and samples.n_levels == 1 and n_pairs == len(samples.codes)
    if n_pairs < 2 * max(samples.n_levels, 0 if is_single_sample else variables.n_levels) and not is_declared:
        return None
    occupancy = n_pairs / (samples.n_levels * variables.n_levels)
    has_unique_pairs = n_pairs >= _MIN_UNIQUE_PAIR_FRACTION * len(samples.codes)
    is_grid = has_unique_pairs and occupancy >= _MIN_OCCUPANCY
    # A numeric column such as "protein" is more often a measurement, so its name is no reason to accept less.
    is_sparse_grid = has_unique_pairs and not columns.is_numeric[variable]
    is_repeated_grid = occupancy >= _MIN_OCCUPANCY_IF_REPEATED and not columns.is_numeric[variable]
    if not (is_declared or is_grid or (has_named_keys and (is_sparse_grid or is_repeated_grid))):
        return None
    if declared_values:
        return _Layout(sample, variable, declared_values, is_certain=n_pairs > samples.n_levels)
    measured = _find_measured_columns(columns, samples, None if is_single_sample else variables, [sample, variable])
    named_values = _select_named_values(columns, measured)
    values = named_values or [column for column in measured if not columns.has_name(column, _QUALITY_NAME)] or measured
    if not measured:
        return None
    if is_declared:
        return _Layout(sample, variable, values, is_certain=len(values) == 1)
    if len(measured) > _MAX_MEASURED_COLUMNS:
        return None
    for column in sample_level:  # If the outcome varies within a sample, the rows are the observations.
        if _varies_within_visits(columns, column, samples):
            return None
    other_measurements = [
        column
        for column in measured
        if column != values[0] and not any(columns.has_name(column, name) for name in (_QUALITY_NAME, *_VALUE_NAMES))
    ]
    has_many_variables = variables.n_levels >= _MIN_VARIABLES
    if len(values) == 1 and not other_measurements:
        is_melted = bool(named_values) and columns.has_name(variable, _GENERIC_VARIABLE_NAME)
        return _Layout(sample, variable, values, is_certain=is_named or has_many_variables or is_melted)
    # Several measurements per row also fit a wide table, so two of three signs must point to a long one.
    n_signs = is_named + has_many_variables + (len(other_measurements) <= _MAX_OTHER_MEASUREMENTS)
    return _Layout(sample, variable, list(dict.fromkeys(values + measured)), is_certain=False) if n_signs > 1 else None


def _varies_within_visits(columns: _Columns, column: int, samples: _Key) -> bool:
    """Return whether `column` varies within a sample, and still does on one occasion that has several rows."""
    occasions = (occasion for occasion in columns.indices if columns.has_name(occasion, _OCCASION_NAME))
    visits = (samples.cross(columns.get_key(occasion).codes) for occasion in occasions)
    return columns.varies_within(column, samples) and all(
        columns.varies_within(column, key) for key in visits if 2 * key.n_levels <= len(key.codes)
    )


def _find_measured_columns(columns: _Columns, samples: _Key, variables: _Key | None, keys: list[int]) -> list[int]:
    """Return the numeric columns that vary within samples and within variables, other than IDs and counters."""
    measured = []
    for column in columns.indices:
        if column in keys or not columns.is_numeric[column] or columns.is_sample_id(column):
            continue
        numbers = columns.table.numbers[:, column]
        is_occasion = columns.has_name(column, _OCCASION_NAME) and not _select_named_values(columns, [column])
        is_label = is_occasion or not columns.words[column] or (np.diff(numbers) == 1).all()
        if is_label or not _varies_within_visits(columns, column, samples):
            continue
        if variables is None or columns.varies_within(column, variables):
            measured.append(column)
    return measured


def _select_named_values(columns: _Columns, measured: list[int]) -> list[int]:
    """Return those of `measured` whose names denote a value, by the first of `_VALUE_NAMES` that any matches."""
    matches = ([column for column in measured if columns.has_name(column, pattern)] for pattern in _VALUE_NAMES)
    return next(filter(None, matches), [])


def _build_ambiguity_error(table: RawTable, layout: _Layout | None) -> InputError:
    names = ["COLUMN"] * 3
    evidence = "Its sample, variable and value columns cannot be identified"
    if layout is not None:
        names = [table.names[column] for column in (layout.sample, layout.variable, layout.values[0])]
        values = format_list([table.names[column] for column in layout.values])
        evidence = f"It has a row for each {names[0]} and {names[1]}, with values in {values}"
    sample, variable, value = map(format_option, ("id", "variable_column", "value_column"), names, strict=True)
    return InputError(
        f"{table.source} may be a long table. {evidence}. To pivot it to one row per sample, name the three columns, "
        f"as in {sample} {variable} {value}. If each row is a sample, give {format_option('pivot', False)}."
    )


def _separate_repeats(columns: _Columns, layout: _Layout) -> tuple[_Key, _Key, list[int], list[int]]:
    """Return keys of samples and of variables under which no pair has two values, and the columns added to each.

    A further column, such as the visit or the panel, splits the samples or the variables that have repeats. The split
    that leaves the fewest empty cells is taken.
    """
    keys = [columns.get_key(layout.sample), columns.get_key(layout.variable)]
    added: tuple[list[int], list[int]] = ([], [])
    while True:
        pairs = keys[0].cross(keys[1].codes)
        if pairs.n_levels == len(pairs.codes):
            return keys[0], keys[1], *added
        is_repeated = columns.count_values(layout.values[0], pairs)[pairs.codes] > 1
        if not is_repeated.any():
            return keys[0], keys[1], *added
        min_occupancy = _MIN_OCCUPANCY * pairs.n_levels / (keys[0].n_levels * keys[1].n_levels)
        splits = []
        for column in columns.indices:
            if column == layout.values[0] or (columns.table.numbers[:, column] % 1 > 0).any():
                continue
            for axis, key in enumerate(keys):
                is_affected = np.isin(key.codes, key.codes[is_repeated])
                split = key.cross(np.where(is_affected, columns.get_key(column).codes, 0))
                n_pairs = split.cross(keys[1 - axis].codes).n_levels
                occupancy = n_pairs / (split.n_levels * keys[1 - axis].n_levels)
                # The column must separate most of the repeats, and not some by chance.
                if n_pairs - pairs.n_levels >= len(set(pairs.codes[is_repeated])) / 2 and occupancy > min_occupancy:
                    splits.append((occupancy, column, axis, split))
        if not splits:
            raise _build_repeat_error(columns, layout, np.flatnonzero(is_repeated)[:1])
        _, column, axis, keys[axis] = max(splits, key=lambda split: split[0])
        added[axis].append(column)


def _build_repeat_error(columns: _Columns, layout: _Layout, rows: Array) -> InputError:
    [sample], [variable] = (columns.get_labels(column, rows) for column in (layout.sample, layout.variable))
    return InputError(
        f"{columns.table.source} is a long table in which the sample {sample} has several values of {variable}, and no "
        f"column tells them apart. Add a column that numbers the replicates, or name other columns with "
        f"{format_option('id')} and {format_option('variable_column')}. If each row is a sample, give "
        f"{format_option('pivot', False)}."
    )


def _pivot(columns: _Columns, layout: _Layout, requested_names: Sequence[str], messages: list[DataMessage]) -> RawTable:
    """Return the wide table: the sample IDs, the other columns with one value per sample, and the variables."""
    table = columns.table
    value = layout.values[0]
    samples, variables, sample_splits, variable_splits = _separate_repeats(columns, layout)
    others = [column for column in columns.indices if column not in (layout.sample, layout.variable, value)]
    carried = [column for column in others if columns.count_values(column, samples).max() <= 1]
    dropped = [column for column in others if column not in carried and table.names[column]]
    for column in set(column_lookup.find_column_indices(requested_names, table.names)).intersection(dropped):
        sample = columns.get_labels(layout.sample, samples.first_rows)[columns.count_values(column, samples).argmax()]
        raise InputError(
            f"{table.source} is a long table in which {table.names[column]} has several values for the sample "
            f"{sample}. It needs one per sample. If each row is a sample, give {format_option('pivot', False)}."
        )
    carried = [layout.sample, *(column for column in carried if table.names[column])]
    numbers = np.full((samples.n_levels, len(carried) + variables.n_levels), np.nan, order="F")
    text = {}
    for index, column in enumerate(carried):
        rows = samples.first_rows.copy()
        present_rows = columns.get_present_rows(column)
        rows[samples.codes[present_rows]] = present_rows
        numbers[:, index] = table.numbers[rows, column]
        if column in table.text or not index:
            text[index] = np.array(columns.get_labels(column, rows), dtype=object)
    values = numbers[:, len(carried) :]
    omits_zeros = _omits_zeros(columns, layout, values.size)
    if omits_zeros:
        values[:] = 0
        values[samples.codes, variables.codes] = np.nan
    rows = columns.get_present_rows(value)
    values[samples.codes[rows], variables.codes[rows]] = table.numbers[rows, value]
    is_word = table.get_non_numeric_mask(value)
    if is_word.any():  # Cells such as <LOD keep their text.
        grid = np.full(values.shape, "0" if omits_zeros else "", dtype=object)
        grid[samples.codes[rows], variables.codes[rows]] = table.text[value][rows]
        text |= {len(carried) + index: grid[:, index] for index in np.unique(variables.codes[is_word]).tolist()}

    def format_keys(key_columns: list[int]) -> str:
        return format_list([table.names[column] for column in key_columns])

    note = (
        f"{table.source} is a long table. Pivoted its column {table.names[value]} to "
        f"{format_count(samples.n_levels, 'sample')} (by {format_keys([layout.sample, *sample_splits])}) and "
        f"{format_count(variables.n_levels, 'variable')} (by {format_keys([layout.variable, *variable_splits])})."
    )
    if omits_zeros:
        note += " It lists no zero, so a count without a row is 0."
    if carried[1:]:
        note += f" Used only when named: {format_keys(carried[1:])}."
    if dropped:
        note += f" Left out, having several values per sample: {format_keys(dropped)}."
    messages.append(DataMessage("long_table", note, [table.names[column] for column in dropped]))
    carried_names = [table.names[column] for column in carried]
    return replace(
        table,
        names=[*carried_names, *_build_variable_names(columns, variables, layout.variable, variable_splits)],
        numbers=numbers,
        text=text,
        metadata_names=set(carried_names[1:]),
        implicit_index_start=None,
        feature_metadata=FeatureMetadata(has_samples_in_rows=True),
    )


def _omits_zeros(columns: _Columns, layout: _Layout, n_cells: int) -> bool:
    """Return whether the table holds counts, and lists only those that are positive."""
    value = layout.values[0]
    has_counts = columns.has_name(value, _COUNT_NAME) or re.match(_TAXON_NOUNS, columns.words[layout.variable])
    return bool(has_counts and len(columns.table) < n_cells and not (columns.table.numbers[:, value] <= 0).any())


def _build_variable_names(columns: _Columns, variables: _Key, column: int, split_columns: list[int]) -> list[str]:
    """Return the name of each variable. A repeated name is followed by its values of `split_columns`."""
    names = columns.get_labels(column, variables.first_rows)
    suffixes = [columns.get_labels(split_column, variables.first_rows) for split_column in split_columns]
    for index in np.flatnonzero(pd.Index(names).duplicated(keep=False)) if suffixes else ():
        names[index] += f" ({', '.join(labels[index] for labels in suffixes)})"
    return names
