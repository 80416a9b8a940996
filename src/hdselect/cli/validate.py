"""`hdselect validate`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from hdselect.cli import console
from hdselect.cli.options import DEFAULT_FILE_OPTIONS, FileOptions


def run_command(
    results: Path,
    data: list[Path],
    *,
    samples: list[Path] | None = None,
    where: list[str] | None = None,
    out: Path = Path("validate-results"),
    model: Literal["panel", "full"] | None = None,
    outcome: list[str] | None = None,
    event: str | None = None,
    event_value: Annotated[str | None, Parameter(alias="--positive")] = None,
    censored_value: str | None = None,
    groups: str | None = None,
    strata: str | None = None,
    weights: str | None = None,
    prevalence: float | None = None,
    threshold: float | None = None,
    time: float | None = None,
    recalibrate: Annotated[bool, Parameter(show_default=False)] = False,
    id_length: int | None = None,
    independent: Annotated[bool | None, Parameter(show_default=False)] = None,
    by_order: Annotated[bool | None, Parameter(show_default=False)] = None,
    keep_wild: Annotated[bool | None, Parameter(show_default=False)] = None,
    harmonize: Annotated[bool, Parameter(show_default=False)] = False,
    substitute: list[str] | None = None,
    extrapolate: Annotated[bool, Parameter(show_default=False)] = False,
    report: Annotated[bool, Parameter(negative="--no-report", show_default=False)] = True,
    force: Annotated[bool, Parameter(show_default=False)] = False,
    files: FileOptions = DEFAULT_FILE_OPTIONS,
) -> None:
    """Score a saved result on a second cohort, with intervals, and see whether each effect replicates.

    Parameters
    ----------
    results
        The output directory of an analysis, or a model.npz file.
    data
        The new samples. Only the columns that the model uses need be there, unless it prepares raw data.
        Give several files if training had several.
    samples
        An additional table with the outcome or covariates, matched by sample ID. May be repeated.
    where
        Use only some samples, as in dx=cancer,normal. May be repeated.
    out
        The output directory for the scores and the report.
    model
        Which model of `hdselect analyse`. By default the panel.
    outcome
        The outcome's column, if it has another name than in training.
    event
        The same for the event.
    event_value
        The value that marks an event or a case, if the new files code it otherwise.
    censored_value
        The same for the values that mean censored, as A,B. Any others compete with the event.
    groups
        A column that names the patient, family or pair. By default that of training, if the new files have it.
    strata
        The same for the site, study or matched set, within which samples are scored.
    weights
        The same for sample weights.
    prevalence
        For two classes: shift the probabilities to a population with this share of cases, such as 0.05.
    threshold
        The probability above which a sample is positive, for sensitivity and specificity. By default that of training.
    time
        For survival: the time at which risks are scored. By default the median time of the new samples' events.
    recalibrate
        Also save recalibrated_model.npz, a copy with its intercept and slope refitted to the new samples.
    id_length
        The first N characters of a sample's ID name its patient.
    independent
        Rows that look like replicates are independent samples.
    by_order
        Join the tables by row order.
    keep_wild
        Has no effect here: outliers are always scored.
    harmonize
        Standardise each variable of the new cohort, or of each of its strata, to the training scale. That assumes a
        like case mix.
    substitute
        Estimate a panel member from one of its saved substitutes, as MEMBER=SUBSTITUTE. May be repeated.
    extrapolate
        Continue although the new values seem to be on another scale.
    report
        Write report.html and the figures, as by default.
    force
        Replace a different result in the output directory.
    """
    from hdselect.workflow.external_validation import validate

    role_options: dict[str, Any] = {
        "outcome": outcome,
        "event": event,
        "event_value": event_value,
        "censored_value": censored_value,
        "groups": groups,
        "strata": strata,
        "weights": weights,
    }
    sample_options: dict[str, Any] = {
        "where": where,
        "id_length": id_length,
        "independent": independent,
        "by_order": by_order,
        "keep_wild": keep_wild,
    }
    with console.announce_compilation():
        validation = validate(
            results,
            data,
            samples,
            model=model,
            extrapolate=extrapolate,
            prevalence=prevalence,
            threshold=threshold,
            time=time,
            recalibrate=recalibrate,
            harmonize=harmonize,
            substitute=substitute,
            **role_options,
            **sample_options,
            **asdict(files),
        )
    validation.write(out, force=force, report=report)
    console.print_notes(validation.notes)
    console.print_message("\n" + "\n".join(validation.content.sentences))
    console.print_message(f"\nResults are in {out}/")
