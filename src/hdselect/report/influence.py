"""Warnings on the findings that rest on one or two samples."""

from collections.abc import Mapping

from hdselect.data.dataset import Dataset
from hdselect.io.messages import format_count, format_list
from hdselect.report.content import Column, ReportPart
from hdselect.results.influence import InfluentialSamples

# The number of variables that a warning names.
_MAX_NAMED_VARIABLES = 4
_INFLUENCE_COLUMN = Column(
    "Rests on", "The one or two samples without which its association with the outcome is lost.", on_console=False
)


def build_influence_part(influential_samples: InfluentialSamples, dataset: Dataset) -> ReportPart:
    """Return warnings on findings that rest on one or two samples, and on associations that only outliers carry."""
    reported = influential_samples.reported
    unreported = influential_samples.unreported
    samples = "one or two samples" + ("" if dataset.design.unit_ids is None else " and their replicates")
    warnings = []
    if reported:
        warnings.append(
            f"For {format_count(len(reported), 'variable')} named here, the association with {dataset.outcome} rests "
            f"on {samples}, and is lost without them: {_format_variables_with_samples(reported)}."
        )
    if unreported:
        warnings.append(
            f"Ordinary regression relates {format_count(len(unreported), 'variable')} to {dataset.outcome} only "
            f"through {samples} with extreme values: {_format_variables_with_samples(unreported)}. The tests "
            "do not take so few samples for evidence. If the values are real, as in an amplified gene, more such "
            "samples could confirm the effect."
        )
    return ReportPart(warnings=warnings, columns={"influential_samples": _INFLUENCE_COLUMN} if warnings else {})


def _format_variables_with_samples(samples_by_variable: Mapping[str, list[str]]) -> str:
    """Return text such as "ERBB2 (S005); MYC (S007 and S012)" for the first entries of `samples_by_variable`."""
    phrases = [f"{name} ({format_list(sample_ids)})" for name, sample_ids in samples_by_variable.items()]
    if len(phrases) > _MAX_NAMED_VARIABLES:
        phrases[_MAX_NAMED_VARIABLES:] = ["and others, in variables.csv"]
    return "; ".join(phrases)
