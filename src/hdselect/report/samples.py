"""The section on the samples: technical confounding, and a plot of the first principal components."""

from collections.abc import Callable

import pandas as pd

from hdselect.core.inputs import COMPETING_COLUMN
from hdselect.core.outcomes import Binary, Continuous, Multiclass, MultiOutput, OutcomeType, Survival
from hdselect.data.checks import confounding
from hdselect.data.dataset import Dataset
from hdselect.errors import format_option
from hdselect.io.messages import format_list
from hdselect.plot.samples import first_components
from hdselect.report.content import Figure, Section
from hdselect.report.wording import get_wording

# With fewer variables, two principal components summarise nothing.
_MIN_VARIABLE_COUNT = 3
# The values that colour the samples.
_COLOR_VALUES: dict[OutcomeType, Callable[[Dataset], pd.Series | None]] = {
    Continuous: lambda dataset: dataset.y.rename(dataset.outcome),
    Multiclass: lambda dataset: dataset.y.rename(dataset.outcome),
    Binary: lambda dataset: dataset.y.map(dict(enumerate(dataset.classes))),
    Survival: lambda dataset: _label_statuses(dataset.y),
    MultiOutput: lambda dataset: None,
}


def _label_statuses(y: pd.DataFrame) -> pd.Series:
    labels = y["event"].map({True: "Event", False: "Censored"})
    return labels.mask(y[COMPETING_COLUMN].astype(bool), "Competing event") if COMPETING_COLUMN in y else labels


def build_sample_sections(dataset: Dataset) -> list[Section]:
    """Return the section on whether a technical factor could explain the findings, unless the variables are too few."""
    if dataset.n_variables < _MIN_VARIABLE_COUNT:
        return []
    paragraphs = [note.text for note in dataset.notes if note.kind == "technical"]
    unrelated_factors = [
        f"{test.description[0].lower()}{test.description[1:]} (p = {test.p_value:.2f})"
        for test in dataset.confounding_tests
        if test.p_value > confounding.CONFOUNDING_ALPHA
    ]
    if unrelated_factors:
        paragraphs.append(f"Not clearly related to {dataset.outcome}: {format_list(unrelated_factors, 12)}.")
    outlier_notes = [note for note in dataset.notes if note.kind == "far_samples"]
    paragraphs += [note.text for note in outlier_notes]

    columns = confounding.sample_column_indices(dataset.n_variables, dataset.n_samples)
    subset = "the" if len(columns) == dataset.n_variables else f"{len(columns):,} evenly spaced"
    advice = f"{format_option('strata')} allows for those"
    if dataset.strata is not None:
        advice = f"the analysis allows for {dataset.strata.name}, but this figure does not"
    caption = (
        f"The samples on the first two principal components of {subset} standardised variables"
        f"{get_wording(dataset).sample_marking}. "
        f"Clusters that the outcome does not explain may be batches; {advice}."
    )
    colors = _COLOR_VALUES[dataset.kind](dataset)
    outlier_ids = [sample for note in outlier_notes for sample in note.items]
    figure = Figure(
        "samples", caption, lambda ax: first_components(dataset.X.iloc[:, columns], colors, outlier_ids, ax)
    )
    return [Section("The samples", [*paragraphs, figure])]
