"""The log2 transform, with an offset for zeros."""

import numpy as np

from hdselect.arrays import Array
from hdselect.preprocessing.base import Preparation, RawValues, compute_column_medians, impute_in_place
from hdselect.preprocessing.sample_info import SampleInfo


class Log2(Preparation):
    """The logarithm to base 2, for normalised values such as TPM. Missing values get the training median.

    Parameters
    ----------
    offset : float, optional
        Added first. By default 0 if all training values are above 0; otherwise 1, or half the smallest positive value
        if the values are so small that 1 would flatten them.

    Attributes
    ----------
    offset_ : float

    Examples
    --------
    >>> from hdselect.preprocessing import Log2
    >>> Log2().fit_transform([[0, 3], [7, 15]]).tolist()
    [[0.0, 2.0], [3.0, 4.0]]
    """

    name = "log2"
    is_columnwise = True
    spare_share = 1

    def __init__(self, *, offset: float | None = None) -> None:
        self.offset = offset

    def _fit_array(self, values: RawValues, sample_info: SampleInfo) -> Array:
        self._set_kept_features(np.isnan(values.matrix).sum(axis=0) < len(values.matrix), "has a value")
        values = values.select_columns(self.kept_)
        self.offset_ = _choose_offset(values.matrix) if self.offset is None else float(self.offset)
        self.least_ = float(np.nanmin(values.matrix))
        logs = self._compute_logs(values)
        self.fills_ = compute_column_medians(logs)
        return impute_in_place(logs, self.fills_)

    def _transform_array(self, values: RawValues) -> Array:
        return impute_in_place(self._compute_logs(values), self.fills_)

    def _rejects_negative_values(self) -> bool:
        return self.offset is None or self.offset <= 0

    def _compute_logs(self, values: RawValues) -> Array:
        numbers = values.matrix
        values.check_negative_cells(
            (numbers < 0) & (numbers <= -self.offset_), "it has no logarithm; the values may be logged already"
        )
        if not self.offset_ and self.least_ > 0:  # Training had no zeros, so a zero gets the training minimum.
            numbers = np.where(numbers == 0, self.least_, numbers)
        values.check_cells(numbers + self.offset_ <= 0, "it has no logarithm")
        return np.asarray(np.log2(numbers + self.offset_))

    @property
    def has_log2_output(self) -> bool:
        return True

    def describe(self) -> str:
        return f"Values were log2-transformed{f' after adding {self.offset_:.3g}' if self.offset_ else ''}."


def _choose_offset(numbers: Array) -> float:
    """Return the default offset, as documented for the `offset` parameter of `Log2`."""
    positive = numbers[numbers > 0]
    if not (numbers == 0).any():
        return 0.0
    return 1.0 if not len(positive) or positive.max() > 1 else float(positive.min() / 2)
