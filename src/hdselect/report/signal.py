"""The sentence on the signal test. No other sentence may deny a signal."""

from collections.abc import Sequence

from hdselect.data.dataset import Dataset
from hdselect.io.messages import format_count
from hdselect.report.design import describe_comparison_scope
from hdselect.report.wording import get_wording
from hdselect.resampling.global_test import SignalTestResult
from hdselect.results.analysis import AnalysisResult, SignalResult

LOW_POWER_CAVEAT = "Finding nothing does not show that nothing matters: weak effects can go unseen."
SIGNAL_METHODS = (
    "Whether any variable was related to the outcome was tested by permuting its residuals, with the largest "
    "single-variable score and scores of all variables together combined by their smallest p-value."
)


def format_p_value(test: SignalTestResult) -> str:
    """Return text such as "p = 0.31", or "p ≤ 0.005" if no permutation reached the observed statistic."""
    is_upper_bound = test.n_permutations and test.p_value <= 1 / (test.n_permutations + 1)
    return f"p {'≤' if is_upper_bound else '='} {test.p_value:.2g}"


def build_opening(headline: Sequence[str], result: AnalysisResult) -> list[str]:
    """Return a method's `headline` sentences, followed by that on the signal test if `result` has one.

    A method that found nothing has no `headline`, and the sentence on the test then says so.
    """
    signal = result.signal
    if signal is None:
        return list(headline)
    # A denial of any signal cannot stand beside a list of associated variables.
    is_contradicted = (
        not signal.test.passes(signal.alpha)
        and result.associations is not None
        and not result.associations.associated_variables.empty
    )
    sentence = describe_signal(signal._replace(has_findings=signal.has_findings or is_contradicted), result.dataset)
    if headline:
        return [*headline, sentence]
    verdict = f"{result.method.label} selected nothing." if is_contradicted else "Nothing passed."
    return [f"{verdict} {sentence}"]


def describe_signal(signal: SignalResult, dataset: Dataset) -> str:
    """Return one sentence on whether any variable is related to the outcome."""
    test = signal.test
    outcome = get_wording(dataset).subject
    variables = format_count(dataset.n_variables, "variable")
    scope = describe_comparison_scope(dataset)
    adjustment = ", after adjusting for the covariates" if dataset.covariates else ""
    evidence = f"(signal test, {format_p_value(test)})"
    if test.passes(signal.alpha):
        related = f"one or more of the {variables}" if dataset.n_variables > 1 else "the variable"
        statement = f"There is signal{scope}: {outcome} is related to {related}{adjustment} {evidence}"
        return f"{statement}." if signal.has_findings else f"{statement}, but this method can name no single variable."
    if test.least_p_value > signal.alpha:
        return (
            f"The samples are too few for the signal test, which could not go below p = {test.least_p_value:.2g}, so "
            "it says nothing either way."
        )
    if signal.has_findings:
        return f"The test of all variables together did not pass {evidence}, so take what is named as tentative."
    return (
        f"No signal was found{scope}: {outcome} is no more related to the {variables} than chance could make "
        f"it{adjustment} {evidence}."
    )
