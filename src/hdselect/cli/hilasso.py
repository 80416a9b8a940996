"""`hdselect hilasso`."""

from typing import Annotated, Literal

from cyclopts import Parameter

from hdselect.cli.options import DEFAULT_RUN_OPTIONS, METHOD_OPTION, DataOptions, RunOptions, resolve_backend


def run_command(
    data: DataOptions,
    *,
    alpha: Annotated[float, METHOD_OPTION] = 0.05,
    test: Annotated[Literal["permutation", "binomial"], METHOD_OPTION] = "permutation",
    permutations: Annotated[int | None, METHOD_OPTION] = None,
    L: Annotated[int, METHOD_OPTION, Parameter(name=["--L", "-L"])] = 30,
    q1: Annotated[int | None, METHOD_OPTION] = None,
    q2: Annotated[int | None, METHOD_OPTION] = None,
    inclusion: Annotated[bool, METHOD_OPTION, Parameter(negative="--no-inclusion", show_default=False)] = True,
    backend: Annotated[Literal["threads", "spark"] | None, METHOD_OPTION] = None,
    master: Annotated[str | None, METHOD_OPTION] = None,
    checkpoint: Annotated[bool, METHOD_OPTION, Parameter(negative="--no-checkpoint", show_default=False)] = True,
    checkpoint_every: Annotated[float, METHOD_OPTION] = 30.0,
    options: RunOptions = DEFAULT_RUN_OPTIONS,
) -> None:
    """Which variables are associated with a continuous, binary or survival outcome?

    Parameters
    ----------
    alpha
        The level of the tests, and the bound on the probability of selecting anything from noise.
    test
        "binomial" is the paper's rule: quicker, but it controls no error rate.
    permutations
        The number of permuted outcomes in procedure 1. By default one for 1,000 variables or more, and up to 19.
    L
        How often each variable is drawn, on average. More is more stable and slower.
    q1
        Variables per draw in procedure 1. By default the number of samples, up to a cap.
    q2
        The same for procedure 2.
    inclusion
        Also fit a spike-and-slab model, which tells needed variables from their proxies.
    backend
        Where the draws run. By default on threads, or on Spark if --master is given.
    master
        The Spark master or Spark Connect URL. By default that of your Spark configuration, or else local.
    checkpoint
        Save progress in the output directory, so that the same command resumes an interrupted run.
    checkpoint_every
        The interval between checkpoints, in seconds.
    """
    from hdselect.cli.analysis import run_analysis

    run_analysis(
        "hilasso",
        data,
        options,
        "hilasso",
        alpha=alpha,
        test=test,
        n_permutations=permutations,
        L=L,
        q1="auto" if q1 is None else q1,
        q2="auto" if q2 is None else q2,
        inclusion=inclusion,
        backend=resolve_backend(backend, master),
        spark=master,
        resumable=checkpoint,
        checkpoint_every=checkpoint_every,
    )
