"""The options that commands share. No numerical library is imported here, so that --help is fast."""

from dataclasses import KW_ONLY, asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Group, Parameter

from hdselect.errors import InputError

if TYPE_CHECKING:
    from hdselect.data.options import DatasetOptions

DATA_GROUP = Group("Data", sort_key=1)
METHOD_OPTION = Parameter(group=Group("Method", sort_key=2))
"""Marks a command's own options: `alpha: Annotated[float, METHOD_OPTION] = 0.05`."""
_RUN_GROUP = Group("Run and results", sort_key=3)
_FILE_GROUP = Group("Only if a file needs it", sort_key=4)
_FILE_OPTION = Parameter(group=_FILE_GROUP)


@Parameter(name="*", group=_FILE_GROUP)
@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How to read DATA.

    Parameters
    ----------
    transpose
        DATA has its samples in columns. By default the sample IDs or the outcome's name show its orientation.
    id
        The column of sample IDs, in any table that has it; or A=B, for A in DATA and B in the other tables.
    object
        The sheet, R object or AnnData layer of DATA. For any file, FILE::NAME does the same.
    encoding
        The encoding of text files, such as cp1252 or utf-16; or of one, as FILE=cp1252. May be repeated.
    sep
        The character between DATA's fields, or "tab" or "space".
    decimal
        The decimal mark.
    header_row
        The line of DATA that holds the column names, from 1; 0 if there is none.
    na
        An additional missing-value code, such as ND or -999; or for one column, as COLUMN=9. May be repeated.
    pivot
        DATA is a long table, with one row per sample and variable. By default its columns show whether it is.
    variable_column
        In a long table: the column that names the variables. --id names the column of samples.
    value_column
        In a long table: the column of measured values.
    """

    transpose: Annotated[bool | None, Parameter(negative="--no-transpose")] = None
    id: str | None = None
    object: Annotated[str | None, Parameter(alias="--sheet")] = None
    encoding: list[str] | None = None
    sep: str | None = None
    decimal: Literal[".", ","] | None = None
    header_row: int | None = None
    na: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None
    pivot: Annotated[bool | None, Parameter(negative="--no-pivot")] = None
    variable_column: str | None = None
    value_column: str | None = None


@Parameter(name="*", group=DATA_GROUP)
@dataclass(frozen=True)
class DataOptions:
    """Which files and columns to analyse.

    Parameters
    ----------
    data
        The table of predictors: text, Excel, Parquet, NumPy, SPSS, Stata, SAS, R, AnnData, GEO, GCT, featureCounts,
        MaxQuant, mothur, PLINK or VCF. Several are joined by sample ID.
    outcome
        The column to explain, in DATA or in a --samples table. With --event, the follow-up time.
    samples
        An additional table with the outcome or covariates, matched to DATA by sample ID. May be repeated.
    prepare
        What DATA holds, if it is raw: counts, microbiome, intensities or spectra; or log2, or none. For several
        files, one for each, as A,B.
    where
        Use only some samples, as in dx=cancer,normal or site!=B or 'age>=50'. May be repeated.
    annotation
        A table with the variables' gene symbols, or their chromosomes and positions. May be repeated.
    covariates
        Columns to adjust for, as A,B. They are always in the model.
    exclude
        Columns to leave out, as A,B. Patterns such as 'MT-*' work too.
    event
        For survival: the column that says whether the event happened.
    event_value
        The value that marks an event, or the class of a binary outcome whose odds are modelled.
    censored_value
        For survival: the values of --event that mean censored, as A,B. Any others compete with the event.
    groups
        A column that names the patient, family or pair, whose samples then stay together.
    strata
        A column that names the site, study, batch or matched set. Samples are compared only within one.
    harmonize
        Standardise each variable within each stratum, as for studies that were measured on different platforms.
    weights
        A column of sample weights.
    id_length
        The first N characters of a sample's ID name its patient (12 in TCGA).
    missing
        For missing values in predictors: impute the median, drop those samples, or refuse the data.
    categorical
        Columns whose numbers are codes for categories, as A,B.
    keep
        Columns that look like IDs, dates or totals but are predictors, as A,B.
    kind
        The type of an outcome with a few integer values: quantities, ordered grades, or unordered classes.
    numeric
        Columns whose numbers are quantities though they look like codes (a site, or -999), as A,B.
    below_limit
        An additional code for "below the limit of detection", such as ND. May be repeated.
    by_order
        Join the tables by row order, whatever IDs they seem to have.
    independent
        The rows are independent, though patients, IDs or values repeat.
    keep_wild
        Gross outliers are true values: fit and score them unchanged.
    tissue
        Which TCGA samples to use, where tumours and normal tissues are mixed.
    steps
        For spectra: the steps in order, such as snv,d1:15, out of snv, d1, d2 and smooth. By default they are chosen.
    wavelengths
        For spectra: the range to use, such as 1100-1800.
    """

    data: list[Path]
    _: KW_ONLY
    outcome: list[str]
    samples: list[Path] | None = None
    prepare: list[str] | None = None
    where: list[str] | None = None
    annotation: list[Path] | None = None
    covariates: list[str] | None = None
    exclude: list[str] | None = None
    event: str | None = None
    event_value: Annotated[str | None, Parameter(alias="--positive")] = None
    censored_value: str | None = None
    groups: str | None = None
    strata: str | None = None
    harmonize: Annotated[bool | None, Parameter(show_default=False)] = None
    weights: str | None = None
    id_length: int | None = None
    missing: Literal["median", "drop", "refuse"] = "median"
    categorical: list[str] | None = None
    keep: list[str] | None = None
    kind: Literal["continuous", "ordinal", "classes"] | None = None
    numeric: Annotated[list[str] | None, _FILE_OPTION] = None
    below_limit: Annotated[list[str] | None, _FILE_OPTION] = None
    by_order: Annotated[bool | None, _FILE_OPTION] = None
    independent: Annotated[bool | None, _FILE_OPTION] = None
    keep_wild: Annotated[bool | None, _FILE_OPTION] = None
    tissue: Annotated[Literal["tumour", "normal", "all"] | None, _FILE_OPTION] = None
    steps: Annotated[str | None, _FILE_OPTION] = None
    wavelengths: Annotated[str | None, _FILE_OPTION] = None
    files: FileOptions = FileOptions()


@Parameter(name="*", group=_RUN_GROUP)
@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """How to run, and what to write.

    Parameters
    ----------
    out
        The output directory. By default COMMAND-results, such as hilasso-results.
    seed
        The same seed gives the same result.
    jobs
        The number of threads. By default, every core.
    cv
        Estimate prediction error by repeating the whole selection in this many folds. By default 0 (not at all),
        but 5 or 10 in `analyse`, and 5 for the survival curves of a selection.
    hold_out
        Cross-validate by leaving out one site or study at a time: a column with three or more of them. It implies
        --strata.
    gene_sets
        Also test which pathways or other named sets of variables stand out: a GMT file, or a table of set and variable.
    top
        Also list the N best-ranked variables, selected or not. Those not selected carry no guarantee.
    label
        Variables to name in the figures, by name or symbol, separated by commas. May be repeated.
    report
        Write report.html and the figures, as by default.
    force
        Replace a different result, or other files of the same names, in the output directory.
    """

    out: Path | None = None
    seed: int = 0
    jobs: Annotated[int | None, Parameter(alias="--n-jobs")] = None
    cv: int | None = None
    hold_out: str | None = None
    gene_sets: Path | None = None
    top: int | None = None
    label: Annotated[list[str] | None, Parameter(negative=())] = None
    report: Annotated[bool, Parameter(negative="--no-report", show_default=False)] = True
    force: Annotated[bool, Parameter(show_default=False)] = False


DEFAULT_RUN_OPTIONS = RunOptions()
DEFAULT_FILE_OPTIONS = FileOptions()


def create_dataset_options(data: DataOptions) -> DatasetOptions:
    """Convert the command-line options `data` to the arguments of `hdselect.read`."""
    from hdselect.data.options import DatasetOptions

    keywords = asdict(data)
    return DatasetOptions.from_arguments(**keywords.pop("files"), **keywords)


def parse_numbers(option: str, values: list[str] | None) -> list[float] | None:
    """Return the sorted, distinct numbers in the comma-separated `values` of `option`, or None if there are none."""
    if not values:
        return None
    try:
        return sorted({float(token) for value in values for token in value.split(",")})
    except ValueError:
        raise InputError(f"{option} takes numbers separated by commas; got {' '.join(values)!r}.") from None


def split_names(values: list[str] | None) -> list[str] | None:
    """Return the names in the comma-separated `values` of a repeatable option, or None if there are none."""
    return [name.strip() for value in values for name in value.split(",")] if values else None


def resolve_backend(backend: str | None, master: str | None) -> str:
    """Return the backend that the options `--backend` and `--master` select."""
    if master and backend == "threads":
        raise InputError("--master configures Spark, so it cannot be combined with --backend threads.")
    return backend or ("spark" if master else "threads")
