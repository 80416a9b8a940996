"""`hdselect compare`."""

from typing import Annotated

from hdselect.cli.options import DEFAULT_RUN_OPTIONS, METHOD_OPTION, DataOptions, RunOptions, split_names


def run_command(
    data: DataOptions,
    *,
    methods: Annotated[list[str] | None, METHOD_OPTION] = None,
    subsamples: Annotated[int, METHOD_OPTION] = 10,
    plantings: Annotated[int, METHOD_OPTION] = 6,
    shuffles: Annotated[int, METHOD_OPTION] = 5,
    options: RunOptions = DEFAULT_RUN_OPTIONS,
) -> None:
    """Run several methods on one data set, and see which to trust on it.

    Parameters
    ----------
    methods
        As A,B. By default spikeslab, hilasso, stochastic-lasso, lasso, elastic-net, adaptive-lasso and relaxed-lasso.
        Others are spls, hilasso-binomial, random-lasso, recursive-random-lasso, precision-lasso and lasso-1se.
    subsamples
        Refits on four fifths of the samples, which measure stability and prediction.
    plantings
        Simulated outcomes of each kind (isolated variables, correlated groups, dense) that resemble yours.
    shuffles
        Refits on permutations of the outcome.
    """
    from hdselect.cli.analysis import run_analysis

    trial_counts = {"n_subsamples": subsamples, "n_plantings": plantings, "n_shuffles": shuffles}
    run_analysis("compare", data, options, "compare", methods=split_names(methods), **trial_counts)
