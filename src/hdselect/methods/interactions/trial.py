"""The data of a two-arm study, in the form that every fit of interactions takes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from hdselect.arrays import Array
from hdselect.core.design import StudyDesign
from hdselect.core.feature_scales import standardize_candidates
from hdselect.core.fit_data import FitData
from hdselect.core.outcomes import Outcome
from hdselect.stats.clusters import are_matched_sets

NO_COVARIATES = np.empty(0, dtype=np.intp)


@dataclass(frozen=True)
class Trial:
    """The experimental units that have weight. Arrays have one entry, or one column, per unit."""

    features: Array
    """The candidates in float32, standardised within any `centering_strata`; of shape (n_candidates, n_units)."""
    scales: Array
    """The standard deviation by which each candidate was divided."""
    arm: Array
    """1 in the treated arm, and 0 in the reference arm."""
    covariates: Array
    """Those other than the arm, of shape (n_covariates, n_units)."""
    outcome: Outcome
    design: StudyDesign

    @classmethod
    def from_fit_data(cls, row_data: FitData, arm_index: int, keep_wild: bool = False) -> Self:
        """Build the trial whose arms are in the 0/1 covariate with the column index `arm_index`."""
        units = row_data.units if keep_wild else row_data.robust_units.winsorized
        rows = units.row_indices
        centered_outcome = replace(units.outcome, blocks=get_centering_strata(units.design))
        features, scales = standardize_candidates(replace(units, outcome=centered_outcome), np.float32)
        other_indices = units.covariate_indices[units.covariate_indices != arm_index]
        return cls(
            features=features,
            scales=scales,
            arm=units.get_columns(np.array([arm_index]))[rows, 0],
            covariates=units.get_columns(other_indices)[rows].T,
            outcome=units.outcome.take(rows),
            design=units.design.take(rows),
        )

    @property
    def centering_strata(self) -> Array | None:
        return get_centering_strata(self.design)

    @cached_property
    def centered_arm(self) -> Array:
        """The arm less its mean. Its product with a feature is uncorrelated with that feature at any allocation."""
        return np.asarray(self.arm - np.average(self.arm, weights=self.outcome.weights))

    @cached_property
    def fit_data(self) -> FitData:
        """The features with the outcome and the design, but without the covariates and the arm."""
        return FitData(self.features.T, self.outcome, NO_COVARIATES, self.design)


def get_centering_strata(design: StudyDesign) -> Array | None:
    """Return the strata within which features are centred, so that a batch's level cannot pass for a modifier.

    Matched sets have none: what their members share, such as a genotype in a crossover trial, can modify the effect.
    """
    return None if design.strata is None or are_matched_sets(design.strata) else design.strata
