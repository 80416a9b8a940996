"""The forest plot: the effects of a few variables in each stratum, and overall."""

from __future__ import annotations  # `inspect.signature` would otherwise evaluate the type-checking imports.

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hdselect.plot import style
from hdselect.plot.labels import shorten_label
from hdselect.plot.volcano import set_ratio_ticks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The axis spans this multiple of the largest effect at most, so that one wide interval does not flatten the rest.
_MAX_AXIS_FACTOR = 2


def plot_forest(effects: pd.DataFrame, xlabel: str, is_log_ratio: bool, ax: Axes | None = None) -> Axes:
    """Draw a row per row of `effects`: its `label`, and `effect` from `effect_lower` to `effect_upper`.

    Rows marked `is_overall` are emphasised, and each starts a new variable.
    """
    ax = style.prepare_axes(ax)
    positions = np.arange(len(effects))
    is_overall = effects["is_overall"].to_numpy(bool)
    for mask, color, marker in (~is_overall, style.NEGATIVE, "s"), (is_overall, style.FOREGROUND, "D"):
        rows = effects[mask]
        ax.hlines(positions[mask], rows["effect_lower"], rows["effect_upper"], color, lw=1)
        ax.plot(rows["effect"], positions[mask], marker, ms=4, mew=0, color=color)
    for position in positions[is_overall][1:]:
        ax.axhline(position - 0.5, color=style.LIGHT_GRAY, lw=0.6)
    ax.axvline(0, color=style.GRAY, lw=0.8, zorder=0)
    style.set_row_labels(ax, effects["label"].tolist())
    for label, is_heading in zip(ax.get_yticklabels(), is_overall, strict=True):
        label.set_fontweight("bold" if is_heading else "normal")
    widest_limit = effects[["effect_lower", "effect_upper"]].abs().max(axis=None)
    limit = 1.05 * np.fmin(widest_limit, _MAX_AXIS_FACTOR * effects["effect"].abs().max()) or 1
    ax.set_xlim(-limit, limit)
    ax.set_xlabel(shorten_label(xlabel, 80), parse_math=False)
    if is_log_ratio:
        set_ratio_ticks(ax, limit)
    return ax
