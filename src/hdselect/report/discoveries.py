"""A spike-and-slab model's discoveries, for every report that has them."""

import pandas as pd

from hdselect.data.dataset import Dataset
from hdselect.io.messages import format_count, format_list
from hdselect.methods.spike_slab.estimator import SpikeSlab
from hdselect.report.content import Block, Column, ReportPart, Section
from hdselect.report.design import describe_comparison_scope
from hdselect.report.formatting import format_percentage, format_probability, format_proportion
from hdselect.report.naming import apply_labels, format_variable_set
from hdselect.report.wording import get_wording
from hdselect.results.discoveries import Discoveries

# The number of discoveries that a sentence names.
_MAX_NAMED_DISCOVERIES = 6
# The number of discoveries in the table. discoveries.csv has all.
_MAX_TABLE_ROWS = 40

DISCOVERY_QUESTION = "Which are needed beside the others?"
SPIKE_SLAB_REFERENCE = (
    "George and McCulloch (1993). Variable selection via Gibbs sampling. "
    "Journal of the American Statistical Association 88, 881."
)
DISCOVERY_REFERENCE = (
    "Spector and Janson (2022). Controlled discovery and localization of signals via Bayesian linear programming. "
    "arXiv:2203.17208."
)
FULL_MODEL_REFERENCES = (
    SPIKE_SLAB_REFERENCE,
    "Zhou, Carbonetto and Stephens (2013). Polygenic modeling with Bayesian sparse linear mixed models. "
    "PLoS Genetics 9, e1003264.",
    DISCOVERY_REFERENCE,
)
INCLUSION_COLUMN = Column(
    "Inclusion",
    "A spike-and-slab model's probability that it has an effect beside the others. A tight group can share a high one, "
    "which does not make each member a discovery.",
    is_probability=True,
)


def build_discovery_part(discoveries: Discoveries, dataset: Dataset) -> ReportPart:
    """Return the section, columns, caveat and methods of `discoveries`. It cites `FULL_MODEL_REFERENCES`."""
    model = discoveries.model
    rate = format_percentage(model.false_share)
    caveat = f"The model expects at most {rate} of its discoveries to hold no needed variable."
    background = " beside a dense background of small effects (Zhou et al. 2013)" if model.background else ""
    methods = (
        f"The full model was a Bayesian {_describe_regression(model, dataset)}, with a spike-and-slab prior (George "
        f"and McCulloch 1993){background}, sampled by {model.n_chains} Markov chains of "
        f"{format_count(model.n_rounds_, 'round')} each.{_describe_groups(model, dataset)} Discoveries were the "
        f"narrowest disjoint sets of correlated variables at an expected false share of {rate} (Spector and Janson "
        "2022)."
    )
    blocks = [
        *_build_table_blocks(discoveries, dataset),
        *_describe_discounted_variables(discoveries, dataset),
        *describe_variance_proportions(model, dataset),
    ]
    return ReportPart(
        caveats=[caveat] if discoveries.members else [],
        columns={
            "inclusion_probability": INCLUSION_COLUMN,
            "discovery": Column("Discovery", "At least one of the variables with this number is probably needed."),
        },
        sections=[Section(DISCOVERY_QUESTION, blocks)] if blocks else [],
        methods=[methods],
    )


def describe_discoveries(discoveries: Discoveries, dataset: Dataset) -> str:
    """Return one sentence that names the first discoveries, or says why there are none."""
    if not discoveries.model.has_signal_:
        return "None is named, since the signal test did not pass."
    members = discoveries.members
    if not members:
        return "No variable, and no narrow set of them, stands out surely enough from the rest to be called needed."
    phrases = [format_variable_set(dataset, names) for names in members[:_MAX_NAMED_DISCOVERIES]]
    if discoveries.marked_classes:
        pairs = zip(phrases, discoveries.marked_classes, strict=False)
        phrases = [f"{phrase}, which marks {label}" for phrase, label in pairs]
    if len(members) > _MAX_NAMED_DISCOVERIES:
        phrases.append(f"and {len(members) - _MAX_NAMED_DISCOVERIES:,} more")
    return f"{format_count(len(members), 'discovery', 'discoveries')}: {'; '.join(phrases)}."


