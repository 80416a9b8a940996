"""The figures that several methods' reports share."""

from functools import partial

import numpy as np
import pandas as pd

from hdselect.core.selector import Selector
from hdselect.data.dataset import Dataset
from hdselect.plot.style import compute_figure_size
from hdselect.plot.variables import (
    MAX_CORRELATED_FEATURES,
    compute_square_figure_size,
    correlations,
    get_coefficient_signs,
    plot_ranked_bars,
    resolve_score_column,
)
from hdselect.report.content import Figure
from hdselect.report.wording import get_wording
from hdselect.results.analysis import AnalysisResult

# The number of best-ranked variables in a figure. More would not fit beside the text on one screen.
MAX_PLOTTED_VARIABLES = 20


def describe_effect_quantity(result: AnalysisResult) -> str:
    """Return what a positive effect raises, for legends. It names the class or event if effects were estimated."""
    if result.associations is None:
        return result.dataset.kind.effect_quantity
    return get_wording(result.dataset).quantity


def build_ranking_figure(
    estimator: Selector, variables: pd.DataFrame, quantity: str, by: str | None = None, label: str | None = None
) -> Figure:
    """Return bars for the best-ranked variables, by the column `by` of `estimator.summary()`, on an axis `label`.

    The colour is the sign of the column `effect` of `variables`, or else of the coefficient. `quantity` is what a
    positive sign raises.
    """
    table = estimator.summary().head(MAX_PLOTTED_VARIABLES)
    column = resolve_score_column(table, by)
    has_weight = (table[column].fillna(0) != 0) | table["selected"]
    if has_weight.any():
        table = table[has_weight]  # The others are tied, and are in the order of the file.

    signs = get_coefficient_signs(estimator, table)
    color_meaning = "the sign of the coefficient, with the others held fixed"
    if signs.any() and "effect" in variables:
        signs = np.sign(variables["effect"].reindex(table.index).fillna(0).to_numpy(np.float64))
        color_meaning = "the direction of each variable's own association with the outcome, not of its coefficient"

    caption = _describe_ranked_rows(table["selected"])
    if not table[column].fillna(0).any():
        caption = "No variable has any weight in this model, so there is no ranking to draw."
    elif signs.any():
        caption += f" Colour is {color_meaning}."
    draw = partial(plot_ranked_bars, table, column, signs, quantity, label)
    return Figure("ranking", caption, draw, compute_figure_size(len(table)))


def _describe_ranked_rows(is_selected: pd.Series) -> str:
    """Return the start of the ranking's caption, from the mask `is_selected` of its rows."""
    subject = "The best-ranked variables, down to the last with any weight"
    if len(is_selected) == MAX_PLOTTED_VARIABLES:
        subject = f"The {MAX_PLOTTED_VARIABLES} best-ranked variables"
    if is_selected.all():
        return f"{subject}. Each was selected."
    return f"{subject}. {'Filled bars were selected.' if is_selected.any() else 'None was selected.'}"


def build_correlation_figures(estimator: Selector, dataset: Dataset) -> list[Figure]:
    """Return a heat map of the correlations among the selected variables, or nothing for fewer than two."""
    n_selected = int(estimator.selected_.sum())
    if n_selected < 2:
        return []
    subset = "the"
    if n_selected > MAX_CORRELATED_FEATURES:
        subset = f"the {MAX_CORRELATED_FEATURES} best-ranked of the {n_selected:,}"
    caption = (
        f"Correlations among {subset} selected variables, with similar ones placed together. "
        "Variables in one dark block carry much the same information."
    )
    size = compute_square_figure_size(min(n_selected, MAX_CORRELATED_FEATURES))
    return [Figure("correlations", caption, lambda ax: correlations(estimator, dataset.X, ax=ax), size)]
