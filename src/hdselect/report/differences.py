"""The effects in the variables' own units: their columns, the volcano plot, and the plot of the values."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np
import pandas as pd

from hdselect.core.outcomes import Survival
from hdselect.data.dataset import Dataset
from hdselect.plot.annotations import compute_labelled_height
from hdselect.plot.labels import shorten_label
from hdselect.plot.values import OutcomeAxis, plot_values
from hdselect.plot.volcano import compute_volcano_points, volcano
from hdselect.report.content import Column, Figure
from hdselect.report.design import describe_comparison_scope
from hdselect.report.formatting import format_percentage
from hdselect.report.wording import get_wording
from hdselect.results.associations import Associations, get_mean_columns, get_observed_classes, get_tested_features
from hdselect.stats.clusters import count_distinct

# The plot of the values has the labelled variables, and the most clearly associated ones up to this many panels.
_PANEL_COUNT = 6
# With more classes, only variables.csv has the means.
_MAX_TABULATED_MEANS = 4
# The width of a class or of the outcome within a heading or an axis label, in character widths.
_MAX_NAME_WIDTH = 24


def get_difference_column(associations: Associations) -> str:
    """Return the column that the report shows as the difference between classes."""
    return "log2_fold_change" if associations.has_log2_scale else "mean_difference"


def get_difference_heading(associations: Associations) -> str:
    return "log2 fold change" if associations.has_log2_scale else "Difference"


def _describe_contrast(dataset: Dataset) -> str:
    classes = get_observed_classes(dataset)
    if len(classes) > 2:
        return "the class that stands out against the rest"
    reference, case = (shorten_label(label, _MAX_NAME_WIDTH) for label in classes)
    return f"{case} against {reference}"


def _describe_adjustment(dataset: Dataset) -> str:
    return describe_comparison_scope(dataset) + (", adjusted for the covariates" if dataset.covariates else "")


def describe_difference_columns(associations: Associations, dataset: Dataset) -> dict[str, Column]:
    """Return the descriptions of the difference and the class means; nothing for an outcome without classes."""
    if not dataset.classes:
        return {}
    name = get_difference_column(associations)
    is_log2 = associations.has_log2_scale
    scale = "on the log2 scale, where 1 is twofold" if is_log2 else "in the variable's own units"
    description = f"The difference in means {scale}: {_describe_contrast(dataset)}{_describe_adjustment(dataset)}."
    level = format_percentage(1 - associations.model.alpha)
    prefix = "" if is_log2 else "Difference "
    columns = {
        name: Column(get_difference_heading(associations), description, in_tooltip=True),
        f"{name}_lower": Column(
            f"{prefix}from".capitalize(), f"The lower end of its {level} confidence interval.", on_console=is_log2
        ),
        f"{name}_upper": Column(f"{prefix}to".capitalize(), "The upper end.", on_console=is_log2),
    }
    if len(dataset.classes) <= _MAX_TABULATED_MEANS:
        for label, mean_column in get_mean_columns(dataset).items():
            description = f"The unadjusted mean where {dataset.outcome} is {label}, with any gross outlier winsorised."
            columns[mean_column] = Column(f"Mean in {label}", description, on_console=False)
    return columns


def describe_difference_methods(associations: Associations, dataset: Dataset) -> list[str]:
    """Return the sentence of the methods paragraph on the differences between classes, if there are any."""
    if not dataset.classes:
        return []
    subject = "Log2 fold changes" if associations.has_log2_scale else "Differences between class means"
    return [
        f"{subject} came from a linear model of each variable on the class{_describe_adjustment(dataset)}; where an "
        "interval contradicted the variable's test, its end nearer to 0 was test-based."
    ]


def build_volcano_figure(associations: Associations, dataset: Dataset, labelled: Sequence[str]) -> Figure:
    """Return the volcano plot, which names the variables `labelled` beside the strongest."""
    model = associations.model
    caption = (
        "Each point is one variable, tested alone. Those further up have stronger evidence, and those further out "
        f"larger effects. {'Coloured ones pass' if model.selected_.any() else 'None passes'} at a false discovery "
        f"rate of {format_percentage(model.alpha)}."
    )
    xlabel = None
    if dataset.classes:
        quantity = "log2 fold change" if associations.has_log2_scale else "Difference in the variable's units"
        xlabel = f"{quantity}, {_describe_contrast(dataset)}"
    elif model.differences_ is not None:
        xlabel = f"Change in the variable, in its units, per SD of {shorten_label(dataset.outcome, _MAX_NAME_WIDTH)}"

    @cache
    def get_features() -> pd.DataFrame | None:
        return get_tested_features(dataset) if model.differences_ is None else None

    return Figure(
        "volcano",
        caption,
        lambda ax: volcano(model, get_features(), get_wording(dataset).quantity, ax, label=labelled, xlabel=xlabel),
        (6.5, compute_labelled_height(3.8, len(labelled))),
        lambda: compute_volcano_points(model, get_features()),
    )


def build_value_figures(associations: Associations, dataset: Dataset, labelled: Sequence[str]) -> list[Figure]:
    """Return the plot of the values of the variables `labelled` and of the leading ones; nothing if there are none."""
    leading = associations.associated_variables[:_PANEL_COUNT]
    names = list(dict.fromkeys([*labelled, *leading]))[: max(_PANEL_COUNT, len(labelled))]
    if not names:
        return []
    subjects = ["labelled"] * bool(labelled) + ["most clearly associated"] * (len(names) > len(labelled))
    outcome = _build_outcome_axis(dataset)
    point = "one sample" if dataset.design.unit_ids is None else "the mean of a sample's replicates"
    sentences = [f"The {' and the '.join(subjects)} variables, as analysed and unadjusted. Each point is {point}."]
    means = None
    if dataset.classes:
        means = associations.table.loc[names, list(get_mean_columns(dataset).values())].to_numpy().T
        is_limited = associations.table.loc[names, "effect_limited"].any()
        qualification = ", with any gross outlier winsorised" if is_limited else ""
        sentences.append(f"Bars are the {'' if dataset.weights is None else 'weighted '}class means{qualification}.")
    if outcome.is_censored is not None and outcome.is_censored.any():
        sentences.append("Hollow points did not have the event.")
    if outcome.groups is not None:
        sentences.append(f"Lines join the samples of one {'matched set' if dataset.groups is None else 'group'}.")
    units = dataset.fit_data.units
    values = pd.DataFrame(units.get_columns(dataset.X.columns.get_indexer(names))[units.row_indices], columns=names)
    return [Figure("values", " ".join(sentences), partial(plot_values, values, outcome, means))]


def _build_outcome_axis(dataset: Dataset) -> OutcomeAxis:
    """Return the outcome of the units that have weight, with the groups that hold several outcomes."""
    units = dataset.fit_data.units
    outcome = units.outcome.take(units.row_indices)
    design = units.design.take(units.row_indices)
    if isinstance(outcome, Survival):
        return OutcomeAxis(dataset.outcome, outcome.times, is_censored=outcome.values == 0)
    groups = design.blocks if design.is_matched else design.groups
    if groups is not None and count_distinct(pd.factorize(outcome.values)[0], groups).max() < 2:
        groups = None
    positions = outcome.values.astype(np.intp) if dataset.classes else outcome.values
    return OutcomeAxis(dataset.outcome, positions, get_observed_classes(dataset), groups=groups)
