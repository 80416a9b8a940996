"""Predictions for a new cohort do not depend on its counted alleles or strand; unresolvable markers raise."""

import numpy as np
import pandas as pd
import pytest

import hdselect as hd
from hdselect import InputError
from hdselect.io import lazy_columns

bed_reader = pytest.importorskip("bed_reader")

N_MARKERS = 120
ALLELE_PAIRS = ["AG", "CT", "AT", "CG", "GT", "CA"] * (N_MARKERS // 6)
COMPLEMENT = str.maketrans("ACGT", "TGCA")
ALL_MARKERS = range(N_MARKERS)


def _make_cohort(seed, ambiguous_frequency=0.2, n_samples=300):
    """Return dosages and y, which depends on an A/G, a C/T and an A/T marker; the last has `ambiguous_frequency`."""
    frequencies = np.random.default_rng(0).uniform(0.1, 0.9, N_MARKERS)
    frequencies[:3] = 0.3, 0.5, ambiguous_frequency
    rng = np.random.default_rng(seed)
    dosages = rng.binomial(2, frequencies, (n_samples, N_MARKERS)).astype(float)
    return dosages, dosages[:, :3] @ [1, -1, 1.5] + rng.normal(0, 0.5, n_samples)


def _write_cohort(name, cohort, swapped=(), flipped=(), allele_pairs=ALLELE_PAIRS):
    """Write `cohort` to `name` and y.csv, after swapping and flipping the given markers; return `name`."""
    dosages = cohort[0].copy()
    allele_pairs = list(allele_pairs)
    ids = [f"n{i}" for i in range(len(cohort[1]))]
    for j in swapped:
        dosages[:, j] = 2 - dosages[:, j]
        allele_pairs[j] = allele_pairs[j][::-1]
    for j in flipped:
        allele_pairs[j] = allele_pairs[j].translate(COMPLEMENT)
    markers = {
        "sid": [f"rs{j}" for j in ALL_MARKERS],
        "allele_1": [pair[0] for pair in allele_pairs],
        "allele_2": [pair[1] for pair in allele_pairs],
    }
    if name.endswith(".bed"):
        bed_reader.to_bed(name, dosages, properties={"fid": ids, "iid": ids, **markers})
    else:
        columns = [f"rs{j}" + f"_{pair[0]}" * (name != "bare.csv") for j, pair in enumerate(allele_pairs)]
        pd.DataFrame(dosages, pd.Index(ids, name="IID"), columns).to_csv(name)
    pd.DataFrame({"IID": ids, "y": cohort[1], "age": np.linspace(20, 70, len(ids))}).to_csv("y.csv", index=False)
    return name


def _fit_model(name="train.bed", ambiguous_frequency=0.2, **options):
    data = hd.read(_write_cohort(name, _make_cohort(1, ambiguous_frequency)), "y.csv", outcome="y", **options)
    result = hd.analyse(data, hd.Marginal(alpha=0.002, n_jobs=1), out="out", report=False, force=True)
    assert {variable.partition("_")[0] for variable in result.model.variables} >= {"rs0", "rs1", "rs2"}
    return hd.load("out")


@pytest.mark.slow
@pytest.mark.parametrize(("train", "new"), [("a.bed", "b.bed"), ("a.bed", "b.csv"), ("a.csv", "b.bed")])
@pytest.mark.parametrize(
    ("swapped", "flipped"),
    [(ALL_MARKERS, ()), ((), ALL_MARKERS), (ALL_MARKERS[::2], ALL_MARKERS), (ALL_MARKERS[1::4], ALL_MARKERS[2::5])],
)
def test_predict_swapped_or_flipped_alleles_matches_original(train, new, swapped, flipped):
    model = _fit_model(train)
    cohort = _make_cohort(2)
    expected = cohort[0][:, model.feature_indices] @ model.coef + model.intercept
    np.testing.assert_allclose(model.predict(_write_cohort(new, cohort, swapped, flipped)), expected)


@pytest.mark.slow
def test_validate_swapped_alleles_with_covariate_file_keeps_score(monkeypatch):
    monkeypatch.setattr(lazy_columns, "MAX_EAGER_CELLS", 0)
    _fit_model(covariates="age")
    original = hd.validate("out", _write_cohort("b.bed", _make_cohort(2)), "y.csv")
    recoded = hd.validate("out", _write_cohort("c.bed", _make_cohort(2), ALL_MARKERS[::2], ALL_MARKERS), "y.csv")
    assert recoded.score == pytest.approx(original.score)
    assert {"swapped_alleles", "flipped_strand"} <= {note.kind for note in recoded.notes}


def test_predict_common_ambiguous_marker_uses_cohort_strand():
    model = _fit_model(ambiguous_frequency=0.5)
    cohort = _make_cohort(2, 0.5)
    expected = model.predict(_write_cohort("b.bed", cohort))
    np.testing.assert_allclose(model.predict(_write_cohort("c.bed", cohort, flipped=ALL_MARKERS)), expected)
    single_sample = cohort[0][:1], cohort[1][:1]
    np.testing.assert_allclose(model.predict(_write_cohort("d.bed", single_sample, flipped=ALL_MARKERS)), expected[:1])
    with pytest.raises(InputError, match="may count the other allele of rs2_A"):
        model.predict(_write_cohort("e.bed", cohort, flipped=ALL_MARKERS[::3]))
    with pytest.warns(hd.DataWarning, match="Filled 300 missing values"):
        model.predict("e.bed", extrapolate=True)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "change"), [("a.bed", {"flipped": [2]}), ("bare.csv", {"swapped": [0, 2]})])
