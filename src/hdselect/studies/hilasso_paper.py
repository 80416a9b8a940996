"""The experiments of the Hi-LASSO paper (Jo et al. 2022)."""

import time
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from hdselect import metrics
from hdselect.arrays import Array
from hdselect.core.inputs import check_choice, check_count
from hdselect.core.selector import Selector
from hdselect.core.threads import ProgressCallback, resolve_thread_count
from hdselect.datasets import BLOCK_DESIGNS, Simulation, make_blocks, make_semi_real
from hdselect.methods.hilasso.estimator import HiLasso
from hdselect.plot import studies as study_plots
from hdselect.registry import clone_with_params, create_estimators_by_label
from hdselect.resampling.spark.session import open_session
from hdselect.studies.study import Study, generate_seeds, iter_with_progress, score_selection, summarize_runs

DEFAULT_METHODS = (
    "spikeslab",
    "hilasso",
    "hilasso-binomial",
    "stochastic-lasso",
    "lasso",
    "lasso-1se",
    "elastic-net",
    "elastic-net-1se",
    "adaptive-lasso",
    "relaxed-lasso",
    "random-lasso",
    "random-lasso-benchmark",
    "recursive-random-lasso",
    "precision-lasso",
)
RESAMPLING_METHODS = (*DEFAULT_METHODS[:4], "random-lasso", "random-lasso-benchmark", "recursive-random-lasso")

_DESIGN_NOTE = (
    "The designs use the two block patterns of Kim et al. (2019). They are not Datasets I to VI of Jo et al. (2022), "
    "whose definitions we do not have."
)
_PENALTY_RULE_NOTE = (
    "(min) marks the penalty of least cross-validated error, and (1se) the largest within one standard error of it. "
    "The resampling methods take the least error in each draw."
)
_METRIC_NAMES = ["f1", "recall", "false_share", "selected", "true_selected"]


def _select_features(estimator: Selector, data: Simulation, seed: int, n_jobs: int | None) -> Array:
    """Fit a clone of `estimator` to `data`, and return its mask of selected features."""
    model = clone_with_params(estimator, random_state=seed, n_jobs=n_jobs).fit(data.X, data.y)
    return np.asarray(model.selected_)


def blocks(
    designs: Sequence[str] = tuple(BLOCK_DESIGNS),
    *,
    methods: Iterable[str] = DEFAULT_METHODS,
    repetitions: int = 10,
    positive_effects: bool = False,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: ProgressCallback | None = None,
) -> Study:
    """Measure the F1 of each method on the block designs, with the same data sets for all methods.

    Parameters
    ----------
    designs : sequence of "I" to "VI"
    methods : names from `studies.METHODS`
    repetitions : int
        Data sets per design.
    positive_effects : bool
        As in `datasets.make_blocks`.
    seed : int
    n_jobs : int or None
        Threads; None uses every core.
    progress : function or None
        Called with the number of completed steps and their total.

    Returns
    -------
    Study
    """
    for design in designs:
        check_choice("design", design, list(BLOCK_DESIGNS))
    estimators = create_estimators_by_label(methods)
    records = []
    steps = list(product(enumerate(generate_seeds(seed, repetitions)), designs))
    for (repetition, repetition_seed), design in iter_with_progress(steps, progress):
        data = make_blocks(design, positive_effects=positive_effects, random_state=repetition_seed)
        for method, estimator in estimators.items():
            scores = score_selection(data.support, _select_features(estimator, data, repetition_seed, n_jobs))
            records.append({"design": design, "method": method, "repetition": repetition, **scores})
    runs = pd.DataFrame(records)
    table = summarize_runs(runs, ["design", "method"], _METRIC_NAMES)
    title = "F1 on the block designs" + ", with positive effects" * positive_effects
    notes = [f"Means over {repetitions} data sets per design, with standard errors.", _DESIGN_NOTE, _PENALTY_RULE_NOTE]
    return Study(title, notes, table, runs, partial(study_plots.plot_point_estimates, table, "f1", "F1"))


