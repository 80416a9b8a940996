"""A panel in the report: its members, its formula, and how its size was chosen."""

from collections.abc import Sequence

import pandas as pd

from hdselect.data.dataset import Dataset
from hdselect.data.substitutes import MIN_SUBSTITUTE_CORRELATION
from hdselect.errors import format_option
from hdselect.io.messages import format_count, format_list
from hdselect.methods.panel.estimator import Panel
from hdselect.plot.panel import size_curve
from hdselect.report.content import Block, Figure, ReportPart, Section
from hdselect.report.design import describe_comparison_scope
from hdselect.report.naming import apply_labels
from hdselect.report.scores import get_short_score_name
from hdselect.report.wording import get_wording
from hdselect.results.default import PanelResult
from hdselect.results.regions import get_feature_axis
from hdselect.results.scores import PredictionScores

PANEL_QUESTION = "Which few should I measure?"
_REFERENCE = (
    "Piironen, Paasiniemi and Vehtari (2020). Projective inference in high-dimensional problems: prediction and "
    "feature selection. Electronic Journal of Statistics. doi:10.1214/20-EJS1711"
)
# The number of members that a sentence names.
_MAX_NAMED_MEMBERS = 10


def describe_panel(panel: PanelResult, dataset: Dataset) -> str:
    """Return the answer to `PANEL_QUESTION`."""
    if not panel.is_offered:
        return (
            f"No panel is offered, since the signal test did not pass; {format_option('panel', 5)} builds one "
            "regardless."
        )
    model = panel.model
    adjustment = " beside the covariates" if dataset.covariates else ""
    members = format_count(model.size_, _get_member_noun(model))
    items = _list_members(model, dataset, panel.variable_names)
    extent = ""
    if model.band_width > 1:
        extent = f", with {format_count(len(panel.variable_names), 'variable')}"
        if len(items) < len(panel.variable_names):
            extent += f" in {format_count(len(items), 'range')}"
    answer = f"A panel of {members}{adjustment}{extent}: {format_list(items, _MAX_NAMED_MEMBERS)}."
    return " ".join([answer, *_describe_instability(panel)])


def build_panel_part(panel: PanelResult, dataset: Dataset, figures: Sequence[Figure]) -> ReportPart:
    """Return the section of an offered `panel`, which includes `figures`, and its methods; otherwise nothing."""
    if not panel.is_offered:
        return ReportPart()
    model = panel.model
    introduction = (
        "These members were added one at a time, each to come closest to the full model's predictions. A panel is for "
        "predicting: a member need not be associated with the outcome alone, and one that the folds seldom chose could "
        f"be exchanged for another. {_describe_size_rule(model)}; {format_option('panel', 10)} asks for ten."
    )
    blocks = [
        introduction,
        _build_member_table(panel, dataset),
        *figures,
        *_build_formula_blocks(panel, dataset),
        *_describe_required_inputs(panel, dataset),
    ]
    members = f"bands of {model.band_width} neighbouring variables" if model.band_width > 1 else "variables"
    methods = (
        f"A panel was found by projection (Piironen et al. 2020): {members} were added one at a time, under a ridge "
        f"penalty, to reproduce the full model's fitted values. {_describe_size_rule(model)}."
    )
    return ReportPart(sections=[Section(PANEL_QUESTION, blocks)], methods=[methods], references=[_REFERENCE])


def build_size_figure(model: Panel, scores: PredictionScores) -> Figure:
    """Return the curve of the held-out score against the size of the panel."""
    caption = (
        f"Held-out {scores.primary_score.name} against the size of the panel, with one standard error. The full model "
        "and the whole search were repeated in each fold."
    )
    if model.size == "auto":
        caption += _describe_size_criterion(model)
        caption += " The reported score can differ from the circled one, as each fold's size was chosen without it."
    label = f"Held-out {get_short_score_name(scores)}"
    return Figure("panel_size", caption, lambda ax: size_curve(model, label, ax), (5.5, 3.3))


def _describe_size_criterion(model: Panel) -> str:
    """Return a sentence on the Brier skill if it chose several members, since the plotted score need not follow it."""
    if not model.kind_.has_classes or model.curve_ is None or model.size_ < 2 or model.size_ not in model.curve_.index:
        return ""
    single, chosen, full = (f"{model.curve_.loc[size, 'skill']:z.2f}" for size in (1, model.size_, "full"))
    return (
        " The size was chosen by the Brier skill, which also judges the probabilities themselves: it was "
        f"{single} with one {_get_member_noun(model)}, {chosen} with {model.size_} and {full} for the full model."
    )


