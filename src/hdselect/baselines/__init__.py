"""The methods that Hi-LASSO is compared with. Their thresholds and p-values control no error rate."""

from hdselect.baselines.adaptive import AdaptiveLasso
from hdselect.baselines.lasso import ElasticNet, Lasso
from hdselect.baselines.precision import PrecisionLasso
from hdselect.baselines.random_lasso import RandomLasso
from hdselect.baselines.recursive import RecursiveRandomLasso
from hdselect.baselines.relaxed import RelaxedLasso
from hdselect.baselines.stochastic import StochasticLasso

__all__ = [
    "AdaptiveLasso",
    "ElasticNet",
    "Lasso",
    "PrecisionLasso",
    "RandomLasso",
    "RecursiveRandomLasso",
    "RelaxedLasso",
    "StochasticLasso",
]
