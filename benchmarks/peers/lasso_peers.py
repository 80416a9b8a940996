"""Time adelie: answer each line `FILE FAMILY L1_RATIO TOLERANCE path|cv` with CPU seconds; save the path to FILE.out.

Its folds are neither standardised again nor scored, so its time is slightly underestimated.
"""

import logging
import sys
import time

import adelie
import numpy as np

logging.disable()


def fit_path(table, family, **options):
    """Fit the path to `table`, whose columns are X, the response, the fold index and the survival time."""
    X = np.asfortranarray(table[:, :-3])
    y = table[:, -3].copy()
    times = table[:, -1].copy()
    is_cox = family == "cox"
    glm = adelie.glm.cox(np.zeros(len(y)), times, y, tie_method="breslow") if is_cox else getattr(adelie.glm, family)(y)
    return adelie.grpnet(X, glm, intercept=not is_cox, early_exit=False, progress_bar=False, **options)


print("ready", flush=True)
for line in sys.stdin:
    data_path, family, l1_ratio, tolerance, mode = line.strip().split("\t")
    values = np.fromfile(data_path)
    n_samples, n_features = values[:2].astype(int)
    table = values[2 : 2 + n_samples * (n_features + 3)].reshape(-1, n_samples).T
    lambdas = values[2 + n_samples * (n_features + 3) :]
    options = {"alpha": float(l1_ratio), "lmda_path": lambdas, "tol": float(tolerance), "irls_tol": float(tolerance)}
    start = time.process_time()
    full_path = fit_path(table, family, **options)
    for fold in np.unique(table[:, -2]) if mode == "cv" else ():
        fit_path(table[table[:, -2] != fold], family, **options).betas @ table[table[:, -2] == fold, :-3].T
    seconds = time.process_time() - start
    np.column_stack([full_path.intercepts, full_path.betas.toarray()]).tofile(data_path + ".out")
    print(seconds, flush=True)
