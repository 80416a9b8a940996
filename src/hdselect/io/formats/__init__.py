"""The table of file formats. Each format has a module, and a file that matches none is delimited text."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hdselect.errors import InputError
from hdselect.io.formats import (
    anndata,
    arrow,
    feature_counts,
    gct,
    geo,
    matlab,
    maxquant,
    mothur,
    npy,
    plink,
    r_data,
    readstat,
    vcf,
    workbook,
)
from hdselect.io.formats.common import Reader, read_tool_table
from hdselect.io.formats.object_lists import RowAligner
from hdselect.io.messages import DataMessage
from hdselect.io.options import ReaderOptions
from hdselect.io.table import RawTable
from hdselect.io.text import OPENERS, open_text, read_text

# The leading characters that are searched for a signature. A heuristic that allows for a few added lines.
_N_SAMPLED_CHARACTERS = 1000
_N_MAGIC_BYTES = 128


@dataclass(frozen=True)
class FileFormat:
    """A reader, and the files that it reads."""

    read: Callable[..., RawTable]
    suffixes: tuple[str, ...] = ()
    magic: bytes = b""
    """A pattern that the first bytes must also match, if other kinds of file have the same suffix."""
    signature: str | None = None
    """A pattern in the first lines that identifies a text format under any suffix."""
    is_binary: bool = False
    has_lists: bool = False
    """Whether `read` takes `align_rows`, to match the samples of a list's members."""


# The signatures allow for quotes and separators that a spreadsheet adds, and for lines added above the header.
FORMATS = (
    FileFormat(workbook.read_workbook, (".xlsx", ".xlsm", ".xlsb", ".ods"), is_binary=True),
    # Instruments give text this suffix, so that Excel opens it.
    FileFormat(workbook.read_workbook, (".xls",), magic=rb"\A(\xd0\xcf|PK|\x09\x08|<)", is_binary=True),
    FileFormat(npy.read_npy, (".npy",), is_binary=True),
    FileFormat(anndata.read_anndata, (".h5ad",), is_binary=True),
    FileFormat(arrow.read_arrow, (".parquet", ".pq", ".feather"), is_binary=True),
    FileFormat(readstat.read_stat_file, (".sav", ".zsav", ".por", ".dta", ".sas7bdat", ".xpt"), is_binary=True),
    FileFormat(r_data.read_r_data, (".rdata", ".rda", ".rds"), is_binary=True, has_lists=True),
    FileFormat(matlab.read_matlab, (".mat",), magic=rb"\x00", is_binary=True, has_lists=True),
    FileFormat(plink.read_bed, (".bed",), magic=rb"\A\x6c\x1b", is_binary=True),
    FileFormat(plink.read_fam, (".fam",)),
    FileFormat(plink.read_text_file, (".raw", ".pheno", ".phen", ".phe", ".covar", ".cov", ".eigenvec")),
    FileFormat(vcf.read_vcf, signature=r'(?im)^"?(##fileformat=VCF|#CHROM\W+POS\W+ID\W+REF\W+ALT)'),
    FileFormat(geo.read_series_matrix, signature=r'(?m)^"?!(Series|Sample)_'),
    FileFormat(gct.read_gct, signature=r'\A\s*"?#1\.[23][\s",;]'),
    FileFormat(gct.read_cls, (".cls",)),
    FileFormat(mothur.read_shared, signature=mothur.HEADER_PATTERN),
    FileFormat(read_tool_table, signature=r"(?m)^(# Program:featureCounts|Geneid\tChr\t|Protein IDs\t)"),
)


def _find_format(path: Path, options: ReaderOptions) -> FileFormat:
    """Return the format that the suffix of `path` names or, failing that, its first lines show."""
    is_compressed = path.suffix.lower() in OPENERS
    suffix = Path(path.stem if is_compressed else path.name).suffix.lower()
    with path.open("rb") as stream:
        first_bytes = stream.read(_N_MAGIC_BYTES)
    for file_format in FORMATS:
        is_readable = not (is_compressed and file_format.is_binary)
        if suffix in file_format.suffixes and is_readable and re.search(file_format.magic, first_bytes):
            return file_format
    with open_text(path, options) as text_stream:
        head = text_stream.read(_N_SAMPLED_CHARACTERS)
    for file_format in FORMATS:
        if file_format.signature and re.search(file_format.signature, head):
            return file_format
    return FileFormat(read_text)


def read_file(path: Path, options: ReaderOptions, messages: list[DataMessage], align_rows: RowAligner) -> RawTable:
    """Parse `path` in its format, and report the failure of a binary format's library as an `InputError`."""
    file_format = _find_format(path, options)
    read: Reader = partial(file_format.read, align_rows=align_rows) if file_format.has_lists else file_format.read
    if not file_format.is_binary:
        return read(path, options, messages)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The libraries' warnings concern their own internals.
            return read(path, options, messages)
    except InputError, ImportError, MemoryError, PermissionError:
        raise
    except Exception as error:  # Each library has its own exception types.
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(f"{path.name} cannot be read as a {path.suffix} file: {reason}") from None


def reshape_tool_output(table: RawTable, object_name: str | None, messages: list[DataMessage]) -> RawTable:
    """Apply the conventions of featureCounts, MaxQuant or PLINK, if `table` has that tool's header in any format."""
    table = feature_counts.reshape_feature_counts(table, messages)
    table = maxquant.reshape_protein_groups(table, object_name, messages)
    return plink.mask_missing_codes(table)
