"""Validate the arguments of `fit`, and convert them to plain arrays and an `Outcome`."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from importlib import import_module
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.core.outcomes import Binary, Continuous, Multiclass, Outcome, Survival
from hdselect.errors import InputError, convert_to_input_error, format_parameter_name

Covariates = Sequence[str] | Sequence[int] | str | int | None
Categories = Sequence[Sequence[str] | Sequence[int]] | None
RandomState = int | np.random.RandomState | np.random.Generator | None
COMPETING_COLUMN = "competing"
"""The optional third column of a survival table y, which marks the competing events."""


def _wrap_sklearn_validator(name: str, module: str = "sklearn.utils") -> Any:
    """Return a function that calls `name` of `module` and raises `InputError` instead of `ValueError`.

    The import is deferred, because scikit-learn takes longer to load than a saved model takes to predict.
    """
    return convert_to_input_error()(lambda *args, **kwargs: getattr(import_module(module), name)(*args, **kwargs))


check_array = _wrap_sklearn_validator("check_array")
check_random_state = _wrap_sklearn_validator("check_random_state")
column_or_1d = _wrap_sklearn_validator("column_or_1d")
_check_classification_targets = _wrap_sklearn_validator("check_classification_targets", "sklearn.utils.multiclass")


def _format_subject(name: str) -> str:
    """Return the subject of an error message: `name` formatted as a parameter, or unchanged if it is a phrase."""
    return format_parameter_name(name) if name.isidentifier() else name


def generate_feature_names(n_columns: int) -> list[str]:
    """Return the default names x0, x1, ... for `n_columns` columns."""
    return [f"x{index}" for index in range(n_columns)]


def check_count(name: str, value: Any, minimum: int = 1) -> int:
    """Return `value` as an int; raise `InputError` unless it is an integer of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{_format_subject(name)} must be a whole number of at least {minimum}; got {value!r}.")
    return int(value)


def check_proportion(name: str, value: Any) -> float:
    """Return `value` as a float; raise `InputError` unless it is strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{_format_subject(name)} must lie between 0 and 1, such as 0.05; got {value!r}.")
    return float(value)


def check_choice(name: str, value: Any, choices: Sequence[str]) -> None:
    """Raise `InputError` unless `value` of parameter `name` is one of `choices`."""
    if value not in choices:
        raise InputError(f"{_format_subject(name)} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def resolve_seed(random_state: RandomState) -> int:
    """Return the integer seed from which all random streams of a fit derive."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    if isinstance(random_state, Integral):
        return check_count("random_state", random_state, minimum=0)
    return int(check_random_state(random_state).randint(2**31 - 1))


def resolve_column_indices(requested_columns: Sequence[Any], n_columns: int, names: Array | None, role: str) -> Array:
    """Return the sorted indices in X of `requested_columns`, which are names or indices.

    `role`, such as "covariate", is the word for a column in error messages.
    """
    index_by_name = {} if names is None else {name: index for index, name in enumerate(names)}
    indices = set()
    for column in requested_columns:
        if isinstance(column, str):
            if column not in index_by_name:
                close_matches = ", ".join(map(repr, get_close_matches(column, index_by_name))) or "none"
                hint = "X has no column names, so give positions." if names is None else f"Nearest: {close_matches}."
                raise InputError(f"The {role} {column!r} is not a column of X. {hint}")
            indices.add(index_by_name[column])
        elif np.issubdtype(type(column), np.integer) and -n_columns <= column < n_columns:
            indices.add(int(column) % n_columns)
        else:
            raise InputError(f"A {role} must name one of X's {n_columns} columns or its position; got {column!r}.")
    return np.array(sorted(indices), dtype=np.intp)


