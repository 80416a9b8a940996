"""The report of a SpikeSlab fit."""

import numpy as np
import pandas as pd

from hdselect.data.dataset import Dataset
from hdselect.errors import format_parameter_name
from hdselect.io.messages import format_count, format_list
from hdselect.methods.spike_slab.estimator import SpikeSlab
from hdselect.methods.spike_slab.schedule import RELAXED_TOLERANCE_FACTOR
from hdselect.plot.spike_slab import posterior_intervals
from hdselect.plot.style import compute_figure_size
from hdselect.report.content import Column, Figure, ReportPart, Section, merge_parts
from hdselect.report.discoveries import (
    FULL_MODEL_REFERENCES,
    build_discovery_part,
    describe_discoveries,
    describe_variance_proportions,
)
from hdselect.report.figures import (
    MAX_PLOTTED_VARIABLES,
    build_correlation_figures,
    build_ranking_figure,
    describe_effect_quantity,
)
from hdselect.report.formatting import format_percentage, format_probability
from hdselect.report.naming import format_variable_set, format_variables
from hdselect.report.signal import LOW_POWER_CAVEAT, SIGNAL_METHODS, build_opening
from hdselect.report.wording import get_wording
from hdselect.results.analysis import AnalysisResult
from hdselect.results.methods import SpikeSlabResult

_CREDIBLE_SET_REFERENCE = (
    "Wang, Sarkar, Carbonetto and Stephens (2020). A simple new approach to variable selection in regression, with "
    "application to genetic fine mapping. Journal of the Royal Statistical Society B 82, 1273."
)
# The number of credible sets in the table. credible_sets.csv has all.
_MAX_TABLE_ROWS = 40
# The number of members that the table names for each set.
_MAX_NAMED_MEMBERS = 12
# A caveat is added if this many variables of one cluster are selected together; a heuristic.
_MIN_LARGE_CLUSTER_SIZE = 3


def build_spike_slab_part(result: AnalysisResult[SpikeSlabResult]) -> ReportPart:
    """Return the discoveries, the selection, the plots, and the diagnostics of the credible sets and the chains."""
    method = result.method
    model = method.model
    dataset = result.dataset
    selection = ReportPart(
        findings=_build_findings(result),
        warnings=_build_warnings(method),
        caveats=_build_caveats(model),
        columns=_describe_columns(model, dataset),
        sections=[*_build_covariate_sections(model, dataset), Section("Plots", _build_figures(result))],
        diagnostics=[*_build_credible_set_sections(method, dataset), _build_chain_section(method)],
        methods=[_describe_methods(model)],
        references=[*FULL_MODEL_REFERENCES, _CREDIBLE_SET_REFERENCE],
    )
    return merge_parts(
        ReportPart(methods=[] if method.signal is None else [SIGNAL_METHODS]),
        build_discovery_part(method.discoveries, dataset),
        selection,
    )


def _build_findings(result: AnalysisResult[SpikeSlabResult]) -> list[str]:
    """Return the sentences on the discoveries, the signal test, tentative variables and the explained variance."""
    method = result.method
    dataset = result.dataset
    if not method.model.has_signal_:
        return build_opening([], result)
    headline = describe_discoveries(method.discoveries, dataset)
    if method.discoveries.members:
        adjustment = ", given the covariates" if dataset.covariates else ""
        headline = f"Needed to explain {get_wording(dataset).explained}{adjustment}, {headline}"
    return [
        *build_opening([headline], result),
        *_describe_tentative_variables(method, dataset),
        *describe_variance_proportions(method.model, dataset),
    ]


def _build_warnings(method: SpikeSlabResult) -> list[str]:
    """Return the warnings on chains that have not converged and on a model that has reached its size limit."""
    model = method.model
    warnings = []
    if not model.converged_:
        errors = method.variables["monte_carlo_error"].sort_values(ascending=False)
        names = errors.index[errors > model.tolerance].tolist()
        warnings.append(
            f"The chains still disagree after {format_count(model.n_rounds_, 'round')}, most of all on "
            f"{format_list(names, 3) or 'the size and the fit of the model'}, so another seed may select differently. "
            f"A larger {format_parameter_name('max_rounds')} lets them run on."
        )
    if model.crowded_:
        warnings.append("More variables may matter than the model can hold, so probabilities may be too low.")
    return warnings


def _describe_tentative_variables(method: SpikeSlabResult, dataset: Dataset) -> list[str]:
    """Return a sentence on the selected variables that are in no discovery, if there are any.

    The selection has no stated error rate and can include a whole cluster, so these are never called needed.
    """
    selected = method.variables[method.variables["selected"]]
    tentative = selected.index[selected["discovery"].isna()].tolist()
    if not tentative:
        return []
    return [
        f"Selected {len(selected):,} of {format_count(dataset.n_variables, 'variable')} by an inclusion probability "
        f"above {method.model.threshold:g}. In no discovery, and so only tentative: "
        f"{format_variables(dataset, tentative)}."
    ]


def _build_caveats(model: SpikeSlab) -> list[str]:
    assumptions = (
        "The probabilities assume effects that add up, and samples that are independent unless they were grouped. A "
        "variable that stands in for an unmeasured one counts as needed, so they do not show causes."
    )
    if not model.selected_.any():
        return [assumptions] if model.discoveries_ else [LOW_POWER_CAVEAT, assumptions]
    caveats = ["A variable left out may still be a good marker.", assumptions]
    if (pd.Series(model.clusters_[model.selected_]).value_counts() >= _MIN_LARGE_CLUSTER_SIZE).any():
        caveats.append(
            "Some strongly correlated variables were selected together. That is evidence for the group more than for "
            "each member: when several of a group matter, the model tends to keep the rest too. The discoveries are "
            "stricter, and name a member alone only on its own evidence."
        )
    return caveats


