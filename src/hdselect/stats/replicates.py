"""Tell replicates from different subjects by their values."""

import numpy as np

from hdselect.arrays import Array
from hdselect.stats.clusters import build_averaging_matrix
from hdselect.stats.permutations import BlockPermuter
from hdselect.stats.residualization import Residualizer

_N_PERMUTATIONS = 199
# The proportion of permutations that may exceed the observed statistic. Averaging different subjects is valid too, but
# it changes the scale of their odds ratios.
_ALPHA = 0.01
# Where no block repeats two units, a case that varies more than its controls also makes them look alike. A few features
# may all be such risk factors, so the variance within units must then be far below the permutations'. Both heuristics.
_MIN_FEATURES = 10
_MAX_VARIANCE_RATIO = 0.25


def are_replicates(features: Array, unit_ids: Array, blocks: Array, outcome_codes: Array) -> bool:
    """Return whether the rows of a unit resemble each other more than the rows of a block do.

    This is a permutation test on `features`, of shape (n_features, n_rows), without the outcome's effect.
    """
    unit_ids, blocks = (np.unique(codes, return_inverse=True)[1] for codes in (unit_ids, blocks))
    n_rows = len(unit_ids)
    conditions = (outcome_codes == np.unique(outcome_codes)[:, None]).astype(np.float64)
    residualizer = Residualizer(conditions, n_rows, blocks=blocks)
    residuals = residualizer.compute_residuals(features, scale=True)
    unit_means = build_averaging_matrix(unit_ids, np.ones(n_rows))
    unit_sizes = np.bincount(unit_ids)

    def compute_between_unit_proportion(sources: Array) -> float:
        values = residualizer.compute_residuals(residuals[:, sources])
        return float(unit_sizes @ ((unit_means @ values.T) ** 2).sum(axis=1) / max((values**2).sum(), 1e-300))

    # The seed is fixed, so that every method finds the same design in the same data.
    permuter = BlockPermuter(np.arange(n_rows), np.random.default_rng(0), blocks)
    null_values = np.array(list(map(compute_between_unit_proportion, permuter.sample_uniform(_N_PERMUTATIONS))))
    observed = compute_between_unit_proportion(np.arange(n_rows))
    is_significant = np.mean(null_values > observed + 1e-9) < _ALPHA
    first_rows = np.unique(unit_ids, return_index=True)[1]
    if len(features) >= _MIN_FEATURES or np.bincount(blocks[first_rows], unit_sizes > 1).max() > 1:
        return bool(is_significant)
    return bool(is_significant and 1 - observed < _MAX_VARIANCE_RATIO * (1 - null_values.mean()))
