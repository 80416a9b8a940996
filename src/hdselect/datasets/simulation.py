"""A simulated data set with its true coefficients, and its conversion to a binary or a censored outcome."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import log_ndtr

from hdselect.arrays import Array
from hdselect.core.inputs import RandomState, check_proportion, resolve_seed
from hdselect.errors import InputError

# One random stream per step, so that steps with the same seed are independent. Changing an ID changes seeded data sets.
_STREAM_IDS = {"columns": 101, "effects": 102, "noise": 103, "censoring": 104}


def make_rng(random_state: RandomState, stream_name: str) -> np.random.Generator:
    """Return the generator of the simulation step `stream_name`, a key of `_STREAM_IDS`."""
    return np.random.default_rng([resolve_seed(random_state), _STREAM_IDS[stream_name]])


@dataclass(frozen=True, eq=False)
class Simulation:
    """X, y and the true model. As generated, y = signal + noise_sd * noise.

    Attributes
    ----------
    X : array (n, p)
    y : array (n,)
        Numbers; 0 and 1 after `binary`; a structured array of `event` and `time` after `survival`.
    coef : array (p,)
        The true coefficients of the continuous outcome, in X's units.
    signal, noise : arrays (n,)
        The part of the outcome that is systematic, and standard normal errors.
    noise_sd : float
    """

    X: Array
    y: Array
    coef: Array
    signal: Array
    noise: Array
    noise_sd: float

    @property
    def support(self) -> Array:
        """True for each column with a non-zero true coefficient."""
        return np.asarray(self.coef != 0)

    @property
    def snr(self) -> float:
        """The sample variance of the signal divided by the variance of the noise."""
        return float(self.signal.var() / self.noise_sd**2)

    def binary(self, prevalence: float = 0.5) -> Self:
        """Return a copy with y from a logistic model of the same SNR, in which `prevalence` of the rows are 1.

        Parameters
        ----------
        prevalence : float

        Returns
        -------
        Simulation
            With y of 0 and 1.
        """
        check_proportion("prevalence", prevalence)
        logistic_noise = log_ndtr(self.noise) - log_ndtr(-self.noise)
        latent = self.signal / self.noise_sd * np.pi / np.sqrt(3) + logistic_noise
        return replace(self, y=(latent > np.quantile(latent, 1 - prevalence)).astype(np.int64))

    def survival(self, censoring: float = 0.3, random_state: RandomState = None) -> Self:
        """Return a copy with y from a Cox model of the same SNR, in which `censoring` of the rows are censored.

        A positive coefficient raises the hazard. Times are Weibull, and censoring is independent of X.

        Parameters
        ----------
        censoring : float
        random_state : int, generator or None

        Returns
        -------
        Simulation
            With y a structured array of `event` and `time`.
        """
        if not 0 <= censoring < 1:
            raise InputError(f"censoring must be a proportion in [0, 1); got {censoring!r}.")
        log_time = np.log(-log_ndtr(self.noise)) - self.signal / self.noise_sd * np.pi / np.sqrt(6)
        log_time = (log_time - log_time.mean()) / log_time.std()  # A Weibull shape that keeps the times finite.
        log_censoring_time = make_rng(random_state, "censoring").standard_normal(len(log_time))
        log_censoring_time += np.quantile(log_time - log_censoring_time, 1 - censoring) if censoring else np.inf
        y = np.empty(len(log_time), dtype=[("event", bool), ("time", np.float64)])
        y["event"] = log_time <= log_censoring_time
        y["time"] = np.exp(np.minimum(log_time, log_censoring_time))
        return replace(self, y=y)


def add_noise(X: Array, coef: Array, signal: Array, noise_sd: float, random_state: RandomState) -> Simulation:
    """Return the simulation whose y is `signal` plus normal noise of standard deviation `noise_sd`."""
    noise = make_rng(random_state, "noise").standard_normal(len(signal))
    return Simulation(X, signal + noise_sd * noise, coef, signal, noise, noise_sd)


def simulate(
    X: Any, coef: Any, *, snr: float | None = None, noise_sd: float = 1.0, random_state: RandomState = None
) -> Simulation:
    """Make y = X coef + normal noise on any X.

    Parameters
    ----------
    X : array (n, p)
    coef : array (p,)
        With every coefficient zero, y is pure noise.
    snr : float or None
        The variance of X coef in this sample over that of the noise. It overrides `noise_sd`.
    noise_sd : float
    random_state : int, generator or None

    Returns
    -------
    Simulation
    """
    X = np.asarray(X)
    coef = np.asarray(coef, dtype=np.float64)
    if X.ndim != 2 or coef.shape != X.shape[1:]:
        raise InputError(f"coef needs one value per column of X; got the shapes {coef.shape} and {X.shape}.")
    for name, value in ("snr", snr), ("noise_sd", noise_sd):
        if value is not None and not 0 < value < np.inf:
            raise InputError(f"{name} must be a positive number; got {value!r}.")
    nonzero_indices = np.flatnonzero(coef)
    signal = X[:, nonzero_indices] @ coef[nonzero_indices]
    if snr is not None and signal.std() > 0:
        noise_sd = float(signal.std() / np.sqrt(snr))
    return add_noise(X, coef, signal, noise_sd, random_state)
