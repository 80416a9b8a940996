"""The one path from parsed columns to features, for training, folds, `predict` and `validate`."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from hdselect.arrays import Array
from hdselect.core.chunking import iter_column_blocks
from hdselect.core.matrices import as_column_indexable
from hdselect.data.allele_harmonization import Marker, harmonize_alleles
from hdselect.data.checks.cohort_moments import check_cohort_values, check_new_cohort
from hdselect.data.checks.distribution_shift import FeatureRange, check_ranges, compute_ranges
from hdselect.data.column_origins import ColumnOrigins
from hdselect.data.encoding import Encoding, get_source_columns
from hdselect.data.frames import concatenate_features
from hdselect.data.harmonization import Harmonization
from hdselect.data.imputation import (
    MissingMask,
    compute_observed_means,
    compute_observed_medians,
    concatenate_missing_masks,
)
from hdselect.data.inference import column_types
from hdselect.data.inference.markers import collect_markers, parse_marker_names
from hdselect.data.raw_assay import FittedAssayTransformer, RawAssay
from hdselect.data.substitutes import Substitute, apply_substitutes, suggest_substitutes
from hdselect.data.table_encoding import TableEncoder
from hdselect.errors import InputError
from hdselect.io.messages import DataMessage
from hdselect.io.options import ReaderOptions
from hdselect.io.table import RawTable

if TYPE_CHECKING:
    from hdselect.preprocessing.sample_info import SampleInfo

ORIENTATION_FEATURE_COUNT = 5
"""Feature names saved per table to detect a transposed file. Heuristic."""
_MAX_CHECKED_FEATURES = 50
"""Bounds the features that are tested for distribution shift. Heuristic: more raise more false errors."""


@dataclass(frozen=True)
class FeatureBatch:
    """The samples that pass through the steps of a `FeaturePipeline`."""

    index: pd.Index
    frames: Sequence[pd.DataFrame]
    """Numeric and indicator columns, with one dtype per frame. Their rows are matched to `index` by position."""
    missing_mask: MissingMask | None = None
    """The cells of `frames` to impute, whatever value they hold."""
    raw_assays: Sequence[RawAssay] = ()
    """The input of each assay transformer, until it is prepared."""
    owns_frames: bool = False
    """Whether imputation may write to `frames`, which saves a copy."""
    variables: Sequence[str] | pd.Index = ()
    """The prepared features to keep."""
    checked_features: Collection[str] = ()
    """The features in which a distribution shift raises `InputError`, unless `extrapolate`."""
    unstandardized_values: Mapping[str, Array] = field(default_factory=dict)
    """The values of the `checked_features` that were standardised within strata, before that step."""
    extrapolate: bool = False
    source: str = "the data"
    """The name of the samples' table, for messages."""
    notes: list[DataMessage] = field(default_factory=list)
    strata: Array | None = None
    """Each sample's stratum label as text; None, or "", for a single cohort."""
    covariates: Collection[str] = ()
    """The columns that `fit` does not standardise, besides indicators."""

    def get_strata(self) -> Array:
        return np.full(len(self.index), "") if self.strata is None else self.strata

    def to_frame(self) -> pd.DataFrame:
        return concatenate_features(self.frames, self.index)


