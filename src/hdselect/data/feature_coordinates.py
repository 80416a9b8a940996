"""The coordinates of features along a spectrum or along chromosomes, and the regions that features form."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.core import spectral_axis

# The largest distance between adjacent markers of one region, in bases. A heuristic; see docs/methods/regions.md.
_MAX_MARKER_DISTANCE = 250_000
# That distance is at most the markers' total span over this number, so that one locus has several regions. A heuristic.
_MIN_REGIONS = 50
# The fewest columns that form an axis. A heuristic against chance patterns in names.
_MIN_COLUMNS = 10
# The same bound for names without a unit, which are weaker evidence. A heuristic.
_MIN_UNITLESS_COLUMNS = 30
# Integers without a unit that start below this are taken for a numbering. A heuristic.
_MIN_UNITLESS_POSITION = 150
# Numbers above this are taken for identifiers, not spectral positions. A heuristic.
_MAX_SPECTRAL_POSITION = 100_000
# With a lower median, the numbers in marker names are taken for a numbering, not for bases. A heuristic.
_MIN_MEDIAN_GENOMIC_POSITION = 1000
# The names that are tested against a pattern before all are parsed. A heuristic bound on time.
_N_PROBED_NAMES = 200
# The deviation of a regular step from the local median step, as a fraction of it. A heuristic.
_STEP_TOLERANCE = 0.25
# The fraction of a spectrum's steps that must be regular. A heuristic that allows for unmeasured intervals.
_MIN_REGULAR_STEP_FRACTION = 0.85
_UNIT_PATTERNS = {
    "nm": "nm",
    "µm": "[uµμ]m|microns?",
    "cm⁻¹": r"cm[\W_]{0,3}[1¹]|1/cm|cm|wn|wave_?numbers?",
    "ppm": "ppm",
    "m/z": "m[/._]?z",
    "eV": "ev",
    "Hz": "hz",
}
_QUANTITY_BY_UNIT = {"nm": "Wavelength", "µm": "Wavelength", "cm⁻¹": "Wavenumber", "ppm": "Chemical shift"}
_SPECTRAL_PREFIX = re.compile(
    r"(?:.*:)?[\W_]*(?:[xarw]|(?:[nm]?ir|ftir|vis|uv|nmr|wl|wave|lambda|λ|spc|spec|abs|refl|band|raman)\D*)?[\W_]*",
    re.IGNORECASE,
)
_ALLELES = r"(?:[\W_]+(?:[ACGTDIN]+|b3[678]|\d+))*\W*"
_LOCUS_PATTERNS = (
    re.compile(r"(?:.*[\W_])?chr(?:om)?_?(\d+[a-z]?|[a-z]{1,4})[:_.\- ](\d+)(?:[\W_].*)?", re.IGNORECASE),
    # Without "chr", only alleles may follow, and a dot could be a decimal point.
    re.compile(rf"(?:.*[^\W\d]:)?[SX]?(\d\d?[A-DLR]?|[XYZW]|XY|MT?)(?:[:_\-]|\.(?=\d+[._][ACGT]))(\d+){_ALLELES}"),
)


@dataclass(frozen=True)
class Region:
    """Columns that are close together on an axis."""

    name: str
    """Such as "1,198 to 1,226 nm" or "chr1: 1.20 to 1.35 Mb"."""
    columns: list[str]
    """In order along the axis."""
    chromosome: str
    """Empty on a spectrum."""
    start: float
    end: float


@dataclass(frozen=True, eq=False)
class FeatureAxis:
    """The spectral or genomic coordinates of columns, as `infer_axis` returns them."""

    coordinates: pd.DataFrame
    """`chromosome` (empty on a spectrum) and `position`, sorted, by name of the columns that have coordinates."""
    unit: str
    """The unit of the positions: "bp" on chromosomes, and empty if the names of a spectrum give none."""

    @property
    def is_genome(self) -> bool:
        return self.unit == "bp"

    @property
    def title(self) -> str:
        """The x-axis label for a plot of a spectrum."""
        return f"{_QUANTITY_BY_UNIT.get(self.unit, 'Position')} ({self.unit or 'as in the column names'})"

    @cached_property
    def max_marker_distance(self) -> int:
        """The largest distance in bases at which markers share a region: 250 kb, or less if all span a few Mb."""
        bounds = self.coordinates.groupby("chromosome")["position"].agg(["min", "max"])
        span = (bounds["max"] - bounds["min"]).sum()
        return min(_MAX_MARKER_DISTANCE, max(1000, int(float(f"{span / _MIN_REGIONS:.1g}"))))

    def find_regions(self, columns: Iterable[str], max_gap: int = 0) -> list[Region]:
        """Return the regions that `columns` form, in order along the axis, ignoring columns without coordinates.

        On a spectrum, a region bridges at most `max_gap` other columns. On a chromosome, see `max_marker_distance`.
        """
        rows = np.flatnonzero(self.coordinates.index.isin(list(columns)))
        if not len(rows):
            return []
        names = self.coordinates.index.to_numpy()
        chromosomes = self.coordinates["chromosome"].to_numpy()
        positions = self.coordinates["position"].to_numpy()
        if self.is_genome:
            is_boundary = (np.diff(positions[rows]) > self.max_marker_distance) | (
                chromosomes[rows[1:]] != chromosomes[rows[:-1]]
            )
        else:
            is_boundary = (np.diff(rows) > max_gap + 1) | (np.diff(self.compute_segment_ids()[rows]) > 0)
        regions = []
        for region_rows in np.split(rows, np.flatnonzero(is_boundary) + 1):
            chromosome = chromosomes[region_rows[0]]
            start = float(positions[region_rows[0]])
            end = float(positions[region_rows[-1]])
            name = self._format_region_name(chromosome, start, end)
            regions.append(Region(name, names[region_rows].tolist(), chromosome, start, end))
        return regions

    def compute_segment_ids(self) -> Array:
        """Return, for each position on a spectrum, the index of its continuously measured segment."""
        return np.cumsum([0, *spectral_axis.find_segment_breaks(self.coordinates["position"].to_numpy())])

    def _format_region_name(self, chromosome: str, start: float, end: float) -> str:
        if not self.is_genome:
            step = np.median(np.diff(self.coordinates["position"]))
            n_decimals = max(0, int(np.ceil(-np.log10(step))) + 1)
            # Without a unit after each number, thousands separators would be confused with a list's commas.
            format_spec = ",.10g" if self.unit else ".10g"
            bounds = dict.fromkeys(format(round(value, n_decimals), format_spec) for value in (start, end))
            return f"{' to '.join(bounds)} {self.unit}".strip()
        if start == end:
            return f"{chromosome}: {start:,.0f} bp"
        unit, scale = self._display_unit
        min_decimals = 2 if unit == "Mb" else 1
        n_decimals = max(min_decimals, int(np.ceil(np.log10(scale / (end - start)))))  # So that the bounds differ.
        return f"{chromosome}: {start / scale:.{n_decimals}f} to {end / scale:.{n_decimals}f} {unit}"

    @cached_property
    def _display_unit(self) -> tuple[str, float]:
        """The unit of region names and its size in bases. All regions share it, so that they can be compared."""
        return ("Mb", 1e6) if self.coordinates["position"].max() >= 1e6 else ("kb", 1e3)


def infer_axis(columns: Sequence[Any] | pd.Index, positions: pd.DataFrame | None = None) -> FeatureAxis | None:
    """Return the spectral or genomic axis on which at least half of `columns` have coordinates.

    Parameters
    ----------
    columns : sequence of str
        Names such as 900, "900 nm", X900 or NIR.900.nm; or such as chr1:12345 or 1_12345_A_G.
    positions : DataFrame, optional
        `chromosome` and `position` by column name, for markers whose names do not give them.

    Returns
    -------
    FeatureAxis or None
        None for plain numbering (g1, g2, ...), identifiers and other names.
    """
    names = pd.Index(columns)
    axis = None if positions is None else _build_genomic_axis(positions[positions.index.isin(names)], len(names))
    return axis or _infer_spectral_axis(names) or _infer_genomic_axis(names)


def _probe_names(names: pd.Index, pattern: re.Pattern[str]) -> bool:
    """Return whether over a third of a subsample matches `pattern`. Most tables have no axis, and some are wide."""
    probed = names[:: max(1, len(names) // _N_PROBED_NAMES)]
    return 3 * sum(pattern.fullmatch(str(name)) is not None for name in probed) > len(probed)


def _find_unit(affixes: str) -> str:
    """Return the first unit that occurs as a word in `affixes`, or ""."""
    for unit, pattern in _UNIT_PATTERNS.items():
        if re.search(rf"(?<![a-z])(?:{pattern})(?![a-z])", affixes.lower()):
            return unit
    return ""


def _infer_spectral_axis(names: pd.Index) -> FeatureAxis | None:
    """Return the axis of `names` that are regularly spaced numbers with a common prefix and suffix, or None."""
    if not _probe_names(names, spectral_axis.NUMBERED_NAME):
        return None
    numbers, prefix, suffix = spectral_axis.parse_positions(list(map(str, names)))
    unit = _find_unit(f"{prefix} {suffix}")
    if not unit and (suffix or not _SPECTRAL_PREFIX.fullmatch(prefix)):
        return None
    positions = pd.Series(numbers, names)[~names.duplicated()].dropna().sort_values()
    if len(positions) < max(len(names) / 2, _MIN_COLUMNS if unit else _MIN_UNITLESS_COLUMNS):
        return None
    steps = np.diff(positions)
    is_integer = bool((positions % 1 == 0).all())
    is_numbering = positions.iloc[0] in (0, 1) and np.median(steps) == 1
    if is_integer and (is_numbering or (not unit and positions.iloc[0] < _MIN_UNITLESS_POSITION)):
        return None
    if positions.iloc[-1] > _MAX_SPECTRAL_POSITION:
        return None
    local_steps = spectral_axis.compute_local_steps(positions.to_numpy())
    rounding_error = 1 if is_integer else 0  # Rounded positions step by 1, 2, 1, 2.
    is_regular = np.abs(steps - local_steps) <= np.maximum(_STEP_TOLERANCE * local_steps, rounding_error)
    if is_regular.mean() < _MIN_REGULAR_STEP_FRACTION or not local_steps.all():
        return None
    return FeatureAxis(pd.DataFrame({"chromosome": "", "position": positions}), unit)


def _infer_genomic_axis(names: pd.Index) -> FeatureAxis | None:
    """Return the axis of `names` that encode a chromosome and a position, or None."""
    for pattern in _LOCUS_PATTERNS:
        if not _probe_names(names, pattern):
            continue
        loci = {name: match.groups() for name in names if (match := pattern.fullmatch(str(name)))}
        axis = _build_genomic_axis(pd.DataFrame(loci.values(), list(loci), ["chromosome", "position"]), len(names))
        if axis is None:
            continue
        positions = axis.coordinates["position"]
        # Markers that are only numbered within each chromosome have no positions.
        if positions.median() >= _MIN_MEDIAN_GENOMIC_POSITION and positions.diff().median() != 1:
            return axis
    return None


def _build_genomic_axis(loci: pd.DataFrame, n_columns: int) -> FeatureAxis | None:
    """Sort `loci` by `chromosome` and `position` into an axis; return None if too few of `n_columns` have both."""
    positions = pd.to_numeric(loci["position"], errors="coerce").astype(float)
    codes, raw_names = pd.factorize(loci["chromosome"])
    names = [re.sub(r"(?i)^(chr(om)?_?)?0*(?=.)|\.0$", "", str(name)) for name in raw_names]
    sorted_names = sorted(set(names) - {"0"}, key=_get_chromosome_sort_key)  # PLINK assigns unmapped markers to 0.
    ranks = np.array([sorted_names.index(name) if name in sorted_names else -1 for name in names] + [-1])[codes]
    rows = np.lexsort((positions, ranks))
    rows = rows[(ranks[rows] >= 0) & (positions.to_numpy()[rows] > 0)]
    if len(rows) < max(n_columns / 2, _MIN_COLUMNS):
        return None
    labels = np.array([f"chr{name}" if len(name) <= 4 else name for name in sorted_names], dtype=object)
    return FeatureAxis(pd.DataFrame({"chromosome": labels[ranks[rows]], "position": positions.iloc[rows]}), "bp")


def _get_chromosome_sort_key(name: str) -> tuple[float, bool, str]:
    """Order numbered chromosomes first, and the mitochondrial one last."""
    number = re.match(r"\d+", name)
    return float(number[0]) if number else np.inf, name.upper() in ("M", "MT"), name
