"""PLINK's filesets and sample tables. The genotypes of a .bed file stay on disk until they are needed."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.errors import InputError, format_option
from hdselect.io import column_lookup
from hdselect.io.feature_metadata import FeatureMetadata, LazyColumns
from hdselect.io.messages import DataMessage, format_count
from hdselect.io.missing_values import mask_code
from hdselect.io.optional_imports import import_optional
from hdselect.io.options import ReaderOptions
from hdselect.io.table import RawTable
from hdselect.io.text import read_text

_FAM_COLUMNS = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"]


def read_bed(path: Path, options: ReaderOptions, messages: list[DataMessage]) -> RawTable:
    """Read a PLINK fileset as lazy counts of each marker's first allele, named as in PLINK's .raw format."""
    bed_reader = import_optional("bed_reader", "plink", path)
    companion_paths = [path.with_suffix(suffix) for suffix in (".bim", ".fam")]
    missing_names = [file.name for file in companion_paths if not file.is_file()]
    if missing_names:
        raise InputError(f"{path.name} needs {' and '.join(missing_names)} beside it.")
    markers = _read_bim(companion_paths[0])
    fam = read_fam(companion_paths[1], options, messages)
    bytes_per_marker = (len(fam) + 3) // 4  # Four genotypes per byte, after a header of three bytes.
    if path.stat().st_size != 3 + len(markers) * bytes_per_marker:
        raise InputError(
            f"The size of {path.name} does not match {format_count(len(fam), 'sample')} and "
            f"{format_count(len(markers), 'marker')}. It is truncated, or belongs with another .bim or .fam."
        )
    bed = bed_reader.open_bed(path, iid_count=len(fam), sid_count=len(markers), num_threads=1)
    lazy = LazyColumns(
        markers.index.tolist(), lambda columns: bed.read(np.s_[:, columns], dtype="int8"), np.arange(len(fam))
    )
    messages.append(
        DataMessage("instrument", f"{path.name} is PLINK's; each variable counts the allele that ends its name.")
    )
    metadata = FeatureMetadata(
        positions=markers, has_samples_in_rows=True, lazy_columns=lazy, companion_paths=companion_paths
    )
    return replace(fam, source=path.name, feature_metadata=metadata)


def _read_companion_file(path: Path) -> pd.DataFrame:
    """Read the six columns of a .bim or .fam file as text."""
    try:
        frame = pd.read_csv(path, sep=r"\s+", header=None, dtype=str, na_filter=False)
    except ValueError as error:
        raise InputError(f"{path.name} cannot be read: {str(error).strip()}") from None
    if frame.shape[1] != len(_FAM_COLUMNS) or (frame[5] == "").any():
        raise InputError(f"{path.name} must have {len(_FAM_COLUMNS)} fields on every line.")
    return frame


def _read_bim(path: Path) -> pd.DataFrame:
    """Return the marker table of a .bim file."""
    chromosomes, ids, _, positions, counted_alleles, other_alleles = _read_companion_file(path).to_numpy().T
    return build_marker_table(ids, chromosomes, positions, counted_alleles, other_alleles)


def build_marker_table(
    ids: Array, chromosomes: Array, positions: Array, counted_alleles: Array, other_alleles: Array
) -> pd.DataFrame:
    """Return `FeatureMetadata.positions` for genotypes, indexed by MARKER_ALLELE.

    The name includes the counted allele, so that a cohort that counts the other allele cannot match it.
    """
    markers = [
        f"{chromosome}:{position}" if marker in (".", "") else marker
        for marker, chromosome, position in zip(ids, chromosomes, positions, strict=True)
    ]
    column_names = [f"{marker}_{allele}" for marker, allele in zip(markers, counted_alleles, strict=True)]
    columns = {"chromosome": pd.Categorical(chromosomes), "position": pd.to_numeric(positions, errors="coerce")}
    columns |= {"marker": markers, "counted": counted_alleles, "other": other_alleles}
    return pd.DataFrame(columns, column_lookup.deduplicate_names(column_names))


def read_fam(path: Path, options: ReaderOptions, messages: list[DataMessage]) -> RawTable:
    """Read a .fam file as a sample table."""
    return RawTable.from_frame(path.name, _read_companion_file(path), names=_FAM_COLUMNS.copy())


def read_text_file(path: Path, options: ReaderOptions, messages: list[DataMessage]) -> RawTable:
    """Read a phenotype, covariate or .raw file. The last takes its marker positions from a .bim file beside it."""
    table = read_text(path, replace(options, id=options.id or "x1"), messages)  # IID, if there is no header.
    has_id_columns = len(table.names) > 2 and not (table.numbers[:, :2] % 1 > 0).any()
    if not table.has_header and has_id_columns and ".raw" not in path.suffixes:
        return replace(table, names=["FID", "IID", *table.names[2:]], has_header=True)
    bim_path = path.with_suffix(".bim")
    if table.names[:6] != _FAM_COLUMNS or not bim_path.is_file():
        return table
    metadata = FeatureMetadata(positions=_read_bim(bim_path), has_samples_in_rows=True, companion_paths=[bim_path])
    return replace(table, feature_metadata=metadata)


def find_pedigree_columns(table: RawTable) -> dict[str, int]:
    """Return the columns among FID, IID, PAT and MAT by name, if `table` has the first two; otherwise none."""
    columns = {table.names[column].lstrip("#").upper(): column for column in table.unnumbered_columns}
    has_ids = "FID" in columns and "IID" in columns
    return {name: columns[name] for name in _FAM_COLUMNS[:4] if has_ids and name in columns}


def _count_id_columns(table: RawTable) -> int:
    """Return 2 if `table` starts with FID and IID, 1 if it starts with IID, and 0 if it is not PLINK's."""
    names = [name.lstrip("#") for name in table.names[:2]]
    return 2 if names == ["FID", "IID"] else names[:1].count("IID")


