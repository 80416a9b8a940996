"""The report of `hdselect compare`."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hdselect.io.messages import format_count, format_list
from hdselect.plot.studies import plot_agreement, plot_point_estimates
from hdselect.plot.style import compute_figure_size
from hdselect.report.content import Block, Column, Figure, ReportPart, Section
from hdselect.report.signal import build_opening
from hdselect.report.study import format_with_errors
from hdselect.report.wording import get_wording
from hdselect.results.analysis import AnalysisResult
from hdselect.results.methods import ComparisonResult

if TYPE_CHECKING:
    from hdselect.studies.comparison import Comparison

_SIGNAL_TYPE_LABELS = {"lone": "Lone variables", "groups": "Correlated groups", "dense": "Dense"}
_OVERVIEW_LEGEND = (
    "Selects: variables selected for your outcome. Lone, Groups and Dense: the mean F1 (1 is perfect) on each kind of "
    "planted signal. Weighted F1 ranks the methods; it counts most the plantings that are most like your outcome. "
    "Shuffled: variables selected when the outcome is pure noise. Stability: 1 if every subsample gives the same "
    "selection."
)
# The number of variables in the table of selections. variables.csv has all.
_MAX_TABLE_ROWS = 30
# A warning names a signal type whose F1 is more than this below the weighted F1; a heuristic.
_MAX_F1_SHORTFALL = 0.3
# Below this weighted F1, a warning says that no method did well; a heuristic.
_MIN_ADEQUATE_F1 = 0.5
# Below this median correlation, simulated groups are said to resemble single variables; a heuristic.
_MIN_GROUP_CORRELATION = 0.5


def build_comparison_part(result: AnalysisResult[ComparisonResult]) -> ReportPart:
    """Return the recommendation, each method's selection, and its scores on simulations and subsamples."""
    method = result.method
    comparison = method.comparison
    name = comparison.recommended
    agreement = comparison.agreement
    overview = _build_overview_table(comparison)
    caption = (
        "The number of variables that both methods select on your outcome. The shade is that number over the mean of "
        "their two sizes, from white (0) to dark blue (1)."
    )
    caveats = [
        "The recommendation rests on simulated linear signals that resemble your outcome. Its own may differ.",
        f"The selection and coefficients shown are those of {name}. Any error rate that it promises holds for "
        "running it alone, not for picking among several methods after seeing their answers.",
        "Agreement is no proof: all methods read the same samples, and so share the same chance correlations.",
        "The thresholds and p-values of the LASSO variants control no error rate. A q-value says that a "
        "variable is associated with the outcome, possibly through correlated neighbours, not that it is needed.",
    ]
    return ReportPart(
        findings=[*build_opening([_describe_recommendation(comparison)], result), *_describe_selections(comparison)],
        caveats=caveats,
        columns={
            "methods_selecting": Column("Methods", f"How many of the {len(agreement)} methods select the variable."),
            "subsample_frequency": Column("Subsamples", f"The share of subsamples in which {name} selects it."),
            **{label: Column(label, f"Whether {label} selects it.", on_console=False) for label in agreement.index},
        },
        overview=overview,
        warnings=_build_warnings(method),
        sections=[
            Section("The methods", [_OVERVIEW_LEGEND, overview]),
            Section("Which method chose which variable", _build_selection_blocks(comparison)),
            _build_simulation_section(method),
            Section(
                "Where the methods agree",
                [Figure("agreement", caption, partial(plot_agreement, agreement), (6.5, 4.5))],
            ),
            _build_stability_section(comparison, _get_score_name(result)),
        ],
        methods=[
            f"We compared {', '.join(agreement.index)} by their F1 on outcomes simulated from the predictors, with "
            "effects on lone variables, on correlated groups or on many variables, by their stability over subsamples "
            "(Nogueira et al. 2018), and by their selections on permuted outcomes. The simulations were chosen and "
            "weighted by their likeness to the observed outcome, in its correlations with the predictors and in the "
            f"methods' selections. {_describe_choice(comparison)}"
        ],
        references=[
            "Nogueira S, Sechidis K, Brown G (2018). On the stability of feature selection algorithms. Journal of "
            "Machine Learning Research 18."
        ],
    )


def _get_score_name(result: AnalysisResult[ComparisonResult]) -> str:
    """Return the name of the score on the held-out rows of a subsample."""
    dataset = result.dataset
    score_name = get_wording(dataset).score_name
    if dataset.design.blocks is None:
        return score_name
    block_noun = "matched sets" if dataset.design.is_matched else "strata"
    return f"{'area under the ROC curve' if dataset.kind.has_classes else score_name} within {block_noun}"


