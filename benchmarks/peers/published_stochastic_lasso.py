"""Fit the published stochastic-lasso package to a saved X and y; print its CPU seconds and selection as JSON."""

import contextlib
import io
import json
import sys
import time
import warnings

import numpy as np

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    from stochastic_lasso.stochastic_lasso import StochasticLasso

data = np.load(sys.argv[1])
np.random.seed(1)  # noqa: NPY002 (its groups come from the global generator)
with contextlib.redirect_stderr(io.StringIO()):
    start = time.process_time()
    model = StochasticLasso(r=int(sys.argv[2]), random_state=1).fit(data["X"], data["y"])
print(json.dumps({"seconds": time.process_time() - start, "selected": (model.coef_ != 0).tolist()}))
