"""`SpikeSlab` on the candidates and their products with the arm."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hdselect.arrays import Array
from hdselect.core.fit_data import FitData
from hdselect.methods.interactions.trial import Trial
from hdselect.methods.spike_slab.estimator import SpikeSlab
from hdselect.methods.spike_slab.sets import CredibleSet

# The prior variance of a product's background effect, relative to a main effect's; a heuristic. At 1, a dense prognosis
# implies equally dense interactions, which then absorb the sparse ones.
_PRODUCT_BACKGROUND_VARIANCE = 0.01


class _ProductSpikeSlab(SpikeSlab):
    """A `SpikeSlab` whose candidates are the features, followed by their products with the arm."""

    def _get_background_scales(self, fit_data: FitData) -> Array:
        return np.repeat([1, np.sqrt(_PRODUCT_BACKGROUND_VARIANCE)], len(fit_data.candidate_indices) // 2)

    def _get_set_eligibility(self, fit_data: FitData) -> Array:
        """Only products, or certain main effects would leave their share of the false discovery rate to those."""
        return np.repeat([False, True], len(fit_data.candidate_indices) // 2)


@dataclass(frozen=True)
class JointModel:
    """The posterior of the interactions. Indices and arrays refer to the trial's candidates."""

    inclusion_probabilities: Array
    coefs: Array
    """The posterior mean of each interaction, per unit of the candidate and with the background."""
    discoveries: list[CredibleSet]
    """Not yet conditional on any signal test."""
    is_converged: bool

    @classmethod
    def fit(cls, trial: Trial, is_estimable: Array | None = None, **params: Any) -> Self:
        """Fit a `SpikeSlab` with `params`. A candidate outside the mask `is_estimable` gets only its main effect."""
        n_candidates, n_units = trial.features.shape
        covariates = np.vstack([trial.covariates, trial.arm])
        columns = np.empty((2 * n_candidates + len(covariates), n_units), dtype=np.float32)
        products = slice(n_candidates, 2 * n_candidates)
        columns[:n_candidates] = trial.features
        np.multiply(trial.features, trial.centered_arm, out=columns[products], casting="same_kind")
        if is_estimable is not None:
            columns[products][~is_estimable] = 0
        columns[products.stop :] = covariates - covariates.mean(axis=1, keepdims=True)
        model = _ProductSpikeSlab(
            logistic=trial.outcome.has_classes,
            covariates=range(products.stop, len(columns)),
            alpha=None,
            keep_wild=True,  # The trial is already winsorised.
            **params,
        )
        model.fit(columns.T, trial.outcome.to_y(), trial.outcome.weights, **trial.design.fit_arguments)
        return cls(
            inclusion_probabilities=model.inclusion_probabilities_[products],
            coefs=model.coef_[products] / trial.scales,
            discoveries=[found._replace(columns=found.columns - n_candidates) for found in model.discoveries_],
            is_converged=model.converged_,
        )
