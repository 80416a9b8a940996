"""The part of a data set's pipeline that a saved model keeps."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from hdselect.core.stratum_baselines import CROSSING_SEPARATOR
from hdselect.data.allele_harmonization import select_markers_to_save
from hdselect.data.encoding import get_source_columns
from hdselect.data.pipeline import FeaturePipeline
from hdselect.data.stratum_harmonization import fit_training_moments
from hdselect.data.substitutes import Substitute, fit_substitutes
from hdselect.stats.applicability import ApplicabilityDomain

if TYPE_CHECKING:  # Prediction must not import scikit-learn.
    from hdselect.core.selector import Selector
    from hdselect.data.dataset import Dataset


def select_dataset_pipeline(
    dataset: Dataset, estimator: Selector, variables: list[str], competing_variables: Sequence[str]
) -> FeaturePipeline:
    """Return the pipeline that produces the `variables` of `estimator`, their substitutes and the domain's features."""
    substitutes = _fit_panel_substitutes(dataset, estimator)
    checked_names = {*variables, *competing_variables, *(item.name for items in substitutes.values() for item in items)}
    domain = select_domain(dataset, variables)
    names = dataset.X.columns.astype(object)  # `isin` on Arrow strings converts each value separately.
    X = dataset.X.loc[:, names.isin([*checked_names, *(domain.feature_names if domain else ())])]
    pipeline = dataset.pipeline.restrict_to_features(X)
    if dataset.markers is not None and len(dataset.markers):
        prepared_names = [
            name for transformer in dataset.pipeline.assay_transformers for name in transformer.output_names
        ]
        untransformed_markers = dataset.markers.drop([*dataset.pipeline.log_features, *prepared_names], errors="ignore")
        pipeline = replace(
            pipeline, markers=select_markers_to_save(untransformed_markers, dataset.X, X.columns.tolist())
        )
    origins = pipeline.column_origins.select_covariates(get_source_columns(dataset.covariates, dataset.encoding))
    strata_column = None
    if dataset.strata is not None:  # Their columns are sought in the sample tables first, and then in any table.
        stratum_origins = dict.fromkeys(str(dataset.strata.name).split(CROSSING_SEPARATOR))
        origins = replace(origins, covariates={**origins.covariates, **stratum_origins})
        strata_column = None if dataset.design.is_matched else str(dataset.strata.name)
    return replace(
        pipeline,
        ranges={name: feature_range for name, feature_range in pipeline.ranges.items() if name in checked_names},
        column_origins=origins,
        harmonization=fit_training_moments(dataset, X),
        strata_column=pipeline.strata_column or strata_column,
        substitutes=substitutes,
        optional_features=X.columns.difference(variables, sort=False).tolist(),
    )


def select_domain(dataset: Dataset, variables: list[str]) -> ApplicabilityDomain | None:
    """Return the applicability domain of `dataset`, or None if `variables` hold no predictor."""
    return None if set(variables) <= set(dataset.covariates) else dataset.applicability_domain


def _fit_panel_substitutes(dataset: Dataset, estimator: Selector) -> dict[str, list[Substitute]]:
    """Return the substitutes of a panel of single variables. Other estimators, and bands of a spectrum, have none."""
    if not hasattr(estimator, "substitutes_") or getattr(estimator, "band_width", 1) > 1:
        return {}
    return fit_substitutes(dataset, estimator.substitutes_)
