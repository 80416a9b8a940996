"""Plots with a row or a point per variable."""

from __future__ import annotations  # `inspect.signature` would otherwise evaluate the type-checking imports.

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from hdselect.arrays import Array
from hdselect.core.matrices import as_column_indexable
from hdselect.core.selector import get_feature_names
from hdselect.errors import InputError
from hdselect.plot import style
from hdselect.plot.labels import estimate_text_width, shorten_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from hdselect.core.selector import Selector
    from hdselect.methods.hilasso.estimator import HiLasso

MAX_CORRELATED_FEATURES = 30
"""The default number of variables in the correlation map. Heuristic: more labels would be illegible."""
SCORE_LABELS = {
    "importance": "Importance (mean absolute standardised coefficient)",
    "inclusion_probability": "Inclusion probability",
    "percent_chosen": "Models that chose the variable (%)",
}
# A variable that was not selected has no coefficient, but the second of these columns still gives its sign.
_SIGN_COLUMNS = ("coefficient", "bootstrap_coefficient")
# The ranks drawn, and the points from which a series is rasterised. Heuristic: detail against file size.
_MAX_POINTS = 400
# With wider labels, the columns of the correlation map are numbered. Heuristic, in character widths.
_MAX_COLUMN_LABEL_WIDTH = 14
# The row labels of that map leave it at least a third of the report's figure width.
_MAX_MAP_LABEL_WIDTH = 32
# The width of the colour bar with its labels, in character widths.
_COLOR_BAR_WIDTH = 10


def _get_feature_indices(estimator: Selector, table: pd.DataFrame) -> Array:
    """Return the column of X of each row of `table`, which is indexed by variable name."""
    feature_indices: Array = pd.Index(get_feature_names(estimator)).get_indexer(table.index)
    return feature_indices


def _extract_dense_columns(X: Any, feature_indices: Array) -> Array:
    """Return the columns `feature_indices` of X as a dense float64 array."""
    block = as_column_indexable(X)[:, feature_indices]
    return np.asarray(block.toarray() if sparse.issparse(block) else block, dtype=np.float64)