def _describe_columns(model: SpikeSlab, dataset: Dataset) -> dict[str, Column]:
    scale = get_wording(dataset).coefficient_scale
    level = format_percentage(model.level)
    condition = "" if model.signal_test_ is None else ", if the signal test passed"
    return {
        "selected": Column("Selected", f"An inclusion probability above {model.threshold:g}{condition}."),
        "coefficient": Column(
            "Coefficient",
            f"Change in {scale} per unit of the variable: the mean over all models, with its share of the background.",
        ),
        "marks": Column("Marks", "The class that it sets farthest apart from the others."),
        "lower": Column(
            f"{level} lower", "The lower end of the posterior interval of its effect beyond the background."
        ),
        "upper": Column(f"{level} upper", "The upper end. An end is exactly 0 when there may well be no such effect."),
        "credible_set": Column(
            "Set", f"Variables with one number hold a needed one, with at least {level} probability.", on_console=False
        ),
    }


def _build_credible_set_sections(method: SpikeSlabResult, dataset: Dataset) -> list[Section]:
    """Return the section on the credible sets of several variables, or nothing if there are none."""
    sets = method.credible_sets[method.credible_sets["size"] > 1].head(_MAX_TABLE_ROWS).rename_axis("Set")
    if sets.empty:
        return []
    columns = {
        "Needed": sets["variable"].map(lambda names: format_variable_set(dataset, pd.Index(names), _MAX_NAMED_MEMBERS)),
        "Probability": sets["probability"].map(format_probability),
        "Least correlation": sets["min_correlation"],
    }
    level = format_percentage(method.model.level)
    text = (
        f"Each of these credible sets holds a needed variable with a probability of at least {level}, "
        "whereas the discoveries share their risk, and so can be narrower. Sets of one are left out here; "
        "credible_sets.csv lists all."
    )
    return [Section("Variables that the data cannot tell apart", [text, pd.DataFrame(columns)])]


def _build_covariate_sections(model: SpikeSlab, dataset: Dataset) -> list[Section]:
    """Return the section on the covariates' posterior intervals, or nothing if there are no covariates."""
    if not dataset.covariates:
        return []
    names = list(dataset.covariates)
    columns = dataset.X.columns.get_indexer(dataset.covariates)
    if model.coef_.ndim > 1:
        names = [f"{name}, for {label}" for label in model.classes_ for name in names]
    values = np.column_stack([model.coef_[..., columns].ravel(), model.coef_intervals_[..., columns, :].reshape(-1, 2)])
    effects = pd.DataFrame(values, pd.Index(names, name="Covariate"), ["Coefficient", "Lower", "Upper"])
    text = f"These were in every model. The intervals hold {format_percentage(model.level)} of the posterior."
    return [Section("Covariates", [text, effects])]


def _build_figures(result: AnalysisResult[SpikeSlabResult]) -> list[Figure]:
    model = result.method.model
    dataset = result.dataset
    caption = (
        "Effects of the best-ranked variables beyond the background. "
        f"{'Filled points were selected' if model.selected_.any() else 'None was selected'}. Colour is the sign of the "
        "effect, with the others held fixed. The intervals allow for the doubt about which variables have one."
    )
    size = compute_figure_size(min(MAX_PLOTTED_VARIABLES, dataset.n_variables))
    intervals = Figure(
        "intervals", caption, lambda ax: posterior_intervals(model, dataset.X, MAX_PLOTTED_VARIABLES, ax), size
    )
    ranking = build_ranking_figure(model, result.variables, describe_effect_quantity(result))
    return [ranking, intervals, *build_correlation_figures(model, dataset)]


def _build_chain_section(method: SpikeSlabResult) -> Section:
    """Return the diagnostics on the length and the convergence of the Markov chains."""
    model = method.model
    errors = method.variables["monte_carlo_error"]
    verdict = "They agree" if model.converged_ else "They still disagree"
    text = (
        f"{model.n_chains} chains made {format_count(model.n_rounds_, 'round')} each, after a warm-up. {verdict}: the "
        f"largest Monte Carlo error of an inclusion probability is {errors.max():.2f}. Variables so near the threshold "
        f"can change with the seed; a smaller {format_parameter_name('tolerance')} steadies them."
    )
    return Section("Chains", [text])


def _describe_methods(model: SpikeSlab) -> str:
    condition = f" Nothing was named unless the signal test passed at {model.alpha:g}." if model.signal_test_ else ""
    return (
        "Variables were standardised and clustered by correlation, and the prior let a cluster enter through single "
        "members or jointly. Inclusion rates and effect sizes were learnt from the data. After "
        f"{model.n_warm_up_rounds_} rounds of warm-up, the largest between-chain standard error of an inclusion "
        f"probability was {model.monte_carlo_errors_.max():.2f}, where up to "
        f"{RELAXED_TOLERANCE_FACTOR * model.tolerance:g} counted as convergence. A variable was selected if its "
        f"posterior inclusion probability exceeded {model.threshold:g}. Credible sets ({100 * model.level:g}%; Wang et "
        f"al. 2020) and discoveries were formed from variables with absolute correlations of at least 0.5.{condition}"
    )
