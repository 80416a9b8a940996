"""What `hdselect inspect` found in the input."""

from dataclasses import dataclass

from hdselect.data.dataset import Dataset
from hdselect.data.schema import Schema
from hdselect.io.messages import DataMessage


@dataclass(frozen=True)
class Inspection:
    """The input, as far as its `problems` allowed it to be read."""

    has_outcome: bool
    notes: list[DataMessage]
    problems: list[str]
    schema: Schema | None = None
    """None if the tables could not be read or joined."""
    sample_count: int = 0
    """The samples that all tables have, and that lack no value in a role column."""
    dataset: Dataset | None = None
    """None if there are `problems`, or if no outcome was named."""
