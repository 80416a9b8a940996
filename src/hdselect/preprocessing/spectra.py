"""Spectra: choose scatter correction, derivatives and wavelength bands by cross-validating PLS."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hdselect.arrays import Array
from hdselect.core.spectral_axis import find_segment_breaks
from hdselect.errors import InputError
from hdselect.preprocessing import spectral_steps
from hdselect.preprocessing.base import Preparation, RawValues
from hdselect.preprocessing.pls_cross_validation import PlsCrossValidator
from hdselect.preprocessing.sample_info import SampleInfo, compute_correlation_p_value
from hdselect.preprocessing.spectral_steps import SpectralStep, format_steps, parse_steps

# The conventional number of cross-validation folds.
_N_FOLDS = 10
# Nothing is chosen with fewer residual degrees of freedom. Without covariates, that is one cluster per fold.
_MIN_DEGREES_OF_FREEDOM = 8
# The search uses at most this many rows. A heuristic: its time grows with their square.
_MAX_SEARCH_SAMPLES = 400
# The Bonferroni-corrected level at which the best candidate must predict. A heuristic, strict so that noise fails.
_SIGNIFICANCE_LEVEL = 0.02
# The largest number of equal bands that a spectrum is split into. A heuristic: more cost time and overfit.
_MAX_BANDS = 20
# The smallest number of wavelengths in a band. A heuristic, for the same reason.
_MIN_BAND_WIDTH = 10
# Bands are searched for only this many of the best step sequences. A heuristic that bounds the time.
_MAX_BAND_SEARCHES = 6
# A further band must reduce the error below this multiple of its value. A heuristic against overfitting.
_MAX_ERROR_RATIO_PER_BAND = 0.95
# Bands are used if their error is below this multiple of the whole spectrum's. A heuristic: the search biases it down.
_MAX_ERROR_RATIO_FOR_BANDS = 0.7


class Spectra(Preparation):
    """The standard normal variate (SNV) and Savitzky-Golay derivatives, chosen by cross-validating PLS.

    It tries no step, SNV, first and second derivatives of three widths, and each derivative before and after SNV.
    It keeps only some bands if that cuts the error by 30%. Unless the best choice predicts significantly, nothing is
    chosen, so that the search cannot create a signal from noise.

    Parameters
    ----------
    steps : str or list of str, optional
        The steps in order, such as "snv,d1:15", out of `snv`, `d1`, `d2` and `smooth`; or "none". The number is the
        window's width in points, and is chosen if left out.
    wavelengths : str or pair of float, optional
        Use only this range, such as "1100-1800" or "1100-1350,1500-1800". The columns' names give the wavelengths.
    bands : bool, optional
        Whether to search for bands. By default, only if neither `steps` nor `wavelengths` is given.

    Attributes
    ----------
    steps_ : str
        The steps that are applied.
    bands_ : list of [str, str]
        The first and last column of each band, if bands were chosen.
    errors_ : dict
        The cross-validated error of each sequence of steps, relative to the outcome's standard deviation.
        The smallest is biased downwards.

    References
    ----------
    Barnes RJ, Dhanoa MS, Lister SJ (1989). Applied Spectroscopy 43:772-777.

    Savitzky A, Golay MJE (1964). Analytical Chemistry 36:1627-1639.

    Examples
    --------
    >>> import numpy as np
    >>> from hdselect.preprocessing import Spectra
    >>> spectra = np.random.default_rng(0).normal(size=(30, 100)).cumsum(axis=1)
    >>> Spectra("snv,d1:15").fit_transform(spectra).shape
    (30, 100)
    """

    name = "spectra"
    spare_share = 0

    def __init__(
        self, steps: str | Sequence[str] | None = None, *, wavelengths: Any = None, bands: bool | None = None
    ) -> None:
        self.steps = steps
        self.wavelengths = wavelengths
        self.bands = bands

    def _fit_array(self, values: RawValues, sample_info: SampleInfo) -> Array:
        self._fit_wavelength_axis(values.feature_names)
        values = values.select_columns(self.needed_)
        spectra = self._sort_and_interpolate(values)
        min_segment_length = int(np.diff([0, *self.breaks_, len(self.needed_)]).min())
        requested_steps = None if self.steps is None else parse_steps(self.steps)
        candidates = spectral_steps.list_candidates(requested_steps, min_segment_length)
        search_bands = (self.steps is None and self.wavelengths is None) if self.bands is None else self.bands
        self.errors_: dict[str, float] = {}
        self.is_chosen_ = False
        choice = None
        if len(sample_info.outcome) and (len(candidates) > 1 or search_bands):
            choice = self._choose_steps_and_bands(spectra, sample_info, candidates, search_bands)
        steps, is_kept = choice or (candidates[0], np.ones(len(self.needed_), dtype=bool))
        self.steps_ = format_steps(steps)
        transitions = np.flatnonzero(np.diff(is_kept, prepend=False, append=False))
        band_limits: Array = transitions.reshape(-1, 2) - np.array([0, 1])
        self.bands_ = [] if is_kept.all() else values.feature_names[self.order_][band_limits].tolist()
        self.kept_ = self.needed_[np.sort(self.order_[is_kept])]
        return self._transform_array(values)

    def _transform_array(self, values: RawValues) -> Array:
        transformed = self._apply_steps(parse_steps(self.steps_), self._sort_and_interpolate(values))
        return transformed[:, np.argsort(self.order_)[np.searchsorted(self.needed_, self.kept_)]]

    def _fit_wavelength_axis(self, names: Array) -> None:
        """Set the columns that are used (`needed_`), their order and coordinates, and the breaks between segments."""
        wavelengths = spectral_steps.parse_wavelengths(names.tolist())
        is_used: Any = np.ones(len(names), dtype=bool)
        if self.wavelengths is not None:
            if wavelengths is None:
                raise InputError(f"A range needs columns named by their wavelengths, unlike {names[0]} to {names[-1]}.")
            ranges = spectral_steps.parse_ranges(self.wavelengths)
            is_used = ((wavelengths >= ranges[:, :1]) & (wavelengths <= ranges[:, 1:])).any(axis=0)
            if is_used.sum() < 2:
                raise InputError(
                    f"The range {self.wavelengths} is not within {wavelengths.min():g} to {wavelengths.max():g}."
                )
        self.needed_ = np.flatnonzero(is_used)
        positions = np.arange(len(names), dtype=float) if wavelengths is None else wavelengths[is_used]
        self.order_ = np.argsort(positions, kind="stable")
        positions = positions[self.order_]
        is_break = np.diff(np.cumsum(~is_used)[self.needed_][self.order_]) != 0
        self.breaks_ = (np.flatnonzero(is_break | find_segment_breaks(positions)) + 1).tolist()
        self.coordinates_ = spectral_steps.compute_filter_coordinates(positions, self.breaks_)

    def _get_coordinates(self) -> Array:
        """Return `coordinates_`, or the even grid on which a model that was saved without them was fitted."""
        return getattr(self, "coordinates_", np.arange(len(self.order_), dtype=float))

    def _sort_and_interpolate(self, values: RawValues) -> Array:
        """Return the spectra in order of wavelength, with missing values interpolated linearly."""
        spectra = values.matrix[:, self.order_]
        is_missing = np.isnan(spectra)
        values.check_samples(is_missing.mean(axis=1) > 0.5, "lacks most of its spectrum")
        coordinates = self._get_coordinates()
        for row in np.flatnonzero(is_missing.any(axis=1)):
            is_observed = ~is_missing[row]
            spectra[row] = np.interp(coordinates, coordinates[is_observed], spectra[row, is_observed])
        return spectra

    def _apply_steps(self, steps: list[SpectralStep], spectra: Array) -> Array:
        for step in steps:
            spectra = step.transform_spectra(spectra, self.breaks_, self._get_coordinates())
        return spectra

    def _choose_steps_and_bands(
        self, spectra: Array, sample_info: SampleInfo, candidates: list[list[SpectralStep]], search_bands: bool
    ) -> tuple[list[SpectralStep], Array] | None:
        """Return the best of `candidates` and the mask of wavelengths to keep, or None if none predicts significantly.

        Also set `errors_` and `is_chosen_`.
        """
        rows, cluster_ids, folds = _subsample_and_assign_folds(sample_info.groups, len(spectra))
        strata = None if sample_info.strata is None else np.unique(sample_info.strata[rows], return_inverse=True)[1]
        sample_info = SampleInfo(sample_info.outcome[:, rows], sample_info.covariates[rows], strata=strata)
        responses = sample_info.residualize(sample_info.outcome)
        degrees_of_freedom = len(np.unique(cluster_ids)) - 2 - sample_info.covariates.shape[1]
        stds = responses.std(axis=1)
        if degrees_of_freedom < _MIN_DEGREES_OF_FREEDOM or not stds.any():
            return None
        responses = responses[stds > 0] / stds[stds > 0, None]
        validator = PlsCrossValidator(responses, folds)

        def compute_features(steps: list[SpectralStep]) -> Array:
            return sample_info.residualize(self._apply_steps(steps, spectra[rows]).T)

        residuals = [
            validator.compute_residuals(features.T @ features) for features in map(compute_features, candidates)
        ]
        errors = [float(np.sqrt(np.square(candidate_residuals).mean())) for candidate_residuals in residuals]
        self.errors_ = dict(zip(map(format_steps, candidates), errors, strict=True))
        ranking = np.argsort(errors, kind="stable")
        best_index = ranking[0]
        if not _is_prediction_significant(responses, residuals[best_index], degrees_of_freedom, len(candidates)):
            return None
        self.is_chosen_ = True
        if search_bands and spectra.shape[1] >= 4 * _MIN_BAND_WIDTH:
            searches = {
                i: _select_bands(compute_features(candidates[i]), validator) for i in ranking[:_MAX_BAND_SEARCHES]
            }
            best_band_index = min(searches, key=lambda i: searches[i][0])
            band_error, is_kept = searches[best_band_index]
            if band_error < _MAX_ERROR_RATIO_FOR_BANDS * errors[best_index]:
                return candidates[best_band_index], is_kept
        return candidates[best_index], np.ones(spectra.shape[1], dtype=bool)

    def describe(self) -> str:
        steps = ", then ".join(step.format_description() for step in parse_steps(self.steps_))
        text = "Spectra were " + (f"prepared by {steps}" if steps else "used as measured")
        if self.wavelengths is not None:
            ranges = spectral_steps.parse_ranges(self.wavelengths)
            text += ", from " + " and ".join(f"{low:g} to {high:g}" for low, high in ranges)
        if self.bands_:
            limits = ", ".join(f"{first} to {last}" for first, last in self.bands_)
            text += f", and only {len(self.kept_):,} of {len(self.needed_):,} variables were kept ({limits})"
        if self.is_chosen_:
            return f"{text}; this was chosen by cross-validating PLS within the training samples."
        return text + ("; no preparation made PLS predict beyond doubt." if self.errors_ else ".")


def _subsample_and_assign_folds(groups: Array | None, n_samples: int) -> tuple[Array, Array, Array]:
    """Return the indices of at most `_MAX_SEARCH_SAMPLES` rows, their cluster IDs, and folds that split no cluster."""
    cluster_ids = np.arange(n_samples) if groups is None else groups
    shuffled_ids = np.random.default_rng(0).permutation(cluster_ids.max() + 1)[cluster_ids]
    rows = np.sort(np.argsort(shuffled_ids, kind="stable")[:_MAX_SEARCH_SAMPLES])
    return rows, cluster_ids[rows], shuffled_ids[rows] % _N_FOLDS


def _is_prediction_significant(responses: Array, residuals: Array, degrees_of_freedom: int, n_candidates: int) -> bool:
    """Return whether, for some response, the held-out predictions beat the mean and correlate significantly with it.

    Each pair of samples enters the correlation twice, once in either role, which halves its degrees of freedom.
    """
    predictions = responses - residuals
    predictions -= predictions.mean(axis=1, keepdims=True)
    for observed, predicted, residual in zip(responses, predictions, residuals, strict=True):
        if residual @ residual < observed @ observed:
            p_value = compute_correlation_p_value(observed, predicted[None], degrees_of_freedom // 2)
            if p_value * n_candidates * len(responses) < _SIGNIFICANCE_LEVEL:
                return True
    return False


def _select_bands(features: Array, validator: PlsCrossValidator) -> tuple[float, Array]:
    """Run forward interval PLS on `features` of shape (n_wavelengths, n_samples); return its error and row mask."""
    bands = np.array_split(np.arange(len(features)), min(_MAX_BANDS, len(features) // _MIN_BAND_WIDTH))
    remaining_grams = {index: features[band].T @ features[band] for index, band in enumerate(bands)}
    is_kept = np.zeros(len(features), dtype=bool)
    selected_gram = np.zeros((features.shape[1], features.shape[1]))
    min_error = np.inf
    while remaining_grams:
        error, index = min((validator.compute_rmse(selected_gram + gram), i) for i, gram in remaining_grams.items())
        if error >= _MAX_ERROR_RATIO_PER_BAND * min_error:
            break
        selected_gram += remaining_grams.pop(index)
        min_error = error
        is_kept[bands[index]] = True
    return min_error, is_kept