def describe_variance_proportions(model: SpikeSlab, dataset: Dataset) -> list[str]:
    """Return a sentence on the variance in sparse and in dense effects, if `model` has a signal and a background."""
    if not (model.has_signal_ and model.background):
        return []
    sparse_text, dense_text = (
        "{} ({} to {})".format(*map(format_proportion, proportion))
        for proportion in (model.named_share_, model.background_share_)
    )
    is_latent = model.ranked_ or not dataset.kind.is_least_squares
    response = f"the tendency behind {dataset.outcome}" if is_latent else dataset.outcome
    adjustment = " that the covariates leave" if dataset.covariates else ""
    return [
        f"Of the variance in {response}{describe_comparison_scope(dataset)}{adjustment}, the model puts {sparse_text} "
        f"in effects that stand out, whether or not it can say whose they are, and {dense_text} in many small ones."
    ]


def _describe_discounted_variables(discoveries: Discoveries, dataset: Dataset) -> list[str]:
    """Return a paragraph on the variables that are in no discovery despite a high inclusion probability, if any."""
    table = discoveries.discounted.map(format_probability)
    if table.empty:
        return []
    phrases = [
        f"{name} ({inclusion}, but {own} on its own)"
        for name, (inclusion, own) in zip(apply_labels(table.index, dataset.labels), table.to_numpy(), strict=True)
    ]
    return [
        f"In no discovery despite a high inclusion probability: {format_list(phrases, _MAX_NAMED_DISCOVERIES)}. The "
        "model can take in a cluster of correlated variables as a whole, which raises the inclusion probability of "
        "every member. A discovery counts only a member's own evidence, given the others."
    ]


def _describe_regression(model: SpikeSlab, dataset: Dataset) -> str:
    wording = get_wording(dataset)
    if dataset.design.is_matched and model.ranked_:
        return "linear regression of normal scores, as many samples shared one value"
    if dataset.design.is_matched and not dataset.kind.is_least_squares:
        return f"approximation to {wording.model_name} regression conditional on each set"
    if wording.full_model_name:
        return wording.full_model_name
    if model.ranked_:
        return "ordinal probit regression, as many samples shared one value"
    return f"{wording.model_name} regression{' that allowed for outliers' if model.robust_ else ''}"


def _describe_groups(model: SpikeSlab, dataset: Dataset) -> str:
    """Return a sentence, after a space, on how `model` treated grouped samples; "" if there are none."""
    if model.group_correlation_ == 1:
        return " The samples of a group shared their outcome, and were averaged."
    if dataset.groups is None or dataset.design.groups_are_blocks:
        return ""
    return f" The noise within a group had an estimated correlation of {model.group_correlation_:.2f}."


def _build_table_blocks(discoveries: Discoveries, dataset: Dataset) -> list[Block]:
    """Return the table of the discoveries after its explanation, or nothing if there are none."""
    members = discoveries.members[:_MAX_TABLE_ROWS]
    if not members:
        return []
    columns = {
        "Needed": [format_variable_set(dataset, names, 12) for names in members],
        "Variables": [len(names) for names in members],
        "Probability": [
            format_probability(discovery.probability) for discovery in discoveries.model.discoveries_[:_MAX_TABLE_ROWS]
        ],
    }
    if discoveries.marked_classes:
        columns["Marks the class"] = discoveries.marked_classes[:_MAX_TABLE_ROWS]
    text = (
        "A discovery is one variable, or the narrowest set within which the data cannot tell which is needed. "
        "Follow up the whole set. discoveries.csv lists every member. The probability counts only the members' own "
        "evidence, and so can be lower than their inclusion probability."
    )
    return [text, pd.DataFrame(columns, pd.RangeIndex(1, len(members) + 1, name="Discovery"))]
