"""Each variable's own association with the outcome: as a method by itself, and beside any other method."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from hdselect.data.dataset import Dataset
from hdselect.data.outlier_notes import format_cells
from hdselect.io.messages import format_count, format_list
from hdselect.methods.marginal.estimator import Marginal
from hdselect.methods.marginal.single_feature_model import SEPARATION_PRIOR_STD
from hdselect.report import differences
from hdselect.report.content import Block, Column, ReportPart, Section, merge_parts
from hdselect.report.design import describe_comparison_scope
from hdselect.report.figures import build_correlation_figures
from hdselect.report.formatting import format_cell, format_percentage
from hdselect.report.heterogeneity import build_heterogeneity_part
from hdselect.report.naming import format_variables
from hdselect.report.signal import SIGNAL_METHODS, build_opening
from hdselect.report.wording import get_wording
from hdselect.results.analysis import AnalysisResult
from hdselect.results.associations import JOINED_COLUMN_NAMES, Associations, get_effect_column, get_mean_columns
from hdselect.results.methods import MarginalResult

EMPTY_SELECTION_CAVEAT = (
    "That is an answer, not an error. It does not show that nothing matters: weak effects can go unseen."
)
# The number of rows in the table of the strongest associations.
_MAX_TABLE_ROWS = 10
_FDR_REFERENCE = "Benjamini and Hochberg (1995). Controlling the false discovery rate. J. R. Stat. Soc. B 57, 289."
_MODERATION_REFERENCE = (
    "Smyth (2004). Linear models and empirical Bayes methods for assessing differential expression in microarray "
    "experiments. Stat. Appl. Genet. Mol. Biol. 3, Article 3."
)


def build_marginal_part(result: AnalysisResult[MarginalResult]) -> ReportPart:
    """Return what the report says when the single-variable tests are the method, beside `build_association_part`."""
    associations = result.method.associations
    model = associations.model
    dataset = result.dataset
    headline = []
    caveats = [EMPTY_SELECTION_CAVEAT]
    if model.selected_.any():
        headline = [describe_associations(associations, dataset)]
        caveats = [
            "An associated variable may only follow a correlated one. That does not show that it is needed beside the "
            "others, or that it is a cause.",
            f"On average, at most about {format_percentage(model.alpha)} of the variables that pass are unrelated to "
            "the outcome.",
        ]
    coefficient = Column("Coefficient", "In the model that predicts: a ridge fit on the selection.", on_console=False)
    figures = build_correlation_figures(model, dataset)
    return ReportPart(
        findings=build_opening(headline, result),
        caveats=caveats,
        columns=describe_association_columns(associations, dataset) | {"coefficient": coefficient},
        sections=[Section("Plots", figures)] if figures else [],
        methods=[SIGNAL_METHODS],
    )


def build_association_part(
    associations: Associations, dataset: Dataset, title: str, labelled: Sequence[str] = ()
) -> ReportPart:
    """Return the section `title`, whose figures name the variables `labelled`, with methods and references."""
    model = associations.model
    blocks: list[Block] = [differences.build_volcano_figure(associations, dataset, labelled)]
    if model.selected_.any():
        blocks.append(_build_effect_table(associations, dataset))
    blocks += differences.build_value_figures(associations, dataset, labelled)
    part = ReportPart(
        sections=[Section(title, [*blocks, *_describe_special_cases(model, dataset)])],
        methods=[*_describe_methods(model, dataset), *differences.describe_difference_methods(associations, dataset)],
        references=[_FDR_REFERENCE, _MODERATION_REFERENCE] if model.moderated_ else [_FDR_REFERENCE],
    )
    return merge_parts(part, build_heterogeneity_part(associations, dataset))


def build_joined_columns_part(associations: Associations, dataset: Dataset, coefficient: Column) -> ReportPart:
    """Return the sentence and the columns of `associations` beside another method, whose column is `coefficient`."""
    model = associations.model
    columns = {
        JOINED_COLUMN_NAMES.get(name, name): column
        for name, column in describe_association_columns(associations, dataset).items()
        if name != "p_value"
    }
    # On the console, a joint coefficient beside the word "associated" would pass for the association's size.
    columns["coefficient"] = replace(coefficient, on_console=False)
    findings = [describe_associations(associations, dataset)] if model.selected_.any() else []
    return ReportPart(findings=findings, columns=columns)


def describe_associations(associations: Associations, dataset: Dataset) -> str:
    """Return one sentence on how many variables are associated with the outcome, and which."""
    names = associations.associated_variables
    rate = f"at a false discovery rate of {format_percentage(associations.model.alpha)}"
    adjustment = describe_comparison_scope(dataset) + (" beside the covariates" if dataset.covariates else "")
    if names.empty:
        return f"Tested one at a time{adjustment}, no variable passes {rate}."
    return (
        f"Tested one at a time{adjustment}, {len(names):,} of {format_count(dataset.n_variables, 'variable')} "
        f"{'is' if len(names) == 1 else 'are'} associated with {dataset.outcome} {rate}: "
        f"{format_variables(dataset, names, 5)}."
    )


def describe_association_columns(associations: Associations, dataset: Dataset) -> dict[str, Column]:
    """Return the descriptions of the columns of `Associations.table`."""
    model = associations.model
    scope = "the variable alone" + (", beside the covariates" if dataset.covariates else "")
    effect = Column("Effect", f"Change in {dataset.outcome} per unit, for {scope}.")
    if dataset.kind.ratio_name:
        effect = Column(
            dataset.kind.ratio_name,
            f"The factor on the {get_wording(dataset).quantity} per standard deviation"
            f"{describe_comparison_scope(dataset)} or, for a 0/1 variable, for 1 against 0; for {scope}.",
        )
    name = get_effect_column(dataset)
    level = format_percentage(1 - model.alpha)
    columns = {
        "selected": Column("Associated", f"Tested alone, its q-value is at most {model.alpha:g}.", on_console=False),
        name: replace(effect, in_tooltip=not dataset.classes),
        f"{name}_lower": Column("From", f"The lower end of its {level} confidence interval."),
        f"{name}_upper": Column("To", "The upper end. Among the best-ranked of many, effects tend to be overstated."),
        "effect_class": Column(
            "Class", "The class that differs most from the others; the ratio is for it against them."
        ),
        "p_value": Column("p-value", f"For {scope}; not adjusted for the number of variables.", on_console=False),
        "q_value": Column(
            "q-value alone",
            "The false discovery rate at which the variable, tested alone, would pass.",
            in_tooltip=True,
        ),
    }
    if associations.has_log2_scale:  # The fold change's interval takes their place.
        del columns[f"{name}_lower"], columns[f"{name}_upper"]
    columns |= differences.describe_difference_columns(associations, dataset)
    if model.heterogeneity_p_values_ is not None:
        description = "For a difference of the effect between the strata; not adjusted for the number of variables."
        columns["heterogeneity_p_value"] = Column("Heterogeneity p", description, on_console=False)
    if model.limited_.any():
        grouping = ", or groups weighted as in its test," if _compares_between_groups(model) else ""
        description = f"Whether outliers were winsorised or down-weighted{grouping} for its effect."
        columns["effect_limited"] = Column("Limited", description, on_console=False)
    return columns


def _build_effect_table(associations: Associations, dataset: Dataset) -> pd.DataFrame:
    """Return the effects and tests of the most clearly associated variables."""
    rows = associations.table[associations.table["selected"]].head(_MAX_TABLE_ROWS)
    interval_heading = f"{format_percentage(1 - associations.model.alpha)} interval"

    def build_effect_columns(heading: str, name: str) -> list[pd.Series]:
        intervals = rows[f"{name}_lower"].map(format_cell) + " to " + rows[f"{name}_upper"].map(format_cell)
        return [rows[name].rename(heading), intervals.rename(interval_heading)]

    columns = [rows["effect_class"].rename("Class")] if "effect_class" in rows else []
    if dataset.classes:
        name = differences.get_difference_column(associations)
        columns += build_effect_columns(differences.get_difference_heading(associations), name)
        described = differences.describe_difference_columns(associations, dataset)
        mean_columns = [name for name in get_mean_columns(dataset).values() if name in described]
        columns += [rows[name].rename(described[name].label) for name in mean_columns]
    effect, interval = build_effect_columns(get_wording(dataset).effect_heading, get_effect_column(dataset))
    columns += [effect, pd.Series(rows.get("ratio_per", "unit"), rows.index, name="Per"), interval]
    if rows["effect_limited"].any():
        columns.append(rows["effect_limited"].rename("Limited"))
    columns += [rows["p_value"].rename("p-value"), rows["q_value"].rename("q-value")]
    return pd.concat(columns, axis=1).rename_axis("Most clearly associated")


def _describe_special_cases(model: Marginal, dataset: Dataset) -> list[str]:
    """Return a paragraph for each of categorical variables, outliers and separation that occurred."""
    paragraphs = []
    if any(len(indicators) > 1 and indicators[0] not in dataset.covariates for indicators in dataset.categories):
        paragraphs.append(
            "A category is tested as a whole, so its levels share one p-value and are marked together. Their effects "
            "and intervals show which levels differ."
        )
    outlier_ids = dataset.X.index[model.wild_samples_].tolist()
    if outlier_ids:
        paragraphs.append(
            f"The tests gave less weight to {format_count(len(outlier_ids), 'sample')} with "
            f"{get_wording(dataset).outlier_cause}: {format_list(outlier_ids)}."
        )
    order = np.argsort(model.p_values_[model.wild_values_[:, 1]], kind="stable")
    outlier_cells = format_cells(dataset, model.wild_values_[order])
    if outlier_cells:
        paragraphs.append(
            f"The tests down-weighted {format_count(len(outlier_cells), 'value')} over three times as far from the "
            f"variable's median as the rest: {format_list(outlier_cells)}."
        )
    n_robust = int(model.limited_.sum())
    if n_robust and _compares_between_groups(model):
        paragraphs.append(
            f"For {format_count(n_robust, 'effect')}, marked as limited, outliers were limited or groups were weighted "
            "as in the tests. Any others are those of ordinary regression."
        )
    elif outlier_ids or outlier_cells:
        paragraphs.append(
            f"Outliers were winsorised or down-weighted for {format_count(n_robust, 'effect')}, marked as limited. "
            "Any others are those of ordinary regression."
            if n_robust
            else "The effects are those of ordinary regression."
        )
    separating_variables = dataset.X.columns[model.separates_].tolist()
    if separating_variables:
        paragraphs.append(
            f"No finite ratio fits {format_list(separating_variables)} best, as when the classes do not overlap or no "
            "carrier has an event. The ratio shown rests on a weak prior; the true one may be far more extreme."
        )
    return paragraphs


def _compares_between_groups(model: Marginal) -> bool:
    """Return whether some groups are neither replicates nor blocks."""
    design = model.design_.collapse_replicates()
    return design.has_groups_beside_blocks and not design.groups_are_blocks


def _describe_methods(model: Marginal, dataset: Dataset) -> list[str]:
    wording = get_wording(dataset)
    adjustment = " with the covariates" if dataset.covariates else ""
    ties = wording.tie_method.format(method=model.ties.capitalize())
    sentences = [
        f"Each variable's own effect was estimated in a {wording.marginal_model_name} model{adjustment}{ties}."
    ]
    design = model.design_
    if design.is_matched and dataset.kind.has_classes:
        sentences.append("The likelihood was conditional on the number of cases in each matched set.")
    elif design.blocks is not None:
        sentences.append(f"Each {'group' if design.groups_are_blocks else 'stratum'} had its own baseline.")
    if model.separates_.any():
        sentences.append(
            f"Where the estimate was infinite, the log ratio had a normal prior with an SD of {SEPARATION_PRIOR_STD}."
        )
    if model.wild_samples_.any() and model.limited_.any():
        sentences.append(
            f"Where they would have decided an estimate, samples with {wording.outlier_cause} were down-weighted."
        )
    if len(model.wild_values_):
        sentences.append(f"The tests down-weighted {format_count(len(model.wild_values_), 'isolated extreme value')}.")
    if dataset.kind.ratio_name and dataset.groups is None and dataset.weights is None:
        sentences.append(
            "Intervals were Wald's, but where that of an associated variable held 1, the score test set that end."
        )
    if model.test_based_limits_.any():
        sentences.append("Where an interval contradicted its test, the end nearer to no effect was test-based.")
    moderation = ", with variances moderated across variables (Smyth 2004)" if model.moderated_ else ""
    grouping = ", comparing samples between and within groups" if _compares_between_groups(model) else ""
    sentences.append(
        f"P-values came from least-squares tests against the {wording.test_response}, corrected for unequal variances, "
        f"skewness and outliers{moderation}{grouping}, and were adjusted by the procedure of Benjamini and Hochberg "
        "(1995)."
    )
    return sentences