def test_predict_frequency_contradicting_name_raises(name, change):
    model = _fit_model(name)
    assert len(model.predict(_write_cohort(name, _make_cohort(2)))) == 300
    with pytest.raises(InputError, match="may count the other allele of rs"):
        model.predict(_write_cohort(name, _make_cohort(2), **change))
    assert len(model.predict(name, extrapolate=True)) == 300


def test_predict_reversed_markers_without_allele_names_raises():
    dosages, _ = _make_cohort(1)
    table = pd.DataFrame(dosages).add_prefix("rs")
    data = hd.read(table.assign(y=dosages[:, 1] + np.linspace(0, 0.5, len(dosages))), outcome="y")
    model = hd.SavedModel.from_estimator(hd.SPLS(n_components=1, eta=0.9).fit(data.X, data.y), data)
    assert model.variables == ["rs1"]  # Its frequency of 0.5 cannot reveal a swap.
    with pytest.raises(InputError, match="may count the other allele of rs1"):
        model.predict(2 - table)


def test_predict_different_alleles_raises():
    with pytest.raises(InputError, match="other alleles than training had for rs0"):
        _fit_model().predict(_write_cohort("b.bed", _make_cohort(2), allele_pairs=["AC", *ALLELE_PAIRS[1:]]))


def test_save_bare_estimator_records_ranges_and_alleles():
    dosages, y = _make_cohort(1)
    X = pd.DataFrame(dosages[:, :2], columns=["rs0_A", "rs1_C"]).assign(crp=np.exp(y))
    hd.save(hd.SPLS(n_components=3, eta=0).fit(X, y), "model.npz")
    model = hd.load("model.npz")
    np.testing.assert_allclose(model.predict(X.drop(columns="rs0_A").assign(rs0_G=2 - X["rs0_A"])), model.predict(X))
    with pytest.raises(InputError, match="crp is on another scale"):
        model.predict(X.assign(crp=1000 * X["crp"]))


@pytest.mark.parametrize("levels", [[0, 1, 2], ["A", "C", "T"]])
def test_save_one_hot_genotypes_does_not_parse_levels_as_alleles(levels):
    dosages, y = _make_cohort(1)
    X = pd.get_dummies(
        pd.DataFrame(np.array(levels)[dosages[:, :3].astype(int)]).add_prefix("rs"), columns=["rs0", "rs2"]
    )
    X = X.drop(columns="rs1")
    fitted = hd.SPLS(n_components=2, eta=0).fit(X, y)
    hd.save(fitted, "model.npz")
    np.testing.assert_allclose(hd.load("model.npz").predict(X), fitted.predict(X))
    with pytest.raises(InputError, match="rs0"):
        hd.load("model.npz").predict(X.drop(columns=f"rs0_{levels[1]}"))


def test_fit_subclass_with_expanded_features_counts_all_columns():
    class Squared(hd.SPLS):
        def fit(self, X, y):
            return super().fit(np.hstack([X**2, X]), y)

    dosages, y = _make_cohort(1)
    assert Squared(n_components=2, eta=0).fit(dosages[:, :3], y).n_features_in_ == 6
