"""The variant call format (VCF). Each alternative allele becomes one column of counts."""

from collections import Counter
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.errors import InputError
from hdselect.io.feature_metadata import MISSING_GENOTYPE, FeatureMetadata, LazyColumns
from hdselect.io.formats.common import SAMPLE_ID, build_sample_table, select_object
from hdselect.io.formats.plink import build_marker_table
from hdselect.io.messages import DataMessage, format_count
from hdselect.io.options import ReaderOptions
from hdselect.io.table import RawTable
from hdselect.io.text import open_text

_N_FIXED_FIELDS = 9  # CHROM to FORMAT.
_FORMAT_KEYS = ("GT", "DS", "GP")
_TAB, _COLON, _DOT, _ZERO = b"\t:.0"


def read_vcf(path: Path, options: ReaderOptions, messages: list[DataMessage]) -> RawTable:
    """Read the field that `options.object` names, or else genotypes (GT), dosages (DS) or probabilities (GP).

    Variants that failed a filter are skipped.
    """
    markers = []
    allele_values = []
    haploid_masks = []
    skip_counts = Counter[str]()
    format_key = select_object(path.name, "field", _FORMAT_KEYS, options.object) if options.object else ""
    with open_text(path, options) as stream:
        lines = enumerate((line.replace('"', "") for line in stream), 1)  # A spreadsheet quotes fields with a comma.
        header = next((line for _, line in lines if line.lstrip("#")[:5].upper() == "CHROM"), "\t")
        if "\t" not in header:
            raise InputError(f"The fields of {path.name} must be separated by tabs, as in any VCF.")
        ids = header.rstrip().split("\t")[_N_FIXED_FIELDS:]
        if not ids:
            raise InputError(f"{path.name} holds no genotypes: its #CHROM line names no samples.")
        for line_number, line in lines:
            fields = line.rstrip().split("\t", _N_FIXED_FIELDS)
            if fields == [""]:
                continue
            if len(fields) <= _N_FIXED_FIELDS or fields[_N_FIXED_FIELDS].count("\t") + 1 != len(ids):
                raise InputError(f"Line {line_number} of {path.name} does not have a field for each of its samples.")
            chromosome, position, name, ref, alt, _, filter_status, _, format_field, calls = map(str.strip, fields)
            has_passed = filter_status.upper().rstrip(".") in ("PASS", "")
            keys = format_field.split(":")
            alleles = alt.split(",")
            format_key = format_key or next((key for key in _FORMAT_KEYS if key in keys), "")
            if not has_passed or alt == "." or format_key not in keys:
                skip_counts["had nothing to count" if has_passed else "failed a filter"] += 1
                continue
            try:
                if format_key == "GT":
                    allele_values += _parse_genotypes(calls, len(alleles))
                elif format_key == "DS":
                    allele_values += list(_parse_floats(_extract_field(calls, keys, "DS"), len(alleles)).T)
                    haploid_masks += [_find_haploid_calls(_extract_field(calls, keys, "GT"))] * len(alleles)
                else:
                    allele_values += _parse_probabilities(_extract_field(calls, keys, "GP"), len(alleles))
            except ValueError, IndexError:
                raise InputError(f"Line {line_number} of {path.name} holds an invalid {format_key} field.") from None
            markers += [(name, chromosome, position, allele, ref) for allele in alleles]
    skipped = "".join(f" Left out {format_count(n, 'variant')} that {reason}." for reason, n in skip_counts.items())
    if not allele_values:
        raise InputError(f"{path.name} holds no genotypes (GT), dosages (DS) or probabilities (GP).{skipped}")
    verb = "counts" if format_key == "GT" else "is the dosage of"
    messages.append(
        DataMessage("instrument", f"{path.name} is a VCF; each variable {verb} an alternative allele.{skipped}")
    )
    marker_table = build_marker_table(*np.array(markers, dtype=object).T)
    matrix = np.array(allele_values).T
    if haploid_masks:
        is_haploid = np.array(haploid_masks).T
        if not (matrix[is_haploid] > 1).any():  # Otherwise the file already has them on the diploid scale.
            matrix[is_haploid] *= 2
    lazy = LazyColumns(marker_table.index.tolist(), lambda columns: matrix[:, columns], np.arange(len(ids)))
    metadata = FeatureMetadata(positions=marker_table, has_reference_alleles=True)
    table = build_sample_table(path.name, [(SAMPLE_ID, ids)], metadata)
    if format_key == "GT":
        return replace(table, feature_metadata=replace(table.feature_metadata, lazy_columns=lazy))
    return table.append_columns(lazy.names, matrix)


