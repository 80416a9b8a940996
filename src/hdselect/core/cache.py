"""Memoisation of statistics that several estimators of one analysis compute on the same data."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import astuple
from typing import Any

import numpy as np
from scipy import sparse

from hdselect.core.fingerprint import compute_fingerprint
from hdselect.core.fit_data import FitData

_CACHE: ContextVar[dict[str, Any] | None] = ContextVar("cache", default=None)


def enable_cache() -> AbstractContextManager[None]:
    """Return a context within which `get_or_compute` caches its results."""
    return _use_cache({})


def disable_cache() -> AbstractContextManager[None]:
    """Return a context within which `get_or_compute` neither hashes its data nor keeps a result."""
    return _use_cache(None)


@contextmanager
def _use_cache(cache: dict[str, Any] | None) -> Iterator[None]:
    token = _CACHE.set(cache)
    try:
        yield
    finally:
        _CACHE.reset(token)


def get_or_compute[Result](
    function: Callable[..., Result], fit_data: FitData, *settings: Any, n_jobs: int | None
) -> Result:
    """Return `function(fit_data, *settings, n_jobs)`.

    Within `enable_cache`, equal data and `settings` give a copy of the cached result, if X is an array or a sparse
    matrix.
    """
    cache = _CACHE.get()
    if cache is None or not (isinstance(fit_data.X, np.ndarray) or sparse.issparse(fit_data.X)):
        return function(fit_data, *settings, n_jobs)
    outcome_fields = fit_data.outcome.name, *vars(fit_data.outcome).values()
    design_fields = astuple(fit_data.design)
    data = fit_data.X, *outcome_fields, *design_fields, fit_data.covariate_indices, *fit_data.indicator_indices
    key = compute_fingerprint(function.__qualname__, settings, *data, n_jobs=n_jobs)
    if key not in cache:
        cache[key] = function(fit_data, *settings, n_jobs)
    result: Result = deepcopy(cache[key])
    return result
