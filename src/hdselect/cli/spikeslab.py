"""`hdselect spikeslab`."""

from typing import Annotated

from cyclopts import Parameter

from hdselect.cli.options import DEFAULT_RUN_OPTIONS, METHOD_OPTION, DataOptions, RunOptions


def run_command(
    data: DataOptions,
    *,
    false_share: Annotated[float, METHOD_OPTION] = 0.1,
    alpha: Annotated[float, METHOD_OPTION] = 0.05,
    threshold: Annotated[float, METHOD_OPTION] = 0.5,
    level: Annotated[float, METHOD_OPTION] = 0.95,
    robust: Annotated[bool, METHOD_OPTION, Parameter(negative="--no-robust", show_default=False)] = True,
    background: Annotated[bool, METHOD_OPTION, Parameter(negative="--no-background", show_default=False)] = True,
    chains: Annotated[int, METHOD_OPTION] = 4,
    tolerance: Annotated[float, METHOD_OPTION] = 0.05,
    max_rounds: Annotated[int, METHOD_OPTION] = 20_000,
    options: RunOptions = DEFAULT_RUN_OPTIONS,
) -> None:
    """Which variables are needed beside the others, and how probably?

    Parameters
    ----------
    false_share
        The false discovery rate: the expected proportion of discoveries that contain no needed variable.
    alpha
        Nothing is selected unless the signal test passes at this level.
    threshold
        Select the variables whose inclusion probability exceeds this.
    level
        The probability of the intervals and the credible sets.
    robust
        Downweight outliers, and use only the ranks of an outcome with many ties.
    background
        Allow for many small effects beside those that stand out.
    chains
        The number of Markov chains to run and compare.
    tolerance
        The target Monte Carlo error of every inclusion probability. Less is more stable and slower.
    max_rounds
        The maximum number of sweeps per chain, after which the chains are reported as not converged.
    """
    from hdselect.cli.analysis import run_analysis

    run_analysis(
        "spikeslab",
        data,
        options,
        "spikeslab",
        false_share=false_share,
        alpha=alpha,
        threshold=threshold,
        level=level,
        robust=robust,
        background=background,
        n_chains=chains,
        tolerance=tolerance,
        max_rounds=max_rounds,
    )
