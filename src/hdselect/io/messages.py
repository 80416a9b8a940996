"""Messages about the data, and the text formatting that they share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

NOTE_KEYS = {"kind": "kind", "text": "text", "items": "items", "warning": "warning"}
"""The attribute behind each key of a note in run.json and validation.json. The keys are permanent."""


@dataclass(frozen=True)
class DataMessage:
    """A change to the data or an observation about it. `items` is the full list that `text` abbreviates."""

    kind: str
    text: str
    items: Sequence[Any] = field(default_factory=list)
    warning: bool = False

    def to_record(self) -> dict[str, Any]:
        """Return the note as an entry of `data_notes`."""
        return {key: getattr(self, attribute) for key, attribute in NOTE_KEYS.items()}

    def __str__(self) -> str:
        return f"Warning: {self.text}" if self.warning else self.text


def format_count(number: int, noun: str, plural: str | None = None) -> str:
    """Return `number` with `noun`, such as "1 sample" or "1,200 samples"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def format_list(items: Sequence[Any], max_items: int = 5) -> str:
    """Return `items` as text, such as "a, b and c" or "a, b and 7 more"."""
    max_items += len(items) == max_items + 1  # "and 1 more" is no shorter than the item.
    texts = [str(item) for item in items[:max_items]]
    if len(items) > max_items:
        texts.append(f"{len(items) - max_items:,} more")
    return " and ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))
