"""Run one of the papers' experiments and write its output directory."""

from collections.abc import Callable
from dataclasses import replace
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np

from hdselect.core.outcomes import Continuous, Survival
from hdselect.data.loader import load_dataset
from hdselect.data.options import DatasetOptions
from hdselect.errors import InputError, format_option
from hdselect.io.csv_writer import encode_csv
from hdselect.io.messages import DataMessage
from hdselect.report.formatting import format_settings
from hdselect.report.page import render_report
from hdselect.report.study import build_study_report
from hdselect.studies import Study
from hdselect.workflow.listener import ProgressListener
from hdselect.workflow.output_directory import OutputDirectory


def run_study_workflow(
    study: Callable[..., Study],
    record: dict[str, Any],
    output_directory: Path,
    listener: ProgressListener,
    n_jobs: int | None,
    *,
    force: bool,
    report: bool,
) -> Study:
    """Call `study` with `record["settings"]`, and write its tables, its report and `record` as run.json."""
    with OutputDirectory(output_directory, record, force=force) as output:
        with listener.track_stage("Running") as progress:
            result = study(**record["settings"], n_jobs=n_jobs, progress=progress)
        files = {"table.csv": encode_csv(result.table), "runs.csv": encode_csv(result.runs.rename_axis("run"))}
        if report:
            files |= render_report(build_study_report(result, _format_settings(study, record)))
        output.write_result(files, record)
    return result


def _format_settings(study: Callable[..., Study], record: dict[str, Any]) -> dict[str, str]:
    """Return the settings for the report, including the parameters of `study` that kept their defaults."""
    parameters = signature(study).parameters.values()
    defaults = {
        parameter.name: parameter.default for parameter in parameters if parameter.default is not parameter.empty
    }
    settings = {"study": record["study"], **defaults, **record["settings"], **record.get("reading", {})}
    return format_settings(settings, record.get("inputs", []))


def read_study_data(source: DatasetOptions, random_genes: bool) -> tuple[Any, Any, dict[str, Any], list[DataMessage]]:
    """Return X, the survival times (None with `random_genes`), the input's entries of run.json, and data messages."""
    if source.covariates or source.groups or source.strata or source.weights:
        raise InputError(
            f"A study simulates its own outcome, so it takes no {format_option('covariates')}, "
            f"{format_option('groups')}, {format_option('strata')} or {format_option('weights')}."
        )
    # The design ranks genes by the times alone, so a status column without `event` is no error.
    is_time_only = not (random_genes or source.event or source.kind)
    dataset = load_dataset(replace(source, kind="continuous") if is_time_only else source)
    if not random_genes and (
        dataset.kind not in (Continuous, Survival) or len(np.unique(dataset.target.encode_values())) < 3
    ):
        raise InputError(
            f"The paper's design needs a survival time as {format_option('outcome')}; with any other, add "
            f"{format_option('random_genes', True)}."
        )
    notes = dataset.notes
    times = None
    if not random_genes:
        times = dataset.y["time"] if dataset.kind is Survival else dataset.y
        dropped_count = int((times <= 0).sum())
        if dropped_count:
            text = f"Samples dropped because {dataset.outcome} is not positive: {dropped_count}."
            notes.append(DataMessage("dropped_samples", text))
    input_record = {"inputs": dataset.inputs, "reading": source.settings, "random_genes": random_genes}
    return dataset.X, times, input_record, notes
