"""The sparse design, the all-possible SPLS paper's design, and the Hi-LASSO paper's semi-real design."""

from typing import Any

import numpy as np
from sklearn.preprocessing import StandardScaler

from hdselect.arrays import Array
from hdselect.core.inputs import RandomState, check_array, check_count, check_length
from hdselect.datasets.simulation import Simulation, add_noise, make_rng, simulate
from hdselect.errors import InputError

# The simulation design of Olson Hunt et al. (2014).
SPLS_GROUP_SIZES = (7, 10, 10)
_SPLS_LATENT_EFFECTS = np.array([2.0, -0.2, 0.0])
_SPLS_LATENT_VARIANCE = 20


def _draw_coefficients(
    is_candidate: Array, n_signals: int, associations: Array | None, random_state: RandomState
) -> Array:
    """Return coefficients with `n_signals` non-zero entries of magnitude N(4, 1), among the `is_candidate` columns.

    They go to the columns with the largest absolute `associations`, with the same signs; if that is None, at random.
    """
    if check_count("n_signals", n_signals, minimum=0) > is_candidate.sum():
        raise InputError(f"n_signals is {n_signals}, but only {is_candidate.sum()} columns vary.")
    rng = make_rng(random_state, "effects")
    if associations is None:
        associations = rng.standard_normal(len(is_candidate))
    signal_indices = np.argsort(np.where(is_candidate, -np.abs(associations), np.inf), kind="stable")[:n_signals]
    coef = np.zeros(len(is_candidate))
    coef[signal_indices] = np.copysign(rng.normal(4, 1, n_signals), associations[signal_indices])
    return coef


def make_sparse(
    n_samples: int = 100,
    n_variables: int = 1_000,
    n_signals: int = 5,
    *,
    snr: float = 5.0,
    correlation: float = 0.0,
    random_state: RandomState = None,
) -> Simulation:
    """Generate standard normal columns, of which a random few have effects of size N(4, 1) and random sign.

    Parameters
    ----------
    n_samples, n_variables : int
    n_signals : int
        The number of non-zero coefficients; 0 gives pure noise.
    snr : float
        The variance of the signal over that of the noise.
    correlation : float
        The correlation of adjacent columns. It decays geometrically with distance.
    random_state : int, generator or None

    Returns
    -------
    Simulation
    """
    if not -1 < correlation < 1:
        raise InputError(f"correlation must lie between -1 and 1; got {correlation!r}.")
    shape = check_count("n_samples", n_samples, 2), check_count("n_variables", n_variables)
    X = make_rng(random_state, "columns").standard_normal(shape)
    if correlation:
        from scipy.signal import lfilter  # Slow to import, and no analysis needs it.

        X[:, 1:] *= np.sqrt(1 - correlation**2)
        X = lfilter([1.0], [1.0, -correlation], X, axis=1)
    coef = _draw_coefficients(np.ones(n_variables, dtype=bool), n_signals, None, random_state)
    return simulate(X, coef, snr=snr, random_state=random_state)


def make_spls_design(n_samples: int = 100, *, random_state: RandomState = None) -> Simulation:
    """Generate the design of the all-possible SPLS paper: groups S1, S2 and S3 of 7, 10 and 10 columns.

    Each column is its group's latent variable (variance 20) plus N(0, 1), and y = 2 m1 - 0.2 m2 + N(0, 1). `coef` is
    that of the best linear predictor of y from X.

    Parameters
    ----------
    n_samples : int
    random_state : int, generator or None

    Returns
    -------
    Simulation
    """
    rng = make_rng(random_state, "columns")
    group_indices = np.repeat(np.arange(3), SPLS_GROUP_SIZES)
    latent = rng.normal(0, np.sqrt(_SPLS_LATENT_VARIANCE), (check_count("n_samples", n_samples, 2), 3))
    X = latent[:, group_indices] + rng.standard_normal((n_samples, len(group_indices)))
    coef = _SPLS_LATENT_EFFECTS / (np.array(SPLS_GROUP_SIZES) + 1 / _SPLS_LATENT_VARIANCE)
    return add_noise(X, coef[group_indices], latent @ _SPLS_LATENT_EFFECTS, 1.0, random_state)


def make_semi_real(
    X: Any,
    survival_time: Any = None,
    *,
    n_signals: int = 20,
    snr: float | None = None,
    random_state: RandomState = None,
) -> Simulation:
    """Simulate effects of size N(4, 1) on the standardised columns of a real matrix, after Jo et al. (2022).

    Parameters
    ----------
    X : array or table (n, p), without missing values
    survival_time : array (n,) or None
        As in the paper, the true columns are those most correlated with it, each effect has the sign of that
        correlation, and the noise has the standard deviation of its logarithm. Rows whose time is missing or not
        positive are dropped. With None, columns and signs are chosen at random, and the noise has variance 1.
    n_signals : int
    snr : float or None
        Set the noise by this ratio of variances instead.
    random_state : int, generator or None

    Returns
    -------
    Simulation
    """
    X = check_array(X, dtype=np.float64, ensure_min_samples=3, input_name="X")
    associations = None
    noise_sd = 1.0
    if survival_time is not None:
        times = np.asarray(survival_time, dtype=np.float64).ravel()
        check_length("survival_time", times, len(X))
        is_valid = np.isfinite(times) & (times > 0)
        X = X[is_valid]
        times = times[is_valid]
        if len(np.unique(times)) < 3:
            raise InputError(f"survival_time needs at least 3 different positive values; got {len(np.unique(times))}.")
    is_nonconstant = np.ptp(X, axis=0) > 0
    X = StandardScaler().fit_transform(X)
    if survival_time is not None:
        associations = (times - times.mean()) @ X
        noise_sd = float(np.log(times).std(ddof=1))
    coef = _draw_coefficients(is_nonconstant, n_signals, associations, random_state)
    return simulate(X, coef, snr=snr, noise_sd=noise_sd, random_state=random_state)
