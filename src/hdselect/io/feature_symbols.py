"""Find gene symbols and similar labels among the columns that describe a file's features."""

import re
from collections.abc import Iterable, Sequence

from hdselect.io import cells
from hdselect.io.table import RawTable

# In order of preference.
_SYMBOL_COLUMN_PATTERNS = (
    r".*symbols?",
    r"(external.?)?(gene|feature).?names?",
    r"label|genes?|name",
    r"taxonomy|taxon|description|.*title",
)


def find_column_by_pattern(table: RawTable, columns: Sequence[int], *patterns: str) -> int | None:
    """Return the first of `columns` whose name matches the earliest of `patterns`, ignoring case, or None."""
    for pattern in patterns:
        for column in columns:
            if re.fullmatch(pattern, table.names[column], re.IGNORECASE):
                return column
    return None


def find_symbol_column(table: RawTable, columns: Iterable[int]) -> int | None:
    """Return the text column among `columns` whose name best indicates symbols, or None."""
    return find_column_by_pattern(
        table, [column for column in columns if table.has_words(column)], *_SYMBOL_COLUMN_PATTERNS
    )


def extract_feature_labels(table: RawTable, feature_names: Iterable[str], columns: Iterable[int]) -> dict[str, str]:
    """Return labels by feature name, from the symbol column among `columns`. `table` has one row per feature."""
    column = find_symbol_column(table, columns)
    return {} if column is None else build_label_map(feature_names, table.get_text(column))


def build_label_map(feature_names: Iterable[str], labels: Iterable[str]) -> dict[str, str]:
    """Return the shortened `labels` by feature name, without those that are empty or equal to the name."""
    pairs = zip(feature_names, map(shorten_label, labels), strict=True)
    return {name: label for name, label in pairs if label not in ("", name)}


def shorten_label(label: str) -> str:
    """Return `label` for display: the last named rank of a mothur or QIIME lineage, and ";" for GEO's " /// "."""
    if label.count(";") > 2 and re.search(r"\(\d+\);|[a-z]__|^(Bacteria|Archaea|Eukaryota);", label):
        ranks = [re.sub(r"^\s*[a-z]__|\(\d+\)$", "", rank).strip() for rank in label.split(";")]
        return next((rank for rank in reversed(ranks) if rank and rank != "unclassified"), "")
    return "" if cells.is_missing(label.strip("-")) else label.replace(" /// ", ";").strip(";")
