"""Build `FitData` from a simulated design, for testing functions that take no estimator."""

import numpy as np
import pandas as pd

from hdselect.core import inputs
from hdselect.core.fit_data import FitData


def make_fit_data(X, y, options=None, fit_options=None):
    options = options or {}
    fit_options = fit_options or {}
    n_samples = X.shape[0]
    classes = np.unique(y) if options.get("logistic") else None
    outcome = inputs.build_outcome(y, n_samples, fit_options.get("sample_weight"), classes=classes)
    covariates = np.array(options.get("covariates", []), dtype=np.intp)
    return FitData(X, outcome, covariates).with_design(fit_options.get("groups"), fit_options.get("strata"))


def load_study_arrays(study):
    """Return X, y and the constructor parameters from the .npz file of a real study."""
    if "time" in study:
        return study["X"], pd.DataFrame({"time": study["time"], "event": study["event"]}), {}
    return study["X"], study["y"], {"logistic": str(study["kind"]) != "continuous"}
