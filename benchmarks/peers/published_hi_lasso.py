"""Run hi-lasso 1.0.6 on an .npz of X and y: `select FILE`, or `time FILE N_DRAWS`. Prints JSON."""

import contextlib
import io
import json
import sys
import time
import warnings

import numpy as np
from hi_lasso.hi_lasso import HiLasso

warnings.simplefilter("ignore")
mode = sys.argv[1]
data = np.load(sys.argv[2])
X = data["X"]
y = data["y"]
model = HiLasso(random_state=1)

if mode == "select":
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        model.fit(X, y)
    print(json.dumps((model.p_values_ < 0.05).tolist()))
else:
    # A whole fit takes up to an hour, so time single draws, with procedure 2 guided by the importances in the file.
    model.n, model.p = X.shape
    model.X = X
    model.y = y
    model.q = model.n
    model.sample_weight = np.ones(model.n)
    model.select_prob = None
    n_draws = int(sys.argv[3])
    seconds_per_draw = []
    for model.method in ("ElasticNet", "AdaptiveLASSO"):
        model._estimate_coef(n_draws)
        start = time.process_time()
        for draw in range(n_draws):
            model._estimate_coef(draw)
        seconds_per_draw.append((time.process_time() - start) / n_draws)
        sampling_weights = np.maximum(data["importances"], 1e-10)
        model.select_prob = sampling_weights / sampling_weights.sum()
        model.penalty_weights = 1 / (100 * model.select_prob)
    print(json.dumps(seconds_per_draw))
