"""Columns that resemble IDs, groups, dates or missing codes are read unchanged, and true defects are still caught."""

import numpy as np
import pandas as pd
import pytest

import hdselect
from benchmarks import raw_data
from benchmarks.clinical_tables import find_losses
from hdselect import InputError

N_SAMPLES = 80
SHUFFLED = np.random.default_rng(0).permutation(N_SAMPLES)
DECIMALS = np.random.default_rng(1).normal(8, 1, N_SAMPLES).round(2)
SAMPLE_IDS = [f"S{row:03}" for row in range(N_SAMPLES)]


def repeat_values(counts):
    """Return a shuffled column that holds each key of `counts` that many times."""
    return np.repeat(list(counts), list(counts.values()))[SHUFFLED]


@pytest.fixture
def table():
    rng = np.random.default_rng(2)
    genes = pd.DataFrame(rng.normal(8, 1, (N_SAMPLES, 40)).round(3), pd.Index(SAMPLE_IDS, name="sample"))
    return genes.add_prefix("GENE").assign(y=rng.normal(size=N_SAMPLES).round(3))


def read_csv(table, index=True, outcome="y", **options):
    table.to_csv("data.csv", index=index)
    return hdselect.read("data.csv", outcome=outcome, **options)


SCALES = {
    "gleason": repeat_values({6: 45, 7: 14, 8: 8, 9: 13}),
    "gleason_without_8": repeat_values({6: 45, 7: 22, 9: 13}),
    "apgar": repeat_values({5: 1, 6: 2, 7: 5, 8: 16, 9: 56}),
    "positive_nodes": repeat_values({0: 44, 1: 7, 2: 9, 3: 19, 9: 1}),
    "falls": repeat_values({0: 50, 1: 15, 2: 10, 3: 2, 7: 1, 8: 1, 9: 1}),
    "copay": repeat_values({0: 20, 10: 20, 25: 20, 49: 12, 99: 8}),
    "price": repeat_values({9.99: 30, 19.99: 30, 49.99: 15, 99.99: 5}),
}
ORDINARY_COLUMNS = SCALES | {
    "income": 33_059 + 197 * SHUFFLED,
    "ventricle_volume": 38_001 + 53 * SHUFFLED,
    "cost_to_date": 12_000 + 311 * SHUFFLED,
    "age_of_patient": 40 + SHUFFLED // 2,
    "cost_per_patient": 2000 + 100 * (SHUFFLED // 3),
    "weight of subject": 50 + SHUFFLED // 2,
    "type_of_donor": repeat_values({"living": 30, "DBD": 30, "DCD": 20}),
    "family": 1 + SHUFFLED % 11,
    "PID": DECIMALS,
    "lumen_ID": DECIMALS,
    "longCOVID": SHUFFLED % 2,
    "patient": SHUFFLED % 2,
    "stage": repeat_values({"1": 19, "2": 11, "3": 19, "3a": 11, "4": 20}),
    "t_stage": repeat_values({"1": 30, "1C": 1, "2": 30, "3": 19}),
    "her2_ihc": repeat_values({"0": 50, "1+": 10, "2+": 10, "3+": 10}),
    "country": repeat_values({"BW": 28, "NA": 26, "ZA": 26}),
    "Nationality": repeat_values({"DE": 70, "NA": 10}),
    "continent": repeat_values({"EU": 28, "NA": 26, "AS": 26}),
    "radiation_dose": np.where(SHUFFLED < 8, 0, 50 + DECIMALS),
    "MAX": DECIMALS,
}


@pytest.mark.parametrize("is_covariate", [False, True])
@pytest.mark.parametrize("name", ORDINARY_COLUMNS)
def test_read_ordinary_column_loses_nothing(name, is_covariate, table):
    table[name] = ORDINARY_COLUMNS[name]
    assert find_losses(read_csv(table, covariates=name if is_covariate else None), table, "y") == []


@pytest.mark.parametrize("name", SCALES)
def test_read_ordinal_outcome_reaching_nine_loses_nothing(name, table):
    table["y"] = SCALES[name]
    assert find_losses(read_csv(table, kind="ordinal"), table, "y") == []


@pytest.mark.parametrize("name", ["heart_block", "distance_hospital", "hours_study", "time_on_site"])
def test_read_quantity_named_like_category_stays_numeric(name, table):
    assert read_csv(table.assign(**{name: SHUFFLED % 4})).X[name].tolist() == (SHUFFLED % 4).tolist()


@pytest.mark.parametrize("name", ["block", "site_name"])
def test_read_integer_coded_block_is_categorical(name, table):
    assert read_csv(table.assign(**{name: SHUFFLED % 4})).encoding[name].levels == ["0", "1", "2", "3"]


@pytest.mark.parametrize("values", [153 + 3 * SHUFFLED, 153 + 3 * np.arange(N_SAMPLES), 1_400_000 + 3571 * SHUFFLED])
def test_read_distinct_integers_before_id_column_remain_predictor(values, table):
    table = table.reset_index()
    table.insert(0, "platelets", values)
    dataset = read_csv(table, index=False)
    assert dataset.X.index.tolist() == SAMPLE_IDS
    assert dataset.X["platelets"].tolist() == values.tolist()


def test_read_distinct_integers_in_first_column_are_ids_only_if_joined(table):
    numbers = 1_400_000 + 3571 * SHUFFLED
    table = table.set_axis(pd.Index(numbers, name="Proband"))
    assert read_csv(table).X["Proband"].tolist() == numbers.tolist()
    table.drop(columns="y").to_csv("data.csv")
    table[["y"]].iloc[::-1].rename_axis("Kennung").to_csv("samples.csv")
    dataset = hdselect.read("data.csv", "samples.csv", outcome="y")
    assert "Proband" not in dataset.X
    assert dataset.y.tolist() == table["y"].tolist()


def test_read_batch_id_without_sample_ids_infers_no_groups(table):
    assert read_csv(table.assign(plate_id=SHUFFLED % 4), index=False).groups is None


SYMBOLS = ["MARCH1", "SEPT2", "AGE", "TOTAL", "MAX", "SD", "ID1", "PID", "RID", "FID", "MRN", "PAIR", "TIME", "DATE"]
SYMBOLS += ["SEX", "MEAN", "RAT", "RANK", "SID"]


@pytest.mark.parametrize(("is_transposed", "first_index"), [(True, 1), (False, 1), (True, 200)])
def test_read_genes_named_like_ids_are_prepared(is_transposed, first_index):
    counts, y = raw_data.make_counts(0, 40)
    counts = counts.rename(columns=dict(zip(counts.columns[first_index:], SYMBOLS, strict=False)))
    (counts.T if is_transposed else counts).to_csv("counts.csv")
    pd.DataFrame({"y": y}, counts.index).to_csv("samples.csv")
    dataset = hdselect.read("counts.csv", "samples.csv", outcome="y", prepare="counts")
    assert dataset.raw_assays[0].values.feature_names.tolist() == counts.columns.tolist()
    assert dataset.groups is None


@pytest.mark.parametrize("name", ["RID", "donor"])
def test_read_subject_ids_beside_counts_infers_groups(name):
    counts, y = raw_data.make_counts(0, 40)
    counts.insert(0 if name == "RID" else 400, name, 100 + np.arange(40) // 2)
    assert len(set(read_csv(counts.assign(y=y), prepare="counts").groups)) == 20


def test_read_na_among_country_codes_is_noted_and_overridable(table):
    table["country"] = ORDINARY_COLUMNS["country"]
    dataset = read_csv(table, covariates="country")
    assert "na='country=NA'" in next(note.text for note in dataset.notes if note.kind == "na_level")
    assert dataset.sample_metadata["country"].tolist() == table["country"].tolist()
    assert read_csv(table, covariates="country", na="country=NA").n_samples == 54


def test_read_na_among_diagnosis_codes_is_missing(table):
    assert read_csv(table.assign(dx=repeat_values({"CN": 40, "AD": 35, "NA": 5})), covariates="dx").n_samples == 75


@pytest.mark.parametrize("name", ["reaction_time", "prothrombin time", "sleep_duration", "overall_score"])
def test_read_measured_time_beside_status_is_continuous(name, table):
    table = table.assign(y=389 + 3 * SHUFFLED, status=SHUFFLED % 2).rename(columns={"y": name})
    assert find_losses(read_csv(table, outcome=name), table, name) == []


@pytest.mark.parametrize("name", ["time", "days_to_relapse", "graft_survival", "Follow-up (months)"])
def test_read_follow_up_time_beside_status_raises(name, table):
    with pytest.raises(InputError, match="event='status'"):
        read_csv(table.assign(**{name: 389 + 3 * SHUFFLED}, status=SHUFFLED % 2), outcome=name)


def test_read_age_at_entry_is_delayed_entry_only_on_time_scale(table):
    table = table.assign(age_at_entry=30 + SHUFFLED // 2, dead=SHUFFLED % 2)
    assert "age_at_entry" in read_csv(table.assign(y=100 + 9 * SHUFFLED), event="dead").X
    with pytest.raises(InputError, match="keep='age_at_entry'"):
        read_csv(table.assign(y=table["age_at_entry"] + DECIMALS), event="dead")
    assert "age_at_entry" in read_csv(table.assign(y=100 + DECIMALS), event="dead", keep="age_at_entry").X


@pytest.mark.parametrize(("amplified_count", "level"), [(2, 20.0), (1, 25.0), (2, -6.0)])
def test_read_extreme_values_that_drive_outcome_keep_values_and_slope(amplified_count, level, table):
    table["ERBB2"] = np.where(amplified_count > SHUFFLED, level, DECIMALS)
    table["y"] = (table["y"] + 2 * table["ERBB2"]).round(3)
    dataset = read_csv(table)
    assert find_losses(dataset, table, "y") == []
    assert np.polyfit(dataset.winsorized.X["ERBB2"], dataset.winsorized.y, 1)[0] == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize("longest_stay", [61, 35, 400])
def test_read_one_long_stay_keeps_sample(longest_stay, table):
    table["y"] = repeat_values({1: 2, 2: 12, 3: 17, 4: 20, 5: 15, 6: 6, 7: 4, 8: 3, longest_stay: 1})
    dataset = read_csv(table)
    assert find_losses(dataset, table, "y") == []
    assert dataset.winsorized.n_samples == N_SAMPLES


def make_scans(id_format, scan_count):
    """Return spectra of 21 blends, which have a peak, and of 7 honeys. Each is scanned `scan_count` times."""
    rng = np.random.default_rng(0)
    blends = [f"{share}% {sugar}" for sugar in ("GLU", "RS", "FRU") for share in range(1, 8)]
    names = [*blends, *(f"100% HONEY {origin}" for origin in ("N", "E", "S", "W", "NW", "SE", "SW"))]
    wavelengths = np.arange(1100, 1900, 4)
    is_blend = np.arange(28) < 21
    peaks = 0.02 * is_blend[:, None] * np.exp(-(((wavelengths - 1350) / 20) ** 2))
    spectra = np.repeat(rng.normal(0.5, 0.05, (28, 1)) + rng.normal(0, 0.003, (28, 200)) + peaks, scan_count, axis=0)
    ids = [id_format.format(name, "abc"[scan], scan + 1) for name in names for scan in range(scan_count)]
    scans = pd.DataFrame(rng.normal(spectra, 0.002), ids, wavelengths).add_suffix(" nm")
    return scans.assign(y=np.repeat(np.where(is_blend, "blend", "pure"), scan_count))


@pytest.mark.parametrize(("id_format", "scan_count"), [("{0} (G) {1}", 3), ("{0}_rep{2}", 2), ("{2}_{0}", 3)])
def test_read_scan_names_groups_each_preparation(id_format, scan_count):
    groups = read_csv(make_scans(id_format, scan_count), prepare="spectra").groups
    assert pd.factorize(groups)[0].tolist() == np.repeat(np.arange(28), scan_count).tolist()


def test_read_single_scans_with_shared_stems_infers_no_groups():
    assert read_csv(make_scans("{0}", 1), prepare="spectra").groups is None


def test_read_ids_prefixed_by_class_and_site_infers_no_groups(table):
    classes = np.arange(N_SAMPLES) // 40
    table = table.add(classes, axis=0).assign(y=classes)
    ids = [f"{('ctl', 'case')[row // 40]}{'ABCD'[row % 4]}_{row}" for row in range(N_SAMPLES)]
    assert read_csv(table.set_axis(ids)).groups is None


def test_read_sentinel_advice_keeps_true_values_of_other_columns(table):
    table = table.assign(age=np.where(SHUFFLED < 2, 999, 40 + SHUFFLED // 2), volume=950 + 2 * SHUFFLED + 1)
    with pytest.raises(InputError, match="give na='age=999';"):
        read_csv(table)
    assert read_csv(table, na="age=999").X["volume"].tolist() == table["volume"].tolist()


def test_read_sentinel_advice_for_several_tables_uses_file_names(table):
    table["age"] = np.where(SHUFFLED < 2, 999, 40 + SHUFFLED // 2)
    tables = {"rna": table.iloc[:, :40], "clinic": table.iloc[:, 40:]}
    with pytest.raises(InputError, match=r"na='age=999';.*numeric='age'"):
        hdselect.read(tables, outcome="y")
    assert hdselect.read(tables, outcome="y", na="age=999").X["clinic:age"].max() < 80
