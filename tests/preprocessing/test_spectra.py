import numpy as np
import pandas as pd
import pytest
from scipy.signal import savgol_filter
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from benchmarks import raw_data
from hdselect import InputError
from hdselect.preprocessing import Spectra
from hdselect.preprocessing.pls_cross_validation import PlsCrossValidator


def test_pls_cross_validator_rmse_matches_scikit_learn():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(15, 30)).cumsum(axis=1)
    folds = np.arange(15) % 5
    y = X[:, 10] - X[:, 20] + rng.normal(size=15)
    errors = [
        np.sqrt(np.mean((cross_val_predict(PLSRegression(k, scale=False), X, y, cv=PredefinedSplit(folds)) - y) ** 2))
        for k in range(1, 5)
    ]
    assert PlsCrossValidator(y[None], folds).compute_rmse(X @ X.T) == pytest.approx(min(errors))


def test_spectra_shuffled_columns_applies_steps_in_order_along_wavelengths():
    X = raw_data.make_spectra(0)[0]
    derivative = savgol_filter(X, 9, 2, deriv=2, axis=1)
    expected = (derivative - derivative.mean(axis=1, keepdims=True)) / derivative.std(axis=1, keepdims=True)
    shuffled = X.sample(frac=1, axis=1, random_state=0)
    np.testing.assert_allclose(Spectra("d2:9, SNV").fit_transform(shuffled)[X.columns], expected)


def test_spectra_two_ranges_filters_each_separately():
    X = raw_data.make_spectra(0)[0]
    segments = [Spectra("d1:7", wavelengths=pair).fit_transform(X) for pair in ((1000, 1100), (1300, 1110))]
    combined = Spectra("d1:7", wavelengths="1000-1100,1110-1300").fit_transform(X)
    pd.testing.assert_frame_equal(combined, pd.concat(segments, axis=1))


def test_spectra_scattered_data_chooses_snv():
    fitted = Spectra().fit(*raw_data.make_spectra(0))
    assert "snv" in fitted.steps_
    assert fitted.errors_[fitted.steps_] < fitted.errors_["none"] / 2


def test_spectra_noisy_band_is_excluded():
    rng = np.random.default_rng(0)
    X, y = raw_data.make_spectra(0, scatter=0)
    X.iloc[:, :30] += rng.normal(0, 1, (60, 30))
    fitted = Spectra().fit(X, y)
    kept_wavelengths = fitted.get_feature_names_out().astype(int)
    assert kept_wavelengths.min() >= 1120
    assert f"{fitted.bands_[0][0]} to {fitted.bands_[0][1]}" in fitted.describe()


@pytest.mark.slow
def test_spectra_permuted_outcome_chooses_nothing():
    X, y = raw_data.make_spectra(0)
    rng = np.random.default_rng(0)
    assert sum(Spectra().fit(X, rng.permutation(y)).is_chosen_ for _ in range(30)) <= 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": "msc"}, "'msc' is no step"),
        ({"steps": "d1:8"}, "odd number"),
        ({"steps": "d1:301"}, "too short"),
        ({"wavelengths": "400-700"}, "not within 1000 to 1396"),
        ({"wavelengths": "red"}, "written as 1100-1800"),
    ],
)
def test_spectra_invalid_parameter_raises(options, message):
    with pytest.raises(InputError, match=message):
        Spectra(**options).fit(*raw_data.make_spectra(0))
