"""The keys of model.npz, and the migration of its earlier formats.

Each table maps a key in the file to an attribute. The keys are permanent; the attributes can be renamed.
"""

from collections.abc import Mapping
from typing import Any

from hdselect.core.incidence import CompetingHazard
from hdselect.core.stratum_baselines import StratumBaselines
from hdselect.data.allele_harmonization import Marker
from hdselect.data.checks.distribution_shift import FeatureRange
from hdselect.data.column_origins import ColumnOrigins, infer_legacy_origins
from hdselect.data.encoding import CategoryEncoding
from hdselect.data.harmonization import Harmonization
from hdselect.data.pipeline import FeaturePipeline
from hdselect.data.raw_assay import FittedAssayTransformer
from hdselect.data.sample_hashes import SampleHashes
from hdselect.data.substitutes import Substitute
from hdselect.io.options import ReaderOptions
from hdselect.stats.applicability import ApplicabilityDomain
from hdselect.workflow.saved_model import SavedModel

FORMAT_VERSION = 3
ARRAY_KEYS = ("coef", "intercept", "positions")
"""The keys of `MODEL_KEYS` that are entries of the archive. All others are in its JSON header."""

MODEL_KEYS = {
    "method": "method",
    "family": "family",
    "outcomes": "outcomes",
    "classes": "classes",
    "variables": "variables",
    "selected": "selected",
    "n_features": "n_features",
    "coef": "coef",
    "intercept": "intercept",
    "positions": "feature_indices",
    "baseline_hazard": "baseline_hazard",
    "preparation": "pipeline",
    "sample_hashes": "sample_hashes",
    "domain": "domain",
    "baselines": "baselines",
    "is_relative": "is_relative",
    "prevalence": "prevalence",
    "stratum_prevalences": "stratum_prevalences",
    "competing_hazards": "competing_hazards",
    "covariates": "covariates",
    "role_options": "role_options",
}
PIPELINE_KEYS = {
    "landmarks": "orientation_feature_names",
    "n_unnamed": "headerless_column_count",
    "medians": "medians",
    "encoding": "encoding",
    "repeated": "original_names",
    "logged": "log_features",
    "log_outcome": "log_outcome",
    "ceiling": "outcome_ceiling",
    "files": "reader_options",
    "id_length": "id_length",
    "ranges": "ranges",
    "below_limit": "below_limit",
    "floors": "below_limit_substitutes",
    "codes": "label_codes",
    "prefixes": "prefixes",
    "prepared": "assay_transformers",
    "markers": "markers",
    "column_origins": "column_origins",
    "harmonization": "harmonization",
    "strata_column": "strata_column",
    "substitutes": "substitutes",
    "active_substitutes": "active_substitutes",
    "optional_features": "optional_features",
    "status_codes": "status_codes",
}
READER_OPTIONS_KEYS = {
    "transpose": "transpose",
    "id": "id",
    "object": "object",
    "encoding": "encoding",
    "sep": "sep",
    "decimal": "decimal",
    "header_row": "header_row",
    "na": "na",
    "pivot": "pivot",
    "variable_column": "variable_column",
    "value_column": "value_column",
}
CATEGORY_KEYS = {"levels": "levels", "commonest": "most_frequent_level", "has_reference": "has_reference"}
TRANSFORMER_KEYS = {
    "preparation": "preparation",
    "needed": "input_names",
    "kept": "output_names",
    "n_columns": "n_columns",
}
HARMONIZATION_KEYS = {
    "features": "feature_names",
    "moments": "moments",
    "stratum_moments": "stratum_moments",
    "estimates_moments": "estimates_moments",
}
DOMAIN_KEYS = {
    "features": "feature_names",
    "means": "means",
    "scales": "scales",
    "components": "components",
    "variances": "variances",
    "limits": "limits",
}
COLUMN_ORIGINS_KEYS = {
    "is_recorded": "is_recorded",
    "has_sample_tables": "has_sample_tables",
    "covariates": "covariates",
    "roles": "roles",
    "name_collisions": "name_collisions",
}
BASELINES_KEYS = {"column": "column", "labels": "labels", "offsets": "offsets", "hazards": "cumulative_hazards"}
COMPETING_HAZARD_KEYS = {
    "variables": "variables",
    "positions": "feature_indices",
    "coef": "coef",
    "intercept": "intercept",
    "baseline_hazard": "baseline_hazard",
    "baselines": "baselines",
}
SAMPLE_HASHES_KEYS = {
    "blocks": "blocks",
    "levels": "levels",
    "hashes": "hashes",
    "bits": "bits",
    "subjects": "subjects",
}