def _parse_genotypes(calls: str, n_alleles: int) -> list[Array]:
    """Return one int8 array of counts per alternative allele, from the tab-separated `calls` of one variant.

    Diploid calls with one-digit alleles are vectorised over the bytes. Any others are parsed call by call.
    """
    buffer = np.frombuffer(f"\t{calls}\t\t\t".encode(), np.uint8)
    starts = np.flatnonzero(buffer[:-3] == _TAB) + 1
    first, separator, second, terminator = (buffer[starts + offset] for offset in range(4))
    is_missing = (first == _DOT) | (second == _DOT)
    first = first - np.uint8(_ZERO)
    second = second - np.uint8(_ZERO)
    is_diploid = ((separator == ord("/")) | (separator == ord("|"))) & ((terminator == _TAB) | (terminator == _COLON))
    if n_alleles < 10 and (is_diploid & (is_missing | (np.maximum(first, second) <= n_alleles))).all():
        counts = [(first == allele).view(np.int8) + (second == allele) for allele in range(1, n_alleles + 1)]
        return [np.where(is_missing, np.int8(MISSING_GENOTYPE), allele_counts) for allele_counts in counts]
    codes, unique_calls = pd.factorize(np.array([call.partition(":")[0] for call in calls.split("\t")], dtype=object))
    return list(np.array([_count_alleles(call, n_alleles) for call in unique_calls], dtype=np.int8)[codes].T)


def _count_alleles(call: str, n_alleles: int) -> list[int]:
    """Return the count of each alternative allele in one `call`. A haploid call counts twice, as in PLINK."""
    if "." in call:
        return [MISSING_GENOTYPE] * n_alleles
    alleles = [int(allele) for allele in call.replace("|", "/").strip("/").split("/")]
    if not 0 <= min(alleles) <= max(alleles) <= n_alleles:
        raise ValueError(call)
    return [alleles.count(allele) * (2 if len(alleles) == 1 else 1) for allele in range(1, n_alleles + 1)]


def _extract_field(calls: str, keys: list[str], key: str) -> list[str]:
    """Return the field `key` of each of `calls`, whose FORMAT lists `keys`; "." where it is absent or empty."""
    index = keys.index(key) if key in keys else len(keys)
    return ["".join(call.split(":")[index : index + 1]) or "." for call in calls.split("\t")]


def _find_haploid_calls(genotypes: list[str]) -> Array:
    """Return the mask of `genotypes` with one allele. A lone "." shows that only if the variant has haploid calls."""
    is_haploid = np.array([genotype.lstrip("/|").isdigit() for genotype in genotypes])
    return is_haploid | (np.array(genotypes) == ".") if is_haploid.any() else is_haploid


def _parse_floats(fields: list[str], n_values: int) -> Array:
    """Return `fields`, which are lists of `n_values` numbers, as rows. A "." is one missing number, or all."""
    missing_field = ",".join(["."] * n_values)
    tokens = ",".join(missing_field if field == "." else field for field in fields).split(",")
    return np.array(["nan" if token == "." else token for token in tokens], np.float64).reshape(len(fields), n_values)


def _parse_probabilities(fields: list[str], n_alleles: int) -> list[Array]:
    """Return one array of expected counts per alternative allele, from the GP `fields` of one variant."""
    copies = np.eye(n_alleles + 1)[:, 1:]
    # The specification orders diploid genotypes as 0/0, 0/1, 1/1, 0/2, 1/2, 2/2, ...
    diploid_counts = sum(copies[alleles] for alleles in np.tril_indices(n_alleles + 1))
    is_haploid = np.array([field.count(",") == n_alleles for field in fields])
    dosages = np.empty((len(fields), n_alleles))
    for is_selected, counts in (is_haploid, 2 * copies), (~is_haploid, np.asarray(diploid_counts)):
        if is_selected.any():
            values = _parse_floats(list(compress(fields, is_selected)), len(counts))
            # Until version 4.3, GP was phred-scaled. Such values sum to at least 6.
            values = np.where(values.sum(axis=1, keepdims=True) > 2, 10 ** (-values / 10), values)
            with np.errstate(invalid="ignore"):  # Probabilities that are all 0 mark a missing call.
                dosages[is_selected] = values @ counts / values.sum(axis=1, keepdims=True)
    return list(dosages.T)
