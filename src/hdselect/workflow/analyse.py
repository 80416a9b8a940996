"""`hdselect.analyse`, which chooses the workflow for a method."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from numbers import Real
from os import PathLike
from typing import Any

from hdselect import registry
from hdselect.core import inputs
from hdselect.core.selector import Selector
from hdselect.data.dataset import Dataset
from hdselect.data.gene_sets import GeneSetSource
from hdselect.data.options import DatasetOptions
from hdselect.errors import InputError, format_option, format_parameter_name
from hdselect.methods.hilasso.estimator import HiLasso
from hdselect.methods.marginal.estimator import Marginal
from hdselect.methods.panel.estimator import Panel
from hdselect.methods.spike_slab.estimator import SpikeSlab
from hdselect.methods.spls.all_possible import AllPossibleSPLS
from hdselect.methods.spls.classifier import SPLSClassifier
from hdselect.methods.spls.cv import SPLSCV
from hdselect.results.analysis import AnalysisResult
from hdselect.workflow.context import CommonOptions
from hdselect.workflow.dataset_preparation import DataInput, with_strata, with_treatment
from hdselect.workflow.default import DefaultOptions, run_default_workflow
from hdselect.workflow.estimators import run_estimator_workflow, run_marginal_workflow, run_spike_slab_workflow
from hdselect.workflow.hilasso import HiLassoOptions, run_hilasso_workflow
from hdselect.workflow.listener import ProgressListener
from hdselect.workflow.result import Result
from hdselect.workflow.spls.options import SPLSOptions
from hdselect.workflow.spls.workflow import run_spls_workflow, run_tuned_spls_workflow


def analyse(
    data: Dataset | DatasetOptions,
    method: Selector | str | None = None,
    *,
    cv: int | None = None,
    hold_out: str | None = None,
    strata: str | None = None,
    treatment: str | None = None,
    gene_sets: GeneSetSource | None = None,
    top: int | None = None,
    label: str | Sequence[str] | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    out: str | PathLike[str] | None = None,
    force: bool = False,
    report: bool = True,
    observer: ProgressListener | None = None,
    **options: Any,
) -> Result:
    """Analyse a data set as the commands do.

    Parameters
    ----------
    data : Dataset
        From `hdselect.read`. It decides `logistic`, and brings its covariates, groups and weights. It is analysed
        as given, with any subset or edit; no file is read again.
    method : estimator or str, optional
        By default all five questions of `hdselect analyse` are answered. For one method, give its estimator, such as
        `HiLasso(alpha=0.01)`, a name from `studies.METHODS`, or "compare". An estimator is copied.
    cv : int, optional
        Estimate prediction by repeating the whole selection in this many folds. By default 0 (not at all), but 5 or 10
        for the five questions, and 5 for the survival curves of a selection. With a `Panel` as `method`, the default is
        its own `cv`, in any form that it takes. Another estimator's `cv` tunes it within each fit.
    hold_out : str, optional
        Cross-validate by leaving out one site or study at a time: a column with three or more of them. It implies
        `strata`.
    strata : str, optional
        A column that names the site, study, batch or matched set, as in `hdselect.read`.
    treatment : str, optional
        A column with the two arms of a trial, as in `hdselect.read`. The default analysis then also finds the variables
        that modify the treatment effect; see :doc:`treatment`.
    gene_sets : path, mapping or DataFrame, optional
        Also test which named sets of variables stand out from the others: a GMT file, a table with one row per set
        and variable, or a mapping from each set's name to its members.
    top : int, optional
        Also list this many best-ranked variables, selected or not.
    label : str or sequence of str, optional
        Variables to name in the figures, by name or symbol.
    seed : int, optional
        By default the estimator's `random_state`, or else 0.
    jobs : int, optional
        Threads; by default the estimator's `n_jobs`, and so every core.
    out : path, optional
        Write the result there. The directory is checked before the fit.
    force, report : bool
        With `out`, as for `Result.write`.
    observer : ProgressListener, optional
        Receives each stage and its progress, as the command line does. By default nothing is printed.
    **options
        The command's further options, such as `panel=5` or `by="site"`, or parameters of the estimator.

    Returns
    -------
    Result
    """
    if not isinstance(data, Dataset | DatasetOptions):
        raise InputError(f"data must come from hdselect.read(data, outcome=...); got {type(data).__name__}.")
    if treatment:
        if method is not None and not isinstance(method, Panel):
            raise InputError(
                "treatment needs the default analysis, without a method. To adjust another method for the arms, give "
                "treatment to hdselect.read."
            )
        data = with_treatment(data, treatment)
    custom_cv = None
    if cv is None and isinstance(method, Panel):
        cv, custom_cv = _resolve_panel_cv(method, hold_out)
    common = CommonOptions(
        cv=cv,
        custom_cv=custom_cv,
        hold_out=hold_out,
        gene_sets=gene_sets,
        top=top,
        label=label,
        seed=seed,
        jobs=jobs,
        out=out,
        force=force,
        report=report,
        observer=observer,
    )
    return Result(_run_workflow(with_strata(data, strata) if strata else data, method, options, common))


def _run_workflow(
    data: DataInput, method: Selector | str | None, keywords: Mapping[str, Any], common: CommonOptions
) -> AnalysisResult:
    """Call the workflow of `method`, with `keywords` divided between its options and the estimator's parameters."""
    match method:
        case None:
            return run_default_workflow(data, _build_default_options(Panel(), keywords), common)
        case "compare":
            # Imported here, because it imports all the studies.
            from hdselect.workflow.comparison import ComparisonOptions, run_comparison_workflow

            options, params = _split_keywords(keywords, ComparisonOptions)
            _check_parameter_names(params, {})
            return run_comparison_workflow(data, ComparisonOptions(**options), common)
        case str():
            return _run_workflow(data, registry.create_estimator(method), keywords, common)
        case Panel():  # A panel is chosen from the full model, so it is a step of the default analysis.
            return run_default_workflow(data, _build_default_options(method, keywords), common)
        case HiLasso():
            options, params = _split_keywords(keywords, HiLassoOptions)
            return run_hilasso_workflow(data, _clone_estimator(method, params), HiLassoOptions(**options), common)
        case AllPossibleSPLS() if keywords.get("test", method.test) == "permutation":  # Its report is of that test.
            options, params = _split_keywords(keywords, SPLSOptions)
            return run_spls_workflow(data, _clone_estimator(method, params), SPLSOptions(**options), common)
        case SPLSCV() | SPLSClassifier():
            return run_tuned_spls_workflow(data, _clone_estimator(method, keywords), common)
        case SpikeSlab():
            return run_spike_slab_workflow(data, _clone_estimator(method, keywords), common)
        case Marginal():
            return run_marginal_workflow(data, _clone_estimator(method, keywords), common)
        case Selector():
            return run_estimator_workflow(data, _clone_estimator(method, keywords), common)
    raise InputError(f"method must be one of hdselect's estimators, such as HiLasso(), or a name; got {method!r}.")