def _build_overview_table(comparison: Comparison) -> pd.DataFrame:
    """Return the main scores of each method, as text."""
    methods = comparison.methods
    columns = {
        "Selects": methods["selected"].astype(str),
        "Weighted F1": format_with_errors(methods, "planted_f1"),
        **{name.capitalize(): methods[f"{name}_f1"].map("{:.2f}".format) for name in _SIGNAL_TYPE_LABELS},
        "Shuffled": methods["shuffled_selected"].map("{:.1f}".format),
        "Stability": methods["stability"].map("{:.2f}".format, na_action="ignore").fillna("-"),
    }
    return pd.DataFrame(columns).rename_axis("Method")


def _describe_recommendation(comparison: Comparison) -> str:
    """Return the headline: the recommended method, its weighted F1, and whether it is clearly the best."""
    best = comparison.methods.iloc[0]
    name = comparison.recommended
    score = f"with an F1 of {best['planted_f1']:.2f} (1 is perfect)"
    if best["planted_f1"] == 0:
        headline = "No method found any of the signals planted in your data."
    elif best["planted_f1"] < comparison.methods["planted_f1"].max():
        headline = (
            f"{name} is recommended, {score} on signals planted in your data. "
            f"{comparison.methods['planted_f1'].idxmax()} scored higher, but not clearly, and controls no error rate."
        )
    elif comparison.as_good:
        headline = (
            f"{name} did best on signals planted in your data, {score}, but not clearly better than "
            f"{format_list(comparison.as_good)}."
        )
    else:
        headline = f"{name} did best on signals planted in your data, {score}."
    return headline


def _describe_selections(comparison: Comparison) -> list[str]:
    """Return sentences on what the methods select for the real outcome, and on those that were left out."""
    selection_text = format_count(int(comparison.methods["selected"].iloc[0]), "variable")
    sentences = [f"On your own outcome, {comparison.recommended} selects {selection_text}."]
    n_methods = len(comparison.methods)
    if n_methods > 1:
        method_counts = comparison.selections.sum(axis=1)
        sentences.append(
            f"Variables selected by all {n_methods} methods: {(method_counts == n_methods).sum():,}; "
            f"by more than half: {(method_counts > n_methods / 2).sum():,}; by any: {(method_counts > 0).sum():,}."
        )
    return sentences + [f"{label} was left out. {reason}" for label, reason in comparison.left_out.items()]


def _find_poor_signal_types(method: ComparisonResult) -> list[str]:
    """Return the labels of the signal types that have real weight and on which the recommended method does poorly."""
    best = method.comparison.methods.iloc[0]
    weights = method.signal_type_weights
    return [
        _SIGNAL_TYPE_LABELS[signal_type].lower()
        for signal_type, weight in weights.items()
        if weight > 0.5 / len(weights) and best[f"{signal_type}_f1"] < best["planted_f1"] - _MAX_F1_SHORTFALL
    ]


def _build_warnings(method: ComparisonResult) -> list[str]:
    """Return the warnings of the fits to the real outcome, and any reasons to doubt the recommended selection."""
    comparison = method.comparison
    best = comparison.methods.iloc[0]
    name = comparison.recommended
    poor_types = _find_poor_signal_types(method)
    real_runs = comparison.runs.query("kind == 'real' and warning != ''")
    warnings = [f"{label}: {text}" for label, text in zip(real_runs["method"], real_runs["warning"], strict=True)]
    if best["planted_f1"] < _MIN_ADEQUATE_F1:
        warnings.append("No method recovered the planted signals well, so every selection is only a lead.")
    elif poor_types:
        warnings.append(
            f"Your outcome also resembles plantings ({format_list(poor_types)}) on which {name} did far worse. If its "
            "signal is of that kind, much of it is missed or much of the selection is not needed."
        )
    controlled_counts = comparison.methods.query("controls_errors")["selected"]
    if best["selected"] and len(controlled_counts) and not controlled_counts.any():
        warnings.append(
            f"The methods that test against chance ({format_list(list(controlled_counts.index))}) select nothing for "
            f"your outcome, so what {name} selects may be noise."
        )
    if best["shuffled_any"] > 0.5:
        warnings.append(
            f"{name} also selects {best['shuffled_selected']:.1f} variables on average when the outcome is shuffled, "
            "so its selection is no evidence that your outcome is related to any variable."
        )
    return warnings


