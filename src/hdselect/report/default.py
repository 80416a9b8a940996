"""The report of the default analysis, which answers five questions in order."""

from collections.abc import Mapping

import pandas as pd

from hdselect.data.dataset import Dataset
from hdselect.io.messages import format_count, format_list
from hdselect.report import hilasso
from hdselect.report.associations import build_association_part, describe_association_columns, describe_associations
from hdselect.report.content import Answer, Column, ReportPart, Section, merge_parts
from hdselect.report.discoveries import (
    DISCOVERY_QUESTION,
    FULL_MODEL_REFERENCES,
    build_discovery_part,
    describe_discoveries,
)
from hdselect.report.formatting import format_interval
from hdselect.report.naming import apply_labels, format_variable_set
from hdselect.report.panel import PANEL_QUESTION, build_panel_part, build_size_figure, describe_panel
from hdselect.report.prediction import (
    build_cross_validation_part,
    describe_absolute_predictions,
    describe_held_out_samples,
)
from hdselect.report.scores import describe_primary_score, describe_score_outliers
from hdselect.report.signal import LOW_POWER_CAVEAT, SIGNAL_METHODS, describe_signal
from hdselect.report.spls import ranking
from hdselect.report.wording import get_wording
from hdselect.results.analysis import AnalysisResult
from hdselect.results.default import DefaultResult, GroundTruth
from hdselect.results.scores import FULL_MODEL

_SIGNAL_QUESTION = "Is there any signal?"
_ASSOCIATION_QUESTION = "Which variables are associated?"
_PREDICTION_QUESTION = "Does it hold on new samples?"
_CAUSATION_CAVEAT = (
    "An associated variable may only follow a correlated one, and neither a needed variable nor a member of "
    "the panel is thereby a cause: a batch or the mix of cells can drive both it and the outcome."
)
# The label, the citation in the text and the references of each ranking method.
_RANKING_CITATIONS = {
    "hilasso": ("Hi-LASSO", "Hi-LASSO (Kim et al. 2019; Jo et al. 2022)", hilasso.REFERENCES),
    "spls": ("Sparse PLS", "all-possible sparse PLS (Olson Hunt et al. 2014)", (ranking.REFERENCE,)),
}
# The number of rows in the table that compares the rankings.
_MAX_RANKING_ROWS = 15
# The number of unstable discoveries that the warning names.
_MAX_NAMED_DISCOVERIES = 4


def build_default_part(result: AnalysisResult[DefaultResult]) -> ReportPart:
    """Return the five answers, then a section for each of the last four, and the published methods' rankings."""
    method = result.method
    dataset = result.dataset
    prediction = ReportPart()
    size_figure = None
    if method.cross_validation is not None:
        label = "Panel" if method.panel.is_offered else "Trial panel"
        prediction = build_cross_validation_part(method.cross_validation, _PREDICTION_QUESTION, label)
        if method.panel.is_offered:
            size_figure = build_size_figure(method.panel.model, method.cross_validation.scores)
    has_axis = result.regions is not None  # The figure along the axis then leads, and the size curve joins the panel.
    opening = ReportPart(
        answers=_build_answers(method, dataset),
        findings=[] if method.ground_truth is None else [_describe_ground_truth(method.ground_truth, dataset)],
        warnings=_build_warnings(method, dataset),
        lead_figure=None if has_axis else size_figure,
        caveats=[_CAUSATION_CAVEAT if method.signal.has_findings or method.panel.is_offered else LOW_POWER_CAVEAT],
        columns=_describe_columns(method, dataset),
        methods=[SIGNAL_METHODS],
        references=FULL_MODEL_REFERENCES,
    )
    return merge_parts(
        opening,
        build_association_part(method.associations, dataset, _ASSOCIATION_QUESTION, result.config.labelled_variables),
        build_discovery_part(method.discoveries, dataset),
        build_panel_part(method.panel, dataset, [size_figure] if has_axis and size_figure else []),
        prediction,
        _build_ranking_part(method.rankings, dataset),
    )


def _build_answers(method: DefaultResult, dataset: Dataset) -> list[Answer]:
    associations = describe_associations(method.associations, dataset)
    if dataset.kind.ratio_name and len(method.associations.associated_variables):
        associations += f" Ratios are for the {get_wording(dataset).quantity}."
    return [
        Answer(_SIGNAL_QUESTION, describe_signal(method.signal, dataset)),
        Answer(_ASSOCIATION_QUESTION, associations),
        Answer(DISCOVERY_QUESTION, describe_discoveries(method.discoveries, dataset)),
        Answer(PANEL_QUESTION, describe_panel(method.panel, dataset)),
        Answer(_PREDICTION_QUESTION, _describe_prediction(method)),
    ]


