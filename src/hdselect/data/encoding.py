"""One-hot encoding of categorical columns, shared by training and prediction."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from hdselect.arrays import Array
from hdselect.io.messages import DataMessage, format_count, format_list
from hdselect.io.value_labels import CategoryLevels

MAX_LEVELS = 20
"""An undeclared text column with more distinct values is free text. Heuristic: bounds the indicator columns."""


@dataclass(frozen=True)
class CategoryEncoding:
    """The levels of a categorical column, encoded as indicator columns NAME=LEVEL."""

    levels: list[str]
    most_frequent_level: str
    has_reference: bool = True
    """Whether the first level is the reference level, which has no indicator column."""

    @classmethod
    def from_labels(cls, labels: Array, order: Sequence[str] = (), is_candidate: bool = False) -> Self:
        """Infer the levels of `labels`.

        The reference is the first level in `order`; without one, the alphabetically first of two levels, or the most
        frequent of more. A candidate feature with over two levels has no reference, because an effect of that level
        would have no column.
        """
        counts = Counter(labels[labels != ""])
        levels = _sort_levels(counts)
        most_frequent = max(levels, key=counts.__getitem__)
        has_reference = len(levels) <= 2 or not is_candidate
        if order and counts.keys() <= set(order):
            levels.sort(key=order.index)
        elif len(levels) > 2 and has_reference:
            levels.sort(key=most_frequent.__ne__)
        return cls(levels, most_frequent, has_reference)

    def get_feature_names(self, column_name: str) -> list[str]:
        """Return the names of the indicator columns."""
        return [f"{column_name}={level}" for level in self.levels[self.has_reference :]]

    def encode_labels(self, labels: Array) -> Array:
        """Return indicators of shape (n_samples, n_indicators), with NaN for a missing label."""
        is_level = labels[:, None] == np.array(self.levels[self.has_reference :], dtype=object)
        return np.where((labels == "")[:, None], np.nan, is_level)

    def fit_most_frequent_level(self, column_name: str, frequencies: Mapping[str, float]) -> Self:
        """Return a copy with the most frequent level, given the mean of each indicator column by name."""
        level_frequencies = [frequencies.get(name, 0) for name in self.get_feature_names(column_name)]
        if self.has_reference:
            level_frequencies.insert(0, 1 - sum(level_frequencies))
        frequency_by_level = dict(zip(self.levels, np.round(level_frequencies, 12), strict=True))
        return replace(self, most_frequent_level=max(_sort_levels(self.levels), key=frequency_by_level.__getitem__))

    def decode_indicators(self, indicators: Array) -> Array:
        """Return the label of each row of `indicators`; the inverse of `encode_labels`."""
        codes = indicators @ np.arange(self.has_reference, len(self.levels))
        return np.asarray(np.array(self.levels, dtype=object)[codes.astype(np.intp)])


Encoding = dict[str, CategoryEncoding]
"""The encoding of each categorical column, by its name in the file."""


def _sort_levels(levels: Iterable[str]) -> list[str]:
    return sorted(levels, key=lambda level: (level.casefold(), level))


def get_feature_columns(names: Iterable[str], encoding: Encoding) -> list[str]:
    """Return the features of the input columns `names`; the inverse of `get_source_columns`."""
    groups = (encoding[name].get_feature_names(name) if name in encoding else [name] for name in names)
    return [feature for group in groups for feature in group]


def get_source_columns(variables: Iterable[str], encoding: Encoding) -> list[str]:
    """Return the input columns of `variables`, mapping indicator columns to their categorical column."""
    source_by_indicator = {
        indicator: name for name, category in encoding.items() for indicator in category.get_feature_names(name)
    }
    return list(dict.fromkeys(source_by_indicator.get(variable, variable) for variable in variables))


@dataclass
class CategoryEncoder:
    """Encodes the categorical columns of one data set, and records the encoding."""

    encoding: Encoding = field(default_factory=dict)
    _singleton_levels: list[str] = field(default_factory=list)

    def encode_column(
        self, name: str, values: Array, levels: Mapping[str, CategoryLevels], is_candidate: bool
    ) -> tuple[list[str], Array]:
        """Return the feature names and the 2-D values of one column. A numeric column is unchanged."""
        if values.dtype != object:
            return [name], values[:, None]
        declared = levels.get(name)
        order = (
            list(declared.codes) if declared and (declared.has_reference_level or declared.has_explicit_codes) else []
        )
        category = CategoryEncoding.from_labels(values, order, is_candidate)
        self.encoding[name] = category
        self._singleton_levels += [f"{name}={level}" for level in category.levels if (values == level).sum() == 1]
        return category.get_feature_names(name), category.encode_labels(values)

    def build_notes(self) -> list[DataMessage]:
        """Return notes on the encoded columns, and on levels that occur only once."""
        notes = []
        if self.encoding:
            descriptions = [
                f"{name} ({f'against {category.levels[0]}' if category.has_reference else 'one for each value'})"
                for name, category in self.encoding.items()
            ]
            text = (
                f"Encoded {format_count(len(descriptions), 'column')} of categories as 0/1 columns: "
                f"{format_list(descriptions)}."
            )
            notes.append(DataMessage("encoded", text, descriptions))
        return notes + build_singleton_notes(self._singleton_levels)


def build_singleton_notes(levels: list[str]) -> list[DataMessage]:
    """Return a warning on any `levels`, each as COLUMN=LABEL, that have one sample."""
    text = f"Categories of only one sample may be typing errors: {format_list(levels)}."
    return [DataMessage("lone_categories", text, levels, warning=True)] if levels else []
