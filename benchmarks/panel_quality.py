"""Measure the held-out skill of panels of five and ten on the real studies, with real and permuted outcomes."""

import json

import numpy as np
import pandas as pd

from benchmarks import real_studies
from benchmarks.harness import run_peer
from hdselect import Panel
from hdselect.baselines.reference_models import Ridge

PANEL_SIZES = (5, 10)
N_PERMUTATIONS = 3


def cross_validate_models(X, y, logistic, folds):
    """Return the held-out skill of each panel size, the full model and ridge, by model name."""
    scores = {}
    for fold in np.unique(folds):
        training = X[folds != fold], y[folds != fold]
        first_panel = Panel(PANEL_SIZES[0], logistic=logistic, cv=None, random_state=0).fit(*training)
        models = {f"panel_{size}": Panel(size, logistic=logistic) for size in PANEL_SIZES}
        models = {
            name: panel.fit_from_full_model(first_panel.full_model_, None, *training) for name, panel in models.items()
        }
        models |= {"full": first_panel.full_model_, "ridge": Ridge(logistic=logistic).fit(*training)}
        for name, model in models.items():
            score = model.decision_function if logistic else model.predict
            scores.setdefault(name, np.zeros(len(y)))[folds == fold] = score(X[folds == fold])
    return {name: real_studies.compute_skill(y, logistic, folds, values) for name, values in scores.items()}


def cross_validate_abess(names):
    """Return the held-out skill of abess, with a row per study in `names` and a column per panel size."""
    paths = [real_studies.STUDIES_DIRECTORY / f"{name}.npz" for name in names]
    scores = json.loads(run_peer("python", "abess_panels.py", ",".join(map(str, PANEL_SIZES)), *paths))
    skills = {
        name: {
            key: real_studies.compute_skill(*real_studies.load_study(name)[1:], np.array(values))
            for key, values in scores_by_model.items()
        }
        for name, scores_by_model in scores.items()
    }
    return pd.DataFrame(skills).T


def main():
    peer_skills = real_studies.read_peer_skills()
    real_skills = {}
    permuted_skills = []
    for name in peer_skills.index:
        X, y, logistic, folds = real_studies.load_study(name)
        real_skills[name] = cross_validate_models(X, y, logistic, folds)
        for seed in range(N_PERMUTATIONS):
            y_permuted = y.sample(frac=1, random_state=seed).reset_index(drop=True)
            permuted_skills.append(cross_validate_models(X, y_permuted, logistic, folds))
    table = pd.DataFrame(real_skills).T.join(
        [cross_validate_abess(peer_skills.index), peer_skills[["refitted_lasso_5", "refitted_lasso_10"]]]
    )
    table.loc["mean"] = table.mean()
    table.loc["mean, permuted"] = pd.DataFrame(permuted_skills).mean()
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
