"""Which named sets of variables stand out: the sentences, the table and the entry of run.json."""

from typing import Any

import pandas as pd

from hdselect.data.dataset import Dataset
from hdselect.io.messages import format_count, format_list
from hdselect.methods.marginal.set_tests import MIN_SET_SIZE
from hdselect.report.content import Block, ReportPart, Section
from hdselect.report.formatting import format_percentage
from hdselect.report.naming import apply_labels
from hdselect.report.wording import get_wording
from hdselect.results.gene_sets import MIN_DUPLICATE_SIMILARITY, GeneSetResult

# The sets in the page's table, in the finding, and in the table if none passes; heuristics.
_MAX_TABLE_ROWS = 25
_MAX_NAMED_SETS = 3
_N_TOP_SETS = 5
_REFERENCE = (
    "Wu D, Smyth GK (2012). Camera: a competitive gene set test accounting for inter-gene correlation. Nucleic Acids "
    "Research 40, e133."
)


def build_gene_set_part(result: GeneSetResult | None, dataset: Dataset) -> ReportPart:
    """Return the finding, the section and the methods sentence on the gene sets, if the run has any."""
    if result is None:
        return ReportPart()
    has_findings = not result.leading_sets.empty
    shown = result.leading_sets.head(_MAX_TABLE_ROWS) if has_findings else result.table.head(_N_TOP_SETS)
    blocks: list[Block] = [
        f"{_describe_counts(result)}. {_describe_matching(result)}",
        _build_set_table(shown, result, dataset),
        _describe_table(shown, result, dataset),
    ]
    methods = (
        f"Each of {format_count(len(result.table), 'gene set')} was compared with the remaining variables by a "
        "competitive test that allows for the correlation between variables, after Wu and Smyth (2012), at a false "
        f"discovery rate of {format_percentage(result.alpha)} (Benjamini-Hochberg)."
    )
    return ReportPart(
        findings=[_describe_finding(result, dataset)],
        sections=[Section("Which gene sets stand out?", blocks)],
        methods=[methods],
        references=[_REFERENCE],
    )


def encode_gene_sets(result: GeneSetResult) -> dict[str, Any]:
    """Return the entry "gene_sets" of the result in run.json."""
    gene_sets = result.gene_sets
    return {
        "n_sets": len(gene_sets.names),
        "n_tested": len(result.table),
        "n_members": gene_sets.n_members,
        "n_matched_members": gene_sets.n_matched_members,
        "n_matched_variables": gene_sets.n_matched_variables,
        "n_significant": len(result.significant_sets),
        "leading": result.leading_sets.drop(columns="similar_to").reset_index().to_dict("records"),
    }


def _describe_counts(result: GeneSetResult) -> str:
    """Return a clause on the number of significant sets."""
    n_significant = len(result.significant_sets)
    return (
        f"Of {format_count(len(result.table), 'gene set')} tested, {f'{n_significant:,}' if n_significant else 'none'} "
        f"{'stand' if n_significant > 1 else 'stands'} out from the other variables at a false discovery rate of "
        f"{format_percentage(result.alpha)}"
    )


def _describe_finding(result: GeneSetResult, dataset: Dataset) -> str:
    """Return the paragraph for the console and the top of the page."""
    leading = result.leading_sets
    text = _describe_counts(result)
    if len(leading) < len(result.significant_sets):
        text += f", or {len(leading):,} without near-duplicates"
    items = [
        f"{name} ({_describe_direction(row, dataset)})" for name, row in leading.head(_MAX_NAMED_SETS + 1).iterrows()
    ]
    if items:
        text += f": {format_list([*items, *leading.index[len(items) :]], _MAX_NAMED_SETS)}"
    return f"{text}. {_describe_matching(result)}"


def _describe_matching(result: GeneSetResult) -> str:
    gene_sets = result.gene_sets
    return (
        f"The variables match {gene_sets.n_matched_members:,} of the {format_count(gene_sets.n_members, 'member')} in "
        f"{gene_sets.source_name}, and {gene_sets.n_matched_variables:,} of the "
        f"{format_count(len(gene_sets.variables), 'variable')} are in a set."
    )


def _describe_direction(row: pd.Series, dataset: Dataset) -> str:
    """Return the direction of the set in `row`, such as "higher in tumour"."""
    # A set that is spared by a shift of most variables stands out too, but is not itself higher or lower.
    if abs(row["mean_correlation"]) < abs(row["other_mean_correlation"]):
        return "less associated than the others"
    if dataset.classes:
        return f"{row['direction']} in {row.get('effect_class', dataset.classes[-1])}"
    return f"{row['direction']} with higher {row.get('outcome', get_wording(dataset).quantity)}"


def _build_set_table(shown: pd.DataFrame, result: GeneSetResult, dataset: Dataset) -> pd.DataFrame:
    """Return the table of the page, for the rows `shown` of `result.table`."""
    columns = {
        "Size": shown["size"],
        "Direction": [_describe_direction(row, dataset) for _, row in shown.iterrows()],
        "Mean r": shown["mean_correlation"].map("{:z.2f}".format),
        "Mean r of the others": shown["other_mean_correlation"].map("{:z.2f}".format),
        "q-value": shown["q_value"],
        "Main members": [", ".join(apply_labels(names, dataset.labels)) for names in shown["main_members"]],
    }
    similar_to = result.table["similar_to"]
    duplicates = [format_list(similar_to.index[similar_to == name].tolist(), _MAX_NAMED_SETS) for name in shown.index]
    if any(duplicates):
        columns["Near-duplicates"] = duplicates
    return pd.DataFrame(columns, shown.index).rename_axis("Gene set")


def _describe_table(shown: pd.DataFrame, result: GeneSetResult, dataset: Dataset) -> str:
    """Return the paragraph below the table of the rows `shown`."""
    n_leading = len(result.leading_sets)
    sentences = []
    if not n_leading:
        sentences.append("These sets rank best, but none of them is a finding.")
    elif len(shown) < n_leading:
        sentences.append(f"These are the best {len(shown)} of {n_leading:,} sets.")
    response = get_wording(dataset).test_response
    sentences.append(
        f"r is a variable's correlation with the {response}, adjusted for any covariates and the study design. The "
        "main members differ most from the other variables in the set's direction; they need not be associated singly."
    )
    if n_leading < len(result.significant_sets):
        sentences.append(
            "A near-duplicate also stands out, in the same direction, and the two sets share at least "
            f"{format_percentage(MIN_DUPLICATE_SIMILARITY)} of the variables that are in either."
        )
    if n_untested := len(result.gene_sets.names) - len(result.table):
        sentences.append(
            f"Not tested, having fewer than {MIN_SET_SIZE} variables inside or outside: "
            f"{format_count(n_untested, 'set')}."
        )
    return " ".join([*sentences, "gene_sets.csv has every tested set."])
