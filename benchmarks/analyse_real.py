"""Run `hdselect analyse` on every real data set, and time the command at 120 x 20,000."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import pandas as pd

import hdselect
from benchmarks.harness import SHARED, list_study_names, print_header, print_row, read_result_record, read_study

DATA_DIRECTORY = SHARED / "data"
_AOMIC_VOLUMES = "aomic_piop2/data-subcortical_type-aseg_measure-volume_hemi-both.tsv"
_PROTEIN_GROUPS_OUTCOME = pd.DataFrame(
    {"sample": [f"t{group}.{replicate}" for group in (1, 2) for replicate in range(1, 5)], "y": list("aaaabbbb")}
)
INPUTS = {
    "tcga_ov": (["tcga_ov/mirna.txt.gz", "tcga_ov/clinical.txt"], {"outcome": "Tumor_purity"}),
    "tcga_brca": (
        ["tcga_brca/data_rppa.txt.gz", "tcga_brca/data_clinical_patient.txt"],
        {"outcome": "OS_MONTHS", "event": "OS_STATUS", "covariates": "AGE", "id_length": 12},
    ),
    "tcga_gbm": (
        ["tcga_gbm/GeneExp.rda", "tcga_gbm/time.rda", "tcga_gbm/status.rda"],
        {"outcome": "time", "event": "status"},
    ),
    "aomic": (
        [_AOMIC_VOLUMES, "aomic_piop2/participants.tsv"],
        {"outcome": "raven_score", "covariates": ["age", "sex"]},
    ),
    "riboflavin": (["riboflavin.RData"], {"outcome": "y"}),
    "gasoline": (["gasoline.RData"], {"outcome": "octane"}),
    "cervical": (
        ["raw/cervical/cervical.txt", "raw/cervical/samples.csv"],
        {"outcome": "status", "groups": "patient", "prepare": "counts"},
    ),
    "depth_only": (
        ["raw/depth_only/counts.csv", "raw/depth_only/samples.csv"],
        {"outcome": "label", "prepare": "counts"},
    ),
    "ubiquitin": (
        ["raw/ubiquitin/log2.csv", "raw/ubiquitin/samples.csv"],
        {"outcome": "chain", "prepare": "intensities"},
    ),
    "proteinGroups": (
        ["raw/proteinGroups.txt.gz", _PROTEIN_GROUPS_OUTCOME],
        {"outcome": "y", "prepare": "intensities"},
    ),
    "colorectal": (
        ["raw/colorectal/otus.shared", "raw/colorectal/metadata.tsv"],
        {"outcome": "dx", "where": "dx=cancer,normal", "prepare": "microbiome"},
    ),
    "GSE19161": (["raw/GSE19161_series_matrix.txt.gz"], {"outcome": "survival in months", "event": "event indicator"}),
    "arabidopsis": (["raw/arabidopsis/chr1.bed", "raw/arabidopsis/pheno.txt"], {"outcome": "FT10"}),
    "abide_nyu": (
        ["raw/abide_nyu/thickness.csv", "raw/abide_nyu/samples.csv"],
        {"outcome": "AGE_AT_SCAN", "covariates": "SEX"},
    ),
    "corn": (["raw/spectra/corn_oil_train.csv"], {"outcome": "y", "prepare": "spectra"}),
    "tecator": (["raw/spectra/tecator_fat_train.csv"], {"outcome": "y", "prepare": "spectra"}),
    "peach": (["raw/spectra/peach_spectra_brix.csv"], {"outcome": "Brix", "prepare": "spectra"}),
}


def iter_dataset_readers():
    """Yield the name of each real data set, and a function that reads it."""
    for name, (files, options) in INPUTS.items():
        data_path, *sample_tables = (DATA_DIRECTORY / file if isinstance(file, str) else file for file in files)
        yield name, partial(hdselect.read, data_path, sample_tables, **options)
    for name in list_study_names():
        X, y, outcome_type = read_study(name)
        if y is not None:
            outcome = pd.DataFrame(y) if outcome_type == "survival" else pd.DataFrame({"y": y})
            roles = {"outcome": "time", "event": "event"} if outcome_type == "survival" else {"outcome": "y"}
            roles |= {} if outcome_type in ("continuous", "survival") else {"kind": "classes"}
            table = pd.DataFrame(X).add_prefix("v").join(outcome)
            yield f"studies/{name}", partial(hdselect.read, table, **roles)


def report_real_datasets(output_directory):
    """Print the number of selected variables and the cross-validated score of `analyse` on each data set."""
    print_header("Data", "n x p", "Signal p", "Associated", "Discoveries", "Panel", "Held out", "Full model")
    for name, read_dataset in iter_dataset_readers():
        result = hdselect.analyse(read_dataset(), out=Path(output_directory, name), force=True)
        table = result.table
        record = read_result_record(result)
        score = record["prediction"]
        print_row(
            name,
            f"{result.dataset.n_samples} x {result.dataset.n_variables:,}",
            record["global_p_value"],
            table["associated"].sum(),
            table["discovery"].nunique(),
            getattr(result.estimator, "size_", 0),
            "{measure} {score:z.2f} ({lower:z.2f} to {upper:z.2f})".format(**score),
            f"{score['full'][score['measure']]:z.2f}",
        )


def time_command(output_directory, n_samples=120, n_features=20_000):
    """Print the wall time of `hdselect analyse` on simulated data, for each outcome type."""
    data = hdselect.datasets.make_sparse(n_samples, n_features, 10, snr=3, correlation=0.5, random_state=7)
    outcomes = pd.DataFrame(data.survival(random_state=7).y).assign(number=data.y, case=data.y > 0)
    pd.DataFrame(data.X).add_prefix("g").rename("s{}".format).round(3).to_csv(Path(output_directory, "x.csv"))
    outcomes.rename("s{}".format).to_csv(Path(output_directory, "y.csv"))
    print_header("Outcome", "Wall seconds")
    for outcome in "number", "case", "time --event event":
        arguments = f"-m hdselect analyse x.csv --samples y.csv --outcome {outcome} --force"
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, *arguments.split()], cwd=output_directory, check=True, stdout=subprocess.DEVNULL
        )
        print_row(outcome, time.perf_counter() - start)


def main():
    with tempfile.TemporaryDirectory() as output_directory:
        report_real_datasets(output_directory)
        time_command(output_directory)


if __name__ == "__main__":
    main()
