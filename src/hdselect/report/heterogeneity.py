"""Whether the leading associations hold in every stratum."""

from functools import partial

import pandas as pd

from hdselect.data.dataset import Dataset
from hdselect.io.messages import format_count
from hdselect.plot import style
from hdselect.plot.forest import plot_forest
from hdselect.report.content import Figure, ReportPart, Section
from hdselect.report.design import pluralize_column
from hdselect.report.formatting import format_percentage
from hdselect.report.naming import apply_labels, format_variables
from hdselect.results.associations import Associations, compute_tested_units
from hdselect.results.validation import EFFECT_COLUMNS

# The forest plot has at most this many variables, and fewer if it would exceed this many rows; heuristics.
_MAX_VARIABLE_COUNT = 6
_MAX_ROW_COUNT = 40


def build_heterogeneity_part(associations: Associations, dataset: Dataset) -> ReportPart:
    """Return the section with the forest plot, and a warning on associations whose size differs between strata."""
    if associations.stratum_effects is None or dataset.strata is None:
        return ReportPart()
    column = str(dataset.strata.name)
    strata = pluralize_column(column)
    methods = f"Each variable's effects in the single {strata} were compared by Cochran's Q."
    p_values = associations.table["heterogeneity_p_value"][associations.associated_variables].dropna()
    if p_values.empty:
        return ReportPart(methods=[methods])
    alpha = associations.model.alpha
    differing = p_values.index[p_values <= alpha / len(p_values)]
    tested = format_count(len(p_values), "associated variable")
    criterion = f"test of heterogeneity at {format_percentage(alpha)}, corrected for their number"
    sentence = f"For {tested}, there is no clear sign that the effect differs between {strata} ({criterion})."
    if len(differing):
        sentence = (
            f"For {len(differing):,} of {tested}, the effect differs between {strata} ({criterion}): "
            f"{format_variables(dataset, differing, 5)}."
        )
    text = f"{sentence} stratum_effects.csv has every variable's effect in each {column}."
    section = Section(f"Does it hold in every {column}?", [text, _build_forest_figure(associations, dataset, column)])
    return ReportPart(findings=[sentence] if len(differing) else [], sections=[section], methods=[methods])


def _build_forest_figure(associations: Associations, dataset: Dataset, column: str) -> Figure:
    assert associations.stratum_effects is not None
    n_strata = associations.stratum_effects["stratum"].nunique()
    names = associations.associated_variables[: max(1, min(_MAX_VARIABLE_COUNT, _MAX_ROW_COUNT // (n_strata + 1)))]
    steps = compute_tested_units(dataset, names)["step"]
    frames = []
    for name, label in zip(names, apply_labels(names, dataset.labels), strict=True):
        overall = associations.table.loc[[name], EFFECT_COLUMNS].assign(label=label, is_overall=True)
        by_stratum = associations.stratum_effects.loc[[name]].rename(columns={"stratum": "label"})
        frame = pd.concat([overall, by_stratum.assign(is_overall=False)])
        frame[EFFECT_COLUMNS] *= steps[name]
        frames.append(frame)
    effects = pd.concat(frames)
    caption = (
        f"The most clearly associated variables, each tested alone: overall (diamond) and in each {column} (squares), "
        f"with {format_percentage(1 - associations.model.alpha)} intervals. An empty row has no estimate."
    )
    ratio_name = dataset.kind.ratio_name
    xlabel = f"{ratio_name or 'Slope'} per standard deviation (0/1 variables: 1 against 0)"
    draw = partial(plot_forest, effects, xlabel, bool(ratio_name))
    return Figure("forest", caption, draw, style.compute_figure_size(len(effects)))
