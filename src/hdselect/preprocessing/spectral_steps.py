"""Parse and apply the spectral preprocessing steps snv, d1, d2 and smooth, and parse wavelengths and their ranges."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hdselect.arrays import Array
from hdselect.core.spectral_axis import parse_positions
from hdselect.errors import InputError

# The Savitzky-Golay window lengths that are tried. A heuristic: longer ones remove more noise and blur narrow peaks.
_WINDOW_LENGTHS = (7, 15, 25)
# The window length of a named step if there is no outcome to choose by: the middle one.
_DEFAULT_WINDOW_LENGTH = 15
_DERIVATIVE_ORDERS = {"smooth": 0, "d1": 1, "d2": 2}
_FILTER_DESCRIPTIONS = {"smooth": "smoothing", "d1": "first derivative", "d2": "second derivative"}
_STEP_PATTERN = re.compile(r"snv|(smooth|d1|d2)(?::(\d+))?")
_NUMBER_PATTERN = r"-?\d+(?:\.\d+)?"
_RANGE_PATTERN = re.compile(rf"({_NUMBER_PATTERN})\s*(?:-|\.\.|:|to)\s*({_NUMBER_PATTERN})")
# The most decimals to which a position in a column name is taken to be rounded.
_MAX_DECIMALS = 6


class SpectralStep(NamedTuple):
    """The standard normal variate (SNV), or a Savitzky-Golay filter."""

    name: str
    window_length: int = 0
    """0 for SNV, and for a filter whose window is still to be chosen."""

    def __str__(self) -> str:
        return f"{self.name}:{self.window_length}" if self.window_length else self.name

    def format_description(self) -> str:
        if self.name == "snv":
            return "the standard normal variate"
        return f"a Savitzky-Golay {_FILTER_DESCRIPTIONS[self.name]} ({self.window_length} points, quadratic)"

    def transform_spectra(self, spectra: Array, breaks: Sequence[int], coordinates: Array) -> Array:
        """Transform each row of `spectra`. A filter runs separately on the segments between the indices `breaks`."""
        if self.name == "snv":
            stds = spectra.std(axis=1, keepdims=True)
            return np.asarray((spectra - spectra.mean(axis=1, keepdims=True)) / np.where(stds > 0, stds, 1))
        filters = [self._build_filter(segment) for segment in np.split(coordinates, list(breaks))]
        return np.ascontiguousarray(spectra @ sparse.block_diag(filters, "csr").T)

    def _build_filter(self, coordinates: Array) -> sparse.csr_array:
        """Return the matrix that fits a quadratic to the window around each of `coordinates`, and differentiates it.

        The windows at both ends are shifted inwards. On an even grid, this is SciPy's `savgol_filter`.
        """
        n_points = len(coordinates)
        starts = np.clip(np.arange(n_points) - self.window_length // 2, 0, n_points - self.window_length)
        windows = starts[:, None] + np.arange(self.window_length)
        powers = (coordinates[windows] - coordinates[:, None])[..., None] ** np.arange(3)
        order = _DERIVATIVE_ORDERS[self.name]
        weights = math.factorial(order) * np.linalg.pinv(powers)[:, order]
        row_offsets = np.arange(n_points + 1) * self.window_length
        return sparse.csr_array((weights.ravel(), windows.ravel(), row_offsets), shape=(n_points, n_points))


def compute_filter_coordinates(positions: Array, breaks: Sequence[int]) -> Array:
    """Return the sorted `positions` in units of their median step, undoing the rounding of an even grid."""
    n_decimals = next((n for n in range(_MAX_DECIMALS) if (positions.round(n) == positions).all()), _MAX_DECIMALS)
    segments = []
    for segment in np.split(positions, list(breaks)):
        even_grid = np.linspace(segment[0], segment[-1], len(segment))
        is_even = np.abs(segment - even_grid).max() <= 10.0**-n_decimals < np.diff(segment).min(initial=np.inf)
        segments.append(even_grid if is_even else segment)
    coordinates = np.concatenate(segments)
    return coordinates / (np.median(np.diff(coordinates)) or 1) if len(coordinates) > 1 else coordinates


def parse_steps(steps: str | Sequence[str]) -> list[SpectralStep]:
    """Parse text such as "snv,d1:15" or "none", or a list of such texts."""
    tokens = re.split(r"[,+\s]+", (steps if isinstance(steps, str) else ",".join(steps)).strip().lower())
    parsed_steps = []
    for token in tokens:
        if token in ("", "none"):
            continue
        match = _STEP_PATTERN.fullmatch(token)
        if not match:
            raise InputError(f"{token!r} is no step for spectra. There are snv, d1, d2 and smooth, as in snv,d1:15.")
        filter_name, window_length = match.groups()
        if window_length and (int(window_length) < 3 or int(window_length) % 2 == 0):
            raise InputError(f"The window of {token} must be an odd number of points, and at least 3.")
        parsed_steps.append(SpectralStep(filter_name or token, int(window_length or 0)))
    return parsed_steps


def format_steps(steps: Sequence[SpectralStep]) -> str:
    """Return the text that `parse_steps` parses into `steps`."""
    return ",".join(map(str, steps)) or "none"


def list_candidates(steps: list[SpectralStep] | None, min_segment_length: int) -> list[list[SpectralStep]]:
    """Return the step sequences to choose among, the default first.

    If `steps` is given, only its unspecified window lengths vary. Every window fits into `min_segment_length` points.
    """
    if steps is None:
        snv = SpectralStep("snv")
        lengths = [length for length in _WINDOW_LENGTHS if 2 * length < min_segment_length]
        derivatives = [SpectralStep(name, length) for name in ("d1", "d2") for length in lengths]
        combinations = [pair for step in derivatives for pair in ([snv, step], [step, snv])]
        return [[], [snv], *([step] for step in derivatives), *combinations]
    sequences = dict.fromkeys(
        tuple(step if step.name == "snv" or step.window_length else SpectralStep(step.name, length) for step in steps)
        for length in (_DEFAULT_WINDOW_LENGTH, *_WINDOW_LENGTHS)
    )
    candidates = [
        list(sequence) for sequence in sequences if all(step.window_length <= min_segment_length for step in sequence)
    ]
    if not candidates:
        raise InputError(f"A segment of only {min_segment_length} wavelengths is too short for {format_steps(steps)}.")
    return candidates


def parse_ranges(ranges: str | Sequence[float] | Sequence[Sequence[float]]) -> Array:
    """Parse text such as "1100-1800,2000-2400", a pair or several pairs into rows of (lower, upper)."""
    try:
        if isinstance(ranges, str):
            matches = [_RANGE_PATTERN.fullmatch(text.strip()) for text in ranges.split(",")]
            return np.sort(np.array([match.groups() if match else ("", "") for match in matches], dtype=float))
        return np.sort(np.array(ranges, dtype=float).reshape(-1, 2))
    except ValueError:
        raise InputError(f"A range of wavelengths is written as 1100-1800; got {ranges!r}.") from None


def detect_spectral_columns(names: Sequence[str]) -> Array:
    """Return the mask of `names` that have the majority's prefix and suffix around a number; all if there is none."""
    is_spectral = ~np.isnan(parse_positions(names)[0])
    return is_spectral if is_spectral.sum() > len(names) / 2 else np.ones(len(names), dtype=bool)


def parse_wavelengths(names: Sequence[str]) -> Array | None:
    """Return the number in each name, as in 1100, X1100.5, "900 nm" or wl12; None if the names differ otherwise."""
    wavelengths = parse_positions(names)[0]
    return None if np.isnan(wavelengths).any() else wavelengths
