"""`hdselect spls`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter

from hdselect.cli.options import DEFAULT_RUN_OPTIONS, METHOD_OPTION, DataOptions, RunOptions, parse_numbers

_STEP_OPTION = Parameter(group=Group("The paper's other steps", sort_key=2.5))
_FLAG = Parameter(show_default=False)


def run_command(
    data: DataOptions,
    *,
    alpha: Annotated[float, METHOD_OPTION] = 0.05,
    permutations: Annotated[int | None, METHOD_OPTION] = None,
    max_components: Annotated[int | None, METHOD_OPTION] = None,
    etas: Annotated[list[str] | None, METHOD_OPTION] = None,
    folds: Annotated[Literal["loo"] | int | None, METHOD_OPTION, Parameter(show_choices=False)] = None,
    scale: Annotated[bool | None, METHOD_OPTION, Parameter(negative="--no-scale")] = None,
    log: Annotated[list[str] | None, _STEP_OPTION] = None,
    ceiling: Annotated[float | None, _STEP_OPTION, Parameter(alias="--reflected-log")] = None,
    influence: Annotated[float, _STEP_OPTION] = 2.5,
    drop_influential: Annotated[bool, _STEP_OPTION, _FLAG, Parameter(alias="--remove-influential")] = False,
    by: Annotated[str | None, _STEP_OPTION] = None,
    cut_points: Annotated[list[str] | None, _STEP_OPTION] = None,
    labels: Annotated[Path | None, _STEP_OPTION] = None,
    rank_covariates: Annotated[bool, _STEP_OPTION, _FLAG] = False,
    seed_experiment: Annotated[int | None, _STEP_OPTION] = None,
    bootstrap: Annotated[int | None, _STEP_OPTION] = None,
    options: RunOptions = DEFAULT_RUN_OPTIONS,
) -> None:
    """Rank correlated variables by all-possible sparse PLS, and test for a cut-off.

    Several outcomes, or more than two classes, get one cross-validated sparse PLS model instead.

    Parameters
    ----------
    alpha
        The bound on q-values, and on the probability of selecting anything from noise.
    permutations
        For the signal test. By default 199, or more if the answer is close or --alpha needs it.
    max_components
        The grid's largest K. By default the number of variables, or 10 if they outnumber the samples.
    etas
        The grid's sparsity values, as A,B. By default 0.1 to 0.9 in steps of 0.1.
    folds
        For tuning traditional SPLS: a number, or loo to leave one out. By default loo, or 10 where that would be slow.
    scale
        Whether to give every variable unit variance. By default yes, except after --prepare spectra.
    log
        Take the natural log of these columns, as A,B. The outcome may be among them.
    ceiling
        Analyse -ln(CEILING - outcome), for a score with a ceiling effect. The paper used 101 for a score out of 100.
    influence
        List the samples whose studentised residual on any one variable is larger than this.
    drop_influential
        Remove those samples, as the paper did.
    by
        A column of cohorts, to analyse separately as well as pooled, and to describe in a cohort table.
    cut_points
        Your own cut-points on percent chosen, as 90,95. They are not a test.
    labels
        A table of two columns: variables, and a label for each, such as a prior hypothesis.
    rank_covariates
        Treat the covariates as ordinary variables, open to selection and shrinkage, as the paper's software did.
    seed_experiment
        Tune traditional SPLS with this many seeds of 10-fold cross-validation, to show how much its choice varies.
    bootstrap
        Add descriptive intervals for traditional SPLS's coefficients from this many resamples. They are not a test.
    """
    from hdselect.cli.analysis import run_analysis

    run_analysis(
        "spls",
        data,
        options,
        "spls",
        alpha=alpha,
        n_permutations=permutations,
        max_components=max_components,
        **({"etas": parse_numbers("--etas", etas)} if etas else {}),
        scale=scale,
        folds=folds,
        log=log,
        ceiling=ceiling,
        influence=influence,
        drop_influential=drop_influential,
        by=by,
        cut_points=parse_numbers("--cut-points", cut_points),
        rank_covariates=rank_covariates,
        seed_experiment=seed_experiment,
        bootstrap=bootstrap,
        labels=labels,
    )
