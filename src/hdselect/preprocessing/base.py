"""The base class of the assay transformers: scikit-learn's interface, imputation and serialisable state."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from hdselect.arrays import Array
from hdselect.core import inputs
from hdselect.errors import InputError, convert_to_input_error, format_option, is_cli_context
from hdselect.preprocessing.sample_info import SampleInfo

# A feature must be observed in this many samples whatever `min_share` is, so that one or two cannot retain it.
_MIN_OBSERVED_SAMPLES = 3


class RawValues(NamedTuple):
    """A raw matrix of shape (n_samples, n_features), with NaN for missing values, and its labels for error messages."""

    matrix: Array
    sample_ids: Array
    feature_names: Array

    def select_columns(self, indices: Array) -> RawValues:
        """Return the columns at the ascending `indices`, without a copy if those are all the columns."""
        if len(indices) == len(self.feature_names):
            return self
        is_row_major = self.matrix.strides[1] == self.matrix.itemsize  # Each indexing method is fast on one layout.
        numbers = np.take(self.matrix, indices, axis=1) if is_row_major else self.matrix[:, indices]
        return RawValues(numbers, self.sample_ids, self.feature_names[indices])

    def check_cells(self, is_invalid: Array, reason: str, prefix: str = "") -> None:
        """Raise `InputError` for the first cell of the mask `is_invalid`, if there is one."""
        if is_invalid.any():
            row, column = np.argwhere(is_invalid)[0]
            value = "missing" if np.isnan(self.matrix[row, column]) else f"{self.matrix[row, column]:g}"
            raise InputError(
                f"{prefix}{self.feature_names[column]} of sample {self.sample_ids[row]} is {value}, but {reason}."
            )

    def check_negative_cells(self, is_invalid: Array, reason: str) -> None:
        """Call `check_cells` with the message prefix that scikit-learn's checks require for negative input."""
        self.check_cells(is_invalid, reason, prefix="Negative values in data: ")

    def check_samples(self, is_invalid: Array, reason: str) -> None:
        """Raise `InputError` if the mask `is_invalid` marks a sample. `reason` continues "Sample ID"."""
        if is_invalid.any():
            first_id = self.sample_ids[is_invalid.argmax()]
            other_count = int(is_invalid.sum()) - 1
            hint = f", as with {format_option('where', repr(f'sample!={first_id}'))}" if is_cli_context() else ""
            raise InputError(
                f"Sample {first_id} {reason}{f', as do {other_count:,} more' if other_count else ''}. "
                f"Leave {'them' if other_count else 'it'} out{hint}."
            )


