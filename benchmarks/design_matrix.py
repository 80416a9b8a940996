"""False alarms and power of the methods that control errors, by study design and kind of outcome.

    python -m benchmarks.design_matrix [--methods signal,marginal] [--designs paired] [--nulls 200] [--signals 20]

An alarm is any selection or discovery, or a passed signal test. A signal is found if a true variable is among them.
All methods but Marginal select nothing unless the signal test passes under their seed, so only then are they fitted.
"""

import argparse
import warnings

import numpy as np

from benchmarks.study_designs import DESIGNS, OUTCOME_KINDS, Study, make_study
from hdselect import registry
from hdselect.core.fit_data import FitData
from hdselect.core.inputs import build_outcome
from hdselect.resampling.global_test import run_signal_test

METHODS = ("signal", "marginal", "spikeslab", "hilasso", "spls")
_ALPHA = 0.05
_SIGNAL_COUNT = 5


def build_fit_data(study: Study) -> FitData:
    """Return `study` in the form that the signal test takes."""
    arguments = study.fit_arguments
    classes = np.unique(study.y) if study.logistic else None
    outcome = build_outcome(study.y, len(study.X), arguments.get("sample_weight"), classes=classes)
    return FitData(study.X, outcome, np.arange(0)).with_design(arguments.get("groups"), arguments.get("strata"))


def find_variables(method: str, study: Study, seed: int) -> np.ndarray | None:
    """Return the mask of the variables that `method` reports, or None if it does not take `study`."""
    fit_data = build_fit_data(study)
    if method == "signal":
        return np.full(study.X.shape[1], run_signal_test(fit_data, seed).passes(_ALPHA))
    if registry.METHODS[method].describe_unsupported_input(type(fit_data.outcome), study.fit_arguments):
        return None
    if method != "marginal" and not run_signal_test(fit_data, seed).passes(_ALPHA):
        return np.zeros(study.X.shape[1], dtype=bool)
    estimator = registry.create_estimator(method)
    model = registry.clone_with_params(estimator, logistic=study.logistic, random_state=seed, n_jobs=1)
    is_reported = model.fit(study.X, study.y, **study.fit_arguments).selected_.copy()
    for discovery in getattr(model, "discoveries_", []):
        is_reported[discovery.columns] = True
    return is_reported


def measure_rate(method: str, design: str, kind: str, effect: float, seeds: range, feature_count: int) -> float:
    """Return the proportion of data sets with an alarm or, if `effect` is not 0, with a true variable found."""
    has_finding = []
    for seed in seeds:
        rng = np.random.default_rng([seed, list(DESIGNS).index(design), OUTCOME_KINDS.index(kind)])
        is_reported = find_variables(method, make_study(rng, design, kind, effect, feature_count, _SIGNAL_COUNT), seed)
        if is_reported is None:
            return np.nan
        has_finding.append(is_reported[: _SIGNAL_COUNT if effect else None].any())
    return float(np.mean(has_finding))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", default=",".join(METHODS))
    parser.add_argument("--designs", default=",".join(DESIGNS))
    parser.add_argument("--nulls", type=int, default=200)
    parser.add_argument("--signals", type=int, default=20)
    parser.add_argument("--effect", type=float, default=1.5)
    parser.add_argument("--features", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=10_000)
    options = parser.parse_args()
    null_seeds = range(options.first_seed, options.first_seed + options.nulls)
    signal_seeds = range(null_seeds.stop, null_seeds.stop + options.signals)
    warnings.simplefilter("ignore")
    for method in options.methods.split(","):
        print(f"\n{method}: false alarms / signals found\n| Design | {' | '.join(OUTCOME_KINDS)} |")
        for design in options.designs.split(","):
            cells = []
            for kind in OUTCOME_KINDS:
                alarm_rate = measure_rate(method, design, kind, 0, null_seeds, options.features)
                power = measure_rate(method, design, kind, options.effect, signal_seeds, options.features)
                cells.append("-" if np.isnan(power) else f"{alarm_rate:.1%} / {power:.0%}")
            print(f"| {design} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
