"""A cross-validated ridge fit on selected features."""

import numpy as np

from hdselect.arrays import Array
from hdselect.core.fit_data import FitData
from hdselect.kernels.enet.cross_validation import PenaltyGrid
from hdselect.kernels.random import Key
from hdselect.resampling.bootstrap import BootstrapFitter

# Heuristic: a coarser but much longer path than the elastic net's, with later stopping and a tighter tolerance.
_RIDGE_PENALTY_GRID = PenaltyGrid(l1_ratios=(0.0,), ratio=0.6, n_penalties=30, n_iter_no_change=12, tolerance=1e-3)


def fit_ridge_coefficients(fit_data: FitData, is_selected: Array, random_key: Key, n_resamples: int = 0) -> Array:
    """Return ridge coefficients in the data's units, of shape (n_candidates,) and zero outside the mask `is_selected`.

    Cross-validation chooses the penalty. With `n_resamples > 0`, return the mean over that many bootstrap
    replicates.
    """
    coef = np.zeros(len(fit_data.candidate_indices))
    if is_selected.any():
        fitter = BootstrapFitter.from_fit_data(fit_data, random_key, _RIDGE_PENALTY_GRID, resample=n_resamples > 0)
        feature_indices = fit_data.candidate_indices[is_selected][None]
        replicate_indices = np.arange(max(n_resamples, 1))
        replicate_coefs = [fitter.fit(fit_data.X, feature_indices, index)[1][0] for index in replicate_indices[:, None]]
        coef[is_selected] = np.mean(replicate_coefs, axis=0)
    return coef
