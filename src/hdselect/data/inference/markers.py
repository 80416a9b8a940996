"""Identify a table's genotype columns, with the marker and the alleles of each."""

import re

import pandas as pd

from hdselect.io.table import RawTable

_MARKER_COLUMNS = ["marker", "counted", "other"]
_OTHER_ALLELE = r"(?:\(/(\w+)\))?"  # PLINK writes rs12_A, or rs12_A(/G).
_PLINK_MARKER_NAME = re.compile(rf"(.+)_([ACGT]+|[0-4BDI]){_OTHER_ALLELE}")
# Outside PLINK's files, rs12_0 and rs12_1 are indicator columns of a genotype's levels, not numeric alleles.
_GENERIC_MARKER_NAME = re.compile(rf"(rs\d+|\w+:\d+(?=_)|(?i:snp)_?\d+)(?:_([ACGT]+|[BDI]){_OTHER_ALLELE})?")


def parse_marker_names(names: list[str], is_plink: bool = False) -> pd.DataFrame:
    """Return the `marker` and its `counted` and `other` alleles for each marker name in `names`; "" if unstated."""
    pattern = _PLINK_MARKER_NAME if is_plink else _GENERIC_MARKER_NAME
    groups = {match[0]: match.groups("") for match in map(pattern.fullmatch, names) if match}
    return pd.DataFrame(list(groups.values()), pd.Index(list(groups), dtype=object), _MARKER_COLUMNS, dtype=object)


def collect_markers(table: RawTable, prefix: str = "") -> pd.DataFrame:
    """Return the markers of the loaded and lazy columns of `table`, in the form of `parse_marker_names`.

    Alleles that the files declare take precedence. `prefix` is prepended to the column and marker names.
    """
    positions = table.feature_metadata.positions
    is_plink = table.names[:2] in (["FID", "IID"], ["#FID", "IID"])
    if positions is None or "marker" not in positions:
        markers = parse_marker_names(table.names, is_plink)
    else:
        markers = positions[_MARKER_COLUMNS]
        # A .raw file need not count the allele that its .bim lists first.
        if table.feature_metadata.lazy_columns is None:
            markers = markers[markers.index.isin(table.names)]
        undeclared = parse_marker_names([name for name in table.names if name not in markers.index], is_plink)
        if len(undeclared):
            markers = pd.concat([markers, undeclared])
    if not prefix:
        return markers
    return markers.set_axis(prefix + markers.index).assign(marker=prefix + markers["marker"].to_numpy())
