"""Load the real studies, and score predictions on their stored folds."""

import numpy as np
import pandas as pd

from benchmarks.harness import SHARED, read_study
from hdselect.core.inputs import build_outcome

STUDIES_DIRECTORY = SHARED / "data" / "studies"


def read_peer_skills():
    """Return each study's skill under glmnet and the simple baselines, as stored with the data."""
    return pd.read_csv(STUDIES_DIRECTORY / "skill.csv", index_col=0).drop("mean")


def load_study(name):
    """Return X, y, whether y is categorical, and each sample's fold index."""
    X, y, outcome_type = read_study(name)
    y = pd.DataFrame(y) if outcome_type == "survival" else pd.Series(y)
    return X, y, outcome_type not in ("continuous", "survival"), np.load(STUDIES_DIRECTORY / f"{name}.npz")["fold"]


def compute_skill(y, logistic, folds, scores):
    """Return R², one minus the Brier score over the variance, or the folds' mean 2 C - 1, from linear predictors."""
    outcome = build_outcome(y, len(y), classes=np.unique(y) if logistic else None)
    if outcome.has_intercept:
        return outcome.compute_normalized_score(outcome.apply_inverse_link(scores)).value
    return np.mean(
        [outcome.take(folds == fold).compute_normalized_score(scores[folds == fold]).value for fold in np.unique(folds)]
    )
