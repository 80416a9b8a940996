"""Null outcomes for permutation tests."""

import math

import numpy as np

from hdselect.core.fit_data import FitData
from hdselect.core.outcomes import Outcome
from hdselect.errors import InputError


def generate_null_outcomes(fit_data: FitData, n_outcomes: int, alpha: float, rng: np.random.Generator) -> list[Outcome]:
    """Return `n_outcomes` outcomes that preserve the covariates, weights and design but not the candidate features.

    They cover the samples with nonzero weight. Raise InputError if there are fewer than `1 / alpha` distinct
    permutations.
    """
    outcome = fit_data.outcome.take(fit_data.row_indices)
    permuter = fit_data.create_permuter(rng)
    log_permutation_count = permuter.compute_log_count(outcome.encode_values())
    if log_permutation_count < -math.log(alpha) - 1e-9:
        n_permutations = round(math.exp(log_permutation_count))
        restriction = " that the groups and strata allow" if fit_data.design.fit_arguments else ""
        raise InputError(
            f"The outcome has only {n_permutations} distinct permutations{restriction}, too few for a "
            f"permutation test at alpha={alpha:g}. It needs more {fit_data.cluster_noun}."
        )
    return outcome.sample_null_outcomes(
        n_outcomes, fit_data.get_columns(fit_data.covariate_indices)[fit_data.row_indices], permuter
    )
