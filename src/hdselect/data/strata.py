"""Turn the columns that name a site, a batch or a matched set into the strata of a `Dataset`."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from hdselect.arrays import Array
from hdselect.core.stratum_baselines import CROSSING_SEPARATOR
from hdselect.data.dataset import Dataset, decode_categories
from hdselect.data.encoding import CategoryEncoder, build_singleton_notes, get_source_columns
from hdselect.data.inference.coded_categories import get_head_word, has_several_words
from hdselect.io import cells
from hdselect.io.column_lookup import match_names
from hdselect.io.messages import DataMessage, format_count
from hdselect.stats.clusters import count_distinct

SITE_WORDS = frozenset(
    {"site", "batch", "centre", "center", "plate", "scanner", "cohort", "study", "hospital", "clinic", "lab"}
    | {"laboratory", "chip", "slide", "lane", "flowcell", "platform", "run", "dataset", "stratum", "strata", "block"}
)
SUBJECT_WORDS = frozenset(
    {"patient", "subject", "subj", "participant", "individual", "person", "donor", "animal", "mouse", "twin", "pair"}
)
# Any categorical covariate is a matched set if it has this many levels, of at most this mean size; heuristics. One
# indicator per level would inflate log odds ratios by a quarter or more.
_MIN_SET_COUNT = 8
_MAX_MEAN_SET_SIZE = 5
# With fewer levels, a column such as "donor" is a batch, of which too few exist to resample; a heuristic.
_MIN_SUBJECT_COUNT = 5


def is_site_name(name: str) -> bool:
    """Return whether the column `name` suggests a site, study or batch."""
    return get_head_word(name) in SITE_WORDS


def is_nested(inner: Array, outer: Array) -> bool:
    """Return whether each label of `inner` occurs with only one label of `outer`."""
    return bool(count_distinct(pd.factorize(outer)[0], pd.factorize(inner)[0]).max() == 1)


def add_strata(dataset: Dataset, labels: pd.Series) -> Dataset:
    """Return `dataset` with its samples compared only within `labels`, and within any strata that it already has."""
    strata = dataset.strata
    if strata is None or is_nested(labels.to_numpy(), strata.to_numpy()):
        strata = labels
    elif not is_nested(strata.to_numpy(), labels.to_numpy()):
        name = f"{strata.name}{CROSSING_SEPARATOR}{labels.name}"
        strata = (strata.astype(str) + CROSSING_SEPARATOR + labels.to_numpy()).rename(name)
    return replace(dataset, strata=strata)


def extract_covariate(dataset: Dataset, column: str) -> tuple[Dataset, pd.Series]:
    """Return `dataset` without the covariate `column`, and that column's labels as text under its name in the file."""
    category = dataset.encoding.get(column)
    names = category.get_feature_names(column) if category else [column]
    values = decode_categories(dataset, names)[column].to_numpy()
    labels = values if category else cells.map_unique(cells.format_cell, values)
    file_name = dataset.pipeline.column_origins.get_file_name(column)
    dataset = dataset.drop_columns(names)
    encoding_notes = CategoryEncoder(dict(dataset.encoding)).build_notes()
    notes = [new for note in dataset.notes for new in (encoding_notes if note.kind == "encoded" else [note])]
    return replace(dataset, notes=notes), pd.Series(labels, dataset.X.index, name=file_name)


def resolve_strata(dataset: Dataset, kept_covariates: Collection[str] = ()) -> Dataset:
    """Return `dataset` with the strata and groups that its covariates imply, apart from `kept_covariates`."""
    covariates = [
        name for name in get_source_columns(dataset.covariates, dataset.encoding) if name not in kept_covariates
    ]
    dataset = convert_covariates_to_strata(dataset, covariates, match_names(dataset.source.numeric, covariates))
    return group_by_subject_strata(dataset)


def convert_covariates_to_strata(dataset: Dataset, columns: Sequence[str], quantities: Collection[str]) -> Dataset:
    """Return `dataset` with those of the covariates `columns` that name a site or a pair as strata, with a note.

    A column stays a covariate if it is among `quantities`, or if it would split a group or cross the strata, since
    fewer samples could then be compared.
    """
    candidates = [column for column in columns if column not in quantities and _is_block_column(dataset, column)]
    level_counts = {column: extract_covariate(dataset, column)[1].nunique() for column in candidates}
    for column in sorted(candidates, key=level_counts.__getitem__, reverse=True):
        remaining, labels = extract_covariate(dataset, column)
        if _is_compatible(dataset, labels.to_numpy()):
            text = (
                f"The covariate {labels.name} gives {format_count(level_counts[column], 'stratum', 'strata')}: each "
                "has its own baseline, and samples are compared only within one."
            )
            remaining = replace(remaining, notes=_remove_covariate_notes(remaining.notes, column))
            dataset = add_strata(remaining, labels).with_notes(DataMessage("strata", text, [labels.name]))
    return dataset


def _remove_covariate_notes(notes: Sequence[DataMessage], column: str) -> list[DataMessage]:
    """Return `notes` without those on the coding of `column`. In matched sets, a level of one sample is no error."""
    retained = []
    for note in notes:
        if note.kind == "lone_categories":
            retained += build_singleton_notes([item for item in note.items if not item.startswith(f"{column}=")])
        elif (note.kind, note.items) != ("coded_covariate", [column]):
            retained.append(note)
    return retained


def _is_block_column(dataset: Dataset, column: str) -> bool:
    """Return whether the covariate `column` holds labels, and has the name of a site or pair or very small levels."""
    name = dataset.pipeline.column_origins.get_file_name(column)
    word = get_head_word(name)
    if category := dataset.encoding.get(column):
        level_count = len(category.levels)
        if level_count >= max(_MIN_SET_COUNT, dataset.n_samples / _MAX_MEAN_SET_SIZE):
            return True
    else:
        levels = np.unique(dataset.X[column].to_numpy(np.float64))
        level_count = len(levels)
        # A longer name may be a quantity, such as age_of_patient. The reader has encoded those that are categories.
        may_be_quantity = level_count > 2 and has_several_words(name)
        if (levels % 1).any() or level_count > dataset.n_samples / 2 or may_be_quantity:
            return False
    # With two values, "patient" is a diagnosis and "twin" a trait.
    return word in SITE_WORDS or (word in SUBJECT_WORDS and level_count > 2)


def _is_compatible(dataset: Dataset, labels: Array) -> bool:
    """Return whether `labels` split no group of `dataset`, and are nested in its strata or contain them."""
    if dataset.groups is not None and not is_nested(dataset.groups, labels):
        return False
    if dataset.strata is None:
        return True
    strata = dataset.strata.to_numpy()
    return is_nested(labels, strata) or is_nested(strata, labels)


def group_by_subject_strata(dataset: Dataset) -> Dataset:
    """Return `dataset` with its strata as groups too if they are subjects, whose rows may be replicates."""
    strata = dataset.strata
    if strata is None or dataset.groups is not None or dataset.source.independent:
        return dataset
    if get_head_word(str(strata.name)) not in SUBJECT_WORDS or strata.nunique() < _MIN_SUBJECT_COUNT:
        return dataset
    return replace(dataset, groups=strata.to_numpy())
