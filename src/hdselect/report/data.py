"""What every report says about the data set."""

from pathlib import Path

from hdselect.core.outcomes import Continuous
from hdselect.data.checks.cohort_moments import HARMONIZED
from hdselect.data.dataset import Dataset
from hdselect.data.encoding import get_source_columns
from hdselect.data.outlier_notes import OUTLIER_NOTE_KINDS
from hdselect.io.messages import DataMessage, format_count, format_list
from hdselect.report.content import ReportPart, Section
from hdselect.report.design import describe_design
from hdselect.report.samples import build_sample_sections
from hdselect.report.wording import get_wording

# Below this many samples or events, the report warns of low power; a heuristic.
_MIN_ADEQUATE_COUNT = 30
# The same for the samples of the smallest class; a heuristic.
_MIN_ADEQUATE_CLASS_SIZE = 15


def describe_dataset(dataset: Dataset) -> str:
    """Return a sentence on the size, the files, the outcome and the covariates of `dataset`, and one on any design."""
    covariates = get_source_columns(dataset.covariates, dataset.encoding)
    adjustment = f", adjusted for {format_list(covariates)}" if covariates else ""
    files = [Path(file["path"]).name for file in dataset.inputs[: len(dataset.source.feature_sources)]]
    design = "" if dataset.design.is_independent else f" Design: {describe_design(dataset)}."
    sizes = (
        f"{format_count(dataset.n_samples, 'sample')} and {format_count(dataset.n_unprepared_variables, 'variable')}"
    )
    filtering = ""
    if dataset.n_variables < dataset.n_unprepared_variables:
        filtering = f", of which the preparation kept {dataset.n_variables:,}"
    return (
        f"{sizes} from {format_list(files)}{filtering}; {get_wording(dataset).type_name} "
        f"{dataset.outcome}{adjustment}.{design}"
    )


def describe_data_methods(dataset: Dataset) -> list[str]:
    """Return the sentences that open the methods paragraph: the data, and what was done to them."""
    sizes = f"{format_count(dataset.n_variables, 'candidate variable')} in {format_count(dataset.n_samples, 'sample')}"
    sentences = [f"We related {get_wording(dataset).methods_name} to {sizes}.", *_describe_preparation(dataset)]
    if dataset.encoding:
        sentences.append("Categorical variables were coded as 0/1 indicators.")
    covariates = get_source_columns(dataset.covariates, dataset.encoding)
    if covariates:
        sentences.append(f"All models were adjusted for {format_list(covariates, 30)}, which no selection could drop.")
    if not dataset.design.is_independent:
        sentences.append(f"The design was: {describe_design(dataset)}.")
    if dataset.groups is not None:
        sentences.append("Resampling kept each group intact.")
    if dataset.weights is not None:
        sentences.append("Samples were weighted.")
    return sentences


def _describe_preparation(dataset: Dataset) -> list[str]:
    """Return a sentence for each kind of data message that belongs in a paper."""

    def get_notes(*kinds: str) -> list[DataMessage]:
        return [note for note in dataset.notes if note.kind in kinds]

    def count_items(*kinds: str) -> int:
        return sum(len(note.items) for note in get_notes(*kinds))

    sentences = []
    conditions = [item for note in get_notes("where") for item in note.items]
    if conditions:
        sentences.append(f"Only samples with {' and '.join(conditions)} were used.")
    if get_notes("prepared"):
        sentences += [note.text for note in get_notes("prepared")]
        sentences.append("In any cross-validation, the preparation was repeated within each training set.")
    n_excluded = count_items("dropped_samples", "unmatched_samples")
    if n_excluded:
        sentences.append(f"We excluded {format_count(n_excluded, 'further sample')} for missing data.")
    n_removed = count_items("mostly_missing", "constant")
    if n_removed:
        sentences.append(
            f"We removed {format_count(n_removed, 'further variable')} for being constant or more than half missing."
        )
    n_imputed = sum(item["n_filled"] for note in get_notes("filled") for item in note.items)
    if n_imputed:
        categories = " (for categories, the most frequent level)" if dataset.encoding else ""
        sentences.append(
            f"Missing predictor values (n = {n_imputed:,}) were replaced by the variable's median{categories}."
        )
    n_winsorized = count_items(*OUTLIER_NOTE_KINDS)
    if n_winsorized:
        sentences.append(
            f"For model fitting, isolated values (n = {n_winsorized:,}) over three times as far from their variable's "
            "median as any of the rest were winsorised to the range of the rest; no sample was excluded for that."
        )
    sentences += [
        f"Each measured variable was standardised within each {note.items[0]}, without the outcome."
        for note in get_notes(HARMONIZED)
    ]
    if get_notes("below_limit"):
        sentences.append("Values below the limit of detection were set below the least measured value.")
    if get_notes("other_tissue"):
        sentences.append("Samples of other tissue types were left out.")
    return sentences


def build_data_part(dataset: Dataset) -> ReportPart:
    """Return the caveat on a small sample, and the diagnostics of the outcome and of the samples."""
    return ReportPart(
        caveats=_describe_low_power(dataset),
        diagnostics=[*_build_outcome_sections(dataset), *build_sample_sections(dataset)],
    )


def _describe_low_power(dataset: Dataset) -> list[str]:
    """Return a caveat if the samples, the events or the smallest class are few."""
    units = dataset.fit_data.units.outcome
    limiting_count, noun = units.get_limiting_count()
    averaging = "" if dataset.design.unit_ids is None else " after averaging replicates"
    if limiting_count < (_MIN_ADEQUATE_CLASS_SIZE if dataset.classes else _MIN_ADEQUATE_COUNT):
        return [f"With {limiting_count} {noun}{averaging}, only very strong effects can be found."]
    if len(units.weights) < _MIN_ADEQUATE_COUNT:
        return [f"With {len(units.weights)} samples{averaging}, only very strong effects can be found."]
    return []


def _build_outcome_sections(dataset: Dataset) -> list[Section]:
    """Return a section on the distribution of a single continuous outcome, and nothing for other outcomes."""
    if dataset.kind is not Continuous:
        return []
    y = dataset.y
    text = f"The outcome ranges from {y.min():.4g} to {y.max():.4g}, with mean {y.mean():.4g} and SD {y.std():.3g}."
    return [Section("The outcome", [text])]
