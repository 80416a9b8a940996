"""The similarity of simulated outcomes to the observed one, by statistics that need no knowledge of the truth."""

import numpy as np

from hdselect.arrays import Array

# The ranks of the absolute correlations in a profile: 1, 3, 9, ... (docs/methods/compare.md).
_PROFILE_RANKS = 3 ** np.arange(12)
# Steps of forward selection, and the samples that each needs. Heuristic: later steps mostly fit noise.
_MAX_FORWARD_STEPS = 10
_MIN_SAMPLES_PER_STEP = 5
# Correlations held in memory at a time. Heuristic: memory against the overhead per block.
_MAX_BLOCK_VALUES = 2**23
# The differences that each count as a distance of 1: in a profile, a log selection size and a Dice coefficient.
# Heuristic: they set the weight of the profile against that of the methods' selections.
_PROFILE_SCALE = 0.1
_LOG_SIZE_SCALE = 0.6
_OVERLAP_SCALE = 0.15
# Added to every distance. Heuristic: it keeps the weight of an exact match finite.
_DISTANCE_OFFSET = 0.05


def compute_profiles(features: Array, outcomes: Array) -> Array:
    """Return a log-scale correlation profile per outcome, of shape (n_outcomes, n_statistics).

    `features` has shape (n_features, n_samples) and `outcomes` (n_outcomes, n_samples); their rows are centred, and
    have norm 1 or 0. The 1st, 3rd, 9th, ... largest correlations measure how strong and how widely shared a signal
    is. The partial correlations of the later steps of forward selection measure how many independent components it
    has.
    """
    block_size = max(1, _MAX_BLOCK_VALUES // len(features))
    blocks = [
        _compute_profile_correlations(features, outcomes[start : start + block_size])
        for start in range(0, len(outcomes), block_size)
    ]
    # Within about one standard error of 0, correlations are indistinguishable.
    return np.asarray(np.log(np.arctanh(np.vstack(blocks).clip(0, 0.999)) + features.shape[1] ** -0.5))


def _compute_profile_correlations(features: Array, outcomes: Array) -> Array:
    """Return the absolute marginal and partial correlations of `compute_profiles`, before the log transform."""
    n_features, n_samples = features.shape
    abs_correlations = np.abs(outcomes @ features.T)
    statistics = [np.sort(abs_correlations, axis=1)[:, -_PROFILE_RANKS[n_features >= _PROFILE_RANKS]]]
    residuals = outcomes
    basis = np.zeros((len(outcomes), 0, n_samples), dtype=features.dtype)
    for step in range(min(_MAX_FORWARD_STEPS, n_samples // _MIN_SAMPLES_PER_STEP, n_features)):
        direction = features[(np.abs(residuals @ features.T) if step else abs_correlations).argmax(axis=1)][:, None]
        direction = normalize_rows(direction - direction @ basis.mT @ basis)
        basis = np.concatenate([basis, direction], axis=1)
        partial_correlations = (residuals * direction[:, 0]).sum(axis=1, keepdims=True)
        residuals = normalize_rows(residuals - partial_correlations * direction[:, 0])
        if step:
            statistics.append(np.abs(partial_correlations))
    return np.hstack(statistics)


def normalize_rows(rows: Array) -> Array:
    """Scale `rows` to unit norm along the last axis. Rows of zeros stay zero."""
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-6))


def compute_profile_distances(observed: Array, simulated: Array) -> Array:
    """Return the scaled mean squared difference of each simulated profile from the observed one."""
    return np.asarray((((simulated - observed) / _PROFILE_SCALE) ** 2).mean(axis=1))


def compute_similarity_weights(observed: Array, simulated: Array, distances: Array) -> Array:
    """Return a weight per simulation, summing to 1, that decreases with its distance from the observed outcome.

    The distance adds to `distances`, those of the profiles, the differences in the methods' selection sizes and
    pairwise overlaps, which also reflect the type of signal. `observed` is a selection mask of shape (n_methods,
    n_features), and `simulated` has shape (n_simulations, n_methods, n_features).
    """

    def summarize_selections(masks: Array) -> Array:
        """Return the scaled log size of each selection in `masks`, and the scaled Dice coefficient of each pair."""
        selections = masks[:, masks.any(axis=0)].astype(np.float64)
        sizes = selections.sum(axis=1)
        overlaps = 2 * selections @ selections.T / np.maximum(np.add.outer(sizes, sizes), 1)
        pair_overlaps = overlaps[np.triu_indices(len(masks), 1)]
        return np.concatenate([np.log1p(sizes) / _LOG_SIZE_SCALE, pair_overlaps / _OVERLAP_SCALE])

    summaries = np.array([summarize_selections(masks) for masks in simulated])
    total_distances = ((summaries - summarize_selections(observed)) ** 2).mean(axis=1) + distances
    # Adding the minimum keeps one accidental match from dominating simulations that are nearly as close.
    weights = (total_distances + total_distances.min() + _DISTANCE_OFFSET) ** -3
    return np.asarray(weights / weights.sum())
