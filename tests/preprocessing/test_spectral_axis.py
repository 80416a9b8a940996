"""Spectra are prepared along the positions that their column names give, even or uneven, positive or negative."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import savgol_filter

import hdselect
from hdselect.data.feature_coordinates import infer_axis
from hdselect.preprocessing import Spectra, restore

UNEVEN_AXES = {
    "two steps": np.r_[400:500, 500:700:2],
    "tenfold step": np.r_[400:500, 500:900:10],
    "wavenumbers as wavelengths": (1e7 / np.linspace(4000, 10_000, 120)).round(2),
}
SPECTRA = np.random.default_rng(0).normal(size=(30, 251)).cumsum(axis=1)
SHIFTS = np.linspace(9.5, -0.5, 251).round(2) + 0.0


@pytest.mark.parametrize("axis", UNEVEN_AXES)
@pytest.mark.parametrize("degree", [1, 2])
def test_derivative_of_polynomial_on_uneven_axis_is_constant(axis, degree):
    positions = UNEVEN_AXES[axis]
    spectra = pd.DataFrame(np.outer([1, 2, 3], positions**degree), columns=positions.astype(str))
    derivatives = np.asarray(Spectra(f"d{degree}:7").fit_transform(spectra))
    np.testing.assert_allclose(derivatives / derivatives[0, 0], np.outer([1, 2, 3], np.ones(len(positions))), rtol=1e-6)


@pytest.mark.parametrize(("step", "order"), [("smooth", 0), ("d1", 1), ("d2", 2)])
def test_filter_on_rounded_even_axis_equals_scipy(step, order):
    spectra = pd.DataFrame(SPECTRA, columns=np.linspace(900, 1700, 251).round().astype(str))
    expected = savgol_filter(SPECTRA, 15, 2, deriv=order)
    np.testing.assert_allclose(Spectra(f"{step}:15").fit_transform(spectra), expected, atol=1e-10)


def test_missing_value_on_uneven_axis_is_interpolated_by_position():
    positions = UNEVEN_AXES["two steps"].astype(float)
    spectra = pd.DataFrame([positions, 2 * positions], columns=positions.astype(str))
    spectra.loc[0, "500.0"] = np.nan
    np.testing.assert_allclose(np.asarray(Spectra("none").fit_transform(spectra))[0], positions)


def test_restore_state_without_coordinates_filters_on_even_grid():
    spectra = pd.DataFrame(SPECTRA[:, :200], columns=UNEVEN_AXES["two steps"].astype(str))
    state = Spectra("d1:7").fit(spectra).state()
    del state["coordinates_"]
    np.testing.assert_allclose(restore(state).transform(spectra), savgol_filter(spectra, 7, 2, deriv=1), atol=1e-10)


@pytest.mark.parametrize(
    "names",
    [
        [f"{shift:g}" for shift in SHIFTS],
        [f"{shift - 8:.2f} ppm" for shift in SHIFTS],
        [f"X{shift:g}".replace("-", ".") for shift in SHIFTS],
        [f"ppm_{shift}" for shift in np.arange(1, -9.02, -0.04)],
    ],
)
def test_read_spectra_with_negative_positions_prepares_every_point(names):
    table = pd.DataFrame(SPECTRA, columns=names).assign(y=np.arange(30) + 0.5)
    dataset = hdselect.read(table, outcome="y", prepare="spectra", steps="d1:7")
    np.testing.assert_allclose(dataset.X[names], -savgol_filter(SPECTRA, 7, 2, deriv=1), atol=1e-8)
    assert infer_axis(names).coordinates.index.tolist() == names[::-1]


def test_wavelength_range_with_negative_bound_selects_both_signs():
    spectra = pd.DataFrame(SPECTRA, columns=SHIFTS.astype(str))
    assert Spectra("none", wavelengths="-0.3-0.3").fit_transform(spectra).shape[1] == 16


def test_infer_axis_hyphen_after_every_prefix_is_not_minus():
    assert infer_axis([f"wl-{position}" for position in range(900, 1000, 2)]).coordinates["position"].min() == 900