def encode_model(model: SavedModel) -> dict[str, Any]:
    """Return `model` as JSON values and arrays. A named tuple, such as a `Marker`, becomes a list, in field order."""
    pipeline = model.pipeline
    hashes = model.sample_hashes
    pipeline_record = _encode_fields(pipeline, PIPELINE_KEYS) | {
        "encoding": {name: _encode_fields(category, CATEGORY_KEYS) for name, category in pipeline.encoding.items()},
        "files": _encode_fields(pipeline.reader_options, READER_OPTIONS_KEYS),
        "prepared": [
            _encode_fields(transformer, TRANSFORMER_KEYS) | {"preparation": transformer.preparation.state()}
            for transformer in pipeline.assay_transformers
        ],
        "column_origins": _encode_fields(pipeline.column_origins, COLUMN_ORIGINS_KEYS),
        "harmonization": pipeline.harmonization and _encode_fields(pipeline.harmonization, HARMONIZATION_KEYS),
    }
    encoded_baselines = model.baselines and _encode_fields(model.baselines, BASELINES_KEYS)
    encoded_hashes = None if hashes is None else _encode_fields(hashes, SAMPLE_HASHES_KEYS)
    return _encode_fields(model, MODEL_KEYS) | {
        "preparation": pipeline_record,
        "sample_hashes": encoded_hashes,
        "domain": model.domain and _encode_fields(model.domain, DOMAIN_KEYS),
        "baselines": encoded_baselines,
        "competing_hazards": list(map(_encode_competing_hazard, model.competing_hazards)),
    }


def decode_model(record: dict[str, Any], version: int) -> dict[str, Any]:
    """Return the arguments of `SavedModel` from a `record` in format `version`."""
    record = _migrate_record(record, version)
    pipeline_record = record["preparation"]
    hashes = record["sample_hashes"]
    pipeline_record |= {
        "encoding": {
            name: CategoryEncoding(**_decode_fields(item, CATEGORY_KEYS))
            for name, item in pipeline_record["encoding"].items()
        },
        "files": ReaderOptions(**_decode_fields(pipeline_record["files"], READER_OPTIONS_KEYS)),
        "ranges": {name: FeatureRange(*values) for name, values in pipeline_record["ranges"].items()},
        "markers": {name: Marker(*values) for name, values in pipeline_record["markers"].items()},
        "prepared": list(map(_decode_transformer, pipeline_record["prepared"])),
        "column_origins": ColumnOrigins(**_decode_fields(pipeline_record["column_origins"], COLUMN_ORIGINS_KEYS)),
    }
    pipeline_record |= _decode_cohort_fields(pipeline_record)
    if domain := record.get("domain"):
        record["domain"] = ApplicabilityDomain(**_decode_fields(domain, DOMAIN_KEYS))
    record["preparation"] = FeaturePipeline(**_decode_fields(pipeline_record, PIPELINE_KEYS))
    record["sample_hashes"] = hashes and SampleHashes(**_decode_fields(hashes, SAMPLE_HASHES_KEYS))
    if baselines := record.get("baselines"):
        record["baselines"] = StratumBaselines(**_decode_fields(baselines, BASELINES_KEYS))
    record["competing_hazards"] = list(map(_decode_competing_hazard, record.get("competing_hazards", ())))
    return _decode_fields(record, MODEL_KEYS)


def _encode_competing_hazard(hazard: CompetingHazard) -> dict[str, Any]:
    baselines = hazard.baselines and _encode_fields(hazard.baselines, BASELINES_KEYS)
    return _encode_fields(hazard, COMPETING_HAZARD_KEYS) | {"baselines": baselines}


def _decode_competing_hazard(record: dict[str, Any]) -> CompetingHazard:
    baselines = record["baselines"] and StratumBaselines(**_decode_fields(record["baselines"], BASELINES_KEYS))
    return CompetingHazard(**_decode_fields(record | {"baselines": baselines}, COMPETING_HAZARD_KEYS))


def _decode_cohort_fields(record: Mapping[str, Any]) -> dict[str, Any]:
    """Return the training moments and the substitutes of a pipeline's `record`. Formats 1 and 2 have neither."""
    harmonization = record.get("harmonization")
    return {
        "harmonization": harmonization and Harmonization(**_decode_fields(harmonization, HARMONIZATION_KEYS)),
        "substitutes": {
            member: [Substitute(*values) for values in items] for member, items in record.get("substitutes", {}).items()
        },
        "active_substitutes": {
            member: Substitute(*values) for member, values in record.get("active_substitutes", {}).items()
        },
    }


def _migrate_record(record: dict[str, Any], version: int) -> dict[str, Any]:
    """Add the keys that later formats introduced, unless the attribute's default applies."""
    if version < 3:
        origins = _encode_fields(infer_legacy_origins(record["outcomes"], record["variables"]), COLUMN_ORIGINS_KEYS)
        defaults = {"files": {}, "ranges": {}, "markers": {}, "prepared": [], "column_origins": origins}
        record = record | {"preparation": defaults | record["preparation"], "sample_hashes": None}
    return record


def _decode_transformer(record: dict[str, Any]) -> FittedAssayTransformer:
    from hdselect.preprocessing import restore  # Only a model with a preparation imports scikit-learn.

    return FittedAssayTransformer(
        **_decode_fields(record | {"preparation": restore(record["preparation"])}, TRANSFORMER_KEYS)
    )


def _encode_fields(instance: Any, keys: Mapping[str, str]) -> dict[str, Any]:
    return {key: getattr(instance, attribute) for key, attribute in keys.items()}


def _decode_fields(record: Mapping[str, Any], keys: Mapping[str, str]) -> dict[str, Any]:
    return {keys[key]: value for key, value in record.items()}
