"""MaxQuant's proteinGroups table, also after R has replaced the spaces in its header by dots."""

import re

import numpy as np

from hdselect.io import cells
from hdselect.io.feature_metadata import FeatureMetadata
from hdselect.io.feature_symbols import build_label_map
from hdselect.io.formats.common import SAMPLE_ID, append_transposed, build_sample_table, select_object
from hdselect.io.messages import DataMessage, format_count
from hdselect.io.table import RawTable

_QUANTITIES = ("LFQ intensity", "Reporter intensity corrected", "Intensity", "iBAQ")  # In order of preference.
_EXCLUSION_FLAGS = ("reverse", "decoy", "potential contaminant", "contaminant", "only identified by site")
_NON_SAMPLE_SUFFIXES = ("peptides", "L", "M", "H")


def reshape_protein_groups(table: RawTable, object_name: str | None, messages: list[DataMessage]) -> RawTable:
    """Return a proteinGroups table with its samples in rows, and any other `table` unchanged.

    The values are the quantity `object_name`, or else the first available of `_QUANTITIES`. Decoys, contaminants and
    groups identified only by a site are dropped.
    """
    if len(table.names) < 3 or "protein" not in " ".join(table.names[column] for column in table.text).lower():
        return table
    normalized_names = [re.sub(r"[._ ]", " ", name).lower() for name in table.names]
    column_by_name = {name: column for column, name in enumerate(normalized_names)}
    id_column = column_by_name.get("majority protein ids", column_by_name.get("protein ids"))
    columns_by_quantity = {
        quantity: [
            column
            for column, name in enumerate(normalized_names)
            if name.startswith(f"{quantity.lower()} ")
            and table.names[column][len(quantity) + 1 :] not in _NON_SAMPLE_SUFFIXES
        ]
        for quantity in _QUANTITIES
    }
    available = [quantity for quantity, columns in columns_by_quantity.items() if columns]
    if id_column is None or not available:
        return table
    # Any other name is that of the sheet or R object that held the table.
    is_quantity_name = object_name is not None and object_name.lower() in map(str.lower, _QUANTITIES)
    quantity = select_object(table.source, "quantity", available, object_name if is_quantity_name else available[0])
    is_excluded = cells.map_unique(lambda ids: ids.startswith(("REV__", "CON__")), table.get_text(id_column), bool)
    for flag in column_by_name.keys() & _EXCLUSION_FLAGS:
        is_excluded |= table.get_text(column_by_name[flag]) == "+"
    text = (
        f"{table.source} is MaxQuant's table. Read its {quantity} columns, without "
        f"{format_count(int(is_excluded.sum()), 'row')} of decoys, contaminants or groups identified only by a site."
    )
    messages.append(DataMessage("instrument", text, table.get_text(id_column)[is_excluded].tolist()))
    table = table.take(np.flatnonzero(~is_excluded))
    proteins = cells.map_unique(lambda ids: ids.partition(";")[0], table.get_text(id_column))
    genes = table.get_text(column_by_name["gene names"]) if "gene names" in column_by_name else proteins
    sample_columns = columns_by_quantity[quantity]
    column_names = [table.names[column] for column in sample_columns]
    samples = [(SAMPLE_ID, [name[len(quantity) + 1 :] for name in column_names]), ("column", column_names)]
    metadata = FeatureMetadata(labels=build_label_map(proteins, genes), assay_type="intensities")
    return append_transposed(build_sample_table(table.source, samples, metadata), table, proteins, sample_columns)
