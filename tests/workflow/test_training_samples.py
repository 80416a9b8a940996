"""`validate` recognises training samples by their values."""

from dataclasses import replace
from pathlib import Path

import bed_reader
import numpy as np
import pandas as pd
import pytest

import hdselect as hd
from benchmarks import raw_data
from hdselect.data.sample_hashes import compute_sample_hashes
from hdselect.io import lazy_columns

TRAINING_COUNT = 60


def add_outcome(X, signal=None):
    signal = X.iloc[:, :3].rank(pct=True).fillna(0.5).sum(axis=1) if signal is None else signal
    table = X.assign(y=signal + np.random.default_rng(1).normal(0, 0.1 * np.std(signal), len(X)))
    return table.set_axis(pd.Index([f"patient{row}" for row in range(len(X))], name="sample"))


def make_table(missing_fraction=0.0):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(8, 1, (100, 60))).add_prefix("g")
    return add_outcome(X.mask(rng.random(X.shape) < missing_fraction))


def train_model(table, **options):
    dataset = hd.read(table[:TRAINING_COUNT], outcome="y", **options)
    return hd.analyse(dataset, hd.Marginal(n_jobs=1), out="out", report=False).model


def get_note_items(validation, kind="training_samples"):
    return [list(note.items) for note in validation.notes if note.kind == kind]


@pytest.mark.slow
def test_validate_without_training_filter_excludes_training_rows(hdselect):
    table = make_table().assign(site=["north"] * TRAINING_COUNT + ["south"] * 40)
    table.to_csv("all.csv")
    hd.analyse(hd.read("all.csv", outcome="y", where="site=north"), hd.Marginal(n_jobs=1), out="out", report=False)
    printed = hdselect("validate out all.csv --no-report")
    assert "Left out 60 of the 100 samples" in printed
    assert "in 40 new samples" in printed
    assert hd.validate("out", "all.csv").score == hd.validate("out", "all.csv", where="site=south").score
    with np.load("out/model.npz") as archive:
        assert not any(b"patient" in array.astype("S").tobytes() for array in archive.values())


@pytest.mark.slow
@pytest.mark.parametrize("missing_fraction", [0, 0.1])
def test_validate_reformatted_training_rows_are_excluded(missing_fraction):
    table = make_table(missing_fraction)
    model = train_model(table)
    table = table.rename(lambda name: name.replace("patient", "other")).iloc[::-1, ::-1]
    table.to_csv("rounded.csv", float_format="%.6g")
    table.astype(np.float32).T.to_csv("transposed.tsv", sep="\t")
    table.astype(np.float32).to_parquet("single.parquet")
    masked = table.mask(np.random.default_rng(2).random(table.shape) < 0.03).assign(y=table["y"])
    for new_data in "rounded.csv", "transposed.tsv", "single.parquet", masked, table.drop(columns=table.columns[5:10]):
        assert get_note_items(hd.validate("out", new_data)) == [table.index[40:].tolist()]
    is_complete = table[model.variables].notna().all(axis=1)
    [excluded] = get_note_items(hd.validate("out", table[[*model.variables, "y"]]))
    assert set(table.index[40:][is_complete[40:]]) <= set(excluded) <= set(table.index[40:])


@pytest.mark.slow
@pytest.mark.parametrize("preparation", ["counts", "microbiome", "intensities", "spectra", "log2"])
def test_validate_prepared_training_rows_are_excluded(preparation):
    generators = {
        "microbiome": raw_data.make_microbiome_counts,
        "intensities": raw_data.make_intensities,
        "spectra": raw_data.make_spectra,
    }
    options = {} if preparation == "spectra" else {"n_features": 80, "n_informative": 3}
    X, y = generators.get(preparation, raw_data.make_counts)(0, 100, **options)
    table = add_outcome(X, y)
    train_model(table, prepare=preparation)
    table.astype(np.float32).iloc[:, ::-1].to_csv("new.csv")
    assert get_note_items(hd.validate("out", "new.csv")) == [table.index[:TRAINING_COUNT].tolist()]


def test_validate_too_few_new_rows_raises():
    table = make_table()
    train_model(table)
    with pytest.raises(hd.InputError, match=r"60 of the 63 samples .* leaves 3 new samples"):
        hd.validate("out", table[:63])


