"""Plots of a fitted estimator. Each function draws on `ax`, or on a new figure, and returns the axes.

matplotlib takes long to load, so these modules import it only when they draw.
"""

from hdselect.plot.grids import mspe_map, selection_map
from hdselect.plot.panel import size_curve
from hdselect.plot.samples import first_components
from hdselect.plot.spike_slab import posterior_intervals
from hdselect.plot.variables import bootstrap_spread, correlations, permutations, ranking
from hdselect.plot.volcano import volcano

__all__ = [
    "bootstrap_spread",
    "correlations",
    "first_components",
    "mspe_map",
    "permutations",
    "posterior_intervals",
    "ranking",
    "selection_map",
    "size_curve",
    "volcano",
]