def resolve_covariate_indices(covariates: Covariates, n_columns: int, names: Array | None) -> Array:
    """Return the sorted indices in X of `covariates`, which are names or indices."""
    if covariates is None:
        covariates = ()
    requested_columns: Sequence[Any] = [covariates] if isinstance(covariates, str | int | np.integer) else covariates
    indices = resolve_column_indices(requested_columns, n_columns, names, "covariate")
    if len(indices) == n_columns:
        raise InputError("Every column of X is a covariate, so there is nothing to select from.")
    return indices


def resolve_category_indices(categories: Categories, n_columns: int, names: Array | None) -> tuple[Array, ...]:
    """Return, for each of `categories`, the indices in X of its indicator columns."""
    indices = []
    for columns in () if categories is None else categories:
        if isinstance(columns, str) or not np.iterable(columns):
            raise InputError(f"categories must hold a list of columns for each category; got {columns!r}.")
        indices.append(resolve_column_indices(columns, n_columns, names, "category column"))
    if indices and np.bincount(np.concatenate(indices), minlength=1).max() > 1:
        raise InputError("categories lists a column more than once, but a column cannot belong to two categories.")
    return tuple(indices)


def check_length(name: str, values: Any, n_rows: int) -> None:
    """Raise `InputError` unless argument `name` has one value per row of X."""
    if len(values) != n_rows:
        raise InputError(f"Inconsistent numbers of samples: X has {n_rows} rows but {name} has {len(values)}.")


def check_index_order(X: Any, **arrays: Any) -> None:
    """Raise `InputError` if one of `arrays` has the pandas index of X in a different order.

    Rows are paired by position, so such arguments would be mismatched silently.
    """
    X_index = getattr(X, "index", None)
    for name, values in arrays.items():
        other_index = getattr(values, "index", None)
        if (
            not isinstance(X_index, pd.Index)
            or not isinstance(other_index, pd.Index)
            or len(X_index) != len(other_index)
        ):
            continue
        if not X_index.equals(other_index) and X_index.isin(other_index).all() and other_index.isin(X_index).all():
            raise InputError(
                f"X and {name} have the same index in different orders. Pass {name}.loc[X.index] to pair the rows by "
                f"label, or {name}.to_numpy() to pair them by position."
            )


def validate_sample_weight(sample_weight: Any, n_rows: int) -> Array:
    """Return non-negative float64 weights of shape (n_rows,), all 1 if `sample_weight` is None."""
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights: Array = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.ndim != 1:
        raise InputError(f"sample_weight must hold one number per row; got the shape {weights.shape}.")
    check_length("sample_weight", weights, n_rows)
    if weights.min() < 0 or not weights.any():
        raise InputError("sample_weight must not be negative, and the weights must not all be zero.")
    return weights


def encode_groups(groups: Any, n_rows: int, name: str = "groups") -> Array | None:
    """Return the labels in `groups` as codes 0, 1, ... in order of first appearance. `name` is for errors."""
    if groups is None:
        return None
    if np.ndim(groups) == 0:
        raise InputError(f"{name} must hold one label per row, such as table[{groups!r}]; got {groups!r}.")
    labels = column_or_1d(np.asarray(groups, dtype=object), input_name=name)
    check_length(name, labels, n_rows)
    codes: Array = pd.factorize(labels)[0]
    if codes.min() < 0:
        raise InputError(f"{name} has no label in row {int(codes.argmin())}.")
    return codes


def get_survival_columns(y: Any) -> tuple[Any, Any] | None:
    """Return (times, events) if `y` is a structured array or a table with those two columns, and otherwise None."""
    fields = getattr(getattr(y, "dtype", None), "names", None)
    names = list(fields or getattr(y, "columns", ()))
    name_by_lowercase = {str(name).lower(): name for name in names}
    if {"time", "event"} <= set(name_by_lowercase):
        return y[name_by_lowercase["time"]], y[name_by_lowercase["event"]]
    if fields and len(fields) == 2:  # scikit-survival allows any names, with the event first.
        event, time = sorted(fields, key=lambda field: y.dtype[field].kind != "b")
        return y[time], y[event]
    return None


