"""`hdselect predict`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from hdselect.cli import console
from hdselect.cli.options import DEFAULT_FILE_OPTIONS, FileOptions, parse_numbers

# The number of predictions that are printed as a preview. A heuristic.
_MAX_PRINTED_ROWS = 10


def run_command(
    results: Path,
    data: list[Path],
    *,
    out: Path | None = None,
    samples: list[Path] | None = None,
    id_length: int | None = None,
    model: Literal["panel", "full"] | None = None,
    times: list[str] | None = None,
    prevalence: float | None = None,
    by_order: bool | None = None,
    harmonize: Annotated[bool, Parameter(show_default=False)] = False,
    substitute: list[str] | None = None,
    strata: str | None = None,
    extrapolate: Annotated[bool, Parameter(show_default=False)] = False,
    force: Annotated[bool, Parameter(show_default=False)] = False,
    files: FileOptions = DEFAULT_FILE_OPTIONS,
) -> None:
    """Apply a saved result to new samples. Columns are matched by name, and encoded and imputed as in training.

    Parameters
    ----------
    results
        The output directory of an analysis, or a model.npz file.
    data
        The new samples. Only the selected variables and the covariates need be there, unless they were prepared:
        then give the whole raw table. Give several files if training had several.
    out
        The CSV file to write. By default predictions.csv, in the directory of the model.
    samples
        An additional table with the covariates, matched by sample ID. May be repeated.
    id_length
        The first N characters of a sample's ID name its patient.
    model
        Which model of `hdselect analyse`. By default the panel.
    times
        For survival: also give the survival probability at these times, as A,B; with competing events, the
        cumulative incidence.
    prevalence
        For two classes: give the probabilities in a population with this share of cases, such as 0.05.
    by_order
        Join the tables by row order, whatever IDs they seem to have.
    harmonize
        Standardise each variable of the new cohort, or of each of its strata, to the training scale. That assumes a
        like case mix.
    substitute
        Estimate a panel member from one of its saved substitutes, as MEMBER=SUBSTITUTE. May be repeated.
    strata
        With --harmonize: the column that names each sample's cohort. By default that of training, if there is one.
    extrapolate
        Predict even from values that are clearly on another scale than in training.
    force
        Replace an existing file with different content.
    """
    from hdselect.data.applicability import RATIO_COLUMNS
    from hdselect.io.messages import DataMessage, format_count
    from hdselect.report.formatting import format_cell
    from hdselect.workflow.persistence import load
    from hdselect.workflow.prediction import write_predictions

    saved_model = load(results, model)
    notes: list[DataMessage] = []
    read_options: dict[str, Any] = {"id_length": id_length, "by_order": by_order, **asdict(files)}
    read_options |= {"harmonize": harmonize, "strata": strata, "substitute": substitute}
    predictions = saved_model.predict_table(
        data,
        samples,
        times=parse_numbers("--times", times),
        extrapolate=extrapolate,
        prevalence=prevalence,
        notes=notes,
        **read_options,
    )
    output_path = write_predictions(predictions, results, out, [*data, *(samples or ())], force=force)

    column_text = format_count(len(saved_model.columns), "column")
    sample_text = format_count(len(predictions), "sample")
    summary = f"Predicted {sample_text} from {column_text}, with the saved {saved_model.method} model."
    if times and saved_model.competing_hazards:
        summary += " Incidences also use its model of the competing events, which may read further columns."
    console.print_message(summary)
    console.print_notes(notes)
    preview = predictions.head(_MAX_PRINTED_ROWS).drop(columns=RATIO_COLUMNS, errors="ignore")
    console.print_frame(preview.map(format_cell))
    console.print_message(f"\nAll of them are in {output_path}")
