"""Heat maps over sparse PLS's grid of K (components) and eta (sparsity)."""

from __future__ import annotations  # `inspect.signature` would otherwise evaluate the type-checking imports.

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from hdselect.arrays import Array
from hdselect.errors import InputError
from hdselect.plot import style
from hdselect.plot.labels import shorten_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from hdselect.core.selector import Selector

# With more columns, ticks are thinned and cells are not annotated. Heuristic: what fits the default figure.
_MAX_LABELLED_COLUMNS = 15
# The colour scale of errors ends at this multiple of their median. Heuristic: contrast against range.
_MAX_ERROR_TO_MEDIAN_RATIO = 2.0


def _draw_heat_map(
    ax: Axes, estimator: Selector, values: Array, label: str, *, is_count: bool = False, **image_style: Any
) -> None:
    """Draw `values`, of shape (n_etas, n_components), with a colour bar. With `is_count`, annotate the cells."""
    from matplotlib.ticker import MaxNLocator

    image = ax.imshow(values, aspect="auto", origin="lower", interpolation="none", **image_style)
    tick_step = math.ceil(len(estimator.components_) / _MAX_LABELLED_COLUMNS)
    ax.set_xticks(range(0, len(estimator.components_), tick_step), map(str, estimator.components_[::tick_step]))
    ax.set_yticks(range(len(estimator.etas_)), [f"{eta:g}" for eta in estimator.etas_])
    ax.set(xlabel="Components, K", ylabel="Sparsity, \N{GREEK SMALL LETTER ETA}")
    is_capped = np.nanmax(values) > image.get_clim()[1]
    ticks = MaxNLocator(6, integer=True) if is_count else None
    ax.figure.colorbar(image, ax=ax, label=label, ticks=ticks, extend="max" if is_capped else "neither")
    if is_count and tick_step == 1:
        for (row, column), value in np.ndenumerate(values):
            color = "white" if value < np.interp(0.55, [0, 1], image.get_clim()) else "black"
            ax.text(column, row, f"{value:.0f}", ha="center", va="center", color=color, size="small", in_layout=False)


def selection_map(estimator: Selector, variable: str | int | None = None, ax: Axes | None = None) -> Axes:
    """Plot how many variables each sparse PLS model of the grid selects.

    Parameters
    ----------
    estimator : fitted AllPossibleSPLS, SPLSCV or SPLSClassifier
    variable : str or int, optional
        For an `AllPossibleSPLS`: show instead the coefficient of this name or position, where it is chosen.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    counts = style.get_fitted_attribute(estimator, "n_selected_", "an AllPossibleSPLS, SPLSCV or SPLSClassifier")
    if variable is None:
        ax = style.prepare_axes(ax)
        _draw_heat_map(ax, estimator, counts, "Variables selected", is_count=True, cmap=style.SEQUENTIAL_COLORMAP)
        return ax
    grid_coef = style.get_fitted_attribute(estimator, "grid_coef_", "an AllPossibleSPLS")
    names = list(getattr(estimator, "feature_names_in_", []))
    if isinstance(variable, str) and variable not in names:
        raise InputError(f"variable={variable!r} is not a column of the X on which the estimator was fitted.")
    values = grid_coef[..., names.index(variable) if isinstance(variable, str) else variable]
    ax = style.prepare_axes(ax)
    if not values.any():
        return style.show_placeholder(ax, "No model of the grid chose this variable.")
    max_abs_coef = np.abs(values).max()
    label = "Standardised coefficient (grey: not chosen)"
    ax.set_facecolor(style.GRAY)
    _draw_heat_map(
        ax,
        estimator,
        np.where(values == 0, np.nan, values),
        label,
        cmap=style.DIVERGING_COLORMAP,
        vmin=-max_abs_coef,
        vmax=max_abs_coef,
    )
    ax.set_title(shorten_label(variable), loc="left", parse_math=False)
    return ax


def mspe_map(estimator: Selector, ax: Axes | None = None) -> Axes:
    """Plot the cross-validated error of each sparse PLS model of the grid; a star marks the minimum.

    Parameters
    ----------
    estimator : fitted SPLSCV or SPLSClassifier
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    if hasattr(estimator, "error_rate_"):
        errors = estimator.error_rate_
        label = "Cross-validated error rate"
    else:
        errors = style.get_fitted_attribute(estimator, "mspe_", "an SPLSCV or SPLSClassifier")
        label = "Cross-validated MSPE"
    ax = style.prepare_axes(ax)
    # A few models that fail badly would otherwise give all the others one colour.
    max_error = min(np.nanmax(errors), _MAX_ERROR_TO_MEDIAN_RATIO * np.nanmedian(errors)) or None
    _draw_heat_map(ax, estimator, errors, label, cmap=style.SEQUENTIAL_COLORMAP, vmax=max_error)
    column = list(estimator.components_).index(estimator.n_components_)
    row = list(estimator.etas_).index(estimator.eta_)
    ax.plot(column, row, "*", ms=13, mfc="white", mec="black", mew=0.7, clip_on=False)
    return ax
