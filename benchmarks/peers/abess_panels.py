"""Print abess's held-out linear predictors at fixed sizes as JSON: python abess_panels.py SIZES STUDY.npz ..."""

import json
import sys
from pathlib import Path

import numpy as np
from abess import CoxPHSurvivalAnalysis, LinearRegression, LogisticRegression

scores = {}
for path in map(Path, sys.argv[2:]):
    study = np.load(path)
    X = study["X"].astype(float)
    folds = study["fold"]
    is_survival = "time" in study
    y = np.column_stack([study["time"], study["event"]]) if is_survival else study["y"].astype(float)
    estimator_class = (
        CoxPHSurvivalAnalysis if is_survival else LogisticRegression if len(set(y)) == 2 else LinearRegression
    )
    for size in sys.argv[1].split(","):
        predictions = np.zeros(len(X))
        for fold in np.unique(folds):
            X_nonconstant = X[:, np.ptp(X[folds != fold], axis=0) > 0]
            model = estimator_class(support_size=[int(size)]).fit(X_nonconstant[folds != fold], y[folds != fold])
            predictions[folds == fold] = X_nonconstant[folds == fold] @ model.coef_ + model.intercept_
        scores.setdefault(path.stem, {})[f"abess_{size}"] = predictions.tolist()
print(json.dumps(scores))
