"""Accept a `Dataset` as the new cohort of `validate`."""

from dataclasses import replace
from typing import Any

import pandas as pd

from hdselect.data.dataset import Dataset
from hdselect.data.loader import load_dataset
from hdselect.data.options import DatasetOptions
from hdselect.errors import InputError


def resolve_cohort_source(
    data: Any, samples: Any, harmonize: bool, options: dict[str, Any]
) -> tuple[DatasetOptions, pd.Index | None]:
    """Return the tables of the new cohort, and the IDs of the samples to score unless those are all.

    A `Dataset` was imputed and prepared by its own samples, whereas a model needs raw values. Its tables are therefore
    read again, which is right only if nothing but its rows has changed since.
    """
    if not isinstance(data, Dataset):
        return DatasetOptions.from_arguments(data, samples, harmonize=harmonize or None, **options), None
    if given_names := [name for name, value in {"samples": samples, **options}.items() if value is not None]:
        raise InputError(f"A Dataset brings its own reading options, so give {given_names[0]} to hdselect.read.")
    original = load_dataset(data.source)
    sample_ids = data.X.index
    if original.X.index.is_unique and sample_ids.is_unique and sample_ids.isin(original.X.index).all():
        original = original.take(original.X.index.get_indexer(sample_ids))
    if original.compute_checksum() != data.compute_checksum():
        raise InputError(
            "This Dataset differs from its tables in more than the choice of rows: one of them was edited after "
            "hdselect.read. The model needs raw values, so give the new samples as a DataFrame or a path."
        )
    return replace(data.source, harmonize=harmonize or data.source.harmonize), sample_ids
