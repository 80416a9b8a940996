"""The phrases that describe the study design."""

from collections.abc import Sequence

import numpy as np

from hdselect.arrays import Array
from hdselect.data.dataset import Dataset
from hdselect.data.strata import SITE_WORDS, SUBJECT_WORDS, is_nested
from hdselect.io.messages import format_count
from hdselect.results.design import get_block_columns, get_group_column
from hdselect.stats.clusters import count_distinct

RELATIVE_SCORE_CAVEAT = "Such a score ranks the samples within a set, and gives no absolute risk or level."

# The column names that read as a noun. Any other is quoted as it is.
_NOUNS = SITE_WORDS | SUBJECT_WORDS | {"group", "family", "set", "litter", "tissue", "condition", "visit", "dose"}
_IRREGULAR_PLURALS = {
    "batch": "batches",
    "family": "families",
    "laboratory": "laboratories",
    "mouse": "mice",
    "person": "people",
    "strata": "strata",
    "stratum": "strata",
    "study": "studies",
    "subj": "subjects",
}


def pluralize_column(name: str) -> str:
    """Return the plural for the levels of the column `name`, such as "patients" or "levels of match_id"."""
    noun = name.lower()
    return _IRREGULAR_PLURALS.get(noun, f"{noun}s") if noun in _NOUNS else f"levels of {name}"


def format_block_scope(block_columns: Sequence[str]) -> str:
    """Return a phrase such as " within studies", with its leading space; "" without blocks."""
    return f" within {' and '.join(map(pluralize_column, block_columns))}" if block_columns else ""


def describe_comparison_scope(dataset: Dataset) -> str:
    """Return `format_block_scope` for `dataset`."""
    return format_block_scope(get_block_columns(dataset))


def describe_design(dataset: Dataset) -> str:
    """Return a phrase such as "12 patients, 2 tissues each, 3 replicates averaged; compared within patients"."""
    design = dataset.design
    location = ""
    if dataset.strata is not None and design.strata is not None:
        location = f" in {dataset.strata.nunique():,} {pluralize_column(str(dataset.strata.name))}"
    if design.groups is None:
        parts = [format_count(dataset.n_samples, "sample" if location else "independent sample") + location]
    else:
        n_groups = int(design.groups.max()) + 1
        if (
            design.strata is not None
            and design.strata.max() + 1 == n_groups
            and is_nested(design.groups, design.strata)
        ):
            location = ""  # The strata are the groups.
        parts = [f"{n_groups:,} {pluralize_column(get_group_column(dataset) or 'group')}{location}"]
        unit_counts = np.bincount(design.groups if design.unit_ids is None else design.groups[design.unit_rows])
        if unit_counts.max() > 1:
            parts.append(f"{_format_range(unit_counts)} {_name_units(dataset, design.groups, unit_counts)} each")
        if design.unit_ids is not None:
            parts.append(f"{_format_range(np.bincount(design.unit_ids))} replicates averaged")
    scope = describe_comparison_scope(dataset)
    return ", ".join(parts) + (f"; compared{scope}" if scope else "")


def _name_units(dataset: Dataset, groups: Array, unit_counts: Array) -> str:
    """Return the plural of the outcome if it is a noun and each unit of a group has another class; else "samples"."""
    if dataset.classes and dataset.outcome.lower() in _NOUNS:
        class_counts = count_distinct(dataset.target.stratification_labels, groups)
        if np.array_equal(class_counts, unit_counts):
            return pluralize_column(dataset.outcome)
    return "samples"


def _format_range(counts: Array) -> str:
    return f"{counts.min()} to {counts.max()}" if np.ptp(counts) else str(counts[0])
