"""The raw values of an assay, and its fitted preparation. scikit-learn is imported only when one is used."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.data.imputation import MissingMask
from hdselect.errors import InputError

if TYPE_CHECKING:
    from hdselect.preprocessing import Preparation
    from hdselect.preprocessing.base import RawValues
    from hdselect.preprocessing.sample_info import SampleInfo


@dataclass(frozen=True)
class RawAssay:
    """The raw assay values of one table, with their unfitted preparation."""

    values: RawValues
    preparation: Preparation
    prefix: str = ""
    """The prefix of this table's feature names in the data set."""
    dropped: frozenset[str] = frozenset()
    """Prepared variables that were dropped from X. They take part in normalisation, but `fit_transform` omits them."""

    @cached_property
    def input_names(self) -> pd.Index:
        """The names of the raw columns, with `prefix`."""
        return pd.Index(self.prefix + self.values.feature_names)

    def drop_inputs(self, names: Collection[str]) -> Self:
        """Return a copy without the raw columns `names`, which include `prefix`."""
        is_dropped = self.input_names.isin(names)
        return replace(self, values=self.values.select_columns(np.flatnonzero(~is_dropped)))

    def take(self, rows: Array) -> Self:
        matrix, sample_ids, _ = self.values
        return replace(self, values=self.values._replace(matrix=matrix[rows], sample_ids=sample_ids[rows]))

    def build_missing_mask(self, names: Collection[str]) -> MissingMask | None:
        """Return the mask of the missing cells in the columns `names`, unless they are a normal result of the assay."""
        if self.preparation.expects_gaps:
            return None
        is_named = self.input_names.isin(names)
        frame = pd.DataFrame(self.values.matrix[:, is_named], columns=self.input_names[is_named])
        return MissingMask.from_frames([frame])

    def fit_transform(self, sample_info: SampleInfo) -> tuple[FittedAssayTransformer, pd.DataFrame]:
        """Return the fitted transformer and the non-constant prepared features."""
        from sklearn.base import clone

        preparation = clone(self.preparation)
        values = preparation._fit_array(self.values, sample_info)
        input_names = self.input_names[preparation.needed_]
        output_names = self.input_names[preparation.kept_]
        is_variable = np.ptp(values, axis=0) > 0
        if not is_variable.any():
            raise InputError(f"Once prepared as {preparation.name}, no variable differs between the samples.")
        is_variable &= ~output_names.isin(self.dropped)
        frame = pd.DataFrame(
            values if is_variable.all() else values[:, is_variable], columns=output_names[is_variable], copy=False
        )
        n_columns = len(self.values.feature_names)
        return FittedAssayTransformer(preparation, input_names.tolist(), output_names.tolist(), n_columns), frame


@dataclass(frozen=True)
class FittedAssayTransformer:
    """A fitted `Preparation`, with the names of its input and output columns in the data set."""

    preparation: Preparation
    input_names: list[str]
    output_names: list[str]
    n_columns: int
    """The number of raw columns in training, before filtering."""

    def get_required_inputs(self, variables: Sequence[str]) -> list[str]:
        """Return the raw columns needed to compute `variables`."""
        return list(variables) if self.preparation.is_columnwise else self.input_names

    def transform(self, assay: RawAssay) -> pd.DataFrame:
        """Return the prepared values of `assay`, which has all raw columns of training, or only `input_names`."""
        values = self.preparation._transform_array(assay.values.select_columns(self.preparation.needed_))
        return pd.DataFrame(values, columns=self.output_names, copy=False)
