"""The volcano plot: each variable's marginal effect against its p-value."""

from __future__ import annotations  # `inspect.signature` would otherwise evaluate the type-checking imports.

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hdselect.core.feature_scales import compute_effect_units
from hdselect.core.selector import get_feature_names
from hdselect.errors import InputError
from hdselect.plot import style
from hdselect.plot.annotations import annotate_variables, to_axes_fractions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from hdselect.methods.marginal.estimator import Marginal

# The strongest discoveries that are labelled unless others are requested. Heuristic: names against clutter.
_DEFAULT_LABEL_COUNT = 6
# Larger series are rasterised. Heuristic: editable vector points against the size of the SVG file.
_MAX_VECTOR_POINTS = 400
# Cells per axis; points within one cell are drawn once. Heuristic: cells smaller than a marker.
_DEDUPLICATION_GRID = 500
# Where the largest difference exceeds the typical size of the leading ones this many times, as with mixed units, the
# axis is logarithmic away from 0. Heuristic.
_MAX_LINEAR_RANGE = 30
_LEADING_COUNT = 20


def volcano(
    estimator: Marginal,
    X: Any = None,
    quantity: str | None = None,
    ax: Axes | None = None,
    *,
    label: Sequence[str] = (),
    xlabel: str | None = None,
) -> Axes:
    """Plot each variable's marginal effect against its p-value; colour the discoveries and label the strongest.

    The effect is `estimator.differences_`, in each variable's own units; for survival it is the hazard ratio.

    Parameters
    ----------
    estimator : Marginal
        Already fitted.
    X : array, table or sparse matrix, optional
        The X of the fit. With it, hazard ratios are per standard deviation, or 1 against 0, and so comparable.
    quantity : str, optional
        What a positive effect raises, such as "odds of relapse".
    ax : Axes, optional
    label : sequence of str, optional
        Variables to name beside the strongest.
    xlabel : str, optional
        The label of the x-axis, such as "log2 fold change".

    Returns
    -------
    Axes
    """
    style.get_fitted_attribute(estimator, "effects_", "a Marginal")
    points = compute_volcano_points(estimator, X)
    label = [label] if isinstance(label, str) else list(label)
    if unknown_names := [name for name in label if name not in points.index]:
        raise InputError(f"label names {unknown_names[0]!r}, which is not among the tested variables.")
    ax = style.prepare_axes(ax)
    _set_axes(ax, points, None if estimator.differences_ is not None else estimator.kind_.ratio_name)
    ax.set_xlabel(xlabel or _describe_x_axis(estimator, X is not None), parse_math=False)

    quantity = quantity or estimator.kind_.effect_quantity
    coordinates = points[["x", "y"]].to_numpy()
    cells = (to_axes_fractions(ax, coordinates) * _DEDUPLICATION_GRID).astype(np.int64) @ [_DEDUPLICATION_GRID + 1, 1]
    is_selected = points["selected"].to_numpy()
    is_negative = coordinates[:, 0] < 0
    for mask, color, text in (
        (~is_selected, style.LIGHT_GRAY, "Not associated"),
        (is_selected & is_negative, style.NEGATIVE, f"Lower {quantity}"),
        (is_selected & ~is_negative, style.POSITIVE, f"Higher {quantity}"),
    ):
        if mask.any():  # Overlapping points are drawn once.
            x, y = coordinates[mask][~pd.Index(cells[mask]).duplicated()].T
            ax.plot(x, y, "o", ms=3.5, mew=0, color=color, label=text, rasterized=len(x) > _MAX_VECTOR_POINTS)
    ax.axvline(0, color=style.GRAY, lw=0.6, zorder=0)
    strongest = points["y"][is_selected].nlargest(_DEFAULT_LABEL_COUNT).index
    annotate_variables(ax, list(dict.fromkeys([*label, *strongest])), points)
    style.add_legend_above(ax)
    return ax


def compute_volcano_points(estimator: Marginal, X: Any = None) -> pd.DataFrame:
    """Return the coordinates `x` and `y` and the mask `selected` of each tested variable, by name."""
    effects = estimator.differences_
    if effects is None:
        steps = 1 if X is None else compute_effect_units(X, estimator.design_)["step"].to_numpy()
        effects = estimator.effects_ * steps
    points = pd.DataFrame(
        {"x": effects, "y": -np.log10(estimator.p_values_), "selected": estimator.selected_},
        get_feature_names(estimator),
    )
    return points.iloc[np.delete(np.arange(len(points)), estimator.covariate_indices_)]


def _describe_x_axis(estimator: Marginal, has_scales: bool) -> str:
    if estimator.differences_ is None:
        unit = "standard deviation (0/1 variables: 1 against 0)" if has_scales else "unit"
        return f"{estimator.kind_.ratio_name} per {unit}"
    if estimator.kind_.has_classes:
        return "Difference between the classes, in the variable's units"
    return "Change in the variable, in its units, per SD of the outcome"


def _set_axes(ax: Axes, points: pd.DataFrame, ratio_name: str | None) -> None:
    """Set the scales and limits for `points`, whose x is a log ratio if there is a `ratio_name`."""
    magnitudes = points["x"].abs().to_numpy()
    max_effect = magnitudes.max() or 1
    leading = magnitudes[points["y"].reset_index(drop=True).nlargest(_LEADING_COUNT).index]
    typical_effect = np.median(leading[leading > 0]) if leading.any() else max_effect
    limit = 1.15 * max_effect
    if ratio_name:
        set_ratio_ticks(ax, limit)
    elif max_effect > _MAX_LINEAR_RANGE * typical_effect:
        limit = 2 * max_effect
        exponents = np.arange(np.ceil(np.log10(typical_effect)), np.log10(limit))
        ticks = 10 ** np.unique(exponents[[0, -1]])
        ax.set_xscale("symlog", linthresh=typical_effect, linscale=max(1, len(exponents) / 2))
        ax.set_xticks([*-ticks, 0, *ticks])
        ax.xaxis.set_major_formatter("{x:g}")
    ax.set(xlim=(-limit, limit), ylim=(0, 1.1 * max(points["y"].max(), 2)), ylabel="\N{MINUS SIGN}log10 p")


def set_ratio_ticks(ax: Axes, max_effect: float) -> None:
    """Label a log-ratio x-axis from -`max_effect` to `max_effect` with ratios, at the powers of a round base."""
    log_bases = np.log([1.01, 1.05, 1.1, 1.25, 1.5, 2, 4, 10, 100, 1e4])
    step = log_bases[min(int(np.searchsorted(log_bases, max_effect / 3)), len(log_bases) - 1)]
    n_ticks_per_side = min(int(max_effect / step), 3)
    if n_ticks_per_side:
        ax.set_xticks(step * np.arange(-n_ticks_per_side, n_ticks_per_side + 1))
    ax.xaxis.set_major_formatter(lambda value, _: f"{np.exp(min(value, 700)):.3g}")
