"""One cross-validated sparse PLS model in the report: beside the all-possible ranking, or instead of it."""

import pandas as pd

from hdselect import plot
from hdselect.errors import format_option
from hdselect.io.messages import format_count
from hdselect.methods.spls.all_possible import AllPossibleSPLS
from hdselect.methods.spls.classifier import SPLSClassifier
from hdselect.report.content import Column, Figure, ReportPart, Section
from hdselect.report.figures import build_correlation_figures, build_ranking_figure, describe_effect_quantity
from hdselect.report.formatting import format_count_range
from hdselect.report.naming import format_variables
from hdselect.report.signal import SIGNAL_METHODS, build_opening
from hdselect.results.analysis import AnalysisResult
from hdselect.results.spls import BootstrapIntervals, TunedModel, TunedResult, get_tuning_metric

REFERENCES = (
    "Chun H, Keleş S (2010). Sparse partial least squares regression for simultaneous dimension reduction and "
    "variable selection. Journal of the Royal Statistical Society B 72:3-25.",
    "de Jong S (1993). SIMPLS: an alternative approach to partial least squares regression. Chemometrics and "
    "Intelligent Laboratory Systems 18:251-263.",
)
_CLASSIFICATION_REFERENCE = (
    "Chung D, Keleş S (2010). Sparse partial least squares classification for high dimensional data. Statistical "
    "Applications in Genetics and Molecular Biology 9:17."
)
_CLASSIFIER_DESCRIPTIONS = {
    "lda": "fitted to the class indicators and followed by linear discriminant analysis",
    "logistic": "fitted to the class indicators and followed by logistic regression",
    "sgpls": "fitted within each step of a logistic regression",
}
_METRIC_NAMES = {"error_rate": "error rate", "mspe": "mean squared prediction error (MSPE)"}
# The number of rows in the tables of the seed experiment and of the bootstrap. Their CSV files have all.
_MAX_TABLE_ROWS = 30
# With more outcomes or classes than this, the page has no coefficient column for each.
_MAX_COEFFICIENT_COLUMNS = 6


def format_etas(model: AllPossibleSPLS | TunedModel) -> str:
    return ", ".join(f"{eta:g}" for eta in model.etas_)


def describe_scaling(model: AllPossibleSPLS | TunedModel) -> str:
    return "standardised" if model.scale_x else "centred, unscaled"


def describe_tuning_folds(model: TunedModel) -> str:
    """Return the cross-validation that tuned `model`, such as "10-fold cross-validation"."""
    if model.cv == "loo" or getattr(model, "leaves_one_out_", False):
        return "leave-one-out cross-validation"
    return f"{'stratified ' if isinstance(model, SPLSClassifier) else ''}{model.n_folds_}-fold cross-validation"


def build_tuned_part(tuned: TunedResult, result: AnalysisResult) -> ReportPart:
    """Return the report of a `tuned` model that has no ranking beside it, and so no test of each variable."""
    model = tuned.model
    dataset = result.dataset
    is_classifier = isinstance(model, SPLSClassifier)
    selected = result.selected_variables
    if selected:
        variables = format_count(len(tuned.variables), "variable")
        findings = [
            *build_opening([f"{tuned.label} selected {len(selected):,} of {variables} for {dataset.outcome}."], result),
            f"The largest coefficients are those of {format_variables(dataset, selected[:5])}.",
        ]
        alternative = "one outcome at a time"
        if is_classifier:
            alternative = f"one class against the rest, with {format_option('positive')}"
        caveat = (
            "Beyond the signal test, this selection is tuned for prediction and controls no error rate: many of its "
            f"variables may be unrelated to the outcome. For a tested selection, analyse {alternative}."
        )
    else:
        findings = build_opening([], result)
        caveat = "The coefficients and the ranking carry no guarantee: a model can be fitted to noise too."
    ranking_figure = build_ranking_figure(
        model,
        result.variables,
        describe_effect_quantity(result),
        by="standardized_coefficient",
        label="Largest standardised coefficient",
    )
    return ReportPart(
        findings=findings,
        caveats=[caveat],
        columns=_describe_columns(tuned),
        sections=[
            Section("Plots", [ranking_figure, *build_correlation_figures(model, dataset)]),
            build_tuning_section(model, "Tuning"),
        ],
        methods=_describe_methods(model),
        references=[*REFERENCES, _CLASSIFICATION_REFERENCE] if is_classifier else REFERENCES,
    )


