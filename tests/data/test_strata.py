"""How `strata`, `hold_out` and covariates that name a site or a pair become `Dataset.strata`."""

import numpy as np
import pandas as pd
import pytest

import hdselect
from hdselect.errors import InputError
from hdselect.workflow.dataset_preparation import resolve_dataset, with_strata


def make_table(**columns):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 6)), columns=[f"g{index}" for index in range(6)])
    return table.assign(y=rng.normal(size=60), **columns)


def resolve(table, hold_out=None, **options):
    return resolve_dataset(hdselect.read(table, outcome="y", **options), None, hold_out)


SITES = np.repeat(["A", "B", "C"], 20)
PAIRS = np.repeat([f"p{index}" for index in range(30)], 2)


def test_read_with_strata_fills_labels_and_omits_predictor():
    dataset = hdselect.read(make_table(site=SITES), outcome="y", strata="site")
    assert dataset.strata.name == "site"
    assert dataset.strata.tolist() == SITES.tolist()
    assert dataset.n_variables == 6


def test_read_with_missing_stratum_drops_sample():
    dataset = hdselect.read(make_table(site=[None, *SITES[1:]]), outcome="y", strata="site")
    assert dataset.n_samples == 59


def test_with_strata_on_dataset_equals_reading_option():
    table = make_table(site=SITES)
    expected = hdselect.read(table, outcome="y", strata="site")
    assert with_strata(hdselect.read(table, outcome="y"), "site").compute_checksum() == expected.compute_checksum()


def test_with_strata_on_unknown_column_raises():
    with pytest.raises(InputError, match="clinic"):
        with_strata(hdselect.read(make_table(), outcome="y"), "clinic")


@pytest.mark.parametrize("options", [{}, {"covariates": "origin"}, {"strata": "origin"}])
def test_hold_out_implies_strata(options):
    dataset = resolve(make_table(origin=SITES), hold_out="origin", **options)
    assert dataset.strata.tolist() == SITES.tolist()
    assert dataset.X.shape[1] == 6


def test_hold_out_with_crossed_strata_uses_combinations():
    dataset = resolve(make_table(site=SITES, sex=["f", "m"] * 30), hold_out="site", strata="sex")
    assert dataset.strata.nunique() == 6
    assert dataset.sites.nunique() == 3


@pytest.mark.parametrize(
    ("name", "values"),
    [("site", SITES), ("seq_batch", [1, 2] * 30), ("subject_id", np.arange(60) // 2), ("matching", PAIRS)],
)
def test_covariate_naming_site_or_pair_becomes_strata_with_note(name, values):
    dataset = resolve(make_table(**{name: values}), covariates=name)
    assert dataset.strata.name == name
    assert dataset.covariates == []
    assert "strata" in [note.kind for note in dataset.notes]


@pytest.mark.parametrize(
    ("name", "values", "options"),
    [
        ("smoking", SITES, {}),
        ("patient", [0, 1] * 30, {}),
        ("days_in_hospital", np.arange(60) % 5, {}),
        ("batch", np.linspace(0, 1, 60), {}),
        ("batch", np.arange(60) % 5, {"numeric": "batch"}),
    ],
)
def test_other_covariate_stays_covariate(name, values, options):
    assert resolve(make_table(**{name: values}), covariates=name, **options).strata is None


def test_batch_covariate_that_splits_groups_stays_covariate():
    dataset = resolve(make_table(batch=["a", "b"] * 30, pair=PAIRS), covariates="batch", groups="pair")
    assert dataset.covariates == ["batch=b"]


def test_subject_strata_are_also_groups():
    assert resolve(make_table(patient=PAIRS), strata="patient").groups.tolist() == PAIRS.tolist()


INCOMPLETE_PAIRS = np.concatenate([np.arange(40) // 2, np.arange(20, 40)])


@pytest.mark.parametrize("labels", [INCOMPLETE_PAIRS + 101, [f"P{code}" for code in INCOMPLETE_PAIRS]])
def test_subject_covariate_with_incomplete_pairs_equals_strata_option(labels):
    table = make_table(subject=labels)
    dataset = resolve(table, covariates="subject")
    assert dataset.covariates == []
    assert dataset.strata.tolist() == resolve(table, strata="subject").strata.tolist()
    assert {"coded_covariate", "lone_categories"}.isdisjoint(note.kind for note in dataset.notes)


def test_subject_covariate_without_repeats_raises():
    with pytest.raises(InputError, match="too many categories"):
        resolve(make_table(subject=[f"P{index}" for index in range(60)]), covariates="subject")


@pytest.mark.parametrize("name", ["age_of_patient", "weight_mouse", "distance_hospital"])
def test_integer_quantity_named_after_subject_or_site_stays_covariate(name):
    dataset = resolve(make_table(**{name: np.arange(60) % 25 + 30}), covariates=name)
    assert dataset.strata is None
    assert dataset.covariates == [name]


@pytest.mark.parametrize("name", ["stratum", "matched_set", "MatchID", "subclass", "set_id"])
def test_read_unnamed_matched_set_column_infers_blocks(name):
    table = make_table(**{name: np.tile(np.arange(1, 21), 3)}).assign(y=np.repeat([1, 0, 0], 20))
    dataset = hdselect.read(table, outcome="y")
    assert dataset.design.is_matched
    assert dataset.n_variables == 6


@pytest.mark.parametrize(
    ("name", "values"), [("stratum", np.arange(60) % 4), ("set", ["train", "test"] * 30), ("match", np.arange(60) / 7)]
)
def test_read_set_name_with_few_levels_or_decimals_infers_no_groups(name, values):
    assert hdselect.read(make_table(**{name: values}), outcome="y").groups is None
