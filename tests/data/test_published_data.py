"""The command line reads real data sets in the form in which they were published."""

import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

AOMIC = "aomic_piop2/data-subcortical_type-aseg_measure-volume_hemi-both.tsv"
CASES = [
    ("tcga_ov/mirna.txt.gz --samples tcga_ov/clinical.txt --outcome Tumor_purity", 451, 588),
    ("tcga_ov/mirna.txt.gz --samples tcga_ov/clinical.txt --outcome overall_survival --event status", 442, 588),
    (
        "tcga_brca/data_rppa.txt.gz --samples tcga_brca/data_clinical_patient.txt --id-length 12 "
        "--outcome OS_MONTHS --event OS_STATUS --covariates AGE",
        876,
        191,
    ),
    (
        "tcga_gbm/GeneExp.rda --samples tcga_gbm/time.rda --samples tcga_gbm/status.rda --outcome time --event status",
        100,
        1500,
    ),
    (f"{AOMIC} --samples aomic_piop2/participants.tsv --outcome raven_score --covariates age,sex", 224, 62),
    ("./riboflavin.RData --outcome y", 71, 4088),
    ("./gasoline.RData --outcome octane", 60, 401),
    ("../reference/spls/prostate.csv.gz --outcome y", 102, 6033),
]


@pytest.mark.parametrize(("command_line", "n_samples", "n_variables"), CASES)
def test_cli_published_data_reads_expected_shape(command_line, n_samples, n_variables, shared, hdselect):
    arguments = [shared / "data" / argument if "/" in argument else argument for argument in command_line.split()]
    hdselect(["hilasso", *arguments, "--test", "binomial", "-L", 3, "--no-inclusion", "--no-report", "--out", "out"])
    record = json.loads(Path("out/run.json").read_text())
    assert record["n_samples"] == n_samples
    assert record["n_variables"] == n_variables
