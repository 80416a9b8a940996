"""The result of an analysis: the method's own result, and what every workflow adds to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pandas as pd

from hdselect.core.incidence import CompetingHazard
from hdselect.core.selector import Selector
from hdselect.data.dataset import Dataset
from hdselect.resampling.global_test import SignalTestResult
from hdselect.results.associations import Associations
from hdselect.results.cross_validation import CrossValidationResult, UnstableSelection
from hdselect.results.gene_sets import GeneSetResult
from hdselect.results.influence import InfluentialSamples
from hdselect.results.regions import Regions


@dataclass(frozen=True)
class RunConfig:
    """The request, as run.json records it."""

    command: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Everything that determines the result, apart from the data and the seed, by its key in run.json."""
    seed: int = 0
    n_folds: int = 0
    """The requested number of cross-validation folds, or 0."""
    top_count: int | None = None
    input_paths: Sequence[Path] = ()
    """The files that the run read beside those of its data set. No output may replace them."""
    labelled_variables: Sequence[str] = ()
    """The variables to name in the figures."""


class SkippedStep(NamedTuple):
    """An optional step that raised an exception."""

    name: str
    cause: str
    advice: str = ""


class SignalResult(NamedTuple):
    """The signal test of a method, its level, and whether the method names any variable."""

    test: SignalTestResult
    alpha: float
    has_findings: bool


@dataclass(frozen=True, kw_only=True, eq=False)
class MethodResult:
    """What one method found. Each workflow has a subclass with its further numbers."""

    label: str
    """The method's display name, such as "Hi-LASSO"."""
    variables: pd.DataFrame
    """The method's columns of variables.csv, best first. They include `selected` and `coefficient`."""
    model: Selector | None
    """The fitted estimator that predicts."""
    signal: SignalResult | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class AnalysisResult[Method: MethodResult = Any]:
    """All numbers and tables of one run. The console, the report and the output files are rendered from it."""

    config: RunConfig
    dataset: Dataset
    method: Method
    variables: pd.DataFrame
    """The content of variables.csv: `method.variables`, with the columns that the fields below add."""
    associations: Associations | None
    influential_samples: InfluentialSamples
    regions: Regions | None
    gene_sets: GeneSetResult | None = None
    sums: Mapping[str, list[str]] = field(default_factory=dict)
    """The leading variables that are exact sums of others, with their terms."""
    cross_validation: CrossValidationResult | None = None
    unstable_selection: UnstableSelection | None = None
    cross_validation_omission: Literal["not_requested", "empty_selection"] | None = None
    """Why a single method was not cross-validated. Survival curves are only drawn for a non-empty selection."""
    reference_models: Mapping[str, Selector] = field(default_factory=dict)
    """The fitted models that are saved beside the main one, for `validate`, by name."""
    competing_hazard: CompetingHazard | None = None
    skipped_steps: Sequence[SkippedStep] = ()

    @property
    def selected_variables(self) -> list[str]:
        """The names of the selected variables, best first."""
        return list(self.variables.index[self.variables["selected"]])

    @property
    def signal(self) -> SignalResult | None:
        """The method's signal test or, as a method without one selects from noise too, a failed one of `Marginal`."""
        if self.method.signal is not None or self.associations is None:
            return self.method.signal
        marginal = self.associations.model
        if marginal.signal_test_.passes(marginal.alpha):
            return None
        return SignalResult(marginal.signal_test_, marginal.alpha, bool(self.selected_variables))
