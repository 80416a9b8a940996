"""Each outcome type as latent normal values, which the data determine exactly, up to an interval, or up to an order."""

from dataclasses import dataclass, field, replace
from functools import singledispatch

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from hdselect.arrays import Array
from hdselect.core.outcomes import Binary, Multiclass, Outcome, Survival
from hdselect.kernels.slab.state import N_NOISE_COMPONENTS

# These four are heuristics that define the model of docs/methods/spike-slab.md.
_MIN_TIED_FRACTION = 0.2  # If this fraction of the rows shares one value, only the ranks of y are used.
_MAX_OUTLIER_FRACTION = 0.1  # The largest probability that a row has extra noise.
_OUTLIER_VARIANCES = 6.0 ** np.arange(1, N_NOISE_COMPONENTS)  # The extra variances, relative to the base noise.
_OUTLIER_WEIGHTS = 0.2 ** np.arange(1, N_NOISE_COMPONENTS)  # Their unnormalised probabilities.
# A mixture of two normal distributions whose distribution function is within 0.002 of the logistic one.
_LOGISTIC_BASE_VARIANCE = 1.9
_LOGISTIC_EXTRA_VARIANCE = 2.05  # Relative to the base variance.
_LOGISTIC_EXTRA_PROBABILITY = 0.35
_MAX_BINARY_INFORMATION = 0.25  # The Fisher information p (1 - p) of one row about its log odds, at p = 1/2.


@dataclass(frozen=True)
class LatentOutcome:
    """An outcome in the sampler's form. See `RowData` for `lower`, `upper` and `classes`.

    The linear predictor in the original units is `offset + scale * latent mean`.
    """

    initial_values: Array
    """Of shape (n_outputs, n_rows)."""
    lower: Array
    upper: Array
    classes: Array = field(default_factory=lambda: np.zeros(0, dtype=np.intp))
    noise_variance: float | None = None
    """The fixed noise variance of a categorical outcome, which has no scale of its own. None if it is sampled."""
    efficiency: float = 1.0
    """The information of an observed row about an effect, relative to that of its latent value."""
    effective_size_per_row: float = 1.0
    """The contribution of one row to the effective sample size in the prior of the model size."""
    slab_tail: tuple[float, float] = 2.0, 1.0
    """See `SamplerInput`. Spectra need large effects that cancel, but with separable classes effects would diverge."""
    max_log_joint_odds: float = 10.0
    """The upper bound of log kappa."""
    extra_noise_variances: Array = field(default_factory=lambda: _OUTLIER_VARIANCES)
    """The variance of each component of extra noise, relative to the base noise."""
    extra_noise_probabilities: Array = field(default_factory=lambda: _OUTLIER_WEIGHTS / _OUTLIER_WEIGHTS.sum())
    """The probability of each component, given that a row has extra noise."""
    extra_noise_bounds: tuple[float, float] = 0.0, 0.0
    """The bounds of the probability that a row has extra noise."""
    scale: float | Array = 1.0
    """A number, or one per output with shape (n_outputs, 1)."""
    offset: float | Array = 0.0
    is_scaled_by_noise: bool = False
    """Whether `scale` applies to the latent mean divided by the standard deviation of the noise."""
    is_anchored: bool = False
    """Whether one value per block is fixed, so that the bounds of the others describe differences from it."""
    is_score_residual: bool = False
    """Whether the values are score residuals, whose slopes become effects when divided by the noise variance."""
    is_robust: bool = False
    """Whether a continuous outcome may have outliers."""
    is_ranked: bool = False
    """Whether a continuous outcome was replaced by its ranks."""

    @property
    def is_observed(self) -> bool:
        """Whether the data give every latent value exactly."""
        return not len(self.classes) and bool((self.lower == self.upper).all())


def _compute_normal_density(z: Array) -> Array:
    return np.asarray(np.exp(-z * z / 2) / np.sqrt(2 * np.pi))


def _compute_truncated_mean(lower: Array, upper: Array) -> Array:
    """Return the mean of a standard normal distribution truncated to [lower, upper]."""
    return np.asarray((_compute_normal_density(lower) - _compute_normal_density(upper)) / (ndtr(upper) - ndtr(lower)))


