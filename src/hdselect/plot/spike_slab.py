"""Plots of a fitted SpikeSlab."""

from __future__ import annotations  # `inspect.signature` would otherwise evaluate the type-checking imports.

from typing import TYPE_CHECKING, Any

import numpy as np

from hdselect.core.selector import get_feature_names
from hdselect.plot import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from hdselect.methods.spike_slab.estimator import SpikeSlab


def posterior_intervals(estimator: SpikeSlab, X: Any = None, top: int = 20, ax: Axes | None = None) -> Axes:
    """Plot the posterior means and intervals of the best-ranked variables.

    Parameters
    ----------
    estimator : fitted SpikeSlab
    X : array or table, optional
        The X of the fit. With it, coefficients are per standard deviation, and so comparable.
    top : int
        The maximum number of variables to show.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    style.get_fitted_attribute(estimator, "coef_intervals_", "a SpikeSlab")
    table = estimator.summary().head(top)
    names = get_feature_names(estimator).tolist()
    feature_indices = [names.index(name) for name in table.index]
    scales = 1.0 if X is None else np.asarray(X)[:, feature_indices].astype(np.float64).std(axis=0, ddof=1)
    class_indices = np.searchsorted(estimator.classes_, table["marks"]) if "marks" in table else 0
    means = np.atleast_2d(estimator.own_coef_)[class_indices, feature_indices] * scales
    rows = np.arange(len(feature_indices))
    colors = np.where(means > 0, style.POSITIVE, style.NEGATIVE).tolist()
    ax = style.prepare_axes(ax, style.compute_figure_size(len(table)))
    ax.axvline(0, color=style.GRAY, linewidth=0.6)
    lower, upper = table[["lower", "upper"]].to_numpy().T * scales
    ax.hlines(rows, lower, upper, colors=colors)
    ax.scatter(means, rows, 20, np.where(table["selected"], colors, "white"), edgecolors=colors, zorder=3)
    style.set_row_labels(ax, table.index)
    effect_label = "Log odds of the class it marks" if "marks" in table else "Effect"
    effect_label = f"Log {estimator.kind_.ratio_name.lower()}" if estimator.kind_.ratio_name else effect_label
    unit = "unit" if X is None else "standard deviation"
    ax.set_xlabel(f"{effect_label} per {unit}: posterior mean and {100 * estimator.level:g}% interval")
    return ax
