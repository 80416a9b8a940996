"""Clinical columns in assay tables, numeric dates and family IDs, and impossible values, with negative controls."""

import numpy as np
import pandas as pd
import pytest

import hdselect as hd
from benchmarks import raw_data
from hdselect import InputError

AGES = np.random.default_rng(1).integers(18, 91, 40)
GENERATORS = {
    "counts": raw_data.make_counts,
    "microbiome": raw_data.make_microbiome_counts,
    "intensities": raw_data.make_intensities,
}


def read_dataset(table, **options):
    return hd.read(table, outcome="y", **options)


def _make_raw_table(assay_type):
    X, y = GENERATORS[assay_type](0, 40)
    return X.assign(y=y)


def _make_symbols(convert_case):
    """Return 400 names like gene symbols, a third of them without a digit."""
    rng = np.random.default_rng(0)
    symbols = ["".join(rng.choice(list("BCDFGHKLMNPQ"), 5)) + (str(n % 9) if n % 3 else "") for n in range(400)]
    return [convert_case(symbol) for symbol in symbols]


@pytest.mark.parametrize("assay_type", GENERATORS)
def test_read_clinical_columns_in_raw_table_are_unchanged(assay_type):
    table = _make_raw_table(assay_type)
    clinical_columns = {
        "Age at diagnosis": AGES,
        "BMI (kg/m2)": AGES / 7 + 18,
        "batch": AGES % 2 + 1,
        "smoker": AGES % 3 // 2,
    }
    mixed = pd.concat([table.iloc[:, :50], pd.DataFrame(clinical_columns, table.index), table.iloc[:, 50:]], axis=1)
    expected = read_dataset(table, prepare=assay_type).X
    for input_table in (mixed, mixed.T):
        X = read_dataset(input_table, prepare=assay_type).X
        np.testing.assert_allclose(X[expected.columns], expected)
        np.testing.assert_allclose(X[list(clinical_columns)], mixed[list(clinical_columns)])
    assert "Age at diagnosis" in read_dataset(mixed, prepare=assay_type, keep="Age*").raw_assays[0].values.feature_names
    with pytest.raises(InputError, match="age=-1"):
        read_dataset(table.assign(age=np.where(AGES > 80, -1, AGES)), prepare=assay_type)


@pytest.mark.parametrize("case", [None, str.upper, str.capitalize])
def test_read_atypical_name_after_genes_raises(case):
    table = _make_raw_table("counts")
    table = table.set_axis([*_make_symbols(case), "y"], axis=1) if case else table
    assert not [note for note in read_dataset(table, prepare="counts").notes if note.kind == "not_prepared"]
    mixed = table.assign(age=AGES, ferritin=AGES * 3)
    with pytest.raises(InputError, match="ferritin is unlike"):
        read_dataset(mixed, prepare="counts")
    assert read_dataset(mixed, prepare="counts", numeric="ferritin").X["ferritin"].tolist() == (AGES * 3).tolist()
    [transformer] = read_dataset(mixed, prepare="counts", keep="ferritin").pipeline.assay_transformers
    assert "ferritin" in transformer.output_names


def test_read_atypical_name_length_or_magnitude_raises():
    counts, intensities = (
        _make_raw_table(assay_type).set_axis([*_make_symbols(str.capitalize), "y"], axis=1)
        for assay_type in ("counts", "intensities")
    )
    with pytest.raises(InputError, match="Ferritin is unlike"):
        read_dataset(counts.assign(Ferritin=AGES), prepare="counts")
    with pytest.raises(InputError, match="Hba1c is unlike"):
        read_dataset(intensities.assign(Hba1c=AGES / 9), prepare="intensities")


def test_read_genes_with_clinical_looking_names_are_prepared():
    names = {"g0": "BMI1", "g1": "AGER", "g2": "DBP", "g3": "Low molecular weight protein", "g399": "Unclassified"}
    table = _make_raw_table("counts").astype(float)
    table["g7"] += 0.5  # As from a quantifier that splits ambiguous reads.
    table = table.rename(columns=names)
    assert len(read_dataset(table, prepare="counts").raw_assays[0].values.feature_names) == 400


