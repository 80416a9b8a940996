"""The needed variables of a selection and their proxies, according to a spike-and-slab model."""

import pandas as pd

from hdselect.data.dataset import Dataset
from hdselect.report.content import Column, ReportPart, Section
from hdselect.report.discoveries import DISCOVERY_REFERENCE, INCLUSION_COLUMN, SPIKE_SLAB_REFERENCE
from hdselect.report.formatting import format_percentage, format_probability
from hdselect.report.naming import format_variables
from hdselect.results.roles import MIN_UNCLEAR_PROBABILITY, NEEDED_ROLE, PROXY_ROLE, Roles

# The number of sets of interchangeable variables that get a sentence.
_MAX_NAMED_SETS = 3
_ROLE_COLUMN = Column(
    "Role",
    "Needed: a discovery of that model by itself. One of a set: one of some correlated variables is needed, and the "
    f"data cannot say which. Unclear: in no discovery, with an inclusion of {MIN_UNCLEAR_PROBABILITY} or more. Likely "
    "proxy: below that; it adds little that the other variables do not.",
)
_CONVERGENCE_WARNING = (
    "The chains behind the inclusion probabilities still disagree, so take those, and the roles, as rough. "
    "The selection does not rest on them."
)


def build_role_part(roles: Roles, dataset: Dataset) -> ReportPart:
    """Return what `roles` add to the report of the method whose selection they describe."""
    model = roles.discoveries.model
    sentences = _describe_roles(roles, dataset)
    methods = (
        "To tell variables that are needed beside the others from their proxies, we also fitted a Bayesian "
        "spike-and-slab regression (George and McCulloch 1993) with a dense background of small effects to all "
        "variables. We took the narrowest disjoint sets of correlated variables at an expected false share of "
        f"{format_percentage(model.false_share)} (Spector and Janson 2022), and called a variable needed if it formed "
        "such a set alone."
    )
    return ReportPart(
        findings=[" ".join(sentences)] if sentences else [],
        warnings=[] if model.converged_ else [_CONVERGENCE_WARNING],
        columns={"inclusion_probability": INCLUSION_COLUMN, "role": _ROLE_COLUMN},
        sections=[] if roles.proxy_matches.empty else [_build_proxy_section(roles)],
        methods=[methods],
        references=[SPIKE_SLAB_REFERENCE, DISCOVERY_REFERENCE],
    )


def _describe_roles(roles: Roles, dataset: Dataset) -> list[str]:
    """Return sentences on the needed variables, the sets, the proxies, and needed variables that were not selected."""
    variables_by_role = roles.variables_by_role
    selected = [name for names in variables_by_role.values() for name in names]
    needed = variables_by_role[NEEDED_ROLE]
    proxies = variables_by_role[PROXY_ROLE]
    sentences = []
    if needed:
        sentences.append(f"Needed beside the others, by a spike-and-slab model: {format_variables(dataset, needed)}.")
    elif selected:
        sentences.append("A spike-and-slab model finds no single one of them to be needed beside the others.")
    selected_sets = [names for names in roles.discoveries.members if len(names) > 1 and names.isin(selected).any()]
    for names in selected_sets[:_MAX_NAMED_SETS]:
        sentences.append(f"At least one of {format_variables(dataset, names, 4)} is probably needed.")
    if 0 < len(proxies) < len(selected):
        sentences.append(f"Likely proxies, which add little to the rest: {format_variables(dataset, proxies, 5)}.")
    unselected = roles.discoveries.needed_variables.difference(selected, sort=False)
    if len(unselected):
        subject = "That model also" if sentences else "A spike-and-slab model, which works differently,"
        sentences.append(f"{subject} favours {format_variables(dataset, unselected, 5)}, not selected here.")
    return sentences


def _build_proxy_section(roles: Roles) -> Section:
    matches = roles.proxy_matches
    columns = {
        "Closest needed variable": matches["needed_variable"],
        "Correlation with it": matches["correlation"].map("{:.2f}".format),
        "Inclusion": roles.table.loc[matches.index, "inclusion_probability"].map(format_probability),
    }
    text = (
        "A selection can hold both a variable that matters and its correlated neighbours. These were selected, but add "
        "little once the needed variables are known. A proxy is still a marker of the outcome; one that resembles no "
        "needed variable may instead be one of many with small effects."
    )
    return Section("Needed variables and their proxies", [text, pd.DataFrame(columns).rename_axis("Likely proxy")])
