"""The variables that modify the effect of a treatment, and that effect by thirds of its prediction."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from hdselect.data.treatment import Treatment
from hdselect.resampling.global_test import SignalTestResult

THIRDS = ("lowest", "middle", "highest")
BALANCE_ALPHA = 0.01
"""The level at which arms are called not comparable. Heuristic: that share of randomised trials is called so too."""


@dataclass(frozen=True, eq=False)
class ModifierDiscovery:
    """Variables, most probable first, of which at least one modifies the treatment effect with `probability`."""

    variables: pd.Index
    probability: float


@dataclass(frozen=True, eq=False)
class EffectByThirds:
    """The treatment effect among samples that are grouped by their out-of-fold predicted effect."""

    table: pd.DataFrame
    """For each of `THIRDS`, the units per arm and the effect with its limits: treatment_thirds.csv."""
    predictions: pd.DataFrame
    """Each sample's fold, arm, predicted effect less the median sample's, and third: treatment_out_of_fold.csv."""

    @property
    def n_folds(self) -> int:
        return int(self.predictions["fold"].nunique())


@dataclass(frozen=True, kw_only=True, eq=False)
class TreatmentResult:
    """The answer to the sixth question. An effect is the treated arm's difference or log ratio to the reference."""

    treatment: Treatment
    alpha: float
    false_share: float
    overall: pd.Series
    """The entries of a row of `EffectByThirds.table`, for all samples."""
    signal_test: SignalTestResult
    balance_test: SignalTestResult
    """The signal test with the arm as the outcome."""
    variables: pd.DataFrame
    """The `interaction_` columns of variables.csv: first the discoveries' rows, then the rest by p-value."""
    discoveries: Sequence[ModifierDiscovery]
    """Empty unless the signal test passed."""
    is_converged: bool
    thirds: EffectByThirds | None
    """None without cross-validation."""

    @property
    def has_signal(self) -> bool:
        return self.signal_test.passes(self.alpha)

    @property
    def are_arms_comparable(self) -> bool:
        return not self.balance_test.passes(BALANCE_ALPHA)

    @property
    def significant_variables(self) -> pd.Index:
        """The variables whose interaction has a q-value of at most `alpha`, best first."""
        table = self.variables.sort_values("interaction_p_value", kind="stable")
        return table.index[table["interaction_q_value"] <= self.alpha]
