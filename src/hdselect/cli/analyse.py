"""`hdselect analyse`."""

from typing import Annotated, Literal

from cyclopts import Parameter

from hdselect.cli.options import (
    DATA_GROUP,
    DEFAULT_RUN_OPTIONS,
    METHOD_OPTION,
    DataOptions,
    RunOptions,
    resolve_backend,
)


def run_command(
    data: DataOptions,
    *,
    treatment: Annotated[str | None, Parameter(group=DATA_GROUP)] = None,
    panel: Annotated[Literal["auto"] | int, METHOD_OPTION, Parameter(show_choices=False)] = "auto",
    alpha: Annotated[float, METHOD_OPTION] = 0.05,
    false_share: Annotated[float, METHOD_OPTION] = 0.1,
    rankings: Annotated[bool, METHOD_OPTION, Parameter(negative="--no-rankings", show_default=False)] = True,
    threshold: Annotated[float | None, METHOD_OPTION] = None,
    backend: Annotated[Literal["threads", "spark"] | None, METHOD_OPTION] = None,
    master: Annotated[str | None, METHOD_OPTION] = None,
    options: RunOptions = DEFAULT_RUN_OPTIONS,
) -> None:
    """Is there a signal, which variables are associated, which are needed, which to measure, and does it hold?

    Parameters
    ----------
    treatment
        A column with the two arms of a trial. Also find the variables that modify the treatment effect.
    panel
        The maximum number of variables (or spectral bands). auto takes the fewest that predict about as well as all.
    alpha
        The level of the signal test, and the false discovery rate of the associations.
    false_share
        The false discovery rate: the expected proportion of discoveries that contain no needed variable.
    rankings
        Also rank the variables by Hi-LASSO and all-possible sparse PLS, where those apply.
    threshold
        The probability above which a sample is positive, for sensitivity and specificity. By default the share of
        cases in training.
    backend
        Where the Hi-LASSO ranking runs. By default on threads, or on Spark if --master is given.
    master
        The Spark master or Spark Connect URL. By default that of your Spark configuration, or else local.
    """
    from hdselect.cli.analysis import run_analysis

    run_analysis(
        "analyse",
        data,
        options,
        None,
        treatment=treatment,
        panel=panel,
        alpha=alpha,
        false_share=false_share,
        rankings=rankings,
        threshold=threshold,
        backend=resolve_backend(backend, master),
        spark=master,
    )
