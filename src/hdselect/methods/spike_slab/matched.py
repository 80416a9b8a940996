"""Latent outcomes for matched sets, which are too small for a baseline each.

Latent values with fixed bounds would follow the baselines, and inflate the effects as one indicator per set does.
"""

from dataclasses import replace

import numpy as np
from scipy.special import logit

from hdselect.arrays import Array
from hdselect.core.outcomes import Binary, Outcome
from hdselect.errors import InputError
from hdselect.kernels.slab.state import N_NOISE_COMPONENTS
from hdselect.methods.spike_slab.latent import LatentOutcome, convert_to_latent
from hdselect.methods.spike_slab.observations import Observations
from hdselect.stats.baselines import center_within_blocks

# A mixture of two normal distributions, of which the difference of two values is within 0.002 of the logistic one.
_EXTRA_VARIANCE = 4.2  # Relative to the base variance.
_EXTRA_PROBABILITY = 0.18
# A heuristic in the prior of the model size: a few columns can order small sets correctly by chance.
_EFFECTIVE_SIZE_PER_CONTRAST = 0.25


def convert_matched_to_latent(observations: Observations, robust: bool) -> LatentOutcome:
    """Return the latent form of an outcome that is compared within matched sets."""
    outcome = observations.outcome
    if outcome.is_least_squares:
        latent = convert_to_latent(outcome, robust)
        return _observe_normal_scores(latent) if latent.is_ranked else latent
    if isinstance(outcome, Binary) and not observations.is_grouped:
        is_anchor = _find_anchors(outcome)
        if is_anchor is not None:
            return _anchor_latent_values(convert_to_latent(outcome, robust), outcome, is_anchor)
    if outcome.has_classes and not np.isin(observations.fit_data.outcome.values, outcome.values).all():
        raise InputError("One class of y shares no stratum or matched set with another, so it cannot be compared.")
    return _convert_to_score_residuals(outcome)


def _observe_normal_scores(latent: LatentOutcome) -> LatentOutcome:
    """Return the expected normal scores of a ranked outcome as observed values, in the units of y."""
    values = latent.offset + latent.initial_values * latent.scale / latent.efficiency
    return LatentOutcome(values, values[0], values[0], is_ranked=True)


def _find_anchors(outcome: Binary) -> Array | None:
    """Return a mask of each set's only case or, failing that, its only control. None if a set has neither."""
    blocks = outcome.blocks
    assert blocks is not None
    has_one_case = np.bincount(blocks, outcome.values)[blocks] == 1
    is_anchor = outcome.values == has_one_case
    return is_anchor if (np.bincount(blocks, is_anchor) == 1).all() else None


def _anchor_latent_values(latent: LatentOutcome, outcome: Binary, is_anchor: Array) -> LatentOutcome:
    """Return the conditional logistic model: the latent value of a case exceeds those of the controls in its set."""
    # Each anchor keeps its initial value of 1 or -1, which is minus that of the other rows in its set.
    signs = latent.initial_values[0]
    return replace(
        latent,
        lower=np.select([is_anchor, signs > 0], [signs, -signs], -np.inf),
        upper=np.select([is_anchor, signs < 0], [signs, -signs], np.inf),
        extra_noise_variances=np.full(N_NOISE_COMPONENTS - 1, _EXTRA_VARIANCE),
        extra_noise_bounds=(_EXTRA_PROBABILITY, _EXTRA_PROBABILITY),
        scale=np.sqrt(0.5),  # A difference has twice the noise variance of a row.
        offset=float(logit(np.average(outcome.values, weights=outcome.weights))),
        is_anchored=True,
    )


def _convert_to_score_residuals(outcome: Outcome) -> LatentOutcome:
    """Return residuals whose products with a feature sum to the score of the conditional likelihood at no effect."""
    assert outcome.blocks is not None
    responses = outcome.get_response_matrix(np.empty((len(outcome.blocks), 0)))
    residuals = center_within_blocks(responses.T, outcome.blocks, outcome.compute_precision_weights()).T
    latent = LatentOutcome(
        residuals,
        residuals[0],
        residuals[0],
        effective_size_per_row=_EFFECTIVE_SIZE_PER_CONTRAST,
        is_score_residual=True,
    )
    if not outcome.has_classes:
        return latent
    proportions = np.average(responses, axis=1, weights=outcome.weights)
    if len(responses) == 1:
        return replace(latent, offset=float(logit(proportions[0])))
    # The slope of one class against the rest is its multinomial coefficient divided by the proportion of the rest.
    return replace(latent, initial_values=residuals / (1 - proportions[:, None]), offset=np.log(proportions))