@singledispatch
def convert_to_latent(outcome: Outcome, robust: bool) -> LatentOutcome:
    """Return the latent form of `outcome`.

    A continuous outcome is observed exactly. With `robust` it may have outliers or, if it has many ties, each value
    becomes the interval of normal scores that its rank covers.
    """
    y = outcome.values
    _, level_indices, counts = np.unique(y, return_inverse=True, return_counts=True)
    has_many_ties = counts.max() >= max(_MIN_TIED_FRACTION * len(y), 3)
    if not has_many_ties or len(counts) == 2 or not robust:
        is_robust = bool(robust and not has_many_ties)
        outlier_bounds = (1e-6, _MAX_OUTLIER_FRACTION) if is_robust else (0, 0)
        return LatentOutcome(y[None], y, y, extra_noise_bounds=outlier_bounds, is_robust=is_robust)
    edges = ndtri(np.concatenate([[0], np.cumsum(counts)]) / len(y))
    lower, upper = edges[level_indices], edges[level_indices + 1]
    scores = _compute_truncated_mean(lower, upper)
    efficiency = float(scores.var())
    # The regression of y on a standard normal value has the slope cov(y, value).
    slope = float(np.mean((y - y.mean()) * scores))
    return LatentOutcome(
        scores[None],
        lower,
        upper,
        efficiency=efficiency,
        effective_size_per_row=efficiency,
        scale=slope,
        offset=y.mean(),
        is_ranked=True,
    )


@convert_to_latent.register
def _convert_binary(outcome: Binary, robust: bool) -> LatentOutcome:
    """The class is the sign of the latent value. Class weights change only the intercept of a logistic model."""
    is_case = outcome.values > 0
    class_weights = outcome.compute_class_weights()
    return LatentOutcome(
        np.where(is_case, 1.0, -1.0)[None],
        np.where(is_case, 0, -np.inf),
        np.where(is_case, np.inf, 0),
        noise_variance=_LOGISTIC_BASE_VARIANCE,
        efficiency=_MAX_BINARY_INFORMATION * _LOGISTIC_BASE_VARIANCE,
        effective_size_per_row=_MAX_BINARY_INFORMATION / 2,  # A few columns can separate two classes by chance.
        slab_tail=(2.0, 20.0),
        extra_noise_variances=np.full(N_NOISE_COMPONENTS - 1, _LOGISTIC_EXTRA_VARIANCE),
        extra_noise_probabilities=np.full(N_NOISE_COMPONENTS - 1, 1 / (N_NOISE_COMPONENTS - 1)),
        extra_noise_bounds=(_LOGISTIC_EXTRA_PROBABILITY, _LOGISTIC_EXTRA_PROBABILITY),
        offset=float(np.log(class_weights[is_case][0] / class_weights[~is_case][0])),
    )


@convert_to_latent.register
def _convert_multiclass(outcome: Multiclass, robust: bool) -> LatentOutcome:
    """Each class has a latent value, and a row belongs to the class with the largest (multinomial probit)."""
    _, first_rows, classes = np.unique(outcome.values, return_index=True, return_inverse=True)
    n_classes = len(first_rows)
    grid = np.linspace(-8, 8, 321)
    expected_max = np.trapezoid(grid * n_classes * _compute_normal_density(grid) * ndtr(grid) ** (n_classes - 1), grid)
    # With this variance, a small effect changes the class probabilities as in a multinomial logistic model.
    noise_variance = float(expected_max * n_classes / (n_classes - 1)) ** 2
    infinity = np.full(len(classes), np.inf)
    return LatentOutcome(
        np.where(classes == np.arange(n_classes)[:, None], 1.0, -1.0),
        -infinity,
        infinity,
        classes,
        noise_variance=noise_variance,
        efficiency=noise_variance * (n_classes - 1) / n_classes**2,
        effective_size_per_row=2 * _MAX_BINARY_INFORMATION,
        slab_tail=(12.0, 20.0),  # A marker must raise its class's latent value above all the others.
        max_log_joint_odds=-5.0,  # Otherwise a separable class includes a whole cluster only to widen its margin.
        offset=np.log(outcome.compute_class_weights()[first_rows]),
    )


@convert_to_latent.register
def _convert_survival(outcome: Survival, robust: bool) -> LatentOutcome:
    """An event lies within its step of its block's Kaplan-Meier curve, on the normal scale; a censored time beyond."""
    risk_sets = replace(outcome.build_risk_sets(), weights=np.ones(len(outcome.times)))  # Weights enter the noise.
    time_indices = risk_sets.time_indices
    is_event = outcome.values > 0
    step_ends = -ndtri(risk_sets.estimate_survival())
    step_starts = np.roll(step_ends, 1)
    step_starts[[time_indices[rows].min() for rows in risk_sets.split_by_stratum(np.arange(len(is_event)))]] = -np.inf
    lower = np.where(is_event, step_starts[time_indices], step_ends[time_indices])
    upper = np.where(is_event, step_ends[time_indices], np.inf)
    scores = _compute_truncated_mean(lower, upper)
    # Under proportional hazards, a unit of log hazard shifts the scores by their covariance with these residuals.
    martingale_residuals = is_event + log_ndtr(-np.where(is_event, scores, lower))
    efficiency = float(np.mean(scores**2))
    return LatentOutcome(
        scores[None],
        lower,
        upper,
        efficiency=efficiency,
        effective_size_per_row=efficiency,
        scale=efficiency / min(float(np.mean(scores * martingale_residuals)), -efficiency / 3),
        is_scaled_by_noise=True,
    )