def _has_zero_one_two(table: RawTable, column: int) -> bool:
    """Return whether `column` has PLINK's codes for two classes: 1, 2, and 0 for unknown."""
    values = table.numbers[:, column]
    return set(values[~np.isnan(values)]) == {0, 1, 2}


def mask_missing_codes(table: RawTable) -> RawTable:
    """Mask PLINK's missing codes and mark FID and the pedigree as metadata; return any other table unchanged.

    -9 and NONE are missing in every column. So is 0 in SEX and PHENOTYPE, unless they are coded 0 and 1.
    """
    n_id_columns = _count_id_columns(table)
    if not n_id_columns:
        return table
    for code in "-9", "NONE":
        table = mask_code(table, code, range(n_id_columns, len(table.names)))
    pedigree = {name: table.column_by_name[name] for name in _FAM_COLUMNS[2:] if name in table.column_by_name}
    has_parents = "PAT" in pedigree and "MAT" in pedigree
    for name in pedigree.keys() & {"SEX", "PHENOTYPE"}:
        if _has_zero_one_two(table, pedigree[name]) or (name == "SEX" and has_parents):
            table = mask_code(table, "0", [pedigree[name]])
    metadata_names = {*table.metadata_names, *table.names[: n_id_columns - 1], *(pedigree if has_parents else ())}
    return replace(table, metadata_names=metadata_names)


def mask_unknown_status(table: RawTable, outcome_names: Sequence[str], messages: list[DataMessage]) -> RawTable:
    """Mask 0 in a case-control outcome of PLINK's. In a covariate or a genotype, the same three values are numbers."""
    for column in column_lookup.find_column_indices(outcome_names, table.names) if _count_id_columns(table) else ():
        if _has_zero_one_two(table, column):
            text = (
                f"{table.source} is in PLINK's format, so {table.names[column]} has 1 for a control, 2 for a case and "
                f"0 for missing. If 0 is a value, give {format_option('kind', 'ordinal')}."
            )
            messages.append(DataMessage("instrument", text))
            table = mask_code(table, "0", [column])
    return table