def _describe_columns(method: DefaultResult, dataset: Dataset) -> dict[str, Column]:
    """Return the columns of the associations and of the panel. Here `selected` means a member of the panel."""
    columns = describe_association_columns(method.associations, dataset)
    return {
        **{name: column for name, column in columns.items() if name != "p_value"},
        "associated": columns["selected"],
        "selected": Column("In panel", "Whether it is one of the few to measure.", on_console=False),
        "coefficient": Column("In the formula", "Its coefficient in the panel's formula, per unit.", on_console=False),
    }


def _describe_prediction(method: DefaultResult) -> str:
    """Return the answer on whether the panel predicts held-out samples."""
    if method.cross_validation is None:
        if method.cross_validation_error:
            return f"That is not known: the samples could not be cross-validated. {method.cross_validation_error}"
        return "That is not known: cross-validation was turned off."
    scores = method.cross_validation.scores
    verdict = "That is not shown beyond the covariates" if scores.has_covariate_model else "That is not shown"
    if scores.is_better_than_chance:
        verdict = "Yes" if method.panel.is_offered else "Perhaps, although the signal test did not pass"
    held_out = describe_held_out_samples(method.cross_validation)
    search = "the search for a panel" if method.panel.is_offered else "a trial search for a panel"
    sentences = [
        f"{verdict}: for {held_out} left out of {search}, {describe_primary_score(scores)}",
        f"All variables together gave {format_interval(scores.compute_interval(FULL_MODEL))}.",
        *describe_absolute_predictions(scores),
        *describe_score_outliers(scores),
    ]
    return " ".join(sentences)


def _describe_ground_truth(truth: GroundTruth, dataset: Dataset) -> str:
    return (
        f"These data are made up, so the truth is known: {format_list(truth.true_variables)} drive the "
        f"{dataset.outcome}. Of those {len(truth.true_variables)}, {truth.n_true_needed} were found to be needed, and "
        f"the panel holds {truth.n_true_in_panel}."
    )


def _build_warnings(method: DefaultResult, dataset: Dataset) -> list[str]:
    """Return the warnings on chains that have not converged and on unstable discoveries."""
    warnings = []
    if not method.discoveries.model.converged_:
        warnings.append(
            "The full model's chains still disagree, so another seed may give other discoveries and another panel."
        )
    unstable = method.unstable_discoveries
    if unstable and method.cross_validation is not None:
        n_discoveries = len(method.discoveries.members)
        subject = "The one discovery"
        if n_discoveries > 1:
            subject = f"{len(unstable):,} of the {n_discoveries:,} discoveries"
        phrases = [format_variable_set(dataset, names, 2) for names in unstable[:_MAX_NAMED_DISCOVERIES]]
        if len(unstable) > _MAX_NAMED_DISCOVERIES:
            phrases.append("and others")
        warnings.append(
            f"{subject} came back in fewer than half of the {method.cross_validation.n_folds} training sets, and so "
            f"may not be found again in other samples: {'; '.join(phrases)}."
        )
    return warnings


def _build_ranking_part(rankings: Mapping[str, pd.DataFrame], dataset: Dataset) -> ReportPart:
    """Return the published methods' ranks, as columns and side by side."""
    if not rankings:
        return ReportPart()
    columns = {}
    top_variables = {}
    sentences = []
    citations = []
    references: list[str] = []
    for name, summary in rankings.items():
        label, citation, method_references = _RANKING_CITATIONS[name]
        columns[f"{name}_rank"] = Column(f"{label} rank", f"Its place by {citation}.", on_console=False)
        top_variables[label] = apply_labels(summary.index[:_MAX_RANKING_ROWS], dataset.labels)
        sentences.append(f"{label} selects {format_count(int(summary['selected'].sum()), 'variable')}.")
        citations.append(citation)
        references += method_references
    text = f"{' '.join(sentences)} A rank carries no guarantee: some variable comes first on noise too."
    table = pd.DataFrame(top_variables).rename(index=lambda row: row + 1).rename_axis("Rank")
    return ReportPart(
        columns=columns,
        sections=[Section("The published methods' rankings", [text, table])],
        methods=[f"Variables were also ranked by {format_list(citations)}."],
        references=references,
    )
