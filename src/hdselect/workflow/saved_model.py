"""A fitted linear model with its feature pipeline, which predicts from raw data."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from hdselect.arrays import Array
from hdselect.core import hazards
from hdselect.core.incidence import CauseRisks, CompetingHazard, predict_incidence
from hdselect.core.outcomes import OUTCOME_TYPES, Binary, CategoricalOutcome, OutcomeType, Survival
from hdselect.core.stratum_baselines import CROSSING_SEPARATOR, StratumBaselines
from hdselect.data.applicability import assess_samples
from hdselect.data.assay_completion import complete_assays, select_completable
from hdselect.data.column_origins import ColumnResolver
from hdselect.data.competing_hazard import list_competing_hazards
from hdselect.data.options import DatasetOptions
from hdselect.data.pipeline import ORIENTATION_FEATURE_COUNT, FeaturePipeline
from hdselect.data.prediction_loader import NewSampleReader
from hdselect.data.sample_hashes import SampleHashes
from hdselect.data.training_samples import hash_training_samples
from hdselect.errors import DataWarning, InputError, format_parameter_name
from hdselect.io.column_lookup import resolve_columns
from hdselect.io.messages import DataMessage
from hdselect.io.missing_values import apply_missing_codes
from hdselect.io.table import RawTable
from hdselect.stats.applicability import ApplicabilityDomain
from hdselect.workflow.competing_prediction import predict_competing_risks
from hdselect.workflow.model_adaptation import SubstituteRequests, adapt_model
from hdselect.workflow.prevalence import compute_prevalences, shift_log_odds
from hdselect.workflow.saved_pipeline import select_dataset_pipeline, select_domain
from hdselect.workflow.stratum_labels import list_stratum_columns, match_strata, read_respelled_labels

if TYPE_CHECKING:
    from hdselect.core.selector import Selector
    from hdselect.data.dataset import Dataset

_ROLE_OPTION_NAMES = ("event", "event_value", "groups", "weights")
_RELATIVE_MODEL_NOTE = (
    "This model was fitted within matched sets. Its predictions rank the samples of one set, and give no absolute risk "
    "or level."
)


@dataclass(frozen=True)
class SavedModel:
    """A linear model on the columns that have a coefficient. `hdselect.load` returns one."""

    method: str
    family: str
    """gaussian, binomial, multinomial or cox."""
    outcomes: list[str]
    classes: list[Any]
    variables: list[str]
    """The columns that the model uses, covariates included."""
    selected: list[str]
    n_features: int
    coef: Array
    """One entry per variable; for several outcomes or classes, one row of them each."""
    intercept: Array
    feature_indices: Array
    """The indices of `variables` among the `n_features` training columns."""
    pipeline: FeaturePipeline
    baseline_hazard: list[list[float]] = field(default_factory=list)
    """For survival: times, and the cumulative hazard at each for a risk score of 0."""
    sample_hashes: SampleHashes | None = None
    """Hashes of the training samples' predictor values, by which `validate` recognises those samples."""
    baselines: StratumBaselines | None = None
    """The baseline of each training stratum. `intercept` and `baseline_hazard` are the mean baseline."""
    is_relative: bool = False
    """Whether the model was fitted within matched sets, and so only ranks the samples of a set."""
    prevalence: float | None = None
    """For two classes, the weighted share of the second in training."""
    stratum_prevalences: dict[str, float] = field(default_factory=dict)
    """The same within each stratum of `baselines`."""
    domain: ApplicabilityDomain | None = None
    """The principal components of the training samples, by which new samples unlike them are flagged."""
    competing_hazards: Sequence[CompetingHazard] = ()
    """With competing events: their model and, if that needs other columns, a reduced one within `variables`."""
    covariates: list[str] = field(default_factory=list)
    """The covariates of training, as encoded."""
    role_options: dict[str, Any] = field(default_factory=dict)
    """Training's values of `_ROLE_OPTION_NAMES`, which `validate` takes as defaults for a model file alone."""

    @classmethod
    def from_estimator(
        cls, estimator: Selector, dataset: Dataset | None = None, competing_hazard: CompetingHazard | None = None
    ) -> SavedModel:
        """Extract the model of a fitted `estimator`. With `dataset`, it includes the pipeline from files to X and y."""
        from hdselect.core.selector import get_feature_names  # Prediction must not import scikit-learn.

        if not hasattr(estimator, "coef_"):
            raise InputError(f"This {type(estimator).__name__} is not fitted, so there is nothing to save.")
        names = get_feature_names(estimator)
        nonzero_indices = np.flatnonzero(np.atleast_2d(estimator.coef_).any(axis=0))
        variables = names[nonzero_indices].tolist()
        classes = estimator.classes_.tolist() if estimator.kind_.has_classes else []
        outcomes = []
        baseline: list[list[float]] = []
        sample_hashes = None
        baselines = None
        role_options = {}
        if dataset is None:
            pipeline = _create_estimator_pipeline(estimator, names)
        else:
            pipeline = select_dataset_pipeline(
                dataset, estimator, variables, competing_hazard.variables if competing_hazard else ()
            )
            outcomes = dataset.outcome_names
            role_options = {name: getattr(dataset.source, name) for name in _ROLE_OPTION_NAMES}
            sample_hashes = hash_training_samples(dataset, variables, list(pipeline.markers))
            classes = dataset.classes if classes else []
            baselines = dataset.fit_stratum_baselines(estimator)
            baseline = _estimate_mean_hazard(estimator, dataset, baselines)
        prevalences = (None, {}) if dataset is None else compute_prevalences(dataset.target, dataset.strata)
        return cls(
            method=type(estimator).__name__,
            family=estimator.kind_.family,
            outcomes=outcomes,
            classes=classes,
            variables=variables,
            selected=names[estimator.selected_].tolist(),
            n_features=len(names),
            coef=np.asarray(estimator.coef_[..., nonzero_indices], dtype=np.float64),
            intercept=np.asarray(estimator.intercept_, dtype=np.float64),
            feature_indices=nonzero_indices,
            pipeline=pipeline,
            baseline_hazard=baseline,
            sample_hashes=sample_hashes,
            baselines=baselines,
            is_relative=dataset is not None and dataset.design.is_matched,
            prevalence=prevalences[0],
            stratum_prevalences=prevalences[1],
            domain=None if dataset is None else select_domain(dataset, variables),
            competing_hazards=[] if dataset is None else list_competing_hazards(dataset, competing_hazard, variables),
            covariates=[] if dataset is None else list(dataset.covariates),
            role_options=role_options,
        )

    @property
    def outcome_type(self) -> OutcomeType:
        """The outcome type."""
        return next(kind for kind in OUTCOME_TYPES if kind.family == self.family)

    @property
    def columns(self) -> list[str]:
        """The columns that new data must have: categories before encoding, and every input of a preparation."""
        return self.pipeline.get_input_columns(self.variables)

    @property
    def stratum_columns(self) -> list[str]:
        """The columns that name a new sample's stratum, if new data have them."""
        harmonized_columns = (
            self.pipeline.strata_column.split(CROSSING_SEPARATOR) if self.pipeline.strata_column else []
        )
        return list(dict.fromkeys([*list_stratum_columns(self.baselines), *harmonized_columns]))

    @property
    def optional_columns(self) -> list[str]:
        """The columns that are read if new data have them: for the strata, the domain and any competing events."""
        domain_columns = self.pipeline.get_input_columns(self.domain.feature_names) if self.domain else []
        competing_columns = self.pipeline.get_input_columns(self._competing_variables)
        return [*self.stratum_columns, *domain_columns, *competing_columns]

    @property
    def _competing_variables(self) -> list[str]:
        return self.competing_hazards[0].variables if self.competing_hazards else []

    def transform_table(self, table: RawTable, notes: list[DataMessage], extrapolate: bool = False) -> Array:
        """Return `variables` for each row of the raw `table`, and append data messages to `notes`."""
        checked_features = self.pipeline.select_features_to_check(self.variables, self.coef)
        strata = read_respelled_labels(self.pipeline.strata_column, self.baselines, table)
        return self.pipeline.transform_table(table, self.variables, notes, checked_features, extrapolate, strata)

    def assess_samples(self, table: RawTable, notes: list[DataMessage]) -> dict[str, Array]:
        """Return the columns that flag the rows of `table` that are unlike the training samples, if it allows that."""
        if self.domain is None:
            return {}
        strata = read_respelled_labels(self.pipeline.strata_column, self.baselines, table)
        return assess_samples(self.domain, self.pipeline, table, strata, notes)

    def compute_linear_predictor(
        self, table: RawTable, notes: list[DataMessage], extrapolate: bool = False, prevalence: float | None = None
    ) -> Array:
        """Return the linear predictor of each row of the raw `table`, and append data messages to `notes`."""
        if prevalence is not None:
            return shift_log_odds(self, self.compute_linear_predictor(table, notes, extrapolate), table, prevalence)
        linear_predictor: Array = self.transform_table(table, notes, extrapolate) @ self.coef.T + self.intercept
        if self.outcome_type is Binary:
            linear_predictor = linear_predictor.reshape(len(table))
        if self.is_relative:
            notes.append(DataMessage("relative_model", _RELATIVE_MODEL_NOTE))
        if self.baselines is None:
            return linear_predictor
        indices = match_strata(self.baselines, table, [] if self.is_relative else notes)  # New sets are the rule.
        return self.baselines.add_offsets(linear_predictor, indices)

    def decision_function(
        self, X: Any, samples: Any = None, *, extrapolate: bool = False, prevalence: float | None = None, **options: Any
    ) -> Array:
        """Return the linear predictor.

        Parameters
        ----------
        X, samples, extrapolate, prevalence, **options
            As for `predict`.

        Returns
        -------
        array of shape (n_samples,)
            With a column each for several outcomes, or for more than two classes.
        """
        notes: list[DataMessage] = []
        model, table = self._adapt_and_read(X, samples, notes, **options)
        linear_predictor = model.compute_linear_predictor(table, notes, extrapolate, prevalence)
        model.assess_samples(table, notes)
        _issue_warnings(notes)
        return linear_predictor

    def _adapt_and_read(
        self,
        X: Any,
        samples: Any,
        notes: list[DataMessage],
        harmonize: bool = False,
        strata: str | None = None,
        substitute: SubstituteRequests | None = None,
        **options: Any,
    ) -> tuple[SavedModel, RawTable]:
        """Return the model as the options adapt it to a new cohort, and that cohort's raw table."""
        if strata and not harmonize:
            raise InputError(
                f"{format_parameter_name('strata')} names the cohorts for {format_parameter_name('harmonize')}, and "
                "needs it. The baselines of training's strata are applied without either."
            )
        model = adapt_model(self, harmonize, strata, substitute)
        table = model._read_table(X, samples, notes, **options)
        if strata:
            resolve_columns([strata], [table])  # Raises if the column is absent.
        return model, table

    def _read_table(self, X: Any, samples: Any, notes: list[DataMessage], **options: Any) -> RawTable:
        """Return `X` and `samples` as one raw table, read as the training data were."""
        column_labels = getattr(X, "columns", ())
        is_transposed = (
            self.pipeline.assay_transformers and isinstance(X, pd.DataFrame) and X.index.isin(self.variables).any()
        )
        is_long = isinstance(X, pd.DataFrame) and X.select_dtypes(exclude="number").isin(self.columns).any(axis=None)
        if _is_file_or_table_list(X) or is_transposed or is_long or samples is not None or options:
            reader = NewSampleReader(DatasetOptions.from_arguments(X, samples, **options), self.pipeline, self.columns)
            tables = reader.read_tables(notes, optional_names=self.stratum_columns)
            return reader.select_columns(tables, self.optional_columns)
        # Numeric labels, such as wavelengths, are names, unless they are 0, 1, ... or training had no names.
        has_names = not self.pipeline.headerless_column_count and list(column_labels) != list(range(len(column_labels)))
        if has_names or any(isinstance(label, str) for label in column_labels):
            table = self._convert_frame(X)
        else:
            table = self._convert_array(X)
        table = apply_missing_codes(table, self.pipeline.reader_options.na)
        return complete_assays(table, select_completable(self.pipeline.assay_transformers, self.columns), "", notes)

    def _convert_frame(self, X: Any) -> RawTable:
        """Convert a pandas or Polars DataFrame, whose columns are matched by name."""
        X = (X if isinstance(X, pd.DataFrame) else X.to_pandas()).reset_index(drop=True)
        boolean_columns = X.columns[X.dtypes.map(pd.api.types.is_bool_dtype)].intersection(
            [*self.variables, *self._competing_variables]
        )
        if len(boolean_columns):
            X = X.astype(dict.fromkeys(boolean_columns, float))
        table = RawTable.from_frame("X", X)
        if self.pipeline.column_origins.name_collisions:
            resolver = ColumnResolver(self.pipeline.column_origins, [table], [""])
            for name in self.columns:
                resolver.find_feature(name)  # Raises if merging training's tables has made the name ambiguous.
        return table

    def _convert_array(self, X: Any) -> RawTable:
        """Convert a dense or sparse array, whose columns are matched by index."""
        X = X.tocsc() if sparse.issparse(X) else np.asarray(X)
        if self.pipeline.encoding:
            raise InputError("This model encodes categories, so X must be a DataFrame with the columns' names.")
        if self.pipeline.assay_transformers:
            transformer = self.pipeline.assay_transformers[0]
            column_count = transformer.n_columns
            indices = transformer.preparation.needed_
            names = transformer.input_names
            if not set(self.variables) <= set(names):
                raise InputError("This model reads more than one raw table, so X must be a DataFrame with names.")
        else:
            column_count = self.n_features
            index_by_name = dict(zip(self.variables, self.feature_indices, strict=True))
            for hazard in self.competing_hazards:
                index_by_name |= dict(zip(hazard.variables, hazard.feature_indices, strict=True))
            indices = np.array(list(index_by_name.values()), dtype=np.intp)
            names = list(index_by_name)
        if X.ndim != 2 or X.shape[1] != column_count:
            raise InputError(f"X must have the {column_count} columns of training; its shape is {X.shape}.")
        columns = X[:, indices]
        values = np.asarray(columns.toarray() if sparse.issparse(columns) else columns, dtype=np.float64)
        return RawTable("X", names, values, {})

    def predict(self, X: Any, samples: Any = None, **options: Any) -> Array:
        """Return the outcome, the most probable class or, for survival, the risk score.

        Parameters
        ----------
        X : path, DataFrame or array
            New samples, as raw as those of training, and in a list if it had several tables.
            Columns are matched by name, and an array's by position. Missing values are imputed as in
            training, with a `DataWarning`.
        samples : path, DataFrame, or a list of them, optional
            Additional tables with the covariates.
        **options
            How to read the files, as for `hdselect.read`, where they differ from those of training.
            `extrapolate=True` predicts even from values that are clearly on another scale than in training.
            For two classes, `prevalence=0.05` gives the probabilities in a population with 5% of cases.
            `harmonize=True` standardises each variable of the new cohort, or of each of its `strata`, to the training
            scale. `substitute={"MEMBER": "SUBSTITUTE"}` estimates a panel member from a saved substitute.

        Returns
        -------
        array of shape (n_samples,)
            With a column each for several outcomes.
        """
        return self._convert_to_predictions(self.decision_function(X, samples, **options))

    def _convert_to_predictions(self, linear_predictor: Array) -> Array:
        """Map `linear_predictor` to class labels, or to the original units of the outcome."""
        if self.classes:
            return np.asarray(np.array(self.classes)[CategoricalOutcome.predict_class_codes(linear_predictor)])
        return self.pipeline.inverse_transform_outcome(linear_predictor)

    def predict_proba(self, X: Any, samples: Any = None, **options: Any) -> Array:
        """Return the probability of each class, in the order of `classes`.

        Parameters
        ----------
        X, samples, **options
            As for `predict`.

        Returns
        -------
        array of shape (n_samples, n_classes)
        """
        if not self.classes:
            raise InputError("This model's outcome has no classes, so it gives no probabilities.")
        return CategoricalOutcome.compute_probabilities(self.decision_function(X, samples, **options))

    def compute_survival(
        self, linear_predictor: Array, times: Any, table: RawTable, notes: list[DataMessage], extrapolate: bool = False
    ) -> Array:
        """Return the chance of not having had the event by `times`, of shape (n_samples, n_times).

        With competing events that is 1 less the cumulative incidence. `table` gives any strata and competing variables.
        """
        if not self.baseline_hazard:
            raise InputError(
                f"{format_parameter_name('times')} needs the baseline hazard of a survival analysis, which this model "
                "does not hold."
            )
        baseline = np.array(self.baseline_hazard)
        times = np.atleast_1d(times).astype(np.float64)
        if not ((times >= 0) & (times <= baseline[0, -1])).all():
            raise InputError(
                f"{format_parameter_name('times')} must lie within the follow-up of training, 0 to {baseline[0, -1]:g}."
            )
        indices = None if self.baselines is None else match_strata(self.baselines, table, [])
        event = CauseRisks.from_baselines(linear_predictor, baseline, self.baselines, indices)
        if self.competing_hazards:
            competing = predict_competing_risks(self, table, indices, notes, extrapolate)
            return 1 - predict_incidence(event, competing, times)
        return event.predict_survival(times)

    def predict_table(
        self,
        X: Any,
        samples: Any = None,
        *,
        times: Any = None,
        extrapolate: bool = False,
        prevalence: float | None = None,
        notes: list[DataMessage] | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Return the table that `hdselect predict` writes: a row per sample, indexed by its ID.

        Parameters
        ----------
        X, samples, extrapolate, prevalence, **options
            As for `predict`.
        times : sequence of float, optional
            For survival: add the survival probability at each or, with competing events, the cumulative incidence.
        notes : list, optional
            Receives the data messages, which are then not issued as warnings.

        Returns
        -------
        DataFrame
        """
        messages = [] if notes is None else notes
        model, table = self._adapt_and_read(X, samples, messages, **options)
        if not self.variables:
            quantity = "risk score" if self._competing_variables else "prediction"
            scope = "" if self.baselines is None else f" of one {self.baselines.column}"
            text = f"Nothing was selected, so every sample{scope} gets the same {quantity}."
            messages.append(DataMessage("empty_model", text, warning=True))
        linear_predictor = model.compute_linear_predictor(table, messages, extrapolate, prevalence)
        predictions = self._convert_to_predictions(linear_predictor)
        if predictions.ndim == 2:
            names = self.outcomes or range(1, linear_predictor.shape[1] + 1)
            columns = {f"prediction_{name}": column for name, column in zip(names, predictions.T, strict=True)}
        else:
            columns = {self.outcome_type.prediction_name: predictions}
        if self.classes:
            by_class = zip(self.classes, CategoricalOutcome.compute_probabilities(linear_predictor).T, strict=True)
            columns |= {f"probability_{label}": column for label, column in by_class}
        if times is not None:
            survival = model.compute_survival(linear_predictor, times, table, messages, extrapolate)
            quantity, values = ("incidence", 1 - survival) if self.competing_hazards else ("survival", survival)
            by_time = zip(np.atleast_1d(times), values.T, strict=True)
            columns |= {f"{quantity}_at_{time:g}": column for time, column in by_time}
        columns |= model.assess_samples(table, messages)
        if notes is None:
            _issue_warnings(messages)
        if table.ids is None and isinstance(X, pd.DataFrame) and len(X) == len(table):
            return pd.DataFrame(columns, X.index)
        return pd.DataFrame(columns, pd.Index(table.get_row_labels(), name="row" if table.ids is None else "sample"))


def _estimate_mean_hazard(
    estimator: Selector, dataset: Dataset, baselines: StratumBaselines | None
) -> list[list[float]]:
    """Return the baseline hazard of all samples together, or nothing unless the outcome is survival."""
    if not isinstance(dataset.target, Survival):
        return []
    risk_scores = dataset.compute_linear_predictor(estimator)
    if baselines is not None and dataset.strata is not None:
        risk_scores = baselines.add_offsets(risk_scores, baselines.get_indices(dataset.strata))
    return list(hazards.estimate_baseline_hazard(dataset.target, risk_scores).tolist())


def _create_estimator_pipeline(estimator: Selector, names: Array) -> FeaturePipeline:
    """Return the pipeline of an `estimator` that was fitted without a `Dataset`, to the columns `names`."""
    has_names = hasattr(estimator, "feature_names_in_")
    pipeline = FeaturePipeline(
        orientation_feature_names=names[:ORIENTATION_FEATURE_COUNT].tolist(),
        headerless_column_count=0 if has_names else len(names),
    )
    if hasattr(estimator, "_used_columns"):
        indices, summaries = estimator._used_columns
        return pipeline.with_feature_summaries(names[indices].tolist(), summaries)
    return pipeline


def _is_file_or_table_list(X: Any) -> bool:
    """Return whether `X` is a path, or a list or dict of tables, rather than one array or DataFrame."""
    first_item = next(iter(X), None) if isinstance(X, list | tuple) else X
    return isinstance(first_item, str | PathLike | Mapping) or (first_item is not X and hasattr(first_item, "columns"))


def _issue_warnings(notes: list[DataMessage]) -> None:
    for note in notes:
        if note.warning:
            warnings.warn(note.text, DataWarning, stacklevel=4)