def _describe_columns(tuned: TunedResult) -> dict[str, Column]:
    coefficient = "Change in the outcome per unit, for the outcome that it moves most."
    if isinstance(tuned.model, SPLSClassifier):
        coefficient = "Change in the log odds against the average class per unit, for the class that it moves most."
    columns = {
        "selected": Column("Selected", "Whether the signal test passed, and the cross-validated model uses it."),
        "coefficient": Column("Coefficient", coefficient),
        "standardized_coefficient": Column("Standardised", "The same in standard deviations. It gives the ranking."),
    }
    if len(tuned.model.coef_) <= _MAX_COEFFICIENT_COLUMNS:
        for name in tuned.variables.columns.drop(list(columns)):
            label = name.removeprefix("coefficient_")
            columns[name] = Column(label, f"The coefficient for {label}.", on_console=False)
    return columns


def _describe_methods(model: TunedModel) -> list[str]:
    fit = "fitted to the standardised outcomes jointly"
    calibration = []
    if isinstance(model, SPLSClassifier):
        fit = f"{_CLASSIFIER_DESCRIPTIONS[model.classifier]} (Chung and Keleş 2010)"
        if model.calibrated_:
            calibration = ["The log odds were scaled to fit the held-out samples."]
    return [
        f"Sparse partial least squares (de Jong 1993; Chun and Keleş 2010) on the {describe_scaling(model)} variables "
        f"was {fit}. The number of components (K = {model.n_components_}, of 1 to {model.components_[-1]}) and the "
        f"sparsity (η = {model.eta_:g}, of {format_etas(model)}) were chosen by {describe_tuning_folds(model)}. The "
        "selection controls no error rate.",
        *calibration,
        SIGNAL_METHODS,
        "Nothing was selected unless that test passed.",
    ]


def build_tuning_section(model: TunedModel, title: str) -> Section:
    """Return the section `title`, with the chosen K and eta and a map of the error over the grid."""
    metric = get_tuning_metric(model)
    metric_name = _METRIC_NAMES[metric]
    text = (
        f"By {describe_tuning_folds(model)}, the least {metric_name} is at K = {model.n_components_} and "
        f"η = {model.eta_:g}. That model selects {format_count(int(model.selected_.sum()), 'variable')}, and like any "
        "such model it would select some from noise. Its error is the least of many, so it overstates the accuracy."
    )
    caption = f"The {metric_name} of each model. A star marks the least."
    return Section(title, [text, Figure(f"{metric}_map", caption, lambda ax: plot.mspe_map(model, ax))])


def build_seed_experiment_part(wins: pd.DataFrame | None) -> ReportPart:
    """Return how the seed of 10-fold cross-validation changes the tuned model, from any table of `wins`."""
    if wins is None:
        return ReportPart()
    text = (
        f"Over {format_count(wins['wins'].sum(), 'seed')} of 10-fold cross-validation, a single tuned SPLS model "
        f"landed on {format_count(len(wins), 'pair')} of K and η, and selected "
        f"{format_count_range(wins['n_selected'], 'variable')}."
    )
    table = wins.head(_MAX_TABLE_ROWS).assign(eta=wins["eta"].map("{:g}".format))
    table = table.set_axis(["K", "η", "Seeds", "% of seeds", "Variables selected"], axis=1).set_index("K")
    return ReportPart(findings=[text], sections=[Section("The seed experiment", [text, table])])


def build_bootstrap_part(bootstrap: BootstrapIntervals | None) -> ReportPart:
    """Return the section on the tuned model's descriptive intervals, if they were computed."""
    if bootstrap is None:
        return ReportPart()
    text = (
        f"95% percentile intervals of the tuned model's coefficients over {bootstrap.n_resamples:,} resamples, in the "
        "data's units. The corrected coefficient is 0 where the interval spans 0. They are descriptive, not tests: the "
        "selection is held fixed, so on pure noise most of them exclude 0. All are in bootstrap.csv."
    )
    table = bootstrap.table.head(_MAX_TABLE_ROWS).set_axis(["Coefficient", "Lower", "Upper", "Corrected"], axis=1)
    table = table.rename_axis([name.capitalize() for name in table.index.names])
    return ReportPart(sections=[Section("Descriptive bootstrap intervals", [text, table])])