def _get_member_noun(model: Panel) -> str:
    return "band" if model.band_width > 1 else "variable"


def _list_members(model: Panel, dataset: Dataset, names: Sequence[str]) -> list[str]:
    """Return the variables `names` of bands as unbroken ranges, and others by name even if they have neighbours."""
    axis = get_feature_axis(dataset)
    if model.band_width == 1 or axis is None or axis.is_genome:
        return apply_labels(names, dataset.labels)
    other_names = [name for name in names if name not in axis.coordinates.index]
    return [*(region.name for region in axis.find_regions(names)), *apply_labels(other_names, dataset.labels)]


def _describe_size_rule(model: Panel) -> str:
    if model.size != "auto":
        return f"The size was limited to {model.size}"
    return (
        "The size was the smallest whose cross-validated skill came close to the full model's or, if no size reached "
        "that, to the best size's"
    )


def _describe_instability(panel: PanelResult) -> list[str]:
    """Return a sentence if at least half of the members are unstable."""
    size = panel.model.size_
    n_unstable = panel.n_unstable_members
    if not n_unstable or n_unstable < size / 2:
        return []
    subject = "The panel's one member was"
    if size > 1:
        subject = f"{'All' if n_unstable == size else n_unstable} of the panel's {size} members were"
    return [f"{subject} chosen in fewer than half of the folds, so other samples would probably give another panel."]


def _build_member_table(panel: PanelResult, dataset: Dataset) -> pd.DataFrame:
    """Return a row per member, in the order of the search."""
    rows = {}
    for index, names in enumerate(panel.members):
        row = {}
        if panel.fold_counts:
            # The variables of a band differ in their counts if a fold's preparation moved the bands' limits.
            counts = sorted({panel.fold_counts[index].min(), panel.fold_counts[index].max()})
            row["Chosen in folds"] = f"{' to '.join(map(str, counts))} of {panel.n_folds}"
        row["Nearest substitutes (correlation)"] = _format_substitutes(panel.model, dataset, names[0])
        rows[names[0] if len(names) == 1 else format_list(_list_members(panel.model, dataset, list(names)))] = row
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(_get_member_noun(panel.model).capitalize())


def _format_substitutes(model: Panel, dataset: Dataset, member: str) -> str:
    """Return the variables that could replace `member`, each with its correlation."""
    substitutes = model.substitutes_[model.substitutes_["member"] == member]
    phrases = [
        f"{_list_members(model, dataset, [name])[0]} ({correlation:z.2f})"
        for name, correlation in zip(substitutes["substitute"], substitutes["correlation"], strict=True)
        if abs(correlation) >= MIN_SUBSTITUTE_CORRELATION
    ]
    return ", ".join(phrases) or f"none above {MIN_SUBSTITUTE_CORRELATION}"


def _describe_required_inputs(panel: PanelResult, dataset: Dataset) -> list[str]:
    """Return a sentence for each preparation that needs more columns than the members' own."""
    sentences = []
    for transformer in dataset.pipeline.assay_transformers:
        members = pd.Index(panel.variable_names).intersection(transformer.output_names).tolist()
        n_inputs = len(transformer.get_required_inputs(members))
        if 0 < len(members) < n_inputs:
            sentences.append(
                f"The formula takes prepared values, and the preparation as {transformer.preparation.name} reads "
                f"{format_count(n_inputs, 'variable')}. An assay of the members alone needs a formula of its own."
            )
    return sentences


def _build_formula_blocks(panel: PanelResult, dataset: Dataset) -> list[Block]:
    """Return the formula with its explanation. That of a panel of bands is too long, and is left to panel.csv."""
    predicted = get_wording(dataset).linear_predictor
    if panel.model.band_width > 1:
        return [f"panel.csv has the formula that predicts {predicted}."]
    terms = panel.formula.rename(columns=lambda name: name.replace("_", " for ").capitalize())
    text = (
        f"To predict {predicted}, multiply each value as analysed by its coefficient, and add these to the intercept."
    )
    if dataset.design.is_matched:
        text += f" Only differences{describe_comparison_scope(dataset)} have a meaning."
    elif dataset.strata is not None:
        text += f" Then add the term of the sample's {dataset.strata.name}, or none for a new one."
    return [
        text,
        terms.rename_axis("Term"),
    ]