def ranking(
    estimator: Selector, top: int = 20, by: str | None = None, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the best-ranked variables as bars, coloured by the sign of the coefficient and hollow unless selected.

    Parameters
    ----------
    estimator : any fitted estimator of hdselect
    top : int
        The maximum number of variables to show.
    by : str, optional
        The column of `summary()` to draw; by default the method's own score.
    label : str, optional
        The label of the x-axis.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    style.get_fitted_attribute(estimator, "coef_", "one of hdselect's estimators")
    table = estimator.summary().head(top)
    signs = get_coefficient_signs(estimator, table)
    return plot_ranked_bars(table, resolve_score_column(table, by), signs, estimator.kind_.effect_quantity, label, ax)


def resolve_score_column(table: pd.DataFrame, by: str | None = None) -> str:
    """Return the column name `by`, or by default that of the method's own score in `table`."""
    by = by or next((name for name in SCORE_LABELS if name in table), "coefficient")
    if by not in table:
        raise InputError(f"by must be one of {', '.join(table.columns)}; got {by!r}.")
    return by


def get_coefficient_signs(estimator: Selector, table: pd.DataFrame) -> Array:
    """Return the sign of the coefficient of each row of `table`; 0 if it has none."""
    signs = np.zeros(len(table))
    if np.ndim(estimator.coef_) == 1 or len(estimator.coef_) == 1:  # Several outcomes have no single sign.
        for name in _SIGN_COLUMNS:
            if name in table:
                signs = np.where(signs == 0, np.sign(table[name].fillna(0)), signs)
    return signs


def plot_ranked_bars(
    table: pd.DataFrame, by: str, signs: Array, quantity: str, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a bar of column `by` for each row of `table`. A sign of 1 means that `quantity` rises with the variable."""
    from matplotlib.patches import Patch

    ax = style.prepare_axes(ax, style.compute_figure_size(len(table)))
    lengths = table[by].abs().fillna(0).to_numpy(np.float64)
    if not lengths.any():
        return style.show_placeholder(ax, "No variable has any weight in this model.")
    colors = np.array([style.GRAY, style.POSITIVE, style.NEGATIVE])[signs.astype(int)]
    is_selected = table["selected"].to_numpy()
    ax.barh(range(len(table)), lengths, 0.7, color=np.where(is_selected, colors, "white"), edgecolor=colors)
    style.set_row_labels(ax, table.index)
    ax.set_xlabel(label or SCORE_LABELS.get(by, f"Absolute {by.replace('_', ' ')}"))
    legend_entries = [
        (style.POSITIVE, style.POSITIVE, f"Higher {quantity}", (signs > 0).any()),
        (style.NEGATIVE, style.NEGATIVE, f"Lower {quantity}", (signs < 0).any()),
        ("white", style.FOREGROUND, "Not selected", not is_selected.all()),
    ]
    style.add_legend_above(
        ax,
        [
            Patch(facecolor=face, edgecolor=edge, label=text)
            for face, edge, text, is_shown in legend_entries
            if is_shown
        ],
    )
    return ax


def permutations(estimator: HiLasso, ax: Axes | None = None) -> Axes:
    """Plot Hi-LASSO's importances in decreasing order, over the range of the permuted outcomes at each rank.

    Parameters
    ----------
    estimator : fitted HiLasso
        The range is over its `n_permutations`; 19 give an informative band.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    null_importances = style.get_fitted_attribute(estimator, "null_importances_", "a HiLasso with the permutation test")
    ax = style.prepare_axes(ax)
    candidates = np.delete(np.arange(null_importances.shape[1]), estimator.covariate_indices_)
    order = candidates[np.argsort(-estimator.importances_[candidates], kind="stable")]
    # On a logarithmic axis, most of 20,000 ranks would overlap.
    ranks = np.unique(np.geomspace(1, len(order), _MAX_POINTS).round().astype(int))
    null_by_rank = np.array([np.sort(row[candidates])[-ranks] for row in null_importances])
    band_label = (
        f"{len(null_importances)} permuted outcomes (range)" if len(null_importances) > 1 else "A permuted outcome"
    )
    ax.fill_between(
        ranks, null_by_rank.min(axis=0), null_by_rank.max(axis=0), color=style.GRAY, alpha=0.35, lw=0, label=band_label
    )
    ax.plot(ranks, np.median(null_by_rank, axis=0), color=style.GRAY, lw=1, marker="_" if len(order) == 1 else "")
    is_selected = estimator.selected_[order]
    for drawn_ranks, color, face, text in (
        (ranks[~is_selected[ranks - 1]], style.FOREGROUND, "none", "Not selected"),
        (np.flatnonzero(is_selected) + 1, style.ACCENT, style.ACCENT, "Selected"),
    ):
        if len(drawn_ranks):
            heights = estimator.importances_[order[drawn_ranks - 1]]
            is_rasterized = len(drawn_ranks) > _MAX_POINTS
            ax.plot(drawn_ranks, heights, "o", ms=4, mew=0.6, mec=color, mfc=face, label=text, rasterized=is_rasterized)
    ax.set(xscale="log", xlabel="Rank", ylabel="Importance")
    ax.set_ylim(bottom=0)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.xaxis.set_minor_formatter("")
    style.add_legend_above(ax)
    return ax


def bootstrap_spread(estimator: HiLasso, X: Any = None, top: int = 20, ax: Axes | None = None) -> Axes:
    """Plot the mean and standard deviation of the top coefficients over Hi-LASSO's bootstrap replicates.

    The bars are not confidence intervals.

    Parameters
    ----------
    estimator : fitted HiLasso
    X : array or table, optional
        The X of the fit. With it, coefficients are per standard deviation, and so comparable.
    top : int
        The maximum number of variables to show.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    stds = style.get_fitted_attribute(estimator, "bootstrap_sd_", "a HiLasso")
    table = estimator.summary().head(top)
    ax = style.prepare_axes(ax, style.compute_figure_size(len(table)))
    feature_indices = _get_feature_indices(estimator, table)
    scales = 1.0 if X is None else _extract_dense_columns(X, feature_indices).std(axis=0, ddof=1)
    means = estimator.bootstrap_coef_[feature_indices] * scales
    stds = stds[feature_indices] * scales
    rows = np.arange(len(table))
    colors = np.where(means >= 0, style.POSITIVE, style.NEGATIVE)
    ax.axvline(0, color=style.GRAY, lw=0.8)
    ax.hlines(rows, means - stds, means + stds, colors.tolist(), lw=1.4)
    ax.scatter(means, rows, 26, np.where(table["selected"], colors, "white"), edgecolors=colors.tolist(), zorder=3)
    style.set_row_labels(ax, table.index)
    ax.set_xlabel(f"Coefficient per {'unit' if X is None else 'standard deviation'} (mean ± SD over draws)")
    return ax


def correlations(estimator: Selector, X: Any, top: int = MAX_CORRELATED_FEATURES, ax: Axes | None = None) -> Axes:
    """Plot the correlations among the best-ranked selected variables, ordered by hierarchical clustering.

    Parameters
    ----------
    estimator : any fitted estimator of hdselect
    X : array or table
        The X of the fit.
    top : int
        The maximum number of variables to show.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    from scipy.cluster.hierarchy import leaves_list, linkage

    style.get_fitted_attribute(estimator, "coef_", "one of hdselect's estimators")
    table = estimator.summary().query("selected").head(top)
    ax = style.prepare_axes(ax, compute_square_figure_size(len(table)))
    if len(table) < 2:
        return style.show_placeholder(ax, "Fewer than two variables were selected.")
    with np.errstate(invalid="ignore", divide="ignore"):
        correlation_matrix = np.nan_to_num(
            np.corrcoef(_extract_dense_columns(X, _get_feature_indices(estimator, table)), rowvar=False)
        )
    order = leaves_list(linkage(1 - np.abs(correlation_matrix[np.triu_indices(len(correlation_matrix), 1)]), "average"))
    image = ax.imshow(
        correlation_matrix[np.ix_(order, order)],
        style.DIVERGING_COLORMAP,
        vmin=-1,
        vmax=1,
        interpolation="none",
        aspect="auto",
    )
    names = shorten_labels(table.index[order], _MAX_MAP_LABEL_WIDTH)
    style.set_row_labels(ax, table.index[order], _MAX_MAP_LABEL_WIDTH)
    # A rotated label is about as wide as 2.3 characters, and a number of two digits as 3.
    column_width = (style.estimate_axes_width(ax) - _COLOR_BAR_WIDTH) / len(names)
    if max(map(estimate_text_width, names)) > _MAX_COLUMN_LABEL_WIDTH or column_width < 2.3:
        ax.set_yticklabels([f"{name} [{number}]" for number, name in enumerate(names, start=1)], parse_math=False)
        columns = range(0, len(names), math.ceil(3 * len(names) / (style.estimate_axes_width(ax) - _COLOR_BAR_WIDTH)))
        ax.set_xticks(columns, [str(column + 1) for column in columns])
        ax.set_xlabel("The same variables, by number")
    else:
        ax.set_xticks(range(len(names)), names, rotation=90, parse_math=False)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.figure.colorbar(image, cax=ax.inset_axes((1.04, 0.15, 0.04, 0.7)), label="Pearson correlation", ticks=[-1, 0, 1])
    return ax


def compute_square_figure_size(n_rows: int) -> tuple[float, float]:
    """Return a figure size, in inches, for a map with `n_rows` labelled rows and columns."""
    return 6.5, max(3.6, 0.9 + 0.14 * n_rows)
