"""Generated clinical tables without defects are read unchanged."""

from dataclasses import replace

import numpy as np
import pytest

import hdselect
from benchmarks.clinical_tables import CLINICAL_COLUMNS, check_clinical_table, find_losses, make_clinical_table


def test_make_clinical_table_same_seed_returns_same_table():
    assert make_clinical_table(3)[0].equals(make_clinical_table(3)[0])


def test_make_clinical_table_forty_seeds_cover_over_100_names():
    names = {name for seed in range(40) for name in make_clinical_table(seed)[0]}
    assert len(names & CLINICAL_COLUMNS.keys()) > 100


def test_find_losses_edited_dataset_reports_each_loss(cohort):
    dataset = hdselect.read(cohort, outcome="y")
    assert find_losses(dataset, cohort, "y") == []
    assert find_losses(dataset.take(np.arange(38)), cohort, "y") == ["2 samples"]
    edited = replace(dataset, X=dataset.X.drop(columns="MYC").assign(BID=0.0), groups=np.arange(40) // 2)
    assert find_losses(edited, cohort, "y") == ["independence", "column MYC", "values of BID"]


@pytest.mark.parametrize("seed", range(40))
def test_read_generated_clinical_table_is_unchanged(seed, tmp_path):
    assert check_clinical_table(seed, tmp_path) == ("unchanged", "")
