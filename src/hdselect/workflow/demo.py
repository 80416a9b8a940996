"""The workflow of `hdselect demo`: the default analysis of simulated expression data with a known truth."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from hdselect.data.dataset import Dataset
from hdselect.datasets import make_sparse
from hdselect.io.csv_writer import encode_csv
from hdselect.results.analysis import AnalysisResult
from hdselect.results.default import DefaultResult, GroundTruth
from hdselect.workflow.context import CommonOptions, ignore_convergence_warnings
from hdselect.workflow.dataset_preparation import prepare_dataset
from hdselect.workflow.default import DefaultOptions, complete_default_analysis, fit_default_models
from hdselect.workflow.reading import read
from hdselect.workflow.steps import start_run

EXPRESSION_FILE = "expression.csv"
SAMPLES_FILE = "samples.csv"
OUTCOME = "response"
N_SAMPLES = 100
N_GENES = 500
N_TRUE_GENES = 5


def run_demo_workflow(common: CommonOptions) -> AnalysisResult[DefaultResult]:
    """Simulate the data, analyse them with the default options, and count the true genes that were found."""
    tables, true_genes = _simulate_tables()
    options = DefaultOptions()
    dataset = prepare_dataset(_read_through_files(tables), options.panel, common.hold_out)
    with start_run("demo", {}, dataset, options.panel, common) as context, ignore_convergence_warnings():
        method = fit_default_models(dataset, options, context)
        ground_truth = GroundTruth(
            true_variables=true_genes,
            n_true_needed=method.discoveries.needed_variables.isin(true_genes).sum(),
            n_true_in_panel=dataset.X.columns[method.model.selected_].isin(true_genes).sum(),
            input_tables=tables,
        )
        return complete_default_analysis(replace(method, ground_truth=ground_truth), dataset, context)


def _simulate_tables() -> tuple[dict[str, pd.DataFrame], list[str]]:
    """Return the expression and sample tables by file name, and the genes that drive the outcome."""
    simulation = make_sparse(N_SAMPLES, N_GENES, N_TRUE_GENES, snr=8.0, correlation=0.7, random_state=0)
    genes = pd.Index([f"gene{index + 1:03}" for index in range(N_GENES)], name="gene")
    samples = pd.Index([f"S{index + 1:03}" for index in range(N_SAMPLES)], name="sample")
    tables = {
        EXPRESSION_FILE: pd.DataFrame(8 + simulation.X.T, genes, samples).round(3),
        SAMPLES_FILE: pd.DataFrame({OUTCOME: simulation.y}, samples).round(2),
    }
    return tables, genes[simulation.support].tolist()


def _read_through_files(tables: Mapping[str, pd.DataFrame]) -> Dataset:
    """Write `tables` to temporary files and read those, so that the result equals that for the saved files."""
    with tempfile.TemporaryDirectory() as directory:
        for name, table in tables.items():
            Path(directory, name).write_bytes(encode_csv(table))
        dataset = read(Path(directory, EXPRESSION_FILE), Path(directory, SAMPLES_FILE), outcome=OUTCOME)
    return replace(dataset, inputs=[file | {"path": name} for file, name in zip(dataset.inputs, tables, strict=True)])