def semi_real(
    X: Any,
    survival_time: Any = None,
    *,
    methods: Iterable[str] = DEFAULT_METHODS,
    repetitions: int = 10,
    n_signals: int = 20,
    snr: float | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: ProgressCallback | None = None,
) -> Study:
    """Measure F1 and the number selected, on outcomes that `datasets.make_semi_real` simulates from a real X.

    Parameters
    ----------
    X, survival_time, n_signals, snr
        As in `datasets.make_semi_real`.
    methods : names from `studies.METHODS`
    repetitions : int
        Simulated outcomes.
    seed : int
    n_jobs : int or None
        Threads; None uses every core.
    progress : function or None
        Called with the number of completed steps and their total.

    Returns
    -------
    Study
    """
    estimators = create_estimators_by_label(methods)
    records = []
    for repetition, repetition_seed in enumerate(iter_with_progress(generate_seeds(seed, repetitions), progress)):
        data = make_semi_real(X, survival_time, n_signals=n_signals, snr=snr, random_state=repetition_seed)
        for method, estimator in estimators.items():
            scores = score_selection(data.support, _select_features(estimator, data, repetition_seed, n_jobs))
            records.append({"method": method, "repetition": repetition, "snr": data.snr, **scores})
    runs = pd.DataFrame(records)
    table = summarize_runs(runs, ["method"], _METRIC_NAMES)
    signal_choice = "at random" if survival_time is None else "as those most correlated with survival time"
    notes = [
        f"Means over {repetitions} simulated outcomes on {len(data.X)} samples and {len(data.coef)} variables, with "
        f"standard errors. The {n_signals} true variables were chosen {signal_choice}; the mean signal-to-noise "
        f"ratio is {runs['snr'].mean():,.1f}.",
        _PENALTY_RULE_NOTE,
    ]
    return Study(
        "The semi-real design", notes, table, runs, partial(study_plots.plot_point_estimates, table, "f1", "F1")
    )


def robustness(
    data: Simulation,
    *,
    methods: Iterable[str] = RESAMPLING_METHODS,
    repetitions: int = 10,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: ProgressCallback | None = None,
) -> Study:
    """Measure the stability of each method's selection on one data set, when only its seed changes.

    Parameters
    ----------
    data : Simulation
    methods : names from `studies.METHODS`
    repetitions : int
        Seeds per method.
    seed : int
    n_jobs : int or None
        Threads; None uses every core.
    progress : function or None
        Called with the number of completed steps and their total.

    Returns
    -------
    Study
    """
    seeds = generate_seeds(seed, repetitions)
    records = []
    stability = {}
    for method, estimator in iter_with_progress(list(create_estimators_by_label(methods).items()), progress):
        selections = [_select_features(estimator, data, repetition_seed, n_jobs) for repetition_seed in seeds]
        records += [
            {"method": method, "seed": repetition_seed, **score_selection(data.support, selection)}
            for repetition_seed, selection in zip(seeds, selections, strict=True)
        ]
        kuncheva = metrics.kuncheva(selections)
        leave_one_out = [
            metrics.kuncheva(np.delete(selections, run, axis=0)).value for run in range(repetitions) if repetitions > 2
        ]
        jackknife_se = np.sqrt((repetitions - 1) * np.var(leave_one_out)) if leave_one_out else np.nan
        stability[method] = {
            "kuncheva": kuncheva.value,
            "kuncheva_se": jackknife_se,
            "undefined_pairs": kuncheva.undefined_pairs,
        }
    runs = pd.DataFrame(records)
    table = pd.DataFrame.from_dict(stability, orient="index").rename_axis("method")
    table = table.join(summarize_runs(runs, ["method"], ["f1", "selected"]))
    notes = [
        f"Kuncheva's index, in its kappa form for unequal sizes, over {repetitions} seeds of each method on one "
        f"data set of {len(data.X)} samples and {len(data.coef)} variables, with jackknife standard errors.",
        "It measures how much a method depends on its seed, not on the sample, and a method can repeat a wrong answer.",
    ]
    return Study(
        "Robustness to the seed",
        notes,
        table,
        runs,
        partial(study_plots.plot_point_estimates, table, "kuncheva", "Kuncheva's index"),
    )


