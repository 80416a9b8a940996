"""The samples on their first two principal components."""

from __future__ import annotations  # `inspect.signature` would otherwise evaluate the type-checking imports.

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.utils.extmath import randomized_svd

from hdselect.plot import style
from hdselect.plot.annotations import annotate_points
from hdselect.plot.labels import shorten_label, shorten_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKERS = "o^sDv"
# Heuristic: more sample labels would overlap.
_MAX_LABELLED_SAMPLES = 8
# More samples are rasterised. Heuristic: editable vector points against the size of the SVG file.
_MAX_VECTOR_POINTS = 2000


def first_components(X: Any, y: Any = None, named: Collection[Any] = (), ax: Axes | None = None) -> Axes:
    """Plot the samples on the first two components of the standardised variables.

    Parameters
    ----------
    X : DataFrame or array of shape (n_samples, n_variables)
    y : Series or array, optional
        Colours the samples: by class if it is not numeric, and otherwise on a continuous scale.
    named : collection, optional
        Labels in X's index whose samples are named in the plot.
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    ax = style.prepare_axes(ax)
    X = pd.DataFrame(X)
    values = X.to_numpy(np.float64)
    values = values[:, np.ptp(values, axis=0) > 0]
    if min(values.shape) < 2:
        return style.show_placeholder(ax, "There are too few variables for two components.")
    values = (values - values.mean(axis=0)) / values.std(axis=0)
    left_vectors, singular_values, _ = randomized_svd(values, 2, random_state=0)
    scores = left_vectors * singular_values
    marker_style: dict[str, Any] = {"s": 26 if len(X) < 300 else 9, "linewidths": 0, "alpha": 0.85}
    marker_style["rasterized"] = len(X) > _MAX_VECTOR_POINTS
    y = None if y is None else pd.Series(y)
    if y is None:
        ax.scatter(*scores.T, color=style.NEGATIVE, **marker_style)
    elif y.dtype.kind in "fiu":
        points = ax.scatter(scores[:, 0], scores[:, 1], c=y, cmap=style.SEQUENTIAL_COLORMAP, **marker_style)
        ax.figure.colorbar(points, ax=ax).set_label(shorten_label("" if y.name is None else y.name), parse_math=False)
    else:
        classes = sorted(set(y))
        handles = [
            ax.scatter(
                *scores[(y == label).to_numpy()].T,
                color=style.CLASS_COLORS[class_index % len(style.CLASS_COLORS)],
                marker=_MARKERS[class_index % len(_MARKERS)],
                label=str(label),
                **marker_style,
            )
            for class_index, label in enumerate(classes)
        ]
        style.add_legend_above(ax, handles, 4)
    sample_indices = np.flatnonzero(X.index.isin(list(named)))[:_MAX_LABELLED_SAMPLES]
    annotate_points(ax, shorten_labels(X.index[sample_indices].tolist()), scores[sample_indices], scores)
    variance_ratios = singular_values**2 / values.size
    ax.set(
        xlabel=f"Component 1 ({variance_ratios[0]:.0%} of the variance)",
        ylabel=f"Component 2 ({variance_ratios[1]:.0%})",
    )
    return ax
