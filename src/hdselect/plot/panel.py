"""Plots of a fitted Panel."""

from __future__ import annotations  # `inspect.signature` would otherwise evaluate the type-checking imports.

from typing import TYPE_CHECKING

from hdselect.plot import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from hdselect.methods.panel.estimator import Panel


def size_curve(estimator: Panel, label: str = "Held-out score", ax: Axes | None = None) -> Axes:
    """Plot the held-out score against the panel's size, with one standard error, and the full model's score.

    Parameters
    ----------
    estimator : Panel
        Fitted with folds.
    label : str
        The label of the y-axis.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    curve = style.get_fitted_attribute(estimator, "curve_", "a cross-validated Panel")
    ax = style.prepare_axes(ax)
    full_model_score = curve.loc["full", "score"]
    curve = curve.drop("full")
    sizes = curve.index.astype(int)
    scores = curve["score"]
    standard_errors = curve["standard_error"]
    ax.fill_between(
        sizes,
        scores - standard_errors,
        (scores + standard_errors).clip(upper=1),
        color=style.NEGATIVE,
        alpha=0.15,
        lw=0,
    )
    ax.plot(sizes, scores, "o-", ms=3, color=style.NEGATIVE, label="Panel")
    ax.axhline(full_model_score, color=style.FOREGROUND, ls="--", lw=1, label="Full model")
    if estimator.size_ in scores.index:
        ax.plot(estimator.size_, scores[estimator.size_], "o", ms=9, mfc="none", mec=style.POSITIVE, label="Chosen")
    ax.set(xscale="log", xlabel=f"{'Bands' if estimator.band_width > 1 else 'Variables'} in the panel", ylabel=label)
    ticks = [size for size in sizes if size in (1, 2, 3, 5, 10, 20) or size == sizes[-1]]
    ax.set_xticks(ticks, map(str, ticks))
    ax.set_xticks([], minor=True)
    style.add_legend_above(ax)
    return ax
