"""One class per outcome type, with its stratification, likelihood, residuals, null outcomes and scores.

The class itself identifies the type: `Dataset.kind`, an estimator's `kind_` and a saved model's `kind` all hold one.
"""

from hdselect.core.outcomes.base import Outcome
from hdselect.core.outcomes.categorical import Binary, CategoricalOutcome, Multiclass
from hdselect.core.outcomes.continuous import Continuous, MultiOutput
from hdselect.core.outcomes.survival import Survival

OutcomeType = type[Outcome]

OUTCOME_TYPES: tuple[OutcomeType, ...] = (Continuous, Binary, Multiclass, Survival, MultiOutput)

__all__ = [
    "OUTCOME_TYPES",
    "Binary",
    "CategoricalOutcome",
    "Continuous",
    "MultiOutput",
    "Multiclass",
    "Outcome",
    "OutcomeType",
    "Survival",
]
