"""Regions of ordered variables, and the figure of the evidence along the spectrum or the chromosomes."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from hdselect.data.feature_coordinates import FeatureAxis
from hdselect.io.messages import format_count, format_list
from hdselect.plot import manhattan, style
from hdselect.plot.annotations import annotate_variables, compute_labelled_height
from hdselect.report.content import Block, Figure, ReportPart, Section
from hdselect.results.regions import MAX_REGION_GAP, Regions

_EVIDENCE_LABELS = {
    "importance": "Importance",
    "percent_chosen": "Models that chose it (%)",
    "inclusion_probability": "Inclusion probability",
    "methods_selecting": "Methods that select it",
    "association_p_value": "\N{MINUS SIGN}log10 of the p-value",
    "p_value": "\N{MINUS SIGN}log10 of the p-value",
    "coefficient": "Absolute coefficient per SD",
}
# The number of regions in the table. regions.csv has all.
_MAX_TABLE_ROWS = 30
# The number of peaks that the sentence names.
_MAX_NAMED_PEAKS = 3
# The units whose axis spectroscopists draw from right to left.
_DESCENDING_UNITS = ("cm⁻¹", "ppm")


def build_region_part(
    regions: Regions | None, quantity: str, *, is_finding: bool, labelled: Sequence[str] = ()
) -> ReportPart:
    """Return the lead figure, the section and the sentence of any `regions`. A positive effect raises `quantity`.

    The sentence is one of the report's findings if `is_finding`, and otherwise opens the section.
    """
    if regions is None:
        return ReportPart()
    figure = _build_figure(regions, quantity, labelled)
    if regions.marked_variables.empty:
        return ReportPart(lead_figure=figure)
    sentence = _describe_regions(regions)
    blocks: list[Block] = [_describe_rule(regions), _build_table(regions, quantity)]
    return ReportPart(
        findings=[sentence] if is_finding else [],
        lead_figure=figure,
        sections=[Section("Regions", blocks if is_finding else [sentence, *blocks])],
    )


def _describe_axis(axis: FeatureAxis) -> str:
    return "the genome" if axis.is_genome else "the spectrum"


def _describe_regions(regions: Regions) -> str:
    """Return one sentence on the number of regions and on the strongest peaks."""
    n_marked = len(regions.marked_variables)
    ranks = pd.Series(range(n_marked), regions.marked_variables)
    peak_ranks = [ranks[peak.columns].min() for peak in regions.peaks]
    max_rank = sorted(peak_ranks)[:_MAX_NAMED_PEAKS][-1]
    peaks = format_list([peak.name for peak, rank in zip(regions.peaks, peak_ranks, strict=True) if rank <= max_rank])
    axis_name = _describe_axis(regions.axis)
    if n_marked == 1:
        return f"The {regions.marked_column} variable on {axis_name} lies at {peaks}."
    n_regions = len(regions.table)
    statement = (
        f"The {n_marked:,} {regions.marked_column} variables on {axis_name} form {format_count(n_regions, 'region')}"
    )
    if sum(len(peak.columns) for peak in regions.peaks) == n_marked and n_regions <= _MAX_NAMED_PEAKS:
        return f"{statement}: {peaks}."
    return f"{statement}. The evidence is strongest at {peaks}."


def _describe_rule(regions: Regions) -> str:
    """Return the paragraph that explains how variables are joined into regions."""
    if regions.axis.is_genome:
        rule = (
            f"are at most {regions.axis.max_marker_distance // 1000} kb apart. Markers that are inherited together "
            "share their evidence"
        )
    else:
        rule = (
            f"have at most {MAX_REGION_GAP} others between them. Neighbours on a spectrum carry much the same "
            "information"
        )
    text = (
        f"A region joins {regions.marked_column} variables that {rule}, so a region's ends are rough, and its best "
        "variable may change in another study. Regions have no error rate of their own."
    )
    if len(regions.table) > _MAX_TABLE_ROWS:
        text += f" These are the {_MAX_TABLE_ROWS} strongest; regions.csv has all."
    return text


def _build_table(regions: Regions, quantity: str) -> pd.DataFrame:
    directions = {"higher": f"higher {quantity}", "lower": f"lower {quantity}", "both": "either, in different parts"}
    table = regions.table.head(_MAX_TABLE_ROWS).replace({"direction": directions})
    headings = {"n_variables": "Variables", "best_variable": "Best variable", "best_rank": "Its rank"}
    if ((table["peaks"] != "") & (table["peaks"] != table.index)).any():
        headings["peaks"] = "Peaks"
    if regions.table["direction"].any():
        headings["direction"] = f"Higher values {'of that variable ' if regions.axis.is_genome else ''}go with"
    return table[list(headings)].rename(columns=headings).rename_axis("Region")


def _build_figure(regions: Regions, quantity: str, labelled: Sequence[str]) -> Figure:
    """Return the Manhattan plot of a genome, or the evidence along a spectrum over the mean spectrum."""
    axis = regions.axis
    marking = regions.marked_column
    is_marked = regions.profile["is_marked"].to_numpy()
    in_panel = regions.profile["in_panel"].to_numpy()
    signs = regions.profile["sign"].to_numpy()
    evidence = regions.profile["evidence"].to_numpy()
    mean_spectrum = regions.mean_spectrum

    caption = f"The evidence for each variable, along {_describe_axis(axis)}. "
    caption += f"Those in colour were {marking}" if is_marked.any() else f"None was {marking}"
    caption += "; the colour is the direction of the variable's own association." if signs[is_marked].any() else "."
    if mean_spectrum is not None:
        caption += " The line is the mean of the spectra as the file has them, on a scale of its own."
        if len(mean_spectrum.values) > len(evidence):
            caption += f" The preparation kept {len(evidence):,} of the {len(mean_spectrum.values):,} variables."
    if in_panel.any():
        caption += " Triangles point at the members of the panel."

    def draw(ax: Any) -> None:
        series = {
            **({} if axis.is_genome else {f"Not {marking}": (~is_marked, style.LIGHT_GRAY)}),
            f"Higher {quantity}": (is_marked & (signs > 0), style.POSITIVE),
            f"Lower {quantity}": (is_marked & (signs < 0), style.NEGATIVE),
            marking.capitalize(): (is_marked & (signs == 0), style.ACCENT),
        }
        series = {label: (mask, color) for label, (mask, color) in series.items() if mask.any()}
        ax.set_ylabel(_EVIDENCE_LABELS[regions.evidence_column])
        if axis.is_genome:
            manhattan.plot_manhattan(axis.coordinates, evidence, series, in_panel, ax, labelled)
            return
        positions = axis.coordinates["position"].to_numpy()
        curve = None
        if mean_spectrum is not None:
            curve_positions = mean_spectrum.axis.coordinates["position"].to_numpy()
            curve = manhattan.Curve(curve_positions, mean_spectrum.values, mean_spectrum.axis.compute_segment_ids())
        manhattan.plot_spectrum(positions, evidence, series, in_panel, curve, ax)
        ax.set_xlabel(axis.title)
        ax.xaxis.set_inverted(axis.unit in _DESCENDING_UNITS)
        annotate_variables(ax, labelled, pd.DataFrame({"x": positions, "y": evidence}, axis.coordinates.index))

    return Figure("regions", caption, draw, (6.0, compute_labelled_height(3.2, len(labelled))))