def make_rounded_table(decimals):
    """Return 300 samples of two predictors, a covariate and an outcome, all rounded."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(8, 1, (300, 2))).add_prefix("g").assign(age=rng.normal(60, 9, 300).round())
    return add_outcome(X, (X["g0"] + X["g1"] + X["age"] / 9).to_numpy() * 5).round(decimals)


@pytest.mark.slow
def test_validate_rounded_predictors_are_matched_with_outcome_and_covariates():
    table = make_rounded_table(1)
    hd.analyse(hd.read(table[:200], outcome="y", covariates="age"), hd.Marginal(n_jobs=1), out="out", report=False)
    assert get_note_items(hd.validate("out", table)) == [table.index[:200].tolist()]
    assert "in 100 new samples" in str(hd.validate("out", table[200:]))


@pytest.mark.slow
def test_validate_excess_matches_of_unidentifiable_rows_raises_and_new_rows_warn(hdselect):
    table = make_rounded_table(1).drop(columns="age")
    table["y"] = np.where(table["y"] > table["y"].median(), "case", "control")
    hd.analyse(hd.read(table[:150], outcome="y", independent=True), hd.Marginal(n_jobs=1), out="out", report=False)
    with pytest.raises(hd.InputError, match="to identify them all"):
        hd.validate("out", table[50:], independent=True)
    table[150:].to_csv("new.csv")
    is_repeat = pd.MultiIndex.from_frame(table[150:]).isin(pd.MultiIndex.from_frame(table[:150]))
    for text in str(hd.validate("out", "new.csv", independent=True)), hdselect("validate out new.csv --independent"):
        assert "Warning: Training samples may be among" in text
        assert f"{is_repeat.sum()} of the 150 cannot be told" in text
        assert "in 150 samples" in text


def test_validate_training_rows_with_changed_outcome_raise():
    table = make_rounded_table(1)
    hd.analyse(hd.read(table[:150], outcome="y", covariates="age"), hd.Marginal(n_jobs=1), out="out", report=False)
    with pytest.raises(hd.InputError, match="to identify them all"):
        hd.validate("out", table[:150].assign(y=table["y"] + 1))


@pytest.mark.slow
@pytest.mark.parametrize("outcome_type", ["classes", "survival", "logged"])
def test_validate_discrete_predictors_are_matched_with_each_outcome_type(outcome_type):
    rng = np.random.default_rng(0)
    table = add_outcome(pd.DataFrame(rng.binomial(2, 0.4, (100, 4))).add_prefix("m")).assign(age=rng.normal(size=100))
    table["y"] = np.exp(table["y"] * 3)
    options = {"outcome": "y", "covariates": "age", "independent": True}
    if outcome_type == "classes":
        table["y"] = pd.qcut(table["y"], 3, ["low", "medium", "high"]).astype(str)
    if outcome_type == "survival":
        table["status"] = rng.binomial(1, 0.7, 100)
        options["event"] = "status"
    dataset = hd.read(table[:TRAINING_COUNT], **options)
    if outcome_type == "logged":
        dataset = replace(dataset, y=np.log(dataset.y), pipeline=replace(dataset.pipeline, log_outcome=True))
    hd.analyse(dataset, hd.Marginal(n_jobs=1), out="out", report=False)
    [excluded] = get_note_items(hd.validate("out", table, independent=True))
    assert excluded == table.index[:TRAINING_COUNT].tolist()


def test_compute_sample_hashes_identifying_predictors_omit_outcome():
    table = make_table()
    columns = [(name, values.to_numpy()) for name, values in table.items()]
    assert "y" not in compute_sample_hashes(columns[:4], columns[4:-1], columns[-1:]).columns
    assert "y" in compute_sample_hashes(columns[:1], columns[1:-1], columns[-1:]).columns


def test_match_samples_duplicated_and_related_lines_match_only_training_rows():
    rng = np.random.default_rng(0)
    genotypes = rng.binomial(1, 0.4, (200, 300)).astype(float)
    genotypes[:2] = genotypes[2:4]
    genotypes[4:10, :150] = genotypes[10:16, :150]
    values = pd.DataFrame(genotypes).add_prefix("m")
    columns = [(name, values[name].to_numpy()[:120]) for name in values]
    hashes = compute_sample_hashes(columns[:3], columns[3:])
    assert hashes.match_samples(values).is_training_sample.tolist() == [True] * 120 + [False] * 80
    assert hashes.match_samples(values[119:]).is_training_sample.tolist() == [True] + [False] * 80


def test_validate_new_rows_with_training_ids_are_scored():
    table = make_table()
    train_model(table)
    validation = hd.validate("out", table[TRAINING_COUNT:].set_axis(table.index[:40]))
    assert len(validation.predictions) == 40
    assert not get_note_items(validation, "training_overlap_unchecked")


@pytest.mark.slow
@pytest.mark.parametrize("is_text", [False, True])
def test_validate_genotypes_match_only_training_rows(is_text):
    table = add_outcome(pd.DataFrame(np.random.default_rng(0).binomial(2, 0.4, (100, 150))).add_prefix("m"))
    if is_text:
        table = table.replace({0: "CC", 1: "CT", 2: "TT"})
    model = train_model(table)
    assert get_note_items(hd.validate("out", table)) == [table.index[:TRAINING_COUNT].tolist()]
    validation = hd.validate("out", table[[*model.columns, "y"]][TRAINING_COUNT:], independent=True)
    assert len(validation.predictions) == 40


def test_validate_plink_training_rows_with_swapped_alleles_are_excluded(monkeypatch):
    monkeypatch.setattr(lazy_columns, "MAX_EAGER_CELLS", 0)
    rng = np.random.default_rng(0)
    dosages = rng.binomial(2, 0.4, (100, 400)).astype(float)
    table = add_outcome(pd.DataFrame(dosages))
    table[["y"]].to_csv("y.csv")
    dosages[rng.random(dosages.shape) < 0.01] = np.nan
    for name, values, alleles in ("train.bed", dosages[:TRAINING_COUNT], "AG"), ("new.bed", 2 - dosages, "GA"):
        ids = table.index[: len(values)].tolist()
        markers = {"sid": [f"rs{n}" for n in range(400)], "allele_1": [alleles[0]] * 400}
        bed_reader.to_bed(name, values, properties={"fid": ids, "iid": ids, "allele_2": [alleles[1]] * 400, **markers})
    hd.analyse(hd.read("train.bed", "y.csv", outcome="y"), hd.Marginal(n_jobs=1), out="out", report=False)
    assert get_note_items(hd.validate("out", "new.bed", "y.csv")) == [table.index[:TRAINING_COUNT].tolist()]


def test_validate_unidentifiable_rows_of_training_files_raises():
    table = add_outcome(pd.DataFrame(np.random.default_rng(0).binomial(2, 0.4, (100, 4))).add_prefix("m"))
    table["y"] = np.where(table["y"] > table["y"].median(), "case", "control")
    table[["y"]].assign(site=["north"] * TRAINING_COUNT + ["south"] * 40).to_csv("sheet.csv")
    table.drop(columns="y").to_csv("data.csv")
    dataset = hd.read("data.csv", "sheet.csv", outcome="y", where="site=north", independent=True)
    hd.analyse(dataset, hd.Marginal(n_jobs=1), out=Path("out"), report=False)
    with pytest.raises(hd.InputError, match="include training samples"):
        hd.validate("out", "data.csv", "sheet.csv", independent=True)
    assert len(hd.validate("out", "data.csv", "sheet.csv", where="site=south", independent=True).predictions) == 40


def test_match_samples_repeated_genotypes_within_groups_match():
    values = pd.DataFrame(np.random.default_rng(0).binomial(2, 0.4, (50, 200)), dtype=float).add_prefix("x")
    rows = np.repeat(np.arange(30), 3)
    hashes = compute_sample_hashes([(name, values[name].to_numpy()[rows]) for name in values], [], groups=rows)
    assert hashes.match_samples(values).is_training_sample.tolist() == [True] * 30 + [False] * 20


GENERATORS = {
    "rare_variants": lambda rng: rng.binomial(2, 0.01, (1000, 200)),
    "linked_markers": lambda rng: np.repeat(rng.binomial(2, 0.5, (1000, 6)), 40, axis=1),
    "few_haplotypes": lambda rng: rng.binomial(1, 0.5, (30, 200))[rng.integers(30, size=(1000, 2))].sum(axis=1),
    "one_factor": lambda rng: np.outer(rng.normal(size=1000), rng.normal(size=50)),
    "rounded": lambda rng: rng.normal(size=(1000, 4)).round(1),
    "sparse_counts": lambda rng: rng.poisson(rng.lognormal(-2, 2, (1000, 1)), (1000, 100)),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", GENERATORS)
def test_match_samples_independent_low_information_rows_do_not_match(name):
    for seed in range(3):
        values = pd.DataFrame(GENERATORS[name](np.random.default_rng(seed)), dtype=float).add_prefix("x")
        columns = [(column, values[column].to_numpy()[:300]) for column in values]
        hashes = compute_sample_hashes(columns[:3], columns[3:])
        assert not hashes.match_samples(values[300:]).has_overlap
        assert not hashes.match_samples(values.iloc[300:, :3]).has_overlap
