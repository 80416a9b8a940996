"""Six designs with blocks of correlated variables.

The two patterns are those of Kim et al. (2019). The table of six is ours: it is not Datasets I to VI of Jo et al.
(2022), whose definitions we do not have.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from hdselect.arrays import Array
from hdselect.core.inputs import RandomState, check_choice, check_count
from hdselect.datasets.simulation import Simulation, make_rng, simulate
from hdselect.errors import InputError

# The noise level and the within-block correlation of Kim et al. (2019).
_NOISE_SD = 3.0
_WITHIN_BLOCK_CORRELATION = 0.9

# The published coefficients of that paper's first design.
_SMALL_DESIGN_COEFS = (3, 3, -3, 2, 2, -2, 1.5, 1.5, 1.5, -1.5)
# From a simulated data file of the 2019 paper's second design, rounded.
_PUBLISHED_COEFS = (
    0.5285, -2.3780, -0.8379, -1.2074, -0.7173, -0.1747, -2.4928, -1.0483, -2.7500, 2.1934,
    2.9586, -1.2497, 0.8943, 4.4044, 2.2559, -0.1860, -1.2135, 0.6491, -0.1325, -3.4773,
    0.8682, -3.3421, 1.9083, 0.2358, -1.3433, 1.8962, -0.7924, 1.9262, 1.6013, -1.0147,
    2.1436, -1.1531, -1.1430, 1.1434, -2.9320, -1.7806, 1.1054, 1.4061, 1.0178, -1.1676,
    0.5193, 1.5576, -2.9148, 1.3486, 1.7686, -0.9674, -2.4344, -1.2931, -1.8384, 2.0790,
)  # fmt: skip
# The coefficients of the two largest designs are unpublished. These substitutes have the published SNR.
_SNR_14_COEFS = (
    0.9765, -3.1415, 0.2863, -1.6588, -1.9130, 1.4760, -1.5773, 1.5171, -1.0210, 5.0488,
    3.1348, 2.3378, 1.7878, -0.5161, 1.2456, -2.3534, -0.0113, -4.2977, 1.5397, -0.9577,
    -1.1640, -1.0945, 3.0324, 3.0834, 0.8284, 3.8948, 2.7040, -0.4979, 0.8496, 1.8135,
    -2.0503, -0.1590, 1.1799, -2.2659, -0.2895, 0.3001, 0.1993, 1.3565, 1.1494, 2.1463,
    0.5070, -1.2340, -1.3489, -1.8280, 1.6533, -3.1892, 0.4904, 0.8622, 1.3904, 1.9758,
)  # fmt: skip
_SNR_9_COEFS = (
    0.2688, 0.6809, 2.8310, 4.7720, -1.1466, -1.2837, 1.6312, -1.4213, -2.1006, 2.9584,
    -0.7430, 1.2282, 0.6812, -0.3228, -0.6808, 1.9717, 1.5508, -2.5024, -1.1848, -1.4830,
    -0.6286, 5.5639, -1.1920, 1.4255, -2.1834, 1.7318, -3.6721, -1.4961, -1.5809, 1.3508,
    -3.6076, 1.7317, 1.0224, -4.8229, -3.2870, -2.5132, -2.2658, 2.9265, 4.1910, 1.4029,
    5.3359, -1.4467, 1.3433, 1.3176, 1.0957, 1.0908, -0.0709, -1.8292, 0.6097, 1.1692,
)  # fmt: skip


class BlockDesign(NamedTuple):
    """The leading columns form three blocks; `between` is the correlation across the second and the third."""

    n_samples: int
    n_variables: int
    coef: tuple[float, ...]
    block_sizes: tuple[int, int, int] = (15, 15, 20)
    between: float = 0.3

    @property
    def correlation(self) -> Array:
        """The correlation matrix of the leading columns; all others are independent."""
        matrix: Array = block_diag(*(np.full((size, size), _WITHIN_BLOCK_CORRELATION) for size in self.block_sizes))
        second_start, third_start = np.cumsum(self.block_sizes)[:2]
        matrix[second_start:third_start, third_start:] = matrix[third_start:, second_start:third_start] = self.between
        np.fill_diagonal(matrix, 1.0)
        return matrix


BLOCK_DESIGNS = {
    "I": BlockDesign(50, 100, _SMALL_DESIGN_COEFS, (3, 3, 4), 0.0),
    "II": BlockDesign(100, 100, _SMALL_DESIGN_COEFS, (3, 3, 4), 0.0),
    "III": BlockDesign(100, 1_000, _PUBLISHED_COEFS),
    "IV": BlockDesign(200, 1_000, _PUBLISHED_COEFS),
    "V": BlockDesign(200, 10_000, _SNR_14_COEFS),
    "VI": BlockDesign(400, 10_000, _SNR_9_COEFS),
}


def make_blocks(
    design: str = "III", *, positive_effects: bool = False, random_state: RandomState = None, **changes: Any
) -> Simulation:
    """Generate a block design: normal columns of variance 1, and noise of standard deviation 3.

    Parameters
    ----------
    design : "I" to "VI"
        A key of `BLOCK_DESIGNS`. Its coefficients are the same for every seed.
    positive_effects : bool
        Follow the authors' generator instead of their description: coefficients of mean 4 and standard deviation 1,
        on columns of variance 9. The SNR is then in the thousands, a far easier problem.
    random_state : int, generator or None
    **changes
        Fields of the design to replace: `n_samples`, `n_variables`, `coef`, `block_sizes`, `between`.

    Returns
    -------
    Simulation
    """
    check_choice("design", design, list(BLOCK_DESIGNS))
    block_design = BLOCK_DESIGNS[design]._replace(**changes)
    n_signals = sum(block_design.block_sizes)
    shape = (
        check_count("n_samples", block_design.n_samples, 2),
        check_count("n_variables", block_design.n_variables, n_signals),
    )
    if len(block_design.coef) != n_signals:
        raise InputError(f"coef needs {n_signals} values, one per column of the blocks; got {len(block_design.coef)}.")
    X = make_rng(random_state, "columns").standard_normal(shape)
    X[:, :n_signals] = X[:, :n_signals] @ np.linalg.cholesky(block_design.correlation).T
    coef = np.zeros(block_design.n_variables)
    coef[:n_signals] = block_design.coef
    if positive_effects:
        X *= _NOISE_SD
        coef[:n_signals] = 4 + coef[:n_signals] / 2
    return simulate(X, coef, noise_sd=_NOISE_SD, random_state=random_state)