def _build_simulation_section(method: ComparisonResult) -> Section:
    """Return the section on the methods' recall, false discovery rate and F1 for each type of simulated signal."""
    methods = method.comparison.methods
    runs = method.comparison.runs
    scores_by_type = {
        label: methods.filter(regex=f"^{signal_type}_").rename(columns=lambda name: name.split("_", 1)[1])
        for signal_type, label in _SIGNAL_TYPE_LABELS.items()
    }
    headings = {"recall": "Recall", "false_share": "False share", "f1": "F1"}
    table = pd.DataFrame(
        {
            f"{label}: {heading}": format_with_errors(scores, metric)
            for label, scores in scores_by_type.items()
            for metric, heading in headings.items()
        }
    )
    correlation = runs["group_correlation"].median()
    simulated = runs[runs["kind"].isin(list(_SIGNAL_TYPE_LABELS))]
    sizes = simulated["n_true"]
    ratios = simulated["snr"]
    text = (
        f"Hundreds of outcomes were simulated from your own variables. The {simulated['trial'].nunique()} used here "
        "are those of each kind that resemble yours most, in how strongly and how widely the variables are correlated "
        "with them. In the first kind a few lone variables matter; in the second, whole groups of correlated ones; and "
        f"in the dense kind, many variables a little each. They have {sizes.min():,.0f} to {sizes.max():,.0f} true "
        f"variables, and signal-to-noise ratios of {ratios.min():.2g} to {ratios.max():.2g}. Recall is the share of "
        "the true variables found, the false share is the share of a selection that is wrong, and F1 balances the two. "
        f"Within the planted groups, the median correlation is {correlation:.2f}."
    )
    if correlation < _MIN_GROUP_CORRELATION:
        text += " Your variables form no close groups, so those plantings differ little from the lone ones."
    weights = [
        f"{_SIGNAL_TYPE_LABELS[name].lower()} {weight:.0%}" for name, weight in method.signal_type_weights.items()
    ]
    weighting = (
        "The recommendation weights each planting by that likeness, and by how closely the methods behave on it as "
        f"they do on your outcome. The weight went to {format_list(weights)}. The figures below are plain means."
    )
    draw = partial(plot_point_estimates, pd.concat(scores_by_type), "f1", "F1")
    figure = Figure(
        "planted",
        "F1 on signals planted in your variables.",
        draw,
        compute_figure_size(len(scores_by_type) * len(methods)),
    )
    return Section("Planted signals", [text, weighting, figure, table.rename_axis("Method")])


def _build_stability_section(comparison: Comparison, score_name: str) -> Section:
    """Return the section on the subsamples, whose held-out score is `score_name`, and on permuted outcomes."""
    methods = comparison.methods
    intervals = methods[["stability", "stability_lower", "stability_upper"]].dropna()
    texts = [
        f"{value:.2f} ({lower:.2f} to {upper:.2f})" if upper - lower > 0.005 else f"{value:.2f}"
        for value, lower, upper in intervals.to_numpy()
    ]
    stability = pd.Series(texts, intervals.index, object)
    table = pd.DataFrame(
        {
            "Stability (95% interval)": stability.reindex(methods.index, fill_value="undefined"),
            f"Held-out {score_name}": format_with_errors(methods, "held_out_score"),
            "Selected when shuffled": methods["shuffled_selected"].map("{:.1f}".format),
            "Shuffles with a selection": methods["shuffled_any"].map("{:.0%}".format),
        }
    )
    n_fits = comparison.runs.groupby("kind")["trial"].nunique()
    text = (
        f"Each method was refitted on {n_fits['subsample']} subsamples of four fifths of your samples, and scored "
        "on the rest. Nogueira's stability is 1 if it always selects the same variables, 0 if they agree only "
        "by chance, and undefined if it always selects none or all. The subsamples overlap, so a new study would agree "
        f"less. Each was also run on {format_count(int(n_fits['shuffled']), 'shuffle')} of your outcome, where "
        "whatever it selects is false."
    )
    return Section("Stability, prediction and shuffled outcomes", [text, table.rename_axis("Method")])


def _build_selection_blocks(comparison: Comparison) -> list[Block]:
    """Return the table of which method selects which variable, ordered by the number of methods."""
    selections = comparison.selections
    method_counts = selections.sum(axis=1)
    frequencies = comparison.frequencies.mean(axis=1)
    order = np.lexsort((-frequencies, -method_counts))[: np.count_nonzero(method_counts)]
    if not len(order):
        return ["No method selected any variable."]
    table = selections.iloc[order[:_MAX_TABLE_ROWS]].map({True: "yes", False: "-"}.get).rename_axis("Variable")
    text = f"The {format_count(len(order), 'variable')} that some method selected for your outcome."
    if len(order) > _MAX_TABLE_ROWS:
        text = (
            f"Of the {len(order):,} variables that some method selected for your outcome, the {_MAX_TABLE_ROWS} that "
            "most did. All are in variables.csv."
        )
    return [text, table]


def _describe_choice(comparison: Comparison) -> str:
    """Return the rule by which the recommended method was chosen, for the methods paragraph."""
    methods = comparison.methods
    name = comparison.recommended
    if methods["planted_f1"].iloc[0] < methods["planted_f1"].max():
        return f"We chose {name}, which was level with the best in weighted F1 and controls false selections."
    return f"We chose {name}, which had the best weighted F1."
