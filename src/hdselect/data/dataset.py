"""The `Dataset`: a feature matrix and an outcome, ready to fit."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.core import inputs
from hdselect.core.chunking import iter_column_blocks
from hdselect.core.design import StudyDesign
from hdselect.core.fingerprint import compute_fingerprint
from hdselect.core.fit_data import FitData
from hdselect.core.matrices import as_column_indexable, has_mixed_dtypes
from hdselect.core.outcomes import MultiOutput, Outcome, OutcomeType
from hdselect.core.stratum_baselines import StratumBaselines
from hdselect.data.applicability import fit_domain
from hdselect.data.checks.confounding import ConfoundingTest, SampleScreen
from hdselect.data.encoding import Encoding, get_source_columns
from hdselect.data.frames import is_sparse, split_by_dtype
from hdselect.data.imputation import MissingMask
from hdselect.data.options import DatasetOptions
from hdselect.data.pipeline import FeatureBatch, FeaturePipeline
from hdselect.data.raw_assay import RawAssay
from hdselect.data.schema import Schema
from hdselect.data.winsorization import clip_columns
from hdselect.errors import InputError
from hdselect.io.messages import DataMessage, format_count
from hdselect.preprocessing import Spectra
from hdselect.preprocessing.sample_info import SampleInfo
from hdselect.stats.applicability import ApplicabilityDomain

if TYPE_CHECKING:  # It imports scipy.stats, which `hdselect inspect` does not need.
    from hdselect.core.selector import Selector


@dataclass(frozen=True, repr=False, eq=False)
class Dataset:
    """Finite values under unique column names, with the record of their preprocessing. `read` returns one."""

    X: pd.DataFrame
    """Predictors, then covariates; indexed by sample ID."""
    y: Any
    """A Series of numbers, of 0 and 1, or of labels; a DataFrame of `time` and `event`, or of several outcomes."""
    kind: OutcomeType
    """The kind of outcome; `kind.name` is continuous, binary, multiclass, survival or several."""
    outcome: str
    """The outcome's name, for messages and reports."""
    classes: list[str]
    """What 0 and 1 stand for in a binary outcome, or a multiclass outcome's labels."""
    covariates: list[str]
    """The columns of X to adjust for."""
    groups: Array | None
    weights: Array | None
    notes: list[DataMessage]
    """A message for everything that was dropped, imputed, recoded or detected."""
    pipeline: FeaturePipeline
    source: DatasetOptions
    inputs: list[dict[str, Any]]
    """Each file's path and checksum."""
    sample_metadata: pd.DataFrame
    """Every column of the sample tables, indexed like X, with NaN for missing values. A table of predictors adds its
    categorical columns and those that are not predictors; without a sample table also its numeric columns, unless they
    are an assay or number more than 100."""
    schema: Schema
    """The role and type of each input column, with the rule that decided; `schema.to_frame()` is a table of them."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """Display labels, such as the gene symbol of a probe, by variable name."""
    positions: pd.DataFrame | None = None
    """`chromosome` and `position`, by the variable's name, where a file gives them."""
    confounding_tests: Sequence[ConfoundingTest] = ()
    """Tests of sequencing depth, missingness and sample level against the outcome."""
    sample_screens: Sequence[SampleScreen] = ()
    """What it takes to repeat those tests on each feature table."""
    raw_assays: Sequence[RawAssay] = ()
    """The input of each of the pipeline's assay transformers."""
    missing_mask: MissingMask | None = None
    markers: pd.DataFrame | None = None
    """For genotypes, by the variable's name: the `marker`, and its `counted` and `other` alleles."""
    sites: pd.Series | None = None
    """Each sample's site, for leave-one-site-out validation."""
    strata: pd.Series | None = None
    """Each sample's site, study or batch, under the column's name. Samples are compared only within a stratum."""

    def __repr__(self) -> str:
        sizes = f"{format_count(self.n_samples, 'sample')}, {format_count(self.n_variables, 'variable')}"
        return "\n".join(
            [f"Dataset: {sizes}; {self.kind.name} outcome {self.outcome}", *map("- {}".format, self.notes)]
        )

    @property
    def n_samples(self) -> int:
        return len(self.X)

    @property
    def n_variables(self) -> int:
        """The number of predictors, excluding covariates."""
        return int(self.X.shape[1]) - len(self.covariates)

    @property
    def n_unprepared_variables(self) -> int:
        """The number of predictors before any assay preparation filtered them."""
        transformers = self.pipeline.assay_transformers
        return self.n_variables + sum(
            transformer.n_columns - len(transformer.output_names) for transformer in transformers
        )

    @property
    def encoding(self) -> Encoding:
        return self.pipeline.encoding

    @property
    def categories(self) -> list[list[str]]:
        """The indicator columns of each categorical variable, as the estimators' `categories` parameter takes them."""
        columns = self.X.columns
        return [
            [indicator for indicator in category.get_feature_names(name) if indicator in columns]
            for name, category in self.encoding.items()
        ]

    @property
    def is_spectra(self) -> bool:
        """Whether the predictors are one prepared spectrum, and so share a scale."""
        transformers = self.pipeline.assay_transformers
        is_single_spectrum = len(transformers) == 1 and isinstance(transformers[0].preparation, Spectra)
        return is_single_spectrum and bool(
            self.X.columns.drop(self.covariates).isin(transformers[0].output_names).all()
        )

    @property
    def outcome_names(self) -> list[str]:
        return list(self.y) if self.kind is MultiOutput else [self.outcome]

    @property
    def fit_arguments(self) -> dict[str, Array]:
        """The `groups`, `strata` and `sample_weight` arguments of `fit`, omitting those that are None."""
        strata = None if self.strata is None else self.strata.to_numpy()
        arguments = {"groups": self.groups, "strata": strata, "sample_weight": self.weights}
        return {name: values for name, values in arguments.items() if values is not None}

    @property
    def target(self) -> Outcome:
        """y with its weights and blocks, as an `Outcome`."""
        return self.fit_data.outcome

    @property
    def design(self) -> StudyDesign:
        """The replicates, blocks and clusters that `groups` and `strata` imply; `report.design` describes them."""
        return self.fit_data.design

    @property
    def stratum_labels(self) -> Array:
        """Each sample's stratum as text; "" without strata."""
        return np.full(self.n_samples, "") if self.strata is None else self.strata.astype(str).to_numpy(object)

    @cached_property
    def applicability_domain(self) -> ApplicabilityDomain | None:
        """The principal components and limits by which a saved model flags unusual new samples."""
        return fit_domain(self)

    @cached_property
    def fit_data(self) -> FitData:
        """The data in the form that the estimators use internally."""
        covariates = self.X.columns.get_indexer(self.covariates)
        indicators = tuple(map(self.X.columns.get_indexer, self.categories))
        outcome = _build_outcome(self.y, self.kind, self.weights)
        fit_data = FitData(as_column_indexable(self.X), outcome, covariates, indicator_indices=indicators)
        return fit_data.with_design(self.groups, self.strata)

    @property
    def winsorized(self) -> Dataset:
        """The data that fits see: a copy with any gross outliers winsorised, unless `keep_wild` is set."""
        return self._winsorized_copy or self

    @cached_property
    def _winsorized_copy(self) -> Dataset | None:
        """None if nothing changes. Caching `self` would keep a fold's X in memory until a garbage collection."""
        if self.source.keep_wild:
            return None
        fit_data = self.fit_data.winsorized
        y = self.y
        if fit_data.outcome is not self.target:
            y = y.astype(np.float64)
            y.iloc[:] = fit_data.outcome.values
        X = clip_columns(self.X, fit_data.limits)
        return None if X is self.X and y is self.y else replace(self, X=X, y=y)

    def take(self, rows: Array) -> Self:
        """Return a data set of some samples.

        Parameters
        ----------
        rows : array
            A boolean mask, or row indices.

        Returns
        -------
        Dataset
        """
        groups, weights = (None if values is None else values[rows] for values in (self.groups, self.weights))
        raw_assays = [assay.take(rows) for assay in self.raw_assays]
        missing_mask = self.missing_mask and self.missing_mask.take(rows)
        X = self.X.iloc[rows]
        y = self.y.iloc[rows]
        sites, strata = (None if labels is None else labels.iloc[rows] for labels in (self.sites, self.strata))
        return replace(
            self,
            X=X,
            y=y,
            groups=groups,
            weights=weights,
            raw_assays=raw_assays,
            missing_mask=missing_mask,
            sites=sites,
            strata=strata,
            sample_metadata=self.sample_metadata.iloc[rows],
        )

    def drop_columns(self, names: Collection[str]) -> Self:
        """Return a copy without the columns `names`, whose `covariates` and `encoding` list only columns of X."""
        is_dropped = self.X.columns.isin(names)
        X = self.X.loc[:, ~is_dropped] if is_dropped.any() else self.X
        covariates = [name for name in self.covariates if name in X]
        is_covariate = X.columns.isin(covariates)
        if is_covariate.all():
            raise InputError("Every column of X is a covariate, so there is nothing to select from.")
        if not is_covariate[len(is_covariate) - len(covariates) :].all():
            X = X.iloc[:, np.argsort(is_covariate, kind="stable")]
        encoding = {
            name: category
            for name, category in self.encoding.items()
            if any(indicator in X for indicator in category.get_feature_names(name))
        }
        pipeline = replace(self.pipeline, encoding=encoding)
        missing_mask = self.missing_mask and self.missing_mask.drop_columns(names)
        return replace(self, X=X, covariates=covariates, pipeline=pipeline, missing_mask=missing_mask)

    def get_marker_ids(self) -> dict[str, str]:
        """Return each genotype's ID in its file, which lacks the allele that the variable's name may end in."""
        return {} if self.markers is None or self.markers.empty else self.markers["marker"].to_dict()

    def compute_linear_predictor(self, estimator: Selector) -> Array:
        """Return the linear predictor of the fitted `estimator` for the values that its fit saw."""
        predict = estimator.decision_function if self.kind.has_classes else estimator.predict
        return np.asarray(predict(self.winsorized.X))

    def fit_stratum_baselines(self, estimator: Selector) -> StratumBaselines | None:
        """Return what each stratum adds to the linear predictor of the fitted `estimator`; None without strata."""
        if self.strata is None:
            return None
        return StratumBaselines.fit(self.winsorized.target, self.compute_linear_predictor(estimator), self.strata)

    def build_sample_info(self) -> SampleInfo:
        """Return the outcome, covariates and groups in the form that preparations and technical checks take."""
        return create_sample_info(
            self.y, self.kind, self.X[self.covariates].to_numpy(np.float64), self.groups, self.strata
        )

    def compute_checksum(self) -> str:
        """Return a digest of the analysed values. Unlike those in `inputs`, it changes when the data set is edited."""
        matrix = as_column_indexable(self.X)
        blocks = (
            [matrix]
            if is_sparse(self.X)
            else (block for _, block in iter_column_blocks(matrix, np.arange(matrix.shape[1])))
        )
        digests = [
            compute_fingerprint(np.asfortranarray(block) if isinstance(block, np.ndarray) else block)
            for block in blocks
        ]
        per_sample = [self.X.index, self.y, self.groups, self.weights, self.sites]
        per_sample += [] if self.strata is None else [self.strata]
        return compute_fingerprint(
            digests, self.X.columns.tolist(), [np.asarray(values).tolist() for values in per_sample]
        )

    def split(self, train: Array, test: Array) -> tuple[Self, pd.DataFrame]:
        """Return the training `Dataset` of a fold, and the X of its test samples.

        Imputation and preparation are fitted to `train` alone, so the columns can differ from those of the full data
        set. A prepared column that was dropped from X stays excluded.
        """
        unprepared = self._drop_prepared_columns()
        training = unprepared.take(train)
        pipeline, features = self.pipeline.fit(training._to_batch(), training.build_sample_info())
        X = features.to_frame()
        test_batch = replace(unprepared.take(test)._to_batch(), variables=X.columns)
        return replace(training, X=X, pipeline=pipeline), pipeline.transform(test_batch).to_frame()

    def refit_scaling(self, pipeline: FeaturePipeline) -> Self:
        """Return the data set standardised and imputed by `pipeline`, once that is fitted. Assays stay as prepared."""
        pipeline, features = pipeline.fit(replace(self._to_batch(), raw_assays=()), self.build_sample_info())
        return replace(self, X=features.to_frame(), pipeline=pipeline)

    def _drop_prepared_columns(self) -> Self:
        """Return a copy without the columns that `raw_assays` yield. Those record the ones that X had already lost."""
        X = self.X
        raw_assays = []
        for assay, transformer in zip(self.raw_assays, self.pipeline.assay_transformers, strict=False):
            dropped_names = pd.Index(transformer.output_names).difference(self.X.columns, sort=False)
            raw_assays.append(replace(assay, dropped=assay.dropped.union(dropped_names)))
            X = X.loc[:, ~X.columns.isin(transformer.output_names)]
        return replace(self, X=X, raw_assays=raw_assays)

    def _to_batch(self) -> FeatureBatch:
        """Return the input of the pipeline: `raw_assays`, and the columns of X before logarithms and scaling."""
        frames = list(map(self._restore_input_scale, split_by_dtype(self.X)))
        return FeatureBatch(
            self.X.index,
            frames,
            self.missing_mask,
            self.raw_assays,
            strata=self.stratum_labels,
            covariates=self.covariates,
        )

    def _restore_input_scale(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the columns `frame` of X without any standardisation or logarithm."""
        if self.pipeline.harmonization is not None:
            frame = self.pipeline.harmonization.inverse_transform_frame(frame, self.stratum_labels)
        if log_names := [name for name in self.pipeline.log_features if name in frame]:
            frame = frame.copy()
            frame[log_names] = np.exp(frame[log_names])
        return frame

    def restore_input_column(self, name: str) -> Array:
        """Return an input column as its file had it: labels with "" for missing values, or numbers with NaN.

        `name` is that of a raw assay column, a categorical column, or a numeric column of X.
        """
        for assay in self.raw_assays:
            if name in assay.input_names:
                return assay.values.matrix[:, assay.input_names.get_loc(name)]
        category = self.encoding.get(name)
        feature_names = pd.Index(category.get_feature_names(name) if category else [name])
        is_missing = np.zeros(self.n_samples, dtype=bool)
        if self.missing_mask:
            is_missing = self.missing_mask.select_columns(feature_names)[1].toarray().any(axis=1)
        if category:
            indicators = self.X.reindex(columns=feature_names, fill_value=0).to_numpy()
            return np.where(is_missing, "", category.decode_indicators(indicators))
        values = self._restore_input_scale(self.X[name].to_frame()).to_numpy(np.float64)[:, 0]
        return np.where(is_missing, np.nan, values)

    def to_dense(self) -> Self:
        """Return the data set with X as one dense matrix of a single dtype."""
        if not is_sparse(self.X) and not has_mixed_dtypes(self.X):
            return self
        values = as_column_indexable(self.X).toarray() if is_sparse(self.X) else self.X.to_numpy()
        return replace(self, X=pd.DataFrame(values, self.X.index, self.X.columns, copy=False))

    def with_notes(self, *notes: DataMessage) -> Self:
        return replace(self, notes=[*self.notes, *notes])


def decode_categories(dataset: Dataset, columns: Sequence[str]) -> pd.DataFrame:
    """Return `columns` of X, with the indicator columns of each categorical variable decoded to its labels."""
    table = {}
    # A category that lacks some of its indicator columns cannot be decoded.
    encoding = {
        name: category
        for name, category in dataset.encoding.items()
        if all(indicator in dataset.X for indicator in category.get_feature_names(name))
    }
    for name in get_source_columns(columns, encoding):
        category = encoding.get(name)
        if category:
            table[name] = category.decode_indicators(dataset.X[category.get_feature_names(name)].to_numpy())
        else:
            table[name] = dataset.X[name].to_numpy()
    return pd.DataFrame(table, index=dataset.X.index)


def _build_outcome(y: Any, kind: OutcomeType, weights: Array | None) -> Outcome:
    weights = inputs.validate_sample_weight(weights, len(y))
    if kind is MultiOutput:
        return kind(y.to_numpy(np.float64), weights)
    return inputs.build_outcome(
        y, len(y), weights, classes=np.unique(y) if kind.has_classes else None, require_informative=False
    )


def create_sample_info(
    y: Any, kind: OutcomeType, covariates: Array, groups: Array | None, strata: pd.Series | None
) -> SampleInfo:
    """Return the `SampleInfo` that preparations and confounding tests take."""
    outcome = replace(_build_outcome(y, kind, None), blocks=inputs.encode_groups(strata, len(y), "strata"))
    return SampleInfo.from_outcome(outcome, covariates, inputs.encode_groups(groups, len(y)))