@dataclass(frozen=True, kw_only=True)
class FeaturePipeline:
    """The reader options and transforms that map a file to a model's features, and its score to outcome units."""

    orientation_feature_names: list[str] = field(default_factory=list)
    """A few feature names, which identify a table's orientation even if the model uses no feature."""
    headerless_column_count: int = 0
    """The width of the training table if it had no header, and otherwise 0."""
    medians: dict[str, float] = field(default_factory=dict)
    """Imputation values, after any log transform. A missing value in any other feature raises `InputError`."""
    encoding: Encoding = field(default_factory=dict)
    original_names: dict[str, str] = field(default_factory=dict)
    """The name in the file of each column that was numbered to make its name unique."""
    log_features: list[str] = field(default_factory=list)
    """The features that are the natural logarithm of the file's values."""
    log_outcome: bool = False
    outcome_ceiling: float | None = None
    """If set, y is -ln(outcome_ceiling - outcome)."""
    reader_options: ReaderOptions = field(default_factory=ReaderOptions)
    id_length: int | None = None
    ranges: dict[str, FeatureRange] = field(default_factory=dict)
    """The training range of each numeric feature, after any log transform."""
    below_limit: list[str] = field(default_factory=list)
    """User-specified tokens for "below the limit of detection"."""
    below_limit_substitutes: dict[str, float] = field(default_factory=dict)
    """The substitute for those tokens in each column, in the file's units."""
    label_codes: dict[str, dict[str, float]] = field(default_factory=dict)
    """The codes of columns with value labels, which new data may hold in place of the labels."""
    prefixes: list[str] = field(default_factory=list)
    """The feature name prefix of each feature table, if there were several."""
    assay_transformers: list[FittedAssayTransformer] = field(default_factory=list)
    markers: dict[str, Marker] = field(default_factory=dict)
    """The alleles of the model's genotypes, and of reference markers for strand inference."""
    column_origins: ColumnOrigins = field(default_factory=ColumnOrigins)
    harmonization: Harmonization | None = None
    """A data set has one only if it is standardised. A saved model has one unless it lacks the training moments."""
    strata_column: str | None = None
    """The column whose labels `harmonization` and the substitutes take."""
    substitutes: dict[str, list[Substitute]] = field(default_factory=dict)
    """The variables that can replace each panel member, best first."""
    active_substitutes: dict[str, Substitute] = field(default_factory=dict)
    """The substitute that is read in place of a member, by the member's name."""
    optional_features: list[str] = field(default_factory=list)
    """The features that the pipeline can produce, but the model does not use."""
    status_codes: dict[str, str] = field(default_factory=dict)
    """For survival, the `StatusCodes` of training."""

    @property
    def has_spectra(self) -> bool:
        """Whether some table is prepared as spectra."""
        from hdselect.preprocessing import Spectra  # Prediction must not import scikit-learn.

        return any(isinstance(transformer.preparation, Spectra) for transformer in self.assay_transformers)

    def fit(self, batch: FeatureBatch, sample_info: SampleInfo) -> tuple[Self, FeatureBatch]:
        """Return the pipeline with the preparations and imputation values of `batch`, and the transformed `batch`.

        Fitting a preparation also prepares its input, so that a separate `transform` would repeat that work.
        """
        fits = [assay.fit_transform(sample_info) for assay in batch.raw_assays]
        transformers = [transformer for transformer, _ in fits] or self.assay_transformers
        prepared = replace(batch, frames=[*(frame for _, frame in fits), *batch.frames], raw_assays=())
        fitted = replace(self, assay_transformers=transformers)._fit_harmonization(prepared)
        fitted = fitted._fit_imputation(_standardize_strata(fitted, _apply_logarithms(self, batch)))
        return fitted, fitted.transform(prepared)

    def _fit_harmonization(self, batch: FeatureBatch) -> Self:
        """Return the pipeline with the moments of each stratum of the prepared `batch`, if it standardises."""
        if self.harmonization is None:
            return self
        frames = _apply_logarithms(self, batch).frames
        excluded = [*batch.covariates, *self.get_indicator_fill_values()]
        return replace(self, harmonization=Harmonization.fit(frames, batch.missing_mask, batch.get_strata(), excluded))

    def _fit_imputation(self, batch: FeatureBatch) -> Self:
        """Return the pipeline with the median or the most frequent level of each masked column of `batch`."""
        mask = batch.missing_mask
        if mask is None:
            return self
        indicators = list(self.get_indicator_fill_values())
        medians: dict[str, float] = {}
        frequencies: dict[str, float] = {}
        for frame in batch.frames:
            medians |= mask.reduce_observed(frame, compute_observed_medians)
            frequencies |= mask.reduce_observed(frame.loc[:, frame.columns.isin(indicators)], compute_observed_means)
        categories = {
            name: self.encoding[name].fit_most_frequent_level(name, frequencies)
            for name in get_source_columns(frequencies, self.encoding)
        }
        medians = {name: median for name, median in medians.items() if name not in frequencies}
        return replace(self, medians=medians, encoding=self.encoding | categories)

    def transform(self, batch: FeatureBatch) -> FeatureBatch:
        """Return `batch` after each of `TRANSFORM_STEPS`."""
        for step in TRANSFORM_STEPS:
            batch = step(self, batch)
        return batch

    def transform_table(
        self,
        table: RawTable,
        variables: list[str],
        notes: list[DataMessage],
        checked_features: Collection[str] = (),
        extrapolate: bool = False,
        strata: Array | None = None,
    ) -> Array:
        """Parse the columns of a new `table` by name, and return `variables`, with shape (n_samples, n_variables).

        `strata` holds each row's label of `strata_column`, spelt as in training, or "".
        """
        strata = np.full(len(table), "") if strata is None else strata
        names = self._replace_members(variables)
        with suggest_substitutes(self.substitutes, self.prefixes):
            features = self._transform_columns(
                table, list(dict.fromkeys(names)), notes, self._replace_members(checked_features), extrapolate, strata
            )
        values = np.asfortranarray(features[names].to_numpy(np.float64))
        return apply_substitutes(values, variables, self.active_substitutes, strata, notes)

    def _replace_members(self, names: Iterable[str]) -> list[str]:
        """Return `names` with each member that has an active substitute replaced by it."""
        return [self.active_substitutes[name].name if name in self.active_substitutes else name for name in names]

    def _transform_columns(
        self,
        table: RawTable,
        variables: list[str],
        notes: list[DataMessage],
        checked_features: Collection[str],
        extrapolate: bool,
        strata: Array,
    ) -> pd.DataFrame:
        reader = column_types.ColumnReader(below_limit=self.below_limit)
        if self.markers:
            table = harmonize_alleles(table, self.markers, variables, checked_features, extrapolate, reader, notes)
        encoder = TableEncoder(self, table, reader, notes)
        source_names = get_source_columns(variables, self.encoding)
        assays = self._group_by_transformer(source_names)
        raw_assays = [encoder.read_raw_assay(transformer, output_names) for transformer, output_names in assays]
        prepared_names = {name for _, output_names in assays for name in output_names}
        features = encoder.read_features([name for name in source_names if name not in prepared_names])
        notes += reader.build_notes()
        if missing_mask := MissingMask.from_frames([features]):
            encoder.report_missing_values(missing_mask, len(source_names))
        if self.harmonization is not None and self.harmonization.is_active:
            check_new_cohort(self.harmonization, strata, self.strata_column, table.source, notes)
            # A preparation imputes on the scale of training, which would distort the moments of another scale.
            assay_masks = [assay.build_missing_mask(variables) for assay in raw_assays]
            missing_mask = concatenate_missing_masks([missing_mask, *assay_masks])
        batch = FeatureBatch(
            pd.Index(table.get_row_labels()),
            [features],
            missing_mask,
            raw_assays,
            variables=variables,
            checked_features=checked_features,
            extrapolate=extrapolate,
            source=table.source,
            notes=notes,
            strata=strata,
        )
        pipeline = replace(self, assay_transformers=[transformer for transformer, _ in assays])
        return pipeline.transform(batch).to_frame()

    def list_present_markers(self, table: RawTable) -> set[str]:
        """Return the names of the markers that `table` has, whichever allele it counts."""
        marker_ids = set(collect_markers(table)["marker"]) if self.markers else set()
        return {name for name, marker in self.markers.items() if marker.marker_id in marker_ids}

    def list_model_features(self) -> list[str]:
        """Return the numeric features that a saved model reads from new data."""
        optional = set(self.optional_features)
        return self._replace_members(name for name in self.medians if name not in optional)

    def get_indicator_fill_values(self) -> dict[str, float]:
        """Return the value of each indicator column for a missing category, by name."""
        return {
            indicator: float(indicator == f"{name}={category.most_frequent_level}")
            for name, category in self.encoding.items()
            for indicator in category.get_feature_names(name)
        }

    def restrict_to_features(self, X: pd.DataFrame) -> Self:
        """Return the pipeline restricted to the training columns `X`, with their medians and ranges."""
        names = X.columns.tolist()
        source_names = get_source_columns(names, self.encoding)
        input_names = set(self.get_input_columns(names))

        def restrict[Value](items: Iterable[tuple[str, Value]]) -> dict[str, Value]:
            return {name: value for name, value in items if name in input_names}

        medians, ranges = _summarize_columns(X)
        return replace(
            self,
            medians=restrict(zip(names, medians, strict=True)),
            ranges=restrict(zip(names, ranges, strict=True)),
            encoding=restrict(self.encoding.items()),
            original_names=restrict(self.original_names.items()),
            below_limit_substitutes=restrict(self.below_limit_substitutes.items()),
            label_codes=restrict(self.label_codes.items()),
            log_features=[name for name in self.log_features if name in X],
            assay_transformers=[transformer for transformer, _ in self._group_by_transformer(source_names)],
        )

    def with_feature_summaries(self, variables: list[str], summaries: Array) -> Self:
        """Return the pipeline with ranges and markers from an estimator's `summaries` of `variables`.

        `summaries` has shape (5, n_variables): minimum, lower quartile, upper quartile, maximum and mean.
        """
        ranges = dict(zip(variables, compute_ranges(summaries[:4], summaries[:4]), strict=True))
        named_markers = parse_marker_names(
            [
                name
                for name, feature_range in ranges.items()
                if feature_range.minimum >= 0 and feature_range.maximum <= 2
            ]
        )
        frequencies = dict(zip(variables, (summaries[4] / 2).tolist(), strict=True))
        markers = {
            name: Marker(*row)._replace(frequency=frequencies[name]) for name, *row in named_markers.itertuples()
        }
        return replace(self, ranges=ranges, markers=markers)

    def get_input_columns(self, variables: list[str]) -> list[str]:
        """Return the input columns needed for `variables`, including categorical columns and all assay inputs."""
        source_names = get_source_columns(self._replace_members(variables), self.encoding)
        assay_inputs = [
            name
            for transformer, output_names in self._group_by_transformer(source_names)
            for name in transformer.get_required_inputs(output_names)
        ]
        return list(dict.fromkeys([*source_names, *assay_inputs]))

    def _group_by_transformer(self, variables: list[str]) -> list[tuple[FittedAssayTransformer, list[str]]]:
        """Return each assay transformer that outputs some of `variables`, with those names."""
        index = pd.Index(variables)
        groups = [
            (transformer, index[index.isin(transformer.output_names)].tolist())
            for transformer in self.assay_transformers
        ]
        return [(transformer, output_names) for transformer, output_names in groups if output_names]

    def select_features_to_check(self, variables: list[str], coef: Array) -> list[str]:
        """Return the features with the largest |coef| times range, which are tested for distribution shift.

        Among thousands of features, some unimportant one would always fail the test by chance.
        """
        magnitudes = np.abs(np.atleast_2d(coef)).max(axis=0, initial=0).tolist()
        influence = {
            name: magnitude * (self.ranges[name].maximum - self.ranges[name].minimum)
            for name, magnitude in zip(variables, magnitudes, strict=True)
            if name in self.ranges
        }
        return sorted(influence, key=influence.__getitem__, reverse=True)[:_MAX_CHECKED_FEATURES]

    def get_below_limit_substitute(self, name: str, is_assay: bool) -> float | None:
        """Return the substitute for values below a detection limit, derived from the range if training had none.

        The range of an assay's feature is that of its prepared values, which says nothing about its raw ones. A cohort
        that is standardised by its own moments has its own scale, and so derives its own substitute.
        """
        if self.harmonization and self.harmonization.is_active and name in self.harmonization.feature_names:
            return None if self.harmonization.estimates_moments else self.below_limit_substitutes.get(name)
        if name in self.below_limit_substitutes or name not in self.ranges or is_assay:
            return self.below_limit_substitutes.get(name)
        feature_range = self.ranges[name]
        if name in self.log_features:
            return float(np.exp(feature_range.minimum) / 2)
        return column_types.compute_below_limit_substitute(
            feature_range.minimum, feature_range.upper_quartile - feature_range.lower_quartile
        )

    def transform_outcome(self, outcome: Any) -> Any:
        """Return the Series `outcome` after any outcome transform."""
        if self.outcome_ceiling is not None:
            return 0 - np.log(self.outcome_ceiling - outcome)
        if self.log_outcome:
            return compute_checked_log(outcome, lambda row: f"{outcome.name} of {outcome.index[row]}")
        return outcome

    def inverse_transform_outcome(self, score: Array) -> Array:
        """Return `score` in the outcome's original units."""
        if self.outcome_ceiling is not None:
            return np.asarray(self.outcome_ceiling - np.exp(-score))
        return np.asarray(np.exp(score)) if self.log_outcome else score


