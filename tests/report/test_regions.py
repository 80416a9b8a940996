"""Findings on spectra and genotypes are reported as regions."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

import hdselect
from hdselect.plot import style
from hdselect.report.content import ReportContent
from hdselect.report.naming import format_variables
from hdselect.report.page import render_report
from hdselect.report.regions import build_region_part
from hdselect.results.regions import find_regions

WAVELENGTHS = np.arange(1000, 1400, 2)


def make_dataset(names, is_smooth=True):
    values = np.random.default_rng(0).normal(size=(30, len(names)))
    table = pd.DataFrame(values.cumsum(axis=1) if is_smooth else values, columns=names)
    return hdselect.read(table.assign(y=values[:, 0]), outcome="y")


def make_regions(dataset, importance, effect=1.0):
    """Return the regions of a method that selects by `importance`, and their part of the report."""
    table = pd.DataFrame({"selected": importance > 0.2, "importance": importance, "effect": effect}, dataset.X.columns)
    regions = find_regions(table.sort_values("importance", ascending=False), dataset)
    return regions, build_region_part(regions, "outcome", is_finding=True)


def draw_lead_figure(part):
    ax = Figure().subplots()
    part.lead_figure.draw(ax)
    return ax


def test_regions_spectrum_names_tabulates_and_plots_bands():
    dataset = make_dataset([f"{wavelength} nm" for wavelength in WAVELENGTHS[::-1]])
    wavelengths = WAVELENGTHS[::-1]
    importance = np.select(
        [wavelengths == 1310, abs(wavelengths - 1310) <= 10, abs(wavelengths - 1100) <= 4], [1, 0.6, 0.3], 0.1
    )
    regions, part = make_regions(dataset, importance, np.where(wavelengths > 1200, -1.0, 1.0))
    assert part.findings[-1].endswith("form 2 regions. The evidence is strongest at 1,300 to 1,320 nm.")
    assert regions.table.index.tolist() == ["1,300 to 1,320 nm", "1,096 to 1,104 nm"]
    assert regions.table[["n_variables", "direction"]].to_numpy().tolist() == [[11, "lower"], [5, "higher"]]
    assert regions.table["best_variable"].iloc[0] == "1310 nm"
    *_, negative_line, mean_line = draw_lead_figure(part).lines
    assert to_rgba(negative_line.get_color()) == to_rgba(style.NEGATIVE)
    assert negative_line.get_xydata()[np.nanargmax(negative_line.get_ydata())].tolist() == [1310, 1]
    assert np.corrcoef(mean_line.get_ydata(), dataset.X.mean()[::-1])[0, 1] == pytest.approx(1)

    selected = regions.marked_variables
    assert format_variables(dataset, selected) == "1,096 to 1,104 nm and 1,300 to 1,320 nm"
    scattered = ["1398 nm", "1200 nm", "1000 nm", "1100 nm"]
    assert format_variables(dataset, scattered, 2) == "1,200 nm, 1,398 nm and 2 more regions"


def test_regions_genotypes_concatenates_chromosomes():
    names = [f"chr{chromosome}:{50_000 * step}" for chromosome in (1, 2) for step in [*range(1, 40), 400]]
    _, part = make_regions(make_dataset(names, is_smooth=False), np.isin(np.arange(80), [39, 40, 63, 66]) * 1.0)
    assert part.findings[-1].endswith("3 regions: chr1: 20,000,000 bp, chr2: 50,000 bp and chr2: 1.20 to 1.35 Mb.")
    ax = draw_lead_figure(part)
    assert sum(len(line.get_xdata()) for line in ax.lines) == 80
    assert (np.diff(ax.lines[-1].get_xdata()) > 0).all()
    assert [label.get_text() for label in ax.get_xticklabels()] == ["1", "2"]


@pytest.mark.parametrize("name_template", ["{}", "chr1:{}00"])
def test_regions_empty_selection_adds_only_figure(name_template):
    regions, part = make_regions(
        make_dataset([name_template.format(wavelength) for wavelength in WAVELENGTHS]), np.zeros(len(WAVELENGTHS))
    )
    assert not part.findings
    assert regions.table.empty
    assert "None was selected" in part.lead_figure.caption
    assert "figures/regions.svg" in render_report(ReportContent(title="Title", **vars(part)))


def test_regions_uncorrelated_numeric_names_adds_nothing():
    dataset = make_dataset(WAVELENGTHS.astype(str), is_smooth=False)
    regions, part = make_regions(dataset, np.ones(len(WAVELENGTHS)))
    assert (regions, part.lead_figure) == (None, None)
    assert format_variables(dataset, ["1004", "1002"]) == "1004 and 1002"


def test_regions_gasoline_top_band_contains_known_peak(shared):
    result = hdselect.analyse(hdselect.read(shared / "data/gasoline.RData", outcome="octane"), hdselect.Marginal())
    top_region = result.csv_tables["regions.csv"].iloc[0]
    assert top_region["start"] < 1208 < top_region["end"]  # Octane correlates most with the C-H band there.
    assert "regions.csv" in result.render_files(report=False)


def test_regions_uses_selection_for_method_and_associations_for_default_analysis():
    dataset = make_dataset([f"{wavelength} nm" for wavelength in WAVELENGTHS])
    columns = {
        "selected": WAVELENGTHS == 1200,
        "in_panel": WAVELENGTHS == 1200,
        "importance": 1.0,
        "associated": WAVELENGTHS < 1100,
    }
    table = pd.DataFrame(columns | {"p_value": 0.01}, dataset.X.columns)
    cases = [("selected", True, "1,200 nm", 1), ("associated", False, "1,000 to 1,098 nm", 2)]
    for marked_column, is_finding, expected_region, expected_height in cases:
        regions = find_regions(table, dataset, marked_column)
        part = build_region_part(regions, "outcome", is_finding=is_finding)
        assert regions.table.index.tolist() == [expected_region]
        assert np.nanmax(draw_lead_figure(part).lines[1].get_ydata()) == expected_height
    assert part.findings == []
    assert draw_lead_figure(part).collections[0].get_offsets()[:, 0].tolist() == [1200]
