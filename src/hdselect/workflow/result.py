"""`hdselect.Result`, the public view of an analysis, and the files that it writes."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from hdselect.core.selector import Selector
from hdselect.data.dataset import Dataset
from hdselect.io.csv_writer import encode_csv
from hdselect.io.messages import DataMessage
from hdselect.report.analysis import build_analysis_report
from hdselect.report.content import ReportContent
from hdselect.report.csv_tables import collect_csv_tables
from hdselect.report.record import build_run_record
from hdselect.results.analysis import AnalysisResult, RunConfig
from hdselect.workflow.output_directory import OutputDirectory
from hdselect.workflow.persistence import MODEL_FILE, get_model_file_name, serialize_model
from hdselect.workflow.saved_model import SavedModel


def create_output_directory(path: Path, config: RunConfig, dataset: Dataset, force: bool) -> OutputDirectory:
    """Return the output directory for the result of `config` on `dataset`. It is not locked yet."""
    identity = {
        "command": config.command,
        "settings": config.settings,
        "seed": config.seed,
        "inputs": [(file["sha256"], file["object"]) for file in dataset.inputs],
        "data": dataset.compute_checksum(),
    }
    input_paths = [*(Path(file["path"]) for file in dataset.inputs), *config.input_paths]
    return OutputDirectory(path, identity, force=force, n_folds=config.n_folds, inputs=input_paths)


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """The result of `hdselect.analyse`. Printed, it gives the findings; in a notebook it shows the whole report."""

    analysis: AnalysisResult

    @property
    def dataset(self) -> Dataset:
        """The data as analysed."""
        return self.analysis.dataset

    @property
    def estimator(self) -> Selector | None:
        """The fitted estimator that predicts; None after a comparison."""
        estimator: Selector | None = self.analysis.method.model
        return estimator

    @property
    def table(self) -> pd.DataFrame:
        """A row per variable, best first: the contents of variables.csv."""
        return self.analysis.variables

    @property
    def gene_sets(self) -> pd.DataFrame | None:
        """A row per tested gene set, best first: the contents of gene_sets.csv. None without `gene_sets`."""
        return self.csv_tables.get("gene_sets.csv")

    @property
    def selected(self) -> list[str]:
        """The names of the selected variables, best first."""
        return self.analysis.selected_variables

    @property
    def notes(self) -> list[DataMessage]:
        """What was done to the data and noticed in them, then the findings' warnings. Each prints as its `text`."""
        return [*self.dataset.notes, *(DataMessage("finding", text, warning=True) for text in self.content.warnings)]

    @cached_property
    def model(self) -> SavedModel | None:
        """What `hdselect.load` would return from the output directory."""
        return None if self.estimator is None else self.extract_model(self.estimator)

    def extract_model(self, estimator: Selector) -> SavedModel:
        """Return `estimator`, which this analysis fitted, as a saved model."""
        return SavedModel.from_estimator(estimator, self.dataset, self.analysis.competing_hazard)

    @cached_property
    def content(self) -> ReportContent:
        """The sentences, tables and figures of the report."""
        return build_analysis_report(self.analysis)

    @cached_property
    def csv_tables(self) -> dict[str, pd.DataFrame]:
        """The content of each CSV file, by file name."""
        return collect_csv_tables(self.analysis)

    @property
    def record(self) -> dict[str, Any]:
        """The content of run.json, without the versions and checksums."""
        return build_run_record(self.analysis, self.content.warnings)

    def write(self, folder: str | PathLike[str], *, force: bool = False, report: bool = True) -> Path:
        """Write the same files as the command, all of them or none.

        Parameters
        ----------
        folder : path
            The output directory.
        force : bool
            Replace a different result, or other files of the same names.
        report : bool
            Whether to write report.html and the figures.

        Returns
        -------
        Path
            The output directory.
        """
        with create_output_directory(Path(folder), self.analysis.config, self.dataset, force) as output_directory:
            self.write_to(output_directory, report)
        return output_directory.path

    def write_to(self, output_directory: OutputDirectory, report: bool) -> None:
        """Write all files to an `output_directory` that the caller has locked."""
        output_directory.write_result(self.render_files(report), self.record)

    def render_files(self, report: bool = True) -> dict[str, bytes]:
        """Return the content of every file but run.json, by name. `report` includes report.html and the figures."""
        files = {} if self.model is None else {MODEL_FILE: serialize_model(self.model)}
        for name, estimator in self.analysis.reference_models.items():
            files[get_model_file_name(name)] = serialize_model(self.extract_model(estimator))
        files |= {name: encode_csv(table) for name, table in self.csv_tables.items()}
        return files | self._report_files if report else files

    @cached_property
    def _report_files(self) -> dict[str, bytes]:
        from hdselect.report.page import render_report  # Jinja is only imported if a page is rendered.

        return render_report(self.content)

    def __repr__(self) -> str:
        content = self.content
        warnings = [str(note) for note in self.notes if note.warning]
        return "\n".join([content.subtitle, *content.sentences, *content.caveats[:1], *warnings])

    def _repr_html_(self) -> str:
        from hdselect.report.page import embed_in_iframe

        return embed_in_iframe(self._report_files["report.html"])