def _summarize_columns(X: pd.DataFrame) -> tuple[list[float], list[FeatureRange]]:
    """Return the median and the range of each column of `X`. The median of an int8 genotype is one of its values."""
    is_genotype = (X.dtypes == np.int8).to_numpy()
    medians: list[float] = []
    ranges: list[FeatureRange] = []
    for indices, block in iter_column_blocks(as_column_indexable(X), np.arange(X.shape[1])):
        dense_block = sparse.csc_array(block).toarray() if sparse.issparse(block) else block
        values = np.array(dense_block, dtype=np.float64, order="F")
        values.sort(axis=0)  # Quantiles of sorted values save more than the sort costs.
        lower_medians, upper_medians = values[(len(X) - 1) // 2], values[len(X) // 2]
        medians += np.where(is_genotype[indices], lower_medians, (lower_medians + upper_medians) / 2).tolist()
        ranges += compute_ranges(values)
    return medians, ranges


def compute_checked_log(numbers: Any, describe_location: Callable[..., str]) -> Any:
    """Return ln(`numbers`). A non-positive value raises `InputError`, located by `describe_location(*indices)`."""
    invalid_indices = np.argwhere(np.asarray(numbers) <= 0)
    if len(invalid_indices):
        value = np.asarray(numbers)[tuple(invalid_indices[0])]
        raise InputError(
            f"{describe_location(*invalid_indices[0])} is {value:g}, but a logarithm needs values above 0."
        )
    return np.log(numbers)


def _prepare_assays(pipeline: FeaturePipeline, batch: FeatureBatch) -> FeatureBatch:
    prepared = map(FittedAssayTransformer.transform, pipeline.assay_transformers, batch.raw_assays, strict=False)
    frames = [frame.loc[:, frame.columns.isin(batch.variables)] for frame in prepared]
    return replace(batch, frames=[*frames, *batch.frames], raw_assays=())


def _apply_logarithms(pipeline: FeaturePipeline, batch: FeatureBatch) -> FeatureBatch:
    def log_columns(frame: pd.DataFrame) -> pd.DataFrame:
        names = frame.columns.intersection(pipeline.log_features)
        values = frame.to_numpy(np.float64, copy=True)
        indices = frame.columns.get_indexer(names)
        values[:, indices] = compute_checked_log(
            values[:, indices], lambda row, column: f"{names[column]} of sample {batch.index[row]} in {batch.source}"
        )
        return pd.DataFrame(values, columns=frame.columns, copy=False)

    return replace(batch, frames=list(map(log_columns, batch.frames))) if pipeline.log_features else batch


def _get_feature_values(batch: FeatureBatch, names: Collection[str]) -> dict[str, Array]:
    frames = [frame.loc[:, frame.columns.isin(names)] for frame in batch.frames]
    return {name: column.to_numpy() for frame in frames for name, column in frame.items()}


def _standardize_strata(pipeline: FeaturePipeline, batch: FeatureBatch) -> FeatureBatch:
    harmonization = pipeline.harmonization
    if harmonization is None or not harmonization.is_active:
        return batch
    strata = batch.get_strata()
    checked_features = set(batch.checked_features).intersection(harmonization.feature_names)
    values = _get_feature_values(batch, checked_features)
    if values and harmonization.estimates_moments:
        check_cohort_values(values, strata, batch.source, batch.extrapolate, batch.notes)
    frames = [harmonization.transform_frame(frame, batch.missing_mask, strata) for frame in batch.frames]
    return replace(batch, frames=frames, unstandardized_values=values)


def _check_distribution_shift(pipeline: FeaturePipeline, batch: FeatureBatch) -> FeatureBatch:
    if batch.checked_features:
        harmonization = pipeline.harmonization
        check_ranges(
            pipeline.ranges,
            _get_feature_values(batch, batch.checked_features),
            batch.source,
            batch.index,
            batch.extrapolate,
            batch.notes,
            scalable_features=set(harmonization.feature_names if harmonization else ()),
            is_standardized=harmonization is not None and harmonization.estimates_moments,
            unstandardized_values=batch.unstandardized_values,
        )
    return batch


def _impute_missing_values(pipeline: FeaturePipeline, batch: FeatureBatch) -> FeatureBatch:
    if batch.missing_mask is None:
        return batch
    fill_values = pipeline.medians | pipeline.get_indicator_fill_values()
    frames = [batch.missing_mask.fill_frame(frame, fill_values, batch.owns_frames) for frame in batch.frames]
    return replace(batch, frames=frames)


TRANSFORM_STEPS = (
    _prepare_assays,
    _apply_logarithms,
    _standardize_strata,
    _check_distribution_shift,
    _impute_missing_values,
)
"""The steps of `FeaturePipeline.transform`, in order. Each maps a fitted pipeline and a batch to a batch."""