def q_and_l(
    design: str = "III",
    *,
    q_shares: Sequence[float] = (0.25, 0.5, 1.0, 2.0),
    Ls: Sequence[int] = (5, 10, 30, 100),
    test: str = "binomial",
    repetitions: int = 10,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: ProgressCallback | None = None,
) -> Study:
    """Measure Hi-LASSO's F1 by the features per replicate (q1 = q2, as a proportion of n) and by L.

    Parameters
    ----------
    design : "I" to "VI"
    q_shares : sequence of float
    Ls : sequence of int
    test : {"permutation", "binomial"}
        As in `HiLasso`.
    repetitions : int
        Data sets.
    seed : int
    n_jobs : int or None
        Threads; None uses every core.
    progress : function or None
        Called with the number of completed steps and their total.

    Returns
    -------
    Study
    """
    check_choice("design", design, list(BLOCK_DESIGNS))
    n_samples, n_variables = BLOCK_DESIGNS[design][:2]
    subset_sizes = dict.fromkeys(min(round(proportion * n_samples), n_variables) for proportion in q_shares)
    records = []
    for repetition, repetition_seed in enumerate(iter_with_progress(generate_seeds(seed, repetitions), progress)):
        data = make_blocks(design, random_state=repetition_seed)
        for q, L in product(subset_sizes, Ls):
            is_selected = _select_features(HiLasso(q1=q, q2=q, L=L, test=test), data, repetition_seed, n_jobs)
            records.append({"q": q, "L": L, "repetition": repetition, **score_selection(data.support, is_selected)})
    runs = pd.DataFrame(records)
    table = summarize_runs(runs, ["q", "L"], _METRIC_NAMES)
    notes = [
        f"Hi-LASSO with the {test} test on design {design} ({n_samples} x {n_variables}): means over {repetitions} "
        "data sets, with standard errors.",
        _DESIGN_NOTE,
    ]
    return Study(
        "The effect of q and L", notes, table, runs, partial(study_plots.plot_lines, table, "f1", "F1", log_x=True)
    )


def backends(
    design: str = "V",
    *,
    spark: bool = True,
    test: str = "permutation",
    repetitions: int = 3,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: ProgressCallback | None = None,
) -> Study:
    """Time Hi-LASSO on one thread, on `n_jobs` threads and on Spark, and check that the results are identical.

    Parameters
    ----------
    design : "I" to "VI"
    spark : bool
        Whether to include a local Spark session.
    test : {"permutation", "binomial"}
        As in `HiLasso`.
    repetitions : int
        Timed fits per backend, after a first that is reported separately.
    seed : int
    n_jobs : int or None
        Threads; None uses every core.
    progress : function or None
        Called with the number of completed steps and their total.

    Returns
    -------
    Study
    """
    data = make_blocks(design, random_state=seed)
    n_threads = resolve_thread_count(n_jobs)
    backend_parameters: dict[str, dict[str, Any]] = {"serial": {"n_jobs": 1}, "threads": {"n_jobs": n_threads}}
    repetition_indices = range(1 + check_count("repetitions", repetitions))
    records = []
    results = []
    with open_session(None) if spark else nullcontext() as session:
        if spark:
            backend_parameters["spark"] = {"n_jobs": n_threads, "backend": "spark", "spark": session}
        for repetition, backend in iter_with_progress(list(product(repetition_indices, backend_parameters)), progress):
            start_time = time.perf_counter()
            model = HiLasso(test=test, random_state=seed, **backend_parameters[backend]).fit(data.X, data.y)
            results.append([model.importances_, model.bootstrap_coef_, model.coef_])
            seconds = time.perf_counter() - start_time
            is_identical = np.array_equal(results[0], results[-1])
            records.append(
                {"backend": backend, "repetition": repetition, "seconds": seconds, "identical": is_identical}
            )
    runs = pd.DataFrame(records)
    table = summarize_runs(runs[runs["repetition"] > 0], ["backend"], ["seconds"])
    table["speed_up"] = table.loc["serial", "seconds"] / table["seconds"]
    table["first_run_seconds"] = runs[runs["repetition"] == 0].set_index("backend")["seconds"]
    table["identical"] = runs.groupby("backend")["identical"].all()
    notes = [
        f"Elapsed seconds of Hi-LASSO with the {test} test on design {design}, with {n_threads} threads. The first run "
        "of each backend, which pays for compiling and starting workers, is shown apart.",
        _DESIGN_NOTE,
    ]
    return Study(
        "Serial, threads and Spark",
        notes,
        table,
        runs,
        partial(study_plots.plot_point_estimates, table, "seconds", "Seconds"),
    )
