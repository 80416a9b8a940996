"""select_variables.py METHOD FILE...: for each .npz of X and y, print a JSON line of the selection and CPU seconds."""

import json
import sys
import time
import warnings

import abess
import numpy as np
from ipss import ipss


def select_best_subset(X, y, sizes=None):
    estimator_class = abess.LogisticRegression if len(np.unique(y)) == 2 else abess.LinearRegression
    return np.flatnonzero(estimator_class(cv=5, support_size=sizes).fit(X, y).coef_)


def select_best_subset_up_to_40(X, y):
    """Search up to 40 features. By default abess stops at 9 to 15, fewer than several designs have."""
    return select_best_subset(X, y, range(min(len(y) // 3, 40) + 1))


def select_by_ipss(X, y):
    return ipss(X, y, selector="l1", target_fdr=0.1)["selected_features"]


warnings.simplefilter("ignore")
select_features = {"abess": select_best_subset_up_to_40, "abess-defaults": select_best_subset, "IPSS": select_by_ipss}[
    sys.argv[1]
]
for path in sys.argv[2:]:
    data = np.load(path)
    X = data["X"]
    y = data["y"]
    np.random.seed(0)  # noqa: NPY002 (the peers draw from the global stream)
    start = time.process_time()
    selected = select_features(X, y)
    print(json.dumps({"selected": [int(column) for column in selected], "seconds": time.process_time() - start}))
