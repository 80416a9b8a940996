"""The metadata that a file declares for its features, and the columns that are too large to load as floats."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from hdselect.arrays import Array

MISSING_GENOTYPE = -127
"""The int8 code of a missing genotype, as bed-reader returns it."""


@dataclass(frozen=True, eq=False)
class LazyColumns:
    """Numeric columns that are read on demand, in a compact form: int8 genotypes, or a sparse matrix."""

    names: list[str]
    read_columns: Callable[[Array], Any]
    """Returns the columns at the given indices, for all of the file's rows, in the compact form."""
    rows: Array
    """The indices of the file's rows that belong to the table, in its order."""
    is_sparse: bool = False

    def take(self, rows: Array) -> Self:
        """Return a copy restricted to the row indices `rows`, without reading any values."""
        return replace(self, rows=self.rows[rows])

    def read_compact(self, columns: Array) -> Any:
        """Read `columns` as an int8 array or a sparse matrix."""
        block = self.read_columns(columns)
        return block if np.array_equal(self.rows, np.arange(block.shape[0])) else block[self.rows]

    def read_floats(self, columns: Array) -> Array:
        """Read `columns` as a dense float array, with NaN for missing values."""
        block = self.read_compact(columns)
        return np.asarray(
            block.toarray() if self.is_sparse else np.where(block == MISSING_GENOTYPE, np.nan, block), float
        )


@dataclass(frozen=True, eq=False)
class FeatureMetadata:
    """What a file declares about its features, keyed by the column names once the samples are in rows."""

    labels: Mapping[str, str] = field(default_factory=dict)
    """Display labels, such as the gene symbol of a probe."""
    positions: pd.DataFrame | None = None
    """`chromosome` and `position`; for genotypes also the `marker`, and its `counted` and `other` alleles."""
    has_reference_alleles: bool = False
    """Whether each `other` allele is that of the reference genome, as in a VCF."""
    has_samples_in_rows: bool = False
    """Whether the format guarantees that the samples are in rows."""
    assay_type: str | None = None
    """The assay type that the format implies, as a value of `prepare`."""
    lazy_columns: LazyColumns | None = None
    """The lazy columns, which are additional to the table's own."""
    companion_paths: Sequence[Path] = ()
    """The other files that were read together with this one."""

    def take(self, rows: Array) -> Self:
        """Return a copy whose lazy columns are restricted to the row indices `rows`."""
        return self if self.lazy_columns is None else replace(self, lazy_columns=self.lazy_columns.take(rows))
