"""The cross-validation in the report."""

from hdselect.errors import format_option
from hdselect.report import clinical
from hdselect.report import scores as score_report
from hdselect.report.content import Block, Column, ReportPart, Section, merge_parts
from hdselect.report.design import format_block_scope
from hdselect.report.formatting import format_count_range
from hdselect.report.naming import format_variables
from hdselect.results.analysis import AnalysisResult
from hdselect.results.cross_validation import DEFAULT_FOLD_COUNT, CrossValidationResult
from hdselect.results.scores import PredictionScores

# Out-of-fold risk scores are quantiles among those of the training samples.
_RISK_SPLIT = score_report.RiskSplit(
    0.5,
    "A sample is at higher risk if a model selected and fitted without it scores it above the median of that model's "
    "training samples. No log-rank p-value is given, because the folds' models share samples and the usual one would "
    "be too small.",
)
_OMISSION_CAVEATS = {
    "not_requested": "This run says nothing of how well the selection predicts new samples; {option} estimates that.",
    "empty_selection": "With nothing selected there are no risk groups; {option} tries them regardless.",
}


def build_prediction_part(result: AnalysisResult) -> ReportPart:
    """Return what a single method's report says of its cross-validation, or of the lack of one."""
    if result.cross_validation_omission is not None:
        caveat = _OMISSION_CAVEATS[result.cross_validation_omission]
        return ReportPart(caveats=[caveat.format(option=format_option("cv", DEFAULT_FOLD_COUNT))])
    cross_validation = result.cross_validation
    if cross_validation is None:
        return ReportPart()
    return merge_parts(
        ReportPart(findings=_describe_prediction(cross_validation)),
        build_cross_validation_part(cross_validation, "Prediction for held-out samples", "This method"),
        _build_instability_part(result, cross_validation),
    )


def build_cross_validation_part(cross_validation: CrossValidationResult, title: str, model_label: str) -> ReportPart:
    """Return the section `title`, the methods sentence and the column of fold counts for the model `model_label`."""
    scores = cross_validation.scores
    n_folds = cross_validation.n_folds
    site_column = cross_validation.site_column
    subject = f"The samples were split into {n_folds} folds. Each"
    scheme = f"{n_folds}-fold cross-validation"
    if site_column:
        subject = f"Each of the {n_folds} levels of {site_column}"
        scheme = f"holding out each of {n_folds} levels of {site_column} in turn"
    adjustment = " beside the covariates" if cross_validation.dataset.covariates else ""
    blocks: list[Block] = [
        f"{subject} was predicted by a model whose variables were selected afresh without it. These models used "
        f"{format_count_range(cross_validation.nonzero_counts, 'variable')}{adjustment}. The figures describe the "
        "procedure, not one list of variables, and only a new cohort can confirm them.",
        score_report.build_score_table(scores, model_label),
        score_report.describe_score_scales(scores),
        *score_report.describe_score_outliers(scores),
        *score_report.describe_assumption_checks(scores),
    ]
    blocks += clinical.build_calibration_blocks(scores)
    blocks += score_report.build_stratum_blocks(scores, cross_validation.stratum_scores)
    risk_split = _RISK_SPLIT
    if scores.block_columns:
        centering = f"Risk scores are centred{format_block_scope(scores.block_columns)}."
        risk_split = risk_split._replace(explanation=f"{centering} {risk_split.explanation}")
    blocks += score_report.build_score_figures(scores, risk_split)
    if scores.is_better_than_chance or (scores.threshold and scores.threshold.origin == "option"):
        blocks += clinical.build_decision_blocks(scores)
    methods = (
        f"Predictive performance was estimated by {scheme}, with the whole selection repeated within each training "
        "set. Intervals came from the samples' influence functions, with their variance multiplied by "
        f"{cross_validation.variance_factor} for the overlap of the training sets."
    )
    column = Column("Folds", f"In how many of the {n_folds} training sets it was selected.", on_console=False)
    return ReportPart(
        columns={"folds_selected": column},
        sections=[Section(title, blocks)],
        methods=[methods, *clinical.describe_clinical_methods(scores)],
    )


def describe_absolute_predictions(scores: PredictionScores) -> list[str]:
    """Return any verdict on calibration, and the scores at a threshold that the user gave."""
    # Without skill, out-of-fold predictions differ mostly by their folds' means, which makes the slope meaningless.
    sentences = clinical.describe_calibration_faults(scores) if scores.is_better_than_chance else []
    if scores.threshold is not None and scores.threshold.origin == "option":
        sentences += clinical.describe_risk_scores(scores)
    return sentences


def describe_held_out_samples(cross_validation: CrossValidationResult) -> str:
    """Return "samples" or, if whole sites were held out, a phrase such as "each site in turn"."""
    return f"each {cross_validation.site_column} in turn" if cross_validation.site_column else "samples"


def describe_survival_curve_notice(n_folds: int) -> str:
    """Return the notice of a cross-validation that runs only for the survival curves."""
    return f"Repeating the selection in {n_folds} folds for the survival curves; {format_option('cv', 0)} skips this."


def _describe_prediction(cross_validation: CrossValidationResult) -> list[str]:
    """Return the sentence on the held-out score, and any on its outliers."""
    scores = cross_validation.scores
    held_out = describe_held_out_samples(cross_validation)
    sentence = f"For {held_out} left out of the selection and the fit, {score_report.describe_primary_score(scores)}"
    if sum(cross_validation.nonzero_counts) > sum(cross_validation.selected_counts):
        variables = format_count_range(cross_validation.nonzero_counts, "variable")
        sentence += f" That score rests on {variables}, and not on the selected ones alone."
    return [sentence, *describe_absolute_predictions(scores), *score_report.describe_score_outliers(scores)]


def _build_instability_part(result: AnalysisResult, cross_validation: CrossValidationResult) -> ReportPart:
    """Return a finding on the selected variables that few folds selected, or a warning if that is serious."""
    unstable = result.unstable_selection
    if unstable is None:
        return ReportPart()
    dataset = cross_validation.dataset
    subject = "The selected variable"
    if unstable.n_selected > 1:
        subject = f"{len(unstable.variables):,} of the {unstable.n_selected:,} selected"
    sentence = (
        f"{subject} came back in fewer than half of the {cross_validation.n_folds} training sets, so other samples "
        f"would probably give others: {format_variables(dataset, unstable.variables, 5)}."
    )
    if len(unstable.needed_variables):
        sentence += f" Among them, and marked as needed: {format_variables(dataset, unstable.needed_variables, 5)}."
    return ReportPart(warnings=[sentence]) if unstable.is_serious else ReportPart(findings=[sentence])
