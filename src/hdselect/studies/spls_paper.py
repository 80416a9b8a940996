"""The experiments of the all-possible SPLS paper, on `datasets.make_spls_design`."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from hdselect.core.inputs import check_choice
from hdselect.core.threads import ProgressCallback
from hdselect.datasets import make_spls_design
from hdselect.datasets.designs import SPLS_GROUP_SIZES
from hdselect.methods.spls.all_possible import AllPossibleSPLS
from hdselect.methods.spls.cv import SPLSCV
from hdselect.plot import studies as study_plots
from hdselect.studies.study import Study, generate_seeds, iter_with_progress, summarize_runs

_GROUP_LABELS = np.repeat(["S1", "S2", "S3"], SPLS_GROUP_SIZES)
# Heuristic: the rows that fit the figure of the seed experiment.
_MAX_PLOTTED_PAIRS = 15
_DESIGN_NOTE = "S1 (7 variables) is strongly related to the outcome, S2 (10) weakly and S3 (10) not at all; n is 100."


def _iter_fitted_models(
    repetitions: int, seed: int, n_jobs: int | None, progress: ProgressCallback | None
) -> Iterator[AllPossibleSPLS]:
    """Yield an `AllPossibleSPLS` fitted to each of `repetitions` simulated data sets."""
    for repetition_seed in iter_with_progress(generate_seeds(seed, repetitions), progress):
        data = make_spls_design(random_state=repetition_seed)
        yield AllPossibleSPLS(test="none", random_state=repetition_seed, n_jobs=n_jobs).fit(data.X, data.y)


def spls_table(
    *, repetitions: int = 1_000, seed: int = 0, n_jobs: int | None = None, progress: ProgressCallback | None = None
) -> Study:
    """Reproduce Table 1: the percentage of the grid that chooses each group's variables, and their mean estimate.

    Parameters
    ----------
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
    records = [
        {
            "group": group,
            "repetition": repetition,
            "percent_chosen": model.percent_chosen_[group == _GROUP_LABELS].mean(),
            "estimate": np.nanmean(model.mean_nonzero_coef_[group == _GROUP_LABELS]),
        }
        for repetition, model in enumerate(_iter_fitted_models(repetitions, seed, n_jobs, progress))
        for group in np.unique(_GROUP_LABELS)
    ]
    runs = pd.DataFrame(records)
    table = summarize_runs(runs, ["group"], ["percent_chosen", "estimate"])
    notes = [f"Means over {repetitions:,} data sets, with standard errors; X and y are standardised.", _DESIGN_NOTE]
    draw = partial(study_plots.plot_point_estimates, table, "percent_chosen", "Percent chosen")
    return Study("All-possible SPLS: Table 1", notes, table, runs, draw)


def spls_figure(
    *,
    by: str = "eta",
    repetitions: int = 1_000,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: ProgressCallback | None = None,
) -> Study:
    """Reproduce Figure 1: how often each group is chosen at each `eta` (over all K), or at each `K` (over all eta).

    Parameters
    ----------
    by : {"eta", "K"}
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
    check_choice("by", by, ("eta", "K"))
    records = []
    for repetition, model in enumerate(_iter_fitted_models(repetitions, seed, n_jobs, progress)):
        is_chosen = model.entry_step_[:, None, :] <= model.components_[None, :, None]
        grid_values = model.etas_ if by == "eta" else model.components_
        percents = 100 * is_chosen.mean(axis=1 if by == "eta" else 0)
        for group in np.unique(_GROUP_LABELS):
            group_percents = percents[:, group == _GROUP_LABELS].mean(axis=1)
            records += [
                (group, value, repetition, percent) for value, percent in zip(grid_values, group_percents, strict=True)
            ]
    runs = pd.DataFrame(records, columns=["group", by, "repetition", "percent_chosen"])
    table = summarize_runs(runs, ["group", by], ["percent_chosen"])
    notes = [
        f"Means over {repetitions:,} data sets, with standard errors. The layout of the figure is ours.",
        _DESIGN_NOTE,
    ]
    draw = partial(study_plots.plot_lines, table, "percent_chosen", "Percent chosen")
    return Study("All-possible SPLS: Figure 1", notes, table, runs, draw)


def spls_seeds(
    *, repetitions: int = 1_000, seed: int = 0, n_jobs: int | None = None, progress: ProgressCallback | None = None
) -> Study:
    """Count which (K, eta) 10-fold cross-validation selects on one data set, over random fold assignments.

    Parameters
    ----------
    repetitions : int
        Random assignments of the samples to folds.
    seed : int
    n_jobs : int or None
        Threads; None uses every core.
    progress : function or None
        Called with the number of completed steps and their total.

    Returns
    -------
    Study
    """
    data = make_spls_design(random_state=seed)
    tuner = SPLSCV(max_components=len(_GROUP_LABELS), n_jobs=n_jobs)
    runs = tuner.seed_experiment(data.X, data.y, n_seeds=repetitions, n_folds=10, random_state=seed)
    if progress is not None:
        progress(repetitions, repetitions)
    table = runs.rename(columns={"n_components": "K"}).set_index(["K", "eta"])[["n_selected", "percent"]]
    table["percent_se"] = np.sqrt(table["percent"] * (100 - table["percent"]) / repetitions)
    notes = [
        f"Over {repetitions:,} ways to deal one data set into 10 folds, {len(table)} different pairs of K and eta won. "
        f"They select from {table['n_selected'].min()} to {table['n_selected'].max()} of the "
        f"{len(_GROUP_LABELS)} variables.",
        _DESIGN_NOTE,
    ]
    top_pairs = table.head(_MAX_PLOTTED_PAIRS).set_axis(
        [f"K = {K}, eta = {eta:g}" for K, eta in table.index[:_MAX_PLOTTED_PAIRS]]
    )
    return Study(
        "Sparse PLS: the seed experiment",
        notes,
        table,
        runs,
        partial(study_plots.plot_point_estimates, top_pairs, "percent", "Percent of seeds"),
    )