def test_read_counts_with_signed_column_still_requires_prepare():
    with pytest.raises(InputError, match="looks like raw counts"):
        read_dataset(_make_raw_table("counts").assign(change=AGES - 50))


@pytest.mark.parametrize(
    ("name", "values", "code"),
    [
        ("age", AGES, -1),
        ("Alter", AGES, -1),
        ("age", AGES - 17, -1),
        ("age", AGES, 0),
        ("BMI", AGES / 2 + 7, 0),
        ("BloodPressure", AGES + 6, 0),
    ],
)
def test_read_impossible_minimum_raises_as_sentinel(name, values, code, cohort):
    table = cohort.assign(**{name: np.where(np.arange(40) == 3, code, values)})
    for options in ({}, {"covariates": name}):
        with pytest.raises(InputError, match=f"{name}={code}"):
            read_dataset(table, **options)
    assert read_dataset(table, na=f"{name}={code}").X[name].min() > 0
    assert read_dataset(table, numeric=name).X[name].min() == code


def test_read_valid_zeros_and_minus_ones_are_kept(cohort):
    is_nonzero = np.arange(40) % 4 > 0
    columns = {"age": AGES % 15, "dose": is_nonzero * 100 * (AGES % 3 + 2), "pack_years": is_nonzero * AGES}
    columns |= {"weight_change": AGES % 12 - 1, "weight_group": AGES % 6}
    columns |= {
        "tumor_weight": is_nonzero * AGES * 7,
        "urine_glucose": is_nonzero * (AGES + 0.5),
        "heart_score": is_nonzero * (AGES // 9),
    }
    assert read_dataset(cohort.assign(**columns)).n_variables == 14


def test_read_short_genus_among_long_names_is_prepared():
    table = _make_raw_table("microbiome")
    genera = [f"{name.rstrip('0123456789')}bacter" for name in _make_symbols(str.capitalize)[: table.shape[1] - 2]]
    dataset = read_dataset(table.set_axis(["Dorea", *genera, "y"], axis=1), prepare="microbiome")
    assert "Dorea" in dataset.raw_assays[0].values.feature_names


def test_read_numeric_dates_are_excluded_only_with_evidence(cohort):
    def convert_to_serial(days):
        return (days - pd.Timestamp("1899-12-30")).days

    weekdays, any_days = (pd.date_range("2021-03-01", periods=200, freq=step)[AGES] for step in "BD")
    for values in (convert_to_serial(weekdays), any_days.strftime("%Y%m%d").astype(int)):
        assert "seen" not in read_dataset(cohort.assign(seen=values)).X
    assert "income" in read_dataset(cohort.assign(income=convert_to_serial(any_days))).X
    assert "salary" in read_dataset(cohort.assign(salary=35_000 + 100 * AGES)).X


@pytest.mark.parametrize("name", ["family", "Household", "subject", "litter", "fam_no"])
def test_read_numeric_family_ids_become_groups(name, cohort):
    labels = np.random.default_rng(0).permutation(40) // 3 + 101
    dataset = read_dataset(cohort.assign(**{name: labels}))
    assert pd.factorize(dataset.groups)[0].tolist() == pd.factorize(labels)[0].tolist()
    assert name not in dataset.X


def test_read_family_size_remains_predictor(cohort):
    dataset = read_dataset(cohort.assign(family=AGES % 6 + 1))
    assert dataset.groups is None
    assert "family" in dataset.X


@pytest.mark.parametrize("size", [2, 4])
def test_read_clustered_rows_without_ids_infers_groups(size):
    rng = np.random.default_rng(0)
    subjects = rng.permutation(48) // size
    values = rng.normal(size=(48, 101))[subjects] + rng.normal(0, 0.3, (48, 101))
    table = pd.DataFrame(values).add_prefix("g").rename(columns={"g100": "y"})
    assert pd.factorize(read_dataset(table).groups)[0].tolist() == pd.factorize(subjects)[0].tolist()
    factors = rng.normal(size=(48, 2))  # In low-rank data, some rows are always close.
    low_rank = pd.DataFrame(factors @ rng.normal(size=(2, 100))).add_prefix("g")
    assert read_dataset(low_rank.assign(y=factors[:, 0])).groups is None
