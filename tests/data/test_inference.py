"""Inference of replicates, sentinel values, classes and events, with negative controls."""

import numpy as np
import pandas as pd
import pytest

import hdselect

ROWS = np.arange(40)
SHUFFLED = np.random.default_rng(0).permutation(40)


def read_dataset(table, samples=None, outcome="y", **options):
    return hdselect.read(table, samples, outcome=outcome, **options)


def replace_cells(values, code, rows=(3, 17)):
    return [code if row in rows else value for row, value in enumerate(values)]


@pytest.mark.parametrize("id_format", ["M{}-{}", "{1}_mouse{0}", "P{}{}", "P{}_day1_{}", "P{} ({})"])
@pytest.mark.parametrize("outcome", [SHUFFLED[ROWS // 2] / 3, ROWS // 2 % 2, SHUFFLED[ROWS // 2] + ROWS % 2 / 2])
def test_read_shared_id_stems_and_outcomes_infers_groups(id_format, outcome, cohort):
    replicates = cohort.iloc[ROWS // 2] + np.random.default_rng(1).normal(size=cohort.shape)
    table = replicates.assign(y=outcome).set_axis([id_format.format(row // 2, "ab"[row % 2]) for row in ROWS])
    assert pd.factorize(read_dataset(table).groups)[0].tolist() == (ROWS // 2).tolist()


@pytest.mark.parametrize("ids", [[f"{'AB'[row // 20]}_{row}" for row in ROWS], [f"S{row}" for row in ROWS]])
def test_read_ids_prefixed_by_class_infers_no_groups(ids, cohort):
    assert read_dataset(cohort.assign(y=ROWS // 20).set_axis(ids)).groups is None


@pytest.mark.parametrize("name", ["Subject", "donor_id", "PatientID", "family_id"])
def test_read_subject_column_in_any_table_infers_groups(name, cohort):
    patients = cohort[["y"]].assign(**{name: SHUFFLED // 4 + 100})
    for dataset in (
        read_dataset(cohort.drop(columns="y"), patients),
        read_dataset(cohort.assign(**{name: patients[name]})),
    ):
        assert len(set(dataset.groups)) == 10
        assert dataset.n_variables == 6


def test_read_few_donors_raises_unless_role_is_given(cohort):
    table = cohort.assign(donor=ROWS % 3)
    with pytest.raises(ValueError, match="only 3 sources"):
        read_dataset(table)
    assert read_dataset(table, covariates="donor").groups is None
    assert read_dataset(table, independent=True).groups is None


def test_read_equal_rows_groups_only_true_duplicates(cohort):
    copied = cohort.iloc[[*ROWS, 4, 9]].reset_index(drop=True)
    assert len(set(read_dataset(copied).groups)) == 40
    assert read_dataset((cohort > 0).astype(int)).groups is None


def test_read_similar_rows_with_tied_outcomes_infers_groups():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(40, 50))
    y = SHUFFLED[ROWS // 2] / 3
    replicates = pd.DataFrame(rng.normal(size=(20, 50))[ROWS // 2] + noise / 4).add_prefix("g").assign(y=y)
    assert len(set(read_dataset(replicates).groups)) == 20
    assert read_dataset(pd.DataFrame(y[:, None] + noise / 4).add_prefix("g").assign(y=y)).groups is None


def test_read_mixed_tcga_tissues_raises_unless_outcome_separates_them(cohort):
    table = cohort.set_axis([f"TCGA.AB.{row // 2:04}.{row % 2}1A" for row in ROWS])
    with pytest.raises(ValueError, match="20 tumours with 20 normal"):
        read_dataset(table)
    assert read_dataset(table, tissue="normal").n_samples == 20
    assert len(set(read_dataset(table.assign(y=["tumour", "normal"] * 20)).groups)) == 20


@pytest.mark.parametrize(
    ("values", "code"),
    [
        (30 + SHUFFLED, -9),
        (30 + SHUFFLED, 999),
        (30 + SHUFFLED, -1),
        (ROWS % 5 + 1, 9),
        (ROWS % 3, -9),
        (ROWS / 7, 99.9),
    ],
)
@pytest.mark.parametrize("role", [{"covariates": "v"}, {}, {"outcome": "v", "kind": "continuous"}])
def test_read_sentinel_value_in_any_role_raises(values, code, role, cohort):
    table = cohort.assign(v=replace_cells(values, code))
    with pytest.raises(ValueError, match=rf"column v is {code}, .*na=.*numeric='v'"):
        read_dataset(table, **role)
    clean = read_dataset(cohort.assign(v=replace_cells(values, np.nan)), **role)
    assert read_dataset(table, na=f"v={code}", **role).X.equals(clean.X)
    assert read_dataset(table, numeric="v", **role).n_samples == 40


@pytest.mark.parametrize("values", [replace_cells(55 + SHUFFLED, 99), ROWS % 10, ROWS % 3 - 1, SHUFFLED % 19 - 9])
def test_read_code_within_value_range_keeps_samples(values, cohort):
    assert read_dataset(cohort.assign(v=values), covariates="v").n_samples == 40


def test_read_na_code_equal_to_sample_id_keeps_sample(cohort):
    table = cohort.set_axis(pd.Index(SHUFFLED, name="id"))
    assert read_dataset(table.drop(columns="y"), table[["y"]], na=9).n_samples == 40


def test_read_spss_missing_codes_drops_samples(cohort):
    import pyreadstat

    table = cohort.assign(y=replace_cells(ROWS % 2 + 1.0, 3.0), age=replace_cells(30.0 + ROWS % 9, 0.0, [5]))
    labels = {"y": {1: "Yes", 2: "No", 3: "Refused"}}
    pyreadstat.write_sav(table, "data.sav", variable_value_labels=labels, missing_ranges={"age": [0]})
    dataset = read_dataset("data.sav", covariates="age")
    assert dataset.classes == ["No", "Yes"]
    assert dataset.n_samples == 37
    assert read_dataset("data.sav", positive=2).classes == ["Yes", "No"]


@pytest.mark.parametrize(
    ("token", "options"), [("<0.5", {}), ("BLQ", {}), ("< LOQ", {}), ("ND", {"below_limit": "ND"})]
)
@pytest.mark.parametrize("is_transposed", [False, True])
def test_read_below_limit_token_substitutes_value_under_minimum(token, options, is_transposed, cohort):
    table = cohort.assign(v=replace_cells(1 + SHUFFLED / 3, token))
    values = read_dataset(table.T if is_transposed else table, **options).X["v"]
    assert values.iloc[3] == values.iloc[17]
    assert 0 < values.iloc[3] < 1


def test_read_ambiguous_nd_token_raises(cohort):
    with pytest.raises(ValueError, match=r"below_limit='ND'.*na='ND'"):
        read_dataset(cohort.assign(v=replace_cells(SHUFFLED / 3, "ND")))


def test_read_outcome_with_few_integers_requires_kind(cohort):
    table = cohort.assign(y=ROWS % 4)
    with pytest.raises(ValueError, match="kind='ordinal'"):
        read_dataset(table)
    assert read_dataset(table, kind="classes").kind.name == "multiclass"
    assert read_dataset(table, kind="ordinal").y.tolist() == table["y"].tolist()
    assert read_dataset(table, positive=3).classes == ["0 or 1 or 2", "3"]
    with pytest.raises(ValueError, match="no known order"):
        read_dataset(cohort.assign(y=["low", "mid", "high", "mid"] * 10), kind="ordinal")


@pytest.mark.parametrize(("name", "n_columns"), [("SITE_ID", 3), ("scanBatch", 3), ("n_sites", 1), ("children", 1)])
def test_read_integer_covariate_is_encoded_only_with_batch_name(name, n_columns, cohort):
    assert len(read_dataset(cohort.assign(**{name: ROWS % 4}), covariates=name).covariates) == n_columns


def test_read_integer_covariate_with_nonlinear_effects_is_encoded(cohort):
    shift = np.array([0, 8, -8, 4])[ROWS % 4]
    table = cohort.assign(where=ROWS % 4, y=cohort["y"] + shift, BID=cohort["BID"] + shift)
    assert len(read_dataset(table, covariates="where").covariates) == 3


@pytest.fixture
def survival_cohort(cohort):
    return cohort.drop(columns="y").assign(os_months=5 + SHUFFLED * 1.5)


@pytest.mark.parametrize(("name", "no", "yes"), [("Survived", 0, 1), ("is_censored", "no", "yes"), ("CNSR", 0, 1)])
def test_read_event_column_named_for_censoring_requires_event_value(name, no, yes, survival_cohort):
    table = survival_cohort.assign(**{name: [no, yes, yes, yes] * 10})
    with pytest.raises(ValueError, match=f"event_value='{no}'"):
        read_dataset(table, outcome="os_months", event=name)
    assert read_dataset(table, outcome="os_months", event=name, event_value=no).y["event"].sum() == 10


def test_read_alive_column_with_text_labels_infers_events(survival_cohort):
    table = survival_cohort.assign(alive=["dead", "alive", "alive", "alive"] * 10)
    assert read_dataset(table, outcome="os_months", event="alive").y["event"].sum() == 10


@pytest.mark.parametrize("name", ["entry", "tstart", "Entry time"])
def test_read_entry_time_column_raises(name, survival_cohort):
    sample_table = survival_cohort[["os_months"]].assign(dead=ROWS % 2, **{name: ROWS % 5})
    options = {"samples": sample_table, "outcome": "os_months", "event": "dead"}
    with pytest.raises(ValueError, match=f"exclude='{name}'"):
        read_dataset(survival_cohort, **options)
    assert read_dataset(survival_cohort, exclude=name, **options).n_variables == 6


@pytest.mark.parametrize("name", ["status", "OS", "vital_status"])
def test_read_time_outcome_with_unused_event_column_raises(name, survival_cohort):
    table = survival_cohort.assign(**{name: ROWS % 2})
    with pytest.raises(ValueError, match=f"event='{name}'"):
        read_dataset(table, outcome="os_months")
    assert read_dataset(table, outcome="os_months", kind="continuous").kind.name == "continuous"
    assert read_dataset(survival_cohort.assign(smoking_status=ROWS % 2), outcome="os_months").kind.name == "continuous"
