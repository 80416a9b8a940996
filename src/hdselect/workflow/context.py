"""The options that all workflows take, and the context in which one of them runs."""

import logging
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from hdselect.core import inputs
from hdselect.core.folds import Fold
from hdselect.core.selector import Selector
from hdselect.core.threads import ProgressCallback
from hdselect.data.dataset import Dataset
from hdselect.data.gene_sets import GeneSets, GeneSetSource
from hdselect.errors import InputError, describe_cause, format_option
from hdselect.registry import clone_with_params
from hdselect.results.analysis import RunConfig, SkippedStep
from hdselect.workflow.listener import ProgressListener
from hdselect.workflow.output_directory import OutputDirectory


@dataclass(frozen=True, kw_only=True)
class CommonOptions:
    """The options of every analysis. `hdselect.analyse` documents them under the same names."""

    cv: int | None = None
    custom_cv: Any = None
    """Folds in another form than a count: "loo", labels, a splitter or (train, test) pairs."""
    hold_out: str | None = None
    gene_sets: GeneSetSource | None = None
    top: int | None = None
    label: str | Sequence[str] | None = None
    seed: int | None = None
    jobs: int | None = None
    out: str | PathLike[str] | None = None
    force: bool = False
    report: bool = True
    observer: ProgressListener | None = None

    def __post_init__(self) -> None:
        if self.seed is not None:
            inputs.check_count("seed", self.seed, minimum=0)
        if self.top is not None:
            inputs.check_count("top", self.top)
        if self.cv and self.hold_out:
            raise InputError(
                f"{format_option('hold_out')} makes its own folds, so it cannot go with {format_option('cv')}."
            )


@dataclass(frozen=True)
class RunContext:
    """What all fits of one analysis share."""

    config: RunConfig
    n_jobs: int | None = None
    listener: ProgressListener = field(default_factory=ProgressListener)
    cv: int | None = None
    """The requested number of folds. 0 turns cross-validation off, and None leaves it to the workflow."""
    custom_folds: Sequence[Fold] | None = None
    output_directory: OutputDirectory | None = None
    """Locked for the duration of the run."""
    includes_report: bool = True
    gene_sets: GeneSets | None = None
    skipped_steps: list[SkippedStep] = field(default_factory=list)

    def run_optional[Value](self, name: str, step: Callable[[], Value], advice: str = "") -> Value | None:
        """Return `step()`. If it raises, record that `name` was skipped and return None, so that the run continues.

        `advice` may name only options of the current command.
        """
        try:
            return step()
        except Exception as error:
            logging.getLogger(__name__).debug("%s failed.", name, exc_info=True)
            skipped_step = SkippedStep(name, describe_cause(error), advice)
            self.skipped_steps.append(skipped_step)
            self.listener.report_skipped_step(skipped_step)
            return None

    def configure_estimator[Estimator: Selector](self, estimator: Estimator, dataset: Dataset) -> Estimator:
        """Return an unfitted copy of `estimator` with the parameters that `dataset` and the run determine."""
        params = {
            "logistic": dataset.kind.has_classes,
            "covariates": dataset.covariates,
            "categories": getattr(estimator, "categories", None) or dataset.categories,
            "keep_wild": bool(dataset.source.keep_wild),
            "random_state": self.config.seed,
        }
        if self.n_jobs is not None:
            params["n_jobs"] = self.n_jobs
        return clone_with_params(estimator, **params)

    def fit_estimator[Estimator: Selector](
        self, estimator: Estimator, dataset: Dataset, progress: ProgressCallback | None = None
    ) -> Estimator:
        """Return a configured copy of `estimator`, fitted to `dataset` with its groups and weights.

        The fit reports to `progress`, unless `estimator` has a callback of its own.
        """
        model = self.configure_estimator(estimator, dataset)
        uses_progress = "progress" in model.get_params() and model.progress is None
        if uses_progress:
            model.set_params(progress=progress)
        # An estimator with `keep_wild` winsorises by itself, without a copy of X.
        data = dataset if hasattr(model, "keep_wild") else dataset.winsorized
        model.fit(data.X, data.y, **dataset.fit_arguments)
        if uses_progress:
            model.set_params(progress=None)
        return model

    def fit_stage[Estimator: Selector](self, estimator: Estimator, dataset: Dataset, label: str) -> Estimator:
        """Call `fit_estimator` as a stage `label`, whose progress the listener tracks."""
        with self.listener.track_stage(label) as progress:
            return self.fit_estimator(estimator, dataset, progress)


def ignore_convergence_warnings() -> AbstractContextManager[Any]:
    """Return a context without `ConvergenceWarning`, for workflows whose report says when a fit has not converged."""
    return warnings.catch_warnings(action="ignore", category=ConvergenceWarning)
