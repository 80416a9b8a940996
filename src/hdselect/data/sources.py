"""Read one input table, giving the parser the join logic that R lists need."""

from hdselect.data.join.row_matching import align_tables
from hdselect.io.messages import DataMessage
from hdselect.io.options import ReaderOptions, TableSource
from hdselect.io.reader import parse_source
from hdselect.io.table import RawTable


def read_table(source: TableSource, options: ReaderOptions, messages: list[DataMessage]) -> RawTable:
    """Return the table in `source`. The members of an R list are matched by sample ID, as separate files are."""
    return parse_source(source, options, messages, align_tables)
