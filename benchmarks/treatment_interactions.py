"""Find two effect modifiers in simulated trials on real matrices, beside sparse and dense prognostic effects."""

import argparse
import warnings
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from benchmarks.harness import print_header, print_row, read_study
from hdselect import SpikeSlab
from hdselect.core.fit_data import FitData
from hdselect.core.inputs import build_outcome
from hdselect.methods.interactions.effects import estimate_interactions
from hdselect.methods.interactions.joint_model import JointModel
from hdselect.methods.interactions.signal import run_interaction_test
from hdselect.methods.interactions.trial import Trial
from hdselect.methods.panel.estimator import FAST_SAMPLER_PARAMS

STUDIES = ("ov_purity", "wheat", "dlbcl")
N_COLUMNS = 500
INTERACTION_VARIANCE = 0.08
ALPHA = 0.05


class Scenario(NamedTuple):
    outcome: str
    treated_per_control: int = 1
    n_prognostic: int = 4
    treatment_effect: float = 0.3


SCENARIOS = {
    "continuous": Scenario("continuous"),
    "binary": Scenario("binary"),
    "survival": Scenario("survival"),
    # One variable has all the sparse prognostic variance, and the treatment has a large effect.
    "continuous-2:1": Scenario("continuous", 2, 1, 0.8),
    "binary-2:1": Scenario("binary", 2, 1, 0.8),
    "survival-2:1": Scenario("survival", 2, 1, 0.8),
}


def standardize_columns(values):
    return (values - values.mean(0)) / values.std(0)


def make_trial(rng, matrix, interaction_variance, scenario):
    """Return X, the 0/1 arm, y, and the indices of the modifiers and of the prognostic variables.

    Of the latent outcome's variance, the prognostic variables explain 30% and a dense background 25%. Its noise is
    normal, logistic or of extreme values, so that the linear, logistic or Cox model holds.
    """
    X = matrix[:, rng.choice(matrix.shape[1], min(N_COLUMNS, matrix.shape[1]), replace=False)].astype(float)
    X = standardize_columns(X[:, X.std(0) > 0])
    n_samples, n_features = X.shape
    arm = np.minimum(rng.permutation(np.arange(n_samples) % (scenario.treated_per_control + 1)), 1)
    prognostic, modifiers = np.split(rng.choice(n_features, scenario.n_prognostic + 2, replace=False), [-2])
    prognosis = 0.3**0.5 * standardize_columns(X[:, prognostic] @ rng.choice([-1, 1], len(prognostic)))
    prognosis += 0.25**0.5 * standardize_columns(X @ rng.normal(size=n_features))
    benefit = 2 * interaction_variance**0.5 * standardize_columns(X[:, modifiers] @ rng.choice([-1, 1], 2))
    signal = prognosis + (arm - 0.5) * (scenario.treatment_effect + benefit)
    signal /= (0.45 - interaction_variance) ** 0.5  # In standard deviations of the noise.
    if scenario.outcome == "continuous":
        y = signal + rng.normal(size=n_samples)
    elif scenario.outcome == "binary":
        latent = signal * np.pi / 3**0.5 + rng.logistic(size=n_samples)
        y = (latent > np.quantile(latent, 0.6)).astype(int)
    else:
        times = rng.exponential(np.exp(signal * np.pi / 6**0.5))
        censoring_times = rng.exponential(np.quantile(times, 0.8), n_samples)
        y = np.rec.fromarrays([times <= censoring_times, np.minimum(times, censoring_times)], names="event,time")
    return X, arm, y, modifiers if interaction_variance else modifiers[:0], prognostic


def analyse_trial(X, arm, y, is_binary, seed):
    """Return whether the signal test passes, the discoveries and the single-variable tests, as `analyse` finds them."""
    columns = np.column_stack([X, arm])
    arm_index = X.shape[1]
    outcome = build_outcome(y, len(X), classes=np.array([0, 1]) if is_binary else None)
    trial = Trial.from_fit_data(FitData(columns, outcome, np.array([arm_index])), arm_index)
    full_model = SpikeSlab(logistic=is_binary, covariates=[arm_index], alpha=None, random_state=seed, n_jobs=1)
    full_model.set_params(**FAST_SAMPLER_PARAMS)  # Only its fitted values are used.
    prognosis = (full_model.fit(columns, y).coef_[:arm_index] * trial.scales) @ trial.features
    effects = estimate_interactions(trial, ALPHA)
    if not run_interaction_test(trial, prognosis, seed, ALPHA).passes(ALPHA):
        return False, [], effects
    return True, JointModel.fit(trial, effects.is_estimated, random_state=seed, n_jobs=1).discoveries, effects


def run_trials(scenario, interaction_variance, seeds):
    """Return one row of measurements per study and seed."""
    rows = []
    for study_index, study in enumerate(STUDIES):
        matrix = read_study(study)[0]
        for seed in seeds:
            rng = np.random.default_rng([seed, study_index])
            X, arm, y, modifiers, prognostic = make_trial(rng, matrix, interaction_variance, scenario)
            has_signal, discoveries, effects = analyse_trial(X, arm, y, scenario.outcome == "binary", seed)
            is_true = [np.isin(discovery.columns, modifiers).any() for discovery in discoveries]
            true_sizes = [len(found.columns) for found, true in zip(discoveries, is_true, strict=True) if true]
            is_significant = effects.q_values <= ALPHA
            discovered = [column for discovery in discoveries for column in discovery.columns]
            rows.append(
                {
                    "signal": has_signal,
                    "discoveries": len(discoveries),
                    "false": len(discoveries) - len(true_sizes),
                    "power": sum(1 / size for size in true_sizes) / 2,
                    "significant": is_significant.any(),
                    "prognostic": is_significant[prognostic].any() or np.isin(prognostic, discovered).any(),
                }
            )
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS), help=", ".join(SCENARIOS))
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--trials", type=int, default=5, help="trials with modifiers, per study")
    parser.add_argument("--null-trials", type=int, default=14, help="trials without any, per study")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    print_header(
        "Scenario",
        "Signal",
        "False discoveries",
        "Power",
        "Power by study",
        "Null: signal",
        "Null: a discovery",
        "Null: a q-value ≤ 0.05",
        "Null: a prognostic variable named",
    )
    for name in arguments.scenarios:
        seeds = arguments.first_seed + np.arange(arguments.trials + arguments.null_trials)
        planted = run_trials(SCENARIOS[name], INTERACTION_VARIANCE, seeds[: arguments.trials].tolist())
        null = run_trials(SCENARIOS[name], 0, seeds[arguments.trials :].tolist())
        print_row(
            name,
            f"{planted['signal'].sum()} of {len(planted['signal'])}",
            f"{planted['false'].sum()} of {planted['discoveries'].sum()}",
            f"{planted['power'].mean():.2f}",
            ", ".join(f"{power:.2f}" for power in planted["power"].reshape(len(STUDIES), -1).mean(axis=1)),
            *(
                f"{np.count_nonzero(null[key])} of {len(null[key])}"
                for key in ("signal", "discoveries", "significant", "prognostic")
            ),
        )


if __name__ == "__main__":
    main()
