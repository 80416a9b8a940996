"""The model of the competing events in the report."""

import numpy as np
import pandas as pd

from hdselect.core.incidence import CompetingHazard
from hdselect.data.dataset import Dataset
from hdselect.report.content import Block, ReportPart, Section
from hdselect.report.naming import apply_labels

_METHODS = (
    "Competing events were censored in the cause-specific models. Their own hazard was modelled by Cox regression, "
    "with a weak normal prior, on any covariates and on any variables that a spike-and-slab regression discovered for "
    "it. Cumulative incidences combined both hazards, and observed ones were Aalen-Johansen estimates."
)


def build_competing_part(hazard: CompetingHazard | None, dataset: Dataset) -> ReportPart:
    """Return the section on the competing `hazard`, and its methods; nothing without competing events."""
    if hazard is None:
        return ReportPart()
    blocks: list[Block] = [
        "Hazard ratios elsewhere in this report are cause-specific: they compare the rates of the event among those "
        "who have had no event of any kind. The chance of the event, its cumulative incidence, also depends on how "
        "soon a competing event comes."
    ]
    if hazard.variables:
        with np.errstate(over="ignore"):
            ratios = np.exp(hazard.coef)
        index = pd.Index(apply_labels(hazard.variables, dataset.labels), name="Variable")
        blocks += [
            "The hazard of the competing events is predicted from these variables together.",
            pd.DataFrame({"Hazard ratio per unit": ratios}, index),
        ]
    else:
        blocks.append("No variable was selected for the hazard of the competing events, so only its baseline is used.")
    return ReportPart(diagnostics=[Section("Competing events", blocks)], methods=[_METHODS])