def _to_float_vector(values: Any, name: str) -> Array:
    """Return `values` as a finite float64 vector. `name` is used in error messages."""
    column = _to_vector(values)
    try:
        column = column.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers ({error}). For two classes, set logistic=True.") from None
    checked: Array = check_array(column, ensure_2d=False, input_name=name)
    return checked


def _to_vector(values: Any) -> Array:
    # A one-column table is how many users hold y, so only a column vector triggers scikit-learn's warning.
    column: Array = column_or_1d(values, warn=not hasattr(values, "columns"))
    return column


def _to_competing_mask(values: Any, events: Array) -> Array:
    """Return the column `COMPETING_COLUMN` of y as a mask. Raise `InputError` if it contradicts `events`."""
    indicators = _to_float_vector(values, COMPETING_COLUMN)
    if not np.isin(indicators, (0, 1)).all() or (indicators * events).any():
        raise InputError(f"{COMPETING_COLUMN} must be 0 or 1 (or False or True), and 0 wherever event is 1.")
    return indicators > 0


def build_outcome(
    y: Any, n_rows: int, sample_weight: Any = None, *, classes: Array | None = None, require_informative: bool = True
) -> Outcome:
    """Return the `Outcome` for `y`: survival if it has times and events, categorical given `classes`, else continuous.

    With `require_informative`, raise `InputError` if no model can be fitted to it.
    """
    weights = validate_sample_weight(sample_weight, n_rows)
    survival = get_survival_columns(y)
    outcome: Outcome
    if survival is not None:
        times, events = survival
        outcome = Survival(_to_float_vector(events, "event"), weights, _to_float_vector(times, "time"))
        if outcome.times.min() < 0:
            raise InputError(
                f"Survival times must not be negative; row {outcome.times.argmin()} has {outcome.times.min():g}."
            )
        if not np.isin(outcome.values, (0, 1)).all():
            raise InputError("event must be 1 (or True) for an event and 0 (or False) for a censored time.")
        if COMPETING_COLUMN in getattr(y, "columns", ()):
            outcome = replace(outcome, is_competing=_to_competing_mask(y[COMPETING_COLUMN], outcome.values))
    elif classes is not None:
        labels = _to_vector(y)
        if not np.isin(labels, classes).all():
            raise InputError(f"y holds labels other than {classes.tolist()}.")
        class_codes = np.select([labels == label for label in classes], range(len(classes))).astype(np.float64)
        outcome = (Binary if len(classes) == 2 else Multiclass)(class_codes, weights)
    else:
        outcome = Continuous(_to_float_vector(y, "y"), weights)
    check_length("y", outcome.values, n_rows)
    if require_informative:
        outcome.check_informative()
    return outcome


def check_class_labels(labels: Array) -> None:
    """Raise `InputError` if `labels` contains a missing value or an infinity."""
    if pd.isna(labels).any():
        raise InputError("Input y contains NaN or another missing value.")
    if labels.dtype.kind == "f" and np.isinf(labels).any():
        raise InputError("Input y contains infinity.")


def extract_classes(y: Any, *, allow_multiclass: bool = False) -> Array:
    """Return the sorted class labels of `y`. Of two classes, the second is the positive one."""
    if get_survival_columns(y) is not None:
        raise InputError("y holds survival times, so logistic must be False.")
    labels = column_or_1d(y)
    check_class_labels(labels)
    classes, class_sizes = np.unique(labels, return_counts=True)
    if len(classes) > 2:
        _check_classification_targets(labels)
        if not allow_multiclass:
            raise InputError(f"Only binary classification is supported, but y has {len(classes)} classes.")
    if len(classes) < 2:
        raise InputError(f"y has only one class, {classes.tolist()[0]!r}; a classifier needs two.")
    if class_sizes.min() < 2:
        raise InputError(f"The class {str(classes[class_sizes.argmin()])!r} has only 1 sample; each needs at least 2.")
    return np.asarray(classes)
