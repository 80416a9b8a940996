"""`hdselect.read`."""

from typing import Any

from hdselect.data.dataset import Dataset
from hdselect.data.loader import load_dataset
from hdselect.data.options import DatasetOptions
from hdselect.data.stratum_harmonization import harmonize_dataset
from hdselect.data.treatment import resolve_treatment


def read(data: Any, samples: Any = None, *, outcome: Any, **options: Any) -> Dataset:
    """Read, match, check and encode your files, as the commands do.

    Every keyword is the command's option of that name. One that takes several columns takes a name or a list.

    Parameters
    ----------
    data : path, DataFrame, or a list or dict of them
        The table of predictors, with the samples in rows or in columns. Several are joined by sample ID, and their
        variables are called NAME:VARIABLE, after the file or the dict's key.
    samples : path, DataFrame, or a list of them, optional
        Additional tables with the outcome or covariates, matched to `data` by sample ID.
    outcome : str or list of str
        The column to explain. With `event`, the follow-up time.
    **options
        `prepare` is "counts", "microbiome", "intensities", "spectra", "log2", "none" or a transformer from
        `hdselect.preprocessing`, or a list with one for each table; see :doc:`preparing-data`. `where`, `annotation`,
        `covariates`, `event`, `event_value`, `groups`, `strata`, `weights`, `exclude`, `na` and the others of
        :doc:`input-files`. `harmonize=True` standardises each variable within each stratum; see :doc:`new-cohort`.
        `treatment` names the column with the two arms of a trial; see :doc:`treatment`.

    Returns
    -------
    Dataset
        `X`, `y`, and in `notes` everything that was dropped, imputed or flagged.

    Raises
    ------
    InputError
        If a file is ambiguous. The message names the option that resolves it.
    """
    dataset = load_dataset(DatasetOptions.from_arguments(data, samples, outcome=outcome, **options))
    return harmonize_dataset(resolve_treatment(dataset))
