"""Convert outcome columns to y: continuous, ordinal, binary, multiclass or multi-output."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.core.outcomes import Binary, Continuous, Multiclass, MultiOutput, OutcomeType
from hdselect.data.inference.column_types import format_value_counts, normalize_label
from hdselect.errors import InputError, format_option, format_parameter_name
from hdselect.io import cells
from hdselect.io.messages import DataMessage, format_count, format_list
from hdselect.io.value_labels import CategoryLevels

_MAX_CLASS_COUNT = 10
"""Bounds the classes of a multiclass outcome. Heuristic: more distinct values suggest IDs or measurements."""
_MAX_AMBIGUOUS_LEVELS = 6
"""Up to this many distinct integers may be class codes even if rare or not consecutive. Heuristic."""
TRUE_TOKENS = frozenset({"1", "true", "t", "yes", "y"})
FALSE_TOKENS = frozenset({"0", "false", "f", "no", "n"})
EVENT_TOKENS = TRUE_TOKENS | {"dead", "deceased", "died", "death", "event"}
EVENT_TOKENS |= {"relapse", "relapsed", "recurred", "recurrence", "progressed", "progression"}
CENSORED_TOKENS = FALSE_TOKENS | {"alive", "living", "censored", "censor", "no event"}
_CONTROL_TOKENS = {"control", "controls", "ctrl", "ctl", "normal", "healthy", "benign", "wt", "wild type", "untreated"}
_CONTROL_TOKENS |= {"cn", "hc", "unaffected", "placebo"}


@dataclass(frozen=True)
class ParsedOutcome:
    """The outcome, in the form that `Dataset` stores."""

    y: Any
    kind: OutcomeType
    name: str
    classes: list[str] = field(default_factory=list)
    status_codes: Mapping[str, str] = field(default_factory=dict)


def build_binary_note(name: str, classes: list[str], is_positive: Array) -> DataMessage:
    """Return the note that names the modelled class of the outcome `name`, with both class sizes."""
    text = (
        f"{name} is binary. The model is of the odds of {classes[1]} "
        f"({format_count(int(is_positive.sum()), 'sample')}) against {classes[0]} ({(~is_positive).sum():,})."
    )
    return DataMessage("binary_outcome", text, classes)


def parse_outcome(
    columns: dict[str, Array],
    kind: str | None,
    event_value: str | None,
    declared_levels: CategoryLevels | None,
    notes: list[DataMessage],
) -> ParsedOutcome:
    """Return the outcome in `columns`, which have no missing values. Its type is inferred if `kind` is None."""
    for name, values in columns.items():
        if len(set(values)) == 1 and len(columns) == 1:
            raise InputError(
                f"The outcome {name} is {cells.format_cell(values[0])} in every sample: nothing to explain."
            )
        if values.dtype == object and len(columns) > 1:
            raise InputError(f"Several outcomes must all be numbers, but {name} holds {format_value_counts(values)}.")
    if kind == "classes" and len(columns) > 1:
        raise InputError(f"{format_option('kind', kind)} takes one outcome; got {len(columns)}.")
    if kind in ("continuous", "ordinal") and event_value is not None:
        raise InputError(
            f"{format_parameter_name('event_value')} names a class, so it cannot go with {format_option('kind', kind)}."
        )
    if len(columns) > 1:
        return ParsedOutcome(pd.DataFrame(columns), MultiOutput, format_list(list(columns), 3))
    [(name, values)] = columns.items()
    n_levels = len(set(values))
    if kind is None and n_levels > 2 and event_value is None:
        kind = _infer_outcome_kind(name, values, declared_levels)
    if kind in ("continuous", "ordinal"):
        return ParsedOutcome(
            pd.Series(convert_to_numeric(name, values, declared_levels, notes), name=name), Continuous, name
        )
    labels = cells.map_unique(cells.format_cell, values)
    if n_levels > 2 and event_value is None:
        if n_levels > _MAX_CLASS_COUNT:
            description = "words" if values.dtype == object else "values, too many for classes"
            raise InputError(
                f"The outcome {name} holds {n_levels:,} different {description}: {format_value_counts(labels)}."
            )
        return ParsedOutcome(pd.Series(labels, name=name), Multiclass, name, sorted(set(labels)))
    levels = [
        cells.format_cell(level)
        for level in sorted(set(values), key=lambda value: get_level_sort_key(value, declared_levels))
    ]
    positive = levels[-1:] if event_value is None else resolve_event_levels(name, labels, event_value, declared_levels)
    is_positive = np.isin(labels, positive)
    classes = [" or ".join(level for level in levels if level not in positive), " or ".join(positive)]
    for label, class_size in zip(classes, np.bincount(is_positive, minlength=2), strict=True):
        if class_size < 2:
            raise InputError(
                f"Each class needs at least 2 samples, but {name} is {label or 'otherwise'} in {class_size}."
            )
    notes.append(build_binary_note(name, classes, is_positive))
    return ParsedOutcome(pd.Series(is_positive.astype(np.int64), name=name), Binary, name, classes)


def _infer_outcome_kind(name: str, values: Array, declared_levels: CategoryLevels | None) -> str:
    """Return the `kind` of an outcome with over two values. Raise `InputError` if they are a few small integers."""
    if values.dtype == object:
        return "ordinal" if declared_levels and declared_levels.is_ordered else "classes"
    codes, sizes = np.unique(values, return_counts=True)
    has_few_levels = len(codes) <= _MAX_AMBIGUOUS_LEVELS or (
        len(codes) <= _MAX_CLASS_COUNT and sizes.min() > 2 and np.ptp(codes) < len(codes)
    )
    if has_few_levels and codes[0] >= -1 and not (codes % 1).any() and len(values) >= 2 * len(codes):
        raise InputError(
            f"{name} holds only {format_list([cells.format_cell(code) for code in codes], _MAX_CLASS_COUNT)}. Give "
            f"{format_option('kind', 'classes')} if those are codes without an order, "
            f"{format_option('kind', 'ordinal')} if they are grades, or {format_option('kind', 'continuous')} if they "
            "are amounts."
        )
    return "continuous"


def convert_to_numeric(
    name: str, values: Array, declared_levels: CategoryLevels | None, notes: list[DataMessage]
) -> Array:
    """Return `values` as numbers, using the declared codes of labels that are not numeric."""
    if values.dtype != object:
        return values
    codes = {label: cells.parse_number(label, None) for label in set(values)}
    if np.isnan(list(codes.values())).any():
        if (
            declared_levels is None
            or not (declared_levels.has_explicit_codes or declared_levels.has_reference_level)
            or codes.keys() - declared_levels.codes.keys()
        ):
            raise InputError(
                f"{name} holds words in no known order: {format_value_counts(values)}. Write them as numbers, or give "
                f"{format_option('kind', 'classes')}."
            )
        codes = declared_levels.codes
        code_descriptions = [f"{label} = {code:g}" for label, code in codes.items()]
        text = f"Took {name} as its ordered codes: {format_list(code_descriptions, 8)}."
        notes.append(DataMessage("ordinal_outcome", text, code_descriptions))
    return cells.map_unique(codes.__getitem__, values, float)


def encode_training_classes(
    name: str, values: Array, classes: Sequence[str], event_value: str | None, declared_levels: CategoryLevels | None
) -> pd.Series:
    """Return the outcome of new samples in the `classes` of training: 0 and 1 for two classes, and labels for more."""
    labels = cells.map_unique(cells.format_cell, values)
    if event_value is not None and len(classes) == 2:
        is_positive = np.isin(labels, resolve_event_levels(name, labels, event_value, declared_levels))
        return pd.Series(is_positive.astype(np.int64), name=name)
    # A class that pooled several values is called "A or B".
    index_by_label = {
        normalize_label(level): index
        for index, label in enumerate(map(str, classes))
        for level in (*label.split(" or "), label)
    }
    if unknown := sorted(label for label in set(labels) if normalize_label(label) not in index_by_label):
        hint = f" Say which value means {classes[1]} with {format_option('event_value')}." if len(classes) == 2 else ""
        raise InputError(
            f"{name} holds {format_list(unknown)}, but the classes of training are {format_list(classes)}.{hint}"
        )
    class_indices = cells.map_unique(lambda label: index_by_label[normalize_label(label)], labels, np.int64)
    return pd.Series(class_indices if len(classes) == 2 else np.array(classes, dtype=object)[class_indices], name=name)


def get_level_sort_key(level: Any, declared_levels: CategoryLevels | None) -> tuple[float, Any]:
    """Return a sort key that puts control levels first and the positive class last."""
    if not isinstance(level, str):
        return 0, level
    code = declared_levels.codes.get(level, 0) if declared_levels else 0
    if declared_levels and declared_levels.has_reference_level:
        return code, level
    token = level.lower()
    is_control = token in _CONTROL_TOKENS or token in CENSORED_TOKENS or token.startswith(("non", "not "))
    return (token in EVENT_TOKENS) - is_control, (code, token)


def resolve_event_levels(
    name: str, labels: Array, event_value: str, declared_levels: CategoryLevels | None, option: str = "event_value"
) -> list[str]:
    """Return the levels that `event_value` matches: by label, by code, or by either half of cBioPortal's 1:DECEASED."""
    codes = (
        {label: cells.format_cell(code) for label, code in declared_levels.codes.items()}
        if declared_levels and declared_levels.has_explicit_codes
        else {}
    )
    levels = sorted(set(labels))
    event_levels = []
    for requested_value in [event_value] if event_value in levels else event_value.split(","):
        token = requested_value.strip().lower().removesuffix(".0")
        matches = [level for level in levels if level == requested_value] or [
            level for level in levels if token in (level.lower(), *level.lower().split(":"), codes.get(level))
        ]
        if not matches:
            raise InputError(
                f"{format_option(option, requested_value)} is not among the values of {name}: "
                f"{format_value_counts(labels)}."
            )
        event_levels += matches
    return event_levels
