"""Property tests: a perturbed pair of files is read correctly or raises, and clean tables are read unchanged."""

import pytest

import hdselect
from benchmarks.messy_tables import make_clean_table, matches_clean_table, write_perturbed_pair
from hdselect.errors import InputError

pytestmark = pytest.mark.slow


def test_read_perturbed_pair_joins_correctly_or_raises(tmp_path):
    error_count = 0
    for seed in range(120):
        (data, samples), expected = write_perturbed_pair(seed, tmp_path)
        try:
            assert matches_clean_table(hdselect.read(data, samples, outcome="y"), expected), seed
        except InputError:
            error_count += 1
    assert error_count < 12


def test_read_clean_tables_rarely_raises_or_infers_groups():
    false_positives = []
    for seed in range(500):
        table, covariates = make_clean_table(seed)
        try:
            dataset = hdselect.read(table, outcome="y", covariates=covariates, prepare="none")
        except InputError as error:
            false_positives.append(error)
        else:
            assert dataset.n_samples == len(table), seed
            false_positives += [seed] if dataset.groups is not None else []
    assert len(false_positives) < 5
