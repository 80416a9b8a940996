"""The outcome, covariates and groups that a transformer is fitted with, and a test for technical confounding."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import stdtr
from sklearn.utils.multiclass import type_of_target

from hdselect.arrays import Array
from hdselect.core import inputs
from hdselect.core.outcomes import MultiOutput, Outcome
from hdselect.stats.clusters import build_averaging_matrix, combine_codes
from hdselect.stats.residualization import Residualizer

# The conventional significance level, here for the association of a technical measure with the outcome.
_CONFOUNDING_ALPHA = 0.05


@dataclass(frozen=True)
class SampleInfo:
    """A numeric outcome of shape (n_outputs, n_samples), with no rows if unknown; the covariates; and any codes."""

    outcome: Array
    covariates: Array
    groups: Array | None = None
    strata: Array | None = None

    @classmethod
    def from_fit_arguments(cls, y: Any, groups: Any, n_samples: int) -> Self:
        """Build from the `y` and `groups` of a transformer's `fit`, without covariates."""
        no_columns = np.empty((n_samples, 0))
        if y is None:
            return cls(no_columns.T, no_columns)
        outcome: Outcome
        if inputs.get_survival_columns(y) is not None:
            outcome = inputs.build_outcome(y, n_samples, require_informative=False)
        elif np.asarray(y).ndim == 2:
            y = np.asarray(y)
            inputs.check_length("y", y, n_samples)
            outcome = MultiOutput(inputs.check_array(y, dtype=np.float64), np.ones(n_samples))
        else:
            y = np.asarray(y)
            has_classes = y.dtype.kind in "OUS" or type_of_target(y) == "binary"
            outcome = inputs.build_outcome(
                y, n_samples, classes=np.unique(y) if has_classes else None, require_informative=False
            )
        return cls.from_outcome(outcome, no_columns, inputs.encode_groups(groups, n_samples))

    @classmethod
    def from_outcome(cls, outcome: Outcome, covariates: Array, groups: Array | None) -> Self:
        return cls(outcome.get_test_response(covariates), covariates, groups, outcome.blocks)

    def residualize(self, values: Array) -> Array:
        """Regress out the covariates and an intercept per stratum. `values` has shape (n_rows, n_samples)."""
        return Residualizer(self.covariates.T, len(self.covariates), blocks=self.strata).compute_residuals(values)

    def compute_p_value(self, measure: Array) -> float:
        """Return the p-value of the partial rank correlation of `measure`, of shape (n_samples,), with the outcome.

        With groups, test between and within them, wherever the outcome varies, and apply Bonferroni's correction.
        """
        if not len(self.outcome) or np.ptp(measure) <= 1e-9 * np.abs(measure).max():
            return 1.0
        ranks = self.residualize(rank_rows(np.vstack([measure, self.outcome])))
        n_parameters = 2 + self.covariates.shape[1]
        n_extra_baselines = 0 if self.strata is None else int(self.strata.max())
        if self.groups is None:
            return compute_correlation_p_value(ranks[0], ranks[1:], len(measure) - n_parameters - n_extra_baselines)
        # Rows with one group and outcome are replicates, whose mean is one piece of evidence.
        unit_ids = combine_codes(self.groups, np.unique(self.outcome, axis=1, return_inverse=True)[1].ravel())
        groups = self.groups[np.unique(unit_ids, return_index=True)[1]]
        ranks = ranks @ build_averaging_matrix(unit_ids, np.ones(len(unit_ids))).T
        group_means = np.array([np.bincount(groups, row) for row in ranks]) / np.bincount(groups)
        n_groups = group_means.shape[1]
        between_groups = (
            group_means - group_means.mean(axis=1, keepdims=True),
            n_groups - n_parameters - n_extra_baselines,
        )
        within_groups = (ranks - group_means[:, groups], len(groups) - n_groups + 1 - n_parameters)
        p_values = [
            compute_correlation_p_value(component[0], component[1:], degrees_of_freedom)
            for component, degrees_of_freedom in (between_groups, within_groups)
            if np.abs(component[1:]).max() > 1e-6
        ]
        return min(min(p_values, default=1.0) * len(p_values), 1.0)

    def is_associated_with(self, measure: Array) -> bool:
        """Return whether the association of `measure` with the outcome is significant."""
        return self.compute_p_value(measure) <= _CONFOUNDING_ALPHA


def rank_rows(values: Array) -> Array:
    """Return `scipy.stats.rankdata(values, axis=1)`. Importing that module would take longer than reading a table."""
    return np.ascontiguousarray(pd.DataFrame(values.T).rank().to_numpy().T)


def compute_correlation_p_value(values: Array, others: Array, degrees_of_freedom: int) -> float:
    """Return the two-sided, Bonferroni-corrected p-value of the strongest correlation of `values` with `others`.

    `values` and each row of `others` must be centred.
    """
    if degrees_of_freedom < 1:
        return 1.0
    norms = np.linalg.norm(others, axis=1) * np.linalg.norm(values)
    r = min(float((np.abs(others @ values) / np.maximum(norms, 1e-9)).max()), 1 - 1e-12)
    t_statistic = r * np.sqrt(degrees_of_freedom / (1 - r**2))
    return min(float(2 * len(others) * stdtr(degrees_of_freedom, -t_statistic)), 1.0)