class Preparation(TransformerMixin, BaseEstimator, ABC):
    """Base class of transformers that are fitted on training samples and then transform each sample independently.

    Attributes
    ----------
    needed_ : ndarray of int
        The indices of the columns of X that are read.
    kept_ : ndarray of int
        The indices of the columns of X that are returned.
    """

    name: ClassVar[str]
    """The value of `--prepare` that selects this transformer."""
    is_columnwise: ClassVar[bool] = False
    """Whether a variable's prepared value depends on that variable alone."""
    spare_share: ClassVar[float] = 0.2
    """The proportion of the columns in `needed_` that a new table may lack."""
    expects_gaps: ClassVar[bool] = False
    """Whether missing values are a normal result of the assay."""
    takes_counts: ClassVar[bool] = False
    """Whether the input is read counts, which are normalised by each sample's total."""

    # Under metadata routing, a pipeline or search passes `groups` without a call of `set_fit_request`.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    needed_: Array
    kept_: Array

    @property
    def has_log2_output(self) -> bool:
        """Whether the fitted transformer's output is known to be a logarithm to the base 2."""
        return False

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Fit the transformer.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_variables)
            Raw values, with NaN for missing values.
        y : array-like, optional
            Numbers, classes or survival. Each subclass documents how it uses them.
        groups : array-like of shape (n_samples,), optional
            The patient or pair of each sample.

        Returns
        -------
        self
        """
        self.fit_transform(X, y, groups)
        return self

    def fit_transform(self, X: Any, y: Any = None, groups: Any = None) -> Any:
        """Fit the transformer, and return the transformed training samples.

        Parameters
        ----------
        X, y, groups
            As for `fit`.

        Returns
        -------
        ndarray, or a DataFrame if X is one
        """
        values = self._validate_input(X, reset=True)
        return self._wrap_like_input(
            X, self._fit_array(values, SampleInfo.from_fit_arguments(y, groups, len(values.matrix)))
        )

    def transform(self, X: Any) -> Any:
        """Transform each sample independently of the others.

        Parameters
        ----------
        X : array or DataFrame of shape (n_samples, n_variables)

        Returns
        -------
        ndarray, or a DataFrame if X is one
        """
        check_is_fitted(self)
        return self._wrap_like_input(
            X, self._transform_array(self._validate_input(X, reset=False).select_columns(self.needed_))
        )

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the variables that are kept.

        Parameters
        ----------
        input_features : sequence of str, optional
            The names of X's columns, if it had none.

        Returns
        -------
        ndarray of str
        """
        check_is_fitted(self)
        names = self._get_feature_names_in() if input_features is None else np.asarray(input_features, dtype=object)
        if len(names) != self.n_features_in_:
            raise InputError(f"input_features should have length equal to {self.n_features_in_}; got {len(names)}.")
        if not np.array_equal(names, getattr(self, "feature_names_in_", names)):
            raise InputError("input_features is not equal to feature_names_in_.")
        return names[self.kept_]

    def state(self) -> dict[str, Any]:
        """Return the parameters and fitted attributes, as arrays and JSON values. See `restore`.

        Returns
        -------
        dict
        """
        attributes = {name: value for name, value in vars(self).items() if name.endswith("_")}
        if "feature_names_in_" in attributes:
            attributes["feature_names_in_"] = attributes["feature_names_in_"].tolist()
        return {"name": self.name, "parameters": self.get_params(), **attributes}

    @abstractmethod
    def _fit_array(self, values: RawValues, sample_info: SampleInfo) -> Array:
        """Fit on all the columns of `values`, and return the transformed columns `kept_`."""

    @abstractmethod
    def _transform_array(self, values: RawValues) -> Array:
        """Transform `values`, which has the columns `needed_`, into the columns `kept_`, without missing values."""

    @abstractmethod
    def describe(self) -> str:
        """Return the fitted steps as sentences for the methods section of a paper."""

    def _set_kept_features(self, is_kept: Array, criterion: str) -> None:
        """Store the result of a feature filter. `criterion` continues "No variable" in the error if none is kept."""
        if not is_kept.any():
            raise InputError(f"No variable {criterion}. Are these {self.name}?")
        self.needed_ = self.kept_ = np.flatnonzero(is_kept)
        self.n_dropped_ = len(is_kept) - len(self.kept_)

    def _validate_input(self, X: Any, reset: bool) -> RawValues:
        """Convert `X` to labelled float64 values. `reset` is True in `fit`, as for scikit-learn's `validate_data`."""
        with convert_to_input_error():
            numbers = validate_data(
                self,
                X,
                reset=reset,
                dtype=np.float64,
                ensure_all_finite="allow-nan",
                ensure_min_samples=2 if reset else 1,
                ensure_min_features=2 if reset and self.takes_counts else 1,  # One count is always 100% of its total.
            )
        is_frame = isinstance(X, pd.DataFrame)
        names = X.columns.astype(str).to_numpy(object) if is_frame else self._get_feature_names_in()
        return RawValues(numbers, X.index.to_numpy() if is_frame else np.arange(len(numbers)), names)

    def _get_feature_names_in(self) -> Array:
        names = getattr(self, "feature_names_in_", None)
        return np.asarray(inputs.generate_feature_names(self.n_features_in_) if names is None else names, dtype=object)

    def _wrap_like_input(self, X: Any, transformed: Array) -> Any:
        """Return `transformed` as a DataFrame with the labels of `X` if `X` is one, and otherwise unchanged."""
        if isinstance(X, pd.DataFrame):
            return pd.DataFrame(transformed, X.index, X.columns[self.kept_], copy=False)
        return transformed

    def _rejects_negative_values(self) -> bool:
        return self.takes_counts

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.positive_only = self._rejects_negative_values()
        return tags


def compute_min_sample_count(min_share: float, n_samples: int) -> int:
    """Return the number of samples in which a feature must be observed.

    That is `min_share` of `n_samples`, but at least `_MIN_OBSERVED_SAMPLES` or half of them, whichever is smaller.
    """
    inputs.check_proportion("min_share", min_share)
    return max(math.ceil(min_share * n_samples - 1e-9), min(_MIN_OBSERVED_SAMPLES, (n_samples + 1) // 2))


def compute_column_medians(values: Array) -> Array:
    """Return `numpy.nanmedian(values, axis=0)`, several times faster. An all-NaN column gets NaN."""
    sorted_values = np.sort(values, axis=0)
    columns = np.arange(values.shape[1])
    observed_counts = len(values) - np.isnan(values).sum(axis=0)
    lower = sorted_values[(observed_counts - 1) // 2, columns]
    upper = sorted_values[observed_counts // 2, columns]
    return np.asarray((lower + upper) / 2)


def impute_in_place(values: Array, fill_values: Array) -> Array:
    """Replace each NaN in `values` by its column's entry of `fill_values`, and return `values`."""
    np.copyto(values, fill_values, where=np.isnan(values))
    return values