def _build_default_options(panel: Panel, keywords: Mapping[str, Any]) -> DefaultOptions:
    """Return the options of the default analysis. The keyword `panel` is a size, which overrides that of `panel`."""
    options, params = _split_keywords(keywords, DefaultOptions)
    size = options.pop("panel", None)
    if size is not None:
        if size != "auto":
            inputs.check_count(f"{format_parameter_name('panel')}, unless auto,", size)
        params["size"] = size
    return DefaultOptions(_clone_estimator(panel, params), **options)


def _split_keywords(keywords: Mapping[str, Any], options_class: type[Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the `keywords` that are fields of the dataclass `options_class`, and the others."""
    field_names = {field.name for field in fields(options_class)}
    options = {name: value for name, value in keywords.items() if name in field_names}
    return options, {name: value for name, value in keywords.items() if name not in field_names}


def _clone_estimator[Estimator: Selector](estimator: Estimator, params: Mapping[str, Any]) -> Estimator:
    """Return an unfitted copy of `estimator` with `params`. Raise `InputError` for one that it does not have."""
    _check_parameter_names(params, estimator.get_params())
    return registry.clone_with_params(estimator, **params)


def _check_parameter_names(params: Mapping[str, Any], known_params: Mapping[str, Any]) -> None:
    """Raise `InputError` if `params` has a name that `known_params` lacks."""
    unknown_names = params.keys() - known_params.keys()
    if unknown_names:
        name = min(unknown_names)
        is_reading_option = name in {field.name for field in fields(DatasetOptions)}
        hint = " Give it to hdselect.read." if is_reading_option else ""
        raise InputError(f"This analysis has no option {name!r}.{hint}")


def _resolve_panel_cv(panel: Panel, hold_out: str | None) -> tuple[int | None, Any]:
    """Return `panel.cv` as the options `cv` and `custom_cv`. With `hold_out`, it must be None or the default."""
    is_count = isinstance(panel.cv, Real)
    if hold_out:
        if panel.cv is not None and not (is_count and panel.cv == Panel().cv):
            raise InputError(f"{format_option('hold_out')} makes its own folds, so it cannot go with the Panel's cv.")
        return None, None
    if is_count:
        return inputs.check_count("cv", panel.cv, minimum=2), None
    return (0, None) if panel.cv is None else (None, panel.cv)
