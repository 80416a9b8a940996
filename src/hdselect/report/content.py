"""The content of a report, independent of its medium. All text is plain, and the page escapes it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

if TYPE_CHECKING:
    from hdselect.io.messages import DataMessage


@dataclass(frozen=True)
class Column:
    """How to show one column of the variable table."""

    label: str
    description: str
    min_value: float | None = None
    """The smallest value that the method can give. Values at it are shown as upper bounds."""
    on_console: bool = True
    is_probability: bool = False
    """Shown to two decimals, and never as exactly 0 or 1."""
    in_tooltip: bool = False
    """Shown beside the name when the pointer is over the variable's point."""


@dataclass(frozen=True)
class Figure:
    """A plot that is drawn only if the page is rendered, and is then also saved as figures/NAME.svg."""

    name: str
    caption: str
    draw: Callable[[Any], object]
    """Called with a matplotlib Axes."""
    size: tuple[float, float] = (6.5, 3.6)
    """Width and height in inches. The width is reduced to one that is legible on a phone."""
    get_points: Callable[[], pd.DataFrame] | None = None
    """Returns the data coordinates `x` and `y` by variable name, for the page's tooltips. One figure may have it."""


type Block = str | Figure | pd.DataFrame
"""A paragraph, a figure, or a small table whose index is shown."""


@dataclass(frozen=True)
class Section:
    """A heading over blocks, in display order."""

    title: str
    blocks: Sequence[Block]


class Answer(NamedTuple):
    """A short question that opens the report, with its answer."""

    question: str
    text: str


@dataclass(frozen=True, kw_only=True, eq=False)
class ReportPart:
    """What one part of a result contributes to each area of the report. `merge_parts` combines several."""

    overview: pd.DataFrame | None = None
    """A small table of text, which the console prints first."""
    answers: Sequence[Answer] = ()
    findings: Sequence[str] = ()
    """Sentences on what was found. Without `answers`, the first is the headline."""
    warnings: Sequence[str] = ()
    """What the reader must not miss, such as chains that disagree."""
    lead_figure: Figure | None = None
    """Shown beside the findings. With this or `answers`, the sections precede the variable table."""
    caveats: Sequence[str] = ()
    """The limits of the findings. The console prints the first."""
    columns: Mapping[str, Column] = field(default_factory=dict)
    """The columns of the variable table to show, beside `selected` and `coefficient`."""
    sections: Sequence[Section] = ()
    diagnostics: Sequence[Section] = ()
    methods: Sequence[str] = ()
    """The sentences of the methods paragraph for a paper."""
    references: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True, eq=False)
class ReportContent(ReportPart):
    """A whole report, which the page and the console render."""

    title: str
    subtitle: str = ""
    variables: pd.DataFrame | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    """Display labels by variable name, such as gene symbols by probe ID. Tables and figures show both."""
    named_variables: Sequence[str] = ()
    """Those that the user asked to label. The page holds them whatever their rank."""
    notes: Sequence[DataMessage] = ()
    settings: Mapping[str, str] = field(default_factory=dict)

    @property
    def sentences(self) -> list[str]:
        """The texts of the answers, then the findings."""
        return [*(answer.text for answer in self.answers), *self.findings]


def merge_parts(*parts: ReportPart, leading: Sequence[ReportPart] = ()) -> ReportPart:
    """Concatenate each area of `parts`, in their order.

    The sections of those `parts` that are also in `leading` come first, in the order of `leading`. A later part's
    description of a column replaces an earlier one's, and the first overview and lead figure are kept.
    """
    section_order = [*leading, *(part for part in parts if part not in leading)]
    return ReportPart(
        overview=next((part.overview for part in parts if part.overview is not None), None),
        answers=tuple(answer for part in parts for answer in part.answers),
        findings=tuple(sentence for part in parts for sentence in part.findings),
        warnings=tuple(warning for part in parts for warning in part.warnings),
        lead_figure=next((part.lead_figure for part in parts if part.lead_figure is not None), None),
        caveats=tuple(caveat for part in parts for caveat in part.caveats),
        columns={name: column for part in parts for name, column in part.columns.items()},
        sections=tuple(section for part in section_order for section in part.sections),
        diagnostics=tuple(section for part in parts for section in part.diagnostics),
        methods=tuple(sentence for part in parts for sentence in part.methods),
        references=tuple(reference for part in parts for reference in part.references),
    )
