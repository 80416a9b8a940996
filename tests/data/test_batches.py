"""Batches that confound the outcome are caught, and harmless ones are not."""

import numpy as np
import pandas as pd
import pytest

import hdselect
from hdselect.errors import InputError
from hdselect.preprocessing.sample_info import SampleInfo
from hdselect.workflow.dataset_preparation import resolve_dataset


def make_tables(case_proportions, batch_scale=1.0, seed=0, name="batch"):
    """Return 30 variables, of which five follow dx, and a sample table with batches of 40 samples."""
    rng = np.random.default_rng(seed)
    batches = np.repeat(np.arange(len(case_proportions)), 40)
    is_case = rng.random(len(batches)) < np.array(case_proportions)[batches]
    values = rng.normal(size=(len(batches), 30)) + batch_scale * rng.normal(size=(batches.max() + 1, 30))[batches]
    values[:, :5] += 2 * is_case[:, None]
    ids = pd.Index([f"s{index:03}" for index in rng.permutation(len(batches))], name="sample")
    samples = pd.DataFrame({"dx": np.where(is_case, "case", "control"), name: [f"b{code}" for code in batches]}, ids)
    return pd.DataFrame(values, ids).add_prefix("g"), samples


def resolve(data, samples=None, hold_out=None, **options):
    return resolve_dataset(hdselect.read(data, samples, outcome="dx", **options), None, hold_out)


CONFOUNDED = [0.15, 0.5, 0.85]


def test_batch_related_to_outcome_and_variables_stops_with_both_options():
    with pytest.raises(InputError, match=r"batch is related to both dx.*strata.*exclude"):
        resolve(*make_tables(CONFOUNDED))


def test_confounding_batch_among_predictors_stops():
    data, samples = make_tables(CONFOUNDED)
    with pytest.raises(InputError, match="batch is related to both"):
        resolve(data.join(samples))


@pytest.mark.parametrize("option", ["strata", "exclude", "covariates", "hold_out"])
def test_confounding_batch_named_in_option_does_not_stop(option):
    assert resolve(*make_tables(CONFOUNDED), **{option: "batch"}).n_samples == 120


@pytest.mark.parametrize(
    ("case_proportions", "batch_scale"), [([0.5, 0.5, 0.5], 2.0), (CONFOUNDED, 0.0)], ids=["balanced", "no effect"]
)
def test_harmless_batch_stops_at_most_by_chance(case_proportions, batch_scale):
    stop_count = 0
    for seed in range(20):
        try:
            resolve(*make_tables(case_proportions, batch_scale, seed))
        except InputError:
            stop_count += 1
    assert stop_count <= 1


def test_confounder_without_batch_name_does_not_stop():
    assert resolve(*make_tables(CONFOUNDED, name="stage")).n_samples == 120


def test_confounding_batch_that_contains_strata_does_not_stop():
    data, samples = make_tables(CONFOUNDED)
    samples["plate"] = samples["batch"] + np.tile(["x", "y"], 60)
    assert resolve(data, samples, strata="plate").strata.nunique() == 6


def test_unnamed_batch_that_determines_outcome_warns():
    warnings = [note.text for note in resolve(*make_tables([0, 0, 1, 1])).notes if note.warning]
    assert any("batch determines dx" in text for text in warnings)


@pytest.mark.parametrize("option", ["strata", "covariates"])
def test_named_batch_that_determines_outcome_stops(option):
    with pytest.raises(InputError, match="batch determines dx"):
        resolve(*make_tables([0, 0, 1, 1]), **{option: "batch"})


def test_depth_that_differs_only_between_strata_is_not_reported():
    _, samples = make_tables(CONFOUNDED)
    depths = samples["batch"].map({"b0": 50, "b1": 100, "b2": 200}).to_numpy()
    counts = pd.DataFrame(np.random.default_rng(0).poisson(depths[:, None], (120, 30)), samples.index).add_prefix("g")
    pooled, stratified = (
        hdselect.read(counts, samples, outcome="dx", prepare="counts", strata=strata).confounding_tests[0].p_value
        for strata in (None, "batch")
    )
    assert pooled < 0.001
    assert stratified > 0.05


def test_technical_measure_with_copied_rows_keeps_p_value():
    rng = np.random.default_rng(0)
    measure = rng.normal(size=24)
    rows = np.repeat(np.arange(24), 3)
    p_values = [
        SampleInfo.from_fit_arguments(indices % 2, indices // 2, len(indices)).compute_p_value(measure[indices])
        for indices in (np.arange(24), rows)
    ]
    assert p_values[1] == pytest.approx(p_values[0])


def resolve_split_pairs(split_count, **options):
    """Return 30 pairs in two batches. The first `split_count` pairs have a sample in each."""
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 5))).add_prefix("g")
    pairs = np.arange(60) // 2
    batches = (pairs + (pairs < split_count) * np.tile([0, 1], 30)) % 2
    table = table.assign(pair=pairs, dx=["case", "control"] * 30, batch=np.array(["b1", "b2"])[batches])
    return resolve(table, groups="pair", **options)


def get_uncompared_notes(dataset):
    return [note for note in dataset.notes if note.kind == "uncompared_samples"]


def test_strata_splitting_most_pairs_stops_and_offers_covariate():
    with pytest.raises(InputError, match=r"batch separates 40 samples.*covariates"):
        resolve_split_pairs(20, strata="batch")


def test_strata_splitting_few_pairs_warns_and_lists_samples():
    [note] = get_uncompared_notes(resolve_split_pairs(3, strata="batch"))
    assert note.warning
    assert len(note.items) == 6


@pytest.mark.parametrize(("split_count", "option"), [(0, "strata"), (20, "covariates")])
def test_pairs_that_stay_whole_have_no_uncompared_samples(split_count, option):
    assert not get_uncompared_notes(resolve_split_pairs(split_count, **{option: "batch"}))


def test_stratum_with_one_class_is_counted_in_note():
    [note] = get_uncompared_notes(resolve(*make_tables([0.0, 0.5, 0.5]), strata="batch"))
    assert len(note.items) == 40
