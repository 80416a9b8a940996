"""Spectral and genomic axes are inferred from column names, and plain numbering is not mistaken for one."""

import numpy as np
import pandas as pd
import pytest

from hdselect.data.feature_coordinates import infer_axis

WAVELENGTHS = np.arange(900, 1100, 2)
POSITIONS = np.cumsum(np.random.default_rng(0).integers(500, 90_000, 50))


@pytest.mark.parametrize(
    ("template", "unit"),
    [
        *[(template, "") for template in ("{}", "X{}", "{}.0", "wl_{}", "NIR.{}", "spectra:{}")],
        *[
            (template, "nm")
            for template in ("{} nm", "{}nm", "NIR.{}.nm", "nm_{}", "Absorbance ({} nm)", "{:,} nm", "{},0 nm")
        ],
        *[(template, "cm⁻¹") for template in ("{} cm-1", "X{}.cm.1", "{} cm⁻¹", "wn{}", "{} 1/cm", "{} (cm^-1)")],
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_infer_axis_spectral_names_returns_unit_and_positions(template, unit, order):
    names = [template.format(wavelength) for wavelength in WAVELENGTHS]
    axis = infer_axis(["temperature", *names[::order]])
    assert axis.unit == unit
    assert axis.coordinates.index.tolist() == names
    np.testing.assert_array_equal(axis.coordinates["position"], WAVELENGTHS)


@pytest.mark.parametrize(
    "values",
    [
        np.arange(350, 2500),
        np.arange(400, 700, 1.5).round().astype(int),
        (1e7 / np.arange(4000, 10_000, 8)).round(2),
        np.arange(0.5, 9, 0.04).round(2),
    ],
)
def test_infer_axis_rounded_or_drifting_steps_keeps_all_columns(values):
    assert len(infer_axis(values.astype(str)).coordinates) == len(values)


@pytest.mark.parametrize(
    "template",
    ["g{}", "V{}", "x{}", "X{}", "{}", "{}_at", "ILMN_{}", "cg{:08}", "AT1G{:04}0", "1_{}", "chr1_{}", "NM_{}"],
)
def test_infer_axis_numbered_names_returns_none(template):
    identifiers = np.sort(np.random.default_rng(0).choice(np.arange(200, 9000), 300, replace=False))
    numberings = [range(300), range(1, 300), range(7_892_501, 7_892_800)]
    if "1_" not in template:  # After a chromosome, irregular numbers are positions.
        numberings.append(identifiers)
    for numbers in numberings:
        assert infer_axis([template.format(number) for number in numbers]) is None


@pytest.mark.parametrize(
    "template", ["chr{}:{}", "{}_{}", "{}:{}:A:G", "chr{}_{}_A_G_b38", "S{}_{}", "X{}.{}_T", "Chr0{}.{}", "{}:{}_C"]
)
def test_infer_axis_locus_names_sorts_by_chromosome(template):
    names = [template.format(chromosome, position) for chromosome in (2, 10) for position in POSITIONS]
    axis = infer_axis(sorted(names))
    assert axis.is_genome
    assert axis.coordinates.index.tolist() == names
    assert axis.coordinates["chromosome"].unique().tolist() == ["chr2", "chr10"]


def test_find_regions_spectrum_splits_at_unselected_and_unmeasured_intervals():
    axis = infer_axis([f"{wavelength} nm" for wavelength in [*range(1100, 1300, 2), *range(1500, 1600, 2)]])
    selected = [f"{wavelength} nm" for wavelength in (1500, 1226, 1298, *range(1198, 1224, 2))] + ["age"]
    assert [region.name for region in axis.find_regions(selected, max_gap=1)] == [
        "1,198 to 1,226 nm",
        "1,298 nm",
        "1,500 nm",
    ]
    assert [len(region.columns) for region in axis.find_regions(selected)] == [13, 1, 1, 1]
    assert axis.find_regions([]) == []
    assert infer_axis(WAVELENGTHS.astype(str)).find_regions(["1000", "1002"])[0].name == "1000 to 1002"


def test_find_regions_position_table_splits_by_distance():
    table = pd.DataFrame(
        {"chromosome": [1] * 10 + [2, 0], "position": [*range(1_200_000, 2_550_000, 150_000), 90_000_000, 7, 5]}
    )
    table.index = [f"rs{number}" for number in table.index]
    regions = infer_axis(table.index, table).find_regions(["rs0", "rs1", "rs9", "rs10", "rs11"])
    assert [region.name for region in regions] == ["chr1: 1.20 to 1.35 Mb", "chr1: 90,000,000 bp", "chr2: 7 bp"]


def test_find_regions_single_locus_uses_shorter_distance():
    axis = infer_axis([f"chr4:{position}" for position in range(1000, 300_000, 500)])
    regions = axis.find_regions(["chr4:2000", "chr4:4500", "chr4:90000"])
    assert [region.name for region in regions] == ["chr4: 2.0 to 4.5 kb", "chr4: 90,000 bp"]
